//! `log`, `show`, `diff` and `blame`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use jiff::Timestamp;

use super::args::{DiffFormat, Format, Selection};
use super::source::{Entries, Source};
use super::{Context, NOT_JUDGED, SUCCESS, print, print_json, tell};
use crate::analysis::{self, Analyzer, History, Severity, in_finishing_order};
use crate::arm::ResourceQuery;
use crate::record::{Entry, Filter, Summary};
use crate::report::exchange::{self, Diff};
use crate::report::terminal::inert;
use crate::report::text;

const MARKS_FOR_BLAME: usize = 200_000;

/// Says why there is nothing to show.
pub fn say_nothing_found(files: &[PathBuf], filter: &Filter) {
    tell(
        Severity::Warning,
        match files {
            _ if filter.resource.is_some() || filter.since.is_some() => {
                "no ARM traffic matches; `armtap log` shows what there is"
            }
            [] => {
                "no ARM traffic has been recorded in this data directory; record some with `armtap run -- terraform apply`, or name a file"
            }
            _ => "there is no ARM traffic in the input",
        },
    );
}

/// `before` is shown each entry just before the analyser is.
pub fn analyse(
    entries: Entries,
    history: History,
    mut before: impl FnMut(&mut Analyzer, &Entry),
) -> anyhow::Result<Analyzer> {
    let (mut analyzer, mut failure) = (Analyzer::new(history), Ok(()));
    let entries = entries.map_while(|entry| entry.map_err(|error| failure = Err(error)).ok());
    in_finishing_order(entries).for_each(|entry| {
        before(&mut analyzer, &entry);
        analyzer.push(&entry);
    });
    failure.map(|()| analyzer)
}

pub fn log(context: &Context, selection: &Selection, format: Format) -> anyhow::Result<u8> {
    let (source, mut out, mut is_empty) =
        (Source::open(context, &selection.files)?, BufWriter::new(anstream::stdout().lock()), true);
    for entry in source.entries(&selection.filter())? {
        let summary = Summary::from(&entry?);
        match format {
            Format::Text => out.write_all(exchange::line(&summary).as_bytes())?,
            Format::Json => writeln!(out, "{}", inert(&serde_json::to_string(&summary)?))?,
        }
        is_empty = false;
    }
    out.flush()?;
    if is_empty {
        say_nothing_found(&selection.files, &selection.filter());
    }
    Ok(SUCCESS)
}

pub fn show(context: &Context, files: &[PathBuf], seq: u64, format: Format) -> anyhow::Result<u8> {
    let entry = Source::open(context, files)?.fetch(&[seq], false)?.remove(0);
    match format {
        Format::Text => print(&exchange::show(&entry)),
        Format::Json => print_json(&entry),
    }
}

pub fn diff(
    context: &Context,
    files: &[PathBuf],
    seqs: &[u64],
    format: DiffFormat,
) -> anyhow::Result<u8> {
    let entries = Source::open(context, files)?.fetch(seqs, seqs.len() == 1)?;
    let diff = Diff::between(&entries[0], &entries[1]).map_err(anyhow::Error::msg)?;
    match format {
        DiffFormat::Text => print(&diff.to_text()),
        DiffFormat::Json => print_json(&diff),
        DiffFormat::JsonPatch => print_json(&diff.patch),
    }
}

#[derive(serde::Serialize)]
struct Blamed<'a> {
    resource: &'a str,
    #[serde(flatten)]
    blame: &'a analysis::Blame,
}

pub fn blame(
    context: &Context,
    files: &[PathBuf],
    resource: String,
    since: Option<Timestamp>,
    format: Format,
) -> anyhow::Result<u8> {
    let query = ResourceQuery::from(resource);
    let history = History { marks: MARKS_FOR_BLAME, documents: false, only: Some(query.clone()) };
    let analyzer = analyse(Source::open(context, files)?.since(since)?, history, |_, _| {})?;
    let blamed = |resource: analysis::Resource| {
        (analysis::blame(&analyzer.marks(&resource.id)), resource.id)
    };
    let resources: Vec<_> = analyzer.find(&query).into_iter().map(blamed).collect();
    if resources.is_empty() {
        say_nothing_found(files, &Filter { resource: Some(query), ..Filter::default() });
        return Ok(NOT_JUDGED);
    }
    match format {
        Format::Text => print(
            &resources
                .iter()
                .map(|(fields, id)| text::blame(id, fields))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        Format::Json => {
            let resources: Vec<_> =
                resources.iter().map(|(blame, resource)| Blamed { resource, blame }).collect();
            print_json(&serde_json::json!({"version": 1, "resources": resources}))
        }
    }
}
