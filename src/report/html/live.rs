//! The pages that `serve` works out from the log: a resource, a write, and all changes.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::Page;
use super::address::{Address, Links, View};
use super::card::Card;
use super::history::{Choices, History, Section};
use super::write::Write;
use crate::analysis::Ignore;
use crate::arm::ResourceId;
use crate::audit::{Entries, Sieve, Stories, Story, Tick, survey, top_of};
use crate::record::Entry;
use crate::report::{Report, blind_spots, exchange, trail};

const CHANGES_A_PAGE: usize = 100;

pub enum Answer {
    Page(Page),
    Elsewhere(Address),
}

#[derive(Template)]
#[template(path = "live.html")]
enum Main<'a> {
    #[template(block = "changes")]
    Changes { history: Box<History<'a>>, caveats: Vec<String> },
    #[template(block = "exchange")]
    Exchange { seq: u64, text: String, back: Address },
}

/// One resource or, with `exchange`, one thing that happened to it. `entries` are its history.
pub fn resource(
    view: &View,
    entries: Entries,
    exchange: Option<&Entry>,
    ignores: &[Ignore],
) -> anyhow::Result<Answer> {
    let (query, asked) = (view.filter.resource.as_ref(), view.address.get("resource"));
    let only = query.and_then(|query| top_of(&query.whole_id()?));
    let is_ours = |id: &ResourceId| only.as_ref().is_none_or(|only| only == id);
    let (mut stories, mut found, mut writers) =
        (Stories::new(1), BTreeSet::new(), Choices::default());
    let mut sieve = Sieve::new(&view.filter);
    let entries = entries.inspect(|entry| {
        if let (Ok(entry), true) = (entry, sieve.needs_entries()) {
            sieve.see(&entry.into());
        }
    });
    let (analyzer, doubts) = survey(entries, &view.filter, |mark| {
        if !is_ours(&mark.resource) {
            return;
        }
        if view.options.write == Some(mark.seq) {
            stories.pick(mark.clone());
        }
        found.insert(mark.resource.clone());
        writers.add(mark.writer.as_deref());
        match view.shows(&mark) {
            true if exchange.is_some() || view.is_past_the_end(&mark) => stories.count(&mark),
            true => stories.keep(mark),
            false => {}
        }
    })?;
    let known = query.map(|query| analyzer.find(query)).unwrap_or_default();
    found.extend(known.iter().filter_map(|it| top_of(&it.id)).filter(is_ours));
    let namesakes: Vec<_> =
        found.iter().filter(|id| id.name().eq_ignore_ascii_case(asked.trim())).collect();
    let id = match (found.first(), &namesakes[..], exchange) {
        (Some(id), ..) if found.len() == 1 => id,
        (_, [id], _) => return Ok(Answer::Elsewhere(view.address.with("resource", id))),
        (.., Some(entry)) => return Ok(Answer::Page(self::exchange(view, entry))),
        _ => return Ok(Answer::Elsewhere(Address::default().with("q", asked))),
    };
    let is_whole = query.is_some_and(|query| query.matches(id.as_str()));
    // A name may come to stand for more than one resource, and the links are to last.
    let here = if is_whole { view.address.with("resource", id) } else { view.address.clone() }
        .without(&["write", "finding"]);
    let (story, mut verdict) = (stories.take(id), analyzer.verdict(Timestamp::now()));
    verdict.keep_with_kin(|it| {
        top_of(&it.resource).as_ref() == Some(id) && (exchange.is_some() || sieve.picks(it))
    });
    let report = Report::new(verdict, ignores);
    let groups = report.grouped();
    if let Some(entry) = exchange {
        if story.picked.marks().len() == 0 {
            return Ok(Answer::Page(self::exchange(view, entry)));
        }
        let (lead, ways) = (view.options.finding.as_deref(), ways(&story, entry.seq, &here));
        let write = Write::new(story.picked.marks(), &groups, lead, entry.seq.to_string(), ways);
        return Ok(Answer::Page(Page::live(
            Some(format!("#{} · {}", entry.seq, id.label())),
            write,
        )));
    }
    let (links, mut parts) = (Links::Live(here), analyzer.resources());
    parts.retain(|it| top_of(&it.id).as_ref() == Some(id));
    let section = Section {
        id,
        anchor: "resource".into(),
        parts: &parts,
        caveats: blind_spots(&doubts),
        narrowed_to: (!is_whole).then_some(asked),
        cards: groups.iter().map(|group| Card::new(group, &links)).collect(),
        history: Some(History::of_resource(view, &story, &groups, &links, writers)),
        writes: Vec::new(),
    };
    Ok(Answer::Page(Page::live(Some(id.label()), section)))
}

/// From an open write: back to its resource, and to its neighbours.
fn ways(story: &Story, seq: u64, here: &Address) -> Vec<(&'static str, &'static str, String)> {
    let to = |class, text, tick: Option<&Tick>| {
        Some((class, text, here.with("write", tick?.seq).to_string()))
    };
    let ways = [
        Some(("close", "Back to the resource", format!("{here}#m{seq}"))),
        to("previous", "Previous", story.ticks.iter().rfind(|tick| tick.seq < seq)),
        to("next", "Next", story.ticks.iter().find(|tick| tick.seq > seq)),
    ];
    ways.into_iter().flatten().collect()
}

/// An exchange that did nothing to a resource, such as a read that a finding cites.
pub fn exchange(view: &View, entry: &Entry) -> Page {
    let text = anstream::adapter::strip_str(&exchange::show(entry)).to_string();
    let main =
        Main::Exchange { seq: entry.seq, text, back: view.address.without(&["write", "finding"]) };
    Page::live(Some(format!("#{}", entry.seq)), main)
}

/// The changes of all resources. `entries` are the whole log.
pub fn changes(view: &View, entries: Entries) -> anyhow::Result<Page> {
    let (mut ticks, mut latest, mut writers) = (Vec::new(), BTreeMap::new(), Choices::default());
    let (_, doubts) = survey(entries, &view.filter, |mut mark| {
        mark.kind().inspect(|_| writers.add(mark.writer.as_deref()));
        if mark.kind().is_none() || !view.shows(&mark) {
            return;
        }
        ticks.push(Tick::of(&mark));
        if !view.is_past_the_end(&mark) {
            mark.documents = None;
            mark.cut_changes(trail::FEW_FIELDS);
            latest.insert((mark.seq, ticks.len()), mark);
        }
        // A page ends between exchanges, as the next one starts there.
        while let Some(&(oldest, _)) = latest.keys().next()
            && latest.range((oldest + 1, 0)..).count() >= CHANGES_A_PAGE
        {
            latest = latest.split_off(&(oldest + 1, 0));
        }
    })?;
    let history = History::of_all(view, &ticks, latest.values(), writers).into();
    let caveats = blind_spots(&doubts);
    Ok(Page::live(Some("Changes".into()), Main::Changes { history, caveats }))
}
