//! The lists of words in `config/words.toml`, which explains each.

use std::sync::LazyLock;

use serde::Deserialize;

pub static WORDS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../config/words.toml"))
        .unwrap_or_else(|error| panic!("config/words.toml: {error}"))
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lists {
    pub secrets: Secrets,
    pub fields: Fields,
    pub arm: Arm,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secrets {
    pub never: Words,
    pub always: Words,
    pub if_text: Words,
    pub holders: Words,
    pub forms: Words,
    pub hints: Words,
    pub abouts: Words,
    pub payloads: Words,
    pub switches: Words,
    pub kinds: Words,
    pub opaque: Words,
    pub structural: Words,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    pub enumerations: Words,
    pub maps: Words,
    pub noise: Words,
    pub negations: Words,
    pub switch_positions: Words,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub reading_actions: Words,
    pub passing_errors: Words,
    pub errors_about_body: Words,
}

/// Each test ignores letter case.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Words(Vec<Box<str>>);

impl From<String> for Words {
    fn from(list: String) -> Self {
        Self(list.split_whitespace().map(Box::from).collect())
    }
}

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|word| &**word)
    }

    pub fn has(&self, text: &str) -> bool {
        self.iter().any(|word| word.eq_ignore_ascii_case(text))
    }

    pub fn has_start_of(&self, text: &str) -> bool {
        self.iter()
            .any(|word| text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word)))
    }

    pub fn has_end_of(&self, text: &str) -> bool {
        self.iter().any(|word| ends_with(text, word))
    }

    pub fn has_part_of(&self, text: &str) -> bool {
        let parts = |word: &str| text.as_bytes().windows(word.len());
        self.iter().any(|word| parts(word).any(|part| part.eq_ignore_ascii_case(word.as_bytes())))
    }
}

// These two run many times for each field. Inlined, they mostly come down to comparing lengths.
#[inline(always)]
pub fn ends_with(name: &str, ending: &str) -> bool {
    let start = name.len().checked_sub(ending.len());
    start.is_some_and(|at| name.as_bytes()[at..].eq_ignore_ascii_case(ending.as_bytes()))
}

#[inline(always)]
pub fn is_any(name: &str, names: &[&str]) -> bool {
    names.iter().any(|each| each.eq_ignore_ascii_case(name))
}
