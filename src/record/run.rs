//! One `armtap run` or `armtap plan`, as its entries and its own note tell of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Summary, is_write};

/// A run's id is random, and hexadecimal.
pub const RUN_ID_DIGITS: usize = 12;
/// In characters. Every entry of the run has its label.
pub const LONGEST_LABEL: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Run {
    pub id: String,
    pub label: String,
    #[schema(value_type = String, format = DateTime)]
    pub started: Timestamp,
    /// Null if it is still going, was killed, or was imported.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended: Option<Timestamp>,
    /// Its command's. Null if that is not known.
    pub exit_code: Option<u8>,
    pub exchanges: u64,
    pub writes: u64,
    /// The numbers of its first and its last entry. Null if the log has none.
    pub first_seq: Option<u64>,
    pub last_seq: Option<u64>,
}

pub(super) fn is_called(query: &str, id: &str, label: Option<&str>) -> bool {
    label == Some(query) || query.len() >= 4 && id.starts_with(&query.to_ascii_lowercase())
}

impl Run {
    /// The latest whose label is `query`, or whose id starts with it. `last` is the latest of all.
    pub fn pick(mut runs: Vec<Self>, query: &str) -> Option<Self> {
        let named = runs.iter().rposition(|run| is_called(query, &run.id, Some(&run.label)));
        named.map(|at| runs.remove(at)).or_else(|| runs.pop().filter(|_| query == "last"))
    }
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct RunList {
    /// Of this JSON's shape.
    version: u32,
    /// Oldest first.
    pub runs: Vec<Run>,
}

impl From<Vec<Run>> for RunList {
    fn from(runs: Vec<Run>) -> Self {
        Self { version: 1, runs }
    }
}

/// By their ids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Runs(pub BTreeMap<String, Run>);

impl Runs {
    /// Takes entries in the order of their numbers.
    pub fn count(&mut self, entry: &Summary) {
        let Some(id) = &entry.run else { return };
        let run = self.0.entry(id.clone()).or_insert_with(|| Run {
            id: id.clone(),
            label: entry.label.clone().unwrap_or_default(),
            started: entry.time,
            first_seq: Some(entry.seq),
            ..Run::default()
        });
        run.started = run.started.min(entry.time);
        run.last_seq = Some(entry.seq);
        run.exchanges += u64::from(!entry.method.is_empty());
        run.writes += u64::from(is_write(&entry.method));
    }

    /// Adds those of a later part of the log.
    pub fn extend(&mut self, later: Self) {
        for (id, mut run) in later.0 {
            if let Some(earlier) = self.0.remove(&id) {
                run = Run {
                    started: run.started.min(earlier.started),
                    exchanges: run.exchanges + earlier.exchanges,
                    writes: run.writes + earlier.writes,
                    last_seq: run.last_seq,
                    ..earlier
                };
            }
            self.0.insert(id, run);
        }
    }

    /// Oldest first. A note knows of what never reached the log, and of a run with no traffic.
    pub fn with_notes(mut self, notes: impl Iterator<Item = Run>) -> Vec<Run> {
        for note in notes {
            let logged = self.0.remove(&note.id).unwrap_or_default();
            let run = Run {
                exchanges: note.exchanges.max(logged.exchanges),
                writes: note.writes.max(logged.writes),
                first_seq: logged.first_seq,
                last_seq: logged.last_seq,
                ..note
            };
            self.0.insert(run.id.clone(), run);
        }
        let mut runs: Vec<_> = self.0.into_values().collect();
        runs.sort_by_key(|run| run.started);
        runs
    }
}
