//! Works out how the settled state changed, and so what a write did.

use super::episode::OpenWrite;
use super::state::{Basis, Seen};
use super::{Effect, Episode, Outcome, State};
use crate::analysis::compare::changes::{FieldChange, is_address, is_value, order_of, settings};
use crate::analysis::compare::{Likeness, Request, Wanted, is_time, likeness};
use crate::arm::Profile;
use crate::arm::operation::Progress;
use crate::json::{Change, Node, Path};

/// Gives an episode its changes and its effect. `left_last_time` is the state that the same write
/// left the time before.
pub(super) fn decide(
    open: OpenWrite,
    profile: &Profile,
    left_last_time: Option<&State>,
) -> Episode {
    let is_deletion = open.is_deletion();
    let is_finished = open.is_finished();
    let OpenWrite { mut episode, is_creation, is_before_stale, shadowed, .. } = open;
    let Episode { mount, before, after, .. } = &episode;
    let sent = episode.request();
    let is_accepted = episode.outcome == Outcome::Accepted;
    let mut changes = between(profile, &mount.base, before, after, sent)
        .filter(|_| is_accepted && !is_before_stale);
    if let Some(changes) = &mut changes {
        changes.retain(|change| {
            // A counter or a stamp: nobody sends it, nobody else touched it, and it moves every time.
            let is_churn = |left: &State| {
                let path = change.path.below(&mount.base);
                let value = |state: &State| Some(path.find(state.node()?)?.hash());
                sent.is_some_and(|sent| path.find(sent.body).is_none())
                    && change.from.is_some()
                    && change.to.is_some()
                    && value(left) == value(before)
            };
            !left_last_time.is_some_and(is_churn)
                && !shadowed.iter().any(|member| member.covers(&change.path))
        })
    }
    // Reads never show a secret, so only the requests can show that one changed.
    if is_accepted && !is_creation && changes.as_ref().is_none_or(Vec::is_empty) {
        let is_hidden =
            |edit: &&FieldChange| edit.is_of_secret() || profile.is_write_only(&edit.path);
        let secrets: Vec<_> = episode.edits.iter().flatten().filter(is_hidden).cloned().collect();
        if secrets.iter().any(|edit| edit.to.is_some()) {
            changes = Some(secrets);
        }
    }
    let has_failed =
        |state: &State| state.node().and_then(Progress::of_resource) == Some(Progress::Failed);
    episode.effect = match (&episode.outcome, &changes) {
        (Outcome::Unknown, _) => Effect::Unknown,
        (Outcome::Refused(error) | Outcome::Failed(error), _) => Effect::Rejected(error.summary()),
        _ if is_deletion && after.seen().is_some() => Effect::Unseen,
        _ if is_deletion => Effect::Deleted,
        _ if is_creation => Effect::Created,
        (_, Some(changes)) if !changes.is_empty() => Effect::Changed,
        _ if is_before_stale => Effect::Unseen,
        // Sending the same again is how a failed resource is mended.
        _ if has_failed(before) && !has_failed(after) => Effect::Changed,
        // With no document and no end to the operation, the first attempt may still be queued.
        _ if episode.is_repeat && (is_finished || after.seen().is_some()) => Effect::Nothing,
        (_, Some(_)) if after.settled().is_some() && sent.is_some() => Effect::Nothing,
        _ => Effect::Unseen,
    };
    if profile.acts_elsewhere && episode.effect == Effect::Nothing {
        episode.effect = Effect::Unseen;
    }
    episode.is_confirmed |= is_finished && (is_deletion || episode.after.settled().is_some());
    episode.changes = changes.unwrap_or_default();
    episode
}

/// Takes from a repeated write the changes that it did not ask for, if it made no others. They came
/// about while it ran, as an autoscaler's do.
pub(super) fn take_unasked_changes(episode: &mut Episode) -> Vec<FieldChange> {
    let is_idle = episode.is_repeat
        && episode.effect == Effect::Changed
        && !episode.changes.is_empty()
        && episode.changes.iter().all(|change| episode.sent_as_found(change));
    if !is_idle {
        return Vec::new();
    }
    episode.effect = Effect::Nothing;
    std::mem::take(&mut episode.changes)
}

/// For a write whose state before was out of date: what it asked for, and Azure then held.
pub(super) fn asked_and_held(write: &Episode, profile: &Profile) -> Vec<FieldChange> {
    if write.outcome != Outcome::Accepted || write.after.settled().is_none() {
        return Vec::new();
    }
    let changes = between(profile, &write.mount.base, &write.before, &write.after, write.request());
    changes.into_iter().flatten().filter(|change| write.asked_for(change)).collect()
}

/// How the settled state at `base` changed, or `None` if either side is unknown. `sent` is the
/// write in between, if there was one.
pub(super) fn between(
    profile: &Profile,
    base: &Path,
    before: &State,
    after: &State,
    sent: Option<Request>,
) -> Option<Vec<FieldChange>> {
    let changes = match (before, after) {
        (State::Unknown, _) | (_, State::Unknown) => return None,
        (State::Known(before), State::Known(after)) => {
            real_changes(profile, base, before, after, sent)
        }
        (State::Absent, State::Absent) => Vec::new(),
        _ if base.is_root() => Vec::new(),
        _ => {
            let path = base.clone();
            let old = before.node();
            let new = after.node();
            vec![Change { path, old, new, reordered: false }]
        }
    };
    Some(changes.into_iter().map(|change| FieldChange::new(profile, change)).collect())
}

/// The differences between two states that are changes to a setting, and do not just come from reading
/// the resource in another way.
fn real_changes<'a>(
    profile: &Profile,
    base: &Path,
    before: &'a Seen,
    after: &'a Seen,
    sent: Option<Request>,
) -> Vec<Change<'a>> {
    let same_view = before.view.is_some() && before.view == after.view;
    let same_options = before.view.zip(after.view).is_none_or(|(a, b)| a.options == b.options);
    let both_read =
        [before, after].iter().all(|seen| matches!(seen.basis, Basis::Read | Basis::Early));
    let asked = |change: &Change| sent.and_then(|sent| change.path.below(base).find(sent.body));
    let is_asked_for = |change: &Change| {
        let new = change.new.map(Node::to_value);
        let asking = sent.filter(|_| asked(change).is_some());
        asking.is_some_and(|it| {
            it.asks_for(&change.path, Wanted::Stored(new.as_ref())) == Likeness::Exact
        })
    };
    let is_real = |change: &Change| {
        let asked = asked(change);
        match change.old.zip(change.new) {
            _ if change.reordered => {
                asked.is_some() && asked.map(order_of) == change.new.map(order_of)
            }
            Some((old, new)) if !old.is_container() && !old.is_empty() && !new.is_empty() => {
                let is_clock = || asked != Some(new) && is_time(old) && is_time(new);
                (same_view && both_read || likeness(old, new) < Likeness::Respelt) && !is_clock()
            }
            // `$expand` and its like fill in what a plain read leaves out or empty.
            _ if !same_options && asked.is_none() => {
                let whole = change.path.parent().below(base);
                let has_whole =
                    |side: &Seen| whole.find(side.doc.node()).is_some_and(Node::is_container);
                change.path.last_key().is_none() && has_whole(before) && has_whole(after)
                    || profile.is_map_entry(&change.path)
            }
            Some(_) => true,
            // Another API version or URL shows other fields. Believe only what no view explains.
            None => {
                let is_new_stamp = || asked.is_none() && change.new.is_some_and(is_time);
                // Every view shows the members of a list and the entries of a map.
                let is_member =
                    || change.path.last_key().is_none() || profile.is_in_map(&change.path);
                let is_lost_list =
                    || both_read && sent.is_some() && change.old.is_some_and(Node::holds_objects);
                let is_as_asked = || is_asked_for(change) && !change.new.is_some_and(Node::is_zero);
                same_view && !is_new_stamp() || is_member() || is_lost_list() || is_as_asked()
            }
        }
    };
    // A field that took the value that was sent is writable, whatever the facts say.
    let took_it = |change: &Change| {
        is_asked_for(change)
            && change.new.is_some_and(|new| !new.is_container() && !new.is_empty())
            && after.basis != Basis::Echo
            && !is_address(base, &change.path)
    };
    let is_substantial = |change: &Change| {
        let is_entry = profile.is_map_entry(&change.path);
        [change.old, change.new].into_iter().flatten().any(|node| is_value(node, is_entry))
    };
    let mut changes = settings(profile, base, before.doc.node(), after.doc.node(), took_it);
    changes.retain(|change| is_substantial(change) && is_real(change));
    changes
}
