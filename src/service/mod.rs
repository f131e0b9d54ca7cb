//! A running `serve`: the proxy, the store and the live analysis, wired together.

mod front;
mod keeper;
mod monitor;
mod spares;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::analysis::Ignore;
use crate::arm::WriterNames;
use crate::audit::{self, Entries};
use crate::config::Config;
use crate::home::{Holder, Home, Lock};
use crate::log::{Focus, OnDamage, Pace, Row, Span, Store, StoreError};
use crate::record::{Filter, Run};
use keeper::Keeper;
use monitor::{Live, Monitor};

pub use front::{Front, Settings};
pub use monitor::FINDINGS;

type Rows = Box<dyn Iterator<Item = Result<Row, StoreError>> + Send>;

pub struct Service {
    pub home: Home,
    pub token: String,
    pub front: Front,
    pub store: Arc<Store>,
    pub monitor: Monitor,
    pub ignores: Vec<Ignore>,
    pub names: WriterNames,
    pub stopping: CancellationToken,
    keeper: Keeper,
    _lock: Lock,
}

impl Service {
    /// Opens no port, and does not wait for the store.
    pub fn start(
        home: &Home,
        lock: Lock,
        settings: Settings,
        config: &Config,
    ) -> anyhow::Result<Arc<Self>> {
        let store = Store::closed(home, OnDamage::Mend);
        let (ignores, names) = (config.ignore.clone(), config.writers.clone());
        let monitor = Monitor::start(Arc::clone(&store), ignores.clone(), names.clone())?;
        let spares = monitor.spares.clone();
        let front = Front::start(home, settings, None, move |entry| spares.offer(entry))?;
        let token = home.api_token()?;
        let retention = front.settings().options.retention();
        let keeper = Keeper::start(Arc::clone(&store), retention, monitor.clone())?;
        let (home, stopping) = (home.clone(), CancellationToken::new());
        Ok(Arc::new(Self {
            home,
            token,
            front,
            store,
            monitor,
            ignores,
            names,
            stopping,
            keeper,
            _lock: lock,
        }))
    }

    /// Lets other armtap commands find this process.
    pub fn announce(&self, control: SocketAddr, proxy: SocketAddr, page: &str) {
        let Settings { credential, mut options, .. } = self.front.settings();
        options.upstream_proxy.take_if(|url| url.contains('@'));
        let holder = Holder {
            control,
            proxy: Some(proxy),
            credential,
            options,
            page: Some(page.to_owned()),
            ca_pem: self.front.proxy.authority().pem(),
        };
        if let Err(error) = self.home.announce(&holder) {
            tracing::warn!(
                "other armtap commands will not find this proxy, as proxy.json cannot be written: {error}"
            );
        }
    }

    pub fn is_recording(&self) -> bool {
        self.front.recorder.tally.is_recording() && self.store.is_open()
    }

    /// Waits until every exchange that has finished can be read from the store.
    pub async fn settle(&self) {
        self.front.recorder.settle().await;
        self.keeper.settle().await;
    }

    /// At least what the analysis of `focus` needs. With none, the whole log. It blocks.
    pub fn rows(&self, focus: Option<&Focus>) -> Result<Rows, StoreError> {
        let indexed = |focus| {
            while self.store.extend_index(Pace::Idle).is_some() {}
            self.store.history(focus)
        };
        Ok(match focus.map(indexed).transpose()?.flatten() {
            Some(spans) => Box::new(spans.into_iter().flat_map(Span::rows)),
            None => Box::new(self.store.rows(0, &Filter::default())),
        })
    }

    /// The same as entries, with their writers named. A write that is under way has done nothing
    /// yet, and is left out.
    pub fn history(&self, focus: Option<Focus>) -> Result<Entries, StoreError> {
        let under_way = self.store.under_way()?;
        let over = self
            .rows(focus.as_ref())?
            .filter(move |row| !row.as_ref().is_ok_and(|row| under_way.contains(&row.seq)));
        Ok(audit::named(Box::new(over.map(|row| Ok(row?.entry()?))), &self.names))
    }

    /// Oldest first. It blocks.
    pub fn runs(&self) -> Result<Vec<Run>, StoreError> {
        while self.store.extend_index(Pace::Idle).is_some() {}
        self.store.runs()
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
        self.front.drain(hurry).await;
        self.home.withdraw();
        self.stopping.cancel();
        self.front.recorder.stop().await;
        self.keeper.stop().await;
    }
}
