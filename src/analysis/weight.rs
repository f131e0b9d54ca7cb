//! Weighs what the analysis keeps. A limit on a count bounds nothing when one value may have 4 MB.
//!
//! No crate's derive can do this: get-size2, deepsize, size-of and mem_dbg cannot measure a
//! `serde_json::Value`, and only they could add that.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use crate::json::{Doc, Path, Step};
use crate::record::Attribute;

/// What the allocator takes for itself and for rounding, on average.
const PER_ALLOCATION: usize = 16;
/// No report shows more of a value than this, so a shorter one is never cut.
const LONGEST_UNCUT: usize = 1024;
/// Enough of a value's start to know it by.
const KEPT_CHARACTERS: usize = 200;

/// Whatever holds documents, values or paths.
pub trait Weigh {
    /// Puts on the scale what this keeps alive beyond its own size.
    fn weigh(&self, scale: &mut Scale);

    /// Roughly that many bytes.
    fn weight(&self) -> usize {
        let mut scale = Scale::default();
        self.weigh(&mut scale);
        // Many hold the same document, or a part of it.
        scale.documents.sort_unstable();
        scale.documents.dedup();
        scale.bytes + scale.documents.iter().map(|(_, bytes)| bytes).sum::<usize>()
    }
}

#[derive(Default)]
pub struct Scale {
    bytes: usize,
    documents: Vec<(usize, usize)>,
}

impl Scale {
    pub fn add(&mut self, part: &(impl Weigh + ?Sized)) -> &mut Self {
        part.weigh(self);
        self
    }

    pub fn allocation(&mut self, bytes: usize) -> &mut Self {
        self.bytes += if bytes == 0 { 0 } else { bytes + PER_ALLOCATION };
        self
    }

    pub fn all<'a, T: Weigh + 'a>(&mut self, parts: impl IntoIterator<Item = &'a T>) -> &mut Self {
        let count = parts.into_iter().map(|part| part.weigh(self)).count();
        self.allocation(count * size_of::<T>())
    }
}

/// Puts in the place of a long value a text that says so. Gives whether it did.
pub fn abridge(value: &mut Value) -> bool {
    let text = value.to_string();
    let is_long = text.len() > LONGEST_UNCUT;
    if is_long {
        let start: String = value.as_str().unwrap_or(&text).chars().take(KEPT_CHARACTERS).collect();
        *value = format!("(cut from {} bytes) {start}…", text.len()).into();
    }
    is_long
}

impl Weigh for Doc {
    fn weigh(&self, scale: &mut Scale) {
        scale.documents.push(self.footprint());
    }
}

impl Weigh for String {
    fn weigh(&self, scale: &mut Scale) {
        scale.allocation(self.capacity());
    }
}

impl Weigh for Value {
    fn weigh(&self, scale: &mut Scale) {
        match self {
            Self::String(text) => text.weigh(scale),
            Self::Array(members) => members.weigh(scale),
            Self::Object(fields) => {
                // A map grows by doubling, and has a hash and a place in its table for each entry.
                let spare = (fields.len() + 1).max(4).next_power_of_two() - fields.len();
                let entries = spare * size_of::<(String, Self)>() + 32 * fields.len();
                scale.all(fields.keys()).all(fields.values()).allocation(entries);
            }
            Self::Null | Self::Bool(_) | Self::Number(_) => {}
        }
    }
}

impl Weigh for Step {
    fn weigh(&self, scale: &mut Scale) {
        match self {
            Self::Key(key) => key.weigh(scale),
            Self::Member(keys) => keys.weigh(scale),
            Self::Index(_) | Self::Any => {}
        }
    }
}

impl Weigh for Path {
    fn weigh(&self, scale: &mut Scale) {
        self.0.weigh(scale);
    }
}

impl Weigh for Attribute {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.path).add(&self.before).add(&self.after);
    }
}

impl<T: Weigh> Weigh for Option<T> {
    fn weigh(&self, scale: &mut Scale) {
        if let Some(part) = self {
            part.weigh(scale);
        }
    }
}

impl<A: Weigh, B: Weigh> Weigh for (A, B) {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.0).add(&self.1);
    }
}

impl<T: Weigh> Weigh for Vec<T> {
    fn weigh(&self, scale: &mut Scale) {
        scale.all(self).allocation((self.capacity() - self.len()) * size_of::<T>());
    }
}

impl<T: Weigh> Weigh for VecDeque<T> {
    fn weigh(&self, scale: &mut Scale) {
        scale.all(self);
    }
}

impl<T: Weigh + ?Sized> Weigh for Box<T> {
    fn weigh(&self, scale: &mut Scale) {
        scale.allocation(size_of_val(&**self)).add(&**self);
    }
}

impl<T: Weigh> Weigh for Arc<T> {
    fn weigh(&self, scale: &mut Scale) {
        scale.allocation(size_of::<T>()).add(&**self);
    }
}
