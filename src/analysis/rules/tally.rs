//! Counts the repeats of a pattern in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::finding::{Finding, Severity};
use crate::analysis::timeline::Moment;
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
    pub recent: VecDeque<Timestamp>,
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

    /// A finding that the engine has yet to give a rule, a resource, an id and a fix.
    pub fn finding(&self, severity: Severity, title: String) -> Finding {
        Finding {
            severity,
            active: true,
            title,
            writers: self.writers.iter().map(|writer| Writer::clone(writer)).collect(),
            count: self.count,
            period_seconds: self.period(1).map(|period| period.as_secs_f64()),
            first: self.first,
            last: self.last(),
            evidence: self.evidence.clone(),
            ..Finding::default()
        }
    }

    /// Of the latest repeats.
    pub fn longest_gap(&self) -> Option<SignedDuration> {
        self.gaps(1).max()
    }

    fn gaps(&self, steps: usize) -> impl Iterator<Item = SignedDuration> {
        let pairs = self.recent.iter().zip(self.recent.iter().skip(steps));
        pairs.map(|(earlier, later)| later.duration_since(*earlier).abs())
    }

    /// The median time that `steps` repeats have lately taken.
    pub fn period(&self, steps: usize) -> Option<SignedDuration> {
        let mut gaps: Vec<_> = self.gaps(steps).collect();
        gaps.sort();
        gaps.get(gaps.len() / 2).copied()
    }
}
