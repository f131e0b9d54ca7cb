//! What the analysis concludes. This is also the JSON that `report` and the API give.

mod judgement;
mod rule;
mod size;
mod suspect;

use std::cmp::{Ordering, Reverse};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::timeline::Mount;
use crate::arm::{Profile, Release, ResourceId, ResourceQuery, Writer};
use crate::json::{Doc, Path, Step};
use crate::plan::edit::{Replacement, Way};
use crate::record::Planned;

pub use judgement::{ChangeVerdict, Judgement};
pub use rule::RuleName;
pub use suspect::{Cause, Reason, Suspect, Turn};

/// How much a finding matters. Severities compare in this order.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing; healthy work does this too.
    #[default]
    Note,
    /// Probably a fault.
    Warning,
    /// A loop, or a loss.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// Stays the same while the finding grows.
    pub id: String,
    /// Such as `write-loop`. `armtap explain` has a page for each.
    #[schema(value_type = String)]
    pub rule: RuleName,
    pub severity: Severity,
    /// False once it has ended.
    pub active: bool,
    /// Why it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ending>,
    pub title: String,
    pub resource: String,
    /// The ARM type of `resource`.
    #[serde(default)]
    pub resource_type: String,
    /// The child of `resource` that was written to, if one was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
    /// Where the client defines it, if its plan was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Definition>,
    pub writers: Vec<Writer>,
    pub count: u64,
    pub period_seconds: Option<f64>,
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    /// Best first. It may be empty.
    pub suspects: Vec<Suspect>,
    /// The `seq` of the first 10 and the latest 40 exchanges that show it.
    pub evidence: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
    pub notes: Vec<String>,
    /// The `id` of the finding that causes this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symptom_of: Option<String>,
    #[serde(skip)]
    pub background: Background,
    /// It is a fact about a configuration, which stays true while nobody applies that.
    #[serde(skip)]
    pub is_about_configuration: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Definition {
    /// Terraform's address, or a Kubernetes object's kind and name.
    pub address: String,
    /// Those of the plan that the finding is about.
    pub attributes: Vec<String>,
    /// The file and line of its block, if they were found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Definition {
    /// With no attributes yet.
    pub fn of(Planned { address, file, line, .. }: &Planned) -> Self {
        Self { address: address.clone(), attributes: Vec::new(), file: file.clone(), line: *line }
    }

    /// The address, and then `main.tf:3` if that is known.
    pub fn whereabouts(&self) -> impl Iterator<Item = String> {
        let block = self.file.as_ref().zip(self.line).map(|(file, line)| format!("{file}:{line}"));
        std::iter::once(self.address.clone()).chain(block)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Resolved,
    CleanPlan,
    MovedOn,
    Succeeded,
    Resyncing,
    Reconciled,
    Deleted,
    Continued,
    Quiet,
}

impl Ending {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Resolved => "the difference is gone",
            Self::CleanPlan => "a later plan is clean",
            Self::MovedOn => "a later write or plan broke the pattern",
            Self::Succeeded => "a later write went through",
            Self::Resyncing => "the writer has gone back to its regular resync",
            Self::Reconciled => "its controller goes on reading it, and no longer writes",
            Self::Deleted => "the resource was deleted",
            Self::Continued => "it goes on in a later finding",
            Self::Quiet => "its writer has gone quiet",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    /// The field as the client's user writes it or, where that is not known, its ARM path.
    pub field: String,
    pub advice: String,
    /// To be merged into the configuration, or run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// Of the snippet: `hcl`, `yaml` or `sh`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// True if a plan has confirmed it, and false if one has refuted it. Left out if it was not tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried: Option<bool>,
    /// For each culprit of a plan: how its block may be edited, in order; or why it may not.
    #[serde(skip)]
    pub(crate) ways: Vec<Result<Vec<Way>, &'static str>>,
    /// What `plan --fix` would first do to the block's file.
    #[serde(skip)]
    pub(crate) replacement: Option<Replacement>,
}

/// What advice and output need to know beyond what a finding shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Background {
    /// Of the first writer's client.
    pub release: Release,
    /// The children that the suspects lie in, and then the resource itself.
    pub owners: Vec<Owner>,
    /// From a plan: the address that sets the same field, the other instances of the block that
    /// have no change, and a Kubernetes object's API version.
    pub other: Option<String>,
    #[serde(default)]
    pub clean_siblings: Vec<String>,
    pub api_version: Option<String>,
    /// What the title and the notes quote from Azure's error, in that order. Each ends its text.
    #[serde(default)]
    pub quotes: Vec<String>,
    /// Something was cut from the finding to save memory, so no new advice can be made from it.
    #[serde(default)]
    pub is_abridged: bool,
}

/// A resource or a child, as a client defines it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub id: String,
    /// A path that starts with `base` starts with `prefix` in the owner's own document.
    pub base: Path,
    pub prefix: Path,
    /// The writer writes to it at its own URL.
    pub is_target: bool,
    /// Whether a client defines this pool in its cluster. `None` if the log cannot tell.
    pub is_inline: Option<bool>,
    /// What Azure holds at `base`.
    pub held: Option<Doc>,
}

impl Finding {
    /// A finding keeps the first reason for which it ended.
    pub(super) fn end(&mut self, why: Ending) {
        self.active = false;
        self.ended = self.ended.or(Some(why));
    }

    /// For a child that now stands at `mount` in its parent.
    pub(super) fn remount(&mut self, mount: &Mount) {
        self.child = Some(mount.target.to_string());
        for suspect in &mut self.suspects {
            suspect.remount(mount);
        }
    }

    /// A finding ends once it has been quiet for three of its periods, and at least an hour. One
    /// that is about a configuration gets a week, after which that may be long gone.
    pub fn end_if_quiet(&mut self, now: Timestamp) {
        let least = 3600.0 * if self.is_about_configuration { 7.0 * 24.0 } else { 1.0 };
        let patience = (3.0 * self.period_seconds.unwrap_or(0.0)).max(least);
        if now.duration_since(self.last).as_secs_f64() > patience {
            self.end(Ending::Quiet);
        }
    }

    /// Only active findings count for exit codes.
    pub fn fails_at(&self, level: Severity) -> bool {
        self.active && self.severity >= level
    }

    /// Whether `plan --fix` has ended it.
    pub(crate) fn is_fixed(&self) -> bool {
        self.fix.as_ref().is_some_and(|fix| fix.tried == Some(true))
    }

    /// The best suspect, unless the evidence singles out nothing.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|suspect| suspect.likely)
    }

    /// The suspects that armtap is sure of. They come first, and are all part of one fault.
    pub fn culprits(&self) -> &[Suspect] {
        &self.suspects[..self.suspects.iter().take_while(|suspect| suspect.likely).count()]
    }

    /// In the plan. Empty if no plan has the resource.
    pub(crate) fn address(&self) -> &str {
        self.client.as_ref().map_or("", |it| &it.address)
    }

    /// The id of the child that it is about, or else of the resource.
    pub(crate) fn target(&self) -> &str {
        self.child.as_ref().unwrap_or(&self.resource)
    }

    pub fn concerns(&self, query: &ResourceQuery) -> bool {
        query.matches(self.target()) || query.matches(&self.resource)
    }

    /// Whether one of its fields lies in a child that `query` names, or is the list with that child
    /// in it. A pool is fought over through its cluster's URL as well as its own.
    pub(crate) fn reaches_into(&self, query: &ResourceQuery) -> bool {
        let Some(id) = ResourceId::parse(&self.resource) else { return false };
        let profile = Profile::of(id.resource_type());
        let whole = Mount::root(id);
        self.suspects.iter().any(|suspect| {
            let path = suspect.keyed_path();
            let lists =
                [&suspect.sent, &suspect.held].into_iter().flatten().filter_map(Value::as_array);
            let members = lists.flatten().filter_map(|member| member["name"].as_str());
            let mut paths = members.map(|name| path.child(Step::named(name))).chain([path.clone()]);
            paths.any(|path| {
                whole.child_at(&path, profile).is_some_and(|it| query.matches(it.as_str()))
            })
        })
    }

    /// Whether a write at this time may be in the middle of a long finding, which its evidence leaves out.
    pub(crate) fn may_omit(&self, time: Timestamp) -> bool {
        self.count > self.evidence.len() as u64 && (self.first..=self.last).contains(&time)
    }

    /// The resource in short: `rg-1/aks-1, pool "system"`.
    pub fn place(&self) -> String {
        let label = ResourceId::parse(&self.resource)
            .map_or_else(|| self.resource.clone(), |id| id.label());
        match self.child.as_deref().and_then(ResourceId::parse) {
            Some(child) if child.collection().eq_ignore_ascii_case("agentPools") => {
                format!("{label}, pool \"{}\"", child.name())
            }
            Some(child) if child.tagged().is_some() => format!("{label}, through the Tags API"),
            Some(child) => format!("{label}, {} \"{}\"", child.collection(), child.name()),
            None => label,
        }
    }
}

pub(super) fn worst_first(a: &Finding, b: &Finding) -> Ordering {
    let rank = |f: &Finding| {
        (
            Reverse(f.active && f.severity > Severity::Note),
            Reverse(f.severity),
            f.symptom_of.is_some(),
            f.first,
        )
    };
    rank(a).cmp(&rank(b)).then_with(|| a.id.cmp(&b.id))
}
