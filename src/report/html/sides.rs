//! Fields side by side: as they were before a write, as they were sent, and as they were after.

use askama::Template;
use indexmap::IndexMap;
use serde_json::Value;

use crate::analysis::{Effect, FieldChange, leaves_of};
use crate::audit::AuditItem;
use crate::json::{Doc, Node, Path, PathSet, Step};
use crate::report::values::{brief, shorten, told_apart};

const MOST_ROWS: usize = 400;
/// In characters: a value in its cell, and unfolded.
const BRIEF: usize = 160;
const WHOLE: usize = 20_000;

#[derive(Template)]
#[template(path = "sides.html")]
pub(super) struct Table {
    pub rows: Vec<Row>,
    /// How many rows there was no room for.
    pub more: usize,
}

pub(super) struct Row {
    path: String,
    pub flag: Option<&'static str>,
    cells: Vec<Cell>,
}

struct Cell {
    column: &'static str,
    /// How this side spells the field, if the sides differ in that.
    spelling: Option<String>,
    text: String,
    /// It is a remark, and no value.
    is_remark: bool,
    /// All of it, if the text is not that.
    whole: Option<String>,
}

/// What one column has of a field.
pub(super) struct Side {
    pub column: &'static str,
    /// `Ok(None)` is absence. An error is why there is nothing to show.
    value: Result<Option<Value>, &'static str>,
    /// The keys and the members' names that lead to it, as this side spells them.
    spelling: Vec<String>,
}

/// An item's fields, other than its suspects. They are compared whole, and only then cut.
pub(super) struct Sorted {
    pub changed: Table,
    /// Sent with another value, or in another spelling, than Azure was seen to hold.
    pub unmet: Table,
    pub others: Table,
}

impl Side {
    pub fn new(column: &'static str, value: Result<Option<Value>, &'static str>) -> Self {
        Self { column, value, spelling: Vec::new() }
    }

    pub fn at(column: &'static str, document: Node, path: &Path) -> Self {
        let spelt = |(at, step): (usize, &Step)| {
            let node = path.head(at + 1).find(document)?;
            match step {
                Step::Member(keys) => Some(node.get(&keys[0].0)?.text().to_owned()),
                _ => Some(node.key().to_owned()),
            }
        };
        let spelling = path.0.iter().enumerate().map(spelt).collect::<Option<_>>();
        let value = Ok(path.find(document).map(Node::to_value));
        Self { column, value, spelling: spelling.unwrap_or_default() }
    }

    /// Before, sent if anything was, and after.
    pub fn of_item(item: &AuditItem, path: &Path) -> Vec<Self> {
        let [before, sent, after] = documents(item);
        let side = |column, document: Option<&Doc>, never: Option<Effect>| match document {
            Some(document) if item.base.covers(path) => {
                Self::at(column, document.node(), &path.below(&item.base))
            }
            Some(_) => Self::new(column, Err("not in this request")),
            None if never.as_ref() == Some(&item.effect) => Self::new(column, Err("did not exist")),
            None => Self::new(column, Err("not seen")),
        };
        let before = side("Before", before, Some(Effect::Created));
        let after = side("After", after, Some(Effect::Deleted));
        [before].into_iter().chain(sent.map(|_| side("Sent", sent, None))).chain([after]).collect()
    }

    pub fn of_change(item: &AuditItem, change: &FieldChange) -> Vec<Self> {
        let mut sides = Self::of_item(item, &change.path);
        // A member without a name may stand at another place on each side, so its path does not find it.
        if change.path.0.iter().any(|step| matches!(step, Step::Index(_))) {
            for (at, value) in [(0, &change.from), (sides.len() - 1, &change.to)] {
                if sides[at].value.is_ok() {
                    sides[at] = Self::new(sides[at].column, Ok(value.clone()));
                }
            }
        }
        sides
    }
}

fn documents(item: &AuditItem) -> [Option<&Doc>; 3] {
    item.documents
        .as_ref()
        .map_or([None; 3], |it| [&it.before, &it.sent, &it.after].map(Option::as_ref))
}

impl Table {
    pub fn new(count: usize, rows: impl Iterator<Item = Row>) -> Self {
        let rows: Vec<_> = rows.take(MOST_ROWS).collect();
        Self { more: count - rows.len(), rows }
    }
}

impl Row {
    pub fn new(path: String, sides: &[Side], unfolds: bool) -> Self {
        let values: Vec<_> = sides.iter().map(|side| side.value.as_ref().ok()?.as_ref()).collect();
        let spellings = || sides.iter().map(|side| &side.spelling).filter(|it| !it.is_empty());
        let respelt = spellings().next().and_then(|first| {
            (0..first.len()).find(|at| spellings().any(|other| other.get(*at) != first.get(*at)))
        });
        let cell = |((side, value), text): ((&Side, &Option<&Value>), String)| {
            let whole = value.filter(|_| unfolds).map(|value| brief(Some(value), usize::MAX));
            let spelling = respelt.and_then(|from| side.spelling.get(from..));
            Cell {
                column: side.column,
                spelling: spelling.filter(|it| !it.is_empty()).map(|steps| steps.join(".")),
                whole: whole.filter(|whole| *whole != text).map(|whole| shorten(&whole, WHOLE)),
                text: side.value.as_ref().err().map_or(text, |remark| (*remark).to_owned()),
                is_remark: value.is_none(),
            }
        };
        let cells = sides.iter().zip(&values).zip(told_apart(&values, BRIEF)).map(cell).collect();
        Self { path, flag: None, cells }
    }
}

impl Sorted {
    pub fn new(item: &AuditItem, suspects: &[Path]) -> Self {
        let changes = if item.effect == Effect::Created { &[][..] } else { &item.changes };
        let shown: PathSet = changes.iter().map(|change| &change.path).chain(suspects).collect();
        let changes: Vec<_> = changes
            .iter()
            .filter(|it| !suspects.iter().any(|path| path.matches(&it.path)))
            .collect();
        let leaves =
            documents(item).into_iter().flatten().flat_map(|doc| leaves_of(&item.base, doc.node()));
        let mut paths = IndexMap::new();
        for path in leaves.filter(|path| !shown.overlaps(path)) {
            paths.entry(path.to_string().to_lowercase()).or_insert(path);
        }
        let (unmet, others): (Vec<_>, Vec<_>) =
            paths.values().partition(|path| is_unmet(item, path));
        let table = |paths: Vec<&Path>, unfolds| {
            let row =
                |path: &&Path| Row::new(path.to_string(), &Side::of_item(item, path), unfolds);
            Table::new(paths.len(), paths.iter().map(row))
        };
        let changed = changes
            .iter()
            .map(|it| Row::new(it.path.to_string(), &Side::of_change(item, it), true));
        let more_changes = if item.effect == Effect::Created { 0 } else { item.more_changes };
        Self {
            changed: Table::new(changes.len() + more_changes, changed),
            unmet: table(unmet, true),
            others: table(others, false),
        }
    }
}

fn is_unmet(item: &AuditItem, path: &Path) -> bool {
    let below = path.below(&item.base);
    let [before, Some(Some(sent)), after] =
        documents(item).map(|doc| Some(below.find(doc?.node())))
    else {
        return false;
    };
    let differs = |held: Node| held != sent || held.key() != sent.key();
    after.or(before).is_some_and(|held| held.map_or(!sent.is_empty(), differs))
}
