//! The marks of each resource, within one limit on their number and one on their bytes.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use super::{History, Mark};
use crate::analysis::weight::Weigh;
use crate::arm::ResourceId;

/// Every resource may keep this many marks, however many the others have.
const FEWEST_MARKS: usize = 4;
/// Room for the 6,000 marks of a running proxy, if each has a few dozen ordinary changes.
const MOST_WEIGHT: usize = 64 << 20;

#[derive(Default)]
pub(in crate::analysis) struct Trails {
    pub history: History,
    trails: HashMap<String, Trail>,
    by_weight: BTreeSet<(usize, ResourceId)>,
    marks: usize,
    weight: usize,
}

#[derive(Default)]
struct Trail {
    /// Oldest first, each with its weight.
    marks: VecDeque<(Arc<Mark>, usize)>,
    weight: usize,
    /// How many of the oldest have been slimmed, and how many before those are gone.
    slimmed: usize,
    dropped: usize,
}

impl Trail {
    fn push(&mut self, mark: Arc<Mark>) {
        let weight = mark.weight();
        self.weight += weight;
        self.marks.push_back((mark, weight));
    }

    fn drop_oldest(&mut self) {
        self.weight -= self.marks.pop_front().map_or(0, |(_, weight)| weight);
        (self.slimmed, self.dropped) = (self.slimmed.saturating_sub(1), self.dropped + 1);
    }

    fn alter(&mut self, at: usize, change: impl FnOnce(&mut Mark)) {
        let (mark, weight) = &mut self.marks[at];
        change(Arc::make_mut(mark));
        let before = std::mem::replace(weight, mark.weight());
        self.weight = self.weight - before + *weight;
    }

    /// Gives up what is missed least. The last mark stays, to say what is gone. False if it is bare.
    fn lighten(&mut self) -> bool {
        match self.marks.len() {
            count if self.slimmed < count => {
                self.alter(self.slimmed, Mark::slim);
                self.slimmed += 1;
            }
            2.. => self.drop_oldest(),
            1 if !self.marks[0].0.changes.is_empty() => self.alter(0, |mark| mark.cut_changes(0)),
            _ => return false,
        }
        true
    }
}

impl Trails {
    pub fn new(history: History) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn keep(&mut self, id: &ResourceId, mark: Mark) {
        let mut trail = self.take(id);
        trail.push(mark.into());
        let share = (self.history.marks / (self.trails.len() + 1)).max(FEWEST_MARKS);
        while trail.marks.len() > share && self.marks + trail.marks.len() > self.history.marks {
            trail.drop_oldest();
        }
        self.put(id, trail);
        // The heaviest makes way, so that one large resource costs the others nothing.
        while self.weight > MOST_WEIGHT
            && let Some((_, heaviest)) = self.by_weight.last().cloned()
        {
            let mut trail = self.take(&heaviest);
            let is_lighter = trail.lighten();
            self.put(&heaviest, trail);
            if !is_lighter {
                break;
            }
        }
    }

    /// Gives a child's marks to the parent that has taken it over.
    pub fn adopt(&mut self, child: &ResourceId, parent: &ResourceId) {
        let (theirs, mut ours) = (self.take(child), self.take(parent));
        theirs.marks.into_iter().for_each(|(mark, _)| ours.push(mark));
        ours.dropped += theirs.dropped;
        self.put(parent, ours);
    }

    pub fn forget(&mut self, id: &ResourceId) {
        self.take(id);
    }

    /// A resource's marks together with `pending`, oldest first.
    pub fn of(&self, id: &ResourceId, pending: Vec<Mark>) -> Vec<Arc<Mark>> {
        let trail = self.trails.get(id.key());
        let kept = trail.into_iter().flat_map(|it| &it.marks).map(|(mark, _)| Arc::clone(mark));
        let mut marks: Vec<_> = kept.chain(pending.into_iter().map(Arc::new)).collect();
        marks.sort_by_key(|mark| mark.seq);
        if let Some((oldest, trail)) = marks.first_mut().zip(trail.filter(|it| it.dropped > 0)) {
            Arc::make_mut(oldest).earlier = trail.dropped;
        }
        marks
    }

    fn take(&mut self, id: &ResourceId) -> Trail {
        let trail = self.trails.remove(id.key()).unwrap_or_default();
        self.by_weight.remove(&(trail.weight, id.clone()));
        self.marks -= trail.marks.len();
        self.weight -= trail.weight;
        trail
    }

    fn put(&mut self, id: &ResourceId, trail: Trail) {
        if !trail.marks.is_empty() {
            self.by_weight.insert((trail.weight, id.clone()));
            self.marks += trail.marks.len();
            self.weight += trail.weight;
            self.trails.insert(id.key().to_owned(), trail);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::analysis::changes::FieldChange;
    use crate::analysis::timeline::Moment;
    use crate::json::{Path, Step};

    fn id(name: &str) -> ResourceId {
        ResourceId::parse(&format!("/subscriptions/s/providers/A.B/things/{name}")).unwrap()
    }

    fn write(trails: &mut Trails, name: &str, seq: u64, fields: usize, length: usize) {
        let at = Moment { seq, time: Timestamp::default(), writer: None };
        let (path, to) = (Path(vec![Step::key("k")]), Some("v".repeat(length).into()));
        let changes = vec![FieldChange { path, from: None, to, identities: (0, 1) }; fields];
        let mark = Mark { changes, ..trails.history.bare_mark(&at, &id(name)).unwrap() };
        trails.keep(&id(name), mark);
        assert!(trails.weight <= MOST_WEIGHT);
    }

    #[test]
    fn long_values_go_first_and_then_the_oldest_marks_of_the_heaviest() {
        let mut trails = Trails::new(History { marks: 6000, ..History::default() });
        write(&mut trails, "quiet", 0, 1, 5000);
        (0..70).for_each(|seq| write(&mut trails, "long", seq, 1, 1 << 20));
        let marks = trails.of(&id("long"), Vec::new());
        let text = |mark: &Mark| mark.changes[0].to.as_ref().unwrap().as_str().unwrap().to_owned();
        assert!(marks.len() == 70 && text(&marks[0]).starts_with("(cut from 1048578 bytes) vvv"));
        assert_eq!(text(&marks[69]).len(), 1 << 20);

        (0..50).for_each(|seq| write(&mut trails, "wide", seq, 5000, 20));
        let marks = trails.of(&id("wide"), Vec::new());
        assert!(marks[0].earlier > 0 && marks[0].earlier + marks.len() == 50);
        assert_eq!(text(&trails.of(&id("quiet"), Vec::new())[0]).len(), 5000);
    }
}
