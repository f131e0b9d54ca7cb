//! `write-loop`: equivalent accepted writes in a row leave the settled state unchanged.

use jiff::SignedDuration;

use super::{
    About, Context, Grain, Rule, Tally, counted, is_flap_during, note_doubt, share_a_field, start,
};
use crate::analysis::finding::{Ending, Finding, Severity, Suspect};
use crate::analysis::rank::{self, Case};
use crate::analysis::timeline::{Effect, Episode, Event, Method, Outcome};
use crate::json::{Doc, Node};

pub(super) static ABOUT: About = About {
    name: "write-loop",
    page: include_str!("../../../docs/rules/write-loop.md"),
    grain: Grain::Writer,
    outlives_deletion: false,
    start: start::<WriteLoop>,
    explains: |this, other| {
        let is_lesser = other.severity < Severity::Error && other.severity <= this.severity;
        is_flap_during(this, other)
            || is_lesser
                && ["ignored-write", "dropped-field"].contains(&&*other.rule)
                && share_a_field(this, other)
    },
};

const WARNING_FROM: u64 = 2;
const ERROR_FROM: u64 = 3;
/// A person may well run a command twice.
const MORE_BY_HAND: u64 = 1;

#[derive(Clone, Default)]
struct WriteLoop(Option<Box<Run>>);

#[derive(Clone)]
struct Run {
    tally: Tally,
    /// Its writes are as far apart as a controller's timer puts them.
    is_resync: bool,
    method: Method,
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
            Some(write) if write.effect == Effect::Deleted => None,
            Some(write) => self.write(write, cx),
            None => {
                let is_mended = self.0.as_ref()?.is_mended_by(&cx.changed_to(event)?, cx);
                is_mended.then(|| self.end(Ending::Resolved, cx))?
            }
        }
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let run = self.0.as_ref()?;
        let (tally, writer) = (&run.tally, run.tally.writers.first()?);
        let together = cx.company.accompanied(writer, &cx.focus.mount.target, &tally.recent);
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
            1 => format!("a {}", run.method.name()),
            count => counted(count, &format!("identical {}", run.method.name())),
        };
        let mut finding = tally.finding(severity, format!("{writes} changed nothing"));
        finding.suspects = run.held.as_ref().map(|held| run.suspects(held, cx)).unwrap_or_default();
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
        let is_idle = write.effect == Effect::Nothing;
        let is_resync = |run: &Run| {
            let pause = write.at.time.duration_since(run.tally.last());
            let least = write.release.resync_minutes;
            least.is_some_and(|minutes| pause >= SignedDuration::from_mins(minutes.into()))
        };
        let ending = match self.0.as_deref() {
            None => None,
            Some(run) if !is_idle || !write.is_repeat => {
                let intended = write.intended(write.before.node());
                let now = intended.zip(write.after.settled().map(Node::to_doc));
                let is_mended = now.is_some_and(|(sent, held)| run.is_mended(&sent, &held, cx));
                Some(if is_mended { Ending::Resolved } else { Ending::MovedOn })
            }
            Some(run) if run.tally.count == 1 || run.is_resync == is_resync(run) => None,
            Some(run) => Some(if run.is_resync { Ending::MovedOn } else { Ending::Resyncing }),
        };
        let ended = ending.and_then(|why| self.end(why, cx));
        if is_idle {
            let run = self.0.get_or_insert_with(|| {
                let (tally, sent, read, held) = Default::default();
                Run {
                    tally,
                    is_resync: false,
                    method: write.method,
                    sent,
                    read,
                    held,
                    is_stored: false,
                }
                .into()
            });
            run.is_resync = run.tally.count > 0 && is_resync(run);
            run.tally.add(&write.at);
            let stored = write.after.stored().or(write.before.stored());
            if stored.is_some() || !run.is_stored {
                run.held = stored.or(write.after.node()).map(Node::to_doc);
                run.is_stored = stored.is_some();
            }
            run.sent = write.intended(run.held.as_ref().map(Doc::node));
            // Only a field that moves by itself makes the two differ.
            run.read = write
                .before
                .doc()
                .filter(|read| Some(*read) != run.held.as_ref())
                .or(run.held.as_ref())
                .cloned();
        }
        ended
    }
}

impl Run {
    fn suspects(&self, held: &Doc, cx: &Context) -> Vec<Suspect> {
        self.sent.as_ref().map(|sent| self.suspects_between(sent, held, cx)).unwrap_or_default()
    }

    fn suspects_between(&self, sent: &Doc, held: &Doc, cx: &Context) -> Vec<Suspect> {
        let read = self.read.as_ref().map(Doc::node);
        rank::suspects(&Case { read, ..cx.case(&self.tally.writers[0], sent, held) })
    }

    fn is_mended_by(&self, held: &Doc, cx: &Context) -> bool {
        self.sent.as_ref().is_some_and(|sent| self.is_mended(sent, held, cx))
    }

    /// Whether what stood out as the cause no longer differs between these two documents.
    fn is_mended(&self, sent: &Doc, held: &Doc, cx: &Context) -> bool {
        let before = self.held.as_ref().map(|held| self.suspects(held, cx)).unwrap_or_default();
        let is_gone = |suspect: &Suspect| {
            let path = suspect.keyed_path();
            let side = |doc| path.below(cx.scope()).find(Doc::node(doc));
            let left =
                crate::analysis::difference::between(cx.profile, &path, side(sent), side(held));
            // Clients take an empty list and no list for the same.
            left.is_empty()
                || side(held).is_none()
                    && side(sent).is_some_and(|it| it.is_empty())
                    && suspect.held.is_some()
        };
        let sure = before.iter().filter(|suspect| suspect.likely).count();
        let culprits = if sure > 0 { &before[..sure] } else { &before[..] };
        !culprits.is_empty() && culprits.iter().all(is_gone)
    }
}
