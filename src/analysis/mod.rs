//! The streaming analyser: entries in, findings out. It serves live traffic, the store and files.
//!
//! Each resource has a timeline. A timeline turns reads, writes and polls into write episodes, and
//! the rules look at nothing else. Findings are derived on demand, and never stored.

mod blame;
mod causes;
mod changes;
mod effect;
mod episode;
mod finding;
mod fix;
mod history;
mod ignore;
mod lane;
mod mount;
mod rules;
mod snippet;
mod state;
mod suspects;
mod tally;
mod timeline;

use std::sync::Arc;

use jiff::Timestamp;
use lru::LruCache;

use crate::arm::operation::{Operations, is_operation_type};
use crate::arm::{Profile, ResourceId, ResourceQuery};
use crate::record::{Entry, Omitted};
use history::Ledger;
use mount::Mount;
use timeline::Timeline;

pub use blame::{FieldHistory, blame};
pub use changes::{FieldChange, leaves_of};
pub use finding::{Cause, Finding, Severity, Suspect, worst_first};
pub use fix::Fix;
pub use history::{Effect, History, Mark, Totals};
pub use ignore::Ignore;
pub use rules::Rule;
pub use timeline::Resource;

/// Past either limit, the resource that has been quiet longest is forgotten.
pub const MAX_RESOURCES: usize = 20_000;
const MAX_WEIGHT: usize = 1 << 30;

pub struct Analyzer {
    timelines: LruCache<String, Box<Timeline>>,
    /// For the path of each poll, the timeline and the write that it belongs to.
    operations: Operations<(ResourceId, u64)>,
    ledger: Ledger,
    weight: usize,
    /// The findings of forgotten resources.
    orphans: Vec<Finding>,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self::new(History::default())
    }
}

impl Analyzer {
    pub fn new(history: History) -> Self {
        Self {
            timelines: LruCache::unbounded(),
            operations: Operations::default(),
            ledger: Ledger::new(history),
            weight: 0,
            orphans: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) {
        self.ledger.count(entry);
        if entry.gap.is_some() {
            self.operations = Operations::default();
            self.timelines
                .iter_mut()
                .for_each(|(_, timeline)| timeline.interrupt(&mut self.ledger));
            return;
        }
        let url = entry.url();
        if entry.method == "GET"
            && let Some((poll, (id, seq))) = self.operations.find(url)
        {
            if let Some(timeline) = self.timelines.get_mut(id.key()) {
                timeline.poll(*poll, *seq, entry, &mut self.ledger);
            }
            return;
        }
        let in_scope = entry.request.omitted != Some(Omitted::OutOfScope);
        match url.resource() {
            Some(id) if is_operation_type(id.resource_type()) => {}
            Some(id) if entry.is_write() => {
                if entry.method == "DELETE" && matches!(entry.status, Some(200..300)) {
                    self.tear_down(&id);
                }
                if in_scope {
                    self.write(id, entry);
                }
            }
            Some(id) if entry.method == "GET" && in_scope => {
                self.visit(id, entry, |timeline, mount, ledger| {
                    timeline.read(mount, entry, ledger)
                });
            }
            None if entry.method == "GET" && entry.status == Some(200) => self.list(entry),
            _ => {}
        }
    }

    fn write(&mut self, id: ResourceId, entry: &Entry) {
        let polls: Vec<_> = entry.polls().filter(|(_, url)| url.key() != id.key()).collect();
        let root =
            self.visit(id, entry, |timeline, mount, ledger| timeline.write(mount, entry, ledger));
        for poll in polls {
            self.operations.follow(poll, (root.clone(), entry.seq));
        }
    }

    /// A list is a read of each of its members that is already being followed.
    fn list(&mut self, entry: &Entry) {
        let members = entry.response.body.as_ref().and_then(|body| body.node().get("value"));
        let listed_type = entry.url().resource_type();
        for member in members.into_iter().flat_map(|members| members.children()) {
            // A list of many types gives only a stub of each resource.
            let id = member.get_str("id").and_then(ResourceId::parse);
            let Some(id) = id.filter(|id| id.resource_type() == listed_type) else { continue };
            let (root, mount) = self.locate(id);
            if let Some(timeline) = self.timelines.peek_mut(root.key()) {
                timeline.listed(&mount, member, entry, &mut self.ledger);
            }
        }
    }

    /// What is created after its group or parent was deleted is a new start, not a loop.
    fn tear_down(&mut self, deleted: &ResourceId) {
        for (_, timeline) in
            self.timelines.iter_mut().filter(|(_, timeline)| deleted.contains(timeline.id()))
        {
            timeline.tear_down(&mut self.ledger);
        }
    }

    /// The timeline that `id` belongs on: its parent's, if the parent lists it, or else its own.
    fn locate(&self, id: ResourceId) -> (ResourceId, Mount) {
        let listed = id.parent().and_then(|parent| {
            let mount = match Profile::of(parent.resource_type()).flattened_list(id.collection()) {
                Some(list) => Mount::member(id.clone(), list, true),
                None => {
                    let list = self.timelines.peek(parent.key())?.list_of(&id);
                    let profile = Profile::of(parent.resource_type());
                    Mount::member(
                        id.clone(),
                        &list.filter(|list| !profile.is_read_only(list))?,
                        false,
                    )
                }
            };
            Some((parent, mount))
        });
        listed.unwrap_or_else(|| (id.clone(), Mount::root(id)))
    }

    fn visit(
        &mut self,
        id: ResourceId,
        entry: &Entry,
        act: impl FnOnce(&mut Timeline, &Mount, &mut Ledger),
    ) -> ResourceId {
        let (root, mount) = self.locate(id);
        // A child that was seen before its parent has had a timeline of its own until now.
        let stray =
            (root != mount.target).then(|| self.timelines.pop(mount.target.key())).flatten();
        let timeline = self
            .timelines
            .get_or_insert_mut_ref(root.key(), || Box::new(Timeline::new(root.clone())));
        if let Some(stray) = stray {
            self.weight -= stray.weight;
            timeline.adopt(*stray, &mount, &mut self.ledger);
        }
        timeline.touch(entry, &mut self.ledger);
        act(timeline, &mount, &mut self.ledger);
        self.weight -= timeline.weight;
        self.weight += timeline.reweigh();

        while self.timelines.len() > MAX_RESOURCES
            || self.weight > MAX_WEIGHT && self.timelines.len() > 1
        {
            let Some((_, quietest)) = self.timelines.pop_lru() else { break };
            self.weight -= quietest.weight;
            self.ledger.totals.forgotten_resources += 1;
            let room = MAX_RESOURCES.saturating_sub(self.orphans.len());
            self.orphans.extend(
                quietest.findings().into_iter().filter(|f| f.severity > Severity::Note).take(room),
            );
        }
        root
    }

    pub fn totals(&self) -> &Totals {
        &self.ledger.totals
    }

    /// Every finding, worst first. `now` decides which have gone quiet.
    pub fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let current = self.timelines.iter().flat_map(|(_, timeline)| timeline.findings());
        let mut findings: Vec<_> = current.chain(self.orphans.iter().cloned()).collect();
        findings.iter_mut().for_each(|finding| finding.end_if_quiet(now));
        findings.sort_by(worst_first);
        findings
    }

    /// The findings of a log that has ended, as a file has.
    pub fn final_findings(&self) -> Vec<Finding> {
        self.findings(self.totals().last_time.unwrap_or_default())
    }

    /// The findings of those resources that have seen traffic since this was last called.
    pub fn fresh_findings(&mut self) -> Vec<(ResourceId, Vec<Finding>)> {
        let touched = self
            .timelines
            .iter_mut()
            .filter_map(|(_, timeline)| timeline.take_touched().then_some(timeline));
        touched.map(|timeline| (timeline.id().clone(), timeline.findings())).collect()
    }

    /// The resources that were written to or read, in the order of their ids.
    pub fn resources(&self) -> Vec<Resource> {
        let mut all: Vec<_> =
            self.timelines.iter().filter_map(|(_, timeline)| timeline.resource()).collect();
        all.sort_by_cached_key(|resource| resource.id.to_ascii_lowercase());
        all
    }

    /// What the [`History`] kept of a resource's writes and outside changes, oldest first.
    pub fn marks(&self, id: &str) -> Vec<Arc<Mark>> {
        self.timelines
            .peek(&id.to_ascii_lowercase())
            .map(|timeline| timeline.marks(&self.ledger))
            .unwrap_or_default()
    }

    /// The marks of every resource that `wanted` picks, oldest first.
    pub fn marks_where(&self, wanted: impl Fn(&Mark) -> bool) -> Vec<Arc<Mark>> {
        let all = self.timelines.iter().flat_map(|(_, timeline)| timeline.marks(&self.ledger));
        let mut marks: Vec<_> = all.filter(|mark| wanted(mark)).collect();
        marks.sort_by_key(|mark| mark.seq);
        marks
    }

    /// The resources that `query` names, or that have a child that it names.
    pub fn find(&self, query: &ResourceQuery) -> Vec<Resource> {
        let mut all = self.resources();
        all.retain(|resource| resource.matches(query));
        all
    }
}
