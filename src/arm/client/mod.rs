//! The tools that write to ARM, from `config/clients`: their User-Agents, their habits, and the forms
//! that their configuration takes. `config/README.md` explains each key.

mod names;
mod schema;

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use names::{Field, Setting, camel_case};
pub use schema::Schema;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/clients.rs"));

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Client {
    pub name: String,
    pub title: Option<String>,
    user_agents: Vec<String>,
    wraps: Vec<String>,
    pub shows_diff: Option<String>,
    pub plans: bool,
    pub plans_in_arm: bool,
    pub by_hand: bool,
    pub sends_unset_as_empty: bool,
    pub overlooks_form: bool,
    pub reconciles: bool,
    resync: Option<Resync>,
    pub renamed_in: Option<u32>,
    #[serde(rename = "form")]
    forms: Vec<Form>,
    #[serde(rename = "resource")]
    resources: Vec<names::Resource>,
    /// Recipes, which the analysis reads.
    pub advice: Vec<toml::Table>,
}

/// The timer of a client that computes no diff, and sends every resource again from time to time.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resync {
    /// Writes this far apart need no further sign that the timer makes them.
    pub least_minutes: u16,
    /// What sets its period.
    pub setting: String,
}

/// One way in which a client's users write their configuration.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Form {
    pub label: Option<String>,
    since: Option<(u32, u32)>,
    api_version: Option<String>,
    pub syntax: Syntax,
    #[serde(default)]
    pub names: Naming,
    pub root: Option<String>,
    #[serde(default)]
    pub blocks_are_lists: bool,
    pub ignore: Option<Ignoring>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Syntax {
    Hcl,
    Yaml,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Naming {
    /// Only as the client's tables say.
    #[default]
    Table,
    Arm,
    /// As far as its schema is known.
    Schema(Schema),
}

/// How a client is told to leave a field alone.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ignoring {
    Lifecycle,
    InitProvider,
    Options,
}

/// What one request's User-Agent says of its client, beyond which client it is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Release {
    /// Major and minor.
    pub version: Option<(u32, u32)>,
    /// The same of the Terraform provider that it is, or is built on.
    pub provider: Option<(u32, u32)>,
    /// It computes no diff, or writes through a client that computes none.
    pub resyncs: bool,
}

static CLIENTS: LazyLock<Vec<Client>> = LazyLock::new(|| {
    let read = |(name, text): &(&str, &str)| {
        toml::from_str(text).unwrap_or_else(|error| panic!("config/clients/{name}: {error}"))
    };
    let mut clients: Vec<Client> = FILES.iter().map(read).collect();
    names::inherit(&mut clients);
    clients
});

static UNKNOWN: LazyLock<Client> = LazyLock::new(Client::default);

impl Client {
    pub fn all() -> &'static [Self] {
        &CLIENTS
    }

    /// A client that is not known has no habits and no forms.
    pub fn named(name: &str) -> &'static Self {
        Self::all().iter().find(|client| client.name == name).unwrap_or(&UNKNOWN)
    }

    /// A wrapper repeats the User-Agent of the tool inside it. Terraform repeats that of the az that
    /// starts it, so a client that is driven by hand comes last.
    pub fn identify(user_agent: &str) -> Option<&'static Self> {
        let named = || Self::all().iter().filter(|client| client.is_in(user_agent));
        let is_wrapped = |inner: &Self| named().any(|outer| outer.wraps.contains(&inner.name));
        named().filter(|client| !is_wrapped(client)).min_by_key(|client| client.by_hand)
    }

    fn is_in(&self, user_agent: &str) -> bool {
        self.user_agents.iter().any(|agent| user_agent.contains(agent))
    }

    pub fn release(&self, user_agent: &str) -> Release {
        let version = |agent: &String| {
            let product = user_agent[user_agent.find(agent)?..].split(' ').next()?;
            let mut numbers = product.split_once('/')?.1.trim_start_matches('v').split('.');
            Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        };
        Release {
            version: self.user_agents.iter().find_map(version),
            provider: self
                .with_inner()
                .filter(|it| it.plans)
                .flat_map(|it| &it.user_agents)
                .find_map(version),
            resyncs: self.resync.is_some()
                || self.with_inner().any(|it| it.resync.is_some() && it.is_in(user_agent)),
        }
    }

    /// This client, and those that it wraps.
    fn with_inner(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.wraps.iter().map(|name| Self::named(name)))
    }

    /// Its timer, or that of a client which some of its releases write through.
    pub fn resync(&self) -> Option<&Resync> {
        self.with_inner().find_map(|it| it.resync.as_ref())
    }

    /// The forms that this release may be configured in. An object's API version leaves just one.
    pub fn forms(&self, release: Release, api_version: Option<&str>) -> Vec<&Form> {
        let has = |form: &&Form| release.version.is_none_or(|own| Some(own) >= form.since);
        let forms = self.forms.iter().filter(has);
        let Some(own) = api_version else { return forms.collect() };
        let fits = |form: &&Form| form.api_version.as_ref().is_none_or(|it| own.ends_with(it));
        forms.filter(fits).take(1).collect()
    }

    /// The client whose attribute names are in this one's plans: the one that it wraps, or itself.
    pub fn planner(&'static self) -> &'static Self {
        self.wraps.iter().map(|name| Self::named(name)).find(|it| it.plans).unwrap_or(self)
    }

    /// The attribute under which its users write ARM's own document, if they do.
    pub fn arm_root(&self) -> Option<&str> {
        self.forms.iter().find(|form| form.names == Naming::Arm)?.root.as_deref()
    }

    pub fn ignoring(&self) -> Option<Ignoring> {
        self.forms.iter().find_map(|form| form.ignore)
    }
}

#[cfg(test)]
mod tests {
    use super::Client;

    #[test]
    fn the_release_is_the_clients_own_and_a_resync_may_be_that_of_the_tool_inside() {
        let release = |agent| Client::identify(agent).unwrap().release(agent);
        let crossplane = "terraform-provider-azurerm/3.9.0 crossplane-provider-upjet-azure/v1.13.0";
        assert_eq!(release(crossplane).version, Some((1, 13)));
        assert_eq!(release("terraform-provider-azurerm/dev x/1.2").version, None);
        let capz = "aso-controller/v2.9.0 cluster-api-provider-azure/v1.17.0";
        assert!(release(capz).resyncs && Client::named("aso").release("").resyncs);
        assert!(!release("cluster-api-provider-azure/v1.10.2").resyncs);
    }

    #[test]
    fn every_client_has_a_name_and_a_mark_of_its_own() {
        for client in Client::all() {
            let found = Client::identify(&client.user_agents[0]).unwrap();
            assert!(std::ptr::eq(Client::named(&found.name), client), "{}", client.name);
            assert!(client.wraps.iter().all(|inner| Client::named(inner).title.is_some()));
        }
    }
}
