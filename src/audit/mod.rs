//! Answers "who changed what, and when", for the commands, the API and the page alike.
//!
//! Each answer is worked out from entries, which must include the whole history of the resources
//! concerned: what a write changed depends on what came before it. So filters apply to the answer.

mod changes;
mod doubts;
mod findings;
mod story;
mod summary;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::{
    self, Analyzer, Blame, ChangeKind, Mark, Trails, in_finishing_order, place_of,
};
use crate::arm::{ResourceId, WriterNames};
use crate::json::Path;
use crate::record::{Entry, Filter};

pub use changes::{Change, Changes};
pub use doubts::Doubts;
pub use findings::Sieve;
pub use story::{Stories, Story, Tick};
pub use summary::Summary;

/// More than memory has room for.
const ALL_MARKS: usize = 200_000;
/// With this many, one mark takes about a third of the memory that all may have.
const MOST_CHANGES: usize = 50_000;

pub type Entries = Box<dyn Iterator<Item = anyhow::Result<Entry>> + Send>;

/// Gives each writer the name that the user has for it.
pub fn named(entries: Entries, names: &WriterNames) -> Entries {
    let names = names.clone();
    Box::new(entries.map(move |mut entry| {
        names.give(entry.as_mut().ok().and_then(|entry| entry.writer.as_mut()));
        entry
    }))
}

/// `before` is shown each entry just before the analyser is.
pub fn analyse(
    mut analyzer: Analyzer,
    entries: impl Iterator<Item = anyhow::Result<Entry>>,
    mut before: impl FnMut(&mut Analyzer, &Entry),
) -> anyhow::Result<Analyzer> {
    let mut failure = Ok(());
    let entries = entries.map_while(|entry| entry.map_err(|error| failure = Err(error)).ok());
    in_finishing_order(entries).for_each(|entry| {
        before(&mut analyzer, &entry);
        analyzer.push(&entry);
    });
    failure.map(|()| analyzer)
}

/// Gives `keep` every mark of a log, in no particular order.
pub fn trace(
    entries: impl Iterator<Item = anyhow::Result<Entry>>,
    mut keep: impl FnMut(Mark),
) -> anyhow::Result<Analyzer> {
    let drain =
        |analyzer: &mut Analyzer, _: &Entry| analyzer.take_marks().into_iter().for_each(&mut keep);
    let mut analyzer = analyse(Analyzer::marking(), entries, drain)?;
    analyzer.take_last_marks().into_iter().for_each(keep);
    Ok(analyzer)
}

/// Gives `keep` what there is of each mark for the resources that `filter` names, and says what may
/// hide those that the whole filter picks.
pub fn survey(
    entries: impl Iterator<Item = anyhow::Result<Entry>>,
    filter: &Filter,
    mut keep: impl FnMut(Mark),
) -> anyhow::Result<(Analyzer, Doubts)> {
    let (mut in_log, mut of_marks) = (Doubts::default(), Doubts::default());
    let entries = entries.inspect(|entry| entry.iter().for_each(|entry| in_log.see(entry, filter)));
    let analyzer = trace(entries, |mark| {
        let own = mark.narrowed(filter.resource.as_ref());
        own.iter().filter(|mark| mark.passes(filter)).for_each(|mark| of_marks.count(mark));
        own.into_iter().for_each(&mut keep);
    })?;
    let doubts = Doubts {
        gaps: in_log.gaps,
        batches: in_log.batches,
        analysis_failures: analyzer.failures(),
        ..of_marks
    };
    Ok((analyzer, doubts))
}

/// The top-level resource of an id.
pub fn top_of(id: &str) -> Option<ResourceId> {
    ResourceId::parse(id).map(|id| place_of(&id).0)
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Blames {
    /// Of this JSON's shape.
    version: u32,
    /// A child's fields are listed with its top-level resource.
    pub resources: Vec<Blame>,
    pub doubts: Doubts,
}

/// Who set each field of the resources that `filter` names.
pub fn blame(entries: Entries, filter: &Filter, field: Option<&Path>) -> anyhow::Result<Blames> {
    let mut trails = Trails::new(ALL_MARKS);
    let mut unknown_writes = BTreeMap::<ResourceId, u64>::new();
    let (analyzer, doubts) = survey(entries, filter, |mut mark| {
        *unknown_writes.entry(mark.resource.clone()).or_default() +=
            u64::from(mark.has_unknown_fields() && mark.passes(filter));
        // Whether it exists is said whatever else is asked.
        let is_of_life = matches!(mark.kind(), Some(ChangeKind::Created | ChangeKind::Deleted))
            && mark.scope.is_root()
            && filter.until.is_none_or(|until| mark.time <= until);
        let is_picked = mark.kind().is_some() && mark.passes(filter);
        if !is_picked {
            mark.changes.clear();
        }
        if is_picked || is_of_life {
            mark.documents = None;
            mark.cut_changes(MOST_CHANGES);
            trails.keep(mark);
        }
    })?;
    let known = filter.resource.as_ref().map(|query| analyzer.find(query)).unwrap_or_default();
    for id in known.iter().filter_map(|resource| top_of(&resource.id)) {
        unknown_writes.entry(id).or_default();
    }
    let resources = unknown_writes
        .iter()
        .map(|(id, unknown)| analysis::blame(id, &trails.take(id), *unknown, field));
    Ok(Blames { version: 1, resources: resources.collect(), doubts })
}
