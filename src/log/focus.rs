//! Reads just the part of the log that a question needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::row::Row;
use super::search::Search;
use super::snapshot::{Rows, Snapshot};
use super::terms::{Key, Sought, Term};
use super::{LogError, look_back};
use crate::arm::{ResourceId, ResourceQuery};
use crate::plan::identity;
use crate::recent::stable_hash;
use crate::record::{Attribute, Entry, Filter, Plan};

/// Whose history is wanted.
#[derive(Clone)]
pub enum Focus {
    All,
    Resource(ResourceQuery),
    /// Just the plans that have this address.
    Address(String),
    /// By its id: its entries, and the history of the resources that it wrote to or planned.
    Run(String),
    /// The same, with the resources of a plan that the run has yet to log.
    Plan(String, Arc<Plan>),
    /// What there is from this time on, and the history of the resources that may have a finding then.
    Since(Timestamp),
    /// What there is from this time on, and what it takes to tell what that changed.
    ChangesSince(Timestamp),
}

impl Focus {
    /// For the findings that a filter picks, which may have begun long before its times.
    pub fn of(filter: &Filter) -> Self {
        match (&filter.resource, filter.since) {
            (Some(query), _) => Self::Resource(query.clone()),
            (None, since) => since.map_or(Self::All, Self::Since),
        }
    }

    /// For the changes that a filter picks.
    pub fn of_changes(filter: &Filter) -> Self {
        match Self::of(filter) {
            Self::Since(since) => Self::ChangesSince(since),
            focus => focus,
        }
    }
}

/// What a focus comes to.
#[derive(Default)]
struct Wanted {
    /// Outermost ones.
    resources: BTreeSet<ResourceId>,
    keys: HashSet<Key>,
    /// A plan that is not in the log takes a value out of one of them.
    has_removal: bool,
}

impl Wanted {
    fn add<'a>(&mut self, ids: impl IntoIterator<Item = &'a str>) {
        self.resources
            .extend(ids.into_iter().filter_map(ResourceId::parse).map(|id| id.outermost()));
    }

    fn add_plan(&mut self, plan: &Plan) {
        for resource in &plan.resources {
            self.resources.extend(resource.resource_id().map(|id| id.outermost()));
            if resource.id.is_none() {
                self.keys.insert(Key::of(&resource.address));
            }
            self.has_removal |= resource.attributes.iter().any(Attribute::is_removal);
        }
    }
}

type Entries = Box<dyn Iterator<Item = Result<Entry, LogError>> + Send>;

impl Snapshot {
    /// At least what the analysis of `focus` needs, in order.
    pub fn history(self: &Arc<Self>, focus: &Focus) -> Result<Entries, LogError> {
        let rows = match focus {
            Focus::All => {
                return Ok(Box::new(self.rows(0, &Filter::default()).map(|row| row?.entry())));
            }
            Focus::ChangesSince(since) => Search::run(self, |it| look_back::rows(it, *since))?,
            _ => Search::run(self, |it| it.rows(focus))?,
        };
        let entry = |row: Row| {
            Ok(Entry { is_periodic_resync: Some(row.is_periodic_resync), ..row.entry()? })
        };
        Ok(Box::new(rows.map(move |row| entry(row?))))
    }
}

impl Search<'_> {
    fn rows(&self, focus: &Focus) -> sled::Result<Rows> {
        let since = if let Focus::Since(since) = focus { Some(*since) } else { None };
        self.select(self.keys(self.wanted(focus)?)?, since)
    }

    fn wanted(&self, focus: &Focus) -> sled::Result<Wanted> {
        let mut wanted = Wanted::default();
        if let Focus::Run(run) | Focus::Plan(run, _) = focus {
            self.add_run(run, &mut wanted)?;
        }
        let (ids, addresses) = match focus {
            Focus::Resource(query) => {
                wanted.add(query.whole_id().as_deref());
                let matches = |name: &str| query.matches(name);
                let ids = Sought { part: query.last_segment(), ..Sought::new(Term::Id, &matches) };
                (self.names(ids)?, self.names(Sought::new(Term::Address, &matches))?)
            }
            Focus::Plan(_, plan) => {
                wanted.add_plan(plan);
                // What Azure has refused to create has no id in the plan, and is known by its name.
                let names = plan.resources.iter().filter_map(identity::name_to_create);
                let names: HashSet<_> = names.map(str::to_ascii_lowercase).collect();
                let is_named =
                    |id: &str| id.rsplit('/').next().is_some_and(|it| names.contains(it));
                let ids = (!names.is_empty()).then(|| self.names(Sought::new(Term::Id, &is_named)));
                (ids.transpose()?.unwrap_or_default(), BTreeSet::new())
            }
            Focus::Since(since) => {
                let segments = self.segments_since(*since)?;
                let keys = self.keys_with_news(*since)?;
                let has_news = |id: &str| {
                    ResourceId::parse(id).is_some_and(|id| keys.contains(&Key::of_resource(&id)))
                };
                let names = |sought| self.names_in(segments.iter(), &sought);
                (
                    names(Sought::new(Term::Id, &has_news))?,
                    names(Sought::new(Term::Address, &|_| true))?,
                )
            }
            Focus::Address(address) => (BTreeSet::new(), [address.clone()].into()),
            _ => Default::default(),
        };
        wanted.add(ids.iter().map(String::as_str));
        wanted.keys.extend(addresses.iter().map(|address| Key::of(address)));
        Ok(wanted)
    }

    /// A resource has no finding at a time when it is only read, and shows what it showed before.
    fn keys_with_news(&self, since: Timestamp) -> sled::Result<HashSet<Key>> {
        let mut keys = HashSet::default();
        let mut last_shown = HashMap::default();
        for row in self.select(HashSet::default(), Some(look_back::horizon(since)))? {
            let row = row?;
            if row.keys.iter().all(|key| keys.contains(key)) {
                continue;
            }
            let entry = row.entry()?;
            let shown = (entry.status, entry.response.body.map(|body| body.node().hash()));
            let before = last_shown.insert(stable_hash(&entry.url), shown);
            if entry.method != "GET" || before.map_or(row.time >= since, |it| it != shown) {
                keys.extend(row.keys);
            }
        }
        Ok(keys)
    }

    fn add_run(&self, run: &str, wanted: &mut Wanted) -> sled::Result<()> {
        wanted.keys.insert(Key::of(run));
        for row in self.select(HashSet::from_iter([Key::of(run)]), None)? {
            // Whoever reads the history will be told what is wrong with such a row.
            let Ok(entry) = row?.entry() else { continue };
            if let Some(plan) = &entry.plan {
                wanted.add_plan(plan);
            } else if entry.method != "GET" {
                wanted.resources.extend(entry.url().owner().map(|id| id.outermost()));
            }
        }
        Ok(())
    }

    /// With those of the other resources that the analysis of the wanted ones draws on.
    fn keys(&self, mut wanted: Wanted) -> sled::Result<HashSet<Key>> {
        // A value that Azure has put back on one resource is a warning for the others.
        let mut removals = Wanted::default();
        removals.add(self.names(Sought::new(Term::Removal, &|_| true))?.iter().map(String::as_str));
        if wanted.has_removal || !wanted.resources.is_disjoint(&removals.resources) {
            wanted.resources.append(&mut removals.resources);
        }
        // Where one was deleted, another may be the same under a new name.
        let collections: HashSet<_> =
            wanted.resources.iter().map(|it| it.collection_key()).collect();
        let collections =
            self.names(Sought::new(Term::Deletion, &|name| collections.contains(name)))?;
        if !collections.is_empty() {
            let is_beside =
                |id: &str| id.rsplit_once('/').is_some_and(|it| collections.contains(it.0));
            wanted.add(self.names(Sought::new(Term::Id, &is_beside))?.iter().map(String::as_str));
        }
        let Wanted { resources, mut keys, .. } = wanted;
        for id in &resources {
            keys.extend(Key::with_containers(id));
        }
        keys.insert(Key::everybody());
        Ok(keys)
    }
}
