//! Keeps the index up with the log, and reads a resource's or a run's history through it.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::catalogue::{Catalogue, Head, Thread};
use super::{Index, is_damage};
use crate::arm::{ResourceId, ResourceQuery};
use crate::log::recovery::Mark;
use crate::log::row::{Stretch, pack};
use crate::log::{Row, Span, Store, StoreError, run_notes};
use crate::record::{Filter, Run};

/// How many bytes of rows one step takes in. They are all in memory at once.
const STEP: u64 = 8 << 20;
/// Fewer bytes than this are read from the log itself in a millisecond.
const TRIFLE: u64 = 256 << 10;
/// The index waits this long for a write to get its outcome, which is longer than a proxy does.
const LONGEST_WRITE: SignedDuration = SignedDuration::from_mins(10);

/// Whose history is wanted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Focus {
    Resource(ResourceQuery),
    /// By its id: all its entries, and what came before them of the resources that it wrote to.
    Run(String),
}

impl Focus {
    /// `None` if the filter may pick something of any resource.
    pub fn of(filter: &Filter) -> Option<Self> {
        filter.resource.clone().map(Self::Resource)
    }
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// While traffic is coming in, only whole steps are worth their cost.
    Busy,
    Idle,
}

impl Store {
    /// Opens the index if it is not open. After an error, it is opened afresh.
    pub(in crate::log) fn with_index<T>(
        &self,
        act: impl FnOnce(&mut Index) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut slot = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        let openings = self.openings();
        let mut index = match slot.take().filter(|(opening, _)| *opening == openings) {
            Some((_, index)) => index,
            None => Index::open(self.index_dir(), self.last_seq()?),
        };
        let result = act(&mut index)?;
        *slot = Some((openings, index));
        Ok(result)
    }

    /// Takes one more stretch of the log into the index, if there is enough. Gives the last row that
    /// the index then has. The store works without it, so a failure only ends the steps.
    pub fn extend_index(self: &Arc<Self>, pace: Pace) -> Option<u64> {
        let least = if matches!(pace, Pace::Busy) { STEP } else { TRIFLE };
        let step = |index: &mut Index| {
            let after = index.last();
            let is_enough = |end| {
                Ok::<_, StoreError>(
                    self.read(|disk| disk.size_between(after, end, least))? >= least,
                )
            };
            if !is_enough(u64::MAX)? {
                return Ok(None);
            }
            let end = self.last_final_row()?;
            if !is_enough(end)? {
                return Ok(None);
            }
            let (mut rows, mut size) = (Vec::new(), 0);
            for row in self.rows(after, &Filter::default()) {
                let row = row?;
                if row.seq > end || size >= STEP {
                    break;
                }
                size += row.line.len() as u64;
                rows.push(row);
            }
            let Some(last) = rows.last().map(|row| row.seq) else { return Ok(None) };
            // The gap that retention leaves is not the same from one day to the next.
            let cut = self.read(|disk| Ok(disk.cut()))?.map_or(0, |gap| gap.seq);
            rows.retain(|row| row.seq > cut);
            index.add(&rows, last)?;
            Ok(Some(last))
        };
        self.with_index(step)
            .inspect_err(|error| tracing::debug!("the index was not extended: {error}"))
            .ok()?
    }

    /// No power cut can take the rows up to this one, and no outcome is expected for any of them.
    fn last_final_row(self: &Arc<Self>) -> Result<u64, StoreError> {
        let (synced, mut under_way) = (Mark::read(&self.dir).synced, self.under_way()?);
        under_way.sort_unstable();
        for seq in under_way.into_iter().filter(|seq| *seq <= synced) {
            if self
                .get(seq)?
                .is_some_and(|it| Timestamp::now().duration_since(it.time) < LONGEST_WRITE)
            {
                return Ok(seq - 1);
            }
        }
        Ok(synced)
    }

    /// Call it before a row is replaced. The index may have given up waiting for that.
    pub(in crate::log) fn unindex(&self, row: &Row) -> Result<(), StoreError> {
        if Timestamp::now().duration_since(row.time) < LONGEST_WRITE {
            return Ok(());
        }
        self.with_index(|index| {
            if row.seq <= index.last() {
                index.discard();
            }
            Ok(())
        })
    }

    /// The catalogue as it will be when the index has caught up, and the threads of the rows to come.
    fn look_ahead(
        self: &Arc<Self>,
        index: &Index,
    ) -> Result<(Catalogue, Vec<(Thread, u64)>), StoreError> {
        let (mut catalogue, mut threads) = (index.manifest.catalogue.clone(), Vec::new());
        for row in self.rows(index.last(), &Filter::default()) {
            threads
                .extend(catalogue.route(&row?).into_iter().map(|(thread, row)| (thread, row.seq)));
        }
        Ok((catalogue, threads))
    }

    /// The runs that have entries in the log, or a note. Oldest first.
    pub fn runs(self: &Arc<Self>) -> Result<Vec<Run>, StoreError> {
        let mut runs = self.with_index(|index| Ok(self.look_ahead(index)?.0.runs))?;
        let cut = self.read(|disk| Ok(disk.cut()))?.map(|gap| gap.seq);
        runs.0.retain(|_, run| run.last_seq > cut);
        Ok(runs.with_notes(run_notes::read(&self.run_notes)))
    }

    /// All that the analysis of `focus` needs, and perhaps more. `None` if the whole log would do as well.
    pub fn history(self: &Arc<Self>, focus: &Focus) -> Result<Option<Vec<Span>>, StoreError> {
        self.with_index(|index| match self.gather(index, focus) {
            Err(Fault::Store(error)) => Err(error),
            Err(Fault::Index(error)) => {
                if is_damage(&error) {
                    tracing::warn!(
                        "the index is damaged, and will be made afresh. The log has lost nothing"
                    );
                    index.discard();
                }
                Ok(None)
            }
            Ok(spans) => Ok(spans),
        })
    }

    fn gather(self: &Arc<Self>, index: &Index, focus: &Focus) -> Result<Option<Vec<Span>>, Fault> {
        let (catalogue, ahead) = self.look_ahead(index)?;
        let gap = self.read(|disk| Ok(disk.cut()))?;
        let cut = gap.as_ref().map_or(0, |gap| gap.seq);
        let (resources, end, own) = match focus {
            Focus::Resource(query) => {
                let Some(found) = catalogue.find(query) else { return Ok(None) };
                (found, u64::MAX, Vec::new())
            }
            Focus::Run(id) => {
                let Some((first, last)) =
                    catalogue.runs.0.get(id).and_then(|it| it.first_seq.zip(it.last_seq))
                else {
                    return Ok(Some(Vec::new()));
                };
                let (end, mut resources, mut own) =
                    ((first - 1).max(cut), BTreeSet::new(), Vec::new());
                for span in self.stretches(end, &Filter::default()) {
                    let span = span?;
                    let (is_last, span) =
                        (span.last >= last, Span { last: span.last.min(last), ..span });
                    for row in span.clone().rows() {
                        let row = row?;
                        let head = Head::of(&row)
                            .filter(|it| it.run.as_ref() == Some(id) && it.method != "GET");
                        match head {
                            Some(head) if head.method.is_empty() => {
                                resources.extend(planned(&row)?)
                            }
                            head => resources.extend(head.and_then(|it| it.outermost())),
                        }
                    }
                    own.push(span);
                    if is_last {
                        break;
                    }
                }
                (resources, end, own)
            }
        };
        let threads = catalogue.threads(resources);
        let mut spans = Vec::new();
        if let Some(gap) = gap {
            spans.push(Span {
                after: 0,
                last: cut,
                stretch: Stretch::Loose(vec![Row::new(&gap)?]),
            });
        }
        let mut size = 0;
        for shelf in index.manifest.shelves.iter().filter(|it| it.last > cut && it.after < end) {
            let reader = shelf.open(&index.dir)?;
            let chunks = reader
                .places_of(&threads)
                .map(|place| reader.chunk(&place))
                .collect::<io::Result<_>>()?;
            let span =
                Span { after: cut, last: shelf.last.min(end), stretch: Stretch::Threads(chunks) };
            size += span.size() as u64;
            if size > STEP.max(index.bytes() / 2) {
                return Ok(None);
            }
            spans.push(span);
        }
        let wanted: BTreeSet<_> = ahead
            .into_iter()
            .filter(|(thread, _)| threads.contains(thread))
            .map(|(_, seq)| seq)
            .collect();
        for span in self.stretches(index.last().max(cut), &Filter::default()) {
            let span = span?;
            let (after, last) = (span.after, span.last.min(end));
            if after >= end {
                break;
            }
            let rows = span.rows().into_iter().collect::<Result<Vec<_>, _>>()?;
            let packed = pack(rows.iter().filter(|row| wanted.contains(&row.seq)))?;
            spans.push(Span { after, last, stretch: Stretch::Packed(packed) });
        }
        spans.extend(own);
        Ok(Some(spans))
    }
}

/// The outermost resources that a plan is about.
fn planned(row: &Row) -> Result<Vec<ResourceId>, StoreError> {
    let resources = row.entry()?.plan.map(|plan| plan.resources).unwrap_or_default();
    let ids = resources.iter().filter_map(|it| ResourceId::parse(it.id.as_deref()?));
    Ok(ids.map(|id| id.outermost()).collect())
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Index(#[from] io::Error),
}
