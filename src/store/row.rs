//! An entry as the store holds it: a line of JSONL, packed and compressed with its neighbours.

use std::cell::RefCell;
use std::io;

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

    pub fn entry(&self) -> Result<Entry, StoreError> {
        Ok(Entry::from_line(&self.line)?)
    }

    pub fn summary(&self) -> Result<Summary, StoreError> {
        Ok(serde_json::from_slice(&self.line).map_err(LineError::Malformed)?)
    }
}

/// Rows in the order of their numbers. Unpacking is left until the store's lock is released.
pub(super) enum Stretch {
    Packed(Vec<u8>),
    Loose(Vec<Row>),
}

impl Stretch {
    pub fn unpack(self) -> Result<Vec<Row>, StoreError> {
        match self {
            Self::Packed(bytes) => unpack(&bytes)
                .ok_or_else(|| StoreError::Damaged("a block cannot be unpacked".into())),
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
    let mut rows = Vec::new();
    while plain.has_remaining() {
        let (seq, micros) = (plain.try_get_u64().ok()?, plain.try_get_i64().ok()?);
        let length = usize::try_from(plain.try_get_u32().ok()?)
            .ok()
            .filter(|length| *length <= plain.len())?;
        rows.push(Row {
            seq,
            time: Timestamp::from_microsecond(micros).ok()?,
            line: plain.split_to(length),
        });
    }
    Some(rows)
}
