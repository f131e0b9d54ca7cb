//! What is asked about each change of a plan, and what an answer consists of.

use crate::analysis::finding::{Cause, Severity, Suspect};
use crate::analysis::rules::Context;
use crate::analysis::timeline::{Intent, LastWrite, Moment, Mount, State};
use crate::json::{Doc, Kind, Node, Path};
use crate::plan::join::Join;
use crate::record::Attribute;

pub(super) const CONTESTED: &str = "two resources of this configuration undo each other's changes";

pub(super) struct Inquiry<'a> {
    pub intent: &'a Intent,
    pub cx: &'a Context<'a>,
    /// What Azure holds at the intent's mount.
    pub held: State,
    /// The last writes that the client made for this address, innermost first, and then latest first.
    pub writes: Vec<(&'a Mount, &'a LastWrite)>,
}

/// What the log shows of one planned change.
#[derive(Default)]
pub(super) struct Proof {
    pub severity: Severity,
    pub title: String,
    pub attribute: Option<Attribute>,
    pub suspect: Option<Suspect>,
    /// The write that applied it.
    pub write: Option<Moment>,
    pub undone_by: Option<Moment>,
    /// The address that sets the same field.
    pub other: Option<String>,
    pub note: Option<String>,
}

impl<'a> Inquiry<'a> {
    pub fn new(intent: &'a Intent, cx: &'a Context) -> Self {
        let tool = &intent.resource.tool;
        let mut writes = cx.timeline.writes_by(tool);
        writes.retain(|(mount, _)| {
            intent.mount.scope.covers(&mount.scope)
                && intent.other_at(&mount.target, tool).is_none()
        });
        Self { intent, cx, held: cx.timeline.held(&intent.mount.scope), writes }
    }

    pub fn held_at(&self, path: &Path) -> Option<Node<'_>> {
        value_at(path, &self.intent.mount, self.held.node())
    }

    pub fn suspect(&self, join: &Join, path: &Path, cause: Cause, sent: Option<Node>) -> Suspect {
        // The log may have in clear what the client calls sensitive.
        let shown = |node: Option<Node>| {
            node.map(|it| if join.attribute.secret { "(secret)".into() } else { it.to_value() })
        };
        let suspect = Suspect::new(path, cause, shown(sent), shown(self.held_at(path)));
        Suspect { planned: Some(join.attribute.clone()), ..suspect }
    }
}

/// What a document that stands at `mount` has at `path`, unless that is null.
pub(super) fn value_at<'a>(path: &Path, mount: &Mount, doc: Option<Node<'a>>) -> Option<Node<'a>> {
    path.below(&mount.scope).find(doc?).filter(|node| node.kind() != Kind::Null)
}

pub(super) fn sent_at<'a>(path: &Path, mount: &Mount, write: &'a LastWrite) -> Option<Node<'a>> {
    value_at(path, mount, write.sent.as_ref().map(Doc::node))
}

impl Proof {
    pub fn came_back(join: &Join, write: &Moment) -> Self {
        let time = write.time.strftime("%R UTC");
        Self {
            severity: Severity::Error,
            title: format!("this change was applied at {time}, and the plan still has it"),
            attribute: Some(join.attribute.clone()),
            write: Some(write.clone()),
            ..Self::default()
        }
    }

    pub fn blaming(self, suspect: Suspect) -> Self {
        Self { suspect: Some(suspect), ..self }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}
