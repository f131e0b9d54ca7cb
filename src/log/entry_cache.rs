//! The entries that this process has just recorded, so that they need not be parsed again when they
//! come out of its inbox. Whoever reads a row does without one that is missing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::inbox::Line;
use super::locked;
use crate::record::Entry;

/// Enough for what comes in under full load while the log is being synced.
const MOST_KEPT: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct EntryCache(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    /// Oldest first, each with the checksum of its line.
    entries: VecDeque<(u32, Entry)>,
    weight: usize,
}

impl EntryCache {
    pub(super) fn offer(&self, sum: u32, entry: Entry) {
        let mut queue = locked(&self.0);
        queue.weight += entry.weight();
        queue.entries.push_back((sum, entry));
        while queue.weight > MOST_KEPT {
            queue.pop();
        }
    }

    /// Lines come in order, so older ones go too.
    pub(super) fn take(&self, line: &Line) -> Option<Entry> {
        let mut queue = locked(&self.0);
        let is_it = |(sum, entry): &(u32, Entry)| *sum == line.sum && entry.time == line.time;
        let at = queue.entries.iter().position(is_it)?;
        std::iter::from_fn(|| queue.pop()).nth(at)
    }
}

impl Queue {
    fn pop(&mut self) -> Option<Entry> {
        let (_, entry) = self.entries.pop_front()?;
        self.weight -= entry.weight();
        Some(entry)
    }
}
