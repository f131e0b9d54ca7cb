//! `write-loop`: equivalent accepted writes in a row leave the settled state unchanged.

mod pace;

use jiff::SignedDuration;

use super::{About, Context, Per, Rule, Tally, counted, note_doubt, start};
use crate::analysis::compare::difference;
use crate::analysis::finding::{Ending, Finding, Severity, Suspect};
use crate::analysis::rank::{self, Case};
use crate::analysis::timeline::{Effect, Episode, Event, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::json::{Doc, Node};
use pace::Pace;

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/write-loop.md"),
    runs_per: Per::Writer,
    outlives_deletion: false,
    start: Some(start::<WriteLoop>),
};

const WARNING_FROM: u64 = 2;
const ERROR_FROM: u64 = 3;
/// A person may well run a command twice.
const MORE_BY_HAND: u64 = 1;
/// A limit on PUTs refills by one in this time, so a quicker resync uses it up.
const REFILL: SignedDuration = SignedDuration::from_mins(1);

const WITH_COMPANION: &str =
    "it comes only along with a write that does change this resource, as some clients' updates do";
const RESYNC: &str =
    "this client sends every resource again at each resync, whether or not anything differs.";

#[derive(Clone, Default)]
struct WriteLoop(Option<Box<Streak>>);

#[derive(Clone, Default)]
struct Streak {
    tally: Tally,
    pace: Pace,
    /// Its writer computes no diff, so that it writes whether or not anything differs.
    resyncs: bool,
    sent: Option<Doc>,
    /// The state that the last write found, and the one that it left.
    before: Option<Doc>,
    after: Option<Doc>,
    /// Whether `after` was read from Azure, and is not just an echo of the request.
    is_stored: bool,
}

impl Rule for WriteLoop {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        match (cx.own_write(event), event) {
            (Some(write), _) => {
                // A loop is often throttled or told to wait; that does not end it.
                let is_accepted = write.outcome == Outcome::Accepted;
                let ended = if is_accepted { self.write(write, cx) } else { None };
                if let Some(streak) = &mut self.0 {
                    streak.pace.attempt(write);
                }
                ended
            }
            (None, Event::Checked { at, base }) => {
                if at.writer == cx.watched.writer && base.covers(cx.base()) {
                    self.0.as_mut()?.pace.read(at.time);
                }
                None
            }
            (None, _) => {
                let streak = self.0.as_ref()?;
                let held = cx.changed_to(event)?;
                if !is_mended(&streak.suspects(cx), streak.sent.as_ref()?, &held, cx) {
                    return None;
                }
                self.end(Ending::Resolved, cx)
            }
        }
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let streak = self.0.as_ref()?;
        let tally = &streak.tally;
        let method = cx.watched.method?.name();
        let by_hand = tally.writers.first()?.client().by_hand;
        let severity = match tally.count.saturating_sub(MORE_BY_HAND * u64::from(by_hand)) {
            ERROR_FROM.. => Severity::Error,
            WARNING_FROM.. => Severity::Warning,
            _ => Severity::Note,
        };
        let writes = match tally.count {
            1 => format!("a {method}"),
            count => counted(count, &format!("identical {method}")),
        };
        let mut finding = tally.finding(severity, format!("{writes} changed nothing"));
        finding.suspects = streak.suspects(cx);
        if streak.is_by_timer() {
            streak.judge_resync(&mut finding, cx);
        } else if streak.has_companions(cx) {
            if cx.companions.includes(cx.watched, &tally.recent) {
                return None;
            }
            finding.severity = Severity::Note;
            finding.suspects.clear();
            finding.notes.push(WITH_COMPANION.into());
        } else if !streak.is_stored {
            for suspect in &mut finding.suspects {
                suspect.likely = false;
            }
            finding.notes.push("no read in the log shows what Azure stored".into());
        } else if let Some(setting) = streak.sync_setting() {
            finding.notes.push(format!(
                "{RESYNC} But the log shows no other resource sent this often, so look for what keeps \
                 changing its object, and check {setting}"
            ));
        } else {
            note_doubt(&mut finding);
        }
        if streak.pace.is_reconciled(tally) {
            finding.end(Ending::Reconciled);
        }
        Some(finding)
    }
}

impl WriteLoop {
    fn write(&mut self, write: &Episode, cx: &Context) -> Option<Finding> {
        let ended = self
            .0
            .as_ref()
            .and_then(|streak| streak.ending(write, cx))
            .and_then(|why| self.end(why, cx));
        if write.effect == Effect::Nothing {
            let streak = self.0.get_or_insert_default();
            if streak.tally.count > 0 {
                streak.pace.repeat(write);
            }
            streak.resyncs = write.release.resyncs;
            streak.tally.add(&write.at);
        }
        let Some(streak) = &mut self.0 else { return ended };
        let stored = write.after.stored().or(write.before.stored());
        if stored.is_some() || !streak.is_stored {
            streak.after = stored.or(write.after.node()).map(Node::to_doc);
            streak.is_stored = stored.is_some();
        }
        streak.sent = write.intended(streak.after.as_ref().map(Doc::node));
        // The two are alike unless a field moved by itself, and then one copy will do.
        let read = write.before.doc().filter(|read| Some(*read) != streak.after.as_ref());
        streak.before = read.or(streak.after.as_ref()).cloned();
        ended
    }
}

impl Streak {
    /// Whether its writer would make these writes even if nothing differed.
    fn is_by_timer(&self) -> bool {
        self.resyncs && (self.tally.count == 1 || self.pace.is_resync())
    }

    /// What sets the period of its writer's timer, if that has one.
    fn sync_setting(&self) -> Option<&'static str> {
        Some(&self.tally.writers[0].client().resync().filter(|_| self.resyncs)?.setting)
    }

    /// Repeating means nothing here. What counts is a value that never takes effect.
    fn judge_resync(&self, finding: &mut Finding, cx: &Context) {
        if let Some(first) = finding.suspects.first() {
            finding.title = format!("a value never takes effect: {}", finding.title);
            finding.notes.push(format!("{RESYNC} It reports Ready all the same"));
            // Some types restate values in ways that armtap does not know, from their creation on.
            let is_sure = first.has_reason("withdrawn")
                || first.has_reason("edited")
                || cx.profile.shows_what_it_stores;
            if !is_sure || finding.severity == Severity::Note {
                finding.severity = Severity::Warning;
            }
            return;
        }
        let is_quick = self.tally.count > 1 && !self.pace.is_slow;
        let is_draining = is_quick
            && cx.profile.put_limit.is_some()
            && self.tally.count >= ERROR_FROM
            && self.tally.period(1).is_some_and(|period| period < REFILL);
        finding.severity = if is_draining { Severity::Warning } else { Severity::Note };
        finding.notes.push(match self.sync_setting().filter(|_| is_quick) {
            Some(setting) => format!("{RESYNC} Raise {setting} to have that less often"),
            None => format!("{RESYNC} That is by design"),
        });
    }

    fn has_companions(&self, cx: &Context) -> bool {
        let writes = &self.tally.recent;
        // The last write's companion may not have been seen yet.
        cx.companions.accompanied(cx.watched, writes)
            >= writes.len().saturating_sub(1).max(2).min(writes.len())
    }

    /// Why this write of its own writer ends the streak, if it does.
    fn ending(&self, write: &Episode, cx: &Context) -> Option<Ending> {
        if write.effect == Effect::Nothing && write.is_repeat {
            let why = if self.pace.is_slow { Ending::MovedOn } else { Ending::Resyncing };
            return (self.pace.changes_at(write) && self.ranked(cx, rank::unmet).is_empty())
                .then_some(why);
        }
        let now = write.intended(write.before.node()).zip(write.after.settled().map(Node::to_doc));
        let Some((sent, held)) = now else { return Some(Ending::MovedOn) };
        let suspects = self.suspects(cx);
        let is_established = self.tally.count >= ERROR_FROM || self.is_by_timer();
        match is_mended(&suspects, &sent, &held, cx) {
            true => Some(Ending::Resolved),
            // An edit to something else leaves a loop's known cause where it was.
            false if is_established && suspects.first().is_some_and(|it| it.likely) => None,
            false => Some(Ending::MovedOn),
        }
    }

    fn suspects(&self, cx: &Context) -> Vec<Suspect> {
        match self.is_by_timer() {
            true if self.is_stored => self.ranked(cx, rank::unmet),
            true => Vec::new(),
            false => self.ranked(cx, rank::suspects),
        }
    }

    fn ranked(&self, cx: &Context, rank: fn(&Case) -> Vec<Suspect>) -> Vec<Suspect> {
        let (Some(sent), Some(held)) = (&self.sent, &self.after) else { return Vec::new() };
        let read = self.before.as_ref().map(Doc::node);
        let since = Some(self.tally.evidence[0]);
        rank(&Case { read, since, ..cx.case(&self.tally.writers[0], sent, held) })
    }
}

/// Whether the cause, or failing that every suspect, no longer differs between these two documents.
fn is_mended(suspects: &[Suspect], sent: &Doc, held: &Doc, cx: &Context) -> bool {
    let is_gone = |suspect: &Suspect| {
        let path = suspect.keyed_path();
        let [sent, held] = [sent, held].map(|doc| path.below(cx.base()).find(doc.node()));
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
        if let Some(streak) = &self.0 {
            scale.add(&streak.sent).add(&streak.before).add(&streak.after);
        }
    }
}
