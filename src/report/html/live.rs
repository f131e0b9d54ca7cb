//! The pages that `serve` works out from the log: a resource, a write, and all changes.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::Page;
use super::address::{Address, Links, View};
use super::card::Card;
use super::history::{Choices, History, Section};
use super::write::{Part, Way, Whole, Write};
use crate::analysis::{Ignore, keep_with_related};
use crate::arm::{ResourceId, ResourceQuery};
use crate::audit::{Entries, Sieve, Stories, Story, Tick, survey, top_of};
use crate::record::Entry;
use crate::report::{Report, exchange, plural, trail, what_may_be_missing};

const CHANGES_A_PAGE: usize = 100;

pub enum Answer {
    Page(Page),
    Elsewhere(Address),
}

#[derive(Template)]
#[template(path = "live.html")]
struct Changes<'a> {
    history: History<'a>,
    caveats: Vec<String>,
}

/// One resource or, with `exchange`, one thing that happened to it. `entries` are its history.
pub fn resource(
    view: &View,
    entries: Entries,
    exchange: Option<&Entry>,
    ignores: &[Ignore],
) -> anyhow::Result<Answer> {
    let query = view.filter.resource.as_ref();
    let asked = query.map_or("", ResourceQuery::as_given);
    let only = query.and_then(|query| top_of(&query.whole_id()?));
    let is_ours = |id: &ResourceId| only.as_ref().is_none_or(|only| only == id);
    let mut stories = Stories::new(1);
    let mut found = BTreeSet::new();
    let mut writers = Choices::default();
    let mut sieve = Sieve::new(&view.filter);
    let entries = entries.inspect(|entry| {
        if let (Ok(entry), true) = (entry, sieve.needs_entries()) {
            sieve.see(&entry.into());
        }
    });
    let (analyzer, doubts) = survey(entries, &view.filter, |item| {
        if !is_ours(&item.resource) {
            return;
        }
        if view.options.write == Some(item.seq) {
            stories.pick(item.clone());
        }
        found.insert(item.resource.clone());
        writers.add(item.writer.as_deref());
        match view.shows(&item) {
            true if exchange.is_some() || view.is_past_the_end(&item) => stories.count(&item),
            true => stories.keep(item),
            false => {}
        }
    })?;
    let known = query.map(|query| analyzer.find(query)).unwrap_or_default();
    found.extend(known.iter().filter_map(|it| top_of(&it.id)).filter(is_ours));
    let namesakes: Vec<_> =
        found.iter().filter(|id| id.name().eq_ignore_ascii_case(asked)).collect();
    let id = match (found.first(), &namesakes[..], exchange) {
        (Some(id), ..) if found.len() == 1 => id,
        (_, [id], _) => return Ok(Answer::Elsewhere(view.address.with("resource", id))),
        (.., Some(entry)) => return Ok(Answer::Page(self::exchange(view, entry, None))),
        _ => return Ok(Answer::Elsewhere(Address::default().with("q", asked))),
    };
    let is_whole = query.is_some_and(|query| query.matches(id.as_str()));
    // A name may come to stand for more than one resource, and the links are to last.
    let here = match is_whole && view.options.of.is_none() {
        true => view.address.with("resource", id),
        false => view.address.clone(),
    };
    let here = here.without(&["write", "finding"]);
    let story = stories.take(id);
    let mut verdict = analyzer.analysis(Timestamp::now());
    keep_with_related(&mut verdict.findings, |it| top_of(&it.resource).as_ref() == Some(id));
    let mut report = Report::new(verdict, ignores);
    if let Some(entry) = exchange {
        let page = write(view, &here, &story, &report);
        return Ok(Answer::Page(
            page.unwrap_or_else(|| self::exchange(view, entry, Some(&report))),
        ));
    }
    let hidden = leave_out(&mut report, &sieve);
    let groups = report.grouped();
    let links = Links::Live(here);
    let mut parts = analyzer.resources();
    parts.retain(|it| top_of(&it.id).as_ref() == Some(id));
    let section = Section {
        id,
        anchor: "resource".into(),
        parts: &parts,
        caveats: what_may_be_missing(&doubts),
        hidden,
        narrowed_to: (!is_whole).then_some(asked),
        cards: groups.iter().map(|group| Card::new(group, &links)).collect(),
        history: Some(History::of_resource(view, &story, &groups, &links, writers)),
        writes: Vec::new(),
        source: &view.source,
    };
    Ok(Answer::Page(Page::live(Some(id.label()), section)))
}

/// Takes out the findings that the filters do not pick, and says how many of those are active.
fn leave_out(report: &mut Report, sieve: &Sieve) -> String {
    let before = report.count_active();
    keep_with_related(&mut report.findings, |finding| sieve.picks(finding));
    let mut hidden = Vec::new();
    for ((all, noun), (shown, _)) in before.into_iter().zip(report.count_active()) {
        if all > shown {
            hidden.push(plural(all - shown, noun));
        }
    }
    hidden.join(" and ")
}

/// What the exchange that was asked for did to the resource. `None` if it did nothing.
fn write(view: &View, here: &Address, story: &Story, report: &Report) -> Option<Page> {
    let item = story.picked.items().next()?;
    let groups = report.grouped();
    let lead = view.options.finding.as_deref();
    let previous = story.ticks.iter().rfind(|tick| tick.position < item.position());
    let next = story.ticks.iter().find(|tick| tick.position > item.position());
    let mut ways = vec![way_back(view, here, item.seq)];
    for (class, text, tick) in [("previous", "Previous", previous), ("next", "Next", next)] {
        ways.extend(tick.map(|it| (class, text, here.with("write", it.position.seq).to_string())));
    }
    let write = Write {
        anchor: item.seq.to_string(),
        ways,
        parts: story.picked.items().map(|item| Part::of_item(item, &groups, lead)).collect(),
        whole: Whole::command(item.seq, view),
    };
    Some(Page::live(Some(format!("#{} · {}", item.seq, item.resource.label())), write))
}

/// To where the reader came from: a finding, the changes of all resources, or a timeline.
fn way_back(view: &View, here: &Address, seq: u64) -> Way {
    let here = here.without(&["of"]);
    match (&view.options.finding, &view.options.of) {
        (Some(finding), _) => ("close", "Back to the finding", format!("{here}#{finding}")),
        (_, Some(_)) => ("close", "Back to the changes", format!("{here}#c{seq}")),
        _ if view.filter.resource.is_none() => ("close", "Back", here.to_string()),
        _ => ("close", "Back to the resource", format!("{here}#m{seq}")),
    }
}

/// An exchange that did nothing to the resource, such as a read or a plan that a finding cites.
pub fn exchange(view: &View, entry: &Entry, report: Option<&Report>) -> Page {
    let groups = report.map(Report::grouped).unwrap_or_default();
    let write = Write {
        anchor: entry.seq.to_string(),
        ways: vec![way_back(view, &view.address.without(&["write", "finding"]), entry.seq)],
        parts: vec![Part::of_exchange(entry, &groups, view.options.finding.as_deref())],
        whole: Whole::Text(anstream::adapter::strip_str(&exchange::show(entry)).to_string()),
    };
    Page::live(Some(format!("#{}", entry.seq)), write)
}

/// The changes of all resources. `entries` are the whole log.
pub fn changes(view: &View, entries: Entries) -> anyhow::Result<Page> {
    let mut ticks = Vec::new();
    let mut latest = BTreeMap::new();
    let mut writers = Choices::default();
    let (_, doubts) = survey(entries, &view.filter, |mut item| {
        if item.kind().is_some() {
            writers.add(item.writer.as_deref());
        }
        if item.kind().is_none() || !view.shows(&item) {
            return;
        }
        ticks.push(Tick::of(&item));
        if !view.is_past_the_end(&item) {
            item.documents = None;
            item.cut_changes(trail::FEW_FIELDS);
            latest.insert((item.position(), ticks.len()), item);
        }
        // A page ends between exchanges, as the next one starts there.
        while let Some(&(oldest, _)) = latest.keys().next()
            && latest.range((oldest, usize::MAX)..).count() >= CHANGES_A_PAGE
        {
            latest = latest.split_off(&(oldest, usize::MAX));
        }
    })?;
    let history = History::of_all(view, &ticks, latest.values(), writers);
    let caveats = what_may_be_missing(&doubts);
    Ok(Page::live(Some("Changes".into()), Changes { history, caveats }))
}
