//! `write-loop`: equivalent accepted writes in a row leave the settled state unchanged.

use jiff::{SignedDuration, Timestamp};

use super::{About, Context, Grain, Rule, Tally, counted, note_doubt, start};
use crate::analysis::compare::difference;
use crate::analysis::finding::{Ending, Finding, Severity, Suspect};
use crate::analysis::rank::{self, Case};
use crate::analysis::timeline::{Effect, Episode, Event, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::json::{Doc, Node};

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/write-loop.md"),
    grain: Grain::Writer,
    outlives_deletion: false,
    start: Some(start::<WriteLoop>),
};

const WARNING_FROM: u64 = 2;
const ERROR_FROM: u64 = 3;
/// A person may well run a command twice.
const MORE_BY_HAND: u64 = 1;

#[derive(Clone, Default)]
struct WriteLoop(Option<Box<Run>>);

#[derive(Clone, Default)]
struct Run {
    tally: Tally,
    /// Its writes are as far apart as a controller's timer puts them.
    is_resync: bool,
    /// When its last write finished.
    idle_since: Timestamp,
    sent: Option<Doc>,
    /// The state that the last write found, and the one that it left.
    read: Option<Doc>,
    held: Option<Doc>,
    /// Whether `held` was read from Azure, and is not just an echo of the request.
    is_stored: bool,
}

impl Rule for WriteLoop {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        match cx.own_write(event) {
            // A loop is often throttled or told to wait; that does not end it.
            Some(write) if write.outcome != Outcome::Accepted => None,
            Some(write) => self.write(write, cx),
            None => {
                let (run, held) = (self.0.as_ref()?, cx.changed_to(event)?);
                is_mended(&run.suspects(cx), run.sent.as_ref()?, &held, cx)
                    .then(|| self.end(Ending::Resolved, cx))?
            }
        }
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let run = self.0.as_ref()?;
        let method = cx.focus.method?.name();
        let (tally, writer) = (&run.tally, run.tally.writers.first()?);
        let together = cx.company.accompanied(cx.focus, &tally.recent);
        // The last write's companion may not have been seen yet.
        let has_company =
            together >= tally.recent.len().saturating_sub(1).max(2).min(tally.recent.len());
        let excuse = match () {
            () if run.is_resync => {
                Some("this client sends every resource again from time to time, by design")
            }
            () if has_company => Some(
                "it comes only along with a write that does change this resource, as some clients' updates do",
            ),
            () => None,
        };
        let severity =
            match tally.count.saturating_sub(MORE_BY_HAND * u64::from(writer.client().by_hand)) {
                _ if excuse.is_some() => Severity::Note,
                ERROR_FROM.. => Severity::Error,
                WARNING_FROM.. => Severity::Warning,
                _ => Severity::Note,
            };
        let writes = match tally.count {
            1 => format!("a {method}"),
            count => counted(count, &format!("identical {method}")),
        };
        let mut finding = tally.finding(severity, format!("{writes} changed nothing"));
        finding.suspects = run.suspects(cx);
        match excuse {
            Some(excuse) => {
                finding.suspects.clear();
                finding.notes.push(excuse.into());
            }
            None if !run.is_stored => {
                finding.suspects.iter_mut().for_each(|suspect| suspect.likely = false);
                finding.notes.push("no read in the log shows what Azure stored".into());
            }
            None => note_doubt(&mut finding),
        }
        Some(finding)
    }
}

impl WriteLoop {
    fn write(&mut self, write: &Episode, cx: &Context) -> Option<Finding> {
        let ended =
            self.0.as_ref().and_then(|run| run.ending(write, cx)).and_then(|why| self.end(why, cx));
        if write.effect == Effect::Nothing {
            let run = self.0.get_or_insert_default();
            run.is_resync = run.tally.count > 0 && run.is_resync_at(write);
            run.tally.add(&write.at);
        }
        let Some(run) = &mut self.0 else { return ended };
        let stored = write.after.stored().or(write.before.stored());
        if stored.is_some() || !run.is_stored {
            run.held = stored.or(write.after.node()).map(Node::to_doc);
            run.is_stored = stored.is_some();
        }
        run.sent = write.intended(run.held.as_ref().map(Doc::node));
        // The two are alike unless a field moved by itself, and then one copy will do.
        let read = write.before.doc().filter(|read| Some(*read) != run.held.as_ref());
        (run.read, run.idle_since) = (read.or(run.held.as_ref()).cloned(), write.last_sign);
        ended
    }
}

impl Run {
    fn is_resync_at(&self, write: &Episode) -> bool {
        let pause = write.at.time.duration_since(self.idle_since);
        let least = write.release.resync_minutes;
        least.is_some_and(|minutes| pause >= SignedDuration::from_mins(minutes.into()))
    }

    /// Why this write of its own writer ends the run, if it does.
    fn ending(&self, write: &Episode, cx: &Context) -> Option<Ending> {
        if write.effect == Effect::Nothing && write.is_repeat {
            let is_same_pace = self.tally.count == 1 || self.is_resync == self.is_resync_at(write);
            let why = if self.is_resync { Ending::MovedOn } else { Ending::Resyncing };
            return (!is_same_pace).then_some(why);
        }
        let now = write.intended(write.before.node()).zip(write.after.settled().map(Node::to_doc));
        let Some((sent, held)) = now else { return Some(Ending::MovedOn) };
        let suspects = self.suspects(cx);
        let is_established = self.tally.count >= ERROR_FROM && !self.is_resync;
        match is_mended(&suspects, &sent, &held, cx) {
            true => Some(Ending::Resolved),
            // An edit to something else leaves a loop's known cause where it was.
            false if is_established && suspects.first().is_some_and(|it| it.likely) => None,
            false => Some(Ending::MovedOn),
        }
    }

    fn suspects(&self, cx: &Context) -> Vec<Suspect> {
        let (Some(sent), Some(held)) = (&self.sent, &self.held) else { return Vec::new() };
        let (read, since) = (self.read.as_ref().map(Doc::node), Some(self.tally.evidence[0]));
        rank::suspects(&Case { read, since, ..cx.case(&self.tally.writers[0], sent, held) })
    }
}

/// Whether the cause, or failing that every suspect, no longer differs between these two documents.
fn is_mended(suspects: &[Suspect], sent: &Doc, held: &Doc, cx: &Context) -> bool {
    let is_gone = |suspect: &Suspect| {
        let path = suspect.keyed_path();
        let [sent, held] = [sent, held].map(|doc| path.below(cx.scope()).find(doc.node()));
        let is_same_key = sent.zip(held).is_none_or(|(a, b)| a.key() == b.key());
        // An empty list that was sent to clear one has done so if none comes back.
        let is_cleared =
            held.is_none() && sent.is_some_and(Node::is_empty) && suspect.held.is_some();
        is_cleared || is_same_key && difference::between(cx.profile, &path, sent, held).is_empty()
    };
    let is_sure = suspects.first().is_some_and(|first| first.likely);
    !suspects.is_empty() && suspects.iter().filter(|it| it.likely == is_sure).all(is_gone)
}

impl Weigh for WriteLoop {
    fn weigh(&self, scale: &mut Scale) {
        if let Some(run) = &self.0 {
            scale.add(&run.sent).add(&run.read).add(&run.held);
        }
    }
}
