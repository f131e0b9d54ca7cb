//! What the timing of a controller's requests says: that its timer makes the writes, or that it has
//! stopped making them.

use jiff::{SignedDuration, Timestamp};

use crate::analysis::rules::Tally;
use crate::analysis::timeline::Episode;

/// A controller that has stopped writing reads this many times more than it did between two writes.
const FURTHER_READS: u32 = 2;
/// It does so for this many times its longest pause between two writes.
const PAUSES: i32 = 2;

#[derive(Clone, Default)]
pub(super) struct Pace {
    /// When the last write finished.
    idle_since: Timestamp,
    /// The last write came after a pause that is long enough for any resync.
    pub is_slow: bool,
    /// How many repeats there were, and with how many the writer sent its other resources as often.
    repeats: u64,
    in_step: u64,
    /// Since the last write, and the most that came between two writes.
    reads: u32,
    most_reads: u32,
    last_read: Timestamp,
}

impl Pace {
    /// Takes in any write, accepted or not.
    pub fn attempt(&mut self, write: &Episode) {
        self.most_reads = self.most_reads.max(std::mem::take(&mut self.reads));
        self.idle_since = write.last_sign;
    }

    /// Takes in a write that repeats an idle one, before [`attempt`](Self::attempt) does.
    pub fn repeat(&mut self, write: &Episode) {
        self.is_slow = self.is_slow_at(write);
        self.repeats += 1;
        self.in_step += u64::from(write.is_periodic_resync);
    }

    pub fn read(&mut self, time: Timestamp) {
        self.reads = self.reads.saturating_add(1);
        self.last_read = time;
    }

    /// Whether this write shows that a timer has taken over from a loop, or a loop from a timer.
    pub fn changes_at(&self, write: &Episode) -> bool {
        let is_slow = self.is_slow_at(write);
        let goes_on = self.is_resync() && (is_slow || write.is_periodic_resync);
        self.repeats > 0 && is_slow != self.is_slow && !goes_on
    }

    fn is_slow_at(&self, write: &Episode) -> bool {
        let resync = write.writer.client().resync().filter(|_| write.release.resyncs);
        let pause = write.at.time.duration_since(self.idle_since);
        resync.is_some_and(|it| pause >= SignedDuration::from_mins(it.least_minutes.into()))
    }

    /// Whether a timer explains the writes.
    pub fn is_resync(&self) -> bool {
        self.is_slow || self.in_step > 0 && 2 * self.in_step >= self.repeats
    }

    /// Whether the writer goes on reading, and no longer finds anything to write.
    pub fn is_reconciled(&self, writes: &Tally) -> bool {
        let idle = self.last_read.duration_since(self.idle_since);
        self.reads >= self.most_reads.saturating_add(FURTHER_READS)
            && writes.longest_gap().is_some_and(|gap| idle > gap * PAUSES)
    }
}
