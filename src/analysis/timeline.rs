//! One resource and the children that it lists: joins their reads, writes and polls into episodes.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::changes::{self, FieldChange};
use super::episode::{Episode, Moment, Outcome, Reading};
use super::history::{Effect, Ledger, Mark};
use super::lane::{Lane, Shared};
use super::mount::Mount;
use super::state::{Basis, Holdings, Seen, State};
use super::{Finding, causes, fix};
use crate::arm::operation::Progress;
use crate::arm::{ArmError, ResourceId, ResourceQuery};
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::Entry;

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

/// A resource that the log knows of.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Resource {
    pub id: String,
    /// Children that were written to, and that share this resource's timeline.
    pub children: Vec<String>,
    pub reads: u64,
    pub writes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Timestamp,
}

impl Resource {
    pub fn matches(&self, query: &ResourceQuery) -> bool {
        query.matches(&self.id) || self.children.iter().any(|child| query.matches(child))
    }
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

    pub fn poll(&mut self, write: u64, entry: &Entry, ledger: &mut Ledger) {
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
            .and_then(|status| Progress::of_poll(status, body))
        {
            Some(Progress::Succeeded) => open.finish(entry.seq),
            Some(Progress::Failed) => {
                open.fail(ArmError::read(200, body), entry.seq);
                self.close(lane, ledger);
            }
            Some(Progress::Running) | None => {}
        }
    }

    pub fn read(&mut self, mount: &Mount, entry: &Entry, ledger: &mut Ledger) {
        self.reads += 1;
        let body = entry.response.body.as_ref().map(Doc::node);
        match (entry.status, body.and_then(|body| mount.reshape(body))) {
            (Some(200), Some(doc)) => {
                self.respond(mount, &doc, entry);
                // `$expand` and its like change what a read shows.
                let seen = Seen::new(doc, Basis::Read, (entry.url().query, mount.scope.is_root()));
                self.observe(mount, State::Known(seen), entry, ledger);
            }
            (Some(404), _) if ArmError::read(404, body).code == "ResourceGroupNotFound" => {
                self.tear_down(ledger)
            }
            (Some(404), _) => self.observe(mount, State::Absent, entry, ledger),
            _ => {}
        }
    }

    pub fn listed(&mut self, mount: &Mount, member: Node, entry: &Entry, ledger: &mut Ledger) {
        // Some providers list less than a read shows, so a list is the view of last resort.
        let settles =
            self.lanes.iter().any(|lane| lane.open.is_some() && lane.mount.target == mount.target);
        let is_trusted = self.shared.profile.is_specific();
        if let Some(doc) =
            mount.reshape(member).filter(|_| is_trusted && (settles || !mount.scope.is_root()))
        {
            self.touch(entry, ledger);
            let seen = Seen::new(doc, Basis::Read, (entry.url().query, "list"));
            self.observe(mount, State::Known(seen), entry, ledger);
        }
    }

    /// Takes in any document that Azure sent, settled or not.
    fn respond(&mut self, mount: &Mount, doc: &Doc, entry: &Entry) {
        if mount.scope.is_root() {
            self.learn_lists(doc.node());
            let sent =
                self.lanes.iter().find(|lane| lane.mount.scope.is_root()).and_then(Lane::last_sent);
            self.shared.flaps.respond(self.shared.profile, doc, sent, entry);
        }
    }

    /// Takes in a read: it settles the writes that it covers, and the rest of what is new in it was
    /// done outside the proxy.
    fn observe(&mut self, mount: &Mount, state: State, entry: &Entry, ledger: &mut Ledger) {
        let scope = &mount.scope;
        let is_running =
            |state: &State| state.node().and_then(Progress::of_resource) == Some(Progress::Running);
        // Members first, as the whole takes them in.
        let mut covered: Vec<_> = (0..self.lanes.len())
            .filter(|&at| {
                self.lanes[at].open.is_some() && scope.covers(&self.lanes[at].mount.scope)
            })
            .collect();
        covered.sort_by_key(|&at| self.lanes[at].mount.scope.is_root());
        for at in covered {
            let part = state.at(scope, &self.lanes[at].mount.scope);
            let Some(open) = &mut self.lanes[at].open else { continue };
            match open.read(&part, entry.time) {
                Reading::Irrelevant => {}
                Reading::Hints => open.after = part,
                Reading::Follows => self.close(at, ledger),
                Reading::Settles => {
                    if !open.is_finished()
                        && part.node().and_then(Progress::of_resource) == Some(Progress::Failed)
                    {
                        open.fail(ArmError::read(200, None), entry.seq);
                    }
                    open.sources.push(entry.seq);
                    open.after = part;
                    self.close(at, ledger);
                }
            }
        }

        let in_flight: Vec<Path> = self
            .lanes
            .iter()
            .filter(|lane| lane.open.is_some())
            .map(|lane| lane.mount.scope.clone())
            .collect();
        if is_running(&state) || in_flight.iter().any(|busy| busy.covers(scope)) {
            return;
        }
        let mut drift = self.drift(scope, &state);
        drift.retain(|change| !in_flight.iter().any(|busy| busy.overlaps(&change.path)));
        let at = Moment { seq: entry.seq, time: entry.time, writer: None };
        if scope.is_root()
            && matches!((self.holdings.root(), &state), (State::Known(_), State::Absent))
        {
            let held = self.holdings.get(scope);
            self.lanes.iter_mut().for_each(|lane| lane.vanish(&at, &held, &mut self.shared));
        }
        self.holdings.set(scope, state, entry.seq);
        if drift.is_empty() {
            return;
        }
        self.shared.flips.observe(&at, scope, &drift, &mut self.shared.past);
        if ledger.wants(mount.target.as_str()) {
            let (method, target) = (entry.method.clone(), mount.target.to_string());
            let mark = Mark {
                seq: at.seq,
                time: at.time,
                writer: None,
                method,
                target,
                effect: Effect::Outside,
                changes: drift,
                more_changes: 0,
                sources: Vec::new(),
                documents: None,
            };
            ledger.keep(&mut self.marks, mark);
        }
    }

    fn drift(&self, scope: &Path, now: &State) -> Vec<FieldChange> {
        let since = |part: &Path| {
            let held = self.holdings.get(part);
            let is_echo = held.seen().is_some_and(|seen| seen.basis == Basis::Echo);
            changes::between(self.shared.profile, part, &held, &now.at(scope, part), None)
                .filter(|_| !is_echo)
        };
        let members = || self.holdings.member_scopes().filter(|member| scope.covers(member));
        let Some(mut drift) = since(scope) else {
            return members().filter_map(since).flatten().collect();
        };
        for unsure in members().filter(|member| since(member).is_none()) {
            drift.retain(|change| !unsure.covers(&change.path));
        }
        drift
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

    /// This timeline as it would be if the log ended now.
    fn concluded(&self, wanted: impl Fn(&Episode) -> bool, ledger: &mut Ledger) -> Option<Self> {
        let is_due = |lane: &Lane| lane.open.as_ref().is_some_and(&wanted);
        let mut copy = self.lanes.iter().any(is_due).then(|| self.clone())?;
        copy.close_where(is_due, ledger);
        Some(copy)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let concluded = self.concluded(Episode::is_finished, &mut Ledger::default());
        let timeline = concluded.as_ref().unwrap_or(self);
        let mut findings = timeline.shared.findings();
        timeline.lanes.iter().for_each(|lane| findings.extend(lane.findings(&timeline.shared)));
        causes::relate(&mut findings);
        for finding in &mut findings {
            finding.resource = self.id().to_string();
            timeline
                .lanes
                .iter()
                .for_each(|lane| lane.note_put_limit(finding, self.shared.profile));
            let path = finding.culprit().map(|suspect| suspect.keyed_path()).unwrap_or_default();
            let member = Path(path.0.iter().take(3).cloned().collect());
            let made_apart = timeline
                .lanes
                .iter()
                .any(|lane| lane.made_apart && lane.mount.scope.matches(&member));
            finding.fix =
                fix::suggest(finding, self.id(), made_apart, timeline.holdings.get(&member).node());
        }
        findings
    }

    pub fn marks(&self, ledger: &Ledger) -> Vec<Arc<Mark>> {
        let concluded = self.concluded(|_| true, &mut ledger.clone());
        let mut marks: Vec<_> = concluded.as_ref().unwrap_or(self).marks.iter().cloned().collect();
        marks.sort_by_key(|mark| mark.seq);
        marks
    }

    pub fn resource(&self) -> Option<Resource> {
        let is_held =
            self.holdings.root().seen().is_some() || self.holdings.member_scopes().next().is_some();
        let children = self.lanes.iter().filter(|lane| !lane.mount.scope.is_root());
        (self.writes > 0 || is_held).then(|| Resource {
            id: self.id().to_string(),
            children: children.map(|lane| lane.mount.target.to_string()).collect(),
            reads: self.reads,
            writes: self.writes,
            last_seen: self.last_time,
        })
    }
}
