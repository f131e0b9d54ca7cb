//! The read-only audit API, the page, and the private route that gives a proxy's settings.

mod audit;
mod client;
mod exchanges;
mod findings;
mod guard;
mod history;
mod metrics;
mod page;
mod problem;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::net::TcpListener;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi, Paths};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::redact::SecretKey;
use crate::service::{RecordingProxy, Service};
use guard::Guard;

pub use client::settings_of;

type State = axum::extract::State<Arc<Service>>;

fn router() -> Router<Arc<Service>> {
    let (router, mut document) =
        OpenApiRouter::with_openapi(OpenApi::new(Info::new("armtap audit API", "1"), Paths::new()))
            .routes(routes!(findings::findings))
            .routes(routes!(findings::resources))
            .routes(routes!(findings::events))
            .routes(routes!(audit::changes))
            .routes(routes!(audit::blame))
            .routes(routes!(audit::runs))
            .routes(routes!(audit::run))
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

fn guarded(listener: TcpListener, routes: Router, guard: Guard) -> impl Future<Output = ()> {
    let app = routes.layer(middleware::from_fn_with_state(Arc::new(guard), guard::check));
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
    async move { _ = axum::serve(listener, app).await }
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
    let guard = Guard::new(&service.token, hosts, code, service.home.arguments());
    let serving = guarded(listener, router().with_state(Arc::clone(service)), guard);
    tokio::spawn(service.stopping.clone().run_until_cancelled_owned(serving));
    query
}

/// Gives a proxy's settings to other armtap commands, on a loopback port, and says where.
pub async fn share_settings(
    recording_proxy: &RecordingProxy,
    token: &str,
) -> anyhow::Result<SocketAddr> {
    let (listener, address) = recording_proxy.bind_loopback().await?;
    let settings = recording_proxy.settings();
    let routes =
        Router::new().route("/settings", get(move || std::future::ready(Json(settings.clone()))));
    let guard = Guard::new(token, Vec::new(), SecretKey::random_hex(), String::new());
    tokio::spawn(guarded(listener, routes, guard));
    Ok(address)
}
