//! Judges a planned change that no write is seen to ask for, by when the client wrote at all. The
//! user may have edited the configuration since, so each of these needs a reason to think not.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Past;
use super::proof::{CONTESTED, Inquiry, Proof, sent_at, value_at};
use crate::analysis::difference;
use crate::analysis::finding::{Cause, Severity, Suspect};
use crate::analysis::rank;
use crate::analysis::rules::Focus;
use crate::analysis::timeline::{LastWrite, Moment, Mount};
use crate::json::{Doc, Path, Step};
use crate::plan::join::{Join, Likeness, likeness};
use crate::record::{Action, is_unset};

const OUT_OF_SCOPE: &str = "the apply's bodies are outside the scope of the recording, so armtap \
    cannot tell why; an apply and a plan with --scope all would show it";
const NO_BODY: &str = "the log lacks the body of that write, so armtap cannot tell why; an apply \
    under `armtap run --scope all` would show it";
const UNLESS_NEW: &str = ". If an input has changed since that apply, the change may just be new";
const TO_SETTLE: &str = "armtap cannot tell whether this change is new, or one that the provider \
    does not send; one more apply and `armtap plan` settle it";

/// With `is_explained`, another change of the plan accounts for the last apply.
pub(super) fn judge(
    inquiry: &Inquiry,
    join: &Join,
    past: Past,
    is_explained: bool,
) -> Option<Proof> {
    let (intent, last) = (inquiry.intent, inquiry.writes.iter().max_by_key(|(_, it)| it.at.seq));
    let write =
        last.map(|(_, it)| &it.at).into_iter().chain(&intent.unread).max_by_key(|it| it.seq)?;
    if inquiry.cx.timeline.last_refusal() > past.since.min(write.seq)
        || past.absent_from >= Some(write.seq)
    {
        return None;
    }
    let proof = Proof::came_back(join, write);
    // It was planned, then applied, and is planned again.
    let is_repeated = past.since < write.seq;
    let is_edited = past.edited.map(|edited| edited > write.time);
    // A secret may come from anywhere, and no read shows whether it was stored.
    if !is_repeated && (join.attribute.secret || intent.started.is_none()) {
        return None;
    }
    let (mount, last) = match last.filter(|(_, it)| it.at.seq == write.seq) {
        Some((mount, last)) if last.sent.is_some() => (*mount, *last),
        bodiless => {
            let why = if bodiless.is_some() { NO_BODY } else { OUT_OF_SCOPE };
            let doubt = if is_repeated { "" } else { UNLESS_NEW };
            let proof = proof.noting([why, doubt].concat());
            return (is_repeated || is_edited != Some(true)).then_some(proof);
        }
    };
    let proof = with_cause(proof, inquiry, join, write);
    if is_repeated {
        return Some(proof);
    }
    // A client writes only for a change, so a write that did nothing left one unapplied.
    if is_explained || !last.is_idle || has_company(inquiry, mount, last) {
        return None;
    }
    let rival = rival(inquiry, join, mount, last);
    match (is_edited, rival) {
        (_, Some(Rival::SameField)) if !is_unset(&join.attribute.after) => None,
        (Some(true), Some(_)) => None,
        (Some(false) | None, None) | (Some(false), Some(Rival::AnotherField)) => Some(proof),
        _ => Some(Proof {
            severity: Severity::Warning,
            title: "the last apply changed nothing, and did not send this change".into(),
            suspect: proof.suspect.map(|it| Suspect { likely: false, ..it }),
            note: Some(TO_SETTLE.into()),
            ..proof
        }),
    }
}

fn with_cause(proof: Proof, inquiry: &Inquiry, join: &Join, write: &Moment) -> Proof {
    let Some(path) = &join.path else {
        return proof.noting(format!(
            "no field of the traffic is known to stand for {}, so armtap cannot tell why; \
             `armtap show {}` has what was sent",
            join.attribute.name(inquiry.intent.resource.object.is_some()),
            write.seq
        ));
    };
    let around = inquiry.writes.iter().find(|(mount, _)| mount.scope.covers(path));
    let sent = around.and_then(|(mount, it)| sent_at(path, mount, it));
    // Where the provider translates values, only one that it sent as it had read it is known.
    let is_unasked = sent.is_none() || sent == inquiry.held_at(path);
    let is_read = likeness(&join.attribute.before, inquiry.held_at(path), join.is_inverted);
    let suspect = inquiry.suspect(join, path, Cause::NeverSent, sent);
    let suspect =
        suspect.because("unsent", format!("the apply that made #{} did not ask for it", write.seq));
    match is_unasked && is_read > Likeness::Unlike {
        true => proof.blaming(suspect),
        false => proof
            .blaming(Suspect {
                likely: false,
                cause: Cause::Rewritten,
                reasons: Vec::new(),
                ..suspect
            })
            .noting(
                "the provider translates this value, so armtap cannot tell whether it sent \
                 what you ask for",
            ),
    }
}

fn has_company(inquiry: &Inquiry, mount: &Mount, write: &LastWrite) -> bool {
    let (writer, method) = (Some(Arc::clone(&write.writer)), Some(write.method));
    let focus = Focus { writer, method, ..Focus::on(mount.clone()) };
    inquiry.cx.company.accompanied(&focus, &VecDeque::from([write.at.time])) > 0
}

/// Something else that an idle write may have been for, and that the user may have fixed since.
enum Rival {
    SameField,
    AnotherField,
}

fn rival(inquiry: &Inquiry, join: &Join, mount: &Mount, write: &LastWrite) -> Option<Rival> {
    let (cx, sent, held) = (inquiry.cx, &write.sent, write.left.doc()?);
    let differs = |path: &Path| {
        let [sent, held] =
            [sent.as_ref(), Some(held)].map(|it| value_at(path, mount, it.map(Doc::node)));
        mount.scope.covers(path) && !difference::between(cx.profile, path, sent, held).is_empty()
    };
    if join.path.as_ref().is_some_and(differs) {
        return Some(Rival::SameField);
    }
    let suspects =
        rank::suspects(&rank::Case { mount, ..cx.case(&write.writer, sent.as_ref()?, held) });
    suspects.first().filter(|first| first.likely).map(|_| Rival::AnotherField)
}

/// The plan takes out a member that another of its resources has written, out of scope.
pub(super) fn contested(inquiry: &Inquiry, join: &Join) -> Option<Proof> {
    let (intent, attribute) = (inquiry.intent, &join.attribute);
    let Some(Step::Member(keys)) = attribute.path.0.last().filter(|_| attribute.after.is_null())
    else {
        return None;
    };
    let other = intent.neighbours.iter().find(|it| {
        let is_member = intent.mount.target.contains(&it.id) && it.id.name() == keys[0].1;
        is_member && it.action != Action::Delete
    })?;
    let proof = Proof { title: CONTESTED.into(), ..Proof::came_back(join, other.unread.as_ref()?) };
    Some(proof.noting(format!(
        "{} has applied the member that this plan takes out, so define it in one place. Its body is \
         outside the scope of the recording; --scope all would show it",
        other.address
    )))
}

/// The plan creates again a child that was in its state, and its parent's write was out of scope.
pub(super) fn vanished(inquiry: &Inquiry) -> Option<Proof> {
    let parent = inquiry.intent.mount.target.parent()?;
    let parent = inquiry.intent.neighbours.iter().find(|it| it.id == parent)?;
    let proof = Proof {
        severity: Severity::Warning,
        title: format!(
            "this is gone since {} was applied, and the plan creates it again",
            parent.address
        ),
        write: Some(parent.unread.clone()?),
        ..Proof::default()
    };
    Some(proof.noting(OUT_OF_SCOPE))
}
