//! What differs between operating systems.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;
use std::process::ExitStatus;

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

/// Puts everything that was written near `file` on the device. On Linux, sled's own flush only
/// starts the write-out; elsewhere it does the whole job.
pub fn sync_file_system(_file: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(_file)?;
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

/// The status that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128_u8.saturating_add(signal as u8);
    }
    status.code().map_or(1, |code| u8::try_from(code).unwrap_or(1))
}

/// Asks a child to end, as armtap was asked to.
pub fn terminate(_child: &tokio::process::Child) {
    #[cfg(unix)]
    if let Some(pid) = _child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
        _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// From the terminal, which sends it to every process of the job.
    Interrupt,
    /// Sent to this process.
    Terminate,
}

/// While this lives, the signals that ask a process to stop come here and do not end it.
pub struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 3],
}

impl Signals {
    #[cfg(unix)]
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let [interrupt, quit, terminate] =
            [SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()].map(signal);
        Ok(Self { streams: [interrupt?, quit?, terminate?] })
    }

    #[cfg(unix)]
    pub async fn next(&mut self) -> Signal {
        let [interrupt, quit, terminate] = &mut self.streams;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = quit.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Terminate,
        }
    }

    #[cfg(not(unix))]
    pub fn catch() -> io::Result<Self> {
        Ok(Self {})
    }

    #[cfg(not(unix))]
    pub async fn next(&mut self) -> Signal {
        _ = tokio::signal::ctrl_c().await;
        Signal::Interrupt
    }
}

/// Makes a limit on the size of files an error to recover from, as a full disk is, not the end.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(rustix::process::Signal::XFSZ.as_raw().into()));
}

/// Keeps the proxy up when the terminal closes, for a child that is still winding down.
pub fn survive_hangup() {
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()));
}
