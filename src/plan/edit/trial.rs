//! An edit that waits for a plan, and what a plan can say against it.

use std::fmt;

use foldhash::HashMap;

use super::{Configuration, Edit, Target};
use crate::record::{Action, Attribute, Plan, Planned};

/// Of Terraform's error.
const LONGEST_MESSAGE: usize = 400;

#[derive(Clone)]
pub struct Trial {
    pub target: Target,
    pub edit: Edit,
    /// The instances of the block whose change it is to end.
    pub addresses: Vec<String>,
    /// What to try if it fails, in order.
    pub next: Vec<Edit>,
}

#[derive(Clone)]
pub enum Refutation {
    /// The change is still there.
    Stays,
    /// The same resource would get another change: this one.
    Gains(String),
    /// This other instance of the block would change.
    Spreads(String),
    /// This resource of another block would change.
    Reaches(String),
    /// It cannot be made together with an edit before it.
    Clashes,
    /// Terraform refuses the block, with this error.
    Refused(String),
    /// The plan failed, and nothing ties that to an edit.
    Failed(String),
}

impl Trial {
    /// The new text of each block that has an edit. The error refutes those of `batch` that cannot be made.
    pub fn blocks<'a>(
        kept: &'a [Self],
        batch: &'a [Self],
    ) -> Result<Vec<(&'a Target, String)>, Vec<Option<Refutation>>> {
        let mut blocks = Vec::<(&Target, String)>::new();
        let mut clashes = Vec::new();
        for Self { target, edit, .. } in kept.iter().chain(batch) {
            let known = blocks.iter().position(|(it, _)| *it == target);
            let text = known.map_or(target.text(), |at| &blocks[at].1);
            let edited = edit.apply(text, target.line_end());
            clashes.push(edited.is_err().then_some(Refutation::Clashes));
            match (edited, known) {
                (Ok(text), Some(at)) => blocks[at].1 = text,
                (Ok(text), None) => blocks.push((target, text)),
                (Err(_), _) => {}
            }
        }
        if clashes.iter().all(Option::is_none) {
            Ok(blocks)
        } else {
            Err(clashes.split_off(kept.len()))
        }
    }

    fn is_left_in(&self, resource: &Planned) -> bool {
        let ours = &self.edit.attribute;
        resource.attributes.iter().any(|it| it.path == ours.path && it.before == ours.before)
    }
}

impl Refutation {
    /// One for each of `batch`. `after` was made with those edits, and `before` without them.
    pub fn by_plan(
        batch: &[Trial],
        before: &Plan,
        after: &Plan,
        configuration: &mut Configuration,
    ) -> Vec<Option<Self>> {
        let earlier: HashMap<_, _> = changing(before).map(|it| (&it.address, it)).collect();
        let mut found = vec![None; batch.len()];
        let mut elsewhere = None;
        for resource in changing(after) {
            let address = &resource.address;
            let target = configuration.target(&resource.address).ok();
            let is_edited = batch.iter().any(|it| Some(&it.target) == target.as_ref());
            let gain = gain(earlier.get(address).copied(), resource, is_edited);
            if !is_edited {
                elsewhere = elsewhere.or(gain.map(|_| address.clone()));
                continue;
            }
            for (trial, found) in batch.iter().zip(&mut found) {
                let is_own = trial.addresses.contains(address);
                match &gain {
                    _ if Some(&trial.target) != target.as_ref() => {}
                    _ if matches!(found, Some(Self::Spreads(_))) => {}
                    _ if is_own && trial.is_left_in(resource) => *found = Some(Self::Stays),
                    Some(_) if !is_own => *found = Some(Self::Spreads(address.clone())),
                    Some(gain) if found.is_none() => *found = Some(Self::Gains(gain.clone())),
                    _ => {}
                }
            }
        }
        // A change to another block may follow from a faulty edit, so those go first.
        if found.iter().all(Option::is_none) {
            found.fill(elsewhere.map(Self::Reaches));
        }
        found
    }

    /// `errors` is what Terraform has printed, and `otherwise` stands in if that has no error.
    pub fn by_failure(batch: &[Trial], errors: &str, otherwise: &str) -> Vec<Option<Self>> {
        let errors = anstream::adapter::strip_str(errors).to_string().replace(['│', '╷', '╵'], "");
        let errors: Vec<_> = errors.split("Error: ").skip(1).collect();
        let blaming = |trial: &Trial| {
            let header = format!("resource \"{}\"", trial.target.name.replace('.', "\" \""));
            errors.iter().find(|it| it.contains(&header)).map(|it| Self::Refused(gist(it)))
        };
        let mut found: Vec<_> = batch.iter().map(blaming).collect();
        if found.iter().all(Option::is_none) {
            found.fill(Some(Self::Failed(
                errors.first().map_or(otherwise.to_owned(), |it| gist(it)),
            )));
        }
        found
    }

    /// Whether it stands against `trial`, and not against another edit that was tried with it.
    pub fn is_against(&self, trial: &Trial, batch: &[Trial]) -> bool {
        match self {
            Self::Stays | Self::Clashes | Self::Failed(_) => true,
            Self::Reaches(_) => batch.len() == 1,
            Self::Gains(_) | Self::Spreads(_) | Self::Refused(_) => {
                batch.iter().filter(|it| it.target == trial.target).count() == 1
            }
        }
    }

    /// Ignoring would do for all instances what only one needs, and a failure says nothing of the edit.
    pub fn allows_another_way(&self) -> bool {
        matches!(self, Self::Stays | Self::Gains(_) | Self::Refused(_))
    }
}

impl fmt::Display for Refutation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stays => write!(f, "the plan still has the change"),
            Self::Gains(change) => write!(f, "the plan would then {change}"),
            Self::Spreads(address) | Self::Reaches(address) => {
                write!(f, "it would change {address} too")
            }
            Self::Clashes => write!(f, "another instance of its block needs another value"),
            Self::Refused(error) => write!(f, "Terraform refuses it: {error}"),
            Self::Failed(error) => write!(f, "the plan failed: {error}"),
        }
    }
}

fn changing(plan: &Plan) -> impl Iterator<Item = &Planned> {
    plan.resources.iter().filter(|it| it.action != Action::NoOp)
}

/// What the plan does to a resource that the plan before did not. Values count only in an edited
/// block, as some differ from plan to plan.
fn gain(before: Option<&Planned>, after: &Planned, is_edited: bool) -> Option<String> {
    let had = |new: &Attribute| {
        let mut old = before.iter().flat_map(|it| it.attributes.iter().chain(&it.only_listed));
        old.any(|old| match old.unknown {
            true => old.path.overlaps(&new.path),
            false => old.path == new.path && (!is_edited || old.asks_the_same_as(new)),
        })
    };
    // What the provider computes is listed only once nothing else is left.
    let is_computed = |it: &Attribute| it.unknown && it.origins.is_empty() && before.is_some();
    let mut attributes = after.attributes.iter().chain(&after.only_listed);
    let new = attributes.find(|it| !had(it) && !is_computed(it));
    match (before.map(|it| it.action), after.action) {
        (old, Action::Replace) if old != Some(Action::Replace) => Some("replace it".to_owned()),
        _ if let Some(new) = new => Some(format!("change {}", new.name(false))),
        (Some(old), new) if old == new || old == Action::Replace && new == Action::Update => None,
        _ => Some("change it in another way".to_owned()),
    }
}

/// Its summary and its explanation, without the lines of source that Terraform quotes between them.
fn gist(error: &str) -> String {
    let mut lines = error.lines();
    let summary = lines.next().unwrap_or_default().trim();
    // Those are indented.
    let is_prose = |line: &&str| !line.starts_with("  ") && !line.trim().is_empty();
    let explanation =
        lines.take_while(|it| !it.contains("Warning: ")).filter(is_prose).map(str::trim);
    let text = format!("{summary}. {}", explanation.collect::<Vec<_>>().join(" "));
    text.trim_end_matches(['.', ' ']).chars().take(LONGEST_MESSAGE).collect()
}
