//! `changes`, `blame` and `runs`.

use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::Context as _;

use super::args::{BlameArgs, Format, Selection};
use super::read::say_nothing_found;
use super::source::Source;
use super::{Context, NOT_JUDGED, SUCCESS, print, print_json, tell};
use crate::analysis::Severity;
use crate::audit::{self, AuditItem, Change, Changes, Doubts, Summary};
use crate::log::Focus;
use crate::record::{Run, RunList};
use crate::report::run::RunReport;
use crate::report::terminal::inert;
use crate::report::{trail, what_may_be_missing};

/// How many values of each field are shown, unless a field is asked for.
const FEW_SETTINGS: usize = 5;

pub fn changes(context: &Context, selection: &Selection, format: Format) -> anyhow::Result<u8> {
    let (source, filter) = &Source::select(context, &selection.files, &selection.filter)?;
    let render = |item: &AuditItem| match format {
        Format::Text => Ok(trail::change(item)),
        Format::Json => Ok(inert(&serde_json::to_string(&Change::from(item))?) + "\n"),
    };
    let mut changes = Changes::new(source.history(&Focus::of_changes(filter))?, filter, render)?;
    if !changes.is_known {
        say_nothing_found(&selection.files, filter);
        return Ok(NOT_JUDGED);
    }
    changes.write_to(&mut BufWriter::new(anstream::stdout().lock()))?;
    if changes.count() == 0 {
        tell(Severity::Note, "the log shows no such change");
    }
    Ok(warn_of(&changes.doubts))
}

/// Gives the exit status.
fn warn_of(doubts: &Doubts) -> u8 {
    for text in &what_may_be_missing(doubts) {
        tell(Severity::Warning, text);
    }
    if doubts.analysis_failures > 0 { NOT_JUDGED } else { SUCCESS }
}

pub fn blame(
    context: &Context,
    BlameArgs { filter, files, field, format }: &BlameArgs,
) -> anyhow::Result<u8> {
    let (source, filter) = &Source::select(context, files, filter)?;
    let entries = source.history(&Focus::of(filter))?;
    let blames = audit::blame(entries, filter, field.as_ref())?;
    if blames.resources.is_empty() {
        say_nothing_found(files, filter);
        return Ok(NOT_JUDGED);
    }
    let most = if field.is_some() { usize::MAX } else { FEW_SETTINGS };
    match format {
        Format::Text => print(
            &blames
                .resources
                .iter()
                .map(|it| trail::blame(it, most))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        Format::Json => print_json(&blames),
    }?;
    let code = warn_of(&blames.doubts);
    let has_fields = blames.resources.iter().any(|it| !it.fields.is_empty());
    let has_unknown = blames.resources.iter().any(|it| it.unknown_writes > 0);
    Ok(if has_unknown && !has_fields { NOT_JUDGED } else { code })
}

pub fn runs(
    context: &Context,
    files: &[PathBuf],
    wanted: Option<&str>,
    format: Format,
) -> anyhow::Result<u8> {
    let source = Source::open(context, files)?.kept()?;
    let runs = source.runs()?;
    let Some(wanted) = wanted else {
        return match format {
            Format::Json => print_json(&RunList::from(runs)),
            Format::Text if runs.is_empty() => {
                tell(
                    Severity::Note,
                    "there are no runs; `armtap run -- terraform apply` makes one",
                );
                Ok(SUCCESS)
            }
            Format::Text => print(&trail::runs(&runs)),
        };
    };
    let run = Run::pick(runs, wanted)
        .with_context(|| format!("there is no run `{wanted}`; `armtap runs` lists them"))?;
    let summary = Summary::new(source.history(&Focus::Run(run.id.clone()))?, &run)?;
    let report = RunReport::new(run, summary, &context.config.ignore);
    let printed = match format {
        Format::Text => print(&report.whole_text()),
        Format::Json => print_json(&report.json()),
    };
    if let Some(text) = report.shortfall() {
        tell(Severity::Warning, &text);
    }
    printed
}
