//! The JSON form of a Terraform or OpenTofu plan. Only the resources that change are parsed in full.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::change::{Change, Reader, Resource};
use super::edit::Configuration;
use super::sensitive::{self, State, Variables};
use super::sources::{Module, Sources, without_keys};
use super::{Dated, PlanFile};
use crate::json::Doc;
use crate::record::{Action, Plan, Stage, without_values};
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
const ALONE: &str = "Give armtap only what `terraform show -json` prints. If a wrapper adds to that, \
    turn it off: for setup-terraform, that is `terraform_wrapper: false`";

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
    #[serde(default)]
    terraform_version: String,
    planned_values: Option<IgnoredAny>,
    #[serde(borrow)]
    resource_changes: Option<Vec<Resource<'a>>>,
    #[serde(borrow)]
    resource_drift: Option<Vec<Resource<'a>>>,
    #[serde(borrow)]
    output_changes: Option<BTreeMap<String, Change<'a>>>,
    #[serde(borrow)]
    prior_state: Option<State<'a>>,
    variables: Option<Variables>,
    #[serde(default)]
    configuration: Declarations,
    timestamp: Option<Timestamp>,
    complete: Option<bool>,
    #[serde(default)]
    applyable: bool,
    #[serde(default)]
    errored: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declarations {
    root_module: Module,
}

/// What it takes to apply a plan, and to make the same one again. It has secrets in clear.
#[derive(Default)]
pub struct Application {
    /// Terraform's major and minor version.
    pub version: (u32, u32),
    /// Applying it changes something, if only in the state.
    pub has_changes: bool,
    /// The names of those that change.
    pub outputs: Vec<String>,
    pub variables: Vec<Variable>,
    /// It was made with `-destroy`.
    pub is_destruction: bool,
    /// It says that it leaves nothing out.
    pub is_complete: bool,
    /// By address: what is to be done, and the JSON of the resource before and after that.
    pub(super) changes: HashMap<String, (Action, [String; 2])>,
}

pub struct Variable {
    pub name: String,
    pub value: Value,
    /// Without a value, Terraform prompts for it.
    pub is_required: bool,
}

impl Application {
    pub fn has(&self, address: &str) -> bool {
        self.changes.contains_key(address)
    }

    /// What each resource that changes is, and what it is to be as far as that is known yet.
    pub fn values(&self) -> impl Iterator<Item = Doc> {
        let sides = self.changes.values().flat_map(|(_, sides)| sides);
        sides.filter_map(|side| Doc::parse(side.as_bytes()).ok())
    }
}

/// `applied` is of the plan that was applied just before this one was made, if there is one.
/// Says what stands in the way, if there is a plan in a file that does not start with one.
pub(super) fn text_in_front(bytes: &[u8]) -> Option<String> {
    let before = &bytes[..memchr::memmem::find(bytes, b"\"format_version\"")?];
    let mut lines = before.rsplit(|byte| *byte == b'\n');
    let has_prefix = !matches!(lines.next()?.trim_ascii(), b"" | b"{");
    let line = lines.count() + 1;
    Some(match has_prefix {
        true => format!(
            "line {line}: the plan has a prefix, such as the time that a CI runner puts before each \
             line of its log. Have the job save it to a file: {REMEDY}"
        ),
        false => format!("line {line}: other output comes before the plan. {ALONE}"),
    })
}

pub(super) fn read(
    bytes: &[u8],
    roots: &[PathBuf],
    key: &SecretKey,
    applied: Option<&Application>,
) -> Result<PlanFile, String> {
    let file: File = serde_json::from_slice(bytes).or_else(|error| {
        // Another version need not have this one's shape.
        check(serde_json::from_slice::<Version>(bytes).ok().and_then(|it| it.format_version))?;
        let mut documents = serde_json::Deserializer::from_slice(bytes).into_iter::<File>();
        if documents.next().is_some_and(|first| first.is_ok()) {
            return Err(format!("line {}: other output follows the plan. {ALONE}", error.line()));
        }
        Err(format!("the plan cannot be read: {}; {REMEDY}", without_values(&error)))
    })?;
    check(file.format_version.clone())?;
    if file.planned_values.is_none() && file.resource_changes.is_none() {
        return Err(format!("this is a state, not a plan; {REMEDY}"));
    }
    if file.errored {
        return Err("Terraform failed while it made this plan; fix that, and plan again".into());
    }
    let sensitive = file
        .sensitive(key)
        .map_err(|error| format!("the plan cannot be read: {}", without_values(&error)))?;
    let mut application = file.application();
    let mut changes = file.resource_changes.unwrap_or_default();
    let pending = changes.iter().filter(|it| it.is_data() || it.change.action() != Action::NoOp);
    let pending = pending
        .map(|it| (without_keys(&it.address), (!it.is_data()).then(|| it.change.action())))
        .collect();
    changes.retain(|resource| !resource.is_data());
    let state = file.prior_state.unwrap_or_default();
    let compares_nothing =
        changes.is_empty() && state.resources().iter().any(|it| it.mode != "data");
    let drift = file.resource_drift.unwrap_or_default();
    let mut reader = Reader {
        sources: Sources::new(file.configuration.root_module, roots),
        drift: drift.iter().map(|it| (&*it.address, &it.change)).collect(),
        pending,
        applied,
        key,
        sensitive: &sensitive,
    };

    let mut clean = HashMap::<_, Vec<String>>::default();
    let mut resources = Vec::with_capacity(changes.len());
    for resource in &changes {
        let planned = reader.read(resource).map_err(|error| {
            format!("{} cannot be read: {}", resource.address, without_values(&error))
        })?;
        application.has_changes |= planned.is_listed();
        let block = (reader.sources.folder(&resource.module()), resource.name());
        if planned.action == Action::NoOp {
            let siblings = clean.entry(block.clone()).or_default();
            if siblings.len() < MOST_SIBLINGS {
                siblings.push(resource.address.clone());
            }
        }
        if planned.is_listed() || planned.id.is_some() || resource.is_azures() {
            resources.push((planned, block));
        }
    }
    let with_siblings = resources.into_iter().map(|(mut planned, block)| {
        if planned.action != Action::NoOp {
            planned.clean_siblings = clean.get(&block).cloned().unwrap_or_default();
        }
        planned
    });
    let plan = Plan {
        started: file.timestamp,
        edited: None,
        partial: file.complete == Some(false),
        stage: applied.map(|_| Stage::AfterApply),
        resources: with_siblings.collect(),
    };
    let configuration = Configuration::new(reader.sources, instances(&changes), plan.partial);
    let plans = vec![Dated::new(plan, ROUNDING, LONGEST_REFRESH)];
    Ok(PlanFile { plans, sensitive, compares_nothing, application, configuration })
}

/// The address and the planned values of each resource that has the name of one that changes in place.
fn instances(resources: &[Resource]) -> Vec<(String, String)> {
    let is_changed =
        |it: &&Resource| matches!(it.change.action(), Action::Update | Action::Replace);
    let names: HashSet<_> = resources.iter().filter(is_changed).map(Resource::name).collect();
    let alike = resources.iter().filter(|it| names.contains(&it.name()));
    alike
        .filter_map(|it| Some((it.address.clone(), it.change.sides()[1]?.get().to_owned())))
        .collect()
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
        for output in self.output_changes.iter().flat_map(BTreeMap::values) {
            sensitive::in_output(&mut found, output)?;
        }
        if let Some(given) = &self.variables {
            sensitive::in_variables(&mut found, given, &self.configuration.root_module.variables);
        }
        Ok(found)
    }

    fn application(&self) -> Application {
        let mut numbers = self.terraform_version.split('.').map(|it| it.parse().unwrap_or(0));
        let outputs = self.output_changes.iter().flatten();
        let outputs: Vec<_> = outputs
            .filter(|(_, change)| change.action() != Action::NoOp)
            .map(|(name, _)| name.clone())
            .collect();
        let declared = &self.configuration.root_module.variables;
        let variable = |(name, given): (&String, &Value)| Variable {
            name: name.clone(),
            value: given["value"].clone(),
            is_required: declared.get(name).is_some_and(|it| it.get("default").is_none()),
        };
        let resources = self.resource_changes.iter().flatten().filter(|it| it.is_current());
        let change = |it: &Resource| {
            let action = it.change.action();
            let sides = it.change.sides().map(|side| side.filter(|_| action != Action::NoOp));
            (
                it.address.clone(),
                (action, sides.map(|it| it.map_or("null", RawValue::get).to_owned())),
            )
        };
        Application {
            version: (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
            has_changes: self.applyable || !outputs.is_empty(),
            outputs,
            variables: self.variables.iter().flatten().map(variable).collect(),
            is_destruction: resources.clone().any(Resource::is_destroyed_on_request),
            is_complete: self.complete == Some(true),
            changes: resources.map(change).collect(),
        }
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
