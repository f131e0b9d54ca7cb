//! The user's `[[ignore]]` tables.

use serde::Deserialize;

use super::{Finding, Rule};
use crate::arm::ResourceQuery;
use crate::json::Path;

/// Hides the findings that meet every condition that it has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    rule: Option<Rule>,
    resource: Option<ResourceQuery>,
    path: Option<Path>,
    writer: Option<String>,
}

impl Ignore {
    pub fn has_condition(&self) -> bool {
        self.rule.is_some()
            || self.resource.is_some()
            || self.path.is_some()
            || self.writer.is_some()
    }

    fn hides(&self, finding: &Finding) -> bool {
        let names_suspect = |path: &Path| {
            finding.suspects.first().is_some_and(|first| path.occurs_in(&first.keyed_path()))
        };
        self.rule.is_none_or(|rule| rule == finding.rule)
            && self.resource.as_ref().is_none_or(|query| finding.concerns(query))
            && self.path.as_ref().is_none_or(names_suspect)
            && self
                .writer
                .as_ref()
                .is_none_or(|query| finding.writers.iter().any(|w| w.matches(query)))
    }

    /// Removes the hidden findings and their symptoms, and says how many that was.
    pub fn apply(ignores: &[Self], findings: &mut Vec<Finding>) -> usize {
        let hidden =
            findings.iter().filter(|finding| ignores.iter().any(|ignore| ignore.hides(finding)));
        let hidden: foldhash::HashSet<String> = hidden.map(|finding| finding.id.clone()).collect();
        let before = findings.len();
        findings.retain(|f| {
            !hidden.contains(&f.id) && f.symptom_of.as_ref().is_none_or(|id| !hidden.contains(id))
        });
        before - findings.len()
    }
}
