//! What one plan says of one of its resources, as the resource's timeline hears of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Moment, Mount};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::plan::join::Join;
use crate::record::{Action, Planned};

#[derive(Clone)]
pub(in crate::analysis) struct Intent {
    /// Where the plan stands in the log. Its writer is just a tool.
    pub at: Moment,
    pub started: Option<Timestamp>,
    pub edited: Option<Timestamp>,
    pub is_partial: bool,
    pub resource: Planned,
    /// The resource, or a child with no address of its own that its client writes along with it.
    pub mount: Mount,
    /// The changed attributes that belong on this timeline.
    pub joins: Vec<Join>,
    /// The plan's resources under the same top-level one, this among them.
    pub neighbours: Arc<[Neighbour]>,
    /// The client's last write to it, if that was out of scope and no plan has been clean since.
    pub unread: Option<Moment>,
}

pub(in crate::analysis) struct Neighbour {
    pub id: ResourceId,
    pub address: String,
    pub tool: String,
    pub action: Action,
    /// Its last write, if that was out of scope.
    pub unread: Option<Moment>,
}

impl Intent {
    pub fn is_clean(&self) -> bool {
        self.resource.action == Action::NoOp
    }

    /// The other resource of the plan that `tool` writes at this URL, if there is one.
    pub fn other_at(&self, target: &ResourceId, tool: &str) -> Option<&Neighbour> {
        let is_ours = *target == self.mount.target && tool == self.resource.tool;
        self.neighbours.iter().find(|it| !is_ours && it.id == *target && it.tool == tool)
    }
}

impl Weigh for Intent {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.mount).add(&self.resource.address).add(&self.joins);
    }
}

impl Weigh for Join {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.attribute).add(&self.path);
    }
}
