//! Which differences between two documents are changes to a setting.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::{Basis, Seen, State};
use crate::arm::{Profile, is_bookkeeping};
use crate::json::{Change, Doc, Kind, Node, Path, Step};
use crate::record::present;
use crate::redact::{comparable, has_marker};

/// One setting that changed. `None` is absence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldChange {
    #[serde(serialize_with = "as_text")]
    pub path: Path,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    /// Stand-ins for `from` and `to` that are equal where the values mean the same.
    #[serde(skip)]
    pub identities: (u64, u64),
}

fn as_text<S: serde::Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(path)
}

impl FieldChange {
    fn new(path: Path, from: Option<Node>, to: Option<Node>) -> Self {
        // A named member is there or not; what is in it has paths of its own.
        let is_member = matches!(path.0.last(), Some(Step::Member(_)));
        let identity = |node: Option<Node>| match node.filter(|node| !node.is_empty()) {
            None => 0,
            Some(_) if is_member => 1,
            Some(node) => node.unordered_hash(),
        };
        let identities = (identity(from), identity(to));
        Self { path, from: from.map(Node::to_value), to: to.map(Node::to_value), identities }
    }
}

/// How the settled state at `scope` changed, or `None` if either side is unknown. `sent` is the
/// write in between, if there was one.
pub(super) fn between(
    profile: &Profile,
    scope: &Path,
    before: &State,
    after: &State,
    sent: Option<Node>,
) -> Option<Vec<FieldChange>> {
    match (before, after) {
        (State::Unknown, _) | (_, State::Unknown) => None,
        (State::Known(before), State::Known(after)) => {
            Some(in_state(profile, scope, before, after, sent))
        }
        (State::Absent, State::Absent) => Some(Vec::new()),
        _ if scope.is_root() => Some(Vec::new()),
        _ => Some(vec![FieldChange::new(scope.clone(), before.node(), after.node())]),
    }
}

fn in_state(
    profile: &Profile,
    scope: &Path,
    before: &Seen,
    after: &Seen,
    sent: Option<Node>,
) -> Vec<FieldChange> {
    let same_view = before.view.is_some() && before.view == after.view;
    let both_read = before.basis == Basis::Read && after.basis == Basis::Read;
    let is_real = |change: &Change| {
        let asked = sent.and_then(|sent| change.path.below(scope).find(sent));
        match change.old.zip(change.new) {
            _ if change.reordered => asked.is_some() && asked == change.new,
            Some((old, new)) if !old.is_container() && !old.is_empty() && !new.is_empty() => {
                let is_clock = || asked != Some(new) && is_time(old) && is_time(new);
                (same_view && both_read || !old.text().eq_ignore_ascii_case(new.text()))
                    && !is_clock()
            }
            Some(_) => true,
            // Another API version or URL shows other fields. Believe only what no view explains.
            None => {
                same_view && (asked.is_some() || !change.new.is_some_and(is_time))
                    || change.path.last_key().is_none()
                    || profile.is_in_map(&change.path)
                    || both_read
                        && change.old.is_some_and(|old| sent.is_some() && old.holds_objects())
                    || asked.is_some_and(|asked| match change.new {
                        Some(new) => asked == new && !new.is_zero(),
                        None => asked.is_empty(),
                    })
            }
        }
    };
    let changes = settings(profile, scope, before.doc.node(), after.doc.node());
    let substantial =
        |change: &Change| [change.old, change.new].iter().flatten().any(|node| !node.is_empty());
    let real = changes.into_iter().filter(|change| substantial(change) && is_real(change));
    real.map(|change| FieldChange::new(change.path, change.old, change.new)).collect()
}

fn is_time(node: Node) -> bool {
    node.as_str().is_some_and(|text| {
        text.parse::<Timestamp>().is_ok()
            || text.len() > 18 && text.parse::<jiff::civil::DateTime>().is_ok()
    })
}

/// How one request differs from another, in what it asks for. Order does not count: Go clients
/// build lists from maps, and so shuffle them.
pub(super) fn in_requests(
    profile: &Profile,
    scope: &Path,
    old: &Doc,
    new: &Doc,
) -> Vec<FieldChange> {
    let changes = settings(profile, scope, old.node(), new.node());
    let asked = changes.into_iter().filter(|change| !change.reordered);
    asked.map(|change| FieldChange::new(change.path, change.old, change.new)).collect()
}

pub(super) fn equivalent(
    profile: &Profile,
    scope: &Path,
    a: Option<&Doc>,
    b: Option<&Doc>,
) -> bool {
    a.zip(b).is_some_and(|(a, b)| {
        settings(profile, scope, a.node(), b.node()).iter().all(|change| change.reordered)
    })
}

impl FieldChange {
    pub(super) fn is_of_secret(&self) -> bool {
        self.to.as_ref().and_then(Value::as_str).is_some_and(has_marker)
    }
}

/// Every value that a document sets, as a change from nothing.
pub(super) fn leaves(profile: &Profile, scope: &Path, doc: Node) -> Vec<FieldChange> {
    let mut found = Vec::new();
    split(
        profile,
        Change { path: scope.clone(), old: None, new: Some(doc), reordered: false },
        true,
        &mut found,
    );
    found.retain(|change| change.new.is_some_and(|new| !new.is_empty()));
    found.into_iter().map(|change| FieldChange::new(change.path, None, change.new)).collect()
}

/// The path of every value in a document, empty ones included.
pub fn leaves_of(scope: &Path, doc: Node) -> Vec<Path> {
    let mut found = Vec::new();
    split(
        &Profile::default(),
        Change { path: scope.clone(), old: None, new: Some(doc), reordered: false },
        true,
        &mut found,
    );
    found.into_iter().map(|change| change.path).collect()
}

/// The differences in writable fields, each down to a value or a member.
fn settings<'a>(profile: &Profile, scope: &Path, old: Node<'a>, new: Node<'a>) -> Vec<Change<'a>> {
    let mut found = Vec::new();
    for change in profile.differ().diff(scope, old, new) {
        if change.old.zip(change.new).is_none_or(|(old, new)| comparable(old.text(), new.text())) {
            split(profile, change, false, &mut found);
        }
    }
    found
}

/// Splits an object that came or went into its fields, so that `tags.owner` has one history
/// whether or not there are other tags.
fn split<'a>(
    profile: &Profile,
    change: Change<'a>,
    into_members: bool,
    found: &mut Vec<Change<'a>>,
) {
    if profile.is_read_only(&change.path) || change.path.last_key().is_some_and(is_bookkeeping) {
        return;
    }
    let is_nothing = |node: Option<Node>| node.is_none_or(|node| node.kind() == Kind::Null);
    let whole = match (change.old, change.new) {
        (old, new) if is_nothing(old) => new,
        (old, new) if is_nothing(new) => old,
        _ => None,
    };
    let parts: Option<Vec<_>> = whole.and_then(|whole| match whole.kind() {
        Kind::Object if into_members || change.path.last_key().is_some() => {
            Some(whole.children().map(|field| (Step::key(field.key()), field)).collect())
        }
        Kind::Array => whole
            .children()
            .map(|member| Some((Step::named(member.get_str("name")?), member)))
            .collect(),
        _ => None,
    });
    let Some(parts) = parts.filter(|parts| !parts.is_empty()) else { return found.push(change) };
    for (step, part) in parts {
        let (old, new) =
            if is_nothing(change.old) { (None, Some(part)) } else { (Some(part), None) };
        split(
            profile,
            Change { path: change.path.child(step), old, new, reordered: false },
            into_members,
            found,
        );
    }
}
