//! The live analysis, on a thread of its own so that it can never hold up traffic or the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{broadcast, oneshot};

use crate::analysis::{Analyzer, Finding, History, Ignore, Severity, Totals, in_finishing_order};
use crate::record::{Entry, Filter, Summary};
use crate::report::Report;
use crate::store::Store;

/// Past this much waiting, only numbers are queued, and the entries are read back from the store.
const MOST_QUEUED: usize = 3 << 20;
const MARKS: usize = 6000;
const TICK: Duration = Duration::from_millis(300);

/// Something for the event stream, with its JSON.
#[derive(Clone)]
pub struct Event {
    pub kind: &'static str,
    pub json: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    method: &'static str,
    status: &'static str,
}

enum Feed {
    Entry(Box<Entry>),
    Stored(u64),
    Ask(Box<dyn FnOnce(&mut Live) + Send>),
}

#[derive(Clone)]
pub struct Monitor {
    feed: Sender<Feed>,
    queued_bytes: Arc<AtomicUsize>,
    events: broadcast::Sender<Event>,
}

pub struct Live {
    pub analyzer: Analyzer,
    pub ignores: Vec<Ignore>,
    /// The totals of what was in the store when this process began.
    pub inherited: Totals,
    pub requests: Family<RequestLabels, Counter>,
    announces: bool,
    events: broadcast::Sender<Event>,
    /// By resource: each finding's id, severity, count, and whether it was active.
    announced: HashMap<String, Vec<(String, Severity, u64, bool)>>,
}

impl Monitor {
    pub fn start(
        store: Arc<Store>,
        ignores: Vec<Ignore>,
        announces: bool,
    ) -> std::io::Result<Self> {
        let ((feed, queue), events) = (mpsc::channel(), broadcast::channel(1024).0);
        let monitor = Self { feed, queued_bytes: Arc::default(), events: events.clone() };
        let analyzer = Analyzer::new(History { marks: MARKS, ..History::default() });
        let (inherited, requests, announced) = Default::default();
        let mut live =
            Live { analyzer, ignores, inherited, requests, announces, events, announced };
        let (backlog, queued_bytes) =
            (store.entries(&Filter::default()), Arc::clone(&monitor.queued_bytes));
        std::thread::Builder::new().name("monitor".into()).spawn(move || {
            let lacking =
                |error: &_| tracing::warn!("the analysis lacks part of the store: {error}");
            let backlog = backlog.filter_map(|entry| entry.inspect_err(lacking).ok());
            in_finishing_order(backlog).for_each(|entry| live.analyzer.push(&entry));
            live.inherited = live.analyzer.final_verdict().totals;
            live.follow(&queue, &store, &queued_bytes);
        })?;
        Ok(monitor)
    }

    pub fn push(&self, entry: Entry) {
        let has_room = self.queued_bytes.load(Relaxed) < MOST_QUEUED;
        self.queued_bytes.fetch_add(if has_room { entry.weight() } else { 0 }, Relaxed);
        _ = self.feed.send(if has_room {
            Feed::Entry(entry.into())
        } else {
            Feed::Stored(entry.seq)
        });
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Live) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, wait) = oneshot::channel();
        self.feed.send(Feed::Ask(Box::new(move |live| _ = answer.send(ask(live))))).ok()?;
        wait.await.ok()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }
}

impl Live {
    pub fn report(&self) -> Report {
        Report::new(self.analyzer.verdict(Timestamp::now()), &self.ignores)
    }

    fn follow(&mut self, queue: &Receiver<Feed>, store: &Arc<Store>, queued_bytes: &AtomicUsize) {
        let (mut due, mut nearby) = (Instant::now(), Vec::<crate::store::Row>::new());
        loop {
            match queue.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Feed::Entry(entry)) => {
                    queued_bytes.fetch_sub(entry.weight(), Relaxed);
                    self.take(&entry);
                }
                Ok(Feed::Stored(seq)) => {
                    let find = |rows: &[crate::store::Row]| {
                        rows.iter().find(|row| row.seq == seq).and_then(|row| row.entry().ok())
                    };
                    // A write that was still in flight when its neighbours were read is read again.
                    let entry =
                        find(&nearby).filter(|entry| entry.status.is_some()).or_else(|| {
                            nearby = store
                                .rows(seq.saturating_sub(64), &Filter::default())
                                .take(256)
                                .flatten()
                                .collect();
                            find(&nearby)
                        });
                    self.take(&entry.unwrap_or_else(|| {
                        Entry::gap(seq, Timestamp::now(), "the analysis fell behind", 1)
                    }));
                }
                Ok(Feed::Ask(ask)) => ask(self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let started = Instant::now();
            if started >= due {
                if self.announces {
                    self.announce();
                }
                // However many resources are busy, this takes a small share of the time.
                due = Instant::now() + TICK.max(started.elapsed() * 40);
            }
        }
    }

    fn take(&mut self, entry: &Entry) {
        self.analyzer.push(entry);
        if entry.is_exchange() {
            let methods = ["GET", "PUT", "PATCH", "DELETE", "POST", "HEAD"];
            let classes = ["none", "1xx", "2xx", "3xx", "4xx", "5xx"];
            let method =
                methods.into_iter().find(|method| *method == entry.method).unwrap_or("other");
            let status =
                classes.get(usize::from(entry.status.unwrap_or(0) / 100)).unwrap_or(&"other");
            self.requests.get_or_create(&RequestLabels { method, status }).inc();
        }
        if self.events.receiver_count() > 0 {
            self.publish("exchange", &Summary::from(entry));
        }
    }

    fn publish(&self, kind: &'static str, data: &impl serde::Serialize) {
        if let Ok(json) = serde_json::to_string(data) {
            _ = self.events.send(Event { kind, json: json.into() });
        }
    }

    fn announce(&mut self) {
        for (resource, mut findings) in self.analyzer.fresh_findings() {
            Ignore::apply(&self.ignores, &mut findings);
            findings.iter_mut().for_each(|finding| finding.end_if_quiet(Timestamp::now()));
            let known = self.announced.remove(resource.key()).unwrap_or_default();
            let state = |finding: &Finding| {
                (finding.id.clone(), finding.severity, finding.count, finding.active)
            };
            for finding in findings.iter().filter(|finding| !known.contains(&state(finding))) {
                self.publish("finding", finding);
                let before = known
                    .iter()
                    .find(|(id, ..)| *id == finding.id)
                    .map(|(_, severity, _, active)| (*severity, *active));
                if finding.severity > Severity::Note
                    && before != Some((finding.severity, finding.active))
                    && (finding.active || before.is_some())
                {
                    log(finding);
                }
            }
            if !findings.is_empty() {
                self.announced
                    .insert(resource.key().to_owned(), findings.iter().map(state).collect());
            }
        }
    }
}

fn log(finding: &Finding) {
    let suspect = finding.culprit().map_or("", |suspect| suspect.path.as_str());
    tracing::warn!(
        rule = %finding.rule, severity = %finding.severity, active = finding.active, id = %finding.id, resource = finding.resource, suspect,
        symptom_of = finding.symptom_of, "{}{}", crate::report::terminal::inert(&finding.title), if finding.active { "" } else { " (ended)" }
    );
}
