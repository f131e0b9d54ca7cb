//! Counts the repeats of a pattern in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::episode::Moment;
use crate::arm::Writer;

/// Evidence is the first few exchanges and the latest ones.
const FIRST_EVIDENCE: usize = 10;
const MOST_EVIDENCE: usize = 50;
const RECENT_TIMES: usize = 11;
const MOST_WRITERS: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub count: u64,
    pub first: Timestamp,
    pub evidence: Vec<u64>,
    pub writers: Vec<Arc<Writer>>,
    recent: VecDeque<Timestamp>,
}

impl Tally {
    pub fn add(&mut self, at: &Moment) {
        if self.count == 0 {
            self.first = at.time;
        }
        self.count += 1;
        if self.recent.len() == RECENT_TIMES {
            self.recent.pop_front();
        }
        self.recent.push_back(at.time);
        self.cite(at);
    }

    /// Adds evidence that is not itself a repeat.
    pub fn cite(&mut self, at: &Moment) {
        if self.evidence.len() == MOST_EVIDENCE {
            self.evidence.remove(FIRST_EVIDENCE);
        }
        self.evidence.push(at.seq);
        if let Some(writer) = &at.writer
            && !self.writers.contains(writer)
            && self.writers.len() < MOST_WRITERS
        {
            self.writers.push(Arc::clone(writer));
        }
    }

    pub fn last(&self) -> Timestamp {
        self.recent.back().copied().unwrap_or_default()
    }

    /// The median time that `steps` repeats have lately taken.
    pub fn period(&self, steps: usize) -> Option<SignedDuration> {
        let pairs = self.recent.iter().zip(self.recent.iter().skip(steps));
        let mut gaps: Vec<_> =
            pairs.map(|(earlier, later)| later.duration_since(*earlier).abs()).collect();
        gaps.sort();
        gaps.get(gaps.len() / 2).copied()
    }
}
