//! Reads the inboxes as one log, and numbers their entries.
//!
//! How far each has been read is stored together with the rows, so that whatever crashes, no entry
//! is taken in twice, and none is passed over.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Row;
use super::inbox::{DISK_FAILED, LOCK, LOST, Line, PART, Stage, lost_file};
use crate::record::Entry;
use crate::sys;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The last row that was stored together with this.
    pub last_seq: u64,
    inboxes: BTreeMap<String, Place>,
    /// How long the file of further losses was when it was last looked at.
    #[serde(default)]
    lost: u64,
}

/// Where the reading of one inbox has got to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    part: u64,
    offset: u64,
    /// By ticket: the row of each write that has yet to get its outcome.
    begun: BTreeMap<u64, u64>,
    /// Its process has gone, and all that it wrote has been read.
    is_done: bool,
}

impl Progress {
    /// The rows of the writes that are still under way.
    pub fn under_way(&self) -> impl Iterator<Item = u64> {
        self.inboxes.values().flat_map(|place| place.begun.values().copied())
    }

    /// Deletes what has been read. That must be on the device by now.
    pub fn clear_away(&self, inboxes: &Path) -> io::Result<()> {
        for (name, place) in &self.inboxes {
            let dir = inboxes.join(name);
            if place.is_done && dir.exists() {
                fs::remove_dir_all(&dir)?;
                // It is about to be forgotten, so a power cut must not bring it back.
                sys::sync_names(inboxes)?;
            }
            let mut read = numbered(&dir, PART)?.into_iter().filter(|part| *part < place.part);
            read.try_for_each(|part| fs::remove_file(dir.join(format!("{part}.{PART}"))))?;
        }
        Ok(())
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

pub(super) enum Taken {
    /// A write that is still under way.
    Begun(Row),
    /// It replaces any earlier row with its number.
    Finished(Row),
    /// The row of a write that will never get its outcome.
    Abandoned(u64),
}

/// All that the inboxes held when this was made.
pub(super) struct Intake {
    pub progress: Progress,
    readers: Vec<Reader>,
    abandoned: Vec<u64>,
    /// The gap for what no inbox could account for, and the length of the file that says so.
    further_loss: Option<(Line, u64)>,
}

struct Reader {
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

impl Intake {
    pub fn new(inboxes: &Path, mut progress: Progress) -> io::Result<Self> {
        progress.inboxes.retain(|name, _| !matches!(inboxes.join(name).try_exists(), Ok(false)));
        let mut readers = Vec::new();
        for inbox in sys::list_whole(inboxes)? {
            let name = inbox.file_name().to_string_lossy().into_owned();
            let place = progress.inboxes.get(&name).cloned().unwrap_or_default();
            if !place.is_done {
                readers.extend(Reader::new(name, inbox.path(), &place)?);
            }
        }
        readers.sort_by(|a, b| a.name.cmp(&b.name));
        let mut further_loss = None;
        if let Ok(file) = fs::metadata(lost_file(inboxes)) {
            // If it is shorter, it has been made anew.
            progress.lost = if file.len() < progress.lost { 0 } else { progress.lost };
            if file.len() > progress.lost {
                let time = Timestamp::try_from(file.modified()?).map_err(io::Error::other)?;
                let gap = gap(time, DISK_FAILED, file.len() - progress.lost)?;
                further_loss = Some((Line { logged: time, ..gap }, file.len()));
            }
        }
        Ok(Self { progress, readers, abandoned: Vec::new(), further_loss })
    }

    pub fn next(&mut self) -> io::Result<Option<Taken>> {
        for reader in self.readers.extract_if(.., |reader| reader.head.is_none()) {
            let place = self.progress.inboxes.entry(reader.name).or_default();
            if reader.has_gone {
                place.is_done = true;
                self.abandoned.extend(std::mem::take(&mut place.begun).into_values());
            } else if reader.last_part > place.part {
                (place.part, place.offset) = (reader.last_part, 0);
            }
        }
        if let Some(seq) = self.abandoned.pop() {
            return Ok(Some(Taken::Abandoned(seq)));
        }
        let logged = |reader: &&mut Reader| reader.head.as_ref().map(|(line, ..)| line.logged);
        let reader = self.readers.iter_mut().min_by_key(logged);
        let next = reader.as_ref().and_then(logged).unwrap_or(Timestamp::MAX);
        if let Some((gap, length)) = self.further_loss.take_if(|(gap, _)| gap.logged <= next) {
            self.progress.lost = length;
            self.progress.last_seq += 1;
            let row = Row::numbered(self.progress.last_seq, gap.time, &gap.entry);
            return Ok(Some(Taken::Finished(row)));
        }
        let Some(reader) = reader else { return Ok(None) };
        let following = reader.read()?;
        let Some((line, part, offset)) = std::mem::replace(&mut reader.head, following) else {
            return Ok(None);
        };
        let place = self.progress.inboxes.entry(reader.name.clone()).or_default();
        (place.part, place.offset) = (part, offset);
        let known =
            if let Stage::Ended(ticket) = line.stage { place.begun.remove(&ticket) } else { None };
        self.progress.last_seq += u64::from(known.is_none());
        let row = Row::numbered(known.unwrap_or(self.progress.last_seq), line.time, &line.entry);
        Ok(Some(match line.stage {
            Stage::Begun(ticket) => {
                place.begun.insert(ticket, row.seq);
                Taken::Begun(row)
            }
            Stage::Ended(_) | Stage::Whole => Taken::Finished(row),
        }))
    }
}

impl Reader {
    /// Stands for the count of lost exchanges, which comes after every part.
    const AFTER_ALL: u64 = u64::MAX;

    /// `None` if it has nothing that this release can read.
    fn new(name: String, dir: PathBuf, place: &Place) -> io::Result<Option<Self>> {
        // Its process may be about to take the lock, or may be a newer armtap.
        if numbered(&dir, PART)?.is_empty() && numbered(&dir, LOST)?.is_empty() {
            return Ok(None);
        }
        // Before the sizes are taken, so that they are final if it has.
        let has_gone = sys::FolderLock::is_free(&dir, LOCK);
        let unread = numbered(&dir, PART)?.into_iter().filter(|part| *part >= place.part);
        let sized = |part| Ok((part, fs::metadata(dir.join(format!("{part}.{PART}")))?.len()));
        let parts: VecDeque<_> = unread.map(sized).collect::<io::Result<_>>()?;
        let is_begun = parts.front().is_some_and(|(part, _)| *part == place.part);
        let lost =
            numbered(&dir, LOST)?.pop().filter(|_| has_gone && place.part != Self::AFTER_ALL);
        let offset = if is_begun { place.offset } else { 0 };
        let last_part = parts.back().map_or(0, |(part, _)| *part);
        let mut reader =
            Self { name, dir, has_gone, parts, last_part, file: None, offset, lost, head: None };
        reader.head = reader.read()?;
        Ok(Some(reader))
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
                let line = Line::decode(line.into()).map_or_else(damaged, Ok)?;
                return Ok(Some((line, part, self.offset)));
            }
            self.parts.pop_front();
            (self.file, self.offset) = (None, 0);
        }
        let Some(lost) = self.lost.take() else { return Ok(None) };
        Ok(Some((gap(Timestamp::now(), DISK_FAILED, lost)?, Self::AFTER_ALL, 0)))
    }
}

fn gap(time: Timestamp, reason: &str, lost: u64) -> io::Result<Line> {
    let Row { time, line, .. } = Row::new(&Entry::gap(0, time, reason, lost))?;
    // It comes straight after the line before it.
    Ok(Line { stage: Stage::Whole, logged: Timestamp::MIN, time, entry: line })
}
