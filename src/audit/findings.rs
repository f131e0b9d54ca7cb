//! Which findings a filter picks.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::analysis::Finding;
use crate::arm::Url;
use crate::record::{Filter, Summary};

pub struct Sieve {
    filter: Filter,
    /// Of the entries that the filter picks: their numbers, and the times of the writes by URL.
    seqs: HashSet<u64>,
    writes: HashMap<String, Vec<Timestamp>>,
}

impl Sieve {
    pub fn new(filter: &Filter) -> Self {
        Self { filter: filter.clone(), seqs: HashSet::default(), writes: HashMap::default() }
    }

    /// A finding does not say which runs and methods it is made of.
    pub fn needs_entries(&self) -> bool {
        self.filter.run.is_some() || self.filter.method.is_some()
    }

    pub fn see(&mut self, entry: &Summary) {
        let filter = &self.filter;
        if filter.has_method(&entry.method)
            && filter.has_run(entry.run.as_deref(), entry.label.as_deref())
        {
            self.seqs.insert(entry.seq);
            if entry.method != "GET" {
                self.writes.entry(Url::split(&entry.url).key()).or_default().push(entry.time);
            }
        }
    }

    pub fn picks(&self, finding: &Finding) -> bool {
        let filter = &self.filter;
        let is_in_middle = || {
            let target = finding.target().to_ascii_lowercase();
            self.writes.get(&target).into_iter().flatten().any(|time| finding.may_omit(*time))
        };
        filter
            .resource
            .as_ref()
            .is_none_or(|query| finding.concerns(query) || finding.reaches_into(query))
            && filter.spans(finding.first, finding.last)
            && (filter.writer.is_none()
                || finding.writers.iter().any(|it| filter.has_writer(Some(it))))
            && (!self.needs_entries()
                || finding.evidence.iter().any(|seq| self.seqs.contains(seq))
                || is_in_middle())
    }
}
