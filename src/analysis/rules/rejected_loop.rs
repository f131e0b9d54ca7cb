//! `rejected-loop`: the same write keeps being refused, or its operation keeps failing.

use jiff::SignedDuration;

use super::{About, Context, Per, Rule, Tally, counted, refusal, start};
use crate::analysis::compare::changes::in_requests;
use crate::analysis::finding::{Ending, Finding, Severity};
use crate::analysis::timeline::{Episode, Event, Method, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::ArmError;
use crate::json::Doc;

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/rejected-loop.md"),
    runs_per: Per::Writer,
    // A client may delete what failed, to try again.
    outlives_deletion: true,
    start: Some(start::<RejectedLoop>),
};

const NOTE_FROM: u64 = 2;
const ERROR_FROM: u64 = 5;
/// How long an error that often passes by itself is given to do so. SDKs retry for minutes.
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);
/// A new principal can take this long to propagate. And if the same write goes through within this
/// time, it was waiting for something.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(60);

#[derive(Clone, Default)]
struct RejectedLoop(Option<Box<Streak>>);

#[derive(Clone)]
struct Streak {
    tally: Tally,
    /// The rejections that were not a reason to wait.
    refusals: u64,
    /// The same write went through in the end.
    has_cleared: bool,
    sent: Option<Doc>,
    held: Option<Doc>,
    error: ArmError,
}

impl Rule for RejectedLoop {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        let write = cx.own_write(event).filter(|write| write.outcome != Outcome::Unknown)?;
        let is_same = self.0.as_ref().is_some_and(|streak| streak.is_repeated_by(write, cx));
        let Some(error) = write.outcome.error() else {
            let streak = self.0.as_mut()?;
            let waited = write.at.time.duration_since(streak.tally.first);
            streak.has_cleared =
                is_same && waited <= if streak.error.may_pass() { LONGEST_WAIT } else { PATIENCE };
            return self.end(Ending::Succeeded, cx);
        };
        let ended = if is_same { None } else { self.end(Ending::MovedOn, cx) };
        let streak = self.0.get_or_insert_with(|| {
            Box::new(Streak {
                tally: Tally::default(),
                refusals: 0,
                has_cleared: false,
                sent: None,
                held: None,
                error: error.clone(),
            })
        });
        streak.tally.add(&write.at);
        streak.sent = write.sent.clone();
        streak.held = write.before.doc().cloned();
        if error.wait().is_none() {
            streak.refusals += 1;
            streak.error = error.clone();
        }
        ended
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let streak = self.0.as_ref().filter(|streak| streak.tally.count >= NOTE_FROM)?;
        let patience = if streak.error.is_new_principal() { LONGEST_WAIT } else { PATIENCE };
        let is_young = streak.tally.last().duration_since(streak.tally.first) < patience;
        let excuse = match streak.error.wait() {
            Some(reason) => Some(format!("the client is right to retry: {reason}")),
            None if streak.has_cleared => Some(
                "the same write went through in the end, so it was waiting for something".into(),
            ),
            None if is_young && streak.error.may_pass() => {
                Some("this error often passes by itself within minutes".into())
            }
            None => None,
        };
        let is_loop = streak.refusals >= ERROR_FROM && excuse.is_none();
        let verb = if streak.error.status.is_none() { "failed" } else { "were refused" };
        let writes =
            counted(streak.tally.count, &format!("identical {}", cx.watched.method?.name()));
        let title = format!("{writes} {verb}");
        let mut finding =
            streak.tally.finding(if is_loop { Severity::Error } else { Severity::Note }, title);
        refusal::quote(&streak.error, &mut finding);
        match (excuse, &streak.sent) {
            (Some(excuse), _) => finding.notes.push(excuse),
            (None, Some(sent)) => {
                finding.suspects = refusal::fields(
                    &streak.error,
                    sent,
                    streak.held.as_ref(),
                    &cx.watched.mount,
                    cx.profile,
                )
            }
            (None, None) => {}
        }
        Some(finding)
    }
}

impl Streak {
    fn is_repeated_by(&self, write: &Episode, cx: &Context) -> bool {
        let (Some(then), Some(now)) = (&self.sent, &write.sent) else {
            return write.method == Method::Delete;
        };
        // A value that the client only sends back as it read it makes no difference.
        in_requests(cx.profile, cx.base(), then, now).iter().all(|change| {
            let held = |state: Option<_>| change.path.below(cx.base()).find(state?);
            change.old == held(self.held.as_ref().map(Doc::node))
                && change.new == held(write.before.node())
        })
    }
}

impl Weigh for RejectedLoop {
    fn weigh(&self, scale: &mut Scale) {
        if let Some(streak) = &self.0 {
            scale.add(&streak.sent).add(&streak.held).add(&streak.error.message);
        }
    }
}
