//! What a rule is told besides its events.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::fields::Fields;
use crate::analysis::rank::Case;
use crate::analysis::timeline::{Effect, Episode, Event, Mount};
use crate::arm::{Profile, ResourceId, Writer};
use crate::json::{Doc, Node, Path};

/// What one instance of a rule watches. Its grain says which parts are set.
#[derive(Clone)]
pub(in crate::analysis) struct Focus {
    /// The resource itself, unless the grain is a target or a writer.
    pub mount: Mount,
    pub writer: Option<Arc<Writer>>,
    pub field: Option<Path>,
}

pub(in crate::analysis) struct Context<'a> {
    pub profile: &'static Profile,
    pub focus: &'a Focus,
    pub fields: &'a Fields,
    pub company: &'a Company,
}

impl<'a> Context<'a> {
    pub fn scope(&self) -> &'a Path {
        &self.focus.mount.scope
    }

    /// The event as a write, if it is to the target in focus, and by the writer if there is one.
    pub fn own_write<'e>(&self, event: &'e Event) -> Option<&'e Episode> {
        let Event::Write(write) = event else { return None };
        let is_writer = self.focus.writer.as_ref().is_none_or(|writer| *writer == write.writer);
        (is_writer && *write.target() == self.focus.mount.target).then_some(write)
    }

    /// What Azure holds at the scope, if somebody else's change has just shown that.
    pub fn changed_to(&self, event: &Event) -> Option<Doc> {
        let (_, changes, mount, state) = event.changes()?;
        let scope = self.scope();
        if !changes.iter().any(|change| change.path.overlaps(scope)) {
            return None;
        }
        let state =
            if mount.scope.covers(scope) { state.at(&mount.scope, scope) } else { return None };
        state.settled().map(Node::to_doc)
    }

    pub fn case(&self, writer: &'a Writer, sent: &'a Doc, held: &'a Doc) -> Case<'a> {
        Case {
            profile: self.profile,
            mount: &self.focus.mount,
            fields: self.fields,
            sent: sent.node(),
            held: held.node(),
            read: None,
            is_replacement: false,
            writer,
        }
    }
}

/// The recent updates that changed something in a top-level resource or anything under it.
#[derive(Clone, Default)]
pub(in crate::analysis) struct Company(VecDeque<(Timestamp, Arc<Writer>, Option<ResourceId>)>);

impl Company {
    const MOST_UPDATES: usize = 12;
    /// One apply's writes to a resource and its children are at most this far apart.
    const TOGETHER: SignedDuration = SignedDuration::from_mins(10);

    pub fn observe(&mut self, event: &Event) {
        let update = match event {
            Event::Write(write) if write.effect == Effect::Changed => {
                (write.at.time, Arc::clone(&write.writer), Some(write.target().clone()))
            }
            // A write that shows no effect at its own URL may have changed its parent.
            Event::Changed { at, .. } => match &at.writer {
                Some(writer) => (at.time, Arc::clone(writer), None),
                None => return,
            },
            _ => return,
        };
        if self.0.len() == Self::MOST_UPDATES {
            self.0.pop_front();
        }
        self.0.push_back(update);
    }

    /// How many of a writer's writes to `target`, at these times, each went with an update of its
    /// own that it made through another URL.
    pub fn accompanied(
        &self,
        writer: &Writer,
        target: &ResourceId,
        times: &VecDeque<Timestamp>,
    ) -> usize {
        let is_company = |(_, by, to): &&(_, Arc<Writer>, Option<ResourceId>)| {
            **by == *writer && to.as_ref() != Some(target)
        };
        let nearest = |(time, ..): &(Timestamp, _, _)| {
            let distances = times.iter().map(|write| write.duration_since(*time).abs());
            let (at, distance) = distances.enumerate().min_by_key(|(_, distance)| *distance)?;
            (distance <= Self::TOGETHER).then_some(at)
        };
        self.0.iter().filter(is_company).filter_map(nearest).collect::<foldhash::HashSet<_>>().len()
    }
}
