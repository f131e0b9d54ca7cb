//! `perpetual-diff`: the client still plans a change that it has already applied, or one that will
//! not last. It follows each address from plan to plan, and gives each of its changes a verdict.

mod by_field;
mod causes;
mod context;
mod findings;
mod verdicts;

use std::sync::Arc;

use super::{About, Context, Per};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::finding::{Cause, ChangeVerdict, Ending, Finding, Severity};
use crate::analysis::timeline::{Event, Mount, Outcome, PlanChange, ResourcePlan, State};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::json::{Path, PathSet};
use crate::record::{Action, Attribute, Stage};
use context::{ChangeHistory, PlanContext, Proof};

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/perpetual-diff.md"),
    runs_per: Per::Address,
    outlives_deletion: true,
    start: None,
};

const MOST_ADDRESSES: usize = 512;
const MOST_DRIFTS: usize = 128;

/// The addresses that plans have had on one timeline, latest last.
#[derive(Clone, Default)]
pub(in crate::analysis) struct PerpetualDiff(Vec<Address>);

#[derive(Clone)]
struct Address {
    /// From the latest plan.
    plan: Arc<ResourcePlan>,
    /// One for each of its changes.
    histories: Vec<ChangeHistory>,
    drifts: Vec<Drift>,
    findings: Vec<Finding>,
    /// The resource was deleted after that plan, and has not been written to since.
    is_deleted: bool,
}

/// An attribute that has been changed from outside.
#[derive(Clone)]
struct Drift {
    attribute: Path,
    /// The first plan that showed it.
    since: u64,
    /// An apply has come since, with the configuration as it was.
    is_put_back: bool,
}

impl PerpetualDiff {
    /// What the latest plan said of each, latest first.
    pub fn plans(&self) -> impl Iterator<Item = &ResourcePlan> {
        self.0.iter().rev().map(|address| &*address.plan)
    }

    /// Judges a plan's changes, and gives the errors that it ends. `recreated_by` is the last write
    /// that is known to have created the resource again from the same body.
    pub fn take_plan(
        &mut self,
        plan: &Arc<ResourcePlan>,
        recreated_by: Option<u64>,
        cx: &Context,
    ) -> Vec<Finding> {
        let is_same = |it: &Address| it.plan.resource.address == plan.resource.address;
        let index = self.0.iter().position(is_same);
        let index = index.or_else(|| self.0.iter().rposition(|it| plan.succeeds(&it.plan)));
        let earlier = index.map(|at| self.0.remove(at));
        let mut address = Address::following(earlier.as_ref(), plan);

        let is_any_gone = earlier.iter().flat_map(|it| &it.plan.changes).any(|earlier| {
            !plan.changes.iter().any(|it| is_same_change(&it.attribute, &earlier.attribute))
        });
        let context = PlanContext::new(plan, cx, recreated_by, is_any_gone);
        verdicts::give_verdicts(&context, &mut address.histories, &address.drifts);
        address.remember_drift();
        address.findings = findings::of(plan, &address.histories);

        let why = if plan.is_clean() { Ending::CleanPlan } else { Ending::MovedOn };
        let mut ended = earlier.map(|it| it.findings).unwrap_or_default();
        ended.retain(|it| it.severity == Severity::Error && !address.goes_on(it));
        for finding in &mut ended {
            finding.end(why);
        }
        if self.0.len() == MOST_ADDRESSES {
            let idle = self.0.iter().position(|it| it.findings.is_empty());
            self.0.remove(idle.unwrap_or(0));
        }
        self.0.push(address);
        ended
    }

    fn get(&self, address: &str) -> Option<&Address> {
        self.0.iter().rfind(|it| it.plan.resource.address == address)
    }

    /// Each change of an address in its latest plan, with its verdict and its cause.
    pub fn verdicts(
        &self,
        address: &str,
    ) -> impl Iterator<Item = (&PlanChange, ChangeVerdict, Option<Cause>)> {
        let judged =
            self.get(address).into_iter().flat_map(|it| it.plan.changes.iter().zip(&it.histories));
        judged.map(|(change, history)| (change, history.verdict(), history.cause()))
    }

    /// Whether the last apply may have tried a change that passes for new, as its body is missing.
    pub fn is_unclear(&self, address: &str) -> bool {
        self.get(address).is_some_and(|it| it.histories.iter().any(|history| history.is_unclear))
    }

    /// Warns of the new changes for which `came_back_on` gives another address.
    pub fn forewarn(
        &mut self,
        address: &str,
        came_back_on: &dyn Fn(&Attribute) -> Option<(String, Cause)>,
    ) {
        let Some(it) = self.0.iter_mut().rfind(|it| it.plan.resource.address == address) else {
            return;
        };
        for (change, history) in it.plan.changes.iter().zip(&mut it.histories) {
            if history.proof.is_none() && !change.is_incidental {
                let other = came_back_on(&change.attribute);
                history.proof =
                    other.map(|(other, cause)| verdicts::as_elsewhere(change, &other, cause));
            }
        }
        it.findings = findings::of(&it.plan, &it.histories);
    }

    /// Ends what traffic shows to be over, without another plan.
    pub fn observe(&mut self, event: &Event) {
        for address in &mut self.0 {
            let mount = &address.plan.mount;
            match event {
                Event::TornDown => address.is_deleted = true,
                Event::Gone { base, held, .. } if base.covers(&mount.base) => {
                    address.is_deleted |= !matches!(held, State::Absent)
                }
                Event::Write(write) if *write.target() == mount.target => {
                    address.is_deleted = false
                }
                _ => {}
            }
            if let Some((_, changes)) = event.changes() {
                address.end_where_changed(changes);
            }
        }
        if let Event::Write(write) = event
            && write.outcome == Outcome::Accepted
        {
            self.outdate(&write.writer.tool, |it| {
                it.contains(write.target()) || it == write.target()
            });
        }
    }

    /// What is not proved is about the next apply. After that, only another plan can say more.
    pub fn outdate(&mut self, tool: &str, is_written: impl Fn(&ResourceId) -> bool) {
        for Address { plan, findings, .. } in &mut self.0 {
            if plan.resource.tool == tool && is_written(&plan.mount.target) {
                findings.retain(|finding| finding.severity == Severity::Error);
            }
        }
    }

    /// Keeps only the addresses that have an error.
    pub fn keep_errors(&mut self) {
        self.0.retain(|it| it.findings.iter().any(|finding| finding.severity == Severity::Error));
    }

    /// `is_being_written` says whether a write to a resource may still be running.
    pub fn findings(&self, is_being_written: impl Fn(&ResourceId) -> bool) -> Vec<Finding> {
        let mut all = Vec::new();
        for Address { plan, findings, is_deleted, .. } in &self.0 {
            let is_gone = *is_deleted && !is_being_written(&plan.mount.target);
            for finding in findings.iter().filter(|it| !is_gone || it.severity == Severity::Error) {
                let mut finding = finding.clone();
                if is_gone {
                    finding.end(Ending::Deleted);
                }
                all.push(finding);
            }
        }
        all
    }

    /// Takes over those of a child, which now stands at `mount`.
    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        for mut address in child.0 {
            Arc::make_mut(&mut address.plan).mount = mount.clone();
            for finding in &mut address.findings {
                finding.remount(mount);
            }
            let proofs = address.histories.iter_mut().flat_map(|history| &mut history.proof);
            for it in proofs.flat_map(|proof| &mut proof.suspects) {
                it.remount(mount);
            }
            self.0.push(address);
        }
    }
}

/// What the client has read may move, as a value that Azure keeps renewing does.
fn is_same_change(a: &Attribute, b: &Attribute) -> bool {
    a.path == b.path && a.unknown == b.unknown && (a.unknown || a.asks_the_same_as(b))
}

impl Address {
    /// With what earlier plans say of each change, and no findings yet.
    fn following(earlier: Option<&Self>, plan: &Arc<ResourcePlan>) -> Self {
        let history_of = |change: &PlanChange| {
            let is_same = |(then, history): &(&PlanChange, &ChangeHistory)| {
                let then = &then.attribute;
                let now = &change.attribute;
                let is_whole_again =
                    || earlier.is_some_and(|it| it.plan.resource.action == plan.resource.action);
                match history.cause() {
                    Some(Cause::Unstable) => then.path == now.path,
                    _ => is_same_change(then, now) && (!change.is_whole() || is_whole_again()),
                }
            };
            let same =
                earlier.and_then(|it| it.plan.changes.iter().zip(&it.histories).find(is_same));
            let mut history =
                same.map(|(_, history)| history.clone()).unwrap_or_else(|| ChangeHistory {
                    since: plan.at.seq,
                    absent_from: earlier.map(|it| it.plan.at.seq),
                    ..ChangeHistory::default()
                });
            history.awaits_second_plan |= plan.stage == Some(Stage::BeforeApply);
            history
        };
        let mut drifts = earlier.map(|it| it.drifts.clone()).unwrap_or_default();
        drifts.retain_mut(|drift| {
            let is_written = plan.last_write.as_ref().is_some_and(|at| at.seq > drift.since);
            drift.is_put_back |= is_written || plan.resource.applied.is_some();
            // If it is gone with no apply, the user has adopted it, or its author has taken it back.
            drift.is_put_back || plan.changes.iter().any(|it| it.attribute.path == drift.attribute)
        });
        let histories = plan.changes.iter().map(history_of).collect();
        Self { plan: Arc::clone(plan), histories, drifts, findings: Vec::new(), is_deleted: false }
    }

    fn remember_drift(&mut self) {
        for (change, history) in self.plan.changes.iter().zip(&self.histories) {
            let is_drift =
                |it: &Proof| it.verdict == ChangeVerdict::Drift && it.severity > Severity::Note;
            let attribute = &change.attribute.path;
            if history.proof.as_ref().is_some_and(is_drift)
                && self.drifts.len() < MOST_DRIFTS
                && self.drifts.iter().all(|known| known.attribute != *attribute)
            {
                let since = self.plan.at.seq;
                self.drifts.push(Drift { attribute: attribute.clone(), since, is_put_back: false });
            }
        }
    }

    /// Whether an error of an earlier plan goes on in one of this plan's.
    fn goes_on(&self, earlier: &Finding) -> bool {
        let attributes =
            |it: &Finding| it.client.clone().map(|it| it.attributes).unwrap_or_default();
        let theirs = attributes(earlier);
        self.findings.iter().filter(|it| it.severity == Severity::Error).any(|finding| {
            let ours = attributes(finding);
            ours == theirs || ours.iter().any(|name| theirs.contains(name))
        })
    }

    fn end_where_changed(&mut self, changes: &[FieldChange]) {
        if self.plan.resource.action == Action::Replace || self.findings.is_empty() {
            return;
        }
        let changed: PathSet = changes.iter().map(|change| &change.path).collect();
        for finding in self.findings.iter_mut().filter(|it| !it.suspects.is_empty()) {
            let mut suspects = finding.suspects.iter();
            if suspects.all(|it| !it.cause.keeps_moving() && changed.overlaps(&it.keyed_path())) {
                finding.end(Ending::Resolved);
            }
        }
    }
}

impl Weigh for PerpetualDiff {
    fn weigh(&self, scale: &mut Scale) {
        for Address { plan, histories, findings, .. } in &self.0 {
            scale
                .allocation(size_of::<Address>() + size_of_val(&histories[..]))
                .add(plan)
                .add(findings);
            scale.all(
                histories.iter().flat_map(|history| &history.proof).map(|proof| &proof.suspects),
            );
        }
    }
}
