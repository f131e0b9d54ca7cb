//! Collects what a Terraform plan marks as sensitive, in resources that change or not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::change::{Change, parse};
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
    pub values: Option<&'a RawValue>,
    pub sensitive_values: Option<&'a RawValue>,
}

/// A plan's `variables` have the `value`, and its `configuration` says which are `sensitive`.
pub(super) type Variables = BTreeMap<String, Value>;

impl State<'_> {
    pub fn resources(&self) -> Vec<&StateResource<'_>> {
        let mut found = Vec::new();
        let mut modules = vec![&self.values.root_module];
        while let Some(module) = modules.pop() {
            found.extend(&module.resources);
            modules.extend(&module.child_modules);
        }
        found
    }
}

/// Of a resource or of its mask. A plan is large and few attributes are marked, so none is parsed yet.
type Attributes<'a> = HashMap<Cow<'a, str>, &'a RawValue>;

fn attributes(raw: &RawValue) -> Attributes<'_> {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// azurerm may add to an id after a `|`, and azapi after a `?`.
fn id_of(resource: &Attributes) -> Option<ResourceId> {
    let id: String = serde_json::from_str(resource.get("id")?.get()).ok()?;
    ResourceId::parse(id.split(['|', '?']).next()?)
}

fn distinct<'a>(raws: &[Option<&'a RawValue>]) -> Vec<&'a RawValue> {
    let mut raws: Vec<_> = raws.iter().flatten().copied().collect();
    raws.dedup_by_key(|raw| raw.get());
    raws
}

/// Terraform hides both sides of a change if either is marked.
pub(super) fn in_resource(
    found: &mut Sensitive,
    sides: &[Option<&RawValue>],
    masks: &[Option<&RawValue>],
) -> serde_json::Result<()> {
    let sides: Vec<_> = distinct(sides).into_iter().map(attributes).collect();
    let id = sides.iter().find_map(id_of);
    if let Some(id) = &id {
        found.add_id(id);
    }
    for mask in distinct(masks) {
        let marks = attributes(mask);
        for (name, value) in sides.iter().flatten() {
            let mark = if mask.get() == "true" { Some(mask) } else { marks.get(name).copied() };
            if mark.is_some_and(|mark| mark.get().contains("true")) {
                found.add(id.as_ref(), name, &parse(Some(value))?, &parse(mark)?);
            }
        }
    }
    Ok(())
}

/// An output that is a whole resource has to be marked for any one secret in it, and Terraform
/// still prints the rest of that resource.
pub(super) fn in_output(found: &mut Sensitive, change: &Change) -> serde_json::Result<()> {
    for side in change.sides() {
        let value = parse(side)?;
        for mask in change.masks().into_iter().filter(|_| !value.is_object() && !value.is_array()) {
            found.add(None, "", &value, &parse(mask)?);
        }
    }
    Ok(())
}

pub(super) fn in_variables(found: &mut Sensitive, given: &Variables, declared: &Variables) {
    for (name, variable) in given {
        if let Some(declaration) = declared.get(name) {
            found.add(None, name, &variable["value"], &declaration["sensitive"]);
        }
    }
}
