//! What each write did, kept for timelines, `blame` and the summary of a run.

mod totals;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::changes::{self, FieldChange};
use crate::analysis::timeline::{Effect, Event};
use crate::arm::{Profile, ResourceQuery, Writer};
use crate::json::{Doc, Path};

pub use totals::Totals;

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

/// A write, or a change that a read showed and that something else made.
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

/// A write's documents, each of which stands at `scope` in its resource.
#[derive(Clone, Debug)]
pub struct Documents {
    pub scope: Path,
    pub before: Option<Doc>,
    pub sent: Option<Doc>,
    pub after: Option<Doc>,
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

    /// Counts what an event did, and adds its mark to `marks` if the history wants that.
    pub fn record(&mut self, event: Event, profile: &Profile, marks: &mut VecDeque<Arc<Mark>>) {
        self.totals.judge(&event);
        let (at, target) = match &event {
            Event::Write(write) => (&write.at, write.target()),
            Event::Changed { at, mount, .. } => (at, &mount.target),
            _ => return,
        };
        let only = self.history.only.as_ref();
        if self.history.marks == 0 || only.is_some_and(|query| !query.matches(target.as_str())) {
            return;
        }
        let mut mark = Mark {
            seq: at.seq,
            time: at.time,
            writer: at.writer.as_deref().cloned(),
            method: "GET".to_owned(),
            target: target.to_string(),
            effect: Effect::Outside,
            changes: Vec::new(),
            more_changes: 0,
            sources: Vec::new(),
            documents: None,
        };
        match event {
            Event::Write(write) => {
                let scope = write.mount.scope;
                mark.changes = match (&write.effect, &write.sent) {
                    (Effect::Created, Some(sent)) if only.is_some() => {
                        changes::leaves(profile, &scope, sent.node())
                    }
                    _ => write.changes,
                };
                let [before, after] = [write.before, write.after].map(|it| it.doc().cloned());
                let documents = Documents { scope, before, sent: write.sent, after };
                mark.documents = self.history.documents.then_some(documents);
                (mark.method, mark.effect) = (write.method.name().to_owned(), write.effect);
                mark.sources = write.sources;
            }
            Event::Changed { through, changes, .. } => {
                mark.changes = changes;
                if let Some((method, path)) = through {
                    (mark.method, mark.target, mark.effect) =
                        (method.into(), path, Effect::Changed);
                }
            }
            _ => {}
        }
        self.keep(marks, mark);
    }

    fn keep(&mut self, marks: &mut VecDeque<Arc<Mark>>, mut mark: Mark) {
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
