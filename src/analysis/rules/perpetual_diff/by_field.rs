//! Judges a planned change by its field on the wire: whether a write asked for it, and what Azure
//! made of that. A change that no write asked for may just be a new one.

use super::Past;
use super::proof::{CONTESTED, Inquiry, Proof, sent_at, value_at};
use crate::analysis::difference::{self, Difference, Shape};
use crate::analysis::fields::Move;
use crate::analysis::finding::{Cause, Severity, Suspect};
use crate::analysis::rank;
use crate::analysis::timeline::{Effect, LastWrite, Method, Mount};
use crate::arm::ResourceId;
use crate::json::{Node, Path, Step};
use crate::plan::join::{Join, Likeness, likeness};
use crate::record::{Action, is_block, is_unset, is_zero};

/// One write, as far as it bears on one change.
struct Attempt<'a> {
    inquiry: &'a Inquiry<'a>,
    join: &'a Join,
    path: &'a Path,
    mount: &'a Mount,
    write: &'a LastWrite,
    sent: Option<Node<'a>>,
    held: Option<Node<'a>>,
}

pub(super) fn judge(inquiry: &Inquiry, join: &Join, past: Past) -> Option<Proof> {
    let path = join.path.as_ref().filter(|_| inquiry.held.seen().is_some())?;
    let (held, moved) = (inquiry.held_at(path), inquiry.cx.fields.last_move(path));
    if let Some(proof) = moved.and_then(|moved| contested(inquiry, Some(join), path, moved)) {
        return Some(proof);
    }
    let writes = inquiry.writes.iter().filter(|(mount, _)| mount.scope.covers(path));
    let mut latest = 0;
    writes.into_iter().find_map(|&(mount, write)| {
        // The client may have had its last word on the field at another URL, such as a pool's.
        let is_own = |it: &Move| it.at.seq > write.at.seq && it.at.writer == write.at.writer;
        let is_outdated = latest > write.at.seq || moved.is_some_and(is_own);
        latest = latest.max(if write.method == Method::Put { write.at.seq } else { 0 });
        let sent = value_at(path, mount, Some(write.sent.as_ref()?.node()));
        let attempt = Attempt { inquiry, join, path, mount, write, sent, held };
        let later = moved.filter(|moved| moved.at.seq > write.at.seq && attempt.was_stored());
        match later {
            _ if is_outdated || !attempt.asks() => None,
            Some(later) => Some(attempt.undone(later)),
            // A plan since that write did not have the change, so the configuration is new.
            None if past.absent_from >= Some(write.at.seq) => None,
            None if attempt.is_held() => attempt.misread(),
            None => attempt.not_stored(),
        }
    })
}

impl Attempt<'_> {
    fn wanted(&self, node: Option<Node>) -> Likeness {
        likeness(&self.join.attribute.after, node, self.join.is_inverted)
    }

    fn is_entry(&self) -> bool {
        matches!(self.join.attribute.path.0[..], [.., Step::Key(_), Step::Key(_)])
            && (self.inquiry.cx.profile.is_map_entry(self.path) || rank::is_label(self.path))
    }

    /// Whether the write has the object that the field stands in.
    fn has_parent(&self) -> bool {
        sent_at(&self.path.parent(), self.mount, self.write).is_some()
    }

    /// Whether the write has each member that the field lies in. One that it lacks is left alone.
    fn has_members(&self) -> bool {
        // In a map that is stored as a list, the member is the entry itself.
        let is_listed = self.path.last_key() == Some("value");
        let field = if is_listed { self.path.parent() } else { self.path.clone() };
        let inside = field.parent().0.iter().rposition(|step| step.as_key().is_none());
        inside.is_none_or(|at| sent_at(&self.path.head(at + 1), self.mount, self.write).is_some())
    }

    fn has_changed_it(&self) -> bool {
        self.write.changed.iter().any(|changed| changed.overlaps(self.path))
    }

    /// Whether the write asked for what the plan wants, rather than for what the client has read.
    fn asks(&self) -> bool {
        let (after, wanted) = (&self.join.attribute.after, self.wanted(self.sent));
        let as_read = likeness(&self.join.attribute.before, self.sent, self.join.is_inverted);
        let speaks = match self.sent {
            // Lookups ignore letter case, and the keys of a map do not.
            Some(sent) => {
                !self.is_entry() || Some(sent.key()) == self.join.attribute.keys().next_back()
            }
            // A `false` that is not sent may have been unset then, and left to Azure.
            None if !is_unset(after) => false,
            None if !self.has_members() => false,
            // A PATCH leaves out whatever it does not mean to change, but it replaces tags whole.
            None => self.write.method == Method::Put || self.is_entry() && self.has_parent(),
        };
        let is_acted_on = || !self.is_held() || self.has_changed_it() || self.write.is_idle;
        speaks
            && wanted > Likeness::Unlike
            && (wanted > as_read || wanted == as_read && is_acted_on())
    }

    fn is_held(&self) -> bool {
        let is_respelt = self.sent.zip(self.held).is_some_and(|(a, b)| a.key() != b.key());
        self.wanted(self.held) >= self.wanted(self.sent).max(Likeness::Loose)
            && !(self.is_entry() && is_respelt)
    }

    fn was_stored(&self) -> bool {
        let left = self.write.left.settled();
        left.is_some() && self.wanted(value_at(self.path, self.mount, left)) > Likeness::Unlike
    }

    fn proof(&self, suspect: Suspect) -> Proof {
        Proof::came_back(self.join, &self.write.at).blaming(suspect)
    }

    fn suspect(&self, cause: Cause) -> Suspect {
        self.inquiry.suspect(self.join, self.path, cause, self.sent)
    }

    fn undone(&self, later: &Move) -> Proof {
        let (seq, undoing) = (self.write.at.seq, later.at.seq);
        let (cause, text) = match later.at.writer.as_ref() {
            Some(writer) => (Cause::AnotherWriter, format!("{writer} changed it in #{undoing}")),
            None => (Cause::OutsideChange, format!("#{undoing} shows that it was changed")),
        };
        let suspect = self
            .suspect(cause)
            .because("changed-later", format!("Azure held what #{seq} sent, and then {text}"));
        let proof = Proof { undone_by: Some(later.at.clone()), ..self.proof(suspect) };
        if self.has_changed_it() || self.write.effect == Effect::Created && self.sent.is_some() {
            return proof;
        }
        let title = "somebody changed this after the last apply, and the plan undoes that".into();
        Proof { severity: Severity::Note, title, ..proof }
    }

    /// Azure holds what is wanted, and the client does not see that.
    fn misread(&self) -> Option<Proof> {
        let is_its_doing =
            self.has_changed_it() || self.write.is_idle || self.write.effect == Effect::Created;
        // A plan with no time may be the one from before the apply.
        let started = self.inquiry.intent.started.filter(|_| is_its_doing && self.join.is_named)?;
        let text = format!(
            "Azure holds what #{} sent, and the plan reads something else",
            self.write.at.seq
        );
        let suspect = self.suspect(Cause::ReadBackWrongly).because("still-held", text);
        Some(match self.inquiry.cx.timeline.last_time >= started {
            true => self.proof(suspect),
            false => self.proof(Suspect { likely: false, ..suspect }).noting(
                "the log lacks the plan's own reads, so armtap cannot tell whether the provider reads \
                 it wrongly or somebody has changed it since; `armtap plan` records them",
            ),
        })
    }

    fn not_stored(&self) -> Option<Proof> {
        let Self { inquiry, join, path, write, .. } = self;
        let (cx, seq) = (inquiry.cx, write.at.seq);
        if self.is_entry() && self.wanted(self.held) >= self.wanted(self.sent) {
            let text = format!("#{seq} sent the key, and it comes back in another letter case");
            return Some(self.proof(self.suspect(Cause::LetterCase).because("key-respelt", text)));
        }
        let all = difference::between(cx.profile, path, self.sent, self.held);
        let it = all.iter().min_by_key(|it| (it.path.0.len(), it.shape == Shape::NotSent))?;
        let (sent, held) = (write.sent.as_ref()?, inquiry.held.doc()?);
        let cause = rank::cause(
            &rank::Case { mount: self.mount, ..cx.case(&write.writer, sent, held) },
            it,
        );
        let whole = [&join.attribute.before, &join.attribute.after].into_iter().any(is_block);
        let suspect = |cause| match whole {
            true => self.suspect(cause),
            false => inquiry.suspect(join, &it.path, cause, it.sent),
        };
        Some(
            self.proof(match self.cause_of_keeping(it, cause) {
                Some(Cause::KeptWhenOmitted) => suspect(Cause::KeptWhenOmitted).because(
                    "withdrawn",
                    format!("the plan takes it out, and #{seq} had left it out already"),
                ),
                Some(cause) => suspect(cause).because(
                    "left-out",
                    format!("#{seq} left it out, and Azure holds it all the same"),
                ),
                None => suspect(cause)
                    .because("sent", format!("#{seq} sent it, and Azure holds something else")),
            }),
        )
    }

    /// Why Azure holds what the write left out, if it did leave it out. The plan adds to what the
    /// traffic shows: the user does not want the value.
    fn cause_of_keeping(&self, it: &Difference, cause: Cause) -> Option<Cause> {
        let is_tag = rank::is_label(&it.path) && self.has_parent();
        (it.shape == Shape::NotSent).then_some(match cause {
            _ if is_tag => Cause::AddedByAzure,
            Cause::NotSent if !self.has_changed_it() && !is_zero(&self.join.attribute.before) => {
                Cause::KeptWhenOmitted
            }
            known => known,
        })
    }
}

/// The plan undoes what another of its own resources last did.
fn contested(inquiry: &Inquiry, join: Option<&Join>, path: &Path, moved: &Move) -> Option<Proof> {
    let (intent, tool) = (inquiry.intent, &moved.at.writer.as_ref()?.tool);
    let (own, target) = (&intent.mount.target, moved.target.as_ref()?);
    // A vault's policies are written at one URL, and each has an id of its own under the vault.
    let under = || {
        let mut inside =
            intent.neighbours.iter().filter(|it| it.tool == *tool && own.contains(&it.id));
        let is_elsewhere =
            |id: &ResourceId| inquiry.cx.timeline.targets().all(|mount| mount.target != *id);
        inside.find(|it| moved.is_indirect && own.contains(target) && is_elsewhere(&it.id))
    };
    let other =
        intent.other_at(target, tool).or_else(under).filter(|it| it.action != Action::Delete)?;
    // What a parent's write did not send, it did not ask for: Azure upgrades a pool with its cluster.
    let is_by_parent = join.is_some() && target.contains(own);
    let has_sent = |(mount, write): (&Mount, &LastWrite)| {
        mount.target == *target && sent_at(path, mount, write).is_some()
    };
    let is_removal = inquiry.held_at(path).is_none();
    if is_by_parent && !is_removal && !inquiry.cx.timeline.writes_by(tool).into_iter().any(has_sent)
    {
        return None;
    }
    let (ours, theirs, seq) = (&intent.resource.address, &other.address, moved.at.seq);
    let (suspect, text) = match join {
        Some(join) => (inquiry.suspect(join, path, Cause::AnotherAddress, None), "set it"),
        None => (Suspect::new(path, Cause::AnotherAddress, None, None), "removed it"),
    };
    let text = format!("{theirs} {text} in #{seq}, and the plan for {ours} undoes that");
    Some(Proof {
        severity: Severity::Error,
        title: CONTESTED.into(),
        attribute: join.map(|join| join.attribute.clone()),
        suspect: Some(suspect.because("two-addresses", text)),
        write: Some(moved.at.clone()),
        other: Some(theirs.clone()),
        ..Proof::default()
    })
}

/// The plan creates again a child that was in its state.
pub(super) fn vanished(inquiry: &Inquiry) -> Option<Proof> {
    let scope = Some(&inquiry.intent.mount.scope).filter(|scope| !scope.is_root())?;
    let moved = inquiry.cx.fields.last_move(scope)?;
    contested(inquiry, None, scope, moved).or_else(|| {
        let (_, write) = inquiry.writes.first().filter(|(_, it)| it.at.seq < moved.at.seq)?;
        let by_another = moved.at.writer.is_some();
        let cause = if by_another { Cause::AnotherWriter } else { Cause::OutsideChange };
        let text = format!("#{} wrote it, and it was gone at #{}", write.at.seq, moved.at.seq);
        let suspect =
            Suspect::new(scope, cause, write.sent.as_ref().map(|it| it.node().to_value()), None);
        Some(Proof {
            severity: Severity::Error,
            title: "this was applied and then removed, and the plan creates it again".into(),
            suspect: Some(suspect.because("removed-later", text)),
            write: Some(write.at.clone()),
            undone_by: Some(moved.at.clone()),
            ..Proof::default()
        })
    })
}

/// Before any apply: the plan takes out a value that Azure is documented to fill in.
pub(super) fn forecast(inquiry: &Inquiry, join: &Join) -> Option<Proof> {
    let (path, attribute) = (join.path.as_ref().filter(|_| join.is_named)?, &join.attribute);
    let is_default = inquiry.cx.profile.is_default(path, inquiry.held_at(path)?)?;
    let suspect = inquiry.suspect(join, path, Cause::ServerDefault, None);
    (is_default && is_unset(&attribute.after) && !is_zero(&attribute.before)).then(|| Proof {
        severity: Severity::Warning,
        title: "the plan takes out a default that Azure is likely to put back".into(),
        attribute: Some(attribute.clone()),
        suspect: Some(
            suspect.because(
                "default",
                "it is the documented default, and no apply has tried this yet",
            ),
        ),
        ..Proof::default()
    })
}
