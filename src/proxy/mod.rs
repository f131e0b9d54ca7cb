//! The CONNECT proxy. It decrypts what its back end asks for, and tunnels or refuses the rest.

mod capture;
mod dial;
mod forward;
mod intercept;
mod playback;
mod policy;
mod upstream;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::arm::host;
use crate::tls::{Authority, Interceptor};

pub use dial::Dialer;
pub use forward::Forwarder;
pub use playback::Playback;

pub const MAX_CONNECTIONS: usize = 4096;
/// The name of the thread that carries the traffic.
pub const THREAD: &str = "proxy";
/// The most that a message's start line and headers may take. ARM's reach 8 KB.
pub const MAX_HEADERS: usize = 128 << 10;
const MOST_HEADER_FIELDS: usize = 100;
/// For the CONNECT request, and again for the TLS handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(15);

type Body = UnsyncBoxBody<Bytes, std::io::Error>;

pub enum Backend {
    Forward(Box<Forwarder>),
    /// Has no way to dial out.
    Playback(Arc<Playback>),
}

pub struct Proxy {
    tls: Interceptor,
    /// What is decrypted besides the ARM hosts that armtap knows of.
    further_hosts: Vec<String>,
    backend: Backend,
    /// The `Proxy-Authorization` that clients must send, if any.
    credential: Option<String>,
    connections: Arc<Semaphore>,
    draining: CancellationToken,
    /// The decrypted connections.
    intercepted: TaskTracker,
    has_passed_arm_unread: AtomicBool,
    pub tunnels: AtomicU64,
    pub refused_handshakes: AtomicU64,
}

/// Where a client asked to be connected.
#[derive(Clone)]
struct Target {
    host: String,
    port: u16,
}

impl Target {
    /// As it stands in a URL.
    fn authority(&self) -> String {
        if self.port == 443 { self.host.clone() } else { format!("{}:{}", self.host, self.port) }
    }
}

impl Proxy {
    /// `credential` is `user:password`.
    pub fn new(
        authority: Authority,
        further_hosts: &[&str],
        backend: Backend,
        credential: Option<&str>,
    ) -> Arc<Self> {
        crate::sys::allow_open_files(2 * MAX_CONNECTIONS as u64 + 1024);
        Arc::new(Self {
            tls: Interceptor::new(authority),
            further_hosts: further_hosts.iter().map(|host| (*host).to_owned()).collect(),
            backend,
            credential: credential.map(|credential| STANDARD.encode(credential)),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            draining: CancellationToken::new(),
            intercepted: TaskTracker::new(),
            has_passed_arm_unread: AtomicBool::new(false),
            tunnels: AtomicU64::new(0),
            refused_handshakes: AtomicU64::new(0),
        })
    }

    pub fn authority(&self) -> &Authority {
        &self.tls.authority
    }

    /// Carries traffic until `stop` ends, on a thread of its own. Nothing else can hold it up there,
    /// and it spends no CPU on passing requests from one thread to another.
    pub fn start(
        self: Arc<Self>,
        listener: std::net::TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        listener.set_nonblocking(true)?;
        let (started, outcome) = std::sync::mpsc::channel();
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async {
                tokio::spawn(self.serve(TcpListener::from_std(listener)?));
                _ = started.send(());
                stop.await;
                Ok(())
            })
        };
        let thread = std::thread::Builder::new().name(THREAD.into()).spawn(work)?;
        match outcome.recv() {
            Ok(()) => Ok(()),
            Err(_) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        }
    }

    /// Takes connections until the proxy is drained.
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Some(accepted) = self.draining.run_until_cancelled(listener.accept()).await {
            match (accepted, Arc::clone(&self.connections).try_acquire_owned()) {
                (Ok((client, _)), Ok(permit)) => {
                    _ = tokio::spawn(Arc::clone(&self).greet(client, permit))
                }
                (Ok((client, _)), Err(_)) => _ = tokio::spawn(turn_away(client)),
                (Err(error), _) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Takes no more requests, and waits up to `patience` for those under way.
    pub async fn drain(&self, patience: Duration) {
        self.draining.cancel();
        self.intercepted.close();
        _ = tokio::time::timeout(patience, self.intercepted.wait()).await;
    }

    async fn greet(self: Arc<Self>, client: TcpStream, permit: OwnedSemaphorePermit) {
        dial::tune(&client);
        let permit = Arc::new(permit);
        let service = service_fn(|request| {
            let proxy = Arc::clone(&self);
            let permit = Arc::clone(&permit);
            async move { Ok::<_, Infallible>(proxy.connect(request, permit).await) }
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HANDSHAKE_TIME)
            .max_buf_size(MAX_HEADERS)
            .auto_date_header(false);
        if let Err(error) =
            http.serve_connection(TokioIo::new(client), service).with_upgrades().await
        {
            tracing::debug!("a client did not get as far as CONNECT: {error}");
        }
    }

    async fn connect(
        self: Arc<Self>,
        request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Response<Body> {
        if !self.admits(&request) {
            let mut response = refusal(
                StatusCode::PROXY_AUTHENTICATION_REQUIRED,
                "ArmtapCredentialNeeded",
                "put the proxy's user:password in HTTPS_PROXY",
            );
            response
                .headers_mut()
                .insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"armtap\""));
            return response;
        }
        let authority = request.uri().authority().filter(|_| request.method() == Method::CONNECT);
        let Some(target) = authority.map(|named| Target {
            host: host::canonical(named.host()),
            port: named.port_u16().unwrap_or(443),
        }) else {
            return refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                "ArmtapConnectOnly",
                "this port takes only CONNECT; name it in HTTPS_PROXY, not HTTP_PROXY",
            );
        };
        let upstream = match &self.backend {
            _ if self.decrypts(&target.host) => None,
            Backend::Playback(playback) => return playback.refuse(&target),
            Backend::Forward(forwarder) => {
                match forwarder.dialer.dial(&target.host, target.port).await {
                    Ok(upstream) => Some(upstream),
                    Err(error) => {
                        let message = format!("cannot tunnel to {}: {error}", target.authority());
                        tracing::warn!("{message}");
                        return refusal(error.status(), "ArmtapTunnelFailed", &message);
                    }
                }
            }
        };
        tokio::spawn(async move {
            let Ok(client) = hyper::upgrade::on(request).await else { return };
            if let Some(mut upstream) = upstream {
                self.tunnels.fetch_add(1, Relaxed);
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut upstream).await;
            } else {
                self.intercept(client, target).await;
            }
            drop(permit);
        });
        Response::new(whole(Bytes::new()))
    }

    fn decrypts(&self, host: &str) -> bool {
        let is_wanted = host::is_arm(host) || self.further_hosts.iter().any(|it| it == host);
        // A CA from before armtap knew of this host. Its certificate would break the client's TLS.
        if is_wanted && !self.authority().may_vouch_for(host) {
            if !self.has_passed_arm_unread.swap(true, Relaxed) {
                tracing::warn!(
                    "the traffic to {host} flows unrecorded, as the CA may not vouch for that host. Start armtap with --arm-host {host}"
                );
            }
            return false;
        }
        is_wanted
    }

    fn admits(&self, request: &Request<Incoming>) -> bool {
        let given = request
            .headers()
            .get(PROXY_AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        self.credential
            .as_ref()
            .is_none_or(|wanted| given.is_some_and(|(_, given)| is_same_secret(given, wanted)))
    }
}

/// The time taken says nothing about the secret but its length.
pub fn is_same_secret(a: &str, b: &str) -> bool {
    subtle::ConstantTimeEq::ct_eq(a.as_bytes(), b.as_bytes()).into()
}

async fn turn_away(mut client: TcpStream) {
    tracing::warn!("refused a connection: {MAX_CONNECTIONS} are open, which is the limit");
    let answer = "HTTP/1.1 503 armtap has too many connections\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    _ = client.write_all(answer.as_bytes()).await;
    // Closing with the request unread would reset the connection, and lose the answer.
    _ = tokio::time::timeout(
        Duration::from_millis(100),
        tokio::io::copy(&mut client, &mut tokio::io::sink()),
    )
    .await;
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// An answer of armtap's own, in ARM's error shape so that clients show the message.
fn refusal(status: StatusCode, code: &str, message: &str) -> Response<Body> {
    let error =
        serde_json::json!({"error": {"code": code, "message": format!("armtap: {message}")}});
    let mut response = Response::new(whole(error.to_string().into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// An error with its causes, each once.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    // hyper's client adds only the words "client error".
    let telling = causes.filter(|cause| !cause.is::<hyper_util::client::legacy::Error>());
    let mut texts: Vec<_> = telling.map(ToString::to_string).collect();
    texts.dedup_by(|inner, outer| outer.contains(inner.as_str()));
    texts.join(": ")
}
