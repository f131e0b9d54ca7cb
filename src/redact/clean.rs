//! Remembers, by hash, what had no secret in it a moment ago. Traffic repeats its keys, its ids and
//! most of each document all the time, and a hash costs far less than a search.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;

const SLOTS: usize = 16_384;

thread_local! {
    static CLEAN: (RandomState, Vec<Cell<u64>>) = (RandomState::default(), vec![Cell::new(0); SLOTS]);
}

/// Runs `search`, which says whether it found nothing, unless it said so of the same `subject` lately.
/// The subject must have all that the outcome depends on.
pub(super) fn search_once(subject: u64, search: impl FnOnce() -> bool) {
    let slot = subject as usize % SLOTS;
    if CLEAN.with(|(_, clean)| clean[slot].get() != subject) && search() {
        CLEAN.with(|(_, clean)| clean[slot].set(subject));
    }
}

pub(super) fn subject(of: impl Hash) -> u64 {
    CLEAN.with(|(hasher, _)| hasher.hash_one(of))
}
