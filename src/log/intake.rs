//! Reads the inboxes as one log, and numbers their entries.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Row;
use super::entry_cache::EntryCache;
use super::inbox::{DISK_FAILED, LOCK, LOST, Line, PART, Stage, lost_file};
use crate::record::Entry;
use crate::sys;

/// A copy of the data directory that was made while it was in use may still have an inbox that its
/// log has merged. So this many are remembered after they have gone.
const MOST_REMEMBERED: usize = 1000;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The last number that has been given out.
    pub last_seq: u64,
    /// Oldest first.
    inboxes: IndexMap<String, Position>,
    /// How long the file of further losses was when it was last looked at.
    #[serde(default)]
    lost: u64,
}

/// Where the reading of one inbox has got to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    part: u64,
    offset: u64,
    /// By ticket: the row of each write that has yet to get its outcome.
    begun: BTreeMap<u64, u64>,
    /// Its process has gone, and all that it wrote has been read.
    is_done: bool,
}

impl Progress {
    pub fn after(last_seq: u64) -> Self {
        Self { last_seq, ..Self::default() }
    }

    /// The rows of the writes that are still under way.
    pub fn under_way(&self) -> impl Iterator<Item = u64> {
        self.inboxes.values().flat_map(|position| position.begun.values().copied())
    }

    /// Without the inboxes that have not moved on.
    pub fn since(&self, before: &Self) -> Self {
        let moved = self
            .inboxes
            .iter()
            .filter(|(name, position)| before.inboxes.get(*name) != Some(position));
        let inboxes = moved.map(|(name, position)| (name.clone(), position.clone())).collect();
        Self { last_seq: self.last_seq, inboxes, lost: self.lost }
    }

    pub fn advance(&mut self, later: Self) {
        self.last_seq = later.last_seq;
        self.lost = later.lost;
        self.inboxes.extend(later.inboxes);
    }

    pub fn forget_the_oldest(&mut self) {
        let done = self.inboxes.values().filter(|position| position.is_done).count();
        let mut surplus = done.saturating_sub(MOST_REMEMBERED);
        self.inboxes.retain(|_, position| {
            let goes = position.is_done && surplus > 0;
            surplus -= usize::from(goes);
            !goes
        });
    }

    /// Deletes what has been read. That must be on the device by now. What cannot be deleted, as on
    /// Windows while somebody reads it, goes another time.
    pub fn clear_away(&self, inboxes: &Path) {
        for inbox in sys::list(inboxes) {
            let Some(position) = self.inboxes.get(&*inbox.file_name().to_string_lossy()) else {
                continue;
            };
            if position.is_done && sys::FolderLock::is_free(&inbox.path(), LOCK) {
                _ = fs::remove_dir_all(inbox.path());
            }
            let parts = numbered(&inbox.path(), PART).unwrap_or_default();
            for part in parts.into_iter().filter(|part| *part < position.part) {
                _ = fs::remove_file(inbox.path().join(format!("{part}.{PART}")));
            }
        }
    }
}

/// Whether any inbox has a finished part, which could be taken in and deleted.
pub fn has_backlog(inboxes: &Path) -> bool {
    sys::list(inboxes).any(|inbox| numbered(&inbox.path(), PART).is_ok_and(|it| it.len() > 1))
}

/// The numbers in the names of the files of one kind, in order.
fn numbered(dir: &Path, kind: &str) -> io::Result<Vec<u64>> {
    let number = |file: fs::DirEntry| {
        file.file_name().to_str()?.strip_suffix(kind)?.strip_suffix('.')?.parse().ok()
    };
    let mut numbers: Vec<_> = sys::list_whole(dir)?.into_iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// What the inboxes hold at one moment.
pub(super) struct Waiting {
    readers: Vec<InboxReader>,
    /// The length of the file of further losses, and when that last changed.
    lost: Option<(u64, Timestamp)>,
}

struct InboxReader {
    name: String,
    dir: PathBuf,
    has_gone: bool,
    /// Each part that is left, with its size.
    parts: VecDeque<(u64, u64)>,
    last_part: u64,
    file: Option<BufReader<File>>,
    offset: u64,
    lost: Option<u64>,
    /// The next line, and where it ends.
    head: Option<(Line, u64, u64)>,
}

impl Waiting {
    pub fn list(inboxes: &Path) -> io::Result<Self> {
        let mut readers = Vec::new();
        for inbox in sys::list_whole(inboxes)? {
            readers.extend(InboxReader::new(
                inbox.file_name().to_string_lossy().into(),
                inbox.path(),
            )?);
        }
        readers.sort_by(|a, b| a.name.cmp(&b.name));
        let lost = fs::metadata(lost_file(inboxes)).ok();
        let lost = lost.and_then(|file| Some((file.len(), file.modified().ok()?.try_into().ok()?)));
        Ok(Self { readers, lost })
    }
}

pub(super) struct Intake {
    progress: Progress,
    /// As it was after the last batch.
    given: Progress,
    readers: Vec<InboxReader>,
    pub entry_cache: EntryCache,
    /// The gap for what no inbox could account for, and the length of the file that says so.
    further_loss: Option<(Line, u64)>,
}

impl Intake {
    pub fn new(Waiting { mut readers, lost }: Waiting, given: Progress) -> io::Result<Self> {
        let mut progress = given.clone();
        for (name, position) in progress.inboxes.iter_mut().filter(|it| !it.1.begun.is_empty()) {
            // Somebody has deleted it.
            if readers.iter().all(|reader| reader.name != *name) {
                position.begun.clear();
            }
        }
        for reader in &mut readers {
            reader.go_to(progress.inboxes.get(&reader.name).unwrap_or(&Position::default()))?;
        }
        let mut further_loss = None;
        if let Some((length, time)) = lost {
            // If it is shorter, it has been made anew.
            progress.lost = if length < progress.lost { 0 } else { progress.lost };
            if length > progress.lost {
                let gap = gap(time, DISK_FAILED, length - progress.lost);
                further_loss = Some((Line { logged: time, ..gap }, length));
            }
        }
        Ok(Self { progress, given, readers, entry_cache: EntryCache::default(), further_loss })
    }

    /// About `size` bytes of rows, and the progress that they make. The outcome of a write has the
    /// number of its start.
    pub fn next_batch(&mut self, size: usize) -> io::Result<Option<(Vec<Row>, Progress)>> {
        let mut rows = BTreeMap::new();
        let mut bytes = 0;
        while bytes < size
            && let Some(row) = self.next()?
        {
            bytes += row.line.len();
            rows.insert(row.seq, row);
        }
        if self.progress == self.given {
            return Ok(None);
        }
        let moved = self.progress.since(&self.given);
        self.given = self.progress.clone();
        Ok(Some((rows.into_values().collect(), moved)))
    }

    fn next(&mut self) -> io::Result<Option<Row>> {
        for reader in self.readers.extract_if(.., |reader| reader.head.is_none()) {
            let position = self.progress.inboxes.entry(reader.name).or_default();
            position.is_done = reader.has_gone;
            if reader.has_gone {
                // Its writes will never get their outcomes.
                position.begun.clear();
            } else if reader.last_part > position.part {
                position.part = reader.last_part;
                position.offset = 0;
            }
        }
        let logged = |reader: &&mut InboxReader| reader.head.as_ref().map(|(line, ..)| line.logged);
        let reader = self.readers.iter_mut().min_by_key(logged);
        let next = reader.as_ref().and_then(logged).unwrap_or(Timestamp::MAX);
        if let Some((gap, length)) = self.further_loss.take_if(|(gap, _)| gap.logged <= next) {
            self.progress.lost = length;
            self.progress.last_seq += 1;
            return Ok(Some(Row::numbered(self.progress.last_seq, gap.time, &gap.entry)));
        }
        let Some(reader) = reader else { return Ok(None) };
        let following = reader.read()?;
        let Some((line, part, offset)) = std::mem::replace(&mut reader.head, following) else {
            return Ok(None);
        };
        let position = self.progress.inboxes.entry(reader.name.clone()).or_default();
        position.part = part;
        position.offset = offset;
        position.is_done = false;
        let known = if let Stage::Ended(ticket) = line.stage {
            position.begun.remove(&ticket)
        } else {
            None
        };
        self.progress.last_seq += u64::from(known.is_none());
        let mut row =
            Row::numbered(known.unwrap_or(self.progress.last_seq), line.time, &line.entry);
        if let Stage::Begun(ticket) = line.stage {
            position.begun.insert(ticket, row.seq);
        } else {
            row.parsed = self.entry_cache.take(&line).map(|it| Entry { seq: row.seq, ..it }.into());
        }
        Ok(Some(row))
    }
}

impl InboxReader {
    /// Stands for the count of lost exchanges, which comes after every part.
    const AFTER_ALL: u64 = u64::MAX;

    /// `None` if it has nothing that this release can read.
    fn new(name: String, dir: PathBuf) -> io::Result<Option<Self>> {
        // Its process may be about to take the lock, or may be a newer armtap.
        if numbered(&dir, PART)?.is_empty() && numbered(&dir, LOST)?.is_empty() {
            return Ok(None);
        }
        // Before the sizes are taken, so that they are final if it has.
        let has_gone = sys::FolderLock::is_free(&dir, LOCK);
        let mut parts = VecDeque::new();
        for part in numbered(&dir, PART)? {
            match fs::metadata(dir.join(format!("{part}.{PART}"))) {
                // It has just been merged.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => parts.push_back((part, file?.len())),
            }
        }
        let lost = numbered(&dir, LOST)?.pop().filter(|_| has_gone);
        let last_part = parts.back().map_or(0, |(part, _)| *part);
        Ok(Some(Self {
            name,
            dir,
            has_gone,
            parts,
            last_part,
            file: None,
            offset: 0,
            lost,
            head: None,
        }))
    }

    fn go_to(&mut self, position: &Position) -> io::Result<()> {
        self.parts.retain(|(part, _)| *part >= position.part);
        if self.parts.front().is_some_and(|(part, _)| *part == position.part) {
            self.offset = position.offset;
        }
        self.lost.take_if(|_| position.part == Self::AFTER_ALL);
        self.head = self.read()?;
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<(Line, u64, u64)>> {
        while let Some(&(part, size)) = self.parts.front() {
            let mut line = Vec::new();
            if self.offset < size {
                let mut file = match self.file.take() {
                    Some(file) => file,
                    None => {
                        let mut file = File::open(self.dir.join(format!("{part}.{PART}")))?;
                        file.seek(SeekFrom::Start(self.offset))?;
                        BufReader::with_capacity(256 << 10, file)
                    }
                };
                self.offset += file.read_until(b'\n', &mut line)? as u64;
                self.file = Some(file);
            }
            // Half a line is still being written, or never will be.
            if line.ends_with(b"\n") {
                let damaged = || gap(Timestamp::now(), "a part of the inbox was damaged", 1);
                let line = Line::decode(line.into()).unwrap_or_else(damaged);
                return Ok(Some((line, part, self.offset)));
            }
            self.parts.pop_front();
            self.file = None;
            self.offset = 0;
        }
        let Some(lost) = self.lost.take() else { return Ok(None) };
        Ok(Some((gap(Timestamp::now(), DISK_FAILED, lost), Self::AFTER_ALL, 0)))
    }
}

fn gap(time: Timestamp, reason: &str, lost: u64) -> Line {
    let entry = Row::gap(0, time, reason, lost).line;
    // It comes straight after the line before it.
    Line { sum: 0, stage: Stage::Whole, logged: Timestamp::MIN, time, entry }
}
