//! A proxy with its recorder. This is all that traffic depends on: it needs neither a lock nor
//! any other process.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::arm::host::ArmHost;
use crate::config::ProxyOptions;
use crate::home::Home;
use crate::log::{EntryCache, Recorder};
use crate::proxy::{Backend, Dialer, Forwarder, Proxy};
use crate::record::Run;
use crate::tls::{self, Authority, ClientEnvironment};

/// Kubernetes waits 30 seconds, and Compose is told to.
const DRAIN_TIME: Duration = Duration::from_secs(25);

/// How a proxy is set up. A `run` takes what it was not given from the proxy beside it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub options: ProxyOptions,
    /// The hosts that are not reached through the upstream proxy.
    pub no_proxy: String,
    /// `user:password`, if clients must sign in to the proxy.
    pub credential: Option<String>,
    /// The listeners of this data directory's proxies, which `HTTPS_PROXY` may well name. Going
    /// through one would record everything twice.
    pub listeners: Vec<SocketAddr>,
}

impl Settings {
    pub fn new(options: ProxyOptions) -> Self {
        let no_proxy = ClientEnvironment::users_no_proxy();
        Self { options, no_proxy, credential: None, listeners: Vec::new() }
    }
}

pub struct RecordingProxy {
    settings: Settings,
    pub recorder: Recorder,
    pub proxy: Arc<Proxy>,
    dialer: Dialer,
}

impl RecordingProxy {
    /// Opens no port. Everything that can be wrong with the settings shows here.
    pub fn start(
        home: &Home,
        mut settings: Settings,
        run: Option<Run>,
        entry_cache: Option<EntryCache>,
    ) -> anyhow::Result<Self> {
        crate::sys::survive_file_size_limit();
        home.create()?;
        settings.options = settings.options.with_defaults();
        let options = &settings.options;
        let dialer = Dialer::new(
            options.connect_to.clone(),
            options.upstream_proxy.as_deref(),
            &settings.no_proxy,
        )?;
        for listener in &settings.listeners {
            dialer.avoid(*listener);
        }
        let trust = tls::client_config(&options.upstream_ca)?;
        let authority = Authority::choose(home, options)?;
        if let Some(warning) = authority.expiry_warning(Timestamp::now()) {
            tracing::warn!("{warning}");
        }

        let recorder = Recorder::start(&home.inboxes(), home.redaction_key()?, run, entry_cache)?;
        let timeout = options.upstream_timeout.filter(|age| !age.0.is_zero());
        let timeout = timeout.map_or(Duration::MAX, |age| age.0);
        let forwarder =
            Forwarder::new(dialer.clone(), trust, timeout, recorder.clone(), options.scope.clone());
        let backend = Backend::Forward(forwarder.into());
        let further: Vec<_> = options.arm_host.iter().map(ArmHost::as_str).collect();
        let proxy = Proxy::new(authority, &further, backend, settings.credential.as_deref());
        Ok(Self { settings, recorder, proxy, dialer })
    }

    /// With all that came from the environment filled in, and without retention, which is the log's.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings { listeners: self.dialer.avoided(), ..self.settings.clone() };
        settings.options.upstream_proxy = Some(self.dialer.upstream_proxy().to_owned());
        settings.options.max_size = None;
        settings.options.max_age = None;
        settings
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

    /// Takes traffic on a loopback port of its own.
    pub async fn listen(&self) -> anyhow::Result<SocketAddr> {
        let (listener, address) = self.bind_loopback().await?;
        self.serve(listener)?;
        Ok(address)
    }

    pub fn serve(&self, listener: TcpListener) -> std::io::Result<()> {
        Arc::clone(&self.proxy).start(listener.into_std()?, std::future::pending())
    }

    /// Waits for the requests under way, unless `hurry` ends first.
    pub async fn drain(&self, hurry: impl Future) {
        tokio::select! {
            () = self.proxy.drain(DRAIN_TIME) => {}
            _ = hurry => {}
        }
    }
}
