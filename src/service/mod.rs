//! A running armtap: the store, its recorder, the live analysis and the proxy, wired together.

mod monitor;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::analysis::Ignore;
use crate::config::ProxyOptions;
use crate::home::{Holder, Home, Lock};
use crate::proxy::{Backend, Dialer, Forwarder, Proxy};
use crate::redact::Redactor;
use crate::store::{Recorder, Retention, Store};
use crate::tls::{self, Authority};

use monitor::{Live, Monitor};

/// Kubernetes waits 30 seconds, and Compose is told to.
const DRAIN_TIME: Duration = Duration::from_secs(25);

pub struct Settings {
    pub home: Home,
    pub options: ProxyOptions,
    /// The hosts that are not reached through the upstream proxy.
    pub no_proxy: String,
    pub ignores: Vec<Ignore>,
    /// `user:password`, if clients must sign in to the proxy.
    pub credential: Option<String>,
    /// Log findings as they arise.
    pub announces: bool,
}

pub struct Service {
    pub settings: Settings,
    pub token: String,
    pub store: Arc<Store>,
    pub recorder: Recorder,
    pub monitor: Monitor,
    pub proxy: Arc<Proxy>,
    /// One for each command that is running behind the proxy. Closed once no more may join.
    pub leases: TaskTracker,
    pub stopping: CancellationToken,
    dialer: Dialer,
    _lock: Lock,
}

impl Service {
    /// Opens no port. Everything that can be wrong with the settings shows here.
    pub fn start(mut settings: Settings, lock: Lock) -> anyhow::Result<Arc<Self>> {
        crate::sys::survive_file_size_limit();
        settings.options = settings.options.with_defaults();
        let Settings { home, options, .. } = &settings;
        let dialer = Dialer::new(
            options.connect_to.clone(),
            options.upstream_proxy.as_deref(),
            &settings.no_proxy,
        )?;
        let trust = tls::client_config(&options.upstream_ca)?;
        let authority =
            Authority::choose(home, options.ca_cert.as_deref(), options.ca_key.as_deref())?;
        authority.expiry_warning(Timestamp::now()).inspect(|warning| tracing::warn!("{warning}"));
        let (token, redactor) = (home.api_token()?, Redactor::new(home.redaction_key()?));

        let store = Store::open_or_replace(&home.store());
        let monitor =
            Monitor::start(Arc::clone(&store), settings.ignores.clone(), settings.announces)?;
        let retention = Retention {
            max_size: options.max_size.map(|size| size.as_u64()).filter(|size| *size > 0),
            max_age: options.max_age.map(|age| age.0),
        };
        let feed = monitor.clone();
        let recorder = Recorder::start(Arc::clone(&store), redactor, retention, move |entry| {
            feed.push(entry)
        })?;
        let timeout = options.upstream_timeout.map_or(Duration::MAX, |age| age.0);
        let forwarder =
            Forwarder::new(dialer.clone(), trust, timeout, recorder.clone(), options.scope.clone());
        let proxy = Proxy::new(
            authority,
            Backend::Forward(forwarder.into()),
            settings.credential.as_deref(),
        );
        let (leases, stopping) = Default::default();
        Ok(Arc::new(Self {
            settings,
            token,
            store,
            recorder,
            monitor,
            proxy,
            leases,
            stopping,
            dialer,
            _lock: lock,
        }))
    }

    pub async fn bind(&self, address: SocketAddr) -> anyhow::Result<(TcpListener, SocketAddr)> {
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let bound = listener.local_addr()?;
        self.dialer.avoid(bound);
        Ok((listener, bound))
    }

    pub async fn bind_loopback(&self) -> anyhow::Result<(TcpListener, SocketAddr)> {
        self.bind((Ipv4Addr::LOCALHOST, 0).into()).await
    }

    /// Lets other armtap commands find this process.
    pub fn announce(&self, control: SocketAddr, proxy: Option<SocketAddr>) -> Holder {
        let holder = Holder {
            control,
            proxy,
            credential: self.settings.credential.clone(),
            ca_pem: self.proxy.authority().pem(),
        };
        if let Err(error) = self.settings.home.announce(&holder) {
            tracing::warn!(
                "other armtap commands will not find this proxy, as proxy.json cannot be written: {error}"
            );
        }
        holder
    }

    /// Runs `ask` on an analysis that has seen every exchange that has finished.
    pub async fn analyse<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Live) -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        self.recorder.settle().await;
        self.monitor.ask(ask).await.context(
            "the analysis has stopped; traffic is still recorded, and a restart brings it back",
        )
    }

    /// Waits for joined commands and for requests under way, unless `hurry` ends first, and then
    /// puts everything on the disk.
    pub async fn stop(&self, hurry: impl Future) {
        self.leases.close();
        let orderly = async {
            if tokio::time::timeout(Duration::from_millis(500), self.leases.wait()).await.is_err() {
                tracing::warn!(
                    "waiting for the commands that have joined this proxy; a further signal stops it at once"
                );
                self.leases.wait().await;
            }
            self.proxy.drain(DRAIN_TIME).await;
        };
        tokio::select! {
            () = orderly => {}
            _ = hurry => {}
        }
        self.settings.home.withdraw();
        self.stopping.cancel();
        self.recorder.stop().await;
    }
}
