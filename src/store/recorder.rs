//! The one thread that redacts and writes, with group commit.
//!
//! Traffic hands exchanges over and goes on. Only a write waits, until it is in the log, and for a
//! second at most. Whatever goes wrong here, the worst that follows is a gap in the log.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::recovery::{self, Mark, without_panics};
use super::{Retention, Row, Store, StoreError};
use crate::record::{Entry, Omitted};
use crate::redact::{RawExchange, Redacted, Redactor};

const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How often the log is flushed and synced when nothing waits for it, and a failed disk retried.
const TICK: Duration = Duration::from_millis(250);
const RETENTION_TICK: Duration = Duration::from_secs(1);
const MOST_QUEUED: usize = 96 << 20;
const LARGEST_COMMIT: usize = 400 << 10;
const MOST_NOTED_WRITES: usize = 10_000;

/// What has passed through one listener.
#[derive(Default)]
pub struct Traffic {
    pub exchanges: AtomicU64,
    pub unrecorded: AtomicU64,
    pub tunnels: AtomicU64,
    pub refused_handshakes: AtomicU64,
    writes: Mutex<Vec<u64>>,
}

impl Traffic {
    /// The numbers of the first 10,000 writes.
    pub fn writes(&self) -> Vec<u64> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Stands for a write that is in the log and has yet to get its outcome.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

enum Job {
    Begin(Ticket, Box<RawExchange>, oneshot::Sender<()>),
    Finish(Option<Ticket>, Box<RawExchange>, Arc<Traffic>),
    Plan(Box<Entry>, oneshot::Sender<u64>),
    Settle(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

#[derive(Default)]
struct Counters {
    tickets: AtomicU64,
    queued_bytes: AtomicUsize,
    dropped: AtomicU64,
    flushed: AtomicU64,
    lost: AtomicU64,
}

#[derive(Clone)]
pub struct Recorder {
    jobs: Sender<Job>,
    counters: Arc<Counters>,
}

impl Recorder {
    /// `observe` is given each exchange once it is finished and stored, and each gap.
    pub fn start(
        store: Arc<Store>,
        redactor: Redactor,
        retention: Retention,
        observe: impl FnMut(Entry) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let (wake_syncer, syncer_queue) = mpsc::sync_channel(1);
        let counters = Arc::<Counters>::default();
        let (dir, shared) = (store.dir.clone(), Arc::clone(&counters));
        let syncer = std::thread::Builder::new()
            .name("syncer".into())
            .spawn(move || sync_on_demand(&dir, &shared, &syncer_queue))?;
        let last_seq = store.last_seq().unwrap_or(0);
        counters.flushed.store(last_seq, Relaxed);
        let (counters_too, observe) = (Arc::clone(&counters), Box::new(observe));
        let (begun, rows, finished, waiting) = Default::default();
        let writer = Writer {
            store,
            redactor,
            retention,
            observe,
            counters: counters_too,
            last_seq,
            unflushed: 0,
            begun,
            rows,
            finished,
            waiting,
        };
        std::thread::Builder::new().name("recorder".into()).spawn(move || {
            let stopped = writer.work(&queue, &wake_syncer);
            _ = wake_syncer.send(());
            drop(wake_syncer);
            _ = syncer.join();
            if let Some((store, done)) = stopped {
                store.close();
                _ = done.send(());
            }
        })?;
        Ok(Self { jobs, counters })
    }

    fn admit(&self, raw: &RawExchange) -> bool {
        let has_room = self.counters.queued_bytes.load(Relaxed) < MOST_QUEUED;
        self.counters.queued_bytes.fetch_add(if has_room { raw.weight() } else { 0 }, Relaxed);
        has_room
    }

    /// Starts to log a write. Wait for the future before sending the write on.
    pub fn begin(&self, raw: RawExchange) -> (Option<Ticket>, impl Future<Output = ()> + use<>) {
        let (flushed, wait) = oneshot::channel();
        let ticket = self.admit(&raw).then(|| Ticket(self.counters.tickets.fetch_add(1, Relaxed)));
        if let Some(ticket) = ticket {
            _ = self.jobs.send(Job::Begin(ticket, raw.into(), flushed));
        }
        (ticket, async { _ = tokio::time::timeout(LONGEST_WAIT, wait).await })
    }

    /// Logs an exchange, or the outcome of the write that `ticket` stands for.
    pub fn finish(&self, ticket: Option<Ticket>, mut raw: RawExchange, traffic: &Arc<Traffic>) {
        traffic.exchanges.fetch_add(1, Relaxed);
        if !self.admit(&raw) {
            if ticket.is_none() {
                traffic.unrecorded.fetch_add(1, Relaxed);
                self.counters.dropped.fetch_add(1, Relaxed);
                return;
            }
            (raw.response.body, raw.response.omitted) =
                (Default::default(), Some(Omitted::TooLarge));
            self.counters.queued_bytes.fetch_add(raw.weight(), Relaxed);
        }
        _ = self.jobs.send(Job::Finish(ticket, raw.into(), Arc::clone(traffic)));
    }

    /// Logs a plan, and gives its number, unless there is no store to put it in.
    pub async fn plan(&self, entry: Entry) -> Option<u64> {
        let (numbered, mut wait) = oneshot::channel();
        _ = self.jobs.send(Job::Plan(Entry { seq: 0, ..entry }.into(), numbered));
        self.settle().await;
        wait.try_recv().ok().filter(|seq| *seq > 0)
    }

    /// Waits until every exchange that has finished can be read from the store.
    pub async fn settle(&self) {
        self.ask(Job::Settle).await;
    }

    /// Puts everything on the device, and closes the store.
    pub async fn stop(&self) {
        self.ask(Job::Stop).await;
    }

    async fn ask(&self, job: fn(oneshot::Sender<()>) -> Job) {
        let (done, wait) = oneshot::channel();
        _ = self.jobs.send(job(done));
        // A disk that hangs must not hang armtap with it.
        _ = tokio::time::timeout(Duration::from_secs(20), wait).await;
    }
}

/// Syncing takes long, so it has a thread of its own, where no write waits for it.
fn sync_on_demand(dir: &std::path::Path, counters: &Counters, demands: &Receiver<()>) {
    for () in demands {
        let synced = Mark::open(dir).and_then(|mut mark| {
            mark.lost = counters.lost.load(Relaxed);
            mark.save()?;
            mark.sync(counters.flushed.load(Relaxed).max(mark.synced))
        });
        if let Err(error) = synced {
            tracing::debug!("cannot sync the store: {error}");
        }
    }
}

struct Writer {
    store: Arc<Store>,
    redactor: Redactor,
    retention: Retention,
    observe: Box<dyn FnMut(Entry) + Send>,
    counters: Arc<Counters>,
    last_seq: u64,
    /// Exchanges that a failure of the disk would now lose.
    unflushed: u64,
    begun: HashMap<Ticket, Redacted>,
    /// The commit that is being gathered: its rows, its finished entries, and who waits for it.
    rows: Vec<Row>,
    finished: Vec<(Redacted, Option<Arc<Traffic>>)>,
    waiting: Vec<oneshot::Sender<()>>,
}

impl Writer {
    fn work(
        mut self,
        queue: &Receiver<Job>,
        syncer: &mpsc::SyncSender<()>,
    ) -> Option<(Arc<Store>, oneshot::Sender<()>)> {
        let (mut ticked, mut retained, mut synced) =
            (Instant::now(), Instant::now(), (self.last_seq, 0));
        let mut is_dirty = false;
        loop {
            let first = match queue.recv_timeout(TICK.saturating_sub(ticked.elapsed())) {
                Err(RecvTimeoutError::Disconnected) => return None,
                job => job.ok(),
            };
            let (mut stop, mut bytes) = (None, 0);
            for job in first.into_iter().chain(queue.try_iter()) {
                match job {
                    Job::Stop(done) => stop = Some(done),
                    Job::Settle(done) => self.waiting.push(done),
                    job => bytes += self.take_guarded(job),
                }
                if bytes > LARGEST_COMMIT || stop.is_some() {
                    break;
                }
            }
            is_dirty |= bytes > 0;
            let is_due = ticked.elapsed() >= TICK || stop.is_some();
            self.note_dropped();
            self.commit(is_due);
            if is_due && !self.store.is_open() {
                self.reopen();
            }
            if let Some(done) = stop {
                return Some((self.store, done));
            }
            if is_due {
                ticked = Instant::now();
                let now = (self.last_seq, self.counters.lost.load(Relaxed));
                if (is_dirty || now != synced) && syncer.try_send(()).is_ok() {
                    (synced, is_dirty) = (now, false);
                }
            }
            // sled never gives room back, so the size is checked before it can take any more.
            let checks_age = retained.elapsed() >= RETENTION_TICK;
            retained = if checks_age { Instant::now() } else { retained };
            let max_age = self.retention.max_age.filter(|_| checks_age);
            let retain =
                || self.store.retain(Retention { max_age, ..self.retention }, Timestamp::now());
            if self.store.is_open()
                && let Err(error) = without_panics(retain)
            {
                self.fail(&error);
            }
        }
    }

    /// Gives the job's weight.
    fn take_guarded(&mut self, job: Job) -> usize {
        let weight = match &job {
            Job::Begin(_, raw, _) | Job::Finish(_, raw, _) => raw.weight(),
            Job::Plan(..) | Job::Settle(_) | Job::Stop(_) => 0,
        };
        self.counters.queued_bytes.fetch_sub(weight, Relaxed);
        if without_panics(|| self.take(job)).is_err() {
            self.counters.dropped.fetch_add(1, Relaxed);
        }
        weight
    }

    fn take(&mut self, job: Job) -> Result<(), StoreError> {
        match job {
            Job::Begin(ticket, raw, flushed) => {
                let entry = self.redactor.exchange(*raw);
                let entry = self.stage(entry)?;
                self.begun.insert(ticket, entry);
                self.waiting.push(flushed);
            }
            Job::Finish(ticket, raw, traffic) => {
                let entry = match ticket.and_then(|ticket| self.begun.remove(&ticket)) {
                    Some(begun) => self.redactor.complete(begun, *raw),
                    None => self.redactor.exchange(*raw),
                };
                let entry = self.stage(entry)?;
                self.finished.push((entry, Some(traffic)));
            }
            Job::Plan(entry, numbered) => {
                let entry = self.redactor.entry(*entry);
                let entry = self.stage(entry)?;
                _ = numbered.send(entry.seq);
                self.finished.push((entry, None));
            }
            Job::Settle(_) | Job::Stop(_) => {}
        }
        Ok(())
    }

    /// Numbers an entry, if it has no number and there is a store to put it in.
    fn stage(&mut self, mut entry: Redacted) -> Result<Redacted, StoreError> {
        if self.store.is_open() {
            if entry.seq == 0 {
                self.last_seq += 1;
                entry = entry.numbered(self.last_seq);
            }
            self.rows.push(Row::new(&entry)?);
        }
        Ok(entry)
    }

    fn stage_gap(&mut self, reason: &str, lost: u64) {
        tracing::warn!("up to {lost} exchanges are missing from the log: {reason}");
        if let Ok(gap) = self.stage(Redacted::gap(Timestamp::now(), reason, lost)) {
            self.finished.push((gap, None));
        }
    }

    fn note_dropped(&mut self) {
        match self.counters.dropped.swap(0, Relaxed) {
            0 => {}
            dropped if self.store.is_open() => {
                self.stage_gap("the recorder could not keep up", dropped)
            }
            dropped => _ = self.counters.lost.fetch_add(dropped, Relaxed),
        }
    }

    fn commit(&mut self, must_flush: bool) {
        let rows = std::mem::take(&mut self.rows);
        self.unflushed +=
            self.finished.iter().filter(|(entry, _)| entry.is_exchange()).count() as u64;
        let must_flush =
            !self.waiting.is_empty() || must_flush && self.unflushed + rows.len() as u64 > 0;
        let stored = without_panics(|| {
            self.store.write(|disk| disk.append(rows))?;
            if must_flush { self.store.read(Disk::flush) } else { Ok(()) }
        });
        match &stored {
            Ok(()) if must_flush => {
                self.unflushed = 0;
                self.counters.flushed.store(self.store.last_seq().unwrap_or(0), Relaxed);
            }
            Ok(()) => {}
            Err(error) => self.fail(error),
        }
        for (entry, traffic) in self.finished.drain(..) {
            match (&stored, traffic) {
                (Ok(()), Some(traffic)) if entry.is_write() => {
                    let mut writes = traffic.writes.lock().unwrap_or_else(PoisonError::into_inner);
                    let has_room = writes.len() < MOST_NOTED_WRITES;
                    writes.extend(has_room.then_some(entry.seq));
                }
                (Err(_), Some(traffic)) => _ = traffic.unrecorded.fetch_add(1, Relaxed),
                _ => {}
            }
            if stored.is_ok() {
                (self.observe)(entry.into_entry());
            }
        }
        self.waiting.drain(..).for_each(|done| _ = done.send(()));
    }

    /// After an error, sled fails until it is opened again.
    fn fail(&mut self, error: &StoreError) {
        self.counters.lost.fetch_add(std::mem::take(&mut self.unflushed), Relaxed);
        if let Some(disk) = self.store.swap(None) {
            tracing::error!(
                "cannot write to the store in {}: {error}. Traffic still flows, but is not recorded until the disk recovers",
                self.store.dir.display()
            );
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || drop(disk)));
        }
    }

    /// The gap goes in first, which also shows whether the disk has recovered.
    fn reopen(&mut self) {
        // Opening is much work, and a disk that has room for just a gap would fail again at once.
        if !recovery::has_room(&self.store.dir) {
            return;
        }
        let lost = self.counters.lost.load(Relaxed);
        let reopened = without_panics(|| {
            let mut disk = recovery::open_in_place(&self.store.dir)?;
            let gap = Entry::gap(
                self.last_seq.max(disk.last_seq()) + 1,
                Timestamp::now(),
                "the disk failed",
                lost,
            );
            disk.append(vec![Row::new(&gap)?])?;
            disk.flush()?;
            Ok((disk, gap))
        });
        if let Ok((disk, gap)) = reopened {
            tracing::warn!("recording again; up to {lost} exchanges are missing from the log");
            self.store.swap(Some(disk));
            self.counters.lost.store(0, Relaxed);
            self.last_seq = gap.seq;
            (self.observe)(gap);
        }
    }
}
