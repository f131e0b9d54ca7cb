//! armtap's own export: one entry a line.

use std::io::BufRead;

use super::lines::Lines;
use super::{ImportError, InputFile};
use crate::record::{Entry, LineError};
use crate::redact::{Redacted, Redactor};

pub(super) fn read(
    file: InputFile,
    text: impl BufRead,
    mut redactor: Redactor,
) -> impl Iterator<Item = Result<Redacted, ImportError>> {
    let mut lines = Lines::new(text);
    // Anybody may have written the file, so it is redacted like any other.
    std::iter::from_fn(move || {
        Some(next(&file, &mut lines).transpose()?.map(|e| redactor.entry(e)))
    })
}

fn next(file: &InputFile, lines: &mut Lines<impl BufRead>) -> Result<Option<Entry>, ImportError> {
    loop {
        let number = lines.number + 1;
        let Some(line) = lines.read(file)? else { return Ok(None) };
        if line.trim_ascii().is_empty() {
            continue;
        }
        let is_unfinished = !line.ends_with(b"\n");
        match Entry::from_line(line.trim_ascii()) {
            Ok(entry) => return Ok(Some(entry)),
            Err(LineError::Malformed(error))
                if number > 1
                    && (is_unfinished || error.is_eof() && lines.read(file)?.is_none()) =>
            {
                file.cut_off(number);
                return Ok(None);
            }
            Err(error) => return Err(file.error(format_args!("line {number}: {error}"))),
        }
    }
}
