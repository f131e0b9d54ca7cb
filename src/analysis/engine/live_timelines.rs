//! Which timelines a gap or a deletion has anything to end, so that neither walks through them all.

use std::collections::BTreeSet;
use std::ops::Bound;

use crate::arm::ResourceId;

#[derive(Default)]
pub(super) struct LiveTimelines {
    /// Those that have not been torn down since they last took something in.
    existing: BTreeSet<ResourceId>,
    /// Those of them that have taken something in since the last gap.
    active_since_gap: BTreeSet<ResourceId>,
}

impl LiveTimelines {
    pub fn note_activity(&mut self, id: &ResourceId) {
        if self.active_since_gap.insert(id.clone()) {
            self.existing.insert(id.clone());
        }
    }

    pub fn active_since_gap(&self) -> Vec<ResourceId> {
        self.active_since_gap.iter().cloned().collect()
    }

    pub fn note_gap(&mut self) {
        self.active_since_gap.clear();
    }

    /// The existing timelines that lie under `id`, in the order of their keys.
    pub fn under(&self, id: &ResourceId) -> Vec<ResourceId> {
        let start = format!("{}/", id.key());
        let from = self.existing.range::<str, _>((Bound::Included(&*start), Bound::Unbounded));
        from.take_while(|other| id.contains(other)).cloned().collect()
    }

    pub fn remove(&mut self, key: &str) {
        self.existing.remove(key);
        self.active_since_gap.remove(key);
    }
}
