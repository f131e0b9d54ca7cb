//! The layout of the log in sled.
//!
//! Each commit is one value of a journal. As the journal grows, its oldest rows are sealed
//! into blocks of about a mebibyte, in which successive documents compress against each other, and
//! which keep sled's own index small. The keys, with numbers big-endian:
//!
//! | Key | Value |
//! |---|---|
//! | `m` | [`Meta`], as JSON |
//! | `n` | The [`Progress`] through the inboxes, as JSON |
//! | `j`, a counter, a piece's number | the packed rows of one commit; a later row replaces one with its number |
//! | `b`, the last row's number, a piece's number | the packed rows of a block |
//! | `i`, the last row's number | that block's [`Index`], as JSON |

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sled::Batch;

use super::intake::Progress;
use super::row::{Row, Stretch, pack};
use super::{Retention, StoreError};
use crate::record::{Entry, Filter};

pub(super) const VERSION: u32 = 1;

pub(super) const META: &[u8] = b"m";
const PROGRESS: &[u8] = b"n";
pub(super) const COMMIT: u8 = b'j';
pub(super) const BLOCK: u8 = b'b';
const INDEX: u8 = b'i';

const BLOCK_SIZE: usize = 1 << 20;
const CACHE: u64 = 2 << 20;

/// Packed rows are stored in pieces of this size. With larger values sled's pages spill into files
/// of their own, whose old versions it is very slow to delete, and the disk would not stay bounded.
const PIECE: usize = 4 << 10;

/// sled takes more room on disk than its values do, and retention allows for that.
const AMPLIFICATION: u64 = 4;
const OVERHEAD: u64 = 32 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Meta {
    version: u32,
    /// Rows up to this number are in blocks, or have been cut.
    sealed: u64,
    /// The size of all blocks.
    bytes: u64,
    cut: Option<Cut>,
}

impl Meta {
    pub fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        match decode::<serde_json::Value>(bytes)?["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(StoreError::Newer(version as u32)),
            _ => decode(bytes),
        }
    }

    /// The entry that stands for what retention has removed.
    pub fn gap(&self) -> Option<Entry> {
        self.cut.as_ref().map(|cut| Entry::gap(cut.seq, cut.time, "removed by retention", cut.rows))
    }
}

/// What retention has removed.
#[derive(Clone, Serialize, Deserialize)]
struct Cut {
    seq: u64,
    time: Timestamp,
    rows: u64,
}

#[derive(Serialize, Deserialize)]
struct Index {
    first: u64,
    last: u64,
    earliest: Timestamp,
    latest: Timestamp,
    rows: u64,
    bytes: u64,
}

pub(super) struct Disk {
    db: sled::Db,
    meta: Meta,
    pub progress: Progress,
    /// The rows that are only in the journal.
    tail: BTreeMap<u64, Row>,
    tail_bytes: usize,
    commits: VecDeque<Commit>,
}

struct Commit {
    counter: u64,
    highest_row: u64,
    bytes: usize,
}

fn key(kind: u8, number: u64) -> [u8; 9] {
    let mut key = [kind; 9];
    key[1..].copy_from_slice(&number.to_be_bytes());
    key
}

/// The keys of the pieces of a value that has this many bytes.
pub(super) fn pieces(kind: u8, number: u64, bytes: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..u32::try_from(bytes.div_ceil(PIECE)).unwrap_or(u32::MAX))
        .map(move |piece| [&key(kind, number)[..], &piece.to_be_bytes()].concat())
}

/// The number in the key of a piece, if it is one of this kind.
pub(super) fn number_in(kind: u8, key: &[u8]) -> Option<u64> {
    let (number, piece) = key.strip_prefix(&[kind])?.split_first_chunk()?;
    (piece.len() == size_of::<u32>()).then(|| u64::from_be_bytes(*number))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(bytes).map_err(|error| StoreError::Damaged(error.to_string()))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    Ok(serde_json::to_vec(value).map_err(std::io::Error::from)?)
}

impl Disk {
    pub fn open(dir: &Path) -> Result<Self, StoreError> {
        let db = sled::Config::new().path(dir).cache_capacity(CACHE).open()?;
        let meta = match db.get(META)? {
            Some(bytes) => Meta::decode(&bytes)?,
            None => {
                let meta = Meta { version: VERSION, sealed: 0, bytes: 0, cut: None };
                db.insert(META, encode(&meta)?)?;
                meta
            }
        };
        let progress = db.get(PROGRESS)?.map(|bytes| decode(&bytes)).transpose()?;
        let (progress, (tail, tail_bytes, commits)) =
            (progress.unwrap_or_default(), Default::default());
        let mut disk = Self { db, meta, progress, tail, tail_bytes, commits };
        let mut journal = BTreeMap::<u64, Vec<u8>>::new();
        for piece in disk.db.scan_prefix([COMMIT]) {
            let (key, bytes) = piece?;
            let counter = number_in(COMMIT, &key)
                .ok_or_else(|| StoreError::Damaged("a key is malformed".into()))?;
            journal.entry(counter).or_default().extend_from_slice(&bytes);
        }
        for (counter, packed) in journal {
            disk.remember(counter, packed.len(), Stretch::Packed(packed).unpack()?);
        }
        // A release without inboxes may have added rows.
        disk.progress.last_seq = disk.last_seq();
        Ok(disk)
    }

    fn remember(&mut self, counter: u64, bytes: usize, rows: Vec<Row>) {
        let highest_row = rows.iter().map(|row| row.seq).max().unwrap_or(0);
        self.commits.push_back(Commit { counter, highest_row, bytes });
        for row in rows.into_iter().filter(|row| row.seq > self.meta.sealed) {
            self.tail_bytes += row.line.len();
            self.tail_bytes -= self.tail.insert(row.seq, row).map_or(0, |old| old.line.len());
        }
    }

    pub fn last_seq(&self) -> u64 {
        self.tail.last_key_value().map_or(self.meta.sealed, |(seq, _)| *seq)
    }

    /// The entry that stands for what retention has removed.
    pub fn cut(&self) -> Option<Entry> {
        self.meta.gap()
    }

    /// About how many bytes the rows after `after` and up to `last` have, counted as far as `most`.
    pub fn size_between(&self, after: u64, last: u64, most: u64) -> Result<u64, StoreError> {
        if last <= after {
            return Ok(0);
        }
        let blocks = self.db.range(key(INDEX, after + 1)..=key(INDEX, last)).keys();
        let blocks = blocks.take(most as usize / BLOCK_SIZE + 1).collect::<Result<Vec<_>, _>>()?;
        let tail = self.tail.range(after + 1..=last).map(|(_, row)| row.line.len());
        Ok((blocks.len() * BLOCK_SIZE + tail.sum::<usize>()) as u64)
    }

    /// Adds rows, or replaces those with the same numbers, together with the progress that they make.
    pub fn append(&mut self, rows: Vec<Row>, mut progress: Progress) -> Result<(), StoreError> {
        let (late, fresh): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.seq <= self.meta.sealed);
        late.into_iter().try_for_each(|row| self.amend(row))?;
        progress.last_seq = fresh.iter().map(|row| row.seq).fold(self.last_seq(), u64::max);
        let counter = self.commits.back().map_or(0, |commit| commit.counter + 1);
        let packed = if fresh.is_empty() { Vec::new() } else { pack(fresh.iter())? };
        let mut batch = Batch::default();
        for (key, piece) in pieces(COMMIT, counter, packed.len()).zip(packed.chunks(PIECE)) {
            batch.insert(key, piece);
        }
        batch.insert(PROGRESS, encode(&progress)?);
        self.db.apply_batch(batch)?;
        self.progress = progress;
        if !fresh.is_empty() {
            self.remember(counter, packed.len(), fresh);
        }
        // The newest rows stay, since writes that are in flight have yet to get their responses.
        while self.tail_bytes >= BLOCK_SIZE + BLOCK_SIZE / 2 {
            self.seal()?;
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<(), StoreError> {
        self.db.flush()?;
        Ok(())
    }

    fn seal(&mut self) -> Result<(), StoreError> {
        let (mut batch, mut bytes) = (Batch::default(), 0);
        let has_room = |row: &&Row| {
            bytes += row.line.len();
            bytes - row.line.len() < BLOCK_SIZE
        };
        let rows: Vec<Row> = self.tail.values().take_while(has_room).cloned().collect();
        let sealed = rows.last().map_or(self.meta.sealed, |row| row.seq);
        let done = self.commits.iter().take_while(|commit| commit.highest_row <= sealed).count();
        for commit in self.commits.iter().take(done) {
            pieces(COMMIT, commit.counter, commit.bytes).for_each(|key| batch.remove(key));
        }
        self.replace_block(batch, None, &rows, Meta { sealed, ..self.meta.clone() })?;

        self.commits.drain(..done);
        self.tail = self.tail.split_off(&(sealed + 1));
        self.tail_bytes -= rows.iter().map(|row| row.line.len()).sum::<usize>();
        Ok(())
    }

    /// Replaces a row that was sealed while its exchange was still going on.
    fn amend(&mut self, row: Row) -> Result<(), StoreError> {
        let Some(index) = self.index_from(row.seq)?.filter(|index| index.first <= row.seq) else {
            return Ok(());
        };
        let mut rows = self.block(&index)?.unpack()?;
        match rows.binary_search_by_key(&row.seq, |each| each.seq) {
            Ok(at) => rows[at] = row,
            Err(at) => rows.insert(at, row),
        }
        self.replace_block(Batch::default(), Some(&index), &rows, self.meta.clone())
    }

    /// Removes the block `old` and adds one of `rows`, together with `batch`, all or nothing.
    fn replace_block(
        &mut self,
        mut batch: Batch,
        old: Option<&Index>,
        rows: &[Row],
        mut meta: Meta,
    ) -> Result<(), StoreError> {
        if let Some(old) = old {
            pieces(BLOCK, old.last, old.bytes as usize).for_each(|key| batch.remove(key));
            batch.remove(&key(INDEX, old.last));
            meta.bytes -= old.bytes;
        }
        if let (Some(first), Some(last)) = (rows.first(), rows.last()) {
            let (packed, times) = (pack(rows.iter())?, rows.iter().map(|row| row.time));
            let (earliest, latest) =
                (times.clone().min().unwrap_or(first.time), times.max().unwrap_or(last.time));
            let index = Index {
                first: first.seq,
                last: last.seq,
                earliest,
                latest,
                rows: rows.len() as u64,
                bytes: packed.len() as u64,
            };
            meta.bytes += index.bytes;
            batch.insert(&key(INDEX, last.seq), encode(&index)?);
            for (key, piece) in pieces(BLOCK, last.seq, packed.len()).zip(packed.chunks(PIECE)) {
                batch.insert(key, piece);
            }
        }
        batch.insert(META, encode(&meta)?);
        self.db.apply_batch(batch)?;
        self.meta = meta;
        Ok(())
    }

    /// Removes the oldest block, or its expired rows, if retention asks for it. Says whether it did.
    /// `beside` is the room that the index by resource takes.
    pub fn cut_oldest(
        &mut self,
        retention: Retention,
        beside: u64,
        now: Timestamp,
    ) -> Result<bool, StoreError> {
        let room = |size: u64| size.saturating_sub(OVERHEAD + beside).max(size / 4) / AMPLIFICATION;
        let too_large = retention.max_size.is_some_and(|size| self.meta.bytes > room(size));
        if !too_large && retention.max_age.is_none() {
            return Ok(false);
        }
        let expiry = retention.max_age.and_then(|age| now.checked_sub(age).ok());
        let is_expired = |time: Timestamp| expiry.is_some_and(|expiry| time < expiry);
        let Some(index) = self.index_from(0)? else {
            let must_seal = self.tail.values().next().is_some_and(|row| is_expired(row.time));
            return if must_seal { self.seal().map(|()| true) } else { Ok(false) };
        };
        if !too_large && !is_expired(index.earliest) {
            return Ok(false);
        }
        let rows = self.block(&index)?.unpack()?;
        let (gone, kept) =
            rows.split_at(rows.iter().take_while(|row| too_large || is_expired(row.time)).count());
        let Some(last) = gone.last() else { return Ok(false) };
        let rows = self.meta.cut.as_ref().map_or(0, |cut| cut.rows) + gone.len() as u64;
        let meta =
            Meta { cut: Some(Cut { seq: last.seq, time: last.time, rows }), ..self.meta.clone() };
        self.replace_block(Batch::default(), Some(&index), kept, meta)?;
        Ok(true)
    }

    /// The first block that ends at or after `seq`.
    fn index_from(&self, seq: u64) -> Result<Option<Index>, StoreError> {
        let found =
            self.db.range(key(INDEX, seq)..=key(INDEX, u64::MAX)).values().next().transpose()?;
        found.map(|bytes| decode(&bytes)).transpose()
    }

    fn block(&self, index: &Index) -> Result<Stretch, StoreError> {
        let mut packed = Vec::with_capacity(index.bytes as usize);
        for key in pieces(BLOCK, index.last, index.bytes as usize) {
            let piece = self.db.get(key)?;
            packed.extend_from_slice(
                &piece.ok_or_else(|| StoreError::Damaged("a block is missing".into()))?,
            );
        }
        Ok(Stretch::Packed(packed))
    }

    /// The next rows after `after`, and the last number that they account for.
    pub fn stretch_after(
        &self,
        after: u64,
        filter: &Filter,
    ) -> Result<Option<(u64, Stretch)>, StoreError> {
        if let Some(gap) = self.meta.gap().filter(|gap| gap.seq > after) {
            return Ok(Some((gap.seq, Stretch::Loose(vec![Row::new(&gap)?]))));
        }
        let next = after.saturating_add(1);
        Ok(match self.index_from(next)? {
            Some(index) if filter.spans(index.earliest, index.latest) => {
                Some((index.last, self.block(&index)?))
            }
            Some(index) => Some((index.last, Stretch::Loose(Vec::new()))),
            None => {
                let rows: Vec<Row> = self.tail.range(next..).map(|(_, row)| row.clone()).collect();
                rows.last().map(|row| row.seq).map(|last| (last, Stretch::Loose(rows)))
            }
        })
    }

    /// A stretch with the last rows before `before` in it.
    pub fn stretch_before(&self, before: u64) -> Result<Option<Stretch>, StoreError> {
        let rows: Vec<Row> = self.tail.range(..before).map(|(_, row)| row.clone()).collect();
        if !rows.is_empty() {
            return Ok(Some(Stretch::Loose(rows)));
        }
        let earlier =
            || self.db.range(key(INDEX, 0)..key(INDEX, before)).values().next_back().transpose();
        let index = match self.index_from(before)?.filter(|index| index.first < before) {
            Some(index) => Some(index),
            None => earlier()?.map(|bytes| decode(&bytes)).transpose()?,
        };
        index.map(|index| self.block(&index)).transpose()
    }
}
