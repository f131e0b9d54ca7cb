//! How well a line fits an open dump, by what is known of Go's dumps and of ARM's messages.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::open_dumps::OpenDump;
use crate::arm::Url;
use crate::arm::operation::{POLL_HEADERS, is_operation_type};
use crate::import::http_dump::Line;
use crate::json::{Scan, Scanned};

/// The fit of a line that is most likely no part of any dump.
pub(super) const LAST_RESORT: i32 = -100;

// What each kind of agreement is worth, or costs, for a body. Each outweighs all that come after it.
const OTHER_LENGTH: i32 = 16;
const SAME_ID: i32 = 8;
const HEADERS_ARE_OVER: i32 = 4;
const SAME_NAME: i32 = 2;
const RIGHT_KIND: i32 = 1;

const ONLY_IN_REQUESTS: [&str; 6] =
    ["host", "user-agent", "accept", "odata-max", "if-", "authoriz"];
const ONLY_IN_RESPONSES: [&str; 8] =
    ["azure-async", "location", "date", "server", "retry-after", "expires", "pragma", "x-ms-r"];

/// What a body says of whose it is.
#[derive(Default, Deserialize)]
pub(super) struct Names {
    id: Option<String>,
    name: Option<String>,
    error: Option<IgnoredAny>,
    #[serde(alias = "value")]
    status: Option<IgnoredAny>,
    /// Some dump is sure to be waiting for a body of just its length.
    #[serde(skip)]
    is_awaited: bool,
}

impl Names {
    pub fn among(open: &[OpenDump], text: &str) -> Self {
        let awaits = |it: &OpenDump| it.dump.is_before_body() && it.dump.length == Some(text.len());
        Self { is_awaited: open.iter().any(awaits), ..Self::of(text) }
    }

    fn of(text: &str) -> Self {
        let first = serde_json::Deserializer::from_str(text).into_iter().next();
        first.and_then(Result::ok).unwrap_or_default()
    }

    /// `None` if it has no id.
    pub fn is_of(&self, open: &OpenDump) -> Option<bool> {
        Some(Url::split(self.id.as_ref()?).key() == url(open).key())
    }

    /// An operation that has failed has an error too, beside its status.
    fn is_error(&self) -> bool {
        self.error.is_some() && self.status.is_none()
    }

    fn is_of_kind_for(&self, open: &OpenDump) -> bool {
        match open.dump.status() {
            None if open.dump.word(0) == "POST" => false,
            None => self.id.is_none() && self.error.or(self.status).is_none(),
            Some(400..) => self.is_error(),
            Some(_) if is_a_resource(url(open)) => self.id.is_some(),
            Some(_) => !self.is_error(),
        }
    }
}

/// Whether it can be written to, which a list and an operation cannot.
pub(super) fn is_a_resource(url: Url) -> bool {
    url.resource().is_some_and(|id| !is_operation_type(id.resource_type()))
}

fn url(open: &OpenDump) -> Url<'_> {
    Url::split(open.answers.as_ref().map_or(open.dump.word(1), |(url, _)| url))
}

fn answers_a_write(open: &OpenDump) -> bool {
    matches!(open.answers, Some((_, true)))
}

/// More is better. `None` if the line cannot be the next of this dump.
pub(super) fn fit(open: &OpenDump, line: &Line, text: &str, names: Option<&Names>) -> Option<i32> {
    let dump = &open.dump;
    let is_response = open.answers.is_some();
    match (line, dump.scan()) {
        (_, Some(scan)) if matches!(scan.over(text), Scanned::Broken) => None,
        // Anything can stand in a string, so every other dump comes first.
        (_, Some(scan)) if scan.is_in_string() && !matches!(line, Line::Other) => Some(LAST_RESORT),
        (Line::Other, Some(_)) => Some(0),
        (_, Some(_)) => None,
        (Line::Request(_), _) => (dump.first_line.is_empty() && !is_response).then_some(0),
        (Line::Status(first), _) => (dump.first_line.is_empty() && is_response)
            .then(|| -i32::from(first.contains(" 201") && !answers_a_write(open))),
        // The lines that another dump got in its place are still to come.
        (Line::Header(name, value), _) if open.is_mixed => Some(of_header(open, name, value)),
        _ if !dump.is_before_body() => None,
        (Line::Header(name, value), _) => Some(of_header(open, name, value)),
        // A request with no body ends in two blank lines.
        (Line::Blank, _) if dump.in_body => dump.is_whole().then_some(1),
        (Line::Blank, _) => {
            let last = dump.names.last().map_or("", String::as_str);
            let is_last = last == "accept-encoding" || is_response && last.starts_with("x-");
            Some(2 * i32::from(is_last || is_response && dump.length == Some(0)))
        }
        (Line::Other, _) => dump.may_have_body().then(|| of_body(open, text, names)),
    }
}

fn of_header(open: &OpenDump, name: &str, value: &str) -> i32 {
    let dump = &open.dump;
    let is_response = open.answers.is_some();
    let foreign = if is_response { &ONLY_IN_REQUESTS[..] } else { &ONLY_IN_RESPONSES };
    let is_length = name == "content-length";
    if dump.names.iter().any(|known| known == name)
        || foreign.iter().any(|start| name.starts_with(start))
        || is_length && value != "0" && !dump.may_have_body()
    {
        return LAST_RESORT;
    }
    let is_in_order =
        dump.names.last().is_none_or(|last| place(last) < place(name)) || is_length && value == "0";
    let is_owed = POLL_HEADERS.contains(&name) && answers_a_write(open);
    // The order may be off because earlier lines were mixed up, so a length cannot go by it.
    2 * i32::from(is_owed) + i32::from(is_in_order && !dump.in_body || is_length && open.is_mixed)
}

/// Go writes a few headers first and one last, and sorts the rest.
fn place(name: &str) -> (u8, &str) {
    match name {
        "host" => (0, name),
        "user-agent" => (1, name),
        "connection" | "content-length" | "transfer-encoding" => (2, name),
        "accept-encoding" => (4, name),
        _ => (3, name),
    }
}

fn of_body(open: &OpenDump, text: &str, names: Option<&Names>) -> i32 {
    let is_other_length = match Scan::default().over(text) {
        Scanned::Broken => return LAST_RESORT,
        Scanned::Ended(end) if names.is_some_and(|it| it.is_awaited) => {
            open.dump.length.or(open.unsure_length) != Some(end)
        }
        Scanned::Ended(end) => open.dump.length.is_some_and(|length| length != end),
        Scanned::Unfinished(_) => false,
    };
    let by_form = HEADERS_ARE_OVER * i32::from(open.dump.in_body || open.is_mixed)
        - OTHER_LENGTH * i32::from(is_other_length);
    let Some(names) = names else { return by_form };
    let own_name = url(open).segments().next_back().unwrap_or_default();
    let is_named = names.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(own_name));
    by_form
        + names.is_of(open).map_or(0, |is_its| if is_its { SAME_ID } else { -SAME_ID })
        + SAME_NAME * i32::from(is_named)
        + RIGHT_KIND * i32::from(names.is_of_kind_for(open))
}

/// Of the status lines that may be this response's, the one that its body agrees with. Empty if
/// that leaves open whether the request succeeded.
pub(super) fn status_line<'a>(
    open: &'a OpenDump,
    rivals: impl Iterator<Item = &'a OpenDump> + Clone,
) -> &'a str {
    let has_error = |it: &OpenDump| Names::of(&it.dump.body).is_error();
    // With no body, it is known to have succeeded only if the error is another's.
    let is_known = !open.dump.body.is_empty() || rivals.clone().any(has_error);
    let is_error = has_error(open);
    let agrees = |it: &&OpenDump| {
        it.dump.status().is_some_and(|status| !is_known || (status >= 400) == is_error)
    };
    let possible: Vec<_> = std::iter::once(open).chain(rivals).filter(agrees).collect();
    let class = |it: &OpenDump| it.dump.status().map(|status| status / 100);
    let first =
        possible.first().filter(|first| possible.iter().all(|it| class(it) == class(first)));
    first.map_or("", |first| &first.dump.first_line)
}
