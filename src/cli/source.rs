//! Where a reading command gets its entries: files, the store, or the proxy that holds the store.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use anyhow::{Context as _, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::access::{Access, access};
use super::{Context, tell};
use crate::analysis::Severity;
use crate::api::Client;
use crate::home::{Home, Lock};
use crate::import::{self, Input, Merged};
use crate::record::{Entry, Filter, Summary};
use crate::redact::{Redacted, SecretKey};
use crate::report::exchange::Diff;
use crate::store::{Store, StoreError};

/// Smaller reads are over before a progress bar could be seen.
const LONG_READ_BYTES: u64 = 8 << 20;
const LONG_READ_ENTRIES: u64 = 5000;

pub enum Source<'a> {
    /// With the key that their secrets are hashed under.
    Files(&'a [PathBuf], Box<SecretKey>),
    /// Nothing has been recorded here.
    Empty,
    Store(Arc<Store>, #[expect(dead_code, reason = "held until the store is closed")] Lock),
    Proxy(Client, &'a Context),
}

type Entries = Box<dyn Iterator<Item = anyhow::Result<Entry>> + Send>;

pub fn unreadable(home: &Home, error: &StoreError) -> anyhow::Error {
    let remedy = match error {
        StoreError::Damaged(_) => {
            ". It was left as it is; the next `armtap run` or `armtap serve` will set it aside whole and start a new one"
        }
        _ => "",
    };
    anyhow!("the store in {} cannot be opened: {error}{remedy}", home.store().display())
}

impl<'a> Source<'a> {
    pub fn open(context: &'a Context, files: &'a [PathBuf]) -> anyhow::Result<Self> {
        if !files.is_empty() {
            return Ok(Self::Files(files, SecretKey::ephemeral().into()));
        }
        let home = context.home()?;
        if !home.store().try_exists().map_err(|error| home.error(error))? {
            return Ok(Self::Empty);
        }
        Ok(match context.runtime.block_on(access(home))? {
            Access::Own(lock) => Self::Store(
                Store::open(&home.store()).map_err(|error| unreadable(home, &error))?,
                lock,
            ),
            Access::Through(client) => Self::Proxy(client, context),
        })
    }

    /// The key under which a secret has the same hash as in these entries.
    pub fn key(&self, context: &Context) -> anyhow::Result<SecretKey> {
        Ok(match self {
            Self::Files(_, key) => SecretKey::clone(key),
            Self::Empty => SecretKey::ephemeral(),
            Self::Store(..) | Self::Proxy(..) => context.home()?.redaction_key()?,
        })
    }

    /// The entries that `filter` picks, in order, with the polls that belong to them.
    pub fn entries(&self, filter: &Filter) -> anyhow::Result<Entries> {
        let from_import = |log: Merged| warned(log).map(|entry| entry.map(Redacted::into_entry));
        let entries: Entries = match self {
            Self::Files(files, key) => Box::new(from_import(read_files(files, key)?)),
            Self::Empty => Box::new(std::iter::empty()),
            Self::Store(store, _) => {
                let bar = progress(
                    store.last_seq().ok().filter(|count| *count > LONG_READ_ENTRIES),
                    "{pos} of {len} exchanges",
                );
                Box::new(
                    bar.wrap_iter(store.entries(filter))
                        .map(|entry| entry.context("the store cannot be read")),
                )
            }
            Self::Proxy(client, context) => {
                let since = filter.since.map(|since| format!("?since={since}")).unwrap_or_default();
                let reader = Box::new(
                    context.runtime.block_on(client.reader(&format!("/v1/export{since}")))?,
                );
                Box::new(from_import(import::read(
                    vec![Input { name: "the running proxy".into(), reader }],
                    &SecretKey::ephemeral(),
                )?))
            }
        };
        let mut wanted = filter.clone().with_polls();
        Ok(Box::new(
            read_ahead(entries).filter(move |entry| entry.as_ref().map_or(true, &mut wanted)),
        ))
    }

    /// The exchanges with these numbers. With `with_previous`, the write before the first comes first.
    pub fn fetch(&self, seqs: &[u64], with_previous: bool) -> anyhow::Result<Vec<Entry>> {
        let read: Vec<Entry> = match self {
            Self::Files(..) => self
                .entries(&Filter::default())?
                .filter(|entry| {
                    entry
                        .as_ref()
                        .map_or(true, |e| seqs.contains(&e.seq) || with_previous && e.is_write())
                })
                .collect::<Result<_, _>>()?,
            _ => Vec::new(),
        };
        let get = |seq: u64| {
            let entry = match self {
                Self::Store(store, _) => store.get(seq)?,
                Self::Proxy(client, context) => {
                    Some(context.runtime.block_on(client.get(&format!("/v1/exchanges/{seq}")))?)
                }
                Self::Files(..) | Self::Empty => {
                    read.iter().find(|entry| entry.seq == seq).cloned()
                }
            };
            entry.with_context(|| format!("there is no exchange #{seq}; `armtap log` lists them"))
        };
        let mut entries = seqs.iter().map(|seq| get(*seq)).collect::<anyhow::Result<Vec<_>>>()?;
        if let Some(write) = entries.first().filter(|_| with_previous) {
            let previous = match self {
                Self::Store(store, _) => store.previous_write(write)?,
                Self::Proxy(client, context) => {
                    let diff: serde_json::Value = context
                        .runtime
                        .block_on(client.get(&format!("/v1/diff?to={}", write.seq)))?;
                    diff["from"].as_u64().map(get).transpose()?
                }
                Self::Files(..) | Self::Empty => read
                    .iter()
                    .rfind(|entry| Summary::from(*entry).is_earlier_version_of(write))
                    .cloned(),
            };
            entries.insert(0, previous.with_context(|| Diff::no_previous(write))?);
        }
        Ok(entries)
    }
}

/// A bar on standard error, if that is a terminal and there is a length.
fn progress(length: Option<u64>, counts: &str) -> ProgressBar {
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
fn read_ahead(mut entries: Entries) -> impl Iterator<Item = anyhow::Result<Entry>> + Send {
    let (batches, received) = mpsc::sync_channel(4);
    std::thread::spawn(move || {
        loop {
            let (mut batch, mut weight) = (Vec::new(), 0);
            while weight < 256 << 10
                && let Some(entry) = entries.next()
            {
                weight += entry.as_ref().map_or(0, Entry::weight);
                batch.push(entry);
            }
            if batch.is_empty() || batches.send(batch).is_err() {
                // Before the receiver can see the end, and close the store.
                return drop(entries);
            }
        }
    });
    received.into_iter().flatten()
}

impl Drop for Source<'_> {
    fn drop(&mut self) {
        if let Self::Store(store, _) = self {
            store.close();
        }
    }
}
