//! What a rule is told besides its events.

use std::sync::Arc;

use super::CompanionWrites;
use crate::analysis::fields::Fields;
use crate::analysis::rank::Case;
use crate::analysis::timeline::{Episode, Event, Method, Mount, Timeline};
use crate::arm::{Profile, Writer};
use crate::json::{Doc, Node, Path};

/// What one instance of a rule watches. [`Per`](super::Per) says which parts are set.
#[derive(Clone)]
pub(in crate::analysis) struct Watched {
    /// The resource itself, unless the rule runs per target or per writer.
    pub mount: Mount,
    pub writer: Option<Arc<Writer>>,
    pub method: Option<Method>,
    pub field: Option<Path>,
}

impl Watched {
    pub fn on(mount: Mount) -> Self {
        Self { mount, writer: None, method: None, field: None }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let is_same_field = || match (&self.field, &other.field) {
            (Some(ours), Some(theirs)) => ours.matches(theirs),
            _ => self.mount.target == other.mount.target,
        };
        (self.method, &self.writer) == (other.method, &other.writer) && is_same_field()
    }
}

pub(in crate::analysis) struct Context<'a> {
    pub profile: &'static Profile,
    pub watched: &'a Watched,
    pub timeline: &'a Timeline,
    pub fields: &'a Fields,
    pub companions: &'a CompanionWrites,
}

impl<'a> Context<'a> {
    pub fn base(&self) -> &'a Path {
        &self.watched.mount.base
    }

    /// The event as a write, if it is one of those that are watched.
    pub fn own_write<'e>(&self, event: &'e Event) -> Option<&'e Episode> {
        let Event::Write(write) = event else { return None };
        let is_writer = self.watched.writer.as_ref().is_none_or(|writer| *writer == write.writer);
        let is_method = self.watched.method.is_none_or(|method| method == write.method);
        (is_writer && is_method && *write.target() == self.watched.mount.target).then_some(write)
    }

    /// What Azure holds at the base, if this event changed something there.
    pub fn changed_to(&self, event: &Event) -> Option<Doc> {
        let (_, changes) = event.changes()?;
        let is_here = changes.iter().any(|change| change.path.overlaps(self.base()));
        is_here.then(|| self.timeline.held(self.base()))?.settled().map(Node::to_doc)
    }

    pub fn case(&self, writer: &'a Writer, sent: &'a Doc, held: &'a Doc) -> Case<'a> {
        Case {
            profile: self.profile,
            mount: &self.watched.mount,
            fields: self.fields,
            sent: sent.node(),
            held: held.node(),
            read: None,
            since: None,
            replaced_by: None,
            writer,
        }
    }
}
