//! The latest items of each resource, within one limit on their number and one on their bytes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::AuditItem;
use crate::analysis::Weigh;
use crate::arm::ResourceId;

/// Every resource may keep this many items, however many the others have.
const FEWEST_ITEMS: usize = 4;
/// Room for thousands of items with their documents, or for a hundred thousand without.
const MOST_WEIGHT: usize = 64 << 20;

pub struct Trails {
    /// About how many items to keep in all. Past this, each resource is cut to its share.
    most: usize,
    trails: BTreeMap<ResourceId, Trail>,
    by_weight: BTreeSet<(usize, ResourceId)>,
    items: usize,
    weight: usize,
}

#[derive(Default)]
pub struct Trail {
    /// Oldest first, each with its weight.
    items: VecDeque<(AuditItem, usize)>,
    weight: usize,
    /// How many of the oldest have been slimmed.
    slimmed: usize,
    /// How many earlier items there was no room for.
    pub dropped: usize,
}

impl Trail {
    /// Oldest first.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &AuditItem> + ExactSizeIterator + Clone {
        self.items.iter().map(|(item, _)| item)
    }

    /// An item comes when its result is known, which may be long after those that follow it.
    fn insert(&mut self, item: AuditItem) {
        let at = self.items.partition_point(|(it, _)| it.position() <= item.position());
        let weight = item.weight();
        self.weight += weight;
        self.slimmed = self.slimmed.min(at);
        self.items.insert(at, (item, weight));
    }

    fn drop_oldest(&mut self) {
        self.weight -= self.items.pop_front().map_or(0, |(_, weight)| weight);
        self.slimmed = self.slimmed.saturating_sub(1);
        self.dropped += 1;
    }

    fn alter(&mut self, at: usize, change: impl FnOnce(&mut AuditItem)) {
        let (item, weight) = &mut self.items[at];
        change(item);
        let before = std::mem::replace(weight, item.weight());
        self.weight = self.weight - before + *weight;
    }

    /// Gives up what is missed least. The last item stays, to say what is gone. False if it is bare.
    fn lighten(&mut self) -> bool {
        match self.items.len() {
            count if self.slimmed < count => {
                self.alter(self.slimmed, AuditItem::slim);
                self.slimmed += 1;
            }
            2.. => self.drop_oldest(),
            1 if !self.items[0].0.changes.is_empty() => self.alter(0, |item| item.cut_changes(0)),
            _ => return false,
        }
        true
    }
}

impl Trails {
    pub fn new(most: usize) -> Self {
        Self { most, trails: BTreeMap::new(), by_weight: BTreeSet::new(), items: 0, weight: 0 }
    }

    pub fn keep(&mut self, item: AuditItem) {
        let id = item.resource.clone();
        let mut trail = self.take(&id);
        trail.insert(item);
        let share = (self.most / (self.trails.len() + 1)).max(FEWEST_ITEMS);
        while trail.items.len() > share && self.items + trail.items.len() > self.most {
            trail.drop_oldest();
        }
        self.put(id, trail);
        // The heaviest makes way, so that one large resource costs the others nothing.
        while self.weight > MOST_WEIGHT
            && let Some((_, heaviest)) = self.by_weight.last().cloned()
        {
            let mut trail = self.take(&heaviest);
            let is_lighter = trail.lighten();
            self.put(heaviest, trail);
            if !is_lighter {
                break;
            }
        }
    }

    /// Gives up a resource's trail.
    pub fn take(&mut self, id: &ResourceId) -> Trail {
        let trail = self.trails.remove(id).unwrap_or_default();
        self.by_weight.remove(&(trail.weight, id.clone()));
        self.items -= trail.items.len();
        self.weight -= trail.weight;
        trail
    }

    /// Of all resources, in the order of their numbers.
    pub fn into_items(self) -> Vec<AuditItem> {
        let all = self.trails.into_values().flat_map(|trail| trail.items);
        let mut items: Vec<_> = all.map(|(item, _)| item).collect();
        items.sort_by_key(|item| item.seq);
        items
    }

    fn put(&mut self, id: ResourceId, trail: Trail) {
        self.by_weight.insert((trail.weight, id.clone()));
        self.items += trail.items.len();
        self.weight += trail.weight;
        self.trails.insert(id, trail);
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::analysis::{Effect, FieldChange, Moment, Mount};
    use crate::audit::ItemKind;
    use crate::audit::history::History;
    use crate::json::{Path, Step};

    fn id(name: &str) -> ResourceId {
        ResourceId::parse(&format!("/subscriptions/s/providers/A.B/things/{name}")).unwrap()
    }

    fn write(trails: &mut Trails, name: &str, seq: u64, fields: usize, length: usize) {
        let at = Moment { seq, time: Timestamp::default(), writer: None };
        let path = Path(vec![Step::key("k")]);
        let to = Some("v".repeat(length).into());
        let changes = vec![FieldChange { path, from: None, to, identities: (0, 1) }; fields];
        let bare = History::default().bare(
            &id(name),
            &at,
            &Mount::root(id(name)),
            ItemKind::Read,
            Effect::Outside,
        );
        trails.keep(AuditItem { changes, ..bare });
        assert!(trails.weight <= MOST_WEIGHT);
    }

    #[test]
    fn long_values_go_first_and_then_the_oldest_items_of_the_heaviest() {
        let mut trails = Trails::new(6000);
        write(&mut trails, "quiet", 0, 1, 5000);
        for seq in 0..70 {
            write(&mut trails, "long", seq, 1, 1 << 20);
        }
        let texts = |trail: Trail| -> Vec<_> {
            trail
                .items()
                .map(|it| it.changes[0].to.as_ref().unwrap().as_str().unwrap().to_owned())
                .collect()
        };
        let long = texts(trails.take(&id("long")));
        assert!(long.len() == 70 && long[0].starts_with("(cut from 1048578 bytes) vvv"));
        assert_eq!(long[69].len(), 1 << 20);

        for seq in 0..90 {
            write(&mut trails, "wide", seq, 5000, 20);
        }
        let wide = trails.take(&id("wide"));
        assert!(wide.dropped > 0 && wide.dropped + wide.items().len() == 90);
        assert_eq!(texts(trails.take(&id("quiet")))[0].len(), 5000);
    }

    #[test]
    fn a_item_that_comes_late_does_not_push_a_later_one_out() {
        let mut trails = Trails::new(4);
        for seq in [2, 3, 5, 6, 1, 4] {
            write(&mut trails, "a", seq, 1, 1);
        }
        assert_eq!(trails.into_items().iter().map(|it| it.seq).collect::<Vec<_>>(), [3, 4, 5, 6]);
    }
}
