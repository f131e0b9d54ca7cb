//! One resource and the children that it lists: joins their reads, writes and polls into episodes.

mod conclusions;
mod reading;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::episode::{Episode, Outcome};
use super::history::{Effect, Ledger, Mark};
use super::lane::{Lane, Shared};
use super::mount::Mount;
use super::state::{Basis, Holdings};
use crate::arm::operation::{Poll, Progress};
use crate::arm::{ArmError, ResourceId};
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::Entry;

pub use conclusions::Resource;

const MOST_LANES: usize = 256;

/// Exchanges finish a little out of order. A larger step back means that an older log was imported.
const LARGEST_STEP_BACK: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone)]
pub(super) struct Timeline {
    shared: Shared,
    holdings: Holdings,
    /// One for the resource itself and for each child, as they are written to.
    lanes: Vec<Lane>,
    /// The lists of children that the resource has been seen to have.
    lists: Vec<String>,
    marks: VecDeque<Arc<Mark>>,
    reads: u64,
    writes: u64,
    last_time: Timestamp,
    heaviest_entry: usize,
    /// A generous guess at the memory that this timeline held when it was last weighed.
    pub weight: usize,
    touched: bool,
}

impl Timeline {
    pub fn new(id: ResourceId) -> Self {
        Self {
            shared: Shared::new(id),
            holdings: Holdings::default(),
            lanes: Vec::new(),
            lists: Vec::new(),
            marks: VecDeque::new(),
            reads: 0,
            writes: 0,
            last_time: Timestamp::MIN,
            heaviest_entry: 0,
            weight: 0,
            touched: false,
        }
    }

    pub fn id(&self) -> &ResourceId {
        &self.shared.id
    }

    pub fn reweigh(&mut self) -> usize {
        self.weight = self.heaviest_entry * (1 + 3 * self.lanes.len());
        self.weight
    }

    pub fn touch(&mut self, entry: &Entry, ledger: &mut Ledger) {
        if self.last_time.duration_since(entry.time) > LARGEST_STEP_BACK {
            self.interrupt(ledger);
        }
        self.last_time = entry.time;
        self.heaviest_entry = self.heaviest_entry.max(entry.weight());
        self.touched = true;
    }

    pub fn take_touched(&mut self) -> bool {
        std::mem::take(&mut self.touched)
    }

    /// Where this resource lists children of the same kind as `child`, if it does.
    pub fn list_of(&self, child: &ResourceId) -> Option<Path> {
        let list = self.lists.iter().find(|list| list.eq_ignore_ascii_case(child.collection()))?;
        Some(Path(vec![Step::key("properties"), Step::key(list)]))
    }

    fn learn_lists(&mut self, doc: Node) {
        for list in doc.get("properties").into_iter().flat_map(Node::children) {
            let holds_children = || list.children().all(|member| member.get("name").is_some());
            if list.kind() == Kind::Array
                && self.lists.len() < MOST_LANES
                && !self.lists.iter().any(|known| known == list.key())
                && holds_children()
            {
                self.lists.push(list.key().to_owned());
            }
        }
    }

    /// Takes over the writes that a child saw before it was known to be listed here.
    pub fn adopt(&mut self, mut child: Self, mount: &Mount, ledger: &mut Ledger) {
        child.close_where(|_| true, ledger);
        self.writes += child.writes;
        self.marks.extend(child.marks);
        self.lanes.extend(child.lanes.into_iter().take(1).map(|lane| lane.remounted(mount)));
        self.shared.past.adopt(child.shared.past, mount);
    }

    pub fn write(&mut self, mount: &Mount, entry: &Entry, ledger: &mut Ledger) {
        self.writes += 1;
        if !matches!(entry.status, Some(300..)) {
            // Azure took a new write, so those that it overlaps are over. A running write to the
            // whole is left open: a member's write does not show what became of the rest.
            self.close_where(|lane| mount.scope.covers(&lane.mount.scope), ledger);
            let whole = self.lanes.iter_mut().filter(|lane| lane.mount.scope.is_root());
            for open in whole
                .filter_map(|lane| lane.open.as_mut())
                .filter(|open| !open.shadowed.contains(&mount.scope))
            {
                open.shadowed.push(mount.scope.clone());
            }
        }
        let lane = self.lane(mount, ledger);
        let writer = self.lanes[lane].writer(entry);
        let episode = Episode::begin(
            mount,
            entry,
            writer,
            self.holdings.get(&mount.scope),
            &self.holdings.sources,
        );
        if let Some(response) = episode.after.doc() {
            self.respond(mount, response, entry);
        }
        if episode.outcome == Outcome::Accepted && entry.status < Some(300) {
            self.lanes[lane].open = Some(episode);
        } else {
            self.conclude(lane, episode, ledger);
        }
    }

    fn lane(&mut self, mount: &Mount, ledger: &mut Ledger) -> usize {
        self.lanes.iter().position(|lane| lane.mount.target == mount.target).unwrap_or_else(|| {
            if self.lanes.len() >= MOST_LANES {
                self.close(1, ledger);
                self.lanes.remove(1).end(&mut self.shared, true);
            }
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(mount.clone()));
            self.lanes.len() - 1
        })
    }

    pub fn poll(&mut self, poll: Poll, write: u64, entry: &Entry, ledger: &mut Ledger) {
        let is_polled = |lane: &Lane| lane.open.as_ref().is_some_and(|open| open.at.seq == write);
        let Some(lane) = self.lanes.iter().position(is_polled) else { return };
        let (Some(open), body) =
            (&mut self.lanes[lane].open, entry.response.body.as_ref().map(Doc::node))
        else {
            return;
        };
        self.touched = true;
        match entry
            .status
            .filter(|_| entry.response.omitted.is_none())
            .and_then(|status| Progress::of_poll(poll, status, body))
        {
            Some(Progress::Succeeded) => open.finish(entry.seq),
            Some(Progress::Failed) => {
                open.fail(ArmError::read(200, body), entry.seq);
                self.close(lane, ledger);
            }
            Some(Progress::Running) | None => {}
        }
    }

    fn close_where(&mut self, wanted: impl Fn(&Lane) -> bool, ledger: &mut Ledger) {
        for lane in 0..self.lanes.len() {
            if wanted(&self.lanes[lane]) {
                self.close(lane, ledger);
            }
        }
    }

    fn close(&mut self, lane: usize, ledger: &mut Ledger) {
        if let Some(episode) = self.lanes[lane].open.take() {
            self.conclude(lane, episode, ledger);
        }
    }

    fn conclude(&mut self, at: usize, episode: Episode, ledger: &mut Ledger) {
        let scope = self.lanes[at].mount.scope.clone();
        if !matches!(&episode.outcome, Outcome::Rejected(error) if error.status != 200) {
            let source = episode.sources.last().copied().unwrap_or_default();
            // What was learnt of members in the meantime is newer than this write's own response.
            let is_read = episode.after.seen().is_none_or(|seen| seen.basis == Basis::Read);
            let newer: Vec<_> = episode
                .shadowed
                .iter()
                .filter(|_| !is_read)
                .map(|member| (member, self.holdings.get(member)))
                .collect();
            self.holdings.set(&scope, episode.after.clone(), source);
            newer.into_iter().for_each(|(member, state)| self.holdings.set(member, state, source));
        }
        // A member's settings may have come in a write to the whole.
        let whole = self.lanes.iter().filter(|lane| !scope.is_root() && lane.mount.scope.is_root());
        let inherited = whole
            .flat_map(|lane| lane.bodies_of(&episode.at))
            .filter_map(|body| Some(scope.find(body.node())?.to_doc()))
            .collect();
        let (effect, mark) = self.lanes[at].judge(episode, inherited, &mut self.shared, ledger);
        if effect == Effect::Deleted && scope.is_root() {
            self.lanes
                .iter_mut()
                .filter(|lane| !lane.mount.scope.is_root())
                .for_each(|lane| lane.end(&mut self.shared, false));
        }
        if let Some(mark) = mark {
            ledger.keep(&mut self.marks, mark);
        }
    }

    /// Exchanges are missing here, so nothing is carried over. What was found may still be going on.
    pub fn interrupt(&mut self, ledger: &mut Ledger) {
        self.restart(true, ledger);
    }

    /// The resource went with its group or its parent.
    pub fn tear_down(&mut self, ledger: &mut Ledger) {
        self.restart(false, ledger);
    }

    fn restart(&mut self, still_active: bool, ledger: &mut Ledger) {
        self.close_where(|_| true, ledger);
        self.lanes.iter_mut().for_each(|lane| lane.end(&mut self.shared, still_active));
        self.shared.end(still_active);
        self.holdings = Holdings::default();
        self.touched = true;
    }
}
