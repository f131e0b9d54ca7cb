//! `report --plan`: shows the analyser each plan of a file at the point in the log where it was made.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use jiff::Timestamp;

use super::source::open_file;
use super::terraform::COMPARES_NOTHING;
use crate::analysis::Analyzer;
use crate::plan::edit::Configuration;
use crate::plan::{self, Dated, PlanFile};
use crate::record::{Entry, Planned};
use crate::redact::{Redactor, SecretKey, Sensitive};
use crate::report::planned::{self, PlannedChange};

pub struct SavedPlans {
    waiting: VecDeque<Dated>,
    key: SecretKey,
    pub sensitive: Arc<Sensitive>,
    pub configuration: Configuration,
    compares_nothing: bool,
    /// The top-level resources that the plan has ids in.
    families: HashSet<String>,
    is_matched: bool,
    /// What the latest plan for each address says.
    latest: IndexMap<String, Vec<PlannedChange>>,
    has_objects: bool,
    last_entry: (u64, Timestamp),
    /// The first write that Terraform made to the plan's resources after the plan.
    outdated_by: Option<u64>,
}

impl SavedPlans {
    pub fn read(file: &Path, key: SecretKey) -> anyhow::Result<Self> {
        let roots = [file.parent().unwrap_or(file).to_owned(), PathBuf::new()];
        let PlanFile { plans, sensitive, compares_nothing, configuration, .. } =
            plan::read(open_file(file)?, &roots, &key, None, Timestamp::now())?;
        let resources = plans.iter().flat_map(|dated| &dated.plan.resources);
        let families = resources.filter_map(Planned::family).collect();
        Ok(Self {
            waiting: plans.into(),
            key,
            sensitive: sensitive.into(),
            configuration,
            compares_nothing,
            families,
            is_matched: false,
            latest: IndexMap::default(),
            has_objects: false,
            last_entry: Default::default(),
            outdated_by: None,
        })
    }

    pub fn before(&mut self, analyzer: &mut Analyzer, entry: &Entry) {
        while let Some(dated) = self.waiting.pop_front_if(|dated| dated.precedes(entry)) {
            self.push(analyzer, dated);
        }
        let is_planned =
            || entry.url().owner().is_some_and(|id| self.families.contains(id.family_key()));
        let is_apply =
            entry.is_write() && entry.writer.as_ref().is_some_and(|it| it.client().plans);
        if self.waiting.is_empty() && self.outdated_by.is_none() && is_apply && is_planned() {
            self.outdated_by = Some(entry.seq);
        }
        self.is_matched = self.is_matched || is_planned();
        self.last_entry = (self.last_entry.0.max(entry.seq), entry.time);
    }

    /// Takes in the plans that came after all of the log, and gives what is planned in the end.
    pub fn finish(&mut self, analyzer: &mut Analyzer) -> Vec<PlannedChange> {
        while let Some(dated) = self.waiting.pop_front() {
            self.push(analyzer, dated);
        }
        let mut changes: Vec<_> = self.latest.values().flatten().cloned().collect();
        changes.sort_by_key(|change| !change.action.destroys());
        changes
    }

    fn push(&mut self, analyzer: &mut Analyzer, Dated { mut plan, .. }: Dated) {
        let listed = self.key.listed(&plan);
        analyzer.prepare_plan(&mut plan, &self.key);
        let entry = Entry::plan(plan.started.unwrap_or(self.last_entry.1), plan);
        let entry = Redactor::new(self.key.clone()).entry(entry).numbered(self.last_entry.0);
        analyzer.push(&entry);
        for resource in entry.into_entry().plan.into_iter().flat_map(|plan| plan.resources) {
            self.is_matched |= resource.object.is_some() && resource.id.is_some();
        }
        for resource in &listed {
            self.has_objects |= resource.object.is_some();
            self.latest.insert(resource.address.clone(), Vec::new());
        }
        for change in planned::changes(&listed, &analyzer.take_judgements()) {
            self.latest.entry(change.definition.address.clone()).or_default().push(change);
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.compares_nothing || self.is_unmatched()
    }

    /// A plan that only creates has nothing to match.
    fn is_unmatched(&self) -> bool {
        !self.is_matched && (self.has_objects || !self.families.is_empty())
    }

    pub fn warning(&self) -> Option<String> {
        if self.compares_nothing {
            return Some(format!("the plan was not judged: {COMPARES_NOTHING}"));
        }
        if self.is_unmatched() {
            let remedy = match self.families.is_empty() {
                true => "the controller's traffic from the same time, as `armtap serve` records it",
                false => {
                    "the log of an apply of this configuration, from TF_LOG=DEBUG or `armtap run`"
                }
            };
            return Some(format!(
                "none of the plan's resources is in the log, so it was not judged. Give armtap {remedy}"
            ));
        }
        self.outdated_by.map(|seq| {
            format!(
                "the plan is older than the write #{seq}, so it cannot show what that left to do. \
                 Plan again, after the apply"
            )
        })
    }
}
