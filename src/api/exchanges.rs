//! The routes that answer from the store.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::problem::{Problem, Query, blocking, time};
use crate::arm::ResourceQuery;
use crate::record::{Entry, Filter, Summary};
use crate::report::exchange::Diff;
use crate::report::export::{self, ExportFormat};
use crate::store::Store;

const MOST_A_PAGE: usize = 1000;
/// However little a filter finds, a page comes back once it has looked at this many exchanges.
const MOST_SCANNED: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// A name, a part of an id, or a full id, in any letter case.
    #[param(value_type = Option<String>)]
    resource: Option<ResourceQuery>,
    method: Option<String>,
    /// A tool, or the start of a principal's id.
    writer: Option<String>,
    /// A time, or an age such as `2h`.
    since: Option<String>,
    until: Option<String>,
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
#[utoipa::path(get, path = "/v1/exchanges", params(ListQuery), responses((status = 200, description = "One page", body = Exchanges), (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn list(
    service: State,
    Query(query): Query<ListQuery>,
) -> Result<Json<Exchanges>, Problem> {
    let limit = query.limit.unwrap_or(100);
    if !(1..=MOST_A_PAGE).contains(&limit) {
        return Err(Problem::parameter("limit", format_args!("expected 1 to {MOST_A_PAGE}")));
    }
    let methods = ["GET", "PUT", "PATCH", "DELETE", "POST", "HEAD", "OPTIONS"];
    if query
        .method
        .as_ref()
        .is_some_and(|given| !methods.iter().any(|method| method.eq_ignore_ascii_case(given)))
    {
        return Err(Problem::parameter(
            "method",
            format_args!("expected one of {}", methods.join(", ")),
        ));
    }
    let (since, until) =
        (time("since", query.since.as_deref())?, time("until", query.until.as_deref())?);
    let filter = Filter {
        resource: query.resource,
        method: query.method,
        writer: query.writer,
        since,
        until,
    };
    service.settle().await;
    blocking(move || {
        let (mut exchanges, mut cursor) = (Vec::new(), query.cursor.unwrap_or(0));
        for (scanned, row) in service.store.rows(cursor, &filter).enumerate() {
            if exchanges.len() == limit || scanned == MOST_SCANNED {
                return Ok(Json(Exchanges { exchanges, next_cursor: Some(cursor) }));
            }
            let summary = row?.summary()?;
            cursor = summary.seq;
            exchanges.extend(Some(summary).filter(|summary| filter.matches(summary)));
        }
        Ok(Json(Exchanges { exchanges, next_cursor: None }))
    })
    .await
}

fn fetch(store: &Arc<Store>, seq: u64) -> Result<Entry, Problem> {
    store.get(seq)?.ok_or_else(|| Problem::not_found(format_args!("there is no exchange #{seq}")))
}

/// One exchange in full, as a line of an export has it.
#[utoipa::path(get, path = "/v1/exchanges/{seq}", params(("seq" = u64, Path)), responses((status = 200, description = "The exchange", body = Entry), (status = 400, description = "A bad parameter", body = Problem), (status = 404, description = "No such exchange", body = Problem)))]
pub async fn one(service: State, Path(seq): Path<String>) -> Result<Json<Entry>, Problem> {
    let seq = seq.parse().map_err(|error| Problem::parameter("seq", error))?;
    service.settle().await;
    blocking(move || fetch(&service.store, seq).map(Json)).await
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
        let to = fetch(&service.store, query.to)?;
        let from = match query.from {
            Some(seq) => fetch(&service.store, seq)?,
            None => service
                .store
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
    /// A name, a part of an id, or a full id. The polls of its writes come with it.
    #[param(value_type = Option<String>)]
    resource: Option<ResourceQuery>,
    /// A time, or an age such as `2h`.
    since: Option<String>,
}

/// The log, as `armtap export` gives it.
#[utoipa::path(get, path = "/v1/export", params(ExportQuery), responses(
    (status = 200, description = "JSONL or HAR", content((String = "application/x-ndjson"), (Object = "application/json"))),
    (status = 400, description = "A bad parameter", body = Problem)))]
pub async fn export(service: State, Query(query): Query<ExportQuery>) -> Result<Response, Problem> {
    let filter = Filter {
        resource: query.resource,
        since: time("since", query.since.as_deref())?,
        ..Filter::default()
    };
    let format = query.format.unwrap_or_default();
    service.settle().await;
    service.store.last_seq()?;
    let (chunks, body) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(256 << 10, Chunks(chunks.clone()));
        let written = if format == ExportFormat::Jsonl && filter.resource.is_none() {
            let mut rows = service.store.rows(0, &filter).map(|row| row.map_err(io::Error::other));
            rows.try_for_each(|row| {
                row.and_then(|row| {
                    if filter.spans(row.time, row.time) { out.write_all(&row.line) } else { Ok(()) }
                })
            })
        } else {
            let (entries, mut wanted) = (service.store.entries(&filter), filter.with_polls());
            export::write(
                entries
                    .map(|entry| entry.map_err(io::Error::other))
                    .filter(|entry| entry.as_ref().map_or(true, &mut wanted)),
                format,
                &mut out,
            )
        };
        // An error breaks the stream off, so that the reader cannot take it for complete.
        if let Err(error) = written.and_then(|()| out.flush()) {
            _ = chunks.blocking_send(Err(error));
        }
    });
    let kind =
        if format == ExportFormat::Jsonl { "application/x-ndjson" } else { "application/json" };
    Ok(([(CONTENT_TYPE, kind)], Body::from_stream(ReceiverStream::new(body))).into_response())
}

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
