//! A bounded table of what was seen last, which can be saved and gone on with by another process.

use std::num::NonZeroUsize;

use aws_lc_rs::digest::{SHA256, digest};
use lru::LruCache;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Keeps the latest `MOST` values, by hashes of their names.
pub struct Recent<T, const MOST: usize>(LruCache<u64, T>);

/// The same in every process and every release.
pub fn stable_hash(name: &str) -> u64 {
    let sum = digest(&SHA256, name.as_bytes());
    sum.as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

impl<T, const MOST: usize> Default for Recent<T, MOST> {
    fn default() -> Self {
        Self(LruCache::sparse(const { NonZeroUsize::new(MOST).expect("not zero") }))
    }
}

impl<T, const MOST: usize> Recent<T, MOST> {
    /// Gives the value that it replaces.
    pub fn put(&mut self, name: &str, value: T) -> Option<T> {
        self.0.put(stable_hash(name), value)
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.peek(&stable_hash(name))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Serialize, const MOST: usize> Serialize for Recent<T, MOST> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.0.iter().rev())
    }
}

impl<'de, T: Deserialize<'de>, const MOST: usize> Deserialize<'de> for Recent<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut recent = Self::default();
        for (hash, value) in Vec::deserialize(input)? {
            recent.0.put(hash, value);
        }
        Ok(recent)
    }
}
