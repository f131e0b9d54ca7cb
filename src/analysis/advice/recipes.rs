//! The recipes of `config/`, each with the evidence that it needs. `config/README.md` explains
//! each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::analysis::finding::{Cause, Finding, RuleName, Suspect};
use crate::arm::{Profile, ResourceId};
use crate::json::Path;
use crate::plan::edit::Way;
use crate::shell::Shell;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Recipe {
    rules: Option<Vec<RuleName>>,
    causes: Option<Vec<Cause>>,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(rename = "type")]
    resource_type: Option<String>,
    path: Option<Path>,
    #[serde(default)]
    security: bool,
    pub text: Option<String>,
    /// A sentence to add to whichever text is chosen.
    remark: Option<String>,
    pub command: Option<String>,
    pub snippet: Option<Action>,
    #[serde(default)]
    pub edits: Vec<Way>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    /// Give the fields the values that Azure holds.
    Set,
    /// Have the client leave the fields alone.
    Ignore,
}

static GENERAL: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    let file: BTreeMap<String, Vec<Recipe>> =
        toml::from_str(include_str!("../../../config/advice.toml"))
            .unwrap_or_else(|error| panic!("config/advice.toml: {error}"));
    file.into_values().flatten().collect()
});

fn read(table: &toml::Table) -> Recipe {
    table.clone().try_into().unwrap_or_else(|error| panic!("a recipe in config/: {error}"))
}

/// The first recipe that fits a suspect and whose action is possible, and the remarks that fit.
pub(super) fn choose(
    finding: &Finding,
    suspect: &Suspect,
    resource: &ResourceId,
    bears_on_security: bool,
    is_possible: impl Fn(Action) -> bool,
) -> Option<(Recipe, Vec<String>)> {
    let path = suspect.keyed_path();
    let client = finding.writers.first()?.client();
    let fits = |recipe: &Recipe| {
        recipe.rules.as_ref().is_none_or(|rules| rules.contains(&finding.rule))
            && recipe.causes.as_ref().is_none_or(|causes| causes.contains(&suspect.cause))
            && recipe.needs.iter().all(|reason| suspect.has_reason(reason))
            && (!suspect.has_reason("owned")
                || recipe.text.is_none()
                || recipe.needs.iter().any(|it| it == "owned"))
            && recipe
                .resource_type
                .as_ref()
                .is_none_or(|it| it.eq_ignore_ascii_case(resource.resource_type()))
            && recipe.path.as_ref().is_none_or(|known| known.covers(&path))
            && (bears_on_security || !recipe.security)
            && recipe.snippet.is_none_or(&is_possible)
    };
    let particular = client.advice.iter().chain(&Profile::of(resource.resource_type()).advice);
    let mut particular: Vec<_> = particular.map(read).filter(fits).collect();
    let remarks = particular.iter_mut().filter_map(|recipe| recipe.remark.take()).collect();
    let chosen = particular.into_iter().find(|recipe| recipe.text.is_some());
    Some((chosen.or_else(|| GENERAL.iter().find(|recipe| fits(recipe)).cloned())?, remarks))
}

/// Replaces each `{name}` that `value` knows. What it puts in is not looked at again.
pub(super) fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = template.split('{');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        match part.split_once('}').and_then(|(name, rest)| Some(value(name)? + rest)) {
            Some(filled) => text + &filled,
            None => text + "{" + part,
        }
    })
}

/// The line, and its language.
pub(super) fn shell_line(
    template: &str,
    resource: &ResourceId,
    target: &ResourceId,
) -> Option<(String, &'static str)> {
    let words = template.split(' ').map(|word| match word {
        "{subscription}" => Shell::NATIVE.az_argument(resource.subscription()?),
        "{group}" => Shell::NATIVE.az_argument(resource.group()?),
        "{name}" => Shell::NATIVE.az_argument(resource.name()),
        "{id}" => Shell::NATIVE.az_argument(target.as_str()),
        plain => Some(plain.into()),
    });
    Some((words.collect::<Option<Vec<_>>>()?.join(" "), Shell::NATIVE.language()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::rank::reason_names;
    use crate::arm::Client;

    #[test]
    fn every_recipe_is_read_and_names_only_rules_and_reasons_that_exist() {
        let clients = Client::all().iter().flat_map(|client| &client.advice);
        let types = Profile::described().iter().flat_map(|profile| &profile.advice);
        let of_rules = [
            "keeps-returning",
            "two-urls",
            "missing",
            "sent-back",
            "removed-later",
            "drift",
            "recurs",
            "resent",
            "call",
            "data-source",
            "resource",
            "left-out",
            "owned",
        ];
        for recipe in clients.chain(types).map(read).chain(GENERAL.iter().cloned()) {
            assert!(recipe.text.is_some() != recipe.remark.is_some());
            for need in &recipe.needs {
                assert!(reason_names().chain(of_rules).any(|name| name == need), "{need}");
            }
        }
    }
}
