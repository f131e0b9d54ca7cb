//! Renders findings and exchanges for people and for other tools.

pub mod annotations;
#[cfg(test)]
mod cost_tests;
pub mod exchange;
pub mod export;
pub mod html;
pub mod markdown;
pub mod outcomes;
pub mod planned;
pub mod repairs;
pub mod run;
pub mod terminal;
pub mod text;
pub mod trail;
mod values;
mod words;

use indexmap::map::Entry;
use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, ChangeVerdict, Finding, Ignore, RuleName, Severity, Totals};
use planned::PlannedChange;

pub use values::brief;
pub use words::{plural, what_may_be_missing};

/// The findings of a log, and how much was looked at.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Report {
    /// Of this JSON's shape.
    pub version: u32,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// How many findings the configuration's ignores hid.
    pub ignored: usize,
    pub totals: Totals,
    /// What the plan changes, if one was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<PlannedChange>>,
    /// Why the plan was not judged, or is out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_warning: Option<String>,
    /// The options that left some findings out, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Left out by the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made: Option<Made>,
    /// The plan is not known to have compared the configuration with what the log shows of Azure.
    #[serde(skip)]
    pub is_plan_in_doubt: bool,
    /// The plan is the second one of `armtap apply`.
    #[serde(skip)]
    pub follows_apply: bool,
    /// What `plan --fix` has done, and has left.
    #[serde(skip)]
    pub(crate) outcomes: Vec<outcomes::Outcome>,
}

/// For whoever finds a saved report.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Made {
    /// In UTC.
    #[schema(value_type = String, format = Date)]
    pub date: jiff::civil::Date,
    /// The names of the files, or the log.
    pub from: Vec<String>,
}

/// A finding that stands alone.
struct Group<'a> {
    finding: &'a Finding,
    symptoms: Vec<&'a Finding>,
    /// The same fault on other resources.
    others: Vec<&'a Finding>,
}

impl Report {
    pub fn new(Analysis { mut findings, totals }: Analysis, ignores: &[Ignore]) -> Self {
        let ignored = Ignore::apply(ignores, &mut findings);
        Self {
            version: 1,
            findings,
            ignored,
            totals,
            plan: None,
            plan_warning: None,
            filter: None,
            made: None,
            is_plan_in_doubt: false,
            follows_apply: false,
            outcomes: Vec::new(),
        }
    }

    /// The log keeps a plan's value only if the traffic shows it too. The plan in hand has them all.
    pub fn with_plan(mut self, changes: Vec<PlannedChange>) -> Self {
        let by_address: foldhash::HashMap<_, _> =
            changes.iter().map(|it| (&it.definition.address, &it.changes)).collect();
        for finding in self.findings.iter_mut().filter(|finding| finding.active) {
            let listed = finding.client.as_ref().and_then(|it| by_address.get(&it.address));
            for kept in finding.suspects.iter_mut().flat_map(|suspect| &mut suspect.planned) {
                let listed = listed.into_iter().copied().flatten().map(|it| &it.attribute);
                if let [whole] = listed.filter(|it| it.path == kept.path).collect::<Vec<_>>()[..] {
                    kept.clone_from(whole);
                }
            }
        }
        Self { plan: Some(changes), ..self }
    }

    pub fn fails_at(&self, level: Severity) -> bool {
        self.findings.iter().any(|finding| finding.fails_at(level))
    }

    /// Whether a gate must not pass on this, whatever its findings: the analysis failed, or the log
    /// has writes that could not be read and none that could be judged.
    pub fn lacks_evidence(&self) -> bool {
        let totals = &self.totals;
        let has_unread = totals.unjudged_writes > 0 || totals.unreadable_records > 0;
        // The plan after an apply is its own proof, whatever the log has.
        let is_left_unexplained = || {
            let mut left = self.plan.iter().flatten().filter(|change| change.is_azures);
            left.any(|change| change.verdict.is_none_or(|it| it == ChangeVerdict::New))
        };
        totals.analysis_failures > 0
            || if self.follows_apply {
                is_left_unexplained()
            } else {
                has_unread && totals.judged_writes == 0
            }
    }

    /// Each finding that stands alone, with its symptoms.
    fn grouped(&self) -> Vec<(&Finding, Vec<&Finding>)> {
        let mut groups: indexmap::IndexMap<&str, (&Finding, Vec<&Finding>)> =
            indexmap::IndexMap::new();
        for finding in self.findings.iter().filter(|finding| finding.symptom_of.is_none()) {
            groups.insert(&finding.id, (finding, Vec::new()));
        }
        for finding in &self.findings {
            match finding.symptom_of.as_deref().map(|cause| groups.get_index_of(cause)) {
                Some(Some(cause)) => groups[cause].1.push(finding),
                Some(None) => _ = groups.insert(&finding.id, (finding, Vec::new())),
                None => {}
            }
        }
        groups.into_values().collect()
    }

    /// The same, with one for all the resources of a plan that have the same fault and the same fix.
    fn by_cause(&self) -> Vec<Group<'_>> {
        let mut groups = indexmap::IndexMap::<_, Group>::new();
        for (finding, symptoms) in self.grouped() {
            let fix = finding
                .fix
                .as_ref()
                .filter(|_| finding.active && finding.rule == RuleName::PerpetualDiff);
            let fault = fix.zip(finding.client.as_ref()).map(|(fix, definition)| {
                (
                    finding.severity,
                    &definition.attributes,
                    &finding.notes,
                    &fix.advice,
                    &fix.snippet,
                )
            });
            match groups.entry(fault.ok_or(&finding.id)) {
                Entry::Occupied(mut group) => group.get_mut().others.push(finding),
                Entry::Vacant(slot) => {
                    _ = slot.insert(Group { finding, symptoms, others: Vec::new() })
                }
            }
        }
        groups.into_values().collect()
    }

    /// How many errors, and how many warnings.
    fn count_active(&self) -> [(u64, &'static str); 2] {
        let groups = self.grouped();
        let count = |severity| {
            groups.iter().filter(|(it, _)| it.active && it.severity == severity).count() as u64
        };
        [(count(Severity::Error), "active error"), (count(Severity::Warning), "active warning")]
    }

    /// One sentence: what was found, in how much.
    fn verdict(&self) -> String {
        let groups = self.by_cause();
        let count = |wanted: &dyn Fn(&Finding) -> bool| {
            groups.iter().filter(|group| wanted(group.finding)).count() as u64
        };
        let active = |severity| count(&|finding| finding.active && finding.severity == severity);
        let counts = [
            (active(Severity::Error), "error"),
            (active(Severity::Warning), "warning"),
            (count(&|finding| finding.severity == Severity::Note), "note"),
            (count(&Finding::is_fixed), "fixed finding"),
            (
                count(&|it| !it.active && it.severity > Severity::Note && !it.is_fixed()),
                "ended finding",
            ),
        ];
        let found: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| plural(*count, noun))
            .collect();
        let is_judged = !self.lacks_evidence() && !self.is_plan_in_doubt;
        let found = match &self.plan {
            _ if !found.is_empty() => found.join(", "),
            _ if !is_judged => "No verdict".to_owned(),
            // One plan cannot show that its changes will last.
            Some(changes) if !changes.is_empty() && !self.follows_apply => {
                "Nothing is proved to come back".to_owned()
            }
            _ => "No findings".to_owned(),
        };
        let plan = match &self.plan {
            None => String::new(),
            Some(changes) if !self.follows_apply || !is_judged => {
                planned::summary(changes, is_judged) + " "
            }
            Some(changes) => match changes.iter().filter(|change| change.is_azures).count() {
                0 => "The apply has lasted: the plan after it has no change to Azure. ".to_owned(),
                left => format!(
                    "The plan after the apply still changes {} in Azure. ",
                    plural(left as u64, "resource")
                ),
            },
        };
        let filter =
            self.filter.as_ref().map(|it| format!(" Filtered by {it}.")).unwrap_or_default();
        let made = self
            .made
            .as_ref()
            .map(|it| format!(" Made on {} from {}.", it.date, it.from.join(" and ")));
        let made = made.unwrap_or_default();
        let ignored =
            if self.ignored > 0 { format!("; {} ignored", self.ignored) } else { String::new() };
        format!(
            "{plan}{found} in {} and {}{ignored}.{filter}{}{}{made}",
            plural(self.totals.writes, "write"),
            plural(self.totals.exchanges - self.totals.writes, "other exchange"),
            self.not_judged(),
            failures(self.totals.analysis_failures)
                .map(|it| format!(" Incomplete: {it}."))
                .unwrap_or_default()
        )
    }

    fn offer_to_fix(&self) -> Option<&'static str> {
        let has_edit =
            self.findings.iter().flat_map(|it| &it.fix).any(|it| it.replacement.is_some());
        has_edit.then_some(
            "`armtap plan --fix` makes the edit, and keeps it only if the next plan confirms it.",
        )
    }

    /// Silence is not success, so the verdict's own line says what it does not cover.
    fn not_judged(&self) -> String {
        let totals = &self.totals;
        let kinds = [
            (totals.out_of_scope_writes, "write", "outside the scope (record with --scope all)"),
            (totals.unjudged_writes, "write", "whose body the log lacks (`armtap show` says why)"),
            (
                totals.unreadable_records,
                "record",
                "that could not be read (record with `armtap run`)",
            ),
            (totals.unseen_writes, "write", "whose effect no read shows (record the reads too)"),
            (
                totals.batches,
                "request",
                "to /batch, which can hold writes (the Activity Log has them)",
            ),
        ];
        let kinds = kinds.iter().filter(|(count, ..)| *count > 0);
        let kinds: Vec<_> =
            kinds.map(|(count, noun, rest)| format!("{} {rest}", plural(*count, noun))).collect();
        if kinds.is_empty() { String::new() } else { format!(" Not judged: {}.", kinds.join("; ")) }
    }

    /// Whatever makes the verdict less than complete.
    fn caveats(&self) -> Vec<String> {
        let totals = &self.totals;
        let caveats = [
            (
                totals.gaps,
                "gap",
                "in the log; nothing is concluded across a gap, and `armtap log` shows each",
            ),
            (totals.unanswered_writes, "write", "got no response, with unknown outcome"),
            (totals.unsent_writes, "write", "never reached Azure, and changed nothing there"),
            (
                totals.forgotten_resources,
                "resource",
                "had to be forgotten, to stay within the limits on tracked resources and memory",
            ),
            (totals.forgotten_findings, "finding", "of theirs had to go too, least severe first"),
        ];
        caveats
            .iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, noun, rest)| format!("{} {rest}", plural(*count, noun)))
            .chain(self.plan_warning.clone())
            .collect()
    }
}

fn failures(count: u64) -> Option<String> {
    let times = plural(count, "time");
    (count > 0).then(|| {
        format!("the analysis failed {times}, so findings may be missing (this is a bug in armtap; please report it)")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(change: fn(&mut Totals)) -> Report {
        let mut totals = Totals::default();
        change(&mut totals);
        Report::new(Analysis { findings: Vec::new(), totals }, &[])
    }

    #[test]
    fn a_report_lacks_evidence_if_it_could_read_no_write_that_there_may_be() {
        assert!(report(|it| it.unjudged_writes = 1).lacks_evidence());
        assert!(report(|it| it.unreadable_records = 1).lacks_evidence());
        assert!(!report(|it| (it.unjudged_writes, it.judged_writes) = (9, 1)).lacks_evidence());
        assert!(!report(|it| (it.out_of_scope_writes, it.unsent_writes) = (1, 1)).lacks_evidence());
        assert!(!report(|_| {}).lacks_evidence());
    }

    #[test]
    fn a_failed_analysis_does_not_pass_and_its_last_line_says_so() {
        let report = report(|it| (it.analysis_failures, it.judged_writes) = (2, 9));
        let line = report.verdict();
        assert!(report.lacks_evidence());
        assert!(line.contains("Incomplete: the analysis failed 2 times") && line.contains("a bug"));
    }
}
