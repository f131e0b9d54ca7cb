//! Follows the operations that no timeline takes for a write: actions, writes that are out of
//! scope, and deletions that take other resources along. Only the audit trail needs their outcome.

use std::sync::Arc;

use super::{Analyzer, Observation};
use crate::analysis::timeline::locate;
use crate::arm::operation::{Operations, Progress};
use crate::arm::{ArmError, ResourceId};
use crate::json::Doc;
use crate::record::{Entry, Omitted};

/// For each poll: the number of the request, and the resources that it takes along.
pub(super) type PendingOperations = Operations<(u64, Arc<[ResourceId]>)>;

impl Analyzer {
    /// Takes in every exchange, before any timeline does.
    pub(super) fn note_request(&mut self, entry: &Entry) {
        if entry.method == "GET" {
            return self.note_poll(entry);
        }
        let Some(observations) = &mut self.observations else { return };
        let is_unseen = entry.was_not_sent() || entry.request.omitted == Some(Omitted::OutOfScope);
        if (entry.is_action() || entry.is_write() && is_unseen)
            && let Some(target) = entry.url().owner()
        {
            let (id, mount) =
                locate(target, &|key| self.resources.peek(key).map(|it| &it.timeline));
            observations.push(Observation::Request(entry.clone().into(), id, mount));
            self.pending_operations.follow(entry.polls(), &(entry.seq, Arc::default()));
        }
    }

    /// Takes in a deletion that has been accepted, once the resources inside have been torn down.
    pub(super) fn note_teardown(&mut self, entry: &Entry, inside: &[ResourceId]) {
        if !entry.is_still_running() {
            self.end_operation(entry, entry.seq, inside, None);
        } else if !inside.is_empty() {
            self.pending_operations.follow(entry.polls(), &(entry.seq, inside.into()));
        }
    }

    fn note_poll(&mut self, entry: &Entry) {
        let Some((poll, about)) = self.pending_operations.find(entry.url()).cloned() else {
            return;
        };
        let error = || ArmError::read(None, entry.response.body.as_ref().map(Doc::node));
        match entry.progress(poll) {
            Some(Progress::Running) => self.pending_operations.follow(entry.polls(), &about),
            Some(end) => {
                self.end_operation(entry, about.0, &about.1, (end == Progress::Failed).then(error))
            }
            None => {}
        }
    }

    fn end_operation(
        &mut self,
        entry: &Entry,
        request: u64,
        inside: &[ResourceId],
        error: Option<ArmError>,
    ) {
        for id in inside {
            if let Some(tracked) = self.resources.peek_mut(id.key()) {
                tracked.timeline.end_teardown(error.is_some(), entry.time);
            }
        }
        if let Some(observations) = &mut self.observations {
            observations.push(Observation::OperationEnded(request, error));
        }
    }
}
