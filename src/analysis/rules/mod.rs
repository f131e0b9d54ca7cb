//! The rules, one to a file. Each has its page in `docs/rules/`, which `armtap explain` prints.

mod dropped_field;
mod field_flap;
mod flip_flop;
mod ignored_write;
mod recreate_loop;
mod rejected_loop;
mod write_loop;

use std::fmt;

use serde::{Deserialize, Serialize};

use super::mount::Mount;
use super::{Finding, Severity};
use crate::arm::{Profile, ResourceId};

pub(super) use dropped_field::DroppedField;
pub(super) use field_flap::FieldFlap;
pub(super) use flip_flop::FlipFlop;
pub(super) use ignored_write::IgnoredWrite;
pub(super) use recreate_loop::RecreateLoop;
pub(super) use rejected_loop::RejectedLoop;
pub(super) use write_loop::WriteLoop;

/// How many findings that are over a timeline keeps, and how many of them may be notes.
const MOST_PAST: usize = 24;
const MOST_PAST_NOTES: usize = 4;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    WriteLoop,
    FlipFlop,
    FieldFlap,
    RecreateLoop,
    RejectedLoop,
    DroppedField,
    IgnoredWrite,
}

impl Rule {
    /// The heading of its page.
    pub fn name(self) -> &'static str {
        self.page().lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    pub fn page(self) -> &'static str {
        match self {
            Self::WriteLoop => include_str!("../../../docs/rules/write-loop.md"),
            Self::FlipFlop => include_str!("../../../docs/rules/flip-flop.md"),
            Self::FieldFlap => include_str!("../../../docs/rules/field-flap.md"),
            Self::RecreateLoop => include_str!("../../../docs/rules/recreate-loop.md"),
            Self::RejectedLoop => include_str!("../../../docs/rules/rejected-loop.md"),
            Self::DroppedField => include_str!("../../../docs/rules/dropped-field.md"),
            Self::IgnoredWrite => include_str!("../../../docs/rules/ignored-write.md"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a write went, and what else is known there.
pub(super) struct Site<'a> {
    pub mount: &'a Mount,
    pub resource: &'a ResourceId,
    pub profile: &'static Profile,
    pub flips: &'a FlipFlop,
}

impl Site<'_> {
    pub fn place(&self, finding: Finding) -> Finding {
        Finding {
            child: (!self.mount.scope.is_root()).then(|| self.mount.target.to_string()),
            ..finding
        }
    }
}

/// The findings that no rule is following any more.
#[derive(Clone, Default)]
pub(super) struct Past(Vec<std::sync::Arc<Finding>>);

impl Past {
    pub fn keep(&mut self, findings: impl IntoIterator<Item = Finding>, still_active: bool) {
        for finding in findings {
            self.0.push(Finding { active: finding.active && still_active, ..finding }.into());
            let notes = self.0.iter().filter(|finding| finding.severity == Severity::Note).count();
            if notes > MOST_PAST_NOTES || self.0.len() > MOST_PAST {
                let least = self.0.iter().enumerate().min_by_key(|(_, finding)| finding.severity);
                self.0.remove(least.map_or(0, |(oldest, _)| oldest));
            }
        }
    }

    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        let child = child
            .findings()
            .map(|finding| Finding { child: Some(mount.target.to_string()), ..finding });
        self.keep(child, true);
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().map(|finding| Finding::clone(finding))
    }
}

/// `3 PUTs`, `1 PATCH`.
fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("CH") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

const NO_SUSPECT: &str =
    "the evidence singles out no field; compare the client's plan or diff with `armtap diff`";

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::Rule;

    #[test]
    fn every_rule_has_its_own_complete_page() {
        for rule in Rule::value_variants() {
            assert!(rule.page().starts_with(&format!("# {rule}\n")), "{rule}");
            for heading in ["## When it fires", "## What to do"] {
                assert!(rule.page().contains(heading), "{rule}: {heading}");
            }
        }
    }
}
