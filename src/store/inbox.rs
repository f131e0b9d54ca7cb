//! The write-ahead log: a folder in which one process appends what it records, with no need of the
//! store or of any other process. Whoever next holds the store takes it in (see `intake`).
//!
//! | File | Content |
//! |---|---|
//! | `lock` | Locked for as long as its process may write |
//! | `N.v1` | The Nth part, with a [`Line`] on each line. It is finished once there is a later one |
//! | `N.lost` | Empty, so that it fits on a full disk: N exchanges could not be written at the end |

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;

use crate::record::Entry;
use crate::sys;

pub(super) const LOCK: &str = "lock";
pub(super) const PART: &str = "v1";
pub(super) const LOST: &str = "lost";
pub(super) const DISK_FAILED: &str = "the disk failed";

/// Only a finished part can be deleted, so one is finished at this size or age.
const PART_SIZE: u64 = 8 << 20;
const PART_AGE: Duration = Duration::from_secs(60);
/// If nobody takes entries in, the inboxes stop growing here.
const MOST_WAITING: u64 = 1 << 30;

/// A write has two lines, which share a ticket: one from before it is sent, and one with its outcome.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Begun(u64),
    Ended(u64),
    Whole,
}

/// `SUM STAGE TICKET LOGGED TIME ENTRY`: a CRC-32 of the rest in hexadecimal, a letter, a number, two
/// times in microseconds, and a line of JSONL whose `seq` is 0.
pub(super) struct Line {
    pub stage: Stage,
    /// When it was handed over, which is the order in which inboxes are merged.
    pub logged: Timestamp,
    pub time: Timestamp,
    pub entry: Bytes,
}

impl Line {
    fn encode(stage: Stage, logged: Timestamp, entry: &Entry) -> io::Result<Vec<u8>> {
        let (letter, ticket) = match stage {
            Stage::Begun(ticket) => ('b', ticket),
            Stage::Ended(ticket) => ('e', ticket),
            Stage::Whole => ('w', 0),
        };
        let (logged, time) = (logged.as_microsecond(), entry.time.as_microsecond());
        let mut line = Vec::with_capacity(entry.weight() * 2 / 3);
        write!(line, "00000000 {letter} {ticket} {logged} {time} ")?;
        entry.write_line(&mut line)?;
        let sum = crc32fast::hash(&line[9..]);
        write!(&mut line[..8], "{sum:08x}")?;
        Ok(line)
    }

    /// `None` if the line is damaged.
    pub fn decode(line: Bytes) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        if u32::from_str_radix(word()?, 16).ok()? != crc32fast::hash(line.get(9..)?) {
            return None;
        }
        let stage = match (word()?, word()?.parse().ok()?) {
            ("b", ticket) => Stage::Begun(ticket),
            ("e", ticket) => Stage::Ended(ticket),
            _ => Stage::Whole,
        };
        let mut time = || Timestamp::from_microsecond(word()?.parse().ok()?).ok();
        let (logged, time) = (time()?, time()?);
        Some(Self { stage, logged, time, entry: line.slice_ref(fields.next()?) })
    }
}

pub(super) struct Inbox {
    dir: PathBuf,
    lock: Option<File>,
    part: Option<Part>,
    parts: u64,
    /// Exchanges that could not be written, and that no gap accounts for yet.
    lost: u64,
}

struct Part {
    file: File,
    size: u64,
    started: Instant,
    /// It ends in half a line.
    is_torn: bool,
}

impl Inbox {
    /// Nothing is made until there is something to write.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, lock: None, part: None, parts: 0, lost: 0 }
    }

    pub fn append(&mut self, stage: Stage, logged: Timestamp, entry: &Entry) -> io::Result<()> {
        self.tend()?;
        self.write(&Line::encode(stage, logged, entry)?)
    }

    /// Marks the gap after a failure, and finishes a part that is due.
    pub fn tend(&mut self) -> io::Result<()> {
        let is_due = |part: &Part| {
            part.is_torn
                || part.size >= PART_SIZE
                || part.size > 0 && part.started.elapsed() >= PART_AGE
        };
        if self.part.as_ref().is_some_and(is_due) {
            self.part = Some(self.next_part()?);
        }
        if self.lost > 0 {
            let gap = Entry::gap(0, Timestamp::now(), DISK_FAILED, self.lost);
            self.write(&Line::encode(Stage::Whole, gap.time, &gap)?)?;
            tracing::warn!("recording again; up to {} exchanges are missing", self.lost);
            _ = fs::remove_file(
                self.dir.join(format!("{}.{LOST}", std::mem::take(&mut self.lost))),
            );
        }
        Ok(())
    }

    /// Counts exchanges that are missing, in a way that outlasts this process if anything can.
    pub fn lose(&mut self, count: u64) {
        let [old, new] =
            [self.lost, self.lost + count].map(|lost| self.dir.join(format!("{lost}.{LOST}")));
        self.lost += count;
        _ = fs::rename(old, &new).or_else(|_| File::create(new).map(drop));
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        let mut part = self.part.take().map_or_else(|| self.next_part(), Ok)?;
        let written = part.file.write_all(line);
        match written {
            Ok(()) => part.size += line.len() as u64,
            Err(_) => part.is_torn = !part.file.metadata().is_ok_and(|it| it.len() == part.size),
        }
        self.part = Some(part);
        written
    }

    fn next_part(&mut self) -> io::Result<Part> {
        // The lock comes first: a folder with a part in it and a free lock is taken to be finished.
        if self.lock.is_none() {
            sys::create_private_dir(&self.dir)?;
            let lock = File::create(self.dir.join(LOCK))?;
            lock.lock()?;
            self.lock = Some(lock);
        }
        if self.dir.parent().is_some_and(|inboxes| size_of(inboxes) > MOST_WAITING) {
            return Err(io::Error::other("the store has taken in none of the last gibibyte"));
        }
        let file = File::create_new(self.dir.join(format!("{}.{PART}", self.parts + 1)))?;
        self.parts += 1;
        Ok(Part { file, size: 0, started: Instant::now(), is_torn: false })
    }
}

fn size_of(inboxes: &Path) -> u64 {
    sys::list(inboxes).map(|inbox| sys::size_of_files(&inbox.path())).sum()
}
