//! `recreate-loop`: a resource is deleted and created again from an equivalent body.

use jiff::{SignedDuration, Timestamp};

use super::{About, Context, Per, Rule, Tally, counted, note_doubt, start};
use crate::analysis::compare::changes::equivalent;
use crate::analysis::finding::{Ending, Finding, Severity};
use crate::analysis::rank::{self, Case};
use crate::analysis::timeline::{Effect, Episode, Event, Method, Moment, Outcome, State};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{Release, ResourceId};
use crate::json::Doc;
use crate::record::Stage;

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/recreate-loop.md"),
    runs_per: Per::Target,
    outlives_deletion: true,
    start: Some(start::<RecreateLoop>),
};

/// A replacement follows as soon as the deletion is done, which for a cluster can take half an hour.
/// After longer than this, it is a new environment.
const LONGEST_ABSENCE: SignedDuration = SignedDuration::from_mins(45);
/// A loop strikes at every apply, and many run one each week. What lives for longer was rebuilt on purpose.
const LONGEST_LIFE: SignedDuration = SignedDuration::from_hours(10 * 24);
const WARNING_FROM: u64 = 1;
const ERROR_FROM: u64 = 2;
/// A person deletes and creates on purpose. So does whoever picks a new name, as often as not.
const MORE_BY_HAND: u64 = 3;
const MORE_IF_RENAMED: u64 = 1;

#[derive(Clone, Default)]
struct RecreateLoop {
    /// The body that the resource was created from or, in a log that begins later, first sent.
    body: Option<Doc>,
    /// When that was sent, and by which release.
    since: Timestamp,
    release: Release,
    /// The name that it last had.
    id: Option<ResourceId>,
    deletion: Option<Moment>,
    /// What Azure held when it was deleted: what the client did not like.
    held: Option<Doc>,
    tally: Tally,
    deleted_outside: bool,
    is_renamed: bool,
    /// The last plan destroys it on request, or `armtap apply` will see whether that recurs.
    is_excused: bool,
}

impl Rule for RecreateLoop {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        if let Event::Planned(plan) = event
            && plan.mount.target == cx.watched.mount.target
            && self.deletion.is_none()
        {
            self.is_excused = plan.resource.action.destroys()
                && (plan.resource.is_meant() || plan.stage == Some(Stage::BeforeApply));
        }
        if let Event::Gone { at, base, held } = event
            && base.matches(cx.base())
            && !matches!(held, State::Absent)
        {
            self.deletion = Some(at.clone());
            self.held = held.doc().cloned().or(self.held.take());
        }
        if let Event::Replaces { target, created, deleted, held } = event
            && *target == cx.watched.mount.target
        {
            self.held = held.doc().cloned().or(self.held.take());
            return self.replaced(deleted, created, true, cx);
        }
        let write = cx.own_write(event).filter(|write| write.method != Method::Delete)?;
        let is_created = write.effect == Effect::Created
            || matches!(write.outcome, Outcome::Failed(_)) && self.deletion.is_some();
        if is_created {
            return self.created(write, cx);
        }
        if write.outcome == Outcome::Accepted {
            self.deletion = None;
            if self.body.is_none() && write.method == Method::Put {
                self.begin_with(write);
            }
        }
        None
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        // Once under a new name is as often two resources that just look alike.
        let writer =
            self.tally.writers.first().filter(|_| !self.is_renamed || self.tally.count > 1)?;
        let by_hand = self.tally.writers.iter().all(|writer| writer.client().by_hand);
        let allowance =
            MORE_BY_HAND * u64::from(by_hand) + MORE_IF_RENAMED * u64::from(self.is_renamed);
        let severity = match self.tally.count.saturating_sub(allowance) {
            ERROR_FROM.. => Severity::Error,
            WARNING_FROM.. => Severity::Warning,
            _ => Severity::Note,
        };
        let title = format!(
            "deleted and created again from the same body{}, {}",
            if self.is_renamed { " under a new name" } else { "" },
            counted(self.tally.count, "time")
        );
        let mut finding = self.tally.finding(severity, title);
        finding.evidence.sort_unstable();
        let note = match (&self.body, &self.held) {
            _ if self.deleted_outside => {
                "something outside the proxy deletes it; the Activity Log names the caller"
            }
            _ if self.tally.writers.len() > 1 => {
                "more than one writer deletes or creates it; leave it to one of them"
            }
            _ if by_hand => {
                "this client does only what it is told, so look at the script that runs it"
            }
            (Some(sent), Some(held)) => {
                finding.suspects = rank::suspects(&Case {
                    replaced_by: Some(self.release),
                    ..cx.case(writer, sent, held)
                });
                note_doubt(&mut finding);
                return Some(finding);
            }
            _ => "no read in the log shows what Azure stored",
        };
        finding.notes.push(note.into());
        Some(finding)
    }
}

impl RecreateLoop {
    fn begin_with(&mut self, write: &Episode) {
        self.body = write.sent.clone();
        self.id = Some(write.target().clone());
        self.since = write.at.time;
        self.release = write.release;
    }

    fn created(&mut self, write: &Episode, cx: &Context) -> Option<Finding> {
        let ended = self.deletion.take().and_then(|deletion| {
            let is_same =
                equivalent(cx.profile, cx.base(), self.body.as_ref(), write.sent.as_ref());
            let is_prompt = write.at.time.duration_since(deletion.time) <= LONGEST_ABSENCE;
            self.replaced(&deletion, &write.at, is_same && is_prompt, cx)
        });
        self.begin_with(write);
        self.is_excused = false;
        ended
    }

    /// Takes in the two halves of a replacement, which come in either order.
    fn replaced(
        &mut self,
        deleted: &Moment,
        created: &Moment,
        is_repeat: bool,
        cx: &Context,
    ) -> Option<Finding> {
        let target = &cx.watched.mount.target;
        let is_repeat = is_repeat && deleted.time.duration_since(self.since) <= LONGEST_LIFE;
        let old = self.id.replace(target.clone());
        self.since = created.time;
        // One that is excused neither counts nor breaks the pattern.
        if std::mem::take(&mut self.is_excused) {
            return None;
        }
        if !is_repeat {
            let mut ended = self.finding(cx);
            if let Some(finding) = &mut ended {
                finding.end(Ending::MovedOn);
            }
            self.tally = Tally::default();
            self.held = None;
            self.is_renamed = false;
            return ended;
        }
        self.deleted_outside = deleted.writer.is_none();
        self.is_renamed |= old.is_some_and(|old| old != *target);
        self.tally.cite(deleted);
        self.tally.add(created);
        None
    }
}

impl Weigh for RecreateLoop {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.body).add(&self.held);
    }
}
