//! The words and forms that are known to be Azure's own, and so to say nothing about anybody.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;
use serde::Deserialize;

use super::secret::compile;
use crate::arm::Profile;

const CLIENTS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/clients.rs"));

/// No name of Azure's is longer.
const LONGEST_NAME: usize = 100;
/// Almost any text can be spelt from shorter words.
const SHORTEST_RUN_TOGETHER: usize = 3;

/// Numbers, versions, times, amounts and machine sizes. A longer number could be a PIN or an account.
static FORMS: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"(?:19|2[0-9]|00|99)[0-9]{2}-[01][0-9]-[0-3][0-9]";
    let time = r"[0-2]?[0-9]:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,9})?)?";
    let zone = r"(?:Z|[+-][01][0-9]:?[0-5][0-9])";
    let stage = r"(?:-(?:preview|privatepreview|alpha|beta|rc)\.?[0-9]{0,2})";
    compile(&format!(
        r"(?xi-u)^(?:
          [+-]?[0-9]{{1,5}}(?:\.[0-9]{{1,3}})?(?:%|[kmgt]i?b?|ms|s|h|d)?
        | [0-9]{{1,5}}-[0-9]{{1,5}} | (?:[0-9]{{1,3}}[hms]){{2,3}}
        | v?[0-9]{{1,4}}(?:\.[0-9]{{1,5}}){{1,2}}{stage}? | v[0-9](?:(?:alpha|beta)[0-9])?
        | {date}(?:{stage}|T{time}{zone}?)? | {time}{zone}? | {zone}
        | P(?:[0-9]{{1,4}}[YMWD]){{1,3}} | P(?:[0-9]{{1,4}}D)?T(?:[0-9]{{1,5}}[HMS]){{1,3}}
        | (?:standard|basic)_[a-z]{{1,2}}[0-9]{{1,3}}(?:-[0-9]{{1,2}})?[a-z]{{0,5}}
          (?:_[a-z]{{1,2}}[0-9]{{1,3}})?(?:_v[0-9])?
        | (?:b|gp|bc|hs|mo)_(?:s_)?gen[45](?:_[0-9]{{1,3}})?
        | [a-z][0-9](?:m?v[0-9])?
        )$"
    ))
});

/// `config/vocabulary.toml` explains each list.
#[derive(Deserialize)]
struct Lists {
    values: String,
    prose: String,
    words: String,
}

/// All in lower case.
struct Vocabulary {
    values: HashSet<String>,
    prose: HashSet<String>,
    words: HashSet<String>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let lists: Lists = toml::from_str(include_str!("../../config/vocabulary.toml"))
        .unwrap_or_else(|error| panic!("config/vocabulary.toml: {error}"));
    let set = |list: &str| list.split_whitespace().map(str::to_ascii_lowercase).collect();
    let mut values: HashSet<String> = set(&lists.values);
    values.extend(
        Profile::default_values().flat_map(|it| it.split('/')).map(str::to_ascii_lowercase),
    );

    let sources = Profile::sources().chain(CLIENTS.iter().map(|(_, text)| *text));
    let lines = sources.flat_map(str::lines).filter(|line| !line.starts_with('#'));
    let mut lines: Vec<&str> = lines.collect();
    lines.extend([&*lists.values, &lists.prose, &lists.words]);
    let names: HashSet<&str> =
        lines.iter().flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric())).collect();
    let words = names.into_iter().flat_map(|name| pieces(name).chain([name]));
    Vocabulary {
        values,
        prose: set(&lists.prose),
        words: words.map(str::to_ascii_lowercase).collect(),
    }
});

/// What tells the known clients apart in a User-Agent.
pub fn client_agents() -> impl Iterator<Item = String> {
    #[derive(Deserialize)]
    struct Client {
        user_agents: Vec<String>,
    }
    CLIENTS
        .iter()
        .flat_map(|(_, text)| toml::from_str::<Client>(text))
        .flat_map(|it| it.user_agents)
}

/// Whether a text is one of Azure's values, or has a form in which no secret fits.
pub fn is_value(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && (VOCABULARY.values.contains(&text.to_ascii_lowercase()) || FORMS.is_match(text))
}

/// Whether a text is such a value with spaces in it, as `West Europe` is. Digits with spaces between
/// them may be a card's number.
pub fn is_spaced_value(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && is_value(&text.replace(' ', ""))
}

/// Whether a text is made of the words of Azure's errors, as `not` and `ResourceNotFound` are.
pub fn is_prose(text: &str) -> bool {
    let is_word = |word: &str| VOCABULARY.prose.contains(&word.to_ascii_lowercase());
    text.len() <= LONGEST_NAME && text.split(['-', '_']).flat_map(pieces).all(is_word)
}

/// Whether a text is made of the words that Azure names its types, fields and values with. So is many
/// a weak password, so this alone does not make a text harmless.
pub fn is_composed(text: &str) -> bool {
    let is_word = |word: &str| VOCABULARY.words.contains(&word.to_ascii_lowercase());
    let is_name = |name: &str| {
        let mut letters = 0;
        let mut short = 0;
        is_word(name)
            || pieces(name).all(|piece| {
                letters += usize::from(piece.len() == 1);
                short += usize::from(piece.len() <= 2);
                letters <= 1 && short <= 3 && (is_word(piece) || runs_together(piece))
            })
    };
    text.len() <= LONGEST_NAME && text.trim_start_matches('$').split(['-', '_', '.']).all(is_name)
}

/// As `operationresults` does.
fn runs_together(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut ends = vec![0];
    for end in 1..=text.len() {
        let is_word = |start: &usize| {
            let word = text.get(*start..end).filter(|it| it.len() >= SHORTEST_RUN_TOGETHER);
            word.is_some_and(|word| {
                VOCABULARY.words.contains(word)
                    || word.strip_suffix('s').is_some_and(|it| VOCABULARY.words.contains(it))
            })
        };
        if ends.iter().any(is_word) {
            ends.push(end);
        }
    }
    ends.last() == Some(&text.len())
}

/// Whether an error could well have this text of its own accord.
pub(super) fn is_azures(text: &str, is_code: bool) -> bool {
    let is_field = |word: &str| {
        word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase)
            || VOCABULARY.words.contains(&word.to_ascii_lowercase())
    };
    let is_type = text.starts_with("Microsoft.");
    text.split([' ', '/', '.']).all(|word| {
        is_value(word)
            || is_prose(word)
            || (is_code || is_type || is_field(word)) && is_composed(word)
    }) || is_value(text)
}

/// The words of a name in camel case. Digits go with the letters before them.
pub fn pieces(name: &str) -> impl Iterator<Item = &str> {
    let bytes = name.as_bytes();
    let mut start = 0;
    let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
    // The `R` of `IPRanges` starts a word, and the `P` of `IPs` does not.
    let starts_word = move |at: usize| {
        let ends_initials = is_lower(at + 1) && (bytes[at + 1] != b's' || is_lower(at + 2));
        bytes[at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || ends_initials)
    };
    (1..=name.len())
        .filter(move |at| *at == name.len() || starts_word(*at))
        .map(move |end| &name[std::mem::replace(&mut start, end)..end])
}
