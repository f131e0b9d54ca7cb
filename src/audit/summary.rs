//! What one run did.

use foldhash::HashSet;
use jiff::Timestamp;

use super::{ALL_ITEMS, AuditItem, Entries, ItemKind, MOST_CHANGES, Trails, trace};
use crate::analysis::{Analysis, Effect, Totals, keep_with_related};
use crate::record::Run;

pub struct Summary {
    /// Its writes within the scope, and its actions.
    pub items: Vec<AuditItem>,
    /// The findings that it added to, and its own totals.
    pub analysis: Analysis,
}

impl Summary {
    /// As things stood when the run ended.
    pub fn new(entries: Entries, run: &Run) -> anyhow::Result<Self> {
        let mut totals = Totals::default();
        let mut cited = HashSet::default();
        let mut trails = Trails::new(ALL_ITEMS);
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
        let analyzer = trace(entries, |mut item| {
            let is_listed = matches!(
                item.item_kind,
                ItemKind::Write | ItemKind::Action | ItemKind::Through | ItemKind::Aftermath
            );
            if item.run_id() == Some(&run.id) && is_listed {
                if item.is_of_write() && !item.is_in_doubt() && item.effect != Effect::NotSent {
                    judged.insert(item.seq);
                }
                unseen += u64::from(item.is_of_write() && item.effect == Effect::Unseen);
                item.documents = None;
                item.cut_changes(MOST_CHANGES);
                trails.keep(item);
            }
        })?;
        let mut analysis =
            analyzer.analysis(run.ended.or(totals.last_time).unwrap_or(Timestamp::MIN));
        keep_with_related(&mut analysis.findings, |finding| {
            finding.evidence.iter().any(|seq| cited.contains(seq))
        });
        totals.judged_writes = (judged.len() as u64).saturating_sub(totals.unjudged_writes);
        totals.unseen_writes = unseen.saturating_sub(totals.unjudged_writes);
        totals.analysis_failures = analysis.totals.analysis_failures;
        Ok(Self { items: trails.into_items(), analysis: Analysis { totals, ..analysis } })
    }

    /// Of a run that only read, for which there is nothing to analyse.
    pub fn of_reads(exchanges: u64) -> Self {
        let totals = Totals { exchanges, ..Totals::default() };
        Self { items: Vec::new(), analysis: Analysis { findings: Vec::new(), totals } }
    }
}
