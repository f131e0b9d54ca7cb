//! `serve`: the long-lived proxy, with the API and the page.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use jiff::Timestamp;

use super::diagnostics::ALWAYS;
use super::env::reachable;
use super::{Context, SUCCESS};
use crate::config::{ProxyOptions, ServeOptions};
use crate::service::{ServeLock, Service, Settings};
use crate::shell::Shell;
use crate::sys::Signals;
use crate::{api, home, tls};

const PROXY_PORT: u16 = 8480;
const API_PORT: u16 = 8481;

pub async fn serve(
    context: &Context,
    serve: ServeOptions,
    proxy: ProxyOptions,
) -> anyhow::Result<u8> {
    let serve = serve.or(context.config.serve.clone());
    let options = proxy.or(context.config.proxy.clone());
    let listen = serve.listen.unwrap_or((Ipv4Addr::LOCALHOST, PROXY_PORT).into());
    let api_listen: SocketAddr = serve.api_listen.unwrap_or((Ipv4Addr::LOCALHOST, API_PORT).into());
    match serve.proxy_auth.as_ref().map(|credential| credential.split_once(':')) {
        None => ensure!(
            listen.ip().is_loopback(),
            "a proxy on {listen} would be open to other machines, so it needs a credential: set ARMTAP_PROXY_AUTH or --proxy-auth to USER:PASSWORD"
        ),
        Some(parts) => ensure!(
            parts.is_some_and(|(_, password)| !password.is_empty()),
            "--proxy-auth must be USER:PASSWORD"
        ),
    }
    let home = context.home()?;
    home.create()?;
    // Another command may have the lock for an instant, to see whether it is held.
    let mut attempts = (0..20).map(|_| {
        ServeLock::try_take(home).inspect(|lock| {
            if lock.is_none() {
                std::thread::sleep(Duration::from_millis(10));
            }
        })
    });
    let Some(lock) = attempts.find_map(Result::transpose).transpose()? else {
        bail!(
            "another `armtap serve` is running on {}; use that one, stop it, or choose another --data-dir",
            home.dir().display()
        );
    };
    // A variable only: a flag would show in the list of processes.
    if let Some(token) = std::env::var("ARMTAP_API_TOKEN").ok().filter(|token| !token.is_empty()) {
        home.set_api_token(&token)?;
    }
    let settings = Settings { credential: serve.proxy_auth.clone(), ..Settings::new(options) };
    let service = Service::start(home, lock, settings, &context.config)?;
    let mut signals = Signals::catch()?;

    let opened = open(&service, &serve, listen, api_listen).await;
    if opened.is_ok() {
        while tokio::time::timeout(Duration::from_secs(24 * 3600), signals.next()).await.is_err() {
            service
                .recording_proxy
                .proxy
                .authority()
                .expiry_warning(Timestamp::now())
                .inspect(|warning| tracing::warn!("{warning}"));
        }
        tracing::info!("stopping, once the requests under way have finished");
    }
    service.stop(signals.next()).await;
    opened.map(|()| SUCCESS)
}

async fn open(
    service: &Arc<Service>,
    serve: &ServeOptions,
    listen: SocketAddr,
    api_listen: SocketAddr,
) -> anyhow::Result<()> {
    if let Some(file) = &serve.ca_bundle {
        let bundle = tls::bundle(&service.recording_proxy.proxy.authority().pem());
        home::publish(file, &bundle)
            .with_context(|| format!("cannot write the CA bundle to {}", file.display()))?;
    }
    let (proxy_listener, proxy) = service
        .recording_proxy
        .bind(listen)
        .await
        .context("choose another address with --listen")?;
    let (api_listener, api) = service
        .recording_proxy
        .bind(api_listen)
        .await
        .context("choose another address with --api-listen")?;
    let page = format!(
        "http://{}/{}",
        reachable(api),
        api::serve(service, api_listener, api, &serve.api_allow_host)
    );
    service.announce(
        api::share_settings(&service.recording_proxy, &service.token).await?,
        proxy,
        &page,
    );
    service.recording_proxy.serve(proxy_listener)?;
    tracing::info!(%proxy, data_dir = %service.home.dir().display(), "listening; `{}` points a shell at the proxy", Shell::NATIVE.use_of_env(&service.home.arguments()));
    tracing::info!(target: ALWAYS, %api, "the page is at {page}");
    Ok(())
}
