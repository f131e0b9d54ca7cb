//! The writes to one URL: shows each to the rules, and keeps their state.

use std::sync::Arc;

use jiff::Timestamp;

use super::changes::{self};
use super::effect::{classify, effects};
use super::episode::{Episode, Method, Moment, Outcome};
use super::history::{Documents, Effect, Ledger, Mark};
use super::mount::Mount;
use super::rules::{
    DroppedField, FieldFlap, FlipFlop, IgnoredWrite, Past, RecreateLoop, RejectedLoop, Site,
    WriteLoop,
};
use super::state::State;
use super::{Finding, Rule};
use crate::arm::{Profile, ResourceId, Writer};
use crate::json::Doc;
use crate::record::Entry;

const MOST_WRITERS: usize = 8;

/// What the lanes of a timeline have in common: the rules that follow a field wherever it is
/// written, and the findings that are over.
#[derive(Clone)]
pub(super) struct Shared {
    pub id: ResourceId,
    pub profile: &'static Profile,
    pub flips: FlipFlop,
    pub flaps: FieldFlap,
    pub past: Past,
}

impl Shared {
    pub fn new(id: ResourceId) -> Self {
        let (flips, flaps, past) = Default::default();
        Self { profile: Profile::of(id.resource_type()), id, flips, flaps, past }
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.past.findings().chain(self.flips.findings()).chain(self.flaps.finding()).collect()
    }

    pub fn end(&mut self, still_active: bool) {
        let (flips, flaps) = (std::mem::take(&mut self.flips), std::mem::take(&mut self.flaps));
        self.past.keep(flips.findings().chain(flaps.finding()), still_active);
    }
}

#[derive(Clone)]
pub(super) struct Lane {
    pub mount: Mount,
    pub open: Option<Episode>,
    /// This child was created by a write of its own, not along with its parent.
    pub made_apart: bool,
    tracks: Vec<Track>,
    recreates: RecreateLoop,
    /// How much of the limit on PUTs was in use, and when.
    puts_used: (f64, Timestamp),
}

/// One writer's writes on a lane.
#[derive(Clone)]
struct Track {
    writer: Arc<Writer>,
    /// The last accepted write, and the state that it left.
    last: Option<(Method, Option<Doc>, State)>,
    /// The first body that this writer sent, and the last that differed from the present one.
    earlier: [Option<Doc>; 2],
    repeats: WriteLoop,
    rejections: RejectedLoop,
    dropped: DroppedField,
    ignored: IgnoredWrite,
    flips: FlipFlop,
    flaps: FieldFlap,
}

impl Track {
    fn new(writer: Arc<Writer>) -> Self {
        let (last, earlier, repeats, rejections, dropped, ignored, flaps) = Default::default();
        Self {
            writer,
            last,
            earlier,
            repeats,
            rejections,
            dropped,
            ignored,
            flips: FlipFlop::in_requests(),
            flaps,
        }
    }

    fn last_sent(&self) -> Option<&Doc> {
        self.last.as_ref()?.1.as_ref()
    }

    fn findings(&self, site: &Site) -> impl Iterator<Item = Finding> + use<> {
        let single = [
            self.repeats.finding(site),
            self.rejections.finding(site),
            self.dropped.finding(),
            self.ignored.finding(),
            self.flaps.finding(),
        ];
        single
            .into_iter()
            .flatten()
            .chain(self.flips.findings())
            .map(|finding| site.place(finding))
            .collect::<Vec<_>>()
            .into_iter()
    }
}

impl Lane {
    pub fn new(mount: Mount) -> Self {
        let (open, tracks, recreates, puts_used) = Default::default();
        Self { mount, open, made_apart: false, tracks, recreates, puts_used }
    }

    pub fn remounted(mut self, mount: &Mount) -> Self {
        self.mount = mount.clone();
        for track in &mut self.tracks {
            let reshaped = track.last_sent().and_then(|sent| mount.reshape(sent.node()));
            track.last = track.last.take().map(|(method, ..)| (method, reshaped, State::Unknown));
        }
        self
    }

    pub fn writer(&self, entry: &Entry) -> Arc<Writer> {
        let known = self.tracks.iter().find(|track| Some(&*track.writer) == entry.writer.as_ref());
        known.map_or_else(
            || Arc::new(entry.writer.clone().unwrap_or_default()),
            |track| Arc::clone(&track.writer),
        )
    }

    pub fn last_sent(&self) -> Option<&Doc> {
        self.open
            .as_ref()
            .and_then(|open| open.sent.as_ref())
            .or_else(|| self.tracks.iter().find_map(Track::last_sent))
    }

    /// The bodies that are remembered of the writer who acted `at` that moment.
    pub fn bodies_of(&self, at: &Moment) -> impl Iterator<Item = &Doc> {
        let track = self.tracks.iter().filter(|track| Some(&track.writer) == at.writer.as_ref());
        track.flat_map(|track| track.earlier.iter().flatten().chain(track.last_sent()))
    }

    fn site<'a>(mount: &'a Mount, shared: &'a Shared) -> Site<'a> {
        Site { mount, resource: &shared.id, profile: shared.profile, flips: &shared.flips }
    }

    fn track(&mut self, writer: Arc<Writer>, shared: &mut Shared) -> usize {
        self.tracks.iter().position(|track| track.writer == writer).unwrap_or_else(|| {
            if self.tracks.len() == MOST_WRITERS {
                let findings = self.tracks.remove(0).findings(&Self::site(&self.mount, shared));
                shared.past.keep(findings, true);
            }
            self.tracks.reserve_exact(1);
            self.tracks.push(Track::new(writer));
            self.tracks.len() - 1
        })
    }

    /// Shows a concluded write to every rule. `inherited` is what its writer has sent for this
    /// member in writes to the whole.
    pub fn judge(
        &mut self,
        mut episode: Episode,
        inherited: Vec<Doc>,
        shared: &mut Shared,
        ledger: &mut Ledger,
    ) -> (Effect, Option<Mark>) {
        let at = self.track(episode.at.writer.clone().unwrap_or_default(), shared);
        self.count_put(&episode, shared.profile);
        let (track, scope, profile) = (&mut self.tracks[at], &self.mount.scope, shared.profile);

        let previous = track.last.clone().filter(|(method, ..)| *method == episode.method);
        let asked =
            previous.as_ref().and_then(|(_, sent, _)| sent.as_ref()).zip(episode.sent.as_ref());
        let asked = asked.map(|(old, new)| changes::in_requests(profile, scope, old, new));
        let is_repeat = asked.as_ref().is_some_and(Vec::is_empty);
        episode.changes = effects(
            &episode,
            &self.mount,
            profile,
            previous.as_ref().filter(|_| is_repeat).map(|last| &last.2),
        );
        let effect = classify(&mut episode, asked.as_deref());
        ledger.totals.no_effect_writes += u64::from(effect == Effect::Nothing);
        self.made_apart |= effect == Effect::Created && !scope.is_root();

        let is_accepted = episode.outcome == Outcome::Accepted;
        if is_accepted
            && !is_repeat
            && let Some(sent) = track.last_sent().cloned()
        {
            let slot = usize::from(track.earlier[0].is_some());
            track.earlier[slot] = Some(sent);
        }
        let earlier: Vec<Doc> =
            inherited.into_iter().chain(track.earlier.iter().flatten().cloned()).collect();

        let site = Site { mount: &self.mount, resource: &shared.id, profile, flips: &shared.flips };
        let ended = [
            track.repeats.observe(&site, &episode, &effect, is_repeat, &earlier),
            track.rejections.observe(&site, &episode),
            track.dropped.observe(&site, &episode, &earlier),
            track.ignored.observe(&site, &episode, asked.as_deref()),
            self.recreates.observe(&site, &episode),
        ];
        shared.past.keep(ended.into_iter().flatten().map(|finding| site.place(finding)), false);

        if is_accepted {
            track.flaps.request(
                profile,
                scope,
                previous.as_ref().and_then(|last| last.1.as_ref()),
                &episode,
            );
            // Requests that alternate to no effect leave no trace in the state.
            match (&effect, &asked) {
                (Effect::Nothing | Effect::Unseen, Some(asked)) => {
                    track.flips.observe(&episode.at, scope, asked, &mut shared.past)
                }
                _ => track.flips.forget(scope, &mut shared.past),
            }
            match &episode.changes {
                _ if effect == Effect::Deleted => shared.flips.forget(scope, &mut shared.past),
                Some(changes) => {
                    shared.flips.observe(&episode.at, scope, changes, &mut shared.past)
                }
                None => {}
            }
            track.last = Some((episode.method, episode.sent.clone(), episode.after.clone()));
        }
        let mark = ledger
            .wants(self.mount.target.as_str())
            .then(|| self.mark(episode, effect.clone(), profile, ledger));
        (effect, mark)
    }

    fn mark(&self, episode: Episode, effect: Effect, profile: &Profile, ledger: &Ledger) -> Mark {
        let scope = &self.mount.scope;
        let changes = match (&effect, &episode.sent) {
            (Effect::Created, Some(sent)) if ledger.history.only.is_some() => {
                changes::leaves(profile, scope, sent.node())
            }
            _ => episode.changes.unwrap_or_default(),
        };
        let documents = ledger.history.documents.then(|| Documents {
            scope: scope.clone(),
            before: episode.before.doc().cloned(),
            sent: episode.sent,
            after: episode.after.doc().cloned(),
        });
        Mark {
            seq: episode.at.seq,
            time: episode.at.time,
            writer: episode.at.writer.as_deref().cloned(),
            method: episode.method.name().to_owned(),
            target: self.mount.target.to_string(),
            more_changes: 0,
            sources: episode.sources,
            effect,
            changes,
            documents,
        }
    }

    /// Follows the bucket from which AKS takes one for each PUT, and refills by one a minute.
    fn count_put(&mut self, episode: &Episode, profile: &Profile) {
        if let Some(limit) = profile.put_limit.filter(|_| episode.method == Method::Put) {
            let (used, since) = self.puts_used;
            let refilled = episode.at.time.duration_since(since).as_secs_f64().max(0.0) / 60.0;
            self.puts_used =
                (((used - refilled).max(0.0) + 1.0).min(limit.into()), episode.at.time);
        }
    }

    /// The resource was found to be gone, and no write here deleted it.
    pub fn vanish(&mut self, at: &Moment, held: &State, shared: &mut Shared) {
        if self.mount.scope.is_root() {
            self.recreates.deleted(at, held);
        } else {
            self.end(shared, false);
        }
    }

    pub fn findings(&self, shared: &Shared) -> Vec<Finding> {
        let site = Self::site(&self.mount, shared);
        let recreated = self.recreates.finding(&site).map(|finding| site.place(finding));
        self.tracks.iter().flat_map(|track| track.findings(&site)).chain(recreated).collect()
    }

    /// Says so, if the loop in `finding` is draining this lane's allowance of PUTs.
    pub fn note_put_limit(&self, finding: &mut Finding, profile: &Profile) {
        let (used, at) = self.puts_used;
        let is_loop = matches!(finding.rule, Rule::WriteLoop | Rule::RejectedLoop | Rule::FlipFlop);
        // A few quick writes are any apply.
        let limit = profile.put_limit.map(f64::from).filter(|limit| used > limit / 5.0);
        if let Some(limit) = limit.filter(|_| is_loop && finding.count > 2 && finding.last == at) {
            finding.notes.push(format!(
                "these writes are using up AKS's limit of {limit} PUTs, which refills at one a minute: about {:.0} are left",
                limit - used
            ));
        }
    }

    /// Files what has been found, and starts afresh.
    pub fn end(&mut self, shared: &mut Shared, still_active: bool) {
        let findings = self.findings(shared);
        shared.past.keep(findings, still_active);
        *self = Self { made_apart: self.made_apart, ..Self::new(self.mount.clone()) };
    }
}
