//! The part of a log that an export has: what a filter picks, and what the findings of that rest on.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::{Entries, Sieve, analyse};
use crate::analysis::{Analyzer, Finding};
use crate::arm::{ResourceId, Writer};
use crate::record::{Entry, Filter, Planned, WithPolls};

/// Each attempt reaches this many times as far back as the one before.
const GROWTH: i32 = 4;
const FIRST_REACH: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone)]
pub struct Excerpt {
    filter: Filter,
    /// Outermost resources that it has the whole of, and the addresses of those that have no id.
    further: BTreeSet<String>,
    /// From when on it has those.
    since: Option<Timestamp>,
}

/// What must stay the same of each finding, with the resources that it rests on.
type Gists = BTreeMap<String, BTreeSet<String>>;

impl Excerpt {
    /// Just what the filter picks.
    pub fn of(filter: &Filter) -> Self {
        Self { filter: filter.clone(), further: BTreeSet::new(), since: filter.since }
    }

    /// Widens it until it gives the findings that `history` gives for its filter. A pool needs its
    /// cluster's reads, and a plan needs the apply before it.
    pub fn with_evidence(
        mut self,
        history: impl Fn() -> anyhow::Result<Entries>,
    ) -> anyhow::Result<Self> {
        // Such a filter asks for some of the requests, which no finding can be drawn from.
        if self.filter.writer.is_some() || self.filter.method.is_some() || self.filter.run.is_some()
        {
            return Ok(self);
        }
        let until = Filter { until: self.filter.until, ..Filter::default() };
        let mut first = Timestamp::MAX;
        let whole =
            history()?.filter(|it| it.as_ref().map_or(true, |it| until.spans(it.time, it.time)));
        let whole =
            whole.inspect(|entry| first = entry.iter().map(|it| it.time).fold(first, Ord::min));
        let expected = self.gists(whole)?;
        let mut reach = FIRST_REACH;
        loop {
            let found = self.gists(self.pick(history()?))?;
            if found.keys().eq(expected.keys()) {
                return Ok(self);
            }
            let known = self.further.len();
            for (gist, resources) in found.iter().chain(&expected) {
                if found.contains_key(gist) != expected.contains_key(gist) {
                    self.further.extend(resources.iter().cloned());
                }
            }
            if self.further.len() == known {
                let Some(since) = self.since.filter(|since| *since > first) else {
                    return Ok(self);
                };
                self.since = since.checked_sub(reach).ok();
                reach *= GROWTH;
            }
        }
    }

    /// Whether it has more than its filter picks.
    pub fn is_widened(&self) -> bool {
        !self.further.is_empty()
    }

    /// The stretch of time that it lies in.
    pub fn times(&self) -> Filter {
        Filter { since: self.since, ..self.filter.times() }
    }

    fn gists(&self, entries: impl Iterator<Item = anyhow::Result<Entry>>) -> anyhow::Result<Gists> {
        let key = |id: ResourceId| id.outermost().key().to_owned();
        // A resource that is replaced again and again may have a new name each time.
        let mut replaced = HashMap::default();
        let analyzer = analyse(Analyzer::default(), entries, |_, entry| {
            if entry.method == "DELETE" || entry.status == Some(201) {
                replaced.extend(entry.url().owner().map(|id| (entry.seq, key(id))));
            }
        })?;
        let gist = |finding: &Finding| {
            let suspect = finding.suspects.first().map(|it| (&it.path, it.cause, it.likely));
            let own = ResourceId::parse(&finding.resource).map_or(finding.resource.clone(), key);
            let earlier = finding.evidence.iter().filter_map(|seq| replaced.get(seq).cloned());
            (
                format!("{} {} {} {suspect:?}", finding.rule, finding.severity, finding.target()),
                earlier.chain([own]).collect(),
            )
        };
        let findings = analyzer.final_analysis().findings;
        let sieve = Sieve::new(&self.filter);
        Ok(findings.iter().filter(|it| sieve.picks(it)).map(gist).collect())
    }

    /// Takes entries in order. A plan keeps only the resources that are wanted.
    pub fn pick(&self, entries: Entries) -> Entries {
        let excerpt = self.clone();
        let mut polls = WithPolls::default();
        let mut pick = move |mut entry: Entry| {
            if let Some(mut plan) = entry.plan.take() {
                let was_empty = plan.resources.is_empty();
                plan.resources.retain(|resource| excerpt.has_planned(&entry, resource));
                let is_kept = !plan.resources.is_empty()
                    || was_empty && excerpt.filter.picks(&entry, &mut polls);
                return is_kept.then_some(Entry { plan: Some(plan), ..entry });
            }
            let is_further = polls.includes(&entry, excerpt.has_further(&entry));
            (excerpt.filter.picks(&entry, &mut polls) || is_further).then_some(entry)
        };
        Box::new(entries.filter_map(move |entry| entry.map(&mut pick).transpose()))
    }

    fn has_further(&self, entry: &Entry) -> bool {
        let is_its = |id: ResourceId| {
            let is_inside = |key: &String| key.starts_with(&format!("{}/", id.key()));
            self.further.contains(id.outermost().key())
                || entry.method == "DELETE" && self.further.iter().any(is_inside)
        };
        self.is_widened()
            && self.times().spans(entry.time, entry.time)
            && (entry.gap.is_some() || entry.url().owner().is_some_and(is_its))
    }

    fn has_planned(&self, entry: &Entry, resource: &Planned) -> bool {
        let filter = &self.filter;
        let id = resource.resource_id();
        let is_picked = filter.spans(entry.time, entry.time)
            && filter.method.is_none()
            && filter.has_run(entry.run.as_deref(), entry.label.as_deref())
            && filter
                .has_writer(Some(&Writer { tool: resource.tool.clone(), ..Writer::default() }))
            && filter.has_resource(id.as_ref().map_or(&resource.address, ResourceId::as_str));
        let is_further = self.further.contains(&resource.address)
            || id.is_some_and(|id| self.further.contains(id.outermost().key()));
        is_picked || is_further && self.times().spans(entry.time, entry.time)
    }
}
