//! Shows each resource's events to the rules, and draws findings from them on demand. Findings are
//! never stored. Gaps, deletion, adoption and limits are handled here, and in no rule.

mod activity;
mod background;
mod causes;
mod identity;
mod instances;
mod limits;
mod live_timelines;
mod panics;
mod pending_operations;
mod plans;
mod renames;
mod tracked;

use std::num::NonZeroUsize;

use jiff::Timestamp;
use lru::LruCache;

use super::finding::{Cause, Finding, Judgement, worst_first};
use super::rules::CompanionWrites;
use super::timeline::{Event, Input, Moment, Mount, Router, locate};
use super::totals::Totals;
use crate::arm::{ArmError, ResourceId, ResourceQuery};
use crate::record::{Entry, Filter};
use limits::{ForgottenFindings, HEAVIEST_RESOURCE, MAX_RESOURCES, ROOM_FOR_FINDINGS};
use live_timelines::LiveTimelines;
use panics::Failures;
use pending_operations::PendingOperations;
use renames::Renames;
use tracked::TrackedResource;

pub use activity::Resource;

/// Stands in for an id, and is in no finding.
const NO_ID: &str = "/providers/None/none/none";
const MOST_CAME_BACK: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");

pub struct Analyzer {
    resources: LruCache<String, Box<TrackedResource>>,
    /// By top-level resource.
    companion_writes: LruCache<String, CompanionWrites>,
    live_timelines: LiveTimelines,
    router: Router,
    pending_operations: PendingOperations,
    renames: Renames,
    /// By resource: the last write of a client that plans, if that was out of scope.
    out_of_scope_writes: LruCache<String, Moment>,
    /// Follows the planned resources that have no ARM id: new ones, and those of a data plane.
    without_id: Box<TrackedResource>,
    /// The values that Azure has put back on some resource, each with its address and the cause.
    came_back: LruCache<String, (String, Cause)>,
    judgements: Vec<Judgement>,
    /// By a controller's object: the time of its last diff, and the resource that it stands for.
    rounds: LruCache<String, (Option<Timestamp>, Option<ResourceId>)>,
    totals: Totals,
    /// `None` unless they are wanted.
    observations: Option<Vec<Observation>>,
    weight: usize,
    forgotten: ForgottenFindings,
    failures: Failures,
}

/// What the audit trail is made from.
pub enum Observation {
    /// Of the timeline with this id.
    Event(ResourceId, Event),
    /// One that no timeline takes for a write: an action, or a write that is out of scope or was never
    /// sent. It went to this place in the timeline with this id.
    Request(Box<Entry>, ResourceId, Mount),
    /// Of such a request or of a group's deletion, by its number, with the error if it has failed.
    OperationEnded(u64, Option<ArmError>),
}

/// What a log comes to, if it ends now.
pub struct Analysis {
    /// Worst first.
    pub findings: Vec<Finding>,
    pub totals: Totals,
}

/// Keeps the findings that `wanted` picks, each with its cause and all of that cause's symptoms.
pub fn keep_with_related(findings: &mut Vec<Finding>, wanted: impl Fn(&Finding) -> bool) {
    let root = |finding: &Finding| finding.symptom_of.as_ref().unwrap_or(&finding.id).clone();
    let roots: foldhash::HashSet<_> = findings.iter().filter(|it| wanted(it)).map(root).collect();
    findings.retain(|finding| roots.contains(&root(finding)));
}

impl Default for Analyzer {
    fn default() -> Self {
        Self {
            resources: LruCache::unbounded(),
            companion_writes: LruCache::sparse(MAX_RESOURCES),
            live_timelines: LiveTimelines::default(),
            router: Router::default(),
            pending_operations: PendingOperations::default(),
            renames: Renames::default(),
            out_of_scope_writes: LruCache::sparse(MAX_RESOURCES),
            without_id: TrackedResource::new(ResourceId::parse(NO_ID).expect("it is an id")).into(),
            came_back: LruCache::sparse(MOST_CAME_BACK),
            judgements: Vec::new(),
            rounds: LruCache::sparse(MAX_RESOURCES),
            totals: Totals::default(),
            observations: None,
            weight: 0,
            forgotten: ForgottenFindings::default(),
            failures: Failures::default(),
        }
    }
}

impl Analyzer {
    /// One that also gives its observations. They must be taken as they come.
    pub fn observing() -> Self {
        Self { observations: Some(Vec::new()), ..Self::default() }
    }

    /// One whose totals count only the filter's times and resources.
    pub fn counting(filter: &Filter) -> Self {
        Self { totals: Totals { counted: filter.clone(), ..Totals::default() }, ..Self::default() }
    }

    /// Takes entries in the order in which they finished; see `in_finishing_order`.
    pub fn push(&mut self, entry: &Entry) {
        if self.catch_panic(|analyzer| analyzer.route(entry)).is_none() {
            self.catch_panic(|analyzer| analyzer.lose(entry));
        }
    }

    fn gap(&mut self) {
        self.router = Router::default();
        self.renames = Renames::default();
        self.out_of_scope_writes.clear();
        self.restart(&self.live_timelines.active_since_gap(), &Event::Gap);
        self.live_timelines.note_gap();
    }

    /// Takes an entry to the timelines that it concerns.
    fn route(&mut self, entry: &Entry) {
        self.totals.count(entry);
        #[cfg(test)]
        panics::tests::spring_trap("push", &entry.url);
        if entry.gap.is_some() {
            return self.gap();
        }
        if let Some(plan) = &entry.plan {
            return self.planned(entry, plan);
        }
        self.note_request(entry);
        if entry.was_not_sent() {
            return self.note_unsent(entry);
        }
        self.note_out_of_scope(entry);
        // What is created after its group or parent was deleted is a new start, not a loop.
        if entry.method == "DELETE"
            && matches!(entry.status, Some(200..300))
            && let Some(deleted) = entry.url().resource()
        {
            let inside = self.live_timelines.under(&deleted);
            // With 204, ARM says that the group was gone already.
            let writer = (entry.status != Some(204))
                .then(|| entry.writer.clone().unwrap_or_default().into());
            let at = Moment { seq: entry.seq, time: entry.time, writer };
            for id in &inside {
                self.update_and_run_rules(id, |it| {
                    it.timeline.tear_down(at.clone(), Some(deleted.clone()))
                });
                self.live_timelines.remove(id.key());
            }
            self.note_teardown(entry, &inside);
            self.renames.forget_under(&deleted);
        }
        let resources = &self.resources;
        let routes = self.router.route(entry, |key| resources.peek(key).map(|it| &it.timeline));
        for (id, input) in routes {
            if let Some(mount) = input.mount().cloned() {
                self.resources
                    .get_or_insert_ref(id.key(), || TrackedResource::new(id.clone()).into());
                // A child that was seen before its parent has had a timeline of its own until now.
                if id != mount.target && self.resources.contains(mount.target.key()) {
                    self.update_and_run_rules(&mount.target, |child| child.timeline.conclude(true));
                    let child = self.remove(mount.target.key());
                    self.update_and_run_rules(&id, |parent| {
                        if let Some(it) = child {
                            parent.adopt(*it, &mount);
                        }
                    });
                }
            }
            let written = input.mount().filter(|_| matches!(input, Input::Write { .. })).cloned();
            self.update_and_run_rules(&id, |tracked| tracked.take(input, entry));
            if let Some(mount) = written.filter(|_| matches!(entry.status, Some(200..300))) {
                self.follow_renaming(&id, mount, entry);
            }
        }
        self.stay_within_limits();
    }

    /// Azure knows nothing of such a write, so no timeline and no rule does. It is only shown.
    fn note_unsent(&mut self, entry: &Entry) {
        let Some(target) = entry.url().resource().filter(|_| entry.is_write()) else { return };
        let (id, _) = locate(target, &|key| self.resources.peek(key).map(|it| &it.timeline));
        self.resources.get_or_insert_ref(id.key(), || TrackedResource::new(id.clone()).into());
        self.update_and_run_rules(&id, |tracked| tracked.activity.note_unsent(entry));
        self.stay_within_limits();
    }

    /// Acts on a resource if it is tracked, and shows the rules whatever that gives rise to.
    fn update_and_run_rules<T>(
        &mut self,
        id: &ResourceId,
        act: impl FnOnce(&mut TrackedResource) -> T,
    ) -> Option<T> {
        let tracked = self.resources.peek_mut(id.key())?;
        self.live_timelines.note_activity(&tracked.timeline.id);
        self.weight -= tracked.known_weight;
        if tracked.has_failed.get() {
            tracked.start_afresh();
        }
        let companions =
            self.companion_writes.get_or_insert_mut_ref(id.family_key(), CompanionWrites::default);
        let result = self.failures.catch(|| {
            let result = act(tracked);
            tracked.follow(companions, |event| {
                self.totals.count_event(&event);
                if let Some(observations) = &mut self.observations {
                    observations.push(Observation::Event(id.clone(), event));
                }
            });
            tracked.reweigh_if_due();
            result
        });
        if result.is_none() {
            tracked.start_afresh();
        }
        self.weight += tracked.known_weight;
        if tracked.known_weight > HEAVIEST_RESOURCE {
            self.forget(id);
        }
        result
    }

    fn remove(&mut self, key: &str) -> Option<Box<TrackedResource>> {
        self.live_timelines.remove(key);
        let tracked = self.resources.pop(key)?;
        self.weight -= tracked.known_weight;
        Some(tracked)
    }

    fn restart(&mut self, ids: &[ResourceId], event: &Event) {
        for id in ids {
            self.update_and_run_rules(id, |tracked| tracked.timeline.restart(event.clone()));
        }
    }

    fn findings_of(&self, tracked: &TrackedResource, totals: &mut Totals) -> Vec<Finding> {
        let companions = self.companion_writes.peek(tracked.timeline.id.family_key());
        self.read_catching_panic(tracked, || {
            tracked.findings(companions.cloned().unwrap_or_default(), totals)
        })
    }

    /// `now` decides which findings have gone quiet.
    pub fn analysis(&self, now: Timestamp) -> Analysis {
        let mut totals = self.totals.clone();
        let current = self.resources.iter().flat_map(|(_, it)| self.findings_of(it, &mut totals));
        let mut room = ROOM_FOR_FINDINGS;
        let mut findings = fitted(current, &mut room);
        for mut finding in fitted(self.findings_of(&self.without_id, &mut totals), &mut room) {
            let address = finding.client.as_ref().map(|it| it.address.clone());
            finding.resource = address.unwrap_or_default();
            finding.resource_type = String::new();
            findings.push(finding);
        }
        findings.extend_from_slice(&self.forgotten.findings);
        for finding in &mut findings {
            finding.end_if_quiet(now);
        }
        findings.sort_by(worst_first);
        Analysis { findings, totals: Totals { analysis_failures: self.failures(), ..totals } }
    }

    /// A finding for each write that was refused or failed, and that did not go through later.
    pub fn refusals(&self) -> Vec<Finding> {
        let resources = self.resources.iter().map(|(_, tracked)| tracked);
        let mut findings: Vec<_> =
            resources.flat_map(|it| self.read_catching_panic(it, || it.refusals())).collect();
        findings.sort_by(worst_first);
        findings
    }

    /// For a log that has ended, as a file has.
    pub fn final_analysis(&self) -> Analysis {
        self.analysis(self.totals.last_time.unwrap_or_default())
    }

    /// The findings of those resources that have seen traffic since this was last called.
    pub fn fresh_findings(&mut self) -> Vec<(ResourceId, Vec<Finding>)> {
        let touched = self
            .resources
            .iter_mut()
            .filter_map(|(key, it)| it.take_touched().then(|| key.clone()));
        let touched: Vec<_> = touched.collect();
        let resources = touched.iter().filter_map(|key| self.resources.peek(key));
        let mut room = ROOM_FOR_FINDINGS;
        let mut totals = Totals::default();
        let mut findings = |tracked| fitted(self.findings_of(tracked, &mut totals), &mut room);
        resources.map(|it| (it.timeline.id.clone(), findings(it))).collect()
    }

    /// The resources that were written to or read, in the order of their ids.
    pub fn resources(&self) -> Vec<Resource> {
        let mut all: Vec<_> = self
            .resources
            .iter()
            .filter_map(|(_, it)| self.read_catching_panic(it, || it.resource()))
            .collect();
        all.sort_by_cached_key(|resource| resource.id.to_ascii_lowercase());
        all
    }

    /// Those that have been made since this was last called.
    pub fn take_observations(&mut self) -> Vec<Observation> {
        self.observations.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Those that would still be made if the log ended here.
    pub fn last_observations(&self) -> impl Iterator<Item = Observation> {
        self.resources.iter().flat_map(|(_, tracked)| self.pending_observations(tracked))
    }

    fn pending_observations(&self, tracked: &TrackedResource) -> Vec<Observation> {
        let events = self.read_catching_panic(tracked, || tracked.pending_events()).into_iter();
        events.map(|event| Observation::Event(tracked.timeline.id.clone(), event)).collect()
    }

    /// The resources that `query` names, or that have a child that it names.
    pub fn find(&self, query: &ResourceQuery) -> Vec<Resource> {
        let mut all = self.resources();
        all.retain(|resource| resource.matches(query));
        all
    }
}

fn fitted(findings: impl IntoIterator<Item = Finding>, room: &mut usize) -> Vec<Finding> {
    let fit = |mut finding: Finding| {
        finding.fit_into(room);
        finding
    };
    findings.into_iter().map(fit).collect()
}
