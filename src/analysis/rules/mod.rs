//! The rules, one to a file. Each has its page in `docs/rules/`, which `armtap explain` prints.

mod company;
mod context;
mod dropped_field;
mod field_flap;
mod flip_flop;
mod ignored_write;
mod perpetual_diff;
mod recreate_loop;
mod refusal;
mod rejected_loop;
mod tally;
mod write_loop;

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::finding::{Ending, Finding};
use super::timeline::Event;
use super::weight::Weigh;
use tally::Tally;

pub(super) use company::Company;
pub(super) use context::{Context, Focus};
pub(super) use perpetual_diff::Addresses;
pub(super) use refusal::alone as refusal;

/// Every rule.
pub(super) static RULES: &[&About] = &[
    &write_loop::ABOUT,
    &flip_flop::ABOUT,
    &field_flap::ABOUT,
    &recreate_loop::ABOUT,
    &rejected_loop::ABOUT,
    &dropped_field::ABOUT,
    &ignored_write::ABOUT,
    &perpetual_diff::ABOUT,
];

pub(super) struct About {
    pub name: &'static str,
    pub page: &'static str,
    pub grain: Grain,
    /// The pattern goes on through a deletion of what it watches.
    pub outlives_deletion: bool,
    /// `None` for the rule that follows plans, which has [`Addresses`] in place of instances.
    pub start: Option<fn() -> Box<dyn Rule>>,
    /// Whether the second finding, of another rule, is a symptom of the first, of this one.
    pub explains: fn(&Finding, &Finding) -> bool,
}

/// What one instance of a rule watches. The engine starts one for each that it meets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grain {
    /// A resource with the children that it lists.
    Resource,
    /// The writes to one URL.
    Target,
    /// One writer's writes to one URL with one method.
    Writer,
    /// One field, wherever it is written. Fields that move together become one finding.
    Field,
    /// One resource of a plan.
    Address,
}

/// Follows one pattern. A rule never sees a gap, and needs no limits and no ending for a deletion:
/// the engine sees to those, and for that it weighs the documents and values that the rule keeps.
pub(super) trait Rule: Duplicate + Weigh + Send {
    /// Takes in any event of the resource. Gives the finding that this event ends, if it ends one.
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding>;

    /// What it has found and is still following.
    fn finding(&self, cx: &Context) -> Option<Finding>;

    /// Ends that for this reason, and starts afresh.
    fn end(&mut self, why: Ending, cx: &Context) -> Option<Finding>
    where
        Self: Default,
    {
        let mut finding = std::mem::take(self).finding(cx)?;
        finding.end(why);
        Some(finding)
    }
}

/// Findings are drawn from a copy of the rules, so that the log can go on afterwards.
pub(super) trait Duplicate {
    fn duplicate(&self) -> Box<dyn Rule>;
}

impl<T: Rule + Clone + 'static> Duplicate for T {
    fn duplicate(&self) -> Box<dyn Rule> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Rule> {
    fn clone(&self) -> Self {
        (**self).duplicate()
    }
}

fn start<T: Rule + Default + 'static>() -> Box<dyn Rule> {
    Box::<T>::default()
}

/// The name of a rule, as users give it.
#[derive(Clone, Copy, Debug)]
pub struct RuleName(usize);

impl RuleName {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..RULES.len()).map(Self)
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        Self::all().find(|rule| rule.as_str() == name).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::as_str).collect();
            format!("`{name}` is not a rule; the rules are {}", names.join(", "))
        })
    }

    pub fn as_str(self) -> &'static str {
        RULES[self.0].name
    }

    pub fn page(self) -> &'static str {
        RULES[self.0].page
    }
}

impl fmt::Display for RuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}

/// `3 PUTs`, `1 PATCH`.
fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("CH") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

pub(super) fn share_a_write(a: &Finding, b: &Finding) -> bool {
    a.evidence.iter().any(|seq| b.evidence.contains(seq))
}

pub(super) fn share_a_field(a: &Finding, b: &Finding) -> bool {
    let paths = |finding: &Finding| -> Vec<_> {
        let foremost = finding.suspects.iter().take(finding.culprits().len().max(1));
        foremost.map(|suspect| suspect.keyed_path()).collect()
    };
    let (ours, theirs) = (paths(a), paths(b));
    ours.iter().any(|path| theirs.iter().any(|other| other.overlaps(path)))
        || ours.is_empty() && theirs.is_empty()
}

/// A read-only field comes and goes with every write, so any loop explains that.
fn is_flap_during(cause: &Finding, symptom: &Finding) -> bool {
    symptom.rule == field_flap::ABOUT.name
        && cause.first <= symptom.last
        && symptom.first <= cause.last
}

/// Says so, if a finding's suspects leave the cause open, and how to settle it.
fn note_doubt(finding: &mut Finding) {
    if finding.culprit().is_none() {
        let diff = finding.writers.first().and_then(|writer| writer.client().shows_diff.as_deref());
        let doubt = match finding.suspects.len() {
            0 => {
                "nothing that is sent differs from what Azure holds, so the difference is inside the client"
            }
            _ => "armtap cannot tell the cause, as the evidence singles out no field",
        };
        let diff = diff.unwrap_or("the client's own diff");
        finding.notes.push(format!("{doubt}; {diff} shows what the client wants to change"));
    }
}

#[cfg(test)]
mod tests {
    use super::RuleName;

    #[test]
    fn every_rule_has_its_own_complete_page() {
        for rule in RuleName::all() {
            assert!(rule.page().starts_with(&format!("# {rule}\n")), "{rule}");
            for heading in ["## When it fires", "## What to do"] {
                assert!(rule.page().contains(heading), "{rule}: {heading}");
            }
        }
    }
}
