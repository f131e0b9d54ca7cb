//! The updates that a write may merely travel with: many clients update a resource by writing to
//! several of its URLs, whichever of them has changed.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Watched;
use crate::analysis::timeline::{Effect, Event, Method};
use crate::arm::{ResourceId, Writer};

const MOST_UPDATES: usize = 12;
/// One apply's writes to a resource and its children are at most this far apart.
const TOGETHER: SignedDuration = SignedDuration::from_mins(10);

/// The recent updates that changed something in a top-level resource or anything under it.
#[derive(Clone, Default)]
pub(in crate::analysis) struct CompanionWrites(VecDeque<Update>);

#[derive(Clone)]
struct Update {
    time: Timestamp,
    writer: Arc<Writer>,
    target: ResourceId,
    /// `None` if the change showed at another URL than the one that was written to.
    method: Option<Method>,
    /// It asked for nothing new, so it may be part of a fight.
    is_repeat: bool,
}

impl CompanionWrites {
    pub fn observe(&mut self, event: &Event) {
        let (at, mount, method, is_repeat) = match event {
            Event::Write(write) if write.effect == Effect::Changed => {
                (&write.at, &write.mount, Some(write.method), write.is_repeat)
            }
            Event::Changed { at, mount, .. } => (at, mount, None, true),
            _ => return,
        };
        let Some(writer) = at.writer.clone() else { return };
        if self.0.len() == MOST_UPDATES {
            self.0.pop_front();
        }
        let target = mount.target.clone();
        self.0.push_back(Update { time: at.time, writer, target, method, is_repeat });
    }

    /// Whether one of these writes has itself made a change, which showed at another URL.
    pub fn includes(&self, watched: &Watched, times: &VecDeque<Timestamp>) -> bool {
        let mut elsewhere = self.0.iter().filter(|update| update.method.is_none());
        elsewhere.any(|it| watched.writer.as_ref() == Some(&it.writer) && times.contains(&it.time))
    }

    /// How many of the watched writes, at these times, each went with an update by their writer.
    pub fn accompanied(&self, watched: &Watched, times: &VecDeque<Timestamp>) -> usize {
        let own = &watched.mount.target;
        let is_companion = |update: &&Update| {
            // A fight must not hide a loop beside it. It explains only writes to a part of its own
            // target that has no life of its own.
            let is_part = update.target.contains(own) && watched.mount.base.is_root();
            watched.writer.as_ref() == Some(&update.writer)
                && (&update.target, update.method) != (own, watched.method)
                && (!update.is_repeat || is_part)
        };
        let nearest = |update: &Update| {
            let distances = times.iter().map(|write| write.duration_since(update.time).abs());
            let (at, distance) = distances.enumerate().min_by_key(|(_, distance)| *distance)?;
            (distance <= TOGETHER).then_some(at)
        };
        self.0
            .iter()
            .filter(is_companion)
            .filter_map(nearest)
            .collect::<foldhash::HashSet<_>>()
            .len()
    }
}
