//! The write-ahead log: a folder in which one process appends what it records, with no need of a
//! lock or of any other process. Whoever next merges the log takes it in (see `intake`).
//!
//! | File | Content |
//! |---|---|
//! | `lock` | Locked for as long as its process may write. So is the folder, in case this is deleted |
//! | `N.v1` | The Nth part, with a [`Line`] on each line. It is finished once there is a later one |
//! | `N.lost` | Empty, so that it fits on a full disk: N exchanges could not be written at the end |
//!
//! A disk may be too full even for that. So the file `inbox.lost`, beside the inboxes, is made in
//! advance. Its length counts what no inbox could account for, and grows without taking any room.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use jiff::Timestamp;

use crate::record::Entry;
use crate::sys;

pub(super) const LOCK: &str = "lock";
pub(super) const PART: &str = "v1";
pub(super) const LOST: &str = "lost";
pub(super) const DISK_FAILED: &str = "the disk failed";
const DELETED: &str = "its inbox was deleted";

/// Only a finished part can be deleted, so one is finished at this size or age.
const PART_SIZE: u64 = 1 << 20;
const PART_AGE: Duration = Duration::from_secs(60);
/// To look for a part costs about as much as to write to it.
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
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
    pub sum: u32,
    pub stage: Stage,
    /// When it was handed over, which is the order in which inboxes are merged.
    pub logged: Timestamp,
    pub time: Timestamp,
    pub entry: Bytes,
}

impl Line {
    fn encode(stage: Stage, logged: Timestamp, entry: &Entry) -> io::Result<(Vec<u8>, u32)> {
        let (letter, ticket) = match stage {
            Stage::Begun(ticket) => ('b', ticket),
            Stage::Ended(ticket) => ('e', ticket),
            Stage::Whole => ('w', 0),
        };
        let logged = logged.as_microsecond();
        let time = entry.time.as_microsecond();
        let mut line = Vec::with_capacity(entry.weight() * 2 / 3);
        write!(line, "00000000 {letter} {ticket} {logged} {time} ")?;
        entry.append_line(&mut line)?;
        let sum = crc32fast::hash(&line[9..]);
        write!(&mut line[..8], "{sum:08x}")?;
        Ok((line, sum))
    }

    /// `None` if the line is damaged.
    pub fn decode(line: Bytes) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let sum = u32::from_str_radix(word()?, 16).ok()?;
        if sum != crc32fast::hash(line.get(9..)?) {
            return None;
        }
        let stage = match (word()?, word()?.parse().ok()?) {
            ("b", ticket) => Stage::Begun(ticket),
            ("e", ticket) => Stage::Ended(ticket),
            _ => Stage::Whole,
        };
        let mut time = || Timestamp::from_microsecond(word()?.parse().ok()?).ok();
        let logged = time()?;
        let time = time()?;
        Some(Self { sum, stage, logged, time, entry: line.slice_ref(fields.next()?) })
    }
}

pub(super) struct Inbox {
    dir: PathBuf,
    lock: Option<sys::FolderLock>,
    part: Option<Part>,
    /// The finished parts that have yet to be taken in.
    waiting: Vec<PartFile>,
    /// How many parts have been started.
    pub parts: u64,
    /// There has been something to write.
    is_in_use: bool,
    /// Something has been written since this was last cleared.
    pub is_dirty: bool,
    /// Exchanges that are missing, and that no gap accounts for yet.
    lost: u64,
    lost_because: &'static str,
}

struct Part {
    file: File,
    contents: PartFile,
    size: u64,
    started: Instant,
    /// It ends in half a line.
    is_torn: bool,
    /// When it was last seen to be there.
    seen: Instant,
}

impl Part {
    /// Writing to a file that has been deleted succeeds, so that has to be looked for.
    fn is_gone(&mut self) -> bool {
        let is_due = self.seen.elapsed() >= BETWEEN_LOOKS;
        self.seen = if is_due { Instant::now() } else { self.seen };
        is_due && is_deleted(&self.contents.path)
    }
}

/// What goes missing if a part is deleted.
struct PartFile {
    path: PathBuf,
    entries: u64,
}

fn is_deleted(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

pub(super) fn lost_file(inboxes: &Path) -> PathBuf {
    inboxes.with_extension(LOST)
}

impl Inbox {
    /// Its folder is not made until there is something to write.
    pub fn new(dir: PathBuf) -> Self {
        let inbox = Self {
            dir,
            lock: None,
            part: None,
            waiting: Vec::new(),
            parts: 0,
            is_in_use: false,
            is_dirty: false,
            lost: 0,
            lost_because: DISK_FAILED,
        };
        _ = inbox.open_lost_file();
        inbox
    }

    /// Gives its line's checksum.
    pub fn append(&mut self, stage: Stage, logged: Timestamp, entry: &Entry) -> io::Result<u32> {
        self.is_in_use = true;
        self.prepare()?;
        let entries = u64::from(!matches!(stage, Stage::Ended(_)));
        let (line, sum) = Line::encode(stage, logged, entry)?;
        self.write(&line, entries).map(|()| sum)
    }

    /// Does what is due while nothing is written, and forgets the parts that have been taken in.
    pub fn tend(&mut self) -> io::Result<()> {
        let prepared = self.prepare();
        self.forget_deleted();
        prepared
    }

    /// Of the finished parts. Says how many entries they had.
    fn forget_deleted(&mut self) -> u64 {
        self.waiting.extract_if(.., |part| is_deleted(&part.path)).map(|part| part.entries).sum()
    }

    /// Sees to it that there is a part to write to, and marks the gap after a failure.
    fn prepare(&mut self) -> io::Result<()> {
        if let Some(part) = self.part.take_if(Part::is_gone) {
            let lost = part.contents.entries + self.forget_deleted();
            self.lose(lost);
            self.lost_because = DELETED;
        }
        let is_due = |part: &Part| {
            part.is_torn
                || part.size >= PART_SIZE
                || part.size > 0 && part.started.elapsed() >= PART_AGE
        };
        if self.is_in_use && self.part.as_ref().is_none_or(is_due) {
            let next = self.next_part()?;
            self.waiting.extend(self.part.replace(next).map(|part| part.contents));
        }
        if self.lost > 0 {
            let lost = self.lost;
            let reason = self.lost_because;
            let gap = Entry::gap(0, Timestamp::now(), reason, lost);
            self.write(&Line::encode(Stage::Whole, gap.time, &gap)?.0, lost)?;
            tracing::warn!("recording again; up to {lost} exchanges are missing, as {reason}");
            _ = fs::remove_file(self.dir.join(format!("{lost}.{LOST}")));
            self.lost = 0;
        }
        Ok(())
    }

    /// Counts exchanges that are missing, in a way that outlasts this process if anything can.
    pub fn lose(&mut self, count: u64) {
        if count > 0 && (self.note_loss(count).is_ok() || self.lengthen_lost_file(count).is_err()) {
            self.lost += count;
            self.lost_because = DISK_FAILED;
        }
    }

    fn note_loss(&mut self, count: u64) -> io::Result<()> {
        self.claim()?;
        let [old, new] =
            [self.lost, self.lost + count].map(|lost| self.dir.join(format!("{lost}.{LOST}")));
        fs::rename(old, &new).or_else(|_| File::create(new).map(drop))
    }

    fn open_lost_file(&self) -> io::Result<File> {
        let path = lost_file(self.dir.parent().ok_or(io::ErrorKind::NotFound)?);
        File::options().write(true).create(true).truncate(false).open(path)
    }

    fn lengthen_lost_file(&self, count: u64) -> io::Result<()> {
        let file = self.open_lost_file()?;
        file.set_len(file.metadata()?.len() + count)?;
        // This places the gap in the log, and the system's own stamp can be some milliseconds early.
        _ = file.set_modified(SystemTime::now());
        Ok(())
    }

    fn write(&mut self, line: &[u8], entries: u64) -> io::Result<()> {
        let part = self.part.as_mut().ok_or(io::ErrorKind::NotFound)?;
        if let Err(error) = part.file.write_all(line) {
            part.is_torn = !part.file.metadata().is_ok_and(|it| it.len() == part.size);
            return Err(error);
        }
        part.size += line.len() as u64;
        // The outcome of a write is a loss too, where its start is in another part.
        part.contents.entries = (part.contents.entries + entries).max(1);
        self.is_dirty = true;
        Ok(())
    }

    /// The lock comes first: a folder with a part in it and a free lock is taken to be finished.
    fn claim(&mut self) -> io::Result<()> {
        if self.lock.is_none() || is_deleted(&self.dir) {
            self.lock = None;
            sys::create_private_dir(&self.dir)?;
            self.lock = Some(sys::FolderLock::take(&self.dir, LOCK)?);
        }
        Ok(())
    }

    fn next_part(&mut self) -> io::Result<Part> {
        self.claim()?;
        if self.dir.parent().is_some_and(|inboxes| sys::size_on_disk(inboxes) > MOST_WAITING) {
            return Err(io::Error::other("a gibibyte is waiting to be merged into the log"));
        }
        let path = self.dir.join(format!("{}.{PART}", self.parts + 1));
        let file = File::create_new(&path)?;
        let contents = PartFile { path, entries: 0 };
        self.parts += 1;
        Ok(Part {
            file,
            contents,
            size: 0,
            started: Instant::now(),
            is_torn: false,
            seen: Instant::now(),
        })
    }
}
