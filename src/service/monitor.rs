//! The live analysis, on a thread of its own so that it can never hold up traffic or the log.

use std::panic::{AssertUnwindSafe, catch_unwind};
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

use super::spares::Spares;
use crate::analysis::{Analyzer, Finding, Ignore, Severity, Totals, in_finishing_order};
use crate::arm::WriterNames;
use crate::log::{Arrival, Row, Store, StoreError};
use crate::record::{Entry, Filter, Summary};
use crate::report::Report;

/// Past this much waiting, only numbers are queued, and the entries are read back from the store.
const MOST_QUEUED: usize = 3 << 20;
/// The target under which findings are logged as they arise.
pub const FINDINGS: &str = "armtap::findings";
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
    Arrival(Arrival),
    /// All that the store holds, which takes the place of all that came before.
    Backlog(Box<dyn Iterator<Item = Result<Entry, StoreError>> + Send>),
    Ask(Box<dyn FnOnce(&mut Live) + Send>),
}

#[derive(Clone)]
pub struct Monitor {
    pub spares: Spares,
    feed: Sender<Feed>,
    queued_bytes: Arc<AtomicUsize>,
    events: broadcast::Sender<Event>,
}

pub struct Live {
    pub analyzer: Analyzer,
    ignores: Vec<Ignore>,
    names: WriterNames,
    /// The totals of what was in the store when this process began.
    pub inherited: Option<Totals>,
    /// Panics outside the analyser, which counts its own.
    pub failures: u64,
    pub requests: Family<RequestLabels, Counter>,
    events: broadcast::Sender<Event>,
    /// By resource: each finding's id, severity, count, and whether it was active.
    announced: HashMap<String, Vec<(String, Severity, u64, bool)>>,
}

impl Monitor {
    pub fn start(
        store: Arc<Store>,
        ignores: Vec<Ignore>,
        names: WriterNames,
    ) -> std::io::Result<Self> {
        let ((feed, queue), events) = (mpsc::channel(), broadcast::channel(1024).0);
        let spares = Spares::default();
        let monitor = Self {
            spares: spares.clone(),
            feed,
            queued_bytes: Arc::default(),
            events: events.clone(),
        };
        let (analyzer, inherited, failures, requests, announced) = Default::default();
        let mut live =
            Live { analyzer, ignores, names, inherited, failures, requests, events, announced };
        let queued_bytes = Arc::clone(&monitor.queued_bytes);
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || live.follow(&queue, &store, &spares, &queued_bytes))?;
        Ok(monitor)
    }

    /// Analyses the store afresh, as far as it goes now.
    pub fn start_over(&self, store: &Arc<Store>) -> Result<(), StoreError> {
        // These will arrive when they finish.
        let under_way = store.under_way()?;
        let is_over = move |entry: &Result<Entry, _>| {
            !entry.as_ref().is_ok_and(|entry| under_way.contains(&entry.seq))
        };
        _ = self
            .feed
            .send(Feed::Backlog(Box::new(store.entries(&Filter::default()).filter(is_over))));
        Ok(())
    }

    pub fn push(&self, arrival: Arrival) {
        _ = self.feed.send(Feed::Arrival(match arrival {
            Arrival::Row(row) if self.queued_bytes.load(Relaxed) < MOST_QUEUED => {
                self.queued_bytes.fetch_add(row.line.len(), Relaxed);
                Arrival::Row(row)
            }
            Arrival::Row(Row { seq, .. }) | Arrival::Stored(seq) => Arrival::Stored(seq),
        }));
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

    fn follow(
        &mut self,
        queue: &Receiver<Feed>,
        store: &Arc<Store>,
        spares: &Spares,
        queued_bytes: &AtomicUsize,
    ) {
        let (mut due, mut nearby) = (Instant::now(), Vec::new());
        loop {
            match queue.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Feed::Arrival(arrival)) => {
                    let (seq, entry) = match arrival {
                        Arrival::Row(row) => {
                            queued_bytes.fetch_sub(row.line.len(), Relaxed);
                            nearby = Vec::new();
                            (row.seq, spares.take(&row).or_else(|| row.entry().ok()))
                        }
                        Arrival::Stored(seq) => (seq, read_back(store, seq, &mut nearby)),
                    };
                    let gap = || Entry::gap(seq, Timestamp::now(), "the analysis fell behind", 1);
                    self.guarded(|live| live.take(entry.unwrap_or_else(gap)));
                }
                Ok(Feed::Backlog(entries)) => self.guarded(|live| live.start_over(entries)),
                Ok(Feed::Ask(ask)) => self.guarded(ask),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let started = Instant::now();
            if started >= due {
                self.guarded(Self::announce);
                // However many resources are busy, this takes a small share of the time.
                due = Instant::now() + TICK.max(started.elapsed() * 40);
            }
        }
    }

    /// A panic costs one answer or one entry. The panic hook has reported it.
    fn guarded(&mut self, act: impl FnOnce(&mut Self)) {
        self.failures += u64::from(catch_unwind(AssertUnwindSafe(|| act(self))).is_err());
    }

    fn start_over(&mut self, entries: impl Iterator<Item = Result<Entry, StoreError>>) {
        self.analyzer = Analyzer::default();
        let or_gap = |error: StoreError| {
            // It is closed when armtap stops, and after a failure, which the keeper reports.
            if !matches!(error, StoreError::Closed) {
                tracing::warn!("the analysis lacks part of the store: {error}");
            }
            Entry::gap(0, Timestamp::now(), "the store could not be read", 0)
        };
        in_finishing_order(entries.map(|entry| entry.unwrap_or_else(or_gap)))
            .for_each(|mut entry| self.push(&mut entry));
        self.inherited.get_or_insert_with(|| self.analyzer.final_verdict().totals);
    }

    fn push(&mut self, entry: &mut Entry) {
        self.names.give(entry.writer.as_mut());
        self.analyzer.push(entry);
    }

    fn take(&mut self, mut entry: Entry) {
        self.push(&mut entry);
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
            self.publish("exchange", &Summary::from(&entry));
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

/// A write that was still under way when its neighbours were read is read again.
fn read_back(store: &Arc<Store>, seq: u64, nearby: &mut Vec<Row>) -> Option<Entry> {
    let find = |rows: &[Row]| rows.iter().find(|row| row.seq == seq)?.entry().ok();
    find(nearby).filter(|entry| entry.status.is_some()).or_else(|| {
        let span = store.stretches(seq - 1, &Filter::default()).next()?.ok()?;
        *nearby = span.rows().into_iter().flatten().collect();
        find(nearby)
    })
}

fn log(finding: &Finding) {
    let suspect = finding.culprit().map_or("", |suspect| suspect.path.as_str());
    tracing::warn!(
        target: FINDINGS, rule = %finding.rule, severity = %finding.severity, active = finding.active, id = %finding.id, resource = finding.resource, suspect,
        symptom_of = finding.symptom_of, "{}{}", crate::report::terminal::inert(&finding.title), if finding.active { "" } else { " (ended)" }
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;
    use crate::log::OnDamage;

    #[tokio::test]
    async fn a_panic_costs_one_answer_and_is_counted() {
        let store = Store::closed(&Home::new("unused".as_ref()), OnDamage::Fail);
        let monitor = Monitor::start(store, Vec::new(), WriterNames::default()).unwrap();
        assert_eq!(monitor.ask(|_| -> u64 { panic!("on purpose") }).await, None);
        assert_eq!(monitor.ask(|live| live.failures).await, Some(1));
    }
}
