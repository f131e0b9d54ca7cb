//! Finds what Terraform's names stand for, by the plans in the log.

use std::collections::BTreeMap;

use anyhow::bail;

use super::{Entries, place_of};
use crate::analysis::Analyzer;
use crate::arm::ResourceId;
use crate::arm::client::camel_case;
use crate::json::{Path, Step};
use crate::record::{Attribute, Entry, Filter, Planned};

/// The filter with an id in place of its address. It is as it was if no plan has an id for that.
pub fn by_address(filter: &Filter, plans: Entries) -> anyhow::Result<Filter> {
    let address = filter.address().unwrap_or_default();
    let mut ids = BTreeMap::new();
    for entry in plans {
        let resources = entry?.plan.into_iter().flat_map(|plan| plan.resources);
        let named = resources.filter(|it| it.address == address || it.block() == address);
        let named: BTreeMap<_, _> =
            named.filter_map(|it| Some((it.address.clone(), it.resource_id()?))).collect();
        // The latest plan that knows of it counts.
        if !named.is_empty() {
            ids = named;
        }
    }
    let mut instances = ids.iter();
    match (instances.next(), instances.next()) {
        (None, _) => Ok(filter.clone()),
        (Some((_, id)), None) => {
            Ok(Filter { resource: Some(id.to_string().into()), ..filter.clone() })
        }
        (Some((first, _)), Some(_)) => {
            bail!("{address} has {} instances; name one of them, such as {first}", ids.len())
        }
    }
}

/// Follows one attribute through the plans, for each resource that a filter names.
pub(super) struct Attributes<'a> {
    wanted: &'a Path,
    filter: &'a Filter,
    /// Each has just the wanted attribute.
    resources: BTreeMap<ResourceId, Planned>,
}

impl<'a> Attributes<'a> {
    pub fn new(wanted: &'a Path, filter: &'a Filter) -> Self {
        Self { wanted, filter, resources: BTreeMap::new() }
    }

    pub fn see(&mut self, entry: &Entry) {
        let keys = || self.wanted.0.iter().filter_map(Step::as_key);
        for resource in entry.plan.iter().flat_map(|plan| &plan.resources) {
            let id = resource.resource_id().filter(|id| self.filter.has_resource(id.as_str()));
            let Some(id) = id else { continue };
            // A plan that changes it tells its values, which help to find its field.
            let is_it = |it: &&Attribute| {
                let own: Vec<_> = it.keys().collect();
                own.ends_with(&keys().collect::<Vec<_>>())
            };
            let earlier = self.resources.remove(&id).map(|it| it.attributes);
            let attributes = match resource.attributes.iter().find(is_it) {
                Some(changed) => vec![changed.clone()],
                None => earlier.unwrap_or_else(|| vec![self.bare()]),
            };
            self.resources.insert(id, Planned { attributes, ..resource.clone() });
        }
    }

    /// A plan has each block as a list of one, which people leave out.
    fn bare(&self) -> Attribute {
        let keys = self.wanted.0.iter().filter(|step| step.as_key().is_some());
        let steps = keys.flat_map(|key| [Step::Index(0), key.clone()]).skip(1);
        Attribute { path: Path(steps.collect()), ..Attribute::default() }
    }

    /// The fields of a top-level resource that the attribute stands for.
    pub fn fields(&self, analyzer: &Analyzer, top: &ResourceId) -> Vec<Path> {
        let inside = self.resources.iter().filter(|(id, _)| place_of(id).0 == *top);
        let mut joins: Vec<_> =
            inside.flat_map(|(id, planned)| analyzer.fields_of(id, planned)).collect();
        if let Some(best) = joins.iter().map(|(_, join)| join.reason).max() {
            joins.retain(|(_, join)| join.reason == best);
            return joins
                .iter()
                .map(|(timeline, join)| place_of(timeline).1.join(&join.path))
                .collect();
        }
        // As `max_surge` may, it stands for a field of several members.
        let keys = self.wanted.0.iter().filter_map(Step::as_key);
        vec![Path(keys.map(|key| Step::Key(camel_case(key))).collect())]
    }
}
