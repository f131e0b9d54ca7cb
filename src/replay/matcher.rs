//! Compares a request with a recorded one, and explains a miss.

use crate::arm::Profile;
use crate::json::{Change, Differ, Kind, Node, Path};
use crate::record::Entry;
use crate::redact::has_marker;
use crate::redact::withhold;
use crate::report::brief;

const MOST_DIFFERENCES: usize = 20;

/// A line for each way in which `request` is not the `recorded` write.
pub(super) fn differences(recorded: &Entry, request: &Entry, exempt: &[Path]) -> Vec<String> {
    if recorded.method != request.method {
        return vec![format!("  the recording has a {}", recorded.method)];
    }
    let (old, new) = match (&recorded.request.body, &request.request.body) {
        (Some(old), Some(new)) => (old.node(), new.node()),
        (None, None) => return Vec::new(),
        (Some(_), None) => {
            return vec!["  the recorded request has a JSON body, and this one has none".into()];
        }
        (None, Some(_)) => {
            return vec!["  the recorded request has no JSON body, and this one has".into()];
        }
    };
    let profile = Profile::of_family(&recorded.url().resource_type());
    let mut changes = Differ::new(&profile.array_keys).diff(&Path::default(), old, new);
    changes.retain(|change| {
        !exempt.iter().any(|path| path.occurs_in(&change.path))
            && !change.old.zip(change.new).is_some_and(|(old, new)| fits(old, new))
    });
    let line = |Change { mut path, old, new, .. }| {
        // The recording is the user's own file. What a client sends now may be sensitive.
        let recorded = old.map(Node::to_value);
        let mut sent = new.map(Node::to_value);
        if let Some(sent) = &mut sent {
            withhold::in_value(sent, &path, profile);
        }
        withhold::in_path(&mut path, profile);
        format!(
            "  {path}: recorded {}, sent {}",
            brief(recorded.as_ref(), 60),
            brief(sent.as_ref(), 60)
        )
    };
    let mut lines: Vec<_> = changes.into_iter().map(line).collect();
    if lines.len() > MOST_DIFFERENCES {
        lines[MOST_DIFFERENCES] = format!("  and {} more", lines.len() - MOST_DIFFERENCES);
        lines.truncate(MOST_DIFFERENCES + 1);
    }
    lines
}

/// Equal, with a redacted value standing for any value.
pub(super) fn fits(recorded: Node, sent: Node) -> bool {
    let same_shape =
        recorded.kind() == sent.kind() && recorded.children().count() == sent.children().count();
    match recorded.kind() {
        _ if recorded == sent => true,
        Kind::String => {
            has_marker(recorded.text()) && !sent.is_container() && sent.kind() != Kind::Null
        }
        Kind::Array => {
            same_shape && recorded.children().zip(sent.children()).all(|(a, b)| fits(a, b))
        }
        Kind::Object => {
            same_shape && recorded.children().all(|a| sent.get(a.key()).is_some_and(|b| fits(a, b)))
        }
        _ => false,
    }
}

/// Says that `request` is not in the recording, and what comes closest.
pub(super) fn nearest(request: &Entry, entries: &[Entry], exempt: &[Path]) -> String {
    let wanted: Vec<_> = request.url().segments().collect();
    let likeness = |entry: &&Entry| {
        let segments: Vec<_> = entry.url().segments().collect();
        let same = segments.iter().zip(&wanted).filter(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        (
            2 * same as isize - segments.len().abs_diff(wanted.len()) as isize,
            entry.method == request.method,
        )
    };
    let Some(near) = entries.iter().max_by_key(likeness) else {
        return "is not in the recording, which is empty".into();
    };
    let is_same_target = near.method == request.method && near.url().key() == request.url().key();
    let mut lines = vec![match is_same_target && request.method != "GET" {
        true => format!("comes after the last recorded write to it, #{}", near.seq),
        false => format!(
            "is not in the recording; the nearest is #{}, {} {}",
            near.seq, near.method, near.url
        ),
    }];
    if near.method == request.method {
        lines.extend(differences(near, request, exempt));
    }
    lines.join("\n")
}
