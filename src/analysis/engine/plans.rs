//! Brings each resource of a plan to the timelines that its client writes for it.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Analyzer;
use super::subject::Subject;
use crate::analysis::timeline::{Event, Intent, Moment, Mount, Neighbour, locate};
use crate::arm::{Client, ResourceId, Writer};
use crate::plan::join::{Join, Location, Wire, plain, texts};
use crate::record::{Action, Entry, Omitted, Plan, Planned};
use crate::redact::SecretKey;

/// A timeline's id, and a place in it.
type Place = (ResourceId, Mount);

/// An accepted write that was out of scope.
pub(super) struct Unread {
    at: Moment,
    /// A plan has been clean since, so any later change is a new one.
    has_lasted: bool,
}

impl Analyzer {
    /// Makes a plan fit to be kept and shown. Its resources get their ARM ids, and its text becomes
    /// hashes, but for what their traffic has in clear already. Call it just before `push`.
    pub fn vet(&mut self, plan: &mut Plan, key: &SecretKey) {
        if self.guarded(|analyzer| analyzer.identify_and_conceal(plan, key)).is_none() {
            // Any of its secrets may still be in clear.
            plan.resources.clear();
        }
    }

    fn identify_and_conceal(&mut self, plan: &mut Plan, key: &SecretKey) {
        for resource in &mut plan.resources {
            resource.id = self.identify(resource, plan.started).map(|id| id.to_string());
        }
        let neighbours = self.neighbours(plan);
        for resource in plan.resources.iter_mut().filter(|it| !it.attributes.is_empty()) {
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
            self.update(id, |subject| {
                subject.timeline.conclude(false);
                let documents = subject.timeline.all_documents();
                shown.extend(documents.iter().flat_map(|it| texts(it.node())).map(plain));
            });
        }
        shown
    }

    /// Remembers a write that no timeline sees, which is still a sign that a change was applied.
    pub(super) fn note_unread(&mut self, entry: &Entry) {
        let is_unread = entry.request.omitted == Some(Omitted::OutOfScope) && entry.is_write();
        let writer = entry.writer.as_ref().filter(|it| is_unread && it.client().planner().plans);
        let Some((writer, id)) = writer.and_then(|it| Some((it.clone(), entry.url().resource()?)))
        else {
            return;
        };
        let (is_taken, is_deletion) =
            (matches!(entry.status, Some(200..300)), entry.method == "DELETE");
        if is_taken && is_deletion {
            self.update(&id, |subject| subject.timeline.restart(Event::TornDown));
        }
        if is_taken && !is_deletion {
            let at = Moment { seq: entry.seq, time: entry.time, writer: Some(writer.into()) };
            self.unread.put(id.key().to_owned(), Unread { at, has_lasted: false });
        } else {
            self.unread.pop(id.key());
        }
    }

    pub(super) fn planned(&mut self, entry: &Entry, plan: &Plan) {
        let neighbours = self.neighbours(plan);
        for resource in &plan.resources {
            let Some(id) = resource.id.as_deref().and_then(ResourceId::parse) else { continue };
            let neighbours = &neighbours[id.family_key()];
            let unread = self.unread_by(&resource.tool, &id).filter(|it| !it.has_lasted);
            let (unread, places) = (unread.map(|it| it.at.clone()), self.places(&id, neighbours));
            if resource.action == Action::NoOp {
                self.unread.peek_mut(id.key()).into_iter().for_each(|it| it.has_lasted = true);
            } else if neighbours.iter().any(|it| it.unread.is_some()) {
                let own = &places[0].0;
                self.subjects.get_or_insert_ref(own.key(), || Subject::new(own.clone()).into());
            }
            places.iter().for_each(|(id, _)| _ = self.update(id, |it| it.timeline.conclude(false)));
            let writer = Writer { tool: resource.tool.clone(), ..Writer::default() };
            let at = Moment { seq: entry.seq, time: entry.time, writer: Some(writer.into()) };
            let joins = self.joins(resource, &places);
            for (index, ((timeline, mount), joins)) in places.into_iter().zip(joins).enumerate() {
                let intent = Intent {
                    at: at.clone(),
                    started: plan.started,
                    edited: plan.edited,
                    is_partial: plan.partial,
                    resource: Planned { attributes: Vec::new(), ..resource.clone() },
                    neighbours: Arc::clone(neighbours),
                    unread: unread.clone().filter(|_| index == 0),
                    mount,
                    joins,
                };
                self.update(&timeline, |subject| {
                    // Another state may own a child, unless this plan has read it or changes it.
                    let is_read = plan.started.is_some_and(|it| subject.timeline.last_time >= it);
                    if index == 0
                        || is_read
                        || !intent.joins.is_empty()
                        || subject.knows(&resource.address)
                    {
                        subject.timeline.hear(intent);
                    }
                });
            }
        }
        self.stay_within_limits();
    }

    fn unread_by(&self, tool: &str, id: &ResourceId) -> Option<&Unread> {
        let is_its = |it: &&Unread| it.at.writer.as_ref().is_some_and(|writer| writer.tool == tool);
        self.unread.peek(id.key()).filter(is_its)
    }

    /// The resources of a plan, by their top-level resource.
    fn neighbours(&self, plan: &Plan) -> HashMap<String, Arc<[Neighbour]>> {
        let mut families = HashMap::<_, Vec<_>>::default();
        for Planned { id, address, tool, action, .. } in &plan.resources {
            if let Some(id) = id.as_deref().and_then(ResourceId::parse) {
                let unread = self.unread_by(tool, &id).map(|it| it.at.clone());
                let (address, tool, action) = (address.clone(), tool.clone(), *action);
                let family = families.entry(id.family_key().to_owned()).or_default();
                family.push(Neighbour { id, address, tool, action, unread });
            }
        }
        families.into_iter().map(|(key, family)| (key, family.into())).collect()
    }

    /// Where a resource stands, and then its children that have no address of their own. A provider
    /// writes some settings to those, as it does a site's to `config/web`.
    fn places(&self, id: &ResourceId, neighbours: &[Neighbour]) -> Vec<Place> {
        let own = locate(id.clone(), &|key| self.subjects.peek(key).map(|it| &it.timeline));
        let addressed =
            LazyCell::new(|| HashSet::from_iter(neighbours.iter().map(|it| it.id.key())));
        // The nearest resource around it that has an address is this one.
        let is_part = |child: &&ResourceId| {
            let mut around = std::iter::successors(Some((*child).clone()), ResourceId::parent);
            around.find(|it| addressed.contains(it.key())).as_ref() == Some(id)
        };
        // A group holds resources of their own, and none of them is a part of it.
        let is_group = id.resource_type().starts_with("microsoft.resources/");
        let under = if is_group { Vec::new() } else { self.restarts.under(id) };
        let parts = under.iter().filter(is_part);
        std::iter::once(own).chain(parts.map(|it| (it.clone(), Mount::root(it.clone())))).collect()
    }

    /// For each place, the attributes that fit best there. Those that fit nowhere go to the first.
    fn joins(&self, resource: &Planned, places: &[Place]) -> Vec<Vec<Join>> {
        let mut joins = vec![Vec::new(); places.len()];
        if resource.attributes.is_empty() {
            return joins;
        }
        let seen = places.iter().enumerate().filter_map(|(at, (id, mount))| {
            let timeline = &self.subjects.peek(id.key())?.timeline;
            let is_ours = at == 0 || !timeline.writes_by(&resource.tool).is_empty();
            is_ours.then(|| (at, timeline, mount, timeline.held(&mount.scope)))
        });
        let seen: Vec<_> = seen.collect();
        let wires = seen.iter().map(|(at, timeline, mount, held)| {
            let location = Location {
                resource_type: mount.target.resource_type(),
                profile: timeline.profile,
                scope: &mount.scope,
                prefix: mount.own_prefix(),
            };
            let writes = timeline.writes_by(&resource.tool).into_iter();
            let sent = writes.filter_map(|(at, it)| Some((&at.scope, it.sent.as_ref()?.node())));
            // Tables are only for the resource itself.
            let client = (*at == 0).then(|| Client::named(&resource.tool).planner());
            (*at, Wire::new(client, location, held.node(), sent))
        });
        let wires: Vec<_> = wires.collect();
        for attribute in &resource.attributes {
            let fits = wires.iter().filter_map(|(at, wire)| Some((*at, wire.join(attribute)?)));
            // A child's own write says more than its parent's copy of the same setting.
            let (at, join) = match fits.max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)) {
                Some((at, (_, join))) => (at, join),
                None => (
                    0,
                    Join {
                        attribute: attribute.clone(),
                        path: None,
                        is_named: false,
                        is_inverted: false,
                    },
                ),
            };
            joins[at].push(join);
        }
        joins
    }
}
