//! JSON documents, keyed paths, the structural diff and its RFC 6902 form.

mod diff;
mod doc;
mod fill;
mod index;
mod pair;
mod patch;
mod path;
mod path_set;
#[cfg(test)]
pub mod random;
mod scan;
#[cfg(test)]
pub mod work;
mod write;

pub use diff::{Change, Differ};
pub use doc::{Doc, Kind, Node};
pub use pair::{ArrayKeys, Pair, pair_members};
pub use patch::to_patch;
pub use path::{Path, Step};
pub use path_set::PathSet;
pub use scan::{Scan, Scanned};
