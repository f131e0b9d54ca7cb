//! `demo`: real Terraform's requests, through the real proxy, to a replay of what was answered.

use std::io::Cursor;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioExecutor;
use jiff::Timestamp;

use super::{SUCCESS, print};
use crate::config::{Config, ProxyOptions};
use crate::home::Home;
use crate::import::{self, Input};
use crate::library::{ReplayServer, whole_log};
use crate::record::{Action, Entry, Stage};
use crate::redact::SecretKey;
use crate::report::{Report, planned, text};
use crate::service::{ServeLock, Service, Settings};
use crate::sys::Signals;
use crate::{api, plan, tls};

/// Six applies of one configuration by azurerm 4.74, answered by a stand-in for Azure.
const RECORDING: &[u8] = include_bytes!("../../examples/max-surge-loop.jsonl");
/// That configuration, and what `terraform show -json` says of its next plan, trimmed.
const CONFIGURATION: &str = include_str!("../../examples/max-surge.tf");
const PLAN: &[u8] = include_bytes!("../../examples/max-surge-plan.json");

pub async fn demo(serve: bool) -> anyhow::Result<u8> {
    let input = Input { name: "the demo".into(), reader: Box::new(Cursor::new(RECORDING)) };
    let entries = whole_log(import::read(vec![input], &SecretKey::ephemeral())?, "the demo")?;
    let azure = ReplayServer::start(entries.clone(), Vec::new(), (Ipv4Addr::LOCALHOST, 0).into())?;

    let dir = tempfile::Builder::new()
        .prefix("armtap-demo-")
        .tempdir()
        .context("cannot make a temporary directory")?;
    let home = Home::new(dir.path());
    let options = ProxyOptions {
        upstream_proxy: Some(azure.proxy_url()),
        upstream_ca: vec![azure.ca_file()],
        ..ProxyOptions::default()
    };
    let settings = Settings { no_proxy: String::new(), ..Settings::new(options) };
    let lock = ServeLock::try_take(&home)?.context("the temporary directory is in use")?;
    let service = Service::start(&home, lock, settings, &Config::default())?;
    let proxy = service.recording_proxy.listen().await?;

    // The first apply, and the read of the plan after it, come before the second write.
    let second_write = (0..entries.len()).filter(|at| entries[*at].is_write()).nth(1);
    let (first, later) = entries.split_at(second_write.unwrap_or(entries.len()));
    print(&format!(
        "`armtap apply` runs Terraform behind a proxy: plan, apply, and plan again. Here {} recorded\n\
         requests of Terraform go through that proxy, over TLS, to a stand-in for Azure on loopback.\n\n",
        first.len()
    ))?;
    send(first, proxy, &home).await?;
    let report = judge_plan(&service, Action::Create).await?;
    print(&format!(
        "{}\nNow try it on your own: use `armtap apply` in place of `terraform apply`.\n",
        text::report(&report)
    ))?;

    if serve {
        send(later, proxy, &home).await?;
        judge_plan(&service, Action::Update).await?;
        let mut signals = Signals::catch()?;
        let (listener, address) = service.recording_proxy.bind_loopback().await?;
        print(&format!(
            "\nThe page shows this, and five more applies without the fix: http://{address}/{}\nCtrl-C stops it.\n",
            api::serve(&service, listener, address, &[])
        ))?;
        signals.next().await;
    }
    service.stop(tokio::time::sleep(Duration::from_millis(200))).await;
    Ok(SUCCESS)
}

/// Adds the plan to the log, as the one that follows an apply which has done `applied`.
async fn judge_plan(service: &Service, applied: Action) -> anyhow::Result<Report> {
    let root = service.home.dir();
    let key = service.home.redaction_key()?;
    std::fs::write(root.join("main.tf"), CONFIGURATION)?;
    let input = Input { name: "the demo's plan".into(), reader: Box::new(PLAN) };
    let mut plan =
        plan::read(input, &[root.to_owned()], &key, None, Timestamp::now())?.plans.remove(0).plan;
    plan.stage = Some(Stage::AfterApply);
    for resource in &mut plan.resources {
        resource.applied = Some(applied);
        if let Some(file) = &mut resource.file {
            *file = Path::new(file).strip_prefix(root)?.display().to_string();
        }
    }
    let listed = key.listed(&plan);
    let prepared = service.analyse(move |live| {
        live.analyzer.prepare_plan(&mut plan, &key);
        Entry::plan(Timestamp::now(), plan)
    });
    service.recording_proxy.recorder.plan(prepared.await?);
    let report = service.analyse(move |live| {
        let changes = planned::changes(&listed, &live.analyzer.take_judgements());
        Report { follows_apply: true, ..live.report().with_plan(changes) }
    });
    report.await
}

async fn send(entries: &[Entry], proxy: SocketAddr, home: &Home) -> anyhow::Result<()> {
    let mut direct = HttpConnector::new();
    direct.set_nodelay(true);
    let tunnel = Tunnel::new(format!("http://{proxy}").parse()?, direct);
    let config = tls::client_config(&[home.dir().join("ca.pem")])?;
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(config)
        .https_only()
        .enable_http2()
        .wrap_connector(tunnel);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    for entry in entries {
        let token = format!(
            "Bearer e30.{}.unsigned",
            URL_SAFE_NO_PAD.encode(serde_json::to_vec(&entry.writer)?)
        );
        let request = Request::builder()
            .method(entry.method.as_str())
            .uri(&entry.url)
            .header("authorization", token);
        let request = entry
            .request
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value));
        let body =
            entry.request.body.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let response = client.request(request.body(Full::new(Bytes::from(body)))?).await?;
        ensure!(
            Some(response.status().as_u16()) == entry.status,
            "the demo's request #{} got {}",
            entry.seq,
            response.status()
        );
        response.into_body().collect().await?;
    }
    Ok(())
}
