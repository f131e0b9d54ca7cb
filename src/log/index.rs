//! `index/`: a sled database that says which segments have a key, and what terms there are.
//!
//! It only spares a reader from looking into every segment, and knows nothing that they do not. So
//! whoever finds it busy does without, and on any doubt it is deleted and made again.
//!
//! | Key | Value |
//! |---|---|
//! | `m` | [`Meta`], as JSON |
//! | `k`, a key | The segments that have it, each by the low half of its last row's number |
//! | `s`, a term's hash | The last row of the last segment that has it |
//! | `t`, a term's letter, a row's number | The terms that were new up to that row, compressed |

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bytes::{Buf, BufMut};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::row::{compress, decompress};
use super::segment::{Place, Segment};
use super::terms::{self, Key, Term};
use crate::recent::stable_hash;
use crate::sys::{self, FolderLock};

/// Looking into fewer segments than this is quicker than opening sled, or than adding them to it.
pub(super) const BATCH: usize = 16;
const VERSION: u32 = 3;
const META: &[u8] = b"m";

#[derive(Default, Serialize, Deserialize)]
struct Meta {
    version: u32,
    /// The rows that it covers, and the id of the segment that ends them.
    first: u64,
    last: u64,
    id: String,
}

pub(super) struct Index {
    db: sled::Db,
    /// The first row that the log still has, and the last one that is indexed.
    first: u64,
    pub last: u64,
}

/// Brings the index up to date, and has it answer. `None` if there is no index to be had, or none
/// that fits into `room`.
pub(super) fn ask<T>(
    dir: &Path,
    segments: &[Segment],
    room: u64,
    ask: impl Fn(&Index) -> sled::Result<T>,
) -> Option<T> {
    let segments =
        &segments[..segments.partition_point(|it| !matches!(it.place, Place::Memory(_)))];
    let too_large = dir.join(format!("too-large-for-{room}"));
    if segments.len() < BATCH || too_large.exists() {
        return None;
    }
    sys::create_private_dir(dir).ok()?;
    let _lock = FolderLock::try_take(dir, "lock").ok()??;
    let db = dir.join("sled");
    for is_fresh in [!db.exists(), true] {
        // sled panics on some damaged files, and on some failures of the disk.
        let answer = catch_unwind(AssertUnwindSafe(|| ask(&Index::open(&db, segments)?)));
        match answer {
            Ok(Ok(answer)) if sys::size_on_disk(&db) <= room => return Some(answer),
            // It has yet to let go of its file after the last use.
            Ok(Err(sled::Error::Io(error))) if error.kind() == ErrorKind::Other => return None,
            Ok(Ok(_)) if is_fresh => _ = fs::File::create(&too_large),
            Ok(Ok(_)) => {}
            Ok(Err(error)) => tracing::debug!("the index is made again: {error}"),
            Err(_) => tracing::debug!("the index is made again, as sled gave up on it"),
        }
        if fs::remove_dir_all(&db).is_err() || is_fresh {
            break;
        }
    }
    None
}

fn doubt(why: &str) -> sled::Error {
    io::Error::new(ErrorKind::InvalidData, why).into()
}

fn postings_key(key: Key) -> Vec<u8> {
    [&b"k"[..], &key.0.to_be_bytes()].concat()
}

fn seen_key(letter: u8, name: &str) -> Vec<u8> {
    [&[b's', letter][..], &stable_hash(name).to_be_bytes()].concat()
}

impl Index {
    fn open(dir: &Path, segments: &[Segment]) -> sled::Result<Self> {
        let config = sled::Config::new().path(dir).cache_capacity(4 << 20).flush_every_ms(None);
        let db = config.open()?;
        let first = segments.first().map_or(0, |segment| segment.first);
        let mut meta = Meta { version: VERSION, first, ..Meta::default() };
        if let Some(bytes) = db.get(META)? {
            meta = serde_json::from_slice(&bytes).map_err(|_| doubt("it is damaged"))?;
            let end = segments.iter().find(|segment| segment.last == meta.last);
            let id =
                end.map(Segment::open).transpose()?.and_then(|it| it.directory).map(|it| it.id);
            if meta.version != VERSION || id.as_ref() != Some(&meta.id) || first < meta.first {
                return Err(doubt("it is not this log's"));
            }
            if first - meta.first > meta.last - first {
                return Err(doubt("most of what it covers has been removed"));
            }
        }
        let mut index = Self { db, first, last: meta.last };
        let new = &segments[segments.partition_point(|segment| segment.last <= meta.last)..];
        for batch in new.chunks_exact(BATCH) {
            index.add(batch, &mut meta)?;
        }
        Ok(index)
    }

    fn add(&mut self, segments: &[Segment], meta: &mut Meta) -> sled::Result<()> {
        let mut postings = BTreeMap::<Key, Vec<u8>>::new();
        let mut seen = BTreeMap::<Vec<u8>, u64>::new();
        for segment in segments {
            let mut reader = segment.open()?;
            let keys: BTreeSet<_> = match &reader.directory {
                Some(directory) => directory.keys().map(|(key, _)| key).collect(),
                None => [Key::everybody()].into(),
            };
            for key in keys {
                postings.entry(key).or_default().put_u32(segment.last as u32);
            }
            let text = reader.terms()?;
            for term in text.split(|byte| *byte == b'\n').filter(|term| !term.is_empty()) {
                seen.insert(term.to_vec(), segment.last);
            }
            if let Some(directory) = reader.directory {
                (meta.last, meta.id) = (segment.last, directory.id);
            }
        }
        let (mut batch, mut new) = (sled::Batch::default(), BTreeMap::<u8, Vec<u8>>::new());
        for (key, segments) in postings {
            let earlier = self.db.get(postings_key(key))?.unwrap_or_default();
            batch.insert(postings_key(key), [&earlier[..], &segments].concat());
        }
        for (term, last) in seen {
            let key = seen_key(term[0], &String::from_utf8_lossy(&term[1..]));
            if !self.db.contains_key(&key)? {
                new.entry(term[0]).or_default().extend(term.iter().chain(b"\n"));
            }
            batch.insert(key, &last.to_be_bytes());
        }
        for (letter, text) in new {
            batch
                .insert([&[b't', letter][..], &meta.last.to_be_bytes()].concat(), compress(&text)?);
        }
        batch.insert(META, serde_json::to_vec(meta).map_err(io::Error::from)?);
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        self.last = meta.last;
        Ok(())
    }

    /// The names of one kind that `is_wanted` picks, of the segments that are left.
    pub fn names(&self, term: Term, is_wanted: &dyn Fn(&str) -> bool) -> sled::Result<Vec<String>> {
        let mut names = Vec::new();
        for packed in self.db.scan_prefix([b't', term as u8]).values() {
            let text = decompress(&packed?).ok_or_else(|| doubt("it is damaged"))?;
            for name in terms::names(&text, term).filter(|name| is_wanted(name)) {
                let last = self.db.get(seen_key(term as u8, name))?.unwrap_or_default();
                if (&last[..]).try_get_u64().is_ok_and(|last| last >= self.first) {
                    names.push(name.to_owned());
                }
            }
        }
        Ok(names)
    }

    /// A test for the segments that may have a row with one of these keys.
    pub fn having(&self, keys: &HashSet<Key>) -> sled::Result<impl Fn(&Segment) -> bool + use<>> {
        let (mut found, last) = (HashSet::default(), self.last);
        for key in keys {
            let postings = self.db.get(postings_key(*key))?.unwrap_or_default();
            found.extend(postings.chunks_exact(4).map(|mut segment| segment.get_u32()));
        }
        Ok(move |segment: &Segment| {
            segment.last > last
                || matches!(segment.place, Place::Missing)
                || found.contains(&(segment.last as u32))
        })
    }
}
