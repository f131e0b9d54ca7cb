//! What Go's `cmp.Diff` prints for two values of the Azure SDK: one literal, in which a line that
//! starts with `-` is only in the first value, and one that starts with `+` only in the second.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

/// No resource nests its blocks more deeply.
const DEEPEST: usize = 24;

/// A text, a comment, a sign, or a word with all that the name of a type may have in it.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|//.*|[{}(),:]|[^\s"{}(),:&]+|&nil"#).expect("it is valid")
});

/// Both values, as far as the diff shows them. They have ARM's names without its `properties` level,
/// and each block is a list of one, as in a plan.
pub(super) fn sides(diff: &str) -> Option<[Value; 2]> {
    let without = |sign: char| {
        let lines = diff.lines().filter(|line| !line.starts_with(sign));
        let tokens = lines.flat_map(|line| TOKEN.find_iter(line.trim_start_matches(['-', '+'])));
        // An ellipsis stands for what is the same on both sides, or ends a text that is cut short.
        let tokens =
            tokens.map(|it| it.as_str()).filter(|it| !it.starts_with("//") && *it != "...");
        value(&mut tokens.peekable(), 0).filter(Value::is_object)
    };
    Some([without('+')?, without('-')?])
}

fn value<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, depth: usize) -> Option<Value> {
    let token = tokens.next().filter(|_| depth < DEEPEST)?;
    match (token, tokens.peek().copied()) {
        ("{", _) => composite(tokens, depth),
        (_, Some("{")) => value(tokens, depth + 1),
        // A conversion, or the pieces of a long text.
        (_, Some("(")) => {
            tokens.next();
            let inside = value(tokens, depth + 1)?;
            tokens.find(|it| *it == ")")?;
            let pieces = inside.as_array().filter(|_| token == "strings.Join");
            Some(pieces.map_or(inside.clone(), |it| {
                it.iter().filter_map(Value::as_str).collect::<String>().into()
            }))
        }
        ("nil", _) => Some(Value::Null),
        // A pointer to a list that is nil.
        ("&nil", _) => Some(json!([])),
        _ => Some(serde_json::from_str(token).unwrap_or_else(|_| token.into())),
    }
}

/// A struct, a map or a list, from just after its opening brace.
fn composite<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    depth: usize,
) -> Option<Value> {
    let mut members = Vec::new();
    let mut fields = Map::new();
    loop {
        let first = *tokens.peek()?;
        if tokens.next_if(|it| [",", "}"].contains(it)).is_some() {
            if first == "}" {
                return Some(if fields.is_empty() { members.into() } else { fields.into() });
            }
            continue;
        }
        let member = value(tokens, depth + 1)?;
        if tokens.next_if_eq(&":").is_none() {
            members.push(member);
            continue;
        }
        let is_map = tokens.peek()?.starts_with("map[");
        match value(tokens, depth + 1)? {
            entry if first.starts_with('"') => {
                _ = fields.insert(member.as_str()?.to_owned(), entry)
            }
            Value::Object(inner) if first.ends_with("Properties") => fields.extend(inner),
            block @ Value::Object(_) if !is_map => _ = fields.insert(in_arm(first), json!([block])),
            other => _ = fields.insert(in_arm(first), other),
        }
    }
}

/// `APIServerAccessProfile` is `apiServerAccessProfile`.
fn in_arm(field: &str) -> String {
    let capitals = field.bytes().take_while(u8::is_ascii_uppercase).count();
    let first_word = if capitals > 1 && capitals < field.len() { capitals - 1 } else { capitals };
    field[..first_word].to_ascii_lowercase() + &field[first_word..]
}
