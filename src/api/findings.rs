//! The routes that answer from the live analysis.

use std::convert::Infallible;

use axum::Json;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use serde::{Deserialize, Serialize};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::BroadcastStream;
use tokio_stream::wrappers::errors::BroadcastStreamRecvError::Lagged;
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::problem::{Problem, Query, time};
use crate::analysis::{Resource, RuleName, Severity};
use crate::arm::ResourceQuery;
use crate::report::Report;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FindingsQuery {
    /// A name, a part of an id, or a full id, in any letter case.
    #[param(value_type = Option<String>)]
    resource: Option<ResourceQuery>,
    /// Such as `write-loop`.
    #[param(value_type = Option<String>)]
    rule: Option<RuleName>,
    /// The least severity.
    severity: Option<Severity>,
    active: Option<bool>,
    /// Findings that were last added to at or after this time, or within this age.
    since: Option<String>,
}

/// The findings, worst first.
#[utoipa::path(get, path = "/v1/findings", params(FindingsQuery), responses((status = 200, description = "As `report --format json`", body = Report), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn findings(
    service: State,
    Query(query): Query<FindingsQuery>,
) -> Result<Json<Report>, Problem> {
    let since = time("since", query.since.as_deref())?;
    let mut report = service.analyse(|live| live.report()).await?;
    report.findings.retain(|finding| {
        query.resource.as_ref().is_none_or(|resource| finding.concerns(resource))
            && query.rule.is_none_or(|rule| rule.as_str() == finding.rule)
            && query.active.is_none_or(|active| active == finding.active)
            && Some(finding.severity) >= query.severity
            && Some(finding.last) >= since
    });
    Ok(Json(report))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResourcesQuery {
    /// A name, a part of an id, or a full id, in any letter case.
    #[param(value_type = Option<String>)]
    resource: Option<ResourceQuery>,
}

#[derive(Serialize, ToSchema)]
pub struct Resources {
    resources: Vec<RatedResource>,
}

#[derive(Serialize, ToSchema)]
pub struct RatedResource {
    #[serde(flatten)]
    resource: Resource,
    /// That of its worst active finding.
    severity: Option<Severity>,
    /// The ids of its findings.
    findings: Vec<String>,
}

/// The resources that were read or written, worst first.
#[utoipa::path(get, path = "/v1/resources", params(ResourcesQuery), responses((status = 200, description = "The resources", body = Resources), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn resources(
    service: State,
    Query(query): Query<ResourcesQuery>,
) -> Result<Json<Resources>, Problem> {
    let (report, all) = service.analyse(|live| (live.report(), live.analyzer.resources())).await?;
    let wanted = all
        .into_iter()
        .filter(|resource| query.resource.as_ref().is_none_or(|query| resource.matches(query)));
    let mut rated: indexmap::IndexMap<_, _> = wanted
        .map(|resource| {
            (resource.id.clone(), RatedResource { resource, severity: None, findings: Vec::new() })
        })
        .collect();
    for finding in report.findings {
        if let Some(resource) = rated.get_mut(&finding.resource) {
            resource.severity = resource.severity.max(finding.active.then_some(finding.severity));
            resource.findings.push(finding.id);
        }
    }
    rated.sort_by_key(|_, resource| std::cmp::Reverse(resource.severity));
    Ok(Json(Resources { resources: rated.into_values().collect() }))
}

/// Server-sent events, from now on.
///
/// `exchange` is an exchange that has finished, without its bodies. `finding` is a finding that is
/// new or has changed. `lagged` is the number of events that a slow reader has missed.
#[utoipa::path(get, path = "/v1/events", responses((status = 200, description = "The stream", body = String, content_type = "text/event-stream")))]
pub async fn events(service: State) -> impl IntoResponse {
    let events = BroadcastStream::new(service.monitor.subscribe()).map(|event| match event {
        Ok(event) => sse::Event::default().event(event.kind).data(&*event.json),
        Err(Lagged(missed)) => sse::Event::default().event("lagged").data(missed.to_string()),
    });
    let opening = tokio_stream::once(sse::Event::default().comment("armtap"));
    Sse::new(opening.chain(events).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}
