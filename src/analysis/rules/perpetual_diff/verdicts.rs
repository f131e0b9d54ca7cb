//! Gives each change of a plan the first verdict that applies. The rule's page has the table.

use std::collections::VecDeque;
use std::sync::Arc;

use super::by_field::{self, WriteResult};
use super::context::{ChangeHistory, PlanContext, Proof, unjoined, value_at};
use super::{Drift, causes};
use crate::analysis::compare::Wanted;
use crate::analysis::finding::{Cause, ChangeVerdict, Severity, Suspect};
use crate::analysis::rank;
use crate::analysis::rules::{Watched, refusal};
use crate::analysis::timeline::{Effect, LastWrite, Moment, Mount, PlanChange, Refusal};
use crate::json::Doc;
use crate::record::Action;

const TO_SETTLE: &str = "armtap cannot tell whether this change is new, or one that the provider \
    does not send; `armtap apply` settles it";

/// One change, with all that is known of it.
pub(super) struct ChangeFacts<'a> {
    pub context: &'a PlanContext<'a>,
    pub change: &'a PlanChange,
    pub history: &'a ChangeHistory,
    /// The write that asked for it, and what became of that.
    pub attempt: Option<(&'a Moment, WriteResult)>,
    /// The address that defines it too, and the write by which it did, if that was seen.
    pub other: Option<(&'a str, Option<&'a Moment>)>,
}

/// Sets the proof of each change.
pub(super) fn give_verdicts(
    context: &PlanContext,
    histories: &mut [ChangeHistory],
    drifts: &[Drift],
) {
    let changes = &context.plan.changes;
    for (change, history) in changes.iter().zip(&mut *histories) {
        let contested = by_field::contested(context, change);
        let other = contested.map(|(other, write)| (&*other.address, Some(write)));
        let other = other.or_else(|| Some((&*context.second_definition(change)?.address, None)));
        let attempt = by_field::attempt(context, change, history);
        let case = ChangeFacts { context, change, history, attempt, other };
        let is_put_back =
            drifts.iter().any(|it| it.is_put_back && it.attribute == change.attribute.path);
        let proof = case.proof(is_put_back);
        history.is_unclear = proof.is_none() && case.may_have_been_tried();
        history.proof = proof;
    }
    causes::join_respelt_keys(context, histories);
    if histories.iter().all(|history| history.proof.is_none()) {
        for (change, history) in changes.iter().zip(histories) {
            history.proof = after_idle_write(context, change, history);
        }
    }
}

impl ChangeFacts<'_> {
    fn proof(&self, is_put_back: bool) -> Option<Proof> {
        let plan = self.context.plan;
        let earlier = self.history.came_back();
        if self.change.is_incidental {
            return earlier.cloned();
        }
        if earlier.is_some() {
            return Some(causes::came_back(self));
        }
        if plan.resource.is_meant() && !plan.follows_apply() {
            return None;
        }
        let came_back = || self.has_come_back().then(|| causes::came_back(self));
        self.refused()
            .or_else(came_back)
            .or_else(|| self.drift(is_put_back))
            .or_else(|| self.defined_twice())
            .or_else(|| self.unknown())
            .or_else(|| self.likely_back())
    }

    fn refused(&self) -> Option<Proof> {
        let PlanContext { plan, cx, .. } = self.context;
        let refusals = cx
            .timeline
            .refusals()
            .filter(|(mount, it)| it.writer.tool == plan.resource.tool && plan.owns(mount));
        let asking = refusals.filter(|(mount, it)| self.is_asked_by(mount, it));
        let (mount, refused) = asking.max_by_key(|(_, it)| it.at.seq)?;
        let own = match &self.change.join {
            Some(join) if mount.base.covers(&join.path) => {
                let sent = value_at(&join.path, mount, refused.sent.as_ref().map(Doc::node));
                self.context.suspect_at(self.change, &join.path, Cause::Refused, sent)
            }
            _ => self.context.suspect(self.change, Cause::Refused),
        };
        // The error may be about a field that the plan does not change.
        let mut suspects = refusal::suspects(mount, refused, cx.profile);
        suspects.retain(|it| it.likely && !it.has_reason("would-change"));
        match suspects.first_mut().filter(|it| it.keyed_path().overlaps(&own.keyed_path())) {
            Some(named) => named.planned = own.planned,
            None if self.change.is_whole() => {}
            None => suspects.push(Suspect { likely: false, ..own }),
        }
        let title = match refused.error.status {
            Some(_) => "Azure refused this change",
            None => "Azure accepted this change, and then failed to make it",
        };
        let proof = Proof {
            verdict: ChangeVerdict::Refused,
            severity: if plan.follows_apply() { Severity::Error } else { Severity::Warning },
            title,
            suspects,
            tally: Default::default(),
            other: None,
            error: Some(refused.error.clone()),
            note: None,
        };
        Some(proof.tried_by(Some(&refused.at)))
    }

    fn is_asked_by(&self, mount: &Mount, refused: &Refusal) -> bool {
        let attribute = &self.change.attribute;
        let action = self.context.plan.resource.action;
        if self.history.since < refused.at.seq || action == Action::Create {
            return true;
        }
        // A replacement starts with a deletion.
        let Some(request) = refused.request(mount) else {
            return action == Action::Replace && refused.is_deletion();
        };
        match &self.change.join {
            _ if attribute.unknown => false,
            Some(join) => request
                .asks_for(&join.path, Wanted::Planned(&attribute.after, join.is_inverted))
                .is_same(),
            None => {
                let text = attribute.after.as_str().filter(|text| !text.is_empty());
                request.body.descendants().any(|it| Some(it.text()) == text)
            }
        }
    }

    /// Whether Azure held what was applied, and something but this configuration has changed that.
    pub fn is_from_outside(&self) -> bool {
        // Some providers put what they sent into the state, so that Azure's rewriting reads as drift.
        let PlanContext { plan, held, .. } = self.context;
        let is_as_applied = |(mount, write): (&Mount, &LastWrite)| {
            mount.target == plan.mount.target
                && write.left.settled().is_some_and(|left| Some(left) == held.node())
        };
        let is_untouched =
            plan.resource.applied.is_some() && self.context.last_body().is_some_and(is_as_applied);
        let is_drifted = self.change.attribute.drifted && !is_untouched
            || self.change.is_whole() && self.context.plan.resource.vanished;
        self.other.is_none()
            && !self.change.attribute.unknown
            && self
                .attempt
                .as_ref()
                .map_or(is_drifted, |(_, result)| matches!(result, WriteResult::Undone))
    }

    fn has_come_back(&self) -> bool {
        let PlanContext { plan, is_recreated, .. } = self.context;
        if plan.resource.action == Action::Create && !self.change.is_whole() {
            return false;
        }
        let is_undone_by_other = self.change.is_whole() && matches!(self.other, Some((_, Some(_))));
        let is_replaced_again = *is_recreated
            && plan.resource.action == Action::Replace
            && self.is_in_every_plan_since_the_write()
            && (self.change.attribute.unknown || self.change.join.is_none());
        // The last write did nothing but send back a value that was Azure's from the start.
        let is_sent_back =
            self.context.last_body().is_some_and(|(_, it)| it.is_idle || *is_recreated)
                && self.is_in_every_plan_since_the_write()
                && causes::never_asked_for(self.context, self.change).is_some();
        let is_tried = is_sent_back
            || self.attempt.is_some()
            || is_replaced_again
            || self.was_planned_and_applied();
        plan.follows_apply() || is_undone_by_other || is_tried && !self.is_from_outside()
    }

    fn is_in_every_plan_since_the_write(&self) -> bool {
        let write = self.context.plan.last_write.as_ref();
        write.is_some_and(|write| self.history.absent_from < Some(write.seq))
    }

    /// An earlier plan had it, and the client has written since.
    fn was_planned_and_applied(&self) -> bool {
        let PlanContext { plan, is_any_gone, .. } = self.context;
        let history = self.history;
        // If a write changed Azure and settled none of that plan's changes, it was another plan's.
        let is_anothers = self.context.last_body().is_some_and(|(_, write)| {
            let is_here =
                |it: &_| self.change.join.as_ref().is_some_and(|join| join.path.overlaps(it));
            write.effect == Effect::Changed && !is_any_gone && !write.changed.iter().any(is_here)
        });
        plan.last_write.as_ref().is_some_and(|write| history.since < write.seq)
            && plan.last_failure < history.since
            && !history.awaits_second_plan
            && !self.context.is_running()
            && (!is_anothers || self.change.attribute.unknown)
    }

    fn may_have_been_tried(&self) -> bool {
        let PlanContext { plan, .. } = self.context;
        let is_bodiless =
            plan.is_out_of_scope || self.context.writes.iter().any(|(_, it)| it.sent.is_none());
        is_bodiless && !plan.resource.is_meant() && self.is_in_every_plan_since_the_write()
    }

    fn drift(&self, is_put_back: bool) -> Option<Proof> {
        if !self.is_from_outside() {
            return None;
        }
        let resource = &self.context.plan.resource;
        let (suspect, moved) = causes::outside(self);
        // A value that the state has was applied from elsewhere, or accepted by a refresh.
        let is_by_another_client =
            moved.and_then(|it| it.at.writer.as_ref()).is_some_and(|it| it.tool != resource.tool);
        let is_news = self.change.attribute.drifted
            || resource.vanished
            || resource.object.is_some()
            || is_by_another_client;
        let recurs = is_put_back || moved.is_some_and(|it| it.turns > 1);
        let (severity, title) = match () {
            () if !is_news => {
                (Severity::Note, "this was changed elsewhere, and the state has that already")
            }
            () if recurs => (Severity::Error, "an apply put this back, and it was changed again"),
            () if resource.vanished => {
                (Severity::Warning, "this was deleted outside the configuration")
            }
            () => (Severity::Warning, "this was changed outside the configuration"),
        };
        let suspect = match severity {
            Severity::Error => suspect.because("recurs", "it had been changed and put back before"),
            _ => suspect.because("drift", "nothing shows that this has happened before"),
        };
        let write = self.attempt.as_ref().map(|(write, _)| *write);
        let proof = Proof::new(ChangeVerdict::Drift, severity, title, suspect);
        Some(proof.tried_by(write).undone_by(moved.map(|it| &it.at)))
    }

    fn defined_twice(&self) -> Option<Proof> {
        let (other, write) = self.other?;
        let title = "two resources of this configuration define this";
        let proof =
            Proof::new(ChangeVerdict::DefinedTwice, Severity::Warning, title, causes::twice(self)?);
        Some(Proof { other: Some(other.to_owned()), ..proof.undone_by(write) })
    }

    fn unknown(&self) -> Option<Proof> {
        let attribute = Some(&self.change.attribute).filter(|it| it.unknown)?;
        let (severity, title) = match attribute.forces_replacement {
            true => {
                (Severity::Warning, "a value that is unknown until the apply forces a replacement")
            }
            false => (Severity::Note, "a value is unknown until the apply"),
        };
        let suspect = causes::from_origins(self.change, Cause::UnknownUntilApply);
        Some(Proof::new(ChangeVerdict::UnknownUntilApply, severity, title, suspect))
    }

    fn likely_back(&self) -> Option<Proof> {
        let Self { context, change, .. } = self;
        let (title, suspect) = match &change.join {
            _ if !change.attribute.is_removal() => return None,
            _ if context.plan.resource.action == Action::Create => (
                "Azure is likely to fill in a default, which every later plan would take out",
                unjoined(change, Cause::ServerDefault),
            ),
            Some(join) if join.is_named() => {
                context
                    .cx
                    .profile
                    .is_default(&join.path, context.held_at(&join.path)?)
                    .filter(|is| *is)?;
                (
                    "the plan takes out a default that Azure is likely to put back",
                    context.suspect_at(change, &join.path, Cause::ServerDefault, None),
                )
            }
            _ => return None,
        };
        let suspect = suspect
            .because("default", "it is the documented default, and no apply has tried this yet");
        Some(Proof::new(ChangeVerdict::LikelyBack, Severity::Warning, title, suspect))
    }
}

/// The same change has come back on `other`, a resource of the same type, for this cause.
pub(super) fn as_elsewhere(change: &PlanChange, other: &str, cause: Cause) -> Proof {
    let suspect = unjoined(change, cause).because("elsewhere", format!("it came back on {other}"));
    let title = "the plan takes out a value that Azure is likely to put back";
    Proof::new(ChangeVerdict::LikelyBack, Severity::Warning, title, suspect)
}

/// A client writes only for a change, so a write that did nothing has left one unapplied. It may be
/// this one, or one that the user has fixed since.
fn after_idle_write(
    context: &PlanContext,
    change: &PlanChange,
    history: &ChangeHistory,
) -> Option<Proof> {
    let PlanContext { plan, cx, .. } = context;
    let (mount, write) = context.last_body().filter(|(_, it)| it.is_idle)?;
    let writer = Some(Arc::clone(&write.writer));
    let method = Some(write.method);
    let watched = Watched { writer, method, ..Watched::on(mount.clone()) };
    let is_accompanied = cx.companions.accompanied(&watched, &VecDeque::from([write.at.time])) > 0;
    let case =
        rank::Case { mount, ..cx.case(&write.writer, write.sent.as_ref()?, write.left.doc()?) };
    let is_accounted_for =
        change.join.is_some() && rank::suspects(&case).first().is_some_and(|it| it.likely);
    // A secret may come from anywhere, and no read shows whether it was stored.
    if is_accompanied
        || is_accounted_for
        || change.attribute.secret
        || change.is_incidental
        || change.is_whole()
        || plan.started.is_none()
        || plan.last_failure > write.at.seq
        || history.absent_from >= Some(write.at.seq)
    {
        return None;
    }
    let suspect = Suspect { likely: false, ..context.suspect(change, Cause::NeverSent) };
    let title = "the last apply changed nothing, and did not send this change";
    let proof = Proof::new(ChangeVerdict::LikelyBack, Severity::Warning, title, suspect);
    Some(Proof { note: Some(TO_SETTLE), ..proof.tried_by(Some(&write.at)) })
}
