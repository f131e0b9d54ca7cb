//! Where a reading command gets its entries: files, or the data directory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use super::access::BRIEF;
use super::stored::{Reach, Stored};
use super::{Context, tell};
use crate::analysis::Severity;
use crate::import::{self, Input, Merged};
use crate::record::{Entry, Filter, Summary};
use crate::redact::{Redacted, SecretKey};
use crate::report::exchange::Diff;

/// Smaller reads are over before a progress bar could be seen.
const LONG_READ_BYTES: u64 = 8 << 20;

pub enum Source<'a> {
    /// With the key that their secrets are hashed under.
    Files(&'a [PathBuf], Box<SecretKey>),
    /// Nothing has been recorded here.
    Empty,
    Stored(Stored, &'a Context),
}

pub type Entries = Box<dyn Iterator<Item = anyhow::Result<Entry>> + Send>;

impl<'a> Source<'a> {
    pub fn open(context: &'a Context, files: &'a [PathBuf]) -> anyhow::Result<Self> {
        if !files.is_empty() {
            return Ok(Self::Files(files, SecretKey::ephemeral().into()));
        }
        let home = context.home()?;
        let exists = |folder: PathBuf| folder.try_exists().map_err(|error| home.error(error));
        Ok(match exists(home.store())? || exists(home.inboxes())? {
            true => Self::Stored(Stored::new(context, None)?, context),
            false => Self::Empty,
        })
    }

    /// The key under which a secret has the same hash as in these entries.
    pub fn key(&self, context: &Context) -> anyhow::Result<SecretKey> {
        Ok(match self {
            Self::Files(_, key) => SecretKey::clone(key),
            Self::Empty => SecretKey::ephemeral(),
            Self::Stored(..) => context.home()?.redaction_key()?,
        })
    }

    /// The entries that `filter` picks, in order, with the polls that belong to them.
    pub fn entries(&self, filter: &Filter) -> anyhow::Result<Entries> {
        let entries: Entries = match self {
            Self::Files(files, key) => {
                read_ahead(warned(read_files(files, key)?).map(|it| it.map(Redacted::into_entry)))
            }
            Self::Empty => Box::new(std::iter::empty()),
            Self::Stored(stored, _) => stored.entries(0, filter),
        };
        let mut wanted = filter.clone().with_polls();
        Ok(Box::new(entries.filter(move |entry| entry.as_ref().map_or(true, &mut wanted))))
    }

    /// For the analysis. A child's findings need its parent's reads, so it picks resources afterwards.
    pub fn since(&self, since: Option<Timestamp>) -> anyhow::Result<Entries> {
        self.entries(&Filter { since, ..Filter::default() })
    }

    /// The exchanges with these numbers. With `with_previous`, the write before the first comes first.
    pub fn fetch(&self, seqs: &[u64], with_previous: bool) -> anyhow::Result<Vec<Entry>> {
        // Whatever keeps the store from answering, going through the whole log tells.
        let found = self.look_up(seqs, with_previous).or_else(|_| {
            let is_wanted = |it: &Entry| seqs.contains(&it.seq) || with_previous && it.is_write();
            let entries = self.entries(&Filter::default())?;
            entries.filter(|entry| entry.as_ref().map_or(true, is_wanted)).collect()
        })?;
        let get = |seq: &u64| {
            let entry = found.iter().find(|entry| entry.seq == *seq).cloned();
            entry.with_context(|| format!("there is no exchange #{seq}; `armtap log` lists them"))
        };
        let mut entries = seqs.iter().map(get).collect::<anyhow::Result<Vec<_>>>()?;
        if let Some(write) = entries.first().filter(|_| with_previous) {
            let previous = found.iter().rfind(|it| Summary::from(*it).is_earlier_version_of(write));
            entries.insert(0, previous.cloned().with_context(|| Diff::no_previous(write))?);
        }
        Ok(entries)
    }

    /// Those of the exchanges that there are, and of the writes before them, by the store's index.
    fn look_up(&self, seqs: &[u64], with_previous: bool) -> anyhow::Result<Vec<Entry>> {
        let Self::Stored(stored, context) = self else { anyhow::bail!("files have no index") };
        let (reach, mut found) = (stored.reach(BRIEF)?, Vec::new());
        for seq in seqs {
            match &reach {
                Reach::Store(visit) => {
                    let Some(entry) = visit.store.get(*seq)? else { continue };
                    if with_previous {
                        found.extend(visit.store.previous_write(&entry)?);
                    }
                    found.push(entry);
                }
                Reach::Proxy(client) => context.runtime.block_on(async {
                    if with_previous {
                        let diff: Option<serde_json::Value> =
                            client.get(&format!("/v1/diff?to={seq}")).await?;
                        if let Some(from) = diff.and_then(|diff| diff["from"].as_u64()) {
                            found.extend(client.get(&format!("/v1/exchanges/{from}")).await?);
                        }
                    }
                    found.extend(client.get(&format!("/v1/exchanges/{seq}")).await?);
                    anyhow::Ok(())
                })?,
            }
        }
        Ok(found)
    }
}

/// A bar on standard error, if that is a terminal and there is a length.
pub fn progress(length: Option<u64>, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("reading {{bar:30}} {counts}"))
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    length
        .map_or_else(ProgressBar::hidden, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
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
    let bar =
        progress(Some(bytes).filter(|bytes| *bytes > LONG_READ_BYTES), "{bytes} of {total_bytes}");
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
            warnings.iter().for_each(|warning| {
                tell(
                    Severity::Warning,
                    &format!(
                        "{}{}",
                        warning.text,
                        if warning.cut_off { "; the rest was read" } else { "" }
                    ),
                )
            });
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
            let (mut batch, mut weight) = (Vec::new(), 0);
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
