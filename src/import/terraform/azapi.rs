//! azapi's record of one exchange, which is a line of JSON.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;

use crate::record::{Failure, Omitted};
use crate::redact::{RawExchange, RawMessage};

/// The request's method and URL. Inside a body, the quotes would be escaped.
static TARGET: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    ["method", "url"].map(|key| {
        Regex::new(&format!(r#""{key}": ?("(?:[^"\\]|\\.)*")"#)).expect("the pattern is valid")
    })
});

#[derive(Deserialize)]
struct Traffic {
    request: Side,
    response: Side,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Side {
    method: String,
    url: String,
    status_code: u16,
    headers: Option<BTreeMap<String, String>>,
    body: String,
}

fn message(headers: Option<BTreeMap<String, String>>, body: String) -> RawMessage {
    let mut message = RawMessage::default();
    for (name, value) in headers.iter().flatten() {
        message.add_header(name, value);
    }
    message.omitted = (body == "REDACTED").then_some(Omitted::NotInSource);
    message.body = body.into();
    message
}

pub(super) fn exchange(time: Timestamp, json: &str) -> Option<RawExchange> {
    let Traffic { request, response } =
        serde_json::Deserializer::from_str(json).into_iter().next()?.ok()?;
    let sent = if request.method == "DELETE" { String::new() } else { request.body };
    Some(RawExchange {
        time,
        method: request.method,
        url: request.url,
        status: (response.status_code != 0).then_some(response.status_code),
        request: message(request.headers, sent),
        response: message(response.headers, response.body),
        ..RawExchange::default()
    })
}

/// What is left of a broken record, if that shows which request it was.
pub(super) fn remains(time: Timestamp, json: &str) -> Option<RawExchange> {
    let [method, url] =
        TARGET.each_ref().map(|key| serde_json::from_str(&key.captures(json)?[1]).ok());
    let error = Some(Failure::BrokenOff("the log's record of this is broken".into()));
    let mut exchange =
        RawExchange { time, method: method?, url: url?, error, ..Default::default() };
    exchange.request.omitted = Some(Omitted::Incomplete);
    Some(exchange)
}
