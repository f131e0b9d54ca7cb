//! `run`: starts a proxy if none holds the data directory, and then joins whichever does.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use super::access::{Access, access};
use super::args::RunArgs;
use super::env::proxy_url;
use super::{Context, FINDINGS, SUCCESS, child, eprint, tell};
use crate::analysis::{Severity, Totals, Verdict};
use crate::api::{self, Client, Lease, Refusal, RunSummary};
use crate::config::ProxyOptions;
use crate::report::{Report, plural, text};
use crate::service::{Service, Settings};
use crate::sys::Signals;
use crate::tls::{self, ClientEnvironment};

pub async fn run(context: &Context, args: RunArgs) -> anyhow::Result<u8> {
    let options = args.proxy.clone().or(context.config.proxy.clone());
    let (service, client, lease) = join(context, options).await?;
    let mut signals = Signals::catch()?;
    let code = supervise(context, &args, &client, &lease, &mut signals).await;
    drop(lease);
    if let Some(service) = service {
        // One stray Ctrl-C must not cut off somebody else's apply.
        service.stop(async { (signals.next().await, signals.next().await) }).await;
    }
    code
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

async fn supervise(
    context: &Context,
    args: &RunArgs,
    client: &Client,
    lease: &Lease,
    signals: &mut Signals,
) -> anyhow::Result<u8> {
    let home = context.home()?;
    let builder = || tempfile::Builder::new().prefix("armtap-ca-").suffix(".pem").tempfile();
    let mut bundle = builder()
        .or_else(|_| tempfile::NamedTempFile::new_in(home.dir()))
        .map_err(|error| home.error(error))?;
    bundle.write_all(tls::bundle(&client.holder.ca_pem).as_bytes())?;
    let (proxy_url, no_proxy) = (
        proxy_url(lease.address, client.holder.credential.as_deref()),
        ClientEnvironment::users_no_proxy(),
    );
    let mut command = child::command(&args.command);
    command.envs(
        ClientEnvironment { proxy_url: &proxy_url, bundle: bundle.path(), no_proxy: &no_proxy }
            .variables(),
    );
    let code = match child::supervise(command, signals).await? {
        Ok(code) => code,
        Err(not_started) => return Ok(not_started),
    };

    let summary = tokio::select! {
        summary = client.summary(lease) => summary,
        _ = signals.next() => Err(anyhow::anyhow!("interrupted")),
    };
    let fails = match summary {
        Ok(summary) => summarise(context, summary)
            .is_some_and(|report| args.fail_on.is_some_and(|level| level.is_met_by(&report))),
        Err(error) => {
            tell(Severity::Warning, &format!("there is no summary of this run: {error:#}"));
            false
        }
    };
    Ok(if code == SUCCESS && fails { FINDINGS } else { code })
}

fn summarise(context: &Context, mut summary: RunSummary) -> Option<Report> {
    eprint("\n");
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
    if summary.exchanges == 0 {
        if summary.refused_handshakes == 0 {
            let seen = if summary.tunnels > 0 {
                format!(", only {} to other hosts", plural(summary.tunnels, "tunnel"))
            } else {
                String::new()
            };
            let advice = "If the command does call Azure, check that it honours HTTPS_PROXY, and that it does not run remotely or in a container";
            tell(
                Severity::Warning,
                &format!("no ARM traffic came through the proxy{seen}. {advice}"),
            );
        }
        return None;
    }
    let totals = Totals {
        exchanges: summary.exchanges.max(summary.writes),
        writes: summary.writes,
        ..Totals::default()
    };
    for (finding, background) in summary.findings.iter_mut().zip(summary.backgrounds) {
        finding.background = background;
    }
    let report =
        Report::new(Verdict { findings: summary.findings, totals }, &context.config.ignore);
    tell(
        Severity::Note,
        if summary.writes == 0 { "this run made no writes" } else { "what this run's writes did" },
    );
    eprint(&text::writes(&summary.marks));
    let unjudged = summary.writes.saturating_sub(summary.marks.len() as u64);
    if unjudged > 0 {
        eprint(&format!(
            "{} outside the scope, or too old to list; `armtap log` has each.\n",
            plural(unjudged, "further write")
        ));
    }
    eprint(&format!("\n{}", text::report(&report)));
    Some(report)
}
