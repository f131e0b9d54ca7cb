//! One resource: its timeline, and all that follows its events.

use std::cell::Cell;

use super::activity::{Activity, Resource};
use super::instances::{Instances, ResourceContext};
use super::{background, causes};
use crate::analysis::advice;
use crate::analysis::fields::Fields;
use crate::analysis::finding::{Definition, Finding};
use crate::analysis::rules::{self, CompanionWrites, PerpetualDiff, Watched};
use crate::analysis::timeline::{Event, Input, Mount, ResourcePlan, Timeline};
use crate::analysis::totals::Totals;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ResourceId;
use crate::json::Step;
use crate::record::Entry;

/// A resource is weighed again once it has taken in this part of its weight, so that weighing never
/// costs much more than reading the entries did.
const REWEIGHED_AFTER_ONE_IN: usize = 8;

pub(super) struct TrackedResource {
    pub timeline: Timeline,
    pub instances: Instances,
    fields: Fields,
    pub addresses: PerpetualDiff,
    /// The memory that it held when it was last weighed, and how much it has taken in since.
    pub known_weight: usize,
    taken_in: usize,
    pub activity: Activity,
    touched: bool,
    /// Drawing its findings or its last events has panicked.
    pub has_failed: Cell<bool>,
}

impl TrackedResource {
    pub fn new(id: ResourceId) -> Self {
        Self {
            timeline: Timeline::new(id),
            instances: Instances::default(),
            fields: Fields::default(),
            addresses: PerpetualDiff::default(),
            known_weight: 0,
            taken_in: 0,
            activity: Activity::default(),
            touched: false,
            has_failed: Cell::new(false),
        }
    }

    /// Throws away all that a panic may have left half changed. The counts are kept for display.
    pub fn start_afresh(&mut self) {
        let Timeline { reads, writes, last_time, .. } = self.timeline;
        let activity = std::mem::take(&mut self.activity);
        *self = Self { activity, touched: true, ..Self::new(self.timeline.id.clone()) };
        let timeline = &mut self.timeline;
        timeline.reads = reads;
        timeline.writes = writes;
        timeline.last_time = last_time;
    }

    pub fn reweigh_if_due(&mut self) {
        if self.taken_in >= self.known_weight / REWEIGHED_AFTER_ONE_IN {
            self.known_weight = self.weight();
            self.taken_in = 0;
        }
    }

    pub fn take(&mut self, input: Input, entry: &Entry) {
        self.taken_in = self.taken_in.saturating_add(entry.weight());
        if entry.method != "GET" {
            self.activity.note_request(entry);
        }
        self.timeline.take(input, entry);
        #[cfg(test)]
        super::panics::tests::spring_trap("take", self.timeline.id.key());
    }

    /// Whether a plan has had this address here.
    pub fn knows(&self, address: &str) -> bool {
        self.addresses.plans().any(|plan| plan.resource.address == address)
    }

    /// The name of the pool that clients define inside their cluster.
    pub fn inline_pool(&self) -> Option<String> {
        let list = self.timeline.profile.flattened_list("agentPools")?;
        let pools = self.timeline.held(list);
        let is_inline = |name: &&str| {
            let base = list.child(Step::named(name));
            background::is_inline(&base, &self.timeline, &self.fields) == Some(true)
        };
        pools
            .node()?
            .children()
            .filter_map(|pool| pool.get_str("name"))
            .find(is_inline)
            .map(str::to_owned)
    }

    /// For one that no traffic comes to.
    pub fn take_plan_alone(&mut self, plan: ResourcePlan) {
        self.timeline.take_plan(plan);
        self.follow(&mut CompanionWrites::default(), drop);
    }

    pub fn take_touched(&mut self) -> bool {
        std::mem::take(&mut self.touched)
    }

    /// Shows the timeline's new events to all that follow them, and last of all to `record`.
    pub fn follow(&mut self, companions: &mut CompanionWrites, mut record: impl FnMut(Event)) {
        self.touched = true;
        for event in self.timeline.events() {
            self.activity.observe(&event);
            if matches!(event, Event::ForAudit(_)) {
                record(event);
                continue;
            }
            companions.observe(&event);
            let context =
                ResourceContext { timeline: &self.timeline, fields: &self.fields, companions };
            self.instances.observe(&event, context);
            if let Event::Planned(plan) = &event {
                let recreated_by = self.instances.last_recreation(&plan.mount.target, context);
                let watched = Watched::on(plan.mount.clone());
                for ended in self.addresses.take_plan(plan, recreated_by, &context.of(&watched)) {
                    self.instances.keep(ended);
                }
            }
            self.addresses.observe(&event);
            self.fields.observe(&event);
            // These change its weight with no entry to show by how much.
            if matches!(event, Event::Planned(_) | Event::TornDown | Event::Gap) {
                self.taken_in = usize::MAX;
            }
            record(event);
        }
    }

    /// Takes over a child that has had a timeline of its own, with all that was found in it.
    pub fn adopt(&mut self, child: Self, mount: &Mount) {
        self.timeline.adopt(child.timeline, mount);
        self.instances.adopt(child.instances, mount);
        self.addresses.adopt(child.addresses, mount);
        self.fields.adopt(child.fields, &mount.base);
        self.activity.adopt(child.activity);
        self.taken_in = self.taken_in.saturating_add(child.known_weight);
    }

    /// As if the log ended now. What that adds to the totals is counted in `totals`.
    pub fn findings(&self, mut companions: CompanionWrites, totals: &mut Totals) -> Vec<Finding> {
        #[cfg(test)]
        super::panics::tests::spring_trap("findings", self.timeline.id.key());
        let concluded = self.timeline.is_pending().then(|| {
            let instances = self.instances.clone();
            let fields = self.fields.clone();
            let mut copy = Self {
                timeline: self.timeline.clone(),
                instances,
                fields,
                addresses: self.addresses.clone(),
                activity: Activity::default(),
                has_failed: Cell::new(false),
                ..*self
            };
            copy.timeline.conclude(false);
            copy.follow(&mut companions, |event| totals.count_event(&event));
            totals.unseen_writes += copy.timeline.open_writes() as u64;
            copy
        });
        let tracked = concluded.as_ref().unwrap_or(self);
        let Self { timeline, instances, fields, addresses, .. } = tracked;
        let context = ResourceContext { timeline, fields, companions: &companions };
        let mut findings = instances.findings(context);
        for finding in &mut findings {
            if let Some(plan) = tracked.plan_for(finding, context) {
                causes::overrule(finding, plan);
            }
        }
        findings.extend(addresses.findings(|target| timeline.is_being_written(target)));
        causes::relate(&mut findings);
        for finding in &mut findings {
            tracked.complete(finding, context);
        }
        findings
    }

    /// One for each target whose last write was refused or failed.
    pub fn refusals(&self) -> Vec<Finding> {
        let concluded = self.concluded();
        let timeline = concluded.as_ref().unwrap_or(&self.timeline);
        let context = ResourceContext {
            timeline,
            fields: &self.fields,
            companions: &CompanionWrites::default(),
        };
        let refusals = timeline.refusals();
        let mut findings =
            refusals.map(|(mount, it)| rules::refusal(mount, it, timeline.profile)).collect();
        causes::relate(&mut findings);
        for finding in &mut findings {
            self.complete(finding, context);
        }
        findings
    }

    fn plan_for(&self, finding: &Finding, context: ResourceContext) -> Option<&ResourcePlan> {
        self.addresses.plans().find(|plan| background::covers(plan, finding, context))
    }

    /// Gives a finding its resource, its address and its fix.
    fn complete(&self, finding: &mut Finding, context: ResourceContext) {
        let ResourceContext { timeline, fields, .. } = context;
        finding.resource = timeline.id.to_string();
        finding.resource_type = timeline.id.spelt_type();
        finding.notes.extend(background::put_limit(finding, timeline));
        if finding.client.is_none() {
            let plan = self.plan_for(finding, context);
            finding.client = plan.map(|plan| Definition::of(&plan.resource));
        }
        background::note_owners(finding, timeline, fields);
        finding.background = background::of(finding, timeline, fields);
        finding.fix = advice::suggest(finding);
    }

    /// Its timeline as it would be if the log ended now, unless that is as it is.
    fn concluded(&self) -> Option<Timeline> {
        let mut timeline = self.timeline.is_pending().then(|| self.timeline.clone())?;
        timeline.conclude(true);
        Some(timeline)
    }

    /// What would happen if the log ended now.
    pub fn pending_events(&self) -> Vec<Event> {
        #[cfg(test)]
        super::panics::tests::spring_trap("events", self.timeline.id.key());
        self.concluded().map(|mut timeline| timeline.events()).unwrap_or_default()
    }

    pub fn resource(&self) -> Option<Resource> {
        let mut concluded = self.concluded();
        let mut activity = self.activity.clone();
        for event in concluded.iter_mut().flat_map(Timeline::events) {
            activity.observe(&event);
        }
        activity.into_resource(concluded.as_ref().unwrap_or(&self.timeline))
    }
}

impl Weigh for TrackedResource {
    fn weigh(&self, scale: &mut Scale) {
        scale.allocation(size_of::<Self>()).add(&self.timeline).add(&self.instances);
        scale.add(&self.fields).add(&self.addresses);
    }
}
