//! What the analysis concludes. This is also the JSON that `report` and the API give.

use std::cmp::{Ordering, Reverse};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::tally::Tally;
use super::{Fix, Rule};
use crate::arm::{ResourceId, ResourceQuery, Writer};
use crate::json::Path;
use crate::record::present;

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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// Stays the same while the finding grows.
    pub id: String,
    pub rule: Rule,
    pub severity: Severity,
    /// False once a later write has broken the pattern, or it has long been quiet.
    pub active: bool,
    pub title: String,
    pub resource: String,
    /// The child of `resource` that was written to, if one was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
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
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub path: String,
    pub cause: Cause,
    /// False if healthy traffic is full of such differences.
    pub likely: bool,
    /// Left out if the field was absent from the request.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub sent: Option<Value>,
    /// Left out if the field is absent from what Azure holds.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub held: Option<Value>,
    /// For a field that alternates: its latest values, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// The log shows that the writer used to ask for what Azure holds, and took that out.
    #[serde(skip)]
    pub withdrawn: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub seq: u64,
    /// Null for a change that was made outside the proxy.
    pub writer: Option<Writer>,
    /// Left out if the field was removed.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    KeptWhenOmitted,
    ServerDefault,
    EmptyValueDropped,
    LetterCase,
    Order,
    Rewritten,
    NotStored,
    NeverReturned,
    MemberAddedByServer,
    AnotherWriter,
    OutsideChange,
    Alternates,
    FlapsInRequests,
    FlapsInResponses,
    Omitted,
    Refused,
}

impl Cause {
    pub fn describe(self) -> &'static str {
        match self {
            Self::KeptWhenOmitted => "Azure keeps the old value when a write leaves it out",
            Self::ServerDefault => "Azure fills in a default",
            Self::EmptyValueDropped => "Azure drops an empty value",
            Self::LetterCase => "Azure changes the letter case",
            Self::Order => "Azure returns the members in another order",
            Self::Rewritten => "Azure stores another value",
            Self::NotStored => "Azure accepts the value and does not store it",
            Self::NeverReturned => "it is a secret, which no read returns",
            Self::MemberAddedByServer => "Azure holds a member that the write does not list",
            Self::AnotherWriter => "another writer sets it",
            Self::OutsideChange => "something outside the proxy sets it",
            Self::Alternates => "one writer keeps changing it",
            Self::FlapsInRequests => "read-only, and comes and goes in the requests",
            Self::FlapsInResponses => "read-only, and comes and goes in the responses",
            Self::Omitted => "it is set, and the write leaves it out",
            Self::Refused => "Azure's error names it",
        }
    }
}

impl Suspect {
    pub(super) fn new(path: &Path, cause: Cause, sent: Option<Value>, held: Option<Value>) -> Self {
        let (path, turns) = (path.to_string(), Vec::new());
        Self { path, cause, likely: true, sent, held, turns, withdrawn: false }
    }

    pub fn keyed_path(&self) -> Path {
        self.path.parse().unwrap_or_default()
    }
}

impl Finding {
    /// A finding that its timeline has yet to give a resource, an id and a fix.
    pub(super) fn new(rule: Rule, severity: Severity, title: String, tally: &Tally) -> Self {
        Self {
            id: String::new(),
            rule,
            severity,
            active: true,
            title,
            resource: String::new(),
            child: None,
            writers: tally.writers.iter().map(|writer| Writer::clone(writer)).collect(),
            count: tally.count,
            period_seconds: tally.period(1).map(|period| period.as_secs_f64()),
            first: tally.first,
            last: tally.last(),
            suspects: Vec::new(),
            evidence: tally.evidence.clone(),
            fix: None,
            notes: Vec::new(),
            symptom_of: None,
        }
    }

    /// A finding ends once it has been quiet for three of its periods, and at least an hour.
    pub fn end_if_quiet(&mut self, now: Timestamp) {
        let patience = (3.0 * self.period_seconds.unwrap_or(0.0)).max(3600.0);
        self.active &= now.duration_since(self.last).as_secs_f64() <= patience;
    }

    /// Only active findings count for exit codes.
    pub fn fails_at(&self, level: Severity) -> bool {
        self.active && self.severity >= level
    }

    /// The best suspect, unless the evidence singles out nothing.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|suspect| suspect.likely)
    }

    pub fn concerns(&self, query: &ResourceQuery) -> bool {
        query.matches(self.child.as_ref().unwrap_or(&self.resource))
            || query.matches(&self.resource)
    }

    /// The resource in short: `rg-1/aks-1, pool "system"`.
    pub fn place(&self) -> String {
        let label = ResourceId::parse(&self.resource)
            .map_or_else(|| self.resource.clone(), |id| id.label());
        match self.child.as_deref().and_then(ResourceId::parse) {
            Some(child) if child.collection().eq_ignore_ascii_case("agentPools") => {
                format!("{label}, pool \"{}\"", child.name())
            }
            Some(child) => format!("{label}, {} \"{}\"", child.collection(), child.name()),
            None => label,
        }
    }
}

pub fn worst_first(a: &Finding, b: &Finding) -> Ordering {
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
