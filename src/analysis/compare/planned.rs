//! Translates between a plan and the wire, which have switches, lists and ids in forms of their own.

use std::cell::LazyCell;

use foldhash::HashSet;
use serde_json::Value;

use super::value::Likeness::{self, Exact, Reordered, Reworded, Unlike};
use super::value::{of_texts, plain};
use crate::json::{Kind, Node};
use crate::record::{is_unset, is_zero};

/// Each text in a document: its values, and the ids that it uses as keys.
pub(in crate::analysis) fn texts(node: Node<'_>) -> impl Iterator<Item = &str> {
    let ids = node.descendants().map(Node::key).filter(|key| key.starts_with('/'));
    node.descendants().map(Node::text).chain(ids)
}

pub(in crate::analysis) fn as_switch(text: &str) -> Option<bool> {
    let is = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_on = is(["true", "enabled", "on"]);
    (is_on || is(["false", "disabled", "off"])).then_some(is_on)
}

fn position(node: Node) -> Option<bool> {
    as_switch(node.get("enabled").unwrap_or(node).text())
}

/// How like a value of a plan is one on the wire. With `is_inverted`, a switch in the plan is on where the one on the wire is off.
pub(in crate::analysis) fn on_the_wire(
    value: &Value,
    node: Option<Node>,
    is_inverted: bool,
) -> Likeness {
    let given = |holds: bool, likeness| if holds { likeness } else { Unlike };
    let node = node.filter(|node| node.kind() != Kind::Null);
    match (value, node) {
        (Value::Bool(_) | Value::Null, _) if is_inverted => {
            on_the_wire(&(value != true).into(), node, false)
        }
        (_, None) if is_unset(value) => Exact,
        (Value::Bool(_) | Value::Number(_), None) => given(is_zero(value), Reworded),
        (_, None) => Unlike,
        (_, Some(node)) if is_unset(value) && node.is_empty() => Exact,
        (Value::Bool(on), Some(node)) => given(position(node) == Some(*on), Exact),
        (Value::Number(number), Some(node)) => {
            given(node.text().parse().ok() == number.as_f64(), Exact)
        }
        (_, Some(node)) if is_zero(value) => {
            given(node.is_zero() || position(node) == Some(false), Reworded)
        }
        (Value::String(text), Some(node)) => match unwrapped(node) {
            node if node.kind() == Kind::Array => of_lists(std::slice::from_ref(value), node),
            node => of_texts(node.key(), text, node.text()),
        },
        (Value::Array(members), Some(node)) => of_lists(members, unwrapped(node)),
        (_, Some(node)) => given(node.is_container() && Contents::of([node]).has(value), Reworded),
    }
}

/// ARM wraps many a value in an object of its own, as in `{"id": …}`.
fn unwrapped(node: Node) -> Node {
    let mut fields = node.children().filter(|_| node.kind() == Kind::Object);
    match (fields.next(), fields.next()) {
        (Some(only), None) if !only.key().starts_with('/') => unwrapped(only),
        _ => node,
    }
}

fn of_lists(ours: &[Value], theirs: Node) -> Likeness {
    let theirs: Vec<_> =
        if theirs.is_container() { theirs.children().collect() } else { vec![theirs] };
    let member = |ours: &Value, theirs: Node| match ours.as_str() {
        Some(text) => texts(theirs).map(|it| of_texts("", text, it)).max().unwrap_or(Unlike),
        None if ours.is_object() && on_the_wire(ours, Some(theirs), false) > Unlike => Exact,
        None => on_the_wire(ours, Some(theirs), false),
    };
    if ours.len() != theirs.len() {
        return Unlike;
    }
    let in_order = ours.iter().zip(&theirs).map(|(a, b)| member(a, *b)).min().unwrap_or(Exact);
    let contents = LazyCell::new(|| Contents::of(theirs.iter().copied()));
    let is_somewhere = |ours: &Value| match ours.as_str() {
        Some(text) => contents.texts.contains(&plain(text)),
        None => theirs.iter().any(|theirs| member(ours, *theirs) > Unlike),
    };
    if in_order == Unlike && ours.iter().all(is_somewhere) { Reordered } else { in_order }
}

/// The texts, made plain, and the numbers in some part of a document.
struct Contents {
    texts: HashSet<String>,
    numbers: HashSet<u64>,
}

impl Contents {
    fn of<'a>(nodes: impl IntoIterator<Item = Node<'a>>) -> Self {
        let all: Vec<_> = nodes.into_iter().flat_map(texts).collect();
        let numbers = all.iter().filter_map(|text| text.parse().ok()).map(f64::to_bits).collect();
        Self { texts: all.into_iter().map(plain).collect(), numbers }
    }

    /// Whether every text and number of a block is somewhere in it.
    fn has(&self, value: &Value) -> bool {
        match value {
            Value::Array(members) => members.iter().all(|it| self.has(it)),
            Value::Object(fields) => fields.values().all(|it| self.has(it)),
            Value::String(text) if !text.is_empty() => self.texts.contains(&plain(text)),
            Value::Number(number) if !is_zero(value) => {
                number.as_f64().is_some_and(|number| self.numbers.contains(&number.to_bits()))
            }
            _ => true,
        }
    }
}
