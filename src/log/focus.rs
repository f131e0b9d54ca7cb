//! Reads just the part of the log that a question needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::index::{self, Index};
use super::row::Row;
use super::segment::Segment;
use super::snapshot::{Snapshot, each};
use super::terms::{Contents, Key, Sought, Term};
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

/// A snapshot whose tail has been given its keys, so that all of it can be searched alike.
pub(super) struct Search {
    pub snapshot: Arc<Snapshot>,
    pub tail: Vec<Row>,
    tail_terms: String,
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
type SegmentTest = Box<dyn Fn(&Segment) -> bool>;

impl Snapshot {
    /// At least what the analysis of `focus` needs, in order.
    pub fn history(self: &Arc<Self>, focus: &Focus) -> Result<Entries, LogError> {
        let rows = match focus {
            Focus::All => {
                return Ok(Box::new(self.rows(0, &Filter::default()).map(|row| row?.entry())));
            }
            Focus::ChangesSince(since) => look_back::rows(Search::new(self), *since)?,
            _ => Search::new(self).rows(focus)?,
        };
        let entry = |row: Row| {
            Ok(Entry { is_periodic_resync: Some(row.is_periodic_resync), ..row.entry()? })
        };
        Ok(Box::new(rows.map(move |row| entry(row?))))
    }

    pub(super) fn ask_index<T>(&self, ask: impl Fn(&Index) -> sled::Result<T>) -> Option<T> {
        index::ask(&self.log.home.index(), &self.segments, self.retention.room_for_index(), ask)
    }
}

impl Search {
    fn new(snapshot: &Arc<Snapshot>) -> Self {
        let mut contents = Contents::default();
        let mut router = snapshot.tail.router();
        let mut tail = snapshot.tail_rows();
        let outcomes = snapshot.tail.rows.range(..=snapshot.tail.sealed);
        for mut outcome in outcomes.map(|(_, row)| row.clone()) {
            contents.add(&mut router, &mut outcome);
        }
        for row in &mut tail {
            contents.add(&mut router, row);
        }
        Self { snapshot: Arc::clone(snapshot), tail, tail_terms: contents.text() }
    }

    fn rows(self, focus: &Focus) -> Result<super::Rows, LogError> {
        let resolve = |index: Option<&Index>| {
            let keys = self.keys(index, self.wanted(index, focus)?)?;
            Ok((having(index, &keys)?, keys))
        };
        let (is_worth_reading, keys) = match self.snapshot.ask_index(|index| resolve(Some(index))) {
            Some(found) => found,
            None => resolve(None).map_err(std::io::Error::from)?,
        };
        let since = if let Focus::Since(since) = focus { Some(*since) } else { None };
        let is_read = |segment: &&Segment| since.is_some() || is_worth_reading(segment);
        let segments = self.snapshot.segments.iter().filter(is_read).cloned().collect();
        Ok(self.snapshot.select(segments, self.tail, keys, since))
    }

    pub fn names(&self, index: Option<&Index>, sought: Sought) -> sled::Result<BTreeSet<String>> {
        let unindexed = |segment: &&Segment| index.is_none_or(|index| segment.last > index.last);
        let mut names = self.names_in(self.snapshot.segments.iter().filter(unindexed), &sought)?;
        index.map(|index| index.find(&sought, &mut names)).transpose()?;
        Ok(names)
    }

    /// Of these segments and the tail.
    fn names_in<'a>(
        &self,
        segments: impl Iterator<Item = &'a Segment>,
        sought: &Sought,
    ) -> std::io::Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for segment in segments {
            let mut reader = segment.open()?;
            if reader.directory.as_ref().is_none_or(|it| it.has(sought.term)) {
                sought.find(&reader.terms()?, &mut names);
            }
        }
        sought.find(self.tail_terms.as_bytes(), &mut names);
        Ok(names)
    }

    fn wanted(&self, index: Option<&Index>, focus: &Focus) -> sled::Result<Wanted> {
        let mut wanted = Wanted::default();
        if let Focus::Run(run) | Focus::Plan(run, _) = focus {
            self.add_run(index, run, &mut wanted)?;
        }
        let (ids, addresses) = match focus {
            Focus::Resource(query) => {
                wanted.add(query.whole_id().as_deref());
                let matches = |name: &str| query.matches(name);
                let ids = Sought { part: query.last_segment(), ..Sought::new(Term::Id, &matches) };
                (self.names(index, ids)?, self.names(index, Sought::new(Term::Address, &matches))?)
            }
            Focus::Plan(_, plan) => {
                wanted.add_plan(plan);
                // What Azure has refused to create has no id in the plan, and is known by its name.
                let names = plan.resources.iter().filter_map(identity::name_to_create);
                let names: HashSet<_> = names.map(str::to_ascii_lowercase).collect();
                let is_named =
                    |id: &str| id.rsplit('/').next().is_some_and(|it| names.contains(it));
                let ids = (!names.is_empty())
                    .then(|| self.names(index, Sought::new(Term::Id, &is_named)));
                (ids.transpose()?.unwrap_or_default(), BTreeSet::new())
            }
            Focus::Since(since) => {
                let segments = self.snapshot.segments_since(*since)?;
                let keys = self.keys_with_news(*since).map_err(std::io::Error::other)?;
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
    fn keys_with_news(&self, since: Timestamp) -> Result<HashSet<Key>, LogError> {
        let horizon = look_back::horizon(since);
        let segments = self.snapshot.segments_since(horizon)?;
        let mut keys = HashSet::default();
        let mut last_shown = HashMap::default();
        let tail = self.tail.clone();
        for row in self.snapshot.select(segments, tail, HashSet::default(), Some(horizon)) {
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

    fn add_run(&self, index: Option<&Index>, run: &str, wanted: &mut Wanted) -> sled::Result<()> {
        let keys = HashSet::from_iter([Key::of(run)]);
        let is_worth_reading = having(index, &keys)?;
        let segments = self.snapshot.segments.iter().filter(|it| is_worth_reading(it)).cloned();
        wanted.keys.extend(&keys);
        for row in self.snapshot.select(segments.collect(), self.tail.clone(), keys, None) {
            let row = row.map_err(std::io::Error::other)?;
            // Whoever reads the history will be told what is wrong with such a row.
            let Ok(entry) = row.entry() else { continue };
            if let Some(plan) = &entry.plan {
                wanted.add_plan(plan);
            } else if entry.method != "GET" {
                wanted.resources.extend(entry.url().owner().map(|id| id.outermost()));
            }
        }
        Ok(())
    }

    /// With those of the other resources that the analysis of the wanted ones draws on.
    fn keys(&self, index: Option<&Index>, mut wanted: Wanted) -> sled::Result<HashSet<Key>> {
        // A value that Azure has put back on one resource is a warning for the others.
        let mut removals = Wanted::default();
        removals.add(
            self.names(index, Sought::new(Term::Removal, &|_| true))?.iter().map(String::as_str),
        );
        if wanted.has_removal || !wanted.resources.is_disjoint(&removals.resources) {
            wanted.resources.append(&mut removals.resources);
        }
        // Where one was deleted, another may be the same under a new name.
        let collections: HashSet<_> =
            wanted.resources.iter().map(|it| it.collection_key()).collect();
        let collections =
            self.names(index, Sought::new(Term::Deletion, &|name| collections.contains(name)))?;
        if !collections.is_empty() {
            let is_beside =
                |id: &str| id.rsplit_once('/').is_some_and(|it| collections.contains(it.0));
            wanted.add(
                self.names(index, Sought::new(Term::Id, &is_beside))?.iter().map(String::as_str),
            );
        }
        let Wanted { resources, mut keys, .. } = wanted;
        for id in &resources {
            keys.extend(Key::with_containers(id));
        }
        keys.insert(Key::everybody());
        Ok(keys)
    }
}

fn having(index: Option<&Index>, keys: &HashSet<Key>) -> sled::Result<SegmentTest> {
    Ok(match index {
        Some(index) => Box::new(index.having(keys)?),
        None => Box::new(|_| true),
    })
}

impl Snapshot {
    /// The rows of these segments and of the tail that have one of the keys, or are from `since` on.
    fn select(
        self: &Arc<Self>,
        segments: Vec<Segment>,
        tail: Vec<Row>,
        keys: HashSet<Key>,
        since: Option<Timestamp>,
    ) -> super::Rows {
        let sought = keys.clone();
        let is_recent = move |time| since.is_some_and(|since| time >= since);
        let read = move |segment: &Segment| {
            let mut reader = segment.open()?;
            let has_recent = reader.may_span(|_, latest| is_recent(latest));
            if has_recent { reader.rows() } else { reader.rows_of(&sought) }
        };
        let is_wanted =
            move |row: &Row| is_recent(row.time) || row.keys.iter().any(|key| keys.contains(key));
        self.gather(segments, tail, read, is_wanted)
    }

    /// The wanted rows among what `read` gives of these segments, and of the tail.
    pub(super) fn gather(
        self: &Arc<Self>,
        segments: Vec<Segment>,
        tail: Vec<Row>,
        read: impl Fn(&Segment) -> std::io::Result<Vec<Row>> + Send + 'static,
        is_wanted: impl Fn(&Row) -> bool + Send + 'static,
    ) -> super::Rows {
        let snapshot = Arc::clone(self);
        let sealed = segments.into_iter().map(move |it| Ok(snapshot.finish(read(&it)?)));
        let rows = self.cut.clone().map(Ok).into_iter().chain(sealed.flat_map(each));
        let rows = rows.chain(tail.into_iter().map(Ok));
        Box::new(rows.filter(move |row| row.as_ref().map_or(true, &is_wanted)))
    }

    /// Those that may have a row from this time on.
    pub(super) fn segments_since(&self, since: Timestamp) -> std::io::Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for segment in &self.segments {
            if segment.open()?.may_span(|_, latest| latest >= since) {
                segments.push(segment.clone());
            }
        }
        Ok(segments)
    }
}
