//! A write whose result is still being waited for, and what each read and poll means for it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::state::{Basis, Seen, View};
use super::{Effect, Episode, Method, Moment, Mount, Outcome, State};
use crate::arm::operation::Progress;
use crate::arm::{ArmError, Writer};
use crate::json::{Doc, Path};
use crate::record::Entry;

/// ARM's caches lag for about this long. A read this soon after a write that finished at once shows
/// what the write stored, and a later one may show somebody else's work.
const CACHE_LAG: SignedDuration = SignedDuration::from_secs(60);
/// A read is a write's result only this long after its operation was seen to end. Controllers read
/// at least every ten or fifteen minutes.
pub(super) const AFTER_THE_END: SignedDuration = SignedDuration::from_mins(30);
/// The same, from when an operation was last seen running. A cluster's update can take this long.
pub(super) const AFTER_LAST_SIGN: SignedDuration = SignedDuration::from_mins(60);

#[derive(Clone)]
pub(super) struct OpenWrite {
    pub episode: Episode,
    pub is_creation: bool,
    /// Something else wrote to the resource after the state before was read.
    pub is_before_stale: bool,
    /// Members that were written on their own while this write was running.
    pub shadowed: Vec<Path>,
    operation: OperationState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OperationState {
    FinishedAtOnce,
    /// Accepted, but no read has shown it running, so a read may still be stale.
    Queued,
    Running,
    Finished,
}

/// What a read means for an open episode.
pub(super) enum ReadMeaning {
    Settles,
    /// It may be from before the write took hold. It settles the write only if it shows a change.
    Early,
    /// It comes too late to be laid at this write's door.
    TooLate,
    Irrelevant,
}

impl OpenWrite {
    pub fn begin(mount: Mount, entry: &Entry, writer: Arc<Writer>, before: State) -> Self {
        let method = match entry.method.as_str() {
            "PUT" => Method::Put,
            "PATCH" => Method::Patch,
            _ => Method::Delete,
        };
        let body = entry.response.body.as_ref().map(Doc::node);
        let progress = body.and_then(Progress::of_resource);
        let outcome = match entry.status {
            None => Outcome::Unknown,
            Some(200..300) if progress == Some(Progress::Failed) && entry.polls().count() == 0 => {
                Outcome::Failed(ArmError::read(None, body))
            }
            Some(200..300) => Outcome::Accepted,
            Some(404) if method == Method::Delete => Outcome::Accepted,
            status => Outcome::Refused(ArmError::read(status, body)),
        };
        let is_running = progress == Some(Progress::Running)
            || entry.status == Some(202)
            || entry.response.header("azure-asyncoperation").is_some();
        let (operation, basis) = match is_running {
            true => (OperationState::Queued, Basis::Echo),
            false => (OperationState::FinishedAtOnce, Basis::Response),
        };
        let sent = mount.asked(method, entry.request.body.as_ref().map(Doc::node), before.node());
        let shown = match method {
            Method::Delete => sent.clone(),
            _ => body.and_then(|body| mount.reshape(body)),
        };
        let after = match (&outcome, shown) {
            (Outcome::Accepted, None) if method == Method::Delete => State::Absent,
            (Outcome::Accepted, Some(doc)) => {
                let view = Some(View::of(entry.url(), basis, ""));
                State::Known(Seen { doc, basis, view, time: entry.time })
            }
            _ => State::Unknown,
        };
        let is_new = match before {
            State::Absent => true,
            State::Known(Seen { basis: Basis::Read | Basis::Response | Basis::Echo, .. }) => false,
            _ => entry.status == Some(201) && !mount.is_tags(),
        };
        let episode = Episode {
            at: Moment { seq: entry.seq, time: entry.time, writer: Some(Arc::clone(&writer)) },
            release: entry.release(),
            is_periodic_resync: false,
            source: entry.seq,
            is_confirmed: false,
            status: entry.status,
            took_effect: Vec::new(),
            effect: Effect::Unseen,
            last_sign: entry.end(),
            changes: Vec::new(),
            previous: None,
            edits: None,
            is_repeat: false,
            is_body_omitted: entry.request.omitted.is_some(),
            writer,
            mount,
            method,
            sent,
            before,
            after,
            outcome,
        };
        Self {
            is_creation: method == Method::Put && is_new && matches!(entry.status, Some(200..300)),
            is_before_stale: false,
            shadowed: Vec::new(),
            episode,
            operation,
        }
    }

    pub fn is_deletion(&self) -> bool {
        self.episode.method == Method::Delete && !self.episode.mount.is_tags()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.operation, OperationState::FinishedAtOnce | OperationState::Finished)
    }

    /// Whether enough is known to judge it, should nothing more come.
    pub fn is_over(&self) -> bool {
        self.is_finished() || self.episode.after.stored().is_some()
    }

    pub fn shadow(&mut self, member: &Path) {
        if !self.shadowed.contains(member) {
            self.shadowed.push(member.clone());
        }
    }

    /// Takes in a poll of its operation, or a read that stands in for one.
    pub fn progress(&mut self, progress: Progress, error: impl FnOnce() -> ArmError, at: &Moment) {
        if !self.is_finished() {
            self.episode.last_sign = at.time;
            if progress != Progress::Running {
                self.operation = OperationState::Finished;
                self.episode.source = at.seq;
                if self.is_deletion() {
                    self.episode.after = State::Absent;
                }
            }
        }
        if progress == Progress::Failed {
            self.episode.outcome = Outcome::Failed(error());
            self.episode.after = State::Unknown;
        }
    }

    /// Takes in a read that began at `time` and found `state`.
    pub fn read(&mut self, state: &State, time: Timestamp) -> ReadMeaning {
        let progress = state.node().and_then(Progress::of_resource);
        let waited = time.duration_since(self.episode.last_sign);
        let is_gone = matches!(state, State::Absent);
        let has_result = self.episode.after.stored().is_some();
        let patience = match self.operation {
            OperationState::FinishedAtOnce if has_result => CACHE_LAG,
            OperationState::FinishedAtOnce | OperationState::Finished => AFTER_THE_END,
            OperationState::Queued | OperationState::Running => AFTER_LAST_SIGN,
        };
        // Until a deletion is seen to end, a resource that reads as usual is still there.
        if self.is_deletion() && !self.is_finished() && !is_gone {
            let is_going = progress == Some(Progress::Running);
            self.episode.after = if is_going { State::Absent } else { state.clone().early() };
        }
        match self.operation {
            _ if self.is_deletion() && is_gone => ReadMeaning::Settles,
            _ if waited > patience => ReadMeaning::TooLate,
            OperationState::Queued | OperationState::Running
                if progress == Some(Progress::Running) =>
            {
                self.operation = OperationState::Running;
                self.episode.last_sign = time;
                ReadMeaning::Irrelevant
            }
            _ if progress == Some(Progress::Running) => ReadMeaning::Irrelevant,
            OperationState::Running if self.is_deletion() && progress == Some(Progress::Failed) => {
                ReadMeaning::Settles
            }
            // What was just created may not be found yet, and the reverse.
            _ if self.is_deletion() || is_gone => match self.is_finished() && waited > CACHE_LAG {
                true => ReadMeaning::TooLate,
                false => ReadMeaning::Irrelevant,
            },
            OperationState::Queued if waited <= CACHE_LAG => ReadMeaning::Early,
            _ => ReadMeaning::Settles,
        }
    }
}
