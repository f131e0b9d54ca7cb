//! Reads the data directory's log, by whichever way is open.
//!
//! The store is held only in short visits, never while output is written, so that a pager holds
//! nobody up. If it cannot be had, its files are read as they lie.

use std::io::BufReader;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use indicatif::ProgressBar;
use tokio::runtime::Handle;

use super::access::{Access, BRIEF, access};
use super::source::{lines, progress, read_ahead};
use super::{Context, tell};
use crate::analysis::Severity;
use crate::api::Client;
use crate::audit::Entries;
use crate::home::{Home, Lock};
use crate::log::{self, Focus, OnDamage, Pace, Retention, Store, StoreError};
use crate::record::{Entry, Filter, Run, RunList};

/// How much one visit takes away, packed.
const VISIT_SIZE: usize = 8 << 20;
/// A shorter read is over before a progress bar could be seen.
const LONG_READ: u64 = 5000;
/// While it builds the index, a command lets go of the store this often, and for this long.
const TURN: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(30);

#[derive(Clone)]
pub struct Stored {
    home: Home,
    runtime: Handle,
    /// Set for a command that records. Only such a one removes entries, or mends the store.
    retention: Option<Retention>,
}

/// The store, up to date with the inboxes, until this is dropped.
pub struct Visit {
    pub store: Arc<Store>,
    _lock: Lock,
}

impl Visit {
    pub fn begin(
        home: &Home,
        lock: Lock,
        retention: Option<Retention>,
    ) -> Result<Self, StoreError> {
        let on_damage = if retention.is_some() { OnDamage::Mend } else { OnDamage::Fail };
        let (visit, retention) = (
            Self { store: Store::closed(home, on_damage), _lock: lock },
            retention.unwrap_or_default(),
        );
        let store = &visit.store;
        store.open()?;
        if store.take_in(retention.max_size, drop)? | store.retain(retention)? {
            store.sync()?;
        }
        Ok(visit)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.store.close();
    }
}

pub fn unusable(home: &Home) -> String {
    format!("the store in {} cannot be used", home.store().display())
}

pub enum Reach {
    Store(Visit),
    Proxy(Client),
}

impl Stored {
    pub fn new(context: &Context, retention: Option<Retention>) -> anyhow::Result<Self> {
        let (home, runtime) = (context.home()?.clone(), context.runtime.clone());
        Ok(Self { home, runtime, retention })
    }

    pub fn reach(&self, patience: Duration) -> anyhow::Result<Reach> {
        Ok(match self.runtime.block_on(access(&self.home, patience))? {
            Access::Own(lock) => Reach::Store(
                Visit::begin(&self.home, lock, self.retention)
                    .with_context(|| unusable(&self.home))?,
            ),
            Access::Through(client) => Reach::Proxy(client),
        })
    }

    /// Reaches a store whose index is up to date, as far as it can be made so.
    pub fn reach_indexed(&self) -> anyhow::Result<Reach> {
        let mut bar = None;
        loop {
            let (reach, started) = (self.reach(BRIEF)?, Instant::now());
            let Reach::Store(Visit { store, .. }) = &reach else { return Ok(reach) };
            while started.elapsed() < TURN {
                let Some(seq) = store.extend_index(Pace::Idle) else { return Ok(reach) };
                bar.iter().for_each(|bar: &ProgressBar| bar.set_position(seq));
            }
            bar.get_or_insert_with(|| {
                progress(store.last_seq().ok(), "indexing", "{pos} of {len} exchanges")
            });
            drop(reach);
            std::thread::sleep(PAUSE);
        }
    }

    /// At least what the analysis of `focus` needs.
    pub fn history(&self, focus: &Focus) -> Entries {
        let indexed = || -> anyhow::Result<Option<Entries>> {
            Ok(match self.reach_indexed()? {
                Reach::Store(visit) => visit.store.history(focus)?.map(entries_of),
                Reach::Proxy(client) => Some(self.fetch(&client, &Client::history_path(focus)?)?),
            })
        };
        // Whatever keeps the index from answering, going through the whole log tells.
        indexed().ok().flatten().map_or_else(|| self.entries(0, &Filter::default()), read_ahead)
    }

    pub fn runs(&self) -> anyhow::Result<Vec<Run>> {
        Ok(match self.reach_indexed()? {
            Reach::Store(visit) => visit.store.runs()?,
            Reach::Proxy(client) => {
                let list: Option<RunList> = self.runtime.block_on(client.get("/v1/runs"))?;
                list.context("the proxy lists no runs")?.runs
            }
        })
    }

    fn fetch(&self, client: &Client, path: &str) -> anyhow::Result<Entries> {
        Ok(Box::new(lines(BufReader::new(self.runtime.block_on(client.reader(path))?))))
    }

    /// The entries after `after`. Some that lie outside the filter's times may be left out.
    pub fn entries(&self, after: u64, filter: &Filter) -> Entries {
        let (stored, filter) = (self.clone(), filter.clone());
        let (leg, next) = (Box::new(std::iter::empty()), Next::Visit);
        let (end, bar) = (None, ProgressBar::hidden());
        read_ahead(Reading { stored, filter, after, end, leg, next, bar })
    }
}

fn entries_of(spans: Vec<log::Span>) -> Entries {
    Box::new(spans.into_iter().flat_map(log::Span::rows).map(|row| Ok(row?.entry()?)))
}

struct Reading {
    stored: Stored,
    filter: Filter,
    /// The last entry that was given or passed over.
    after: u64,
    /// Where the log ended at the first visit.
    end: Option<u64>,
    leg: Entries,
    next: Next,
    bar: ProgressBar,
}

/// What comes after the present leg.
#[derive(Clone, Copy)]
enum Next {
    Visit,
    /// A visit for what comes after this entry.
    VisitAfter(u64),
    /// The end, or the files themselves if the leg fails.
    End,
    /// The end, whatever happens.
    Nothing,
}

impl Reading {
    fn visit(&mut self) -> anyhow::Result<Entries> {
        self.next = Next::End;
        let visit = match self.stored.reach(BRIEF)? {
            Reach::Store(visit) => visit,
            Reach::Proxy(client) => {
                let since = self.filter.since.map(|it| format!("?since={it}")).unwrap_or_default();
                return self.stored.fetch(&client, &format!("/v1/export{since}"));
            }
        };
        let last = visit.store.last_seq()?;
        if self.end.is_none() && last > self.after + LONG_READ {
            self.bar = progress(Some(last), "reading", "{pos} of {len} exchanges");
        }
        let (end, mut spans, mut size) = (*self.end.get_or_insert(last), Vec::new(), 0);
        for span in visit.store.stretches(self.after, &self.filter) {
            let span = span.with_context(|| unusable(&self.stored.home))?;
            let last = span.last;
            size += span.size();
            spans.push(span);
            if size >= VISIT_SIZE || last >= end {
                self.next = if last < end { Next::VisitAfter(last) } else { Next::End };
                break;
            }
        }
        Ok(entries_of(spans))
    }

    fn in_place(&mut self, trouble: &anyhow::Error) -> anyhow::Result<Entries> {
        self.next = Next::Nothing;
        let (home, name) = (&self.stored.home, unusable(&self.stored.home));
        let rows = log::read_in_place(&home.store(), &home.inboxes()).context(name.clone())?;
        let remedy = match trouble.downcast_ref() {
            Some(StoreError::Damaged(_)) => {
                ". A gap marks whatever cannot be read. The next `armtap run` or `armtap serve` that meets the damage mends it"
            }
            _ => "",
        };
        // There is nothing wrong with a copy that is read-only on purpose.
        if home.is_writable() {
            tell(
                Severity::Warning,
                &format!("{trouble:#}. The store's files are being read directly{remedy}"),
            );
        }
        let after = self.after;
        let rows = rows.filter(move |row| !row.as_ref().is_ok_and(|row| row.seq <= after));
        Ok(Box::new(rows.map(move |row| row.and_then(|row| row.entry()).context(name.clone()))))
    }
}

impl Iterator for Reading {
    type Item = anyhow::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let leg = match (self.leg.next(), self.next) {
                (Some(Ok(entry)), _) if entry.seq <= self.after => continue,
                (Some(Ok(entry)), _) => {
                    self.after = entry.seq;
                    self.bar.set_position(entry.seq);
                    return Some(Ok(entry));
                }
                (Some(Err(error)), Next::Nothing) => return Some(Err(error)),
                (Some(Err(error)), _) => Err(error),
                (None, Next::End | Next::Nothing) => return None,
                (None, Next::VisitAfter(seq)) => {
                    self.after = self.after.max(seq);
                    self.visit()
                }
                (None, Next::Visit) => self.visit(),
            };
            self.leg = leg
                .or_else(|trouble| self.in_place(&trouble))
                .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        }
    }
}
