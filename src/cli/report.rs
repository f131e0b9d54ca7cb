//! `report`, and the printing of a verdict that it shares with `plan` and `apply`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use askama::Template;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::args::{Gate, ReportFormat, Selection};
use super::read::say_nothing_found;
use super::saved_plans::SavedPlans;
use super::source::{Source, name_of};
use super::{Context, NOT_JUDGED, SUCCESS, print, print_json, tell};
use crate::analysis::{Analyzer, Resource, Severity};
use crate::audit::{Sieve, analyse};
use crate::log::Focus;
use crate::record::Filter;
use crate::report::html::View;
use crate::report::repairs::Repairs;
use crate::report::{Made, Report, annotations, html, markdown, text};

pub fn report(
    context: &Context,
    selection: &Selection,
    plan: Option<&Path>,
    gate: Gate,
) -> anyhow::Result<u8> {
    let files = &selection.files;
    let (source, filter) = Source::select(context, files, &selection.filter)?;
    let filter = &filter;
    let source = if gate.format == ReportFormat::Html { source.kept()? } else { source };
    let mut plans = plan.map(|file| SavedPlans::read(file, source.key()?)).transpose()?;
    let source = source.hiding(plans.as_ref().map(|plans| plans.sensitive.clone()));
    // A filter only picks findings. A child's need its parent's reads, a fight needs both writers,
    // and a loop needs its earlier writes.
    let focus = match Focus::of(filter) {
        // A page also tells of the resources that have no finding.
        Focus::Since(_) if gate.format == ReportFormat::Html => Focus::All,
        _ if plans.is_some() => Focus::All,
        focus => focus,
    };
    let entries = source.history(&focus)?;
    let mut sieve = Sieve::new(filter);
    let mut is_matched = !filter.has_more_than_times();
    let mut analyzer = analyse(Analyzer::counting(filter), entries, |analyzer, entry| {
        if sieve.needs_entries() {
            sieve.see(&entry.into());
        }
        is_matched = is_matched || entry.is_exchange() && filter.matches(&entry.into());
        if let Some(plans) = &mut plans {
            plans.before(analyzer, entry);
        }
    })?;
    let changes = plans.as_mut().map(|plans| plans.finish(&mut analyzer));
    let mut analysis = if files.is_empty() {
        analyzer.analysis(Timestamp::now())
    } else {
        analyzer.final_analysis()
    };
    let mut resources =
        filter.resource.as_ref().map_or_else(|| analyzer.resources(), |query| analyzer.find(query));
    resources.retain(|it| filter.since.is_none_or(|since| it.last_seen >= since));
    drop(analyzer);
    analysis.findings.retain(|finding| sieve.picks(finding));
    let is_plan_in_doubt = plans.as_ref().is_some_and(SavedPlans::is_in_doubt);
    let plan_warning = plans.as_ref().and_then(SavedPlans::warning);
    let mut report = Report {
        is_plan_in_doubt,
        plan_warning: plan_warning.clone(),
        filter: filter.is_set().then(|| filter.to_string()),
        made: gate.made(&source, plan),
        ..Report::new(analysis, &context.config.ignore)
    };
    if let Some((changes, plans)) = changes.zip(plans.as_mut()) {
        report = report.with_plan(changes);
        Repairs::propose(&mut report, &mut plans.configuration, None);
    }

    let has_no_traffic = (report.totals.exchanges == 0 || !is_matched) && plans.is_none()
        || filter.resource.is_some() && resources.is_empty();
    let is_empty = has_no_traffic && report.findings.is_empty();
    let is_for_a_program = matches!(gate.format, ReportFormat::Json | ReportFormat::Sarif);
    let code = match is_for_a_program || !is_empty {
        true => gate.print(&report, resources, &source, &focus, filter),
        false => Ok(SUCCESS),
    };
    if is_empty {
        say_nothing_found(files, filter);
        return Ok(NOT_JUDGED);
    }
    // Unless the report itself is on the screen.
    if let Some(warning) = plan_warning.filter(|_| report.made.is_some()) {
        tell(Severity::Warning, &warning);
    }
    match code? {
        SUCCESS if is_plan_in_doubt => Ok(NOT_JUDGED),
        code => Ok(code),
    }
}

impl Gate {
    /// `None` for a report that goes straight to a terminal.
    pub(super) fn made(self, source: &Source, plan: Option<&Path>) -> Option<Made> {
        let is_saved = self.format != ReportFormat::Text || !io::stdout().is_terminal();
        let date = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date();
        let from = source.names().into_iter().chain(plan.map(name_of)).collect();
        is_saved.then_some(Made { date, from })
    }

    /// Prints a report, and gives the exit status for it.
    pub(super) fn print(
        self,
        report: &Report,
        resources: Vec<Resource>,
        source: &Source,
        focus: &Focus,
        filter: &Filter,
    ) -> anyhow::Result<u8> {
        let printed = match self.format {
            ReportFormat::Text => print(&text::report(report)),
            ReportFormat::Json => print_json(report),
            ReportFormat::Markdown => print(&markdown::report(report)),
            ReportFormat::Html => {
                let view =
                    View { filter: filter.clone(), source: source.arguments(), ..View::default() };
                print(&html::file(report, resources, source.history(focus)?, &view)?.render()?)
            }
            ReportFormat::Github => print(&annotations::github(report, &in_repository)),
            ReportFormat::Sarif => print_json(&annotations::sarif(report, &in_repository)),
        };
        // A reader that left early, as `head` does, does not make the verdict a clean one.
        match self.fail_on.status(report) {
            SUCCESS => printed,
            code => Ok(code),
        }
    }
}

/// A file's path from the root of its Git repository, which is how CI systems name it.
fn in_repository(file: &str) -> String {
    let inside = || {
        let whole = Path::new(file).canonicalize().ok()?;
        let root = whole.ancestors().find(|folder| folder.join(".git").exists())?;
        whole.strip_prefix(root).ok().map(PathBuf::from)
    };
    let path = inside().unwrap_or_else(|| file.into());
    path.display().to_string().replace(std::path::MAIN_SEPARATOR, "/")
}
