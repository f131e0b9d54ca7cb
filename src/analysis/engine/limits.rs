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
const MAX_ORPHANS_WEIGHT: usize = 3 * ROOM_FOR_FINDINGS;

/// The warnings and errors of forgotten resources.
#[derive(Default)]
pub(super) struct Orphans {
    pub findings: Vec<Finding>,
    weight: usize,
}

impl Orphans {
    /// Gives how many findings had to make way.
    fn keep(&mut self, mut finding: Finding) -> usize {
        finding.fit_into(&mut ROOM_FOR_FINDINGS.saturating_sub(self.weight));
        self.weight += size_of::<Finding>() + finding.weight();
        self.findings.push(finding);
        let before = self.findings.len();
        if self.weight > MAX_ORPHANS_WEIGHT {
            self.findings.sort_by(worst_first);
            while self.weight > MAX_ORPHANS_WEIGHT - ROOM_FOR_FINDINGS / 4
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
        while (self.subjects.len() > MAX_RESOURCES.get() || self.weight > MAX_WEIGHT)
            && let Some((_, quietest)) = self.subjects.peek_lru()
        {
            self.forget(&quietest.timeline.id.clone());
        }
    }

    pub(super) fn forget(&mut self, id: &ResourceId) {
        let Some(subject) = self.remove(id.key()) else { return };
        let mut totals = self.totals.clone();
        let findings = self.findings_of(&subject, &mut totals);
        for finding in findings.into_iter().filter(|it| it.severity > Severity::Note) {
            totals.forgotten_findings += self.orphans.keep(finding) as u64;
        }
        totals.forgotten_resources += 1;
        self.totals = totals;
    }
}
