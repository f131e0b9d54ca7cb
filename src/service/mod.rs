//! A running `serve`: the proxy, the store and the live analysis, wired together.

mod front;
mod keeper;
mod monitor;
mod spares;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::analysis::Ignore;
use crate::home::{Holder, Home, Lock};
use crate::store::{OnDamage, Store};
use keeper::Keeper;
use monitor::{Live, Monitor};

pub use front::{Front, Settings};
pub use monitor::FINDINGS;

pub struct Service {
    pub home: Home,
    pub token: String,
    pub front: Front,
    pub store: Arc<Store>,
    pub monitor: Monitor,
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
        ignores: Vec<Ignore>,
    ) -> anyhow::Result<Arc<Self>> {
        let store = Store::closed(home, OnDamage::Mend);
        let monitor = Monitor::start(Arc::clone(&store), ignores)?;
        let spares = monitor.spares.clone();
        let front = Front::start(home, settings, None, move |entry| spares.offer(entry))?;
        let token = home.api_token()?;
        let retention = front.settings().options.retention();
        let keeper = Keeper::start(Arc::clone(&store), retention, monitor.clone())?;
        let (home, stopping) = (home.clone(), CancellationToken::new());
        Ok(Arc::new(Self { home, token, front, store, monitor, stopping, keeper, _lock: lock }))
    }

    /// Lets other armtap commands find this process.
    pub fn announce(&self, control: SocketAddr, proxy: SocketAddr) {
        let Settings { credential, mut options, .. } = self.front.settings();
        options.upstream_proxy.take_if(|url| url.contains('@'));
        let holder = Holder {
            control,
            proxy: Some(proxy),
            credential,
            options,
            ca_pem: self.front.proxy.authority().pem(),
        };
        if let Err(error) = self.home.announce(&holder) {
            tracing::warn!(
                "other armtap commands will not find this proxy, as proxy.json cannot be written: {error}"
            );
        }
    }

    pub fn is_recording(&self) -> bool {
        !self.front.recorder.tally.is_failing.load(Relaxed) && self.store.is_open()
    }

    /// Waits until every exchange that has finished can be read from the store.
    pub async fn settle(&self) {
        self.front.recorder.settle().await;
        self.keeper.settle().await;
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
