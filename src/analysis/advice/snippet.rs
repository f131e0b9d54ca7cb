//! Writes settings, or the wish to leave them alone, as HCL or YAML.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::recipes::Action;
use super::spelling::Spelling;
use crate::arm::client::{Form, Ignoring, Syntax};

/// A longer value is spread over several lines.
const LONGEST_LINE: usize = 60;

/// What a name in a configuration stands for, when there is more inside it.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Level {
    Block,
    Object,
    /// With keys that the user chooses. A snippet shows only some of them.
    Map,
    /// A snippet shows only some of its members.
    List,
    /// The member of a list that has these values.
    Member(Vec<(String, String)>),
}

enum Tree {
    Value(Value),
    Inside(Level, Branches),
}

type Branches = IndexMap<String, Tree>;

/// The snippet for fields of one resource, unless one of them cannot be written in this form.
pub(super) fn write<'a>(
    form: &Form,
    action: Action,
    fields: impl Iterator<Item = &'a Spelling<'a>>,
) -> Option<String> {
    let mut tree = Branches::new();
    let mut lines = Vec::new();
    match (action, form.ignore) {
        (Action::Set, _) => {
            for field in fields {
                insert(&mut tree, field.root, &field.steps, field.held()?);
                for (steps, value) in field.required() {
                    insert(&mut tree, field.root, &steps, value);
                }
            }
        }
        (Action::Ignore, None) => return None,
        (Action::Ignore, Some(Ignoring::Lifecycle)) => {
            let names = to_ignore(fields, |it| reference(it.root, &it.steps, "[0]", Syntax::Hcl))?;
            let list = match names.join(", ") {
                short if short.len() <= LONGEST_LINE => short,
                _ => format!("\n    {},\n  ", names.join(",\n    ")),
            };
            return Some(format!("lifecycle {{\n  ignore_changes = [{list}]\n}}"));
        }
        (Action::Ignore, Some(Ignoring::Options)) => {
            let names = to_ignore(fields, |it| reference(None, &it.steps, "", Syntax::Yaml))?;
            insert(
                &mut tree,
                Some("options"),
                &[("ignoreChanges".into(), Level::Object)],
                names.into_iter().collect(),
            );
        }
        (Action::Ignore, Some(Ignoring::InitProvider)) => {
            for (field, sent) in fields.filter_map(|field| Some((field, field.sent()?))) {
                insert(&mut tree, Some("spec.initProvider"), &field.steps, sent);
            }
        }
    }
    match form.syntax {
        Syntax::Hcl => hcl(&tree, None, &mut lines),
        Syntax::Yaml => yaml(&tree, None, form.blocks_are_lists, &mut lines),
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// `None` if a field could be ignored only together with other settings of its block.
fn to_ignore<'a>(
    fields: impl Iterator<Item = &'a Spelling<'a>>,
    name: impl Fn(&Spelling) -> String,
) -> Option<Vec<String>> {
    let (wider, exact): (Vec<_>, Vec<_>) = fields.partition(|it| it.names_only_its_block());
    let names: IndexSet<_> = exact.into_iter().map(&name).collect();
    wider.into_iter().all(|it| names.contains(&name(it))).then(|| Vec::from_iter(names))
}

fn insert(tree: &mut Branches, root: Option<&str>, steps: &[(String, Level)], value: Value) {
    let root = root.into_iter().flat_map(|root| root.split('.'));
    let mut steps: Vec<_> =
        root.map(|name| (name.to_owned(), Level::Object)).chain(steps.iter().cloned()).collect();
    let Some((last, _)) = steps.pop() else { return };
    let mut branches = tree;
    for (name, level) in steps {
        let keys = if let Level::Member(keys) = &level { &keys[..] } else { &[] };
        let keys = keys
            .iter()
            .map(|(key, value)| (key.clone(), Tree::Value(value.as_str().into())))
            .collect();
        match branches.entry(name).or_insert(Tree::Inside(level, keys)) {
            Tree::Inside(_, inside) => branches = inside,
            // The whole is already there.
            Tree::Value(_) => return,
        }
    }
    branches.insert(last, Tree::Value(value));
}

/// A path to a field, up to the first list: its members cannot be named.
fn reference(root: Option<&str>, steps: &[(String, Level)], first: &str, syntax: Syntax) -> String {
    let mut text = root.unwrap_or_default().to_owned();
    let mut around = None;
    for (name, level) in steps.iter().take_while(|(_, level)| !matches!(level, Level::Member(_))) {
        text += if around == Some(&Level::Block) { first } else { "" };
        match around {
            _ if around == Some(&Level::Map) || !is_word(name) => {
                text += &format!("[{}]", literal(&name.as_str().into(), syntax))
            }
            _ => text.extend([if text.is_empty() { "" } else { "." }, name]),
        }
        around = Some(level);
    }
    text
}

fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// JSON is a value in both languages, once HCL's templates are escaped.
fn literal(value: &Value, syntax: Syntax) -> String {
    let is_long = value.to_string().len() > LONGEST_LINE;
    let json = if is_long { format!("{value:#}") } else { value.to_string() };
    match syntax {
        Syntax::Hcl => json.replace("${", "$${").replace("%{", "%%{"),
        Syntax::Yaml => json,
    }
}

/// The keys of a map come from the wire, and are always quoted.
fn key(name: &str, around: Option<&Level>, syntax: Syntax) -> String {
    if is_word(name) && around != Some(&Level::Map) {
        name.into()
    } else {
        literal(&name.into(), syntax)
    }
}

fn reminder(level: &Level) -> Option<String> {
    match level {
        Level::Map => Some("# Keep the entries that you have, and add or change:".into()),
        Level::List => Some("# Keep the members that you have, and add or change:".into()),
        _ => None,
    }
}

fn indented<'a>(
    lines: impl IntoIterator<Item = String> + 'a,
    first: &'a str,
) -> impl Iterator<Item = String> + 'a {
    lines
        .into_iter()
        .enumerate()
        .map(move |(at, line)| format!("{}{line}", if at == 0 { first } else { "  " }))
}

fn hcl(tree: &Branches, around: Option<&Level>, lines: &mut Vec<String>) {
    let is_member = around == Some(&Level::List);
    for (name, branch) in tree {
        let name = key(name, around, Syntax::Hcl);
        let (start, end) =
            if is_member { (String::new(), ",") } else { (format!("{name} = "), "") };
        match branch {
            Tree::Value(value) => {
                let text = format!("{start}{}{end}", literal(value, Syntax::Hcl));
                lines.extend(text.lines().map(str::to_owned));
            }
            Tree::Inside(level, branches) => {
                let (open, close) = match level {
                    Level::Block => (format!("{name} {{"), "}"),
                    Level::List => (start + "[", "]"),
                    _ => (start + "{", "}"),
                };
                let mut inside = Vec::from_iter(reminder(level));
                hcl(branches, Some(level), &mut inside);
                lines.push(open);
                lines.extend(indented(inside, "  "));
                lines.push(format!("{close}{end}"));
            }
        }
    }
}

fn yaml(tree: &Branches, around: Option<&Level>, blocks_are_lists: bool, lines: &mut Vec<String>) {
    let is_member = around == Some(&Level::List);
    for (name, branch) in tree {
        let start = if is_member { "-".to_owned() } else { key(name, around, Syntax::Yaml) + ":" };
        match branch {
            Tree::Value(value) => {
                // YAML wants the rest of a value indented further than its key.
                let text = format!("{start} {}", literal(value, Syntax::Yaml));
                lines.extend(indented(text.lines().map(str::to_owned), ""));
            }
            Tree::Inside(level, branches) => {
                let mut inside = Vec::from_iter(reminder(level));
                yaml(branches, Some(level), blocks_are_lists, &mut inside);
                if is_member || blocks_are_lists && *level == Level::Block {
                    inside = indented(inside, "- ").collect();
                }
                if is_member {
                    lines.extend(inside);
                } else {
                    lines.push(start);
                    lines.extend(indented(inside, "  "));
                }
            }
        }
    }
}
