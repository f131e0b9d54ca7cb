//! An entry as the log holds it: a line of JSONL, packed and compressed with its neighbours.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use jiff::Timestamp;

use super::LogError;
use super::terms::Key;
use crate::record::{Entry, LineError, Summary};

/// zstd's fastest ordinary level. Higher ones gain little on rows that are so alike.
const LEVEL: i32 = 1;

#[derive(Clone, Default)]
pub struct Row {
    pub seq: u64,
    pub time: Timestamp,
    /// With its line ending.
    pub line: Bytes,
    /// What it can be found by, its own resource first. A row of the tail has none yet.
    pub(super) keys: Vec<Key>,
    pub(super) is_periodic_resync: bool,
    /// The line as an entry, if this process has that already.
    pub(super) parsed: Option<Arc<Entry>>,
}

impl Row {
    pub(super) fn gap(seq: u64, time: Timestamp, reason: &str, lost: u64) -> Self {
        let mut line = Vec::new();
        // Writing to memory cannot fail.
        _ = Entry::gap(seq, time, reason, lost).write_line(&mut line);
        Self { seq, time, line: line.into(), keys: vec![Key::everybody()], ..Self::default() }
    }

    /// From a line whose `seq` is 0.
    pub(super) fn numbered(seq: u64, time: Timestamp, line: &[u8]) -> Self {
        const FIELD: &[u8] = b"\"seq\":";
        let at = memchr::memmem::find(line, FIELD).map_or(0, |field| field + FIELD.len());
        let line = [&line[..at], seq.to_string().as_bytes(), &line[at + 1..]].concat();
        Self { seq, time, line: line.into(), ..Self::default() }
    }

    /// Each takes some room beside its line.
    pub(super) fn size(&self) -> usize {
        self.line.len() + 256
    }

    pub(super) fn is_for_everybody(&self) -> bool {
        self.keys.contains(&Key::everybody())
    }

    pub fn entry(&self) -> Result<Entry, LogError> {
        Ok(self.parsed.as_deref().cloned().map_or_else(|| Entry::from_line(&self.line), Ok)?)
    }

    pub fn summary(&self) -> Result<Summary, LogError> {
        Ok(serde_json::from_slice(&self.line).map_err(LineError::Malformed)?)
    }
}

/// Each row is its number, its time in microseconds, its length, a flag, how many keys it has and
/// those keys, all big-endian, and then its line.
pub(super) fn pack<'a>(rows: impl Iterator<Item = &'a Row> + Clone) -> io::Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(rows.clone().map(|row| row.line.len() + 64).sum());
    for row in rows {
        plain.put_u64(row.seq);
        plain.put_i64(row.time.as_microsecond());
        plain.put_u32(row.line.len() as u32);
        plain.put_u8(row.is_periodic_resync.into());
        plain.put_u32(row.keys.len() as u32);
        for key in &row.keys {
            plain.put_u32(key.0);
        }
        plain.put_slice(&row.line);
    }
    compress(&plain)
}

pub(super) fn unpack(packed: &[u8]) -> Option<Vec<Row>> {
    let mut plain = decompress(packed)?;
    std::iter::from_fn(|| plain.has_remaining().then(|| take_row(&mut plain))).collect()
}

fn take_row(plain: &mut Bytes) -> Option<Row> {
    let seq = plain.try_get_u64().ok()?;
    let time = Timestamp::from_microsecond(plain.try_get_i64().ok()?).ok()?;
    let length = plain.try_get_u32().ok()? as usize;
    let is_periodic_resync = plain.try_get_u8().ok()? != 0;
    let keys = (0..plain.try_get_u32().ok()?).map(|_| plain.try_get_u32().ok().map(Key));
    let keys = keys.collect::<Option<_>>()?;
    (length <= plain.len()).then(|| Row {
        seq,
        time,
        line: plain.split_to(length),
        keys,
        is_periodic_resync,
        parsed: None,
    })
}

thread_local! {
    // Making either of these costs more than most frames do.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(super) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(LEVEL)?;
        compressor.compress(plain)
    })
}

pub(super) fn decompress(packed: &[u8]) -> Option<Bytes> {
    let size = usize::try_from(zstd::zstd_safe::get_frame_content_size(packed).ok()??).ok()?;
    DECOMPRESSOR.with_borrow_mut(|it| it.decompress(packed, size).ok().map(Bytes::from))
}
