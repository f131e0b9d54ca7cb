//! Gives a plan's resources their ARM ids, with the help of the traffic.

use jiff::{SignedDuration, Timestamp};

use super::Analyzer;
use crate::analysis::compare::plain;
use crate::analysis::timeline::{Method, Mount};
use crate::arm::{Client, ResourceId};
use crate::plan::identity;
use crate::record::{Object, Plan, Planned};

/// A controller writes within this time of finding a difference.
const PROMPTLY: SignedDuration = SignedDuration::from_secs(30);

impl Analyzer {
    pub(super) fn identify(&mut self, plan: &mut Plan) {
        for resource in &mut plan.resources {
            let id = match &resource.object {
                Some(object) => {
                    let (time, id) =
                        self.rounds.get(&resource.address).cloned().unwrap_or_default();
                    let id = id.or_else(|| self.stood_for(resource, object, time));
                    self.rounds.put(resource.address.clone(), (plan.started, id.clone()));
                    id
                }
                None => {
                    resource.id.as_deref().and_then(|id| identity::in_arm(id, self.known_ids()))
                }
            };
            resource.id = id.map(|id| id.to_string());
        }
        // What Azure has refused to create is not in the state.
        let refusals = self.resources.iter().flat_map(|(_, it)| it.timeline.refusals());
        for (Mount { target, .. }, _) in refusals.filter(|(_, it)| it.method == Method::Put) {
            let is_it = |it: &Planned| {
                it.id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(target.as_str()))
            };
            if !plan.resources.iter().any(is_it)
                && let Some(resource) = identity::creation_of(target, &mut plan.resources)
            {
                resource.id = Some(target.to_string());
            }
        }
    }

    fn known_ids(&self) -> impl Iterator<Item = ResourceId> {
        let timelines = self.resources.iter().map(|(_, tracked)| &tracked.timeline);
        let seen = timelines.flat_map(|it| it.targets().map(|mount| &mount.target).chain([&it.id]));
        seen.cloned()
            .chain(self.out_of_scope_writes.iter().filter_map(|(key, _)| ResourceId::parse(key)))
    }

    /// The resource with the object's name or, failing that, the one that its controller wrote just
    /// after the object's last diff. That one must hold what the controller has read.
    fn stood_for(
        &mut self,
        resource: &Planned,
        object: &Object,
        last_round: Option<Timestamp>,
    ) -> Option<ResourceId> {
        let tables = Client::named(&resource.tool).tables();
        let of_kind = tables.iter().find(|table| table.kind.as_ref() == Some(&object.kind));
        let is_of_kind = |id: &ResourceId| {
            let is_own = |kind: &String| kind.eq_ignore_ascii_case(id.resource_type());
            match of_kind {
                Some(table) => is_own(&table.resource_type),
                None => !tables.iter().any(|table| is_own(&table.resource_type)),
            }
        };
        let is_prompt = |written: Timestamp| {
            last_round.is_some_and(|at| at <= written && written.duration_since(at) <= PROMPTLY)
        };
        let mut named = Vec::new();
        let mut prompt = Vec::new();
        for (_, tracked) in &self.resources {
            let timeline = &tracked.timeline;
            let written = timeline
                .write_times(&resource.tool)
                .flat_map(|(target, time)| [(target, time), (&timeline.id, time)]);
            for (id, time) in written.filter(|(id, _)| is_of_kind(id)) {
                let found = (timeline.id.clone(), id.clone());
                if id.name().eq_ignore_ascii_case(&object.name) && !named.contains(&found) {
                    named.push(found.clone());
                }
                if is_prompt(time) && !prompt.contains(&found) {
                    prompt.push(found);
                }
            }
        }
        if let [(_, only)] = &named[..] {
            return Some(only.clone());
        }
        prompt.retain(|found| named.is_empty() || named.contains(found));
        prompt.retain(|(timeline, _)| {
            let shown = self.shown(std::iter::once(timeline));
            let mut read = resource
                .attributes
                .iter()
                .filter(|it| !it.secret)
                .filter_map(|it| it.before.as_str());
            read.all(|text| shown.contains(&plain(text)))
        });
        prompt.pop().filter(|_| prompt.is_empty()).map(|(_, id)| id)
    }
}
