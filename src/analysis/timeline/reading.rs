//! What a read tells a timeline: how its open writes came out, and what changed outside the proxy.

use super::Timeline;

use crate::analysis::changes::{self, FieldChange};
use crate::analysis::episode::{Moment, Reading};
use crate::analysis::history::{Effect, Ledger, Mark};
use crate::analysis::lane::Lane;
use crate::analysis::mount::Mount;
use crate::analysis::state::{Basis, Seen, State};
use crate::arm::ArmError;
use crate::arm::operation::Progress;
use crate::json::{Doc, Node, Path};
use crate::record::Entry;

impl Timeline {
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
        let is_trusted = self.shared.profile.lists_in_full;
        if let Some(doc) =
            mount.reshape(member).filter(|_| is_trusted && (settles || !mount.scope.is_root()))
        {
            self.touch(entry, ledger);
            let seen = Seen::new(doc, Basis::Read, (entry.url().query, "list"));
            self.observe(mount, State::Known(seen), entry, ledger);
        }
    }

    /// Takes in any document that Azure sent, settled or not.
    pub(super) fn respond(&mut self, mount: &Mount, doc: &Doc, entry: &Entry) {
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
}
