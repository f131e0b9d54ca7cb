//! Catches Ctrl-C and Ctrl-Break on Windows.
//!
//! A console sends them to every process that is attached to it, so nothing has to be passed on.

use std::io;
use std::process::ExitStatus;

use tokio::process::Child;
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// While this lives, the keys that ask a process to stop come here and do not end it.
pub struct Signals {
    ctrl_c: CtrlC,
    ctrl_break: CtrlBreak,
    is_asked_to_stop: bool,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { ctrl_c: ctrl_c()?, ctrl_break: ctrl_break()?, is_asked_to_stop: false })
    }

    /// Waits until this process is asked to stop.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.ctrl_c.recv() => {}
            _ = self.ctrl_break.recv() => {}
        }
        self.is_asked_to_stop = true;
    }

    /// The same, unless it has been asked already.
    pub async fn first(&mut self) {
        if !self.is_asked_to_stop {
            self.next().await;
        }
    }

    /// Waits for a child that has just started.
    pub async fn relay_to(&mut self, mut child: Child) -> io::Result<ExitStatus> {
        loop {
            tokio::select! {
                // A key that has ended the child is not left over, to interrupt the summary.
                biased;
                () = self.next() => {}
                status = child.wait() => return status,
            }
        }
    }
}
