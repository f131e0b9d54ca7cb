//! Finds the field on the wire that an attribute of a plan stands for: by the client's tables where
//! they have it, and else by its values and the words of its name.

mod tables;
mod words;

use std::cmp::{Ordering, Reverse};
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::quality::FixedState;
use indexmap::IndexMap;
use serde_json::Value;

use super::compare::planned::{as_switch, on_the_wire};
use crate::arm::{Client, Profile, is_bookkeeping};
use crate::json::{Kind, Node, Path, Step};
use crate::record::{Attribute, is_zero};
use tables::Hint;
use words::Name;

const MOST_FIELDS: usize = 20_000;

/// Why a field is taken to stand for an attribute. A later reason is a better one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JoinReason {
    Value,
    Resemblance,
    Name,
    WordsAndValue,
    NameAndValue,
    Table,
}

impl JoinReason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Value => "it is the only field that holds what the plan has read",
            Self::Resemblance => "its name is like the attribute's, and its value fits",
            Self::Name => "it has the attribute's name",
            Self::WordsAndValue => "it has words of the attribute's name, and its value",
            Self::NameAndValue => "it has the attribute's name, and its value",
            Self::Table => "it is known to be the field for this attribute",
        }
    }
}

/// The field that an attribute stands for.
#[derive(Clone)]
pub struct Join {
    pub path: Path,
    pub reason: JoinReason,
    /// One of the two switches is on where the other is off.
    pub is_inverted: bool,
    closeness: Closeness,
}

/// Decides between fields that have the same reason, by the first of these that differs.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Closeness {
    /// How many members it lies in that the attribute does not name.
    other_members: Reverse<usize>,
    /// Of what the client has read and what it wants, how many are found there.
    values: u8,
    /// How far the words agree: the attribute's, the field's and those of the blocks around.
    words: f32,
    is_same_shape: bool,
    /// Azure mirrors some settings in fields of its own, which no request has.
    is_sent: bool,
    differs: bool,
    stray_words: Reverse<usize>,
}

impl Join {
    /// Whether the names alone say that the two are the same setting.
    pub fn is_named(&self) -> bool {
        matches!(self.reason, JoinReason::Name | JoinReason::NameAndValue | JoinReason::Table)
    }

    /// The better one is the greater.
    pub fn compare(&self, other: &Self) -> Ordering {
        let closer = || self.closeness.partial_cmp(&other.closeness).unwrap_or(Ordering::Equal);
        self.reason.cmp(&other.reason).then_with(closer)
    }
}

/// Where a resource stands in the document that has it, which may be its parent's.
pub struct Location<'a> {
    pub resource_type: &'a str,
    /// Of that document.
    pub profile: &'a Profile,
    /// A path that starts with `base` starts with `prefix` in the resource's own document.
    pub base: &'a Path,
    pub prefix: Path,
}

/// The fields that a client sends for one resource, and those that Azure holds.
pub struct WireFields<'a> {
    /// Whose tables apply, if any do.
    client: Option<&'static Client>,
    location: Location<'a>,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    path: Path,
    name: Rc<Name>,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
}

/// By the hash of each path, in lower case.
type Sides<'a> = IndexMap<u64, (Path, [Option<Node<'a>>; 2]), FixedState>;

fn hash_with(parent: u64, step: &Step) -> u64 {
    let hasher = FixedState::with_seed(parent);
    match step {
        Step::Key(key) => hasher.hash_one(key.to_lowercase()),
        other => hasher.hash_one(Path(vec![other.clone()]).to_string().to_lowercase()),
    }
}

fn gather<'a>(node: Node<'a>, path: &mut Path, side: usize, found: &mut Sides<'a>) {
    let parent = path.0.iter().fold(0, hash_with);
    for (at, child) in node.children().enumerate() {
        if found.len() >= MOST_FIELDS || is_bookkeeping(child.key()) {
            continue;
        }
        let step = match node.kind() {
            Kind::Object => Step::key(child.key()),
            _ if !child.is_container() => continue,
            _ => child.get_str("name").map_or(Step::Index(at), Step::named),
        };
        let known = found.entry(hash_with(parent, &step));
        path.0.push(step);
        known.or_insert_with(|| (path.clone(), [None; 2])).1[side].get_or_insert(child);
        if child.is_container() {
            gather(child, path, side, found);
        }
        path.0.pop();
    }
}

impl<'a> WireFields<'a> {
    /// `held` stands at the location's base, and each of `sent` at the path that it comes with.
    pub fn new(
        client: Option<&'static Client>,
        location: Location<'a>,
        held: Option<Node<'a>>,
        sent: impl Iterator<Item = (&'a Path, Node<'a>)>,
    ) -> Self {
        let mut sides = Sides::default();
        if let Some(held) = held {
            gather(held, &mut location.base.clone(), 1, &mut sides);
        }
        for (base, body) in sent.filter(|(base, _)| location.base.covers(base)) {
            gather(body, &mut base.clone(), 0, &mut sides);
        }
        let field = |(path, [sent, held]): (Path, [_; 2])| Field {
            name: Name::of(&path.0[location.base.0.len()..]),
            path,
            sent,
            held,
        };
        let fields = sides.into_values().map(field).collect();
        Self { client, location, fields }
    }

    /// The one field that fits best, if there is just one.
    pub fn join(&self, attribute: &Attribute) -> Option<Join> {
        let name = Name::of(&attribute.path.0);
        let join = |path: &Path, reason, closeness| {
            let is_switch = attribute.before.is_boolean() || attribute.after.is_boolean();
            let is_inverted = is_switch && name.is_negated != Name::of(&path.0).is_negated;
            Join { path: path.clone(), reason, is_inverted, closeness }
        };
        let hint = self.client.and_then(|it| tables::hint(it, &self.location, attribute));
        if let Some(Hint { pattern, is_exact: true }) = &hint
            && !pattern.0.contains(&Step::Any)
        {
            return Some(join(pattern, JoinReason::Table, Closeness::default()));
        }
        let is_hinted = |field: &&Field| match &hint {
            Some(Hint { pattern, is_exact: true }) => pattern.matches(&field.path),
            Some(Hint { pattern, is_exact: false }) => pattern.covers(&field.path),
            None => true,
        };
        let is_by_table = hint.as_ref().is_some_and(|hint| hint.is_exact);
        let mut joins = Vec::new();
        let mut holders = Vec::<&Path>::new();
        for field in self.fields.iter().filter(is_hinted) {
            if let Some(fit) = self.fit(attribute, &name, field, is_by_table) {
                if fit.is_read_there {
                    // An object with one field passes for that field's value.
                    holders.retain(|outer| !outer.covers(&field.path));
                    holders.push(&field.path);
                }
                joins.push(join(&field.path, fit.reason, fit.closeness));
            }
        }
        // A value alone says where the client read it only if Azure holds it just once.
        joins.retain(|it| it.reason > JoinReason::Value || holders == [&it.path]);
        joins.sort_by(Join::compare);
        joins.pop().filter(|best| joins.last().is_none_or(|next| best.compare(next).is_gt()))
    }

    fn fit(
        &self,
        attribute: &Attribute,
        name: &Name,
        field: &Field,
        is_by_table: bool,
    ) -> Option<Fit> {
        let other_members = other_members(attribute, &field.path.0[self.location.base.0.len()..])?;
        let words = name.agreement(&field.name);
        let is_there =
            |value: &Value, node| !is_zero(value) && on_the_wire(value, node, false).is_same();
        let is_read = is_there(&attribute.before, field.held);
        let is_asked = is_there(&attribute.after, field.sent);
        let is_list_or_block = |value: &Value| value.is_array() || value.is_object();
        let is_same_shape = [&attribute.before, &attribute.after].into_iter().any(is_list_or_block)
            == field.held.or(field.sent).is_some_and(Node::is_container);
        let is_read_there = is_read && is_telling(&attribute.before) && is_same_shape;
        let has_value = is_read || is_asked;
        let has_telling_value =
            is_read && is_telling(&attribute.before) || is_asked && is_telling(&attribute.after);
        let is_named = is_same_shape && words.found == 1.0 && words.explained == 1.0;
        // A member's name is as telling as a value.
        let is_member = matches!(attribute.path.0.last(), Some(Step::Member(_)));
        let reason = match () {
            () if is_by_table => JoinReason::Table,
            () if is_named && has_value => JoinReason::NameAndValue,
            () if has_telling_value && words.found > 0.0 => JoinReason::WordsAndValue,
            () if is_named => JoinReason::Name,
            () if (has_telling_value || is_member) && words.found + words.context > 0.0 => {
                JoinReason::Resemblance
            }
            () if has_value && words.found >= 0.5 && words.explained >= 0.5 => {
                JoinReason::Resemblance
            }
            () if is_read_there => JoinReason::Value,
            () => return None,
        };
        let closeness = Closeness {
            other_members: Reverse(other_members),
            values: u8::from(is_read) + u8::from(is_asked),
            words: words.found + words.explained + words.context,
            is_same_shape,
            is_sent: field.sent.is_some() && !is_by_table,
            differs: (field.sent.is_some() || is_by_table) && field.sent != field.held,
            stray_words: Reverse(words.stray),
        };
        Some(Fit { reason, closeness, is_read_there })
    }
}

struct Fit {
    reason: JoinReason,
    closeness: Closeness,
    /// Azure holds there what the client has read.
    is_read_there: bool,
}

/// Whether a value is seldom found by chance, as an id is, and a number or a switch is not.
fn is_telling(value: &Value) -> bool {
    match value {
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.len() >= 3 && as_switch(text).is_none(),
        _ => true,
    }
}

/// In how many members a field lies that the attribute does not name. `None` if they rule it out.
fn other_members(attribute: &Attribute, field: &[Step]) -> Option<usize> {
    let names = |path: &[Step]| -> Vec<String> {
        let named = path.iter().filter_map(|step| match step {
            Step::Member(keys) => Some(keys[0].1.to_lowercase()),
            _ => None,
        });
        named.collect()
    };
    let ours = names(&attribute.path.0);
    let theirs = names(field);
    let is_member = |path: &[Step]| path.last().and_then(Step::as_key).is_none();
    let is_mentioned = |name: &String| {
        let mut mentions =
            attribute.within.as_deref().into_iter().chain(attribute.keys().next_back());
        ours.contains(name) || mentions.any(|it| it.eq_ignore_ascii_case(name))
    };
    let strangers = theirs.iter().filter(|name| !is_mentioned(name)).count();
    let has_ours = ours.iter().all(|name| theirs.contains(name));
    let is_in_another = attribute.within.is_some() && strangers > 0 && strangers == theirs.len();
    (has_ours && !is_in_another && is_member(field) == is_member(&attribute.path.0))
        .then_some(strangers)
}
