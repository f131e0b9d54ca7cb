//! `flip-flop`: a field is added and removed, or cycles through values, across successive writes.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use super::Past;
use crate::analysis::episode::Moment;
use crate::analysis::finding::Turn;
use crate::analysis::tally::Tally;
use crate::analysis::{Cause, FieldChange, Finding, Rule, Severity, Suspect};
use crate::arm::{Tool, Writer};
use crate::json::Path;

/// Healthy work has been seen to switch one setting five times, which is four returns to an old
/// value. People trying things out with az get more room than a reconciler.
const RETURNS: u32 = 5;
const RETURNS_BY_HAND: u32 = 7;
/// One writer has undone somebody else's change this many times.
const REVERTS: u32 = 3;

const MOST_FIELDS: usize = 128;
const MOST_VALUES: usize = 8;
const MOST_TURNS: usize = 4;

#[derive(Clone, Default)]
pub(in crate::analysis) struct FlipFlop {
    /// The most recently changed comes last.
    chains: Vec<Chain>,
    /// This follows what one writer sends, not what Azure holds.
    in_requests: bool,
}

/// The recent history of one field.
#[derive(Clone)]
struct Chain {
    path: Path,
    /// The identities of its values. The present one comes last.
    values: Vec<u64>,
    turns: VecDeque<(Moment, Option<Value>)>,
    cycle: Option<Box<Cycle>>,
}

/// What has happened since a write first took the field back to an old value.
#[derive(Clone)]
struct Cycle {
    tally: Tally,
    returns: u32,
    /// For each writer who has made a return, how often it undid another's change.
    reverts: Vec<(Arc<Writer>, u32)>,
    /// Where the last return was written.
    scope: Path,
    has_outside_change: bool,
    is_broken: bool,
}

impl FlipFlop {
    pub fn in_requests() -> Self {
        Self { in_requests: true, ..Self::default() }
    }

    /// Takes in the changes that a write to `scope` made, or that a read of it showed.
    pub fn observe(&mut self, at: &Moment, scope: &Path, changes: &[FieldChange], past: &mut Past) {
        for change in changes
            .iter()
            .take(MOST_FIELDS)
            .filter(|change| change.identities.0 != change.identities.1)
        {
            let known = self.chains.iter().position(|chain| chain.path.matches(&change.path));
            let mut chain = match known {
                Some(known) => self.chains.remove(known),
                None => Chain {
                    path: change.path.clone(),
                    values: Vec::new(),
                    turns: VecDeque::new(),
                    cycle: None,
                },
            };
            past.keep(chain.turn(at, scope, change, self.in_requests), false);
            self.chains.push(chain);
            if self.chains.len() > MOST_FIELDS {
                let idle = self.chains.iter().position(|chain| chain.cycle.is_none()).unwrap_or(0);
                past.keep(self.chains.remove(idle).finding(self.in_requests), true);
            }
        }
        self.chains.iter_mut().for_each(|chain| chain.pass(at, scope));
    }

    /// What was at `scope` is gone, and so is its history.
    pub fn forget(&mut self, scope: &Path, past: &mut Past) {
        let gone = self.chains.extract_if(.., |chain| scope.covers(&chain.path));
        past.keep(gone.filter_map(|chain| chain.finding(self.in_requests)), false);
    }

    /// Who last changed this field, if it has changed. Nobody did, if it was outside the proxy.
    pub fn last_writer(&self, path: &Path) -> Option<Option<&Writer>> {
        let chain = self.chains.iter().rev().find(|chain| chain.path.covers(path))?;
        Some(chain.turns.back()?.0.writer.as_deref())
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.chains.iter().filter_map(|chain| chain.finding(self.in_requests))
    }
}

impl Chain {
    /// Gives the finding that this change ends, if it ends one.
    fn turn(
        &mut self,
        at: &Moment,
        scope: &Path,
        change: &FieldChange,
        in_requests: bool,
    ) -> Option<Finding> {
        let (from, to) = change.identities;
        let previous = self.turns.back().map(|(previous, _)| previous.clone());
        let is_return = self.values.contains(&to);
        let mut ended = None;
        match (&at.writer, previous) {
            (Some(writer), Some(previous)) if is_return => {
                let cycle = self.cycle.get_or_insert_with(|| Cycle::after(&previous));
                // If the value is not as it was left, a change went unseen.
                let undoes_another =
                    previous.writer != at.writer || self.values.last() != Some(&from);
                cycle.has_outside_change |= self.values.last() != Some(&from);
                cycle.count_return(writer, undoes_another, scope);
            }
            // The writer that insisted on an old value has moved on to a new one.
            (Some(writer), _)
                if self.cycle.as_ref().is_some_and(|cycle| cycle.reverts[0].0 == *writer) =>
            {
                ended = self.finding(in_requests);
                (self.cycle, self.values) = (None, Vec::new());
            }
            _ => {}
        }
        if let Some(cycle) = &mut self.cycle {
            cycle.tally.add(at);
            cycle.has_outside_change |= at.writer.is_none();
        }
        self.values.retain(|value| ![from, to].contains(value));
        self.values.extend([from, to]);
        self.values.drain(..self.values.len().saturating_sub(MOST_VALUES));
        if self.turns.len() == MOST_TURNS {
            self.turns.pop_front();
        }
        self.turns.push_back((at.clone(), change.to.clone()));
        ended
    }

    /// A write that could have taken its turn, and did not, breaks the pattern.
    fn pass(&mut self, at: &Moment, scope: &Path) {
        let (Some(cycle), Some((last, _)), Some(writer)) =
            (&mut self.cycle, self.turns.back(), &at.writer)
        else {
            return;
        };
        let is_alone = cycle.tally.writers.len() == 1 && !cycle.has_outside_change;
        let is_party = cycle.reverts.iter().any(|(party, _)| party == writer);
        cycle.is_broken |= last.seq != at.seq
            && is_party
            && cycle.scope == *scope
            && (is_alone || last.writer != at.writer);
    }

    fn finding(&self, in_requests: bool) -> Option<Finding> {
        let cycle = self.cycle.as_ref()?;
        let writers = &cycle.tally.writers;
        let by_hand = writers.iter().all(|writer| writer.kind() == Tool::Az);
        let is_loop = cycle.returns >= if by_hand { RETURNS_BY_HAND } else { RETURNS }
            || cycle.reverts.iter().any(|(_, reverts)| *reverts >= REVERTS);
        let (cause, how) = match writers.len() {
            _ if in_requests => (Cause::Alternates, "in the requests, and Azure ignores it"),
            2.. => (Cause::AnotherWriter, "as writers undo each other's work"),
            _ if cycle.has_outside_change => {
                (Cause::OutsideChange, "against changes made outside the proxy")
            }
            _ => (Cause::Alternates, "in one writer's writes"),
        };
        let title = format!("a field went back and forth {} times {how}", cycle.tally.count);
        let mut finding = Finding::new(
            Rule::FlipFlop,
            if is_loop { Severity::Error } else { Severity::Note },
            title,
            &cycle.tally,
        );
        finding.active = !cycle.is_broken;
        finding.period_seconds = cycle.tally.period(2).map(|period| period.as_secs_f64());
        // The writer that keeps undoing comes first, as the fix is written for it.
        let insists = |writer: &Writer| {
            cycle.reverts.iter().find(|(party, _)| **party == *writer).map(|(_, reverts)| *reverts)
        };
        finding
            .writers
            .sort_by_key(|writer| (writer.kind() == Tool::Az, std::cmp::Reverse(insists(writer))));

        let ours =
            self.turns.iter().rposition(|(at, _)| at.writer.as_deref() == finding.writers.first());
        let sent = ours.and_then(|ours| self.turns[ours].1.clone());
        let other = self.turns.iter().rev().map(|(_, value)| value).find(|value| **value != sent);
        let mut suspect = Suspect::new(&self.path, cause, sent.clone(), other.cloned().flatten());
        let turns = self.turns.iter().filter(|(at, _)| cycle.tally.evidence.contains(&at.seq));
        suspect.turns = turns
            .map(|(at, value)| Turn {
                seq: at.seq,
                writer: at.writer.as_deref().cloned(),
                value: value.clone(),
            })
            .collect();
        finding.suspects.push(suspect);
        Some(finding)
    }
}

impl Cycle {
    /// The change that the first return undoes is part of the pattern.
    fn after(undone: &Moment) -> Box<Self> {
        let mut tally = Tally::default();
        tally.add(undone);
        let has_outside_change = undone.writer.is_none();
        Box::new(Self {
            tally,
            returns: 0,
            reverts: Vec::new(),
            scope: Path::default(),
            has_outside_change,
            is_broken: false,
        })
    }

    fn count_return(&mut self, writer: &Arc<Writer>, undoes_another: bool, scope: &Path) {
        (self.returns, self.is_broken) = (self.returns.saturating_add(1), false);
        self.scope.clone_from(scope);
        let has_room = self.reverts.len() < MOST_VALUES;
        match self.reverts.iter_mut().find(|(party, _)| party == writer) {
            Some((_, reverts)) => *reverts = reverts.saturating_add(undoes_another.into()),
            None if has_room => self.reverts.push((Arc::clone(writer), undoes_another.into())),
            None => {}
        }
    }
}
