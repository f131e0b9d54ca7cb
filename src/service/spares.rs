//! The entries that this process has just recorded, so that the analysis need not parse them again
//! when they come out of the log. It does without any that are missing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::log::Row;
use crate::record::Entry;

const MOST_KEPT: usize = 4 << 20;

/// Oldest first, with their weight.
#[derive(Clone, Default)]
pub struct Spares(Arc<Mutex<(VecDeque<Entry>, usize)>>);

impl Spares {
    pub fn offer(&self, entry: Entry) {
        let (entries, weight) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *weight += entry.weight();
        entries.push_back(entry);
        while *weight > MOST_KEPT
            && let Some(oldest) = entries.pop_front()
        {
            *weight -= oldest.weight();
        }
    }

    /// A row is known by its microsecond and its URL. Rows come in order, so older spares go too.
    pub fn take(&self, row: &Row) -> Option<Entry> {
        let (entries, weight) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_it = |entry: &Entry| {
            entry.time == row.time
                && entry.is_exchange()
                && memchr::memmem::find(&row.line, format!("\"url\":\"{}\"", entry.url).as_bytes())
                    .is_some()
        };
        let at = entries.iter().position(is_it)?;
        *weight -= entries.range(..=at).map(Entry::weight).sum::<usize>();
        Some(Entry { seq: row.seq, ..entries.drain(..=at).next_back()? })
    }
}
