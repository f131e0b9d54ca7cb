//! Changes the log's files, for whoever has its lock. Each change is on the device before the next
//! begins, so a power cut can spoil only the last.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::intake::Progress;
use super::row::Row;
use super::segment::{Sealed, Segment, Storage};
use super::tail::Tail;
use crate::sys;

/// After an error, its tail is not what the files hold, and it must not be used again.
pub(super) struct Appender<'a> {
    pub dir: &'a Path,
    pub tail: Tail,
    /// In bytes of rows.
    pub segment_size: usize,
}

impl Appender<'_> {
    /// Adds rows, or replaces those with the same numbers. Says whether it has sealed any.
    pub fn append(&mut self, rows: Vec<Row>, progress: Progress) -> io::Result<bool> {
        if self.tail.length == 0 {
            // A segment with no tail beside it would mean that something has been lost.
            self.replace_tail()?;
        }
        let before = self.tail.progress.clone();
        self.tail.add(rows.clone(), progress);
        // So many are not worth writing twice.
        let is_bulk = rows.iter().map(|row| row.line.len()).sum::<usize>() >= self.segment_size / 2;
        if is_bulk && self.seal_what_is_due()? {
            return Ok(true);
        }
        let commit = self.tail.commit(rows.iter(), &before)?;
        let mut file = File::options().write(true).open(Tail::path(self.dir))?;
        let end = io::Seek::seek(&mut file, io::SeekFrom::End(0))?;
        if let Err(error) = file.write_all(&commit).and_then(|()| file.sync_data()) {
            _ = file.set_len(end);
            return Err(error);
        }
        self.tail.length = end + commit.len() as u64;
        // With this after it, a commit that goes bad later does not pass for a torn one.
        _ = file.write_all(&self.tail.commit([].iter(), &self.tail.progress)?);
        Ok(false)
    }

    /// Another process may have been killed between a commit and its sync.
    pub fn sync(&self) -> io::Result<()> {
        if self.tail.length > 0 {
            File::options().write(true).open(Tail::path(self.dir))?.sync_data()?;
        }
        Ok(())
    }

    pub fn seal_what_is_due(&mut self) -> io::Result<bool> {
        let mut has_sealed = false;
        while let Some(last) = self.tail.due(self.segment_size) {
            self.seal(last)?;
            has_sealed = true;
        }
        Ok(has_sealed)
    }

    /// Makes a segment of the rows up to `last`. It is no part of the log until the tail says so.
    pub fn seal(&mut self, last: u64) -> io::Result<()> {
        let sealed = self.take_out(last)?;
        self.replace(&Segment::path(self.dir, sealed.first, last), &sealed.encode()?)?;
        self.replace_tail()
    }

    /// Seals what is not enough for a file, but enough to slow a reader down.
    pub fn seal_into_open_segment(&mut self) -> io::Result<()> {
        let Some(last) = self.tail.due_to_open_segment(self.segment_size / 32) else {
            return Ok(());
        };
        let sealed = self.take_out(last)?;
        self.tail.keep_open(sealed)?;
        self.replace_tail()
    }

    fn take_out(&mut self, last: u64) -> io::Result<Sealed> {
        let (sealed, outcomes) = self.tail.seal(last)?;
        for segment in Segment::files(self.dir)? {
            let Storage::File(path) = &segment.storage else { continue };
            if segment.first >= sealed.first {
                // A sealing that was cut short has left it.
                fs::remove_file(path)?;
            } else if outcomes.iter().any(|it| (segment.first..=segment.last).contains(&it.seq)) {
                self.replace(path, &segment.open()?.reseal(segment.first, &outcomes)?.encode()?)?;
            }
        }
        Ok(sealed)
    }

    pub fn replace_tail(&mut self) -> io::Result<()> {
        let bytes = self.tail.encode()?;
        self.replace(&Tail::path(self.dir), &bytes)
    }

    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        // The lock makes one name enough. With `tempfile`, each kill would leave a draft behind.
        let draft = self.dir.join("draft");
        let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_data());
        File::create(&draft).and_then(write).inspect_err(|_| _ = fs::remove_file(&draft))?;
        fs::rename(&draft, path)?;
        sys::sync_names(self.dir)
    }
}
