//! Entries in, events out. A timeline is one resource with the children that it lists. It joins
//! their reads, writes and polls, is the only code that follows operations, and knows no rule.

mod audit_event;
mod effect;
mod endpoint;
mod episode;
mod event;
mod existence;
mod indirect;
mod mount;
mod order;
mod reading;
mod resource_plan;
mod route;
mod state;
mod unread_span;
mod writing;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{Profile, Release, ResourceId, Writer};
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::Entry;
use endpoint::Endpoint;
use existence::Existence;
use indirect::IndirectWrite;
use reading::WaitingRead;
use state::HeldState;
use unread_span::UnreadSpan;

pub use audit_event::AuditEvent;
pub(super) use endpoint::{LastWrite, Refusal};
pub(super) use event::Outcome;
pub use event::{Effect, Episode, Event, Method, Moment};
pub use mount::Mount;
pub use order::in_finishing_order;
pub(super) use resource_plan::{Neighbour, PlanChange, ResourcePlan};
pub(super) use route::{Input, Router, locate};
pub use state::State;

const MOST_ENDPOINTS: usize = 256;

/// Exchanges finish a little out of order. A larger step back means that an older log was imported.
const LARGEST_STEP_BACK: SignedDuration = SignedDuration::from_mins(10);
/// A plan's reads reach the log when it ends, and no plan takes longer than this.
const LONGEST_PLAN: SignedDuration = SignedDuration::from_hours(6);

#[derive(Clone)]
pub(super) struct Timeline {
    pub id: ResourceId,
    pub profile: &'static Profile,
    pub reads: u64,
    pub writes: u64,
    pub last_time: Timestamp,
    held_state: HeldState,
    /// One for the resource itself and for each child, as they are written to.
    endpoints: Vec<Endpoint>,
    /// The lists of children that the resource has been seen to have.
    lists: Vec<String>,
    /// Reads and polls that a write which has yet to finish may turn out to overlap.
    waiting: VecDeque<WaitingRead>,
    /// Writes made elsewhere that may change this resource, until a read shows whether they did.
    indirect_writes: Vec<IndirectWrite>,
    /// A read that found the resource gone, with nothing yet to confirm that.
    missed: Option<Moment>,
    existence: Existence,
    unread_spans: Vec<UnreadSpan>,
    events: Vec<Event>,
}

impl Timeline {
    pub fn new(id: ResourceId) -> Self {
        Self {
            profile: Profile::of(id.resource_type()),
            id,
            reads: 0,
            writes: 0,
            last_time: Timestamp::MIN,
            missed: None,
            existence: Existence::Unknown,
            unread_spans: Vec::new(),
            held_state: HeldState::default(),
            endpoints: Vec::new(),
            lists: Vec::new(),
            waiting: VecDeque::new(),
            indirect_writes: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn take(&mut self, input: Input, entry: &Entry) {
        let step_back = self.last_time.duration_since(entry.time);
        let is_overtaken = order::began_before(entry.end(), self.last_time);
        // Another proxy has shown the resource since, so this read would seem to undo that.
        if is_overtaken && step_back < LONGEST_PLAN && entry.run.is_some() && entry.method == "GET"
        {
            return;
        }
        if step_back > LARGEST_STEP_BACK {
            self.restart(Event::Gap);
            self.unread_spans.clear();
        }
        self.last_time = entry.time;
        match input {
            Input::Write { mount, is_periodic_resync } => {
                self.write(mount, is_periodic_resync, entry)
            }
            Input::Read(mount) => self.read(mount, entry),
            Input::Listed(mount, member) => self.listed(mount, member, entry),
            Input::Poll(poll, write) => self.poll(poll, write, entry),
            Input::Affects(base) => self.write_indirectly(base, entry),
        }
    }

    pub fn take_plan(&mut self, plan: ResourcePlan) {
        self.writes = self.writes.max(plan.is_out_of_scope.into());
        self.events.push(Event::Planned(plan.into()));
    }

    /// For what only another timeline shows.
    pub fn push_event(&mut self, event: Event) {
        self.events.push(event);
    }

    /// What has happened since this was last called.
    pub fn events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Whether [`conclude`](Self::conclude) may have something to do.
    pub fn is_pending(&self) -> bool {
        !self.waiting.is_empty() || self.missed.is_some() || self.open_writes() > 0
    }

    /// How many writes may still be running.
    pub fn open_writes(&self) -> usize {
        self.in_flight().count()
    }

    /// Where each of those writes stands in the document.
    fn in_flight(&self) -> impl Iterator<Item = &Path> {
        let open = self.endpoints.iter().filter(|endpoint| endpoint.open.is_some());
        open.map(|endpoint| &endpoint.mount.base)
    }

    /// Goes on as if the log ended here. Writes that may still be running are left open, unless
    /// `all` is set.
    pub fn conclude(&mut self, all: bool) {
        self.catch_up();
        self.close_where(|endpoint| {
            endpoint.open.as_ref().is_some_and(|open| all || open.is_over())
        });
        self.confirm_absence();
    }

    /// Nothing is carried over `event`, which is a gap or a teardown.
    pub fn restart(&mut self, event: Event) {
        self.conclude(true);
        for endpoint in &mut self.endpoints {
            endpoint.forget();
        }
        if matches!(event, Event::Gap) {
            self.keep_spans_over_gap();
        } else {
            self.unread_spans.clear();
        }
        self.held_state = HeldState::default();
        self.indirect_writes.clear();
        self.events.push(event);
    }

    /// Takes over a child that was written to before it was known to be listed here.
    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        self.writes += child.writes;
        let own = child.endpoints.into_iter().filter(|endpoint| endpoint.mount.base.is_root());
        self.endpoints.extend(own.map(|endpoint| endpoint.remounted(mount)));
    }

    pub fn held(&self, base: &Path) -> State {
        self.held_state.get(base)
    }

    pub fn has_been_read(&self) -> bool {
        self.held_state.root().seen().is_some()
            || self.held_state.member_paths().next().is_some()
            || self.waiting.iter().any(WaitingRead::has_document)
    }

    /// Whether a write to `target` may still be running.
    pub fn is_being_written(&self, target: &ResourceId) -> bool {
        self.endpoint_of(target).is_some_and(|endpoint| endpoint.open.is_some())
    }

    /// The resource and the children that have been written to.
    pub fn targets(&self) -> impl Iterator<Item = &Mount> {
        self.endpoints.iter().map(|endpoint| &endpoint.mount)
    }

    /// The innermost target around `path` that `writer` has written to, and with which release.
    pub fn last_writer(&self, writer: &Writer, path: &Path) -> Option<(&Mount, Release)> {
        let around = self.endpoints.iter().filter(|endpoint| endpoint.mount.base.covers(path));
        let written = around
            .filter_map(|endpoint| Some((&endpoint.mount, endpoint.last_by(writer)?.release)));
        written.max_by_key(|(mount, _)| mount.base.0.len())
    }

    /// The last accepted writes of each principal that uses `tool`: innermost first, then latest first.
    pub fn writes_by(&self, tool: &str) -> Vec<(&Mount, &LastWrite)> {
        let all = self
            .endpoints
            .iter()
            .flat_map(|endpoint| endpoint.last_writes.iter().map(|it| (&endpoint.mount, it)));
        let mut own: Vec<_> =
            all.filter(|(_, it)| it.writer.tool == tool && it.method != Method::Delete).collect();
        own.sort_by_key(|(mount, it)| std::cmp::Reverse((mount.base.0.len(), it.at.seq)));
        own
    }

    /// When `tool` last wrote to each target, whether or not that write is over.
    pub fn write_times(&self, tool: &str) -> impl Iterator<Item = (&ResourceId, Timestamp)> {
        self.endpoints.iter().filter_map(move |endpoint| {
            let all = endpoint
                .last_writes
                .iter()
                .map(|it| &it.at)
                .chain(endpoint.open.as_ref().map(|it| &it.episode.at));
            let own = all.filter(|at| at.writer.as_ref().is_some_and(|it| it.tool == tool));
            Some((&endpoint.mount.target, own.map(|at| at.time).max()?))
        })
    }

    /// For each target, the last write if that was refused or failed.
    pub fn refusals(&self) -> impl Iterator<Item = (&Mount, &Refusal)> {
        self.endpoints
            .iter()
            .filter_map(|endpoint| Some((&endpoint.mount, endpoint.refusal.as_deref()?)))
    }

    /// What `tool` last sent, and had refused or else accepted.
    pub fn bodies_by<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = (&'a Mount, &'a Doc)> {
        let refused = self.refusals().filter(move |(_, it)| it.writer.tool == tool);
        let accepted = self.writes_by(tool).into_iter().map(|(mount, it)| (mount, &it.sent));
        let all = refused.map(|(mount, it)| (mount, &it.sent)).chain(accepted);
        all.filter_map(|(mount, sent)| Some((mount, sent.as_ref()?)))
    }

    /// What Azure holds, and what each writer last sent.
    pub fn all_documents(&self) -> Vec<Doc> {
        let root = Path::default();
        let held = self
            .held_state
            .member_paths()
            .chain([&root])
            .filter_map(|it| self.held(it).doc().cloned());
        let writes = self.endpoints.iter().flat_map(|endpoint| &endpoint.last_writes);
        let refused = self.refusals().filter_map(|(_, refusal)| refusal.sent.clone());
        held.chain(writes.filter_map(|write| write.sent.clone())).chain(refused).collect()
    }

    fn endpoint_of(&self, target: &ResourceId) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.mount.target == *target)
    }

    /// The last body of `writer` that Azure took for `target`.
    pub fn last_body(&self, writer: &Writer, target: &ResourceId) -> Option<&Doc> {
        self.endpoint_of(target)?.last_by(writer)?.sent.as_ref()
    }

    /// The body of the write that is creating `target`, if one is.
    pub fn creating_body(&self, target: &ResourceId) -> Option<&Doc> {
        self.endpoint_of(target)?
            .open
            .as_ref()
            .filter(|open| open.is_creation)?
            .episode
            .sent
            .as_ref()
    }

    /// Waits no longer for the result of the write to `target`.
    pub fn finish(&mut self, target: &ResourceId) {
        self.catch_up();
        self.close_where(|endpoint| endpoint.mount.target == *target);
    }

    /// How many PUTs of its allowance a target had used, if its last PUT was at `time`.
    pub fn puts_used_at(&self, time: Timestamp) -> Option<f64> {
        self.endpoints.iter().find_map(|endpoint| endpoint.puts_used_at(time))
    }

    /// Where this resource lists children of the same kind as `child`, if it does. A list that is
    /// read-only here shows too little of them.
    fn list_of(&self, child: &ResourceId) -> Option<Path> {
        let list = self.lists.iter().find(|list| list.eq_ignore_ascii_case(child.collection()))?;
        Some(Path(vec![Step::key("properties"), Step::key(list)]))
            .filter(|list| !self.profile.is_read_only(list))
    }

    fn learn_lists(&mut self, doc: Node) {
        let parts = doc.get("properties").into_iter().flat_map(Node::children);
        for list in parts.filter(|part| part.kind() == Kind::Array) {
            let holds_children = || list.children().all(|member| member.get("name").is_some());
            match self.lists.iter().position(|known| known == list.key()) {
                // It looked like a list of children only while it was empty.
                Some(known) if !holds_children() => _ = self.lists.remove(known),
                None if self.lists.len() < MOST_ENDPOINTS && holds_children() => {
                    self.lists.push(list.key().to_owned())
                }
                _ => {}
            }
        }
    }
}

fn writer_of(entry: &Entry) -> Arc<Writer> {
    Arc::new(entry.writer.clone().unwrap_or_default())
}

impl Weigh for Timeline {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.held_state).add(&self.endpoints).add(&self.lists).add(&self.waiting);
        scale.add(&self.unread_spans);
    }
}
