//! The structural diff. Array members are paired by name, and old values are kept.

use super::pair::pair_fields;
use super::{ArrayKeys, Kind, Node, Pair, Path, Step, pair_members};

/// One difference. `None` is absence, which is distinct from `null` and from empty values.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    pub path: Path,
    pub old: Option<Node<'a>>,
    pub new: Option<Node<'a>>,
    /// The change is to the order of an array's members. Changes within them are listed apart.
    pub reordered: bool,
}

#[derive(Clone, Copy)]
pub struct Differ<'k> {
    pub keys: &'k ArrayKeys,
    /// Keys to pass over, wherever they stand.
    pub skip: fn(&str) -> bool,
}

impl<'k> Differ<'k> {
    pub fn new(keys: &'k ArrayKeys) -> Self {
        Self { keys, skip: |_| false }
    }

    /// The differences between two values that stand at `at`.
    pub fn diff<'a>(self, at: &Path, old: Node<'a>, new: Node<'a>) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        if old != new {
            self.compare(&mut at.clone(), Some(old), Some(new), &mut changes);
        }
        changes
    }

    fn compare<'a>(
        self,
        path: &mut Path,
        old: Option<Node<'a>>,
        new: Option<Node<'a>>,
        changes: &mut Vec<Change<'a>>,
    ) {
        let mut descend = |path: &mut Path, step, old, new| {
            path.0.push(step);
            self.compare(path, old, new, changes);
            path.0.pop();
        };
        let reordered = match old.zip(new).map(|(a, b)| (a.kind(), a, b.kind(), b)) {
            Some((Kind::Object, a, Kind::Object, b)) => {
                return pair_fields(a, b, |key, old, new| {
                    if old != new && !(self.skip)(key) {
                        descend(path, Step::key(key), old, new);
                    }
                });
            }
            Some((Kind::Array, a, Kind::Array, b)) if a.holds_objects() && b.holds_objects() => {
                let pairs = pair_members(a, b, self.keys);
                for pair in &pairs {
                    let old = pair.old.map(|side| side.1);
                    let new = pair.new.map(|side| side.1);
                    if old != new {
                        descend(path, pair.step(), old, new);
                    }
                }
                if Pair::in_order(&pairs) {
                    return;
                }
                true
            }
            // People read a list of plain values as one value.
            Some((Kind::Array, a, Kind::Array, b)) => a.unordered_hash() == b.unordered_hash(),
            _ => false,
        };
        changes.push(Change { path: path.clone(), old, new, reordered });
    }
}

impl Node<'_> {
    /// An array with nothing but objects in it.
    pub fn holds_objects(self) -> bool {
        self.kind() == Kind::Array && self.children().all(|member| member.kind() == Kind::Object)
    }

    /// The same for arrays that have the same members in any order.
    pub fn unordered_hash(self) -> u64 {
        match self.kind() {
            Kind::Array => self.children().fold(1, |sum, member| sum.wrapping_add(member.hash())),
            _ => self.hash(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use serde_json::{Value, json};

    use super::*;
    use crate::json::{Doc, random};

    fn changes(old: &Value, new: &Value) -> Vec<String> {
        let old = Doc::from_value(old).unwrap();
        let new = Doc::from_value(new).unwrap();
        let show = |change: &Change| match change.reordered {
            true => format!("{} order", change.path),
            false => format!("{} {:?} {:?}", change.path, change.old, change.new),
        };
        let keys = ArrayKeys::new();
        Differ::new(&keys).diff(&Path::default(), old.node(), new.node()).iter().map(show).collect()
    }

    #[test]
    fn members_are_paired_by_name_not_by_position() {
        let old = json!({"pools": [{"name": "a", "n": 1}, {"name": "b", "n": 1}]});
        let new = json!({"pools": [{"name": "b", "n": 2}, {"name": "a", "n": 1}]});
        assert_eq!(changes(&old, &new), ["pools[name=b].n Some(1) Some(2)", "pools order"]);
    }

    #[test]
    fn nameless_members_are_paired_by_likeness() {
        let old = json!([{"ip": "a", "allow": 1}, {"ip": "b", "allow": 2}]);
        assert_eq!(changes(&old, &json!([{"ip": "b", "allow": 2}])).len(), 1);
        let changed = changes(&old, &json!([{"ip": "b", "allow": 3}]));
        assert_eq!(changed[0], "[0].allow Some(2) Some(3)");
    }

    #[test]
    fn absent_null_and_empty_values_are_distinct() {
        let found = changes(&json!({"a": null, "b": [], "c": ""}), &json!({"b": {}, "c": null}));
        assert_eq!(found, ["a Some(null) None", "b Some([]) Some({})", "c Some(\"\") Some(null)"]);
    }

    #[test]
    fn a_diff_is_empty_only_for_equal_documents_and_its_paths_lead_to_its_values() {
        let keys = ArrayKeys::new();
        for seed in 0..3000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let a = random::value(rng, 4);
            let b = random::mutated(rng, &a);
            let old = Doc::from_value(&a).unwrap();
            let new = Doc::from_value(&b).unwrap();
            let found = Differ::new(&keys).diff(&Path::default(), old.node(), new.node());
            assert_eq!(found.is_empty(), a == b, "seed {seed}");
            for change in found.iter().filter(|change| change.new.is_some()) {
                let path: Path = change.path.to_string().parse().unwrap();
                assert_eq!(path.find(new.node()), change.new, "seed {seed}: {path}");
            }
        }
    }

    #[test]
    fn long_arrays_take_near_linear_time() {
        for key in ["name", "nameless"] {
            let fastest = |count: usize| {
                let members = |n| (0..count).map(move |i| json!({key: i.to_string(), "n": n}));
                let old = members(1).collect();
                let new = members(2).rev().collect();
                let time = |_| {
                    let start = Instant::now();
                    assert!(changes(&old, &new).len() >= count);
                    start.elapsed()
                };
                (0..5).map(time).min().unwrap()
            };
            // Quadratic work would take 400 times as long.
            assert!(fastest(10_000) < fastest(500) * 130, "members with a {key} field");
        }
    }
}
