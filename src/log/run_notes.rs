//! A file for each run, with what its entries cannot say: that it took place at all, and how it ended.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;

use crate::record::Run;
use crate::sys;

/// Replaces the run's earlier note.
pub fn write(dir: &Path, run: &Run) -> io::Result<()> {
    sys::create_private_dir(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(&serde_json::to_vec(run)?)?;
    draft.persist(dir.join(&run.id).with_extension("json"))?;
    Ok(())
}

pub(super) fn read(dir: &Path) -> impl Iterator<Item = Run> + use<> {
    let notes = sys::list(dir)
        .map(|file| file.path())
        .filter(|it| it.extension().is_some_and(|it| it == "json"));
    notes.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok())
}

/// Deletes the notes of the runs that were over before `time`.
pub(super) fn forget_before(dir: &Path, time: Timestamp) {
    for file in sys::list(dir) {
        let written = file
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .and_then(|it| Timestamp::try_from(it).ok());
        if written.is_some_and(|written| written < time) {
            _ = fs::remove_file(file.path());
        }
    }
}
