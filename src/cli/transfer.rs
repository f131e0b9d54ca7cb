//! `export` and `import`. Each needs two passes, and spools redacted entries between them.

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context as _;

use super::args::Selection;
use super::read::say_nothing_found;
use super::source::{Source, Spool, read_ahead, read_files, warned};
use super::{Context, NOT_JUDGED, SUCCESS, tell};
use crate::analysis::Severity;
use crate::anonymize::Names;
use crate::audit::Excerpt;
use crate::import::Duplicates;
use crate::log::{Focus, Log};
use crate::record::Filter;
use crate::redact::Redactor;
use crate::report::export::{self, ExportFormat};
use crate::report::plural;

pub fn export(
    context: &Context,
    selection: &Selection,
    format: ExportFormat,
    anonymize: bool,
) -> anyhow::Result<u8> {
    let (mut source, filter) = Source::select(context, &selection.files, &selection.filter)?;
    let mut excerpt = Excerpt::of(&filter);
    let mut count = 0;
    let mut plans = 0;
    if filter.resource.is_some() || anonymize && filter.since.is_some() {
        source = source.kept()?;
        excerpt = excerpt.with_evidence(|| source.history(&Focus::of(&filter)))?;
    }
    let entries = excerpt.pick(source.entries(&excerpt.times())?).inspect(|entry| {
        count += 1;
        plans += u64::from(entry.as_ref().is_ok_and(|it| it.plan.is_some()));
    });
    let mut out = BufWriter::new(io::stdout().lock());
    if anonymize {
        let mut names = Names::default();
        let entries =
            Spool::new(tempfile::tempfile()?, entries, |entry| names.collect(entry))?.entries()?;
        let anonymizer = names.into_anonymizer();
        export::write(
            entries.map(|entry| entry.map(|entry| anonymizer.anonymize(entry))),
            format,
            &mut out,
        )?;
    } else {
        export::write(entries, format, &mut out)?;
    }
    out.flush()?;
    if count == 0 {
        say_nothing_found(&selection.files, &filter);
    }
    if excerpt.is_widened() {
        let remark =
            "the export also has exchanges outside the filter, as its findings rest on them";
        tell(Severity::Note, remark);
    }
    if plans > 0 && format == ExportFormat::Har {
        let remark =
            format!("HAR has no place for {}, which JSONL would keep", plural(plans, "plan"));
        tell(Severity::Warning, &remark);
    }
    Ok(SUCCESS)
}

pub fn import(context: &Context, files: &[PathBuf]) -> anyhow::Result<u8> {
    let home = context.home()?;
    home.create()?;
    let key = home.redaction_key()?;
    let mut times = None;
    let mut count = 0;
    // The log is not so much as opened until every file has been read to its end.
    let log = read_ahead(warned(read_files(files, &key)?).map(|entry| Ok(entry?.into_entry())));
    let entries = Spool::new(
        tempfile::tempfile_in(home.dir()).map_err(|error| home.error(error))?,
        log,
        |entry| {
            let (first, last) = times.unwrap_or((entry.time, entry.time));
            times = Some((entry.time.min(first), entry.time.max(last)));
            count += 1;
        },
    )?
    .entries()?;
    let Some((first, last)) = times else {
        say_nothing_found(files, &Filter::default());
        return Ok(NOT_JUDGED);
    };

    let log = Log::new(home);
    let unusable = || format!("the log in {} cannot be used", home.dir().display());
    let import = log.import().with_context(unusable)?;
    let mut duplicates = Duplicates::new(NonZeroUsize::MAX);
    let margin = jiff::SignedDuration::from_secs(2);
    let same_time = Filter {
        since: first.checked_sub(margin).ok(),
        until: last.checked_add(margin).ok(),
        ..Filter::default()
    };
    for row in log.read()?.rows(0, &same_time) {
        duplicates.is_duplicate(&row?.entry()?, 0);
    }
    let mut redactor = Redactor::new(key);
    let new = entries
        .filter(|entry| entry.as_ref().map_or(true, |entry| !duplicates.is_duplicate(entry, 1)));
    let redacted = new.map(|entry| Ok(redactor.entry(entry.map_err(io::Error::other)?)));
    let added = import.add(redacted).with_context(unusable)?;
    if let Some(removed) = log.take_removed() {
        tell(Severity::Warning, &removed.to_string());
    }
    let known = if added < count {
        format!("; {} were there already", count - added)
    } else {
        String::new()
    };
    tell(Severity::Note, &format!("imported {}{known}", plural(added, "exchange")));
    Ok(SUCCESS)
}
