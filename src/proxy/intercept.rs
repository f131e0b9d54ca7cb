//! One decrypted connection: the handshake, and then its requests.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::HOST;
use http::uri::Authority;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::forward::Unanswered;
use super::{
    Backend, Body, HANDSHAKE_TIME, MAX_HEADERS, MOST_HEADER_FIELDS, Proxy, Target, refusal,
};
use crate::arm::host;

/// Longer than clients keep an idle connection, so that it is never closed as they reuse it.
const IDLE_TIME: Duration = Duration::from_secs(30 * 60);

impl Proxy {
    pub(super) async fn intercept(self: Arc<Self>, client: Upgraded, target: Target) {
        let handshake = tokio::time::timeout(HANDSHAKE_TIME, self.handshake(client, &target));
        let Some(Ok(Some(client))) = self.draining.run_until_cancelled(handshake).await else {
            return;
        };
        let _under_way = self.intercepted.token();

        let mut http = auto::Builder::new(TokioExecutor::new());
        let mut http1 = http.http1();
        http1.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(MAX_HEADERS);
        http1.max_headers(MOST_HEADER_FIELDS).preserve_header_case(true).auto_date_header(false);
        http.http2().max_header_list_size(MAX_HEADERS as u32).auto_date_header(false);
        let http = if client.get_ref().1.alpn_protocol() == Some(b"h2") {
            http.http2_only()
        } else {
            http.http1_only()
        };

        let shared = Arc::new((Arc::clone(&self), target));
        let service = service_fn(move |request| {
            let shared = Arc::clone(&shared);
            async move { shared.0.answer(request, &shared.1).await }
        });
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(client), service));
        if self.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }

    async fn handshake(
        &self,
        client: Upgraded,
        target: &Target,
    ) -> Option<TlsStream<TokioIo<Upgraded>>> {
        let hello =
            LazyConfigAcceptor::new(rustls::server::Acceptor::default(), TokioIo::new(client))
                .await
                .ok()?;
        if hello
            .client_hello()
            .server_name()
            .is_some_and(|name| host::canonical(name) != target.host)
        {
            tracing::warn!(
                "refused a handshake that named another host than its CONNECT, {}",
                target.host
            );
            return None;
        }
        let config = self
            .tls
            .config_for(&target.host)
            .inspect_err(|error| tracing::error!("{error}"))
            .ok()?;
        // Some clients send an alert on seeing a certificate that they do not trust. Others hang up.
        hello.into_stream(config).await.inspect_err(|error| {
            if self.refused_handshakes.fetch_add(1, Relaxed).is_multiple_of(100) {
                tracing::warn!(
                    "a client broke off TLS with {} ({error}), so it probably does not trust armtap's CA. \
                     Give it the certificate from `armtap ca`; on macOS and Windows, Go programs from before Go 1.27 ignore SSL_CERT_FILE, and need it in the system's store",
                    target.host
                );
            }
        }).ok()
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        target: &Target,
    ) -> Result<Response<Body>, Unanswered> {
        let is_target = |named: &Authority| host::canonical(named.host()) == target.host;
        let mut hosts = request
            .headers()
            .get_all(HOST)
            .iter()
            .map(|value| Authority::try_from(value.as_bytes()));
        if !request.uri().authority().is_none_or(is_target)
            || !hosts.all(|named| named.is_ok_and(|named| is_target(&named)))
        {
            let message =
                format!("the request names another host than its connection, {}", target.host);
            return Ok(refusal(StatusCode::MISDIRECTED_REQUEST, "ArmtapHostMismatch", &message));
        }
        match &self.backend {
            Backend::Forward(forwarder) => forwarder.forward(request, target).await,
            Backend::Playback(playback) => Ok(playback.answer(request, target).await),
        }
    }
}
