//! Turns `store/`, the database of format version 1, into the log's files.
//!
//! sled writes to whatever it opens, so it is given a copy. Its keys, with numbers big-endian:
//!
//! | Key | Value |
//! |---|---|
//! | `m` | [`Meta`], as JSON |
//! | `n` | The [`Progress`] through the inboxes, as JSON |
//! | `b`, the last row's number, a piece's number | The packed rows of a block |
//! | `j`, a counter, a piece's number | Those of a later commit, which replace any with their numbers |

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use bytes::Buf;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::appender::Appender;
use super::inbox::DISK_FAILED;
use super::intake::Progress;
use super::retention::{DEFAULT_SIZE, Retention};
use super::row::{Row, decompress};
use super::tail::Tail;
use super::{Log, LogError, Warning, locked};
use crate::home::Home;
use crate::{progress_bar, sys};

/// In the log's folder, until the store has been dealt with. It says whether the log has all of it.
const WHOLE: &str = "migrated-whole";
const IN_PART: &str = "migrated-in-part";

#[derive(Deserialize)]
struct Meta {
    version: u64,
    /// Rows up to this number are in blocks, or have been cut.
    sealed: u64,
    cut: Option<Cut>,
}

#[derive(Deserialize)]
struct Cut {
    seq: u64,
    time: Timestamp,
}

impl Log {
    /// Where the log's files can be read.
    pub(super) fn folder(&self) -> Result<PathBuf, LogError> {
        let mut temporary_copy = locked(&self.temporary_copy);
        if temporary_copy.is_none()
            && (is_due(&self.home) || is_unfinished(&self.home))
            && let Ok(Some(_lock)) = self.lock()
            && let Err(error) = self.migrate(&mut temporary_copy)
        {
            tracing::warn!("the log cannot be moved to its new format yet: {error}");
        }
        let Some(store) = old_store(&self.home) else { return Ok(self.home.log()) };
        if temporary_copy.is_none() && is_due(&self.home) {
            let dir = sys::private_temporary_dir("armtap-log-")?;
            let is_whole = convert(&store, dir.path());
            // Whoever has the lock may have finished meanwhile, and taken the store away.
            if is_due(&self.home) {
                is_whole?;
                *temporary_copy = Some(dir);
            }
        }
        if let Some(dir) = temporary_copy.as_ref().filter(|_| is_due(&self.home)) {
            return Ok(dir.path().to_owned());
        }
        if !is_unfinished(&self.home) && store.exists() {
            self.warn(Warning::OldStore);
        }
        Ok(self.home.log())
    }

    /// Needs the lock. While it holds `_temporary_copy`, no other thread makes one.
    pub(super) fn migrate(&self, _temporary_copy: &mut Option<TempDir>) -> Result<(), LogError> {
        if is_due(&self.home) || is_unfinished(&self.home) {
            in_place(&self.home)?;
        }
        Ok(())
    }
}

fn old_store(home: &Home) -> Option<PathBuf> {
    // The second is what was left if a repair was cut short at its last step.
    let folders = ["store", "store.mended"].map(|name| home.dir().join(name));
    folders.into_iter().find(|folder| folder.join("db").is_file())
}

fn is_due(home: &Home) -> bool {
    !Tail::path(&home.log()).exists() && old_store(home).is_some()
}

/// Needs the lock. Whenever it is cut short, either the store or the log is whole.
fn in_place(home: &Home) -> Result<(), LogError> {
    let dir = home.log();
    let draft = home.log().join("migrating");
    let Some(store) = old_store(home) else {
        tidy(home);
        return Ok(());
    };
    if is_due(home) {
        tracing::info!("moving the log in {} to a new format", store.display());
        _ = fs::remove_dir_all(&draft);
        let is_whole = convert(&store, &draft).inspect_err(|_| _ = fs::remove_dir_all(&draft))?;
        let kept = Retention::read(&dir)?.unwrap_or_default();
        // The store did not note its limit, and nothing may go for want of that.
        if kept.max_size.is_none() && sys::size_on_disk(&store) > DEFAULT_SIZE {
            Retention::NONE.or(kept).write(&dir)?;
            tracing::warn!(
                "the log was kept with a higher --max-size than the default, and has no limit until you give one again"
            );
        }
        _ = fs::remove_file(dir.join(WHOLE));
        fs::File::create(dir.join(if is_whole { WHOLE } else { IN_PART }))?;
        let tail = Tail::path(&draft);
        for file in sys::list_whole(&draft)?.iter().filter(|file| file.path() != tail) {
            fs::rename(file.path(), dir.join(file.file_name()))?;
        }
        sys::sync_names(&dir)?;
        sys::sync_names(home.dir())?;
        fs::rename(tail, Tail::path(&dir))?;
    }
    Ok(clear_away(home, &store)?)
}

/// Whether a migration has yet to deal with the store.
fn is_unfinished(home: &Home) -> bool {
    [WHOLE, IN_PART].iter().any(|name| home.log().join(name).exists())
}

fn clear_away(home: &Home, store: &Path) -> io::Result<()> {
    let dir = home.log();
    sys::sync_names(&dir)?;
    if dir.join(WHOLE).exists() {
        sys::create_private_dir(&dir.join("migrating"))?;
        // Once it has been moved, what is left of it goes with the rest of the draft.
        fs::rename(store, dir.join("migrating").join("store"))?;
    } else if dir.join(IN_PART).exists() {
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let aside = home.dir().join(format!("store-set-aside-{time}"));
        fs::rename(store, &aside)?;
        tracing::warn!(
            "the log of an earlier armtap is damaged, and a gap marks what could not be read of it. \
             The original is kept as {}, until you delete it",
            aside.display()
        );
    }
    tidy(home);
    Ok(())
}

fn tidy(home: &Home) {
    _ = fs::remove_dir_all(home.log().join("migrating"));
    for name in [WHOLE, IN_PART] {
        _ = fs::remove_file(home.log().join(name));
    }
}

/// Makes a log in `dir`, and says whether it has all that the store has had.
fn convert(store: &Path, dir: &Path) -> Result<bool, LogError> {
    let copy = dir.join("sled");
    sys::create_private_dir(&copy.join("blobs"))?;
    let is_data = |file: &fs::DirEntry| {
        file.file_name().to_str().is_some_and(|name| name == "db" || name.starts_with("snap."))
    };
    for file in sys::list_whole(store)?.into_iter().filter(is_data) {
        copy_file(&file.path(), &copy.join(file.file_name()))?;
    }
    for file in sys::list_whole(&store.join("blobs"))? {
        copy_file(&file.path(), &copy.join("blobs").join(file.file_name()))?;
    }
    // The last row that is known to have reached the disk, and how many exchanges never did.
    let mark = fs::read_to_string(store.join("armtap-mark")).unwrap_or_default();
    let mut mark = mark.split_whitespace().map(|number| number.parse().unwrap_or(0));
    let synced = mark.next().unwrap_or(0);
    let lost = mark.next().unwrap_or(0);

    let segment_size = Retention::default().segment_size();
    let mut log =
        Copying { log: Appender { dir, tail: Tail::default(), segment_size }, is_whole: true };
    // sled panics on some damaged files.
    let read = catch_unwind(AssertUnwindSafe(|| log.copy_rows(&copy, synced)));
    let progress = match read {
        Ok(Ok(progress)) => progress,
        Ok(Err(error)) if !is_damage(&error) => return Err(error),
        _ => None,
    };
    let last = log.log.tail.progress.last_seq;
    let is_whole = log.is_whole && progress.is_some() && last >= synced;
    if !is_whole {
        // A full disk must not pass for damage.
        tempfile::tempfile_in(dir)?.write_all(&vec![1; 4 << 20])?;
    }
    let checkpoint =
        || serde_json::from_slice(&fs::read(store.join("armtap-checkpoint")).ok()?).ok();
    let mut progress = progress.filter(|_| last >= synced).or_else(checkpoint).unwrap_or_default();
    // Numbers that have no row are a gap.
    progress.last_seq = last.max(synced).max(u64::from(!is_whole)) + u64::from(lost > 0);
    let gap = (lost > 0).then(|| Row::gap(progress.last_seq, Timestamp::now(), DISK_FAILED, lost));
    log.log.tail.add(gap.into_iter().collect(), progress);
    log.log.replace_tail()?;
    _ = fs::remove_dir_all(copy);
    Ok(is_whole)
}

/// Unlike `fs::copy`, it makes a file that can be written to.
fn copy_file(from: &Path, to: &Path) -> io::Result<u64> {
    io::copy(&mut fs::File::open(from)?, &mut fs::File::create(to)?)
}

fn is_damage(error: &LogError) -> bool {
    let kinds = [ErrorKind::InvalidData, ErrorKind::UnexpectedEof, ErrorKind::NotFound];
    matches!(error, LogError::Io(error) if kinds.contains(&error.kind()))
}

fn of_sled(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(error) => error,
        other => io::Error::new(ErrorKind::InvalidData, other),
    }
}

fn json<T: DeserializeOwned>(db: &sled::Db, key: &str) -> io::Result<Option<T>> {
    let value = db.get(key).map_err(of_sled)?;
    Ok(value.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

struct Copying<'a> {
    log: Appender<'a>,
    is_whole: bool,
}

impl Copying<'_> {
    /// `None` if the database is not even known to be a store.
    fn copy_rows(&mut self, copy: &Path, about: u64) -> Result<Option<Progress>, LogError> {
        let bar = progress_bar::new(Some(about), "migrating the log", "{pos} of {len} exchanges");
        bar.tick();
        let db = sled::Config::new().path(copy).cache_capacity(2 << 20).open().map_err(of_sled)?;
        let Some(meta) = json::<Meta>(&db, "m")? else {
            return Ok((about == 0).then(Progress::default));
        };
        if meta.version > 1 {
            return Err(LogError::Newer(meta.version));
        }
        if let Some(cut) = meta.cut {
            self.log.tail = Tail::after(cut.seq, cut.time);
        }
        for rows in values(&db, b'b') {
            self.add(rows?)?;
            bar.set_position(self.log.tail.progress.last_seq);
        }
        let mut journal = BTreeMap::new();
        for rows in values(&db, b'j') {
            let rows = rows?.unwrap_or_else(|| {
                self.is_whole = false;
                Vec::new()
            });
            journal.extend(
                rows.into_iter().filter(|row| row.seq > meta.sealed).map(|row| (row.seq, row)),
            );
        }
        self.add(Some(journal.into_values().collect()))?;
        self.is_whole &= self.log.tail.progress.last_seq >= meta.sealed;
        Ok(Some(json(&db, "n")?.unwrap_or_default()))
    }

    fn add(&mut self, rows: Option<Vec<Row>>) -> io::Result<()> {
        self.is_whole &= rows.is_some();
        let rows = rows.unwrap_or_default();
        let Some(last) = rows.last().map(|row| row.seq) else { return Ok(()) };
        // A gap from an earlier repair stands for the numbers before its own.
        let is_gap = |row: &Row| row.summary().is_ok_and(|it| it.gap.is_some());
        self.is_whole &= rows[0].seq <= self.log.tail.progress.last_seq + 1 || is_gap(&rows[0]);
        self.log.tail.add(rows, Progress::after(last));
        self.log.seal_what_is_due().map(drop)
    }
}

/// The rows of each value of one kind, or `None` for one that does not unpack.
fn values(db: &sled::Db, kind: u8) -> impl Iterator<Item = io::Result<Option<Vec<Row>>>> {
    let mut pieces = db.scan_prefix([kind]).peekable();
    std::iter::from_fn(move || {
        let value = pieces.next()?.map(|(first, piece)| {
            let mut packed = piece.to_vec();
            let is_next = |next: &sled::Result<(sled::IVec, _)>| {
                next.as_ref().is_ok_and(|(key, _)| key.get(..9) == first.get(..9))
            };
            while let Some(Ok((_, piece))) = pieces.next_if(is_next) {
                packed.extend_from_slice(&piece);
            }
            unpack(&packed)
        });
        Some(value.map_err(of_sled))
    })
}

/// Each row is its number, its time in microseconds and its length, and then its line.
fn unpack(packed: &[u8]) -> Option<Vec<Row>> {
    let mut plain = decompress(packed)?;
    let mut rows = Vec::new();
    while plain.has_remaining() {
        let seq = plain.try_get_u64().ok()?;
        let time = Timestamp::from_microsecond(plain.try_get_i64().ok()?).ok()?;
        let length = Some(plain.try_get_u32().ok()? as usize).filter(|it| *it <= plain.len())?;
        rows.push(Row { seq, time, line: plain.split_to(length), ..Row::default() });
    }
    Some(rows)
}
