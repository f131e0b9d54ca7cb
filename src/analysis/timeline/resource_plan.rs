//! What one plan says of one of its resources to that resource's timeline.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Moment, Mount, Timeline};
use crate::analysis::join::Join;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::record::{Action, Attribute, Planned, Stage};

#[derive(Clone)]
pub struct ResourcePlan {
    /// Where the plan stands in the log. Its writer is just a tool.
    pub at: Moment,
    pub started: Option<Timestamp>,
    pub stage: Option<Stage>,
    pub is_partial: bool,
    /// Without its attributes.
    pub resource: Planned,
    /// The resource, or a child with no address of its own that its client writes along with it.
    pub mount: Mount,
    /// The changes that belong on this timeline.
    pub(in crate::analysis) changes: Vec<PlanChange>,
    /// The plan's resources under the same top-level one, this among them.
    pub(in crate::analysis) neighbours: Arc<[Neighbour]>,
    /// The client's last accepted write to the resource or to such a child.
    pub last_write: Option<Moment>,
    /// That write was out of scope.
    pub is_out_of_scope: bool,
    /// The number of its last write to any of them that was not seen to succeed, or 0.
    pub last_failure: u64,
}

/// One change that gets a verdict.
#[derive(Clone)]
pub(in crate::analysis) struct PlanChange {
    /// With no path, the resource is created, replaced or deleted, and no attribute is the reason.
    pub attribute: Attribute,
    /// Its place among the resource's attributes.
    pub index: Option<usize>,
    pub join: Option<Join>,
    /// A replacement takes it along, and is made for another reason.
    pub is_incidental: bool,
}

pub(in crate::analysis) struct Neighbour {
    pub id: ResourceId,
    pub address: String,
    pub tool: String,
    pub action: Action,
    pub applied: Option<Action>,
}

impl PlanChange {
    pub fn is_whole(&self) -> bool {
        self.index.is_none()
    }
}

impl ResourcePlan {
    pub fn is_clean(&self) -> bool {
        self.resource.action == Action::NoOp
    }

    pub fn follows_apply(&self) -> bool {
        self.stage == Some(Stage::AfterApply)
    }

    /// The other resource of the plan that `tool` writes at this URL, if there is one.
    pub(in crate::analysis) fn other_at(
        &self,
        target: &ResourceId,
        tool: &str,
    ) -> Option<&Neighbour> {
        let is_ours = *target == self.mount.target && tool == self.resource.tool;
        self.neighbours.iter().find(|it| !is_ours && it.id == *target && it.tool == tool)
    }

    /// Whether the client writes to `mount` for this resource, and not for another of the plan.
    pub fn owns(&self, mount: &Mount) -> bool {
        self.mount.base.covers(&mount.base)
            && self.other_at(&mount.target, &self.resource.tool).is_none()
    }

    /// Takes in when the client last wrote at the plan's mount, and when it last failed to.
    pub(in crate::analysis) fn note_writes(&mut self, timeline: &Timeline) {
        let writes = timeline.writes_by(&self.resource.tool).into_iter();
        let own = writes.filter(|(mount, _)| self.owns(mount)).map(|(_, write)| &write.at);
        self.last_write = own.chain(&self.last_write).max_by_key(|at| at.seq).cloned();
        let failures = timeline.endpoints.iter().filter(|endpoint| self.owns(&endpoint.mount));
        self.last_failure =
            failures.map(|endpoint| endpoint.failed).fold(self.last_failure, u64::max);
    }

    /// Whether `earlier` is about the same resource of the same configuration.
    pub fn succeeds(&self, earlier: &Self) -> bool {
        let ours = &self.resource;
        let theirs = &earlier.resource;
        // `terraform state mv` leaves no trace in a plan.
        let is_renamed = || {
            ours.id.is_some()
                && self.mount.target == earlier.mount.target
                && ours.kind() == theirs.kind()
                && self.neighbours.iter().all(|it| it.address != theirs.address)
        };
        ours.address == theirs.address
            || ours.previous_address.as_ref() == Some(&theirs.address)
            || ours.object.is_none() && is_renamed()
    }
}

impl Weigh for ResourcePlan {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.mount).add(&self.resource.address).add(&self.changes);
    }
}

impl Weigh for PlanChange {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.attribute).all(self.join.iter().map(|join| &join.path));
    }
}
