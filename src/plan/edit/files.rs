//! Writes edits to the user's files, and takes back those that no plan has confirmed.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Target;

/// When this is dropped, each file has only the edits that were confirmed.
#[derive(Default)]
pub struct Files(BTreeMap<PathBuf, Versions>);

struct Versions {
    /// As the user knows it.
    name: PathBuf,
    confirmed: String,
    /// What armtap last read or wrote.
    on_disk: String,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("somebody saved {} meanwhile, so armtap has left it as they saved it", .0.display())]
    Saved(PathBuf),
    #[error("{} cannot be written: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
}

impl Files {
    /// Gives each block its new text, in place of any earlier edits to its file.
    pub fn write(&mut self, mut blocks: Vec<(&Target, String)>) -> Result<(), FileError> {
        blocks.sort_by_key(|(target, _)| (&target.real_path, target.span.start));
        for of_file in blocks.chunk_by(|(a, _), (b, _)| a.real_path == b.real_path) {
            let Target { file, real_path, .. } = of_file[0].0;
            let mut text = file.text.clone();
            for (target, new) in of_file.iter().rev() {
                text.replace_range(target.span.clone(), new);
            }
            let versions = self.0.entry(real_path.clone()).or_insert_with(|| Versions {
                name: file.path.clone(),
                confirmed: file.with_mark(&file.text),
                on_disk: file.with_mark(&file.text),
            });
            versions.replace(real_path, file.with_mark(&text))?;
        }
        Ok(())
    }

    /// An error means that a plan may have read something else than armtap wrote.
    pub fn check(&self) -> Result<(), FileError> {
        self.0.iter().try_for_each(|(path, versions)| versions.check(path))
    }

    pub fn confirm(&mut self) {
        for versions in self.0.values_mut() {
            versions.confirmed.clone_from(&versions.on_disk);
        }
    }

    /// Gives an error for each file that may still have an edit which was not confirmed.
    pub fn undo(&mut self) -> Vec<FileError> {
        let undo =
            |(path, it): (&PathBuf, &mut Versions)| it.replace(path, it.confirmed.clone()).err();
        self.0.iter_mut().filter_map(undo).collect()
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.undo();
    }
}

impl Versions {
    fn check(&self, path: &Path) -> Result<(), FileError> {
        let is_same = fs::read(path).is_ok_and(|bytes| bytes == self.on_disk.as_bytes());
        if is_same { Ok(()) } else { Err(FileError::Saved(self.name.clone())) }
    }

    /// By renaming a new file, so that the old one is never half written.
    fn replace(&mut self, path: &Path, text: String) -> Result<(), FileError> {
        if text == self.on_disk {
            return Ok(());
        }
        self.check(path)?;
        let unwritable = |error| FileError::Unwritable(self.name.clone(), error);
        let draft = draft_of(path, &text).map_err(unwritable)?;
        // Syncing the draft has taken a while.
        self.check(path)?;
        draft.persist(path).map_err(|it| unwritable(it.error))?;
        self.on_disk = text;
        Ok(())
    }
}

fn draft_of(path: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let metadata = fs::metadata(path)?;
    // Its name starts with a dot, so Terraform passes it over.
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    // Only root can give a file away, and only root needs to.
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        _ = fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    Ok(draft)
}
