//! Fills a [`Doc`] from what a deserializer reads, hashing as it goes.

use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::RandomState;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::doc::{Doc, Kind, Slot, Tape};

/// The deepest nesting that a document may have.
pub const MAX_DEPTH: usize = 64;

/// Seeded at random, so that nobody can prepare two documents with one hash.
pub(super) static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

impl<'de> Deserialize<'de> for Doc {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut tape = Tape::new(Vec::with_capacity(256), String::with_capacity(6000));
        Filler { tape: &mut tape, start: 0, depth: 0 }.deserialize(input)?;
        tape.slots.push(Slot::new(Kind::Null, 0, tape.text.len(), 0));
        if tape.text.len().max(tape.slots.len()) >= Slot::LIMIT {
            return Err(de::Error::custom("document too large"));
        }
        // Copies have no spare capacity, and the roomy originals go back to the allocator.
        Ok(Self::from_tape(Tape::new(tape.slots.clone(), tape.text.clone())))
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
        self.tape.slots.push(Slot::new(kind, hash, self.start, self.tape.text.len() - self.start));
        write(&mut self.tape.text);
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

    fn close(self, at: usize, kind: Kind, contents: u64) -> u64 {
        let hash = HASHER.hash_one((kind, contents));
        let inside = self.tape.slots.len() - at - 1;
        self.tape.slots[at] = Slot::new(kind, hash, self.start, inside);
        hash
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
        let at = self.open(Kind::Array)?;
        let mut contents = 0;
        while let Some(hash) = members.next_element_seed(self.child(self.tape.text.len()))? {
            contents = HASHER.hash_one((contents, hash));
        }
        Ok(self.close(at, Kind::Array, contents))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<u64, A::Error> {
        let at = self.open(Kind::Object)?;
        let mut contents = 0_u64;
        loop {
            let start = self.tape.text.len();
            let Some(key) = fields.next_key_seed(KeyFiller(&mut self.tape.text))? else {
                return Ok(self.close(at, Kind::Object, contents));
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
