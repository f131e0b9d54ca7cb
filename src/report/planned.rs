//! The changes of a plan, which a report lists with their verdicts and both values of each attribute.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::terminal::{BAD, BOLD, DIM, PLAIN, Screen};
use super::values::told_apart;
use super::words::plural;
use crate::analysis::{ChangeVerdict, Definition, Judgement};
use crate::record::{Action, Attribute, Planned, Reason, is_zero};
use crate::redact::is_marker;

/// Of each of an attribute's two values.
const LONGEST_VALUE: usize = 2000;
const CANNOT_TELL: &str = "armtap cannot tell whether the last apply tried this already, as the \
    log lacks the body of its write. `armtap apply` settles that.";

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct PlannedChange {
    pub action: Action,
    /// Left out if the plan was not judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ChangeVerdict>,
    /// For a replacement, its attributes are those that force it. For a creation, they are those
    /// that it leaves unset and that are known to come back.
    #[serde(flatten)]
    pub definition: Definition,
    /// Every attribute that it changes or sets.
    #[serde(default)]
    pub changes: Vec<AttributeChange>,
    #[serde(skip)]
    remarks: Vec<String>,
    #[serde(skip)]
    pub(super) is_azures: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AttributeChange {
    /// As the user writes it.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<ChangeVerdict>,
    #[serde(flatten)]
    pub attribute: Attribute,
}

/// Those that destroy something come first.
pub fn changes(resources: &[Planned], judgements: &[Judgement]) -> Vec<PlannedChange> {
    let judgements: foldhash::HashMap<_, _> =
        judgements.iter().map(|it| ((&it.address, it.action), it)).collect();
    let listed = resources.iter().filter(|resource| resource.is_listed());
    let mut changes: Vec<_> = listed
        .map(|it| PlannedChange::new(it, judgements.get(&(&it.address, it.action)).copied()))
        .collect();
    changes.sort_by_key(|change| !change.action.destroys());
    changes
}

impl PlannedChange {
    fn new(resource: &Planned, judgement: Option<&Judgement>) -> Self {
        let name = |attribute: &Attribute| attribute.name(resource.object.is_some());
        let deciding = resource.attributes.iter().filter(|it| resource.is_decided_by(it));
        let attributes = deciding.map(name).collect::<IndexSet<_>>().into_iter().collect();
        let verdicts = judgement.into_iter().flat_map(|it| &it.attributes).copied().map(Some);
        let judged = resource.attributes.iter().zip(verdicts.chain(std::iter::repeat(None)));
        let judged = judged.filter(|_| resource.action != Action::Create);
        let changes = judged.chain(resource.only_listed.iter().map(|it| (it, None)));
        let changes = changes.map(|(it, verdict)| AttributeChange {
            name: name(it),
            verdict,
            attribute: it.clone(),
        });

        let effect = match (resource.action, resource.reason) {
            (Action::Replace, None) => Some("destroys it, and creates it again"),
            (_, Some(Reason::Requested)) => {
                Some("destroys it and creates it again, as -replace asks")
            }
            (_, Some(Reason::Tainted)) => {
                Some("destroys it and creates it again, as it is tainted")
            }
            (_, Some(Reason::Triggered)) => {
                Some("destroys it and creates it again, for its replace_triggered_by")
            }
            (Action::Delete, _) => Some("destroys it"),
            (Action::Forget, _) => Some("takes it out of the state, and leaves it in Azure"),
            (Action::NoOp | Action::Create | Action::Update, _) => None,
        };
        let mut remarks = Vec::from_iter(effect.map(str::to_owned));
        if resource.imported {
            remarks.push("imports it".to_owned());
        }
        remarks.extend(resource.previous_address.iter().map(|it| format!("moves it from {it}")));
        if judgement.is_some_and(|it| it.is_unclear) {
            remarks.push(CANNOT_TELL.to_owned());
        }
        Self {
            action: resource.action,
            verdict: judgement.map(|it| it.verdict),
            definition: Definition { attributes, ..Definition::of(resource) },
            changes: changes.collect(),
            remarks,
            is_azures: resource.changes_azure(),
        }
    }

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

    /// The address, the block and the verdict.
    pub(super) fn facts(&self) -> Vec<String> {
        self.definition.whereabouts().chain(self.verdict.map(in_words)).collect()
    }

    /// For a change that destroys: what is lost, and for which attributes.
    pub(super) fn loss(&self) -> String {
        let effect = self.remarks.first().cloned().unwrap_or_default();
        match &self.definition.attributes[..] {
            [] => effect,
            names => format!("{effect}, because of {}", names.join(", ")),
        }
    }

    /// What is lost, and then a line for each attribute that changes.
    pub(super) fn details(&self) -> Vec<String> {
        if self.action == Action::Create { self.remarks.clone() } else { self.all_details() }
    }

    /// The same, with what a creation sets. That only repeats the configuration.
    pub(super) fn all_details(&self) -> Vec<String> {
        let mut lines = self.remarks.clone();
        for AttributeChange { name, verdict, attribute } in &self.changes {
            let own =
                verdict.filter(|it| Some(*it) != self.verdict && self.action == Action::Update);
            let own = own.map(|it| format!(" ({})", in_words(it))).unwrap_or_default();
            let forces = if attribute.forces_replacement { FORCES } else { "" };
            for (name, part) in parts(name, attribute) {
                let [before, after] = sides(&part, LONGEST_VALUE);
                lines.push(match self.action {
                    Action::Create => format!("{name}: {after}"),
                    _ => format!("{name}: {before} → {after}{forces}{own}"),
                });
            }
        }
        lines
    }
}

/// A block that comes or goes as a whole is listed by the attributes that are set in it.
fn parts(name: &str, whole: &Attribute) -> Vec<(String, Attribute)> {
    let is_removed = whole.after.is_null() && !whole.unknown;
    let fields = match (&whole.before, &whole.after) {
        (Value::Null, block) => only_block(block),
        (block, _) if is_removed => only_block(block),
        _ => None,
    };
    let mut found = Vec::new();
    for (key, value) in fields.into_iter().flatten().filter(|(_, it)| !is_zero(it)) {
        let [before, after] =
            if is_removed { [value, &Value::Null] } else { [&Value::Null, value] };
        let secret = value.as_str().is_some_and(is_marker);
        let part = Attribute {
            before: before.clone(),
            after: after.clone(),
            secret,
            ..Attribute::default()
        };
        found.extend(parts(&format!("{name}.{key}"), &part));
    }
    if found.is_empty() { vec![(name.to_owned(), whole.clone())] } else { found }
}

fn only_block(value: &Value) -> Option<&Map<String, Value>> {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => only.as_object(),
        _ => value.as_object(),
    }
}

pub(super) const FORCES: &str = ", which forces replacement";

fn in_words(verdict: ChangeVerdict) -> String {
    match verdict {
        ChangeVerdict::LikelyBack => "likely to come back".into(),
        other => other.to_string().replace('-', " "),
    }
}

/// Before and after, each in about `width` characters.
pub(super) fn sides(attribute: &Attribute, width: usize) -> [String; 2] {
    let values = [&attribute.before, &attribute.after].map(without_unset_fields);
    let mut sides = told_apart(&[Some(&values[0]), Some(&values[1])], width).into_iter();
    // The log keeps as a hash whatever is not in the traffic, secret or not.
    let hidden = if attribute.secret { "(sensitive)" } else { "(hidden)" };
    let mut next = || sides.next().unwrap_or_default().replace("\"(secret)\"", hidden);
    let [before, after] = [next(), next()];
    match (attribute.unknown, attribute.after.is_null()) {
        (false, _) => [before, after],
        (true, true) => [before, "(known after apply)".into()],
        (true, false) => [before, after.replace("null", "(known after apply)")],
    }
}

/// A block has every attribute of its schema, set or not.
fn without_unset_fields(value: &Value) -> Value {
    match value {
        Value::Array(members) => members.iter().map(without_unset_fields).collect(),
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, it)| !is_zero(it) || it.is_boolean());
            set.map(|(key, it)| (key.clone(), without_unset_fields(it))).collect()
        }
        plain => plain.clone(),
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

pub(super) type Details = fn(&PlannedChange) -> Vec<String>;

pub(super) fn list(screen: &mut Screen, changes: &[PlannedChange], details: Details) {
    for change in changes {
        let style = if change.action.destroys() { BAD } else { PLAIN };
        screen.say(
            2,
            (style, &format!("{:9}", change.verb())),
            (BOLD, &change.facts().join(" · ")),
        );
        for (at, detail) in details(change).iter().enumerate() {
            let is_remark = at < change.remarks.len();
            screen.line(11, if is_remark && style == PLAIN { DIM } else { style }, detail);
        }
    }
}
