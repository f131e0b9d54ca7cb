//! Says what to do about a finding, in the terms of the client that made the writes.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::snippet::{Field, Language};
use super::{Cause, Finding, Rule, Severity};
use crate::arm::{Profile, ResourceId, Tool, Writer};
use crate::json::{Node, Path};
use crate::redact::has_marker;

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fix {
    /// The field as the client's user writes it or, where that is not known, its ARM path.
    pub field: String,
    pub advice: String,
    /// Ready to copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// Of the snippet: `hcl`, `yaml` or `sh`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
}

/// One entry of `config/fixes.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    causes: Vec<Cause>,
    rules: Option<Vec<Rule>>,
    tools: Option<Vec<String>>,
    path: Option<Path>,
    withdrawn: Option<bool>,
    advice: String,
    command: Option<String>,
    snippet: Option<Snippet>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Snippet {
    Set,
    Ignore,
}

/// One entry of `config/aks-fields.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Names {
    arm: Path,
    terraform: Option<String>,
    terraform_pool: Option<String>,
    azurerm_3: Option<String>,
    crossplane: Option<String>,
    crossplane_pool: Option<String>,
    capz: Option<String>,
    #[serde(default)]
    translated: Vec<String>,
}

static RECIPES: LazyLock<Vec<Recipe>> =
    LazyLock::new(|| table(include_str!("../../config/fixes.toml")));
static NAMES: LazyLock<Vec<Names>> =
    LazyLock::new(|| table(include_str!("../../config/aks-fields.toml")));

fn table<T: serde::de::DeserializeOwned>(text: &str) -> Vec<T> {
    let tables: std::collections::BTreeMap<String, Vec<T>> =
        toml::from_str(text).expect("the compiled-in tables are valid");
    tables.into_values().flatten().collect()
}

/// The client's own name for the field at `path`, or for the block or map that holds it.
fn field_for(
    resource: &ResourceId,
    writer: &Writer,
    path: &Path,
    is_further_pool: bool,
) -> Option<(Field, &'static Names)> {
    let known = NAMES.iter().filter(|_| Profile::of(resource.resource_type()).lists_in_full);
    let names = known
        .filter(|names| names.arm.covers(path))
        .max_by_key(|names| (names.arm.0.len(), names.arm.last_key().is_some()))?;
    let is_further_pool = is_further_pool && names.terraform_pool.is_some();
    let (language, root, name, client) = match writer.kind() {
        Tool::Azurerm if is_further_pool => (Language::Hcl, "", &names.terraform_pool, ""),
        Tool::Azurerm => (Language::Hcl, "", &names.terraform, "terraform"),
        Tool::Crossplane if is_further_pool => {
            (Language::Yaml, "spec.forProvider.", &names.crossplane_pool, "")
        }
        Tool::Crossplane => (Language::Yaml, "spec.forProvider.", &names.crossplane, "crossplane"),
        Tool::Capz => (Language::Yaml, "spec.", &names.capz, "capz"),
        _ => return None,
    };
    let is_verbatim = !names.translated.iter().any(|translated| translated == client);
    Some((Field { name: format!("{root}{}", name.as_ref()?), language, is_verbatim }, names))
}

/// Whether the client is known to have a setting for exactly this field.
pub(super) fn is_settable(resource: &ResourceId, writer: &Writer, path: &Path) -> bool {
    field_for(resource, writer, path, false).is_some_and(|(_, names)| names.arm.matches(path))
}

/// `pool` is the pool that the suspect lies in, if it does; `made_apart`, whether it was created
/// by a write of its own.
pub(super) fn suggest(
    finding: &Finding,
    resource: &ResourceId,
    made_apart: bool,
    pool: Option<Node>,
) -> Option<Fix> {
    let suspect = finding.culprit().filter(|_| finding.severity > Severity::Note)?;
    let (path, writer, profile) =
        (suspect.keyed_path(), finding.writers.first()?, Profile::of(resource.resource_type()));
    let recipe = RECIPES.iter().find(|recipe| {
        recipe.causes.contains(&suspect.cause)
            && recipe.withdrawn.is_none_or(|wanted| wanted == suspect.withdrawn)
            && recipe.rules.as_ref().is_none_or(|rules| rules.contains(&finding.rule))
            && recipe.tools.as_ref().is_none_or(|tools| tools.contains(&writer.tool))
            && recipe.path.as_ref().is_none_or(|known| profile.lists_in_full && known.covers(&path))
    })?;
    // A cluster's own pool is always a system pool.
    let is_further_pool = made_apart || pool.and_then(|pool| pool.get_str("mode")) == Some("User");
    let named = field_for(resource, writer, &path, is_further_pool);
    let is_exact = named.as_ref().is_some_and(|(_, names)| names.arm.matches(&path));
    let is_entry = named.as_ref().is_some_and(|(field, names)| {
        field.is_verbatim && profile.is_map_entry(&path) && names.arm.matches(&path.parent())
    });
    let entry = path.last_key().filter(|_| is_entry);

    let mut spoken = match (&named, entry) {
        (Some((field, _)), Some(key)) => format!("{}[{}]", field.name, Value::from(key)),
        (Some((field, _)), None) if is_exact => field.name.clone(),
        (Some((field, names)), None) => format!("{} ({})", field.name, path.below(&names.arm)),
        (None, _) => suspect.path.clone(),
    };
    let field =
        named.as_ref().map_or_else(|| suspect.path.clone(), |(field, _)| field.name.clone());
    if let Some((_, names)) = &named {
        spoken += &whereabouts(writer.kind(), names, is_further_pool);
    }
    let advice = recipe
        .advice
        .replace("{order}", &order_of(suspect.held.as_ref()))
        .replace("{field}", &spoken);

    let snippet =
        match (&recipe.command, recipe.snippet, named.as_ref().filter(|_| is_exact || is_entry)) {
            (Some(command), ..) => shell_line(command, resource).map(|line| (line, "sh")),
            (_, Some(Snippet::Set), Some((field, _))) => {
                let value = suspect.held.as_ref().filter(|held| {
                    field.is_verbatim && !held.is_object() && !has_marker(&held.to_string())
                });
                value.map(|value| (field.set(entry, value), field.language.name()))
            }
            (_, Some(Snippet::Ignore), Some((field, _))) => {
                field.ignore(entry, suspect.sent.as_ref()).map(|text| (text, field.language.name()))
            }
            _ => None,
        };
    let (snippet, language) = snippet.map(|(text, language)| (text, language.to_owned())).unzip();
    Some(Fix { field, advice, snippet, language })
}

/// Which of the client's resources has the field, where that is not the cluster's own.
fn whereabouts(tool: Tool, names: &Names, is_further_pool: bool) -> String {
    let is_pool = names.terraform_pool.is_some();
    let kind = match tool {
        Tool::Azurerm if is_pool && is_further_pool => {
            " of the azurerm_kubernetes_cluster_node_pool"
        }
        Tool::Crossplane if is_pool && is_further_pool => " of the KubernetesClusterNodePool",
        Tool::Capz if is_pool => " of the AzureManagedMachinePool",
        _ => "",
    };
    match &names.azurerm_3 {
        Some(old) if tool == Tool::Azurerm => format!("{kind} ({old} before azurerm 4)"),
        _ => kind.to_owned(),
    }
}

fn order_of(list: Option<&Value>) -> String {
    let members = list.and_then(Value::as_array).into_iter().flatten().take(20);
    members
        .map(|member| member.get("name").unwrap_or(member).to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

fn shell_line(template: &str, resource: &ResourceId) -> Option<String> {
    let words = template.split(' ').map(|word| match word {
        "{group}" => shlex::try_quote(resource.group()?).ok(),
        "{subscription}" => shlex::try_quote(resource.subscription()?).ok(),
        "{name}" => shlex::try_quote(resource.name()).ok(),
        plain => Some(plain.into()),
    });
    Some(words.collect::<Option<Vec<_>>>()?.join(" "))
}
