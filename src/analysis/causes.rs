//! Relates the findings of one timeline, so that one cause gives one error.

use super::{Finding, Rule, Severity, worst_first};

pub(super) fn relate(findings: &mut Vec<Finding>) {
    merge_flip_flops(findings);
    // Each turn of a flip-flop that Azure ignores is also a write that changed nothing.
    let turns: Vec<u64> = findings
        .iter()
        .filter(|f| f.rule == Rule::FlipFlop && f.severity == Severity::Error)
        .flat_map(|f| f.evidence.clone())
        .collect();
    findings
        .retain(|f| f.rule != Rule::WriteLoop || f.count > 1 || !turns.contains(&f.evidence[0]));
    name(findings);

    for at in 0..findings.len() {
        let finding = &findings[at];
        // After a gap in the log the same loop is found anew.
        let goes_on_in = |later: &Finding| {
            later.first > finding.last
                && later.severity >= finding.severity
                && (later.rule, &later.child) == (finding.rule, &finding.child)
                && later.writers == finding.writers
                && same_field(later, finding)
        };
        findings[at].active &= !findings.iter().any(goes_on_in);
    }
    // Causes come before their symptoms in this order, so a symptom is never taken for a cause.
    findings.sort_by_key(|finding| (depth(finding), std::cmp::Reverse(finding.severity)));
    for at in 0..findings.len() {
        let (causes, rest) = findings.split_at_mut(at);
        let finding = &mut rest[0];
        let possible = causes
            .iter()
            .filter(|cause| cause.symptom_of.is_none() && cause.severity > Severity::Note);
        let Some(cause) =
            possible.filter(|cause| explains(cause, finding)).min_by(|a, b| worst_first(a, b))
        else {
            continue;
        };
        finding.symptom_of = Some(cause.id.clone());
        finding.active &= cause.active;
        finding.severity = match finding.rule {
            Rule::FieldFlap => Severity::Warning,
            _ => finding.severity.min(Severity::Warning),
        };
    }
}

/// How far a finding is from being a root cause.
fn depth(finding: &Finding) -> u8 {
    match finding.rule {
        Rule::DroppedField if finding.severity == Severity::Error => 0,
        Rule::RejectedLoop => 1,
        Rule::RecreateLoop => 2,
        Rule::FlipFlop => 3,
        Rule::WriteLoop => 4,
        Rule::DroppedField | Rule::IgnoredWrite => 5,
        Rule::FieldFlap => 6,
    }
}

fn explains(cause: &Finding, symptom: &Finding) -> bool {
    let shares_a_write = symptom.evidence.iter().any(|seq| cause.evidence.contains(seq));
    match (cause.rule, symptom.rule) {
        (Rule::WriteLoop | Rule::FlipFlop | Rule::RecreateLoop, Rule::FieldFlap) => {
            cause.first <= symptom.last && symptom.first <= cause.last
        }
        _ if cause.severity < symptom.severity || cause.rule == symptom.rule => false,
        (Rule::DroppedField, Rule::RejectedLoop) | (Rule::RejectedLoop, Rule::RecreateLoop) => {
            shares_a_write
        }
        (Rule::WriteLoop, Rule::IgnoredWrite | Rule::DroppedField) => same_field(cause, symptom),
        (Rule::DroppedField | Rule::FlipFlop | Rule::RecreateLoop, _) => {
            shares_a_write && same_field(cause, symptom)
        }
        _ => false,
    }
}

fn same_field(a: &Finding, b: &Finding) -> bool {
    match (a.suspects.first(), b.suspects.first()) {
        (Some(a), Some(b)) => a.keyed_path().overlaps(&b.keyed_path()),
        (a, b) => a.is_none() && b.is_none(),
    }
}

/// Fields that the same writes move back and forth are one finding.
fn merge_flip_flops(findings: &mut Vec<Finding>) {
    let mut flips: Vec<_> =
        findings.extract_if(.., |finding| finding.rule == Rule::FlipFlop).collect();
    // The best field to name is the one that moved most often and, of those, the least nested.
    flips.sort_by_cached_key(|f| {
        (std::cmp::Reverse((f.severity, f.count)), f.suspects[0].keyed_path().0.len())
    });
    let first = findings.len();
    for flip in flips {
        let shared = |group: &Finding| {
            flip.evidence.iter().filter(|seq| group.evidence.contains(seq)).count()
        };
        match findings[first..].iter_mut().find(|group| 2 * shared(group) > flip.evidence.len()) {
            Some(group) => {
                group.active |= flip.active && flip.severity == group.severity;
                group.suspects.extend(flip.suspects);
                group.suspects.truncate(20);
            }
            None => findings.push(flip),
        }
    }
}

/// A finding is named after its rule and the first exchange that shows it.
fn name(findings: &mut [Finding]) {
    for at in 0..findings.len() {
        let plain =
            format!("{}-{}", findings[at].rule, findings[at].evidence.first().unwrap_or(&0));
        let is_taken = findings[..at].iter().any(|other| other.id == plain);
        findings[at].id = if is_taken { format!("{plain}-{at}") } else { plain };
    }
}
