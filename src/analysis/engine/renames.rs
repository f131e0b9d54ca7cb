//! Follows a resource that is replaced under a new name. Terraform deletes a role assignment and then
//! creates the next. Pulumi creates the next one first.

use std::collections::VecDeque;

use jiff::SignedDuration;

use super::Analyzer;
use crate::analysis::compare::changes::equivalent;
use crate::analysis::timeline::{Event, Moment, Mount};
use crate::arm::{Profile, ResourceId};
use crate::json::Doc;
use crate::record::Entry;

/// One apply makes both halves of a replacement within this time.
const LONGEST_REPLACEMENT: SignedDuration = SignedDuration::from_mins(45);
const MOST_HALVES: usize = 256;
/// Room for that many, if their bodies are of ordinary size.
const MOST_WEIGHT: usize = 16 << 20;

/// The latest deletions and creations that have no other half yet, oldest first.
#[derive(Default)]
pub(super) struct Renames {
    deletions: VecDeque<Half>,
    creations: VecDeque<Half>,
}

struct Half {
    timeline: ResourceId,
    mount: Mount,
    at: Moment,
    /// What the writer last sent for it.
    body: Doc,
}

impl Renames {
    pub fn forget_under(&mut self, deleted: &ResourceId) {
        for halves in [&mut self.deletions, &mut self.creations] {
            halves.retain(|half| !deleted.contains(&half.mount.target));
        }
    }

    /// Gives the other half of a write, or else keeps this one.
    fn pair(&mut self, half: Half, is_deletion: bool) -> Option<[Half; 2]> {
        let (own, others) = match is_deletion {
            true => (&mut self.deletions, &mut self.creations),
            false => (&mut self.creations, &mut self.deletions),
        };
        others.retain(|it| half.at.time.duration_since(it.at.time) <= LONGEST_REPLACEMENT);
        let same_name = others.iter().position(|it| it.mount.target == half.mount.target);
        same_name.and_then(|at| others.remove(at));
        // What comes back under its own name replaces no other, and nothing is replaced by an older one.
        let first = same_name.map_or(0, |at| if is_deletion { at } else { others.len() });
        if let Some(at) = others.range(first..).rposition(|other| other.is_like(&half)) {
            let other = others.remove(first + at)?;
            return Some(if is_deletion { [half, other] } else { [other, half] });
        }
        own.retain(|it| it.mount.target != half.mount.target);
        own.push_back(half);
        let mut weight: usize = own.iter().map(|it| it.body.weight()).sum();
        while (own.len() > MOST_HALVES || weight > MOST_WEIGHT)
            && let Some(oldest) = own.pop_front()
        {
            weight -= oldest.body.weight();
        }
        None
    }
}

impl Half {
    /// Whether one writer makes the two in one place, from the same body.
    fn is_like(&self, other: &Self) -> bool {
        let profile = Profile::of(self.timeline.resource_type());
        self.mount.target.collection_key() == other.mount.target.collection_key()
            && self.at.writer == other.at.writer
            && equivalent(profile, &self.mount.base, Some(&self.body), Some(&other.body))
    }
}

impl Analyzer {
    /// Takes in a write that Azure accepted, once its timeline `id` has.
    pub(super) fn follow_renaming(
        &mut self,
        id: &ResourceId,
        mount: Mount,
        entry: &Entry,
    ) -> Option<()> {
        let timeline = &self.resources.peek(id.key())?.timeline;
        let writer = entry.writer.as_ref()?;
        let is_deletion = entry.method == "DELETE";
        let body = match is_deletion {
            true => timeline.last_body(writer, &mount.target),
            false => timeline.creating_body(&mount.target),
        };
        let held = timeline.held(&mount.base);
        let at = Moment { seq: entry.seq, time: entry.time, writer: Some(writer.clone().into()) };
        let half = Half { timeline: id.clone(), body: body?.clone(), mount, at };
        let [old, new] = self.renames.pair(half, is_deletion)?;

        // The rules see the first half before the old name's instances go over to the new one.
        if is_deletion {
            self.update_and_run_rules(&new.timeline, |tracked| tracked.timeline.conclude(false));
        } else {
            self.update_and_run_rules(&old.timeline, |tracked| {
                tracked.timeline.finish(&old.mount.target)
            });
        }
        let moved = self.update_and_run_rules(&old.timeline, |it| {
            it.instances.take_those_of(&old.mount.target)
        })?;
        self.update_and_run_rules(&new.timeline, |tracked| {
            tracked.instances.take_over(moved, &new.mount);
            if is_deletion {
                let Half { mount, at: created, .. } = new;
                tracked.timeline.push_event(Event::Replaces {
                    target: mount.target,
                    created,
                    deleted: old.at,
                    held,
                });
            }
        })
    }
}
