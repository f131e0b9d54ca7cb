//! Finds the field on the wire that an attribute of a plan stands for: by the client's tables where
//! they have it, and else by its values and the words of its name.

mod likeness;
mod tables;
mod words;

use indexmap::IndexMap;
use serde_json::Value;

use crate::arm::{Client, Profile, is_bookkeeping};
use crate::json::{Kind, Node, Path, Step};
use crate::record::{Attribute, is_zero};
use tables::Hint;
use words::Name;

pub use likeness::{Likeness, likeness, plain, texts};

const MOST_FIELDS: usize = 20_000;

// What each kind of agreement is worth. Names that agree in full come to 4.
const PER_SHARE_OF_WORDS: f32 = 2.0;
/// A value that is seldom found by chance, such as an id, counts for nearly as much as a name.
const TELLING_VALUE: f32 = 3.0;
const COMMON_VALUE: f32 = 1.0;
const TIE_BREAK: f32 = 0.25;
const PER_STRAY_WORD: f32 = 0.1;
const IN_AN_UNNAMED_MEMBER: f32 = 1.0;
const BY_TABLE: f32 = 100.0;

/// An attribute, with the field that it stands for if that was found.
#[derive(Clone)]
pub struct Join {
    pub attribute: Attribute,
    pub path: Option<Path>,
    /// The names alone say that the two are the same setting.
    pub is_named: bool,
    /// One of the two switches is on where the other is off.
    pub is_inverted: bool,
}

/// Where a resource stands in the document that has it, which may be its parent's.
pub struct Location<'a> {
    pub resource_type: &'a str,
    /// Of that document.
    pub profile: &'a Profile,
    /// A path that starts with `scope` starts with `prefix` in the resource's own document.
    pub scope: &'a Path,
    pub prefix: Path,
}

/// The fields that a client sends for one resource, and those that Azure holds.
pub struct Wire<'a> {
    /// Whose tables apply, if any do.
    client: Option<&'static Client>,
    location: Location<'a>,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    path: Path,
    name: Name,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
}

type Sides<'a> = IndexMap<String, (Path, [Option<Node<'a>>; 2])>;

fn gather<'a>(node: Node<'a>, path: &mut Path, side: usize, found: &mut Sides<'a>) {
    for (at, child) in node.children().enumerate() {
        if found.len() >= MOST_FIELDS || is_bookkeeping(child.key()) {
            continue;
        }
        path.0.push(match node.kind() {
            Kind::Object => Step::key(child.key()),
            _ if !child.is_container() => continue,
            _ => child.get_str("name").map_or(Step::Index(at), Step::named),
        });
        let known = found.entry(path.to_string().to_lowercase());
        known.or_insert_with(|| (path.clone(), [None; 2])).1[side].get_or_insert(child);
        gather(child, path, side, found);
        path.0.pop();
    }
}

impl<'a> Wire<'a> {
    /// `held` stands at the location's scope, and each of `sent` at the path that it comes with.
    pub fn new(
        client: Option<&'static Client>,
        location: Location<'a>,
        held: Option<Node<'a>>,
        sent: impl Iterator<Item = (&'a Path, Node<'a>)>,
    ) -> Self {
        let mut sides = Sides::new();
        if let Some(held) = held {
            gather(held, &mut location.scope.clone(), 1, &mut sides);
        }
        for (scope, body) in sent.filter(|(scope, _)| location.scope.covers(scope)) {
            gather(body, &mut scope.clone(), 0, &mut sides);
        }
        let field = |(path, [sent, held]): (Path, [_; 2])| Field {
            name: Name::of(&path.below(location.scope)),
            path,
            sent,
            held,
        };
        let fields = sides.into_values().map(field).collect();
        Self { client, location, fields }
    }

    /// The one field that fits best, with a score by which to choose between resources.
    pub fn join(&self, attribute: &Attribute) -> Option<(f32, Join)> {
        let name = Name::of(&attribute.path);
        let join = |path: &Path, is_named| {
            let is_switch = attribute.before.is_boolean() || attribute.after.is_boolean();
            let is_inverted = is_switch && name.is_negated != Name::of(path).is_negated;
            Join { attribute: attribute.clone(), path: Some(path.clone()), is_named, is_inverted }
        };
        let hint = self.client.and_then(|it| tables::hint(it, &self.location, attribute));
        if let Some(Hint { pattern, is_exact: true }) = &hint
            && !pattern.0.contains(&Step::Any)
        {
            return Some((BY_TABLE, join(pattern, true)));
        }
        let is_hinted = |field: &&Field| match &hint {
            Some(Hint { pattern, is_exact: true }) => pattern.matches(&field.path),
            Some(Hint { pattern, is_exact: false }) => pattern.covers(&field.path),
            None => true,
        };
        let is_by_table = hint.as_ref().is_some_and(|hint| hint.is_exact);
        let fitting = self.fields.iter().filter(is_hinted);
        let mut fits: Vec<_> =
            fitting.filter_map(|it| self.fit(attribute, &name, it, is_by_table)).collect();
        // A value alone says where the client read it only if Azure holds it just once.
        if fits.iter().filter(|fit| fit.is_read_there).count() > 1 {
            fits.retain(|fit| !fit.is_by_value_alone);
        }
        fits.sort_by(|a, b| b.score.total_cmp(&a.score));
        let best =
            fits.first().filter(|best| fits.get(1).is_none_or(|it| it.score < best.score))?;
        Some((best.score, join(best.path, best.is_named)))
    }

    fn fit<'f>(
        &self,
        attribute: &Attribute,
        name: &Name,
        field: &'f Field,
        is_by_table: bool,
    ) -> Option<Fit<'f>> {
        let own = field.path.below(self.location.scope);
        let place = place(attribute, &own)?;
        let words = name.agreement(&field.name);
        let points = |value: &Value, node| {
            let is_common = value.is_boolean()
                || value.is_number()
                || value
                    .as_str()
                    .is_some_and(|text| text.len() < 3 || likeness::as_switch(text).is_some());
            match () {
                () if is_zero(value) || likeness(value, node, false) == Likeness::Unlike => 0.0,
                () if is_common => COMMON_VALUE,
                () => TELLING_VALUE,
            }
        };
        let (read, sent) =
            (points(&attribute.before, field.held), points(&attribute.after, field.sent));
        let is_list_or_block = |value: &Value| value.is_array() || value.is_object();
        let is_same_shape = [&attribute.before, &attribute.after].into_iter().any(is_list_or_block)
            == field.held.or(field.sent).is_some_and(Node::is_container);
        let is_member = matches!(attribute.path.0.last(), Some(Step::Member(_)));
        let is_named = is_by_table || is_same_shape && words.found == 1.0 && words.explained == 1.0;
        let has_words = words.found + words.context > 0.0;
        let is_supported = is_named
            || has_words && (is_member || read.max(sent) == TELLING_VALUE)
            || read + sent > 0.0 && words.found >= 0.5 && words.explained >= 0.5;
        let is_read_there = read == TELLING_VALUE && is_same_shape;
        // Azure mirrors some settings in fields of its own, which differ from the request by nature.
        let is_sent = field.sent.is_some();
        let merits = [
            is_same_shape,
            is_sent && !is_by_table,
            (is_sent || is_by_table) && field.sent != field.held,
        ];
        let score = PER_SHARE_OF_WORDS * (words.found + words.explained)
            + words.context
            + read
            + sent
            + TIE_BREAK * merits.into_iter().map(f32::from).sum::<f32>()
            - PER_STRAY_WORD * words.stray as f32
            - place;
        (is_supported || is_read_there).then_some(Fit {
            path: &field.path,
            is_by_value_alone: !is_supported,
            score,
            is_named,
            is_read_there,
        })
    }
}

struct Fit<'a> {
    path: &'a Path,
    score: f32,
    is_named: bool,
    /// Azure holds there what the client has read.
    is_read_there: bool,
    is_by_value_alone: bool,
}

/// What it costs a field to lie in the members that it does. `None` if they are not the attribute's.
fn place(attribute: &Attribute, field: &Path) -> Option<f32> {
    let names = |path: &Path| -> Vec<String> {
        let named = path.0.iter().filter_map(|step| match step {
            Step::Member(keys) => Some(keys[0].1.to_lowercase()),
            _ => None,
        });
        named.collect()
    };
    let (ours, theirs) = (names(&attribute.path), names(field));
    let is_member = |path: &Path| path.last_key().is_none();
    let is_mentioned = |name: &String| {
        let mut mentions =
            attribute.within.as_deref().into_iter().chain(attribute.keys().next_back());
        ours.contains(name) || mentions.any(|it| it.eq_ignore_ascii_case(name))
    };
    let strangers = theirs.iter().filter(|name| !is_mentioned(name)).count();
    let has_ours = ours.iter().all(|name| theirs.contains(name));
    let is_in_another = attribute.within.is_some() && strangers > 0 && strangers == theirs.len();
    (has_ours && !is_in_another && is_member(field) == is_member(&attribute.path))
        .then_some(IN_AN_UNNAMED_MEMBER * strangers as f32)
}
