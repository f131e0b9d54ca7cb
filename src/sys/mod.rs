//! What differs between operating systems.

#[cfg(windows)]
mod console;
mod folder_lock;
#[cfg(unix)]
mod signals;

use std::ffi::OsStr;
use std::fs::{DirBuilder, DirEntry, File};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

#[cfg(windows)]
pub use console::Signals;
pub use folder_lock::FolderLock;
#[cfg(unix)]
pub use signals::Signals;

/// Creates a directory, and its parents, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// A directory that only this user can enter, and that goes when it is dropped.
pub fn private_temporary_dir(prefix: &str) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(std::path::absolute(std::env::temp_dir())?)
}

/// Lets everybody read a file that holds no secret, such as a certificate.
pub fn make_public(_file: &File) -> io::Result<()> {
    #[cfg(unix)]
    _file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    Ok(())
}

/// What a folder holds, as far as it can be listed.
pub fn list(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

/// All that a folder holds, which is nothing if there is none.
pub fn list_whole(folder: &Path) -> io::Result<Vec<DirEntry>> {
    match std::fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        files => files?.collect(),
    }
}

/// The room that a file takes, or a folder with all that is in it. Each file is asked itself, as on
/// Windows a listing has old sizes for files that are open.
pub fn size_on_disk(path: &Path) -> u64 {
    const BLOCK: u64 = 4096;
    match std::fs::symlink_metadata(path) {
        Ok(it) if it.is_dir() => list(path).map(|file| size_on_disk(&file.path())).sum(),
        file => file.map_or(0, |file| file.len().next_multiple_of(BLOCK)),
    }
}

/// A file that is on the device, and that only this user can read. It goes unless it is persisted.
pub fn draft_in(dir: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    io::Write::write_all(&mut file, text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// A file to take a lock on.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(windows)]
    {
        const SHARE_READ_AND_WRITE: u32 = 3;
        std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, SHARE_READ_AND_WRITE);
    }
    // Windows cannot lock a file that is open only for appending.
    options.write(true).create(true).truncate(false).open(path)
}

/// Puts a folder's own files, and their names, on the device.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let is_file = |file: &DirEntry| file.file_type().is_ok_and(|kind| kind.is_file());
    for file in list_whole(folder)?.into_iter().filter(is_file) {
        match File::options().read(true).write(cfg!(windows)).open(file.path()) {
            Err(error) if error.kind() == NotFound => {}
            file => file?.sync_data()?,
        }
    }
    sync_names(folder)
}

/// Makes it last that a folder's files were made, renamed or deleted.
pub fn sync_names(_folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    File::open(_folder)?.sync_all()?;
    Ok(())
}

/// Each tunnel takes two descriptors, and the usual soft limit is 1024 or less.
pub fn allow_open_files(_wanted: u64) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let current = Some(limit.maximum.map_or(_wanted, |hard| hard.min(_wanted)));
        if limit.current.is_some() && limit.current < current {
            // Failing that, connections are refused a little sooner.
            _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
        }
    }
}

/// What a shell would start for this name. On Windows the standard library looks only for an `.exe`,
/// and az is `az.cmd`.
pub fn program(name: &OsStr) -> PathBuf {
    #[cfg(windows)]
    if let Ok(found) = which::which(name) {
        return found;
    }
    name.into()
}

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128_u8.saturating_add(signal as u8);
    }
    status.code().map_or(1, |code| u8::try_from(code).unwrap_or(1))
}

/// Makes a limit on the size of files an error to recover from, as a full disk is, not the end.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into()));
}
