//! The routes that answer from the log.

use std::io::{self, Write};

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::history::History;
use super::problem::{Filtered, Problem, Query, blocking, page_size};
use super::stream::{LINES, stream};
use crate::audit::{self, Excerpt};
use crate::log::{Focus, Snapshot};
use crate::record::{Entry, Filter, Summary};
use crate::report::exchange::Diff;
use crate::report::export::{self, ExportFormat};

/// However little a filter finds, a page comes back once it has looked at this many exchanges.
const MOST_SCANNED: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// The `next_cursor` of the page before.
    cursor: Option<u64>,
    /// 100 unless given.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Exchanges {
    exchanges: Vec<Summary>,
    /// Null on the last page. With a filter, an earlier page may be short, or empty.
    next_cursor: Option<u64>,
}

/// Exchanges and gaps, oldest first, without their bodies.
#[utoipa::path(get, path = "/v1/exchanges", params(Filter, ListQuery), responses((status = 200, description = "One page", body = Exchanges), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn list(
    service: State,
    Filtered(filter, query): Filtered<ListQuery>,
) -> Result<Json<Exchanges>, Problem> {
    let limit = page_size(query.limit)?;
    service.settle().await;
    blocking(move || {
        let mut exchanges = Vec::new();
        let mut cursor = query.cursor.unwrap_or(0);
        for (scanned, row) in service.log.read()?.rows(cursor, &filter).enumerate() {
            if exchanges.len() == limit || scanned == MOST_SCANNED {
                return Ok(Json(Exchanges { exchanges, next_cursor: Some(cursor) }));
            }
            let mut summary = row?.summary()?;
            service.names.give(summary.writer.as_mut());
            cursor = summary.seq;
            exchanges.extend(Some(summary).filter(|summary| filter.matches(summary)));
        }
        Ok(Json(Exchanges { exchanges, next_cursor: None }))
    })
    .await
}

fn fetch(log: &Snapshot, seq: u64) -> Result<Entry, Problem> {
    log.entry(seq)?.ok_or_else(|| Problem::not_found(format_args!("there is no exchange #{seq}")))
}

/// One exchange in full, as a line of an export has it.
#[utoipa::path(get, path = "/v1/exchanges/{seq}", params(("seq" = u64, Path)), responses((status = 200, description = "The exchange", body = Entry), (status = 400, description = "A bad parameter", body = Problem), (status = 404, description = "No such exchange", body = Problem)))]
pub async fn one(service: State, Path(seq): Path<String>) -> Result<Json<Entry>, Problem> {
    let seq = seq.parse().map_err(|error| Problem::parameter("seq", error))?;
    service.settle().await;
    blocking(move || fetch(&*service.log.read()?, seq).map(Json)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// Unless given, the write to the same resource that came before `to`.
    from: Option<u64>,
    to: u64,
    #[param(inline)]
    format: Option<DiffFormat>,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum DiffFormat {
    Json,
    JsonPatch,
}

/// The difference between two exchanges: of a write, its request; of a read, its response.
#[utoipa::path(get, path = "/v1/diff", params(DiffQuery), responses(
    (status = 200, description = "The keyed diff, or an RFC 6902 patch", content((Diff = "application/json"), (Vec<Object> = "application/json-patch+json"))),
    (status = 400, description = "A bad parameter", body = Problem), (status = 404, description = "Nothing to compare", body = Problem)))]
pub async fn diff(service: State, Query(query): Query<DiffQuery>) -> Result<Response, Problem> {
    service.settle().await;
    blocking(move || {
        let log = service.log.read()?;
        let to = fetch(&log, query.to)?;
        let from = match query.from {
            Some(seq) => fetch(&log, seq)?,
            None => log
                .previous_write(&to)?
                .ok_or_else(|| Problem::not_found(Diff::no_previous(&to)))?,
        };
        let diff = Diff::between(&from, &to).map_err(Problem::not_found)?;
        Ok(match query.format {
            Some(DiffFormat::JsonPatch) => {
                ([(CONTENT_TYPE, "application/json-patch+json")], Json(diff.patch)).into_response()
            }
            _ => Json(diff).into_response(),
        })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    #[param(inline)]
    format: Option<ExportFormat>,
}

/// The log, as `armtap export` gives it. With `resource`, it has all that the findings on that rest on.
#[utoipa::path(get, path = "/v1/export", params(Filter, ExportQuery), responses(
    (status = 200, description = "JSONL or HAR", content((String = "application/x-ndjson"), (Object = "application/json"))),
    (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn export(
    service: State,
    Filtered(filter, query): Filtered<ExportQuery>,
) -> Result<Response, Problem> {
    let format = query.format.unwrap_or_default();
    service.settle().await;
    let given = filter.clone();
    let (excerpt, mut rows) = History::with(&service, move |history| {
        let mut excerpt = Excerpt::of(&given);
        if given.resource.is_some() {
            excerpt = excerpt.with_evidence(|| history.of(&Focus::of(&given)))?;
        }
        let rows = history.service.log.read()?.rows(0, &excerpt.times());
        Ok((excerpt, rows))
    })
    .await?;
    let kind = if format == ExportFormat::Jsonl { LINES } else { "application/json" };
    Ok(stream(kind, move |out| {
        if format == ExportFormat::Jsonl && !filter.has_more_than_times() {
            return rows.try_for_each(|row| {
                let row = row.map_err(io::Error::other)?;
                if filter.spans(row.time, row.time) { out.write_all(&row.line) } else { Ok(()) }
            });
        }
        let entries = rows.map(|row| Ok(row?.entry()?));
        let entries = excerpt.pick(audit::named(Box::new(entries), &service.names));
        export::write(entries.map(|entry| entry.map_err(io::Error::other)), format, out)
    }))
}
