//! Whether a resource exists, so that the audit trail can list one that came or went with no write
//! to it. Unlike its state, this is kept across a gap.

use jiff::Timestamp;

use super::audit_event::CLOSELY;
use super::episode::AFTER_LAST_SIGN;
use super::{AuditEvent, Effect, Episode, Event, Moment, Mount, State, Timeline};
use crate::arm::ResourceId;
use crate::json::Path;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existence {
    Unknown,
    Exists,
    /// Its deletion was accepted, and reads may still find it until this time.
    Deleting(Timestamp),
    Gone,
}

impl Existence {
    fn deleting(since: Timestamp, has_ended: bool) -> Self {
        let lag = if has_ended { CLOSELY } else { AFTER_LAST_SIGN };
        Self::Deleting(since.checked_add(lag).unwrap_or(since))
    }
}

impl Timeline {
    pub fn is_deleted(&self) -> bool {
        matches!(self.existence, Existence::Deleting(_) | Existence::Gone)
    }

    /// The resource goes with `above`, which `at` has deleted, or has found to be gone.
    pub fn tear_down(&mut self, at: Moment, above: Option<ResourceId>) {
        self.conclude(true);
        let is_requested = at.writer.is_some();
        // A child's end goes without saying.
        if self.existence == Existence::Exists && self.id.parent().is_none() {
            let states = [self.held(&Path::default()), State::Absent];
            self.report(AuditEvent {
                method: if is_requested { "DELETE" } else { "GET" },
                along_with: above,
                ..self.of_whole(&at, Effect::Deleted, states)
            });
        }
        self.existence =
            if is_requested { Existence::deleting(at.time, false) } else { Existence::Gone };
        self.restart(Event::TornDown);
    }

    /// Takes in how the deletion of its group ended.
    pub fn end_teardown(&mut self, has_failed: bool, time: Timestamp) {
        if matches!(self.existence, Existence::Deleting(_)) {
            self.existence =
                if has_failed { Existence::Exists } else { Existence::deleting(time, true) };
        }
    }

    /// Takes in a write that has been judged.
    pub(super) fn note_deletion(&mut self, write: &Episode) {
        if write.effect == Effect::Deleted && write.mount.base.is_root() {
            self.existence = Existence::deleting(write.last_sign, write.is_confirmed);
        }
    }

    /// Takes in a settled read.
    pub(super) fn see_existence(&mut self, mount: &Mount, state: &State, at: &Moment) {
        let is_root = mount.base.is_root();
        match (self.existence, state) {
            (Existence::Deleting(until), State::Known(_)) if at.time <= until => {}
            (_, State::Known(_)) => {
                if self.is_deleted() {
                    let after = if is_root { state.clone() } else { State::Unknown };
                    self.report(self.of_whole(at, Effect::Created, [State::Absent, after]));
                }
                self.existence = Existence::Exists;
            }
            (_, State::Absent) if is_root => {
                if self.existence == Existence::Exists {
                    let states = [State::Unknown, State::Absent];
                    self.report(self.of_whole(at, Effect::Deleted, states));
                }
                self.existence = Existence::Gone;
            }
            _ => {}
        }
    }

    fn of_whole(&self, at: &Moment, effect: Effect, states: [State; 2]) -> AuditEvent {
        AuditEvent::new(at.clone(), Mount::root(self.id.clone()), effect, states)
    }
}
