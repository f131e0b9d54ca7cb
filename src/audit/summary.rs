//! What one run did.

use foldhash::HashSet;
use jiff::Timestamp;

use super::{ALL_MARKS, Entries, MOST_CHANGES, Mark, Origin, Trails, trace};
use crate::analysis::{Effect, Totals, Verdict, keep_with_related};
use crate::record::Run;

pub struct Summary {
    /// Its writes within the scope, and its actions.
    pub marks: Vec<Mark>,
    /// The findings that it added to, and its own totals.
    pub verdict: Verdict,
}

impl Summary {
    /// As things stood when the run ended.
    pub fn new(entries: Entries, run: &Run) -> anyhow::Result<Self> {
        let mut totals = Totals::default();
        let mut cited = HashSet::default();
        let mut trails = Trails::new(ALL_MARKS);
        let is_later = |seq| run.last_seq.is_some_and(|last| seq > last);
        let entries = entries.take_while(|entry| !entry.as_ref().is_ok_and(|it| is_later(it.seq)));
        let entries = entries.inspect(|entry| {
            let Ok(entry) = entry else { return };
            // No rule reasons across a gap, whoever left it.
            if entry.run.as_ref() == Some(&run.id)
                || entry.gap.is_some() && entry.time >= run.started
            {
                totals.count(entry);
                if entry.is_write() || entry.plan.is_some() {
                    cited.insert(entry.seq);
                }
            }
        });
        let mut judged = HashSet::default();
        let mut unseen = 0_u64;
        let analyzer = trace(entries, |mut mark| {
            let is_listed = matches!(
                mark.origin,
                Origin::Write | Origin::Action | Origin::Through | Origin::Aftermath
            );
            if mark.run_id() == Some(&run.id) && is_listed {
                if mark.is_of_write() && !mark.is_in_doubt() && mark.effect != Effect::NotSent {
                    judged.insert(mark.seq);
                }
                unseen += u64::from(mark.is_of_write() && mark.effect == Effect::Unseen);
                mark.documents = None;
                mark.cut_changes(MOST_CHANGES);
                trails.keep(mark);
            }
        })?;
        let mut verdict =
            analyzer.verdict(run.ended.or(totals.last_time).unwrap_or(Timestamp::MIN));
        keep_with_related(&mut verdict.findings, |finding| {
            finding.evidence.iter().any(|seq| cited.contains(seq))
        });
        totals.judged_writes = (judged.len() as u64).saturating_sub(totals.unjudged_writes);
        totals.unseen_writes = unseen.saturating_sub(totals.unjudged_writes);
        totals.analysis_failures = verdict.totals.analysis_failures;
        Ok(Self { marks: trails.into_marks(), verdict: Verdict { totals, ..verdict } })
    }

    /// Of a run that only read, for which there is nothing to analyse.
    pub fn of_reads(exchanges: u64) -> Self {
        let totals = Totals { exchanges, ..Totals::default() };
        Self { marks: Vec::new(), verdict: Verdict { findings: Vec::new(), totals } }
    }
}
