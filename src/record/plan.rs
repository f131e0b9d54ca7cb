//! What a client says that it wants to change: a Terraform plan, or a Crossplane provider's diff,
//! cut down to its addresses and its changed attributes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::arm::ResourceId;
use crate::arm::client::camel_case;
use crate::json::{Path, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Plan {
    /// When the client began to plan, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started: Option<Timestamp>,
    /// When a file of the configuration was last saved, if armtap ran the plan itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub edited: Option<Timestamp>,
    /// It leaves resources out, as one made with `-target` does.
    #[serde(skip_serializing_if = "is_false")]
    pub partial: bool,
    pub resources: Vec<Planned>,
}

/// One resource of a plan, changed or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Planned {
    pub address: String,
    /// The client that writes it, named as a writer's `tool` is.
    pub tool: String,
    pub action: Action,
    /// It is imported or moved, which changes the state even if it changes nothing in Azure.
    #[serde(skip)]
    pub has_new_address: bool,
    /// Its ARM id, if it has one yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// What Crossplane says in place of an id.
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
    /// For a replacement, only those that force it. For a creation, those that it leaves unset and
    /// that are known to come back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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
}

fn is_false(value: &bool) -> bool {
    !value
}

impl Planned {
    pub fn is_listed(&self) -> bool {
        self.action != Action::NoOp || self.has_new_address
    }

    /// The key of the top-level resource that its id lies in. azurerm may add to an id, after a `|`.
    pub fn family(&self) -> Option<String> {
        Some(ResourceId::parse(self.id.as_ref()?.split('|').next()?)?.family_key().to_owned())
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
