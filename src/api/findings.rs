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
use super::history::History;
use super::problem::{Filtered, Problem, Query, page_size};
use crate::analysis::{Resource, RuleName, Severity};
use crate::arm::ResourceQuery;
use crate::audit::Sieve;
use crate::log::Focus;
use crate::record::Filter;
use crate::report::Report;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FindingsQuery {
    /// Such as `write-loop`.
    #[param(value_type = Option<String>)]
    rule: Option<RuleName>,
    /// The least severity.
    severity: Option<Severity>,
    active: Option<bool>,
    /// The `next_cursor` of the page before.
    cursor: Option<usize>,
    /// With neither this nor a cursor, all come at once.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Paged<T: ToSchema> {
    #[serde(flatten)]
    page: T,
    /// Only if a page was asked for. Null on the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    next_cursor: Option<Option<usize>>,
}

/// Cuts a list down to the page that is asked for, if one is, and gives its `next_cursor`.
fn cut_page<T>(
    all: &mut Vec<T>,
    cursor: Option<usize>,
    limit: Option<usize>,
) -> Result<Option<Option<usize>>, Problem> {
    if cursor.or(limit).is_none() {
        return Ok(None);
    }
    let start = cursor.unwrap_or(0).min(all.len());
    let end = start + page_size(limit)?;
    let next = (end < all.len()).then_some(end);
    all.truncate(end);
    all.drain(..start);
    Ok(Some(next))
}

/// The findings, worst first.
///
/// `since` and `until` pick those that went on at any time between them.
#[utoipa::path(get, path = "/v1/findings", params(Filter, FindingsQuery), responses((status = 200, description = "As `report --format json`", body = Paged<Report>), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn findings(
    service: State,
    Filtered(filter, query): Filtered<FindingsQuery>,
) -> Result<Json<Paged<Report>>, Problem> {
    let mut report = service.analyse(|live| live.report()).await?;
    let sieve = History::with(&service, move |history| {
        let mut sieve = Sieve::new(&filter);
        if sieve.needs_entries() {
            for entry in history.of(&Focus::of(&filter))? {
                sieve.see(&(&entry?).into());
            }
        }
        Ok(sieve)
    })
    .await?;
    report.findings.retain(|finding| {
        sieve.picks(finding)
            && query.rule.is_none_or(|rule| rule == finding.rule)
            && query.active.is_none_or(|active| active == finding.active)
            && Some(finding.severity) >= query.severity
    });
    let next_cursor = cut_page(&mut report.findings, query.cursor, query.limit)?;
    Ok(Json(Paged { page: report, next_cursor }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResourcesQuery {
    /// A name, a part of an id, or a full id, in any letter case.
    #[param(value_type = Option<String>)]
    resource: Option<ResourceQuery>,
    /// The `next_cursor` of the page before.
    cursor: Option<usize>,
    /// With neither this nor a cursor, all come at once.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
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
#[utoipa::path(get, path = "/v1/resources", params(ResourcesQuery), responses((status = 200, description = "The resources", body = Paged<Resources>), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn resources(
    service: State,
    Query(query): Query<ResourcesQuery>,
) -> Result<Json<Paged<Resources>>, Problem> {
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
    let mut resources = rated.into_values().collect();
    let next_cursor = cut_page(&mut resources, query.cursor, query.limit)?;
    Ok(Json(Paged { page: Resources { resources }, next_cursor }))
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
