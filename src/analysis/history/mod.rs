//! What each write did, kept for timelines, `blame` and the summary of a run.

mod totals;
mod trails;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::changes::{self, FieldChange};
use crate::analysis::timeline::{Effect, Event, Moment};
use crate::analysis::weight::{Scale, Weigh, abridge};
use crate::arm::{Profile, ResourceId, ResourceQuery, Writer};
use crate::json::{Doc, Path};
use crate::record::Entry;

pub use totals::Totals;
pub(super) use trails::Trails;

/// A timeline shows ten fields, and the summary of a run eight.
const MOST_CHANGES: usize = 40;
/// With this many, one mark takes about a third of the memory that all may have.
const MOST_CHANGES_FOR_BLAME: usize = 50_000;

/// How much to keep of past writes. The rules need none of it.
#[derive(Clone, Default)]
pub struct History {
    /// About how many marks to keep in all. Past this, each resource is cut to its share.
    pub marks: usize,
    /// Keep the documents of every write, not just what it changed.
    pub documents: bool,
    /// Keep only the marks that change these resources, with every field that they were created with.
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
    /// For the oldest mark that is kept of a resource: how many came before it.
    #[serde(default)]
    pub earlier: usize,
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

impl History {
    /// The mark of an event, if it has one that is wanted.
    pub(super) fn mark(&self, event: Event, profile: &Profile) -> Option<Mark> {
        let (at, target) = match &event {
            Event::Write(write) => (&write.at, write.target()),
            Event::Changed { at, mount, .. } => (at, &mount.target),
            _ => return None,
        };
        let mut mark = self.bare_mark(at, target)?;
        match event {
            Event::Write(write) => {
                let scope = write.mount.scope;
                mark.changes = match (&write.effect, &write.sent) {
                    (Effect::Created, Some(sent)) if self.only.is_some() => {
                        changes::leaves(profile, &scope, sent.node())
                    }
                    _ => write.changes,
                };
                let [before, after] = [write.before, write.after].map(|it| it.doc().cloned());
                let documents = Documents { scope, before, sent: write.sent, after };
                mark.documents = self.documents.then_some(documents);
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
        let is_for_blame = self.only.is_some();
        mark.cut_changes(if is_for_blame { MOST_CHANGES_FOR_BLAME } else { MOST_CHANGES });
        (!is_for_blame || !mark.changes.is_empty()).then_some(mark)
    }

    /// The mark of a write that never left the proxy, if that is wanted.
    pub(super) fn mark_unsent(&self, entry: &Entry, target: &ResourceId) -> Option<Mark> {
        let writer = entry.writer.clone().map(Into::into);
        let mark = self.bare_mark(&Moment { seq: entry.seq, time: entry.time, writer }, target)?;
        let (method, effect) = (entry.method.clone(), Effect::NotSent);
        self.only.is_none().then_some(Mark { method, effect, ..mark })
    }

    fn bare_mark(&self, at: &Moment, target: &ResourceId) -> Option<Mark> {
        let is_wanted = self.only.as_ref().is_none_or(|query| query.matches(target.as_str()));
        (self.marks > 0 && is_wanted).then(|| Mark {
            seq: at.seq,
            time: at.time,
            writer: at.writer.as_deref().cloned(),
            method: "GET".to_owned(),
            target: target.to_string(),
            effect: Effect::Outside,
            changes: Vec::new(),
            more_changes: 0,
            earlier: 0,
            sources: Vec::new(),
            documents: None,
        })
    }
}

impl Mark {
    fn cut_changes(&mut self, most: usize) {
        self.more_changes += self.changes.len().saturating_sub(most);
        self.changes.truncate(most);
        self.changes.shrink_to_fit();
    }

    /// Lets go of its documents and its long values.
    fn slim(&mut self) {
        self.documents = None;
        let sides = self.changes.iter_mut().flat_map(|change| [&mut change.from, &mut change.to]);
        sides.flatten().for_each(|value| _ = abridge(value));
    }
}

impl Weigh for Mark {
    fn weigh(&self, scale: &mut Scale) {
        /// Its writer, its sources and an error's code.
        const SMALL_PARTS: usize = 256;
        scale.allocation(SMALL_PARTS).add(&self.target).add(&self.changes);
        if let Some(Documents { before, sent, after, .. }) = &self.documents {
            scale.add(before).add(sent).add(after);
        }
    }
}
