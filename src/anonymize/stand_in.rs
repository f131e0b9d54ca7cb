//! Makes up stand-ins, under a key that lasts for one export.
//!
//! A stand-in is drawn for a whole word, so it shares no letter and no start with its original, nor
//! with the stand-in for a similar word. Only a few names get theirs from a table. All others come
//! from a keyed hash, which takes no memory.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use aws_lc_rs::hmac;
use foldhash::{HashMap, HashSet};

use super::text::{BETWEEN_LABELS, BETWEEN_WORDS};
use crate::redact::SecretKey;
use crate::redact::names::{Meaning, meaning};
use crate::redact::text_kind::segments;

/// Reports list fields and members by name, so names keep their order, and their length, which Azure
/// limits. A place in the order hints at a word's start; among this many, at about its first letter.
const MOST_RANKED: usize = 200;
const LONGEST_RANKED: usize = 24;
/// Enough that no two words of an export are likely to get the same stand-in.
const LETTERS: usize = 8;
const DIGITS: usize = 12;
const MOST_DRAWS: usize = 32;

/// The words of names, in lower case: first those that are written, then those that are only read.
#[derive(Default)]
pub(super) struct Ranked([BTreeSet<String>; 2]);

impl Ranked {
    pub fn add(&mut self, name: &str, is_written: bool) {
        let words = &mut self.0[usize::from(!is_written)];
        // A GUID has a stand-in of its own kind.
        let is_guid = |segment: &&str| segment.len() == 36 && segment.matches('-').count() == 4;
        for segment in segments(name).filter(|segment| !is_guid(segment)) {
            for word in segment.split(BETWEEN_LABELS).flat_map(|it| it.split(BETWEEN_WORDS)) {
                if words.len() < MOST_RANKED && (1..=LONGEST_RANKED).contains(&word.len()) {
                    words.insert(word.to_ascii_lowercase());
                }
            }
        }
    }
}

pub(super) struct StandIns {
    key: hmac::Key,
    ranked: HashMap<String, String>,
}

impl StandIns {
    /// No stand-in is one of the words that `is_kept`.
    pub fn new(Ranked([mut words, read]): Ranked, is_kept: impl Fn(&str) -> bool) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, SecretKey::random_hex().as_bytes());
        let mut new = Self { key, ranked: HashMap::default() };
        for word in read {
            if words.len() < MOST_RANKED {
                words.insert(word);
            }
        }
        let mut taken = HashSet::default();
        let (numbers, words): (Vec<_>, Vec<_>) = words.into_iter().partition(|it| is_number(it));
        for class in [numbers, words] {
            let mut lots: Vec<_> = class.iter().map(|word| new.draw(word, 0)).collect();
            lots.sort();
            for (word, lot) in class.into_iter().zip(lots) {
                // If its lot will not do, more and more of the end is drawn again. So only a short
                // word may lose its place in the order.
                let others = (1..MOST_DRAWS).map(|round| {
                    let start = &lot[..word.len().saturating_sub(round.div_ceil(2))];
                    start.to_owned() + &new.draw(&word, round)
                });
                let lots = std::iter::once(lot.clone()).chain(others);
                let free = lots.map(|lot| lot[..word.len()].to_owned()).find(|lot| {
                    let means_something = !is_number(lot) && is_kept(lot) || sounds_secret(lot);
                    *lot != word && !means_something && taken.insert(lot.clone())
                });
                new.ranked.extend(free.map(|lot| (word, lot)));
            }
        }
        new
    }

    fn hash(&self, parts: &[&[u8]]) -> hmac::Tag {
        hmac::sign(&self.key, &parts.concat())
    }

    /// Digits for a number, and letters for anything else.
    fn draw(&self, word: &str, round: usize) -> String {
        let (first, count) = if is_number(word) { (b'1', 9) } else { (b'a', 26) };
        let hash = self.hash(&[b"word", &[round as u8], word.as_bytes()]);
        hash.as_ref().iter().map(|byte| char::from(first + byte % count)).collect()
    }

    /// Words that differ only in letter case get stand-ins that do.
    pub fn word(&self, word: &str) -> String {
        if matches!(word.as_bytes(), [symbol] if !symbol.is_ascii_alphanumeric()) {
            return word.to_owned();
        }
        let lower = word.to_ascii_lowercase();
        let stand_in = self.ranked.get(&lower).cloned().unwrap_or_else(|| {
            let length = if is_number(word) { DIGITS } else { LETTERS };
            let mut lots =
                (0..MOST_DRAWS).map(|round| self.draw(&lower, round)[..length].to_owned());
            lots.find(|lot| !sounds_secret(lot)).unwrap_or_default()
        });
        in_case_of(word, stand_in)
    }

    pub fn guid(&self, guid: &str) -> String {
        let hash = hex::encode(self.hash(&[b"guid", guid.to_ascii_lowercase().as_bytes()]));
        let digits = guid.chars().zip(hash.chars());
        let new: String = digits.map(|(old, new)| if old == '-' { old } else { new }).collect();
        if guid.contains(char::is_uppercase) { new.to_ascii_uppercase() } else { new }
    }

    /// Addresses that share their first octets get stand-ins that do. 0, 127 and 255 stay.
    pub fn ipv4(&self, address: Ipv4Addr) -> Ipv4Addr {
        let octets = address.octets();
        Ipv4Addr::from(std::array::from_fn(|at| {
            let seed = self.hash(&[b"ipv4", &octets[..at]]);
            let seed = seed.as_ref().first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            // In a shuffled ring, each octet is stood in for by the next.
            let mut ring: Vec<u8> = (1..255).filter(|octet| *octet != 127).collect();
            let hasher = foldhash::quality::FixedState::with_seed(seed);
            ring.sort_by_cached_key(|octet| std::hash::BuildHasher::hash_one(&hasher, octet));
            let own = ring.iter().position(|octet| *octet == octets[at]);
            own.map_or(octets[at], |own| ring[(own + 1) % ring.len()])
        }))
    }

    pub fn ipv6(&self, address: Ipv6Addr) -> Ipv6Addr {
        let hash = self.hash(&[b"ipv6", &address.octets()]);
        hash.as_ref().first_chunk::<16>().map_or(Ipv6Addr::UNSPECIFIED, |octets| (*octets).into())
    }
}

/// What followed such a stand-in would be hidden when the export is read. A capital can start a word
/// anywhere in it, as in `xyzPw`.
fn sounds_secret(stand_in: &str) -> bool {
    (0..stand_in.len()).any(|start| meaning(&stand_in[start..]) != Meaning::Plain)
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// A longer word's capitals are folded onto the stand-in's letters.
fn in_case_of(word: &str, stand_in: String) -> String {
    let mut capitals =
        word.bytes().enumerate().filter(|(_, it)| it.is_ascii_uppercase()).peekable();
    if capitals.peek().is_none() || stand_in.is_empty() {
        return stand_in;
    }
    if !word.bytes().any(|byte| byte.is_ascii_lowercase()) {
        return stand_in.to_ascii_uppercase();
    }
    let mut pattern = capitals.fold(0_u32, |bits, (at, _)| bits ^ 1 << (at % stand_in.len()));
    // In an error, an inner capital is what marks a word as the name of a field.
    if pattern < 2 && word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase()) {
        pattern |= 0b110;
    }
    let letters = stand_in.chars().enumerate();
    letters
        .map(|(at, it)| if pattern >> at & 1 == 1 { it.to_ascii_uppercase() } else { it })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn for_names(names: &[String]) -> Vec<String> {
        let mut ranked = Ranked::default();
        for name in names {
            ranked.add(name, true);
        }
        let stand_ins = StandIns::new(ranked, |_| false);
        names.iter().map(|name| stand_ins.word(name)).collect()
    }

    #[test]
    fn a_few_names_keep_their_order_and_length() {
        let names = ["alphabetical", "batchworkers", "batchworkerstwo", "zookeepers"];
        // Each export has another key, and with a few keys a first draw ends like a secret's name.
        for _ in 0..2000 {
            let new = for_names(&names.map(str::to_owned));
            assert!(
                new.is_sorted() && new.iter().map(String::len).eq(names.map(str::len)),
                "{new:?}"
            );
        }
    }

    #[test]
    fn many_similar_names_get_distinct_stand_ins_that_share_no_more_with_them_than_chance() {
        let letters = || 'a'..='z';
        let names = letters().flat_map(|a| letters().map(move |b| format!("name{a}{b}")));
        let names = Vec::from_iter(names);
        let new = for_names(&names);
        assert_eq!(HashSet::from_iter(&new).len(), names.len());
        let pairs = names.iter().zip(&new).flat_map(|(old, new)| old.chars().zip(new.chars()));
        assert!(pairs.filter(|(old, new)| old == new).count() < 6 * names.len() / 15);
    }

    #[test]
    fn no_stand_in_is_taken_for_the_name_of_a_secret() {
        let stand_ins = StandIns::new(Ranked::default(), |_| false);
        for number in 0..10_000 {
            let stand_in = stand_ins.word(&format!("letterXy{number}"));
            assert_eq!(meaning(&stand_in), Meaning::Plain, "{stand_in}");
        }
    }

    #[test]
    fn a_whole_subnet_gets_distinct_addresses_in_one_other_subnet() {
        let stand_ins = StandIns::new(Ranked::default(), |_| false);
        let new = (0..=255).map(|host| stand_ins.ipv4([203, 1, 113, host].into()).octets());
        let new = Vec::from_iter(new);
        assert_eq!(HashSet::from_iter(&new).len(), 256);
        assert!(new.iter().all(|it| it[..3] == new[0][..3]) && new[0][0] != 203);
        assert_eq!((0..=255).filter(|host| new[*host as usize][3] == *host).count(), 3);
    }
}
