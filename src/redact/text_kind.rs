//! What kind of text a place in an entry has: Azure's own, or something that a user chose.

use std::sync::LazyLock;

use regex::Regex;

use super::secret::compile;
use super::vocabulary::is_composed;
use crate::arm::Profile;
use crate::json::Path;
use crate::words::{WORDS, ends_with, is_any};

#[derive(Clone, Copy, PartialEq)]
pub enum TextKind {
    /// Anything may stand here.
    Text,
    /// A name that somebody chose: a list member's, or a key of a map.
    Name,
    /// A key that Azure chose.
    Field,
    /// A value that Azure chose, such as an enumeration or a type.
    Term,
    /// An error's code.
    Code,
    /// Anything else that an error says.
    Prose,
    /// An entry's own URL, or a poll's.
    Url,
    Agent,
    Number,
}

/// Some come escaped, in a URL or in JSON inside a string.
pub static SEPARATORS: LazyLock<Regex> = LazyLock::new(|| {
    compile(r#"(?:\\[nrt]|[\s/\\,;="'()\[\]{}<>|?&]|%(?i-u:2[026-9cf]|3[bdf]|5[bd]))+"#)
});

pub fn is_map(profile: &Profile, path: &Path) -> bool {
    let key = path.last_key().unwrap_or_default();
    WORDS.fields.maps.has_end_of(key) || key != "properties" && profile.is_map(path)
}

/// The place of the value under `key`, in the object at `path`, which stands in the place `around`.
pub fn kind_under(path: &Path, key: &str, is_in_map: bool, around: TextKind) -> TextKind {
    let is_enumeration = || {
        WORDS.fields.enumerations.has_end_of(key) && is_composed(key)
            || path.last_key() == Some("sku")
            || key == "sku_name"
    };
    match around {
        _ if is_in_map => TextKind::Text,
        TextKind::Prose if ends_with(key, "code") => TextKind::Code,
        _ if is_enumeration() => TextKind::Term,
        TextKind::Prose => around,
        _ if is_any(key, &["error"]) => TextKind::Prose,
        _ if is_any(key, &["name"]) => TextKind::Name,
        _ => TextKind::Text,
    }
}

pub fn segments(text: &str) -> impl Iterator<Item = &str> {
    SEPARATORS.split(text).map(|it| it.trim_matches(['.', ':'])).filter(|it| !it.is_empty())
}
