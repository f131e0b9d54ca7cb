//! Knows a secret by its name.
//!
//! The end of a name decides, as `azureKeyvaultSecretsProvider` and `secretName` hold no secret.

use std::sync::LazyLock;

use crate::words::{Secrets, WORDS};

/// What a name says of the value that stands under it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Plain,
    Secret,
    /// A text is a secret. An object, such as an `auth` block, has settings too.
    SecretIfText,
    /// Such as `certificates`: what each member carries is a secret, and its settings are not.
    Holder,
    /// It only says how what the name has before it is kept, as in `passwordBase64`.
    Form,
}

/// This runs for every key of every body, so the last two letters choose what to try.
static BY_LAST_LETTERS: LazyLock<Vec<Vec<(Meaning, &str)>>> = LazyLock::new(|| {
    let mut table = vec![Vec::new(); 32 * 32];
    let Secrets { never, always, if_text, holders, forms, .. } = &WORDS.secrets;
    let lists = [
        (Meaning::Plain, never),
        (Meaning::Secret, always),
        (Meaning::SecretIfText, if_text),
        (Meaning::Holder, holders),
        (Meaning::Form, forms),
    ];
    for (meaning, endings) in lists {
        for ending in endings.iter() {
            match *ending.trim_start_matches('-').as_bytes() {
                [.., y, z] => table[slot(y, z)].push((meaning, ending)),
                [z] => {
                    for y in 0..32 {
                        table[slot(y, z)].push((meaning, ending));
                    }
                }
                [] => {}
            }
        }
    }
    table
});

fn slot(y: u8, z: u8) -> usize {
    usize::from(y & 31) * 32 + usize::from(z & 31)
}

pub(super) fn is_secret_name(name: &str) -> bool {
    matches!(meaning(name), Meaning::Secret | Meaning::SecretIfText)
}

pub fn meaning(name: &str) -> Meaning {
    let mut name = name.as_bytes();
    for forms in 0..3 {
        match ending(name) {
            Some((Meaning::Form, before)) => name = before,
            // Alone, `key` mostly labels a tag, a taint or a selector.
            Some((Meaning::Secret, [])) if is_bare_key(name, forms) => break,
            Some((Meaning::Secret | Meaning::SecretIfText, _)) if forms > 0 => {
                return Meaning::SecretIfText;
            }
            Some((meaning, _)) if forms == 0 => return meaning,
            _ => break,
        }
    }
    Meaning::Plain
}

/// `key1` is a storage account's, and `keyData` a public key.
fn is_bare_key(name: &[u8], forms: usize) -> bool {
    name.eq_ignore_ascii_case(b"key") || forms > 0 && name.eq_ignore_ascii_case(b"key_")
}

/// What the end of a name means, digits and punctuation aside, and what stands before it.
fn ending(name: &[u8]) -> Option<(Meaning, &[u8])> {
    let name = &name[..=name.iter().rposition(u8::is_ascii_alphabetic)?];
    let letters = || name.iter().enumerate().rev().filter(|(_, it)| it.is_ascii_alphanumeric());
    let mut last = letters().map(|(_, letter)| *letter);
    let (z, y) = match *name {
        [.., y, z] if y.is_ascii_alphanumeric() => (z, y),
        _ => (last.next()?, last.next()?),
    };
    BY_LAST_LETTERS[slot(y, z)].iter().find_map(|&(meaning, ending)| {
        let mut letters = letters();
        let mut start = 0;
        for wanted in ending.trim_start_matches('-').bytes().rev() {
            start = letters.next().filter(|(_, it)| it.to_ascii_lowercase() == wanted)?.0;
        }
        let starts_word = name[..start].last().is_none_or(|before| {
            !before.is_ascii_alphabetic()
                || before.is_ascii_lowercase() && name[start].is_ascii_uppercase()
        });
        (starts_word || !ending.starts_with('-')).then_some((meaning, &name[..start]))
    })
}

/// A name that only has a secret's in it, as `DB_PASSWORD_STAGING` has, counts if the value looks
/// like one too.
pub(super) fn hints_at_secret(name: &str, value: &str) -> bool {
    value.len() >= 8
        && name.len() > "token".len()
        && !WORDS.secrets.abouts.has_end_of(name)
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_lowercase())
        && WORDS.secrets.hints.has_part_of(name)
}
