//! Finds the changes that no write accounts for, where a write's result was not read.
//!
//! Say a client sends a PUT and never reads the resource again, and a read on the next day shows two
//! changed fields. An *unread span* runs from the last settled state before the PUT to that read.
//! When it closes, the two states are compared. What the PUT asked for is the PUT's work, and the
//! rest is listed with no author. Only the audit trail sees this; it is no ground for a finding.

use foldhash::HashMap;

use super::episode::AFTER_LAST_SIGN;
use super::{AuditEvent, Effect, Episode, Moment, Mount, State, Timeline, effect};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::Profile;
use crate::json::{Node, Path};

#[derive(Clone)]
pub(super) struct UnreadSpan {
    /// The part of the resource that was written to.
    mount: Mount,
    /// Its last settled state.
    before: State,
    /// The changes that have been reported since, by their paths.
    reported: HashMap<Path, FieldChange>,
    /// The last write to it, if that failed or its result was not seen.
    unconfirmed_write: Option<Box<Episode>>,
}

impl Timeline {
    /// Takes in a write that has been judged, and that Azure did not refuse. `start` is the state at
    /// which a span would start, if the write's own changes are not known.
    pub(super) fn note_write_in_spans(&mut self, write: &Episode, start: Option<State>) {
        let base = &write.mount.base;
        let is_in_a_span = self.unread_spans.iter().any(|span| span.mount.base.covers(base));
        if matches!(write.effect, Effect::Created | Effect::Deleted) {
            self.unread_spans.retain(|span| !base.covers(&span.mount.base));
        } else if let Some(before) = start.filter(|_| !is_in_a_span) {
            self.unread_spans.push(UnreadSpan::new(write.mount.clone(), before));
        }

        let is_unconfirmed = write.took_effect.is_empty()
            && matches!(write.effect, Effect::Rejected(_) | Effect::Unknown | Effect::Unseen);
        for span in self.unread_spans.iter_mut().filter(|span| span.mount.base == *base) {
            span.unconfirmed_write = is_unconfirmed.then(|| write.clone().into());
        }
        self.note_reported(&write.changes);
        self.note_reported(&write.took_effect);

        if let Some(seen) = write.after.seen().filter(|_| write.after.settled().is_some()) {
            let at = Moment { seq: write.source, time: seen.time, writer: None };
            self.close_spans(base, &write.after, &at);
        }
    }

    /// No rule reasons across a gap, but what is different after one has been changed by somebody.
    pub(super) fn keep_spans_over_gap(&mut self) {
        for span in &mut self.unread_spans {
            span.unconfirmed_write = None;
        }
        let before = self.held(&Path::default());
        if self.unread_spans.is_empty() && before.settled().is_some() {
            self.unread_spans.push(UnreadSpan::new(Mount::root(self.id.clone()), before));
        }
    }

    /// Notes changes that are being reported, so that they are not reported again.
    pub(super) fn note_reported(&mut self, changes: &[FieldChange]) {
        for span in &mut self.unread_spans {
            let inside = changes.iter().filter(|change| span.mount.base.covers(&change.path));
            span.reported.extend(inside.map(|change| (change.path.clone(), change.clone())));
        }
    }

    /// Closes the spans under `base`, for which the read `at` has shown a settled state.
    pub(super) fn close_spans(&mut self, base: &Path, state: &State, at: &Moment) {
        let shown = self.unread_spans.extract_if(.., |span| base.covers(&span.mount.base));
        for span in shown.collect::<Vec<_>>() {
            let now = span.mount.own(state.at(base, &span.mount.base));
            self.close_span(span, now, at);
        }
    }

    fn close_span(&mut self, span: UnreadSpan, now: State, at: &Moment) {
        let changes = effect::between(self.profile, &span.mount.base, &span.before, &now, None);
        let changes = changes.unwrap_or_default();
        let unmet = span.unmet(self.profile, &changes, &now);
        let mut unreported = self.reportable(span.unreported(changes));
        let unmet = self.reportable(unmet);

        let is_new = matches!((&span.before, &now), (State::Absent, State::Known(_)));
        let read =
            AuditEvent::new(at.clone(), span.mount, Effect::Unattributed, [span.before, now]);
        let is_recent =
            |write: &Episode| at.time.duration_since(write.last_sign) <= AFTER_LAST_SIGN;
        if let Some(write) = span.unconfirmed_write.filter(|write| is_recent(write)) {
            let its_own: Vec<_> =
                unreported.extract_if(.., |change| is_new || write.asked_for(change)).collect();
            if is_new || !its_own.is_empty() {
                self.report(AuditEvent {
                    at: write.at,
                    method: write.method.name(),
                    effect: if is_new { Effect::Created } else { Effect::Changed },
                    changes: its_own,
                    ..read.clone()
                });
            }
        }
        if !unreported.is_empty() {
            self.report(AuditEvent { changes: unreported, ..read.clone() });
        }
        if !unmet.is_empty() {
            self.report(AuditEvent { effect: Effect::Unmet, changes: unmet, ..read });
        }
    }

    /// Leaves out what a running write may yet account for, and notes the rest as reported.
    fn reportable(&mut self, mut changes: Vec<FieldChange>) -> Vec<FieldChange> {
        changes.retain(|change| !self.in_flight().any(|busy| busy.overlaps(&change.path)));
        changes.sort_by_cached_key(|change| change.path.to_string());
        self.note_reported(&changes);
        changes
    }
}

impl UnreadSpan {
    fn new(mount: Mount, before: State) -> Self {
        Self { mount, before, reported: HashMap::default(), unconfirmed_write: None }
    }

    /// The state at which a span starts for `write`, if its own changes are not known. They are not
    /// if its result was not read, or if the state before it `is_stale`.
    pub fn start_for(write: &Episode, is_stale: bool, is_creation: bool) -> Option<State> {
        if !is_stale && write.after.settled().is_some() {
            None
        } else if is_creation {
            Some(State::Absent)
        } else {
            write.before.settled().map(|_| write.before.clone())
        }
    }

    /// Of the changes over the whole span, those that have not been reported.
    fn unreported(&self, mut changes: Vec<FieldChange>) -> Vec<FieldChange> {
        changes.retain(|change| match self.reported.get(&change.path) {
            Some(reported) => reported.identities.1 != change.identities.1,
            None => {
                let mut around = (1..change.path.0.len()).map(|steps| change.path.head(steps));
                !around.any(|path| self.reported.contains_key(&path))
            }
        });
        changes
    }

    /// The changes that were reported, although the field still has its old value. Each goes from
    /// what was reported to what Azure holds.
    fn unmet(&self, profile: &Profile, changes: &[FieldChange], now: &State) -> Vec<FieldChange> {
        let changed: foldhash::HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let mut unmet = Vec::new();
        for reported in self.reported.values().filter(|it| !changed.contains(&it.path)) {
            let path = reported.path.below(&self.mount.base);
            let old = self.before.node().and_then(|doc| path.find(doc));
            let new = now.node().and_then(|doc| path.find(doc));
            let held = new.map(Node::to_value);
            // No read shows these as they were sent.
            let is_hidden = reported.is_of_secret() || profile.is_write_only(&reported.path);
            let is_plain = new.is_none_or(|it| !it.is_container());
            if old == new && is_plain && held != reported.to && !is_hidden {
                unmet.push(FieldChange { from: reported.to.clone(), to: held, ..reported.clone() });
            }
        }
        unmet
    }
}

impl Weigh for UnreadSpan {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.before).all(self.reported.keys()).all(self.reported.values());
        if let Some(write) = &self.unconfirmed_write {
            scale.add(&write.sent).add(&write.after);
        }
    }
}
