//! The one thread that redacts, and writes to this process's inbox.
//!
//! Traffic hands exchanges over and goes on. Only a write waits, until it is in the log, and for a
//! second at most. Whatever goes wrong here, the worst that follows is a gap in the log.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::oneshot;

use super::entry_cache::EntryCache;
use super::hold::{Hiding, Hold};
use super::inbox::{Inbox, Stage};
use super::queue_lock::QueueLock;
use crate::record::{Entry, Omitted, Run};
use crate::redact::{RawExchange, RawMessage, Redacted, Redactor, SecretKey};
use crate::sys;

const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How often the inbox is synced to the device, and a failed disk retried.
const TICK: Duration = Duration::from_millis(250);
/// For the reads that are waiting, and again for the writes. Past the first limit an exchange loses
/// its body, and past the second it is not recorded.
const MOST_QUEUED_BODIES: usize = 64 << 20;
const MOST_QUEUED: usize = 96 << 20;
/// A read this large takes milliseconds to redact. If it is this late, and a write waits behind it,
/// it loses its body. It keeps its place, since the order of reads and writes is evidence.
const LARGE_READ: usize = 128 << 10;
const LATE: SignedDuration = SignedDuration::from_millis(200);
/// About what JSON grows by when it is decompressed.
const INFLATION: usize = 10;

/// Stands for a write that is in the log and has yet to get its outcome.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

enum Job {
    Begin(Ticket, Box<RawExchange>, oneshot::Sender<()>),
    Finish(Option<Ticket>, Box<RawExchange>),
    Plan(Box<Entry>),
    SetHiding(Hiding),
    /// One that has been held.
    Released(Stage, Box<Redacted>),
    Settle(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

/// What has been handed to a recorder.
#[derive(Default)]
pub struct Counts {
    pub exchanges: AtomicU64,
    pub writes: AtomicU64,
    pub actions: AtomicU64,
    pub unrecorded: AtomicU64,
    is_failing: AtomicBool,
    /// The last attempt to put the inbox on the device failed.
    is_unsynced: AtomicBool,
    tickets: AtomicU64,
    /// Exchanges that found no room, and that no gap accounts for yet.
    dropped: AtomicU64,
    queued_reads: AtomicUsize,
    queued_writes: AtomicUsize,
}

impl Counts {
    pub fn is_recording(&self) -> bool {
        !self.is_failing.load(Relaxed) && !self.is_unsynced.load(Relaxed)
    }

    fn queue_of(&self, raw: &RawExchange) -> &AtomicUsize {
        if raw.method == "GET" { &self.queued_reads } else { &self.queued_writes }
    }
}

#[derive(Clone)]
pub struct Recorder {
    jobs: Sender<(Timestamp, Job)>,
    queue_lock: Arc<QueueLock>,
    pub counts: Arc<Counts>,
}

fn drop_body(message: &mut RawMessage) {
    if !std::mem::take(&mut message.body).is_empty() {
        message.omitted = Some(Omitted::TooLarge);
    }
}

impl Recorder {
    /// Each entry is marked as belonging to `run`. Once it is final and in the inbox, it is offered to
    /// `entry_cache`.
    pub fn start(
        inboxes: &Path,
        key: SecretKey,
        run: Option<Run>,
        entry_cache: Option<EntryCache>,
    ) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (wake_syncer, demands) = mpsc::sync_channel(1);
        let dir = inboxes.join(&SecretKey::random_hex()[..16]);
        let counts = Arc::<Counts>::default();
        let queue_lock = Arc::new(QueueLock::new(inboxes));
        let writer = InboxWriter {
            queue_lock: Arc::clone(&queue_lock),
            inbox: Inbox::new(dir.clone()),
            redactor: Redactor::new(key),
            run,
            entry_cache,
            counts: Arc::clone(&counts),
            begun: HashMap::default(),
            hold: Hold::default(),
        };
        // Syncing takes long, so it has a thread of its own, where no write waits for it.
        let syncer = std::thread::Builder::new().name("syncer".into());
        let syncer = syncer.spawn({
            let counts = Arc::clone(&counts);
            move || sync(&dir, &demands, &counts)
        })?;
        std::thread::Builder::new().name("recorder".into()).spawn(move || {
            let stopped = writer.work(&queue, wake_syncer);
            _ = syncer.join();
            stopped.map(|done| done.send(()))
        })?;
        Ok(Self { jobs, queue_lock, counts })
    }

    fn send(&self, job: Job) {
        if let Job::Begin(_, raw, _) | Job::Finish(_, raw) = &job {
            self.counts.queue_of(raw).fetch_add(raw.weight(), Relaxed);
        }
        _ = self.jobs.send((Timestamp::now(), job));
    }

    /// Drops bodies if it must, and says whether there is room for the rest.
    fn make_room(&self, raw: &mut RawExchange) -> bool {
        let queued = self.counts.queue_of(raw).load(Relaxed);
        if queued > MOST_QUEUED_BODIES {
            drop_body(&mut raw.request);
            drop_body(&mut raw.response);
        }
        queued < MOST_QUEUED
    }

    /// Starts to log a write. Wait for the future before sending the write on.
    pub fn begin(
        &self,
        mut raw: RawExchange,
    ) -> (Option<Ticket>, impl Future<Output = ()> + use<>) {
        let (logged, wait) = oneshot::channel();
        let ticket =
            self.make_room(&mut raw).then(|| Ticket(self.counts.tickets.fetch_add(1, Relaxed)));
        if let Some(ticket) = ticket {
            self.send(Job::Begin(ticket, raw.into(), logged));
        }
        (ticket, async { _ = tokio::time::timeout(LONGEST_WAIT, wait).await })
    }

    /// Logs an exchange, or the outcome of the write that `ticket` stands for.
    pub fn finish(&self, ticket: Option<Ticket>, mut raw: RawExchange) {
        self.counts.exchanges.fetch_add(1, Relaxed);
        self.counts.writes.fetch_add(crate::record::is_write(&raw.method).into(), Relaxed);
        if self.make_room(&mut raw) || ticket.is_some() {
            self.queue_lock.enter();
            self.send(Job::Finish(ticket, raw.into()));
        } else {
            self.counts.unrecorded.fetch_add(1, Relaxed);
            self.counts.dropped.fetch_add(1, Relaxed);
        }
    }

    /// For what has been held, and for all that follows.
    pub fn set_hiding(&self, hiding: Hiding) {
        self.send(Job::SetHiding(hiding));
    }

    pub fn plan(&self, entry: Entry) {
        self.send(Job::Plan(Entry { seq: 0, ..entry }.into()));
    }

    /// Waits until every exchange that has finished is in the inbox.
    pub async fn settle(&self) {
        self.ask(Job::Settle).await;
    }

    /// Puts everything on the device, and gives the inbox up.
    pub async fn stop(&self) {
        self.ask(Job::Stop).await;
    }

    async fn ask(&self, job: fn(oneshot::Sender<()>) -> Job) {
        let (done, wait) = oneshot::channel();
        self.send(job(done));
        _ = tokio::time::timeout(super::PATIENCE, wait).await;
    }
}

/// Puts the inbox on the device whenever it is asked to. Each demand says how many parts there are.
fn sync(dir: &Path, demands: &Receiver<u64>, counts: &Counts) {
    let mut synced_parts = 0;
    for parts in demands {
        // With a new part, the inbox and the data directory may be new as well. What lies above those
        // need not be ours to read.
        if parts != std::mem::replace(&mut synced_parts, parts) {
            for above in dir.ancestors().skip(1).take(3) {
                _ = sys::sync_names(above);
            }
        }
        // The recorder deals with an inbox that has been deleted.
        let error = sys::sync_folder(dir).err().filter(|it| it.kind() != io::ErrorKind::NotFound);
        match (counts.is_unsynced.swap(error.is_some(), Relaxed), error) {
            (false, Some(error)) => tracing::error!(
                "cannot sync the log to the disk: {error}. Traffic still flows, but what is recorded may not outlast a power cut"
            ),
            (true, None) => tracing::warn!("the log is being synced to the disk again"),
            _ => {}
        }
    }
}

struct InboxWriter {
    inbox: Inbox,
    queue_lock: Arc<QueueLock>,
    redactor: Redactor,
    run: Option<Run>,
    entry_cache: Option<EntryCache>,
    counts: Arc<Counts>,
    begun: HashMap<Ticket, Redacted>,
    hold: Hold,
}

impl InboxWriter {
    /// Gives whoever asked for it to stop.
    fn work(
        mut self,
        queue: &Receiver<(Timestamp, Job)>,
        syncer: SyncSender<u64>,
    ) -> Option<oneshot::Sender<()>> {
        let mut ticked = Instant::now();
        loop {
            match queue.recv_timeout(TICK.saturating_sub(ticked.elapsed())) {
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
                Ok((_, Job::Settle(done))) => _ = done.send(()),
                Ok((_, Job::Stop(done))) => {
                    self.tick(&syncer);
                    return Some(done);
                }
                Ok((_, Job::SetHiding(hiding))) => {
                    for (stage, logged, entry) in self.hold.switch_to(hiding) {
                        self.take(logged, Job::Released(stage, entry.into()));
                    }
                }
                Ok((logged, job @ Job::Finish(..))) => {
                    self.take(logged, job);
                    self.queue_lock.leave();
                }
                Ok((logged, job)) => self.take(logged, job),
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.tick(&syncer);
            }
        }
    }

    fn tick(&mut self, syncer: &SyncSender<u64>) {
        self.note_dropped(Timestamp::now());
        if self.inbox.tend().is_ok() {
            self.counts.is_failing.store(false, Relaxed);
        }
        // If the channel is full, the next tick asks again.
        if self.inbox.is_dirty || self.counts.is_unsynced.load(Relaxed) {
            self.inbox.is_dirty = syncer.try_send(self.inbox.parts).is_err();
        }
    }

    fn take(&mut self, logged: Timestamp, mut job: Job) {
        self.note_dropped(logged);
        if let Job::Begin(_, raw, _) | Job::Finish(_, raw) = &mut job {
            self.counts.queue_of(raw).fetch_sub(raw.weight(), Relaxed);
            let inflation = if raw.response.encoding.is_empty() { 1 } else { INFLATION };
            if raw.method == "GET"
                && raw.response.body.len() * inflation > LARGE_READ
                && self.counts.queued_writes.load(Relaxed) > 0
                && Timestamp::now().duration_since(logged) > LATE
            {
                drop_body(&mut raw.response);
            }
        }
        // If the start of a write is lost, its end may still be recorded.
        let at_stake = u64::from(!matches!(job, Job::Begin(..)));
        match catch_unwind(AssertUnwindSafe(|| self.record(logged, job))) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => self.fail(&error, at_stake),
            Err(_) => _ = self.counts.dropped.fetch_add(1, Relaxed),
        }
        self.counts.unrecorded.fetch_add(at_stake, Relaxed);
    }

    fn record(&mut self, logged: Timestamp, job: Job) -> io::Result<()> {
        match job {
            // The write goes on when `_waiting` is dropped.
            Job::Begin(ticket, raw, _waiting) => {
                let entry = self.redactor.exchange(*raw);
                self.begun.insert(ticket, entry.clone());
                self.append(Stage::Begun(ticket.0), logged, entry)
            }
            Job::Finish(ticket, raw) => {
                let entry = match ticket.and_then(|ticket| self.begun.remove(&ticket)) {
                    Some(begun) => self.redactor.complete(begun, *raw),
                    None => self.redactor.exchange(*raw),
                };
                self.append(ticket.map_or(Stage::Whole, |it| Stage::Ended(it.0)), logged, entry)
            }
            Job::Plan(entry) => {
                let entry = self.redactor.entry(*entry);
                self.append(Stage::Whole, logged, entry)
            }
            Job::Released(stage, entry) => self.append(stage, logged, *entry),
            Job::SetHiding(_) | Job::Settle(_) | Job::Stop(_) => Ok(()),
        }
    }

    fn append(&mut self, stage: Stage, logged: Timestamp, entry: Redacted) -> io::Result<()> {
        let Some(entry) = self.hold.pass(stage, logged, entry) else { return Ok(()) };
        let (run, label) = self.run.as_ref().map(|it| (it.id.clone(), it.label.clone())).unzip();
        let entry = Entry { run, label, ..entry.into_entry() };
        self.counts.actions.fetch_add(entry.is_action().into(), Relaxed);
        let sum = self.inbox.append(stage, logged, &entry)?;
        if let Some(entry_cache) =
            self.entry_cache.as_ref().filter(|_| !matches!(stage, Stage::Begun(_)))
        {
            entry_cache.offer(sum, entry);
        }
        Ok(())
    }

    fn note_dropped(&mut self, logged: Timestamp) {
        let dropped = self.counts.dropped.swap(0, Relaxed);
        if dropped > 0 {
            let reason = "the recorder could not keep up";
            tracing::warn!("up to {dropped} exchanges are missing from the log: {reason}");
            let gap = Redacted::gap(logged, reason, dropped);
            if let Err(error) = self.append(Stage::Whole, logged, gap) {
                self.fail(&error, dropped);
            }
        }
    }

    fn fail(&mut self, error: &io::Error, lost: u64) {
        self.inbox.lose(lost);
        if lost > 0 && !self.counts.is_failing.swap(true, Relaxed) {
            tracing::error!(
                "cannot write to the data directory: {error}. Traffic still flows, but is not recorded until the disk recovers"
            );
        }
    }
}
