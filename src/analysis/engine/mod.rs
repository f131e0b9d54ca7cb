//! Shows each resource's events to the rules, and draws findings from them on demand. Findings are
//! never stored. Gaps, deletion, adoption and limits are handled here, and in no rule.

mod background;
mod causes;
mod departures;
mod guard;
mod identity;
mod limits;
mod plans;
mod restarts;
mod subject;
mod watches;

use std::sync::Arc;

use jiff::Timestamp;
use lru::LruCache;

use super::finding::{Finding, worst_first};
use super::history::{History, Mark, Totals, Trails};
use super::rules::Company;
use super::timeline::{Event, Input, Router, locate};
use crate::arm::{ResourceId, ResourceQuery};
use crate::record::Entry;
use departures::Departures;
use guard::Failures;
use limits::{HEAVIEST_RESOURCE, MAX_RESOURCES, Orphans, ROOM_FOR_FINDINGS};
use plans::Unread;
use restarts::Restarts;
use subject::Subject;

pub use subject::Resource;

pub struct Analyzer {
    subjects: LruCache<String, Box<Subject>>,
    /// By top-level resource.
    companies: LruCache<String, Company>,
    restarts: Restarts,
    router: Router,
    departures: Departures,
    /// By resource: the last write of a client that plans, if that was out of scope.
    unread: LruCache<String, Unread>,
    /// By a controller's object: the time of its last diff, and the resource that it stands for.
    rounds: LruCache<String, (Option<Timestamp>, Option<ResourceId>)>,
    totals: Totals,
    trails: Trails,
    weight: usize,
    orphans: Orphans,
    failures: Failures,
}

/// What a log comes to, if it ends now.
pub struct Verdict {
    /// Worst first.
    pub findings: Vec<Finding>,
    pub totals: Totals,
}

impl Verdict {
    /// Keeps the findings that `wanted` picks, each with its cause and all of that cause's symptoms.
    pub fn keep_with_kin(&mut self, wanted: impl Fn(&Finding) -> bool) {
        let root = |finding: &Finding| finding.symptom_of.as_ref().unwrap_or(&finding.id).clone();
        let roots: foldhash::HashSet<_> =
            self.findings.iter().filter(|it| wanted(it)).map(root).collect();
        self.findings.retain(|finding| roots.contains(&root(finding)));
    }
}

impl Default for Analyzer {
    fn default() -> Self {
        Self::new(History::default())
    }
}

impl Analyzer {
    pub fn new(history: History) -> Self {
        Self {
            subjects: LruCache::unbounded(),
            companies: LruCache::sparse(MAX_RESOURCES),
            restarts: Restarts::default(),
            router: Router::default(),
            departures: Departures::default(),
            unread: LruCache::sparse(MAX_RESOURCES),
            rounds: LruCache::sparse(MAX_RESOURCES),
            totals: Totals::default(),
            trails: Trails::new(history),
            weight: 0,
            orphans: Orphans::default(),
            failures: Failures::default(),
        }
    }

    /// Takes entries in the order in which they finished; see `in_finishing_order`.
    pub fn push(&mut self, entry: &Entry) {
        if self.guarded(|analyzer| analyzer.take(entry)).is_none() {
            self.guarded(|analyzer| analyzer.lose(entry));
        }
    }

    fn gap(&mut self) {
        (self.router, self.departures) = Default::default();
        self.unread.clear();
        self.restart(&self.restarts.awake(), &Event::Gap);
        self.restarts.put_all_to_sleep();
    }

    fn take(&mut self, entry: &Entry) {
        self.totals.count(entry);
        #[cfg(test)]
        guard::tests::spring_trap("push", &entry.url);
        if entry.gap.is_some() {
            return self.gap();
        }
        if let Some(plan) = &entry.plan {
            return self.planned(entry, plan);
        }
        if entry.was_not_sent() {
            return self.note_unsent(entry);
        }
        self.note_unread(entry);
        // What is created after its group or parent was deleted is a new start, not a loop.
        if entry.method == "DELETE"
            && matches!(entry.status, Some(200..300))
            && let Some(deleted) = entry.url().resource()
        {
            let inside = self.restarts.under(&deleted);
            self.restart(&inside, &Event::TornDown);
            inside.iter().for_each(|id| self.restarts.remove(id.key()));
            self.departures.forget_under(&deleted);
        }
        let subjects = &self.subjects;
        let routes = self.router.route(entry, |key| subjects.peek(key).map(|it| &it.timeline));
        for (id, input) in routes {
            if let Some(mount) = input.mount().cloned() {
                self.subjects.get_or_insert_ref(id.key(), || Subject::new(id.clone()).into());
                // A child that was seen before its parent has had a timeline of its own until now.
                if id != mount.target && self.subjects.contains(mount.target.key()) {
                    self.update(&mount.target, |child| child.timeline.conclude(true));
                    self.trails.adopt(&mount.target, &id);
                    let child = self.remove(mount.target.key());
                    self.update(&id, |parent| {
                        child.into_iter().for_each(|it| parent.adopt(*it, &mount))
                    });
                }
            }
            let written =
                matches!(input, Input::Write(_)).then(|| input.mount().cloned()).flatten();
            self.update(&id, |subject| subject.take(input, entry));
            if let Some(mount) = written.filter(|_| matches!(entry.status, Some(200..300))) {
                self.follow_renaming(&id, &mount, entry);
            }
        }
        self.stay_within_limits();
    }

    /// Azure knows nothing of such a write, so no timeline and no rule does. It is only shown.
    fn note_unsent(&mut self, entry: &Entry) {
        let Some(target) = entry.url().resource().filter(|_| entry.is_write()) else { return };
        let (id, _) = locate(target.clone(), &|key| self.subjects.peek(key).map(|it| &it.timeline));
        self.subjects.get_or_insert_ref(id.key(), || Subject::new(id.clone()).into());
        if let Some(mark) = self.trails.history.mark_unsent(entry, &target) {
            self.trails.keep(&id, mark);
        }
        self.update(&id, |subject| subject.unsent = (subject.unsent.0 + 1, entry.time));
        self.stay_within_limits();
    }

    /// Acts on a subject if there is one, and shows the rules whatever that gives rise to.
    fn update<T>(&mut self, id: &ResourceId, act: impl FnOnce(&mut Subject) -> T) -> Option<T> {
        let subject = self.subjects.peek_mut(id.key())?;
        self.restarts.wake(&subject.timeline.id);
        self.weight -= subject.known_weight;
        if subject.has_failed.get() {
            subject.start_afresh();
        }
        let company = self.companies.get_or_insert_mut_ref(id.family_key(), Company::default);
        let result = self.failures.guard(|| {
            let (result, profile) = (act(subject), subject.timeline.profile);
            subject.follow(company, |event| {
                self.totals.judge(&event);
                if let Some(mark) = self.trails.history.mark(event, profile) {
                    self.trails.keep(id, mark);
                }
            });
            subject.reweigh_if_due();
            result
        });
        if result.is_none() {
            subject.start_afresh();
        }
        self.weight += subject.known_weight;
        if subject.known_weight > HEAVIEST_RESOURCE {
            self.forget(id);
        }
        result
    }

    fn remove(&mut self, key: &str) -> Option<Box<Subject>> {
        self.restarts.remove(key);
        let subject = self.subjects.pop(key)?;
        self.trails.forget(&subject.timeline.id);
        self.weight -= subject.known_weight;
        Some(subject)
    }

    fn restart(&mut self, ids: &[ResourceId], event: &Event) {
        for id in ids {
            self.update(id, |subject| subject.timeline.restart(event.clone()));
        }
    }

    fn findings_of(&self, subject: &Subject, totals: &mut Totals) -> Vec<Finding> {
        let company = self.companies.peek(subject.timeline.id.family_key());
        self.draw(subject, || subject.findings(company.cloned().unwrap_or_default(), totals))
    }

    fn marks_of(&self, subject: &Subject) -> Vec<Arc<Mark>> {
        let pending = self.draw(subject, || subject.pending_marks(&self.trails.history));
        self.trails.of(&subject.timeline.id, pending)
    }

    /// `now` decides which findings have gone quiet.
    pub fn verdict(&self, now: Timestamp) -> Verdict {
        let mut totals = self.totals.clone();
        let current = self.subjects.iter().flat_map(|(_, it)| self.findings_of(it, &mut totals));
        let mut room = ROOM_FOR_FINDINGS;
        let mut findings = fitted(current, &mut room);
        findings.extend_from_slice(&self.orphans.findings);
        findings.iter_mut().for_each(|finding| finding.end_if_quiet(now));
        findings.sort_by(worst_first);
        Verdict { findings, totals: Totals { analysis_failures: self.failures(), ..totals } }
    }

    /// For a log that has ended, as a file has.
    pub fn final_verdict(&self) -> Verdict {
        self.verdict(self.totals.last_time.unwrap_or_default())
    }

    /// The findings of those resources that have seen traffic since this was last called.
    pub fn fresh_findings(&mut self) -> Vec<(ResourceId, Vec<Finding>)> {
        let touched =
            self.subjects.iter_mut().filter_map(|(key, it)| it.take_touched().then(|| key.clone()));
        let touched: Vec<_> = touched.collect();
        let subjects = touched.iter().filter_map(|key| self.subjects.peek(key));
        let (mut room, mut totals) = (ROOM_FOR_FINDINGS, Totals::default());
        let mut findings = |subject| fitted(self.findings_of(subject, &mut totals), &mut room);
        subjects.map(|it| (it.timeline.id.clone(), findings(it))).collect()
    }

    /// The resources that were written to or read, in the order of their ids.
    pub fn resources(&self) -> Vec<Resource> {
        let mut all: Vec<_> =
            self.subjects.iter().filter_map(|(_, subject)| subject.resource()).collect();
        all.sort_by_cached_key(|resource| resource.id.to_ascii_lowercase());
        all
    }

    /// What the [`History`] kept of a resource's writes and outside changes, oldest first.
    pub fn marks(&self, id: &str) -> Vec<Arc<Mark>> {
        let subject = self.subjects.peek(&id.to_ascii_lowercase());
        subject.map(|subject| self.marks_of(subject)).unwrap_or_default()
    }

    /// The marks of every resource that `wanted` picks, oldest first.
    pub fn marks_where(&self, wanted: impl Fn(&Mark) -> bool) -> Vec<Arc<Mark>> {
        let all = self.subjects.iter().flat_map(|(_, subject)| self.marks_of(subject));
        let mut marks: Vec<_> = all.filter(|mark| wanted(mark)).collect();
        // A write that also changed its parent has a mark there too. Its own is the one with sources.
        marks.sort_by_key(|mark| (mark.seq, mark.sources.is_empty()));
        marks.dedup_by_key(|mark| mark.seq);
        marks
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
