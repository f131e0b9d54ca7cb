//! The pages that `serve` works out from the log: a resource, a write, and all changes.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::Page;
use super::address::{Address, Links, View};
use super::card::Card;
use super::history::{Choices, History, Section};
use super::write::{Part, Way, Write};
use crate::analysis::{Ignore, keep_with_kin};
use crate::arm::{ResourceId, ResourceQuery};
use crate::audit::{Entries, Sieve, Stories, Tick, survey, top_of};
use crate::record::Entry;
use crate::report::{Report, blind_spots, exchange, plural, trail};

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
        found.iter().filter(|id| id.name().eq_ignore_ascii_case(asked)).collect();
    let id = match (found.first(), &namesakes[..], exchange) {
        (Some(id), ..) if found.len() == 1 => id,
        (_, [id], _) => return Ok(Answer::Elsewhere(view.address.with("resource", id))),
        (.., Some(entry)) => return Ok(Answer::Page(self::exchange(view, entry, None))),
        _ => return Ok(Answer::Elsewhere(Address::default().with("q", asked))),
    };
    let is_whole = query.is_some_and(|query| query.matches(id.as_str()));
    // A name may come to stand for more than one resource, and the links are to last.
    let is_renamed = is_whole && view.options.of.is_none();
    let here = if is_renamed { view.address.with("resource", id) } else { view.address.clone() };
    let here = here.without(&["write", "finding"]);
    let (story, mut verdict) = (stories.take(id), analyzer.verdict(Timestamp::now()));
    keep_with_kin(&mut verdict.findings, |it| top_of(&it.resource).as_ref() == Some(id));
    let mut report = Report::new(verdict, ignores);
    if let Some(entry) = exchange {
        let Some(mark) = story.picked.marks().next() else {
            return Ok(Answer::Page(self::exchange(view, entry, Some(&report))));
        };
        let (groups, lead) = (report.grouped(), view.options.finding.as_deref());
        let to = |class, text, tick: Option<&Tick>| {
            Some((class, text, here.with("write", tick?.position.seq).to_string()))
        };
        let ways = [
            Some(way_back(view, &here, entry.seq)),
            to(
                "previous",
                "Previous",
                story.ticks.iter().rfind(|it| it.position < mark.position()),
            ),
            to("next", "Next", story.ticks.iter().find(|it| it.position > mark.position())),
        ];
        let write = Write {
            anchor: entry.seq.to_string(),
            ways: ways.into_iter().flatten().collect(),
            parts: story.picked.marks().map(|mark| Part::of_mark(mark, &groups, lead)).collect(),
            whole: Err(format!("armtap show {}{}", entry.seq, view.source)),
        };
        return Ok(Answer::Page(Page::live(
            Some(format!("#{} · {}", entry.seq, id.label())),
            write,
        )));
    }
    let before = report.count_active();
    keep_with_kin(&mut report.findings, |finding| sieve.picks(finding));
    let hidden = before.iter().zip(report.count_active());
    let hidden = hidden.map(|((all, noun), (shown, _))| (all - shown, noun)).filter(|it| it.0 > 0);
    let hidden: Vec<_> = hidden.map(|(count, noun)| plural(count, noun)).collect();
    let groups = report.grouped();
    let (links, mut parts) = (Links::Live(here), analyzer.resources());
    parts.retain(|it| top_of(&it.id).as_ref() == Some(id));
    let section = Section {
        id,
        anchor: "resource".into(),
        parts: &parts,
        caveats: blind_spots(&doubts),
        hidden: hidden.join(" and "),
        narrowed_to: (!is_whole).then_some(asked),
        cards: groups.iter().map(|group| Card::new(group, &links)).collect(),
        history: Some(History::of_resource(view, &story, &groups, &links, writers)),
        writes: Vec::new(),
        source: &view.source,
    };
    Ok(Answer::Page(Page::live(Some(id.label()), section)))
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
        whole: Ok(anstream::adapter::strip_str(&exchange::show(entry)).to_string()),
    };
    Page::live(Some(format!("#{}", entry.seq)), write)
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
            latest.insert((mark.position(), ticks.len()), mark);
        }
        // A page ends between exchanges, as the next one starts there.
        while let Some(&(oldest, _)) = latest.keys().next()
            && latest.range((oldest, usize::MAX)..).count() >= CHANGES_A_PAGE
        {
            latest = latest.split_off(&(oldest, usize::MAX));
        }
    })?;
    let history = History::of_all(view, &ticks, latest.values(), writers);
    let caveats = blind_spots(&doubts);
    Ok(Page::live(Some("Changes".into()), Changes { history, caveats }))
}
