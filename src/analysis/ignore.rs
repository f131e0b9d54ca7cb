//! The user's `[[ignore]]` tables.

use serde::Deserialize;

use super::advice;
use super::finding::{Finding, RuleName, Suspect};
use crate::arm::ResourceQuery;
use crate::json::Path;

/// Hides the findings that meet every condition that it has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    rule: Option<RuleName>,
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

    /// Whether the finding meets every condition but the path.
    fn concerns(&self, finding: &Finding) -> bool {
        self.rule.is_none_or(|rule| rule == finding.rule)
            && self.resource.as_ref().is_none_or(|query| finding.concerns(query))
            && self
                .writer
                .as_ref()
                .is_none_or(|query| finding.writers.iter().any(|w| w.matches(query)))
    }

    /// Whether `ignores` hide all of a finding. If they name just some of the fields that it is
    /// sure of, those are taken out of it.
    fn hide(ignores: &[Self], finding: &mut Finding) -> bool {
        let paths: Vec<_> =
            ignores.iter().filter(|it| it.concerns(finding)).map(|it| it.path.as_ref()).collect();
        let is_named = |suspect: &Suspect| {
            paths.iter().flatten().any(|path| path.occurs_in(&suspect.keyed_path()))
        };
        let foremost =
            &finding.suspects[..finding.culprits().len().max(1).min(finding.suspects.len())];
        let named = foremost.iter().filter(|suspect| is_named(suspect)).count();
        if paths.contains(&None) || named > 0 && named == foremost.len() {
            return true;
        }
        if named > 0 {
            finding.suspects.retain(|suspect| !is_named(suspect));
            finding.fix = advice::suggest(finding);
        }
        false
    }

    /// Removes the hidden findings and their symptoms, and says how many that was.
    pub fn apply(ignores: &[Self], findings: &mut Vec<Finding>) -> usize {
        let hide = |finding: &mut Finding| Self::hide(ignores, finding).then(|| finding.id.clone());
        let hidden: foldhash::HashSet<String> = findings.iter_mut().filter_map(hide).collect();
        let before = findings.len();
        findings.retain(|f| {
            !hidden.contains(&f.id) && f.symptom_of.as_ref().is_none_or(|id| !hidden.contains(id))
        });
        before - findings.len()
    }
}
