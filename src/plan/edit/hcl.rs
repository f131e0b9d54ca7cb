//! Writes a plan's values as HCL, laid out as `terraform fmt` would.

use serde_json::{Map, Value, json};

use crate::json::{Path, Step};
use crate::plan::attributes::is_in_body;
use crate::record::is_block;

pub(super) const INDENT: &str = "  ";

/// `value`, inside the blocks, objects and lists that `steps` lead through.
pub(super) fn nested(steps: &[Step], value: Value) -> Value {
    steps.iter().rev().fold(value, |inner, step| match (step, inner) {
        (Step::Key(key), inner) => json!({key: inner}),
        (Step::Member(keys), Value::Object(fields)) => {
            let name = [(keys[0].0.clone(), keys[0].1.as_str().into())];
            json!([Map::from_iter(name.into_iter().chain(fields))])
        }
        (_, inner) => json!([inner]),
    })
}

/// The attributes of a block, and then the blocks in it.
pub(super) fn body(fields: &Map<String, Value>) -> String {
    let (blocks, attributes): (Vec<_>, Vec<_>) =
        fields.iter().partition(|(_, value)| value.is_array() && is_block(value));
    let mut parts = Vec::from_iter((!attributes.is_empty()).then(|| entries(attributes)));
    for (name, members) in blocks {
        for member in members.as_array().into_iter().flatten().filter_map(Value::as_object) {
            parts.push(format!("{name} {}", braced(&body(member))));
        }
    }
    parts.join("\n\n")
}

pub(super) fn entries<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let fields: Vec<_> = fields.into_iter().map(|(name, it)| (key(name), literal(it))).collect();
    let mut lines = Vec::new();
    // A value of several lines ends a run of aligned `=` signs.
    for run in fields.chunk_by(|a, b| !a.1.contains('\n') && !b.1.contains('\n')) {
        let width = run.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        lines.extend(run.iter().map(|(name, value)| format!("{name:width$} = {value}")));
    }
    lines.join("\n")
}

pub(super) fn literal(value: &Value) -> String {
    match value {
        Value::Object(fields) => braced(&entries(fields)),
        Value::Array(members) => {
            format!("[{}]", members.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Value::String(text) => quoted(text),
        plain => plain.to_string(),
    }
}

pub(super) fn in_one_line(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Object(fields) => {
            let field = |(name, it): (&String, _)| format!("{} = {}", key(name), in_one_line(it));
            format!("{{ {} }}", joined(fields.iter().map(field).collect()))
        }
        Value::Array(members) => format!("[{}]", joined(members.iter().map(in_one_line).collect())),
        plain => literal(plain),
    }
}

fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".to_owned(),
        _ if letter.is_control() => format!("\\u{:04x}", letter as u32),
        _ => letter.to_string(),
    };
    let escaped: String = text.chars().map(escape).collect();
    format!("\"{}\"", escaped.replace("${", "$${").replace("%{", "%%{"))
}

fn braced(inside: &str) -> String {
    let indent = |line: &str| format!("{}{line}\n", if line.is_empty() { "" } else { INDENT });
    let lines: String = inside.lines().map(indent).collect();
    if lines.is_empty() { "{}".to_owned() } else { format!("{{\n{lines}}}") }
}

fn is_identifier(name: &str) -> bool {
    // An object that starts with `for` is a loop.
    name != "for" && name.is_ascii() && hcl_edit::Ident::try_new(name).is_ok()
}

pub(super) fn key(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { quoted(name) }
}

/// As `ignore_changes` takes it. `None` if it lies in one of several members, which have no fixed place.
pub(super) fn reference(path: &Path) -> Option<String> {
    let mut text = String::new();
    for (at, step) in path.0.iter().enumerate() {
        // Elsewhere than in azapi's body, a key that follows a key is a map's.
        let is_entry = at > 0 && path.0[at - 1].as_key().is_some() && !is_in_body(path);
        match step {
            Step::Key(key) if at == 0 => text += key,
            Step::Key(key) if is_entry || !is_identifier(key) => {
                text += &format!("[{}]", quoted(key))
            }
            Step::Key(key) => text += &format!(".{key}"),
            Step::Index(index) => text += &format!("[{index}]"),
            Step::Member(_) | Step::Any => return None,
        }
    }
    Some(text)
}

pub(super) fn lifecycle(references: &[String]) -> String {
    format!("lifecycle {{\n{INDENT}ignore_changes = [{}]\n}}", references.join(", "))
}
