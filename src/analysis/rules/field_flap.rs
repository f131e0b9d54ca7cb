//! `field-flap`: a read-only field comes and goes, in requests or in responses.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{About, Context, Per, Rule, Tally, start};
use crate::analysis::compare::changes::is_address;
use crate::analysis::finding::{Cause, Finding, Severity, Suspect};
use crate::analysis::timeline::{Episode, Event, Moment, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::operation::Progress;
use crate::json::{Change, Doc, Node, Path};

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/field-flap.md"),
    runs_per: Per::Resource,
    outlives_deletion: false,
    start: Some(start::<FieldFlap>),
};

const MOST_FIELDS: usize = 16;
/// Different API versions show different fields, so each has its own last response.
const MOST_VERSIONS: usize = 3;

#[derive(Clone, Default)]
struct FieldFlap {
    fields: Vec<Flap>,
    last_responses: Vec<(String, Doc)>,
    /// The last body that was sent for the whole resource.
    last_sent: Option<Doc>,
}

#[derive(Clone)]
struct Flap {
    path: Path,
    cause: Cause,
    value: Arc<serde_json::Value>,
    is_present: bool,
    tally: Tally,
}

impl Rule for FieldFlap {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        match event {
            Event::Write(write) if write.outcome == Outcome::Accepted => self.request(write, cx),
            Event::Shown { at, doc, version } => self.response(at, doc, version, cx),
            _ => {}
        }
        None
    }

    fn finding(&self, _: &Context) -> Option<Finding> {
        let mut flaps: Vec<_> = self.fields.iter().filter(|flap| flap.tally.count >= 2).collect();
        // The one that first came back stays first, so that the finding keeps its id.
        flaps.sort_by_cached_key(|flap| {
            (flap.tally.evidence[1], Reverse(flap.path.0.len()), flap.path.to_string())
        });
        let first = flaps.first()?;
        let (place, note) = match first.cause {
            Cause::FlapsInRequests => (
                "requests",
                "Azure ignores a read-only field in a request, though the Activity Log shows it as a change",
            ),
            _ => (
                "responses",
                "Azure itself hides this field while a write runs, and the Activity Log shows that as a change",
            ),
        };
        let title =
            format!("a read-only field came and went {} times in the {place}", first.tally.count);
        let mut finding = first.tally.finding(Severity::Note, title);
        finding.period_seconds = first.tally.period(2).map(|period| period.as_secs_f64());
        finding.notes.push(note.into());
        for flap in flaps {
            let value = Some(serde_json::Value::clone(&flap.value));
            let in_requests = flap.cause == Cause::FlapsInRequests;
            let (sent, held) = if in_requests { (value, None) } else { (None, value) };
            let reason = format!("it came or went {} times", flap.tally.count);
            finding
                .suspects
                .push(Suspect::new(&flap.path, flap.cause, sent, held).because("flaps", reason));
        }
        Some(finding)
    }
}

impl FieldFlap {
    fn request(&mut self, write: &Episode, cx: &Context) {
        let Some(sent) = &write.sent else { return };
        if write.mount.base.is_root() && !cx.profile.is_known() {
            self.last_sent = Some(sent.clone());
        }
        let Some(previous) = write.previous.as_ref().filter(|_| write.is_whole()) else { return };
        for change in cx.profile.differ().diff(&write.mount.base, previous.node(), sent.node()) {
            if cx.profile.is_read_only(&change.path) {
                self.toggle(&change, Cause::FlapsInRequests, &write.at);
            }
        }
    }

    fn response(&mut self, at: &Moment, doc: &Doc, version: &str, cx: &Context) {
        let Some((_, last)) = self.last_responses.iter_mut().find(|(known, _)| known == version)
        else {
            self.last_responses.reserve_exact(1);
            self.last_responses.insert(0, (version.to_owned(), doc.clone()));
            return self.last_responses.truncate(MOST_VERSIONS);
        };
        let last = std::mem::replace(last, doc.clone());
        let is_running = |doc: &Doc| Progress::of_resource(doc.node()) == Some(Progress::Running);
        for change in cx.profile.differ().diff(&Path::default(), last.node(), doc.node()) {
            // With no facts to say so, a field is the server's own if nobody sends it and it is
            // missing just while an operation runs.
            let seems_read_only = || {
                let (with, without) =
                    if change.new.is_some() { (doc, &last) } else { (&last, doc) };
                self.last_sent.as_ref().is_some_and(|sent| change.path.find(sent.node()).is_none())
                    && change.path.last_key().is_some()
                    && is_running(without)
                    && !is_running(with)
            };
            if cx.profile.is_read_only(&change.path) || seems_read_only() {
                self.toggle(&change, Cause::FlapsInResponses, at);
            }
        }
    }

    fn toggle(&mut self, change: &Change, cause: Cause, at: &Moment) {
        let filled = |node: &Node| !node.is_empty() && !is_address(&Path::default(), &change.path);
        let Some(value) = change.old.filter(filled).xor(change.new.filter(filled)) else { return };
        let is_present = change.new.filter(filled).is_some();
        let is_it = |flap: &Flap| flap.cause == cause && flap.path == change.path;
        if !self.fields.iter().any(is_it) && self.fields.len() < MOST_FIELDS {
            let path = change.path.clone();
            let value = value.to_value().into();
            let tally = Tally::default();
            self.fields.push(Flap { path, cause, value, is_present: !is_present, tally });
        }
        if let Some(flap) =
            self.fields.iter_mut().find(|it| is_it(it) && it.is_present != is_present)
        {
            flap.is_present = is_present;
            flap.tally.add(at);
        }
    }
}

impl Weigh for FieldFlap {
    fn weigh(&self, scale: &mut Scale) {
        for flap in &self.fields {
            scale.add(&flap.path).add(&flap.value);
        }
        scale.add(&self.last_responses).add(&self.last_sent);
    }
}
