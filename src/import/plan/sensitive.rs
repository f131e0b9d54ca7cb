//! Collects what a Terraform plan marks as sensitive, in resources that change or not.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::terraform::{Change, parse};
use crate::arm::ResourceId;
use crate::redact::Sensitive;

/// A plan's `prior_state`. It alone has the data sources, and what `-target` leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct State<'a> {
    #[serde(borrow)]
    values: StateValues<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateValues<'a> {
    #[serde(borrow)]
    root_module: StateModule<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateModule<'a> {
    #[serde(borrow)]
    resources: Vec<StateResource<'a>>,
    child_modules: Vec<StateModule<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StateResource<'a> {
    pub mode: String,
    #[serde(borrow)]
    values: Option<&'a RawValue>,
    sensitive_values: Option<&'a RawValue>,
}

/// A plan's `variables` have the `value`, and its `configuration` says which are `sensitive`.
pub(super) type Variables = BTreeMap<String, Value>;

impl State<'_> {
    pub fn resources(&self) -> Vec<&StateResource<'_>> {
        let (mut found, mut modules) = (Vec::new(), vec![&self.values.root_module]);
        while let Some(module) = modules.pop() {
            found.extend(&module.resources);
            modules.extend(&module.child_modules);
        }
        found
    }
}

/// azurerm may add to an id after a `|`, and azapi after a `?`.
fn id_of(resource: &Value) -> Option<ResourceId> {
    ResourceId::parse(resource["id"].as_str()?.split(['|', '?']).next()?)
}

fn add_sides(found: &mut Sensitive, sides: &[Value], masks: &[Value]) {
    let id = sides.iter().find_map(id_of);
    id.iter().for_each(|id| found.add_id(id));
    for side in sides {
        masks.iter().for_each(|mask| found.add(id.as_ref(), side, mask));
    }
}

pub(super) fn in_state(found: &mut Sensitive, resource: &StateResource) -> serde_json::Result<()> {
    add_sides(found, &[parse(resource.values)?], &[parse(resource.sensitive_values)?]);
    Ok(())
}

/// Terraform hides both sides if either is marked.
pub(super) fn in_resource(found: &mut Sensitive, change: &Change) -> serde_json::Result<()> {
    add_sides(found, &change.sides()?, &change.masks()?);
    Ok(())
}

/// An output that is a whole resource has to be marked for any one secret in it, and Terraform
/// still prints the rest of that resource.
pub(super) fn in_output(found: &mut Sensitive, change: &Change) -> serde_json::Result<()> {
    let mut sides = Vec::from(change.sides()?);
    sides.retain(|side| !side.is_object() && !side.is_array());
    add_sides(found, &sides, &change.masks()?);
    Ok(())
}

pub(super) fn in_variables(found: &mut Sensitive, given: &Variables, declared: &Variables) {
    for (name, variable) in given {
        if let Some(declaration) = declared.get(name) {
            found.add(None, &variable["value"], &declaration["sensitive"]);
        }
    }
}
