//! The difference between two documents as an RFC 6902 patch.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};

use super::pair::pair_fields;
use super::{ArrayKeys, Kind, Node, Pair, pair_members};

/// A patch that turns `old` into `new`, with array members paired as in the structural diff.
pub fn to_patch(old: Node, new: Node, keys: &ArrayKeys) -> Patch {
    let mut operations = Vec::new();
    extend(&mut operations, PointerBuf::new(), Some(old), Some(new), keys);
    Patch(operations)
}

fn extend(
    operations: &mut Vec<PatchOperation>,
    path: PointerBuf,
    old: Option<Node>,
    new: Option<Node>,
    keys: &ArrayKeys,
) {
    let (old, new) = match (old, new) {
        _ if old == new => return,
        (_, None) => return operations.push(PatchOperation::Remove(RemoveOperation { path })),
        (None, Some(new)) => {
            let value = new.to_value();
            return operations.push(PatchOperation::Add(AddOperation { path, value }));
        }
        (Some(old), Some(new)) => (old, new),
    };
    if old.kind() == Kind::Object && new.kind() == Kind::Object {
        return pair_fields(old, new, |key, old, new| {
            extend(operations, path.with_trailing_token(key), old, new, keys);
        });
    }
    if old.holds_objects() && new.holds_objects() {
        let pairs = pair_members(old, new, keys);
        if Pair::in_order(&pairs) {
            // Removals go first, from the end, so that every index is right when it is used.
            let (kept, lost) = pairs.split_at(new.children().count());
            for pair in lost.iter().rev().chain(kept) {
                let at = path.with_trailing_token(pair.new.or(pair.old).map_or(0, |side| side.0));
                extend(operations, at, pair.old.map(|s| s.1), pair.new.map(|s| s.1), keys);
            }
            return;
        }
    }
    operations.push(PatchOperation::Replace(ReplaceOperation { path, value: new.to_value() }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Doc, random};

    #[test]
    fn applying_the_patch_to_the_old_document_gives_the_new_one() {
        for seed in 0..5000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut a = random::value(rng, 4);
            let b = random::mutated(rng, &a);
            let old = Doc::from_value(&a).unwrap();
            let new = Doc::from_value(&b).unwrap();
            json_patch::patch(&mut a, &to_patch(old.node(), new.node(), &ArrayKeys::new()))
                .unwrap();
            assert_eq!(a, b, "seed {seed}");
        }
    }
}
