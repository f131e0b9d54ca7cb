//! Tells a controller's timer from a loop. The timer has it send all of its resources again at about
//! one pace, and a loop just one.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::arm::{ResourceId, Writer};
use crate::recent::{Recent, stable_hash};

const MOST_TARGETS: usize = 20_000;
const MOST_REPEATS: usize = 16;
/// Jitter, and operations that take longer on one resource than on another, need this much room.
const SLACK: i32 = 2;

/// Writers and targets go by their hashes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Resyncs {
    /// By writer and target.
    last_puts: Recent<Timestamp, MOST_TARGETS>,
    /// The latest PUTs that were not their writer's first to their target.
    repeats: VecDeque<Repeat>,
}

#[derive(Serialize, Deserialize)]
struct Repeat {
    writer: u64,
    target: u64,
    time: Timestamp,
    interval: SignedDuration,
}

impl Resyncs {
    /// Takes in any write, in scope or not. Says whether its writer has a timer, and sends another
    /// resource about as often as this one.
    pub fn is_periodic_resync(&mut self, entry: &Entry, target: &ResourceId) -> bool {
        let is_taken = entry.method == "PUT" && matches!(entry.status, Some(200..300));
        // A write that is out of scope has no User-Agent to say which release made it.
        let has_timer = |writer: &&Writer| is_taken && writer.client().resync().is_some();
        let Some(writer) = entry.writer.as_ref().filter(has_timer) else { return false };
        let writer = writer.identity();
        let name = format!("{writer} {}", target.key());
        let Some(last) = self.last_puts.put(&name, entry.time) else { return false };
        let writer = stable_hash(&writer);
        let target = stable_hash(target.key());
        let interval = entry.time.duration_since(last);
        let is_periodic_resync = self.repeats.iter().any(|other| {
            other.writer == writer
                && other.target != target
                && other.interval.max(entry.time.duration_since(other.time)) <= interval * SLACK
        });
        self.repeats.truncate(MOST_REPEATS - 1);
        self.repeats.push_front(Repeat { writer, target, time: entry.time, interval });
        is_periodic_resync
    }
}
