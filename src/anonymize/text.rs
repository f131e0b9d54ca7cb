//! Rewrites one text. Its punctuation stays, and so does each part that is known to be harmless.
//!
//! A text falls into segments at spaces, slashes and quotes, a segment into labels at dots, colons
//! and `@`, and a label into words at hyphens and underscores. A single word of a label is never
//! kept, as `prod-standard-7` is somebody's own though `standard` is not.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use super::{Anonymizer, Known};
use crate::arm::Url;
use crate::arm::host::{ARM_HOSTS, is_arm};
use crate::redact::compile;
use crate::redact::text_kind::{SEPARATORS, TextKind};
use crate::redact::vocabulary::{
    client_agents, is_composed, is_prose, is_spaced_value, is_value, pieces,
};

pub(super) const BETWEEN_LABELS: [char; 3] = ['.', ':', '@'];
pub(super) const BETWEEN_WORDS: [char; 2] = ['-', '_'];

static IDS: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?i-u:/subscriptions/|/providers/)[^\s"'?#,;<>]*"#));

/// Parts of a segment whose stand-ins must have the same form.
static FORMS: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?xi-u)
          (?<hash>redacted:[0-9a-f]{8}:[0-9a-f]{16})
        | (?<guid>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})
        | \b[0-9]{1,3}(?:\.[0-9]{1,3}){3}\b",
    )
});

/// A known client in a User-Agent: the start of its name, the rest of that, and its version.
static PRODUCTS: LazyLock<Regex> = LazyLock::new(|| {
    let texts: Vec<_> = client_agents().map(|agent| regex::escape(&agent)).collect();
    let version = r"/?v?[0-9]{1,3}\.[0-9]{1,3}(?:\.[0-9]{1,3})?(?-u:\b)";
    compile(&format!("({})([a-z-]*)({version})?", texts.join("|")))
});

pub(super) fn ids(text: &str) -> impl Iterator<Item = &str> {
    IDS.find_iter(text).map(|id| id.as_str())
}

pub(super) fn is_public_host(host: &str) -> bool {
    is_arm(host) && host.split_terminator('.').all(is_value)
}

/// `text` with each match of `pattern`, and each stretch between two, rewritten.
fn around(
    text: &str,
    pattern: &Regex,
    matched: impl Fn(&Captures) -> String,
    between: impl Fn(&str) -> String,
) -> String {
    let mut new = String::new();
    let mut done = 0;
    for found in pattern.captures_iter(text) {
        new.extend([between(&text[done..found.get_match().start()]), matched(&found)]);
        done = found.get_match().end();
    }
    new + &between(&text[done..])
}

/// `text` with each part between `separators` rewritten.
fn parts(text: &str, separators: &[char], rewrite: impl Fn(&str) -> String) -> String {
    let part = |part: &str| match part.trim_end_matches(separators) {
        "" => part.to_owned(),
        bare => rewrite(bare) + &part[bare.len()..],
    };
    text.split_inclusive(separators).map(part).collect()
}

impl Known {
    pub(super) fn has(&self, text: &str) -> bool {
        is_value(text) || self.terms.contains(&text.to_ascii_lowercase())
    }

    /// Errors say `agentPoolProfile` for `agentPoolProfiles`.
    fn has_in_error(&self, label: &str) -> bool {
        self.terms.contains(&(label.to_ascii_lowercase() + "s"))
            || is_prose(label) && !label.contains(BETWEEN_WORDS)
    }
}

impl Anonymizer {
    pub(super) fn url(&self, text: &str) -> String {
        let url = Url::split(text);
        if url.host.is_empty() {
            return self.text(text, TextKind::Text);
        }
        let host = if is_public_host(url.host) { url.host } else { ARM_HOSTS[0] };
        let query = if text.contains('?') { url.query.len() + 1 } else { 0 };
        let rest = &text[text.len() - query - url.path.len()..];
        format!("https://{host}{}", self.text(rest, TextKind::Text))
    }

    /// Anybody can add to a User-Agent.
    pub(super) fn agent(&self, text: &str) -> String {
        let product = |found: &Captures| {
            let name = match &found[2] {
                name if is_composed(name) => name.to_owned(),
                name => self.text(name, TextKind::Text),
            };
            [&found[1], &name, found.get(3).map_or("", |version| version.as_str())].concat()
        };
        around(text, &PRODUCTS, product, |rest| self.text(rest, TextKind::Text))
    }

    pub(super) fn text(&self, text: &str, place: TextKind) -> String {
        if is_spaced_value(text) {
            return text.to_owned();
        }
        let mut new = String::new();
        let mut done = 0;
        let ends = SEPARATORS.find_iter(text).map(|found| found.range());
        for end in ends.chain(std::iter::once(text.len()..text.len())) {
            // A name in an id is the same name in an error, even if it is an ordinary word.
            let place = if text[..done].ends_with('/') { TextKind::Text } else { place };
            // With its padding, the stand-in for base64 could be taken for a key when it is read.
            let separator = text[end.clone()].replace("==", "=");
            new.extend([self.segment(&text[done..end.start], place), separator]);
            done = end.end;
        }
        new
    }

    fn segment(&self, segment: &str, place: TextKind) -> String {
        let plain = percent_decode_str(segment).decode_utf8().unwrap_or(segment.into());
        let core = plain.trim_matches(['.', ':']);
        let host = core.split(':').next().unwrap_or_default();
        if core.is_empty() || self.known.has(core) {
            segment.to_owned()
        } else if self.known.private_hosts.contains(&host.to_ascii_lowercase()) {
            ARM_HOSTS[0].to_owned()
        } else if let Ok(address) = plain.parse() {
            self.stand_ins.ipv6(address).to_string()
        } else {
            let labels = |text: &str| parts(text, &BETWEEN_LABELS, |it| self.label(it, place));
            let form = |found: &Captures| match found[0].parse() {
                Ok(address) => self.stand_ins.ipv4(address).to_string(),
                _ if found.name("hash").is_some() => found[0].to_owned(),
                _ if found.name("guid").is_some() => self.stand_ins.guid(&found[0]),
                _ => labels(&found[0]),
            };
            around(&plain, &FORMS, form, labels)
        }
    }

    fn label(&self, label: &str, place: TextKind) -> String {
        // A number inside something unknown is a part of that.
        let is_known = !label.starts_with(|c: char| c.is_ascii_digit()) && self.known.has(label);
        match place {
            _ if is_known => label.to_owned(),
            TextKind::Prose if self.known.has_in_error(label) => label.to_owned(),
            // The rules look for words such as `NotFound` in a code.
            TextKind::Code => parts(label, &BETWEEN_WORDS, |word| {
                let piece = |it| if is_prose(it) { it.to_owned() } else { self.stand_ins.word(it) };
                pieces(word).map(piece).collect()
            }),
            _ => parts(label, &BETWEEN_WORDS, |word| self.stand_ins.word(word)),
        }
    }
}
