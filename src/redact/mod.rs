//! Turns what was on the wire into an entry with no secret in it.
//!
//! The log takes only [`Redacted`] entries, and only this module makes them.

mod body;
mod clean;
mod echo;
mod escapes;
mod headers;
mod labelled;
pub mod names;
mod place;
mod plan;
mod raw;
mod secret;
mod sensitive;
mod shapes;
pub mod siblings;
#[cfg(test)]
mod tests;
pub mod text_kind;
mod trust;
mod unknown;
pub mod vocabulary;
pub mod withhold;

use std::ops::Deref;

use jiff::Timestamp;

use crate::arm::{Client, Url, Writer};
use crate::record::{Entry, Omitted, RUN_ID_DIGITS, VERSION, WithPolls};
use body::Walk;
use echo::{Echoes, HiddenAs};
use trust::Trust;

pub use raw::{RawExchange, RawMessage};
pub use secret::{HIDDEN, SecretKey, comparable, compile, has_marker, is_marker, without_markers};
pub use sensitive::Sensitive;
pub use unknown::Unknown;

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
    echoes: Echoes,
    /// Where the results of running actions will be fetched from.
    actions: WithPolls,
}

impl Redactor {
    pub fn new(key: SecretKey) -> Self {
        Self { key, echoes: Echoes::default(), actions: WithPolls::default() }
    }

    /// Redacts the request, and the response if there is one yet.
    pub fn exchange(&mut self, raw: RawExchange) -> Redacted {
        let header = |name| raw.request.header(name).unwrap_or_default();
        let identify = || Writer::identify(header("user-agent"), header("authorization"));
        // A JWT is known by its shape. Any other credential is dropped with its header.
        let credential = header("authorization").rsplit(' ').next();
        if let Some(credential) = credential.filter(|it| !it.starts_with("eyJ")) {
            self.echoes.remember(credential, HiddenAs::Known);
        }
        let mut writer = raw.writer.unwrap_or_else(identify);
        // An export from an earlier release has no name for a client that was not known then.
        if writer.client().title.is_none()
            && let Some(client) = Client::identify(header("user-agent"))
        {
            writer.tool.clone_from(&client.name);
        }
        self.entry(Entry {
            v: VERSION,
            run: raw.run,
            label: raw.label,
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
        entry.status = raw.status;
        entry.duration_ms = raw.duration_ms;
        entry.error = raw.error;
        entry.response = raw.response.decode();
        self.response(&mut entry);
        Redacted(entry)
    }

    /// Redacts an entry from a file. An entry that is already redacted comes back unchanged.
    pub fn entry(&mut self, mut entry: Entry) -> Redacted {
        self.echoes.age();
        headers::clean_url(&mut entry.url, &mut self.echoes);
        headers::clean(&mut entry.request.headers, &self.key, &mut self.echoes);
        if let Some(writer) = &mut entry.writer {
            self.key.scrub_in_place(&mut writer.tool);
        }
        // armtap makes it up, but a file may have anything there.
        entry.run.take_if(|id| id.len() != RUN_ID_DIGITS || hex::decode(id).is_err());
        entry.label = entry.label.filter(|_| entry.run.is_some()).map(|it| self.key.label(it));
        if let Some(plan) = &mut entry.plan {
            self.key.scrub_plan(plan);
        }
        if let Some(body) = &entry.request.body {
            // What an action is sent is hidden for want of knowing better; most of it is harmless.
            let trust = if entry.method == "POST" { Trust::Sealed } else { Trust::Open };
            let walk = Walk::new(&self.key, &mut self.echoes, HiddenAs::Sent, entry.url());
            let clean = walk.redact(body, trust, false);
            entry.request.omitted = clean.is_none().then_some(Omitted::TooDeep);
            entry.request.body = clean;
        }
        self.response(&mut entry);
        Redacted(entry.versioned())
    }

    fn response(&mut self, entry: &mut Entry) {
        headers::clean(&mut entry.response.headers, &self.key, &mut self.echoes);
        // Any action may answer with credentials, under any name: listKeys, regenerateKey, runCommand.
        let is_action = self.actions.includes(entry, entry.method == "POST");
        let url = Url::split(&entry.url);
        let is_error = entry.status.is_some_and(|it| it >= 400);
        if let Some(body) = &entry.response.body {
            let trust = if is_action && !is_error { Trust::Sealed } else { Trust::Open };
            let walk = Walk::new(&self.key, &mut self.echoes, HiddenAs::Received, url);
            let clean = walk.redact(body, trust, is_error);
            entry.response.omitted = clean.is_none().then_some(Omitted::TooDeep);
            entry.response.body = clean;
        }
        let headers = entry.response.headers.iter_mut();
        let said = headers.filter(|(name, _)| is_error || headers::tells_of_error(name));
        let said = said.map(|(name, value)| (name.ends_with("code"), value));
        for (is_code, text) in
            said.chain(entry.error.iter_mut().map(|error| (false, error.text_mut())))
        {
            if let Some(clean) = self.echoes.scrub(text, url, is_code, &self.key) {
                *text = clean;
            }
        }
    }
}
