//! An immutable JSON document, laid out flat, in which every subtree carries a hash.
//!
//! Successive ARM documents barely differ, and the analyser holds several for each resource. With
//! the hashes a diff skips whatever is equal, and the flat layout takes two allocations where a
//! `serde_json::Value` takes hundreds. The parsing itself is `serde_json`'s.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize, Serializer, de};
use serde_json::{Number, Value};

use super::index::Index;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A document, or a part of one. Cloning shares it.
#[derive(Clone)]
pub struct Doc {
    tape: Arc<Tape>,
    root: usize,
}

/// A value inside a [`Doc`]. Two nodes are equal if they are the same JSON, key order aside.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    tape: &'a Arc<Tape>,
    at: usize,
}

/// Values in document order: a container is followed by everything inside it. A value's text is its
/// key and then, for a scalar, the scalar; it ends where the next value's starts.
pub(super) struct Tape {
    /// With one more at the end, to end the last value's text.
    pub slots: Vec<Slot>,
    pub text: String,
    index: OnceLock<Index>,
}

impl Tape {
    pub fn new(slots: Vec<Slot>, text: String) -> Self {
        Self { slots, text, index: OnceLock::new() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub hash: u64,
    start: u32,
    /// The kind in the low three bits. Above them, the length of a scalar's key, or the number of
    /// slots inside a container.
    packed: u32,
}

impl Slot {
    /// Texts and counts must be shorter than this.
    pub const LIMIT: usize = 1 << 29;

    pub fn new(kind: Kind, hash: u64, start: usize, length: usize) -> Self {
        Self { hash, start: start as u32, packed: (length as u32) << 3 | kind as u32 }
    }

    #[inline]
    fn kind(self) -> Kind {
        match self.packed & 7 {
            0 => Kind::Null,
            1 => Kind::Bool,
            2 => Kind::Number,
            3 => Kind::String,
            4 => Kind::Array,
            _ => Kind::Object,
        }
    }

    #[inline]
    fn length(self) -> usize {
        (self.packed >> 3) as usize
    }
}

impl Doc {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        // One check of the whole is quicker than serde_json's check of each string.
        serde_json::from_str(std::str::from_utf8(bytes).map_err(de::Error::custom)?)
    }

    /// `None` if the value is nested too deeply.
    pub fn from_value(value: &Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }

    pub(super) fn from_tape(tape: Tape) -> Self {
        Self { tape: Arc::new(tape), root: 0 }
    }

    pub fn node(&self) -> Node<'_> {
        Node { tape: &self.tape, at: self.root }
    }

    /// The memory that this document keeps alive, in bytes.
    pub fn weight(&self) -> usize {
        self.tape.slots.len() * size_of::<Slot>() + self.tape.text.len()
    }

    /// A number that all parts of one document share, and its weight with any index that it has got.
    pub fn footprint(&self) -> (usize, usize) {
        let index = self.tape.index.get().map_or(0, Index::weight);
        (Arc::as_ptr(&self.tape).addr(), size_of::<Tape>() + self.weight() + index)
    }
}

impl<'a> Node<'a> {
    #[inline]
    fn slot(self) -> &'a Slot {
        #[cfg(test)]
        super::work::step();
        &self.tape.slots[self.at]
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.slot().kind()
    }

    #[inline]
    pub fn hash(self) -> u64 {
        self.slot().hash
    }

    /// Tells this node from every other in its document.
    pub fn position(self) -> usize {
        self.at
    }

    pub(super) fn at_position(self, at: usize) -> Self {
        Self { at, ..self }
    }

    /// That of the whole document.
    pub(super) fn index(self) -> &'a OnceLock<Index> {
        &self.tape.index
    }

    /// Where the key starts, where it ends, and where the scalar after it ends.
    #[inline]
    fn bounds(self) -> (usize, usize, usize) {
        let start = self.slot().start as usize;
        let end = self.tape.slots[self.at + 1].start as usize;
        (start, if self.is_container() { end } else { start + self.slot().length() }, end)
    }

    /// The key that this value stands under; empty for the root and for array members.
    #[inline]
    pub fn key(self) -> &'a str {
        let (start, end, _) = self.bounds();
        &self.tape.text[start..end]
    }

    #[inline]
    pub(super) fn key_length(self) -> usize {
        let (start, end, _) = self.bounds();
        end - start
    }

    /// A scalar's text, without quotes; empty for a container.
    #[inline]
    pub fn text(self) -> &'a str {
        let (_, start, end) = self.bounds();
        &self.tape.text[start..end]
    }

    /// Every key and scalar of the whole document.
    pub(super) fn all_text(self) -> &'a str {
        &self.tape.text
    }

    pub fn as_str(self) -> Option<&'a str> {
        (self.kind() == Kind::String).then(|| self.text())
    }

    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    /// How many values it holds, at any depth.
    #[inline]
    pub(super) fn inside(self) -> usize {
        if self.is_container() { self.slot().length() } else { 0 }
    }

    /// An object's values or an array's members, in order.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let mut at = self.at + 1;
        let last = self.at + self.inside();
        std::iter::from_fn(move || {
            let child = (at <= last).then_some(Node { at, ..self })?;
            at += child.inside() + 1;
            Some(child)
        })
    }

    /// This node and everything inside it, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.at..=self.at + self.inside()).map(move |at| Node { at, ..self })
    }

    pub fn get_str(self, key: &str) -> Option<&'a str> {
        self.get(key)?.as_str()
    }

    /// `null`, `""`, or a container with nothing but such values in it.
    pub fn is_empty(self) -> bool {
        self.descendants().all(|node| node.kind() == Kind::Null || node.text().is_empty())
    }

    /// Empty, `false` or zero throughout: what a Go client sends for a field that nobody set.
    pub fn is_zero(self) -> bool {
        self.descendants().all(|node| {
            node.kind() == Kind::Null || matches!(node.text(), "" | "false" | "0" | "0.0")
        })
    }

    pub fn to_doc(self) -> Doc {
        Doc { tape: Arc::clone(self.tape), root: self.at }
    }

    pub fn to_value(self) -> Value {
        self.to_value_with(&mut |_| None)
    }

    /// A copy in which `replace` may swap any node for another value.
    pub fn to_value_with(self, replace: &mut impl FnMut(Node<'a>) -> Option<Value>) -> Value {
        replace(self).unwrap_or_else(|| match self.kind() {
            Kind::Null => Value::Null,
            Kind::Bool => Value::Bool(self.text() == "true"),
            Kind::Number => self.text().parse().map_or(Value::Null, Value::Number),
            Kind::String => self.text().into(),
            Kind::Array => self.children().map(|child| child.to_value_with(replace)).collect(),
            Kind::Object => {
                self.children().map(|child| (child.key(), child.to_value_with(replace))).collect()
            }
        })
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

impl PartialEq for Doc {
    fn eq(&self, other: &Self) -> bool {
        self.node() == other.node()
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_value())
    }
}

impl fmt::Debug for Doc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node().fmt(f)
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.kind() {
            Kind::Null => out.serialize_unit(),
            Kind::Bool => out.serialize_bool(self.text() == "true"),
            Kind::Number => self.text().parse::<Number>().ok().serialize(out),
            Kind::String => out.serialize_str(self.text()),
            Kind::Array => out.collect_seq(self.children()),
            Kind::Object => out.collect_map(self.children().map(|child| (child.key(), child))),
        }
    }
}

impl Serialize for Doc {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.node().serialize(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::fill::MAX_DEPTH;
    use crate::json::random;

    fn doc(text: &str) -> Doc {
        Doc::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn any_document_is_written_back_as_it_was_read() {
        for seed in 0..500 {
            let text = random::value(&mut fastrand::Rng::with_seed(seed), 4).to_string();
            assert_eq!(serde_json::to_string(&doc(&text)).unwrap(), text, "seed {seed}");
        }
    }

    #[test]
    fn equality_ignores_key_order_and_the_spelling_of_numbers_and_nothing_else() {
        assert_eq!(doc(r#"{"a":-1,"b":2}"#), doc(r#"{"b":2,"a":-1.0}"#));
        let distinct = ["null", "[]", "{}", r#""""#, r#""null""#, "0", r#""0""#, "[1,2]", "[2,1]"];
        for (i, a) in distinct.iter().enumerate() {
            for b in &distinct[..i] {
                assert_ne!(doc(a), doc(b));
            }
        }
        assert_ne!(doc(r#"{"a":1,"b":2}"#), doc(r#"{"a":2,"b":1}"#));
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Doc::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(Doc::parse(nested(MAX_DEPTH + 1).as_bytes()).is_err());
    }
}
