//! Requests that change a resource through another URL, as an action or the Tags API does. Their
//! effect shows only in a later read.

use jiff::Timestamp;

use super::audit_event::CLOSELY;
use super::episode::AFTER_THE_END;
use super::{Event, Moment, Mount, State, Timeline, writer_of};
use crate::analysis::compare::changes::FieldChange;
use crate::arm::operation::Progress;
use crate::json::Path;
use crate::record::Entry;

const MOST_INDIRECT_WRITES: usize = 8;

/// It is taken for the author of what next changes at `base`.
#[derive(Clone)]
pub(super) struct IndirectWrite {
    pub base: Path,
    at: Moment,
    /// Its method and its path.
    through: (&'static str, String),
    last_sign: Timestamp,
    is_running: bool,
    has_failed: bool,
}

impl Timeline {
    pub(super) fn write_indirectly(&mut self, base: Path, entry: &Entry) {
        self.waiting.retain(|read| !read.overlaps(&base, entry.time));
        self.catch_up();
        // No later read shows what an earlier write did on its own.
        self.close_where(|endpoint| {
            endpoint.mount.base.overlaps(&base)
                && endpoint.open.as_ref().is_some_and(|open| open.is_finished())
        });
        if self.indirect_writes.len() == MOST_INDIRECT_WRITES {
            self.indirect_writes.remove(0);
        }
        let methods = ["PUT", "PATCH", "DELETE"];
        let method = methods.into_iter().find(|name| *name == entry.method).unwrap_or("POST");
        self.indirect_writes.push(IndirectWrite {
            at: Moment { seq: entry.seq, time: entry.time, writer: Some(writer_of(entry)) },
            through: (method, entry.url().path.to_owned()),
            last_sign: entry.end(),
            is_running: entry.polls().next().is_some(),
            has_failed: false,
            base,
        });
    }

    /// Takes in a poll of the operation that the request with this number started.
    pub(super) fn poll_indirect_write(&mut self, request: u64, progress: Progress, at: &Moment) {
        for write in self.indirect_writes.iter_mut().filter(|write| write.at.seq == request) {
            write.last_sign = at.time;
            write.is_running = progress == Progress::Running;
            write.has_failed = progress == Progress::Failed;
        }
    }

    /// Emits the changes that a settled read shows between two states. Each goes to the latest indirect
    /// write that can have made it, and the rest were made outside the proxy.
    pub(super) fn attribute(
        &mut self,
        mut changes: Vec<FieldChange>,
        mount: &Mount,
        states: [State; 2],
        read: Moment,
    ) {
        let changed = |at, through, doubt, changes| Event::Changed {
            at,
            through,
            doubt,
            changes,
            mount: mount.clone(),
            states: states.clone().into(),
        };
        let mut events = Vec::new();
        let mut still_unread = Vec::new();
        for write in std::mem::take(&mut self.indirect_writes).into_iter().rev() {
            let since_write = read.time.duration_since(write.last_sign);
            if since_write > AFTER_THE_END {
                continue;
            }
            let its: Vec<_> = changes.extract_if(.., |it| write.base.covers(&it.path)).collect();
            let has_shown = !its.is_empty();
            if has_shown {
                let since_before = states[0].seen().map(|it| write.at.time.duration_since(it.time));
                let is_certain = !write.has_failed
                    && since_write <= CLOSELY
                    && since_before.is_some_and(|since| since <= CLOSELY);
                let doubt = (!is_certain).then(|| read.clone());
                events.push(changed(write.at.clone(), Some(write.through.clone()), doubt, its));
            }
            if !mount.base.covers(&write.base) || write.is_running && !has_shown {
                still_unread.push(write);
            }
        }
        self.indirect_writes.extend(still_unread.into_iter().rev());
        self.events.extend(events.into_iter().rev());
        if !changes.is_empty() {
            self.events.push(changed(read, None, None, changes));
        }
    }
}
