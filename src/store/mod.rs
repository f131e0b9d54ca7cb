//! The log on disk. sled is known to this module alone.

mod disk;
mod recorder;
mod recovery;
mod row;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jiff::Timestamp;

use crate::record::{Entry, Filter, LineError};
use crate::redact::Redacted;
use disk::Disk;
use recovery::Mark;

pub use recorder::{Recorder, Ticket, Traffic};
pub use row::Row;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it is damaged ({0})")]
    Damaged(String),
    #[error("it is in format version {0}, which needs a newer armtap")]
    Newer(u32),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is closed after a disk error, and is being retried")]
    Closed,
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => Self::Io(error),
            other => Self::Damaged(other.to_string()),
        }
    }
}

impl From<LineError> for StoreError {
    fn from(error: LineError) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Retention {
    pub max_size: Option<u64>,
    pub max_age: Option<Duration>,
}

/// Only the process with the data directory's lock may have one. Any thread may read; one writes.
pub struct Store {
    dir: PathBuf,
    /// `None` from a disk error until the store has been opened again.
    disk: RwLock<Option<Disk>>,
}

impl Store {
    /// Leaves a store that will not open exactly as it was.
    pub fn open(dir: &Path) -> Result<Arc<Self>, StoreError> {
        Ok(Arc::new(Self { dir: dir.to_owned(), disk: RwLock::new(Some(recovery::open(dir)?)) }))
    }

    /// For the proxy, which must start whatever the state of the disk.
    pub fn open_or_replace(dir: &Path) -> Arc<Self> {
        let disk = recovery::open_or_replace(dir).inspect_err(|error| {
            tracing::error!("the store in {} cannot be opened: {error}. Traffic will flow, but is not being recorded", dir.display());
        });
        Arc::new(Self { dir: dir.to_owned(), disk: RwLock::new(disk.ok()) })
    }

    fn read<T>(&self, read: impl FnOnce(&Disk) -> Result<T, StoreError>) -> Result<T, StoreError> {
        read(
            self.disk
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .ok_or(StoreError::Closed)?,
        )
    }

    fn write<T>(
        &self,
        write: impl FnOnce(&mut Disk) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        write(
            self.disk
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .as_mut()
                .ok_or(StoreError::Closed)?,
        )
    }

    fn swap(&self, disk: Option<Disk>) -> Option<Disk> {
        std::mem::replace(&mut self.disk.write().unwrap_or_else(PoisonError::into_inner), disk)
    }

    pub fn is_open(&self) -> bool {
        self.read(|_| Ok(())).is_ok()
    }

    pub fn last_seq(&self) -> Result<u64, StoreError> {
        self.read(|disk| Ok(disk.last_seq()))
    }

    pub fn size_on_disk(&self) -> u64 {
        recovery::files(&self.dir).iter().map(|(_, file)| file.len()).sum()
    }

    /// The rows after `after`, up to the last that there is now. Stretches that lie wholly outside
    /// the filter's times are left out.
    pub fn rows(
        self: &Arc<Self>,
        after: u64,
        filter: &Filter,
    ) -> impl Iterator<Item = Result<Row, StoreError>> + use<> {
        let (store, filter, end) =
            (Arc::clone(self), filter.clone(), self.last_seq().unwrap_or(u64::MAX));
        let (mut after, mut ready) = (after, VecDeque::<Row>::new());
        std::iter::from_fn(move || {
            while ready.is_empty() && after < end {
                let (last, packed) = match store.read(|disk| disk.stretch_after(after, &filter)) {
                    Ok(stretch) => stretch?,
                    Err(error) => {
                        return (std::mem::replace(&mut after, end) < end).then_some(Err(error));
                    }
                };
                match packed.unpack() {
                    Ok(rows) => ready
                        .extend(rows.into_iter().filter(|row| row.seq > after && row.seq <= end)),
                    Err(error) => {
                        return (std::mem::replace(&mut after, end) < end).then_some(Err(error));
                    }
                }
                after = last;
            }
            ready.pop_front().map(Ok)
        })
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
        let (first, mut rows) = (self.last_seq()?, Vec::new());
        for (entry, seq) in entries.zip(first + 1..) {
            rows.push(Row::new(&entry?.numbered(seq))?);
            if rows.len() == 64 {
                self.write(|disk| disk.append(std::mem::take(&mut rows)))?;
            }
        }
        self.write(|disk| disk.append(rows))?;
        self.read(Disk::flush)?;
        let last = self.last_seq()?;
        Mark::open(&self.dir)?.sync(last)?;
        Ok(last - first)
    }

    fn retain(&self, retention: Retention, now: Timestamp) -> Result<(), StoreError> {
        // One block at a time, so that readers and writes get their turn.
        while self.write(|disk| disk.cut_oldest(retention, now))? {}
        Ok(())
    }

    /// Further reads and writes fail.
    pub fn close(&self) {
        if let Some(disk) = self.swap(None) {
            recovery::close(&self.dir, disk);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
