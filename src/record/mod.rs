//! The log's entry and its JSONL form, which is the public format (see `docs/format.md`).

mod failure;
mod filter;
mod plan;
mod resync;
mod route;
mod run;
mod scope;

use std::fmt;
use std::io::{self, Write};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::arm::operation::{self, Poll, Progress};
use crate::arm::{Release, Url, Writer};
use crate::json::{Doc, Node};
use crate::words::WORDS;

pub use failure::Failure;
pub use filter::Filter;
pub use plan::{
    Action, Attribute, Object, Origin, Plan, Planned, Reason, Stage, is_block, is_unset, is_zero,
};
pub use route::{Route, Router, WithPolls};
pub use run::{LONGEST_LABEL, RUN_ID_DIGITS, Run, RunList, Runs};
pub use scope::Scope;

/// The format version of an exchange or a gap. An entry has the oldest version that can hold it, so
/// that an earlier release reads as many logs as it can.
pub const VERSION: u32 = 1;
const PLAN_VERSION: u32 = 2;
/// The newest that this release reads. It adds [`Omitted::Sensitive`], and more of a plan.
const NEWEST: u32 = 3;

/// The largest body that is kept, before and after decompression. ARM's own limit is 8 MB.
pub const MAX_BODY: usize = 16 << 20;

/// One exchange with ARM. If `gap` is set, it is a place where exchanges are missing, and if `plan`
/// is, what a client then wanted to change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    /// The format version.
    pub v: u32,
    pub seq: u64,
    /// The id of the `armtap run`, `plan` or `apply` that recorded it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// That run's label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// When the request began.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub method: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Null if no response was seen, in which case a write's outcome is unknown.
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "unnamed")]
    pub writer: Option<Writer>,
    /// Why the exchange did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<Plan>>,
    #[serde(default, skip_serializing_if = "Message::is_empty")]
    pub request: Message,
    #[serde(default, skip_serializing_if = "Message::is_empty")]
    pub response: Message,
    /// What the [`Router`] made of it in the whole log, if it comes from a reading of just a part.
    #[serde(skip)]
    pub is_periodic_resync: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub reason: String,
    /// How many exchanges are missing, at most.
    pub lost: u64,
}

impl Gap {
    /// The reason for a gap where a file had a record that may have been a write.
    pub const UNREADABLE: &str = "a record of the file could not be read";

    pub fn is_unreadable(&self) -> bool {
        self.reason == Self::UNREADABLE
    }
}

/// A request or a response. With neither `body` nor `omitted`, it had no body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    /// Names are in lower case.
    #[serde(default, skip_serializing_if = "Headers::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub headers: Headers,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value, required = false)]
    pub body: Option<Doc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<Omitted>,
}

pub type Headers = indexmap::IndexMap<String, String, foldhash::fast::RandomState>;

/// Why a body is not in the log. It was forwarded whole all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Omitted {
    OutOfScope,
    NotJson,
    TooLarge,
    TooDeep,
    Undecodable,
    Incomplete,
    /// The tool that wrote the file left it out.
    NotInSource,
    /// It may have had a value that a plan marks as sensitive.
    Sensitive,
}

impl fmt::Display for Omitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfScope => "outside the scope of the recording",
            Self::NotJson => "not JSON",
            Self::TooLarge => "too large to keep",
            Self::TooDeep => "nested too deeply",
            Self::Undecodable => "in an encoding that could not be decoded",
            Self::Incomplete => "cut short",
            Self::NotInSource => "left out of the file that it was read from",
            Self::Sensitive => {
                "not kept, as it may have had a value that Terraform calls sensitive"
            }
        })
    }
}

/// For optional fields in which `null` is a value like any other.
pub fn present<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(input).map(Some)
}

fn unnamed<S: Serializer>(writer: &Option<Writer>, out: S) -> Result<S::Ok, S::Error> {
    match writer {
        Some(named) if named.name.is_some() => named.unnamed().serialize(out),
        other => other.serialize(out),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("it is in format version {0}, and this armtap reads up to {NEWEST}; upgrade armtap")]
    Newer(u64),
    #[error("it is not an armtap entry: {}", without_values(.0))]
    Malformed(serde_json::Error),
    #[error("it is not an armtap entry: it has no method and URL")]
    Incomplete,
}

/// A parser's complaint, less the string that it quotes, which may be a secret.
pub fn without_values(error: &serde_json::Error) -> String {
    let text = error.to_string();
    match text.find('"').zip(text.rfind('"')) {
        Some((first, last)) => format!("{}{}", text[..first].trim_end(), &text[last + 1..]),
        None => text,
    }
}

pub fn is_write(method: &str) -> bool {
    matches!(method, "PUT" | "PATCH" | "DELETE")
}

impl Entry {
    pub fn gap(seq: u64, time: Timestamp, reason: &str, lost: u64) -> Self {
        let gap = Some(Gap { reason: reason.to_owned(), lost });
        Self { v: VERSION, seq, time, gap, ..Self::default() }
    }

    pub fn plan(time: Timestamp, plan: Plan) -> Self {
        Self { v: PLAN_VERSION, time, plan: Some(plan.into()), ..Self::default() }.versioned()
    }

    /// With a version that can hold it.
    pub fn versioned(self) -> Self {
        let needs_newest = self.plan.as_ref().is_some_and(|plan| !plan.fits_version_2())
            || [self.request.omitted, self.response.omitted].contains(&Some(Omitted::Sensitive));
        if needs_newest { Self { v: NEWEST, ..self } } else { self }
    }

    /// Reads one line of JSONL. When the format changes, older versions are upgraded here.
    pub fn from_line(line: &[u8]) -> Result<Self, LineError> {
        let text = std::str::from_utf8(line)
            .map_err(|error| LineError::Malformed(serde::de::Error::custom(error)))?;
        match serde_json::from_str::<Self>(text) {
            Ok(entry) if entry.v > NEWEST => Err(LineError::Newer(entry.v.into())),
            Ok(entry)
                if entry.is_exchange() && (entry.method.is_empty() || entry.url.is_empty()) =>
            {
                Err(LineError::Incomplete)
            }
            Ok(entry) => Ok(entry),
            // A newer entry need not have this version's shape.
            Err(error) => {
                match serde_json::from_str::<Value>(text).ok().and_then(|line| line["v"].as_u64()) {
                    Some(version) if version > NEWEST.into() => Err(LineError::Newer(version)),
                    _ => Err(LineError::Malformed(error)),
                }
            }
        }
    }

    pub fn write_line(&self, mut out: impl Write) -> io::Result<()> {
        let mut line = Vec::with_capacity(self.weight());
        self.append_line(&mut line)?;
        out.write_all(&line)
    }

    /// The JSON that serde would give, but with bodies that write themselves.
    pub fn append_line(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let without_messages = Self {
            run: self.run.clone(),
            label: self.label.clone(),
            method: self.method.clone(),
            url: self.url.clone(),
            writer: self.writer.clone(),
            error: self.error.clone(),
            gap: self.gap.clone(),
            plan: self.plan.clone(),
            request: Message::default(),
            response: Message::default(),
            ..*self
        };
        serde_json::to_writer(&mut *out, &without_messages)?;
        for (name, message) in [("request", &self.request), ("response", &self.response)] {
            if !message.is_empty() {
                add_field(out, name, |out| message.write_to(out))?;
            }
        }
        out.write_all(b"\n")
    }

    pub fn url(&self) -> Url<'_> {
        Url::split(&self.url)
    }

    pub fn is_exchange(&self) -> bool {
        self.gap.is_none() && self.plan.is_none()
    }

    /// What its User-Agent says of its writer's client.
    pub fn release(&self) -> Release {
        let agent = self.request.header("user-agent").unwrap_or_default();
        self.writer.as_ref().map(|writer| writer.client().release(agent)).unwrap_or_default()
    }

    pub fn is_write(&self) -> bool {
        is_write(&self.method)
    }

    /// Whether Azure is known never to have received the request.
    pub fn was_not_sent(&self) -> bool {
        self.status.is_none() && matches!(self.error, Some(Failure::NotSent(_)))
    }

    /// Whether this is a POST that may change something. One that is named like a read does not.
    pub fn is_action(&self) -> bool {
        let action = || self.url().segments().next_back().unwrap_or_default();
        self.method == "POST" && !WORDS.arm.reading_actions.has_start_of(action())
    }

    /// Whether this is a request to `/batch` that holds writes, or may. The portal sends most of its
    /// requests in batches, nearly all of them reads.
    pub fn may_batch_writes(&self) -> bool {
        let is_read = |request: Node| request.get_str("httpMethod") == Some("GET");
        let requests = || self.request.body.as_ref()?.node().get("requests");
        self.method == "POST"
            && self.url().key() == "/batch"
            && requests().is_none_or(|requests| !requests.children().all(is_read))
    }

    /// Whether it may stand for writes to any resource, as a gap or a batch does.
    pub fn may_concern_all(&self) -> bool {
        self.gap.is_some() || self.may_batch_writes()
    }

    /// When the response ended.
    pub fn end(&self) -> Timestamp {
        let taken = SignedDuration::from_micros((self.duration_ms.unwrap_or(0.0) * 1000.0) as i64);
        self.time.checked_add(taken).unwrap_or(self.time)
    }

    /// The URLs at which the client is told to follow this request's operation.
    pub fn polls(&self) -> impl Iterator<Item = (Poll, Url<'_>)> {
        operation::polls(|name| self.response.header(name))
    }

    /// Whether its response says that the work goes on.
    pub fn is_still_running(&self) -> bool {
        self.status == Some(202) || self.polls().next().is_some()
    }

    /// What it says of an operation, if it is a poll of this kind.
    pub fn progress(&self, poll: Poll) -> Option<Progress> {
        // A result that is not found may have expired, or have gone with what was deleted.
        let is_telling = |status: &u16| {
            *status != 404 && (self.response.omitted.is_none() || poll == Poll::Result)
        };
        Progress::of_poll(
            poll,
            self.status.filter(is_telling)?,
            self.response.body.as_ref().map(Doc::node),
        )
    }

    /// Roughly the memory that this entry takes, in bytes.
    pub fn weight(&self) -> usize {
        let bodies = [&self.request.body, &self.response.body];
        1024 + self.url.len() + bodies.into_iter().flatten().map(Doc::weight).sum::<usize>()
    }
}

/// Adds a field to the object that `out` ends with.
fn add_field(
    out: &mut Vec<u8>,
    name: &str,
    write_value: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    out.pop();
    let comma = if out.ends_with(b"{") { "" } else { "," };
    write!(out, "{comma}\"{name}\":")?;
    write_value(out)?;
    out.write_all(b"}")
}

impl Message {
    fn write_to(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.write_all(b"{}")?;
        if !self.headers.is_empty() {
            add_field(out, "headers", |out| Ok(serde_json::to_writer(out, &self.headers)?))?;
        }
        if let Some(omitted) = &self.omitted {
            add_field(out, "omitted", |out| Ok(serde_json::to_writer(out, omitted)?))?;
        }
        let Some(body) = &self.body else { return Ok(()) };
        add_field(out, "body", |out| Ok(body.write_to(out)?))
    }

    fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.body.is_none() && self.omitted.is_none()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// An entry without its headers and bodies: what lists show, and what filters look at.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub seq: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Empty for a gap or a plan.
    #[serde(default)]
    pub method: String,
    /// Empty for a gap or a plan.
    #[serde(default)]
    pub url: String,
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<Writer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    /// Present, and empty, if the entry is a plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<IsPlan>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IsPlan {}

impl Summary {
    /// Whether this is a PUT or PATCH that came before `write`, to the same resource.
    pub fn is_earlier_version_of(&self, write: &Entry) -> bool {
        self.seq < write.seq
            && matches!(&*self.method, "PUT" | "PATCH")
            && Url::split(&self.url).key() == write.url().key()
    }
}

impl From<&Entry> for Summary {
    fn from(entry: &Entry) -> Self {
        Self {
            seq: entry.seq,
            run: entry.run.clone(),
            label: entry.label.clone(),
            time: entry.time,
            method: entry.method.clone(),
            url: entry.url.clone(),
            status: entry.status,
            duration_ms: entry.duration_ms,
            writer: entry.writer.clone(),
            error: entry.error.clone(),
            gap: entry.gap.clone(),
            plan: entry.plan.as_ref().map(|_| IsPlan {}),
        }
    }
}
