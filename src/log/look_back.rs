//! Reads the log from some time on. What a write changed depends on what came before it, so each
//! resource's history starts as far back as it takes to know how things stood.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::LogError;
use super::row::Row;
use super::search::Search;
use super::segment::Segment;
use super::snapshot::Rows;
use super::terms::{Key, Sought, Term};
use crate::arm::operation::{Progress, is_operation_type};
use crate::arm::{ResourceId, Writer};
use crate::record::{Entry, Filter, Route, Router};

/// A change that a read shows may be the work of a write that ended this long before.
const AFTERMATH: SignedDuration = SignedDuration::from_hours(1);

/// An earlier exchange with a resource, which a later one is compared with.
#[derive(PartialEq, Eq, Hash)]
enum Need {
    /// A read that shows it at rest, or gone.
    Read(String),
    /// That, or a write.
    Any(String),
    /// This writer's last body. Only that shows whether a secret has changed.
    Write(String, Option<Writer>),
}

#[derive(Default)]
struct Needs {
    unmet: HashMap<Key, HashSet<Need>>,
    /// For each key, the row that its history starts with.
    starts: HashMap<Key, u64>,
    /// All whose ids start with one of these are read from the start.
    beside_deletions: HashSet<String>,
}

/// What happened from then on may still show at `since`.
pub(super) fn horizon(since: Timestamp) -> Timestamp {
    since.checked_sub(AFTERMATH).unwrap_or(since)
}

pub(super) fn rows(search: &Search, since: Timestamp) -> sled::Result<Rows> {
    let snapshot = search.snapshot;
    let first =
        search.segments_since(since)?.first().map_or(snapshot.tail.sealed + 1, |it| it.first);
    // Without any row, a quiet hour would look like an empty log.
    let mut start = snapshot.last_seq();
    let mut needs = Needs::default();
    let mut router = Router::default();
    for row in snapshot.rows(first - 1, &Filter::default()) {
        let row = row?;
        if row.time >= since || row.seq >= start {
            start = start.min(row.seq);
            needs.add(&mut router, &row.entry()?);
        }
    }
    let horizon = horizon(since);
    needs.look_at(search.tail, start, horizon)?;
    let earlier = search.segments_with(&needs.unmet.keys().copied().collect(), None)?;
    for segment in earlier.iter().rev().filter(|segment| segment.first < start) {
        if needs.unmet.is_empty() {
            break;
        }
        let mut reader = segment.open()?;
        if reader.may_span(|earliest, _| earliest < horizon) {
            let rows = reader.rows_of(&needs.unmet.keys().copied().collect())?;
            needs.look_at(&snapshot.finish(rows), start, horizon)?;
        }
    }

    let Needs { unmet, mut starts, beside_deletions } = needs;
    starts.extend(unmet.into_keys().chain([Key::everybody()]).map(|key| (key, 0)));
    if !beside_deletions.is_empty() {
        let is_beside = |id: &str| beside_deletions.iter().any(|start| id.starts_with(start));
        let ids = search.names(Sought::new(Term::Id, &is_beside))?;
        let ids = ids.iter().filter_map(|id| ResourceId::parse(id));
        starts.extend(ids.map(|id| (Key::of_resource(&id), 0)));
    }
    let starts = Arc::new(starts);
    let is_wanted = {
        let starts = Arc::clone(&starts);
        move |row: &Row| {
            row.seq >= start
                || row.keys.iter().any(|key| starts.get(key).is_some_and(|start| row.seq >= *start))
        }
    };
    let from_the_start: HashSet<_> =
        starts.iter().filter(|it| *it.1 == 0).map(|it| *it.0).collect();
    let earliest = starts.values().copied().filter(|start| *start > 0).min().unwrap_or(start);
    let mut segments = search.segments_with(&from_the_start, None)?;
    segments.retain(|it| it.last < earliest);
    segments.extend(snapshot.segments.iter().filter(|it| it.last >= earliest).cloned());
    let read = move |segment: &Segment| {
        let mut reader = segment.open()?;
        if segment.last >= start {
            reader.rows()
        } else if segment.last >= earliest {
            let begun = starts.iter().filter(|it| *it.1 <= segment.last);
            reader.rows_of(&begun.map(|it| *it.0).collect())
        } else {
            reader.rows_of(&from_the_start)
        }
    };
    Ok(search.gather(segments, read, is_wanted))
}

impl Needs {
    fn add(&mut self, router: &mut Router<()>, entry: &Entry) {
        match router.route(entry) {
            Route::Write { target, .. } => {
                self.need(&target, Need::Any(target.key().to_owned()));
                self.need(&target, Need::Write(target.key().to_owned(), entry.writer.clone()));
                self.beside_deletions.extend(affected_by_deletion(entry));
            }
            Route::Read(id) if is_operation_type(id.resource_type()) => {}
            Route::Read(id) | Route::Action(id) => self.need(&id, Need::Read(id.key().to_owned())),
            Route::List(members) => {
                for (id, _) in members {
                    self.need(&id, Need::Read(id.key().to_owned()));
                }
            }
            Route::Poll(..) | Route::Other => {}
        }
        if entry.method != "GET" {
            router.follow(entry, &());
        }
    }

    fn need(&mut self, id: &ResourceId, need: Need) {
        let needs = self.unmet.entry(Key::of_resource(id)).or_default();
        needs.insert(need);
        // A child is a part of its parent's document.
        let parents =
            std::iter::successors(id.tagged().or_else(|| id.parent()), ResourceId::parent);
        needs.extend(parents.map(|parent| Need::Read(parent.key().to_owned())));
        // Its group may have been deleted since it was last seen.
        self.starts.extend(Key::with_containers(id).skip(1).map(|key| (key, 0)));
    }

    /// Takes stretches of rows from the last to the first.
    fn look_at(&mut self, rows: &[Row], start: u64, horizon: Timestamp) -> Result<(), LogError> {
        for row in rows.iter().rev().filter(|row| row.seq < start && row.time < horizon) {
            let Some((key, needs)) =
                row.keys.first().and_then(|key| Some((*key, self.unmet.get_mut(key)?)))
            else {
                continue;
            };
            let entry = row.entry()?;
            self.beside_deletions.extend(affected_by_deletion(&entry));
            for met in met_by(&entry) {
                needs.remove(&met);
            }
            if needs.is_empty() {
                self.unmet.remove(&key);
                self.starts.entry(key).or_insert(row.seq);
            }
        }
        Ok(())
    }
}

/// A group takes what is in it along, and a resource may be back under another name.
fn affected_by_deletion(entry: &Entry) -> Option<String> {
    let id =
        entry.url().resource().filter(|id| entry.method == "DELETE" && *id == id.outermost())?;
    Some(format!("{}/", if id.is_container() { id.key() } else { id.collection_key() }))
}

fn met_by(entry: &Entry) -> Vec<Need> {
    let id = entry.url().key();
    let body = entry.response.body.as_ref().map(crate::json::Doc::node);
    let is_busy = |document: crate::json::Node| {
        document.descendants().any(|it| Progress::of_resource(it) == Some(Progress::Running))
    };
    let has_state = entry.status == Some(200) && !body.is_some_and(is_busy);
    match entry.method.as_str() {
        "GET" if has_state || entry.status == Some(404) => {
            vec![Need::Any(id.clone()), Need::Read(id)]
        }
        "PUT" if has_state => vec![Need::Any(id.clone()), Need::Write(id, entry.writer.clone())],
        "PUT" | "PATCH" | "DELETE" if matches!(entry.status, Some(200..300)) => {
            vec![Need::Write(id, entry.writer.clone())]
        }
        _ => Vec::new(),
    }
}
