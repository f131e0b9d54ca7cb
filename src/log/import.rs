//! Adds entries from files to the log. They go through an inbox, as traffic does.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::inbox::{Inbox, Stage};
use super::{Log, LogError, has_backlog};
use crate::redact::{Redacted, SecretKey};
use crate::sys;

/// An import that adds nothing for this long may be suspended, and is not waited for.
const LONGEST_STALL: Duration = Duration::from_secs(2);
/// In bytes of entries, roughly.
const BETWEEN_MERGES: usize = 16 << 20;

/// Imports take turns, or two of one file would each find its exchanges new.
pub struct Import {
    log: Arc<Log>,
    /// Its length goes up while the import that has locked it is at work.
    turn: File,
}

impl Log {
    pub fn import(self: &Arc<Self>) -> Result<Import, LogError> {
        let turn = sys::lock_file(&self.home.dir().join("import.lock"))?;
        let mut length = 0;
        let mut moved = Instant::now();
        while turn.try_lock().is_err() && moved.elapsed() < LONGEST_STALL {
            std::thread::sleep(Duration::from_millis(10));
            let now = turn.metadata()?.len();
            if std::mem::replace(&mut length, now) != now {
                moved = Instant::now();
            }
        }
        self.merge()?;
        Ok(Import { log: Arc::clone(self), turn })
    }
}

impl Import {
    /// Says how many it has added.
    pub fn add(
        self,
        entries: impl Iterator<Item = std::io::Result<Redacted>>,
    ) -> Result<u64, LogError> {
        let inboxes = self.log.home.inboxes();
        let dir = inboxes.join(&SecretKey::random_hex()[..16]);
        let mut inbox = Inbox::new(dir.clone());
        let mut count = 0;
        let mut weight = 0;
        for entry in entries {
            let entry = entry?.numbered(0);
            inbox.append(Stage::Whole, Timestamp::now(), &entry)?;
            count += 1;
            weight += entry.weight();
            if weight > BETWEEN_MERGES && has_backlog(&inboxes) {
                weight = 0;
                _ = self.turn.set_len(count);
                self.log.merge()?;
            }
        }
        drop(inbox);
        _ = self.turn.set_len(0);
        self.log.merge()?;
        if !self.log.is_merged() && dir.exists() {
            sys::sync_folder(&dir)?;
            sys::sync_names(&inboxes)?;
        }
        Ok(count)
    }
}
