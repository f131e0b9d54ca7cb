//! What happened to one resource, or to all: its filters, its axis, its timeline and its changes.

use std::collections::BTreeMap;

use askama::Template;

use super::address::{Address, Links, View};
use super::axis::Axis;
use super::card::{Card, Group};
use super::timeline::Timeline;
use super::write::{Write, has_lost_documents};
use crate::analysis::Resource;
use crate::arm::{ResourceId, Writer};
use crate::audit::{AuditItem, Position, Story, Tick};
use crate::report::trail::FEW_FIELDS;
use crate::report::words::{author, deed, edits, moment, plural, provenance, request};

#[derive(Template)]
#[template(path = "resource.html")]
pub(super) struct Section<'a> {
    pub id: &'a ResourceId,
    pub anchor: String,
    /// It and its children.
    pub parts: &'a [Resource],
    pub caveats: Vec<String>,
    /// The active findings that the filters leave out, in words.
    pub hidden: String,
    /// The query, if it names only a child.
    pub narrowed_to: Option<&'a str>,
    pub cards: Vec<Card<'a>>,
    pub history: Option<History<'a>>,
    pub writes: Vec<Write<'a>>,
    pub source: &'a str,
}

impl Section<'_> {
    fn facts(&self) -> String {
        let count = |of: fn(&Resource) -> u64, noun| plural(self.parts.iter().map(of).sum(), noun);
        let changed = self
            .parts
            .iter()
            .filter_map(|it| it.last_change)
            .max()
            .map(|it| format!("last changed {}", moment(it)));
        let counts = (!self.parts.is_empty())
            .then(|| [count(|it| it.writes, "write"), count(|it| it.reads, "read")]);
        [self.id.spelt_type()]
            .into_iter()
            .chain(counts.into_iter().flatten())
            .chain(changed)
            .collect::<Vec<_>>()
            .join(" · ")
    }

    fn is_deleted(&self) -> bool {
        self.parts.iter().any(|part| part.is_deleted(self.id))
    }
}

#[derive(Template)]
#[template(path = "history.html")]
pub(super) struct History<'a> {
    view: &'a View,
    /// `None` in a file, which has no filters.
    here: Option<Address>,
    writers: Choices,
    axis: Option<Axis>,
    timeline: Option<Timeline>,
    /// Which of the items are shown.
    window: Option<Window>,
    /// Latest first.
    changes: Vec<Item>,
    /// How many came before those, and the address that lists them.
    earlier_changes: (usize, Option<Address>),
}

/// For a menu: each writer's filter, by its name.
#[derive(Default)]
pub(super) struct Choices {
    pub queries: BTreeMap<String, String>,
    /// There are more writers than it has.
    pub is_cut: bool,
}

struct Window {
    text: String,
    /// How many of its items a file has no documents for.
    closed: usize,
    earlier: Option<Address>,
    later: Option<Address>,
}

struct Item {
    position: Position,
    time: String,
    request: String,
    deed: String,
    link: Option<String>,
    facts: String,
    edits: Vec<[String; 3]>,
    more_edits: usize,
}

impl Choices {
    const MOST: usize = 500;

    pub fn add(&mut self, writer: Option<&Writer>) {
        let name = author(writer);
        if self.queries.len() < Self::MOST {
            self.queries.insert(name, writer.map_or("unknown".to_owned(), Writer::query));
        } else if !self.queries.contains_key(&name) {
            self.is_cut = true;
        }
    }

    /// Whatever the address has must be in the menu.
    pub fn with(mut self, chosen: &str) -> Self {
        if !chosen.is_empty()
            && self.queries.values().all(|query| !query.eq_ignore_ascii_case(chosen))
        {
            self.queries.insert(chosen.to_owned(), chosen.to_owned());
        }
        self
    }
}

impl<'a> History<'a> {
    pub fn of_resource(
        view: &'a View,
        story: &Story,
        groups: &[Group],
        links: &Links,
        writers: Choices,
    ) -> Self {
        let items: Vec<_> = story.latest.items().collect();
        let changes = story.changes.items().map(|item| Item::new(item, links));
        Self {
            timeline: (!items.is_empty()).then(|| Timeline::new(&items, groups, links)),
            window: Window::new(&items, &story.ticks, links),
            ..Self::new(view, &story.ticks, changes.collect(), links.address().cloned(), writers)
        }
    }

    /// `changes` come oldest first.
    pub fn of_all<'m>(
        view: &'a View,
        ticks: &[Tick],
        changes: impl Iterator<Item = &'m AuditItem>,
        writers: Choices,
    ) -> Self {
        let item = |item: &AuditItem| {
            Item::new(item, &Links::Live(view.address.with("of", &item.resource)))
        };
        Self::new(view, ticks, changes.map(item).collect(), Some(view.address.clone()), writers)
    }

    fn new(
        view: &'a View,
        ticks: &[Tick],
        mut changes: Vec<Item>,
        here: Option<Address>,
        writers: Choices,
    ) -> Self {
        let oldest = changes.first().map(|item| item.position);
        let is_before_end = |tick: &&Tick| {
            tick.is_change && view.options.before.is_none_or(|end| tick.position < end)
        };
        let earlier = ticks.iter().filter(is_before_end).count().saturating_sub(changes.len());
        changes.reverse();
        Self {
            view,
            writers: writers.with(view.address.get("writer")),
            axis: Axis::new(ticks, &view.filter, here.as_ref()),
            timeline: None,
            window: None,
            changes,
            earlier_changes: (
                earlier,
                here.as_ref()
                    .zip(oldest)
                    .map(|(it, oldest)| it.with("changes", 1).with("before", oldest)),
            ),
            here,
        }
    }

    fn ranges(&self) -> Vec<(&'static str, Address)> {
        let Some(all) = self.here.as_ref().map(|here| here.without(&["since", "until", "before"]))
        else {
            return Vec::new();
        };
        let since = |time| all.with("since", time);
        vec![
            ("Last hour", since("1h")),
            ("Today", since("today")),
            ("Yesterday", since("yesterday").with("until", "today")),
            ("24 hours", since("24h")),
            ("7 days", since("7d")),
            ("All time", all.clone()),
        ]
    }
}

impl Window {
    fn new(items: &[&AuditItem], ticks: &[Tick], links: &Links) -> Option<Self> {
        let here = links.address();
        let first = items.first()?;
        let last = items.last()?;
        let end = ticks.partition_point(|tick| tick.position <= last.position());
        let start = end.saturating_sub(items.len());
        let text = match items.len() == ticks.len() {
            true => format!("All {}, in order.", ticks.len()),
            false => format!(
                "{} to {end} of {}, in order: {} to {}.",
                start + 1,
                ticks.len(),
                moment(first.time),
                moment(last.time)
            ),
        };
        let later = |here: &Address| match ticks.get(end + items.len().max(Story::WINDOW)) {
            Some(next) => here.with("before", next.position),
            None => here.without(&["before"]),
        };
        Some(Self {
            text,
            closed: items
                .iter()
                .filter(|it| links.to(it.seq, None).is_none() || has_lost_documents(it))
                .count(),
            earlier: here.filter(|_| start > 0).map(|here| {
                here.with(
                    "before",
                    Position {
                        seq: ticks[start - 1].position.seq + 1,
                        ..ticks[start - 1].position
                    },
                )
            }),
            later: here.filter(|_| end < ticks.len()).map(later),
        })
    }
}

impl Item {
    fn new(item: &AuditItem, links: &Links) -> Self {
        let (edits, more_edits) = edits(item, FEW_FIELDS, 80);
        Self {
            position: item.position(),
            time: item.time.strftime("%F %T").to_string(),
            request: request(item),
            deed: deed(item),
            link: links.to(item.seq, None),
            facts: provenance(item).join(" · "),
            edits,
            more_edits,
        }
    }
}
