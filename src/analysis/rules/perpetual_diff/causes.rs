//! Says why a change came back: from the plan where that is enough, and else from the traffic.

use serde_json::{Value, json};

use super::by_field::WriteResult;
use super::context::{ChangeHistory, PlanContext, Proof, unjoined};
use super::verdicts::ChangeFacts;
use crate::analysis::compare::planned::on_the_wire;
use crate::analysis::compare::{Likeness, likeness};
use crate::analysis::fields::{FieldOrigin, LastChange};
use crate::analysis::finding::{Cause, ChangeVerdict, Severity, Suspect};
use crate::analysis::rank;
use crate::analysis::timeline::PlanChange;
use crate::json::{Doc, Step};
use crate::record::{Action, Attribute, is_unset};

const NO_BODY: &str = "the log lacks the body of the write. `armtap apply` keeps it, unless --scope \
    leaves its type out";
const NO_FIELD: &str = "no field of the traffic is known to stand for this attribute";
const SENSITIVE: &str = "its value is sensitive, so armtap has only hashes to compare";
const TRANSLATED: &str = "the provider translates this value, so the traffic does not show whether it sent what you ask for";

pub(super) fn came_back(case: &ChangeFacts) -> Proof {
    let plan = case.context.plan;
    let earlier = case.history.came_back();
    let (mut suspect, mut note, mut undoing) = why(case);
    // A second apply may send other bodies, which show less than the first one's did.
    if let Some(earlier) = earlier
        && let Some(proved) = earlier.suspects.first().filter(|it| it.likely)
        && !(suspect.likely && suspect.cause.keeps_moving() && case.attempt.is_some())
        && (suspect.cause != proved.cause || !suspect.likely)
        && !(proved.cause.is_providers() && suspect.likely)
    {
        let planned = suspect.planned.take();
        suspect = Suspect { planned, ..proved.clone() };
        note = earlier.note;
        undoing = None;
    }
    let title = match plan.resource.action {
        _ if suspect.cause == Cause::AnotherAddress => {
            "two resources of this configuration undo each other's changes"
        }
        _ if let Some(earlier) = earlier.filter(|_| plan.resource.applied.is_none()) => {
            earlier.title
        }
        _ if plan.follows_apply() && plan.resource.applied.is_none() => {
            "the apply did not touch this, and the plan after it does"
        }
        Action::Replace => "every apply destroys this and creates it again",
        Action::Create => "this was applied, and the plan creates it again",
        Action::Delete => "the plan still destroys this, after the apply",
        _ => "this change was applied, and the plan still has it",
    };
    let other = case.other.map(|(other, _)| other.to_owned());
    let proof = Proof {
        tally: earlier.map(|it| it.tally.clone()).unwrap_or_default(),
        other: other.or(earlier.and_then(|it| it.other.clone())),
        note,
        ..Proof::new(ChangeVerdict::CameBack, Severity::Error, title, suspect)
    };
    let write = case.attempt.as_ref().map(|(write, _)| *write).or(plan.last_write.as_ref());
    let undoing = undoing.map(|it| &it.at).or(case.other.and_then(|(_, write)| write));
    proof.tried_by(write).undone_by(undoing)
}

/// The first cause that applies, with what keeps armtap from saying more, and what undid the change.
fn why<'a>(case: &ChangeFacts<'a>) -> (Suspect, Option<&'static str>, Option<&'a LastChange>) {
    let ChangeFacts { context, change, .. } = case;
    let resource = &context.plan.resource;
    let attribute = &change.attribute;
    let (suspect, note) = match &case.attempt {
        _ if attribute.unknown => (from_origins(change, Cause::UnknownUntilApply), None),
        _ if attribute.unstable => (from_origins(change, Cause::Unstable), None),
        _ if let Some(suspect) = gone_with_its_parent(context, change) => (suspect, None),
        _ if let Some(suspect) = twice(case) => (suspect, None),
        _ if case.is_from_outside() => {
            let (suspect, moved) = outside(case);
            return (
                suspect.because("recurs", "that happened before the apply had ended"),
                None,
                moved,
            );
        }
        _ if change.is_whole() && resource.reason.is_some() => {
            (context.suspect(change, Cause::Triggered), None)
        }
        Some((_, WriteResult::NotStored(suspect))) => (suspect.clone(), None),
        Some((_, WriteResult::Misread(suspect, doubt))) => (suspect.clone(), *doubt),
        _ if let Some(suspect) = added_to_a_sensitive_map(context, change) => (suspect, None),
        _ if let Some(suspect) = never_asked_for(context, change) => (suspect, None),
        _ if let Some(suspect) = never_sent(context, change) => (suspect, None),
        _ if let Some(suspect) = by_the_plan(context, change) => (suspect, None),
        _ => {
            let doubt = match &change.join {
                _ if change.is_whole() => None,
                _ if context.last_body().is_none() && context.plan.last_write.is_some() => {
                    Some(NO_BODY)
                }
                _ if attribute.secret => Some(SENSITIVE),
                Some(_) => Some(TRANSLATED),
                None => Some(NO_FIELD),
            };
            (Suspect { likely: false, ..context.suspect(change, Cause::Unexplained) }, doubt)
        }
    };
    (suspect, note, None)
}

/// For a value that the configuration computes.
pub(super) fn from_origins(change: &PlanChange, cause: Cause) -> Suspect {
    let suspect = unjoined(change, cause);
    let suspect = match &change.join {
        Some(join) => Suspect { path: join.path.to_string(), ..suspect }
            .because("joined", join.reason.describe()),
        None => suspect,
    };
    let origins = &change.attribute.origins;
    let mut text = String::new();
    for origin in origins {
        text += match () {
            () if text.is_empty() => "it comes from ",
            () if origin.is_call() => ", which calls ",
            () => ", which waits for ",
        };
        text += &origin.name;
        text.extend(origin.place.iter().map(|place| format!(" ({place})")));
        text += match origin.action {
            Some(Action::Create) => ", and the plan creates that",
            Some(Action::Replace) => ", and the plan replaces that",
            Some(_) => ", and the plan changes that",
            None => "",
        };
    }
    match origins.first() {
        None => suspect,
        Some(_) if origins.iter().any(|it| it.is_call()) => suspect.because("call", text),
        Some(first) if first.action.is_none() => suspect.because("data-source", text),
        Some(_) => suspect.because("resource", text),
    }
}

pub(super) fn twice(case: &ChangeFacts) -> Option<Suspect> {
    let (other, write) = case.other?;
    let own = &case.context.plan.resource.address;
    let text = match write {
        Some(write) if case.change.is_whole() => format!("{other} removed it in #{}", write.seq),
        Some(write) => format!("{other} set it in #{}", write.seq),
        None => format!("{other} defines it"),
    };
    let suspect = case.context.suspect(case.change, Cause::AnotherAddress);
    let text = format!("{text}, and the plan for {own} undoes that");
    Some(Suspect { sent: None, ..suspect }.because("two-addresses", text))
}

/// Terraform does not know that a child which names its parent goes with it.
fn gone_with_its_parent(context: &PlanContext, change: &PlanChange) -> Option<Suspect> {
    let plan = Some(context.plan).filter(|it| it.resource.vanished && change.is_whole())?;
    let mut neighbours = plan.neighbours.iter();
    let parent = neighbours.find(|it| {
        it.applied == Some(Action::Replace)
            && it.id != plan.mount.target
            && it.id.contains(&plan.mount.target)
    })?;
    let text = format!("the apply replaced {}, which took this with it", parent.address);
    Some(context.suspect(change, Cause::GoneWithParent).because("parent-replaced", text))
}

/// The plan has one hash for all of such a map, and only the traffic has its entries.
fn added_to_a_sensitive_map(context: &PlanContext, change: &PlanChange) -> Option<Suspect> {
    let path = &change.join.as_ref().filter(|_| change.attribute.secret)?.path;
    let sent = context.sent_at(path)?;
    let held = context.held_at(path)?;
    let added = held.children().find(|entry| sent.get(entry.key()).is_none())?;
    let key = Step::key(added.key());
    let mut entry = change.clone();
    entry.attribute.path = change.attribute.path.child(key.clone());
    entry.attribute.after = Value::Null;
    let path = Some(path.child(key)).filter(rank::is_label)?;
    let suspect = context.suspect_at(&entry, &path, Cause::AddedByAzure, None);
    Some(suspect.because("left-out", "the write left it out, and Azure holds it all the same"))
}

/// Who changed it, as far as the log shows.
pub(super) fn outside<'a>(case: &ChangeFacts<'a>) -> (Suspect, Option<&'a LastChange>) {
    let ChangeFacts { context, change, .. } = *case;
    let own = &context.plan.mount.base;
    let path = change.join.as_ref().map(|it| &it.path).or(change.is_whole().then_some(own));
    let asked = case.attempt.as_ref().map(|(write, _)| write.seq);
    let moved = path.filter(|it| !it.is_root()).and_then(|it| context.cx.fields.last_change(it));
    // With no write that asked for the plan's value, the client's own last write may be the move.
    let is_anothers = |it: &&LastChange| match &it.at.writer {
        Some(writer) if asked.is_none() => {
            writer.tool != context.plan.resource.tool
                || context.writes.iter().any(|(_, it)| it.writer != *writer)
        }
        _ => Some(it.at.seq) > asked,
    };
    let moved = moved.filter(is_anothers);
    let (cause, text) = match moved.map(|it| (it.at.seq, &it.at.writer)) {
        Some((seq, Some(writer))) => {
            let other = writer.name_among(context.writes.iter().map(|(_, own)| &*own.writer));
            (Cause::AnotherWriter, format!("{other} changed it in #{seq}"))
        }
        Some((seq, None)) => (Cause::OutsideChange, format!("#{seq} shows that it was changed")),
        None => (Cause::OutsideChange, "Azure no longer holds what was last applied".to_owned()),
    };
    let text = match asked.filter(|_| moved.is_some()) {
        Some(seq) => format!("Azure held what #{seq} sent, and then {text}"),
        None => text,
    };
    let name = if change.is_whole() { "removed-later" } else { "changed-later" };
    (context.suspect(change, cause).because(name, text), moved)
}

/// The provider sends back what it reads, so only the creation shows that the value is Azure's.
pub(super) fn never_asked_for(context: &PlanContext, change: &PlanChange) -> Option<Suspect> {
    let path = &change.join.as_ref().filter(|_| change.attribute.is_removal())?.path;
    let (_, write) = context.last_body()?;
    let origin = context.cx.fields.origin(&write.writer, path, context.held_at(path));
    let (_, _, creation) =
        context.cx.fields.creation(path).filter(|_| matches!(origin, FieldOrigin::Azure))?;
    let cause = if rank::is_label(path) { Cause::AddedByAzure } else { Cause::ServerDefault };
    let text = format!("#{} created it without this, and Azure filled it in", creation.seq);
    Some(context.suspect(change, cause).because("left-out", text))
}

fn never_sent(context: &PlanContext, change: &PlanChange) -> Option<Suspect> {
    let join = change.join.as_ref()?;
    let attribute = &change.attribute;
    let sent = context.sent_at(&join.path);
    let held = context.held_at(&join.path);
    let is_seen = context.last_body().is_some() || context.plan.last_write.is_none();
    // Where the provider translates values, only one that it sent as it had read it is known.
    let is_unasked = (sent.is_none() || sent == held)
        && on_the_wire(&attribute.before, held, join.is_inverted).is_same()
        && on_the_wire(&attribute.after, held, join.is_inverted) == Likeness::Unlike;
    let suspect = context.suspect(change, Cause::NeverSent);
    let suspect = match attribute.is_removal() {
        true => suspect.because("resent", "the plan takes it out, and no write asked for that"),
        false => suspect.because("unsent", "no write of the apply asked for it"),
    };
    (is_seen && is_unasked && context.held.seen().is_some()).then_some(suspect)
}

/// What the two values show by themselves.
fn by_the_plan(context: &PlanContext, change: &PlanChange) -> Option<Suspect> {
    let Attribute { before, after, .. } = &change.attribute;
    let both = Doc::from_value(after).zip(Doc::from_value(before)).filter(|_| !is_unset(after));
    let alike = both.map(|(after, before)| likeness(after.node(), before.node()));
    let (cause, text) = match () {
        () if change.attribute.is_removal() && change.attribute.keys().next() == Some("tags") => (
            Cause::AddedByAzure,
            "the configuration leaves it out, and it was there after the apply",
        ),
        () if change.attribute.is_removal() => {
            (Cause::NotSent, "the configuration leaves it out, and it was there after the apply")
        }
        () if alike == Some(Likeness::Respelt) => {
            (Cause::LetterCase, "the two differ only in spelling")
        }
        () if alike == Some(Likeness::Reworded) => (Cause::AnotherForm, "the two mean the same"),
        () if alike == Some(Likeness::Reordered) => (Cause::Order, "the two have the same members"),
        () => return None,
    };
    let suspect = context.suspect(change, cause).because("by-the-plan", text);
    Some(suspect).filter(|_| !change.is_whole())
}

/// Keys that differ only in case are one key: the plan takes Azure's out, and puts the user's in.
pub(super) fn join_respelt_keys(context: &PlanContext, histories: &mut [ChangeHistory]) {
    let changes = &context.plan.changes;
    for (at, azures) in changes.iter().enumerate().filter(|(_, it)| it.attribute.is_removal()) {
        let is_users = |it: &PlanChange| {
            it.attribute.path.matches(&azures.attribute.path) && it.attribute.before.is_null()
        };
        let Some(users) = changes.iter().position(is_users) else { continue };
        let Some(proof) = histories[users]
            .came_back()
            .filter(|_| !histories[users].cause().is_some_and(Cause::keeps_moving))
        else {
            continue;
        };
        let entry = |change: &PlanChange, value: &Value| {
            change.attribute.path.last_key().map(|key| json!({key: value}))
        };
        let suspect = Suspect {
            sent: entry(&changes[users], &changes[users].attribute.after),
            held: entry(azures, &azures.attribute.before),
            ..context.suspect(azures, Cause::LetterCase)
        };
        let suspect = suspect.because("key-respelt", "the key comes back in another letter case");
        let proof = Proof { suspects: vec![suspect], note: None, ..proof.clone() };
        histories[at].proof = Some(proof.clone());
        histories[users].proof = Some(proof);
    }
}
