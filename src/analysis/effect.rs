//! Works out what a concluded write did.

use super::changes::{self, FieldChange};
use super::episode::{Episode, Method, Outcome};
use super::history::Effect;
use super::mount::Mount;
use super::state::{Basis, State};
use crate::arm::Profile;
use crate::arm::operation::Progress;
use crate::json::Doc;

/// What a write changed. `left_by_twin` is the state that the same write left the time before.
pub(super) fn effects(
    episode: &Episode,
    mount: &Mount,
    profile: &Profile,
    left_by_twin: Option<&State>,
) -> Option<Vec<FieldChange>> {
    let sent = episode.sent.as_ref().map(Doc::node);
    let mut changes =
        changes::between(profile, &mount.scope, &episode.before, &episode.after, sent)?;
    changes.retain(|change| {
        // A counter or a stamp: nobody sends it, nobody else touched it, and it moves every time.
        let path = change.path.below(&mount.scope);
        let is_churn = || {
            let value = |state: &State| Some(path.find(state.node()?)?.hash());
            sent.is_some_and(|sent| path.find(sent).is_none())
                && change.from.is_some()
                && change.to.is_some()
                && left_by_twin.is_some_and(|left| value(left) == value(&episode.before))
        };
        !is_churn() && !episode.shadowed.iter().any(|member| member.covers(&change.path))
    });
    Some(changes)
}

/// `asked` is how the request differs from its writer's last one, if there was one.
pub(super) fn classify(episode: &mut Episode, asked: Option<&[FieldChange]>) -> Effect {
    let has_failed =
        |state: &State| state.node().and_then(Progress::of_resource) == Some(Progress::Failed);
    // Reads never show a secret, so only the requests can show that one changed.
    let new_secrets: Vec<_> =
        asked.into_iter().flatten().filter(|change| change.is_of_secret()).cloned().collect();
    let is_echo = episode.after.seen().is_some_and(|seen| seen.basis == Basis::Echo);
    let is_repeat = asked.is_some_and(<[_]>::is_empty);
    let has_run = episode.is_finished() || episode.after.seen().is_some();
    match (&episode.outcome, &mut episode.changes) {
        (Outcome::Unknown, _) => Effect::Unknown,
        (Outcome::Rejected(error), _) => Effect::Rejected(error.summary()),
        _ if episode.method == Method::Delete => Effect::Deleted,
        _ if episode.created => Effect::Created,
        (_, Some(changes)) if !changes.is_empty() => Effect::Changed,
        (_, changes) if !new_secrets.is_empty() => {
            *changes = Some(new_secrets);
            Effect::Changed
        }
        // Sending the same again is how a failed resource is mended.
        _ if has_failed(&episode.before) && !has_failed(&episode.after) => Effect::Changed,
        // With no document and no end to the operation, the first attempt may still be queued.
        _ if is_repeat && has_run => Effect::Nothing,
        (_, Some(_)) if !is_echo && episode.sent.is_some() => Effect::Nothing,
        _ => Effect::Unseen,
    }
}
