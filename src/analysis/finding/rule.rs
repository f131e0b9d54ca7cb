//! The names of the rules.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RuleName {
    #[default]
    WriteLoop,
    FlipFlop,
    FieldFlap,
    RecreateLoop,
    RejectedLoop,
    DroppedField,
    IgnoredWrite,
    PerpetualDiff,
}

impl RuleName {
    pub fn all() -> impl Iterator<Item = Self> {
        use RuleName::*;
        [
            WriteLoop,
            FlipFlop,
            FieldFlap,
            RecreateLoop,
            RejectedLoop,
            DroppedField,
            IgnoredWrite,
            PerpetualDiff,
        ]
        .into_iter()
    }

    pub fn parse(name: &str) -> Result<Self, String> {
        Self::all().find(|rule| rule.as_str() == name).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::as_str).collect();
            format!("`{name}` is not a rule; the rules are {}", names.join(", "))
        })
    }

    /// As users give it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::WriteLoop => "write-loop",
            Self::FlipFlop => "flip-flop",
            Self::FieldFlap => "field-flap",
            Self::RecreateLoop => "recreate-loop",
            Self::RejectedLoop => "rejected-loop",
            Self::DroppedField => "dropped-field",
            Self::IgnoredWrite => "ignored-write",
            Self::PerpetualDiff => "perpetual-diff",
        }
    }
}

impl fmt::Display for RuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for RuleName {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for RuleName {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}
