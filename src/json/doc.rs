//! An immutable JSON document, laid out flat, in which every subtree carries a hash.
//!
//! Successive ARM documents barely differ, and the analyser holds several for each resource. With
//! the hashes a diff skips whatever is equal, and the flat layout takes two allocations where a
//! `serde_json::Value` takes hundreds. The parsing itself is `serde_json`'s.

use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use foldhash::quality::RandomState;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};

/// The deepest nesting that a document may have.
pub const MAX_DEPTH: usize = 64;

/// Seeded at random, so that nobody can prepare two documents with one hash.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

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

/// Values in document order: a container is followed by everything inside it.
struct Tape {
    slots: Vec<Slot>,
    text: String,
}

#[derive(Clone, Copy)]
struct Slot {
    hash: u64,
    /// Where the key starts in the text. A scalar's own text follows its key.
    start: u32,
    key_len: u32,
    /// A scalar's length in bytes, or the number of slots inside a container.
    len: u32,
    kind: Kind,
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

    pub fn node(&self) -> Node<'_> {
        Node { tape: &self.tape, at: self.root }
    }

    /// The memory that this document keeps alive, in bytes.
    pub fn weight(&self) -> usize {
        self.tape.slots.len() * size_of::<Slot>() + self.tape.text.len()
    }
}

impl<'a> Node<'a> {
    fn slot(self) -> &'a Slot {
        &self.tape.slots[self.at]
    }

    pub fn kind(self) -> Kind {
        self.slot().kind
    }

    pub fn hash(self) -> u64 {
        self.slot().hash
    }

    /// Tells this node from every other in its document.
    pub fn position(self) -> usize {
        self.at
    }

    /// The key that this value stands under; empty for the root and for array members.
    pub fn key(self) -> &'a str {
        let slot = self.slot();
        &self.tape.text[slot.start as usize..][..slot.key_len as usize]
    }

    /// A scalar's text, without quotes; empty for a container.
    pub fn text(self) -> &'a str {
        let slot = self.slot();
        if self.is_container() {
            return "";
        }
        &self.tape.text[(slot.start + slot.key_len) as usize..][..slot.len as usize]
    }

    pub fn as_str(self) -> Option<&'a str> {
        (self.kind() == Kind::String).then(|| self.text())
    }

    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    fn inside(self) -> usize {
        if self.is_container() { self.slot().len as usize } else { 0 }
    }

    /// An object's values or an array's members, in order.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> + Clone {
        let (mut at, last) = (self.at + 1, self.at + self.inside());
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

    /// An object's value for `key`. ARM ignores the case of keys, so this does too, unless one
    /// matches exactly.
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        if self.kind() != Kind::Object {
            return None;
        }
        let mut found = None;
        for child in self.children().filter(|child| child.slot().key_len as usize == key.len()) {
            if child.key() == key {
                return Some(child);
            }
            found = found.or(child.key().eq_ignore_ascii_case(key).then_some(child));
        }
        found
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

impl<'de> Deserialize<'de> for Doc {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut tape = Tape { slots: Vec::with_capacity(256), text: String::with_capacity(6000) };
        Filler { tape: &mut tape, start: 0, depth: 0 }.deserialize(input)?;
        if u32::try_from(tape.text.len()).is_err() {
            return Err(de::Error::custom("document too large"));
        }
        // Copies have no spare capacity, and the roomy originals go back to the allocator.
        let tape = Tape { slots: tape.slots.clone(), text: tape.text.clone() };
        Ok(Self { tape: Arc::new(tape), root: 0 })
    }
}

/// Appends one value, whose key is the text from `start` on, and gives its hash.
struct Filler<'t> {
    tape: &'t mut Tape,
    start: usize,
    depth: usize,
}

impl Filler<'_> {
    fn push(&mut self, kind: Kind, hash: u64, write: impl FnOnce(&mut String)) -> u64 {
        let key_end = self.tape.text.len();
        write(&mut self.tape.text);
        self.tape.slots.push(Slot {
            hash,
            start: self.start as u32,
            key_len: (key_end - self.start) as u32,
            len: (self.tape.text.len() - key_end) as u32,
            kind,
        });
        hash
    }

    fn text(mut self, kind: Kind, text: &str) -> u64 {
        self.push(kind, HASHER.hash_one(text) ^ kind as u64, |out| out.push_str(text))
    }

    /// `identity` is the same for `1` and `1.0`: ARM answers one with the other.
    fn number(mut self, identity: (bool, i128), number: impl fmt::Debug) -> u64 {
        self.push(Kind::Number, HASHER.hash_one(identity), |out| _ = write!(out, "{number:?}"))
    }

    fn open<E: de::Error>(&mut self, kind: Kind) -> Result<usize, E> {
        if self.depth >= MAX_DEPTH {
            return Err(E::custom(format_args!("nested more than {MAX_DEPTH} deep")));
        }
        self.push(kind, 0, |_| ());
        Ok(self.tape.slots.len() - 1)
    }

    fn child(&mut self, start: usize) -> Filler<'_> {
        Filler { tape: self.tape, start, depth: self.depth + 1 }
    }

    fn close(self, at: usize, contents: u64) -> u64 {
        let len = (self.tape.slots.len() - at - 1) as u32;
        let slot = &mut self.tape.slots[at];
        (slot.len, slot.hash) = (len, HASHER.hash_one((slot.kind, contents)));
        slot.hash
    }
}

impl<'de> DeserializeSeed<'de> for Filler<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<u64, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Filler<'_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(self.text(Kind::Null, "null"))
    }

    fn visit_bool<E>(self, value: bool) -> Result<u64, E> {
        Ok(self.text(Kind::Bool, if value { "true" } else { "false" }))
    }

    fn visit_str<E>(self, value: &str) -> Result<u64, E> {
        Ok(self.text(Kind::String, value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<u64, E> {
        Ok(self.number((true, value.into()), value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<u64, E> {
        Ok(self.number((true, value.into()), value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<u64, E> {
        let whole = value.fract() == 0.0 && value.abs() < 1e30;
        Ok(self.number((whole, if whole { value as i128 } else { value.to_bits().into() }), value))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut members: A) -> Result<u64, A::Error> {
        let (at, mut contents) = (self.open(Kind::Array)?, 0);
        while let Some(hash) = members.next_element_seed(self.child(self.tape.text.len()))? {
            contents = HASHER.hash_one((contents, hash));
        }
        Ok(self.close(at, contents))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<u64, A::Error> {
        let (at, mut contents) = (self.open(Kind::Object)?, 0_u64);
        loop {
            let start = self.tape.text.len();
            let Some(key) = fields.next_key_seed(KeyFiller(&mut self.tape.text))? else {
                return Ok(self.close(at, contents));
            };
            let value = fields.next_value_seed(self.child(start))?;
            // A sum, so that the order of keys does not matter.
            contents = contents.wrapping_add(HASHER.hash_one((key, value)));
        }
    }
}

/// Appends an object's key, and gives its hash.
struct KeyFiller<'t>(&'t mut String);

impl<'de> DeserializeSeed<'de> for KeyFiller<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<u64, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyFiller<'_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<u64, E> {
        self.0.push_str(key);
        Ok(HASHER.hash_one(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
