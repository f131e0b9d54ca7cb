//! The keyed hash that takes the place of a secret.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aws_lc_rs::hmac;
use aws_lc_rs::rand::{SecureRandom, SystemRandom};
use regex::{Captures, Regex};

use super::shapes::mask_shapes;
use crate::words::is_any;

const MARKER_PREFIX: &str = "redacted:";
const MARKER_LENGTH: usize = MARKER_PREFIX.len() + 25;

/// `redacted:`, the id of the key, and the hash of the secret under that key.
static MARKER: LazyLock<Regex> = LazyLock::new(|| compile("redacted:([0-9a-f]{8}):[0-9a-f]{16}"));

/// In place of a key's id: the text is not known to be a secret, and is only kept out of one output.
const WITHHELD: &str = "00000000";
pub const HIDDEN: &str = "(hidden)";

pub fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The per-installation key under which secrets are hashed. It is never exported.
#[derive(Clone)]
pub struct SecretKey {
    key: hmac::Key,
    id: String,
}

impl SecretKey {
    pub fn new(bytes: &[u8]) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        Self { id: hex::encode(&hmac::sign(&key, b"\0key id").as_ref()[..4]), key }
    }

    /// A key for reading files, which lasts as long as the process.
    pub fn ephemeral() -> Self {
        Self::new(Self::random_hex().as_bytes())
    }

    /// 256 random bits, for keys and tokens.
    pub fn random_hex() -> String {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
        hex::encode(bytes)
    }

    pub(super) fn marker(&self, secret: &str) -> String {
        let hash = hmac::sign(&self.key, secret.as_bytes());
        format!("{MARKER_PREFIX}{}:{}", self.id, hex::encode(&hash.as_ref()[..8]))
    }

    /// `text` with whatever is shaped like a secret replaced, or `None` if nothing is.
    pub(super) fn scrub(&self, text: &str) -> Option<String> {
        mask_shapes(text, |secret| self.marker(secret))
    }

    /// A run's label, fit to be kept.
    pub fn label(&self, mut text: String) -> String {
        self.scrub_in_place(&mut text);
        text.chars().take(crate::record::LONGEST_LABEL).collect()
    }

    pub(super) fn scrub_in_place(&self, text: &mut String) {
        if let Some(clean) = self.scrub(text) {
            *text = clean;
        }
    }
}

/// Values that say something about a secret, or where one is, but are none.
pub(super) fn is_harmless(text: &str) -> bool {
    is_marker(text)
        || is_any(text, &["", "true", "false", "enabled", "disabled", "none"])
        || text.starts_with("/subscriptions/") && !text.contains(['?', '=', ' '])
}

pub(super) fn markers(text: &str) -> impl Iterator<Item = Range<usize>> {
    MARKER.find_iter(text).map(|marker| marker.range())
}

pub(super) fn starts_with_marker(text: &str) -> bool {
    text.get(..MARKER_LENGTH).is_some_and(is_marker)
}

pub(super) fn ends_with_marker(text: &str) -> bool {
    text.get(text.len().saturating_sub(MARKER_LENGTH)..).is_some_and(is_marker)
}

pub fn is_marker(text: &str) -> bool {
    text.len() == MARKER_LENGTH && has_marker(text)
}

pub fn has_marker(text: &str) -> bool {
    text.contains(MARKER_PREFIX) && MARKER.is_match(text)
}

/// `text` as people should see it: a hash tells them nothing.
pub fn without_markers(text: &str) -> Cow<'_, str> {
    MARKER.replace_all(
        text,
        |found: &Captures| if &found[1] == WITHHELD { HIDDEN } else { "(secret)" },
    )
}

/// A marker that is only ever printed, by way of [`without_markers`].
pub(super) fn withheld(text: &str) -> String {
    format!("{MARKER_PREFIX}{WITHHELD}:{:016x}", super::clean::subject(text))
}

/// Whether a difference between two texts means anything. Hashes under different keys do not,
/// nor does a hash against text that another release, or Azure's own masking, left in clear.
pub fn comparable(a: &str, b: &str) -> bool {
    let key_of = |text: &str| MARKER.captures(text).map(|found| found[1].to_owned());
    match (has_marker(a), has_marker(b)) {
        (false, false) => true,
        (true, true) => key_of(a) == key_of(b) || without_markers(a) != without_markers(b),
        _ => a.is_empty() || b.is_empty() || a == "null" || b == "null",
    }
}
