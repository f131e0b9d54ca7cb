//! `inbox.queue`, on which each recorder has a shared lock while exchanges wait in its memory. With
//! it, a command that is started straight after a request has that request's answer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{LONGEST_HOLD, Log, locked};
use crate::sys;

pub(super) struct QueueLock {
    file: Option<File>,
    waiting: Mutex<usize>,
}

fn path(inboxes: &Path) -> PathBuf {
    inboxes.with_extension("queue")
}

impl QueueLock {
    pub fn new(inboxes: &Path) -> Self {
        Self { file: sys::lock_file(&path(inboxes)).ok(), waiting: Mutex::default() }
    }

    /// Never waits for the lock.
    pub fn enter(&self) {
        let mut waiting = locked(&self.waiting);
        *waiting += 1;
        if *waiting == 1 {
            _ = self.file.as_ref().map(File::try_lock_shared);
        }
    }

    pub fn leave(&self) {
        let mut waiting = locked(&self.waiting);
        *waiting -= 1;
        if *waiting == 0 {
            _ = self.file.as_ref().map(File::unlock);
        }
    }
}

impl Log {
    /// Gives the recorders a moment to write what they have been handed.
    pub fn await_recorders(&self) {
        let Ok(file) = File::open(path(&self.home.inboxes())) else { return };
        let started = Instant::now();
        while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))
            && started.elapsed() < LONGEST_HOLD
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
