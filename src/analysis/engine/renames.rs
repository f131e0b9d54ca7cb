//! Follows a resource that is deleted and then created from the same body under a new name, as a
//! role assignment is each time that Terraform replaces it.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::Analyzer;
use crate::analysis::compare::changes::equivalent;
use crate::analysis::timeline::Mount;
use crate::arm::{ResourceId, Writer};
use crate::json::Doc;
use crate::record::Entry;

/// One apply creates the replacement within this time of the deletion.
const LONGEST_ABSENCE: SignedDuration = SignedDuration::from_mins(30);
const MOST_DEPARTURES: usize = 256;
/// Room for that many, if their bodies are of ordinary size.
const MOST_WEIGHT: usize = 32 << 20;

/// The latest deletions.
#[derive(Default)]
pub(super) struct Departures(VecDeque<Departure>);

struct Departure {
    timeline: ResourceId,
    target: ResourceId,
    time: Timestamp,
    writer: Writer,
    /// What the writer last sent for it.
    body: Doc,
}

impl Departures {
    pub fn forget_under(&mut self, deleted: &ResourceId) {
        self.0.retain(|departure| !deleted.contains(&departure.target));
    }
}

fn collection_of(id: &ResourceId) -> &str {
    &id.key()[..id.key().len() - id.name().len()]
}

impl Analyzer {
    /// Takes in a write that Azure accepted, once its timeline `id` has.
    pub(super) fn follow_renaming(&mut self, id: &ResourceId, mount: &Mount, entry: &Entry) {
        if self.departures.0.is_empty() && entry.method != "DELETE" {
            return;
        }
        let Some((subject, writer)) = self.subjects.peek(id.key()).zip(entry.writer.as_ref())
        else {
            return;
        };
        let (timeline, departures) = (&subject.timeline, &mut self.departures.0);
        let is_back = departures.iter().any(|departure| departure.target == mount.target);
        departures.retain(|departure| {
            departure.target != mount.target
                && entry.time.duration_since(departure.time) <= LONGEST_ABSENCE
        });
        if entry.method == "DELETE" {
            departures.extend(timeline.last_body(writer, &mount.target).cloned().map(|body| {
                Departure {
                    timeline: id.clone(),
                    target: mount.target.clone(),
                    time: entry.time,
                    writer: writer.clone(),
                    body,
                }
            }));
            let weights = departures.iter().rev().scan(0, |sum, departure| {
                *sum += departure.body.weight();
                Some(*sum)
            });
            let kept = weights.take_while(|sum| *sum <= MOST_WEIGHT).take(MOST_DEPARTURES).count();
            departures.drain(..departures.len() - kept);
            return;
        }
        let body = timeline.creating_body(&mount.target).filter(|_| !is_back);
        let is_replaced = |departure: &Departure| {
            collection_of(&departure.target) == collection_of(&mount.target)
                && departure.writer == *writer
                && equivalent(timeline.profile, &mount.scope, Some(&departure.body), body)
        };
        let Some(old) =
            departures.iter().rposition(is_replaced).and_then(|at| departures.remove(at))
        else {
            return;
        };
        self.update(&old.timeline, |subject| subject.timeline.finish(&old.target));
        let heirs = self.update(&old.timeline, |subject| subject.watches.bequeath(&old.target));
        self.update(id, |subject| subject.watches.inherit(heirs.unwrap_or_default(), mount));
    }
}
