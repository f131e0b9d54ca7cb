//! Turns what was on the wire into an entry with no secret in it.
//!
//! The store takes only [`Redacted`] entries, and only this module makes them.

pub mod anonymize;
mod body;
mod headers;
mod names;
mod plan;
mod raw;
mod secret;
mod shapes;
mod stand_in;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Deref;

use jiff::Timestamp;

use crate::arm::Writer;
use crate::arm::operation::Operations;
use crate::record::{Entry, Omitted, VERSION};
use body::Walk;

pub use raw::{RawExchange, RawMessage};
pub use secret::{SecretKey, comparable, has_marker, is_marker, without_markers};

/// Errors quote the request, sometimes in a poll much later, so recent secrets are remembered.
const REMEMBERED_SECRETS: usize = 64;

/// An entry that is safe to keep.
#[derive(Clone, Debug)]
pub struct Redacted(Entry);

impl Redacted {
    pub fn gap(time: Timestamp, reason: &str, lost: u64) -> Self {
        Self(Entry::gap(0, time, reason, lost))
    }

    pub fn numbered(mut self, seq: u64) -> Self {
        self.0.seq = seq;
        self
    }

    pub fn into_entry(self) -> Entry {
        self.0
    }
}

impl Deref for Redacted {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

/// Redacts the exchanges of one log, in order.
pub struct Redactor {
    key: SecretKey,
    sent_secrets: VecDeque<String>,
    /// Where the results of running actions will be fetched from.
    action_polls: Operations<()>,
}

impl Redactor {
    pub fn new(key: SecretKey) -> Self {
        Self { key, sent_secrets: VecDeque::new(), action_polls: Operations::default() }
    }

    /// Redacts the request, and the response if there is one yet.
    pub fn exchange(&mut self, raw: RawExchange) -> Redacted {
        let header = |name| raw.request.header(name).unwrap_or_default();
        let identify = || Writer::identify(header("user-agent"), header("authorization"));
        let writer = raw.writer.unwrap_or_else(identify);
        self.entry(Entry {
            v: VERSION,
            time: raw.time,
            method: raw.method,
            url: raw.url,
            status: raw.status,
            duration_ms: raw.duration_ms,
            writer: Some(writer),
            error: raw.error,
            request: raw.request.decode(),
            response: raw.response.decode(),
            ..Entry::default()
        })
    }

    /// Adds the outcome in `raw` to a request that was redacted when it was sent.
    pub fn complete(&mut self, Redacted(mut entry): Redacted, raw: RawExchange) -> Redacted {
        (entry.status, entry.duration_ms) = (raw.status, raw.duration_ms);
        (entry.error, entry.response) = (raw.error, raw.response.decode());
        self.response(&mut entry);
        Redacted(entry)
    }

    /// Redacts an entry from a file. An entry that is already redacted comes back unchanged.
    pub fn entry(&mut self, mut entry: Entry) -> Redacted {
        headers::clean_url(&mut entry.url);
        headers::clean(&mut entry.request.headers, &self.key);
        if let Some(writer) = &mut entry.writer {
            self.key.scrub_in_place(&mut writer.tool);
        }
        entry.plan.iter_mut().for_each(|plan| self.key.scrub_plan(plan));
        if let Some(body) = &entry.request.body {
            let mut walk = Walk::new(&self.key, entry.url(), &self.sent_secrets);
            let clean = walk.redact(body, entry.method == "POST");
            // What an action is sent is hidden for want of knowing better; most of it is harmless.
            for secret in walk.into_named_secrets() {
                if !self.sent_secrets.contains(&secret) {
                    self.sent_secrets.push_front(secret);
                    self.sent_secrets.truncate(REMEMBERED_SECRETS);
                }
            }
            entry.request.omitted = clean.is_none().then_some(Omitted::TooDeep);
            entry.request.body = clean;
        }
        self.response(&mut entry);
        Redacted(entry)
    }

    fn response(&mut self, entry: &mut Entry) {
        headers::clean(&mut entry.response.headers, &self.key);
        if let Some(error) = &mut entry.error {
            self.key.scrub_in_place(error);
        }
        // Any action may answer with credentials, under any name: listKeys, regenerateKey, runCommand.
        let is_action = entry.method == "POST" || self.action_polls.find(entry.url()).is_some();
        if is_action {
            entry.polls().for_each(|poll| self.action_polls.follow(poll, ()));
        }
        if let Some(body) = &entry.response.body {
            let sealed = is_action && entry.status.is_none_or(|status| status < 400);
            let clean = Walk::new(&self.key, entry.url(), &self.sent_secrets).redact(body, sealed);
            entry.response.omitted = clean.is_none().then_some(Omitted::TooDeep);
            entry.response.body = clean;
        }
    }
}
