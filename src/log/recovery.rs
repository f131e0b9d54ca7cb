//! Opening a store that may have been crashed on or damaged, without making matters worse.
//!
//! sled is let at the files only if it would drop nothing from them, and what it finds is checked
//! against a mark, kept outside sled, of how much is known to have reached the device.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::StoreError;
use super::disk::{Disk, VERSION};
use super::inbox::DISK_FAILED;
use super::intake::Progress;
use super::row::{Row, batches};
use super::salvage::Salvage;
use super::sled_files::Files;
use crate::record::Entry;
use crate::sys;

const MARK: &str = "armtap-mark";
const CHECKPOINT: &str = "armtap-checkpoint";
/// A later format has this file, with its version, so that it is refused before sled touches it.
const FORMAT: &str = "armtap-format";

/// Two numbers, overwritten in place, which needs no free space.
pub(super) struct Mark {
    /// Every row up to this one has been on the device.
    pub synced: u64,
    /// Exchanges that a release without inboxes could not record, and has not marked with a gap.
    lost: u64,
}

impl Mark {
    pub fn read(dir: &Path) -> Self {
        let text = fs::read_to_string(dir.join(MARK)).unwrap_or_default();
        let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap_or(0));
        Self { synced: numbers.next().unwrap_or(0), lost: numbers.next().unwrap_or(0) }
    }
}

/// The progress through the inboxes when the store was last synced. They still hold all that came
/// after it.
pub(super) fn checkpoint(dir: &Path) -> Option<Progress> {
    serde_json::from_slice(&fs::read(dir.join(CHECKPOINT)).ok()?).ok()
}

/// Puts the store on the device, which has been flushed as far as `progress`. On Linux, sled's own
/// flush only starts the write-out.
pub(super) fn sync(dir: &Path, progress: &Progress) -> io::Result<()> {
    let draft = dir.join(CHECKPOINT).with_extension("new");
    fs::write(&draft, serde_json::to_vec(progress)?)?;
    sys::sync_folder(&dir.join("blobs"))?;
    sys::sync_folder(dir)?;
    fs::rename(draft, dir.join(CHECKPOINT))?;
    let mut mark = File::options().write(true).create(true).truncate(false).open(dir.join(MARK))?;
    mark.write_all(format!("{:020} {:020}\n", progress.last_seq, 0).as_bytes())?;
    sys::sync_names(dir)
}

pub(super) fn check_format(dir: &Path) -> Result<(), StoreError> {
    match fs::read_to_string(dir.join(FORMAT)).ok().and_then(|text| text.trim().parse().ok()) {
        Some(version) if version > VERSION => Err(StoreError::Newer(version)),
        _ => Ok(()),
    }
}

pub(super) fn open(dir: &Path) -> Result<Disk, StoreError> {
    check_format(dir)?;
    let (mended, is_new) = (dir.with_extension("mended"), !dir.try_exists()?);
    if is_new && mended.exists() {
        // A mending was cut short at its last step.
        fs::rename(mended, dir)?;
    } else if !is_new && !dir.is_dir() {
        return Err(StoreError::Damaged("it is not a directory".into()));
    }
    sys::create_private_dir(&dir.join("blobs"))?;
    let mark = Mark::read(dir);
    if wait_for_sled(dir) {
        if !Files::open(dir)?.replays_whole()? {
            return Err(StoreError::bad_checksum());
        }
        // sled is about to write a snapshot, which must not reach the device before what it sums up.
        sys::sync_folder(dir)?;
    }
    if let Err(error) = write_through(dir) {
        tracing::debug!("a power cut may cost the store older entries: {error}");
    }
    let mut disk = without_panics(|| Disk::open(dir))?;
    let last = disk.last_seq();
    if last < mark.synced {
        return Err(StoreError::Damaged(format!("it has {last} entries, and had {}", mark.synced)));
    }
    if mark.lost > 0 {
        let gap = Row::new(&Entry::gap(last + 1, Timestamp::now(), DISK_FAILED, mark.lost))?;
        disk.append(vec![gap], disk.progress.clone())?;
        disk.flush()?;
        sync(dir, &disk.progress)?;
    }
    if is_new {
        // From here on, the store has a checkpoint.
        disk.flush()?;
        sync(dir, &disk.progress)?;
        dir.parent().map_or(Ok(()), sys::sync_names)?;
    }
    Ok(disk)
}

/// sled moves old pages to new room, and then overwrites their old place. On Linux it does not wait
/// until the file system has committed the new room, so a power cut could lose both copies.
fn write_through(dir: &Path) -> io::Result<()> {
    sys::write_through(&File::options().create(true).append(true).open(dir.join("db"))?)?;
    sys::write_through(&File::open(dir.join("blobs"))?)
}

/// sled's threads let go of its file a moment after it is dropped. False if there is no such file.
fn wait_for_sled(dir: &Path) -> bool {
    let Ok(file) = File::open(dir.join("db")) else { return false };
    for _ in 0..500 {
        if file.try_lock().is_ok() {
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// Replaces a damaged store with a new one that has all that can be read of it. The old one is kept
/// if anything is missing.
pub(super) fn mend(dir: &Path, problem: &StoreError) -> Result<Disk, StoreError> {
    let (draft, mended) = (dir.with_extension("mending"), dir.with_extension("mended"));
    wait_for_sled(dir);
    let mut salvage = Salvage::new(dir)?;
    let copied = without_panics(|| {
        [&draft, &mended].into_iter().for_each(|leftover| _ = fs::remove_dir_all(leftover));
        sys::create_private_dir(&draft)?;
        let (mut disk, progress) = (Disk::open(&draft)?, salvage.progress.clone());
        for rows in batches(&mut salvage) {
            disk.append(rows?, progress.clone())?;
        }
        disk.flush()?;
        Ok(sync(&draft, &disk.progress)?)
    });
    wait_for_sled(&draft);
    copied.inspect_err(|_| _ = fs::remove_dir_all(&draft))?;

    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let aside = dir.with_file_name(format!("store-set-aside-{time}"));
    let (lost, is_proven_whole) = (salvage.lost, salvage.lost == 0 && checkpoint(dir).is_some());
    drop(salvage);
    fs::rename(&draft, &mended)?;
    fs::rename(dir, &aside)?;
    let disk = open(dir)?;
    if is_proven_whole {
        tracing::warn!("the store has been mended, and no entry was lost: {problem}");
        _ = fs::remove_dir_all(aside);
    } else {
        tracing::error!(
            "the store has been mended, with gaps for {lost} entries that could not be read: {problem}. The old one is kept whole as {}, until you delete it",
            aside.display()
        );
    }
    Ok(disk)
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
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(act)) {
        Err(_) => Err(StoreError::Damaged("sled gave up on it".into())),
        Ok(Err(StoreError::Io(error)))
            if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) =>
        {
            Err(StoreError::Damaged(error.to_string()))
        }
        Ok(result) => result,
    }
}
