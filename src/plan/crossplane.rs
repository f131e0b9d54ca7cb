//! The debug log of a Crossplane provider that is built with upjet. Each `Diff detected` line is a
//! plan for one object, in Terraform's flat names: `default_node_pool.0.upgrade_settings.#`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{Dated, attributes};
use crate::record::{Action, Attribute, Object, Planned};
use crate::redact::SecretKey;

const DIFF: &str = "Diff detected";
const CLEAN: &str = "External resource is up to date";
/// No resource nests its blocks more deeply.
const MOST_STEPS: usize = 24;

/// One attribute as Go's `%#v` prints it.
static IN_GO: LazyLock<Regex> = LazyLock::new(|| {
    let text = r#"("(?:[^"\\]|\\.)*")"#;
    let start = r"\s*[*&]terraform\.ResourceAttrDiff\{";
    let rest = r"NewComputed:(\w+), NewRemoved:(\w+), .*?Sensitive:(\w+)";
    Regex::new(&format!("{text}:{start}Old:{text}, New:{text}, {rest}")).expect("it is valid")
});

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Flat {
    old: String,
    new: String,
    new_computed: bool,
    new_removed: bool,
    sensitive: bool,
}

#[derive(Deserialize)]
struct InJson {
    #[serde(alias = "Attributes")]
    attributes: Option<BTreeMap<String, Flat>>,
}

pub(super) fn read(log: &str, key: &SecretKey) -> Result<Vec<Dated>, String> {
    let mut rounds = Vec::new();
    let mut external_names = HashMap::default();
    // The objects whose last round had a diff, by their uid.
    let mut drifting = HashMap::<String, Planned>::default();
    for (line, number) in log.lines().zip(1..) {
        let is_wanted = [DIFF, CLEAN, "\"external-name\""].iter().any(|it| line.contains(it));
        let Some((head, fields)) = line.find('{').filter(|_| is_wanted).map(|at| line.split_at(at))
        else {
            continue;
        };
        let fields = match serde_json::from_str::<Value>(fields) {
            Err(error) if line.contains(DIFF) && !(error.is_eof() && log.ends_with(line)) => {
                return Err(format!(
                    "line {number}: its diff is cut off or damaged; save the log with `kubectl logs`"
                ));
            }
            parsed => parsed.unwrap_or_default(),
        };
        let uid = fields["uid"].as_str().unwrap_or_default().to_owned();
        if let Some(name) = fields["external-name"].as_str().filter(|name| !name.is_empty()) {
            external_names.insert(uid.clone(), name.to_owned());
        }
        let planned = match fields["instanceDiff"].as_str() {
            Some(diff) => {
                let planned = of_diff(&fields, external_names.get(&uid), in_flat(diff), key);
                drifting.insert(uid, Planned { attributes: Vec::new(), ..planned.clone() });
                planned
            }
            None => match line.contains(CLEAN).then(|| drifting.remove(&uid)).flatten() {
                Some(planned) => Planned { action: Action::NoOp, ..planned },
                None => continue,
            },
        };
        rounds.push(Dated::round(planned, time_of(head, &fields), number)?);
    }
    Ok(rounds)
}

/// The logger writes a date or the seconds since 1970, before its fields or among them.
fn time_of(head: &str, fields: &Value) -> Option<Timestamp> {
    let own = fields["ts"].as_str().map_or_else(|| fields["ts"].to_string(), str::to_owned);
    head.split_whitespace().chain([own.as_str()]).find_map(|word| {
        let seconds = || word.parse::<f64>().ok().filter(|seconds| *seconds > 1e9);
        word.parse().ok().or_else(|| Timestamp::from_millisecond((seconds()? * 1000.0) as i64).ok())
    })
}

fn in_flat(diff: &str) -> BTreeMap<String, Flat> {
    if let Ok(InJson { attributes }) = serde_json::from_str(diff) {
        return attributes.unwrap_or_default();
    }
    let text = |quoted: &str| serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
    let read = |found: regex::Captures| {
        let [name, old, new, flags @ ..] = found.extract::<6>().1;
        let [new_computed, new_removed, sensitive] = flags.map(|flag| flag == "true");
        (text(name), Flat { old: text(old), new: text(new), new_computed, new_removed, sensitive })
    };
    IN_GO.captures_iter(diff).map(read).collect()
}

fn of_diff(
    fields: &Value,
    external_name: Option<&String>,
    flat: BTreeMap<String, Flat>,
    key: &SecretKey,
) -> Planned {
    let text = |name: &str| fields[name].as_str().unwrap_or_default();
    let (api_version, kind) = text("gvk").split_once(", Kind=").unwrap_or_default();
    let name = external_name.map_or(text("name"), String::as_str).to_owned();
    let parts = [kind, text("namespace"), text("name")].into_iter().filter(|it| !it.is_empty());
    Planned {
        address: parts.collect::<Vec<_>>().join("/"),
        tool: "crossplane".into(),
        action: Action::Update,
        object: Some(Object { api_version: api_version.into(), kind: kind.into(), name }),
        attributes: changed(flat, key),
        ..Planned::default()
    }
}

/// Builds the two sides that Terraform would show, as far as the diff has them.
fn changed(flat: BTreeMap<String, Flat>, key: &SecretKey) -> Vec<Attribute> {
    let typed = |text: &str, is_sensitive| {
        let mut value = text.parse().map_or_else(|_| text.into(), Value::Bool);
        if is_sensitive {
            key.hide(&mut value);
        }
        value
    };
    let mut before = Value::Null;
    let mut after = Value::Null;
    for (name, it) in flat.iter().filter(|(name, _)| name.split('.').count() <= MOST_STEPS) {
        match name.rsplit_once('.') {
            _ if it.new_computed => {
                put(&mut after, name.trim_end_matches(['#', '%', '.']), attributes::UNKNOWN.into())
            }
            // A count matters only for a block that has nothing in it.
            Some((list, "#")) => {
                let is_bare = flat.range(format!("{list}.0")..format!("{list}/")).next().is_none();
                for (side, count) in [(&mut before, &it.old), (&mut after, &it.new)] {
                    (is_bare && count == "1")
                        .then(|| put(side, &format!("{list}.0"), serde_json::json!({})));
                }
            }
            Some((_, "%")) => {}
            _ => {
                let is_set = |text: &&String| !text.is_empty();
                let new = Some(&it.new).filter(|_| !it.new_removed);
                for (side, text) in [(&mut before, Some(&it.old)), (&mut after, new)] {
                    if let Some(text) = text.filter(is_set) {
                        put(side, name, typed(text, it.sensitive));
                    }
                }
            }
        }
    }
    attributes::in_a_diff(&with_lists(before), &with_lists(after))
}

/// A name is followed by a number if it is a list's, and else by a map's key, which may have dots.
fn put(side: &mut Value, flat_name: &str, value: Value) {
    let is_index = |step: &str| step.bytes().all(|byte| byte.is_ascii_digit());
    let mut place = side;
    let mut rest = flat_name;
    let mut steps = Vec::new();
    while let Some((name, tail)) = rest.split_once('.') {
        let (index, inside) = tail.split_once('.').unwrap_or((tail, ""));
        steps.push(name.to_owned());
        steps.push(if is_index(index) { format!("\0{index}") } else { tail.to_owned() });
        rest = if is_index(index) { inside } else { "" };
    }
    for step in steps.into_iter().chain(Some(rest.to_owned()).filter(|rest| !rest.is_empty())) {
        if !(place.is_object() || place.is_null()) {
            return;
        }
        place = &mut place[step];
    }
    *place = value;
}

/// Turns the objects that [`put`] has made for lists into lists.
fn with_lists(value: Value) -> Value {
    match value {
        Value::Object(fields) if fields.keys().any(|key| key.starts_with('\0')) => {
            fields.into_values().map(with_lists).collect()
        }
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key, with_lists(it))).collect()
        }
        plain => plain,
    }
}
