//! Numbered lines of bounded length.

use std::io::{BufRead, Read};

use super::{ImportError, InputFile, MAX_RECORD, past_limit};

pub(super) struct Lines<R> {
    text: R,
    line: Vec<u8>,
    pub number: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(text: R) -> Self {
        Self { text, line: Vec::new(), number: 0 }
    }

    /// The next line, with its line ending if it has one.
    pub fn read(&mut self, file: &InputFile) -> Result<Option<&[u8]>, ImportError> {
        self.line.clear();
        match (&mut self.text).take(MAX_RECORD as u64 + 1).read_until(b'\n', &mut self.line) {
            Ok(0) => return Ok(None),
            Ok(length) if length > MAX_RECORD => Err(past_limit("line")),
            other => other,
        }
        .map_err(|error| file.error(format_args!("line {}: {error}", self.number + 1)))?;
        self.number += 1;
        Ok(Some(&self.line))
    }
}
