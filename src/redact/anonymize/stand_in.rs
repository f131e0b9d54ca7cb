//! Makes up stand-ins that have the shape and the sort order of the names that they replace.

use std::collections::{BTreeMap, BTreeSet};

use ring::rand::{SecureRandom, SystemRandom};

const DIGITS: &str = "0123456789";
pub(super) const HEX: [&str; 2] = [DIGITS, "abcdef"];
pub(super) const WORDS: [&str; 2] = [DIGITS, "abcdefghijklmnopqrstuvwxyz"];

/// A stand-in for each of these lower-case names. A character is swapped within its class.
pub(super) fn for_texts(names: &BTreeSet<String>, classes: [&str; 2]) -> BTreeMap<String, String> {
    let spelt: Vec<Vec<char>> = names.iter().map(|name| name.chars().collect()).collect();
    let mut classes = classes.map(|class| class.chars().collect::<Vec<_>>()).to_vec();
    classes.push(('à'..='ö').chain('ø'..='ÿ').collect());
    let class_of = |c: &char| {
        if c.is_ascii() { classes.iter().position(|class| class.contains(c)) } else { Some(2) }
    };
    let swapped = swap(&spelt, &classes, &class_of);
    names.iter().cloned().zip(swapped.into_iter().map(String::from_iter)).collect()
}

/// A stand-in for each IPv4 address. Each octet keeps its number of digits, and 0 and 255 stay.
pub(super) fn for_addresses(addresses: &BTreeSet<[u8; 4]>) -> BTreeMap<[u8; 4], [u8; 4]> {
    let spelt: Vec<Vec<u8>> = addresses.iter().map(|address| address.to_vec()).collect();
    let classes: [Vec<u8>; 4] = [
        (1..10).collect(),
        (10..100).collect(),
        (100..224).filter(|n| *n != 127).collect(),
        (224..255).collect(),
    ];
    let swapped =
        swap(&spelt, &classes, &|octet| classes.iter().position(|class| class.contains(octet)));
    addresses
        .iter()
        .copied()
        .zip(swapped.into_iter().map(|octets| octets.try_into().unwrap_or_default()))
        .collect()
}

/// Walks the sorted words as a trie. At each branch, the symbols of one class are swapped for a
/// random choice from that class, in the same order.
fn swap<T: Copy + Ord>(
    words: &[Vec<T>],
    classes: &[Vec<T>],
    class_of: &dyn Fn(&T) -> Option<usize>,
) -> Vec<Vec<T>> {
    let mut swapped = words.to_vec();
    let mut branches = vec![(0..words.len(), 0)];
    while let Some((range, depth)) = branches.pop() {
        let mut start = range.start;
        let mut groups = Vec::new();
        for group in words[range].chunk_by(|a, b| a.get(depth) == b.get(depth)) {
            groups.extend(group[0].get(depth).map(|symbol| (*symbol, start..start + group.len())));
            start += group.len();
        }
        for (index, class) in classes.iter().enumerate() {
            let members: Vec<_> =
                groups.iter().filter(|(symbol, _)| class_of(symbol) == Some(index)).collect();
            let originals: Vec<T> = members.iter().map(|(symbol, _)| *symbol).collect();
            for ((_, rows), symbol) in members.into_iter().zip(choose(class, &originals)) {
                swapped[rows.clone()].iter_mut().for_each(|word| word[depth] = symbol);
            }
        }
        branches.extend(groups.into_iter().map(|(_, rows)| (rows, depth + 1)));
    }
    swapped
}

/// As many symbols as `originals`, in order and, if a few tries can manage it, each a new one.
fn choose<T: Copy + Ord>(class: &[T], originals: &[T]) -> Vec<T> {
    let mut chosen = Vec::new();
    for _ in 0..if originals.is_empty() || originals.len() > class.len() { 0 } else { 16 } {
        let mut lots = vec![0_u8; 2 * class.len()];
        _ = SystemRandom::new().fill(&mut lots);
        let mut drawn: Vec<_> = lots.chunks(2).zip(class).collect();
        drawn.sort();
        chosen = drawn.into_iter().take(originals.len()).map(|(_, symbol)| *symbol).collect();
        chosen.sort();
        if chosen.iter().zip(originals).all(|(new, old)| new != old) {
            break;
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::random;

    #[test]
    fn stand_ins_are_distinct_and_keep_order_and_shape() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let names = (0..30)
                .map(|_| random::text(rng, &["a", "b", "pool", "-", "1", "7", "z", "_"], 6))
                .collect();
            let map = for_texts(&names, WORDS);
            assert!(map.values().is_sorted_by(|a, b| a < b), "seed {seed}: {map:?}");
            let shape =
                |text: &str| text.replace(char::is_alphabetic, "a").replace(char::is_numeric, "0");
            assert!(map.iter().all(|(old, new)| shape(old) == shape(new)));
        }
    }
}
