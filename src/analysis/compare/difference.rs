//! The one comparison of what was sent with what Azure holds. It says where and how they differ,
//! and nothing of how much that matters.

use super::value::{Likeness, differ_only_in_redaction, likeness, member_key};
use crate::arm::{Profile, is_bookkeeping};
use crate::json::{Kind, Node, Pair, Path, Step, pair_members};
use crate::redact::{comparable, has_marker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::analysis) enum Shape {
    /// Held, and absent or null in the request.
    NotSent,
    /// Held, and sent as `""` or `[]`.
    SentEmpty,
    /// Sent, and not held.
    Dropped,
    /// Sent as an empty value, `false` or 0, and not held.
    ZeroDropped,
    /// The same text in another letter case.
    Respelt,
    KeyRespelt,
    /// The same meaning in another form.
    Reworded,
    Reordered,
    /// A list that has all that was sent, and more.
    MemberAdded,
    Rewritten,
}

#[derive(Clone)]
pub(in crate::analysis) struct Difference<'a> {
    pub path: Path,
    pub shape: Shape,
    /// Both sides as they are spelt. `None` is absence, which is not `null`.
    pub sent: Option<Node<'a>>,
    pub held: Option<Node<'a>>,
    pub block: Option<Block>,
}

/// The innermost object around a difference that the request has, and that Azure holds too.
#[derive(Clone, Copy)]
pub(in crate::analysis) struct Block {
    /// The length of its path.
    pub depth: usize,
    /// If it is sent empty: how many values Azure holds in it, zeros aside.
    pub filled: Option<usize>,
}

impl Difference<'_> {
    /// Whether the object that the field stands in is on both sides.
    pub fn is_in_shared_block(&self) -> bool {
        self.block.is_some_and(|block| block.depth + 1 == self.path.0.len())
    }
}

/// The differences between two documents that stand at `base`, in the order of their paths.
pub(in crate::analysis) fn between<'a>(
    profile: &Profile,
    base: &Path,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
) -> Vec<Difference<'a>> {
    let mut search = Search { profile, path: base.clone(), block: None, found: Vec::new() };
    search.compare(sent, held);
    search.found.sort_by_cached_key(|each| each.path.to_string().to_lowercase());
    search.found
}

struct Search<'p, 'a> {
    profile: &'p Profile,
    path: Path,
    block: Option<Block>,
    found: Vec<Difference<'a>>,
}

impl<'a> Search<'_, 'a> {
    fn note(&mut self, shape: Shape, sent: Option<Node<'a>>, held: Option<Node<'a>>) {
        let path = self.path.clone();
        let block = self.block;
        self.found.push(Difference { path, shape, sent, held, block });
    }

    fn within(&mut self, step: Step, act: impl FnOnce(&mut Self)) {
        if !step.as_key().is_some_and(is_bookkeeping) {
            self.path.0.push(step);
            act(self);
            self.path.0.pop();
        }
    }

    fn compare(&mut self, sent: Option<Node<'a>>, held: Option<Node<'a>>) {
        let something = |node: &Node| node.kind() != Kind::Null;
        match (sent.filter(something), held.filter(something)) {
            (None, None) => {}
            (None, Some(held)) => self.not_sent(sent, held),
            (Some(sent), None) => self.not_held(sent, held),
            (Some(sent), Some(held)) if sent == held => {}
            (Some(ours), Some(theirs)) => match (ours.kind(), theirs.kind()) {
                (Kind::Object, Kind::Object) => self.objects(ours, theirs),
                (Kind::Array, Kind::Array) if ours.holds_objects() && theirs.holds_objects() => {
                    self.members(ours, theirs)
                }
                (Kind::String, Kind::Number) if self.profile.is_numbered(&self.path) => {
                    self.note(Shape::Reworded, sent, held)
                }
                _ => {
                    if let Some(shape) = of_values(ours, theirs) {
                        self.note(shape, sent, held);
                    }
                }
            },
        }
    }

    fn objects(&mut self, sent: Node<'a>, held: Node<'a>) {
        let values = held.descendants().filter(|it| !it.is_container() && !it.is_zero());
        let filled = sent.is_empty().then(|| values.count());
        let outer = self.block.replace(Block { depth: self.path.0.len(), filled });
        for ours in sent.children() {
            let theirs = held.get(ours.key());
            let key = theirs.map_or(ours.key(), Node::key);
            if theirs != Some(ours) || key != ours.key() {
                self.within(Step::key(key), |search| {
                    // Elsewhere the keys are the API's, which every client reads in any case.
                    if key != ours.key() && search.profile.is_map_entry(&search.path) {
                        search.note(Shape::KeyRespelt, Some(ours), theirs);
                    }
                    search.compare(Some(ours), theirs);
                });
            }
        }
        for theirs in held.children().filter(|field| sent.get(field.key()).is_none()) {
            self.within(Step::key(theirs.key()), |search| search.compare(None, Some(theirs)));
        }
        self.block = outer;
    }

    fn members(&mut self, sent: Node<'a>, held: Node<'a>) {
        let whole = |search: &mut Self, shape| search.note(shape, Some(sent), Some(held));
        let ours = sent.children().count();
        let theirs = held.children().count();
        if ours == 0 {
            return whole(self, Shape::SentEmpty);
        }
        let pairs = pair_members(held, sent, &self.profile.array_keys);
        // Members without names can be told apart only while there are as many.
        if ours != theirs && matches!(pairs[0].step(), Step::Index(_)) {
            let is_kept = |pair: &Pair| match (pair.new, pair.old) {
                (Some((_, ours)), Some((_, theirs))) => {
                    let inside = between(self.profile, &self.path, Some(ours), Some(theirs));
                    inside.iter().all(|each| each.shape != Shape::Rewritten)
                }
                _ => true,
            };
            let shape = match pairs.iter().all(is_kept) {
                false => Shape::Rewritten,
                true if ours < theirs => Shape::MemberAdded,
                true => Shape::Dropped,
            };
            return whole(self, shape);
        }
        if !Pair::in_order(&pairs) {
            whole(self, Shape::Reordered);
        }
        for pair in &pairs {
            let ours = pair.new.map(|side| side.1);
            let theirs = pair.old.map(|side| side.1);
            self.within(pair.step(), |search| match (ours, theirs) {
                (Some(_), Some(_)) => search.compare(ours, theirs),
                (Some(_), None) => search.note(Shape::Dropped, ours, None),
                (None, _) => search.note(Shape::MemberAdded, None, theirs),
            });
        }
    }

    fn not_held(&mut self, sent: Node<'a>, null: Option<Node<'a>>) {
        let is_entry = |search: &Self| search.profile.is_map_entry(&search.path);
        let has_entries = self.profile.is_map(&self.path) && sent.children().next().is_some();
        if sent.kind() == Kind::Object && (has_entries || !sent.is_zero()) {
            for field in sent.children().filter(|field| has_entries || !field.is_zero()) {
                self.within(Step::key(field.key()), |search| search.compare(Some(field), None));
            }
        } else if sent.is_zero() && !(sent.kind() == Kind::Object && is_entry(self)) {
            self.note(Shape::ZeroDropped, Some(sent), null);
        } else {
            self.note(Shape::Dropped, Some(sent), null);
        }
    }

    fn not_sent(&mut self, null: Option<Node<'a>>, held: Node<'a>) {
        let is_entry = self.profile.is_map_entry(&self.path);
        if self.profile.is_read_only(&self.path) {
            return;
        }
        let start = self.found.len();
        if held.kind() == Kind::Object {
            for field in held.children() {
                self.within(Step::key(field.key()), |search| search.compare(None, Some(field)));
            }
        }
        // A block that is sent as null is one difference, whatever Azure holds in it.
        let is_block =
            null.is_some() && self.found.len() > start && !self.profile.is_map(&self.path);
        if is_block {
            self.found.truncate(start);
        }
        let is_itself = is_block || is_entry || held.kind() != Kind::Object && !held.is_empty();
        if is_itself && self.found.len() == start {
            self.note(Shape::NotSent, null, Some(held));
        }
    }
}

/// How two unequal values, or lists of plain values, differ. `None` if redaction hides that.
fn of_values(sent: Node, held: Node) -> Option<Shape> {
    let are_lists = sent.kind() == Kind::Array && held.kind() == Kind::Array;
    Some(match likeness(sent, held) {
        _ if differ_only_in_redaction(sent, held) => return None,
        Likeness::Reordered => Shape::Reordered,
        Likeness::Unlike if are_lists => return of_unlike_lists(sent, held),
        _ if sent.is_empty() && held.is_empty() => return None,
        _ if sent.is_empty() => Shape::SentEmpty,
        _ if held.is_empty() && sent.is_zero() => Shape::ZeroDropped,
        _ if held.is_empty() => Shape::Dropped,
        Likeness::Exact => return None,
        Likeness::Respelt => Shape::Respelt,
        Likeness::Reworded => Shape::Reworded,
        Likeness::Unlike => Shape::Rewritten,
    })
}

fn of_unlike_lists(sent: Node, held: Node) -> Option<Shape> {
    let members =
        |list: Node| -> foldhash::HashSet<_> { list.children().map(member_key).collect() };
    let [hidden, also_hidden] =
        [sent, held].map(|it| it.children().map(Node::text).find(|it| has_marker(it)));
    let ours = members(sent);
    let theirs = members(held);
    Some(match () {
        () if hidden.zip(also_hidden).is_some_and(|(a, b)| !comparable(a, b)) => return None,
        () if ours.is_empty() => Shape::SentEmpty,
        () if ours.is_subset(&theirs) => Shape::MemberAdded,
        () if theirs.is_subset(&ours) => Shape::Dropped,
        () => Shape::Rewritten,
    })
}
