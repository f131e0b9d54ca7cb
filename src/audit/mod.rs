//! Answers "who changed what, and when", for the commands, the API and the page alike.
//!
//! Each answer is worked out from entries, which must include the whole history of the resources
//! concerned: what a write changed depends on what came before it. So filters apply to the answer.

mod addresses;
mod blame;
mod changes;
mod doubts;
mod excerpt;
mod findings;
mod history;
mod item;
mod story;
mod summary;
mod trails;

use crate::analysis::{Analyzer, in_finishing_order};
use crate::arm::{ResourceId, WriterNames};
use crate::record::{Entry, Filter};
use history::History;

pub use addresses::by_address;
pub use blame::{Blame, Blames, blame};
pub use changes::{Change, Changes};
pub use doubts::Doubts;
pub use excerpt::Excerpt;
pub use findings::Sieve;
pub use item::{AuditItem, ChangeKind, Documents, ItemKind, Position, place_of};
pub use story::{Stories, Story, Tick};
pub use summary::Summary;
pub use trails::{Trail, Trails};

/// More than memory has room for.
const ALL_ITEMS: usize = 200_000;
/// With this many, one item takes about a third of the memory that all may have.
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
    for entry in in_finishing_order(entries) {
        before(&mut analyzer, &entry);
        analyzer.push(&entry);
    }
    failure.map(|()| analyzer)
}

/// Gives `keep` every item of a log, in no particular order.
pub fn trace(
    entries: impl Iterator<Item = anyhow::Result<Entry>>,
    mut keep: impl FnMut(AuditItem),
) -> anyhow::Result<Analyzer> {
    let mut history = History::default();
    let mut analyzer = analyse(Analyzer::observing(), entries, |analyzer, entry| {
        for observation in analyzer.take_observations() {
            history.take_in(observation);
        }
        for item in history.items.drain(..) {
            keep(item);
        }
        history.note_run(entry);
    })?;
    for observation in analyzer.take_observations().into_iter().chain(analyzer.last_observations())
    {
        history.take_in(observation);
    }
    history.finish();
    for item in history.items {
        keep(item);
    }
    Ok(analyzer)
}

/// Gives `keep` what there is of each item for the resources that `filter` names, and says what may
/// hide those that the whole filter picks.
pub fn survey(
    entries: impl Iterator<Item = anyhow::Result<Entry>>,
    filter: &Filter,
    mut keep: impl FnMut(AuditItem),
) -> anyhow::Result<(Analyzer, Doubts)> {
    let mut in_log = Doubts::default();
    let mut of_items = Doubts::default();
    let entries = entries.inspect(|entry| {
        if let Ok(entry) = entry {
            in_log.see(entry, filter);
        }
    });
    let analyzer = trace(entries, |item| {
        let own = item.narrowed(filter.resource.as_ref());
        for item in own.iter().filter(|item| item.passes(filter)) {
            of_items.count(item);
        }
        if let Some(item) = own {
            keep(item);
        }
    })?;
    let doubts = Doubts {
        gaps: in_log.gaps,
        batches: in_log.batches,
        analysis_failures: analyzer.failures(),
        ..of_items
    };
    Ok((analyzer, doubts))
}

/// The top-level resource of an id.
pub fn top_of(id: &str) -> Option<ResourceId> {
    ResourceId::parse(id).map(|id| place_of(&id).0)
}
