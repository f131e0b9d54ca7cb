//! Remembers what was hidden, as errors quote the request, sometimes in a poll much later.

use std::ops::Range;

use foldhash::HashMap;

use super::escapes::Unescaped;
use super::secret::{SecretKey, markers};
use super::shapes::{self, Spans, mask_spans};
use super::vocabulary;
use crate::arm::Url;

/// Why a value was hidden. Each has a memory of its own, so that one cannot flood another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HiddenAs {
    /// It is known to be a secret.
    Known,
    /// It was hidden for where it stood in a request, and most such values are harmless.
    Sent,
    /// The same in a response, of which there are many more.
    Received,
}

/// A shorter value would be found by chance in other text.
const SHORTEST: usize = 4;
const SHORTEST_IN_DOUBT: usize = 6;
/// A secret of this length is found even inside a word.
pub(super) const UNMISTAKABLE: usize = 8;
/// A value is looked up by this much of its start, so that one that is cut short is found too.
const HEAD: usize = SHORTEST + 63;
const LONGEST: usize = 4096;
const MOST_PARTS: usize = 64;
/// Roughly the memory of one generation, which comes to some 20,000 values.
const GENERATION_BYTES: usize = 2 << 20;
/// An error may quote JSON that quotes JSON.
const MOST_ESCAPES: usize = 3;

#[derive(Default)]
pub(super) struct Echoes {
    /// For each origin, the generation that is being filled and the one before it.
    memories: [[Generation; 2]; 3],
}

/// Values in lower case, as Azure respells some.
#[derive(Default)]
struct Generation {
    /// For the first bytes of a value, a bit for each length that a head with that start has.
    lengths: HashMap<[u8; SHORTEST], u64>,
    /// Each head, with the rest of its value.
    values: HashMap<Box<[u8]>, Box<[u8]>>,
    bytes: usize,
}

impl Echoes {
    /// Called between exchanges, so that no request can crowd out its own secrets.
    pub fn age(&mut self) {
        for [new, old] in &mut self.memories {
            if new.bytes > GENERATION_BYTES {
                *old = std::mem::take(new);
            }
        }
    }

    /// Remembers a value and its parts, such as the password in a connection string.
    pub fn remember(&mut self, value: &str, hidden_as: HiddenAs) {
        let is_flood = hidden_as == HiddenAs::Received
            && self.memories[hidden_as as usize][0].bytes > GENERATION_BYTES;
        if is_flood || !self.add(value, hidden_as) {
            return;
        }
        for span in shapes::find(value).into_iter().take(MOST_PARTS) {
            self.add(&value[span], HiddenAs::Known);
        }
        if value.parse::<jiff::Timestamp>().is_ok() {
            return;
        }
        let in_doubt = if hidden_as == HiddenAs::Known { HiddenAs::Sent } else { hidden_as };
        for separators in [" \t\r\n;,=\"'<>", " \t\r\n;,=\"'<>&:@/?"] {
            let parts = value.split(|c| separators.contains(c)).filter(|it| it.len() < value.len());
            // The plain words of a script are those of any message.
            let telling = parts.filter(|it| it.bytes().skip(1).any(|it| !it.is_ascii_lowercase()));
            for part in telling.take(MOST_PARTS) {
                _ = self.add(part, in_doubt);
            }
        }
        if let Some((_, password)) = value.split_once(':').filter(|_| hidden_as == HiddenAs::Known)
        {
            self.add(password, in_doubt);
        }
    }

    /// Remembers a value without its parts, and says whether it is new.
    pub fn add(&mut self, value: &str, hidden_as: HiddenAs) -> bool {
        let shortest = if hidden_as == HiddenAs::Known { SHORTEST } else { SHORTEST_IN_DOUBT };
        let value = value.as_bytes()[..value.len().min(LONGEST)].to_ascii_lowercase();
        let Some(start) = value.first_chunk().filter(|_| value.len() >= shortest) else {
            return false;
        };
        let (head, rest) = value.split_at(value.len().min(HEAD));
        let generation = &mut self.memories[hidden_as as usize][0];
        if generation.values.get(head).is_some_and(|known| **known == *rest) {
            return false;
        }
        *generation.lengths.entry(*start).or_default() |= 1 << (head.len() - SHORTEST);
        generation.values.insert(head.into(), rest.into());
        generation.bytes += value.len() + 80;
        true
    }

    /// What an error says, without what it quotes or what is shaped like a secret. `None` if it has
    /// neither. Rules go by an error's code, so more of that is taken for Azure's own words.
    pub fn scrub(&self, text: &str, url: Url, is_code: bool, key: &SecretKey) -> Option<String> {
        let mut spans = self.find(text, url, is_code);
        spans.extend(shapes::find(text));
        mask_spans(text, spans, |secret| key.marker(secret))
    }

    /// A text without the remembered values. `None` if it has none.
    pub fn mask(&self, text: &str, url: Url, key: &SecretKey) -> Option<String> {
        mask_spans(text, self.find(text, url, false), |secret| key.marker(secret))
    }

    fn find(&self, text: &str, url: Url, is_code: bool) -> Spans {
        let mut spans = Spans::new();
        let hashes = markers(text).collect::<Spans>();
        let mut view = Unescaped::new(text);
        for _ in 0..=MOST_ESCAPES {
            for (hidden_as, span) in self.quoted_in(&view.bytes) {
                let span = view.start(span.start)..view.start(span.end);
                let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
                let next_hash = hashes.get(hashes.partition_point(|it| it.end <= span.start));
                let is_hash =
                    next_hash.is_some_and(|it| it.start <= span.start && span.end <= it.end);
                let is_public = is_public(&text[span.clone()], hidden_as, url, is_code);
                if !is_hash && !is_public {
                    spans.push(span);
                }
            }
            let Some(next) = view.unescaped() else { break };
            view = next;
        }
        spans
    }

    fn quoted_in(&self, text: &[u8]) -> Vec<(HiddenAs, Range<usize>)> {
        let splits_word = |at: usize| {
            at > 0
                && text.get(at - 1..=at).is_some_and(|it| it.iter().all(u8::is_ascii_alphanumeric))
        };
        let mut found = Vec::new();
        for (hidden_as, memory) in
            [HiddenAs::Known, HiddenAs::Sent, HiddenAs::Received].into_iter().zip(&self.memories)
        {
            for generation in memory.iter().filter(|generation| generation.bytes > 0) {
                let mut at = 0;
                while at < text.len() {
                    let is_inside = splits_word(at);
                    let stands_out = |length: &usize| {
                        hidden_as == HiddenAs::Known && *length >= UNMISTAKABLE
                            || !is_inside && (*length >= HEAD || !splits_word(at + length))
                    };
                    let length = (hidden_as == HiddenAs::Known || !is_inside)
                        .then(|| generation.starting(&text[at..]).find(stands_out))
                        .flatten();
                    found.extend(length.map(|length| (hidden_as, at..at + length)));
                    at += length.unwrap_or(1);
                }
            }
        }
        found
    }
}

/// Whether an error would have this text even if nobody had sent it.
fn is_public(quoted: &str, hidden_as: HiddenAs, url: Url, is_code: bool) -> bool {
    if hidden_as == HiddenAs::Known && quoted.len() >= SHORTEST_IN_DOUBT && !is_code {
        let is_number = quoted.bytes().all(|byte| byte.is_ascii_digit());
        return !is_number && (vocabulary::is_value(quoted) || vocabulary::is_prose(quoted));
    }
    // The log shows the URL anyway.
    vocabulary::is_azures(quoted, is_code)
        || url.segments().any(|segment| segment.eq_ignore_ascii_case(quoted))
}

impl Generation {
    /// The lengths of the values that `text` starts with, longest first.
    fn starting(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let mut lengths =
            text.first_chunk().and_then(|it| self.lengths.get(it)).map_or(0, |it| *it);
        let lengths = std::iter::from_fn(move || {
            let bit = lengths.checked_ilog2()?;
            lengths ^= 1 << bit;
            Some(SHORTEST + bit as usize)
        });
        lengths.filter_map(move |length| {
            let (head, after) = text.split_at_checked(length)?;
            let same = self.values.get(head)?.iter().zip(after).take_while(|(a, b)| a == b).count();
            // Only so much of a long value is remembered, and of those with one head only the last.
            let is_in_it = |byte: &&u8| length == HEAD && !b" \t\r\n\"'".contains(byte);
            Some(length + same + after[same..].iter().take_while(is_in_it).count())
        })
    }
}
