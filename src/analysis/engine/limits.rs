//! Forgets resources to stay within the limits, and keeps what was found in them.

use std::num::NonZeroUsize;

use super::Analyzer;
use crate::analysis::finding::{Finding, Severity, worst_first};
use crate::analysis::weight::Weigh;
use crate::arm::ResourceId;

/// Past either limit, the resource that has been quiet longest is forgotten. The weight leaves room
/// within 1 GiB for the history, the findings and the allocator.
pub(super) const MAX_RESOURCES: NonZeroUsize = NonZeroUsize::new(20_000).expect("not zero");
const MAX_WEIGHT: usize = 512 << 20;
/// A resource that is heavier is forgotten at once, before it can push out all the others.
pub(super) const HEAVIEST_RESOURCE: usize = MAX_WEIGHT / 2;

/// The findings that are drawn at one time lose their long values past this weight, and so do those
/// of forgotten resources. It is room for thousands of ordinary ones.
pub(super) const ROOM_FOR_FINDINGS: usize = 32 << 20;
/// Past this, the least severe of those that are kept make way.
const MAX_FORGOTTEN_WEIGHT: usize = 3 * ROOM_FOR_FINDINGS;

/// The warnings and errors of forgotten resources.
#[derive(Default)]
pub(super) struct ForgottenFindings {
    pub findings: Vec<Finding>,
    weight: usize,
}

impl ForgottenFindings {
    /// Gives how many findings had to make way.
    fn keep(&mut self, mut finding: Finding) -> usize {
        finding.fit_into(&mut ROOM_FOR_FINDINGS.saturating_sub(self.weight));
        self.weight += size_of::<Finding>() + finding.weight();
        self.findings.push(finding);
        let before = self.findings.len();
        if self.weight > MAX_FORGOTTEN_WEIGHT {
            self.findings.sort_by(worst_first);
            while self.weight > MAX_FORGOTTEN_WEIGHT - ROOM_FOR_FINDINGS / 4
                && let Some(least) = self.findings.pop()
            {
                self.weight = self.weight.saturating_sub(size_of::<Finding>() + least.weight());
            }
        }
        before - self.findings.len()
    }
}

impl Analyzer {
    pub(super) fn stay_within_limits(&mut self) {
        while (self.resources.len() > MAX_RESOURCES.get() || self.weight > MAX_WEIGHT)
            && let Some((_, quietest)) = self.resources.peek_lru()
        {
            self.forget(&quietest.timeline.id.clone());
        }
    }

    pub(super) fn forget(&mut self, id: &ResourceId) {
        let Some(tracked) = self.remove(id.key()) else { return };
        if let Some(mut observations) = self.observations.take() {
            observations.extend(self.pending_observations(&tracked));
            self.observations = Some(observations);
        }
        let mut totals = self.totals.clone();
        let findings = self.findings_of(&tracked, &mut totals);
        for finding in findings.into_iter().filter(|it| it.severity > Severity::Note) {
            totals.forgotten_findings += self.forgotten.keep(finding) as u64;
        }
        totals.forgotten_resources += 1;
        self.totals = totals;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::arm::Writer;
    use crate::json::Doc;
    use crate::record::Entry;

    const MEGABYTE: usize = 1 << 20;

    fn large(letter: &str) -> Option<Doc> {
        Doc::from_value(&json!({"properties": {"text": letter.repeat(MEGABYTE)}}))
    }

    fn put(seq: usize, path: &str, sent: &Option<Doc>, held: &Option<Doc>) -> Entry {
        let mut entry = Entry {
            seq: seq as u64,
            time: Timestamp::from_second(seq as i64).unwrap(),
            method: "PUT".into(),
            url: format!("https://management.azure.com/subscriptions/s/providers/{path}"),
            status: Some(200),
            writer: Some(Writer::identify("terraform-provider-azapi/v2.0.1", "")),
            ..Entry::default()
        };
        entry.request.body = sent.clone();
        entry.response.body = held.clone();
        entry
    }

    #[test]
    fn many_large_resources_are_forgotten_by_weight() {
        let mut analyzer = Analyzer::default();
        let sent = large("a");
        let held = large("b");
        for seq in 0..600 {
            analyzer.push(&put(seq, &format!("A.B/things/t{}", seq / 2), &sent, &held));
        }
        let weight: usize = analyzer.resources.iter().map(|(_, tracked)| tracked.weight()).sum();
        assert!((MAX_WEIGHT * 9 / 10..=MAX_WEIGHT).contains(&weight), "{weight}");
        assert!(analyzer.totals.forgotten_resources > 0);
    }

    #[test]
    fn a_resource_that_grows_too_heavy_goes_before_the_others() {
        let mut analyzer = Analyzer::default();
        let small = Doc::from_value(&json!({}));
        analyzer.push(&put(0, "A.B/things/idle", &small, &small));
        let body = Doc::from_value(&json!({"properties": {"text": "a".repeat(4 * MEGABYTE)}}));
        for seq in 1..60 {
            let pool = format!("Microsoft.ContainerService/managedClusters/c/agentPools/p{seq}");
            analyzer.push(&put(seq, &pool, &body, &body));
        }
        assert_eq!(analyzer.totals.forgotten_resources, 1);
        assert!(analyzer.resources().iter().any(|resource| resource.id.ends_with("idle")));
    }

    #[test]
    fn findings_past_their_room_lose_long_values_and_say_so() {
        let mut analyzer = Analyzer::default();
        let sent = large("a");
        let held = large("b");
        for seq in 0..80 {
            analyzer.push(&put(seq, &format!("A.B/things/t{}", seq / 4), &sent, &held));
        }
        let findings = analyzer.final_analysis().findings;
        let (cut, whole): (Vec<_>, Vec<_>) =
            findings.iter().partition(|it| it.background.is_abridged);
        assert!(findings.len() == 20 && !whole.is_empty() && !cut.is_empty());
        assert!(findings.weight() < ROOM_FOR_FINDINGS + MEGABYTE);
        for finding in cut {
            let held = finding.suspects[0].held.as_ref().and_then(|it| it.as_str()).unwrap();
            assert!(held.starts_with("(cut from 1048578 bytes) bbb"), "{held}");
            assert_eq!(finding.fix.as_ref().and_then(|fix| fix.snippet.as_ref()), None);
        }
    }

    #[test]
    fn the_least_severe_orphans_make_way_and_are_counted() {
        let finding = |severity| Finding {
            severity,
            active: true,
            notes: vec!["n".repeat(MEGABYTE)],
            ..Finding::default()
        };
        let mut forgotten = ForgottenFindings::default();
        let severities = [Severity::Warning; 99].into_iter().chain([Severity::Error]);
        let dropped: usize =
            severities.cycle().take(300).map(|it| forgotten.keep(finding(it))).sum();
        assert!(forgotten.findings.weight() <= MAX_FORGOTTEN_WEIGHT);
        assert_eq!(dropped + forgotten.findings.len(), 300);
        assert_eq!(
            forgotten.findings.iter().filter(|it| it.severity == Severity::Error).count(),
            3
        );
    }
}
