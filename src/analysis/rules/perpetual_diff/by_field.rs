//! Looks at a planned change by its field on the wire: whether a write asked for it, and what Azure
//! made of that. A change that no write asked for may just be a new one.

use super::context::{ChangeHistory, PlanContext, sent_at, value_at};
use crate::analysis::compare::difference::{self, Difference, Shape};
use crate::analysis::compare::planned::on_the_wire;
use crate::analysis::compare::{Likeness, Wanted};
use crate::analysis::fields::LastChange;
use crate::analysis::finding::{Cause, Suspect};
use crate::analysis::join::Join;
use crate::analysis::rank;
use crate::analysis::timeline::{Effect, LastWrite, Method, Moment, Mount, Neighbour, PlanChange};
use crate::arm::ResourceId;
use crate::json::{Node, Step};
use crate::record::{Action, is_block, is_unset, is_zero};

const UNREAD_PLAN: &str = "the log lacks the plan's own reads, so armtap cannot tell whether the \
    provider reads it wrongly or somebody has changed it since; `armtap plan` records them";

/// What became of a write that asked for the change.
pub(super) enum WriteResult {
    /// Azure never held it.
    NotStored(Suspect),
    /// Azure holds it, and the client does not see that. The note says why that is in doubt.
    Misread(Suspect, Option<&'static str>),
    /// Azure held it, and holds something else now.
    Undone,
}

/// One write, as far as it bears on one change.
struct Attempt<'a> {
    context: &'a PlanContext<'a>,
    change: &'a PlanChange,
    join: &'a Join,
    mount: &'a Mount,
    write: &'a LastWrite,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
}

/// The last write that asked for the change, if that was the client's last word on its field.
pub(super) fn attempt<'a>(
    context: &'a PlanContext,
    change: &'a PlanChange,
    history: &ChangeHistory,
) -> Option<(&'a Moment, WriteResult)> {
    let join = change.join.as_ref().filter(|_| context.held.seen().is_some())?;
    let held = context.held_at(&join.path);
    let moved = context.cx.fields.last_change(&join.path);
    let mut latest = 0;
    for &(mount, write) in context.writes.iter().filter(|(mount, _)| mount.base.covers(&join.path))
    {
        // The client may have had its last word on the field at another URL, such as a pool's.
        let is_own = |it: &LastChange| {
            it.at.seq > write.at.seq
                && it.at.writer == write.at.writer
                && other_address(context, it).is_none()
        };
        let is_outdated = latest > write.at.seq || moved.is_some_and(is_own);
        latest = latest.max(if write.method == Method::Put { write.at.seq } else { 0 });
        let sent = sent_at(&join.path, mount, write);
        let attempt = Attempt { context, change, join, mount, write, sent, held };
        if is_outdated || change.attribute.unknown || !attempt.asks() {
            continue;
        }
        let result = match () {
            () if attempt.was_stored() && !attempt.is_as_asked(held) => Some(WriteResult::Undone),
            // A plan since that write did not have the change, so the configuration is new.
            () if history.absent_from >= Some(write.at.seq) => None,
            () if attempt.is_as_asked(held) => attempt.misread(),
            () => Some(WriteResult::NotStored(attempt.not_stored())),
        };
        if let Some(result) = result {
            return Some((&write.at, result));
        }
    }
    None
}

impl Attempt<'_> {
    fn wanted(&self, node: Option<Node>) -> Likeness {
        on_the_wire(&self.change.attribute.after, node, self.join.is_inverted)
    }

    fn is_entry(&self) -> bool {
        let path = &self.join.path;
        matches!(self.change.attribute.path.0[..], [.., Step::Key(_), Step::Key(_)])
            && (self.context.cx.profile.is_map_entry(path) || rank::is_label(path))
    }

    /// Whether the write has the object that the field stands in.
    fn has_parent(&self) -> bool {
        sent_at(&self.join.path.parent(), self.mount, self.write).is_some()
    }

    fn has_changed_it(&self) -> bool {
        self.write.changed.iter().any(|changed| changed.overlaps(&self.join.path))
    }

    /// Whether the write asked for what the plan wants, rather than for what the client has read.
    fn asks(&self) -> bool {
        let (attribute, Some(request)) = (&self.change.attribute, self.write.request(self.mount))
        else {
            return false;
        };
        let [wanted, as_read] = [&attribute.after, &attribute.before].map(|value| {
            request.asks_for(&self.join.path, Wanted::Planned(value, self.join.is_inverted))
        });
        let speaks = match self.sent {
            // Lookups ignore letter case, and the keys of a map do not.
            Some(sent) => !self.is_entry() || Some(sent.key()) == attribute.keys().next_back(),
            // A `false` that is not sent may have been unset then, and left to Azure.
            None => is_unset(&attribute.after),
        };
        let is_acted_on = || {
            !self.is_as_asked(self.held)
                || self.has_changed_it()
                || self.write.is_idle
                || self.context.plan.resource.applied.is_some()
        };
        speaks && wanted.is_same() && (wanted > as_read || wanted == as_read && is_acted_on())
    }

    /// Whether a value is as close to what the plan wants as what was sent.
    fn is_as_asked(&self, stored: Option<Node>) -> bool {
        let is_respelt = self.sent.zip(stored).is_some_and(|(a, b)| a.key() != b.key());
        self.wanted(stored) >= self.wanted(self.sent).max(Likeness::Reworded)
            && !(self.is_entry() && is_respelt)
    }

    fn was_stored(&self) -> bool {
        let left = self.write.left.settled();
        left.is_some() && self.is_as_asked(value_at(&self.join.path, self.mount, left))
    }

    fn suspect(&self, cause: Cause) -> Suspect {
        self.context.suspect_at(self.change, &self.join.path, cause, self.sent)
    }

    fn misread(&self) -> Option<WriteResult> {
        let plan = self.context.plan;
        let is_its_doing = self.has_changed_it()
            || self.write.is_idle
            || self.write.effect == Effect::Created
            || plan.resource.applied.is_some();
        // A plan with no time may be the one from before the apply.
        let started = plan.started.filter(|_| is_its_doing && self.join.is_named())?;
        let text = format!(
            "Azure holds what #{} sent, and the plan reads something else",
            self.write.at.seq
        );
        let suspect = self.suspect(Cause::ReadBackWrongly).because("still-held", text);
        Some(match self.context.cx.timeline.last_time >= started {
            true => WriteResult::Misread(suspect, None),
            false => WriteResult::Misread(Suspect { likely: false, ..suspect }, Some(UNREAD_PLAN)),
        })
    }

    fn not_stored(&self) -> Suspect {
        let Self { context, change, join, write, .. } = self;
        let cx = context.cx;
        let seq = write.at.seq;
        let was_sent = format!("#{seq} sent it, and Azure holds something else");
        let all = difference::between(cx.profile, &join.path, self.sent, self.held);
        let first = all.iter().min_by_key(|it| (it.path.0.len(), it.shape == Shape::NotSent));
        let (Some(it), Some(sent), Some(held)) = (first, &write.sent, context.held.doc()) else {
            // Redaction hides how they differ.
            return self.suspect(Cause::Rewritten).because("sent", was_sent);
        };
        let case = rank::Case { mount: self.mount, ..cx.case(&write.writer, sent, held) };
        let cause = rank::cause(&case, it);
        let whole = [&change.attribute.before, &change.attribute.after].into_iter().any(is_block);
        let suspect = |cause| match whole {
            true => self.suspect(cause),
            false => context.suspect_at(change, &it.path, cause, it.sent),
        };
        match self.cause_of_keeping(it, cause) {
            Some(Cause::KeptWhenOmitted) => suspect(Cause::KeptWhenOmitted).because(
                "withdrawn",
                format!("the plan takes it out, and #{seq} had left it out already"),
            ),
            Some(cause) => suspect(cause).because(
                "left-out",
                format!("#{seq} left it out, and Azure holds it all the same"),
            ),
            None => suspect(cause).because("sent", was_sent),
        }
    }

    /// Why Azure holds what the write left out, if it did leave it out. The plan adds to what the
    /// traffic shows: the user does not want the value.
    fn cause_of_keeping(&self, it: &Difference, cause: Cause) -> Option<Cause> {
        let is_tag =
            rank::is_label(&it.path) && (self.has_parent() || self.write.effect == Effect::Created);
        (it.shape == Shape::NotSent).then_some(match cause {
            _ if is_tag => Cause::AddedByAzure,
            Cause::NotSent if !self.has_changed_it() && !is_zero(&self.change.attribute.before) => {
                Cause::KeptWhenOmitted
            }
            other => other,
        })
    }
}

/// The other resource of the plan whose write made a change in Azure, if one did.
pub(super) fn other_address<'a>(
    context: &PlanContext<'a>,
    moved: &LastChange,
) -> Option<&'a Neighbour> {
    let plan = context.plan;
    let tool = &moved.at.writer.as_ref()?.tool;
    let own = &plan.mount.target;
    let target = moved.target.as_ref()?;
    // A vault's policies are written at one URL, and each has an id of its own under the vault.
    let under = || {
        let mut inside =
            plan.neighbours.iter().filter(|it| it.tool == *tool && own.contains(&it.id));
        let is_elsewhere =
            |id: &ResourceId| context.cx.timeline.targets().all(|mount| mount.target != *id);
        inside.find(|it| moved.is_indirect && own.contains(target) && is_elsewhere(&it.id))
    };
    plan.other_at(target, tool).or_else(under).filter(|it| it.action != Action::Delete)
}

/// The other resource of the plan whose last write set what this change undoes, and that write.
pub(super) fn contested<'a>(
    context: &PlanContext<'a>,
    change: &PlanChange,
) -> Option<(&'a Neighbour, &'a Moment)> {
    let own = &context.plan.mount;
    let path = match &change.join {
        Some(join) => &join.path,
        None => Some(&own.base).filter(|base| change.is_whole() && !base.is_root())?,
    };
    let moved = context.cx.fields.last_change(path)?;
    let (other, target) = other_address(context, moved).zip(moved.target.as_ref())?;
    // What a parent's write did not send, it did not ask for: Azure upgrades a pool with its cluster.
    let has_sent = |(mount, write): (&Mount, &LastWrite)| {
        mount.target == *target && sent_at(path, mount, write).is_some()
    };
    let is_its_wish = !target.contains(&own.target)
        || context.held_at(path).is_none()
        || context.cx.timeline.writes_by(&other.tool).into_iter().any(has_sent);
    is_its_wish.then_some((other, &moved.at))
}
