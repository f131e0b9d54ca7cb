//! The generated table of facts about every ARM type (see `config/facts/README.md`).

use std::sync::LazyLock;

use crate::json::Path;

pub(super) const TABLE: &str = include_str!("../../config/facts/types.tsv");

/// Each type with the rest of its line, which is parsed only if the type is met.
static ROWS: LazyLock<Vec<(&str, &str)>> =
    LazyLock::new(|| TABLE.lines().map(|row| row.split_once('\t').unwrap_or((row, ""))).collect());

pub(super) struct Facts {
    pub read_only: Vec<Path>,
    pub write_only: Vec<Path>,
    pub secret: Vec<Path>,
    pub maps: Vec<Path>,
}

pub(super) fn count() -> usize {
    ROWS.len()
}

/// The row of a type, which must be in lower case.
pub(super) fn row_of(resource_type: &str) -> Option<usize> {
    ROWS.binary_search_by_key(&resource_type, |(name, _)| name).ok()
}

pub(super) fn in_row(row: usize) -> Facts {
    let mut columns = ROWS[row].1.split('\t');
    let [read_only, write_only, secret, maps] = std::array::from_fn(|_| {
        let paths = columns.next().unwrap_or_default().split_whitespace();
        paths.filter_map(|path| path.parse().ok()).collect()
    });
    Facts { read_only, write_only, secret, maps }
}

/// Every secret field, with its type.
pub(super) fn secrets() -> impl Iterator<Item = (&'static str, Path)> {
    ROWS.iter().flat_map(|(name, columns)| {
        let paths = columns.split('\t').nth(2).unwrap_or_default().split_whitespace();
        paths.filter_map(|path| Some((*name, path.parse().ok()?)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_can_be_found_and_every_path_in_it_is_read() {
        for (row, (name, paths)) in ROWS.iter().enumerate() {
            assert_eq!(row_of(name), Some(row));
            let Facts { read_only, write_only, secret, maps } = in_row(row);
            let read = [read_only, write_only, secret, maps].concat();
            assert_eq!(read.len(), paths.split_whitespace().count(), "{name}");
        }
    }
}
