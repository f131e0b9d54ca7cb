//! Turns a resource's items into the history of each field.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::addresses::Attributes;
use super::{
    ALL_ITEMS, AuditItem, ChangeKind, Doubts, Entries, MOST_CHANGES, Trail, Trails, survey, top_of,
};
use crate::analysis::leaves;
use crate::arm::{Profile, ResourceId, Writer};
use crate::json::{Doc, Path};
use crate::record::Filter;

/// The latest changes that are listed for each field, and for the fields that were asked for.
const MOST_SETTINGS: usize = 20;
const MOST_SETTINGS_IF_ASKED: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct Blames {
    /// Of this JSON's shape.
    version: u32,
    /// A child's fields are listed with its top-level resource.
    pub resources: Vec<Blame>,
    pub doubts: Doubts,
}

#[derive(Serialize, ToSchema)]
pub struct Blame {
    pub resource: String,
    /// Present if it was deleted and has not been seen since. The fields are then as it last had them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Deletion>,
    /// In the order of their paths.
    pub fields: Vec<FieldHistory>,
    /// How many of the oldest writes there was no room for.
    pub left_out_writes: usize,
    /// How many changes of the other writes there was no room for.
    pub left_out_changes: usize,
    /// How many writes may have set fields that the log does not show.
    pub unknown_writes: u64,
}

#[derive(Serialize, ToSchema)]
pub struct Deletion {
    #[serde(flatten)]
    pub by: Setting,
    /// The id of the group that it was deleted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_with: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct FieldHistory {
    pub path: String,
    /// How often the field has been set.
    pub count: usize,
    /// Latest first.
    #[schema(value_type = Vec<Setting>)]
    pub changes: VecDeque<Setting>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Setting {
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// Null if the author is unknown.
    pub writer: Option<Writer>,
    /// False if Azure accepted the request, and no read has shown its result.
    pub confirmed: bool,
    /// Left out if the field was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// For a list: what it was before, so that a text can show the members that differ.
    #[serde(skip)]
    pub replaced: Option<Value>,
}

impl Setting {
    /// With no value.
    fn of(item: &AuditItem) -> Self {
        let writer = item.writer.as_deref().cloned();
        let confirmed = item.is_confirmed;
        Self { seq: item.seq, time: item.time, writer, confirmed, value: None, replaced: None }
    }
}

/// By their paths in lower case.
struct Fields<'a> {
    all: BTreeMap<String, FieldHistory>,
    wanted: Option<&'a [Path]>,
}

impl Fields<'_> {
    fn set(&mut self, path: &Path, setting: Setting) {
        if self.wanted.is_none_or(|wanted| wanted.iter().any(|it| it.occurs_in(path))) {
            let path = path.to_string();
            let most = self.most();
            let new = FieldHistory { path: path.clone(), count: 0, changes: VecDeque::new() };
            self.all.entry(path.to_lowercase()).or_insert(new).add(setting, most);
        }
    }

    fn most(&self) -> usize {
        if self.wanted.is_some() { MOST_SETTINGS_IF_ASKED } else { MOST_SETTINGS }
    }

    /// Ends each field that stands under `base`, and says whether there was any.
    fn remove_under(&mut self, base: &Path, removal: &Setting) -> bool {
        let start = base.to_string().to_lowercase();
        let most = self.most();
        let near =
            self.all.range_mut(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
        let under = near.filter(|(key, field)| {
            (base.is_root() || key[start.len()..].starts_with(['.', '[']))
                && field.changes[0].value.is_some()
        });
        under.map(|(_, field)| field.add(removal.clone(), most)).count() > 0
    }
}

impl FieldHistory {
    fn add(&mut self, setting: Setting, most: usize) {
        self.count += 1;
        self.changes.truncate(most - 1);
        self.changes.push_front(setting);
    }
}

/// Who set each field of the resources that `filter` names.
pub fn blame(entries: Entries, filter: &Filter, field: Option<&Path>) -> anyhow::Result<Blames> {
    let mut trails = Trails::new(ALL_ITEMS);
    let mut unknown_writes = BTreeMap::<ResourceId, u64>::new();
    let mut attributes = field.map(|field| Attributes::new(field, filter));
    let entries = entries.inspect(|entry| {
        if let (Ok(entry), Some(attributes)) = (entry, &mut attributes) {
            attributes.see(entry);
        }
    });
    let (analyzer, doubts) = survey(entries, filter, |mut item| {
        *unknown_writes.entry(item.resource.clone()).or_default() +=
            u64::from(item.has_unknown_fields() && item.passes(filter));
        // Whether it exists is said whatever else is asked.
        let is_of_life = matches!(item.kind(), Some(ChangeKind::Created | ChangeKind::Deleted))
            && item.base.is_root()
            && filter.until.is_none_or(|until| item.time <= until);
        let is_picked = item.kind().is_some() && item.passes(filter);
        if !is_picked {
            item.changes.clear();
        }
        if is_picked || is_of_life {
            item.documents = None;
            item.cut_changes(MOST_CHANGES);
            trails.keep(item);
        }
    })?;
    let known = filter.resource.as_ref().map(|query| analyzer.find(query)).unwrap_or_default();
    for id in known.iter().filter_map(|resource| top_of(&resource.id)) {
        unknown_writes.entry(id).or_default();
    }
    let resources = unknown_writes.iter().map(|(id, unknown)| {
        let trail = trails.take(id);
        let blame = of_resource(id, &trail, *unknown, field.map(std::slice::from_ref));
        match attributes.as_ref().filter(|_| blame.fields.is_empty()) {
            Some(it) => of_resource(id, &trail, *unknown, Some(&it.fields(&analyzer, id))),
            None => blame,
        }
    });
    Ok(Blames { version: 1, resources: resources.collect(), doubts })
}

/// Every field that was set or changed, or those that `wanted` names from any of their steps on.
fn of_resource(
    resource: &ResourceId,
    trail: &Trail,
    unknown_writes: u64,
    wanted: Option<&[Path]>,
) -> Blame {
    let mut fields = Fields { all: BTreeMap::new(), wanted };
    let profile = Profile::of(resource.resource_type());
    let mut deleted = None::<Deletion>;
    for item in trail.items() {
        let by = Setting::of(item);
        match item.kind() {
            Some(ChangeKind::Deleted) if item.base.is_root() => {
                deleted =
                    Some(Deletion { by, deleted_with: item.deleted_with().map(str::to_owned) });
                continue;
            }
            Some(ChangeKind::Deleted) if !fields.remove_under(&item.base, &by) => {
                fields.set(&item.base, by.clone());
            }
            Some(ChangeKind::Created | ChangeKind::Changed) if item.base.is_root() => {
                deleted.take().map(|deletion| fields.remove_under(&item.base, &deletion.by));
            }
            _ => {}
        }
        for change in &item.changes {
            // A member that comes or goes as a whole sets each of its fields.
            let member = change.to.as_ref().filter(|it| it.is_object()).and_then(Doc::from_value);
            let parts =
                member.map(|it| leaves(profile, &change.path, it.node())).unwrap_or_default();
            if change.to.is_none() && fields.remove_under(&change.path, &by) {
                continue;
            }
            for part in if parts.is_empty() { std::slice::from_ref(change) } else { &parts } {
                let replaced = part.from.as_ref().filter(|it| it.is_array()).cloned();
                fields.set(&part.path, Setting { value: part.to.clone(), replaced, ..by.clone() });
            }
        }
    }
    Blame {
        resource: resource.to_string(),
        deleted,
        fields: fields.all.into_values().collect(),
        left_out_writes: trail.dropped,
        left_out_changes: trail.items().map(|item| item.more_changes).sum(),
        unknown_writes,
    }
}
