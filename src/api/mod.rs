//! The read-only audit API, the page, and the private routes that other armtap commands use.

mod client;
mod control;
mod exchanges;
mod findings;
mod guard;
mod metrics;
mod page;
mod problem;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::net::TcpListener;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::home::Holder;
use crate::redact::SecretKey;
use crate::service::Service;
use guard::Guard;

pub use client::{Client, Lease, Refusal};
pub use control::RunSummary;

type State = axum::extract::State<Arc<Service>>;

fn router() -> Router<Arc<Service>> {
    let (router, mut document) =
        OpenApiRouter::with_openapi(OpenApi::new(Info::new("armtap audit API", "1"), Paths::new()))
            .routes(routes!(findings::findings))
            .routes(routes!(findings::resources))
            .routes(routes!(findings::events))
            .routes(routes!(exchanges::list))
            .routes(routes!(exchanges::one))
            .routes(routes!(exchanges::diff))
            .routes(routes!(exchanges::export))
            .routes(routes!(metrics::metrics))
            .routes(routes!(metrics::health))
            .split_for_parts();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("api-token", token);
    document.security = Some(vec![SecurityRequirement::new("api-token", Vec::<String>::new())]);
    router
        .route("/openapi.json", get(move || std::future::ready(Json(document.clone()))))
        .route("/", get(page::page))
        .fallback(|| async {
            problem::Problem::not_found("there is no such route; /openapi.json lists them")
        })
}

fn spawn(
    service: &Arc<Service>,
    listener: TcpListener,
    routes: Router<Arc<Service>>,
    guard: Guard,
) {
    let app = routes
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(Arc::clone(service));
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
    let stopping = service.stopping.clone();
    tokio::spawn(async move {
        stopping.run_until_cancelled(axum::serve(listener, app).into_future()).await
    });
}

/// Serves the API and the page, and gives the query that signs a browser in.
pub fn serve(
    service: &Arc<Service>,
    listener: TcpListener,
    address: SocketAddr,
    allowed_hosts: &[String],
) -> String {
    let hosts = allowed_hosts.iter().cloned().chain([address.ip().to_string()]).collect();
    // The link ends up in logs, so it has a code of its own, which dies with this process.
    let code = SecretKey::random_hex()[..32].to_owned();
    let query = format!("?login={code}");
    spawn(service, listener, router(), Guard::new(&service.token, hosts, code, address.port()));
    query
}

/// Serves the other armtap commands on a loopback port, and tells them where.
pub async fn serve_control(
    service: &Arc<Service>,
    proxy: Option<SocketAddr>,
) -> anyhow::Result<Holder> {
    let (listener, address) = service.bind_loopback().await?;
    spawn(
        service,
        listener,
        router().merge(control::router()),
        Guard::new(&service.token, Vec::new(), SecretKey::random_hex(), address.port()),
    );
    Ok(service.announce(address, proxy))
}
