//! Hides free text in what armtap prints unasked, beside a command's own output.
//!
//! Terraform hides a sensitive value there, and the traffic does not say which values those are. So
//! only field names, numbers, booleans, ids and what is known to be harmless stay.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::secret::{HIDDEN, compile, is_marker, withheld};
use super::text_kind::{TextKind, is_map, kind_under, segments};
use super::vocabulary::{is_azures, is_composed, is_spaced_value, is_value};
use crate::arm::{Profile, ResourceId};
use crate::json::{Path, Step};
use crate::words::ends_with;

static GUID: LazyLock<Regex> =
    LazyLock::new(|| compile("(?i-u)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"));

/// In a value that stands at `path`.
pub fn in_value(value: &mut Value, path: &Path, profile: &Profile) {
    each_free_text(value, path, profile, &mut |text| *text = withheld(text));
}

/// Acts on each text that is not known to be harmless.
pub fn each_free_text(
    value: &mut Value,
    path: &Path,
    profile: &Profile,
    act: &mut dyn FnMut(&mut String),
) {
    match value {
        Value::Array(members) => {
            let path = path.child(Step::Any);
            for member in members {
                each_free_text(member, &path, profile, act);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                each_free_text(field, &path.child(Step::key(key)), profile, act);
            }
        }
        Value::String(text) if !is_harmless(text, path, profile) => act(text),
        _ => {}
    }
}

/// In the values by which a path picks the members of lists.
pub fn in_path(path: &mut Path, profile: &Profile) {
    for at in 0..path.0.len() {
        let member = path.head(at + 1);
        let Step::Member(keys) = &mut path.0[at] else { continue };
        for (key, text) in keys {
            if !is_harmless(text, &member.child(Step::key(key)), profile) {
                *text = HIDDEN.into();
            }
        }
    }
}

/// What an error says, unless that is more than Azure's own words. A status stays beside its code.
pub fn in_error(text: &str) -> String {
    let (status, rest) = match text.split_once(' ') {
        Some((status, _)) if is_value(status) => text.split_at(status.len() + 1),
        _ => ("", text),
    };
    format!("{status}{}", if is_azures(rest, !rest.contains(' ')) { rest } else { HIDDEN })
}

fn is_harmless(text: &str, path: &Path, profile: &Profile) -> bool {
    let is_known = is_value(text) || is_spaced_value(text);
    if text.is_empty() || is_known || is_marker(text) || is_resource_id(text) {
        return true;
    }
    let Some(at) = path.0.iter().rposition(|step| step.as_key().is_some()) else { return false };
    let object = path.head(at);
    let key = path.0[at].as_key().unwrap_or_default();
    if is_map(profile, &object) {
        return false;
    }
    match kind_under(&object, key, false, TextKind::Text) {
        TextKind::Term => segments(text).all(is_composed),
        // A member's name is a part of its fields' names, and of its id.
        TextKind::Name => !object.is_root() && object.last_key().is_none(),
        // Elsewhere a GUID may well be a key.
        _ => (ends_with(key, "id") || ends_with(key, "ids")) && GUID.is_match(text),
    }
}

fn is_resource_id(text: &str) -> bool {
    text.starts_with('/') && !text.contains([' ', '?', '=']) && ResourceId::parse(text).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::redact::without_markers;

    #[test]
    fn only_names_numbers_booleans_ids_and_azures_own_words_stay() {
        let guid = "27d9f0c4-6b35-4e8a-b1f7-d2a64c815e09";
        let id = "/subscriptions/s/resourceGroups/g";
        let document = |[free, word, key]: [&str; 3]| {
            json!({
                "location": "West Europe",
                "tags": {"note": free, "mode": word, "agentId": key, "n": "3"},
                "properties": {
                    "count": 1234567, "on": true, "surge": "10%", "subnet": id, "tenantId": guid,
                    "licence": key, "outboundType": "NetworkRouting", "motto": word,
                    "admin": {"name": free}, "rules": [{"name": "my-rule", "hosts": [free]}],
                },
            })
        };
        let mut value = document(["hunter two", "NetworkRouting", guid]);
        in_value(&mut value, &Path::default(), Profile::of(""));
        assert_eq!(without_markers(&value.to_string()), document([HIDDEN; 3]).to_string());
    }

    #[test]
    fn a_path_keeps_its_names_and_an_error_its_code() {
        let mut path: Path = "pools[name=mine].ips[address=hunter].port".parse().unwrap();
        in_path(&mut path, Profile::of(""));
        assert_eq!(path.0[1], Step::named("mine"));
        assert!(!path.to_string().contains("hunter"));
        let errors = ["400 InvalidParameter", "400 Hunter2Zebra", "The value hunter is invalid"];
        assert_eq!(errors.map(in_error), ["400 InvalidParameter", "400 (hidden)", HIDDEN]);
    }
}
