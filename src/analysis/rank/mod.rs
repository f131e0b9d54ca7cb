//! Says which difference between what is sent and what Azure holds is the one that the client keeps
//! acting on, or that the evidence does not tell.
//!
//! Healthy traffic is full of differences, and the proxy never sees the user's configuration. Each
//! difference takes its standing from the first entry of [`reasons::TABLE`] that holds for it.
//! armtap is sure only if that reason can carry a verdict, and no other fault stands as high.

mod candidate;
mod owner;
mod reasons;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use serde_json::json;

use super::compare::difference::{self, Difference, Shape};
use super::fields::{FieldOrigin, Fields};
use super::finding::{Cause, Suspect};
use super::timeline::Mount;
use crate::arm::{Profile, Release, Writer};
use crate::json::{Node, Path, Step};
use candidate::Candidate;
use reasons::{RankReason, Standing, TABLE};

pub(super) use candidate::is_label;
pub(super) use owner::ownership;

/// Beyond those that armtap is sure of.
const MOST_OTHERS: usize = 5;
const MOST_CULPRITS: usize = 20;

/// A writer that keeps sending one document, and what Azure holds all the same.
pub(super) struct Case<'a> {
    pub profile: &'a Profile,
    pub mount: &'a Mount,
    pub fields: &'a Fields,
    pub writer: &'a Writer,
    pub sent: Node<'a>,
    pub held: Node<'a>,
    /// What the writer had read when it last wrote, if that is known.
    pub read: Option<Node<'a>>,
    /// The first write of the loop. What the writer edits after that did not start it.
    pub since: Option<u64>,
    /// The writer's release, if it replaces the resource rather than updating it.
    pub replaced_by: Option<Release>,
}

struct Ranked<'a> {
    candidate: Candidate<'a>,
    /// Its place in the table.
    row: usize,
    reason: &'a RankReason,
}

/// The suspects, best first. Those that are `likely` are all part of one fault.
pub(super) fn suspects(case: &Case) -> Vec<Suspect> {
    suspects_by(case, TABLE)
}

fn suspects_by(case: &Case, table: &[RankReason]) -> Vec<Suspect> {
    let differences = case.differences();
    let mut ranked = rank(case, &differences, table);
    if ranked.is_empty() {
        return Vec::new();
    }
    // Clients know that no read shows such a value. But with nothing else left, this one may not.
    let write_only = ranked.iter().position(|each| each.candidate.cause() == Cause::NeverReturned);
    let lone = write_only.filter(|_| ranked[0].standing() == Standing::Explained);
    let first = ranked.remove(lone.unwrap_or(0));
    let same_fault: Vec<_> = ranked.extract_if(.., |each| each.is_same_fault(&first)).collect();
    let margin =
        first.standing().is_clear_of(ranked.first().map_or(Standing::Explained, Ranked::standing));
    let is_sure = margin && first.reason.can_decide;

    let floor = if is_sure { Standing::Possible } else { Standing::Routine };
    let others = ranked.iter().filter(|each| each.standing() >= floor).take(MOST_OTHERS);
    let foremost = std::iter::once(&first).chain(&same_fault).take(MOST_CULPRITS).map(|each| {
        let suspect = Suspect { likely: is_sure, ..each.to_suspect() };
        match () {
            () if is_sure => {
                suspect.because("stands-out", "nothing else that differs has as strong a reason")
            }
            () if lone.is_some() => suspect
                .because("lone-write-only", "every other difference has an innocent explanation"),
            () if margin => suspect.because("too-weak", "that is too little to be sure"),
            () => suspect.because("level", "another difference could as well be the cause"),
        }
    });
    foremost.chain(others.map(Ranked::to_suspect)).collect()
}

/// The values that a request asks for, or takes out, to no effect. With a client that computes no
/// diff, no other difference matters, and each of these is a fault whatever else differs.
pub(super) fn unmet(case: &Case) -> Vec<Suspect> {
    // The writes go on regardless, so an edit counts whenever it was made.
    let case = &Case { since: None, ..*case };
    let differences = case.differences();
    let ranked = rank(case, &differences, TABLE);
    let unmet = ranked
        .iter()
        .filter(|it| it.standing() >= Standing::Contradicted && it.candidate.is_unmet());
    let held = |path: &Path| path.below(&case.mount.base).find(case.held).map(Node::to_doc);
    let unmet = unmet.map(|it| Suspect { likely: true, ..it.to_suspect() });
    unmet.filter(|it| ownership(it, case.profile, held).is_none()).take(MOST_CULPRITS).collect()
}

/// Best first, and without those that are cleared.
fn rank<'a>(
    case: &'a Case,
    differences: &'a [Difference],
    table: &'a [RankReason],
) -> Vec<Ranked<'a>> {
    let empties_dropped = differences.iter().filter(|it| it.shape == Shape::ZeroDropped).count();
    let rank = |it| {
        let candidate = Candidate::new(case, it, empties_dropped);
        let (row, reason) =
            table.iter().enumerate().find(|(_, reason)| (reason.holds)(&candidate))?;
        Some(Ranked { candidate, row, reason })
    };
    let mut ranked: Vec<_> = differences.iter().filter_map(rank).collect();
    ranked.retain(|each| each.standing() > Standing::Cleared);
    ranked.sort_by_key(|each| (Reverse(each.standing()), each.row));
    ranked
}

impl<'a> Case<'a> {
    fn differences(&self) -> Vec<Difference<'a>> {
        difference::between(self.profile, &self.mount.base, Some(self.sent), Some(self.held))
    }
}

/// Why there is a difference, for a caller that knows which one the client acts on.
pub(super) fn cause(case: &Case, difference: &Difference) -> Cause {
    Candidate::new(case, difference, 0).cause()
}

impl Ranked<'_> {
    fn standing(&self) -> Standing {
        self.reason.standing
    }

    /// Differences with one reason are one fault if they are the same field of several members,
    /// entries of one map, or what Azure fills into one empty block.
    fn is_same_fault(&self, other: &Self) -> bool {
        let fault = |candidate: &Candidate| {
            let path = &candidate.it.path;
            let is_entry = candidate.is_label() || candidate.case.profile.is_map_entry(path);
            let whole = candidate
                .empty_block()
                .unwrap_or_else(|| if is_entry { path.parent() } else { path.clone() });
            let keys = whole.0.iter().map(Step::as_key);
            keys.map(|key| key.map(str::to_ascii_lowercase)).collect::<Vec<_>>()
        };
        self.row == other.row && fault(&self.candidate) == fault(&other.candidate)
    }

    fn to_suspect(&self) -> Suspect {
        let Candidate { it, origin, .. } = &self.candidate;
        let shown = |side: Option<Node>| {
            side.map(|node| match it.shape {
                Shape::KeyRespelt => json!({node.key(): node}),
                _ => node.to_value(),
            })
        };
        let text = self.reason.text;
        let text = match origin {
            FieldOrigin::Withdrawn(seq) | FieldOrigin::Edited(seq) => {
                text.replace("{write}", &format!("#{seq}"))
            }
            FieldOrigin::SetBy(by) => {
                let own = self.candidate.case.writer;
                let writer = by.writer.as_ref().map(|it| it.name_among([own])).unwrap_or_default();
                text.replace("{write}", &format!("#{}", by.seq)).replace("{writer}", &writer)
            }
            FieldOrigin::Azure | FieldOrigin::Unknown => text.to_owned(),
        };
        let suspect =
            Suspect::new(&it.path, self.candidate.cause(), shown(it.sent), shown(it.held));
        Suspect { likely: false, ..suspect }.because(self.reason.name, text)
    }
}

#[cfg(test)]
pub(super) fn reason_names() -> impl Iterator<Item = &'static str> {
    TABLE.iter().map(|reason| reason.name)
}
