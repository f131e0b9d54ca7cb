//! The one comparison of what was sent with what Azure holds. It says where and how they differ,
//! and nothing of how much that matters.

use super::changes::{differ_only_in_redaction, is_time};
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

/// The differences between two documents that stand at `scope`, in the order of their paths.
pub(in crate::analysis) fn between<'a>(
    profile: &Profile,
    scope: &Path,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
) -> Vec<Difference<'a>> {
    let mut search = Search { profile, path: scope.clone(), block: None, found: Vec::new() };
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
        let (path, block) = (self.path.clone(), self.block);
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
                    let key = self.path.last_key().unwrap_or_default();
                    if let Some(shape) = of_values(key, ours, theirs) {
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
        let (ours, theirs) = (sent.children().count(), held.children().count());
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
            let (ours, theirs) = (pair.new.map(|side| side.1), pair.old.map(|side| side.1));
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
        let is_itself = is_entry || held.kind() != Kind::Object && !held.is_empty();
        if is_itself && self.found.len() == start {
            self.note(Shape::NotSent, null, Some(held));
        }
    }
}

/// How two unequal values, or lists of plain values, differ. `None` if redaction hides that.
fn of_values(key: &str, sent: Node, held: Node) -> Option<Shape> {
    if differ_only_in_redaction(sent, held) {
        return None;
    }
    if sent.kind() == Kind::Array && held.kind() == Kind::Array {
        return of_lists(key, sent, held);
    }
    let (ours, theirs) = (sent.text(), held.text());
    Some(match () {
        () if sent.is_empty() && held.is_empty() => return None,
        () if sent.is_empty() => Shape::SentEmpty,
        () if held.is_empty() && sent.is_zero() => Shape::ZeroDropped,
        () if held.is_empty() => Shape::Dropped,
        () if sent.is_container() || held.is_container() => Shape::Rewritten,
        () if sent.kind() == held.kind() && ours.eq_ignore_ascii_case(theirs) => Shape::Respelt,
        () if means_the_same(key, sent, held) => Shape::Reworded,
        () => Shape::Rewritten,
    })
}

fn of_lists(key: &str, sent: Node, held: Node) -> Option<Shape> {
    let texts = |list: Node| -> foldhash::HashSet<String> {
        let text = |each: Node| match each.is_container() {
            true => each.hash().to_string(),
            false => each.text().to_lowercase(),
        };
        list.children().map(text).collect()
    };
    let hidden = |list: Node<'_>| {
        list.children().map(Node::text).find(|text| has_marker(text)).map(str::to_owned)
    };
    let (ours, theirs) = (texts(sent), texts(held));
    Some(match () {
        () if sent.unordered_hash() == held.unordered_hash() => Shape::Reordered,
        () if hidden(sent).zip(hidden(held)).is_some_and(|(a, b)| !comparable(&a, &b)) => {
            return None;
        }
        () if ours.is_empty() => Shape::SentEmpty,
        () if ours == theirs => Shape::Respelt,
        () if ours.is_subset(&theirs) => Shape::MemberAdded,
        () if theirs.is_subset(&ours) => Shape::Dropped,
        () if ours.len() == theirs.len()
            && sent
                .children()
                .zip(held.children())
                .all(|(a, b)| a == b || means_the_same(key, a, b)) =>
        {
            Shape::Reworded
        }
        () => Shape::Rewritten,
    })
}

/// The ways in which Azure is known to restate a value without changing what it says.
fn means_the_same(key: &str, sent: Node, held: Node) -> bool {
    let bare = |node: Node| {
        let text: String = node.text().split_whitespace().collect();
        text.trim_matches('/').to_lowercase()
    };
    let (ours, theirs) = (bare(sent), bare(held));
    // `1.5` is another amount than `1`, unless the field is a version.
    let is_version =
        key.to_ascii_lowercase().contains("version") || theirs.matches('.').count() > 1;
    // A version gets its further numbers, an address its mask, and a host its final dot.
    let is_completed = theirs.strip_prefix(&ours).is_some_and(|rest| {
        let is_numbered = ours.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        is_version && is_numbered && rest.starts_with('.') || ["/32", "."].contains(&rest)
    });
    let is_same_amount = !is_version && amount(&ours).is_some_and(|it| Some(it) == amount(&theirs));
    let json = |node: Node| {
        let value = serde_json::from_str::<serde_json::Value>(node.text()).ok();
        value.filter(|it| !(is_version && it.is_number()))
    };
    let duration = |node: Node| {
        let span =
            node.text().parse::<jiff::Span>().ok().filter(|_| node.text().starts_with('P'))?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()
    };
    let second = |node: Node| Some(node.text().parse::<jiff::Timestamp>().ok()?.as_second());
    let is_same_time = || second(sent).zip(second(held)).is_none_or(|(a, b)| a == b);

    !(sent.is_container() || held.is_container())
        && (ours == theirs
            || is_completed
            || is_same_amount
            || is_short_for(&ours, &theirs)
            || is_short_for(&theirs, &ours)
            || is_time(sent) && is_time(held) && is_same_time()
            || duration(sent).is_some() && duration(sent) == duration(held)
            || json(sent).is_some() && json(sent) == json(held))
}

/// A decimal number, without the zeros that end its fraction.
fn amount(text: &str) -> Option<(&str, &str)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    text.parse::<f64>().is_ok().then(|| (whole, fraction.trim_end_matches('0')))
}

/// Whether `long` is a full id or URL for `short`, which is a name or a relative one.
fn is_short_for(short: &str, long: &str) -> bool {
    let mut segments = long.rsplit('/').peekable();
    long.contains("subscriptions/")
        && segments.peek().copied() == short.rsplit('/').next()
        && short.rsplit('/').all(|wanted| segments.any(|segment| segment == wanted))
}
