//! Which findings an exchange is a part of, and what it shows of their suspects.

use super::card::{self, Group};
use super::sides::{Row, Side, Table};
use crate::analysis::{Effect, Finding, Mount, RuleName, Suspect};
use crate::arm::{Profile, ResourceId};
use crate::audit::{AuditItem, place_of};
use crate::json::{Doc, Node, Path, Step};
use crate::record::Entry;
use crate::report::words;

/// Of a finding that is sure of none.
const MOST_GUESSES: usize = 4;
const NO_FIELD: &str = "no one field stands for it";

/// What is opened: what an exchange did or, if it did nothing, the exchange itself.
#[derive(Clone, Copy)]
pub(super) enum Opened<'a> {
    AuditItem(&'a AuditItem),
    Exchange(&'a Entry),
}

/// From the top-level resource, as an item's paths are.
pub(super) fn suspect_path(finding: &Finding, suspect: &Suspect) -> Option<Path> {
    Some(place_of(&ResourceId::parse(&finding.resource)?).1.join(&own_path(suspect)?))
}

/// A child that was written to before its parent was read has paths of its own until then.
pub(super) fn in_item(item: &AuditItem, path: Path) -> Path {
    let child = ResourceId::parse(&item.target).filter(|_| !item.base.covers(&path));
    child
        .and_then(|it| in_child(&item.resource, &path, &it))
        .map_or(path, |own| item.base.join(&own))
}

/// `None` unless it is one field on the wire.
fn own_path(suspect: &Suspect) -> Option<Path> {
    let path = suspect.keyed_path();
    (!path.is_root() && !path.0.contains(&Step::Any) && !suspect.is_unjoined()).then_some(path)
}

impl Opened<'_> {
    pub fn seq(self) -> u64 {
        match self {
            Self::AuditItem(item) => item.seq,
            Self::Exchange(entry) => entry.seq,
        }
    }

    pub fn is_part_of(self, (finding, symptoms): &Group) -> bool {
        let has_it = |finding: &&Finding| {
            finding.evidence.contains(&self.seq())
                || matches!(self, Self::AuditItem(item) if is_in_middle(finding, item))
        };
        card::cited(finding).contains(&self.seq()) || symptoms.iter().chain([finding]).any(has_it)
    }

    /// The leading ones, and any other that this exchange is cited for.
    pub fn suspects(self, finding: &Finding) -> impl Iterator<Item = &Suspect> {
        let leading =
            if finding.culprit().is_some() { finding.culprits().len() } else { MOST_GUESSES };
        let seq = self.seq();
        let all = finding.suspects.iter().enumerate();
        all.filter(move |(at, it)| *at < leading || card::cited_for(it).any(|cited| cited == seq))
            .map(|(_, suspect)| suspect)
    }

    pub fn flagged(self, finding: &Finding) -> Table {
        let row = |suspect: &Suspect| {
            let (name, sides) = self.sides(finding, suspect);
            let mut row = Row::new(name, &sides, true);
            row.flag = Some(if suspect.likely { "suspect" } else { "perhaps" });
            row
        };
        Table::new(self.suspects(finding).count(), self.suspects(finding).map(row))
    }

    fn sides(self, finding: &Finding, suspect: &Suspect) -> (String, Vec<Side>) {
        let path = suspect_path(finding, suspect);
        let name = path.as_ref().map_or_else(|| words::field(finding, suspect), Path::to_string);
        match (self, path) {
            (Self::Exchange(entry), _) if entry.plan.is_some() => {
                (words::field(finding, suspect), in_plan(entry, finding, suspect))
            }
            (Self::Exchange(entry), _) => (name, in_exchange(entry, finding, suspect)),
            (Self::AuditItem(item), Some(path)) => {
                let path = in_item(item, path);
                match item.changes.iter().find(|change| change.path.matches(&path)) {
                    Some(change) => (name, Side::of_change(item, change)),
                    None => (name, Side::of_item(item, &path)),
                }
            }
            (Self::AuditItem(item), None) => {
                let sides = Side::of_item(item, &item.base).into_iter();
                (name, sides.map(|side| Side::new(side.column, Err(NO_FIELD))).collect())
            }
        }
    }
}

/// A long finding does not list the writes in its middle, so they are known by what they did.
fn is_in_middle(finding: &Finding, item: &AuditItem) -> bool {
    let is_its_write = item.target.eq_ignore_ascii_case(finding.target())
        && item.writer.as_ref().is_some_and(|writer| finding.writers.contains(writer));
    let changes = |path| {
        let path = in_item(item, path);
        item.changes.iter().any(|change| change.path.overlaps(&path))
    };
    finding.may_omit(item.time)
        && match (finding.rule, &item.effect) {
            (RuleName::FlipFlop, _) => {
                finding.suspects.iter().filter_map(|it| suspect_path(finding, it)).any(changes)
            }
            (RuleName::WriteLoop, Effect::Nothing)
            | (RuleName::RejectedLoop, Effect::Rejected(_))
            | (RuleName::RecreateLoop, Effect::Created | Effect::Deleted) => is_its_write,
            _ => false,
        }
}

fn in_plan(entry: &Entry, finding: &Finding, suspect: &Suspect) -> Vec<Side> {
    let resources = entry.plan.iter().flat_map(|plan| &plan.resources);
    let mut attributes =
        resources.filter(|it| it.address == finding.address()).flat_map(|it| &it.attributes);
    let planned =
        attributes.find(|it| suspect.planned.as_ref().is_some_and(|own| own.path == it.path));
    let missing = if suspect.planned.is_some() { "not changed in this plan" } else { NO_FIELD };
    let [before, after] = match planned {
        Some(it) if it.unknown => [Ok(Some(it.before.clone())), Err("known after apply")],
        Some(it) => [&it.before, &it.after].map(|value| Ok(Some(value.clone()))),
        None => [Err(missing), Err(missing)],
    };
    vec![Side::new("Read", before), Side::new("Planned", after)]
}

fn in_exchange(entry: &Entry, finding: &Finding, suspect: &Suspect) -> Vec<Side> {
    let side = |column, body: Option<&Doc>| {
        let Some((path, id)) = own_path(suspect).zip(ResourceId::parse(&finding.resource)) else {
            return Side::new(column, Err(NO_FIELD));
        };
        match body.and_then(|body| find_document(entry, body.node(), &id, &path)) {
            Some((document, path)) => Side::at(column, document, &path),
            None => Side::new(column, Err("not in this exchange")),
        }
    };
    let sent = entry.request.body.as_ref().map(|body| side("Sent", Some(body)));
    let answer = entry.response.body.as_ref().filter(|_| entry.status < Some(300));
    sent.into_iter().chain([side("Answer", answer)]).collect()
}

/// The document in a body that has a resource's field, and the field's path there. It may be a
/// child's, a member of a list, or that of the same resource under an earlier name.
fn find_document<'a>(
    entry: &Entry,
    body: Node<'a>,
    id: &ResourceId,
    path: &Path,
) -> Option<(Node<'a>, Path)> {
    let listed = body.get("value").into_iter().flat_map(Node::children);
    let listed = listed.filter_map(|it| Some((ResourceId::parse(it.get_str("id")?)?, it)));
    let own = entry.url().resource().map(|own| (own, body));
    let is_renamed =
        |other: &ResourceId| entry.is_write() && other.collection_key() == id.collection_key();
    own.into_iter().chain(listed).find_map(|(other, document)| {
        match other == *id || is_renamed(&other) {
            true => Some((document, path.clone())),
            false => Some((document, in_child(id, path, &other)?)),
        }
    })
}

/// Where a resource's field stands in the own document of `child`, if it lies in that.
fn in_child(id: &ResourceId, path: &Path, child: &ResourceId) -> Option<Path> {
    let profile = Profile::of(id.resource_type());
    let whole = Mount::root(id.clone());
    let below = path.below(&path.head(3));
    (whole.child_at(path, profile)? == *child)
        .then(|| whole.owner_of(path, profile).own_prefix().join(&below))
}
