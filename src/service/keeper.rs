//! The thread that holds the store for `serve`: it takes in every inbox, applies retention, and
//! opens the store again after a failure. Meanwhile, entries wait in their inboxes.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::monitor::Monitor;
use crate::log::{PATIENCE, Pace, Retention, Store, StoreError};

/// How often the inboxes are looked at when nobody asks.
const TICK: Duration = Duration::from_millis(50);
/// How often the store is synced, checked for age, or retried. The inboxes have all that is newer.
const UPKEEP: Duration = Duration::from_millis(500);

enum Request {
    Settle(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

pub struct Keeper(Sender<Request>);

struct Keeping {
    store: Arc<Store>,
    retention: Retention,
    monitor: Monitor,
    /// The opening of the store that the analysis has been given.
    opening: u64,
    is_dirty: bool,
    /// What was last complained of, until it is put right.
    trouble: Option<StoreError>,
}

impl Keeper {
    pub fn start(
        store: Arc<Store>,
        retention: Retention,
        monitor: Monitor,
    ) -> std::io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let keeping =
            Keeping { store, retention, monitor, opening: 0, is_dirty: false, trouble: None };
        std::thread::Builder::new().name("keeper".into()).spawn(move || keeping.work(&queue))?;
        Ok(Self(requests))
    }

    /// Waits until all that is in the inboxes can be read from the store.
    pub async fn settle(&self) {
        self.ask(Request::Settle).await;
    }

    /// Puts everything on the device, and closes the store.
    pub async fn stop(&self) {
        self.ask(Request::Stop).await;
    }

    async fn ask(&self, request: fn(oneshot::Sender<()>) -> Request) {
        let (done, wait) = oneshot::channel();
        _ = self.0.send(request(done));
        _ = tokio::time::timeout(PATIENCE, wait).await;
    }
}

impl Keeping {
    fn work(mut self, queue: &Receiver<Request>) {
        let (mut requests, mut due) = (Vec::new(), Instant::now());
        loop {
            let stops = requests.iter().any(|request| matches!(request, Request::Stop(_)));
            let is_due = stops || Instant::now() >= due;
            if is_due || self.trouble.is_none() {
                let outcome = self.turn(is_due, !requests.is_empty());
                self.report(outcome);
            }
            due = if is_due { Instant::now() + UPKEEP } else { due };
            if stops {
                self.store.close();
            }
            for Request::Settle(done) | Request::Stop(done) in requests.drain(..) {
                _ = done.send(());
            }
            match queue.recv_timeout(TICK) {
                _ if stops => return,
                Err(RecvTimeoutError::Disconnected) => return,
                first => requests.extend(first.into_iter().chain(queue.try_iter())),
            }
        }
    }

    fn turn(&mut self, is_due: bool, is_awaited: bool) -> Result<(), StoreError> {
        if !self.store.is_open() {
            match self.trouble {
                Some(StoreError::Newer(version)) => return Err(StoreError::Newer(version)),
                Some(_) if !self.store.is_worth_reopening() => return Err(StoreError::Closed),
                _ => self.store.open()?,
            }
        }
        if self.opening != self.store.openings() {
            self.opening = self.store.openings();
            self.monitor.start_over(&self.store)?;
        }
        self.is_dirty |= self.store.take_in(self.retention.max_size, |it| self.monitor.push(it))?;
        let pace = if is_due && !self.is_dirty { Pace::Idle } else { Pace::Busy };
        if is_due && self.store.retain(self.retention)? | std::mem::take(&mut self.is_dirty) {
            self.store.sync()?;
        }
        // One step a turn, so that the inboxes do not wait while an older store is indexed. Nor
        // should each query wait for one.
        if is_due || !is_awaited {
            self.store.extend_index(pace);
        }
        Ok(())
    }

    fn report(&mut self, outcome: Result<(), StoreError>) {
        match (outcome, &self.trouble) {
            (Err(error), None) => {
                tracing::error!(
                    "the store cannot be used: {error}. Traffic still flows, and what can be recorded waits in the inbox"
                );
                self.trouble = Some(error);
            }
            (Ok(()), Some(_)) => {
                tracing::warn!("the store is in use again");
                self.trouble = None;
            }
            _ => {}
        }
    }
}
