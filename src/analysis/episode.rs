//! The unit of analysis: one write, with the settled state before it, its outcome, and the settled
//! state after it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::changes::FieldChange;
use super::mount::Mount;
use super::state::{Basis, Seen, State};
use crate::arm::operation::Progress;
use crate::arm::{ArmError, Writer};
use crate::json::{Doc, Node, Path};
use crate::record::Entry;

/// A read this soon after a write that finished at once shows what the write stored. A later one
/// may show somebody else's work.
const PROMPT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Accepted,
    /// Refused, or accepted and then failed.
    Rejected(ArmError),
    /// No response was seen.
    Unknown,
}

/// When something happened, and who did it. Nobody did, if it happened outside the proxy.
#[derive(Clone, Debug)]
pub(super) struct Moment {
    pub seq: u64,
    pub time: Timestamp,
    pub writer: Option<Arc<Writer>>,
}

#[derive(Clone)]
pub(super) struct Episode {
    pub at: Moment,
    pub method: Method,
    pub sent: Option<Doc>,
    pub before: State,
    pub after: State,
    pub outcome: Outcome,
    pub created: bool,
    /// Azure Service Operator sends every resource again from time to time, by design.
    pub resyncs: bool,
    /// `None` if the state on either side is unknown.
    pub changes: Option<Vec<FieldChange>>,
    /// The exchanges from which this episode can be put together again.
    pub sources: Vec<u64>,
    /// Members that were written on their own while this write was running.
    pub shadowed: Vec<Path>,
    answered: Timestamp,
    work: Work,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    FinishedAtOnce,
    /// Accepted, but the resource has not been seen to change, so a read may still be stale.
    Queued,
    Running,
    Finished,
}

/// What a settled read means for an open episode.
pub(super) enum Reading {
    Settles,
    /// It is the best guess so far at the state after.
    Hints,
    /// It comes too late to be laid at this write's door.
    Follows,
    Irrelevant,
}

impl Episode {
    pub fn begin(
        mount: &Mount,
        entry: &Entry,
        writer: Arc<Writer>,
        before: State,
        sources: &[u64],
    ) -> Self {
        let method = match entry.method.as_str() {
            "PUT" => Method::Put,
            "PATCH" => Method::Patch,
            _ => Method::Delete,
        };
        let body = entry.response.body.as_ref().map(Doc::node);
        let outcome = match entry.status {
            None => Outcome::Unknown,
            Some(200..300)
                if body.and_then(Progress::of_resource) == Some(Progress::Failed)
                    && entry.polls().next().is_none() =>
            {
                Outcome::Rejected(ArmError::read(200, body))
            }
            Some(200..300) => Outcome::Accepted,
            Some(404) if method == Method::Delete => Outcome::Accepted,
            Some(status) => Outcome::Rejected(ArmError::read(status, body)),
        };
        let work = match body.and_then(Progress::of_resource) {
            Some(Progress::Running) => Work::Running,
            _ if entry.status == Some(202)
                || entry.response.header("azure-asyncoperation").is_some() =>
            {
                Work::Queued
            }
            _ => Work::FinishedAtOnce,
        };
        let basis = if work == Work::FinishedAtOnce { Basis::Response } else { Basis::Echo };
        let after = match (&outcome, body.and_then(|body| mount.reshape(body))) {
            (Outcome::Accepted, _) if method == Method::Delete => State::Absent,
            (Outcome::Accepted, Some(doc)) => {
                State::Known(Seen::new(doc, basis, entry.url().api_version()))
            }
            _ => State::Unknown,
        };
        let is_new = match before {
            State::Unknown => entry.status == Some(201),
            State::Absent => true,
            State::Known(_) => false,
        };
        Self {
            at: Moment { seq: entry.seq, time: entry.time, writer: Some(writer) },
            created: method == Method::Put && is_new && matches!(entry.status, Some(200..300)),
            resyncs: entry
                .request
                .header("user-agent")
                .is_some_and(|agent| agent.contains("aso-controller/")),
            sent: entry.request.body.as_ref().and_then(|body| mount.reshape(body.node())),
            changes: None,
            sources: [sources, &[entry.seq]].concat(),
            shadowed: Vec::new(),
            answered: entry.end(),
            method,
            before,
            after,
            outcome,
            work,
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.work, Work::FinishedAtOnce | Work::Finished)
    }

    pub fn finish(&mut self, seq: u64) {
        if !self.is_finished() {
            self.work = Work::Finished;
            self.sources.push(seq);
        }
    }

    pub fn fail(&mut self, error: ArmError, seq: u64) {
        self.finish(seq);
        (self.outcome, self.after) = (Outcome::Rejected(error), State::Unknown);
    }

    /// Takes in a read that began at `time` and found `state`.
    pub fn read(&mut self, state: &State, time: Timestamp) -> Reading {
        let progress = state.node().and_then(Progress::of_resource);
        let waited = time.duration_since(self.answered);
        let is_gone = matches!(state, State::Absent);
        match self.work {
            // It raced the write, so it may show the state before.
            _ if waited.is_negative() => Reading::Irrelevant,
            Work::Queued if progress == Some(Progress::Running) => {
                self.work = Work::Running;
                Reading::Irrelevant
            }
            _ if progress == Some(Progress::Running) => Reading::Irrelevant,
            Work::FinishedAtOnce if waited > PROMPT && !matches!(self.after, State::Unknown) => {
                Reading::Follows
            }
            _ if self.method == Method::Delete && is_gone => Reading::Settles,
            Work::Running
                if self.method == Method::Delete && progress == Some(Progress::Failed) =>
            {
                Reading::Settles
            }
            // ARM's caches lag: what was just created may not be found, and the reverse.
            _ if self.method == Method::Delete || is_gone => {
                if self.is_finished() && waited > PROMPT {
                    Reading::Follows
                } else {
                    Reading::Irrelevant
                }
            }
            Work::Queued if waited <= PROMPT => Reading::Hints,
            _ => Reading::Settles,
        }
    }

    /// The whole document that the write asks for, if it is sent to `state`. A PATCH is a merge
    /// patch, but for `tags`, which it replaces whole.
    pub fn intended(&self, state: Option<Node>) -> Option<Doc> {
        let (Method::Patch, Some(sent), Some(before)) = (self.method, &self.sent, state) else {
            return self.sent.clone();
        };
        let (mut merged, patch) = (before.to_value(), sent.node().to_value());
        if let Value::Object(fields) = &mut merged
            && patch.get("tags").is_some()
        {
            fields.remove("tags");
        }
        json_patch::merge(&mut merged, &patch);
        Doc::from_value(&merged)
    }
}
