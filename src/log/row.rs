//! An entry as the store holds it: a line of JSONL, packed and compressed with its neighbours.

use std::cell::RefCell;
use std::io::{self, Read};

use bytes::{Buf, BufMut, Bytes};
use jiff::Timestamp;

use super::StoreError;
use crate::record::{Entry, LineError, Summary};

#[derive(Clone)]
pub struct Row {
    pub seq: u64,
    pub time: Timestamp,
    /// With its line ending.
    pub line: Bytes,
}

impl Row {
    pub(super) fn new(entry: &Entry) -> io::Result<Self> {
        let mut line = Vec::with_capacity(entry.weight() * 2 / 3);
        entry.write_line(&mut line)?;
        Ok(Self { seq: entry.seq, time: entry.time, line: line.into() })
    }

    /// From a line whose `seq` is 0.
    pub(super) fn numbered(seq: u64, time: Timestamp, line: &[u8]) -> Self {
        // Only the version comes before it, so the first 0 after a colon is the one.
        let at = memchr::memmem::find(line, b":0").map_or(0, |colon| colon + 1);
        let line = [&line[..at], seq.to_string().as_bytes(), &line[at + 1..]].concat();
        Self { seq, time, line: line.into() }
    }

    pub fn entry(&self) -> Result<Entry, StoreError> {
        Ok(Entry::from_line(&self.line)?)
    }

    pub fn summary(&self) -> Result<Summary, StoreError> {
        Ok(serde_json::from_slice(&self.line).map_err(LineError::Malformed)?)
    }
}

/// About how many bytes of rows make one commit.
pub(super) const COMMIT_SIZE: usize = 400 << 10;

pub(super) fn batches(
    mut rows: impl Iterator<Item = io::Result<Row>>,
) -> impl Iterator<Item = io::Result<Vec<Row>>> {
    let mut batch = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < COMMIT_SIZE
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.line.len();
            batch.push(row);
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    };
    std::iter::from_fn(move || batch().transpose())
}

/// Rows in the order of their numbers. Unpacking is left until the store's lock is released.
#[derive(Clone)]
pub enum Stretch {
    Packed(Vec<u8>),
    /// Several packed lists, which may have rows in common.
    Threads(Vec<Vec<u8>>),
    Loose(Vec<Row>),
}

impl Stretch {
    pub fn size(&self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Threads(lists) => lists.iter().map(Vec::len).sum(),
            Self::Loose(rows) => rows.iter().map(|row| row.line.len()).sum(),
        }
    }

    pub fn unpack(self) -> Result<Vec<Row>, StoreError> {
        match self {
            Self::Packed(bytes) => unpack(&bytes)
                .ok_or_else(|| StoreError::Damaged("a block cannot be unpacked".into())),
            Self::Threads(lists) => {
                let lists = lists.into_iter().map(|list| Self::Packed(list).unpack());
                let mut rows = lists.collect::<Result<Vec<_>, _>>()?.concat();
                rows.sort_by_key(|row| row.seq);
                rows.dedup_by(|a, b| a.line == b.line);
                Ok(rows)
            }
            Self::Loose(rows) => Ok(rows),
        }
    }
}

/// Each row is its number, its time in microseconds and its length, big-endian, and then its line.
pub(super) fn pack<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> io::Result<Vec<u8>> {
    thread_local! {
        static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    let mut plain = Vec::with_capacity(rows.clone().map(|row| row.line.len() + 20).sum());
    for row in rows {
        plain.put_u64(row.seq);
        plain.put_i64(row.time.as_microsecond());
        plain.put_u32(row.line.len() as u32);
        plain.put_slice(&row.line);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        // A commit is soon replaced by a block, so it is worth less effort.
        compressor.set_compression_level(if plain.len() < 512 << 10 { -1 } else { 2 })?;
        compressor.compress(&plain)
    })
}

fn unpack(packed: &[u8]) -> Option<Vec<Row>> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
    let mut plain = Bytes::from(zstd::bulk::decompress(packed, usize::try_from(size).ok()?).ok()?);
    std::iter::from_fn(|| plain.has_remaining().then(|| take_row(&mut plain))).collect()
}

/// The rows that come before the place where packed rows break off.
pub(super) fn unpack_what_is_left(packed: &[u8]) -> Vec<Row> {
    let mut plain = Vec::new();
    let read = zstd::Decoder::with_buffer(packed)
        .and_then(|decoder| decoder.single_frame().read_to_end(&mut plain));
    let mut plain = Bytes::from(plain);
    // Pieces that do not belong together can unpack to nonsense.
    let is_sound = |row: &Row| read.is_ok() || row.entry().is_ok_and(|entry| entry.seq == row.seq);
    std::iter::from_fn(|| take_row(&mut plain)).take_while(is_sound).collect()
}

fn take_row(plain: &mut Bytes) -> Option<Row> {
    let (seq, micros) = (plain.try_get_u64().ok()?, plain.try_get_i64().ok()?);
    let length = usize::try_from(plain.try_get_u32().ok()?).ok().filter(|it| *it <= plain.len())?;
    Some(Row { seq, time: Timestamp::from_microsecond(micros).ok()?, line: plain.split_to(length) })
}
