//! The list of resources.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use indexmap::IndexSet;
use jiff::Timestamp;

use super::Page;
use super::address::{Address, Links, View};
use super::card::{Card, Group};
use super::history::Choices;
use crate::analysis::{Finding, Resource, Severity};
use crate::arm::{ResourceId, Writer};
use crate::audit::top_of;
use crate::report::Report;

const ROWS_A_PAGE: usize = 200;
const MOST_LINES_OF_PLAN: usize = 12;

/// A top-level resource with its children.
pub(super) struct Family<'a> {
    pub id: ResourceId,
    pub parts: Vec<Resource>,
    /// Worst first.
    pub groups: Vec<Group<'a>>,
}

impl<'a> Family<'a> {
    /// Worst first, and then by name.
    pub fn all(report: &'a Report, resources: Vec<Resource>) -> Vec<Self> {
        let mut all = BTreeMap::<ResourceId, (Vec<_>, Vec<_>)>::new();
        for resource in resources {
            if let Some(id) = top_of(&resource.id) {
                all.entry(id).or_default().0.push(resource);
            }
        }
        for group in report.grouped() {
            if let Some(id) = top_of(&group.0.resource) {
                all.entry(id).or_default().1.push(group);
            }
        }
        let mut all: Vec<_> =
            all.into_iter().map(|(id, (parts, groups))| Self { id, parts, groups }).collect();
        all.sort_by_cached_key(|it| (Reverse(it.severity()), it.id.name().to_lowercase()));
        all
    }

    /// That of its worst active finding.
    fn severity(&self) -> Option<Severity> {
        self.groups.iter().filter(|(it, _)| it.active).map(|(it, _)| it.severity).max()
    }

    fn worst(&self) -> Option<&Finding> {
        self.groups.iter().map(|(it, _)| *it).min_by_key(|it| (!it.active, Reverse(it.severity)))
    }

    fn writes(&self) -> u64 {
        self.parts.iter().map(|it| it.writes).sum()
    }

    fn last_change(&self) -> Option<Timestamp> {
        self.parts.iter().filter_map(|it| it.last_change).max()
    }

    fn writers(&self) -> IndexSet<&Writer> {
        self.parts.iter().flat_map(|it| &it.writers).collect()
    }

    fn is_deleted(&self) -> bool {
        self.parts.iter().any(|part| part.is_deleted(&self.id))
    }

    /// A client reads far more than it manages.
    pub fn is_eventful(&self) -> bool {
        self.writes() > 0 || self.last_change().is_some() || !self.groups.is_empty()
    }

    fn has_words(&self, words: &str) -> bool {
        let ids =
            self.parts.iter().flat_map(|it| it.children.iter().chain([&it.id])).map(String::as_str);
        let text = ids
            .chain([self.id.as_str(), &self.id.label()])
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase();
        // Any short word may happen to be in the subscription's id, so that counts only as a whole.
        let subscription = self.id.subscription().unwrap_or_default().to_lowercase();
        let rest = text.replace(&format!("/subscriptions/{subscription}"), "");
        let has = |word: &str| {
            rest.contains(word)
                || word.split('/').any(|it| it == subscription) && text.contains(word)
        };
        words.to_lowercase().split_whitespace().all(has)
    }
}

#[derive(Template)]
#[template(path = "verdict.html")]
pub(super) struct Verdict<'a> {
    pub report: &'a Report,
    pub groups: Vec<Group<'a>>,
    pub links: Links,
}

impl<'a> Verdict<'a> {
    /// The active findings on planned resources that have no ARM id, and so no section of their own.
    pub fn groups(report: &'a Report) -> Vec<Group<'a>> {
        let mut groups = report.grouped();
        groups.retain(|(finding, _)| finding.active && top_of(&finding.resource).is_none());
        groups
    }

    /// A longer one would push the findings out of sight.
    fn is_plan_short(&self) -> bool {
        let changes = self.report.plan.iter().flatten();
        changes.map(|change| 1 + change.details().len()).sum::<usize>() <= MOST_LINES_OF_PLAN
    }
}

#[derive(Template)]
#[template(path = "table.html")]
pub(super) struct Table<'a> {
    /// Each with its link.
    pub rows: Vec<(&'a Family<'a>, String)>,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List<'a> {
    view: &'a View,
    verdict: Verdict<'a>,
    writers: Choices,
    table: Table<'a>,
    /// How many match, how many there are, and how many more were only read.
    found: usize,
    total: usize,
    only_read: usize,
    pages: Vec<(&'static str, Address)>,
}

pub fn list(view: &View, report: &Report, resources: Vec<Resource>) -> Page {
    let options = &view.options;
    let mut writers = Choices::default();
    let all = Family::all(report, resources);
    for it in all.iter().flat_map(Family::writers).collect::<IndexSet<_>>() {
        writers.add(Some(it));
    }
    writers.is_cut |= all.iter().flat_map(|it| &it.parts).any(Resource::may_have_more_writers);
    let listed: Vec<_> = all.iter().filter(|it| options.q.is_some() || it.is_eventful()).collect();
    let is_wanted = |family: &&&Family| {
        options.q.as_ref().is_none_or(|words| family.has_words(words))
            && family.severity() >= options.severity
            && (view.filter.writer.is_none()
                || family.writers().iter().any(|it| view.filter.has_writer(Some(it))))
    };
    let (found, page): (Vec<_>, _) =
        (listed.iter().filter(is_wanted).collect(), options.page.unwrap_or(0));
    let start = page.saturating_mul(ROWS_A_PAGE);
    let rows = found
        .iter()
        .skip(start)
        .take(ROWS_A_PAGE)
        .map(|it| (**it, Address::of_resource(&it.id).to_string()));
    let pages = [
        page.checked_sub(1).map(|page| ("Previous resources", view.address.with("page", page))),
        (found.len().saturating_sub(start) > ROWS_A_PAGE)
            .then(|| ("More resources", view.address.with("page", page + 1))),
    ];
    let list = List {
        view,
        verdict: Verdict {
            report,
            groups: Verdict::groups(report),
            links: Links::Live(view.address.clone()),
        },
        writers: writers.with(view.address.get("writer")),
        table: Table { rows: rows.collect() },
        found: found.len(),
        total: listed.len(),
        only_read: all.len() - listed.len(),
        pages: pages.into_iter().flatten().collect(),
    };
    Page::live(None, list)
}
