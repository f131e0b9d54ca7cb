//! Runs the user's command as if armtap were not there: with the terminal, and each signal once.

use std::ffi::OsString;
use std::io;

use tokio::process::Command;

use super::tell;
use crate::analysis::Severity;
use crate::sys::{self, Signals};

pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(sys::program(&words[0]));
    command.args(&words[1..]);
    command
}

/// Gives the exit status or, as a shell would, 127 or 126 for a command that could not be started.
pub async fn supervise(mut command: Command, signals: &mut Signals) -> io::Result<Result<u8, u8>> {
    match command.spawn() {
        Ok(child) => Ok(Ok(sys::exit_code(signals.relay_to(child).await?))),
        Err(error) => {
            tell(
                Severity::Error,
                &format!("cannot run {}: {error}", command.as_std().get_program().display()),
            );
            Ok(Err(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
        }
    }
}
