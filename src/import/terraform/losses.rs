//! Counts what could not be read from a log, and marks a gap wherever a write may be missing.

use jiff::Timestamp;

use crate::record::{Gap, is_write};
use crate::redact::RawExchange;

#[derive(Default)]
pub(super) struct Losses {
    pub broken_records: usize,
    pub responses_alone: usize,
    pub bodies: usize,
    /// When each write that may be missing was made.
    pub gaps: Vec<Timestamp>,
}

impl Losses {
    pub fn warning(&self) -> Option<String> {
        let kinds = [
            (self.broken_records, "broken record", "broken records"),
            (self.responses_alone, "response with no request", "responses with no request"),
            (self.bodies, "body", "bodies"),
        ];
        let kinds = kinds.into_iter().filter(|(count, ..)| *count > 0);
        let kinds: Vec<_> = kinds
            .map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }))
            .collect();
        let gaps = if self.gaps.is_empty() { "" } else { ", so writes may be missing" };
        (!kinds.is_empty()).then(|| {
            format!(
                "some of its traffic could not be read ({}){gaps}; `armtap run` records all of it",
                kinds.join(", ")
            )
        })
    }

    /// `exchanges` are in the order of their times.
    pub fn mark_gaps(&self, exchanges: &mut [RawExchange]) {
        let is_whole_write =
            |it: &RawExchange| is_write(&it.method) && it.request.omitted.is_none();
        // A gap needs an exchange to stand before. One at the very end has nothing to cut off, and
        // is moved up only if that parts no write from its result.
        let last = exchanges.len().checked_sub(1).filter(|_| !exchanges.iter().any(is_whole_write));
        for time in &self.gaps {
            let next = exchanges.partition_point(|exchange| exchange.time < *time);
            if let Some(at) = (next < exchanges.len()).then_some(next).or(last) {
                let gap = Gap { reason: Gap::UNREADABLE.to_owned(), lost: 0 };
                exchanges[at].gap_before.get_or_insert(gap).lost += 1;
            }
        }
    }
}
