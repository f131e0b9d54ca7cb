//! `write-loop`: equivalent accepted writes in a row leave the settled state unchanged.

use jiff::SignedDuration;

use super::{NO_SUSPECT, Site, counted};
use crate::analysis::episode::{Episode, Method, Outcome};
use crate::analysis::tally::Tally;
use crate::analysis::{Effect, Finding, Rule, Severity, suspects};
use crate::json::Doc;

/// Azure Service Operator's writes, this far apart, are its periodic resync.
const RESYNC: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Default)]
pub(in crate::analysis) struct WriteLoop(Option<Box<Run>>);

#[derive(Clone)]
struct Run {
    tally: Tally,
    /// The writes in a row that were not resyncs, now and at most.
    streak: u64,
    longest_streak: u64,
    method: Method,
    sent: Option<Doc>,
    held: Option<Doc>,
    /// Whether `held` was read from Azure, and is not just an echo of the request.
    is_stored: bool,
    earlier: Vec<Doc>,
}

impl WriteLoop {
    /// Gives the finding that this write ends, if it ends one.
    pub fn observe(
        &mut self,
        site: &Site,
        episode: &Episode,
        effect: &Effect,
        is_repeat: bool,
        earlier: &[Doc],
    ) -> Option<Finding> {
        // A loop is often throttled or told to wait; that does not end it.
        if episode.outcome != Outcome::Accepted {
            return None;
        }
        let ended = if *effect == Effect::Nothing && is_repeat {
            None
        } else {
            std::mem::take(self).finding(site)
        };
        if *effect == Effect::Nothing {
            let run = self.0.get_or_insert_with(|| {
                let (tally, sent, held) = Default::default();
                Box::new(Run {
                    tally,
                    streak: 0,
                    longest_streak: 0,
                    method: episode.method,
                    sent,
                    held,
                    is_stored: false,
                    earlier: earlier.to_vec(),
                })
            });
            let is_resync =
                episode.resyncs && episode.at.time.duration_since(run.tally.last()) >= RESYNC;
            run.streak = if is_resync { 1 } else { run.streak + 1 };
            run.longest_streak = run.longest_streak.max(run.streak);
            run.tally.add(&episode.at);

            let stored = episode.after.stored().or(episode.before.stored());
            if stored.is_some() || !run.is_stored {
                run.held = stored.or(episode.after.node()).map(|node| node.to_doc());
                run.is_stored = stored.is_some();
            }
            run.sent = episode.intended(run.held.as_ref().map(Doc::node));
        }
        ended
    }

    pub fn finding(&self, site: &Site) -> Option<Finding> {
        let run = self.0.as_ref()?;
        let severity = match run.longest_streak {
            1 => Severity::Note,
            2 => Severity::Warning,
            _ => Severity::Error,
        };
        let title = match run.tally.count {
            1 => format!("a {} changed nothing", run.method.name()),
            count => format!(
                "{} changed nothing",
                counted(count, &format!("identical {}", run.method.name()))
            ),
        };
        let mut finding = Finding::new(Rule::WriteLoop, severity, title, &run.tally);
        if let (Some(writer), Some(sent), Some(held)) =
            (run.tally.writers.first(), &run.sent, &run.held)
        {
            finding.suspects = suspects::rank(site, writer, sent, held, &run.earlier);
        }
        if severity == Severity::Note && run.tally.count > 1 {
            finding.suspects.iter_mut().for_each(|suspect| suspect.likely = false);
            finding.notes.push(
                "Azure Service Operator sends every resource again from time to time, by design"
                    .into(),
            );
        } else if finding.culprit().is_none() {
            finding.notes.push(NO_SUSPECT.into());
        }
        if !run.is_stored {
            finding.notes.push("no read in the log shows what Azure stored".into());
        }
        Some(finding)
    }
}
