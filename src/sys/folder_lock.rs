//! Says whether the process that made a folder is still alive, even if somebody has cleaned up in it.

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
        let mut options = File::options();
        #[cfg(windows)]
        {
            const SHARE_READ_AND_WRITE: u32 = 3;
            std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, SHARE_READ_AND_WRITE);
        }
        let file = options.write(true).create(true).truncate(false).open(folder.join(name))?;
        file.lock()?;
        let folder = if cfg!(unix) { Some(File::open(folder)?) } else { None };
        // Not every file system can lock a folder.
        Ok(Self { _file: file, _folder: folder.filter(|it| it.lock().is_ok()) })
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
