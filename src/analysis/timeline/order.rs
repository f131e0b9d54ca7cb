//! Puts a stored log back into the order in which a running proxy sees it.
//!
//! Live, an exchange arrives when it finishes. The log numbers a write when it is sent, and a HAR
//! file lists everything by its start.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::record::Entry;

/// Clocks and logs round, so exchanges that seem to overlap by less than this followed each other.
const ROUNDING: SignedDuration = SignedDuration::from_millis(2);
/// More exchanges than this at once are passed on as they come.
const MOST_HELD: usize = 1024;
/// And so are more bytes than this, which is room for those if they are of ordinary size.
const MOST_HELD_WEIGHT: usize = 64 << 20;

/// Whether something that began at `start` began before something else had ended, at `end`.
pub(super) fn began_before(start: Timestamp, end: Timestamp) -> bool {
    end.duration_since(start) > ROUNDING
}

pub fn in_finishing_order(mut entries: impl Iterator<Item = Entry>) -> impl Iterator<Item = Entry> {
    // Exchanges that were under way when the latest began, by their end.
    let mut held = VecDeque::<(Timestamp, Entry)>::new();
    let mut next = None::<Entry>;
    let mut weight = 0;
    std::iter::from_fn(move || {
        while let Some(entry) = next.take().or_else(|| entries.next()) {
            let end = entry.end();
            let overlaps = |(its_end, other): &(Timestamp, Entry)| {
                began_before(entry.time, *its_end)
                    && other.time <= end
                    && entry.is_exchange()
                    && other.is_exchange()
            };
            let is_full = held.len() >= MOST_HELD || weight > MOST_HELD_WEIGHT;
            if is_full || held.front().is_some_and(|first| !overlaps(first)) {
                next = Some(entry);
                break;
            }
            weight += entry.weight();
            held.insert(held.partition_point(|(its_end, _)| *its_end <= end), (end, entry));
        }
        held.pop_front().map(|(_, first)| first).inspect(|first| weight -= first.weight())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Doc;

    #[test]
    fn large_exchanges_that_overlap_are_not_all_held() {
        let mut entry = Entry { duration_ms: Some(60_000.0), ..Entry::default() };
        entry.response.body = Doc::from_value(&"v".repeat(1 << 20).into());
        let mut log = std::iter::repeat_n(entry, 500);
        in_finishing_order(&mut log).next();
        assert!(500 - log.len() <= (MOST_HELD_WEIGHT >> 20) + 1, "{} are left", log.len());
    }
}
