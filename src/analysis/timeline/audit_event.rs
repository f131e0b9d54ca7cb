//! What the audit trail must list although it is no ground for a finding. `existence` and
//! `unread_span` make most of these events, and a write that may not be the author of its changes
//! makes the rest.

use jiff::SignedDuration;

use super::state::Basis;
use super::{Effect, Episode, Event, Moment, Mount, State, Timeline};
use crate::analysis::compare::changes::FieldChange;
use crate::arm::ResourceId;
use crate::json::{Kind, Node};

/// A client reads this close to its own write. In a longer time, anybody may have been at work.
pub(super) const CLOSELY: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone)]
pub struct AuditEvent {
    pub at: Moment,
    pub mount: Mount,
    pub effect: Effect,
    /// Of the request at `at`.
    pub method: &'static str,
    /// The group that the resource was deleted with.
    pub along_with: Option<ResourceId>,
    pub changes: Vec<FieldChange>,
    /// Before and after.
    pub states: [State; 2],
}

impl AuditEvent {
    /// What a read showed, with no fields.
    pub(super) fn new(at: Moment, mount: Mount, effect: Effect, states: [State; 2]) -> Self {
        Self { at, mount, effect, method: "GET", along_with: None, changes: Vec::new(), states }
    }
}

impl Timeline {
    pub(super) fn report(&mut self, event: AuditEvent) {
        self.events.push(Event::ForAudit(event.into()));
    }
}

impl Episode {
    /// Takes out what somebody else may have done: a deletion that found nothing left to delete, and
    /// the changes that it did not ask for, if the state before or after it was not read close to it.
    pub fn take_doubtful(&mut self) -> Option<AuditEvent> {
        if self.effect == Effect::Deleted {
            return self.take_needless_deletion();
        }
        let before = self.before.seen()?;
        let after = self.after.seen()?;
        let is_watched = before.basis != Basis::Echo
            && self.at.time.duration_since(before.time) <= CLOSELY
            && after.time.duration_since(self.last_sign) <= CLOSELY;
        if is_watched || self.effect != Effect::Changed {
            return None;
        }
        let at = Moment { seq: self.source, time: after.time, writer: None };
        let all = std::mem::take(&mut self.changes);
        let (own, changes): (_, Vec<_>) = all.into_iter().partition(|it| self.asked_for(it));
        self.changes = own;
        if changes.is_empty() {
            return None;
        }
        if self.changes.is_empty() {
            self.effect = Effect::Unseen;
        }
        let states = [self.before.clone(), self.after.clone()];
        Some(AuditEvent {
            changes,
            ..AuditEvent::new(at, self.mount.clone(), Effect::Unattributed, states)
        })
    }

    /// ARM answers 204 if there was no such resource, but some providers do so after any deletion.
    fn take_needless_deletion(&mut self) -> Option<AuditEvent> {
        let age = self.before.seen().map(|seen| self.at.time.duration_since(seen.time));
        self.effect = match (self.status, &self.before) {
            (Some(404), _) | (_, State::Absent) => Effect::Nothing,
            (Some(204), _) if age.is_none_or(|age| age > CLOSELY) => Effect::Unseen,
            _ => return None,
        };
        let at = Moment { writer: None, ..self.at };
        let states = [self.before.clone(), State::Absent];
        age.map(|_| AuditEvent {
            method: "DELETE",
            ..AuditEvent::new(at, self.mount.clone(), Effect::Deleted, states)
        })
    }

    /// Whether it is the author of a change, as far as its request shows.
    pub(super) fn asked_for(&self, change: &FieldChange) -> bool {
        // Azure fills in a new member.
        let is_member = |sent: Node| sent.kind() == Kind::Object || sent.holds_objects();
        let sent = self.request().and_then(|it| it.at(&change.path));
        self.sent.is_some() && change.is_of_secret()
            || change.to.is_some() && sent.is_some_and(is_member)
            || self.asks_for(&change.path, change.to.as_ref()).is_same()
    }
}
