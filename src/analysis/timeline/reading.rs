//! What reads and polls tell a timeline: how its open writes came out, and what else has changed.
//!
//! A read has a span, and a write that overlaps it may finish later. So a read waits until the next
//! write shows whether it did.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::episode::ReadMeaning;
use super::order::began_before;
use super::state::{Basis, Seen, View};
use super::{Event, Moment, Mount, State, Timeline, effect, writer_of};
use crate::analysis::compare::changes::FieldChange;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::operation::{Poll, Progress};
use crate::arm::{ArmError, Writer};
use crate::json::{Doc, Node, Path};
use crate::record::Entry;

/// ARM gives up on a request after a minute, so no write overlaps a read that is older than this.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(90);
const MOST_WAITING: usize = 16;
/// Room for a few of the largest documents that ARM sends.
const MOST_WAITING_WEIGHT: usize = 32 << 20;

#[derive(Clone)]
pub(super) struct WaitingRead {
    at: Moment,
    end: Timestamp,
    what: ReadResult,
    /// Who made it, if that is a controller which writes whenever it sees a difference.
    controller: Option<Arc<Writer>>,
}

#[derive(Clone)]
enum ReadResult {
    /// With the API version of a document that came from the target's own URL.
    State(Mount, State, Option<String>),
    /// Of the operation that the request with this number started.
    Progress(u64, Progress, Option<Doc>),
}

impl WaitingRead {
    /// Whether this is a read of `base` that was still going on at `start`.
    pub fn overlaps(&self, base: &Path, start: Timestamp) -> bool {
        matches!(&self.what, ReadResult::State(mount, ..) if mount.base.overlaps(base))
            && began_before(start, self.end)
    }

    pub fn has_document(&self) -> bool {
        matches!(self.what, ReadResult::State(_, State::Known(_), _))
    }
}

impl Timeline {
    pub(super) fn read(&mut self, mount: Mount, entry: &Entry) {
        self.reads += 1;
        let body = entry.response.body.as_ref().map(Doc::node);
        let url = entry.url();
        let state = match (entry.status, body.and_then(|body| mount.reshape(body))) {
            (Some(200), Some(doc)) => {
                if mount.base.is_root() {
                    self.learn_lists(doc.node());
                }
                let kind = if mount.base.is_root() { "whole" } else { "member" };
                let view = Some(View::of(url, Basis::Read, kind));
                State::Known(Seen { doc, basis: Basis::Read, view, time: entry.time })
            }
            (Some(404), _) if ArmError::read(None, body).code == "ResourceGroupNotFound" => {
                let at = Moment { seq: entry.seq, time: entry.time, writer: None };
                return self.tear_down(at, self.id.group_id());
            }
            (Some(404), _) if !mount.is_tags() => State::Absent,
            _ => return,
        };
        let version = url
            .parameters()
            .all(|(name, _)| name == "api-version")
            .then(|| url.api_version().to_owned());
        self.queue(ReadResult::State(mount, state, version), entry);
    }

    pub(super) fn listed(&mut self, mount: Mount, member: Node, entry: &Entry) {
        // Some providers list less than a read shows, so a list is the view of last resort.
        let settles = self
            .endpoints
            .iter()
            .any(|endpoint| endpoint.open.is_some() && endpoint.mount.target == mount.target);
        let is_wanted = self.profile.lists_in_full && (settles || !mount.base.is_root());
        // A copy, as a part of the list would keep all of the list alive.
        let member = is_wanted.then(|| Doc::from_value(&member.to_value())).flatten();
        if let Some(doc) = member.and_then(|member| mount.reshape(member.node())) {
            let view = Some(View::of(entry.url(), Basis::Read, "list"));
            let state = State::Known(Seen { doc, basis: Basis::Read, view, time: entry.time });
            self.queue(ReadResult::State(mount, state, None), entry);
        }
    }

    pub(super) fn poll(&mut self, poll: Poll, request: u64, entry: &Entry) {
        let body = entry.response.body.as_ref();
        if let Some(progress) = entry.progress(poll) {
            let error = body.filter(|_| progress == Progress::Failed).cloned();
            self.queue(ReadResult::Progress(request, progress, error), entry);
        }
    }

    /// The latest that Azure has shown of the whole resource.
    pub(super) fn last_document(&self) -> Option<Node<'_>> {
        let read = self.waiting.iter().rev().find_map(|read| match &read.what {
            ReadResult::State(mount, state, _) if mount.base.is_root() => state.node(),
            _ => None,
        });
        let open = self.endpoints.iter().find(|endpoint| endpoint.mount.base.is_root());
        read.or(open.and_then(|endpoint| endpoint.open.as_ref()?.episode.after.node()))
            .or(self.held_state.root().node())
    }

    fn queue(&mut self, what: ReadResult, entry: &Entry) {
        if let ReadResult::State(mount, ..) = &what
            && self.endpoints.iter().any(|endpoint| {
                began_before(entry.time, endpoint.busy_until)
                    && endpoint.mount.base.overlaps(&mount.base)
            })
        {
            return;
        }
        let at = Moment { seq: entry.seq, time: entry.time, writer: None };
        let end = entry.end();
        let is_due = |first: &WaitingRead| end.duration_since(first.end) > LONGEST_WAIT;
        while (self.waiting.len() >= MOST_WAITING
            || self.waiting.weight() > MOST_WAITING_WEIGHT
            || self.waiting.front().is_some_and(is_due))
            && let Some(first) = self.waiting.pop_front()
        {
            self.apply(first);
        }
        self.waiting.reserve_exact(1);
        let reconciles = entry.writer.as_ref().is_some_and(|it| it.client().reconciles);
        let controller = (reconciles && !entry.release().resyncs).then(|| writer_of(entry));
        self.waiting.push_back(WaitingRead { at, end, what, controller });
    }

    /// Takes in every read and poll that has been waiting.
    pub(super) fn catch_up(&mut self) {
        for read in std::mem::take(&mut self.waiting) {
            self.apply(read);
        }
    }

    fn apply(&mut self, WaitingRead { at, what, controller, .. }: WaitingRead) {
        match what {
            ReadResult::State(mount, state, version) => {
                if let Some((doc, version)) = state.doc().zip(version) {
                    self.show(&mount, doc, &version, &at);
                }
                self.settle(&mount.base, &state, &at);
                let is_at_rest = state
                    .node()
                    .is_some_and(|it| Progress::of_resource(it) != Some(Progress::Running));
                if controller.is_some() && is_at_rest && !self.is_being_written(&mount.target) {
                    let at = Moment { writer: controller, ..at };
                    self.events.push(Event::Checked { at, base: mount.base.clone() });
                }
                self.observe(mount, state, at);
            }
            ReadResult::Progress(request, progress, body) => {
                self.poll_indirect_write(request, progress, &at);
                let mut opens =
                    self.endpoints.iter_mut().filter_map(|endpoint| endpoint.open.as_mut());
                if let Some(open) = opens.find(|open| open.episode.at.seq == request) {
                    open.progress(
                        progress,
                        || ArmError::read(None, body.as_ref().map(Doc::node)),
                        &at,
                    );
                }
                self.close_where(|endpoint| {
                    endpoint
                        .open
                        .as_ref()
                        .is_some_and(|open| open.episode.outcome.error().is_some())
                });
            }
        }
    }

    /// Takes in any document that Azure sent, settled or not.
    pub(super) fn show(&mut self, mount: &Mount, doc: &Doc, version: &str, at: &Moment) {
        if mount.base.is_root() {
            self.learn_lists(doc.node());
            let at = Moment { writer: None, ..*at };
            let version = version.to_owned();
            self.events.push(Event::Shown { at, doc: doc.clone(), version });
        }
    }

    /// Shows a read to the open writes that it covers: members first, as the whole takes them in.
    fn settle(&mut self, base: &Path, state: &State, at: &Moment) {
        let mut covered: Vec<_> = (0..self.endpoints.len())
            .filter(|&at| {
                self.endpoints[at].open.is_some() && base.covers(&self.endpoints[at].mount.base)
            })
            .collect();
        covered.sort_by_key(|&at| self.endpoints[at].mount.base.is_root());
        for endpoint in covered {
            let Some(open) = &mut self.endpoints[endpoint].open else { continue };
            let mount = &open.episode.mount;
            let own = mount.base.clone();
            let part = mount.own(state.at(base, &mount.base));
            let before = open.episode.before.clone();
            let shows_no_change = || {
                let changes = effect::between(self.profile, &own, &before, &part, None);
                before.seen().is_some() && changes.is_some_and(|changes| changes.is_empty())
            };
            match open.read(&part, at.time) {
                ReadMeaning::Irrelevant => {}
                ReadMeaning::TooLate => self.close(endpoint),
                ReadMeaning::Early if shows_no_change() => open.episode.after = part.early(),
                ReadMeaning::Early | ReadMeaning::Settles => {
                    let progress = part.node().and_then(Progress::of_resource);
                    if progress == Some(Progress::Failed) && !open.is_finished() {
                        open.progress(Progress::Failed, || ArmError::read(None, None), at);
                    }
                    open.episode.source = at.seq;
                    open.episode.is_confirmed = true;
                    open.episode.after = part;
                    self.close(endpoint);
                }
            }
        }
    }

    /// Whatever else is new in a settled read was not done by a write to this timeline.
    fn observe(&mut self, mount: Mount, state: State, at: Moment) {
        let base = &mount.base;
        let is_running = state.node().and_then(Progress::of_resource) == Some(Progress::Running);
        if is_running || self.in_flight().any(|busy| busy.covers(base)) {
            return;
        }
        if base.is_root() {
            // ARM's caches can miss a resource once. It is gone if the next read or write agrees.
            match (self.held_state.root(), &state) {
                (State::Known(_), State::Absent) if self.missed.is_none() => {
                    self.missed = Some(at);
                    return;
                }
                (_, State::Absent) => self.confirm_absence(),
                _ => self.missed = None,
            }
        }
        let mut changes = self.drift(base, &state);
        changes.retain(|change| !self.in_flight().any(|busy| busy.overlaps(&change.path)));
        let before = if changes.is_empty() { State::Unknown } else { self.held(base) };
        self.held_state.set(base, state.clone(), at.seq);
        self.see_existence(&mount, &state, &at);
        self.note_reported(&changes);
        self.close_spans(base, &state, &at);
        self.attribute(changes, &mount, [before, state], at);
    }

    pub(super) fn confirm_absence(&mut self) {
        if let Some(at) = self.missed.take() {
            let root = Path::default();
            let held = self.held(&Path::default());
            self.held_state.set(&root, State::Absent, at.seq);
            self.see_existence(&Mount::root(self.id.clone()), &State::Absent, &at);
            self.vanish(at, root, held);
        }
    }

    fn drift(&self, base: &Path, now: &State) -> Vec<FieldChange> {
        let since = |part: &Path| {
            let held = self.held(part);
            let is_guess = held.seen().is_some() && held.settled().is_none();
            effect::between(self.profile, part, &held, &now.at(base, part), None)
                .filter(|_| !is_guess)
        };
        let members = || self.held_state.member_paths().filter(|member| base.covers(member));
        let Some(mut drift) = since(base) else {
            return members().filter_map(since).flatten().collect();
        };
        for unsure in members().filter(|member| since(member).is_none()) {
            drift.retain(|change| !unsure.covers(&change.path));
        }
        drift
    }
}

impl Weigh for WaitingRead {
    fn weigh(&self, scale: &mut Scale) {
        match &self.what {
            ReadResult::State(_, state, _) => state.weigh(scale),
            ReadResult::Progress(.., error) => error.weigh(scale),
        }
    }
}
