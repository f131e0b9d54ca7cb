//! A running `serve`: the proxy, the log and the live analysis, wired together.

mod follower;
mod merger;
mod monitor;
mod note;
mod recording_proxy;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::analysis::Ignore;
use crate::arm::WriterNames;
use crate::audit::{self, Entries};
use crate::config::Config;
use crate::home::Home;
use crate::log::{Focus, Log, LogError};
use merger::Merger;
use monitor::{Live, Monitor};

pub use monitor::FINDINGS;
pub use note::{ServeLock, ServeNote};
pub use recording_proxy::{RecordingProxy, Settings};

pub struct Service {
    pub home: Home,
    pub token: String,
    pub recording_proxy: RecordingProxy,
    pub log: Arc<Log>,
    pub monitor: Monitor,
    pub ignores: Vec<Ignore>,
    pub names: WriterNames,
    pub stopping: CancellationToken,
    merger: Merger,
    /// Given up when it starts to stop, so that the next `serve` need not wait.
    lock: Mutex<Option<ServeLock>>,
}

impl Service {
    /// Opens no port, and does not wait for the log.
    pub fn start(
        home: &Home,
        lock: ServeLock,
        settings: Settings,
        config: &Config,
    ) -> anyhow::Result<Arc<Self>> {
        let log = Log::with_retention(home, settings.options.retention());
        let ignores = config.ignore.clone();
        let names = config.writers.clone();
        let monitor = Monitor::start(Arc::clone(&log), ignores.clone(), names.clone())?;
        let recording_proxy =
            RecordingProxy::start(home, settings, None, Some(log.entry_cache.clone()))?;
        let token = home.api_token()?;
        let merger = Merger::start(Arc::clone(&log))?;
        let home = home.clone();
        let stopping = CancellationToken::new();
        Ok(Arc::new(Self {
            home,
            token,
            recording_proxy,
            log,
            monitor,
            ignores,
            names,
            stopping,
            merger,
            lock: Some(lock).into(),
        }))
    }

    /// Lets other armtap commands find this process.
    pub fn announce(&self, control: SocketAddr, proxy: SocketAddr, page: &str) {
        let Settings { credential, mut options, no_proxy, .. } = self.recording_proxy.settings();
        options.upstream_proxy.take_if(|url| url.contains('@'));
        let note = ServeNote {
            control,
            proxy,
            no_proxy,
            credential,
            options,
            page: page.to_owned(),
            ca_pem: self.recording_proxy.proxy.authority().pem(),
        };
        if let Err(error) = note.write(&self.home) {
            tracing::warn!(
                "other armtap commands will not find this proxy, as proxy.json cannot be written: {error}"
            );
        }
    }

    pub fn is_recording(&self) -> bool {
        self.recording_proxy.recorder.counts.is_recording() && !self.merger.is_failing()
    }

    /// Waits until every exchange that has finished can be read from the log.
    pub async fn settle(&self) {
        self.recording_proxy.recorder.settle().await;
        self.merger.settle().await;
    }

    /// At least what the analysis of `focus` needs, with the writers named. A write that is under way
    /// has done nothing yet, and is left out. It blocks.
    pub fn history(&self, focus: &Focus) -> Result<Entries, LogError> {
        let snapshot = self.log.read()?;
        let under_way = snapshot.under_way();
        let entries = snapshot.history(focus)?.map(|entry| Ok(entry?));
        let over =
            entries.filter(move |it| !it.as_ref().is_ok_and(|it| under_way.contains(&it.seq)));
        Ok(audit::named(Box::new(over), &self.names))
    }

    /// Runs `ask` on an analysis that has seen every exchange that has finished.
    pub async fn analyse<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Live) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        self.settle().await;
        self.monitor.ask(ask).await.context(
            "the analysis failed on this request, which is a bug in armtap; traffic is still recorded",
        )
    }

    /// Waits for requests under way, unless `hurry` ends first, and then puts everything on the disk.
    pub async fn stop(&self, hurry: impl Future) {
        ServeNote::remove(&self.home);
        *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.recording_proxy.drain(hurry).await;
        self.stopping.cancel();
        self.recording_proxy.recorder.stop().await;
        self.merger.settle().await;
    }
}
