//! Is this the same value? Every comparison of two values that allows for respelling comes here.

use jiff::Timestamp;
use serde_json::Value;

use crate::json::{Doc, Kind, Node};
use crate::redact::comparable;

/// A later one is closer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::analysis) enum Likeness {
    Unlike,
    /// The same meaning in another form.
    Reworded,
    Reordered,
    /// The same text in another letter case.
    Respelt,
    Exact,
}

use Likeness::*;

impl Likeness {
    pub fn is_same(self) -> bool {
        self > Unlike
    }
}

/// How like what a client has is what Azure makes of it. Azure completes a value, as it does a version,
/// so the order of the two matters.
pub(in crate::analysis) fn likeness(ours: Node, theirs: Node) -> Likeness {
    match (ours.kind(), theirs.kind()) {
        _ if ours == theirs => Exact,
        (Kind::Array, Kind::Array) => of_lists(ours, theirs),
        _ if ours.is_container() || theirs.is_container() => Unlike,
        (a, b) if a == b => of_texts(theirs.key(), ours.text(), theirs.text()),
        _ => of_texts(theirs.key(), ours.text(), theirs.text()).min(Reworded),
    }
}

/// The same for a literal of a configuration.
pub fn is_same_value(written: &Value, held: &Value) -> bool {
    let both = Doc::from_value(written).zip(Doc::from_value(held));
    both.is_some_and(|(written, held)| likeness(written.node(), held.node()).is_same())
}

fn of_lists(ours: Node, theirs: Node) -> Likeness {
    let texts = |list: Node| -> foldhash::HashSet<_> { list.children().map(member_key).collect() };
    let is_reworded = |(a, b): (Node, Node)| {
        let is_plain = !a.is_container() && !b.is_container();
        a == b || is_plain && of_texts(theirs.key(), a.text(), b.text()).is_same()
    };
    if ours.unordered_hash() == theirs.unordered_hash() {
        Reordered
    } else if texts(ours) == texts(theirs) {
        Respelt
    } else if ours.children().count() == theirs.children().count()
        && ours.children().zip(theirs.children()).all(is_reworded)
    {
        Reworded
    } else {
        Unlike
    }
}

/// Equal for two members of lists that differ at most in letter case.
pub(super) fn member_key(member: Node) -> String {
    if member.is_container() { member.hash().to_string() } else { member.text().to_lowercase() }
}

/// `key` is the name of the field.
pub(super) fn of_texts(key: &str, ours: &str, theirs: &str) -> Likeness {
    if ours == theirs {
        Exact
    } else if ours.eq_ignore_ascii_case(theirs) {
        Respelt
    } else if is_restated(key, ours, theirs) {
        Reworded
    } else {
        Unlike
    }
}

/// Text without its spaces and its letter case.
pub(in crate::analysis) fn plain(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

/// The ways in which Azure is known to restate a value without changing what it says.
fn is_restated(key: &str, sent: &str, held: &str) -> bool {
    let ours = plain(sent);
    let theirs = plain(held);
    let ours = ours.trim_matches('/');
    let theirs = theirs.trim_matches('/');
    // `1.5` is another amount than `1`, unless the field is a version.
    let is_version =
        || key.to_ascii_lowercase().contains("version") || theirs.matches('.').count() > 1;
    // A version gets its further numbers, an address its mask, and a host its final dot.
    let is_completed = theirs.strip_prefix(ours).is_some_and(|rest| {
        let is_numbered = ours.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        is_numbered && rest.starts_with('.') && is_version() || ["/32", "."].contains(&rest)
    });
    let json = |text: &str| {
        let value = serde_json::from_str::<Value>(text).ok();
        value.filter(|it| !(it.is_number() && is_version()))
    };
    let duration = |text: &str| {
        let span = text.starts_with('P').then(|| text.parse::<jiff::Span>().ok())??;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()
    };
    let second = |text: &str| Some(text.parse::<Timestamp>().ok()?.as_second());
    let is_same_time = || second(sent).zip(second(held)).is_none_or(|(a, b)| a == b);

    ours == theirs
        || is_completed
        || amount(ours).is_some_and(|it| Some(it) == amount(theirs) && !is_version())
        || is_short_for(ours, theirs)
        || is_short_for(theirs, ours)
        || is_a_time(sent) && is_a_time(held) && is_same_time()
        || duration(sent).is_some_and(|it| Some(it) == duration(held))
        || json(sent).is_some_and(|it| Some(it) == json(held))
}

/// A decimal number, without the zeros that end its fraction.
fn amount(text: &str) -> Option<(&str, &str)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    text.parse::<f64>().is_ok().then(|| (whole, fraction.trim_end_matches('0')))
}

/// Whether `long` is a full id or URL for `short`, which is a name or a relative one.
fn is_short_for(short: &str, long: &str) -> bool {
    let mut segments = long.rsplit('/').peekable();
    segments.peek().copied() == short.rsplit('/').next()
        && long.contains("subscriptions/")
        && short.rsplit('/').all(|wanted| segments.any(|segment| segment == wanted))
}

pub(in crate::analysis) fn is_time(node: Node) -> bool {
    node.as_str().is_some_and(is_a_time)
}

fn is_a_time(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && (text.parse::<Timestamp>().is_ok()
            || text.len() > 18 && text.parse::<jiff::civil::DateTime>().is_ok())
}

/// Of two unequal values. A plan's reads have a hash where the apply's have the text itself.
pub(super) fn differ_only_in_redaction(a: Node, b: Node) -> bool {
    if a.kind() != Kind::Array || b.kind() != Kind::Array {
        return !comparable(a.text(), b.text());
    }
    a.children().count() == b.children().count()
        && a.children().zip(b.children()).all(|(a, b)| a == b || differ_only_in_redaction(a, b))
}
