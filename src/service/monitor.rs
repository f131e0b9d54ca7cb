//! The live analysis, on a thread of its own so that it can never hold up traffic or the log.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{broadcast, oneshot};

use super::follower::{Follower, News};
use crate::analysis::{Analyzer, Finding, Ignore, Severity, Totals, in_finishing_order};
use crate::arm::WriterNames;
use crate::log::{Log, LogError, Row};
use crate::record::{Entry, Summary};
use crate::report::Report;

/// The target under which findings are logged as they arise.
pub const FINDINGS: &str = "armtap::findings";
/// How often the log is looked at, and how often findings are.
const POLL: Duration = Duration::from_millis(20);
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

type Question = Box<dyn FnOnce(&mut Live) + Send>;

#[derive(Clone)]
pub struct Monitor {
    questions: Sender<Question>,
    events: broadcast::Sender<Event>,
}

pub struct Live {
    pub analyzer: Analyzer,
    ignores: Vec<Ignore>,
    names: WriterNames,
    /// The totals of what was in the log when this process began.
    pub inherited: Option<Totals>,
    started: Timestamp,
    /// Panics outside the analyser, which counts its own.
    pub failures: u64,
    pub requests: Family<RequestLabels, Counter>,
    events: broadcast::Sender<Event>,
    /// By resource: each finding's id, severity, count, and whether it was active.
    announced: HashMap<String, Vec<(String, Severity, u64, bool)>>,
}

impl Monitor {
    pub fn start(log: Arc<Log>, ignores: Vec<Ignore>, names: WriterNames) -> std::io::Result<Self> {
        let (questions, queue) = mpsc::channel();
        let events = broadcast::channel(1024).0;
        let monitor = Self { questions, events: events.clone() };
        let started = Timestamp::now();
        let mut live = Live {
            analyzer: Analyzer::default(),
            ignores,
            names,
            inherited: None,
            started,
            failures: 0,
            requests: Family::default(),
            events,
            announced: HashMap::default(),
        };
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || live.follow(&queue, &log))?;
        Ok(monitor)
    }

    /// It is answered once the analysis has caught up with the log.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Live) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, wait) = oneshot::channel();
        self.questions.send(Box::new(move |live| _ = answer.send(ask(live)))).ok()?;
        wait.await.ok()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }
}

impl Live {
    pub fn report(&self) -> Report {
        Report::new(self.analyzer.analysis(Timestamp::now()), &self.ignores)
    }

    fn follow(&mut self, queue: &Receiver<Question>, log: &Arc<Log>) {
        let mut follower = Follower::new(Arc::clone(log));
        let mut pause = POLL;
        let mut due = Instant::now();
        loop {
            let questions: Vec<_> = match queue.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.into_iter().chain(queue.try_iter()).collect(),
            };
            let started = Instant::now();
            // The merger says what is wrong with a log that cannot be read.
            let news = follower.poll().ok().flatten();
            // Inboxes that nobody merges take longer and longer to read.
            pause = if log.is_merged() { POLL } else { TICK.max(started.elapsed() * 10) };
            if let Some(news) = news {
                self.guarded(|live| live.take_in(news));
            }
            for question in questions {
                self.guarded(question);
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

    fn take_in(&mut self, news: News) {
        let (rows, is_news) = match news {
            News::Further(rows) => (rows, true),
            News::Whole(rows) => {
                self.analyzer = Analyzer::default();
                (rows, self.inherited.is_none())
            }
        };
        let entry = |row: Result<Row, LogError>| {
            row.and_then(|row| row.entry()).unwrap_or_else(|error| {
                tracing::warn!("the analysis lacks part of the log: {error}");
                Entry::gap(0, Timestamp::UNIX_EPOCH, "the log could not be read", 0)
            })
        };
        for mut entry in in_finishing_order(rows.map(entry)) {
            let is_news = is_news && entry.time >= self.started;
            if is_news {
                self.note_inherited();
            }
            self.names.give(entry.writer.as_mut());
            self.analyzer.push(&entry);
            if is_news {
                self.tell_of(&entry);
            }
        }
        self.note_inherited();
    }

    fn note_inherited(&mut self) {
        self.inherited.get_or_insert_with(|| self.analyzer.final_analysis().totals);
    }

    fn tell_of(&mut self, entry: &Entry) {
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
            for finding in &mut findings {
                finding.end_if_quiet(Timestamp::now());
            }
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
        target: FINDINGS, rule = %finding.rule, severity = %finding.severity, active = finding.active, id = %finding.id, resource = finding.resource, suspect,
        symptom_of = finding.symptom_of, "{}{}", crate::report::terminal::inert(&finding.title), if finding.active { "" } else { " (ended)" }
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;

    #[tokio::test]
    async fn a_panic_costs_one_answer_and_is_counted() {
        let log = Log::new(&Home::new("unused".as_ref()));
        let monitor = Monitor::start(log, Vec::new(), WriterNames::default()).unwrap();
        assert_eq!(monitor.ask(|_| -> u64 { panic!("on purpose") }).await, None);
        assert_eq!(monitor.ask(|live| live.failures).await, Some(1));
    }
}
