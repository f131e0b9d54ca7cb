//! Which timelines a gap or a deletion has anything to end, so that neither walks through them all.

use std::collections::BTreeSet;
use std::ops::Bound;

use crate::arm::ResourceId;

#[derive(Default)]
pub(super) struct Restarts {
    /// Those that have not been torn down since they last took something in.
    standing: BTreeSet<ResourceId>,
    /// Those of them that have taken something in since the last gap.
    awake: BTreeSet<ResourceId>,
}

impl Restarts {
    pub fn wake(&mut self, id: &ResourceId) {
        if self.awake.insert(id.clone()) {
            self.standing.insert(id.clone());
        }
    }

    pub fn awake(&self) -> Vec<ResourceId> {
        self.awake.iter().cloned().collect()
    }

    pub fn put_all_to_sleep(&mut self) {
        self.awake.clear();
    }

    /// The standing timelines that lie under `id`, in the order of their keys.
    pub fn under(&self, id: &ResourceId) -> Vec<ResourceId> {
        let start = format!("{}/", id.key());
        let from = self.standing.range::<str, _>((Bound::Included(&*start), Bound::Unbounded));
        from.take_while(|other| id.contains(other)).cloned().collect()
    }

    pub fn remove(&mut self, key: &str) {
        self.standing.remove(key);
        self.awake.remove(key);
    }
}
