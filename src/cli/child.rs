//! Runs the user's command, with the terminal, and waits for it whatever signals come.

use std::ffi::OsString;
use std::io;

use tokio::process::Command;

use super::tell;
use crate::analysis::Severity;
use crate::sys::{self, Signal, Signals};

pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Gives the exit status or, as a shell would, 127 or 126 for a command that could not be started.
pub async fn supervise(mut command: Command, signals: &mut Signals) -> io::Result<Result<u8, u8>> {
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            tell(
                Severity::Error,
                &format!("cannot run {}: {error}", command.as_std().get_program().display()),
            );
            return Ok(Err(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    sys::survive_hangup();
    loop {
        tokio::select! {
            status = child.wait() => return Ok(Ok(sys::exit_code(status?))),
            // The child has had its own Ctrl-C, and a second would make Terraform abandon its state.
            signal = signals.next() => if signal == Signal::Terminate {
                sys::terminate(&child);
            },
        }
    }
}
