//! What a timeline tells the rest of the analysis.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{AuditEvent, Mount, ResourcePlan, State};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::compare::{Likeness, Request, Wanted};
use crate::arm::{ArmError, Release, ResourceId, Writer};
use crate::json::{Doc, Node, Path};

#[derive(Clone)]
pub enum Event {
    Write(Box<Episode>),
    /// A read of `mount` showed changes that no write to it made. `at` is that read, or else the
    /// request to `through` that made them, such as an action.
    Changed {
        at: Moment,
        through: Option<(&'static str, String)>,
        mount: Mount,
        changes: Vec<FieldChange>,
        /// The read, if somebody other than `at` may as well have made them.
        doubt: Option<Moment>,
        /// Before and after.
        states: Box<[State; 2]>,
    },
    /// For the audit trail alone. No rule sees it.
    ForAudit(Box<AuditEvent>),
    /// Azure showed the whole resource, settled or not, in this API version.
    Shown {
        at: Moment,
        doc: Doc,
        version: String,
    },
    /// A controller that writes whenever it sees a difference has read `base`, with no operation running.
    Checked {
        at: Moment,
        base: Path,
    },
    /// What stood at `base` was deleted. `held` is how it was last seen.
    Gone {
        at: Moment,
        base: Path,
        held: State,
    },
    /// `target` was created a moment ago, and its writer has now deleted another with the same body.
    Replaces {
        target: ResourceId,
        created: Moment,
        deleted: Moment,
        /// How that one was last seen.
        held: State,
    },
    /// A client has said what it wants to change, if anything.
    Planned(Arc<ResourcePlan>),
    /// The resource went with its group or its parent.
    TornDown,
    /// Exchanges are missing here.
    Gap,
}

impl Event {
    /// Who changed which settings, if this changed any.
    pub fn changes(&self) -> Option<(&Moment, &[FieldChange])> {
        match self {
            Self::Write(write) => Some((&write.at, &write.changes[..])),
            Self::Changed { at, changes, .. } => Some((at, &changes[..])),
            _ => None,
        }
        .filter(|(_, changes)| !changes.is_empty())
    }
}

/// When something happened, and who did it. Nobody did, if it happened outside the proxy.
#[derive(Clone, Debug)]
pub struct Moment {
    pub seq: u64,
    pub time: Timestamp,
    pub writer: Option<Arc<Writer>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Accepted, and not seen to fail.
    Accepted,
    Refused(ArmError),
    /// Accepted, and its operation then failed.
    Failed(ArmError),
    /// No response was seen.
    Unknown,
}

impl Outcome {
    pub fn error(&self) -> Option<&ArmError> {
        match self {
            Self::Refused(error) | Self::Failed(error) => Some(error),
            Self::Accepted | Self::Unknown => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Created,
    Changed,
    Nothing,
    Deleted,
    Rejected(String),
    /// Accepted, but no read shows the state on both sides.
    Unseen,
    /// No response was seen.
    Unknown,
    /// Azure never received it.
    NotSent,
    /// Something outside the proxy changed it.
    Outside,
    /// It changed at about the time of a write, which did not ask for that.
    Unattributed,
    /// Azure does not hold what an earlier write was taken to have set.
    Unmet,
}

/// The unit of analysis: one write, with the settled state before it, its outcome, and the settled
/// state after it. Its documents stand at its mount's base.
#[derive(Clone)]
pub struct Episode {
    pub at: Moment,
    pub writer: Arc<Writer>,
    pub release: Release,
    /// Its writer has a timer, and sends another resource about as often.
    pub is_periodic_resync: bool,
    pub mount: Mount,
    pub method: Method,
    pub sent: Option<Doc>,
    /// It had a body, and the log lacks that.
    pub is_body_omitted: bool,
    pub before: State,
    pub after: State,
    pub outcome: Outcome,
    pub effect: Effect,
    /// When Azure last said anything of it.
    pub last_sign: Timestamp,
    /// What it changed in Azure, as far as that is known.
    pub changes: Vec<FieldChange>,
    /// What its writer last sent for this target, and had accepted.
    pub previous: Option<Doc>,
    /// How it differs from that, if there was such a write.
    pub edits: Option<Vec<FieldChange>>,
    /// It asks for the same as its writer's last write to this URL.
    pub is_repeat: bool,
    /// The last exchange that told of its result.
    pub source: u64,
    /// Azure has shown that result, and not just accepted the write.
    pub is_confirmed: bool,
    pub status: Option<u16>,
    /// For the audit trail, if the state before was out of date: what it asked for and Azure then held.
    pub took_effect: Vec<FieldChange>,
}

impl Episode {
    pub fn target(&self) -> &ResourceId {
        &self.mount.target
    }

    /// Whether it replaces the document, so that what it leaves out says something.
    pub fn is_whole(&self) -> bool {
        self.method == Method::Put || self.mount.is_tags()
    }

    pub(in crate::analysis) fn request(&self) -> Option<Request<'_>> {
        self.mount.request(self.method, self.sent.as_ref())
    }

    /// How closely it asks for this value at `path`, or for none.
    pub(in crate::analysis) fn asks_for(&self, path: &Path, value: Option<&Value>) -> Likeness {
        self.request().map_or(Likeness::Unlike, |it| it.asks_for(path, Wanted::Stored(value)))
    }

    /// Whether the write sent this field just as it found it, and so asked for no change to it.
    pub fn sent_as_found(&self, change: &FieldChange) -> bool {
        self.request().and_then(|it| it.at(&change.path)).is_some_and(|sent| !sent.is_container())
            && self.asks_for(&change.path, change.from.as_ref()) == Likeness::Exact
    }

    /// The whole document that the write asks for, if it is sent to `state`. A PATCH is a merge
    /// patch, but for `tags`, which it replaces whole.
    pub fn intended(&self, state: Option<Node>) -> Option<Doc> {
        let (false, Some(sent), Some(before)) = (self.is_whole(), &self.sent, state) else {
            return self.sent.clone();
        };
        let mut merged = before.to_value();
        let patch = sent.node().to_value();
        if let Value::Object(fields) = &mut merged
            && patch.get("tags").is_some()
        {
            fields.remove("tags");
        }
        json_patch::merge(&mut merged, &patch);
        Doc::from_value(&merged)
    }
}
