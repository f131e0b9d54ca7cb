//! The log as it is at one moment. Reading it takes no lock, asks no process and changes nothing.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::index::{self, Index};
use super::intake::{Intake, Waiting};
use super::row::Row;
use super::segment::{DAMAGED, REMOVED, Segment, Storage};
use super::tail::Tail;
use super::terms::Key;
use super::{Log, LogError, Retention, Warning, run_notes};
use crate::record::{Entry, Filter, Run, Runs};

pub type Rows = Box<dyn Iterator<Item = Result<Row, LogError>> + Send>;

pub struct Snapshot {
    pub(super) log: Arc<Log>,
    pub(super) retention: Retention,
    /// The gap that stands for all that retention has removed.
    pub(super) cut: Option<Row>,
    pub(super) segments: Vec<Segment>,
    pub(super) tail: Tail,
}

impl Snapshot {
    /// With what waits in the inboxes, numbered as it would be if it were merged now.
    pub(super) fn take(
        log: &Arc<Log>,
        dir: &Path,
        retention: Retention,
        with_inboxes: bool,
    ) -> io::Result<Self> {
        loop {
            // The inboxes come first: whatever has left them by then is in the tail.
            let waiting = with_inboxes.then(|| Waiting::list(&log.home.inboxes())).transpose()?;
            let tail = log.read_tail(dir)?;
            let segments = Segment::chain(dir, tail.last_filed())?;
            let mut snapshot = Self { log: Arc::clone(log), retention, cut: None, segments, tail };
            match waiting.map_or(Ok(()), |waiting| snapshot.add(waiting)) {
                // It has been merged meanwhile.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                added => return added.and_then(|()| snapshot.complete()),
            }
        }
    }

    fn add(&mut self, waiting: Waiting) -> io::Result<()> {
        let segment_size = self.retention.segment_size();
        let mut intake = Intake::new(waiting, self.tail.progress.clone())?;
        while let Some((rows, progress)) = intake.next_batch(segment_size)? {
            self.tail.add(rows, progress);
            while let Some(last) = self.tail.due(segment_size) {
                let (sealed, outcomes) = self.tail.seal(last)?;
                let first = sealed.first;
                self.segments.push(Segment {
                    first,
                    last,
                    storage: Storage::Memory(sealed.encode()?.into()),
                });
                self.tail.rows.extend(outcomes.into_iter().map(|row| (row.seq, row)));
            }
        }
        Ok(())
    }

    /// Finds both ends: the open segment, and where retention has cut.
    fn complete(mut self) -> io::Result<Self> {
        self.segments.extend(self.tail.open_segment());
        let mut cut = self.tail.sealed;
        let mut time = self.tail.time_before;
        if let Some(oldest) = self.segments.first_mut() {
            let directory = oldest.open()?.directory;
            (oldest.first, time) = directory
                .map_or((oldest.first, Timestamp::UNIX_EPOCH), |it| (it.first, it.time_before));
            cut = oldest.first - 1;
        }
        self.cut = (cut > 0).then(|| Row::gap(cut, time, REMOVED, cut));
        Ok(self)
    }

    pub fn last_seq(&self) -> u64 {
        self.tail.progress.last_seq
    }

    /// The last row that retention has removed, or 0.
    pub fn last_cut(&self) -> u64 {
        self.cut.as_ref().map_or(0, |gap| gap.seq)
    }

    /// The rows of the writes that have yet to get their outcomes.
    pub fn under_way(&self) -> HashSet<u64> {
        self.tail.progress.under_way().collect()
    }

    /// Gives rows of a segment the outcomes that came after it was sealed, and tells of damage.
    pub(super) fn finish(&self, mut rows: Vec<Row>) -> Vec<Row> {
        for row in &mut rows {
            if let Some(outcome) = self.tail.rows.get(&row.seq) {
                row.line = outcome.line.clone();
                row.parsed = outcome.parsed.clone();
            }
        }
        let is_damage = |row: &Row| {
            row.is_for_everybody()
                && row.summary().is_ok_and(|it| it.gap.is_some_and(|gap| gap.reason == DAMAGED))
        };
        if rows.iter().any(is_damage) {
            self.log.warn(Warning::Damaged);
        }
        rows
    }

    pub(super) fn tail_rows(&self) -> Vec<Row> {
        self.finish(self.tail.unsealed(self.last_seq()))
    }

    pub(super) fn ask_index<T>(&self, ask: impl Fn(&Index) -> sled::Result<T>) -> Option<T> {
        index::ask(&self.log.home.index(), &self.segments, self.retention.room_for_index(), ask)
    }

    /// The rows after `after`. Some that lie outside the filter's times are left out.
    pub fn rows(self: &Arc<Self>, after: u64, filter: &Filter) -> Rows {
        let snapshot = Arc::clone(self);
        let filter = filter.times();
        let read = move |segment: Segment| {
            let mut reader = segment.open()?;
            let is_wanted = reader.may_span(|first, last| filter.spans(first, last));
            Ok(if is_wanted { snapshot.finish(reader.rows()?) } else { Vec::new() })
        };
        let segments =
            self.segments[self.segments.partition_point(|it| it.last <= after)..].to_vec();
        let sealed = segments.into_iter().map(read).flat_map(each);
        let rows = self.cut.clone().map(Ok).into_iter().chain(sealed);
        let rows = rows.chain(self.tail_rows().into_iter().map(Ok));
        Box::new(rows.filter(move |row| !row.as_ref().is_ok_and(|row| row.seq <= after)))
    }

    /// The rows that there are with these numbers, which are in order.
    pub fn pick(&self, seqs: &[u64]) -> io::Result<Vec<Row>> {
        let is_wanted = |row: &Row| seqs.binary_search(&row.seq).is_ok();
        let mut rows: Vec<_> = self.cut.iter().filter(|row| is_wanted(row)).cloned().collect();
        for segment in &self.segments {
            if seqs.iter().any(|seq| (segment.first..=segment.last).contains(seq)) {
                rows.extend(self.finish(segment.open()?.rows()?).into_iter().filter(is_wanted));
            }
        }
        rows.extend(self.tail_rows().into_iter().filter(is_wanted));
        Ok(rows)
    }

    pub fn get(&self, seq: u64) -> io::Result<Option<Row>> {
        Ok(self.pick(&[seq])?.pop())
    }

    pub fn entry(&self, seq: u64) -> Result<Option<Entry>, LogError> {
        self.get(seq)?.map(|row| row.entry()).transpose()
    }

    /// The last PUT or PATCH before `write` to the same resource.
    pub fn previous_write(&self, write: &Entry) -> Result<Option<Entry>, LogError> {
        let keys = write.url().resource().map(|id| HashSet::from_iter([Key::of_resource(&id)]));
        let sealed = self.segments.iter().rev().filter(|it| it.first < write.seq).map(|segment| {
            let mut reader = segment.open()?;
            let rows = if let Some(keys) = &keys { reader.rows_of(keys) } else { reader.rows() };
            rows.map(|rows| self.finish(rows))
        });
        for rows in std::iter::once(Ok(self.tail_rows())).chain(sealed) {
            for row in rows?.iter().rev().filter(|row| row.seq < write.seq) {
                if row.summary()?.is_earlier_version_of(write) {
                    return row.entry().map(Some);
                }
            }
        }
        Ok(None)
    }

    /// The runs that have entries in the log, or a note. Oldest first.
    pub fn runs(&self) -> Result<Vec<Run>, LogError> {
        let mut runs = Runs::default();
        for segment in &self.segments {
            runs.extend(segment.open()?.runs()?);
        }
        for row in self.tail_rows() {
            runs.count(&row.summary()?);
        }
        Ok(runs.with_notes(run_notes::read(&self.log.home.run_notes())))
    }
}

/// Each of some rows, or the one error.
pub(super) fn each(rows: io::Result<Vec<Row>>) -> Vec<Result<Row, LogError>> {
    rows.map_or_else(|error| vec![Err(error.into())], |rows| rows.into_iter().map(Ok).collect())
}
