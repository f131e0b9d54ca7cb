//! The log on disk.
//!
//! Each proxy's [`Recorder`] appends to an inbox of its own. Whoever gets the data directory's lock
//! for a moment [merges](Log::merge) the inboxes into the tail, seals the tail into segments, and
//! applies retention. A reader takes a [`Snapshot`], which has what still waits in the inboxes too.
//! So nobody depends on the lock, or on another process.

mod appender;
mod entry_cache;
mod focus;
mod frame;
mod hold;
mod import;
mod inbox;
mod index;
mod intake;
mod look_back;
mod migrate;
mod queue_lock;
mod recorder;
mod retention;
mod row;
pub mod run_notes;
mod search;
mod segment;
mod snapshot;
mod tail;
mod terms;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::home::Home;
use crate::record::LineError;
use crate::sys::{self, FolderLock};
use appender::Appender;
use intake::{Intake, Waiting};
use tail::Tail;

pub use entry_cache::EntryCache;
pub use focus::Focus;
pub use hold::Hiding;
pub use intake::has_backlog;
pub use recorder::{Recorder, Ticket};
pub use retention::{Removed, Retention};
pub use row::Row;
pub use snapshot::{Rows, Snapshot};

/// A disk that hangs must not hang armtap with it.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// A process that has a lock for longer may be suspended, and is not waited for.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// How often retention is applied while nothing is sealed.
const RETENTION_PERIOD: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("it is in format version {0}, which needs a newer armtap")]
    Newer(u64),
    #[error("an entry cannot be read: {0}")]
    Entry(#[from] LineError),
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// A data directory's log. Any number of processes and threads may use one.
pub struct Log {
    home: Home,
    pub entry_cache: EntryCache,
    /// As it was last read or written, so that only what is new has to be read.
    tail: Mutex<Tail>,
    /// Stands in for the log while a store of the old format cannot be migrated in its place.
    temporary_copy: Mutex<Option<TempDir>>,
    /// This process's last merge went through, so what waits in the inboxes came later.
    is_merged: AtomicBool,
    /// Its last wait for the lock was in vain.
    is_locked_out: AtomicBool,
    /// When retention was last applied, and with which limits.
    retained: Mutex<Option<(Instant, Retention)>>,
    /// Limits that were given while the disk was full.
    unsaved: Mutex<Retention>,
    removed: Mutex<Option<Removed>>,
    /// The last row that the index is known to cover.
    indexed: AtomicU64,
    warnings: [Once; 3],
}

/// Each is given once.
#[derive(Clone, Copy)]
enum Warning {
    Damaged,
    DamagedState,
    OldStore,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    /// Touches no file.
    pub fn new(home: &Home) -> Arc<Self> {
        Arc::new(Self {
            home: home.clone(),
            entry_cache: EntryCache::default(),
            tail: Mutex::default(),
            temporary_copy: Mutex::default(),
            is_merged: false.into(),
            is_locked_out: false.into(),
            retained: Mutex::default(),
            unsaved: Mutex::default(),
            removed: Mutex::default(),
            indexed: 0.into(),
            warnings: [const { Once::new() }; 3],
        })
    }

    /// Makes the limits that are given the log's own, for every later command too.
    pub fn with_retention(home: &Home, given: Retention) -> Arc<Self> {
        let log = Self::new(home);
        *locked(&log.unsaved) = given;
        // The first merge tries again, and tells of a failure.
        _ = log.save_retention();
        log
    }

    /// All that has been recorded by now or, in a process that merges, by its last merge.
    pub fn read(self: &Arc<Self>) -> Result<Arc<Snapshot>, LogError> {
        let retention = self.retention()?;
        Ok(Snapshot::take(self, &self.folder()?, retention, !self.is_merged())?.into())
    }

    pub fn is_merged(&self) -> bool {
        self.is_merged.load(Relaxed)
    }

    /// Whether a snapshot that is taken now would have what this one has.
    pub fn is_still(&self, snapshot: &Snapshot) -> bool {
        self.is_merged() && locked(&self.tail).progress == snapshot.tail.progress
    }

    /// Merges what the inboxes hold now, and applies retention. If another process keeps the lock,
    /// that is left for later.
    pub fn merge(self: &Arc<Self>) -> Result<(), LogError> {
        let merged = self.lock().map_err(LogError::from).and_then(|lock| match lock {
            Some(_lock) => self.merge_locked().map(Some),
            None => Ok(None),
        });
        self.is_merged.store(matches!(merged, Ok(Some(_))), Relaxed);
        // It takes longer, and needs only the index's own lock.
        if merged? == Some(true) {
            let snapshot = self.read()?;
            let indexed = self.indexed.load(Relaxed);
            if snapshot.segments.iter().filter(|it| it.last > indexed).count() >= index::BATCH {
                let last = snapshot.ask_index(|index| Ok(index.last));
                self.indexed.store(last.unwrap_or(snapshot.tail.last_filed()), Relaxed);
            }
        }
        Ok(())
    }

    /// Says whether it has sealed anything.
    fn merge_locked(&self) -> Result<bool, LogError> {
        let dir = self.home.log();
        let inboxes = self.home.inboxes();
        let retention = self.retention()?;
        self.migrate(&mut locked(&self.temporary_copy))?;
        let mut log = Appender {
            dir: &dir,
            tail: self.read_tail(&dir)?,
            segment_size: retention.segment_size(),
        };
        if log.tail.length == 0 && !dir.join(retention::STATE).exists() {
            Retention::default().write(&dir)?;
        }
        let is_due = |(time, applied): (Instant, _)| {
            applied != retention || time.elapsed() > RETENTION_PERIOD
        };
        let is_due = locked(&self.retained).is_none_or(is_due);
        if is_due {
            // This comes first, as it may make room on a full disk.
            self.retain(&mut log, retention)?;
            self.save_retention()?;
            log.sync()?;
            log.tail.progress.clear_away(&inboxes);
        }
        let mut intake = Intake::new(Waiting::list(&inboxes)?, log.tail.progress.clone())?;
        intake.entry_cache = self.entry_cache.clone();
        // Sealing has waited until now, so that whoever follows the log has had its rows from the tail.
        let mut has_sealed = log.seal_what_is_due()?;
        let mut has_merged = false;
        if has_sealed {
            locked(&self.tail).clone_from(&log.tail);
            self.retain(&mut log, retention)?;
        }
        while let Some((rows, progress)) = intake.next_batch(log.segment_size)? {
            if log.append(rows, progress)? {
                self.retain(&mut log, retention)?;
                has_sealed = true;
            }
            locked(&self.tail).clone_from(&log.tail);
            log.tail.progress.clear_away(&inboxes);
            has_merged = true;
        }
        // There may be no next merge, and what has just come in may be old.
        if is_due || has_merged && sys::list(&inboxes).next().is_none() {
            if log.seal_what_is_due()? || has_merged && retention.max_age.is_some() {
                self.retain(&mut log, retention)?;
            }
            log.seal_into_open_segment()?;
        }
        Ok(has_sealed)
    }

    fn retain(&self, log: &mut Appender, retention: Retention) -> io::Result<()> {
        let beside = || {
            [self.home.index(), self.home.run_notes()].iter().map(|it| sys::size_on_disk(it)).sum()
        };
        if let Some(removed) = retention.apply(log, beside)? {
            run_notes::forget_before(&self.home.run_notes(), removed.until());
            let mut untold = locked(&self.removed);
            *untold = Some(removed.and(*untold));
        }
        *locked(&self.retained) = Some((Instant::now(), retention));
        Ok(())
    }

    /// What retention has removed since this was last called.
    pub fn take_removed(&self) -> Option<Removed> {
        locked(&self.removed).take()
    }

    fn save_retention(&self) -> Result<(), LogError> {
        let mut given = locked(&self.unsaved);
        if *given != Retention::default() {
            let old = Retention::read(&self.home.log())?;
            let new = given.or(old.unwrap_or(Retention::NONE));
            if old != Some(new) {
                new.write(&self.home.log())?;
            }
            *given = Retention::default();
        }
        Ok(())
    }

    fn retention(&self) -> Result<Retention, LogError> {
        let saved = Retention::read(&self.home.log())?.unwrap_or_else(|| {
            self.warn(Warning::DamagedState);
            Retention::NONE
        });
        Ok(locked(&self.unsaved).or(saved))
    }

    pub fn size_on_disk(&self) -> u64 {
        [self.home.log(), self.home.index()].iter().map(|it| sys::size_on_disk(it)).sum()
    }

    fn lock(&self) -> io::Result<Option<FolderLock>> {
        let started = Instant::now();
        loop {
            let lock = FolderLock::try_take(self.home.dir(), "lock")?;
            if lock.is_some()
                || self.is_locked_out.load(Relaxed)
                || started.elapsed() > LONGEST_HOLD
            {
                self.is_locked_out.store(lock.is_none(), Relaxed);
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    fn read_tail(&self, dir: &Path) -> io::Result<Tail> {
        let mut tail = locked(&self.tail);
        tail.refresh(dir)?;
        Ok(tail.clone())
    }

    fn warn(&self, warning: Warning) {
        let dir = self.home.dir().display();
        let log = self.home.log();
        self.warnings[warning as usize].call_once(|| match warning {
            Warning::Damaged => tracing::warn!(
                "the log in {} is damaged. A gap marks whatever cannot be read",
                log.display()
            ),
            Warning::DamagedState => tracing::warn!(
                "{} is damaged, so the log has no limit until you give --max-size again",
                log.join(retention::STATE).display()
            ),
            Warning::OldStore => tracing::warn!(
                "an earlier armtap has made a second log, `store` in {dir}. To add it to this one, \
                 move it into an empty folder, `export` with that as --data-dir, and `import` the result"
            ),
        });
    }
}
