//! How much the log keeps, and the removal of the rest. The limits belong to the log, and change only
//! when a user gives another.

use std::fmt;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::LogError;
use super::appender::Appender;
use super::segment::{Segment, Storage};
use crate::sys;

/// Of the log's files. Version 1 was a database in `store/`.
const VERSION: u32 = 2;
pub(super) const STATE: &str = "state.json";
pub(super) const DEFAULT_SIZE: u64 = 1 << 30;
/// In bytes of rows. A reader has one whole in memory.
const LARGEST_SEGMENT: u64 = 8 << 20;
const SMALLEST_SEGMENT: u64 = 32 << 10;
/// Kept free for the tail and the inboxes, though never more than a tenth of the limit.
const RESERVE: u64 = 32 << 20;
/// Cutting into a segment writes it again, so that waits until some row is this much too old, or a
/// twentieth of the limit if that is less.
const LONGEST_GRACE: Duration = Duration::from_hours(1);

/// `None` is a limit that was not given, and zero is no limit.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub max_size: Option<u64>,
    pub max_age: Option<Duration>,
}

/// `log/state.json`.
#[derive(Serialize, Deserialize)]
struct StateFile {
    version: u32,
    #[serde(flatten)]
    retention: Retention,
}

/// What retention has removed.
#[derive(Clone, Copy)]
pub struct Removed {
    entries: u64,
    /// The time of the last one.
    until: Timestamp,
    retention: Retention,
}

impl Retention {
    /// Removes nothing, for want of knowing better.
    pub(super) const NONE: Self = Self { max_size: Some(0), max_age: None };

    /// `None` if the file is damaged.
    pub(super) fn read(dir: &Path) -> Result<Option<Self>, LogError> {
        let bytes = match fs::read(dir.join(STATE)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Some(Self::default()));
            }
            bytes => bytes?,
        };
        let state: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match state["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(LogError::Newer(version)),
            _ => Ok(StateFile::deserialize(state).ok().map(|state| state.retention)),
        }
    }

    pub(super) fn write(self, dir: &Path) -> io::Result<()> {
        let state = serde_json::to_string(&StateFile { version: VERSION, retention: self })?;
        sys::create_private_dir(dir)?;
        sys::draft_in(dir, &state)?.persist(dir.join(STATE))?;
        sys::sync_names(dir)
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self { max_size: self.max_size.or(other.max_size), max_age: self.max_age.or(other.max_age) }
    }

    fn size(self) -> Option<u64> {
        Some(self.max_size.unwrap_or(DEFAULT_SIZE)).filter(|size| *size > 0)
    }

    fn age(self) -> Option<Duration> {
        self.max_age.filter(|age| !age.is_zero())
    }

    /// Small enough that removing one leaves the log nearly full.
    pub(super) fn segment_size(self) -> usize {
        (self.size().unwrap_or(u64::MAX) / 32).clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT) as usize
    }

    pub(super) fn room_for_index(self) -> u64 {
        self.size().unwrap_or(u64::MAX) / 16
    }

    /// Removes the oldest rows. `beside` gives the room that the data directory's other files take.
    pub(super) fn apply(
        self,
        log: &mut Appender,
        beside: impl FnOnce() -> u64,
    ) -> io::Result<Option<Removed>> {
        let expired = self.age().map(|age| last_expired(log, age)).transpose()?.unwrap_or(0);
        if expired > log.tail.last_filed() {
            log.seal(expired.max(log.tail.sealed))?;
        }
        let chain = log.tail.segments(log.dir)?;
        let room = self.size().map(|size| (size - RESERVE.min(size / 10)).saturating_sub(beside()));
        let cut = room.map_or(0, |room| last_without_room(&chain, room)).max(expired);
        let Some(oldest) = chain.first().filter(|oldest| oldest.first <= cut) else {
            return Ok(None);
        };
        let first = oldest.open()?.directory.map_or(oldest.first, |it| it.first);

        let mut until = log.tail.time_before;
        for segment in &chain {
            match &segment.storage {
                Storage::File(path) if segment.last <= cut => fs::remove_file(path)?,
                Storage::File(path) if segment.first <= cut => {
                    log.replace(path, &segment.open()?.reseal(cut + 1, &[])?.encode()?)?;
                }
                _ => {}
            }
            if segment.last > cut
                && let Some(directory) = segment.open()?.directory
            {
                until = directory.time_before;
                break;
            }
        }
        Ok((cut >= first).then(|| Removed { entries: cut + 1 - first, until, retention: self }))
    }
}

/// The last of the rows that the log starts with and that are too old, or 0 if they can wait. A row
/// from the future has a wrong clock, and goes when a later one does.
fn last_expired(log: &Appender, age: Duration) -> io::Result<u64> {
    let now = Timestamp::now();
    let before = |age: Duration| now.checked_sub(age).unwrap_or(Timestamp::MIN);
    let expiry = before(age);
    let overdue = before(age + LONGEST_GRACE.min(age / 20));
    let is_fresh = |time| expiry <= time && time <= now + SignedDuration::from_mins(1);
    let mut last = 0;
    let mut is_due = false;
    let mut goes_on = |rows: &[(u64, Timestamp)]| {
        for &(seq, time) in rows {
            if is_fresh(time) {
                return false;
            }
            last = if time < expiry { seq } else { last };
            is_due |= time < overdue;
        }
        true
    };
    let mut has_ended = false;
    for segment in log.tail.segments(log.dir)? {
        let mut reader = segment.open()?;
        let rows = match &reader.directory {
            Some(it) if it.latest < expiry => vec![(segment.last, it.earliest)],
            Some(it) if is_fresh(it.earliest) && is_fresh(it.latest) => vec![(it.first, it.latest)],
            directory => {
                let first = directory.as_ref().map_or(0, |it| it.first);
                // A gap's time may be a guess.
                let is_kept = |row: &super::Row| row.seq >= first && !row.is_for_everybody();
                reader.rows()?.into_iter().filter(is_kept).map(|row| (row.seq, row.time)).collect()
            }
        };
        has_ended = !goes_on(&rows);
        if has_ended {
            break;
        }
    }
    if !has_ended {
        let rows = log.tail.rows.range(log.tail.sealed + 1..);
        goes_on(&rows.map(|(seq, row)| (*seq, row.time)).collect::<Vec<_>>());
    }
    Ok(if is_due { last } else { 0 })
}

/// The last row that has to go, if the segments are to fit into `room`.
fn last_without_room(chain: &[Segment], mut room: u64) -> u64 {
    let whole = room;
    for segment in chain.iter().rev() {
        let Storage::File(path) = &segment.storage else { continue };
        let size = sys::size_on_disk(path);
        if size <= room {
            room -= size;
            continue;
        }
        // One that was sealed under a higher limit may be too much to lose.
        let first =
            segment.open().ok().and_then(|it| it.directory).map_or(segment.first, |it| it.first);
        let share = if room > whole / 20 { 0.9 * room as f64 / size as f64 } else { 0.0 };
        return segment.last - (share * (segment.last + 1 - first) as f64) as u64;
    }
    0
}

impl Removed {
    pub(super) fn and(self, earlier: Option<Self>) -> Self {
        Self { entries: self.entries + earlier.map_or(0, |it| it.entries), ..self }
    }

    pub(super) fn until(self) -> Timestamp {
        self.until
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size().map(|size| format!("at most {}", ByteSize(size)));
        let age = self.age().and_then(|age| SignedDuration::try_from(age).ok());
        let age = age.map(|age| match age.as_secs() % 86_400 {
            0 if age.as_secs() > 0 => format!("nothing older than {}d", age.as_hours() / 24),
            _ => format!("nothing older than {age:#}"),
        });
        let limits: Vec<_> = size.into_iter().chain(age).collect();
        f.write_str(&if limits.is_empty() { "everything".into() } else { limits.join(", and ") })
    }
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entries, until, retention } = self;
        write!(
            f,
            "removed the log's oldest {}, up to {until:.0}, as it keeps {retention}. \
             --max-size and --max-age change that",
            if *entries == 1 { "entry".to_owned() } else { format!("{entries} entries") }
        )
    }
}
