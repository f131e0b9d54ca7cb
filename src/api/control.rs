//! How `armtap run` and `armtap plan` borrow the proxy. These routes are private, and not on the API's port.
//!
//! Each command gets a listener of its own, so that its traffic can be told from the others'. The
//! listener lasts for as long as the command keeps the response to its request open.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::State;
use super::problem::Problem;
use crate::analysis::{Background, Finding, Mark};
use crate::config::ProxyOptions;
use crate::import::MAX_RECORD;
use crate::record::Entry;
use crate::service::Service;
use crate::store::Traffic;

type Runs = Arc<Mutex<HashMap<u16, Arc<Traffic>>>>;

/// What one command did.
#[derive(Serialize, Deserialize)]
pub struct RunSummary {
    pub exchanges: u64,
    pub writes: u64,
    pub unrecorded: u64,
    pub tunnels: u64,
    pub refused_handshakes: u64,
    pub marks: Vec<Mark>,
    /// Those that its writes added to, and their symptoms. Nothing is ignored yet.
    pub findings: Vec<Finding>,
    /// One for each finding, whose JSON leaves it out. An ignore may have its fix drawn up again.
    #[serde(default)]
    pub backgrounds: Vec<Background>,
}

pub(super) fn router() -> Router<Arc<Service>> {
    Router::new()
        .route("/runs", post(join))
        .route("/runs/{port}", get(summary))
        // A longer entry could not be read back from an export.
        .route("/plans", post(plan).layer(DefaultBodyLimit::max(MAX_RECORD)))
        .layer(Extension(Runs::default()))
}

async fn plan(service: State, Json(entry): Json<Entry>) -> Result<Json<u64>, Problem> {
    let closed = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store is not open");
    service.recorder.plan(entry).await.map(Json).ok_or_else(closed)
}

async fn join(
    service: State,
    Extension(runs): Extension<Runs>,
    Json(wanted): Json<ProxyOptions>,
) -> Result<Body, Problem> {
    let conflicts = wanted.conflicts(&service.settings.options);
    if !conflicts.is_empty() {
        let problem = format!(
            "the proxy that holds this data directory runs with another {}; leave that out, stop that proxy, or use another --data-dir",
            conflicts.join(" and ")
        );
        return Err(Problem::new(StatusCode::CONFLICT, problem));
    }
    let lease = service.leases.token();
    // A proxy that is only staying up for others may as well stay up for one more.
    if service.leases.is_closed() && service.leases.len() == 1 {
        return Err(Problem::new(StatusCode::GONE, "the proxy is stopping"));
    }
    let (listener, address): (_, SocketAddr) = service.bind_loopback().await?;
    let (traffic, (lines, body)) =
        (Arc::<Traffic>::default(), mpsc::channel::<Result<String, Infallible>>(1));
    runs.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(address.port(), Arc::clone(&traffic));
    tokio::spawn(async move {
        _ = lines.send(Ok(format!("{address}\n"))).await;
        tokio::select! {
            () = Arc::clone(&service.proxy).serve(listener, traffic) => {}
            () = lines.closed() => {}
        }
        runs.lock().unwrap_or_else(PoisonError::into_inner).remove(&address.port());
        drop(lease);
    });
    Ok(Body::from_stream(ReceiverStream::new(body)))
}

async fn summary(
    service: State,
    Extension(runs): Extension<Runs>,
    Path(port): Path<u16>,
) -> Result<Json<RunSummary>, Problem> {
    let traffic = runs.lock().unwrap_or_else(PoisonError::into_inner).get(&port).cloned();
    let traffic = traffic.ok_or_else(|| Problem::not_found("there is no such run"))?;
    service.recorder.settle().await;
    let writes: foldhash::HashSet<u64> = traffic.writes().into_iter().collect();
    let count = writes.len() as u64;
    let (marks, findings): (_, Vec<Finding>) = match count {
        // Nothing to wait for, however long the analysis of the store may take.
        0 => Default::default(),
        _ => {
            service
                .analyse(move |live| {
                    let marks = live.analyzer.marks_where(|mark| writes.contains(&mark.seq));
                    let mut verdict = live.analyzer.verdict(jiff::Timestamp::now());
                    verdict.keep_with_kin(|it| it.evidence.iter().any(|seq| writes.contains(seq)));
                    (marks.iter().map(|mark| Mark::clone(mark)).collect(), verdict.findings)
                })
                .await?
        }
    };
    Ok(Json(RunSummary {
        exchanges: traffic.exchanges.load(Relaxed),
        writes: count,
        unrecorded: traffic.unrecorded.load(Relaxed),
        tunnels: traffic.tunnels.load(Relaxed),
        refused_handshakes: traffic.refused_handshakes.load(Relaxed),
        backgrounds: findings.iter().map(|finding| finding.background.clone()).collect(),
        marks,
        findings,
    }))
}
