//! Opens upstream connections: directly, as `--connect-to` says, or through a corporate proxy.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower_service::Service;

use super::{explain, policy};
use crate::arm::host;
use crate::config::ConnectTo;

const CONNECT_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("it is {0}, which only --connect-to may name")]
    Refused(&'static str),
    #[error("{0}")]
    Failed(String),
}

impl DialError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Refused(_) => StatusCode::FORBIDDEN,
            Self::Failed(_) => StatusCode::BAD_GATEWAY,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} must be an HTTP proxy, such as http://user:password@proxy.example.com:3128; --upstream-proxy '' uses none"
)]
pub struct UpstreamProxyError(&'static str);

#[derive(Clone)]
pub struct Dialer(Arc<Routes>);

struct Routes {
    connect_to: Vec<ConnectTo>,
    proxy_url: String,
    proxy: Matcher,
    own_listeners: Mutex<Vec<SocketAddr>>,
}

pub(super) fn tune(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    // Tunnels may idle for ever, so this is what frees those whose peer has gone.
    _ = socket2::SockRef::from(stream)
        .set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(Duration::from_secs(60)));
}

fn is_local(ip: IpAddr) -> bool {
    UdpSocket::bind((ip, 0)).is_ok()
}

impl Dialer {
    /// With no `upstream_proxy`, takes the one that this process was started with.
    pub fn new(
        connect_to: Vec<ConnectTo>,
        upstream_proxy: Option<&str>,
        no_proxy: &str,
    ) -> Result<Self, UpstreamProxyError> {
        let inherited = || {
            ["HTTPS_PROXY", "https_proxy"]
                .iter()
                .find_map(|name| std::env::var(name).ok().filter(|url| !url.is_empty()))
        };
        let url = upstream_proxy.map(str::to_owned).or_else(inherited).unwrap_or_default();
        let parsed = Matcher::builder()
            .https(url.clone())
            .build()
            .intercept(&Uri::from_static("https://host"));
        if !url.is_empty() && parsed.is_none_or(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(UpstreamProxyError(if upstream_proxy.is_some() {
                "--upstream-proxy"
            } else {
                "HTTPS_PROXY"
            }));
        }
        let proxy = Matcher::builder().https(url.clone()).no(no_proxy).build();
        let own_listeners = Mutex::default();
        Ok(Self(Arc::new(Routes { connect_to, proxy_url: url, proxy, own_listeners })))
    }

    /// Empty if there is none.
    pub fn upstream_proxy(&self) -> &str {
        &self.0.proxy_url
    }

    pub fn avoided(&self) -> Vec<SocketAddr> {
        self.0.own_listeners.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Notes a listener of armtap, so that nothing is ever sent to it.
    pub fn avoid(&self, listener: SocketAddr) {
        let mut own = self.0.own_listeners.lock().unwrap_or_else(PoisonError::into_inner);
        if !own.contains(&listener) {
            own.push(listener);
        }
    }

    pub async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, DialError> {
        let late =
            || DialError::Failed(format!("no connection within {} s", CONNECT_TIME.as_secs()));
        let stream = tokio::time::timeout(CONNECT_TIME, self.route(host, port))
            .await
            .map_err(|_| late())??;
        tune(&stream);
        Ok(stream)
    }

    async fn route(&self, host: &str, port: u16) -> Result<TcpStream, DialError> {
        let applies = |rule: &&ConnectTo| {
            rule.from.0.as_ref().is_none_or(|from| from == host)
                && rule.from.1.is_none_or(|from| from == port)
        };
        let rule = self.0.connect_to.iter().find(applies);
        // A rule that matches any host and keeps it does not name the address.
        let is_named = rule.is_some_and(|rule| rule.to.0.is_some() || rule.from.0.is_some());
        let (host, port) = rule.map_or((host, port), |rule| {
            (rule.to.0.as_deref().unwrap_or(host), rule.to.1.unwrap_or(port))
        });

        let own = self.avoided();
        let refusal = |addresses: &[SocketAddr]| {
            addresses.iter().find_map(|address| policy::refusal(*address, &own, is_local))
        };
        let literal = if host == "localhost" {
            Some([127, 0, 0, 1].into())
        } else {
            host.parse::<IpAddr>().ok()
        };
        let is_nearby = match literal.and_then(|ip| refusal(&[(ip, port).into()])) {
            Some(reason) if !is_named => return Err(DialError::Refused(reason)),
            reason => reason.is_some(),
        };
        let brackets = if host.contains(':') { ["[", "]"] } else { ["", ""] };
        let uri: Uri = format!("https://{}{host}{}:{port}", brackets[0], brackets[1])
            .parse()
            .map_err(|error| DialError::Failed(explain(&error)))?;

        if let Some(proxy) = self.0.proxy.intercept(&uri).filter(|_| !is_nearby) {
            let failed = |error: &(dyn std::error::Error + 'static)| {
                DialError::Failed(format!("the upstream proxy {}: {}", proxy.uri(), explain(error)))
            };
            let addresses = resolve(
                &host::canonical(proxy.uri().host().unwrap_or_default()),
                proxy.uri().port_u16().unwrap_or(80),
            )
            .await
            .map_err(|error| failed(&error))?;
            // After `armtap env`, the variables point at armtap itself.
            if !addresses.iter().any(|address| policy::is_own(*address, &own, is_local)) {
                return tunnel(&proxy, addresses, uri).await.map_err(|error| failed(&*error));
            }
        }
        // The addresses that were checked are the ones that are dialled.
        let addresses =
            resolve(host, port).await.map_err(|error| DialError::Failed(explain(&error)))?;
        if let Some(reason) = refusal(&addresses).filter(|_| !is_named) {
            return Err(DialError::Refused(reason));
        }
        let connected = connector(addresses).call(uri).await;
        connected.map(TokioIo::into_inner).map_err(|error| DialError::Failed(explain(&error)))
    }
}

async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await?.collect())
}

async fn tunnel(
    proxy: &Intercept,
    addresses: Vec<SocketAddr>,
    target: Uri,
) -> Result<TcpStream, Box<dyn std::error::Error + Send + Sync>> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector(addresses));
    if let Some(credential) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credential.clone());
    }
    Ok(tunnel.call(target).await?.into_inner())
}

/// hyper's connector, for the way in which it races IPv4 against IPv6.
fn connector(addresses: Vec<SocketAddr>) -> HttpConnector<Resolved> {
    let mut connector = HttpConnector::new_with_resolver(Resolved(addresses));
    connector.enforce_http(false);
    connector.set_connect_timeout(Some(CONNECT_TIME));
    connector
}

#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = std::future::Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        std::future::ready(Ok(self.0.clone().into_iter()))
    }
}

impl Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = DialError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, DialError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DialError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.clone();
        Box::pin(async move {
            dialer
                .dial(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(443))
                .await
                .map(TokioIo::new)
        })
    }
}
