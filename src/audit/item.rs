//! One thing that happened to a resource.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::{Effect, FieldChange, Mount, Scale, Weigh, abridge, leaves_of};
use crate::arm::{Profile, ResourceId, ResourceQuery, Writer};
use crate::json::{Doc, Path, Step};
use crate::record::{Filter, is_write};
use crate::redact::withhold::{in_error, in_path, in_value};

/// A write or an action, or a change that a read showed and that something else made.
#[derive(Clone, Debug)]
pub struct AuditItem {
    pub seq: u64,
    pub time: Timestamp,
    /// `None` if nobody is known to have done it.
    pub writer: Option<Arc<Writer>>,
    /// The id and the label of the writer's run.
    pub run: Option<Arc<(String, Option<String>)>>,
    pub method: String,
    /// The top-level resource. All paths start from it.
    pub resource: ResourceId,
    /// The path of the URL that was written to or read, and where that stands in the resource.
    pub target: String,
    pub base: Path,
    pub item_kind: ItemKind,
    pub effect: Effect,
    /// What Azure said, if it failed.
    pub message: Option<String>,
    /// Azure has shown the effect, and not just accepted the request.
    pub is_confirmed: bool,
    /// For a creation: each field that it set.
    pub changes: Vec<FieldChange>,
    /// How many more changes there were.
    pub more_changes: usize,
    pub documents: Option<Documents>,
}

/// What items are put in order by. After an import, their numbers need not follow their times.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Position {
    pub time: Timestamp,
    pub seq: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.time, self.seq)
    }
}

impl TryFrom<String> for Position {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(time, seq): (&str, &str)| {
            Some(Self { time: time.parse().ok()?, seq: seq.parse().ok()? })
        };
        text.split_once('_')
            .and_then(parse)
            .ok_or("expected a time and a number, with _ between them")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind {
    Write,
    /// A write whose bodies were not recorded.
    OutOfScope,
    Action,
    /// A request to another URL, such as a child's.
    Through,
    /// What a write turned out to have done, although it failed or its result was not seen.
    Aftermath,
    /// The deletion of this group.
    AlongWith(ResourceId),
    Read,
}

/// Each stands at the item's base. A state is `None` unless Azure was seen to hold it.
#[derive(Clone, Debug)]
pub struct Documents {
    pub before: Option<Doc>,
    pub sent: Option<Doc>,
    pub after: Option<Doc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Created,
    Changed,
    Deleted,
    Action,
}

/// The top-level resource of `id`, and the path that stands for `id` in it.
pub fn place_of(id: &ResourceId) -> (ResourceId, Path) {
    let Some(parent) = id.parent() else { return (id.clone(), Path::default()) };
    let (top, path) = place_of(&parent);
    (top, path.join(&Path(vec![Step::key(id.collection()), Step::named(id.name())])))
}

impl AuditItem {
    pub fn position(&self) -> Position {
        Position { time: self.time, seq: self.seq }
    }

    /// `None` if it is not known to have changed anything.
    pub fn kind(&self) -> Option<ChangeKind> {
        match self.effect {
            Effect::Changed | Effect::Unseen if self.item_kind == ItemKind::Action => {
                Some(ChangeKind::Action)
            }
            Effect::Created => Some(ChangeKind::Created),
            Effect::Deleted => Some(ChangeKind::Deleted),
            Effect::Changed | Effect::Outside | Effect::Unattributed | Effect::Unmet => {
                Some(ChangeKind::Changed)
            }
            _ => None,
        }
    }

    /// Whether it tells what a write within the scope did.
    pub fn is_of_write(&self) -> bool {
        matches!(self.item_kind, ItemKind::Write | ItemKind::Through | ItemKind::Aftermath)
            && is_write(&self.method)
    }

    /// Whether it may have changed something that the log does not show.
    pub fn is_in_doubt(&self) -> bool {
        self.kind().is_none() && matches!(self.effect, Effect::Unseen | Effect::Unknown)
    }

    /// Whether it may have set fields that it does not list.
    pub fn has_unknown_fields(&self) -> bool {
        let is_write = matches!(self.item_kind, ItemKind::Write | ItemKind::OutOfScope);
        let lacks_body = self.documents.as_ref().is_none_or(|it| it.sent.is_none());
        self.is_in_doubt() || is_write && lacks_body && self.effect == Effect::Created
    }

    /// The id of the group that it was deleted with.
    pub fn deleted_with(&self) -> Option<&str> {
        if let ItemKind::AlongWith(group) = &self.item_kind { Some(group.as_str()) } else { None }
    }

    pub fn run_id(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.0.as_str())
    }

    pub fn label(&self) -> Option<&str> {
        self.run.as_ref()?.1.as_deref()
    }

    /// Whether it passes every filter but that of the resource.
    pub fn passes(&self, filter: &Filter) -> bool {
        filter.spans(self.time, self.time)
            && filter.has_method(&self.method)
            && filter.has_writer(self.writer.as_deref())
            && filter.has_run(self.run_id(), self.label())
    }

    /// What there is of it for the resources that `query` names. A pool also changes with its cluster.
    pub fn narrowed(mut self, query: Option<&ResourceQuery>) -> Option<Self> {
        let is_named =
            |it: &&ResourceQuery| it.matches(&self.target) || it.matches(self.resource.as_str());
        let Some(query) = query.filter(|query| !is_named(query)) else { return Some(self) };
        let whole = Mount::root(self.resource.clone());
        let profile = Profile::of(self.resource.resource_type());
        let is_its = |path: &Path| {
            whole.child_at(path, profile).is_some_and(|it| query.matches(it.as_str()))
        };
        self.changes.retain(|change| is_its(&change.path));
        let before = self
            .documents
            .as_ref()
            .and_then(|it| it.before.as_ref())
            .filter(|_| self.effect == Effect::Deleted);
        let went_with_it =
            before.is_some_and(|doc| leaves_of(&self.base, doc.node()).iter().any(is_its));
        (went_with_it || !self.changes.is_empty()).then_some(self)
    }

    pub fn cut_changes(&mut self, most: usize) {
        self.more_changes += self.changes.len().saturating_sub(most);
        self.changes.truncate(most);
        self.changes.shrink_to_fit();
    }

    /// Takes out the free text of bodies, for output that nobody asked for.
    pub fn withhold_text(&mut self) {
        let profile = Profile::of(self.resource.resource_type());
        for change in &mut self.changes {
            for value in change.from.iter_mut().chain(&mut change.to) {
                in_value(value, &change.path, profile);
            }
            in_path(&mut change.path, profile);
        }
        if let Effect::Rejected(error) = &mut self.effect {
            *error = in_error(error);
        }
        self.documents = None;
        self.message = None;
    }

    /// Lets go of its documents and its long values.
    pub(super) fn slim(&mut self) {
        self.documents = None;
        let sides = self.changes.iter_mut().flat_map(|change| [&mut change.from, &mut change.to]);
        for value in sides.flatten() {
            _ = abridge(value);
        }
    }
}

impl Weigh for AuditItem {
    fn weigh(&self, scale: &mut Scale) {
        /// Itself, its method and an error's code.
        const SMALL_PARTS: usize = 384;
        scale
            .allocation(SMALL_PARTS)
            .add(&self.message)
            .add(&self.target)
            .add(&self.base)
            .add(&self.changes);
        if let Some(Documents { before, sent, after }) = &self.documents {
            scale.add(before).add(sent).add(after);
        }
    }
}
