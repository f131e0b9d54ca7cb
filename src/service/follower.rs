//! Reads each entry of a growing log once, when it has finished.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::log::{Log, LogError, Row, Rows, Snapshot};
use crate::record::Filter;

pub struct Follower {
    log: Arc<Log>,
    /// What has been read, but for the writes that were under way.
    seen: Option<Arc<Snapshot>>,
    /// The number and the time of its last row.
    last: Option<(u64, Timestamp)>,
}

pub enum News {
    Further(Rows),
    /// The whole log, which takes the place of all that came before.
    Whole(Rows),
}

impl Follower {
    pub fn new(log: Arc<Log>) -> Self {
        Self { log, seen: None, last: None }
    }

    pub fn poll(&mut self) -> Result<Option<News>, LogError> {
        if self.seen.as_ref().is_some_and(|seen| self.log.is_still(seen)) {
            return Ok(None);
        }
        let now = self.log.read()?;
        let under_way = now.under_way();
        let last = now.get(now.last_seq())?.map(|row| (row.seq, row.time));
        let mut after = 0;
        let mut awaited = HashSet::default();
        let goes_on = self.seen.is_some() && self.is_start_of(&now)?;
        if let Some(seen) = self.seen.as_ref().filter(|_| goes_on) {
            after = seen.last_seq();
            awaited = seen.under_way();
        }
        let mut finished: Vec<_> = awaited.difference(&under_way).copied().collect();
        finished.sort_unstable();
        let finished = now.pick(&finished)?;
        let is_over =
            move |row: &Result<Row, _>| !row.as_ref().is_ok_and(|row| under_way.contains(&row.seq));
        let further = now.rows(after, &Filter::default()).filter(is_over);
        let rows = Box::new(finished.into_iter().map(Ok).chain(further));
        self.seen = Some(now);
        self.last = last;
        Ok(Some(if goes_on { News::Further(rows) } else { News::Whole(rows) }))
    }

    /// Entries that were read from the inboxes may have been given other numbers since.
    fn is_start_of(&self, now: &Arc<Snapshot>) -> Result<bool, LogError> {
        let Some((seq, time)) = self.last else { return Ok(true) };
        Ok(seq <= now.last_cut() || now.get(seq)?.is_some_and(|row| row.time == time))
    }
}
