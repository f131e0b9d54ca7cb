//! Names and relates the findings of one resource, so that one cause gives one error.

use std::cmp::Reverse;

use crate::analysis::finding::{Ending, Finding, RuleName, Severity, worst_first};
use crate::analysis::rules::{Per, explains, share_a_field};
use crate::analysis::timeline::{PlanChange, ResourcePlan};

const MOST_SUSPECTS: usize = 64;

/// A later plan says what the client writes for, where the traffic could only suggest it.
pub(super) fn overrule(finding: &mut Finding, plan: &ResourcePlan) {
    let is_loop = matches!(finding.rule, RuleName::WriteLoop | RuleName::RecreateLoop);
    let is_later = finding.evidence.iter().all(|seq| *seq <= plan.at.seq);
    if !is_loop || !is_later || !finding.active || plan.changes.iter().all(PlanChange::is_whole) {
        return;
    }
    let joins = || plan.changes.iter().filter_map(|change| change.join.as_ref());
    let was_sure = finding.culprit().is_some();
    finding.suspects.retain(|it| joins().any(|join| join.path.overlaps(&it.keyed_path())));
    if finding.suspects.is_empty() && was_sure && joins().count() == plan.changes.len() {
        finding.end(Ending::MovedOn);
    }
    if finding.culprit().is_none() {
        let is_of_object = plan.resource.object.is_some();
        let names: Vec<_> = plan.changes.iter().map(|it| it.attribute.name(is_of_object)).collect();
        finding.notes = vec![format!("the client's plan changes {}", names.join(", "))];
    }
}

pub(super) fn relate(findings: &mut Vec<Finding>) {
    name(findings);
    merge_fields(findings);
    // A write that is part of an error needs no note of its own.
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    let cited: Vec<u64> = errors.flat_map(|finding| finding.evidence.clone()).collect();
    findings.retain(|it| {
        it.severity > Severity::Note
            || it.evidence.len() > 1
            || it.rule.about().runs_per == Per::Address
            || !cited.contains(&it.evidence[0])
    });
    for at in 0..findings.len() {
        let finding = &findings[at];
        // After a gap in the log the same loop is found anew.
        let goes_on_in = |later: &Finding| {
            later.first > finding.last
                && later.severity >= finding.severity
                && (&later.rule, &later.child) == (&finding.rule, &finding.child)
                && later.writers == finding.writers
                && share_a_field(later, finding)
        };
        if finding.active
            && finding.rule.about().runs_per != Per::Address
            && findings.iter().any(goes_on_in)
        {
            findings[at].end(Ending::Continued);
        }
    }
    file_symptoms(findings);
}

/// A finding is named after its rule and its first exchange. Fields that began to move in one write
/// are told apart by when each first came back, which never changes as they go on.
fn name(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|finding| {
        let path = finding.suspects.first().map(|suspect| suspect.path.clone());
        (finding.evidence.get(1).copied(), finding.evidence[0], finding.rule.as_str(), path)
    });
    let mut taken = foldhash::HashMap::<String, usize>::default();
    for finding in findings {
        let plain = match finding.id.is_empty() {
            true => format!("{}-{}", finding.rule, finding.evidence[0]),
            false => std::mem::take(&mut finding.id),
        };
        let count = taken.entry(plain.clone()).and_modify(|count| *count += 1).or_insert(1);
        finding.id = if *count == 1 { plain } else { format!("{plain}-{count}") };
    }
}

/// Fields that the same writes move are one finding, with the id of the one that was found first.
fn merge_fields(findings: &mut Vec<Finding>) {
    let single = findings.extract_if(.., |finding| finding.rule.about().runs_per == Per::Field);
    let mut single: Vec<_> = single.enumerate().collect();
    // The best field to name moved most often. Of those, it is a setting and the least nested.
    single.sort_by_cached_key(|(_, it)| {
        let path = it.suspects.first().map(|suspect| suspect.keyed_path()).unwrap_or_default();
        let is_tag = path.0.first().is_some_and(|step| step.as_key() == Some("tags"));
        (
            Reverse((it.severity, it.culprit().is_some(), it.count)),
            is_tag,
            path.0.len(),
            path.to_string(),
        )
    });
    let mut groups: Vec<(usize, Finding)> = Vec::new();
    for (age, mut field) in single {
        let is_with = |(_, group): &&mut (usize, Finding)| {
            let shared = field.evidence.iter().filter(|seq| group.evidence.contains(seq)).count();
            group.rule == field.rule && 2 * shared > field.evidence.len()
        };
        let Some((oldest, group)) = groups.iter_mut().find(is_with) else {
            groups.push((age, field));
            continue;
        };
        // A field with an older story of its own joins this one, and does not rename it.
        if age < *oldest && group.evidence.contains(&field.evidence[0]) {
            *oldest = age;
            group.id = field.id;
        }
        let is_peer = field.severity == group.severity;
        if field.active && is_peer {
            group.active = true;
            group.ended = None;
        }
        for suspect in &mut field.suspects {
            suspect.likely &= is_peer;
        }
        group.suspects.extend(field.suspects);
        group.suspects.truncate(MOST_SUSPECTS);
    }
    findings.extend(groups.into_iter().map(|(_, group)| group));
}

fn file_symptoms(findings: &mut [Finding]) {
    let cause_of = |symptom: &Finding| {
        let is_cause = |cause: &Finding| {
            // A loop that goes on stands for itself once what led to it is over.
            let outlasts = symptom.active && !cause.active && symptom.severity == Severity::Error;
            cause.severity > Severity::Note && !outlasts && explains(cause, symptom)
        };
        let causes = (0..findings.len()).filter(|&at| is_cause(&findings[at]));
        causes.min_by(|&a, &b| worst_first(&findings[a], &findings[b]))
    };
    let causes: Vec<_> = findings.iter().map(cause_of).collect();
    // The traffic may go on for longer than the controller's log does.
    for (symptom, cause) in causes.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?))) {
        let Finding { ended, last, .. } = findings[symptom];
        let cause = &mut findings[cause];
        if ended == Some(Ending::Reconciled)
            && cause.rule == RuleName::PerpetualDiff
            && cause.last <= last
        {
            cause.end(Ending::Reconciled);
        }
    }
    for at in 0..findings.len() {
        // A cause may be a symptom itself. If causes go round in a circle, each stands alone.
        let chain = std::iter::successors(causes[at], |&cause| causes[cause]);
        let Some(root) = chain.take(RuleName::all().count()).find(|&cause| causes[cause].is_none())
        else {
            continue;
        };
        let id = findings[root].id.clone();
        let ended = findings[root].ended;
        let symptom = &mut findings[at];
        symptom.symptom_of = Some(id);
        if let Some(why) = ended {
            symptom.end(why);
        }
        // Whatever it would be alone, it is now worth a mention, and no more.
        symptom.severity = Severity::Warning;
    }
}
