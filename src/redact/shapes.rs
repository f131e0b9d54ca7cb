//! Knows a secret by its shape, wherever in a text it stands.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::Regex;

use super::clean::{search_once, subject};
use super::labelled;
use super::secret::{compile, ends_with_marker, is_marker};
use crate::words::is_any;

pub(super) type Spans = Vec<Range<usize>>;

/// No token or key that is known by its own look is shorter.
const SHORTEST_TOKEN: usize = 20;

static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?x)
          -----BEGIN\ [A-Z0-9\ ]*PRIVATE\ KEY(?s:.)* | PuTTY-User-Key-File-(?s:.)*
        | eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*              # a JWT
        | YXBpVmVyc2lvbjog[A-Za-z0-9+/=]{16,}                                     # a kubeconfig
        | [A-Za-z0-9_~.-]{3}[78]Q~[A-Za-z0-9_~.-]{31,34}                          # an Entra secret
        | (?-u:\b)(?:
            (?:gh[pousr]|hf|npm|[sr]k_live|[sr]k_test|whsec|do[opr]_v1|shpat)_[A-Za-z0-9]{16,}
          | (?:github_pat_|gl(?:pat|rt|dt)-|glsa_|dckr_pat_|pypi-AgE|xox[abeprs]-|xapp-|hv[sb]\.
              |sk-(?:proj|ant|svcacct)-|AIza|ya29\.|GOCSPX-|NRAK-|dt0c01\.|tskey-|AGE-SECRET-KEY-)
            [A-Za-z0-9_.-]{16,}
          | sk-[A-Za-z0-9]{20,} | dapi[0-9a-f]{32} | (?:AKIA|ASIA)[A-Z0-9]{16}
          | SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}
        )
        | \.atlasv1\.[A-Za-z0-9_-]{16,} | \$(?:2[aby]|[156y]|apr1)\$[A-Za-z0-9./$=]{16,}
        | (?i-u:sig|password|secret|token)%3[Dd][^&\s"']+                         # in a nested URL
        # Whoever has a webhook's address may post to it.
        | (?:hooks\.slack\.com|webhook\.office\.com|outlook\.office\.com/webhook
            |discord(?:app)?\.com/api/webhooks|events\.pagerduty\.com/integration)/[^\s"']+
        | api\.telegram\.org/bot[^\s"']+
        "#,
    )
});

/// `text` with whatever is shaped like a secret replaced, or `None` if nothing is.
pub(super) fn mask_shapes(text: &str, mask: impl Fn(&str) -> String) -> Option<String> {
    mask_spans(text, find(text), mask)
}

/// `spans` must include those that [`find`] gives.
pub(super) fn mask_spans(
    text: &str,
    spans: Spans,
    mask: impl Fn(&str) -> String,
) -> Option<String> {
    if spans.is_empty() {
        return None;
    }
    let once = replace(text, spans, &mask);
    // Masking one part can make a new shape of what is around it. Then all of it goes.
    let clean = if replace(&once, find(&once), &mask) == once { once } else { mask(text) };
    (clean != text).then_some(clean)
}

fn replace(text: &str, mut spans: Spans, mask: &impl Fn(&str) -> String) -> String {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, span| {
        let overlaps = next.start < span.end;
        if overlaps {
            span.end = span.end.max(next.end);
        }
        overlaps
    });
    let mut clean = String::new();
    let mut done = 0;
    for span in spans {
        clean.extend([&text[done..span.start], &mask(&text[span.clone()])]);
        done = span.end;
    }
    clean + &text[done..]
}

/// Where the secrets in `text` are. The spans may overlap.
pub(super) fn find(text: &str) -> Spans {
    if text.len() < SHORTEST_TOKEN && !has_syntax(text) {
        return Spans::new();
    }
    let mut spans = Spans::new();
    search_once(subject(text), || {
        spans = find_within(text, 2);
        spans.is_empty()
    });
    spans
}

/// Most names, ids and enumerations have no punctuation that could set a secret off.
fn has_syntax(text: &str) -> bool {
    text.bytes().fold(false, |has, byte| has | matches!(byte, b'=' | b':' | b' ' | b'<' | b'\t'))
}

/// `layers` is how many times base64 may still be decoded.
fn find_within(text: &str, layers: usize) -> Spans {
    let has_syntax = has_syntax(text);
    let mut spans = Spans::new();
    if text.len() >= SHORTEST_TOKEN && (has_syntax || !text.starts_with("/subscriptions/")) {
        spans.extend(TOKENS.find_iter(text).map(|token| token.range()));
        in_base64(text, layers, &mut spans);
    }
    if has_syntax {
        in_addresses(text, &mut spans);
        labelled::find(text, &mut spans);
        spans.retain(|span| !span.is_empty() && !is_marker(&text[span.clone()]));
    }
    spans
}

/// Finds keys, and base64 that has a secret inside.
fn in_base64(text: &str, layers: usize, spans: &mut Spans) {
    let bytes = text.as_bytes();
    let mut end = 0;
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let line = |at: usize| bytes[at..].iter().take_while(|byte| is_digit(byte)).count();
    while let Some(gap) = bytes[end..].iter().position(is_digit) {
        let start = end + gap;
        let mut last_line = line(start);
        end = start + last_line;
        // Tools wrap base64 at 64 or 76 columns.
        while matches!(last_line, 64 | 76)
            && let Some(next) = ["\n", "\r\n"].iter().find(|it| text[end..].starts_with(**it))
        {
            last_line = line(end + next.len());
            end += next.len() + last_line;
        }
        // Most clusters have a public key, which may end like a storage key.
        let key_types = ["ssh-rsa ", "ssh-ed25519 ", "nistp256 ", "nistp384 ", "nistp521 "];
        let is_public = || {
            text[start..].starts_with("AAAA")
                && key_types.iter().any(|name| text[..start].ends_with(name))
        };
        if end - start < SHORTEST_TOKEN || is_public() {
            continue;
        }
        let run = &text[start..end];
        let padding = bytes[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
        // Azure's newer keys carry a signature, so that scanners can find them.
        let signatures = ["JQQJ9", "+ASb", "+AEh", "+ARm", "+ACR", "AzCa", "AzFu", "AzSe", "AIoT"];
        let is_signed = run.len() >= 43 && signatures.iter().any(|it| run.contains(it));
        let is_256_bits = (run.len(), padding, text.len()) == (43, 1, 44);
        if is_signed || is_256_bits || layers > 0 && encodes_secret(run, layers - 1) {
            spans.push(start..end + padding);
        } else if last_line >= 86 && padding == 2 {
            spans.push(end - 86..end + padding); // a storage key
        }
    }
}

fn encodes_secret(base64: &str, layers: usize) -> bool {
    let decode = |most: usize| {
        let mut digits: Vec<u8> =
            base64.bytes().filter(|byte| !byte.is_ascii_whitespace()).take(most).collect();
        digits.truncate(digits.len() / 4 * 4);
        STANDARD_NO_PAD.decode(digits).unwrap_or_default()
    };
    // The start tells a text from anything else, and only a text is worth decoding whole.
    let bytes = decode(64);
    match bytes[..] {
        // In DER, a private key or a PFX file starts with its version, and a certificate does not.
        [0x30, 0x82, _, _, 2, 1, 0 | 1 | 3, ..]
        | [0x30, 0x83, _, _, _, 2, 1, 3, ..]
        | [0x30, 0x81, _, 2, 1, 0 | 1, ..]
        | [0x30, ..=0x80, 2, 1, 0 | 1 | 3, ..] => true,
        // A Java key store, and gzip, which could hold anything.
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0x1f, 0x8b, 8, ..] => true,
        _ if bytes.starts_with(b"openssh-key-v1") => true,
        _ => {
            // PowerShell encodes its commands in UTF-16.
            let letters = |bytes: Vec<u8>| bytes.into_iter().filter(|byte| *byte != 0);
            let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
            letters(bytes).take(8).filter(is_text).count() >= 5 && {
                let whole: Vec<u8> = letters(decode(usize::MAX)).collect();
                !find_within(&String::from_utf8_lossy(&whole), layers).is_empty()
            }
        }
    }
}

/// Finds `user:password@host`, with or without a scheme, and `scheme://token@host`.
fn in_addresses(text: &str, spans: &mut Spans) {
    let mut start = 0;
    for word in text.split(|c: char| c.is_ascii_whitespace() || c == '"') {
        let mut hosts = word.rmatch_indices('@').map(|(at, _)| at).filter(|at| {
            let host = &word[at + 1..];
            host.starts_with(|c: char| c.is_alphanumeric() || c == '[')
                && !host.starts_with("sha256:")
        });
        if let Some(at) = hosts.next() {
            spans.extend(user_info(&word[..at]).map(|from| start + from..start + at));
        }
        start += word.len() + 1;
    }
}

/// Where the credentials start, in what stands before an `@`.
fn user_info(before: &str) -> Option<usize> {
    let Some(mut at) = before.find("://") else {
        let (user, password) = before.split_once(':')?;
        let user = user.rsplit(['=', '\'', ',', ';', '(']).next()?;
        let is_address = is_any(user, &["mailto", "sip", "smtp", "user", "group", "upn"])
            && !password.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit());
        return (!is_address && !user.contains('/') && !ends_with_marker(before))
            .then(|| before.len() - password.len() - user.len() - 1);
    };
    // In a list of addresses, an earlier one may have no credentials.
    loop {
        let scheme = &before[..at];
        let rest = &before[at + 3..];
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let is_secret = match authority.split_once(':') {
            // A password may have a slash in it, so only a port says that this is a host.
            Some((_, port)) => path.is_empty() || port.parse::<u16>().is_err(),
            // These name a container, or an account that signs in with a key.
            None => {
                let named = ["abfs", "abfss", "wasb", "wasbs", "ssh"];
                path.is_empty() && rest != "git" && !named.iter().any(|it| scheme.ends_with(it))
            }
        };
        if is_secret {
            return Some(at + 3);
        }
        at += 3 + rest.find("://")?;
    }
}
