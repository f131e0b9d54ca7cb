//! Keeps a panic, which is a bug in armtap, from costing more than the resource that it struck.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Analyzer;
use super::tracked::TrackedResource;
use crate::analysis::timeline::Event;
use crate::arm::ResourceId;
use crate::record::Entry;

/// How often the analysis has panicked. Findings are drawn through a shared reference.
#[derive(Default)]
pub(super) struct Failures(Cell<u64>);

impl Failures {
    /// `None` if `work` panics. The caller must then throw away whatever that may have half changed.
    pub fn catch<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.note(catch_unwind(AssertUnwindSafe(work)))
    }

    fn note<T>(&self, outcome: std::thread::Result<T>) -> Option<T> {
        outcome.inspect_err(|_| self.0.update(|count| count + 1)).ok()
    }
}

impl Analyzer {
    /// How often the analysis has failed so far.
    pub fn failures(&self) -> u64 {
        self.failures.0.get()
    }

    /// `None` if `work` panics.
    pub(super) fn catch_panic<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        self.failures.note(outcome)
    }

    /// Draws something from a resource. One that fails gives nothing more, until it starts afresh.
    pub(super) fn read_catching_panic<T: Default>(
        &self,
        tracked: &TrackedResource,
        work: impl FnOnce() -> T,
    ) -> T {
        let drawn = if tracked.has_failed.get() { None } else { self.failures.catch(work) };
        tracked.has_failed.set(drawn.is_none());
        drawn.unwrap_or_default()
    }

    /// Makes a gap for every timeline that may have missed this entry.
    pub(super) fn lose(&mut self, entry: &Entry) {
        if !entry.is_exchange() {
            return self.gap();
        }
        if let Some(top) = entry.url().owner().and_then(|id| ResourceId::parse(id.family_key())) {
            let mut family = self.live_timelines.under(&top);
            family.extend(top.tagged().into_iter().chain([top]));
            self.restart(&family, &Event::Gap);
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::cell::RefCell;

    use jiff::Timestamp;
    use serde_json::json;

    use crate::analysis::engine::Observation;
    use crate::analysis::engine::{Analysis, Analyzer};
    use crate::analysis::finding::RuleName;
    use crate::analysis::timeline::Event;
    use crate::json::Doc;
    use crate::record::Entry;

    const THINGS: &str = "/subscriptions/s/resourceGroups/g/providers/A.B/things";

    thread_local! {
        /// The step at which the next work on the resource named `bad` panics.
        static TRAP: RefCell<Option<&'static str>> = const { RefCell::new(None) };
    }

    pub fn spring_trap(step: &str, resource: &str) {
        let trap = TRAP.with_borrow_mut(|trap| {
            trap.take_if(|wanted| *wanted == step && resource.ends_with("/bad"))
        });
        assert!(trap.is_none(), "a bug at `{step}`");
    }

    /// A read and a write that changes nothing, for each of two resources.
    fn round(analyzer: &mut Analyzer, number: u64) {
        let steps = [("bad", "GET"), ("good", "GET"), ("bad", "PUT"), ("good", "PUT")];
        for ((name, method), seq) in steps.into_iter().zip(4 * number..) {
            let mut entry = Entry {
                seq,
                time: Timestamp::from_second(seq as i64).unwrap(),
                method: method.into(),
                url: format!("https://management.azure.com{THINGS}/{name}"),
                status: Some(200),
                ..Entry::default()
            };
            entry.request.body = Doc::from_value(&json!({"size": 1})).filter(|_| method == "PUT");
            entry.response.body = Doc::from_value(&json!({"size": 2}));
            analyzer.push(&entry);
        }
    }

    fn counts(Analysis { findings, .. }: &Analysis, name: &str) -> Vec<u64> {
        let loops = findings.iter().filter(|finding| finding.rule == RuleName::WriteLoop);
        loops.filter(|finding| finding.resource.ends_with(name)).map(|it| it.count).collect()
    }

    #[test]
    fn a_panic_costs_one_resource_and_nothing_is_concluded_across_it() {
        // The first two lose a read, without which the write after it shows nothing.
        for (step, expected) in
            [("push", &[3, 3][..]), ("take", &[3]), ("findings", &[4]), ("events", &[4])]
        {
            let mut analyzer = Analyzer::observing();
            for number in 0..3 {
                round(&mut analyzer, number);
            }
            TRAP.set(Some(step));
            analyzer.fresh_findings();
            let all = analyzer.take_observations().into_iter().chain(analyzer.last_observations());
            let is_good = |it: &Observation| matches!(it, Observation::Event(id, Event::Write(_)) if id.name() == "good");
            assert_eq!(all.filter(is_good).count(), 3);
            for number in 3..7 {
                round(&mut analyzer, number);
            }

            let analysis = analyzer.final_analysis();
            let mut bad = counts(&analysis, "bad");
            bad.sort_unstable();
            assert_eq!((&bad[..], counts(&analysis, "good")), (expected, vec![7]), "{step}");
            assert_eq!(
                (analysis.totals.analysis_failures, analysis.totals.writes),
                (1, 14),
                "{step}"
            );
        }
    }

    #[test]
    fn a_verdict_counts_the_panic_that_struck_while_it_was_drawn_and_so_does_the_next() {
        let mut analyzer = Analyzer::default();
        for number in 0..3 {
            round(&mut analyzer, number);
        }
        TRAP.set(Some("findings"));
        for analysis in [analyzer.final_analysis(), analyzer.final_analysis()] {
            assert_eq!((counts(&analysis, "bad"), counts(&analysis, "good")), (vec![], vec![3]));
            assert_eq!(analysis.totals.analysis_failures, 1);
        }
    }
}
