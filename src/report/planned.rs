//! The changes of a plan, which a report lists whether or not any of them is known to come back.

use serde::{Deserialize, Serialize};

use super::terminal::{BAD, BOLD, DIM, PLAIN, Screen};
use super::words::plural;
use crate::analysis::Definition;
use crate::record::{Action, Planned};

const MOST_CHANGES: usize = 40;
const MOST_ATTRIBUTES: usize = 24;

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PlannedChange {
    pub action: Action,
    /// For a replacement, its attributes are those that force it. For a creation, they are those
    /// that it leaves unset and that are known to come back.
    #[serde(flatten)]
    pub definition: Definition,
}

/// Those that destroy something come first.
pub fn changes<'a>(resources: impl Iterator<Item = &'a Planned>) -> Vec<PlannedChange> {
    let change = |resource: &Planned| {
        let names: indexmap::IndexSet<_> =
            resource.attributes.iter().map(|it| it.name(resource.object.is_some())).collect();
        let definition =
            Definition { attributes: names.into_iter().collect(), ..Definition::of(resource) };
        PlannedChange { action: resource.action, definition }
    };
    let mut changes: Vec<_> = resources.filter(|it| it.is_listed()).map(change).collect();
    changes.sort_by_key(|change| !change.action.destroys());
    changes
}

impl PlannedChange {
    pub(super) fn verb(&self) -> &'static str {
        match self.action {
            Action::NoOp => "keep",
            Action::Create => "create",
            Action::Update => "update",
            Action::Replace => "replace",
            Action::Delete => "delete",
            Action::Forget => "forget",
        }
    }

    /// What changes, or what is lost.
    pub(super) fn detail(&self) -> String {
        let all = &self.definition.attributes;
        let mut names = all[..all.len().min(MOST_ATTRIBUTES)].to_vec();
        names.extend(
            (all.len() > names.len()).then(|| format!("and {} more", all.len() - MOST_ATTRIBUTES)),
        );
        match (self.action, names.join(", ")) {
            (Action::Replace, names) if names.is_empty() => {
                "destroys it, and creates it again".into()
            }
            (Action::Replace, names) => {
                format!("destroys it and creates it again, because of {names}")
            }
            (Action::Create, names) if !names.is_empty() => format!(
                "warning: {names} is not set. Azure is likely to fill in its default, which \
                 every later plan would take out again"
            ),
            (Action::Delete, _) => "destroys it".into(),
            (Action::Forget, _) => "takes it out of the state, and leaves it in Azure".into(),
            (Action::NoOp, _) => "imports or moves it, and changes nothing in Azure".into(),
            (_, names) => names,
        }
    }
}

/// For the last line of a report.
pub(super) fn summary(changes: &[PlannedChange], is_judged: bool) -> String {
    let all = plural(changes.len() as u64, "resource");
    match changes.iter().filter(|change| change.action.destroys()).count() {
        _ if changes.is_empty() && is_judged => "The plan is clean.".into(),
        _ if changes.is_empty() => "The plan was not judged.".into(),
        0 => format!("The plan changes {all}."),
        destroyed => format!(
            "The plan changes {all}, and destroys {}.",
            plural(destroyed as u64, "resource")
        ),
    }
}

pub(super) fn list(screen: &mut Screen, changes: &[PlannedChange]) {
    for change in changes.iter().take(MOST_CHANGES) {
        let style = if change.action.destroys() { BAD } else { PLAIN };
        let place = Vec::from_iter(change.definition.whereabouts()).join(" · ");
        screen.say(2, (style, &format!("{:9}", change.verb())), (BOLD, &place));
        let detail = Some(change.detail()).filter(|detail| !detail.is_empty());
        detail.iter().for_each(|detail| screen.line(11, style, detail));
    }
    if changes.len() > MOST_CHANGES {
        let rest = plural((changes.len() - MOST_CHANGES) as u64, "further change");
        screen.line(2, DIM, &format!("and {rest}, which --format json lists"));
    }
}
