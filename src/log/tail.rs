//! `log/tail`: the newest rows, and how far each inbox has been merged.
//!
//! It starts with the router's state and the [`OpenSegment`], and then grows by commits. A commit has
//! rows together with the progress that they make, so whatever crashes, no entry is merged twice and
//! none is passed over. A torn commit is ignored, and the inbox still has it. Sealing replaces the
//! whole file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::frame::{self, Kind};
use super::intake::Progress;
use super::row::{Row, pack, unpack};
use super::segment::{DAMAGED, Sealed, Segment, Storage, with_gaps};
use super::terms::{Contents, Key};
use crate::record::Router;
use crate::redact::SecretKey;

#[derive(Clone, Default)]
pub(super) struct Tail {
    /// The last row that is sealed or cut, and its time.
    pub sealed: u64,
    pub time_before: Timestamp,
    pub progress: Progress,
    /// Any up to `sealed` is the outcome of a write that was sealed while it was under way.
    pub rows: BTreeMap<u64, Row>,
    open: Option<OpenSegment>,
    /// The [`Router`] as it was after the last sealed row.
    router: Bytes,
    /// The first bytes of the file that this was read from, which no other has.
    start: Bytes,
    /// How much of that file has been read. It is 0 unless there is a commit to go on from.
    pub length: u64,
}

/// The last sealed rows, while they are too few for a file of their own. The next to be sealed join
/// them. A reader picks from a segment what it wants, but has to parse each row of a commit.
#[derive(Clone, Serialize, Deserialize)]
struct OpenSegment {
    first: u64,
    /// Of its rows.
    size: usize,
    /// Where it is in the file.
    range: Range<usize>,
    #[serde(skip)]
    bytes: Bytes,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    sealed: u64,
    time_before: Timestamp,
    open: Option<OpenSegment>,
    /// Of the inboxes, only those that have moved on.
    progress: Progress,
}

impl Tail {
    pub fn path(dir: &Path) -> PathBuf {
        dir.join("tail")
    }

    /// One that goes on after the row `sealed`.
    pub fn after(sealed: u64, time_before: Timestamp) -> Self {
        Self { sealed, time_before, progress: Progress::after(sealed), ..Self::default() }
    }

    /// Reads what has been added to the file, or all of it if it has been replaced.
    pub fn refresh(&mut self, dir: &Path) -> io::Result<()> {
        let file = match File::open(Self::path(dir)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return self.start_afresh(dir, false);
            }
            file => file?,
        };
        let start = frame::read_at(&file, 0, frame::HEADER as u64)?;
        let size = file.metadata()?.len();
        if start != self.start || size < self.length || self.length == 0 {
            *self = Self { start, ..Self::default() };
        }
        let read = self.length;
        let bytes = frame::read_at(&file, read, size - read)?;
        for frame in frame::all(&bytes) {
            if frame.is(Kind::Router) {
                self.router = frame.content;
            } else if frame.is(Kind::Commit)
                && let Some((commit, rows)) = frame::split_json::<Commit>(&frame.content)
            {
                if let Some(open) = commit.open.filter(|_| self.length == 0) {
                    let found = bytes.slice_ref(bytes.get(open.range.clone()).unwrap_or_default());
                    self.open = Some(OpenSegment { bytes: found, ..open });
                }
                self.sealed = commit.sealed;
                self.time_before = commit.time_before;
                self.add(unpack(&rows).unwrap_or_default(), commit.progress);
                self.length = read + frame.end as u64;
            }
        }
        if self.length == 0 { self.start_afresh(dir, true) } else { Ok(()) }
    }

    /// With no commit to say otherwise, the log ends with its last segment.
    fn start_afresh(&mut self, dir: &Path, has_file: bool) -> io::Result<()> {
        let sealed = Segment::files(dir)?.iter().map(|segment| segment.last).max();
        *self = Self::after(sealed.unwrap_or(0), Timestamp::now());
        // Something has been lost, and nobody knows how much.
        self.progress.last_seq += u64::from(has_file || sealed.is_some());
        Ok(())
    }

    pub fn add(&mut self, rows: Vec<Row>, progress: Progress) {
        self.rows.extend(rows.into_iter().map(|row| (row.seq, row)));
        self.progress.advance(progress);
    }

    /// A frame with these rows, which have just been added, and with the progress since `before`.
    pub fn commit<'a>(
        &self,
        rows: impl Iterator<Item = &'a Row> + Clone,
        before: &Progress,
    ) -> io::Result<Vec<u8>> {
        let progress = self.progress.since(before);
        let open = self.open.clone();
        let commit = Commit { sealed: self.sealed, time_before: self.time_before, open, progress };
        let mut out = Vec::new();
        frame::put(&mut out, Kind::Commit, &frame::with_json(&commit, &pack(rows)?)?);
        Ok(out)
    }

    /// A file that holds all of it, and that it is from now on taken to have been read from.
    pub fn encode(&mut self) -> io::Result<Vec<u8>> {
        self.progress.forget_the_oldest();
        let mut out = Vec::new();
        let router = self.router();
        let state = frame::with_json(&router, SecretKey::random_hex().as_bytes())?;
        frame::put(&mut out, Kind::Router, &state);
        if let Some(open) = &mut self.open {
            open.range = out.len()..out.len() + open.bytes.len();
            out.extend_from_slice(&open.bytes);
        }
        out.extend(self.commit(self.rows.values(), &Progress::default())?);
        // If either commit goes bad, the other one says what is missing.
        out.extend(self.commit([].iter(), &Progress::default())?);
        self.start = Bytes::copy_from_slice(&out[..frame::HEADER]);
        self.length = out.len() as u64;
        Ok(out)
    }

    pub fn router(&self) -> Router<Key> {
        frame::split_json(&self.router).map(|(router, _)| router).unwrap_or_default()
    }

    /// The rows after those that are sealed, up to `last`, with a gap wherever some are missing.
    pub fn unsealed(&self, last: u64) -> Vec<Row> {
        let rows = self.rows.values().cloned();
        with_gaps(rows, self.sealed + 1..=last, self.time_before, DAMAGED)
    }

    /// The last row that is in a file of its own, or has been cut.
    pub fn last_filed(&self) -> u64 {
        self.open.as_ref().map_or(self.sealed, |open| open.first - 1)
    }

    pub fn open_segment(&self) -> Option<Segment> {
        let open = self.open.as_ref()?;
        Some(Segment {
            first: open.first,
            last: self.sealed,
            storage: Storage::Memory(open.bytes.clone()),
        })
    }

    /// All of the log's, in order.
    pub fn segments(&self, dir: &Path) -> io::Result<Vec<Segment>> {
        let mut segments = Segment::chain(dir, self.last_filed())?;
        segments.extend(self.open_segment());
        Ok(segments)
    }

    /// The last row to seal, once that would make a segment of `size`. Sealing waits a while for a
    /// write that is under way, since its outcome would have the segment written again.
    pub fn due(&self, size: usize) -> Option<u64> {
        let mut bytes = self.open.as_ref().map_or(0, |open| open.size);
        // The size may have been lowered since.
        let mut last = (bytes >= size).then_some(self.sealed);
        for row in self.rows.range(self.sealed + 1..).map(|(_, row)| row) {
            bytes += row.size();
            last = last.or((bytes >= size).then_some(row.seq));
        }
        last.filter(|last| *last <= self.last_final() || bytes >= 2 * size)
    }

    /// The last row before any write that is under way, if the rows up to it are at least `size`.
    pub fn due_to_open_segment(&self, size: usize) -> Option<u64> {
        let last = self.last_final();
        let rows = self.rows.range(self.sealed + 1..).take_while(|(seq, _)| **seq <= last);
        (rows.map(|(_, row)| row.size()).sum::<usize>() >= size).then_some(last)
    }

    fn last_final(&self) -> u64 {
        let under_way = self.progress.under_way().filter(|seq| *seq > self.sealed).min();
        under_way.map_or(self.progress.last_seq, |seq| seq - 1)
    }

    /// Takes out the open segment and the rows up to `last`. Gives them as one segment, and the
    /// outcomes for earlier segments.
    pub fn seal(&mut self, last: u64) -> io::Result<(Sealed, Vec<Row>)> {
        let mut contents = Contents::default();
        let mut router = self.router();
        let mut outcomes: Vec<_> = self.rows.range(..=self.sealed).map(|it| it.1.clone()).collect();
        for outcome in &mut outcomes {
            contents.add(&mut router, outcome);
        }
        // Their runs have counted them already.
        contents.runs.0.clear();
        let mut rows = self.unsealed(last);
        for row in &mut rows {
            contents.add(&mut router, row);
        }
        let time = rows.last().map_or(self.time_before, |row| row.time);
        let mut sealed = Sealed::new(self.sealed + 1, self.time_before, rows, contents);
        if let Some(open) = self.open_segment() {
            sealed = open.open()?.reseal(open.first, &outcomes)?.followed_by(sealed);
            outcomes.retain(|outcome| outcome.seq < open.first);
        }
        self.router = frame::with_json(&router, &[])?.into();
        self.rows = self.rows.split_off(&(last + 1));
        self.sealed = last;
        self.time_before = time;
        self.open = None;
        Ok((sealed, outcomes))
    }

    /// Takes back what [`seal`](Self::seal) has just given.
    pub fn keep_open(&mut self, sealed: Sealed) -> io::Result<()> {
        let first = sealed.first;
        let size = sealed.rows.iter().map(Row::size).sum();
        self.open = Some(OpenSegment { first, size, range: 0..0, bytes: sealed.encode()?.into() });
        Ok(())
    }
}
