//! What is said of each change of a plan, whether or not that makes a finding.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::record::{Action, Plan, Planned, Stage};

/// A change gets the first that applies, and a resource the first among its changes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeVerdict {
    Meant,
    Refused,
    CameBack,
    Drift,
    DefinedTwice,
    UnknownUntilApply,
    LikelyBack,
    New,
}

impl fmt::Display for ChangeVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The verdicts on one resource of a plan.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub address: String,
    pub action: Action,
    pub verdict: ChangeVerdict,
    /// One for each of its attributes.
    pub attributes: Vec<ChangeVerdict>,
    /// The last apply may have tried a change that passes for new: the log lacks its body.
    pub is_unclear: bool,
}

impl Judgement {
    pub fn before_any_evidence(plan: &Plan, resource: &Planned) -> Self {
        let verdict = match resource.action {
            Action::NoOp | Action::Forget => ChangeVerdict::Meant,
            // Azure's changes are looked at one by one.
            _ if plan.stage == Some(Stage::AfterApply) && resource.changes_azure() => {
                ChangeVerdict::New
            }
            _ if plan.stage == Some(Stage::AfterApply) => ChangeVerdict::CameBack,
            _ if resource.is_meant() => ChangeVerdict::Meant,
            _ => ChangeVerdict::New,
        };
        let attributes = vec![ChangeVerdict::New; resource.attributes.len()];
        Self {
            address: resource.address.clone(),
            action: resource.action,
            verdict,
            attributes,
            is_unclear: false,
        }
    }

    /// Takes in the verdict on an attribute or, with no index, on the resource as a whole.
    pub(in crate::analysis) fn add(
        &mut self,
        index: Option<usize>,
        verdict: ChangeVerdict,
        is_incidental: bool,
    ) {
        if let Some(index) = index {
            self.attributes[index] = verdict;
        }
        // A trigger that fires in every plan is no longer what the user means.
        if verdict == ChangeVerdict::CameBack
            && index.is_none()
            && self.verdict == ChangeVerdict::Meant
        {
            self.verdict = verdict;
        } else if !is_incidental || verdict == ChangeVerdict::CameBack {
            self.verdict = self.verdict.min(verdict);
        }
    }
}
