//! Makes one finding for the changes of an address that have the same verdict and the same cause.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use indexmap::{IndexMap, IndexSet};

use super::context::{ChangeHistory, Proof};
use crate::analysis::finding::{Definition, Finding, RuleName};
use crate::analysis::rules::refusal;
use crate::analysis::timeline::{PlanChange, ResourcePlan};

pub(super) fn of(plan: &ResourcePlan, histories: &[ChangeHistory]) -> Vec<Finding> {
    let mut groups = IndexMap::<_, Vec<(&PlanChange, &Proof)>>::new();
    for (change, history) in plan.changes.iter().zip(histories) {
        if let Some(proof) = &history.proof {
            let cause = history.cause().filter(|_| proof.error.is_none());
            let key = (proof.verdict, proof.severity, cause, &proof.other);
            groups.entry(key).or_default().push((change, proof));
        }
    }
    groups.values().map(|group| finding(plan, group)).collect()
}

fn finding(plan: &ResourcePlan, group: &[(&PlanChange, &Proof)]) -> Finding {
    let resource = &plan.resource;
    let mount = &plan.mount;
    let proofs = || group.iter().map(|(_, proof)| *proof);
    // The change that has come back most often stands for all.
    let oldest = proofs().rev().max_by_key(|proof| proof.tally.count).unwrap_or(group[0].1);
    let mut finding = oldest.tally.finding(oldest.severity, oldest.title.to_owned());
    finding.rule = RuleName::PerpetualDiff;
    finding.child = (!mount.base.is_root()).then(|| mount.target.to_string());
    if oldest.tally.count == 0 {
        finding.count = 1;
        finding.first = plan.at.time;
    }
    if finding.evidence.is_empty() {
        // One plan is the evidence for many resources.
        let address = FixedState::default().hash_one(&resource.address) as u32;
        finding.id = format!("{}-{}-{address:08x}", finding.rule, plan.at.seq);
        finding.evidence.push(plan.at.seq);
    }
    // Advice is in the terms of the first writer, which must be the client that plans.
    finding.writers.sort_by_key(|writer| writer.tool != resource.tool);
    if finding.writers.first().is_none_or(|writer| writer.tool != resource.tool) {
        finding.writers.splice(..0, plan.at.writer.as_deref().cloned());
    }
    finding.last = finding.last.max(plan.at.time);
    finding.is_about_configuration = resource.object.is_none();

    for suspect in proofs().flat_map(|proof| &proof.suspects) {
        let is_known = finding
            .suspects
            .iter()
            .any(|it| it.path == suspect.path && it.planned == suspect.planned);
        if !is_known {
            finding.suspects.push(suspect.clone());
        }
    }
    finding.suspects.sort_by_key(|suspect| !suspect.likely);
    if let Some(error) = &oldest.error {
        refusal::quote(error, &mut finding);
    }
    let notes: IndexSet<_> = proofs().filter_map(|proof| proof.note).collect();
    finding.notes.extend(notes.into_iter().map(str::to_owned));

    let named = group.iter().filter(|(change, _)| !change.is_whole());
    let names: IndexSet<_> =
        named.map(|(it, _)| it.attribute.name(resource.object.is_some())).collect();
    let background = &mut finding.background;
    background.other.clone_from(&oldest.other);
    background.api_version = resource.object.as_ref().map(|it| it.api_version.clone());
    background.clean_siblings.clone_from(&resource.clean_siblings);
    let definition =
        Definition { attributes: names.into_iter().collect(), ..Definition::of(resource) };
    Finding { client: Some(definition), ..finding }
}
