//! The timeline: a lane for each writer, and a strip for each field that matters.

use askama::Template;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::address::Links;
use super::card::Group;
use super::suspects::suspect_path;
use crate::analysis::{Effect, Severity};
use crate::audit::{AuditItem, Documents, ItemKind};
use crate::json::{Doc, Node, Path};
use crate::report::values::told_apart;
use crate::report::words::{author, deed, moment, request};

const MOST_STRIPS: usize = 10;
const MOST_KEYS: usize = 6;
const COLOURS: usize = 8;
/// A time takes the width of this many items.
const ITEMS_A_TIME: usize = 4;

#[derive(Template)]
#[template(path = "timeline.html")]
pub(super) struct Timeline {
    lanes: Vec<Lane>,
    times: Vec<String>,
    strips: Vec<Strip>,
    /// Changed fields that have no strip.
    more_fields: usize,
}

struct Lane {
    writer: String,
    /// One for each item of the timeline.
    signs: Vec<Option<Sign>>,
}

/// Its letter tells it apart without its colour.
struct Sign {
    letter: char,
    class: &'static str,
    title: String,
    anchor: String,
    link: Option<String>,
}

struct Strip {
    field: String,
    side: &'static str,
    is_suspect: bool,
    /// For each item, its value's place among the keys, if the log has that value.
    cells: Vec<Option<usize>>,
    keys: Vec<Key>,
}

#[derive(Clone)]
struct Key {
    letter: String,
    class: String,
    value: String,
}

type Side = (&'static str, fn(&Documents) -> Option<&Doc>);
const SENT: Side = ("sent", |documents| documents.sent.as_ref());
const HELD: Side = ("held by Azure", |documents| documents.after.as_ref());

impl Timeline {
    pub fn new(items: &[&AuditItem], groups: &[Group], links: &Links) -> Self {
        let writers: IndexSet<_> = items.iter().map(|item| &item.writer).collect();
        let lane = |writer: &&Option<_>| Lane {
            writer: author(writer.as_deref()),
            signs: items
                .iter()
                .map(|item| (item.writer == **writer).then(|| Sign::new(item, links)))
                .collect(),
        };
        let serious =
            groups.iter().map(|(finding, _)| finding).filter(|it| it.severity > Severity::Note);
        // In a dead loop nothing changes, so its strips show the two values that never meet.
        let culprits = serious.filter_map(|finding| Some((finding, finding.culprit()?)));
        let suspects: IndexMap<_, _> = culprits
            .filter_map(|(finding, it)| Some((suspect_path(finding, it)?, it.turns.is_empty())))
            .collect();
        let mut counts = IndexMap::<&Path, usize>::new();
        for change in
            items.iter().filter(|it| it.effect != Effect::Created).flat_map(|item| &item.changes)
        {
            *counts.entry(&change.path).or_default() += 1;
        }
        counts.retain(|path, _| !suspects.keys().any(|suspect| suspect.matches(path)));
        counts.sort_by_key(|_, count| std::cmp::Reverse(*count));
        let of_suspects = suspects.iter().flat_map(|(path, is_dead)| {
            strips(items, path, true, if *is_dead { &[SENT, HELD] } else { &[HELD] })
        });
        let of_others =
            counts.keys().take(MOST_STRIPS).flat_map(|path| strips(items, path, false, &[HELD]));
        Self {
            lanes: writers.iter().map(lane).collect(),
            times: items
                .iter()
                .step_by(ITEMS_A_TIME)
                .map(|it| it.time.strftime("%m-%d %T").to_string())
                .collect(),
            strips: of_suspects.chain(of_others).collect(),
            more_fields: counts.len().saturating_sub(MOST_STRIPS),
        }
    }
}

impl Sign {
    fn new(item: &AuditItem, links: &Links) -> Self {
        let (letter, class) = match item.effect {
            Effect::Changed | Effect::Unseen if item.item_kind == ItemKind::Action => {
                ('»', "changed")
            }
            Effect::Created => ('+', "changed"),
            Effect::Changed => ('Δ', "changed"),
            Effect::Nothing => ('=', "nothing"),
            Effect::Deleted => ('−', "changed"),
            Effect::Rejected(_) => ('!', "failed"),
            Effect::NotSent => ('×', "failed"),
            Effect::Unseen | Effect::Unknown => ('?', "unknown"),
            Effect::Outside | Effect::Unattributed | Effect::Unmet => ('~', "changed"),
        };
        let title =
            format!("#{} {} {}, {}", item.seq, request(item), deed(item), moment(item.time));
        Self {
            letter,
            class,
            title,
            anchor: links.anchor(item.seq),
            link: links.to(item.seq, None),
        }
    }
}

/// The strips of one field, which share their letters. A value is never carried from item to item.
fn strips(items: &[&AuditItem], path: &Path, is_suspect: bool, sides: &[Side]) -> Vec<Strip> {
    let mut values = IndexMap::<Option<u64>, Option<Value>>::new();
    let mut place = |item: &AuditItem, side: &Side| {
        let doc = side.1(item.documents.as_ref().filter(|_| item.base.covers(path))?)?;
        let node = path.below(&item.base).find(doc.node());
        let entry = values.entry(node.map(Node::hash));
        let at = entry.index();
        entry.or_insert_with(|| node.map(Node::to_value));
        Some(at)
    };
    let rows: Vec<Vec<_>> =
        sides.iter().map(|side| items.iter().map(|item| place(item, side)).collect()).collect();
    let texts = told_apart(&values.values().map(Option::as_ref).collect::<Vec<_>>(), 60);
    let mut present = 0_usize..;
    let key = |(hash, value): (&Option<u64>, String)| match hash.and_then(|_| present.next()) {
        None => Key { letter: "∅".into(), class: "absent".into(), value },
        Some(at) => {
            let letter = ('A'..='Z').nth(at).map_or_else(|| (at + 1).to_string(), String::from);
            Key { letter, class: format!("v{}", at % COLOURS), value }
        }
    };
    let keys: Vec<_> = values.keys().zip(texts).map(key).collect();
    let strip = |(cells, side): (_, &Side)| Strip {
        field: path.to_string(),
        side: side.0,
        is_suspect,
        cells,
        keys: keys.clone(),
    };
    rows.into_iter()
        .zip(sides)
        .filter(|(cells, _)| cells.iter().any(Option::is_some))
        .map(strip)
        .collect()
}

impl Strip {
    /// The keys of its latest values, and how many others there are.
    fn legend(&self) -> (Vec<&Key>, usize) {
        let used: IndexSet<_> = self.cells.iter().rev().flatten().collect();
        let mut latest: Vec<_> = used.iter().take(MOST_KEYS).collect();
        latest.sort();
        (latest.iter().map(|at| &self.keys[***at]).collect(), used.len() - latest.len())
    }
}
