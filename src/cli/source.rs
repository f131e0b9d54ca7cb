//! Where a reading command gets its entries: files, or the data directory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use anyhow::Context as _;

use super::{Context, tell};
use crate::analysis::Severity;
use crate::audit::{self, Entries};
use crate::home::Home;
use crate::import::{self, Input, Merged};
use crate::log::{Focus, Log, LogError, Snapshot};
use crate::progress_bar;
use crate::record::{Entry, Filter, Run, Runs, Summary, WithPolls};
use crate::redact::{Redacted, SecretKey, Sensitive};
use crate::report::exchange::Diff;
use crate::shell::Shell;

/// Smaller reads are over before a progress bar could be seen.
const LONG_READ_BYTES: u64 = 8 << 20;
const LONG_READ_ENTRIES: u64 = 5000;

pub struct Source<'a> {
    context: &'a Context,
    storage: Storage<'a>,
    /// What a plan has marked, and an earlier command may have recorded in clear.
    sensitive: Option<Arc<Sensitive>>,
}

enum Storage<'a> {
    /// With the key that their secrets are hashed under.
    Files(&'a [PathBuf], Box<SecretKey>),
    Spooled(&'a [PathBuf], Box<SecretKey>, Spool),
    Stored(Arc<Log>),
}

impl<'a> Source<'a> {
    pub fn open(context: &'a Context, files: &'a [PathBuf]) -> anyhow::Result<Self> {
        if !files.is_empty() {
            return Ok(Self::at(context, Storage::Files(files, SecretKey::ephemeral().into())));
        }
        let log = Log::new(context.home()?);
        log.await_recorders();
        Ok(Self::of(context, log))
    }

    /// Also gives the filter, with a resource's id in place of its address in a plan.
    pub fn select(
        context: &'a Context,
        files: &'a [PathBuf],
        filter: &Filter,
    ) -> anyhow::Result<(Self, Filter)> {
        let source = Self::open(context, files)?;
        let Some(address) = filter.address() else { return Ok((source, filter.clone())) };
        let source = source.kept()?;
        let plans = source.history(&Focus::Address(address.to_owned()))?;
        Ok((source, audit::by_address(filter, plans)?))
    }

    pub fn of(context: &'a Context, log: Arc<Log>) -> Self {
        Self::at(context, Storage::Stored(log))
    }

    fn at(context: &'a Context, storage: Storage<'a>) -> Self {
        Self { context, storage, sensitive: None }
    }

    /// One whose [`history`](Self::history) lacks these values.
    pub fn hiding(self, sensitive: Option<Arc<Sensitive>>) -> Self {
        Self { sensitive, ..self }
    }

    /// One that can be read again, which a pipe cannot.
    pub fn kept(self) -> anyhow::Result<Self> {
        let Storage::Files(files, key) = &self.storage else { return Ok(self) };
        let spool = Spool::new(tempfile::tempfile()?, self.all(&Filter::default())?, |_| {})?;
        Ok(Self { storage: Storage::Spooled(files, key.clone(), spool), ..self })
    }

    /// Without their folders, as a report may be passed on.
    pub fn names(&self) -> Vec<String> {
        match self.storage {
            Storage::Files(files, _) | Storage::Spooled(files, ..) => {
                files.iter().map(|file| name_of(file)).collect()
            }
            Storage::Stored(_) => vec!["armtap's log".into()],
        }
    }

    /// What another command needs at its end, in order to read the same.
    pub fn arguments(&self) -> String {
        match self.storage {
            Storage::Files(files, _) | Storage::Spooled(files, ..) => {
                files.iter().map(|file| Shell::NATIVE.argument(&file.to_string_lossy())).collect()
            }
            Storage::Stored(_) => self.context.home().map(Home::arguments).unwrap_or_default(),
        }
    }

    /// The key under which a secret has the same hash as in these entries.
    pub fn key(&self) -> anyhow::Result<SecretKey> {
        Ok(match &self.storage {
            Storage::Files(_, key) | Storage::Spooled(_, key, _) => SecretKey::clone(key),
            Storage::Stored(log) if self.read(log)?.last_seq() == 0 => SecretKey::ephemeral(),
            Storage::Stored(..) => self.context.home()?.redaction_key()?,
        })
    }

    /// Some that lie outside the filter's times may be left out.
    fn all(&self, filter: &Filter) -> anyhow::Result<Entries> {
        Ok(match &self.storage {
            Storage::Files(files, key) => {
                read_ahead(warned(read_files(files, key)?).map(|it| it.map(Redacted::into_entry)))
            }
            Storage::Spooled(.., spool) => spool.entries()?,
            Storage::Stored(log) => {
                let log = self.read(log)?;
                with_progress(log.rows(0, filter).map(|row| row?.entry()), log.last_seq())
            }
        })
    }

    fn read(&self, log: &Arc<Log>) -> anyhow::Result<Arc<Snapshot>> {
        let dir = self.context.home()?.dir().display();
        log.read().with_context(|| format!("the log in {dir} cannot be read"))
    }

    /// The entries that `filter` picks, in order, with the polls that belong to them.
    pub fn entries(&self, filter: &Filter) -> anyhow::Result<Entries> {
        let entries = audit::named(self.all(filter)?, &self.context.config.writers);
        let filter = filter.clone();
        let mut polls = WithPolls::default();
        Ok(Box::new(
            entries.filter(move |entry| {
                entry.as_ref().map_or(true, |it| filter.picks(it, &mut polls))
            }),
        ))
    }

    /// At least what the analysis of `focus` needs.
    pub fn history(&self, focus: &Focus) -> anyhow::Result<Entries> {
        let entries = match &self.storage {
            Storage::Stored(log) => {
                let log = self.read(log)?;
                with_progress(log.history(focus)?, log.last_seq())
            }
            _ => self.all(&Filter::default())?,
        };
        let entries = audit::named(entries, &self.context.config.writers);
        let Some(sensitive) = self.sensitive.clone() else { return Ok(entries) };
        Ok(read_ahead(entries.map(move |entry| {
            let mut entry = entry?;
            sensitive.hide(&mut entry);
            Ok(entry)
        })))
    }

    /// Oldest first.
    pub fn runs(&self) -> anyhow::Result<Vec<Run>> {
        if let Storage::Stored(log) = &self.storage {
            return Ok(self.read(log)?.runs()?);
        }
        let mut runs = Runs::default();
        self.all(&Filter::default())?
            .try_for_each(|entry| entry.map(|it| runs.count(&Summary::from(&it))))?;
        Ok(runs.with_notes(std::iter::empty()))
    }

    /// The exchanges with these numbers. With `with_previous`, the write before the first comes first.
    pub fn fetch(&self, seqs: &[u64], with_previous: bool) -> anyhow::Result<Vec<Entry>> {
        let found = self.look_up(seqs, with_previous)?;
        let get = |seq: &u64| {
            let entry = found.iter().find(|entry| entry.seq == *seq).cloned();
            entry.with_context(|| format!("there is no exchange #{seq}; `armtap log` lists them"))
        };
        let mut entries = seqs.iter().map(get).collect::<anyhow::Result<Vec<_>>>()?;
        if let Some(write) = entries.first().filter(|_| with_previous) {
            let previous = found.iter().rfind(|it| Summary::from(*it).is_earlier_version_of(write));
            entries.insert(0, previous.cloned().with_context(|| Diff::no_previous(write))?);
        }
        for entry in &mut entries {
            self.context.config.writers.give(entry.writer.as_mut());
        }
        Ok(entries)
    }

    /// At least those of the exchanges that there are, and the writes before them.
    fn look_up(&self, seqs: &[u64], with_previous: bool) -> anyhow::Result<Vec<Entry>> {
        let Storage::Stored(log) = &self.storage else {
            let is_wanted = |it: &Entry| seqs.contains(&it.seq) || with_previous && it.is_write();
            let entries = self.all(&Filter::default())?;
            return entries.filter(|entry| entry.as_ref().map_or(true, is_wanted)).collect();
        };
        let log = self.read(log)?;
        let mut found = Vec::new();
        for seq in seqs {
            let Some(entry) = log.entry(*seq)? else { continue };
            if with_previous {
                found.extend(log.previous_write(&entry)?);
            }
            found.push(entry);
        }
        Ok(found)
    }
}

fn with_progress(
    entries: impl Iterator<Item = Result<Entry, LogError>> + Send + 'static,
    last_seq: u64,
) -> Entries {
    let length = Some(last_seq).filter(|length| *length > LONG_READ_ENTRIES);
    let bar = progress_bar::new(length, "reading", "{pos} of {len} exchanges");
    read_ahead(entries.map(move |entry| {
        let entry = entry.context("the log cannot be read")?;
        bar.set_position(entry.seq);
        Ok(entry)
    }))
}

/// Merges the inboxes into the log, and says what retention has removed or what stood in the way.
pub fn merge(log: &Arc<Log>) {
    if let Err(error) = log.merge() {
        let remark =
            format!("the log cannot be written: {error}. What was recorded waits in the inbox");
        tell(Severity::Warning, &remark);
    }
    if let Some(removed) = log.take_removed() {
        tell(Severity::Note, &removed.to_string());
    }
}

/// Entries in a nameless file, for a job that takes two passes.
pub struct Spool(File);

impl Spool {
    pub fn new(
        file: File,
        entries: impl Iterator<Item = anyhow::Result<Entry>>,
        mut inspect: impl FnMut(&Entry),
    ) -> anyhow::Result<Self> {
        let mut out = BufWriter::new(file);
        for entry in entries {
            entry.inspect(&mut inspect)?.write_line(&mut out)?;
        }
        Ok(Self(out.into_inner().map_err(io::IntoInnerError::into_error)?))
    }

    /// Read them to their end before you ask again.
    pub fn entries(&self) -> io::Result<Entries> {
        let mut file = self.0.try_clone()?;
        file.rewind()?;
        Ok(read_ahead(lines(BufReader::with_capacity(256 << 10, file))))
    }
}

fn lines(reader: impl BufRead) -> impl Iterator<Item = anyhow::Result<Entry>> {
    reader.split(b'\n').map(|line| Ok(Entry::from_line(&line?)?))
}

pub fn name_of(file: &Path) -> String {
    match file.file_name().unwrap_or_default().to_string_lossy() {
        name if name == "-" => "standard input".into(),
        name => name.into(),
    }
}

/// `-` is standard input.
pub fn open_file(file: &Path) -> anyhow::Result<Input> {
    let name = file.display().to_string();
    Ok(match &*name {
        "-" => Input { name: "standard input".into(), reader: Box::new(io::stdin()) },
        _ => Input { reader: Box::new(File::open(file).context(name.clone())?), name },
    })
}

pub fn read_files(files: &[PathBuf], key: &SecretKey) -> anyhow::Result<Merged> {
    let bytes: u64 =
        files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    let bar = progress_bar::new(
        Some(bytes).filter(|bytes| *bytes > LONG_READ_BYTES),
        "reading",
        "{bytes} of {total_bytes}",
    );
    let open = |file: &PathBuf| {
        let Input { name, reader } = open_file(file)?;
        Ok(Input { name, reader: Box::new(bar.wrap_read(reader)) })
    };
    Ok(import::read(files.iter().map(open).collect::<anyhow::Result<_>>()?, key)?)
}

/// The entries of a log, after the last of which its warnings are printed.
pub fn warned(log: Merged) -> impl Iterator<Item = anyhow::Result<Redacted>> + Send {
    let mut log = Some(log);
    std::iter::from_fn(move || {
        let entry = log.as_mut()?.next();
        if entry.is_none() {
            let warnings = log.take()?.warnings();
            for warning in &warnings {
                tell(
                    Severity::Warning,
                    &format!(
                        "{}{}",
                        warning.text,
                        if warning.cut_off { "; the rest was read" } else { "" }
                    ),
                )
            }
        }
        entry.map(|entry| Ok(entry?))
    })
}

/// Reads and parses on another thread, while this one analyses.
pub fn read_ahead(
    mut entries: impl Iterator<Item = anyhow::Result<Entry>> + Send + 'static,
) -> Entries {
    let (batches, received) = mpsc::sync_channel(4);
    let mut reader = Some(std::thread::spawn(move || {
        loop {
            let mut batch = Vec::new();
            let mut weight = 0;
            while weight < 256 << 10
                && let Some(entry) = entries.next()
            {
                weight += entry.as_ref().map_or(0, Entry::weight);
                batch.push(entry);
            }
            if batch.is_empty() || batches.send(batch).is_err() {
                return;
            }
        }
    }));
    // A log that a panic has cut short must not pass for a whole one.
    let failure = std::iter::from_fn(move || reader.take()?.join().err());
    Box::new(
        received
            .into_iter()
            .flatten()
            .chain(failure.map(|_| anyhow::bail!("the log was not read to its end"))),
    )
}
