//! The page as one file. It cannot fetch more, so it holds the writes that can be opened.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Page;
use super::address::{Links, View};
use super::card::{self, Card};
use super::history::{Choices, History, Section};
use super::list::{Family, Table, Verdict};
use super::write::{Part, Whole, Write};
use crate::analysis::Resource;
use crate::audit::{AuditItem, Entries, Stories, Story, trace};
use crate::report::{Report, failures};

/// Besides those that findings cite, and shared among the timelines.
const MOST_WRITES: usize = 240;
const MOST_TIMELINES: usize = 100;

/// The exchanges that one section can open, by their numbers.
type Held<'a> = BTreeMap<u64, Vec<Part<'a>>>;

/// `entries` are those that the report was made from, or more.
pub fn file(
    report: &Report,
    resources: Vec<Resource>,
    entries: Entries,
    view: &View,
) -> anyhow::Result<Page> {
    let mut families = Family::all(report, resources);
    families.retain(Family::is_eventful);
    let drawn: BTreeSet<_> =
        families.iter().take(MOST_TIMELINES).map(|family| &family.id).collect();
    let without_id = Verdict::groups(report);
    // One for each family, and then one for the findings that have none.
    let sections: Vec<_> = families.iter().map(|it| &it.groups).chain([&without_id]).collect();
    let mut citing = HashMap::<u64, BTreeSet<usize>>::default();
    for (rank, groups) in sections.iter().enumerate() {
        for seq in groups.iter().flat_map(|(finding, _)| card::cited(finding)) {
            citing.entry(seq).or_default().insert(rank);
        }
    }
    let mut held: Vec<Held> = sections.iter().map(|_| Held::new()).collect();
    let entries = entries.inspect(|entry| {
        let Ok(entry) = entry else { return };
        for &rank in citing.get(&entry.seq).into_iter().flatten() {
            held[rank].insert(entry.seq, vec![Part::of_exchange(entry, sections[rank], None)]);
        }
    });
    let mut stories = Stories::new(drawn.len());
    let analyzer = trace(entries, |item| {
        if citing.contains_key(&item.seq) {
            stories.pick(item.clone());
        }
        let wanted = item
            .narrowed(view.filter.resource.as_ref())
            .filter(|it| drawn.contains(&it.resource) && view.shows(it));
        if let Some(item) = wanted {
            stories.keep(item);
        }
    })?;
    let stories: Vec<_> = families.iter().map(|family| stories.take(&family.id)).collect();

    let anchor = |rank: usize| format!("r{}", rank + 1);
    let mut taken = HashSet::default();
    let mut main = String::new();
    if families.len() > 1 {
        let rows = families.iter().enumerate().map(|(rank, it)| (it, format!("#{}", anchor(rank))));
        main += &Table { rows: rows.collect() }.to_string();
    }
    let own = held.pop().unwrap_or_default();
    let mut held = held.into_iter();
    for (rank, (Family { id, parts, groups }, story)) in families.iter().zip(&stories).enumerate() {
        let mut held = held.next().unwrap_or_default();
        for (seq, items) in held_items(story, MOST_WRITES / drawn.len().max(1)) {
            held.insert(seq, items.into_iter().map(|it| Part::of_item(it, groups, None)).collect());
        }
        let links = links_to(&held, &anchor(rank), &mut taken);
        let back = |seq| match story.latest.items().any(|item| item.seq == seq) {
            true => format!("#m{}", links.anchor(seq)),
            false => format!("#{}", anchor(rank)),
        };
        let section = Section {
            id,
            anchor: anchor(rank),
            parts,
            caveats: failures(analyzer.failures().saturating_sub(report.totals.analysis_failures))
                .into_iter()
                .collect(),
            hidden: String::new(),
            narrowed_to: None,
            cards: groups.iter().map(|group| Card::new(group, &links)).collect(),
            history: drawn
                .contains(id)
                .then(|| History::of_resource(view, story, groups, &links, Choices::default())),
            writes: writes(held, &links, back, view),
            source: &view.source,
        };
        main += &section.to_string();
    }
    let links = links_to(&own, &anchor(families.len()), &mut taken);
    let own: String =
        writes(own, &links, |_| "#".into(), view).iter().map(Write::to_string).collect();
    let verdict = Verdict { report, groups: without_id.clone(), links };
    Ok(Page { subject: None, is_live: false, main: format!("{verdict}{own}{main}") })
}

/// One exchange may concern several resources, as the deletion of a group does.
fn links_to(held: &Held, section: &str, taken: &mut HashSet<u64>) -> Links {
    let name = |&seq| (seq, format!("{seq}{}", if taken.insert(seq) { "" } else { section }));
    Links::File(held.keys().map(name).collect())
}

fn writes<'a>(
    held: Held<'a>,
    links: &Links,
    back: impl Fn(u64) -> String,
    view: &View,
) -> Vec<Write<'a>> {
    let write = |(seq, parts)| Write {
        anchor: links.anchor(seq),
        ways: vec![("close", "Close", back(seq))],
        parts,
        whole: Whole::command(seq, view),
    };
    held.into_iter().map(write).collect()
}

/// By their numbers: those that are cited, and up to `room` others. Changes come first.
fn held_items(story: &Story, room: usize) -> BTreeMap<u64, Vec<&AuditItem>> {
    let mut held = BTreeMap::new();
    for (rank, trail) in [&story.picked, &story.changes, &story.latest].into_iter().enumerate() {
        let most = if rank == 0 { usize::MAX } else { story.picked.items().len() + room };
        let items: Vec<_> = trail.items().collect();
        for same in items.chunk_by(|a, b| a.seq == b.seq).rev() {
            if held.len() < most {
                held.entry(same[0].seq).or_insert_with(|| same.to_vec());
            }
        }
    }
    held
}
