//! The thread that merges the log for `serve`. While it cannot, entries wait in their inboxes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::log::{Log, PATIENCE};

/// How often the inboxes are merged when nobody asks.
const TICK: Duration = Duration::from_millis(50);
/// The least pause after a failure.
const RETRY: Duration = Duration::from_millis(500);

pub struct Merger {
    requests: Sender<oneshot::Sender<()>>,
    is_failing: Arc<AtomicBool>,
}

impl Merger {
    pub fn start(log: Arc<Log>) -> std::io::Result<Self> {
        let (requests, queue) = mpsc::channel();
        let merger = Self { requests, is_failing: Arc::default() };
        let is_failing = Arc::clone(&merger.is_failing);
        std::thread::Builder::new()
            .name("merger".into())
            .spawn(move || work(&log, &queue, &is_failing))?;
        Ok(merger)
    }

    /// Waits until all that is in the inboxes has been merged, or cannot be.
    pub async fn settle(&self) {
        let (done, wait) = oneshot::channel();
        _ = self.requests.send(done);
        _ = tokio::time::timeout(PATIENCE, wait).await;
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }
}

fn work(log: &Arc<Log>, queue: &Receiver<oneshot::Sender<()>>, is_failing: &AtomicBool) {
    let mut waiting = Vec::new();
    let mut due = Instant::now();
    loop {
        let started = Instant::now();
        if started >= due {
            let error = log.merge().err();
            if error.is_some() {
                // A migration can take long to fail.
                due = Instant::now() + RETRY.max(started.elapsed() * 10);
            }
            match (is_failing.swap(error.is_some(), Relaxed), error) {
                (false, Some(error)) => tracing::error!(
                    "the log cannot be written: {error}. Traffic still flows, and what can be recorded waits in the inbox"
                ),
                (true, None) => tracing::warn!("the log is being written again"),
                _ => {}
            }
        }
        if let Some(removed) = log.take_removed() {
            tracing::info!("{removed}");
        }
        // Dropping them is the answer.
        waiting.clear();
        match queue.recv_timeout(TICK) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => waiting.extend(first.into_iter().chain(queue.try_iter())),
        }
    }
}
