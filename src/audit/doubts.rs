//! What may hide a change.

use serde::Serialize;

use super::{AuditItem, ItemKind};
use crate::analysis::Totals;
use crate::record::{Entry, Filter};

#[derive(Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct Doubts {
    /// Writes whose effect the log does not show.
    pub unseen_writes: u64,
    /// Writes whose bodies were not recorded.
    pub out_of_scope_writes: u64,
    /// Requests to `/batch` that hold writes, or may.
    pub batches: u64,
    pub gaps: u64,
    pub analysis_failures: u64,
}

impl Doubts {
    /// A gap or a batch may concern any resource and any writer.
    pub(super) fn see(&mut self, entry: &Entry, filter: &Filter) {
        if entry.gap.is_some() && filter.since.is_none_or(|since| entry.time >= since)
            || filter.spans(entry.time, entry.time)
        {
            let mut totals = Totals::default();
            totals.count(entry);
            self.gaps += totals.gaps;
            self.batches += totals.batches;
        }
    }

    pub(super) fn count(&mut self, item: &AuditItem) {
        self.out_of_scope_writes +=
            u64::from(item.item_kind == ItemKind::OutOfScope && item.is_in_doubt());
        self.unseen_writes +=
            u64::from(item.item_kind != ItemKind::OutOfScope && item.is_in_doubt());
    }
}
