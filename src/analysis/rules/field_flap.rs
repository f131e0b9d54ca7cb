//! `field-flap`: a read-only field comes and goes, in requests or in responses.

use std::sync::Arc;

use crate::analysis::episode::{Episode, Moment};
use crate::analysis::tally::Tally;
use crate::analysis::{Cause, Finding, Rule, Severity, Suspect};
use crate::arm::Profile;
use crate::arm::operation::Progress;
use crate::json::{Change, Doc, Node, Path};
use crate::record::Entry;

const MOST_FIELDS: usize = 16;
/// Different API versions show different fields, so each has its own last response.
const MOST_VERSIONS: usize = 3;

#[derive(Clone, Default)]
pub(in crate::analysis) struct FieldFlap {
    fields: Vec<Flap>,
    last_responses: Vec<(String, Doc)>,
}

#[derive(Clone)]
struct Flap {
    path: Path,
    cause: Cause,
    value: Arc<serde_json::Value>,
    is_present: bool,
    tally: Tally,
}

impl FieldFlap {
    /// Takes in an accepted write, and the one that its writer sent before it.
    pub fn request(
        &mut self,
        profile: &Profile,
        scope: &Path,
        previous: Option<&Doc>,
        episode: &Episode,
    ) {
        let Some((previous, sent)) = previous.zip(episode.sent.as_ref()) else { return };
        for change in profile.differ().diff(scope, previous.node(), sent.node()) {
            if profile.is_read_only(&change.path) {
                self.toggle(&change, Cause::FlapsInRequests, &episode.at);
            }
        }
    }

    /// Takes in any document from Azure. `sent` is the last write's body.
    pub fn respond(&mut self, profile: &Profile, doc: &Doc, sent: Option<&Doc>, entry: &Entry) {
        let version = entry.url().api_version();
        let Some((_, last)) = self.last_responses.iter_mut().find(|(known, _)| known == version)
        else {
            self.last_responses.insert(0, (version.to_owned(), doc.clone()));
            return self.last_responses.truncate(MOST_VERSIONS);
        };
        let last = std::mem::replace(last, doc.clone());
        let is_running = |doc: &Doc| Progress::of_resource(doc.node()) == Some(Progress::Running);
        let at = Moment { seq: entry.seq, time: entry.time, writer: None };
        for change in profile.differ().diff(&Path::default(), last.node(), doc.node()) {
            // With no profile to say so, a field is the server's own if nobody sends it and it is
            // missing just while an operation runs.
            let seems_read_only = || {
                let (with, without) =
                    if change.new.is_some() { (doc, &last) } else { (&last, doc) };
                !profile.is_known()
                    && change.path.last_key().is_some()
                    && is_running(without)
                    && !is_running(with)
                    && sent.is_some_and(|sent| change.path.find(sent.node()).is_none())
            };
            if profile.is_read_only(&change.path) || seems_read_only() {
                self.toggle(&change, Cause::FlapsInResponses, &at);
            }
        }
    }

    fn toggle(&mut self, change: &Change, cause: Cause, at: &Moment) {
        let filled = |node: &Node| !node.is_empty();
        let Some(value) = change.old.filter(filled).xor(change.new.filter(filled)) else { return };
        let is_present = change.new.filter(filled).is_some();
        let known = self.fields.iter().position(|flap| flap.path == change.path).or_else(|| {
            let flap = Flap {
                path: change.path.clone(),
                cause,
                value: value.to_value().into(),
                is_present: !is_present,
                tally: Tally::default(),
            };
            (self.fields.len() < MOST_FIELDS).then(|| {
                self.fields.push(flap);
                self.fields.len() - 1
            })
        });
        if let Some(flap) =
            known.map(|at| &mut self.fields[at]).filter(|flap| flap.is_present != is_present)
        {
            flap.is_present = is_present;
            flap.tally.add(at);
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        let mut flaps: Vec<_> = self.fields.iter().filter(|flap| flap.tally.count >= 2).collect();
        flaps.sort_by_key(|flap| std::cmp::Reverse((flap.tally.count, flap.path.0.len())));
        let first = flaps.first()?;
        let in_requests = first.cause == Cause::FlapsInRequests;
        let title = format!(
            "a read-only field came and went {} times in the {}",
            first.tally.count,
            if in_requests { "requests" } else { "responses" }
        );
        let mut finding = Finding::new(Rule::FieldFlap, Severity::Note, title, &first.tally);
        finding.period_seconds = first.tally.period(2).map(|period| period.as_secs_f64());
        for flap in flaps {
            let value = Some(serde_json::Value::clone(&flap.value));
            let (sent, held) = if in_requests { (value, None) } else { (None, value) };
            finding.suspects.push(Suspect::new(&flap.path, flap.cause, sent, held));
        }
        finding.notes.push(match in_requests {
            true => "Azure ignores a read-only field in a request, though the Activity Log shows it as a change".into(),
            false => "Azure itself hides this field while a write runs, and the Activity Log shows that as a change".into(),
        });
        Some(finding)
    }
}
