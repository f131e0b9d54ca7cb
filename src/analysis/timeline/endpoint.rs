//! The writes to one URL: the one that is open, and the last of each writer.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::episode::OpenWrite;
use super::{Effect, Episode, Method, Moment, Mount, Outcome, State, effect, writer_of};
use crate::analysis::compare::Request;
use crate::analysis::compare::changes::{self, FieldChange};
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{ArmError, Profile, Release, Writer};
use crate::json::{Change, Doc, Path};
use crate::record::Entry;
use crate::redact::has_marker;

const MOST_LAST_WRITES: usize = 12;
const MOST_CHANGED: usize = 128;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub mount: Mount,
    pub open: Option<Box<OpenWrite>>,
    /// When Azure last answered a write that it took. A read that began earlier overlaps that.
    pub busy_until: Timestamp,
    /// One for each writer and method. The latest comes last.
    pub last_writes: Vec<LastWrite>,
    /// The number of the last write that was not seen to succeed, or 0.
    pub failed: u64,
    /// The last write, if Azure refused it or its operation failed.
    pub refusal: Option<Box<Refusal>>,
    /// How much of the limit on PUTs was in use, and when.
    puts_used: (f64, Timestamp),
}

#[derive(Clone)]
pub(in crate::analysis) struct Refusal {
    pub at: Moment,
    pub writer: Arc<Writer>,
    pub method: Method,
    pub sent: Option<Doc>,
    /// What Azure held before it.
    pub held: Option<Doc>,
    pub error: ArmError,
}

impl Refusal {
    pub fn request<'a>(&'a self, mount: &'a Mount) -> Option<Request<'a>> {
        mount.request(self.method, self.sent.as_ref())
    }

    pub fn is_deletion(&self) -> bool {
        self.method == Method::Delete
    }
}

/// An accepted write, and the state that it left.
#[derive(Clone)]
pub(in crate::analysis) struct LastWrite {
    pub at: Moment,
    pub writer: Arc<Writer>,
    pub method: Method,
    pub release: Release,
    pub sent: Option<Doc>,
    pub left: State,
    pub effect: Effect,
    /// It changed nothing, and had no secret in it that may have been new.
    pub is_idle: bool,
    pub changed: Vec<Path>,
    /// The fields that moved while it ran, although it sent them as it had found them.
    moved: HashSet<Path>,
}

impl LastWrite {
    pub fn request<'a>(&'a self, mount: &'a Mount) -> Option<Request<'a>> {
        mount.request(self.method, self.sent.as_ref())
    }
}

impl Endpoint {
    pub fn new(mount: Mount) -> Self {
        Self {
            mount,
            open: None,
            busy_until: Timestamp::MIN,
            last_writes: Vec::new(),
            failed: 0,
            refusal: None,
            puts_used: (0.0, Timestamp::default()),
        }
    }

    pub fn forget(&mut self) {
        self.last_writes.clear();
        self.refusal = None;
        self.busy_until = Timestamp::MIN;
    }

    pub fn remounted(mut self, mount: &Mount) -> Self {
        self.mount = mount.clone();
        for last in &mut self.last_writes {
            last.sent = last.sent.take().and_then(|sent| mount.reshape(sent.node()));
        }
        self.refusal = None;
        self
    }

    pub fn writer(&self, entry: &Entry) -> Arc<Writer> {
        let known = entry.writer.as_ref().and_then(|writer| self.last_by(writer));
        known.map_or_else(|| writer_of(entry), |last| Arc::clone(&last.writer))
    }

    pub fn last_by(&self, writer: &Writer) -> Option<&LastWrite> {
        self.last_writes.iter().rfind(|last| *last.writer == *writer)
    }

    pub fn puts_used_at(&self, time: Timestamp) -> Option<f64> {
        (self.puts_used.1 == time).then_some(self.puts_used.0)
    }

    /// Completes an episode. `inherited` is what its writer last sent for this member in a write
    /// to the whole.
    pub fn complete(
        &mut self,
        mut open: OpenWrite,
        inherited: Option<Doc>,
        profile: &Profile,
    ) -> Episode {
        self.count_put(&open.episode, profile);
        let episode = &mut open.episode;
        let is_like =
            |last: &LastWrite| (&last.writer, last.method) == (&episode.writer, episode.method);
        let slot = self.last_writes.iter().position(is_like);
        let last = slot.map(|slot| &self.last_writes[slot]);
        episode.previous = last.map_or(inherited, |last| last.sent.clone());
        episode.edits = edits(episode, last, profile);
        episode.is_repeat = last.is_some() && episode.edits.as_ref().is_some_and(Vec::is_empty);

        let left_last_time = last.filter(|_| episode.is_repeat).map(|last| &last.left);
        let episode = effect::decide(open, profile, left_last_time);
        if episode.outcome == Outcome::Accepted {
            let is_full = self.last_writes.len() == MOST_LAST_WRITES;
            if let Some(outdated) = slot.or(is_full.then_some(0)) {
                self.last_writes.remove(outdated);
            }
            let moved = episode.changes.iter().filter(|change| episode.sent_as_found(change));
            self.last_writes.reserve_exact(1);
            let has_secret = |sent: &Doc| sent.node().descendants().any(|it| has_marker(it.text()));
            let may_be_new = || !episode.is_repeat && episode.sent.as_ref().is_some_and(has_secret);
            self.last_writes.push(LastWrite {
                at: episode.at.clone(),
                effect: episode.effect.clone(),
                is_idle: episode.effect == Effect::Nothing && !may_be_new(),
                changed: episode
                    .changes
                    .iter()
                    .take(MOST_CHANGED)
                    .map(|it| it.path.clone())
                    .collect(),
                writer: Arc::clone(&episode.writer),
                method: episode.method,
                release: episode.release,
                sent: episode.sent.clone(),
                left: episode.after.clone(),
                moved: moved.map(|change| change.path.clone()).collect(),
            });
        } else {
            self.failed = episode.at.seq;
        }
        match episode.outcome.error() {
            Some(error) => {
                self.refusal = Some(Box::new(Refusal {
                    at: episode.at.clone(),
                    writer: Arc::clone(&episode.writer),
                    method: episode.method,
                    sent: episode.sent.clone(),
                    held: episode.before.doc().cloned(),
                    error: error.clone(),
                }))
            }
            None => _ = self.refusal.take_if(|it| it.writer.tool == episode.writer.tool),
        }
        episode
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
}

/// How a write differs from its writer's previous one.
fn edits(
    episode: &Episode,
    last: Option<&LastWrite>,
    profile: &Profile,
) -> Option<Vec<FieldChange>> {
    let previous = episode.previous.as_ref()?;
    let sent = episode.sent.as_ref()?;
    let base = &episode.mount.base;
    // A value that moved in Azure, and that the client sends back as it read it, is no edit.
    let is_sent_back = |change: &Change| {
        let (Some(last), Some(now)) = (last, episode.before.node()) else {
            return false;
        };
        let path = change.path.below(base);
        let has_moved = last.moved.contains(&change.path)
            || last.left.node().is_some_and(|then| path.find(then) != path.find(now));
        has_moved && change.new == path.find(now)
    };
    let changes = changes::in_requests(profile, base, previous, sent).into_iter();
    let own = changes.filter(|change| !is_sent_back(change));
    Some(own.map(|change| FieldChange::new(profile, change)).collect())
}

impl Weigh for Endpoint {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.mount).add(&self.last_writes);
        if let Some(Refusal { sent, held, error, .. }) = self.refusal.as_deref() {
            scale.allocation(size_of::<Refusal>()).add(sent).add(held).add(&error.message);
        }
        if let Some(OpenWrite { episode, .. }) = self.open.as_deref() {
            scale
                .allocation(size_of::<OpenWrite>())
                .add(&episode.sent)
                .add(&episode.before)
                .add(&episode.after);
        }
    }
}

impl Weigh for LastWrite {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.sent).add(&self.left).add(&self.changed).all(&self.moved);
    }
}
