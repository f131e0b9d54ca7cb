//! The page as one file. It cannot fetch more, so it holds the writes that can be opened.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::Page;
use super::address::{Links, View};
use super::card::{self, Card};
use super::history::{Choices, History, Section};
use super::list::{Family, Table, Verdict};
use super::write::Write;
use crate::analysis::Resource;
use crate::audit::{Entries, Mark, Stories, Story, trace};
use crate::record::Filter;
use crate::report::{Report, failures};

/// Besides those that findings cite, and shared among the timelines.
const MOST_WRITES: usize = 240;
const MOST_TIMELINES: usize = 100;

/// `entries` are those that the report was made from, or more.
pub fn file(
    report: &Report,
    resources: Vec<Resource>,
    entries: Entries,
    filter: &Filter,
) -> anyhow::Result<Page> {
    let view = View { filter: filter.clone(), ..View::default() };
    let mut families = Family::all(report, resources);
    families.retain(Family::is_eventful);
    let drawn: BTreeSet<_> =
        families.iter().take(MOST_TIMELINES).map(|family| &family.id).collect();
    let cited: HashSet<_> = report.findings.iter().flat_map(card::cited).collect();
    let mut stories = Stories::new(drawn.len());
    let analyzer = trace(entries, |mark| {
        if cited.contains(&mark.seq) {
            stories.pick(mark.clone());
        }
        let wanted = mark
            .narrowed(filter.resource.as_ref())
            .filter(|it| drawn.contains(&it.resource) && view.shows(it));
        wanted.into_iter().for_each(|mark| stories.keep(mark));
    })?;

    let anchor = |rank: usize| format!("r{}", rank + 1);
    let mut main = Verdict { report }.to_string();
    if families.len() > 1 {
        let rows = families.iter().enumerate().map(|(rank, it)| (it, format!("#{}", anchor(rank))));
        main += &Table { rows: rows.collect() }.to_string();
    }
    let mut taken = HashSet::default();
    for (rank, Family { id, parts, groups }) in families.iter().enumerate() {
        let story = stories.take(id);
        let held = held_writes(&story, MOST_WRITES / drawn.len().max(1));
        // One exchange may concern several resources, as the deletion of a group does.
        let name = |seq: &u64| {
            (
                *seq,
                if taken.insert(*seq) { seq.to_string() } else { format!("{seq}{}", anchor(rank)) },
            )
        };
        let links = Links::File(held.keys().map(name).collect::<HashMap<_, _>>());
        let write = |(seq, marks): (&u64, &Vec<_>)| {
            let is_drawn = story.latest.marks().any(|mark| mark.seq == *seq);
            let back = if is_drawn {
                format!("#m{}", links.anchor(*seq))
            } else {
                format!("#{}", anchor(rank))
            };
            Write::new(
                marks.iter().copied(),
                groups,
                None,
                links.anchor(*seq),
                vec![("close", "Close", back)],
            )
        };
        let section = Section {
            id,
            anchor: anchor(rank),
            parts,
            caveats: failures(analyzer.failures().saturating_sub(report.totals.analysis_failures))
                .into_iter()
                .collect(),
            narrowed_to: None,
            cards: groups.iter().map(|group| Card::new(group, &links)).collect(),
            history: drawn
                .contains(id)
                .then(|| History::of_resource(&view, &story, groups, &links, Choices::default())),
            writes: held.iter().map(write).collect(),
        };
        main += &section.to_string();
    }
    Ok(Page { subject: None, is_live: false, main })
}

/// By their numbers: those that are cited, and up to `room` others. Changes come first.
fn held_writes(story: &Story, room: usize) -> BTreeMap<u64, Vec<&Mark>> {
    let mut held = BTreeMap::new();
    for (rank, trail) in [&story.picked, &story.changes, &story.latest].into_iter().enumerate() {
        let most = if rank == 0 { usize::MAX } else { story.picked.marks().len() + room };
        let marks: Vec<_> = trail.marks().collect();
        for same in marks.chunk_by(|a, b| a.seq == b.seq).rev() {
            if held.len() < most {
                held.entry(same[0].seq).or_insert_with(|| same.to_vec());
            }
        }
    }
    held
}
