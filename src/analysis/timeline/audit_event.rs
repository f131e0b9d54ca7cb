//! What the audit trail must list although it is no ground for a finding: that a resource came or
//! went with no write to it, and what changed while a write's result was not being read.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::episode::AFTER_LAST_SIGN;
use super::state::Basis;
use super::{Effect, Episode, Event, Moment, Mount, Outcome, State, Timeline, effect};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{Profile, ResourceId};
use crate::json::{Kind, Node, Path};
use crate::redact::has_marker;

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

/// Whether the resource exists. Unlike its state, this is kept across a gap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Existence {
    Unknown,
    Exists,
    /// Its deletion was accepted, and reads may still find it until this time.
    Deleting(Timestamp),
    Gone,
}

/// A part of the resource that has been written to since its settled state was last seen.
#[derive(Clone)]
pub(super) struct UnreadSpan {
    mount: Mount,
    before: State,
    /// The changes that have been reported since, by their paths.
    reported: HashMap<Path, FieldChange>,
    /// The last write to it, if that failed or its result was not seen.
    unconfirmed_write: Option<Box<Episode>>,
}

impl AuditEvent {
    /// What a read showed, with no fields.
    fn new(at: Moment, mount: Mount, effect: Effect, states: [State; 2]) -> Self {
        Self { at, mount, effect, method: "GET", along_with: None, changes: Vec::new(), states }
    }
}

impl Existence {
    fn deleting(since: Timestamp, is_over: bool) -> Self {
        Self::Deleting(
            since.checked_add(if is_over { CLOSELY } else { AFTER_LAST_SIGN }).unwrap_or(since),
        )
    }
}

impl Timeline {
    pub fn is_deleted(&self) -> bool {
        matches!(self.existence, Existence::Deleting(_) | Existence::Gone)
    }

    /// The resource goes with `above`, which `at` has deleted, or has found to be gone.
    pub fn tear_down(&mut self, at: Moment, above: Option<ResourceId>) {
        self.conclude(true);
        let existence =
            if at.writer.is_some() { Existence::deleting(at.time, false) } else { Existence::Gone };
        // A child's end goes without saying.
        if std::mem::replace(&mut self.existence, existence) == Existence::Exists
            && self.id.parent().is_none()
        {
            let states = [self.held(&Path::default()), State::Absent];
            let method = if at.writer.is_some() { "DELETE" } else { "GET" };
            self.report(AuditEvent {
                method,
                along_with: above,
                ..self.whole_resource_event(&at, Effect::Deleted, states)
            });
        }
        self.restart(Event::TornDown);
    }

    /// Takes in how the deletion of its group ended.
    pub fn end_teardown(&mut self, has_failed: bool, time: Timestamp) {
        if matches!(self.existence, Existence::Deleting(_)) {
            self.existence =
                if has_failed { Existence::Exists } else { Existence::deleting(time, true) };
        }
    }

    /// No rule reasons across a gap, but what is different after one has been changed by somebody.
    pub(super) fn spans_over_gap(&mut self) -> Vec<UnreadSpan> {
        let mount = Mount::root(self.id.clone());
        let before = self.held(&Path::default());
        let mut unread_spans = std::mem::take(&mut self.unread_spans);
        for span in &mut unread_spans {
            span.unconfirmed_write = None;
        }
        if unread_spans.is_empty() && before.settled().is_some() {
            unread_spans.push(UnreadSpan {
                mount,
                before,
                reported: HashMap::default(),
                unconfirmed_write: None,
            });
        }
        unread_spans
    }

    fn whole_resource_event(&self, at: &Moment, effect: Effect, states: [State; 2]) -> AuditEvent {
        AuditEvent::new(at.clone(), Mount::root(self.id.clone()), effect, states)
    }

    fn report(&mut self, whole_resource_event: AuditEvent) {
        self.events.push(Event::ForAudit(whole_resource_event.into()));
    }

    /// Takes in a settled read.
    pub(super) fn see_existence(&mut self, mount: &Mount, state: &State, at: &Moment) {
        let is_root = mount.base.is_root();
        self.existence = match (self.existence, state) {
            (Existence::Deleting(until), State::Known(_)) if at.time <= until => return,
            (Existence::Deleting(_) | Existence::Gone, State::Known(_)) => {
                let after = if is_root { state.clone() } else { State::Unknown };
                self.report(self.whole_resource_event(at, Effect::Created, [State::Absent, after]));
                Existence::Exists
            }
            (_, State::Known(_)) => Existence::Exists,
            (existence, State::Absent) if is_root => {
                if existence == Existence::Exists {
                    self.report(self.whole_resource_event(
                        at,
                        Effect::Deleted,
                        [State::Unknown, State::Absent],
                    ));
                }
                Existence::Gone
            }
            _ => return,
        };
    }

    /// Takes in a write that has been judged. `is_stale` if no changes could be laid at its door.
    pub(super) fn account_for(&mut self, write: &mut Episode, is_stale: bool, is_creation: bool) {
        let base = &write.mount.base;
        if is_stale && write.outcome == Outcome::Accepted && write.after.settled().is_some() {
            let found =
                effect::between(self.profile, base, &write.before, &write.after, write.request());
            write.took_effect =
                found.into_iter().flatten().filter(|it| write.asked_for(it)).collect();
        }
        let is_unread = write.after.settled().is_none();
        match write.effect {
            _ if matches!(write.outcome, Outcome::Refused(_)) => return,
            Effect::Created | Effect::Deleted => {
                self.unread_spans.retain(|span| !base.covers(&span.mount.base));
                if write.effect == Effect::Deleted && base.is_root() {
                    self.existence = Existence::deleting(write.last_sign, write.is_confirmed);
                }
            }
            _ if write.before.settled().is_none() && !is_creation => {}
            _ if self.unread_spans.iter().any(|span| span.mount.base.covers(base)) => {}
            _ if is_stale || is_unread => {
                let before = if is_creation { State::Absent } else { write.before.clone() };
                self.unread_spans.push(UnreadSpan {
                    mount: write.mount.clone(),
                    before,
                    reported: HashMap::default(),
                    unconfirmed_write: None,
                });
            }
            _ => {}
        }
        let is_open_ended =
            matches!(write.effect, Effect::Rejected(_) | Effect::Unknown | Effect::Unseen);
        for span in self.unread_spans.iter_mut().filter(|span| span.mount.base == *base) {
            span.unconfirmed_write =
                (is_open_ended && write.took_effect.is_empty()).then(|| write.clone().into());
        }
        self.note_reported(&write.changes);
        self.note_reported(&write.took_effect);
        if let Some(seen) = write.after.seen().filter(|_| write.after.settled().is_some()) {
            let at = Moment { seq: write.source, time: seen.time, writer: None };
            let open = self.endpoints.iter().filter(|endpoint| endpoint.open.is_some());
            let in_flight: Vec<_> = open.map(|endpoint| endpoint.mount.base.clone()).collect();
            self.close_spans(base, &write.after, &at, &in_flight);
        }
    }

    /// Notes changes that are being reported, so that they are not reported again.
    pub(super) fn note_reported(&mut self, changes: &[FieldChange]) {
        for span in &mut self.unread_spans {
            let inside = changes.iter().filter(|change| span.mount.base.covers(&change.path));
            span.reported.extend(inside.map(|change| (change.path.clone(), change.clone())));
        }
    }

    /// Reports what a settled state shows that nothing has accounted for.
    pub(super) fn close_spans(
        &mut self,
        base: &Path,
        state: &State,
        at: &Moment,
        in_flight: &[Path],
    ) {
        let shown = self.unread_spans.extract_if(.., |span| base.covers(&span.mount.base));
        for span in shown.collect::<Vec<_>>() {
            let now = span.mount.own(state.at(base, &span.mount.base));
            let [mut changes, mut unmet] = span.news(self.profile, &now);
            for changes in [&mut changes, &mut unmet] {
                changes.retain(|change| !in_flight.iter().any(|busy| busy.overlaps(&change.path)));
                changes.sort_by_cached_key(|change| change.path.to_string());
                self.note_reported(changes);
            }
            let UnreadSpan { mount, before, unconfirmed_write, .. } = span;
            let is_new = matches!((&before, &now), (State::Absent, State::Known(_)));
            let seen =
                AuditEvent::new(at.clone(), mount, Effect::Unattributed, [before, now.clone()]);
            if let Some(write) = unconfirmed_write
                .filter(|it| at.time.duration_since(it.last_sign) <= AFTER_LAST_SIGN)
            {
                let asked: Vec<_> =
                    changes.extract_if(.., |it| is_new || write.asked_for(it)).collect();
                if is_new || !asked.is_empty() {
                    let effect = if is_new { Effect::Created } else { Effect::Changed };
                    let at = write.at.clone();
                    let method = write.method.name();
                    self.report(AuditEvent { at, method, effect, changes: asked, ..seen.clone() });
                }
            }
            for (effect, changes) in [(Effect::Unattributed, changes), (Effect::Unmet, unmet)] {
                if !changes.is_empty() {
                    self.report(AuditEvent { effect, changes, ..seen.clone() });
                }
            }
        }
    }
}

impl UnreadSpan {
    /// The changes that have not been reported, and those that were and do not hold.
    fn news(&self, profile: &Profile, now: &State) -> [Vec<FieldChange>; 2] {
        let base = &self.mount.base;
        let mut reported = self.reported.clone();
        let mut changes =
            effect::between(profile, base, &self.before, now, None).unwrap_or_default();
        changes.retain(|change| {
            let is_in_claimed = (1..change.path.0.len())
                .any(|steps| self.reported.contains_key(&change.path.head(steps)));
            reported.remove(&change.path).map_or(!is_in_claimed, |note_reported| {
                note_reported.identities.1 != change.identities.1
            })
        });
        let unmet =
            reported.into_values().filter_map(|FieldChange { path, to, identities, .. }| {
                let [old, new] = [&self.before, now].map(|it| path.below(base).find(it.node()?));
                let held = new.map(Node::to_value);
                let is_plain = new.is_none_or(|it| !it.is_container());
                let is_secret = to.as_ref().and_then(|it| it.as_str()).is_some_and(has_marker)
                    || profile.is_write_only(&path);
                (old == new && is_plain && held != to && !is_secret).then_some(FieldChange {
                    path,
                    from: to,
                    to: held,
                    identities,
                })
            });
        [changes, unmet.collect()]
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
        (!changes.is_empty()).then(|| {
            if self.changes.is_empty() {
                self.effect = Effect::Unseen;
            }
            let mount = self.mount.clone();
            let states = [self.before.clone(), self.after.clone()];
            AuditEvent { changes, ..AuditEvent::new(at, mount, Effect::Unattributed, states) }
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
    fn asked_for(&self, change: &FieldChange) -> bool {
        // Azure fills in a new member.
        let is_member = |sent: Node| sent.kind() == Kind::Object || sent.holds_objects();
        let sent = self.request().and_then(|it| it.at(&change.path));
        self.sent.is_some() && change.is_of_secret()
            || change.to.is_some() && sent.is_some_and(is_member)
            || self.asks_for(&change.path, change.to.as_ref()).is_same()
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
