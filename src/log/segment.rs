//! `log/A-B.seg`: the rows from A to B, sealed.
//!
//! Its rows are sorted by resource, so that a resource's documents compress against each other and
//! can be read without the rest. After their frames come its terms, its [`Directory`], and the
//! directory's offset. Those only save time: if they are damaged, the rows are read one and all.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut, Bytes};
use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::frame::{self, Kind};
use super::row::{Row, compress, decompress, pack, unpack};
use super::terms::{self, Contents, Key, Term};
use crate::record::{Router, Runs};
use crate::redact::SecretKey;
use crate::sys;

pub(super) const REMOVED: &str = "removed by retention";
pub(super) const DAMAGED: &str = "the log is damaged here";
/// In bytes of rows. A frame ends with a resource once it has the least, and anywhere at the most.
/// A smaller one compresses worse, and a larger one has more that a reader does not want.
const LEAST_FRAME: usize = 96 << 10;
const MOST_FRAME: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Segment {
    pub first: u64,
    pub last: u64,
    pub storage: Storage,
}

#[derive(Clone)]
pub(super) enum Storage {
    File(PathBuf),
    /// The tail's open segment, or one that a reader has sealed from inboxes that nobody has merged.
    Memory(Bytes),
    /// The files before and after it are there, and its own is not.
    Missing,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Directory {
    /// Random, so that an index can tell this segment from another log's.
    pub id: String,
    /// Later than its name says, if retention has cut into it.
    pub first: u64,
    /// The time of the row before the first.
    pub time_before: Timestamp,
    pub earliest: Timestamp,
    pub latest: Timestamp,
    pub runs: Runs,
    /// Where its terms are, and the letters that they start with.
    terms: u32,
    letters: BTreeSet<u8>,
    /// Each key with the offset of a frame that has it, in order.
    #[serde(skip)]
    table: Bytes,
}

impl Directory {
    pub fn has(&self, term: Term) -> bool {
        self.letters.contains(&(term as u8))
    }

    pub fn keys(&self) -> impl Iterator<Item = (Key, u32)> {
        self.table.chunks_exact(8).map(|mut pair| (Key(pair.get_u32()), pair.get_u32()))
    }
}

/// What goes into a segment. The rows have their keys.
pub(super) struct Sealed {
    pub id: String,
    pub first: u64,
    pub time_before: Timestamp,
    pub rows: Vec<Row>,
    pub terms: Bytes,
    pub runs: Runs,
}

impl Sealed {
    pub fn new(first: u64, time_before: Timestamp, rows: Vec<Row>, contents: Contents) -> Self {
        let id = SecretKey::random_hex()[..16].to_owned();
        Self { id, first, time_before, rows, terms: contents.text().into(), runs: contents.runs }
    }

    pub fn followed_by(mut self, mut later: Self) -> Self {
        self.rows.append(&mut later.rows);
        self.runs.extend(later.runs);
        let terms: BTreeSet<_> =
            terms::lines(&self.terms).chain(terms::lines(&later.terms)).collect();
        Self { terms: Vec::from_iter(terms).concat().into(), ..self }
    }

    pub fn encode(self) -> io::Result<Vec<u8>> {
        let Self { id, first, time_before, mut rows, terms, runs } = self;
        rows.sort_by_key(|row| (row.keys.first().copied(), row.seq));
        let mut out = Vec::new();
        let mut table = BTreeSet::new();
        let mut size = 0;
        let goes_on = |row: &Row, next: &Row| {
            size += row.line.len();
            let room = if row.keys.first() == next.keys.first() { MOST_FRAME } else { LEAST_FRAME };
            size = if size < room { size } else { 0 };
            size > 0
        };
        for rows in rows.chunk_by(goes_on) {
            let offset = out.len() as u32;
            table.extend(rows.iter().flat_map(|row| &row.keys).map(|key| (*key, offset)));
            frame::put(&mut out, Kind::Rows, &pack(rows.iter())?);
        }
        let times = rows.iter().map(|row| row.time);
        let directory = Directory {
            id,
            first,
            time_before,
            earliest: times.clone().min().unwrap_or(time_before),
            latest: times.max().unwrap_or(time_before),
            runs,
            terms: out.len() as u32,
            letters: terms::lines(&terms).map(|line| line[0]).collect(),
            table: Bytes::new(),
        };
        frame::put(&mut out, Kind::Terms, &compress(&terms)?);
        let table = table.into_iter().flat_map(|(key, offset)| [key.0, offset]);
        let table: Vec<_> = table.flat_map(u32::to_be_bytes).collect();
        let start = out.len() as u32;
        frame::put(&mut out, Kind::Directory, &frame::with_json(&directory, &table)?);
        out.put_u32(start);
        Ok(out)
    }
}

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// A segment that is being read. It stays whole even if its file is replaced or deleted.
pub(super) struct Reader<'a> {
    segment: &'a Segment,
    source: Box<dyn Source>,
    /// Why rows that are not found are missing.
    loss: &'static str,
    pub directory: Option<Directory>,
}

impl Segment {
    pub fn path(dir: &Path, first: u64, last: u64) -> PathBuf {
        dir.join(format!("{first}-{last}.seg"))
    }

    /// Every such file, whether it belongs to the log or not.
    pub fn files(dir: &Path) -> io::Result<Vec<Self>> {
        let parse = |file: std::fs::DirEntry| {
            let name = file.file_name();
            let (first, last) = name.to_str()?.strip_suffix(".seg")?.split_once('-')?;
            let first = first.parse().ok()?;
            let last = last.parse().ok()?;
            (0 < first && first <= last).then(|| Self {
                first,
                last,
                storage: Storage::File(file.path()),
            })
        };
        Ok(sys::list_whole(dir)?.into_iter().filter_map(parse).collect())
    }

    /// Those that lead up to the row `sealed`, in order and with no hole between them.
    pub fn chain(dir: &Path, sealed: u64) -> io::Result<Vec<Self>> {
        let mut files = Self::files(dir)?;
        let mut chain = Vec::new();
        let mut end = sealed;
        files.sort_by_key(|file| (file.last, file.first));
        for file in files.into_iter().rev() {
            if file.last < end {
                chain.push(Self { first: file.last + 1, last: end, storage: Storage::Missing });
            }
            if file.last <= end {
                end = file.first - 1;
                chain.push(file);
            }
        }
        chain.reverse();
        Ok(chain)
    }

    pub fn open(&self) -> io::Result<Reader<'_>> {
        let (mut source, loss): (Box<dyn Source>, _) = match &self.storage {
            Storage::File(path) => match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    (Box::new(io::empty()), REMOVED)
                }
                file => (Box::new(file?), DAMAGED),
            },
            Storage::Memory(bytes) => (Box::new(Cursor::new(bytes.clone())), DAMAGED),
            Storage::Missing => (Box::new(io::empty()), DAMAGED),
        };
        let end = source.seek(SeekFrom::End(0))?.saturating_sub(4);
        let start = frame::read_at(&mut source, end, 4)?.try_get_u32().unwrap_or(0);
        let content = frame::content_at(&mut source, start)?;
        let directory = content.as_ref().and_then(frame::split_json);
        let directory = directory.map(|(directory, table)| Directory { table, ..directory });
        Ok(Reader { segment: self, source, loss, directory })
    }
}

impl Reader<'_> {
    /// Whether it may have a row from `first` to `last`.
    pub fn may_span(&self, spans: impl Fn(Timestamp, Timestamp) -> bool) -> bool {
        self.directory.as_ref().is_none_or(|it| spans(it.earliest, it.latest))
    }

    /// In order, with a gap wherever some are missing.
    pub fn rows(&mut self) -> io::Result<Vec<Row>> {
        let bytes = frame::read_at(&mut self.source, 0, u64::MAX)?;
        let frames = frame::all(&bytes).filter(|frame| frame.is(Kind::Rows));
        let mut found: Vec<_> = frames.filter_map(|it| unpack(&it.content)).flatten().collect();
        found.sort_by_key(|row| row.seq);

        let Segment { mut first, last, .. } = *self.segment;
        let directory = self.directory.as_ref();
        let time = directory.map(|it| it.time_before).or(found.first().map(|row| row.time));
        let mut rows = Vec::new();
        let time = time.unwrap_or_else(Timestamp::now);
        if let Some(kept) = directory.map(|it| it.first).filter(|kept| *kept > first) {
            rows.push(Row::gap(kept - 1, time, REMOVED, kept - first));
            first = kept;
        }
        rows.extend(with_gaps(found, first..=last, time, self.loss));
        Ok(rows)
    }

    /// At least those with one of these keys, in order.
    pub fn rows_of(&mut self, keys: &HashSet<Key>) -> io::Result<Vec<Row>> {
        let Some(directory) = self.directory.as_ref().filter(|it| it.first <= self.segment.first)
        else {
            return self.rows();
        };
        let offsets = directory.keys().filter(|(key, _)| keys.contains(key)).map(|(_, at)| at);
        let mut rows = Vec::new();
        for offset in offsets.collect::<BTreeSet<_>>() {
            match frame::content_at(&mut self.source, offset)?.and_then(|it| unpack(&it)) {
                Some(found) => rows.extend(found),
                None => return self.rows(),
            }
        }
        rows.sort_by_key(|row| row.seq);
        Ok(rows)
    }

    /// One on each line.
    pub fn terms(&mut self) -> io::Result<Bytes> {
        let offset = self.directory.as_ref().map(|it| it.terms);
        let packed = offset.map(|at| frame::content_at(&mut self.source, at)).transpose()?;
        match packed.flatten().and_then(|it| decompress(&it)) {
            Some(terms) => Ok(terms),
            None => Ok(contents_of(&self.rows()?).text().into()),
        }
    }

    pub fn runs(&mut self) -> io::Result<Runs> {
        match &self.directory {
            Some(directory) => Ok(directory.runs.clone()),
            None => Ok(contents_of(&self.rows()?).runs),
        }
    }

    /// The segment over again, from the row `first` on and with `outcomes` in place of the rows that
    /// have their numbers. An index that knew it still does.
    pub fn reseal(&mut self, first: u64, outcomes: &[Row]) -> io::Result<Sealed> {
        let mut rows = self.rows()?;
        for outcome in outcomes {
            if let Ok(at) = rows.binary_search_by_key(&outcome.seq, |row| row.seq) {
                rows[at] = outcome.clone();
            }
        }
        let first = self.directory.as_ref().map_or(first, |it| it.first.max(first));
        let kept = rows.split_off(rows.partition_point(|row| row.seq < first));
        let time_before = self.directory.as_ref().map(|it| it.time_before);
        let time_before = rows.last().map(|row| row.time).or(time_before).unwrap_or_default();
        let runs = if rows.is_empty() { self.runs()? } else { contents_of(&kept).runs };
        let sealed = Sealed::new(first, time_before, kept, Contents::default());
        let sealed = Sealed { terms: self.terms()?, runs, ..sealed };
        Ok(Sealed { id: self.directory.as_ref().map_or(sealed.id, |it| it.id.clone()), ..sealed })
    }
}

fn contents_of(rows: &[Row]) -> Contents {
    let mut contents = Contents::default();
    let mut router = Router::default();
    for row in rows {
        contents.add(&mut router, &mut row.clone());
    }
    contents
}

/// Puts a gap wherever `rows` lack some of `numbers`. It has the time of the row before it.
pub(super) fn with_gaps(
    rows: impl IntoIterator<Item = Row>,
    numbers: std::ops::RangeInclusive<u64>,
    mut time: Timestamp,
    reason: &str,
) -> Vec<Row> {
    let mut whole = Vec::new();
    let mut next = *numbers.start();
    for row in rows.into_iter().filter(|row| numbers.contains(&row.seq)) {
        // A gap has the last of the numbers that it stands for.
        let stands_for = || row.summary().ok().and_then(|it| it.gap).map_or(0, |gap| gap.lost);
        if row.seq > next && stands_for() <= row.seq - next {
            whole.push(Row::gap(row.seq - 1, time, reason, row.seq - next));
        }
        next = row.seq + 1;
        time = row.time;
        whole.push(row);
    }
    if next <= *numbers.end() {
        whole.push(Row::gap(*numbers.end(), time, reason, numbers.end() - next + 1));
    }
    whole
}
