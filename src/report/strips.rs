//! The rows of a timeline: a lane for each writer, and a strip for each field that matters.

use std::sync::Arc;

use serde_json::Value;

use super::words::{brief, moment};
use crate::analysis::{Effect, Finding, Mark, Severity};
use crate::arm::Url;
use crate::json::Path;

const MOST_STRIPS: usize = 10;
const COLOURS: usize = 8;

pub(super) struct Row {
    pub label: String,
    pub is_suspect: bool,
    /// One for each mark.
    pub cells: Vec<Option<Cell>>,
    /// For a strip: what each letter stands for.
    pub legend: Vec<Cell>,
}

/// Its sign tells it apart without its colour.
#[derive(Clone)]
pub(super) struct Cell {
    pub seq: u64,
    pub sign: char,
    pub class: String,
    pub title: String,
}

pub(super) fn lanes(marks: &[Arc<Mark>]) -> Vec<Row> {
    let writers: indexmap::IndexSet<_> = marks.iter().map(|mark| &mark.writer).collect();
    let cell = |mark: &Mark| {
        let (sign, class) = match mark.effect {
            Effect::Created => ('+', "made"),
            Effect::Changed => ('Δ', "changed"),
            Effect::Nothing => ('=', "nothing"),
            Effect::Deleted => ('−', "made"),
            Effect::Rejected(_) => ('!', "failed"),
            Effect::NotSent => ('×', "failed"),
            Effect::Unseen | Effect::Unknown => ('?', "unknown"),
            Effect::Outside => ('~', "unknown"),
        };
        let title = format!(
            "#{} {} {} {}, {}",
            mark.seq,
            mark.method,
            Url::split(&mark.target).label(),
            mark.effect.describe(),
            moment(mark.time)
        );
        Cell { seq: mark.seq, sign, class: class.into(), title }
    };
    let lane = |writer: &&Option<_>| Row {
        label: writer.as_ref().map_or("Outside the proxy".to_owned(), ToString::to_string),
        is_suspect: false,
        cells: marks.iter().map(|mark| (mark.writer == **writer).then(|| cell(mark))).collect(),
        legend: Vec::new(),
    };
    writers.iter().map(lane).collect()
}

pub(super) fn strips(marks: &[Arc<Mark>], findings: &[&Finding]) -> Vec<Row> {
    let serious = || {
        findings
            .iter()
            .filter(|finding| finding.severity > Severity::Note && finding.symptom_of.is_none())
    };
    let mut rows = Vec::new();
    // In a dead loop nothing changes, so its strips show the two values that never meet.
    for finding in serious() {
        let Some(suspect) = finding.culprit().filter(|it| it.turns.is_empty()) else { continue };
        let target = finding.child.as_ref().unwrap_or(&finding.resource);
        let is_in_loop = |mark: &Mark| {
            (finding.first..=finding.last).contains(&mark.time)
                && mark.target.eq_ignore_ascii_case(target)
                && mark.writer.as_ref().is_some_and(|writer| finding.writers.contains(writer))
                && !matches!(mark.effect, Effect::Deleted | Effect::NotSent)
        };
        let mut palette = Vec::new();
        for (side, value) in [("sent", &suspect.sent), ("held", &suspect.held)] {
            let values = marks.iter().map(|mark| is_in_loop(mark).then_some(value.as_ref()));
            rows.push(strip(
                format!("{}, {side}", short(&suspect.keyed_path())),
                true,
                marks,
                values,
                &mut palette,
            ));
        }
    }

    let mut counts = indexmap::IndexMap::<&Path, usize>::new();
    marks
        .iter()
        .flat_map(|mark| &mark.changes)
        .for_each(|change| *counts.entry(&change.path).or_default() += 1);
    let is_suspect = |path: &Path| {
        serious()
            .filter_map(|finding| finding.culprit())
            .any(|suspect| suspect.keyed_path().matches(path))
    };
    counts.sort_by_cached_key(|path, count| std::cmp::Reverse((is_suspect(path), *count)));
    for path in counts.keys().take(MOST_STRIPS) {
        let changes =
            marks.iter().map(|mark| mark.changes.iter().find(|change| change.path == **path));
        let mut value = changes.clone().flatten().next().and_then(|first| first.from.as_ref());
        let values = changes.map(|change| {
            value = change.map_or(value, |change| change.to.as_ref());
            Some(value)
        });
        rows.push(strip(short(path), is_suspect(path), marks, values, &mut Vec::new()));
    }
    rows
}

/// The end of a path, which is what tells it from its neighbours.
fn short(path: &Path) -> String {
    let from = (0..path.0.len()).find(|from| {
        path.0[*from].as_key().is_some_and(|key| key != "properties")
            && Path(path.0[*from..].to_vec()).to_string().len() <= 44
    });
    Path(path.0[from.unwrap_or(0)..].to_vec()).to_string()
}

fn strip<'a>(
    label: String,
    is_suspect: bool,
    marks: &[Arc<Mark>],
    values: impl Iterator<Item = Option<Option<&'a Value>>>,
    palette: &mut Vec<String>,
) -> Row {
    let mut legend: Vec<Cell> = Vec::new();
    let mut cell = |seq, value: Option<&Value>| {
        let title = brief(value, 70);
        let (sign, class) = match value.map(|value| brief(Some(value), 400)) {
            None => ('∅', "absent".to_owned()),
            Some(text) => {
                let at = palette.iter().position(|known| *known == text).unwrap_or(palette.len());
                palette.extend((at == palette.len()).then_some(text));
                (char::from(b'A' + (at % 26) as u8), format!("v{}", at % COLOURS))
            }
        };
        let cell = Cell { seq, sign, class, title };
        if legend.len() < 6 && legend.iter().all(|known| known.sign != sign) {
            legend.push(cell.clone());
        }
        cell
    };
    let cells =
        marks.iter().zip(values).map(|(mark, value)| Some(cell(mark.seq, value?))).collect();
    Row { label, is_suspect, cells, legend }
}
