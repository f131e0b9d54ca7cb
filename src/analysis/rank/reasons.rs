//! The one ordered table of reasons. The first that holds for a difference gives it its standing,
//! and among differences of one standing, an earlier row comes first. Each needs a scenario in `tests.rs`.

use self::Standing::*;
use super::candidate::Candidate;
use crate::analysis::compare::changes::is_address;
use crate::analysis::compare::difference::Shape::*;
use crate::analysis::compare::is_time;
use crate::analysis::fields::FieldOrigin;
use crate::json::{Kind, Node, Step};
use crate::redact::has_marker;
use crate::words::WORDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// No client acts on it. It is not listed.
    Cleared,
    /// It has an innocent explanation, so it is no rival to any other.
    Explained,
    /// Clients are known to expect it.
    Expected,
    /// Every resource has these.
    Routine,
    /// Some clients act on it.
    Possible,
    /// Healthy traffic seldom has it.
    Unusual,
    /// Azure holds something other than what was asked for. No client lets that pass.
    Contradicted,
    /// The log's history, or the client's known habit, points at this field.
    Traced,
}

impl Standing {
    /// Whether a difference that stands here is set apart from the best of the rest.
    pub fn is_clear_of(self, rival: Self) -> bool {
        match self {
            Traced => rival < Traced,
            // Two that healthy traffic seldom has may each be the cause.
            Contradicted | Unusual => rival < Unusual,
            Possible => rival < Possible,
            // It has to be the only difference.
            Routine => rival < Expected,
            Expected | Explained | Cleared => false,
        }
    }
}

#[derive(Clone)]
pub(super) struct RankReason {
    pub name: &'static str,
    pub standing: Standing,
    /// Whether armtap may be sure for this reason, when no other fault stands as high.
    pub can_decide: bool,
    /// `{write}` and `{writer}` are those of the field's origin.
    pub text: &'static str,
    pub holds: fn(&Candidate) -> bool,
}

const fn hint(
    name: &'static str,
    standing: Standing,
    text: &'static str,
    holds: fn(&Candidate) -> bool,
) -> RankReason {
    RankReason { name, standing, can_decide: false, text, holds }
}

const fn proof(
    name: &'static str,
    standing: Standing,
    text: &'static str,
    holds: fn(&Candidate) -> bool,
) -> RankReason {
    RankReason { can_decide: true, ..hint(name, standing, text, holds) }
}

/// With more than this filled into an empty block, the client plainly expects Azure to fill it.
const FEW_VALUES: usize = 3;

pub(super) const TABLE: &[RankReason] = &[
    // What rules a difference out, or explains it, whatever else holds for it.
    hint("servers-own", Cleared, "only Azure sets it", |c| {
        // A member gets an id and a type, and system fields start with an underscore.
        let is_stamp = is_address(&c.it.path.parent(), &c.it.path)
            || c.it.path.last_key().is_some_and(|key| key.starts_with('_'));
        is_address(&c.case.mount.base, &c.it.path)
            || c.is(&[NotSent]) && is_stamp && !c.is_label()
            || is_read_only(c) && !sends_its_own(c)
    }),
    hint("zero", Cleared, "clients take absence for this value", |c| {
        c.is_filled()
            && c.it.held.is_some_and(Node::is_zero)
            && !c.case.profile.is_map_entry(&c.it.path)
    }),
    hint(
        "moved-since",
        Explained,
        "the client sent it as it had read it, and it has moved since",
        |c| c.is(&[Rewritten]) && c.it.sent == as_read(c),
    ),
    hint("write-only", Explained, "clients know that no read shows it as it was sent", |c| {
        c.it.sent.is_some() && c.is_write_only()
    }),
    hint("overlooked", Explained, "this client overlooks such a difference in this field", |c| {
        c.setting.is_some_and(|it| c.is(&[Reordered]) && it.set || c.is(&[Respelt]) && it.any_case)
    }),
    hint(
        "location",
        Explained,
        "ARM respells or drops a location on many types, and clients expect that",
        |c| {
            let key = c.it.path.last_key().unwrap_or_default().to_ascii_lowercase();
            (key.ends_with("location") || key == "locationname") && c.is(&[Reworded])
                || key == "location" && c.is(&[Respelt, Dropped, NotSent])
        },
    ),
    hint(
        "separate-child",
        Explained,
        "it is a resource of its own, which its parent's write need not list",
        |c| c.is(&[NotSent, MemberAdded]) && c.case.profile.is_flattened_child(&c.it.path),
    ),
    hint("default-dropped", Explained, "it is the default, which Azure does not show", |c| {
        c.is(&[Dropped]) && c.is_default(c.it.sent) == Some(true)
    }),
    proof(
        "read-only-sent",
        Possible,
        "it is read-only, yet the client sends a value of its own, and so compares it",
        is_read_only,
    ),
    // History, and the client's habits.
    proof(
        "forces-replacement",
        Traced,
        "this client replaces the resource if it reads a value here that it was not given",
        |c| {
            c.setting
                .zip(c.case.replaced_by)
                .is_some_and(|(it, release)| it.is_replaced_by(release))
                && !c.is(&[ZeroDropped])
        },
    ),
    hint(
        "server-filled",
        Expected,
        "Azure fills it in on every such resource, and clients expect that",
        |c| {
            (c.it.sent.is_none_or(Node::is_zero) || c.is(&[MemberAdded]))
                && c.case.profile.is_server_filled(&c.it.path)
        },
    ),
    proof(
        "withdrawn",
        Traced,
        "this writer used to send that value, and took it out in {write}",
        |c| {
            matches!(c.origin, FieldOrigin::Withdrawn(_))
                && c.is_edited_before()
                && c.is_filled()
                && c.is_default(c.it.held) != Some(true)
        },
    ),
    proof(
        "edited",
        Traced,
        "this writer changed it in {write}, and Azure has not matched it since",
        |c| {
            c.is_edited_before()
                && (c.is(&[Dropped, Rewritten, MemberAdded, SentEmpty])
                    || c.is(&[NotSent]) && c.empty_block().is_some())
        },
    ),
    // The request says one thing, and Azure holds another.
    hint(
        "hidden",
        Possible,
        "both values are hidden as secrets, so they may differ only in form",
        |c| c.is(&[Rewritten]) && c.it.sent.is_some_and(|sent| has_marker(sent.text())),
    ),
    hint(
        "restamped",
        Possible,
        "both are times, and Azure often stamps its own over the client's",
        |c| c.is(&[Rewritten]) && c.it.sent.is_some_and(is_time) && c.it.held.is_some_and(is_time),
    ),
    proof(
        "member-off",
        Possible,
        "Azure adds a member to the list, though one that is switched off",
        |c| c.is(&[MemberAdded]) && adds_only_what_is_off(c),
    ),
    proof("rewritten", Contradicted, "Azure holds another value than the one that is sent", |c| {
        c.is(&[Rewritten])
    }),
    proof(
        "member-added",
        Contradicted,
        "the client sends this list, and Azure holds more in it",
        |c| c.is(&[MemberAdded]),
    ),
    proof(
        "not-stored",
        Contradicted,
        "Azure returns the block that it stands in, but not this value",
        |c| {
            c.is(&[Dropped])
                && (c.it.is_in_shared_block() || c.is_label() || c.it.path.last_key().is_none())
        },
    ),
    proof(
        "not-emptied",
        Contradicted,
        "the client sends an empty list, and Azure holds members",
        |c| c.is(&[SentEmpty]) && c.it.sent.is_some_and(|sent| sent.kind() == Kind::Array),
    ),
    // What healthy traffic seldom has, once what it often has is set aside.
    hint(
        "unset-as-empty",
        Expected,
        "this client sends an empty value for whatever is not set",
        |c| {
            c.is(&[ZeroDropped])
                && c.case.writer.client().sends_unset_as_empty
                && !is_dropped_block(c)
                && !c.is_label()
        },
    ),
    hint("often-differs", Routine, "healthy traffic often has the same difference", |c| {
        c.is(&[Respelt, ZeroDropped]) && c.case.profile.often_differs(&c.it.path)
    }),
    proof(
        "set-to-null",
        Unusual,
        "the body sets it to null, and this client compares whatever its body names",
        |c| c.is(&[NotSent]) && c.it.sent.is_some() && c.case.writer.client().arm_root().is_some(),
    ),
    proof(
        "empty-block-filled",
        Unusual,
        "the client sends this block empty, and so looks at what comes back in it",
        |c| {
            let filled = c.empty_block().and(c.it.block).and_then(|block| block.filled);
            c.is(&[NotSent]) && filled.is_some_and(|filled| filled <= FEW_VALUES)
        },
    ),
    proof(
        "key-respelt",
        Unusual,
        "the key comes back in another letter case, and clients compare keys exactly",
        |c| {
            c.is(&[KeyRespelt])
                && !c.it.path.last_key().is_some_and(|key| key.starts_with('/'))
                && (c.is_label() || !overlooks_form(c))
        },
    ),
    proof(
        "respelt-for-some",
        Possible,
        "the letter case differs, which this client overlooks in many fields but not in all",
        |c| c.is(&[Respelt]) && overlooks_form(c) && !c.is_label(),
    ),
    proof("respelt", Unusual, "the letter case differs, and clients compare text exactly", |c| {
        c.is(&[Respelt])
    }),
    hint(
        "maybe-a-set",
        Possible,
        "the order differs, but this client holds most such lists as sets",
        |c| {
            c.is(&[Reordered])
                && overlooks_form(c)
                && c.setting.is_none()
                && !c.it.sent.is_some_and(Node::holds_objects)
        },
    ),
    proof("reordered", Unusual, "the order differs, and clients compare a list by position", |c| {
        c.is(&[Reordered])
    }),
    proof(
        "empty-block-dropped",
        Unusual,
        "the client sends a block with nothing switched on, and reads back no block",
        |c| is_dropped_block(c) && c.it.sent.is_some_and(|sent| !sent.is_empty()),
    ),
    proof(
        "lone-empty-dropped",
        Unusual,
        "it is the one empty value in the request that does not come back",
        |c| {
            c.is(&[ZeroDropped])
                && c.it.sent.is_some_and(|sent| sent.is_empty() && sent.kind() != Kind::Object)
                && (c.empties_dropped == 1 || c.is_label())
        },
    ),
    proof(
        "label-added",
        Unusual,
        "clients own tags and labels as a whole, and this one is not in the request",
        |c| c.is(&[NotSent]) && c.is_label(),
    ),
    proof(
        "set-by-another",
        Unusual,
        "{writer} set it in {write}, and this writer does not send it",
        |c| c.is_filled() && is_changed_by_another(c),
    ),
    // What some clients act on.
    proof(
        "block-not-stored",
        Possible,
        "the whole block is sent and never returned, as one that is write-only would be",
        |c| c.is(&[Dropped]),
    ),
    hint(
        "same-meaning",
        Possible,
        "the two mean the same, which some clients see and others do not",
        |c| c.is(&[Reworded, KeyRespelt]),
    ),
    hint(
        "bare-block-dropped",
        Possible,
        "the client sends an empty block, and reads back no block",
        is_dropped_block,
    ),
    hint(
        "set-outside",
        Possible,
        "it changed outside the proxy, as {write} shows, and this writer does not send it",
        |c| c.is_filled() && matches!(&c.origin, FieldOrigin::SetBy(by) if by.writer.is_none()),
    ),
    hint("empty-text-filled", Possible, "the client sends it empty, and Azure fills it in", |c| {
        c.is(&[SentEmpty])
    }),
    // What every resource has. One of these decides only if nothing else differs at all.
    hint("default", Expected, "it is the documented default, which clients expect", |c| {
        c.is(&[NotSent]) && c.is_default(c.it.held) == Some(true)
    }),
    hint(
        "facts-unknown",
        Routine,
        "it is not sent, and on this type armtap cannot tell whether it is read-only",
        |c| c.is(&[NotSent]) && !c.case.profile.is_known(),
    ),
    proof(
        "not-sent-in-block",
        Routine,
        "it can be set, and the client sends the block that it stands in without it",
        |c| {
            let block = c.it.path.parent();
            c.is(&[NotSent])
                && !is_switch(c)
                && c.it.is_in_shared_block()
                && (block.0.len() > c.case.mount.base.0.len() + 1)
        },
    ),
    proof("not-sent", Routine, "it can be set, and the client does not send it", |c| {
        c.is(&[NotSent])
            && c.it.held.is_some_and(|held| !held.is_container() && !is_time(held))
            && !is_switch(c)
            && c.it.is_in_shared_block()
    }),
    proof(
        "switch-not-sent",
        Routine,
        "it is a switch that the client does not send, and that may just be at its default",
        |c| c.is(&[NotSent]) && is_switch(c) && c.it.is_in_shared_block(),
    ),
    hint(
        "not-sent-at-all",
        Routine,
        "the client sends nothing of this kind, so it may not look at it",
        |c| c.is(&[NotSent]),
    ),
    hint("empty-dropped", Routine, "Azure drops empty values all the time", |c| {
        c.is(&[ZeroDropped])
    }),
];

fn is_read_only(c: &Candidate) -> bool {
    c.case.profile.is_read_only(&c.it.path)
}

fn as_read<'a>(c: &Candidate<'a>) -> Option<Node<'a>> {
    c.it.path.below(&c.case.mount.base).find(c.case.read?)
}

/// Whether the request's value is the client's own, rather than one that it has read.
fn sends_its_own(c: &Candidate) -> bool {
    let is_filled_in = c.is(&[SentEmpty, MemberAdded, Rewritten]);
    is_filled_in && c.it.sent.is_some_and(|sent| Some(sent) != as_read(c) && !is_time(sent))
}

/// Whoever created the resource set all of its fields, which singles out none.
fn is_changed_by_another(c: &Candidate) -> bool {
    let creation = c.case.fields.creation(&c.it.path).map(|(.., at)| at.seq);
    matches!(&c.origin, FieldOrigin::SetBy(by) if by.writer.is_some() && Some(by.seq) != creation)
}

fn is_switch(c: &Candidate) -> bool {
    c.it.held.is_some_and(|held| WORDS.fields.switch_positions.has(held.text()))
}

fn overlooks_form(c: &Candidate) -> bool {
    c.case.writer.client().overlooks_form
}

fn is_dropped_block(c: &Candidate) -> bool {
    c.is(&[ZeroDropped])
        && c.it.sent.is_some_and(|sent| sent.kind() == Kind::Object)
        && !c.case.profile.is_map(&c.it.path)
        && !matches!(c.it.path.0.last(), Some(Step::Key(key)) if key == "properties")
}

fn adds_only_what_is_off(c: &Candidate) -> bool {
    let is_on = |member: &Node| member.get("enabled").is_none_or(|it| it.text() != "false");
    let on = |list: Option<Node>| list.into_iter().flat_map(Node::children).filter(is_on).count();
    match c.it.sent {
        None => c.it.held.is_some_and(|member| !is_on(&member)),
        sent => c.it.held.is_some_and(Node::holds_objects) && on(c.it.held) == on(sent),
    }
}
