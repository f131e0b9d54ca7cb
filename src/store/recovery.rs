//! Opening a store that may have been crashed on or damaged, without making matters worse.
//!
//! sled repairs its files as it opens them, and silently drops whatever follows a bad record. So a
//! store that is not exactly as armtap closed it is first tried on a copy, and checked against a
//! mark, kept outside sled, of how much is known to have reached the device.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use jiff::Timestamp;

use super::StoreError;
use super::disk::Disk;
use super::row::Row;
use crate::record::Entry;
use crate::sys;

const MARK: &str = "armtap-mark";
const CLOSED: &str = "armtap-closed";

/// Two numbers, overwritten in place, which needs no free space.
pub(super) struct Mark {
    file: File,
    /// Every row up to this one has been on the device.
    pub synced: u64,
    /// Exchanges that could not be recorded, and that no gap in the log accounts for yet.
    pub lost: u64,
}

impl Mark {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(dir.join(MARK))?;
        let mut bytes = Vec::new();
        (&mut file).take(64).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap_or(0));
        let mut mark =
            Self { synced: numbers.next().unwrap_or(0), lost: numbers.next().unwrap_or(0), file };
        if bytes.is_empty() {
            mark.save()?;
        }
        Ok(mark)
    }

    pub fn save(&mut self) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(format!("{:020} {:020}\n", self.synced, self.lost).as_bytes())
    }

    /// Puts the store on the device, which has been flushed up to `seq`.
    pub fn sync(&mut self, seq: u64) -> io::Result<()> {
        sys::sync_file_system(&self.file)?;
        self.synced = seq;
        self.save()
    }
}

pub(super) fn open(dir: &Path) -> Result<Disk, StoreError> {
    if dir.exists() && !dir.is_dir() {
        return Err(StoreError::Damaged("it is not a directory".into()));
    }
    if dir.exists() && fs::read_to_string(dir.join(CLOSED)).ok() != Some(fingerprint(dir)) {
        rehearse(dir)?;
    }
    sys::create_private_dir(dir)?;
    _ = fs::remove_file(dir.join(CLOSED));
    let (mut disk, mut mark) = (open_in_place(dir)?, Mark::open(dir)?);
    let lost = mark.lost + mark.synced.saturating_sub(disk.last_seq());
    if lost > 0 {
        let seq = disk.last_seq().max(mark.synced) + 1;
        disk.append(vec![Row::new(&Entry::gap(seq, Timestamp::now(), "the disk failed", lost))?])?;
        disk.flush()?;
        mark.lost = 0;
        mark.sync(seq)?;
    }
    Ok(disk)
}

pub(super) fn open_or_replace(dir: &Path) -> Result<Disk, StoreError> {
    let problem = match open(dir) {
        Err(problem @ (StoreError::Damaged(_) | StoreError::Newer(_))) => problem,
        other => return other,
    };
    let aside = dir.with_file_name(format!(
        "store-set-aside-{}",
        Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")
    ));
    fs::rename(dir, &aside)?;
    tracing::error!(
        "the store would not open: {problem}. It has been set aside whole as {}, and a new one started",
        aside.display()
    );
    let mut disk = open(dir)?;
    let reason = "the earlier store would not open, and was set aside";
    disk.append(vec![Row::new(&Entry::gap(1, Timestamp::now(), reason, 0))?])?;
    Ok(disk)
}

pub(super) fn open_in_place(dir: &Path) -> Result<Disk, StoreError> {
    // sled's threads let go of its file a moment after it is dropped.
    for _ in 0..100 {
        let is_free = |file: File| file.try_lock().is_ok();
        if File::open(dir.join("db")).map_or(true, is_free) {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    without_panics(|| Disk::open(dir))
}

/// Whether a few mebibytes can be written beside the store.
pub(super) fn has_room(dir: &Path) -> bool {
    let write = |mut file: File| file.write_all(&vec![1; 2 << 20]);
    tempfile::tempfile_in(dir.parent().unwrap_or(dir)).and_then(write).is_ok()
}

/// sled panics on some damaged files, and on some failures of the disk.
pub(super) fn without_panics<T>(
    act: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(act))
        .unwrap_or_else(|_| Err(StoreError::Damaged("sled gave up on it".into())))
}

fn rehearse(dir: &Path) -> Result<(), StoreError> {
    let copy = dir.with_file_name("store-trial");
    _ = fs::remove_dir_all(&copy);
    let trial = without_panics(|| {
        sys::create_private_dir(&copy.join("blobs"))?;
        for (path, _) in files(dir) {
            fs::copy(dir.join(&path), copy.join(&path))?;
        }
        let (disk, synced) = (Disk::open(&copy)?, Mark::open(&copy)?.synced);
        disk.verify()?;
        match disk.last_seq() {
            last if last < synced => {
                Err(StoreError::Damaged(format!("it has {last} entries, and had {synced}")))
            }
            _ => Ok(()),
        }
    });
    _ = fs::remove_dir_all(&copy);
    match trial {
        Err(StoreError::Io(error)) => match error.kind() {
            // With no room for a trial, the real thing must do.
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Ok(()),
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::NotFound => {
                Err(StoreError::Damaged(error.to_string()))
            }
            _ => Err(error.into()),
        },
        other => other,
    }
}

pub(super) fn close(dir: &Path, disk: Disk) {
    let is_whole = without_panics(|| disk.flush()).is_ok();
    drop(disk);
    if is_whole {
        // Without this note, the next opening is slower, and no more.
        _ = fs::write(dir.join(CLOSED), fingerprint(dir));
    }
}

/// sled's files and the mark, by their paths within the store.
pub(super) fn files(dir: &Path) -> Vec<(PathBuf, Metadata)> {
    let listed = |sub: &'static str| {
        let entries = fs::read_dir(dir.join(sub)).into_iter().flatten().flatten();
        entries.filter_map(move |entry| {
            Some((Path::new(sub).join(entry.file_name()), entry.metadata().ok()?))
        })
    };
    let mut files: Vec<_> = listed("")
        .chain(listed("blobs"))
        .filter(|(path, file)| file.is_file() && path != Path::new(CLOSED))
        .collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    files
}

fn fingerprint(dir: &Path) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for (path, file) in files(dir) {
        let modified = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        digest.update(format!("{path:?} {} {modified:?}\n", file.len()).as_bytes());
    }
    hex::encode(digest.finish())
}
