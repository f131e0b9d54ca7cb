//! Answers a client from a recording, by resource and phase rather than by global order.

mod login;
mod matcher;
mod script;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::analysis::{Analysis, Analyzer, Finding, Totals};
use crate::arm::operation::{Operations, Poll, Progress};
use crate::arm::{Url, host};
use crate::json::{Doc, Node, Path};
use crate::record::{Entry, Message, Omitted};
use crate::redact::{RawExchange, Redactor, SecretKey, is_marker};
use script::{Found, Script};

use login::Identity;
pub use login::REAL_CREDENTIALS;

/// azcore and Python take 0 to mean their default of 30 seconds.
const LEAST_RETRY_AFTER: &str = "1";
const MOST_MISSES: usize = 100;

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub message: Message,
}

impl Answer {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, message: Message { body: Doc::from_value(body), ..Message::default() } }
    }

    fn error(status: u16, code: &str, message: &str) -> Self {
        Self::json(status, &json!({"error": {"code": code, "message": message}}))
    }

    fn recorded(entry: &Entry) -> Self {
        Self { status: entry.status.unwrap_or(200), message: entry.response.clone() }
    }

    /// The same, with whatever was still running finished.
    fn finished(self) -> Self {
        let is_running = |node: &Node| {
            ["status", "provisioningState"].contains(&node.key())
                && !["Failed", "Canceled"].contains(&node.text())
        };
        self.rewritten(|node| {
            node.as_str().filter(|_| is_running(&node)).map(|_| "Succeeded".into())
        })
    }

    fn rewritten(mut self, mut replace: impl FnMut(Node) -> Option<Value>) -> Self {
        self.message.body = self
            .message
            .body
            .and_then(|body| Doc::from_value(&body.node().to_value_with(&mut replace)));
        self
    }

    /// Makes a recorded answer fit to be acted on at once.
    fn ready(mut self) -> Self {
        let body = self.message.body.clone();
        let root = body.as_ref().map(Doc::node);
        let kubeconfigs = root
            .and_then(|root| root.get("kubeconfigs"))
            .into_iter()
            .flat_map(Node::children)
            .filter_map(|each| each.get("value"));
        let legacy = root.and_then(|root| root.get("properties")?.get("kubeConfig"));
        let hidden: Vec<usize> = kubeconfigs
            .chain(legacy)
            .filter(|node| is_marker(node.text()))
            .map(Node::position)
            .collect();
        if !hidden.is_empty() {
            self = self.rewritten(|node| {
                hidden.contains(&node.position()).then(|| login::kubeconfig().into())
            });
        }
        let headers = &mut self.message.headers;
        let waits = ["retry-after", "azure-asyncoperation", "location"]
            .iter()
            .any(|name| headers.contains_key(*name));
        if waits
            || matches!(self.status, 201 | 202 | 429 | 500..)
            || root.and_then(Progress::of_resource) == Some(Progress::Running)
        {
            headers.insert("retry-after".into(), LEAST_RETRY_AFTER.into());
        }
        if body.is_some() {
            headers.insert("content-type".into(), "application/json; charset=utf-8".into());
        }
        self
    }
}

/// How a replay went.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Of the requests that were answered.
    pub totals: Totals,
    /// The first hundred, each with what was nearest in the recording.
    pub misses: Vec<String>,
    /// Recorded writes that the client never made.
    pub unused_writes: Vec<String>,
    /// Hosts that the client tried, and that a replay has nothing for.
    pub refused_hosts: Vec<String>,
    /// What the analysis finds in the replayed traffic.
    pub findings: Vec<Finding>,
}

impl Outcome {
    /// Why the replay failed, if it did.
    pub fn failures(&self, allow_unused_writes: bool) -> Vec<String> {
        let mut failures: Vec<_> = self.misses.iter().map(|miss| format!("miss: {miss}")).collect();
        if !allow_unused_writes && !self.unused_writes.is_empty() {
            let listed = self
                .unused_writes
                .iter()
                .take(20)
                .map(|write| format!("\n  {write}"))
                .collect::<String>();
            failures.push(format!("recorded writes were never made, {} in all (--allow-unused-writes permits that):{listed}", self.unused_writes.len()));
        }
        failures
    }
}

pub struct Player {
    script: Script,
    identity: Identity,
    exempt: Vec<Path>,
    redactor: Redactor,
    /// The final answer for each operation that a replayed write has started.
    polls: Operations<Answer>,
    analyzer: Analyzer,
    requests: u64,
    misses: Vec<String>,
    refused_hosts: BTreeSet<String>,
}

impl Player {
    /// Differences at the `exempt` paths do not make a write miss.
    pub fn new(entries: Vec<Entry>, exempt: Vec<Path>) -> Self {
        let identity = Identity::of(&entries);
        let redactor = Redactor::new(SecretKey::ephemeral());
        Self {
            script: Script::new(entries),
            identity,
            exempt,
            redactor,
            polls: Operations::default(),
            analyzer: Analyzer::default(),
            requests: 0,
            misses: Vec::new(),
            refused_hosts: BTreeSet::new(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn note_refused(&mut self, host: String) {
        if self.refused_hosts.len() < MOST_MISSES {
            self.refused_hosts.insert(host);
        }
    }

    pub fn answer(&mut self, raw: RawExchange) -> Answer {
        if host::LOGIN_HOSTS.contains(&Url::split(&raw.url).host) {
            return self.identity.login(&raw).ready();
        }
        self.requests += 1;
        let mut request = self.redactor.exchange(raw).numbered(self.requests).into_entry();
        match self.look_up(&request) {
            Ok(answer) => {
                request.status = Some(answer.status);
                request.response = answer.message.clone();
                self.analyzer.push(&request);
                answer.ready()
            }
            Err(reason) => {
                let miss = format!("{} {} {reason}", request.method, request.url().path);
                let answer =
                    Answer::error(400, "ArmtapReplayMiss", &format!("armtap replay: {miss}"));
                if self.misses.len() < MOST_MISSES && !self.misses.contains(&miss) {
                    self.misses.push(miss);
                }
                // Never a 404 or a 5xx, which clients take for "deleted" and "try again".
                answer.ready()
            }
        }
    }

    fn look_up(&mut self, request: &Entry) -> Result<Answer, String> {
        if script::is_write(request) {
            return self.write(request);
        }
        if let Some((_, answer)) = self.polls.find(request.url()) {
            return Ok(answer.clone());
        }
        match self.script.read(request) {
            Found::Recorded(entry) if script::is_running(entry) => Ok(complete(entry)?.finished()),
            Found::Recorded(entry) => {
                complete(entry).or_else(|reason| self.identity.discovery(request).ok_or(reason))
            }
            Found::Written(entry) => Ok(Answer {
                status: 200,
                message: Message { body: entry.response.body.clone(), ..Message::default() },
            }
            .finished()),
            Found::Absent => Ok(Answer::error(
                404,
                "ResourceNotFound",
                "The resource does not exist at this point of the recording.",
            )),
            Found::Nothing => self
                .identity
                .discovery(request)
                .ok_or_else(|| matcher::nearest(request, self.script.entries(), &self.exempt)),
        }
    }

    fn write(&mut self, request: &Entry) -> Result<Answer, String> {
        let Some(next) = self.script.next_write(request) else {
            return Err(matcher::nearest(request, self.script.entries(), &self.exempt));
        };
        let answer = complete(next)?;
        let differences = matcher::differences(next, request, &self.exempt);
        if !differences.is_empty() {
            return Err(format!(
                "differs from the next recorded write, #{}:\n{}",
                next.seq,
                differences.join("\n")
            ));
        }
        for (poll, url) in next.polls().filter(|(_, url)| url.key() != request.url().key()) {
            let made_up = || match (poll, &next.response.body) {
                (Poll::Status, _) => Answer::json(200, &json!({"status": "Succeeded"})),
                (Poll::Result, None) => Answer { status: 204, message: Message::default() },
                (Poll::Result, body) => Answer {
                    status: 200,
                    message: Message { body: body.clone(), ..Message::default() },
                }
                .finished(),
            };
            let answer =
                self.script.last_poll(next, (poll, url)).map_or_else(made_up, Answer::recorded);
            self.polls.follow([(poll, url)], &answer);
        }
        self.script.advance(request);
        Ok(answer)
    }

    pub fn outcome(&self) -> Outcome {
        let name =
            |entry: &Entry| format!("#{} {} {}", entry.seq, entry.method, entry.url().label());
        let Analysis { findings, totals } = self.analyzer.final_analysis();
        Outcome {
            totals,
            misses: self.misses.clone(),
            unused_writes: self.script.unused_writes().map(name).collect(),
            refused_hosts: self.refused_hosts.iter().cloned().collect(),
            findings,
        }
    }
}

/// The recorded answer, if the recording has all of it.
fn complete(entry: &Entry) -> Result<Answer, String> {
    let is_success = matches!(entry.status, Some(200..300));
    match entry
        .response
        .omitted
        .filter(|_| is_success)
        .or(entry.request.omitted.filter(|_| entry.is_write()))
    {
        Some(Omitted::OutOfScope) => Err(format!(
            "is in the recording as #{}, but without its body; record again with --scope all",
            entry.seq
        )),
        Some(Omitted::NotJson) | None => Ok(Answer::recorded(entry)),
        Some(reason) => {
            Err(format!("is in the recording as #{}, but its body was {reason}", entry.seq))
        }
    }
}
