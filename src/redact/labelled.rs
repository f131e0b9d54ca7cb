//! Finds the secrets that a text itself labels: in a connection string, a query, a command line, a
//! script, XML, or JSON and YAML inside a string.
//!
//! Every search goes on from where the last value ended, so the time is linear in the text.

use std::ops::Range;

use super::names::is_secret_name;
use super::secret::{is_harmless, starts_with_marker};
use super::shapes::Spans;
use crate::words::is_any;

/// Words that stand between a header's name and its token.
const SCHEMES: [&str; 5] = ["Basic", "Bearer", "Digest", "SharedKey", "Token"];

/// Looking for the end of an element that has none reads the whole text, so that is done only so often.
const MOST_UNCLOSED: usize = 8;

pub(super) fn find(text: &str, spans: &mut Spans) {
    let mut found = Spans::new();
    assignments(text, &mut found);
    arguments(text, &mut found);
    elements(text, &mut found);
    spans.extend(found.into_iter().filter(|span| {
        let value = &text[span.clone()];
        !is_harmless(value) && value != "null" && !starts_with_marker(value)
    }));
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// `name=value` and `name: value`.
fn assignments(text: &str, spans: &mut Spans) {
    let mut done = 0;
    let mut is_announced = false;
    for at in memchr::memchr2_iter(b'=', b':', text.as_bytes()) {
        if at < done {
            continue;
        }
        let named = text[..at].trim_end_matches([' ', '\t']).trim_end_matches(['"', '\'', '\\']);
        let before = named.trim_end_matches(is_in_name);
        let name = &named[before.len()..];
        let start = text.len() - text[at + 1..].trim_start_matches([' ', '\t']).len();
        let is_in_query = before.ends_with(['?', '&']);
        // `key1=value1` is how labels and taints are written.
        let is_secret = is_secret_name(name)
            && !is_any(name.trim_end_matches(char::is_numeric), &["key"])
            || is_in_query && is_any(name, &["code", "key", "s", "h"])
            || before.ends_with(';') && is_any(name, &["key"])
            || is_announced && is_any(name, &["value"]);
        if is_secret {
            let value = match &text[at..=at] {
                "=" => assigned(text, start, before),
                _ => after_colon(text, start, before),
            };
            done = value.as_ref().map_or(done, |value| value.end);
            spans.extend(value);
        } else if is_any(name, &["name", "key"]) {
            // As in `<add key="Password" value="…"/>`.
            let label = text[start..].trim_start_matches(['"', '\'', '\\']);
            is_announced = label.split(|c| !is_in_name(c)).next().is_some_and(is_secret_name);
        }
    }
}

fn assigned(text: &str, start: usize, before: &str) -> Option<Range<usize>> {
    let rest = &text[start..];
    if rest.starts_with('=') {
        return None;
    }
    if rest.starts_with('{') {
        return Some(start..rest.find('}').map_or(text.len(), |end| start + end + 1));
    }
    let value =
        quoted(text, start).unwrap_or_else(|| match before.trim_end().chars().next_back() {
            Some('?' | '&') => until(text, start, |c| c.is_whitespace() || "&\"'".contains(c)),
            // In a connection string, a password may have spaces in it.
            Some(';') => until(text, start, |c| ";\"\r\n".contains(c)),
            None if rest.contains(';') => until(text, start, |c| ";\"\r\n".contains(c)),
            _ => until(text, start, |c| c.is_whitespace() || ";\"".contains(c)),
        });
    let effects = [":NoSchedule", ":PreferNoSchedule", ":NoExecute"];
    let is_taint = effects.iter().any(|effect| text[value.clone()].ends_with(effect));
    // An empty span hides nothing, and still says how far the text has been read.
    Some(if is_taint { value.end..value.end } else { value })
}

/// A colon is common in prose, so a bare word after one counts only if it has the line to itself.
fn after_colon(text: &str, start: usize, before: &str) -> Option<Range<usize>> {
    if text[start..].starts_with(['{', '[', '/']) {
        return None;
    }
    quoted(text, start).or_else(|| {
        let first = word(text, start);
        if is_any(&text[first.clone()], &SCHEMES) && text[first.end..].starts_with(' ') {
            return Some(word(text, first.end + 1));
        }
        let is_break = |c: Option<char>| c.is_none_or(|c| c == '\n' || c == '\r');
        let is_alone = is_break(before.trim_end_matches([' ', '\t', '-']).chars().next_back())
            && is_break(text[first.end..].chars().next());
        let is_secret = is_alone || is_unlike_prose(&text[first.clone()]);
        Some(if is_secret { first } else { first.end..first.end })
    })
}

/// `--password value`, `Bearer value` and their like.
fn arguments(text: &str, spans: &mut Spans) {
    let mut next = 0;
    let mut done = 0;
    let mut previous = "";
    for this in text.split([' ', '\t', '\n']) {
        let start = next;
        next += this.len() + 1;
        if start < done || this.is_empty() {
            continue;
        }
        let is_introduced = is_any(previous, &["Basic", "Bearer"]) && this.len() >= 12
            || is_secret_name(previous)
                && previous.chars().all(is_in_name)
                && this.contains(|c: char| c.is_ascii_digit());
        if is_argument(previous, this) || is_introduced && is_unlike_prose(this) {
            let value = quoted(text, start).unwrap_or_else(|| word(text, start));
            done = value.end;
            spans.push(value);
        } else if this.starts_with("-p") && this.len() > 7 && is_unlike_prose(&this[2..]) {
            // As MySQL takes it. A flag such as `-profileName` has no digit.
            let has_digit = this.contains(|c: char| c.is_ascii_digit());
            if has_digit {
                spans.push(start + 2..start + this.len());
            }
        }
        previous = match (previous, this) {
            ("mkdir", "-p") => "",
            (_, "is") => previous,
            _ => this.trim_start_matches(['"', '\'']),
        };
    }
}

/// Whether `value` is a secret because it follows `flag` in a command.
pub(super) fn is_argument(flag: &str, value: &str) -> bool {
    let is_port_or_path = || {
        value.starts_with(['/', '.', '~'])
            || value.trim_end_matches("/tcp").bytes().all(|it| b"0123456789:.".contains(&it))
    };
    match flag {
        _ if value.starts_with('-') => false,
        "-p" | "-P" => !is_port_or_path(),
        "-u" | "--user" => value.contains(':') && !is_port_or_path(),
        _ if flag.starts_with('-') => flag.chars().all(is_in_name) && is_secret_name(flag),
        _ => {
            is_any(flag.trim_start_matches('('), &["ConvertTo-SecureString"])
                || matches!(flag, "PASSWORD" | "BY") && value.starts_with('\'')
        }
    }
}

/// `<Password>value</Password>`.
fn elements(text: &str, spans: &mut Spans) {
    let mut done = 0;
    let mut unclosed = 0;
    for at in memchr::memchr_iter(b'<', text.as_bytes()) {
        let name = until(text, at + 1, |c| !is_in_name(c) && c != ':');
        // HTML's script is not one that sets a machine up.
        if at < done
            || !is_secret_name(&text[name.clone()])
            || is_any(&text[name.clone()], &["script"])
        {
            continue;
        }
        let tag = until(text, name.end, |c| c == '>' || c == '<');
        if text[tag.end..].starts_with('>') && !text[..tag.end].ends_with('/') {
            let start = tag.end + 1;
            let length = text[start..].find(&format!("</{}", &text[name]));
            unclosed += usize::from(length.is_none());
            if length.is_some() || unclosed > MOST_UNCLOSED {
                done = length.map_or(text.len(), |length| start + length);
                spans.push(start..done);
            }
        }
    }
}

fn is_unlike_prose(word: &str) -> bool {
    let inner = word.trim_end_matches(['.', ',', ')', '\'', '"']).chars().skip(1);
    word.len() >= 6 && inner.into_iter().any(|c| !c.is_lowercase() && c != '-')
}

fn until(text: &str, start: usize, ends: impl Fn(char) -> bool) -> Range<usize> {
    start..text[start..].find(ends).map_or(text.len(), |length| start + length)
}

fn word(text: &str, start: usize) -> Range<usize> {
    until(text, start, |c| c.is_whitespace() || c == '"')
}

/// What stands between the quotes that open at `start`, or all the rest if they never close.
fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let quote = ["\"", "'", "\\\""].into_iter().find(|it| text[start..].starts_with(it))?;
    let start = start + quote.len();
    let mut end = start;
    while let Some(length) = text[end..].find(quote) {
        end += length;
        // A quote inside is escaped, or doubled.
        if text[end + quote.len()..].starts_with(quote) {
            end += 2 * quote.len();
        } else if text[start..end].ends_with('\\') {
            end += quote.len();
        } else {
            return Some(start..end);
        }
    }
    Some(start..text.len())
}
