//! A write on its timeline, from its request until its result is known.

use super::endpoint::Endpoint;
use super::episode::OpenWrite;
use super::existence::Existence;
use super::state::Basis;
use super::unread_span::UnreadSpan;
use super::{
    Effect, Episode, Event, MOST_ENDPOINTS, Method, Moment, Mount, Outcome, State, Timeline, effect,
};
use crate::json::{Doc, Path};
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
        let index = self.endpoint(&mount);
        let writer = self.endpoints[index].writer(entry);
        let before = mount.own(self.held_state.get(&mount.base));
        let mut open = OpenWrite::begin(mount, entry, writer, before);
        open.episode.is_periodic_resync = is_periodic_resync;
        if !is_refused {
            self.endpoints[index].busy_until = self.endpoints[index].busy_until.max(entry.end());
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
            self.endpoints[index].open = Some(open.into());
        } else {
            self.finish_write(index, open);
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
        for index in 0..self.endpoints.len() {
            if wanted(&self.endpoints[index]) {
                self.close(index);
            }
        }
    }

    pub(super) fn close(&mut self, index: usize) {
        if let Some(open) = self.endpoints[index].open.take() {
            self.finish_write(index, *open);
        }
    }

    /// Works out what a write to the endpoint with this index did, now that no more will be learnt of it.
    fn finish_write(&mut self, index: usize, open: OpenWrite) {
        let is_refused = matches!(open.episode.outcome, Outcome::Refused(_));
        let is_stale = open.is_before_stale;
        let is_creation = open.is_creation;
        if !is_refused {
            self.hold_result(&open);
        }
        let inherited = self.sent_with_the_whole(&open.episode);
        // This compares the states before and after.
        let mut episode = self.endpoints[index].complete(open, inherited, self.profile);

        // Only the audit trail needs these.
        if !is_refused {
            if is_stale {
                episode.took_effect = effect::asked_and_held(&episode, self.profile);
            }
            self.note_deletion(&episode);
            self.note_write_in_spans(
                &episode,
                UnreadSpan::start_for(&episode, is_stale, is_creation),
            );
        }
        self.emit(episode);
    }

    /// Takes the state after a write for what Azure now holds.
    fn hold_result(&mut self, open: &OpenWrite) {
        let Episode { mount, after, source, .. } = &open.episode;
        // What was learnt of members in the meantime is newer than this write's own response.
        let is_read = after.seen().is_none_or(|seen| seen.basis == Basis::Read);
        let shadowed = open.shadowed.iter().filter(|_| !is_read);
        let newer: Vec<_> = shadowed.map(|member| (member, self.held(member))).collect();
        self.held_state.set(&mount.base, after.clone(), *source);
        for (member, state) in newer {
            self.held_state.set(member, state, *source);
        }
    }

    /// For a write to a member: what its writer last sent for that in a write to the whole.
    fn sent_with_the_whole(&self, write: &Episode) -> Option<Doc> {
        let base = Some(&write.mount.base).filter(|base| !base.is_root())?;
        let whole = self.endpoints.iter().find(|endpoint| endpoint.mount.base.is_root())?;
        let body = whole.last_by(&write.writer)?.sent.as_ref()?;
        Some(base.find(body.node())?.to_doc())
    }

    /// Emits a write, and then what else its result has shown.
    fn emit(&mut self, mut episode: Episode) {
        let unasked = effect::take_unasked_changes(&mut episode);
        let changed_meanwhile = (!unasked.is_empty()).then(|| Event::Changed {
            at: Moment { seq: episode.source, time: episode.last_sign, writer: None },
            through: None,
            doubt: None,
            mount: episode.mount.clone(),
            changes: unasked,
            states: [episode.before.clone(), episode.after.clone()].into(),
        });
        let deletion = (episode.effect == Effect::Deleted)
            .then(|| (episode.at.clone(), episode.mount.base.clone(), episode.before.clone()));
        self.events.push(Event::Write(episode.into()));
        self.events.extend(changed_meanwhile);
        if let Some((at, base, held)) = deletion {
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
