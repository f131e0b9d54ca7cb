//! How much of a log was looked at, and how much of that could be judged.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::timeline::{Effect, Event, Method};
use crate::record::{Entry, Filter, Omitted};

/// Counts over the whole log, or over the time and the resources that a report was asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Totals {
    pub exchanges: u64,
    pub writes: u64,
    /// Writes whose body is not in the log, and that could therefore not be judged.
    pub unjudged_writes: u64,
    /// Writes whose body was not recorded, as their type is outside the scope.
    #[serde(default)]
    pub out_of_scope_writes: u64,
    /// Requests to `/batch` that hold writes, or may. What is in them is not judged.
    #[serde(default)]
    pub batches: u64,
    /// Writes whose body and effect the log shows. A refusal is an effect.
    #[serde(default)]
    pub judged_writes: u64,
    /// Writes that were accepted, with no read to show their effect.
    #[serde(default)]
    pub unseen_writes: u64,
    /// Writes that got no response, although Azure may have received them.
    pub unanswered_writes: u64,
    /// Writes that Azure is known never to have received.
    #[serde(default)]
    pub unsent_writes: u64,
    pub gaps: u64,
    /// Records of a file that could not be read, and that may have been writes.
    #[serde(default)]
    pub unreadable_records: u64,
    /// Resources whose state was dropped to stay within the limits.
    pub forgotten_resources: u64,
    /// Findings of those resources that were dropped too, the least severe first.
    #[serde(default)]
    pub forgotten_findings: u64,
    /// How often the analysis failed, which is a bug in armtap. Each cost what was known of a resource.
    #[serde(default)]
    pub analysis_failures: u64,
    #[serde(skip)]
    pub no_effect_writes: u64,
    #[serde(skip)]
    pub last_time: Option<Timestamp>,
    /// Only its times and its resources are counted.
    #[serde(skip)]
    pub counted: Filter,
}

impl Totals {
    /// Counts what an entry shows by itself. What its write did takes an analysis.
    pub fn count(&mut self, entry: &Entry) {
        self.last_time = self.last_time.max(Some(entry.time));
        if !self.counted.spans(entry.time, entry.time)
            || !entry.may_concern_all() && !self.counted.has_resource(entry.url().path)
        {
            return;
        }
        self.gaps += u64::from(entry.gap.is_some());
        let unreadable = entry.gap.as_ref().filter(|gap| gap.is_unreadable());
        self.unreadable_records =
            self.unreadable_records.saturating_add(unreadable.map_or(0, |gap| gap.lost));
        self.exchanges += u64::from(entry.is_exchange());
        self.writes += u64::from(entry.is_write());
        if entry.was_not_sent() {
            self.unsent_writes += u64::from(entry.is_write());
            return;
        }
        if entry.is_write() {
            self.unanswered_writes += u64::from(entry.status.is_none());
            let lacks_body = entry.request.omitted.is_some_and(|why| why != Omitted::OutOfScope);
            self.unjudged_writes += u64::from(lacks_body);
            self.out_of_scope_writes +=
                u64::from(entry.request.omitted == Some(Omitted::OutOfScope));
        }
        self.batches += u64::from(entry.may_batch_writes());
    }

    /// Counts what a write did.
    pub(in crate::analysis) fn count_event(&mut self, event: &Event) {
        let Event::Write(write) = event else { return };
        if !self.counted.spans(write.at.time, write.at.time)
            || !self.counted.has_resource(write.target().as_str())
        {
            return;
        }
        let lacks_body = write.sent.is_none() && write.method != Method::Delete;
        let is_unknown = matches!(write.effect, Effect::Unseen | Effect::Unknown);
        self.judged_writes += u64::from(!is_unknown && !write.is_body_omitted);
        self.unseen_writes += u64::from(write.effect == Effect::Unseen && !lacks_body);
        self.no_effect_writes += u64::from(write.effect == Effect::Nothing);
    }
}
