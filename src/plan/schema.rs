//! What azurerm's schema says, and a plan does not show.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::sources::block_of;
use crate::json::{Path, Step};

static FACTS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("../../config/facts/azurerm.tsv").lines().collect());

/// A plan shows a set as a list, but `ignore_changes` cannot reach into one, even if it has one member.
pub fn is_set(address: &str, path: &Path) -> bool {
    has("set", address, path)
}

/// Of an attribute in a nested block.
pub(super) fn is_read_only(address: &str, path: &Path) -> bool {
    has("read-only", address, path)
}

fn has(fact: &str, address: &str, path: &Path) -> bool {
    let (_, block) = block_of(address);
    let names: Vec<_> =
        block.split('.').take(1).chain(path.0.iter().filter_map(Step::as_key)).collect();
    FACTS.contains(&*format!("{}\t{fact}", names.join(".")))
}
