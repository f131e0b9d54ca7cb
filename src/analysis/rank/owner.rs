//! Which values Azure owns. A copy of one in a configuration is refused, or soon out of date.

use serde_json::Value;

use crate::analysis::finding::Suspect;
use crate::arm::Profile;
use crate::json::{Doc, Path};

/// Says who owns what Azure holds for a suspect, unless that is the user. `held` gives what is at a path.
pub(in crate::analysis) fn ownership(
    suspect: &Suspect,
    profile: &Profile,
    held: impl Fn(&Path) -> Option<Doc>,
) -> Option<String> {
    let path = suspect.keyed_path();
    let (theirs, ours) = match suspect.planned.as_ref().filter(|_| suspect.is_unjoined()) {
        Some(attribute) => (Some(&attribute.before), Some(&attribute.after)),
        None => (suspect.held.as_ref(), suspect.sent.as_ref()),
    };
    let ours = names_in(ours);
    let added = names_in(theirs).into_iter().filter(|name| !ours.contains(name));
    let reserved =
        path.last_key().into_iter().chain(added).find_map(|name| profile.reserved_by(name));
    let reserved = reserved.map(|(start, by)| format!("{by} owns whatever starts with {start}"));
    reserved.or_else(|| Some(format!("{} owns it", profile.owner(&path, held)?)))
}

/// The members of a list, or the keys of a map.
fn names_in(value: Option<&Value>) -> foldhash::HashSet<&str> {
    match value {
        Some(Value::Array(members)) => members.iter().filter_map(Value::as_str).collect(),
        Some(Value::Object(entries)) => entries.keys().map(String::as_str).collect(),
        _ => Default::default(),
    }
}
