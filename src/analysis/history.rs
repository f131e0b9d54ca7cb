//! What each write did, kept for timelines, `blame` and the summary of a run.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FieldChange;
use crate::arm::{ResourceQuery, Writer};
use crate::json::{Doc, Path};
use crate::record::{Entry, Omitted};

/// Every resource may keep this many marks, however many the others have.
const FEWEST_MARKS: usize = 4;
const MOST_CHANGES: usize = 40;

/// How much to keep of past writes. The rules need none of it.
#[derive(Clone, Default)]
pub struct History {
    /// About how many marks to keep in all. Past this, each resource is cut to its share.
    pub marks: usize,
    /// Keep the documents of every write, not just what it changed.
    pub documents: bool,
    /// Keep marks for these resources only, with every field that they were created with.
    pub only: Option<ResourceQuery>,
}

/// A write, or a change that was made outside the proxy and seen in a read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub seq: u64,
    pub time: Timestamp,
    pub writer: Option<Writer>,
    pub method: String,
    /// The id of what was written to or read.
    pub target: String,
    pub effect: Effect,
    pub changes: Vec<FieldChange>,
    /// How many more changes there were.
    pub more_changes: usize,
    /// The exchanges from which the write's documents can be put together again.
    #[serde(skip)]
    pub sources: Vec<u64>,
    #[serde(skip)]
    pub documents: Option<Documents>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Created,
    Changed,
    Nothing,
    Deleted,
    Rejected(String),
    /// Accepted, but no read shows the state on both sides.
    Unseen,
    /// No response was seen.
    Unknown,
    Outside,
}

impl Effect {
    pub fn describe(&self) -> String {
        match self {
            Self::Created => "created it",
            Self::Changed => "changed it",
            Self::Nothing => "changed nothing",
            Self::Deleted => "deleted it",
            Self::Rejected(error) => return format!("failed: {error}"),
            Self::Unseen => "was accepted; no read shows its effect",
            Self::Unknown => "got no response; its outcome is unknown",
            Self::Outside => "showed a change made outside the proxy",
        }
        .to_owned()
    }
}

/// A write's documents, each of which stands at `scope` in its resource.
#[derive(Clone, Debug)]
pub struct Documents {
    pub scope: Path,
    pub before: Option<Doc>,
    pub sent: Option<Doc>,
    pub after: Option<Doc>,
}

/// Counts over the whole log.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Totals {
    pub exchanges: u64,
    pub writes: u64,
    /// Writes whose body is not in the log, and that could therefore not be judged.
    pub unjudged_writes: u64,
    /// Writes that got no response.
    pub unanswered_writes: u64,
    pub gaps: u64,
    /// Resources whose state was dropped to stay within the limits.
    pub forgotten_resources: u64,
    #[serde(skip)]
    pub no_effect_writes: u64,
    #[serde(skip)]
    pub last_time: Option<Timestamp>,
}

/// The totals, and the budget for marks, which all timelines share.
#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub totals: Totals,
    pub history: History,
    marks: usize,
    marked_timelines: usize,
}

impl Ledger {
    pub fn new(history: History) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn count(&mut self, entry: &Entry) {
        let totals = &mut self.totals;
        totals.last_time = totals.last_time.max(Some(entry.time));
        totals.gaps += u64::from(entry.gap.is_some());
        totals.exchanges += u64::from(entry.gap.is_none());
        if entry.is_write() {
            totals.writes += 1;
            totals.unanswered_writes += u64::from(entry.status.is_none());
            let lacks_body = entry.request.omitted.is_some_and(|why| why != Omitted::OutOfScope);
            totals.unjudged_writes += u64::from(lacks_body);
        }
    }

    pub fn wants(&self, target: &str) -> bool {
        self.history.marks > 0
            && self.history.only.as_ref().is_none_or(|query| query.matches(target))
    }

    pub fn keep(&mut self, marks: &mut VecDeque<Arc<Mark>>, mut mark: Mark) {
        if self.history.only.is_none() && mark.changes.len() > MOST_CHANGES {
            mark.more_changes = mark.changes.len() - MOST_CHANGES;
            mark.changes.truncate(MOST_CHANGES);
        }
        mark.changes.shrink_to_fit();
        self.marked_timelines += usize::from(marks.is_empty());
        self.marks += 1;
        marks.push_back(Arc::new(mark));
        let share = (self.history.marks / self.marked_timelines).max(FEWEST_MARKS);
        while self.marks > self.history.marks && marks.len() > share {
            marks.pop_front();
            self.marks -= 1;
        }
    }
}
