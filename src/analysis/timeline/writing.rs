//! A write on its timeline, from its request until its result is known.

use super::endpoint::Endpoint;
use super::episode::OpenWrite;
use super::existence::Existence;
use super::state::Basis;
use super::unread_span::UnreadSpan;
use super::{
    Effect, Episode, Event, MOST_ENDPOINTS, Method, Moment, Mount, Outcome, State, Timeline, effect,
};
use crate::json::Path;
use crate::record::Entry;

impl Timeline {
    pub(super) fn write(&mut self, mount: Mount, is_periodic_resync: bool, entry: &Entry) {
        self.writes += 1;
        let is_refused = matches!(entry.status, Some(300..));
        if !is_refused {
            self.waiting.retain(|read| !read.overlaps(&mount.base, entry.time));
        }
        self.catch_up();
        if entry.status == Some(201) {
            self.confirm_absence();
        }
        if !is_refused {
            self.missed = None;
            // Azure took a new write, so those that it overlaps are over. A running write to the
            // whole is left open: a member's write does not show what became of the rest.
            self.close_where(|endpoint| mount.base.covers(&endpoint.mount.base));
            let whole = self.endpoints.iter_mut().filter(|endpoint| endpoint.mount.base.is_root());
            for open in whole.filter_map(|endpoint| endpoint.open.as_mut()) {
                open.shadow(&mount.base);
            }
        }
        let at = self.endpoint(&mount);
        let writer = self.endpoints[at].writer(entry);
        let before = mount.own(self.held_state.get(&mount.base));
        let mut open = OpenWrite::begin(mount, entry, writer, before);
        open.episode.is_periodic_resync = is_periodic_resync;
        if !is_refused {
            self.endpoints[at].busy_until = self.endpoints[at].busy_until.max(entry.end());
            let base = &open.episode.mount.base;
            let unread =
                self.indirect_writes.extract_if(.., |indirect| indirect.base.overlaps(base));
            open.is_before_stale = unread.count() > 0;
            if open.episode.method != Method::Delete {
                self.existence =
                    if entry.status.is_some() { Existence::Exists } else { Existence::Unknown };
            }
        }
        if let Some(response) = open.episode.after.doc() {
            let mount = &open.episode.mount;
            let moment = &open.episode.at;
            self.show(mount, response, entry.url().api_version(), moment);
        }
        if open.episode.outcome == Outcome::Accepted && !is_refused {
            self.endpoints[at].open = Some(open.into());
        } else {
            self.finish_write(at, open);
        }
    }

    fn endpoint(&mut self, mount: &Mount) -> usize {
        self.endpoints
            .iter()
            .position(|endpoint| endpoint.mount.target == mount.target)
            .unwrap_or_else(|| {
                if self.endpoints.len() >= MOST_ENDPOINTS {
                    self.close(1);
                    self.endpoints.remove(1);
                }
                self.endpoints.reserve_exact(1);
                self.endpoints.push(Endpoint::new(mount.clone()));
                self.endpoints.len() - 1
            })
    }

    pub(super) fn close_where(&mut self, wanted: impl Fn(&Endpoint) -> bool) {
        for at in 0..self.endpoints.len() {
            if wanted(&self.endpoints[at]) {
                self.close(at);
            }
        }
    }

    pub(super) fn close(&mut self, at: usize) {
        if let Some(open) = self.endpoints[at].open.take() {
            self.finish_write(at, *open);
        }
    }

    /// Works out what a write did, now that no more will be learnt of it.
    fn finish_write(&mut self, at: usize, open: OpenWrite) {
        let Episode { mount, after, outcome, writer, .. } = &open.episode;
        let base = mount.base.clone();
        let source = open.episode.source;
        let is_stale = open.is_before_stale;
        let is_creation = open.is_creation;
        if !matches!(outcome, Outcome::Refused(_)) {
            // What was learnt of members in the meantime is newer than this write's own response.
            let is_read = after.seen().is_none_or(|seen| seen.basis == Basis::Read);
            let shadowed = open.shadowed.iter().filter(|_| !is_read);
            let newer: Vec<_> = shadowed.map(|member| (member, self.held(member))).collect();
            self.held_state.set(&base, after.clone(), source);
            for (member, state) in newer {
                self.held_state.set(member, state, source);
            }
        }
        // A member's settings may have come in a write to the whole.
        let whole =
            self.endpoints.iter().find(|endpoint| !base.is_root() && endpoint.mount.base.is_root());
        let inherited = whole
            .and_then(|endpoint| endpoint.last_by(writer)?.sent.as_ref())
            .and_then(|body| Some(base.find(body.node())?.to_doc()));
        let mut episode = self.endpoints[at].complete(open, inherited, self.profile);
        if !matches!(episode.outcome, Outcome::Refused(_)) {
            if is_stale {
                episode.took_effect = effect::asked_and_held(&episode, self.profile);
            }
            self.note_deletion(&episode);
            self.note_write_in_spans(
                &episode,
                UnreadSpan::start_for(&episode, is_stale, is_creation),
            );
        }
        let changes = effect::take_unasked_changes(&mut episode);
        let moved = (!changes.is_empty()).then(|| {
            let at = Moment { seq: source, time: episode.last_sign, writer: None };
            let states = [episode.before.clone(), episode.after.clone()].into();
            Event::Changed {
                at,
                through: None,
                doubt: None,
                mount: episode.mount.clone(),
                changes,
                states,
            }
        });
        let deleted = (episode.effect == Effect::Deleted).then(|| episode.at.clone());
        let held = episode.before.clone();
        self.events.push(Event::Write(episode.into()));
        self.events.extend(moved);
        if let Some(at) = deleted {
            self.vanish(at, base, held);
        }
    }

    pub(super) fn vanish(&mut self, at: Moment, base: Path, held: State) {
        for endpoint in
            self.endpoints.iter_mut().filter(|endpoint| base.covers(&endpoint.mount.base))
        {
            endpoint.forget();
        }
        self.events.push(Event::Gone { at, base, held });
    }
}
