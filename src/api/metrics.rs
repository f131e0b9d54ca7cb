//! Prometheus metrics and the health check. No label names a resource, so all are bounded.

use std::sync::Arc;

use axum::Json;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::State;
use super::problem::{Problem, blocking};
use crate::analysis::{RuleName, Severity};

/// Metrics, in OpenMetrics text. Counters start at zero with the process.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(service: State) -> Result<impl IntoResponse, Problem> {
    let (report, inherited, requests, failures) = service
        .analyse(|live| {
            (
                live.report(),
                live.inherited.clone().unwrap_or_default(),
                live.requests.clone(),
                live.failures,
            )
        })
        .await?;
    let log = Arc::clone(&service.log);
    let store_bytes = blocking(move || Ok(log.size_on_disk())).await?;

    let active = Family::<[(&str, String); 2], Gauge>::default();
    for rule in RuleName::all() {
        for severity in [Severity::Note, Severity::Warning, Severity::Error] {
            let found = report.findings.iter().filter(|finding| {
                finding.active && finding.rule == rule && finding.severity == severity
            });
            active
                .get_or_create(&[("rule", rule.to_string()), ("severity", severity.to_string())])
                .set(found.count() as i64);
        }
    }
    let mut registry = Registry::with_prefix("armtap");
    let totals = &report.totals;
    registry.register("requests", "ARM requests, by method and class of status", requests);
    registry.register(
        "writes",
        "PUTs, PATCHes and DELETEs",
        ConstCounter::new(totals.writes.saturating_sub(inherited.writes)),
    );
    registry.register(
        "no_effect_writes",
        "Accepted writes that changed nothing",
        ConstCounter::new(totals.no_effect_writes.saturating_sub(inherited.no_effect_writes)),
    );
    registry.register(
        "gaps",
        "Gaps in the log",
        ConstCounter::new(totals.gaps.saturating_sub(inherited.gaps)),
    );
    registry.register(
        "analysis_failures",
        "Times that the analysis failed through a bug in armtap",
        ConstCounter::new(totals.analysis_failures + failures),
    );
    registry.register("active_findings", "Active findings that are not ignored", active);
    registry.register(
        "recording",
        "1 while the log can be written to",
        ConstGauge::new(i64::from(service.is_recording())),
    );
    registry.register(
        "store_size_bytes",
        "The size of the log and its index on disk",
        ConstGauge::new(store_bytes as i64),
    );
    registry.register(
        "ca_expiry_timestamp_seconds",
        "When the CA expires",
        ConstGauge::new(service.recording_proxy.proxy.authority().expires.as_second()),
    );

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(anyhow::Error::from)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    /// False while the disk is failing. Traffic flows all the same, so that is no reason to restart.
    recording: bool,
}

/// Answers any caller, for as long as the proxy is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "The proxy is up", body = Health)))]
pub async fn health(service: State) -> Json<Health> {
    Json(Health { recording: service.is_recording() })
}
