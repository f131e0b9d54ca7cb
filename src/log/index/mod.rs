//! The index by resource: a second copy of the log, in which each resource's rows lie together.
//!
//! In the log, a resource's rows are spread over as many blocks, and a block has to be unpacked whole.
//! So the index holds the rows themselves. It is made from the log a step at a time, and can be deleted
//! at any time. Its folder has the shelves, and a `manifest` that lists them. That is replaced last,
//! all at once, so a step that is cut short has not happened.

mod catalogue;
mod history;
mod shelf;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Row;
use crate::sys;
use catalogue::Catalogue;
use shelf::Shelf;

pub use history::{Focus, Pace};

/// Of the files, and of what `catalogue` puts in a thread. An index of another version is made afresh.
const VERSION: u32 = 2;
const MANIFEST: &str = "manifest";
/// Small shelves are merged this many at a time, until they have this many bytes of rows.
const MERGED_AT_ONCE: usize = 8;
const FULL_SHELF: u64 = 56 << 20;
/// What retention has cut leaves the index within this time, or once it is half of a shelf.
const LONGEST_LINGERING: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct Index {
    dir: PathBuf,
    manifest: Manifest,
}

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// The last row that has been taken in.
    last: u64,
    /// Oldest first.
    shelves: Vec<Shelf>,
    catalogue: Catalogue,
}

/// Whether a shelf is corrupt or missing, as against a disk that fails for now.
fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound)
}

impl Index {
    /// An index that cannot be read, or that has rows beyond `last_seq`, is an empty one.
    pub fn open(dir: PathBuf, last_seq: u64) -> Self {
        let read = || -> io::Result<Manifest> {
            Ok(serde_json::from_slice(&zstd::decode_all(File::open(dir.join(MANIFEST))?)?)?)
        };
        let manifest = read().ok().filter(|it| it.version == VERSION && it.last <= last_seq);
        if manifest.is_none() {
            _ = fs::remove_dir_all(&dir);
        }
        Self { dir, manifest: manifest.unwrap_or_default() }
    }

    pub fn last(&self) -> u64 {
        self.manifest.last
    }

    pub fn bytes(&self) -> u64 {
        self.manifest.shelves.iter().map(|shelf| shelf.bytes).sum()
    }

    pub fn discard(&mut self) {
        _ = fs::remove_file(self.dir.join(MANIFEST));
        _ = fs::remove_dir_all(&self.dir);
        self.manifest = Manifest::default();
    }

    /// Takes in the next rows of the log, up to `last`. After an error, it has to be opened again.
    fn add(&mut self, rows: &[Row], last: u64) -> io::Result<()> {
        sys::create_private_dir(&self.dir)?;
        let Manifest { shelves, catalogue, last: before, .. } = &mut self.manifest;
        let mut routed: Vec<_> = rows.iter().flat_map(|row| catalogue.route(row)).collect();
        routed.sort_by_key(|(thread, _)| *thread);
        shelves.push(Shelf::write(&self.dir, (*before, last), routed.into_iter().map(Ok))?);
        *before = last;

        // A shelf is merged again only with as much again, so no row is copied more than a few times.
        let mut later = 0;
        let is_small = |shelf: &&Shelf| {
            let fits = shelf.plain < FULL_SHELF && (later == 0 || shelf.plain <= 2 * later);
            later += shelf.plain.max(1);
            fits
        };
        let small = shelves.iter().rev().take_while(is_small).count();
        if small >= MERGED_AT_ONCE {
            self.merge(self.manifest.shelves.len() - small.., 0)?;
        }
        self.commit()
    }

    /// Lets go of the rows up to `cut`, if that is worth while. Says whether it did.
    pub fn trim(&mut self, cut: u64, now: Timestamp) -> io::Result<bool> {
        let shelves = &mut self.manifest.shelves;
        let has_dropped = shelves.extract_if(.., |shelf| shelf.last <= cut).count() > 0;
        let is_due = shelves.first().is_some_and(|it| {
            cut > it.after
                && (cut - it.after >= it.last - cut
                    || now.duration_since(it.made) > LONGEST_LINGERING)
        });
        if is_due {
            self.merge(..1, cut)?;
        }
        if has_dropped || is_due {
            self.manifest.catalogue.forget_up_to(cut);
            self.commit()?;
        }
        Ok(has_dropped || is_due)
    }

    fn merge(
        &mut self,
        which: impl std::ops::RangeBounds<usize> + Clone,
        cut: u64,
    ) -> io::Result<()> {
        let old =
            &self.manifest.shelves[(which.start_bound().cloned(), which.end_bound().cloned())];
        let merged = Shelf::merge(&self.dir, old, old[0].after.max(cut)).inspect_err(|error| {
            if is_damage(error) {
                _ = fs::remove_file(self.dir.join(MANIFEST));
            }
        })?;
        self.manifest.shelves.splice(which, [merged]);
        Ok(())
    }

    fn commit(&mut self) -> io::Result<()> {
        self.manifest.version = VERSION;
        let (draft, manifest) = (self.dir.join("draft"), self.dir.join(MANIFEST));
        let mut out = zstd::Encoder::new(File::create(&draft)?, 1)?;
        out.include_checksum(true)?;
        out.write_all(&serde_json::to_vec(&self.manifest)?)?;
        out.finish()?.sync_data()?;
        fs::rename(draft, &manifest)?;
        sys::sync_names(&self.dir)?;
        let listed: Vec<_> =
            self.manifest.shelves.iter().map(|it| it.path(&self.dir)).chain([manifest]).collect();
        let mut unlisted =
            sys::list(&self.dir).map(|file| file.path()).filter(|it| !listed.contains(it));
        unlisted.try_for_each(fs::remove_file)
    }
}
