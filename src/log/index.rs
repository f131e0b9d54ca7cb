//! `index/`: a sled database that says which segments have a key, and what terms there are.
//!
//! It only spares a reader from looking into every segment, and knows nothing that they do not. So
//! whoever finds it busy does without, and on any doubt it is deleted and made again.
//!
//! | Key | Value |
//! |---|---|
//! | `m` | [`Meta`], as JSON |
//! | `k`, a byte, a row's number | For the keys that start with that byte, and the batch of segments up to that row: each key with the low half of the last row's number of a segment that has it |
//! | `t`, a term's letter, a row's number | The terms of the segment that ends there, compressed. Of ids and addresses, which keep coming back, those that are new in it |

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bytes::{Buf, BufMut};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::row::{compress, decompress};
use super::segment::{Segment, Storage};
use super::terms::{Key, Sought, Term, lines};
use crate::sys::{self, FolderLock};

/// Looking into fewer segments than this is quicker than opening sled, or than adding them to it.
pub(super) const BATCH: usize = 16;
const VERSION: u32 = 1;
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
        &segments[..segments.partition_point(|it| !matches!(it.storage, Storage::Memory(_)))];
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

fn sled_key(kind: u8, byte: u8, last: u64) -> Vec<u8> {
    [&[kind, byte][..], &last.to_be_bytes()].concat()
}

/// One of these is kept even if its segment is removed. That can only make a reader look for rows that
/// are not there.
fn is_recurring(letter: u8) -> bool {
    [Term::Id as u8, Term::Address as u8].contains(&letter)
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
        let mut known = HashSet::default();
        if new.len() >= BATCH {
            for term in [Term::Id, Term::Address] {
                index.each_text(term, |text| known.extend(lines(text).map(<[u8]>::to_vec)))?;
            }
        }
        for batch in new.chunks_exact(BATCH) {
            index.add(batch, &mut meta, &mut known)?;
        }
        Ok(index)
    }

    fn add(
        &mut self,
        segments: &[Segment],
        meta: &mut Meta,
        known: &mut HashSet<Vec<u8>>,
    ) -> sled::Result<()> {
        let mut postings = vec![Vec::new(); 256];
        let mut texts = BTreeMap::<_, Vec<u8>>::new();
        let end = segments.last().map_or(0, |segment| segment.last);
        for segment in segments {
            let mut reader = segment.open()?;
            let keys: BTreeSet<_> = match &reader.directory {
                Some(directory) => directory.keys().map(|(key, _)| key).collect(),
                None => [Key::everybody()].into(),
            };
            for Key(key) in keys {
                postings[key as usize >> 24]
                    .put_u64(u64::from(key) << 32 | segment.last & 0xffff_ffff);
            }
            for line in lines(&reader.terms()?) {
                if !is_recurring(line[0]) || !known.contains(line) && known.insert(line.to_vec()) {
                    texts.entry(sled_key(b't', line[0], segment.last)).or_default().extend(line);
                }
            }
            if let Some(directory) = reader.directory {
                meta.last = segment.last;
                meta.id = directory.id;
            }
        }
        let mut batch = sled::Batch::default();
        for (byte, postings) in (0..=u8::MAX).zip(postings).filter(|it| !it.1.is_empty()) {
            batch.insert(sled_key(b'k', byte, end), postings);
        }
        for (key, text) in texts {
            batch.insert(key, compress(&text)?);
        }
        batch.insert(META, serde_json::to_vec(meta).map_err(io::Error::from)?);
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        self.last = meta.last;
        Ok(())
    }

    fn each_text(&self, term: Term, mut take: impl FnMut(&[u8])) -> sled::Result<()> {
        let letter = term as u8;
        let first = if is_recurring(term as u8) { 0 } else { self.first };
        for packed in self.db.range(sled_key(b't', letter, first)..sled_key(b't', letter, u64::MAX))
        {
            take(&decompress(&packed?.1).ok_or_else(|| doubt("it is damaged"))?);
        }
        Ok(())
    }

    pub fn find(&self, sought: &Sought, found: &mut BTreeSet<String>) -> sled::Result<()> {
        self.each_text(sought.term, |text| sought.find(text, found))
    }

    /// A test for the segments that may have a row with one of these keys.
    pub fn having(&self, keys: &HashSet<Key>) -> sled::Result<impl Fn(&Segment) -> bool + use<>> {
        let mut found = HashSet::default();
        let last = self.last;
        for byte in keys.iter().map(|key| (key.0 >> 24) as u8).collect::<BTreeSet<_>>() {
            for postings in self.db.scan_prefix([b'k', byte]).values() {
                let postings = postings?;
                let pairs =
                    postings.chunks_exact(8).map(|mut it| (Key(it.get_u32()), it.get_u32()));
                found.extend(pairs.filter(|(key, _)| keys.contains(key)).map(|(_, last)| last));
            }
        }
        Ok(move |segment: &Segment| {
            segment.last > last
                || matches!(segment.storage, Storage::Missing)
                || found.contains(&(segment.last as u32))
        })
    }
}
