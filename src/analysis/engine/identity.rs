//! Finds the ARM id of a plan's resource, where the client has an id of its own making, or none.

use jiff::{SignedDuration, Timestamp};

use super::Analyzer;
use crate::arm::{Client, ResourceId};
use crate::plan::join::plain;
use crate::record::{Object, Planned};

/// A controller writes within this time of finding a difference.
const PROMPTLY: SignedDuration = SignedDuration::from_secs(30);

impl Analyzer {
    pub(super) fn identify(
        &mut self,
        resource: &Planned,
        time: Option<Timestamp>,
    ) -> Option<ResourceId> {
        if let Some(object) = &resource.object {
            let last_round = self.rounds.get(&resource.address).cloned().unwrap_or_default();
            let id = last_round.1.or_else(|| self.stood_for(resource, object, last_round.0));
            self.rounds.put(resource.address.clone(), (time, id.clone()));
            return id;
        }
        // azurerm writes `ID|NAME` for an extension such as a diagnostic setting, and `ID|ID` for
        // a link between two resources, which is a field of the first.
        let id = resource.id.as_deref()?;
        let Some((first, rest)) = id.split_once('|') else { return ResourceId::parse(id) };
        let owner = ResourceId::parse(first)?;
        if rest.starts_with('/') {
            return Some(owner);
        }
        let is_it = |id: &ResourceId| owner.contains(id) && id.name().eq_ignore_ascii_case(rest);
        self.known_ids().find(is_it)
    }

    fn known_ids(&self) -> impl Iterator<Item = ResourceId> {
        let timelines = self.subjects.iter().map(|(_, subject)| &subject.timeline);
        let seen = timelines.flat_map(|it| it.targets().map(|mount| &mount.target).chain([&it.id]));
        seen.cloned().chain(self.unread.iter().filter_map(|(key, _)| ResourceId::parse(key)))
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
        let (mut named, mut prompt) = (Vec::new(), Vec::new());
        for (_, subject) in &self.subjects {
            let timeline = &subject.timeline;
            let written = timeline
                .write_times(&resource.tool)
                .flat_map(|(target, time)| [(target, time), (&timeline.id, time)]);
            for (id, time) in written.filter(|(id, _)| is_of_kind(id)) {
                let found = (timeline.id.clone(), id.clone());
                named.extend(
                    (id.name().eq_ignore_ascii_case(&object.name) && !named.contains(&found))
                        .then(|| found.clone()),
                );
                prompt.extend((is_prompt(time) && !prompt.contains(&found)).then_some(found));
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
