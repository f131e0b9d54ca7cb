//! Brings each resource of a plan to the timelines that its client writes for it.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Analyzer;
use super::tracked::TrackedResource;
use crate::analysis::compare::plain;
use crate::analysis::compare::planned::texts;
use crate::analysis::finding::{Cause, ChangeVerdict, Judgement};
use crate::analysis::join::{Join, Location, WireFields};
use crate::analysis::timeline::{
    Event, Moment, Mount, Neighbour, PlanChange, ResourcePlan, locate,
};
use crate::arm::{Client, ResourceId, Writer};
use crate::json::{Path, Step};
use crate::record::{Action, Attribute, Entry, Omitted, Plan, Planned};
use crate::redact::SecretKey;

/// A timeline's id, and a place in it.
type PlaceInTimeline = (ResourceId, Mount);

impl Analyzer {
    /// Makes a plan fit to be kept. Its resources get their ARM ids, and its text becomes hashes, but
    /// for what their traffic has in clear already. Call it just before `push`.
    pub fn prepare_plan(&mut self, plan: &mut Plan, key: &SecretKey) {
        if self.catch_panic(|analyzer| analyzer.identify_and_conceal(plan, key)).is_none() {
            // Any of its secrets may still be in clear.
            plan.resources.clear();
        }
    }

    fn identify_and_conceal(&mut self, plan: &mut Plan, key: &SecretKey) {
        self.identify(plan);
        let neighbours = neighbours(plan);
        for resource in &mut plan.resources {
            resource.only_listed.clear();
            if resource.attributes.is_empty() {
                continue;
            }
            let id = resource.id.as_deref().and_then(ResourceId::parse);
            let places = id.map(|id| self.places(&id, &neighbours[id.family_key()]));
            let shown = self.shown(places.iter().flatten().map(|(id, _)| id));
            for attribute in &mut resource.attributes {
                key.conceal(attribute, &|text| shown.contains(&plain(text)));
            }
        }
    }

    /// The texts that these timelines have in clear.
    pub(super) fn shown<'a>(
        &mut self,
        ids: impl Iterator<Item = &'a ResourceId>,
    ) -> HashSet<String> {
        let mut shown = HashSet::default();
        for id in ids {
            self.update_and_run_rules(id, |tracked| {
                tracked.timeline.conclude(false);
                let documents = tracked.timeline.all_documents();
                shown.extend(documents.iter().flat_map(|it| texts(it.node())).map(plain));
            });
        }
        shown
    }

    /// Remembers a write that no timeline sees, which is still a sign that a change was applied.
    pub(super) fn note_out_of_scope(&mut self, entry: &Entry) {
        let writer =
            entry.writer.as_ref().filter(|it| entry.is_write() && it.client().planner().plans);
        let Some((writer, id)) = writer.and_then(|it| Some((it, entry.url().resource()?))) else {
            return;
        };
        self.without_id.addresses.keep_errors();
        if entry.request.omitted != Some(Omitted::OutOfScope) {
            return;
        }
        let is_taken = matches!(entry.status, Some(200..300));
        if is_taken && entry.method != "DELETE" {
            let (timeline, _) =
                locate(id.clone(), &|key| self.resources.peek(key).map(|it| &it.timeline));
            self.update_and_run_rules(&timeline, |it| {
                it.addresses.outdate(&writer.tool, |target| *target == id)
            });
            let writer = Some(writer.clone().into());
            self.out_of_scope_writes
                .put(id.key().to_owned(), Moment { seq: entry.seq, time: entry.time, writer });
            return;
        }
        self.out_of_scope_writes.pop(id.key());
        if is_taken {
            self.update_and_run_rules(&id, |tracked| tracked.timeline.restart(Event::TornDown));
        }
    }

    pub(super) fn planned(&mut self, entry: &Entry, plan: &Plan) {
        self.without_id.addresses.keep_errors();
        let neighbours = neighbours(plan);
        let timelines: Vec<_> =
            plan.resources.iter().map(|it| self.deliver(entry, plan, it, &neighbours)).collect();
        for (resource, timelines) in plan.resources.iter().zip(&timelines) {
            self.learn_what_comes_back(resource, timelines);
        }
        let judged = plan.resources.iter().zip(&timelines);
        self.judgements = judged
            .map(|(resource, timelines)| self.judgement_of(plan, resource, timelines))
            .collect();
        self.stay_within_limits();
    }

    /// One for each resource of the last plan that was pushed.
    pub fn take_judgements(&mut self) -> Vec<Judgement> {
        std::mem::take(&mut self.judgements)
    }

    /// Puts what a plan says of one resource on that resource's timelines, and returns their ids. `None`
    /// stands for the timeline of the resources that have no id.
    fn deliver(
        &mut self,
        entry: &Entry,
        plan: &Plan,
        resource: &Planned,
        neighbours: &HashMap<String, Arc<[Neighbour]>>,
    ) -> Vec<Option<ResourceId>> {
        if !Client::named(&resource.tool).planner().plans {
            return Vec::new();
        }
        let writer = Writer { tool: resource.tool.clone(), ..Writer::default() };
        // Each timeline gets a copy with its own `mount` and `changes`.
        let mut resource_plan = ResourcePlan {
            at: Moment { seq: entry.seq, time: entry.time, writer: Some(writer.into()) },
            started: plan.started,
            stage: plan.stage,
            is_partial: plan.partial,
            resource: Planned { attributes: Vec::new(), ..resource.clone() },
            mount: Mount::root(self.without_id.timeline.id.clone()),
            changes: Vec::new(),
            neighbours: Arc::default(),
            last_write: None,
            is_out_of_scope: false,
            last_failure: 0,
        };
        let Some(id) = resource.id.as_deref().and_then(ResourceId::parse) else {
            resource_plan.changes = changes(resource);
            self.without_id.take_plan_alone(resource_plan);
            return vec![None];
        };
        if self.without_id.knows(&resource.address) {
            // It has an id now, and its timeline takes over.
            self.without_id.take_plan_alone(resource_plan.clone());
        }
        resource_plan.neighbours = Arc::clone(&neighbours[id.family_key()]);
        let places = self.places(&id, &resource_plan.neighbours);
        let own = &places[0].0;
        self.resources.get_or_insert_ref(own.key(), || TrackedResource::new(own.clone()).into());
        self.note_last_writes(&mut resource_plan, &id, &places);

        let mut timelines = Vec::new();
        let joined = self.joined(resource, &places);
        for (index, ((timeline, mount), changes)) in places.into_iter().zip(joined).enumerate() {
            let resource_plan = ResourcePlan { mount, changes, ..resource_plan.clone() };
            self.update_and_run_rules(&timeline, |tracked| {
                // Another state may own a child, unless this plan has read it or changes it.
                let is_read = plan.started.is_some_and(|it| tracked.timeline.last_time >= it);
                if index == 0
                    || is_read
                    || !resource_plan.changes.is_empty()
                    || tracked.knows(&resource.address)
                {
                    tracked.timeline.take_plan(resource_plan);
                    timelines.push(Some(timeline.clone()));
                }
            });
        }
        timelines
    }

    /// Tells a resource's plan when its client last wrote to it, and last failed to.
    fn note_last_writes(
        &mut self,
        resource_plan: &mut ResourcePlan,
        id: &ResourceId,
        places: &[PlaceInTimeline],
    ) {
        for (timeline, mount) in places {
            resource_plan.mount = mount.clone();
            self.update_and_run_rules(timeline, |tracked| {
                tracked.timeline.conclude(false);
                resource_plan.note_writes(&tracked.timeline);
            });
        }
        let is_later = |it: &&Moment| {
            it.writer.as_ref().is_some_and(|writer| writer.tool == resource_plan.resource.tool)
                && resource_plan.last_write.as_ref().is_none_or(|read| read.seq < it.seq)
        };
        if let Some(write) = self.out_of_scope_writes.peek(id.key()).filter(is_later) {
            resource_plan.last_write = Some(write.clone());
            resource_plan.is_out_of_scope = true;
        }
    }

    fn tracked(&self, timeline: &Option<ResourceId>) -> Option<&TrackedResource> {
        match timeline {
            Some(id) => self.resources.peek(id.key()).map(|tracked| &**tracked),
            None => Some(&self.without_id),
        }
    }

    /// Notes the values that Azure has put back, so that other resources of the type can be warned.
    fn learn_what_comes_back(&mut self, resource: &Planned, timelines: &[Option<ResourceId>]) {
        let resources = timelines.iter().filter_map(|timeline| self.tracked(timeline));
        let mut found = Vec::new();
        for (change, verdict, cause) in
            resources.flat_map(|it| it.addresses.verdicts(&resource.address))
        {
            if let Some(cause @ (Cause::ServerDefault | Cause::AddedByAzure | Cause::NotSent)) =
                cause
                && verdict == ChangeVerdict::CameBack
            {
                found.extend(removal(resource, &change.attribute).map(|it| (it, cause)));
            }
        }
        for (removal, cause) in found {
            self.came_back.put(removal, (resource.address.clone(), cause));
        }
    }

    fn judgement_of(
        &mut self,
        plan: &Plan,
        resource: &Planned,
        timelines: &[Option<ResourceId>],
    ) -> Judgement {
        let mut judgement = Judgement::before_any_evidence(plan, resource);
        let came_back = &self.came_back;
        let came_back_on = |attribute: &Attribute| {
            let known = came_back.peek(&removal(resource, attribute)?)?;
            Some(known.clone()).filter(|(address, _)| *address != resource.address)
        };
        if resource.attributes.iter().any(|attribute| came_back_on(attribute).is_some()) {
            for id in timelines.iter().flatten() {
                if let Some(tracked) = self.resources.peek_mut(id.key()) {
                    tracked.addresses.forewarn(&resource.address, &came_back_on);
                }
            }
        }
        for tracked in timelines.iter().filter_map(|timeline| self.tracked(timeline)) {
            judgement.is_unclear |= tracked.addresses.is_unclear(&resource.address);
            for (change, verdict, _) in tracked.addresses.verdicts(&resource.address) {
                judgement.add(change.index, verdict, change.is_incidental);
            }
        }
        judgement
    }

    /// Where a resource stands, and then its children that have no address of their own. A provider
    /// writes some settings to those, as it does a site's to `config/web`.
    fn places(&self, id: &ResourceId, neighbours: &[Neighbour]) -> Vec<PlaceInTimeline> {
        let own = locate(id.clone(), &|key| self.resources.peek(key).map(|it| &it.timeline));
        let addressed =
            LazyCell::new(|| HashSet::from_iter(neighbours.iter().map(|it| it.id.key())));
        // The nearest resource around it that has an address is this one.
        let is_part = |child: &&ResourceId| {
            let mut around = std::iter::successors(Some((*child).clone()), ResourceId::parent);
            around.find(|it| addressed.contains(it.key())).as_ref() == Some(id)
        };
        // A group holds resources of their own, and none of them is a part of it.
        let is_group = id.resource_type().starts_with("microsoft.resources/");
        let under = if is_group { Vec::new() } else { self.live_timelines.under(id) };
        let parts = under.iter().filter(is_part);
        std::iter::once(own).chain(parts.map(|it| (it.clone(), Mount::root(it.clone())))).collect()
    }

    /// The fields that a resource's attributes may stand for, each with the id of its timeline. An
    /// attribute may also be one of the pool that a cluster has inline.
    pub fn fields_of(&self, id: &ResourceId, resource: &Planned) -> Vec<(ResourceId, Join)> {
        let address = resource.address.clone();
        let tool = resource.tool.clone();
        let itself =
            Neighbour { id: id.clone(), address, tool, action: resource.action, applied: None };
        let mut resource = Planned { action: Action::Update, ..resource.clone() };
        let tables = Client::named(&resource.tool).planner().tables();
        let inline_pool = self.resources.peek(id.key()).and_then(|it| it.inline_pool());
        if let Some(block) = tables.iter().find_map(|it| it.inline.as_deref()) {
            let block = Path(vec![Step::key(block), Step::Index(0)]);
            let whole =
                |path: &Path| if block.covers(path) { path.clone() } else { block.join(path) };
            let inline = resource.attributes.iter().filter(|_| inline_pool.is_some());
            let inline: Vec<_> = inline
                .map(|it| Attribute {
                    path: whole(&it.path),
                    within: inline_pool.clone(),
                    ..it.clone()
                })
                .collect();
            resource.attributes.retain(|it| !block.covers(&it.path));
            resource.attributes.extend(inline);
        }
        let places = self.places(id, &[itself]);
        let mut fields = Vec::new();
        for ((timeline, _), changes) in places.iter().zip(self.joined(&resource, &places)) {
            fields.extend(changes.into_iter().filter_map(|it| Some((timeline.clone(), it.join?))));
        }
        fields
    }

    /// For each place, the changes that fit best there. Those that fit nowhere go to the first.
    fn joined(&self, resource: &Planned, places: &[PlaceInTimeline]) -> Vec<Vec<PlanChange>> {
        let mut joined = vec![Vec::new(); places.len()];
        let tool = &resource.tool;
        let is_joinable = !resource.attributes.is_empty() && resource.action != Action::Create;
        let seen =
            places.iter().enumerate().filter(|_| is_joinable).filter_map(|(at, (id, mount))| {
                let timeline = &self.resources.peek(id.key())?.timeline;
                let is_ours = at == 0 || timeline.bodies_by(tool).next().is_some();
                is_ours.then(|| (at, timeline, mount, timeline.held(&mount.base)))
            });
        let seen: Vec<_> = seen.collect();
        let wires = seen.iter().map(|(at, timeline, mount, held)| {
            let location = Location {
                resource_type: mount.target.resource_type(),
                profile: timeline.profile,
                base: &mount.base,
                prefix: mount.own_prefix(),
            };
            let sent = timeline.bodies_by(tool).map(|(mount, body)| (&mount.base, body.node()));
            // Tables are only for the resource itself.
            let client = (*at == 0).then(|| Client::named(tool).planner());
            (*at, WireFields::new(client, location, held.node(), sent))
        });
        let wires: Vec<_> = wires.collect();
        for change in changes(resource) {
            let fitting = wires.iter().filter(|_| !change.is_whole());
            let joins = fitting.filter_map(|(at, wire)| Some((*at, wire.join(&change.attribute)?)));
            // A child's own write says more than its parent's copy of the same setting.
            let (at, join) = joins.max_by(|(_, a), (_, b)| a.compare(b)).unzip();
            joined[at.unwrap_or(0)].push(PlanChange { join, ..change });
        }
        joined
    }
}

/// With no joins yet.
fn changes(resource: &Planned) -> Vec<PlanChange> {
    let of_attribute = |(index, attribute): (usize, &Attribute)| PlanChange {
        attribute: attribute.clone(),
        index: Some(index),
        join: None,
        is_incidental: !resource.is_decided_by(attribute),
    };
    let mut changes: Vec<_> = resource.attributes.iter().enumerate().map(of_attribute).collect();
    let has_reason =
        resource.action != Action::Create && changes.iter().any(|it| !it.is_incidental);
    if resource.changes_azure() && !has_reason {
        changes.push(PlanChange {
            attribute: Attribute::default(),
            index: None,
            join: None,
            is_incidental: false,
        });
    }
    changes
}

/// The same for each resource of one type from which a plan takes out the same value.
fn removal(resource: &Planned, attribute: &Attribute) -> Option<String> {
    let is_removal = attribute.is_removal() && resource.action != Action::Create;
    is_removal
        .then(|| format!("{} {} {}", resource.kind(), attribute.name(false), attribute.before))
}

/// The resources of a plan, by their top-level resource.
fn neighbours(plan: &Plan) -> HashMap<String, Arc<[Neighbour]>> {
    let mut families = HashMap::<_, Vec<_>>::default();
    for Planned { id, address, tool, action, applied, .. } in &plan.resources {
        if let Some(id) = id.as_deref().and_then(ResourceId::parse) {
            let address = address.clone();
            let tool = tool.clone();
            let action = *action;
            let family = families.entry(id.family_key().to_owned()).or_default();
            family.push(Neighbour { id, address, tool, action, applied: *applied });
        }
    }
    families.into_iter().map(|(key, family)| (key, family.into())).collect()
}
