//! The routes of the audit trail.

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::State;
use super::history::History;
use super::problem::{Filtered, Problem, Query, blocking};
use super::stream::{LINES, stream};
use crate::audit::{self, AuditItem, Blames, Change, Changes, Summary};
use crate::json;
use crate::log::Focus;
use crate::record::{Filter, Run, RunList};
use crate::report::run::{RunReport, RunSummary};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// Creations, changes, deletions and actions, oldest first, one a line.
///
/// The headers count what may hide further changes.
#[utoipa::path(get, path = "/v1/changes", params(Filter), responses(
    (status = 200, description = "As `changes --format json`", body = Change, content_type = "application/x-ndjson", headers(
        ("armtap-writes-in-doubt" = u64, description = "Writes whose effect the log does not show"),
        ("armtap-gaps" = u64, description = "Gaps in the log, and failures of the analysis"))),
    (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn changes(
    service: State,
    Filtered(filter, _): Filtered<Nothing>,
) -> Result<Response, Problem> {
    service.settle().await;
    let line = |item: &AuditItem| Ok(serde_json::to_string(&Change::from(item))? + "\n");
    let mut changes = History::with(&service, move |history| {
        Ok(Changes::new(history.of(&Focus::of_changes(&filter))?, &filter, line)?)
    })
    .await?;
    let doubts = changes.doubts;
    let counts = [
        (
            "armtap-writes-in-doubt",
            doubts.unseen_writes + doubts.out_of_scope_writes + doubts.batches,
        ),
        ("armtap-gaps", doubts.gaps + doubts.analysis_failures),
    ];
    Ok((counts, stream(LINES, move |out| changes.write_to(out))).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BlameQuery {
    /// A path, or a part of one, such as `maxSurge` or `tags.owner`; or a Terraform attribute.
    #[param(value_type = Option<String>)]
    field: Option<json::Path>,
}

/// Who set each field of a resource, and whether it was deleted. It needs `resource`.
#[utoipa::path(get, path = "/v1/blame", params(Filter, BlameQuery), responses(
    (status = 200, description = "As `blame --format json`", body = Blames),
    (status = 400, description = "A bad parameter", body = Problem), (status = 404, description = "No such resource", body = Problem)))]
pub async fn blame(
    service: State,
    Filtered(filter, query): Filtered<BlameQuery>,
) -> Result<Json<Blames>, Problem> {
    let focus = filter
        .resource
        .clone()
        .map(Focus::Resource)
        .ok_or_else(|| Problem::parameter("resource", "it is required"))?;
    service.settle().await;
    let blames = History::with(&service, move |history| {
        Ok(audit::blame(history.of(&focus)?, &filter, query.field.as_ref())?)
    })
    .await?;
    if blames.resources.is_empty() {
        return Err(Problem::not_found("the log has no such resource; /v1/resources lists them"));
    }
    Ok(Json(blames))
}

/// Each `armtap run` and `armtap plan`.
#[utoipa::path(get, path = "/v1/runs", responses((status = 200, description = "As `runs --format json`", body = RunList), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn runs(service: State, _: Query<Nothing>) -> Result<Json<RunList>, Problem> {
    service.settle().await;
    blocking(move || Ok(Json(service.log.read()?.runs()?.into()))).await
}

/// One run's summary.
#[utoipa::path(get, path = "/v1/runs/{run}", params(("run" = String, Path, description = "The start of an id, a label, or `last`")), responses(
    (status = 200, description = "As `runs RUN --format json`", body = RunSummary), (status = 404, description = "No such run", body = Problem)))]
pub async fn run(service: State, Path(wanted): Path<String>) -> Result<Response, Problem> {
    service.settle().await;
    History::with(&service, move |history| {
        let run = Run::pick(history.service.log.read()?.runs()?, &wanted);
        let run =
            run.ok_or_else(|| Problem::not_found("there is no such run; /v1/runs lists them"))?;
        let summary = Summary::new(history.of(&Focus::Run(run.id.clone()))?, &run)?;
        Ok(Json(RunReport::new(run, summary, &history.service.ignores).json()).into_response())
    })
    .await
}
