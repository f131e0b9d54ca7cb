//! The log on disk. sled is known to this module alone.
//!
//! A proxy's [`Recorder`] writes to an inbox of its own. The [`Store`] takes entries in from there.

mod disk;
mod hold;
mod inbox;
mod index;
mod intake;
mod recorder;
mod recovery;
mod row;
pub mod run_notes;
mod salvage;
mod sled_files;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use jiff::Timestamp;

use crate::home::Home;
use crate::record::{Entry, Filter, LineError};
use crate::redact::Redacted;
use crate::sys;
use disk::Disk;
use index::Index;
use intake::{Intake, Taken};
use recovery::without_panics;
use row::{COMMIT_SIZE, Stretch, batches};

pub use hold::Hiding;
pub use index::{Focus, Pace};
pub use intake::has_backlog;
pub use recorder::{Recorder, Ticket};
pub use row::Row;
pub use salvage::read_in_place;

/// A disk that hangs must not hang armtap with it.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it is damaged ({0})")]
    Damaged(String),
    #[error("it is in format version {0}, which needs a newer armtap")]
    Newer(u32),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not open, and is being retried")]
    Closed,
}

impl StoreError {
    fn bad_checksum() -> Self {
        Self::Damaged("a part of it fails its checksum".into())
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            sled::Error::Corruption { .. } => Self::bad_checksum(),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl From<LineError> for StoreError {
    fn from(error: LineError) -> Self {
        match error {
            LineError::Newer(version) => Self::Newer(version as u32),
            other => Self::Damaged(other.to_string()),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Retention {
    pub max_size: Option<u64>,
    pub max_age: Option<Duration>,
}

/// What a store does on finding that it is damaged.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDamage {
    Mend,
    /// For reading commands, which leave it as it is, and use [`read_in_place`].
    Fail,
}

/// An entry that has been taken in, and that will not change again.
pub enum Arrival {
    Row(Row),
    /// By its number.
    Stored(u64),
}

/// Only the process with the data directory's lock may have one. Any thread may read; one writes.
pub struct Store {
    dir: PathBuf,
    inboxes: PathBuf,
    run_notes: PathBuf,
    on_damage: OnDamage,
    /// `None` until it has been opened, and after an error: sled then fails until it is reopened.
    disk: RwLock<Option<Disk>>,
    openings: AtomicU64,
    /// With the opening that it belongs to. Whoever needs both locks takes this one first.
    index: Mutex<Option<(u64, Index)>>,
}

impl Store {
    pub fn closed(home: &Home, on_damage: OnDamage) -> Arc<Self> {
        let (disk, openings, index) = Default::default();
        let (dir, inboxes, run_notes) = (home.store(), home.inboxes(), home.run_notes());
        Arc::new(Self { dir, inboxes, run_notes, on_damage, disk, openings, index })
    }

    pub fn open(&self) -> Result<(), StoreError> {
        let mut disk = self.lock();
        *disk = Some(recovery::open(&self.dir).or_else(|error| self.mend(error))?);
        self.openings.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Opening is much work, and a disk that has room for just a few rows would fail again at once.
    pub fn is_worth_reopening(&self) -> bool {
        recovery::has_room(&self.dir)
    }

    fn mend(&self, error: StoreError) -> Result<Disk, StoreError> {
        match (&error, self.on_damage) {
            (StoreError::Damaged(_), OnDamage::Mend) => recovery::mend(&self.dir, &error),
            _ => Err(error),
        }
    }

    fn lock(&self) -> RwLockWriteGuard<'_, Option<Disk>> {
        self.disk.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes the store after an error, and mends it if that is what it needs.
    fn fail(&self, disk: &mut Option<Disk>, error: StoreError) -> Result<(), StoreError> {
        shut(disk);
        *disk = Some(self.mend(error)?);
        self.openings.fetch_add(1, Relaxed);
        Ok(())
    }

    /// sled checks a page only when it is read, so this is where most damage shows.
    fn read<T>(&self, read: impl Fn(&Disk) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let attempt = || {
            let disk = self.disk.read().unwrap_or_else(PoisonError::into_inner);
            (without_panics(|| read(disk.as_ref().ok_or(StoreError::Closed)?)), self.openings())
        };
        match attempt() {
            (Err(error @ StoreError::Damaged(_)), openings) => {
                let mut disk = self.lock();
                if openings == self.openings() {
                    self.fail(&mut disk, error)?;
                }
                drop(disk);
                attempt().0
            }
            (result, _) => result,
        }
    }

    /// After an error, nothing of the write can be counted on.
    fn write<T>(
        &self,
        write: impl FnOnce(&mut Disk) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut disk = self.lock();
        let open = disk.as_mut().ok_or(StoreError::Closed)?;
        without_panics(|| write(open)).or_else(|error| {
            self.fail(&mut disk, error)?;
            Err(StoreError::Damaged("it had to be mended on the way; try again".into()))
        })
    }

    /// Each time that this goes up, rows may have been lost or given other numbers.
    pub fn openings(&self) -> u64 {
        self.openings.load(Relaxed)
    }

    /// Does not wait while the store is being opened or mended.
    pub fn is_open(&self) -> bool {
        self.disk.try_read().map_or(self.openings() > 0, |disk| disk.is_some())
    }

    pub fn last_seq(&self) -> Result<u64, StoreError> {
        self.read(|disk| Ok(disk.last_seq()))
    }

    /// The rows of the writes that have yet to get their outcomes.
    pub fn under_way(&self) -> Result<Vec<u64>, StoreError> {
        self.read(|disk| Ok(disk.progress.under_way().collect()))
    }

    fn index_dir(&self) -> PathBuf {
        self.dir.join("index")
    }

    pub fn size_on_disk(&self) -> u64 {
        let folders = [self.dir.clone(), self.dir.join("blobs"), self.index_dir()];
        folders.iter().map(|folder| sys::size_of_files(folder)).sum()
    }

    /// What lies after `after`, up to the last row that there is now. Stretches that lie wholly
    /// outside the filter's times are empty.
    pub fn stretches(
        self: &Arc<Self>,
        mut after: u64,
        filter: &Filter,
    ) -> impl Iterator<Item = Result<Span, StoreError>> + use<> {
        let (store, filter, end) =
            (Arc::clone(self), filter.clone(), self.last_seq().unwrap_or(u64::MAX));
        std::iter::from_fn(move || {
            let from = Some(std::mem::replace(&mut after, end)).filter(|after| *after < end)?;
            let found = store.read(|disk| disk.stretch_after(from, &filter)).transpose()?;
            Some(found.map(|(last, stretch)| {
                after = last.min(end);
                Span { after: from, last: after, stretch }
            }))
        })
    }

    pub fn rows(
        self: &Arc<Self>,
        after: u64,
        filter: &Filter,
    ) -> impl Iterator<Item = Result<Row, StoreError>> + use<> {
        self.stretches(after, filter)
            .flat_map(|span| span.map_or_else(|it| vec![Err(it)], Span::rows))
    }

    pub fn entries(
        self: &Arc<Self>,
        filter: &Filter,
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<> {
        self.rows(0, filter).map(|row| row?.entry())
    }

    pub fn get(self: &Arc<Self>, seq: u64) -> Result<Option<Entry>, StoreError> {
        let row = self.rows(seq.saturating_sub(1), &Filter::default()).next().transpose()?;
        row.filter(|row| row.seq == seq).map(|row| row.entry()).transpose()
    }

    /// The last PUT or PATCH before `write` to the same resource.
    pub fn previous_write(&self, write: &Entry) -> Result<Option<Entry>, StoreError> {
        let mut before = write.seq;
        while let Some(packed) = self.read(|disk| disk.stretch_before(before))? {
            let rows = packed.unpack()?;
            for row in rows.iter().rev().filter(|row| row.seq < before) {
                if row.summary()?.is_earlier_version_of(write) {
                    return row.entry().map(Some);
                }
            }
            before = rows.first().map_or(0, |row| row.seq);
        }
        Ok(None)
    }

    /// Adds entries at the end, with numbers of the store's own, and says how many.
    pub fn import(
        &self,
        entries: impl Iterator<Item = io::Result<Redacted>>,
    ) -> Result<u64, StoreError> {
        let first = self.last_seq()?;
        let rows = entries.zip(first + 1..).map(|(entry, seq)| Row::new(&entry?.numbered(seq)));
        for rows in batches(rows) {
            let rows = rows?;
            self.write(|disk| disk.append(rows, disk.progress.clone()))?;
        }
        self.sync()?;
        Ok(self.last_seq()? - first)
    }

    /// Takes in what the inboxes hold now, and says whether that was anything. sled never gives room
    /// back, so the size is held to `max_size` on the way.
    pub fn take_in(
        &self,
        max_size: Option<u64>,
        mut observe: impl FnMut(Arrival),
    ) -> Result<bool, StoreError> {
        let progress = self.read(|disk| Ok(disk.progress.clone()))?;
        let (mut intake, openings) = (Intake::new(&self.inboxes, progress)?, self.openings());
        let (mut stored, mut has_taken) = (intake.progress.clone(), false);
        loop {
            let (mut rows, mut arrivals, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
            while bytes < COMMIT_SIZE
                && let Some(taken) = intake.next()?
            {
                let (row, arrival) = match taken {
                    Taken::Begun(row) => (Some(row), None),
                    Taken::Finished(row) => (Some(row.clone()), Some(Arrival::Row(row))),
                    Taken::Abandoned(seq) => (None, Some(Arrival::Stored(seq))),
                };
                bytes += row.as_ref().map_or(0, |row| row.line.len());
                rows.extend(row.map(|row| (row.seq, row)));
                arrivals.extend(arrival);
            }
            if intake.progress == stored {
                return Ok(has_taken);
            }
            rows.range(..=stored.last_seq).try_for_each(|(_, late)| self.unindex(late))?;
            (stored, has_taken) = (intake.progress.clone(), true);
            self.write(|disk| match self.openings() == openings {
                true => disk.append(rows.into_values().collect(), stored.clone()),
                // A reader has had it mended, so the numbers may no longer fit.
                false => Err(StoreError::Closed),
            })?;
            arrivals.into_iter().for_each(&mut observe);
            self.retain(Retention { max_size, max_age: None })?;
        }
    }

    /// Puts the store on the device, and then deletes what it has taken in.
    pub fn sync(&self) -> Result<(), StoreError> {
        let progress = self.read(|disk| Ok(disk.progress.clone()))?;
        let synced =
            self.read(Disk::flush).and_then(|()| Ok(recovery::sync(&self.dir, &progress)?));
        synced.inspect_err(|_| self.close())?;
        Ok(progress.clear_away(&self.inboxes)?)
    }

    /// Says whether it removed anything.
    pub fn retain(&self, retention: Retention) -> Result<bool, StoreError> {
        if retention == Retention::default() {
            return Ok(false);
        }
        let (now, mut has_cut) = (Timestamp::now(), false);
        let index = self.with_index(|index| Ok(index.bytes()))?;
        // One block at a time, so that readers get their turn.
        while self.write(|disk| disk.cut_oldest(retention, index, now))? {
            has_cut = true;
        }
        if let Some(gap) = self.read(|disk| Ok(disk.cut()))? {
            match self.with_index(|index| {
                Ok(index.trim(gap.seq, now)? || has_cut && index.last() <= gap.seq)
            }) {
                Ok(true) => run_notes::forget_before(&self.run_notes, gap.time),
                Ok(false) => {}
                Err(error) => tracing::debug!("the index was not trimmed: {error}"),
            }
        }
        Ok(has_cut)
    }

    /// Further reads and writes fail.
    pub fn close(&self) {
        shut(&mut self.lock());
    }
}

/// sled flushes as it is dropped.
fn shut(disk: &mut Option<Disk>) {
    _ = without_panics(|| Ok(disk.take().map(drop)));
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

/// Rows that are still packed, so that they take little memory, and need the store no longer.
#[derive(Clone)]
pub struct Span {
    after: u64,
    /// The last number that it accounts for.
    pub last: u64,
    stretch: Stretch,
}

impl Span {
    pub fn size(&self) -> usize {
        self.stretch.size()
    }

    pub fn rows(self) -> Vec<Result<Row, StoreError>> {
        let is_inside = |row: &Row| row.seq > self.after && row.seq <= self.last;
        match self.stretch.unpack() {
            Ok(rows) => rows.into_iter().filter(is_inside).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }
}
