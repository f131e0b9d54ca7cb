//! The JSON form of a Terraform or OpenTofu plan. Only the resources that change are parsed in full.

use std::path::PathBuf;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::sensitive::{self, State, Variables};
use super::sources::{Module, Sources};
use super::{Dated, PlanFile, attributes};
use crate::arm::Client;
use crate::record::{Action, Attribute, Plan, Planned, without_values};
use crate::redact::{SecretKey, Sensitive};

/// A plan or a state has one of these near its start, whatever the order of its keys.
pub(super) const KEYS: [&str; 7] = [
    "applyable",
    "configuration",
    "format_version",
    "lineage",
    "planned_values",
    "resource_changes",
    "terraform_version",
];
pub(super) const REMEDY: &str =
    "run `terraform plan -out=tfplan`, and then `terraform show -json tfplan > plan.json`";

/// Its time is in whole seconds, so the last write before it can seem that much later.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_REFRESH: SignedDuration = SignedDuration::from_mins(30);
const MOST_SIBLINGS: usize = 6;

#[derive(Deserialize)]
struct Version {
    format_version: Option<String>,
}

#[derive(Deserialize)]
struct File<'a> {
    format_version: Option<String>,
    planned_values: Option<IgnoredAny>,
    #[serde(borrow)]
    resource_changes: Option<Vec<Resource<'a>>>,
    #[serde(borrow)]
    resource_drift: Option<Vec<Resource<'a>>>,
    #[serde(borrow)]
    output_changes: Option<HashMap<String, Change<'a>>>,
    #[serde(borrow)]
    prior_state: Option<State<'a>>,
    variables: Option<Variables>,
    #[serde(default)]
    configuration: Configuration,
    timestamp: Option<Timestamp>,
    complete: Option<bool>,
    #[serde(default)]
    errored: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: Module,
}

#[derive(Deserialize)]
struct Resource<'a> {
    address: String,
    #[serde(default)]
    module_address: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    mode: String,
    deposed: Option<IgnoredAny>,
    previous_address: Option<IgnoredAny>,
    #[serde(borrow)]
    change: Change<'a>,
}

#[derive(Deserialize)]
pub(super) struct Change<'a> {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    after_unknown: Option<&'a RawValue>,
    before_sensitive: Option<&'a RawValue>,
    after_sensitive: Option<&'a RawValue>,
    replace_paths: Option<Vec<Vec<Value>>>,
}

pub(super) fn read(bytes: &[u8], roots: &[PathBuf], key: &SecretKey) -> Result<PlanFile, String> {
    let file: File = serde_json::from_slice(bytes).or_else(|error| {
        // Another version need not have this one's shape.
        check(serde_json::from_slice::<Version>(bytes).ok().and_then(|it| it.format_version))?;
        Err(format!("the plan cannot be read: {}; {REMEDY}", without_values(&error)))
    })?;
    check(file.format_version.clone())?;
    if file.planned_values.is_none() && file.resource_changes.is_none() {
        return Err(format!("this is a state, not a plan; {REMEDY}"));
    }
    if file.errored {
        return Err("Terraform failed while it made this plan; mend that, and plan again".into());
    }
    let sensitive = file
        .sensitive(key)
        .map_err(|error| format!("the plan cannot be read: {}", without_values(&error)))?;
    let mut changes = file.resource_changes.unwrap_or_default();
    changes.retain(|resource| resource.mode != "data");
    let state = file.prior_state.unwrap_or_default();
    let compares_nothing =
        changes.is_empty() && state.resources().iter().any(|it| it.mode != "data");
    // A resource that has vanished from Azure has its id only here.
    let drift = file.resource_drift.unwrap_or_default();
    let drift: HashMap<_, _> = drift.iter().map(|it| (&it.address, &it.change)).collect();

    let mut sources = Sources::new(file.configuration.root_module, roots);
    let mut clean = HashMap::<_, Vec<String>>::default();
    let mut resources = Vec::with_capacity(changes.len());
    for resource in &changes {
        let change = &resource.change;
        let provider = resource.kind.split('_').next().unwrap_or_default();
        let mut planned = Planned {
            address: resource.address.clone(),
            tool: provider.to_owned(),
            action: change.action(),
            has_new_address: change.importing.or(resource.previous_address).is_some(),
            ..Planned::default()
        };
        let client = Client::named(provider);
        if client.plans && resource.deposed.is_none() {
            planned.id = change.id().or_else(|| drift.get(&resource.address)?.id());
            let attributes = resource.attributes(client, key).map_err(|error| {
                format!("{} cannot be read: {}", resource.address, without_values(&error))
            });
            planned.attributes = attributes?;
        }
        let block = sources.block(&resource.module_address, &resource.kind, &resource.name);
        if planned.action == Action::NoOp {
            let siblings = clean.entry(block.clone()).or_default();
            siblings.extend((siblings.len() < MOST_SIBLINGS).then(|| resource.address.clone()));
        }
        if planned.is_listed() || planned.id.is_some() {
            resources.push((planned, block));
        }
    }
    let placed = resources.into_iter().map(|(mut planned, block)| {
        if planned.action != Action::NoOp {
            planned.clean_siblings = clean.get(&block).cloned().unwrap_or_default();
            (planned.file, planned.line) = sources.find(&block).unzip();
        }
        planned
    });
    let (resources, partial) = (placed.collect(), file.complete == Some(false));
    let plan = Plan { started: file.timestamp, edited: None, partial, resources };
    let plans = vec![Dated::new(plan, ROUNDING, LONGEST_REFRESH)];
    Ok(PlanFile { plans, sources, sensitive, compares_nothing })
}

impl File<'_> {
    fn sensitive(&self, key: &SecretKey) -> serde_json::Result<Sensitive> {
        let mut found = Sensitive::new(key.clone());
        for resource in self.resource_changes.iter().chain(&self.resource_drift).flatten() {
            sensitive::in_resource(&mut found, &resource.change.sides(), &resource.change.masks())?;
        }
        for resource in self.prior_state.iter().flat_map(State::resources) {
            sensitive::in_resource(&mut found, &[resource.values], &[resource.sensitive_values])?;
        }
        for output in self.output_changes.iter().flat_map(HashMap::values) {
            sensitive::in_output(&mut found, output)?;
        }
        if let Some(given) = &self.variables {
            sensitive::in_variables(&mut found, given, &self.configuration.root_module.variables);
        }
        Ok(found)
    }
}

/// Terraform wrote 0.x, in the same shape, until it declared the format stable.
fn check(version: Option<String>) -> Result<(), String> {
    match version.as_deref().and_then(|it| it.split('.').next()) {
        None | Some("0" | "1") => Ok(()),
        Some(major) => Err(format!(
            "the plan is in format version {major:.8}, and this armtap reads version 1; upgrade armtap"
        )),
    }
}

impl Resource<'_> {
    fn attributes(&self, client: &Client, key: &SecretKey) -> serde_json::Result<Vec<Attribute>> {
        let is_tabled = || client.tables().iter().any(|it| it.kind.as_ref() == Some(&self.kind));
        match self.change.action() {
            Action::Create if is_tabled() => {
                Ok(attributes::left_to_azure(client, &self.kind, &parse(self.change.after)?))
            }
            _ => self.change.attributes(key),
        }
    }
}

pub(super) fn parse(raw: Option<&RawValue>) -> serde_json::Result<Value> {
    serde_json::from_str(raw.map_or("null", RawValue::get))
}

impl Change<'_> {
    fn action(&self) -> Action {
        let has = |action: &str| self.actions.iter().any(|it| it == action);
        match (has("create"), has("delete")) {
            (true, true) => Action::Replace,
            (true, false) => Action::Create,
            (false, true) => Action::Delete,
            (false, false) if has("update") => Action::Update,
            (false, false) if has("forget") => Action::Forget,
            (false, false) => Action::NoOp,
        }
    }

    /// Before and after.
    pub fn sides(&self) -> [Option<&RawValue>; 2] {
        [self.before, self.after]
    }

    /// Each has `true` for what is sensitive on its side.
    pub fn masks(&self) -> [Option<&RawValue>; 2] {
        [self.before_sensitive, self.after_sensitive]
    }

    /// An id of a data plane is a URL, and no ARM id.
    fn id(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }
        let Identified { id } = serde_json::from_str(self.before?.get()).ok()?;
        id.starts_with('/').then(|| id.split('?').next().unwrap_or_default().to_owned())
    }

    fn attributes(&self, key: &SecretKey) -> serde_json::Result<Vec<Attribute>> {
        // A replacement with no paths was asked for, or is of a tainted resource.
        let forcing = match (self.action(), &self.replace_paths) {
            (Action::Update, _) => None,
            (Action::Replace, Some(paths)) => Some(paths),
            _ => return Ok(Vec::new()),
        };
        let (mut before, mut after): (Value, Value) = (parse(self.before)?, parse(self.after)?);
        attributes::mark_unknown(&mut after, &parse(self.after_unknown)?);
        for mask in [parse(self.before_sensitive)?, parse(self.after_sensitive)?] {
            [&mut before, &mut after].into_iter().for_each(|it| attributes::hide(it, &mask, key));
        }
        let keys = |path: &Vec<Value>| -> Vec<String> {
            path.iter().filter_map(Value::as_str).map(str::to_owned).collect()
        };
        let forcing: Option<Vec<_>> = forcing.map(|paths| paths.iter().map(keys).collect());
        Ok(attributes::between(&before, &after, forcing.as_deref()))
    }
}
