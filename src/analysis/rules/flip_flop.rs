//! `flip-flop`: a field is added and removed, or cycles through values, across successive writes.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use super::{About, Context, Per, Rule, Tally, start};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::finding::{Cause, Ending, Finding, Severity, Suspect, Turn};
use crate::analysis::timeline::{Effect, Episode, Event, Moment, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{ResourceId, Writer};

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/flip-flop.md"),
    runs_per: Per::Field,
    outlives_deletion: false,
    start: Some(start::<FlipFlop>),
};

/// Healthy work has been seen to switch one setting five times, which is four returns to an old
/// value. A person who tries things out by hand has been seen to make seven.
const RETURNS: u32 = 5;
const RETURNS_BY_HAND: u32 = 10;
/// One writer has undone somebody else's change this many times.
const REVERTS: u32 = 3;

const MOST_VALUES: usize = 8;
const MOST_TURNS: usize = 4;

#[derive(Clone, Default)]
struct FlipFlop {
    /// The identities of the field's recent values. The present one comes last.
    values: Vec<u64>,
    turns: VecDeque<Switch>,
    cycle: Option<Box<Cycle>>,
    /// Azure keeps this field in step with others.
    is_derived: bool,
    /// For a child: the body that it was last created from. With another, it is another child.
    created_from: Option<u64>,
}

#[derive(Clone)]
struct Switch {
    at: Moment,
    value: Option<Value>,
    /// The URL that was written to, unless a read showed the change.
    target: Option<ResourceId>,
    known_from: KnownFrom,
}

/// How a change is known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KnownFrom {
    Stored,
    /// A read shows it after an action. That is an order, such as to stop, and insists on nothing.
    Acted,
    /// From the write's own response, with no read soon after.
    Echoed,
    /// It is in the requests only: the write changed nothing.
    Requested,
}

/// What has happened since a write first took the field back to an old value.
#[derive(Clone, Default)]
struct Cycle {
    tally: Tally,
    returns: u32,
    /// For each writer who has made a return, how often it undid another's change.
    reverts: Vec<(Arc<Writer>, u32)>,
    /// Where the last return was written.
    target: Option<ResourceId>,
    has_outside_change: bool,
    /// The old value came back after a write that no read shows to have been stored.
    is_unproven: bool,
    is_broken: bool,
}

impl Rule for FlipFlop {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        let field = cx.watched.field.as_ref()?;
        let (at, changes, target, known_from) = match event {
            Event::Changed { at, changes, through: Some(("POST", _)), .. } => {
                (at, &changes[..], None, KnownFrom::Acted)
            }
            Event::Changed { at, changes, .. } => (at, &changes[..], None, KnownFrom::Stored),
            Event::Write(write) if write.outcome == Outcome::Accepted => {
                // Requests that alternate to no effect leave no trace in the state.
                let (changes, known_from) = match write.effect {
                    Effect::Nothing | Effect::Unseen => {
                        (write.edits.as_deref().unwrap_or_default(), KnownFrom::Requested)
                    }
                    _ if write.after.stored().is_none() => (&write.changes[..], KnownFrom::Echoed),
                    _ => (&write.changes[..], KnownFrom::Stored),
                };
                (&write.at, changes, Some(write.target()), known_from)
            }
            _ => return None,
        };
        let write = if let Event::Write(write) = event { Some(write) } else { None };
        let is_ours = |it: &&FieldChange| {
            // A PATCH that leaves a field out says nothing of it.
            let is_silent = || {
                known_from == KnownFrom::Requested
                    && write.is_some_and(|write| !write.is_whole())
                    && (it.from.is_none() || it.to.is_none())
            };
            it.identities.0 != it.identities.1 && it.path.matches(field) && !is_silent()
        };
        let Some(change) = changes.iter().find(is_ours) else {
            self.pass(at, target);
            return None;
        };
        let mut step = Switch {
            at: at.clone(),
            value: change.to.clone(),
            target: target.cloned(),
            known_from,
        };
        let mut ended = None;
        if let Some(write) = write {
            if known_from != KnownFrom::Requested && write.sent_as_found(change) {
                // It moved while the write ran, and not at its asking.
                step.at.writer = None;
            }
            // A child that its own writer takes away has just come to its end. If that writer makes
            // it again at once, `recreate-loop` says so.
            let is_its_own =
                |last: &Switch| last.at.writer == step.at.writer && last.target == step.target;
            if write.effect == Effect::Deleted && self.turns.back().is_some_and(is_its_own) {
                return self.end(Ending::MovedOn, cx);
            }
            if write.effect == Effect::Created {
                let body = write.sent.as_ref().map(|body| body.node().hash());
                if self.created_from.is_some() && self.created_from != body {
                    ended = self.end(Ending::MovedOn, cx);
                }
                self.created_from = body;
            }
            self.is_derived |= is_back_reference(change, write);
        }
        self.turn(step, change.identities, cx).or(ended)
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let cycle = self.cycle.as_ref()?;
        let writers = &cycle.tally.writers;
        let by_hand = writers.iter().all(|writer| writer.client().by_hand);
        let is_loop = cycle.returns >= if by_hand { RETURNS_BY_HAND } else { RETURNS }
            || cycle.reverts.iter().any(|(_, reverts)| *reverts >= REVERTS);
        let (cause, how) = match writers.len() {
            _ if self.is_in_requests() => {
                (Cause::Alternates, "in the requests, and Azure ignores it")
            }
            2.. => (Cause::AnotherWriter, "as writers undo each other's work"),
            _ if cycle.is_unproven => (Cause::OutsideChange, "between the writes and later reads"),
            _ if cycle.has_outside_change => {
                (Cause::OutsideChange, "against changes made outside the proxy")
            }
            _ => (Cause::Alternates, "in one writer's writes"),
        };
        let title = format!("a field went back and forth {} times {how}", cycle.tally.count);
        let severity = if is_loop { Severity::Error } else { Severity::Note };
        let mut finding = cycle.tally.finding(severity, title);
        if cycle.is_broken {
            finding.end(Ending::MovedOn);
        }
        finding.period_seconds = cycle.tally.period(2).map(|period| period.as_secs_f64());
        // The fix is for the first: one that can be told to let the field be, and keeps undoing.
        let insists = |writer: &Writer| {
            cycle.reverts.iter().find(|(party, _)| **party == *writer).map(|(_, reverts)| *reverts)
        };
        finding.writers.sort_by_key(|writer| {
            let client = writer.client();
            (client.by_hand, client.ignoring().is_none(), Reverse(insists(writer)))
        });

        let ours = self.turns.iter().rfind(|it| it.at.writer.as_deref() == finding.writers.first());
        let sent = ours.and_then(|ours| ours.value.clone());
        let other = self.turns.iter().rfind(|turn| turn.value != sent);
        let held = other.and_then(|other| other.value.clone());
        let mut suspect = Suspect::new(cx.watched.field.as_ref()?, cause, sent, held);
        let returns = super::counted(cycle.returns.into(), "write");
        let reason = if is_loop { "keeps-returning" } else { "returned" };
        suspect = suspect
            .because(reason, format!("{returns} took it back to a value that it had before"));
        if cause == Cause::Alternates
            && self.turns.iter().any(|turn| turn.target != self.turns[0].target)
        {
            suspect = suspect.because("two-urls", "it is set through two URLs in turn");
        }
        // One undoing is as often a deliberate change.
        let is_unproven = cycle.is_unproven && writers.len() == 1;
        suspect.likely = cycle.returns > 1 && !is_unproven && !self.is_derived;
        if self.is_derived {
            suspect.reasons.clear();
            suspect = suspect.because("back-reference", "Azure keeps it in step with other fields");
        }
        if is_unproven {
            let doubt = "no read came soon after these writes, so armtap cannot tell whether Azure ignores them or something changes the field back";
            finding.notes.push(doubt.into());
        }
        let shown = self.turns.iter().filter(|turn| cycle.tally.evidence.contains(&turn.at.seq));
        let shown = shown.map(|Switch { at, value, .. }| Turn {
            seq: at.seq,
            writer: at.writer.as_deref().cloned(),
            value: value.clone(),
        });
        suspect.turns = shown.collect();
        finding.suspects.push(suspect);
        Some(finding)
    }
}

impl FlipFlop {
    fn is_in_requests(&self) -> bool {
        self.turns.back().is_some_and(|last| last.known_from == KnownFrom::Requested)
    }

    /// Gives the finding that this change ends, if it ends one.
    fn turn(&mut self, step: Switch, (from, to): (u64, u64), cx: &Context) -> Option<Finding> {
        let mut ended = None;
        if let Some(last) = self.turns.back() {
            // What one writer asks for and what Azure holds are two histories, and the second is
            // the one that matters.
            match (last.known_from == KnownFrom::Requested, step.known_from == KnownFrom::Requested)
            {
                (false, true) if self.cycle.is_some() => {
                    self.pass(&step.at, step.target.as_ref());
                    return None;
                }
                (true, true) if last.at.writer == step.at.writer => {}
                (false, false) => {}
                _ => ended = self.end(Ending::MovedOn, cx),
            }
        }
        let insister = self.cycle.as_ref().map(|cycle| &cycle.reverts[0].0);
        let writer = step.at.writer.as_ref().filter(|_| step.known_from != KnownFrom::Acted);
        match (writer, self.turns.back()) {
            (Some(writer), Some(last)) if self.values.contains(&to) => {
                let cycle = self.cycle.get_or_insert_with(|| Cycle::after(&last.at));
                // If the value is not as it was left, a change went unseen.
                let has_moved = self.values.last() != Some(&from);
                cycle.has_outside_change |= has_moved;
                cycle.is_unproven = has_moved && last.known_from == KnownFrom::Echoed;
                cycle.count_return(writer, has_moved || last.at.writer != step.at.writer);
                cycle.target.clone_from(&step.target);
            }
            // The writer that insisted on an old value has moved on to a new one.
            (Some(writer), _) if insister == Some(writer) => ended = self.end(Ending::MovedOn, cx),
            _ => {}
        }
        if let Some(cycle) = &mut self.cycle {
            cycle.tally.add(&step.at);
            cycle.has_outside_change |= step.at.writer.is_none();
        }
        self.values.retain(|value| ![from, to].contains(value));
        self.values.extend([from, to]);
        self.values.drain(..self.values.len().saturating_sub(MOST_VALUES));
        if self.turns.len() == MOST_TURNS {
            self.turns.pop_front();
        }
        self.turns.push_back(step);
        ended
    }

    /// A write that could have taken its turn, and did not, breaks the pattern.
    fn pass(&mut self, at: &Moment, target: Option<&ResourceId>) {
        let (Some(cycle), Some(last), Some(writer)) =
            (&mut self.cycle, self.turns.back(), &at.writer)
        else {
            return;
        };
        let is_alone = cycle.tally.writers.len() == 1 && !cycle.has_outside_change;
        let is_party = cycle.reverts.iter().any(|(party, _)| party == writer);
        cycle.is_broken |= is_party
            && target.is_some()
            && cycle.target.as_ref() == target
            && (is_alone || last.at.writer != at.writer);
    }
}

/// Whether a write left a reference to a part of its own resource that it did not ask for.
fn is_back_reference(change: &FieldChange, write: &Episode) -> bool {
    let is_own_id = |value: &Value| {
        let id = value.get(0).unwrap_or(value);
        let id = id.get("id").filter(|_| id.get("name").is_none()).unwrap_or(id);
        id.as_str().and_then(ResourceId::parse).is_some_and(|id| write.target().contains(&id))
    };
    change.to.as_ref().or(change.from.as_ref()).is_some_and(is_own_id)
        && !write.asks_for(&change.path, change.to.as_ref()).is_same()
}

impl Cycle {
    /// The change that the first return undoes is part of the pattern.
    fn after(undone: &Moment) -> Box<Self> {
        let mut cycle = Self { has_outside_change: undone.writer.is_none(), ..Self::default() };
        cycle.tally.add(undone);
        cycle.into()
    }

    fn count_return(&mut self, writer: &Arc<Writer>, undoes_another: bool) {
        self.returns = self.returns.saturating_add(1);
        self.is_broken = false;
        let has_room = self.reverts.len() < MOST_VALUES;
        match self.reverts.iter_mut().find(|(party, _)| party == writer) {
            Some((_, reverts)) => *reverts = reverts.saturating_add(undoes_another.into()),
            None if has_room => self.reverts.push((Arc::clone(writer), undoes_another.into())),
            None => {}
        }
    }
}

impl Weigh for FlipFlop {
    fn weigh(&self, scale: &mut Scale) {
        for turn in &self.turns {
            scale.allocation(size_of_val(turn)).add(&turn.value);
        }
    }
}
