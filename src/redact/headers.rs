//! Headers pass an allow-list, and URLs lose their signatures.

use percent_encoding::percent_decode_str;

use super::echo::{Echoes, HiddenAs};
use super::names::is_secret_name;
use super::secret::SecretKey;
use super::shapes::{self, mask_spans};
use crate::arm::Url;
use crate::arm::operation::POLL_HEADERS;
use crate::record::Headers;

/// Not a hash: a poll's signature changes all the time, and nothing is learnt from that.
const MASK: &str = "REDACTED";

pub(super) fn is_allowed(name: &str) -> bool {
    matches!(
        name,
        "azure-asyncoperation"
            | "commandname"
            | "content-type"
            | "etag"
            | "if-match"
            | "if-none-match"
            | "location"
            | "retry-after"
            | "user-agent"
            | "x-ms-client-request-id"
            | "x-ms-correlation-request-id"
            | "x-ms-error-code"
            | "x-ms-failure-cause"
            | "x-ms-request-id"
    ) || name.starts_with("x-ms-ratelimit-remaining-")
}

pub(super) fn tells_of_error(name: &str) -> bool {
    matches!(name, "x-ms-error-code" | "x-ms-failure-cause")
}

pub(super) fn clean(headers: &mut Headers, key: &SecretKey, echoes: &mut Echoes) {
    headers.retain(|name, _| is_allowed(name));
    for (name, value) in headers {
        if POLL_HEADERS.contains(&name.as_str()) {
            clean_url(value, echoes);
        } else {
            key.scrub_in_place(value);
        }
    }
}

pub(super) fn clean_url(url: &mut String, echoes: &mut Echoes) {
    // Masking a shape can take a `?` with it, after which the query starts somewhere else.
    for _ in 0..4 {
        mask_parameters(url, echoes);
        let spans = shapes::find(url);
        for span in &spans {
            remember(&url[span.clone()], echoes);
        }
        match mask_spans(url, spans, |_| MASK.to_owned()) {
            Some(masked) => *url = masked,
            None => return,
        }
    }
    MASK.clone_into(url);
}

fn remember(secret: &str, echoes: &mut Echoes) {
    if secret != MASK {
        echoes.remember(&percent_decode_str(secret).decode_utf8_lossy(), HiddenAs::Known);
    }
}

fn mask_parameters(url: &mut String, echoes: &mut Echoes) {
    // ARM signs poll URLs with t, c, s and h.
    let is_secret = |name: &str| {
        matches!(name, "t" | "c" | "s" | "h" | "sig" | "code" | "key")
            || is_secret_name(name) && !name.to_ascii_lowercase().ends_with("skiptoken")
    };
    let parts = Url::split(url);
    if parts.parameters().any(|(name, _)| is_secret(name)) {
        let masked = parts.query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) if is_secret(name) => {
                // Every poll has a signature of its own, and an error that quotes one quotes its URL.
                if name.len() > 1 {
                    remember(value, echoes);
                }
                format!("{name}={MASK}")
            }
            _ => pair.to_owned(),
        });
        let query = masked.collect::<Vec<_>>().join("&");
        url.replace_range(url.len() - parts.query.len().., &query);
    }
}
