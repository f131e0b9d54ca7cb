//! `log`, `show` and `diff`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::args::{DiffFormat, Format, Selection};
use super::source::Source;
use super::{Context, SUCCESS, print, print_json, tell};
use crate::analysis::Severity;
use crate::record::{Filter, Summary};
use crate::report::exchange::{self, Diff};
use crate::report::terminal::inert;

/// Says why there is nothing to show.
pub fn say_nothing_found(files: &[PathBuf], filter: &Filter) {
    tell(
        Severity::Warning,
        match files {
            _ if filter.address().is_some() => {
                "no plan in the log has an id for that address; run `armtap plan`, or give the resource's name"
            }
            _ if filter.is_set() => "no ARM traffic matches; `armtap log` shows what there is",
            [] => {
                "no ARM traffic has been recorded in this data directory; record some with `armtap run -- terraform apply`, or name a file"
            }
            _ => "there is no ARM traffic in the input",
        },
    );
}

pub fn log(context: &Context, selection: &Selection, format: Format) -> anyhow::Result<u8> {
    let (source, filter) = Source::select(context, &selection.files, &selection.filter)?;
    let mut out = BufWriter::new(anstream::stdout().lock());
    let mut is_empty = true;
    for entry in source.entries(&filter)? {
        let summary = Summary::from(&entry?);
        match format {
            Format::Text => out.write_all(exchange::line(&summary).as_bytes())?,
            Format::Json => writeln!(out, "{}", inert(&serde_json::to_string(&summary)?))?,
        }
        is_empty = false;
    }
    out.flush()?;
    if is_empty {
        say_nothing_found(&selection.files, &filter);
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
