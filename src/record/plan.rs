//! What a client says that it wants to change: a Terraform plan, or a controller's diff,
//! cut down to its addresses and its changed attributes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::arm::client::camel_case;
use crate::arm::{Client, ResourceId};
use crate::json::{Path, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Plan {
    /// When the client began to plan, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started: Option<Timestamp>,
    /// Only in version 2, and not used: when a file of the configuration was last saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub edited: Option<Timestamp>,
    /// It leaves resources out, as one made with `-target` does.
    #[serde(skip_serializing_if = "is_false")]
    pub partial: bool,
    /// Which of the two plans of `armtap apply` it is, if it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    pub resources: Vec<Planned>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    BeforeApply,
    /// The apply has succeeded, with the same configuration and the same variables.
    AfterApply,
}

/// One resource of a plan, changed or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Planned {
    pub address: String,
    /// The client that writes it, named as a writer's `tool` is.
    pub tool: String,
    pub action: Action,
    /// Why it is replaced, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// In the plan after an apply: what that apply did to it, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Action>,
    /// The address that it is moved from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_address: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub imported: bool,
    /// The state has it, and Azure no longer does.
    #[serde(skip_serializing_if = "is_false")]
    pub vanished: bool,
    /// Its ARM id, if it has one yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What a controller says in place of an id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    /// The file that has its block.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The first few other instances of that block which have no change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clean_siblings: Vec<String>,
    /// Those that it changes in Azure. For a creation, those that it leaves unset and that Azure is
    /// known to fill in, each with that value as `before`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<Attribute>,
    /// What a creation sets, or what another provider changes. These are listed, and never kept.
    #[serde(skip)]
    pub only_listed: Vec<Attribute>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// With `-replace`.
    Requested,
    Tainted,
    /// By `replace_triggered_by`.
    Triggered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    #[default]
    NoOp,
    Create,
    Update,
    Replace,
    Delete,
    /// It is taken out of the state, and stays in Azure.
    Forget,
}

/// A Kubernetes object that stands for a resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    /// Its external name if the log has that, and else its own.
    pub name: String,
}

/// One attribute that the client wants to change. Null is absence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Attribute {
    /// In Terraform's names. `[0]` is a list's only member, and `[*]` one of several that have no names.
    #[schema(value_type = String)]
    pub path: Path,
    /// The name of the only member that it lies in, if that has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    /// What the client has read.
    pub before: Value,
    /// What the configuration asks for.
    pub after: Value,
    /// The client calls it sensitive, or its name is a secret's.
    #[serde(skip_serializing_if = "is_false")]
    pub secret: bool,
    /// It lies inside a string of JSON.
    #[serde(skip_serializing_if = "is_false")]
    pub encoded: bool,
    /// What the configuration asks for is known only after the apply.
    #[serde(skip_serializing_if = "is_false")]
    pub unknown: bool,
    /// The plan that was just applied asked for another value.
    #[serde(skip_serializing_if = "is_false")]
    pub unstable: bool,
    /// For either of those: what the value comes from, what that waits for, and so on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
    /// `before` is not what the state had.
    #[serde(skip_serializing_if = "is_false")]
    pub drifted: bool,
    /// Nor did the state have `after`, so Azure has held two other values. This is never kept.
    #[serde(skip)]
    pub has_moved: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub forces_replacement: bool,
}

/// A function's call such as `timestamp()`, a data source or a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    pub name: String,
    /// Such as `main.tf:2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// What the plan does to it, if it is a resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
}

impl Origin {
    pub fn is_call(&self) -> bool {
        self.name.ends_with("()")
    }
}

fn is_false(value: &bool) -> bool {
    !value
}

impl Plan {
    /// Whether version 2 of the format can hold it.
    pub fn fits_version_2(&self) -> bool {
        let is_plain =
            |it: &Attribute| !(it.unknown || it.unstable || it.drifted || it.forces_replacement);
        let fits = |it: &Planned| {
            it.action != Action::Forget
                && it.reason.is_none()
                && it.previous_address.is_none()
                && !(it.imported || it.vanished)
                && it.attributes.iter().all(is_plain)
        };
        self.stage.is_none() && self.resources.iter().all(fits)
    }
}

impl Planned {
    /// An import or a move changes the state, even if it changes nothing in Azure.
    pub fn is_listed(&self) -> bool {
        self.action != Action::NoOp || self.imported || self.previous_address.is_some()
    }

    /// Whether applying it writes to Azure Resource Manager, or to a service behind that.
    pub fn changes_azure(&self) -> bool {
        !matches!(self.action, Action::NoOp | Action::Forget)
            && Client::named(&self.tool).planner().plans
    }

    /// Whether the user has asked for it to be destroyed or forgotten.
    pub fn is_meant(&self) -> bool {
        self.reason.is_some() || matches!(self.action, Action::Delete | Action::Forget)
    }

    /// Whether the attribute is why there is a change. A replacement takes others along.
    pub fn is_decided_by(&self, attribute: &Attribute) -> bool {
        // Version 2 kept only those that force it, and did not mark them.
        let is_unmarked = || !self.attributes.iter().any(|it| it.forces_replacement);
        self.action != Action::Replace
            || attribute.forces_replacement
            || self.reason.is_none() && is_unmarked()
    }

    /// Such as `azurerm_subnet`.
    pub fn kind(&self) -> &str {
        let is_it =
            |word: &&str| word.strip_prefix(&self.tool).is_some_and(|it| it.starts_with('_'));
        self.address.split('.').find(is_it).unwrap_or_default()
    }

    /// Its address without the keys of instances: `module.a.azurerm_subnet.b`.
    pub fn block(&self) -> String {
        let parts = self.address.split('[').map(|part| part.rsplit(']').next().unwrap_or(part));
        parts.collect()
    }

    /// azurerm may add to an id, after a `|`.
    pub fn resource_id(&self) -> Option<ResourceId> {
        ResourceId::parse(self.id.as_ref()?.split('|').next()?)
    }

    /// The key of the top-level resource that its id lies in.
    pub fn family(&self) -> Option<String> {
        Some(self.resource_id()?.family_key().to_owned())
    }
}

impl Action {
    pub fn destroys(self) -> bool {
        matches!(self, Self::Replace | Self::Delete)
    }
}

impl Attribute {
    /// Its path as the user writes it, which for a Kubernetes object is in camel case.
    pub fn spelt(&self, is_of_object: bool) -> Path {
        let step = |(at, step): (usize, &Step)| match step {
            // A key that follows a key is a map's.
            Step::Key(key) if is_of_object && self.path.head(at).last_key().is_none() => {
                Step::Key(camel_case(key))
            }
            other => other.clone(),
        };
        Path(self.path.0.iter().enumerate().map(step).collect())
    }

    /// The same as people say it: `default_node_pool.upgrade_settings.max_surge`.
    pub fn name(&self, is_of_object: bool) -> String {
        let mut path = self.spelt(is_of_object);
        path.0.retain(|step| !matches!(step, Step::Index(_)));
        path.to_string()
    }

    /// Whether the configuration leaves out a value that the client has read.
    pub fn is_removal(&self) -> bool {
        !self.unknown && is_unset(&self.after) && !is_zero(&self.before)
    }

    /// A replacement has null where an update has `[]` or `""`.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.after == other.after || is_unset(&self.after) && is_unset(&other.after)
    }

    /// The keys of its path, without the members of lists.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.0.iter().filter_map(Step::as_key)
    }
}

/// Null, `""`, or a list or map with nothing in it. A plan has any of these for what is not set.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(members) => members.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// An object, or a list of them.
pub fn is_block(value: &Value) -> bool {
    value.is_object() || value[0].is_object()
}

/// Unset, `false` or 0 throughout.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(on) => !on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::Array(members) => members.iter().all(is_zero),
        Value::Object(fields) => fields.values().all(is_zero),
        plain => is_unset(plain),
    }
}
