//! Which rule's finding is only a symptom of which other's, so that one cause gives one error.

use crate::analysis::finding::RuleName::*;
use crate::analysis::finding::{Finding, Severity};

pub(in crate::analysis) fn explains(cause: &Finding, symptom: &Finding) -> bool {
    let same_write = || cause.evidence.iter().any(|seq| symptom.evidence.contains(seq));
    let same_field = || share_a_field(cause, symptom);
    let is_as_severe = cause.severity >= symptom.severity;
    let is_error = cause.severity == Severity::Error;
    // A read-only field comes and goes with every write, so any loop explains that.
    let is_during = cause.first <= symptom.last && symptom.first <= cause.last;
    match (cause.rule, symptom.rule) {
        // What a plan proves is nothing else's symptom.
        (_, PerpetualDiff) => false,
        (WriteLoop | FlipFlop | RecreateLoop, FieldFlap) => is_during,
        (WriteLoop, IgnoredWrite | DroppedField) => {
            is_as_severe && symptom.severity < Severity::Error && same_field()
        }
        (FlipFlop, WriteLoop | IgnoredWrite | DroppedField)
        | (RecreateLoop, WriteLoop | FlipFlop | IgnoredWrite | DroppedField) => {
            is_as_severe && same_write() && same_field()
        }
        (RejectedLoop, RecreateLoop) => is_as_severe && same_write(),
        (DroppedField, RejectedLoop) => is_error && same_write(),
        (DroppedField, WriteLoop | RecreateLoop | IgnoredWrite | FieldFlap) => {
            is_error && same_write() && same_field()
        }
        // The plan says what the client writes for, where the traffic alone can only suggest it.
        (PerpetualDiff, FieldFlap) => is_error && is_during,
        (PerpetualDiff, WriteLoop | RecreateLoop) if same_write() => is_error,
        (PerpetualDiff, WriteLoop | RecreateLoop | FlipFlop | IgnoredWrite | DroppedField) => {
            is_error && !cause.suspects.is_empty() && same_field()
        }
        _ => false,
    }
}

pub(in crate::analysis) fn share_a_field(a: &Finding, b: &Finding) -> bool {
    let paths = |finding: &Finding| -> Vec<_> {
        let foremost = finding.suspects.iter().take(finding.culprits().len().max(1));
        foremost.map(|suspect| suspect.keyed_path()).collect()
    };
    let ours = paths(a);
    let theirs = paths(b);
    ours.iter().any(|path| theirs.iter().any(|other| other.overlaps(path)))
        || ours.is_empty() && theirs.is_empty()
}
