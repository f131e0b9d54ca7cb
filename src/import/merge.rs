//! Merges logs by time, and drops what more than one of them holds.

use std::hash::BuildHasher;
use std::iter::Peekable;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::quality::RandomState;
use jiff::{SignedDuration, Timestamp};
use lru::LruCache;

use super::{Entries, ImportError, Warning};
use crate::record::Entry;
use crate::redact::Redacted;

/// Merged files bring their twins close together, so only the recent past need be remembered.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(8192).expect("not zero");

/// One file keeps its own numbers. Several are numbered afresh.
pub struct Merged {
    files: Vec<File>,
    duplicates: Duplicates,
    last_seq: u64,
    warnings: Arc<Mutex<Vec<Warning>>>,
}

struct File {
    entries: Peekable<Entries>,
    last_seq: u64,
    /// Numbers that start again mean that files were joined end to end.
    part: usize,
}

impl Merged {
    pub(super) fn new(files: Vec<Entries>, warnings: Arc<Mutex<Vec<Warning>>>) -> Self {
        let files = files.into_iter().map(|entries| File {
            entries: entries.peekable(),
            last_seq: 0,
            part: 0,
        });
        Self {
            files: files.collect(),
            duplicates: Duplicates::new(REMEMBERED),
            last_seq: 0,
            warnings,
        }
    }

    /// Complete once every entry has been read.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Iterator for Merged {
    type Item = Result<Redacted, ImportError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // An error has no time, and comes out first.
            let heads = self.files.iter_mut().enumerate().filter_map(|(index, file)| {
                Some((file.entries.peek()?.as_ref().ok().map(|entry| entry.time), index))
            });
            let (_, index) = heads.min()?;
            let count = self.files.len();
            let file = &mut self.files[index];
            let entry = match file.entries.next()? {
                Ok(entry) => entry,
                Err(error) => {
                    self.files.clear();
                    return Some(Err(error));
                }
            };
            file.part += usize::from(entry.seq <= file.last_seq);
            file.last_seq = entry.seq;
            if !self.duplicates.is_duplicate(&entry, file.part * count + index) {
                let own = if count == 1 { entry.seq } else { 0 };
                self.last_seq = own.max(self.last_seq.saturating_add(1));
                return Some(Ok(entry.numbered(self.last_seq)));
            }
        }
    }
}

/// Remembers which source held which exchange. Two alike in one source are two exchanges.
pub struct Duplicates {
    hasher: RandomState,
    /// By fingerprint and second.
    seen: LruCache<(u64, i64), Vec<Seen>>,
}

struct Seen {
    time: Timestamp,
    sources: Vec<usize>,
}

impl Duplicates {
    pub fn new(remembered: NonZeroUsize) -> Self {
        Self { hasher: RandomState::default(), seen: LruCache::sparse(remembered) }
    }

    /// Notes that `source` holds `entry`, and says whether another source held it first.
    pub fn is_duplicate(&mut self, entry: &Entry, source: usize) -> bool {
        let request_id = entry.response.header("x-ms-request-id");
        let fingerprint =
            self.hasher.hash_one((&entry.method, entry.url().path, entry.status, request_id));
        // A proxy and a provider's own log give one exchange slightly different times.
        let slack = SignedDuration::from_millis(if request_id.is_some() { 1000 } else { 1 });
        let second = entry.time.as_second();
        for near in [second, second - 1, second + 1] {
            let mut duplicates = self.seen.peek_mut(&(fingerprint, near)).into_iter().flatten();
            let is_duplicate = |seen: &&mut Seen| {
                !seen.sources.contains(&source)
                    && seen.time.duration_since(entry.time).abs() < slack
            };
            if let Some(twin) = duplicates.find(is_duplicate) {
                twin.sources.push(source);
                return true;
            }
        }
        let duplicates = self.seen.get_or_insert_mut((fingerprint, second), Vec::new);
        if duplicates.len() < 256 {
            duplicates.push(Seen { time: entry.time, sources: vec![source] });
        }
        false
    }
}
