//! A process's hold on a folder, which lasts even if somebody cleans up in it.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// A locked file in the folder, which is empty and old, and so is what cleaners delete. On Unix the
/// folder itself is locked as well. On Windows the file cannot be deleted.
pub struct FolderLock {
    _file: File,
    _folder: Option<File>,
}

impl FolderLock {
    pub fn take(folder: &Path, name: &str) -> io::Result<Self> {
        let file = super::lock_file(&folder.join(name))?;
        file.lock()?;
        let folder = if cfg!(unix) { Some(File::open(folder)?) } else { None };
        // Not every file system can lock a folder.
        Ok(Self { _file: file, _folder: folder.filter(|it| it.lock().is_ok()) })
    }

    /// `None` if somebody else has it.
    pub fn try_take(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        let file = super::lock_file(&folder.join(name))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let folder = if cfg!(unix) { Some(File::open(folder)?) } else { None };
        let is_held = |it: &File| matches!(it.try_lock(), Err(TryLockError::WouldBlock));
        Ok((!folder.as_ref().is_some_and(is_held)).then_some(Self { _file: file, _folder: folder }))
    }

    /// False if that cannot be told just now.
    pub fn is_free(folder: &Path, name: &str) -> bool {
        let is_held = |it: File| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock));
        match File::open(folder.join(name)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                cfg!(windows) || File::open(folder).is_ok_and(|it| !is_held(it))
            }
            Err(_) => false,
        }
    }
}
