//! Finds terms, segments and rows in a snapshot, with the index or without it.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::LogError;
use super::index::Index;
use super::row::Row;
use super::segment::Segment;
use super::snapshot::{Rows, Snapshot, each};
use super::terms::{Contents, Key, Sought};

pub(super) struct Search<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    index: Option<&'a Index>,
    /// The tail's rows with their keys, and its terms, so that it can be searched as a segment is.
    pub tail: &'a [Row],
    tail_terms: &'a str,
}

impl Search<'_> {
    /// `question` is put again, without the index, if that lets it down.
    pub fn run<T>(
        snapshot: &Arc<Snapshot>,
        question: impl Fn(&Search) -> sled::Result<T>,
    ) -> io::Result<T> {
        let mut contents = Contents::default();
        let mut router = snapshot.tail.router();
        let mut tail = snapshot.tail_rows();
        let outcomes = snapshot.tail.rows.range(..=snapshot.tail.sealed);
        for mut outcome in outcomes.map(|(_, row)| row.clone()) {
            contents.add(&mut router, &mut outcome);
        }
        for row in &mut tail {
            contents.add(&mut router, row);
        }
        let search = Search { snapshot, index: None, tail: &tail, tail_terms: &contents.text() };
        match snapshot.ask_index(|index| question(&Search { index: Some(index), ..search })) {
            Some(answer) => Ok(answer),
            None => Ok(question(&search)?),
        }
    }

    pub fn names(&self, sought: Sought) -> sled::Result<BTreeSet<String>> {
        let indexed = self.index.map_or(0, |index| index.last);
        let unindexed = self.snapshot.segments.iter().filter(|segment| segment.last > indexed);
        let mut names = self.names_in(unindexed, &sought)?;
        if let Some(index) = self.index {
            index.find(&sought, &mut names)?;
        }
        Ok(names)
    }

    /// Of these segments and the tail.
    pub fn names_in<'a>(
        &self,
        segments: impl Iterator<Item = &'a Segment>,
        sought: &Sought,
    ) -> io::Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for segment in segments {
            let mut reader = segment.open()?;
            if reader.directory.as_ref().is_none_or(|it| it.has(sought.term)) {
                sought.find(&reader.terms()?, &mut names);
            }
        }
        sought.find(self.tail_terms.as_bytes(), &mut names);
        Ok(names)
    }

    /// At least those that have a row with one of the keys, or a row from `since` on.
    pub fn segments_with(
        &self,
        keys: &HashSet<Key>,
        since: Option<Timestamp>,
    ) -> sled::Result<Vec<Segment>> {
        let mut segments = self.snapshot.segments.clone();
        if let Some(index) = self.index.filter(|_| since.is_none()) {
            segments.retain(index.having(keys)?);
        }
        Ok(segments)
    }

    /// Those that have a row from this time on, or are too damaged to tell.
    pub fn segments_since(&self, since: Timestamp) -> sled::Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for segment in self.segments_with(&HashSet::default(), Some(since))? {
            if segment.open()?.may_span(|_, latest| latest >= since) {
                segments.push(segment);
            }
        }
        Ok(segments)
    }

    /// The rows that have one of the keys, or are from `since` on.
    pub fn select(&self, keys: HashSet<Key>, since: Option<Timestamp>) -> sled::Result<Rows> {
        let segments = self.segments_with(&keys, since)?;
        let sought = keys.clone();
        let is_recent = move |time| since.is_some_and(|since| time >= since);
        let read = move |segment: &Segment| {
            let mut reader = segment.open()?;
            let has_recent = reader.may_span(|_, latest| is_recent(latest));
            if has_recent { reader.rows() } else { reader.rows_of(&sought) }
        };
        let is_wanted =
            move |row: &Row| is_recent(row.time) || row.keys.iter().any(|key| keys.contains(key));
        Ok(self.gather(segments, read, is_wanted))
    }

    /// The wanted rows among what `read` gives of these segments, and of the tail.
    pub fn gather(
        &self,
        segments: Vec<Segment>,
        read: impl Fn(&Segment) -> io::Result<Vec<Row>> + Send + 'static,
        is_wanted: impl Fn(&Row) -> bool + Send + 'static,
    ) -> Rows {
        let snapshot = Arc::clone(self.snapshot);
        let sealed = segments.into_iter().map(move |it| Ok(snapshot.finish(read(&it)?)));
        let rows = self.snapshot.cut.clone().map(Ok).into_iter().chain(sealed.flat_map(each));
        let tail = self.tail.to_vec();
        let rows = rows.chain(tail.into_iter().map(Ok));
        Box::new(rows.filter(move |row| row.as_ref().map_or(true, &is_wanted)))
    }
}

/// A search has one kind of error, as each may be the index's fault.
impl From<LogError> for sled::Error {
    fn from(error: LogError) -> Self {
        io::Error::other(error).into()
    }
}
