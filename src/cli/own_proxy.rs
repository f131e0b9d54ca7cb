//! A command's use of the proxy: starts one if none holds the data directory, and then joins
//! whichever does.

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::process::Command;

use super::access::{Access, access};
use super::env::proxy_url;
use super::{Context, child, tell};
use crate::analysis::Severity;
use crate::api::{self, Client, Lease, Refusal, RunSummary};
use crate::config::ProxyOptions;
use crate::report::plural;
use crate::service::{Service, Settings};
use crate::sys::Signals;
use crate::tls::{self, ClientEnvironment};

pub struct Joined {
    /// The proxy, if this process has had to start it.
    service: Option<Arc<Service>>,
    pub client: Client,
    lease: Lease,
    pub signals: Signals,
}

impl Joined {
    pub async fn new(context: &Context, options: &ProxyOptions) -> anyhow::Result<Self> {
        let options = options.clone().or(context.config.proxy.clone());
        let (service, client, lease) = join(context, options).await?;
        Ok(Self { service, client, lease, signals: Signals::catch()? })
    }

    /// A command that goes through the proxy, and the CA bundle that must outlive it.
    pub fn command(
        &self,
        context: &Context,
        words: &[OsString],
    ) -> anyhow::Result<(Command, NamedTempFile)> {
        let (home, holder) = (context.home()?, &self.client.holder);
        let builder = || tempfile::Builder::new().prefix("armtap-ca-").suffix(".pem").tempfile();
        let mut bundle = builder()
            .or_else(|_| NamedTempFile::new_in(home.dir()))
            .map_err(|error| home.error(error))?;
        bundle.write_all(tls::bundle(&holder.ca_pem).as_bytes())?;
        let (proxy_url, no_proxy) = (
            proxy_url(self.lease.address, holder.credential.as_deref()),
            ClientEnvironment::users_no_proxy(),
        );
        let mut command = child::command(words);
        command.envs(
            ClientEnvironment { proxy_url: &proxy_url, bundle: bundle.path(), no_proxy: &no_proxy }
                .variables(),
        );
        Ok((command, bundle))
    }

    /// What has gone through the proxy so far, unless a signal comes first.
    pub async fn summary(&mut self) -> anyhow::Result<RunSummary> {
        tokio::select! {
            summary = self.client.summary(&self.lease) => summary,
            _ = self.signals.next() => Err(anyhow::anyhow!("interrupted")),
        }
    }

    pub async fn leave(mut self) {
        drop(self.lease);
        if let Some(service) = self.service {
            // One stray Ctrl-C must not cut off somebody else's apply.
            service.stop(async { (self.signals.next().await, self.signals.next().await) }).await;
        }
    }
}

async fn join(
    context: &Context,
    options: ProxyOptions,
) -> anyhow::Result<(Option<Arc<Service>>, Client, Lease)> {
    let home = context.home()?;
    let mut tries = 0..400;
    loop {
        let (service, client) = match access(home).await? {
            Access::Through(client) => (None, client),
            Access::Own(lock) => {
                let settings = Settings {
                    home: home.clone(),
                    options: options.clone(),
                    ignores: Vec::new(),
                    credential: None,
                    announces: false,
                    no_proxy: ClientEnvironment::users_no_proxy(),
                };
                let service = Service::start(settings, lock)?;
                let client =
                    Client::new(api::serve_control(&service, None).await?, service.token.clone());
                (Some(service), client)
            }
        };
        let is_refusal = |error: &anyhow::Error| {
            error
                .downcast_ref::<Refusal>()
                .is_some_and(|refusal| refusal.status != http::StatusCode::GONE)
        };
        match client.join(&options).await {
            Ok(lease) => return Ok((service, client, lease)),
            Err(error) if service.is_some() || is_refusal(&error) || tries.next().is_none() => {
                return Err(error);
            }
            // It was just stopping, so the directory is about to be free.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Says what kept traffic out of the log.
pub fn warn_of_losses(summary: &RunSummary) {
    if summary.refused_handshakes > 0 {
        let advice = "Make it use the bundle named in SSL_CERT_FILE, or add the output of `armtap ca` to its trust store. \
                      Go programs on macOS and Windows ignore SSL_CERT_FILE; there, `TF_LOG=DEBUG` and `armtap report FILE` need no CA";
        tell(
            Severity::Warning,
            &format!(
                "a client broke off {}, so it probably does not trust armtap's CA. {advice}",
                plural(summary.refused_handshakes, "TLS handshake")
            ),
        );
    }
    if summary.unrecorded > 0 {
        tell(
            Severity::Warning,
            &format!(
                "{} went through but could not be recorded; the log has a gap there",
                plural(summary.unrecorded, "exchange")
            ),
        );
    }
}
