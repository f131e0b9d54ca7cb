//! Which differences between two documents of one kind are changes to a setting.

use serde::Serialize;
use serde_json::Value;

use super::value::differ_only_in_redaction;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{Profile, is_bookkeeping};
use crate::json::{Change, Doc, Kind, Node, Path, Step};
use crate::redact::has_marker;

/// One setting that changed. `None` is absence.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct FieldChange {
    #[schema(value_type = String)]
    pub path: Path,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    /// Stand-ins for `from` and `to` that are equal where the values mean the same.
    #[serde(skip)]
    pub identities: (u64, u64),
}

impl FieldChange {
    pub(in crate::analysis) fn new(profile: &Profile, change: Change) -> Self {
        let Change { path, old, new, reordered } = change;
        let is_entry = profile.is_map_entry(&path);
        // A member or an entry is there or not; what is in it has paths of its own.
        let has_own_paths = is_entry || matches!(path.0.last(), Some(Step::Member(_)));
        let identity = |node: Option<Node>| match node.filter(|node| is_value(*node, is_entry)) {
            None => 0,
            Some(node) if has_own_paths && node.kind() == Kind::Object => 1,
            Some(node) if reordered => order_of(node),
            Some(node) => node.unordered_hash(),
        };
        let identities = (identity(old), identity(new));
        Self { path, from: old.map(Node::to_value), to: new.map(Node::to_value), identities }
    }

    pub fn is_of_secret(&self) -> bool {
        self.to.as_ref().and_then(Value::as_str).is_some_and(has_marker)
    }
}

/// An empty value says nothing, except as an entry of a map: `{"<id>": {}}` attaches an identity.
pub(in crate::analysis) fn is_value(node: Node, is_entry: bool) -> bool {
    if is_entry { node.kind() != Kind::Null } else { !node.is_empty() }
}

/// The same for two lists whose members stand in the same order, whatever else is in them.
pub(in crate::analysis) fn order_of(list: Node) -> u64 {
    let name = |member: Node| member.get("name").or(member.get("id")).unwrap_or(member).hash();
    list.children().fold(2, |order: u64, member| order.rotate_left(5).wrapping_add(name(member)))
}

/// Whether `path` is where the document at `base` repeats its own URL.
pub(in crate::analysis) fn is_address(base: &Path, path: &Path) -> bool {
    path.0.len() == base.0.len() + 1
        && matches!(path.last_key(), Some("id" | "name" | "type"))
        && base.last_key().is_none()
}

/// How one request differs from another, in what it asks for. Order does not count: Go clients
/// build lists from maps, and so shuffle them.
pub(in crate::analysis) fn in_requests<'a>(
    profile: &Profile,
    base: &Path,
    old: &'a Doc,
    new: &'a Doc,
) -> Vec<Change<'a>> {
    let mut changes = settings(profile, base, old.node(), new.node(), |_| false);
    changes.retain(|change| !change.reordered && !is_address(base, &change.path));
    changes
}

pub(in crate::analysis) fn equivalent(
    profile: &Profile,
    base: &Path,
    a: Option<&Doc>,
    b: Option<&Doc>,
) -> bool {
    a.zip(b).is_some_and(|(a, b)| in_requests(profile, base, a, b).is_empty())
}

/// Every value that a document sets, as a change from nothing.
pub fn leaves(profile: &Profile, base: &Path, doc: Node) -> Vec<FieldChange> {
    let mut found = everything_in(profile, base, doc);
    found
        .retain(|leaf| leaf.new.is_some_and(|new| is_value(new, profile.is_map_entry(&leaf.path))));
    found.into_iter().map(|leaf| FieldChange::new(profile, leaf)).collect()
}

/// The path of every value in a document, empty ones included.
pub fn leaves_of(base: &Path, doc: Node) -> Vec<Path> {
    everything_in(&Profile::default(), base, doc).into_iter().map(|leaf| leaf.path).collect()
}

fn everything_in<'a>(profile: &Profile, base: &Path, doc: Node<'a>) -> Vec<Change<'a>> {
    let mut splitter = Splitter { profile, into_members: true, found: Vec::new() };
    splitter.split(Change { path: base.clone(), old: None, new: Some(doc), reordered: false });
    splitter.found
}

/// The differences in writable fields, each down to a value or a member. The facts about a type can
/// be wrong, so `is_writable` may vouch for a change to a field that they call read-only.
pub(in crate::analysis) fn settings<'a>(
    profile: &Profile,
    base: &Path,
    old: Node<'a>,
    new: Node<'a>,
    is_writable: impl Fn(&Change) -> bool,
) -> Vec<Change<'a>> {
    let mut splitter = Splitter { profile, into_members: false, found: Vec::new() };
    for change in profile.differ().diff(base, old, new) {
        let is_on = |side| change.path.below(base).find(side).is_some();
        match change.old.zip(change.new) {
            Some((old, new)) if differ_only_in_redaction(old, new) => {}
            Some(_) if profile.is_read_only(&change.path) => {
                if is_writable(&change) {
                    splitter.found.push(change);
                }
            }
            // ARM respells the ids that it uses as keys.
            None if change.path.last_key().is_some_and(|key| key.starts_with('/'))
                && is_on(old)
                && is_on(new) => {}
            _ => splitter.split(change),
        }
    }
    // The order of keys means nothing, so it must not decide which changes a limit keeps.
    splitter.found.sort_by_cached_key(|change| change.path.to_string());
    splitter.found
}

/// Splits an object that came or went into its fields, so that `tags.owner` has one history
/// whether or not there are other tags.
struct Splitter<'p, 'a> {
    profile: &'p Profile,
    into_members: bool,
    found: Vec<Change<'a>>,
}

impl<'a> Splitter<'_, 'a> {
    fn split(&mut self, change: Change<'a>) {
        let path = &change.path;
        if self.profile.is_read_only(path) || path.last_key().is_some_and(is_bookkeeping) {
            return;
        }
        let is_nothing = |node: Option<Node>| node.is_none_or(|node| node.kind() == Kind::Null);
        let whole = match (change.old, change.new) {
            (old, new) if is_nothing(old) => new,
            (old, new) if is_nothing(new) => old,
            _ => None,
        };
        let parts: Option<Vec<_>> = whole.and_then(|whole| match whole.kind() {
            Kind::Object if self.into_members || path.last_key().is_some() => {
                Some(whole.children().map(|field| (Step::key(field.key()), field)).collect())
            }
            Kind::Array => whole
                .children()
                .map(|member| Some((Step::named(member.get_str("name")?), member)))
                .collect(),
            _ => None,
        });
        let Some(parts) = parts.filter(|parts| !parts.is_empty()) else {
            return self.found.push(change);
        };
        let start = self.found.len();
        for (step, part) in parts {
            let (old, new) =
                if is_nothing(change.old) { (None, Some(part)) } else { (Some(part), None) };
            self.split(Change { path: path.child(step), old, new, reordered: false });
        }
        // An entry that holds only what Azure fills in is itself the setting.
        if self.found.len() == start && self.profile.is_map_entry(path) {
            self.found.push(change);
        }
    }
}

impl Weigh for FieldChange {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.path).add(&self.from).add(&self.to);
    }
}
