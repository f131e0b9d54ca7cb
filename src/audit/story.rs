//! As much of each resource's history as a page has room for.

use std::collections::BTreeMap;

use super::{AuditItem, Position, Trail, Trails};
use crate::arm::ResourceId;

/// How many of one resource's changes are kept.
const CHANGES: usize = 50;
/// For all resources together.
const MOST_ITEMS: usize = 2000;
const MOST_PICKED: usize = 5000;
/// A page has the documents for the rest.
const MOST_FIELDS: usize = 400;

pub struct Story {
    pub latest: Trail,
    pub changes: Trail,
    /// The items that were asked for by their numbers.
    pub picked: Trail,
    /// One for every item, oldest first.
    pub ticks: Vec<Tick>,
}

impl Story {
    /// How many of the latest items it has.
    pub const WINDOW: usize = 120;
}

pub struct Tick {
    pub position: Position,
    pub is_change: bool,
}

impl Tick {
    pub fn of(item: &AuditItem) -> Self {
        Self { position: item.position(), is_change: item.kind().is_some() }
    }
}

pub struct Stories {
    latest: Trails,
    changes: Trails,
    picked: Trails,
    ticks: BTreeMap<ResourceId, Vec<Tick>>,
}

impl Stories {
    pub fn new(resources: usize) -> Self {
        let share = |each: usize| Trails::new((each * resources).min(MOST_ITEMS));
        let picked = Trails::new(MOST_PICKED);
        let ticks = BTreeMap::new();
        Self { latest: share(Story::WINDOW), changes: share(CHANGES), picked, ticks }
    }

    /// Counts an item without showing it.
    pub fn count(&mut self, item: &AuditItem) {
        let ticks = self.ticks.entry(item.resource.clone()).or_default();
        ticks.push(Tick::of(item));
    }

    pub fn keep(&mut self, mut item: AuditItem) {
        self.count(&item);
        item.cut_changes(MOST_FIELDS);
        if item.kind().is_some() {
            self.changes.keep(item.clone());
        }
        self.latest.keep(item);
    }

    pub fn pick(&mut self, mut item: AuditItem) {
        item.cut_changes(MOST_FIELDS);
        self.picked.keep(item);
    }

    pub fn take(&mut self, id: &ResourceId) -> Story {
        let mut ticks = self.ticks.remove(id).unwrap_or_default();
        ticks.sort_unstable_by_key(|tick| tick.position);
        let [latest, changes, picked] =
            [&mut self.latest, &mut self.changes, &mut self.picked].map(|it| it.take(id));
        Story { latest, changes, picked, ticks }
    }
}
