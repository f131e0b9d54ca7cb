//! The summary of one run.

use serde::Serialize;

use super::terminal::{BOLD, DIM, PLAIN, Screen};
use super::words::{deed, moment, plural};
use super::{Report, text, trail};
use crate::analysis::Ignore;
use crate::audit::{AuditItem, Change, Summary};
use crate::record::Run;
use crate::redact::HIDDEN;

/// At the end of a run, its command's own output is to stay in sight.
const LATEST_WRITES: usize = 40;

pub struct RunReport {
    run: Run,
    items: Vec<AuditItem>,
    pub report: Report,
}

/// The findings are those that the run added to, as they stood when it ended. The totals are its own.
#[derive(Serialize, utoipa::ToSchema)]
pub struct RunSummary<'a> {
    #[serde(flatten)]
    report: &'a Report,
    run: &'a Run,
    /// Its writes within the scope, and its actions.
    writes: Vec<Write<'a>>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Write<'a> {
    #[serde(flatten)]
    change: Change<'a>,
    /// What it did, in words.
    effect: String,
}

impl RunReport {
    pub fn new(run: Run, Summary { items, analysis }: Summary, ignores: &[Ignore]) -> Self {
        Self { run, items, report: Report::new(analysis, ignores) }
    }

    pub fn json(&self) -> RunSummary<'_> {
        let writes =
            self.items.iter().map(|item| Write { change: item.into(), effect: deed(item) });
        RunSummary { report: &self.report, run: &self.run, writes: writes.collect() }
    }

    /// As the run prints it when it ends, perhaps into a CI log, and so without free text.
    pub fn short_text(&self) -> String {
        let mut screen = Screen::default();
        let id = &self.run.id;
        let earlier = self.items.len().saturating_sub(LATEST_WRITES);
        if earlier > 0 {
            let count = plural(earlier as u64, "earlier write");
            screen.line(0, DIM, &format!("{count} left out; `armtap runs {id}` lists them."));
        }
        let mut items = self.items[earlier..].to_vec();
        let mut report = self.report.clone();
        for item in &mut items {
            item.withhold_text();
        }
        for finding in &mut report.findings {
            finding.withhold_text();
        }
        let text =
            screen.into_text() + &trail::writes(&items, trail::FEW_FIELDS) + &self.ending(&report);

        let mut footnote = Screen::default();
        if text.contains(HIDDEN) {
            let hint =
                format!("Text that may be sensitive is hidden here; `armtap runs {id}` shows it.");
            footnote.line(0, DIM, &hint);
        }
        text + &footnote.into_text()
    }

    pub fn whole_text(&self) -> String {
        let mut screen = Screen::default();
        let run = &self.run;
        screen.say(0, (BOLD, &format!("Run {} ", run.id)), (PLAIN, &run.label));
        let ended = run.ended.map_or("its end was not recorded".to_owned(), |time| {
            format!("ended {}", moment(time))
        });
        let exit = run.exit_code.map(|code| format!("exit status {code}"));
        screen.facts(
            0,
            DIM,
            [format!("started {}", moment(run.started)), ended].into_iter().chain(exit),
        );
        screen.blank();
        screen.into_text() + &trail::writes(&self.items, usize::MAX) + &self.ending(&self.report)
    }

    fn ending(&self, report: &Report) -> String {
        let listed =
            self.items.chunk_by(|a, b| a.seq == b.seq).filter(|same| same[0].is_of_write()).count();
        let list = match report.totals.writes.saturating_sub(listed as u64) {
            0 => String::new(),
            count => format!(
                "{} outside the scope, or too old to list; `armtap log` has each.\n",
                plural(count, "further write")
            ),
        };
        format!("{list}\n{}", text::report(report))
    }

    /// Says how much of the run the log lacks, if it does.
    pub fn shortfall(&self) -> Option<String> {
        let missing = self.run.exchanges.saturating_sub(self.report.totals.exchanges);
        (missing > 0).then(|| {
            format!(
                "the log lacks {missing} of this run's {}",
                plural(self.run.exchanges, "exchange")
            )
        })
    }
}
