//! Decides which part of one document stands for which part of another.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{Kind, Node, Step};

/// For arrays of a given name, the fields that identify a member. Others go by `name` or `id`.
pub type ArrayKeys = BTreeMap<String, Vec<String>>;

/// Beyond this many comparisons, nameless members are paired by position, not by likeness.
const MOST_COMPARISONS: usize = 1024;

/// An array member on either side or both, with its position there.
pub struct Pair<'a, 'k> {
    pub old: Option<(usize, Node<'a>)>,
    pub new: Option<(usize, Node<'a>)>,
    keys: Vec<&'k str>,
}

impl Pair<'_, '_> {
    pub fn step(&self) -> Step {
        match self.new.or(self.old) {
            Some((_, member)) if !self.keys.is_empty() => {
                let value = |key| member.get(key).map_or("", Node::text).to_owned();
                Step::Member(self.keys.iter().map(|&key| (key.to_owned(), value(key))).collect())
            }
            side => Step::Index(side.map_or(0, |(index, _)| index)),
        }
    }

    /// Whether the members that are on both sides stand in the same order.
    pub fn in_order(pairs: &[Self]) -> bool {
        pairs
            .iter()
            .filter(|pair| pair.new.is_some())
            .filter_map(|pair| Some(pair.old?.0))
            .is_sorted()
    }
}

/// Calls `visit` for each key of either object, with its value on each side.
pub(super) fn pair_fields<'a>(
    old: Node<'a>,
    new: Node<'a>,
    mut visit: impl FnMut(&'a str, Option<Node<'a>>, Option<Node<'a>>),
) {
    let mut olds = old.children().peekable();
    let mut news = new.children().peekable();
    while let (Some(&a), Some(&b)) = (olds.peek(), news.peek())
        && a.key() == b.key()
    {
        visit(a.key(), olds.next(), news.next());
    }
    let mut unpaired: HashMap<&str, Node> = news.clone().map(|node| (node.key(), node)).collect();
    for a in olds {
        visit(a.key(), Some(a), unpaired.remove(a.key()));
    }
    for b in news.filter(|b| unpaired.contains_key(b.key())) {
        visit(b.key(), None, Some(b));
    }
}

/// Pairs the members of two arrays, in linear time: the new ones in order, then the lost ones.
pub fn pair_members<'a, 'k>(
    old: Node<'a>,
    new: Node<'a>,
    keys: &'k ArrayKeys,
) -> Vec<Pair<'a, 'k>> {
    let (olds, news): (Vec<_>, Vec<_>) = (old.children().collect(), new.children().collect());
    let declared = keys.get(new.key()).map(|keys| keys.iter().map(String::as_str).collect());
    let keyed = declared
        .into_iter()
        .chain([vec!["name"], vec!["id"]])
        .find_map(|keys| Some((partners(names(&olds, &keys)?, &names(&news, &keys)?), keys)));
    let (partner, keys) = keyed.unwrap_or_else(|| (nameless_partners(&olds, &news), Vec::new()));

    let pair = |old: Option<usize>, new: Option<usize>| Pair {
        old: old.map(|at| (at, olds[at])),
        new: new.map(|at| (at, news[at])),
        keys: keys.clone(),
    };
    let kept = partner.iter().enumerate().map(|(new, old)| pair(*old, Some(new)));
    kept.chain(unclaimed(olds.len(), &partner).into_iter().map(|old| pair(Some(old), None)))
        .collect()
}

/// Each member's identity, or `None` if one lacks it or two share it.
fn names(members: &[Node], keys: &[&str]) -> Option<Vec<String>> {
    let name = |member: &Node| {
        keys.iter().try_fold(String::new(), |name, key| {
            let value =
                member.get(key).filter(|value| !value.is_empty() && !value.is_container())?;
            Some(name + &value.text().to_ascii_lowercase() + "\0")
        })
    };
    let names: Vec<String> = members.iter().map(name).collect::<Option<_>>()?;
    (names.len() < 2 || names.iter().collect::<HashSet<_>>().len() == names.len()).then_some(names)
}

/// For each new member, the position of an old one with the same identity.
fn partners<T: std::hash::Hash + Eq>(olds: Vec<T>, news: &[T]) -> Vec<Option<usize>> {
    if olds == news {
        return (0..news.len()).map(Some).collect();
    }
    let mut positions: HashMap<T, VecDeque<usize>> = HashMap::with_capacity(olds.len());
    for (at, identity) in olds.into_iter().enumerate() {
        positions.entry(identity).or_default().push_back(at);
    }
    news.iter().map(|identity| positions.get_mut(identity)?.pop_front()).collect()
}

/// Equal members pair first, then those most alike, then the rest in order.
fn nameless_partners(olds: &[Node], news: &[Node]) -> Vec<Option<usize>> {
    let hashes = |members: &[Node]| members.iter().map(|member| member.hash()).collect::<Vec<_>>();
    let mut partner = partners(hashes(olds), &hashes(news));
    let spare = unclaimed(olds.len(), &partner);
    let single: Vec<usize> = (0..news.len()).filter(|&new| partner[new].is_none()).collect();

    let mut candidates: Vec<(usize, usize)> = if spare.len() * single.len() <= MOST_COMPARISONS {
        let mut all: Vec<_> =
            single.iter().flat_map(|&n| spare.iter().map(move |&o| (o, n))).collect();
        all.sort_by_cached_key(|&(old, new)| std::cmp::Reverse(likeness(olds[old], news[new])));
        all
    } else {
        spare.into_iter().zip(single).collect()
    };
    let mut taken = vec![false; olds.len()];
    for (old, new) in candidates.drain(..) {
        if !taken[old] && partner[new].is_none() {
            taken[old] = true;
            partner[new] = Some(old);
        }
    }
    partner
}

fn likeness(old: Node, new: Node) -> usize {
    let mut equal = 0;
    if old.kind() == Kind::Object && new.kind() == Kind::Object {
        pair_fields(old, new, |_, a, b| equal += usize::from(a == b));
    }
    equal
}

fn unclaimed(count: usize, partner: &[Option<usize>]) -> Vec<usize> {
    let mut claimed = vec![false; count];
    for &old in partner.iter().flatten() {
        claimed[old] = true;
    }
    (0..count).filter(|&old| !claimed[old]).collect()
}
