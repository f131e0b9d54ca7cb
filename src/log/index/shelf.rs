//! One file of the index: a copy of a stretch of the log, sorted by thread.
//!
//! It is a row of chunks, each a thread's rows packed as a block's are, and then a directory. That
//! has each chunk's thread, offset, length and CRC-32, big-endian, in the order of threads and rows.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalogue::Thread;
use crate::log::row::{Row, Stretch, pack};
use crate::log::sled_files::read_at;

const CHUNK_SIZE: usize = 1 << 20;
const RECORD: usize = 24;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Shelf {
    /// It has the rows after this one, up to the last.
    pub after: u64,
    pub last: u64,
    /// The size of its rows, and of its file.
    pub plain: u64,
    pub bytes: u64,
    pub made: Timestamp,
    /// Where the directory starts, and its CRC-32.
    directory: (u64, u32),
}

pub(super) struct Place {
    pub thread: Thread,
    offset: u64,
    pub length: u32,
    sum: u32,
}

pub(super) struct Reader {
    file: File,
    directory: Vec<u8>,
}

fn checked(bytes: Vec<u8>, sum: u32) -> io::Result<Vec<u8>> {
    if crc32fast::hash(&bytes) == sum { Ok(bytes) } else { Err(ErrorKind::InvalidData.into()) }
}

impl Shelf {
    pub fn path(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{}-{}", self.after + 1, self.last))
    }

    /// `rows` come in the order of their threads, and of their numbers within a thread.
    pub fn write(
        dir: &Path,
        (after, last): (u64, u64),
        rows: impl Iterator<Item = io::Result<(Thread, Row)>>,
    ) -> io::Result<Self> {
        let mut shelf =
            Self { after, last, plain: 0, bytes: 0, made: Timestamp::now(), directory: (0, 0) };
        let mut out = BufWriter::with_capacity(256 << 10, File::create(shelf.path(dir))?);
        let (mut rows, mut directory) = (rows.peekable(), Vec::new());
        while let Some((thread, first)) = rows.next().transpose()? {
            let (mut size, mut chunk) = (first.line.len(), vec![first]);
            while size < CHUNK_SIZE
                && let Some(Ok((_, row))) =
                    rows.next_if(|next| next.as_ref().is_ok_and(|it| it.0 == thread))
            {
                size += row.line.len();
                chunk.push(row);
            }
            let packed = pack(chunk.iter())?;
            out.write_all(&packed)?;
            directory.put_u64(thread);
            directory.put_u64(shelf.bytes);
            directory.put_u32(packed.len() as u32);
            directory.put_u32(crc32fast::hash(&packed));
            (shelf.plain, shelf.bytes) =
                (shelf.plain + size as u64, shelf.bytes + packed.len() as u64);
        }
        shelf.directory = (shelf.bytes, crc32fast::hash(&directory));
        shelf.bytes += directory.len() as u64;
        out.write_all(&directory)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_data()?;
        Ok(shelf)
    }

    /// One shelf with all that these have after the row `after`. They follow each other in the log.
    pub fn merge(dir: &Path, shelves: &[Self], after: u64) -> io::Result<Self> {
        let readers =
            shelves.iter().map(|shelf| shelf.open(dir)).collect::<io::Result<Vec<_>>>()?;
        let mut places: Vec<_> =
            readers.iter().flat_map(|it| it.places().map(move |place| (it, place))).collect();
        places.sort_by_key(|(_, place)| place.thread);
        let rows = places.into_iter().flat_map(|(reader, place)| {
            let unpacked = |packed| Stretch::Packed(packed).unpack().map_err(io::Error::other);
            let rows = reader.chunk(&place).and_then(unpacked);
            let kept = |rows: Vec<Row>| {
                rows.into_iter()
                    .filter(|row| row.seq > after)
                    .map(|row| Ok((place.thread, row)))
                    .collect()
            };
            rows.map_or_else(|error| vec![Err(error)], kept)
        });
        Self::write(dir, (after, shelves.last().map_or(after, |shelf| shelf.last)), rows)
    }

    pub fn open(&self, dir: &Path) -> io::Result<Reader> {
        let (file, (start, sum)) = (File::open(self.path(dir))?, self.directory);
        Ok(Reader { directory: checked(read_at(&file, start, self.bytes - start)?, sum)?, file })
    }
}

impl Reader {
    fn places(&self) -> impl Iterator<Item = Place> {
        self.directory.chunks_exact(RECORD).map(|mut record| Place {
            thread: record.get_u64(),
            offset: record.get_u64(),
            length: record.get_u32(),
            sum: record.get_u32(),
        })
    }

    pub fn places_of(&self, threads: &BTreeSet<Thread>) -> impl Iterator<Item = Place> {
        self.places().filter(|place| threads.contains(&place.thread))
    }

    pub fn chunk(&self, place: &Place) -> io::Result<Vec<u8>> {
        checked(read_at(&self.file, place.offset, place.length.into())?, place.sum)
    }
}
