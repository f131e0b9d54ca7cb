//! The rules, one to a file. Each has its page in `docs/rules/`, which `armtap explain` prints.

mod companions;
mod context;
mod dropped_field;
mod field_flap;
mod flip_flop;
mod ignored_write;
mod perpetual_diff;
mod recreate_loop;
mod refusal;
mod rejected_loop;
mod symptoms;
mod tally;
mod write_loop;

use super::finding::{Ending, Finding, RuleName};
use super::timeline::Event;
use super::weight::Weigh;
use tally::Tally;

pub(super) use companions::CompanionWrites;
pub(super) use context::{Context, Watched};
pub(super) use perpetual_diff::PerpetualDiff;
pub(super) use refusal::alone as refusal;
pub(super) use symptoms::{explains, share_a_field};

impl RuleName {
    pub(super) fn about(self) -> &'static About {
        match self {
            Self::WriteLoop => &write_loop::ABOUT,
            Self::FlipFlop => &flip_flop::ABOUT,
            Self::FieldFlap => &field_flap::ABOUT,
            Self::RecreateLoop => &recreate_loop::ABOUT,
            Self::RejectedLoop => &rejected_loop::ABOUT,
            Self::DroppedField => &dropped_field::ABOUT,
            Self::IgnoredWrite => &ignored_write::ABOUT,
            Self::PerpetualDiff => &perpetual_diff::ABOUT,
        }
    }

    pub fn page(self) -> &'static str {
        self.about().page
    }
}

pub(super) struct About {
    pub page: &'static str,
    pub runs_per: Per,
    /// The pattern goes on through a deletion of what it watches.
    pub outlives_deletion: bool,
    /// `None` for the rule that follows plans, which has [`PerpetualDiff`] in place of instances.
    pub start: Option<fn() -> Box<dyn Rule>>,
}

/// What one instance of a rule watches. The engine starts one for each that it meets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Per {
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

/// `3 PUTs`, `1 PATCH`.
fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("CH") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

/// Says so, if a finding's suspects leave the cause open, and how to settle it.
fn note_doubt(finding: &mut Finding) {
    if finding.culprit().is_none() {
        let diff = finding.writers.first().and_then(|writer| writer.client().shows_diff.as_deref());
        let doubt = match finding.suspects.first() {
            None => {
                "nothing that is sent differs from what Azure holds, so the difference is inside the client"
            }
            Some(first) if first.has_reason("lone-write-only") => {
                "the client probably compares that value, which no read returns. Keep it in your \
                 configuration, and upgrade the client or have it ignore the field"
            }
            Some(_) => "armtap cannot tell the cause, as the evidence singles out no field",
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
