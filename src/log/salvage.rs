//! Gets every row that can still be read out of a store's files, and changes nothing in them. This
//! is how a store is read if it is damaged, read-only, or held by a process that does not answer.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::path::Path;

use jiff::Timestamp;

use super::StoreError;
use super::disk::{self, Meta};
use super::intake::{Intake, Progress, Taken};
use super::recovery::{self, Mark};
use super::row::{Row, unpack_what_is_left};
use super::sled_files::{Files, Location};
use crate::record::Entry;

const DAMAGED: &str = "the store is damaged here";

/// The rows in order, with a gap wherever some are missing.
pub(super) struct Salvage {
    /// `None` if there is no database at all.
    files: Option<Files>,
    values: BTreeMap<Vec<u8>, Location>,
    /// The blocks that have yet to be read, by their last rows.
    blocks: VecDeque<u64>,
    /// The rows after the last sound block.
    tail: BTreeMap<u64, Row>,
    ready: VecDeque<Row>,
    /// The last row that was given, and its time.
    seq: u64,
    time: Option<Timestamp>,
    pub progress: Progress,
    /// How many rows have turned out to be missing.
    pub lost: u64,
}

impl Salvage {
    pub fn new(dir: &Path) -> Result<Self, StoreError> {
        recovery::check_format(dir)?;
        let files = match Files::open(dir) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                None
            }
            files => Some(files?),
        };
        let values = files.as_ref().map(Files::values).transpose()?.unwrap_or_default();
        let (blocks, tail, ready, progress) = Default::default();
        let mut it =
            Self { files, values, blocks, tail, ready, seq: 0, time: None, progress, lost: 0 };
        let meta = it.value(disk::META).map(|bytes| Meta::decode(&bytes)).transpose()?;
        if let Some(gap) = meta.and_then(|meta| meta.gap()) {
            it.seq = gap.seq - 1;
            it.ready.push_back(Row::new(&gap)?);
        }
        it.blocks = it.numbers(disk::BLOCK).into_iter().filter(|last| *last > it.seq).collect();
        it.gather_tail();

        let cut = it.seq + it.ready.len() as u64;
        let found = it.tail.keys().next_back().or(it.blocks.back()).copied().unwrap_or(0);
        // A power cut may have left holes in what came after the checkpoint. The inboxes have it whole.
        let checkpoint = recovery::checkpoint(dir);
        let end = checkpoint.as_ref().map_or(found, |progress| progress.last_seq);
        it.progress = checkpoint.unwrap_or_default();
        it.progress.last_seq = end.max(cut).max(Mark::read(dir).synced);
        Ok(it)
    }

    fn value(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.files.as_ref()?.read(self.values.get(key)?)
    }

    fn numbers(&self, kind: u8) -> Vec<u64> {
        let mut numbers: Vec<_> =
            self.values.keys().filter_map(|key| disk::number_in(kind, key)).collect();
        numbers.dedup();
        numbers
    }

    /// The rows of a block or a commit, up to its first piece that is missing.
    fn rows(&self, kind: u8, number: u64) -> Vec<Row> {
        let pieces = disk::pieces(kind, number, usize::MAX).map_while(|key| self.value(&key));
        unpack_what_is_left(&pieces.collect::<Vec<_>>().concat())
    }

    /// Old commits linger in the files, and may make up for damage to the last blocks.
    fn gather_tail(&mut self) {
        let mut found = Vec::new();
        while let Some(&last) = self.blocks.back() {
            let rows = self.rows(disk::BLOCK, last);
            if rows.last().is_some_and(|row| row.seq == last) {
                break;
            }
            found.extend(rows);
            self.blocks.pop_back();
        }
        let sealed = self.blocks.back().copied().unwrap_or(self.seq);
        let commits = self.numbers(disk::COMMIT).into_iter();
        found.extend(
            commits.flat_map(|it| self.rows(disk::COMMIT, it)).filter(|it| it.seq > sealed),
        );
        // Of a write's two rows, the one with its outcome is the longer.
        found.sort_by_key(|row| row.line.len());
        self.tail = found.into_iter().map(|row| (row.seq, row)).collect();
    }

    fn peek(&mut self) -> Option<&Row> {
        while self.ready.front().is_none_or(|row| row.seq <= self.seq) {
            if self.ready.pop_front().is_none() {
                self.ready = match self.blocks.pop_front() {
                    Some(last) => self.rows(disk::BLOCK, last).into(),
                    None => [self.tail.pop_first()?.1].into(),
                };
            }
        }
        self.ready.front().filter(|row| row.seq <= self.progress.last_seq)
    }
}

impl Iterator for Salvage {
    type Item = io::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        let (expected, end) = (self.seq + 1, self.progress.last_seq);
        // A gap may stand for numbers before its own.
        let stands_for =
            |row: &Row| row.summary().ok().and_then(|it| it.gap).map_or(0, |it| it.lost);
        let (missing_up_to, next_time) = match self.peek() {
            Some(row) if row.seq == expected || stands_for(row) >= row.seq - expected => {
                let row = self.ready.pop_front()?;
                (self.seq, self.time) = (row.seq, Some(row.time));
                return Some(Ok(row));
            }
            Some(row) => (row.seq - 1, row.time),
            None if expected <= end => (end, Timestamp::now()),
            None => return None,
        };
        let lost = missing_up_to - std::mem::replace(&mut self.seq, missing_up_to);
        self.lost += lost;
        Some(Row::new(&Entry::gap(missing_up_to, self.time.unwrap_or(next_time), DAMAGED, lost)))
    }
}

/// The whole log: the store's rows, and then those of the inboxes, numbered as they will be.
pub fn read_in_place(
    dir: &Path,
    inboxes: &Path,
) -> Result<impl Iterator<Item = Result<Row, StoreError>> + use<>, StoreError> {
    let salvage = Salvage::new(dir)?;
    let stored = salvage.progress.last_seq;
    let (mut intake, mut newer) =
        (Intake::new(inboxes, salvage.progress.clone())?, BTreeMap::new());
    while let Some(taken) = intake.next()? {
        if let Taken::Begun(row) | Taken::Finished(row) = taken {
            newer.insert(row.seq, row);
        }
    }
    let added = newer.split_off(&(stored + 1)).into_values().map(Ok);
    let amended = salvage.map(move |row| Ok(row.map(|row| newer.remove(&row.seq).unwrap_or(row))?));
    Ok(amended.chain(added))
}
