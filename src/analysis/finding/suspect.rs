//! A field that a finding may be about, with its cause and the reasons for that.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::analysis::timeline::Mount;
use crate::arm::Writer;
use crate::json::Path;
use crate::record::{Attribute, present};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub path: String,
    pub cause: Cause,
    /// True if the evidence sets it apart from the others, so that armtap is sure of it.
    pub likely: bool,
    /// Why it ranks where it does.
    #[serde(default)]
    pub reasons: Vec<Reason>,
    /// Left out if the field was absent from the request.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub sent: Option<Value>,
    /// Left out if the field is absent from what Azure holds.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub held: Option<Value>,
    /// For a field that alternates: its latest values, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// The change in the client's plan that this field stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Attribute>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    #[schema(value_type = String)]
    pub name: Cow<'static, str>,
    pub text: String,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    KeptWhenOmitted,
    KeptWhenEmptied,
    ServerDefault,
    AddedByAzure,
    NotSent,
    EmptyValueDropped,
    LetterCase,
    Order,
    AnotherForm,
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
    AnotherAddress,
    NeverSent,
    ReadBackWrongly,
    UnknownUntilApply,
    Unstable,
    Triggered,
    GoneWithParent,
    Unexplained,
}

impl Cause {
    /// Whether the field is expected to change again and again while the fault lasts.
    pub fn keeps_moving(self) -> bool {
        use Cause::*;
        matches!(
            self,
            AnotherWriter | OutsideChange | AnotherAddress | UnknownUntilApply | Unstable
        )
    }

    pub fn is_providers(self) -> bool {
        matches!(self, Self::NeverSent | Self::ReadBackWrongly)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::KeptWhenOmitted => "Azure keeps the old value when a write leaves it out",
            Self::KeptWhenEmptied => "Azure keeps a value when a write sends an empty one",
            Self::AddedByAzure => "Azure adds it by itself",
            Self::NotSent => "Azure holds it, and the write does not have it",
            Self::AnotherForm => "Azure stores the same meaning in another form",
            Self::ServerDefault => "Azure fills in a default",
            Self::EmptyValueDropped => "Azure drops an empty value",
            Self::LetterCase => "Azure changes the letter case",
            Self::Order => "Azure returns the members in another order",
            Self::Rewritten => "Azure stores another value",
            Self::NotStored => "Azure accepts the value and does not store it",
            Self::NeverReturned => "it is a secret or write-only, so no read returns it",
            Self::MemberAddedByServer => "Azure holds a member that the write does not list",
            Self::AnotherWriter => "another writer sets it",
            Self::OutsideChange => "something outside the proxy sets it",
            Self::Alternates => "one writer keeps changing it",
            Self::FlapsInRequests => "read-only, and comes and goes in the requests",
            Self::FlapsInResponses => "read-only, and comes and goes in the responses",
            Self::Omitted => "it is set, and the write leaves it out",
            Self::Refused => "Azure refuses the write for it",
            Self::AnotherAddress => "another resource of the same configuration sets it",
            Self::NeverSent => "the provider plans the change, and does not send it",
            Self::ReadBackWrongly => "the provider reads back something that Azure does not hold",
            Self::UnknownUntilApply => "its value is known only after the apply",
            Self::Unstable => "the configuration gives it another value in each plan",
            Self::Triggered => "what triggers its replacement changes in every plan",
            Self::GoneWithParent => "Azure deletes it along with its parent",
            Self::Unexplained => "armtap cannot tell why",
        }
    }
}

impl Suspect {
    pub(in crate::analysis) fn new(
        path: &Path,
        cause: Cause,
        sent: Option<Value>,
        held: Option<Value>,
    ) -> Self {
        let path = path.to_string();
        let reasons = Vec::new();
        let turns = Vec::new();
        Self { path, cause, likely: true, reasons, sent, held, turns, planned: None }
    }

    pub(in crate::analysis) fn because(
        mut self,
        name: &'static str,
        text: impl Into<String>,
    ) -> Self {
        self.reasons.push(Reason { name: name.into(), text: text.into() });
        self
    }

    pub fn reason(&self, name: &str) -> Option<&str> {
        self.reasons.iter().find(|reason| reason.name == name).map(|reason| reason.text.as_str())
    }

    pub fn has_reason(&self, name: &str) -> bool {
        self.reason(name).is_some()
    }

    pub fn keyed_path(&self) -> Path {
        self.path.parse().unwrap_or_default()
    }

    /// Whether it goes by its attribute's path, as no field on the wire is known to stand for that.
    pub fn is_unjoined(&self) -> bool {
        self.planned.is_some() && !self.has_reason("joined")
    }

    /// For a child that now stands at `mount` in its parent.
    pub(in crate::analysis) fn remount(&mut self, mount: &Mount) {
        if !self.is_unjoined() {
            self.path = mount.base.join(&self.keyed_path()).to_string();
        }
    }
}
