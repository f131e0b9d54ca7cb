//! The fields of one write, each as it was before, as it was sent, and as it was after.

use askama::Template;
use indexmap::IndexSet;
use serde_json::Value;

use crate::analysis::{Effect, FieldChange, Finding, Suspect, leaves_of};
use crate::arm::ResourceId;
use crate::audit::{Mark, place_of};
use crate::json::{Doc, Node, Path, PathSet, Step};
use crate::report::values::{brief, shorten, told_apart};

const MOST_ROWS: usize = 400;
/// In characters: a value in its cell, and unfolded.
const BRIEF: usize = 160;
const WHOLE: usize = 20_000;
const LABELS: [&str; 3] = ["Before", "Sent", "After"];

#[derive(Template)]
#[template(path = "sides.html")]
pub(super) struct Table {
    columns: Vec<&'static str>,
    pub rows: Vec<Row>,
    /// How many rows there was no room for.
    pub more: usize,
    /// What each row is flagged as.
    flag: Option<&'static str>,
    seq: u64,
}

pub(super) struct Row {
    path: String,
    cells: Vec<Cell>,
}

struct Cell {
    column: &'static str,
    text: String,
    /// It is a remark, and no value.
    is_remark: bool,
    /// All of it, if the text is not that.
    whole: Option<String>,
}

/// A mark's fields, other than its suspects. They are compared whole, and only then cut.
pub(super) struct Sorted {
    pub changed: Table,
    /// Sent with another value than Azure was seen to hold.
    pub unmet: Table,
    pub others: Table,
}

/// From the top-level resource, as a mark's paths are. `None` for a pattern, which has no one value.
pub(super) fn suspect_path(finding: &Finding, suspect: &Suspect) -> Option<Path> {
    let path = suspect.keyed_path();
    let place = place_of(&ResourceId::parse(&finding.resource)?).1;
    (!path.is_root() && !path.0.contains(&Step::Any)).then(|| place.join(&path))
}

fn documents(mark: &Mark) -> [Option<&Doc>; 3] {
    mark.documents
        .as_ref()
        .map_or([None; 3], |it| [&it.before, &it.sent, &it.after].map(Option::as_ref))
}

/// On each side: `None` if the log lacks that document, and else what it has at `path`.
fn nodes<'a>(mark: &'a Mark, path: &Path) -> [Option<Option<Node<'a>>>; 3] {
    let below = path.below(&mark.scope);
    documents(mark).map(|doc| Some(below.find(doc?.node())))
}

fn values(mark: &Mark, path: &Path) -> [Option<Option<Value>>; 3] {
    nodes(mark, path).map(|side| side.map(|node| node.map(Node::to_value)))
}

fn changed_values(mark: &Mark, change: &FieldChange) -> [Option<Option<Value>>; 3] {
    let [before, sent, after] = values(mark, &change.path);
    // A member without a name may stand at another place on each side, so its path does not find it.
    match change.path.0.iter().any(|step| matches!(step, Step::Index(_))) {
        true => [before.map(|_| change.from.clone()), sent, after.map(|_| change.to.clone())],
        false => [before, sent, after],
    }
}

impl Table {
    fn new(mark: &Mark, count: usize, rows: impl Iterator<Item = Row>) -> Self {
        let columns =
            LABELS.into_iter().filter(|it| *it != "Sent" || documents(mark)[1].is_some()).collect();
        let rows: Vec<_> = rows.take(MOST_ROWS).collect();
        Self { columns, more: count - rows.len(), rows, flag: None, seq: mark.seq }
    }

    /// Those of the paths that the mark's documents reach.
    pub fn flagged(mark: &Mark, paths: &[Path], flag: &'static str) -> Self {
        let inside: Vec<_> = paths
            .iter()
            .filter(|it| mark.scope.covers(it) && documents(mark).iter().any(Option::is_some))
            .collect();
        let rows = inside.iter().map(|path| Row::new(mark, path, values(mark, path), true));
        Self { flag: Some(flag), ..Self::new(mark, inside.len(), rows) }
    }
}

impl Row {
    fn new(mark: &Mark, path: &Path, sides: [Option<Option<Value>>; 3], unfolds: bool) -> Self {
        let values = sides.each_ref().map(|side| side.as_ref()?.as_ref());
        let cell = |(at, text): (usize, String)| {
            let remark = match (at, &mark.effect) {
                _ if sides[at].is_some() => None,
                (1, _) => return None,
                (0, Effect::Created) | (2, Effect::Deleted) => Some("did not exist"),
                _ => Some("not seen"),
            };
            let whole = values[at].filter(|_| unfolds).map(|value| brief(Some(value), usize::MAX));
            let whole = whole.filter(|whole| *whole != text).map(|whole| shorten(&whole, WHOLE));
            Some(Cell {
                column: LABELS[at],
                text: remark.map_or(text, str::to_owned),
                is_remark: values[at].is_none(),
                whole,
            })
        };
        Self {
            path: path.to_string(),
            cells: told_apart(&values, BRIEF).into_iter().enumerate().filter_map(cell).collect(),
        }
    }
}

impl Sorted {
    pub fn new(mark: &Mark, suspects: &[Path]) -> Self {
        let changes = if mark.effect == Effect::Created { &[][..] } else { &mark.changes };
        let shown: PathSet = changes.iter().map(|change| &change.path).chain(suspects).collect();
        let changes: Vec<_> = changes
            .iter()
            .filter(|it| !suspects.iter().any(|path| path.matches(&it.path)))
            .collect();
        let leaves = documents(mark)
            .into_iter()
            .flatten()
            .flat_map(|doc| leaves_of(&mark.scope, doc.node()));
        let paths: IndexSet<_> = leaves.filter(|path| !shown.overlaps(path)).collect();
        let (unmet, others): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| match nodes(mark, path) {
                [before, Some(Some(sent)), after] => after
                    .or(before)
                    .is_some_and(|held| held.map_or(!sent.is_empty(), |held| held != sent)),
                _ => false,
            });
        let table = |paths: Vec<&Path>, unfolds| {
            Table::new(
                mark,
                paths.len(),
                paths.iter().map(|path| Row::new(mark, path, values(mark, path), unfolds)),
            )
        };
        let changed = changes
            .iter()
            .map(|change| Row::new(mark, &change.path, changed_values(mark, change), true));
        let more_changes = if mark.effect == Effect::Created { 0 } else { mark.more_changes };
        Self {
            changed: Table::new(mark, changes.len() + more_changes, changed),
            unmet: table(unmet, true),
            others: table(others, false),
        }
    }
}
