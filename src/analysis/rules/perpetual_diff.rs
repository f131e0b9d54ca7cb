//! `perpetual-diff`: the client still plans a change that it has already applied.

mod by_field;
mod by_write;
mod proof;

use jiff::Timestamp;

use super::{
    About, Context, Grain, Rule, Tally, is_flap_during, share_a_field, share_a_write, start,
};
use crate::analysis::changes::FieldChange;
use crate::analysis::finding::{Cause, Definition, Ending, Finding, Severity};
use crate::analysis::timeline::{Event, Intent};
use crate::analysis::weight::{Scale, Weigh};
use crate::json::PathSet;
use crate::record::{Action, Attribute};
use proof::{Inquiry, Proof};

pub(super) static ABOUT: About = About {
    name: "perpetual-diff",
    page: include_str!("../../../docs/rules/perpetual-diff.md"),
    grain: Grain::Address,
    outlives_deletion: true,
    start: start::<PerpetualDiff>,
    // The plan says what the client writes for, where the traffic alone can only suggest it.
    explains: |this, other| {
        let is_repeated = ["write-loop", "recreate-loop"].contains(&&*other.rule);
        let is_named = !this.suspects.is_empty() && share_a_field(this, other);
        this.severity == Severity::Error
            && other.rule != "rejected-loop"
            && (is_flap_during(this, other)
                || is_named
                || is_repeated && share_a_write(this, other))
    },
};

#[derive(Clone, Default)]
struct PerpetualDiff {
    /// The changes of the last plan, and its place in the log.
    standing: Vec<(Attribute, Past)>,
    last_plan: Option<u64>,
    tally: Tally,
    finding: Option<Box<Finding>>,
}

/// What earlier plans say of a change, by their places in the log.
#[derive(Clone, Copy, Default)]
struct Past {
    /// Every plan from this one on has had it.
    since: u64,
    /// The last plan that did not.
    absent_from: Option<u64>,
    /// When the configuration had last been saved at the first plan that had it.
    edited: Option<Timestamp>,
}

impl Rule for PerpetualDiff {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        match event {
            Event::Planned(intent)
                if Some(&intent.resource.address) == cx.focus.address.as_ref() =>
            {
                self.planned(intent, cx)
            }
            _ => self.ending(event).and_then(|why| self.close(why)),
        }
    }

    fn finding(&self, _: &Context) -> Option<Finding> {
        self.finding.as_deref().cloned()
    }
}

impl PerpetualDiff {
    fn planned(&mut self, intent: &Intent, cx: &Context) -> Option<Finding> {
        let past = |attribute: &Attribute| {
            let is_same = |it: &Attribute| {
                (&it.path, &it.before, &it.after)
                    == (&attribute.path, &attribute.before, &attribute.after)
            };
            let known = self.standing.iter().find(|(it, _)| is_same(it));
            known.map_or(
                Past { since: intent.at.seq, absent_from: self.last_plan, edited: intent.edited },
                |it| it.1,
            )
        };
        self.standing =
            intent.joins.iter().map(|it| (it.attribute.clone(), past(&it.attribute))).collect();
        self.last_plan = Some(intent.at.seq);
        if intent.is_clean() {
            return self.close(Ending::CleanPlan);
        }
        // While a write is running, the client may well read what it is replacing.
        if cx.timeline.open_writes() > 0 {
            return None;
        }
        let mut proofs = self.proofs(&Inquiry::new(intent, cx));
        let Some(severity) = proofs.iter().map(|proof| proof.severity).max() else {
            return self.close(Ending::MovedOn);
        };
        proofs.retain(|proof| proof.severity == severity);
        proofs.sort_by_key(|proof| proof.suspect.as_ref().is_none_or(|it| !it.likely));
        let goes_on = severity == Severity::Error
            && self.finding.as_ref().is_some_and(|it| it.severity == severity);
        let ended = if goes_on { None } else { self.close(Ending::MovedOn) };
        self.finding = Some(self.conclude(intent, proofs, cx).into());
        ended
    }

    fn proofs(&self, inquiry: &Inquiry) -> Vec<Proof> {
        let (intent, pasts) = (inquiry.intent, self.standing.iter().map(|(_, past)| *past));
        if intent.resource.action == Action::Create {
            return Vec::from_iter(
                by_field::vanished(inquiry).or_else(|| by_write::vanished(inquiry)),
            );
        }
        let joins = || intent.joins.iter().zip(pasts.clone());
        let direct: Vec<_> =
            joins().map(|(join, past)| by_field::judge(inquiry, join, past)).collect();
        let is_explained = direct.iter().flatten().any(|proof| proof.severity == Severity::Error);
        let best = direct.into_iter().zip(joins()).filter_map(|(direct, (join, past))| {
            direct
                .or_else(|| by_write::contested(inquiry, join))
                .or_else(|| by_write::judge(inquiry, join, past, is_explained))
                .or_else(|| by_field::forecast(inquiry, join))
        });
        best.collect()
    }

    fn conclude(&mut self, intent: &Intent, proofs: Vec<Proof>, cx: &Context) -> Finding {
        let mut writes: Vec<_> = proofs.iter().flat_map(|proof| &proof.write).collect();
        writes.sort_by_key(|at| at.seq);
        for at in writes {
            (!self.tally.evidence.contains(&at.seq)).then(|| self.tally.add(at));
        }
        for at in proofs.iter().flat_map(|proof| &proof.undone_by) {
            (!self.tally.evidence.contains(&at.seq)).then(|| self.tally.cite(at));
        }
        let mut finding = self.tally.finding(proofs[0].severity, proofs[0].title.clone());
        if self.tally.count == 0 {
            (finding.count, finding.first) = (1, intent.at.time);
            finding.evidence.extend(finding.evidence.is_empty().then(|| cx.timeline.last_source()));
        }
        // Advice is in the terms of the first writer, which must be the client that plans.
        finding.writers.sort_by_key(|writer| writer.tool != intent.resource.tool);
        if finding.writers.first().is_none_or(|writer| writer.tool != intent.resource.tool) {
            finding.writers.splice(..0, intent.at.writer.as_deref().cloned());
        }
        finding.last = finding.last.max(intent.at.time);
        finding.is_standing = intent.resource.object.is_none();
        let mut definition = Definition::of(&intent.resource);
        for proof in proofs {
            definition
                .attributes
                .extend(proof.attribute.map(|it| it.name(intent.resource.object.is_some())));
            finding.notes.extend(proof.note.filter(|note| !finding.notes.contains(note)));
            finding.suspects.extend(proof.suspect);
            finding.background.other = finding.background.other.or(proof.other);
        }
        finding.background.api_version =
            intent.resource.object.as_ref().map(|it| it.api_version.clone());
        finding.background.clean_siblings.clone_from(&intent.resource.clean_siblings);
        Finding { client: Some(definition), ..finding }
    }

    /// Why traffic ends the finding without another plan, if it does. Where two owners take turns,
    /// each change is just the next turn.
    fn ending(&self, event: &Event) -> Option<Ending> {
        let finding = self.finding.as_ref()?;
        // What is not yet proved is about the next apply, and only the next plan can say more.
        if let (Event::Write(write), true) = (event, finding.severity < Severity::Error) {
            return (write.writer.tool == finding.writers.first()?.tool).then_some(Ending::MovedOn);
        }
        finding.suspects.first()?;
        let is_contested = |cause| {
            matches!(cause, Cause::AnotherWriter | Cause::OutsideChange | Cause::AnotherAddress)
        };
        let touches_all = |changes: &[FieldChange]| {
            let changed: PathSet = changes.iter().map(|change| &change.path).collect();
            let mut suspects = finding.suspects.iter();
            suspects.all(|it| !is_contested(it.cause) && changed.overlaps(&it.keyed_path()))
        };
        match event {
            _ if event.changes().is_some_and(|(_, changes)| touches_all(changes)) => {
                Some(Ending::Resolved)
            }
            Event::Write(write)
                if finding.writers.contains(&write.writer) && write.outcome.error().is_none() =>
            {
                touches_all(write.edits.as_deref()?).then_some(Ending::MovedOn)
            }
            _ => None,
        }
    }

    /// Only what was proved is worth keeping once it is over.
    fn close(&mut self, why: Ending) -> Option<Finding> {
        self.tally = Tally::default();
        let mut finding = self.finding.take().filter(|it| it.severity == Severity::Error)?;
        finding.end(why);
        Some(*finding)
    }
}

impl Weigh for PerpetualDiff {
    fn weigh(&self, scale: &mut Scale) {
        scale.all(self.standing.iter().map(|(attribute, _)| attribute)).add(&self.finding);
    }
}
