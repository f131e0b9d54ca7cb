//! What a list of resources says of each.

use jiff::Timestamp;
use serde::Serialize;

use crate::analysis::timeline::{Effect, Event, Timeline};
use crate::arm::{ResourceId, ResourceQuery, Writer};
use crate::record::Entry;

const MOST_WRITERS: usize = 64;

/// A resource that the log knows of.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Resource {
    pub id: String,
    /// Children that were written to, and that share this resource's timeline.
    pub children: Vec<String>,
    pub reads: u64,
    pub writes: u64,
    /// The 64 that last wrote to it, or fewer. The latest comes first.
    pub writers: Vec<Writer>,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Timestamp,
    /// Null if the log shows no change.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_change: Option<Timestamp>,
    /// True if it was deleted, and has not been seen since.
    pub deleted: bool,
}

impl Resource {
    /// Whether it is the resource `id`, and has been deleted.
    pub fn is_deleted(&self, id: &ResourceId) -> bool {
        self.deleted && self.id.eq_ignore_ascii_case(id.as_str())
    }

    pub fn may_have_more_writers(&self) -> bool {
        self.writers.len() == MOST_WRITERS
    }

    pub fn matches(&self, query: &ResourceQuery) -> bool {
        query.matches(&self.id) || self.children.iter().any(|child| query.matches(child))
    }
}

#[derive(Clone, Default)]
pub(super) struct Activity {
    writers: Vec<Writer>,
    last_change: Option<Timestamp>,
    /// How many writes never left the proxy, and when the last was made.
    unsent: u64,
    last_unsent: Option<Timestamp>,
}

impl Activity {
    /// Takes in a request that is not a read.
    pub fn note_request(&mut self, entry: &Entry) {
        self.last_change = self.last_change.max(entry.is_action().then_some(entry.time));
        if let Some(writer) = entry.writer.as_ref().filter(|it| self.writers.first() != Some(it)) {
            self.writers.retain(|known| known != writer);
            self.writers.truncate(MOST_WRITERS - 1);
            self.writers.insert(0, writer.clone());
        }
    }

    pub fn note_unsent(&mut self, entry: &Entry) {
        self.note_request(entry);
        self.unsent += 1;
        self.last_unsent = Some(entry.time);
    }

    pub fn observe(&mut self, event: &Event) {
        let at = match event {
            Event::Write(write) => {
                matches!(write.effect, Effect::Created | Effect::Changed | Effect::Deleted)
                    .then_some(&write.at)
            }
            Event::Changed { at, .. } => Some(at),
            Event::ForAudit(event) => Some(&event.at),
            _ => None,
        };
        self.last_change = self.last_change.max(at.map(|at| at.time));
    }

    pub fn adopt(&mut self, child: Self) {
        let new: Vec<_> =
            child.writers.into_iter().filter(|it| !self.writers.contains(it)).collect();
        self.writers.extend(new);
        self.writers.truncate(MOST_WRITERS);
        self.last_change = self.last_change.max(child.last_change);
        self.unsent += child.unsent;
    }

    /// `None` if nothing is known of it.
    pub fn into_resource(self, timeline: &Timeline) -> Option<Resource> {
        let children = timeline.targets().filter(|mount| !mount.base.is_root());
        let writes = timeline.writes + self.unsent;
        (writes > 0 || self.last_change.is_some() || timeline.has_been_read()).then(|| Resource {
            id: timeline.id.to_string(),
            children: children.map(|mount| mount.target.to_string()).collect(),
            reads: timeline.reads,
            writes,
            writers: self.writers,
            last_seen: self.last_unsent.map_or(timeline.last_time, |it| it.max(timeline.last_time)),
            last_change: self.last_change,
            deleted: timeline.is_deleted(),
        })
    }
}
