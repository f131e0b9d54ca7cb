//! A TLS origin and a client of the proxy, both on loopback, behind blocking calls.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;

use super::ARM;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A body of unknown length, which HTTP/1.1 sends in chunks.
pub fn chunked(bytes: &[u8]) -> Body {
    let frames: Vec<_> =
        bytes.chunks(50_000).map(|chunk| Ok(Frame::data(Bytes::copy_from_slice(chunk)))).collect();
    StreamBody::new(tokio_stream::iter(frames)).boxed_unsync()
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "for the suite of faults"))]
pub enum Reply {
    Now(Response<Body>),
    After(Duration, Response<Body>),
    HangUp,
    /// In HTTP/2.
    Reset(h2::Reason),
}

pub fn reply(status: u16, body: &Value) -> Response<Body> {
    Response::builder().status(status).body(whole(body.to_string())).unwrap()
}

/// What one leg of the connection speaks.
#[derive(Clone, Copy, Debug)]
pub struct Leg {
    pub alpn: &'static str,
    pub tls: &'static SupportedProtocolVersion,
}

pub const HTTP1: Leg = Leg { alpn: "http/1.1", tls: &rustls::version::TLS12 };
pub const HTTP2: Leg = Leg { alpn: "h2", tls: &rustls::version::TLS13 };

pub struct Origin {
    pub address: SocketAddr,
    pub ca_pem: String,
    pub requests: Arc<Mutex<Vec<Arc<Request<Bytes>>>>>,
    pub connections: Arc<AtomicUsize>,
    /// This many more HTTP/2 connections are retired just as their first request arrives.
    pub goaways: Arc<AtomicUsize>,
}

impl Origin {
    pub fn start(
        leg: Leg,
        answer: impl Fn(&Request<Bytes>) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let made = rcgen::generate_simple_self_signed([
            "management.azure.com".to_owned(),
            "management.sovcloud-api.de".to_owned(),
            "arm.stack.example".to_owned(),
            "login.example".to_owned(),
        ])
        .unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[leg.tls])
            .unwrap();
        let mut config = config
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        config.alpn_protocols = vec![leg.alpn.into()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = Self {
            address: listener.local_addr().unwrap(),
            ca_pem: made.cert.pem(),
            requests: Arc::default(),
            connections: Arc::default(),
            goaways: Arc::default(),
        };

        let (shared, connections) =
            (Arc::new((answer, Arc::clone(&origin.requests))), Arc::clone(&origin.connections));
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let shared = Arc::clone(&shared);
            async move {
                let (head, body) = request.into_parts();
                let hang_up = || h2::Error::from(h2::Reason::INTERNAL_ERROR);
                let request = Arc::new(Request::from_parts(
                    head,
                    body.collect().await.map_err(|_| hang_up())?.to_bytes(),
                ));
                shared.1.lock().unwrap().push(Arc::clone(&request));
                match shared.0(&request) {
                    Reply::Now(response) => Ok(response),
                    Reply::After(wait, response) => {
                        tokio::time::sleep(wait).await;
                        Ok(response)
                    }
                    Reply::HangUp => Err(hang_up()),
                    Reply::Reset(reason) => Err(reason.into()),
                }
            }
        });
        let goaways = Arc::clone(&origin.goaways);
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                _ = stream.set_nodelay(true);
                let (handshake, service) = (acceptor.accept(stream), service.clone());
                let retires =
                    goaways.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                tokio::spawn(async move {
                    let Ok(stream) = handshake.await else { return };
                    if retires {
                        return drop(retire(stream).await);
                    }
                    _ = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service)
                        .await;
                });
            }
        });
        origin
    }

    /// Stores what it is sent and, as AKS does, fills in each pool's `maxSurge`.
    pub fn aks() -> Self {
        let stored = Mutex::new(HashMap::<String, Value>::new());
        Self::start(HTTP2, move |request| {
            let (mut stored, path) = (stored.lock().unwrap(), request.uri().path().to_owned());
            if request.method() == "DELETE" && stored.remove(&path).is_some() {
                return Reply::Now(reply(200, &json!({})));
            }
            if let Ok(mut body) = serde_json::from_slice::<Value>(request.body()) {
                for pool in body
                    .pointer_mut("/properties/agentPoolProfiles")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten()
                {
                    pool["upgradeSettings"] = json!({"maxSurge": "10%"});
                }
                stored.insert(path.clone(), body);
            }
            Reply::Now(
                stored.get(&path).map_or_else(|| reply(404, &json!({})), |body| reply(200, body)),
            )
        })
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

/// Waits for a request's headers, and answers with a GOAWAY that takes no stream.
async fn retire(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<u64> {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (headers, settings, goaway) = (1, 4, 7);
    stream.read_exact(&mut [0; 24]).await?;
    stream.write_all(&[0, 0, 0, settings, 0, 0, 0, 0, 0]).await?;
    let mut frame = [0; 9];
    while frame[3] != headers {
        stream.read_exact(&mut frame).await?;
        stream.read_exact(&mut vec![0; u16::from_be_bytes([frame[1], frame[2]]).into()]).await?;
    }
    stream.write_all(&[&[0, 0, 8, goaway][..], &[0; 13]].concat()).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

/// Opens a new tunnel for every request, as azurerm does.
#[derive(Clone)]
pub struct Client {
    pub proxy: SocketAddr,
    pub leg: Leg,
    pub host: &'static str,
    pub server_name: Option<&'static str>,
    ca_pem: String,
}

impl Client {
    pub fn new(proxy: SocketAddr, ca_pem: &str) -> Self {
        Self {
            proxy,
            leg: HTTP1,
            host: "management.azure.com",
            server_name: None,
            ca_pem: ca_pem.to_owned(),
        }
    }

    pub fn speaking(self, leg: Leg) -> Self {
        Self { leg, ..self }
    }

    fn tls(&self) -> Arc<ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(self.ca_pem.as_bytes()).map(Result::unwrap),
        );
        let config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[self.leg.tls])
            .unwrap();
        let mut config = config.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![self.leg.alpn.into()];
        config.into()
    }

    /// A decrypted connection, for requests that no client library would send.
    pub fn raw(&self) -> impl Read + Write + use<> {
        let (stream, _) = connect(self.proxy, &format!("{}:443", self.host), "").unwrap();
        rustls::StreamOwned::new(
            rustls::ClientConnection::new(self.tls(), self.host.try_into().unwrap()).unwrap(),
            stream,
        )
    }

    pub fn try_send(&self, request: Request<Body>) -> Result<Response<Bytes>, Failure> {
        let (stream, status) = connect(self.proxy, &format!("{}:443", self.host), "")?;
        (status == 200).then_some(()).ok_or_else(|| format!("CONNECT got {status}"))?;
        stream.set_nonblocking(true)?;
        RUNTIME.block_on(async {
            let name = self.server_name.unwrap_or(self.host).try_into()?;
            let stream = tokio_rustls::TlsConnector::from(self.tls())
                .connect(name, tokio::net::TcpStream::from_std(stream)?)
                .await?;
            if self.leg.alpn != "h2" {
                return over_http1(stream, request).await;
            }
            let (mut sender, connection) =
                hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
                    .await?;
            tokio::spawn(connection);
            collected(sender.send_request(request).await?).await
        })
    }

    pub fn request(&self, method: &str, path: &str) -> http::request::Builder {
        let request = Request::builder()
            .method(method)
            .header("user-agent", "terraform-provider-azurerm/4.74.0");
        match self.leg.alpn {
            "h2" => request.uri(format!("{ARM}{path}")),
            _ => request
                .uri(http::Uri::builder().path_and_query(path).build().unwrap())
                .header("host", self.host),
        }
    }

    pub fn send(&self, method: &str, path: &str, body: Body) -> Response<Bytes> {
        self.try_send(self.request(method, path).body(body).unwrap()).unwrap()
    }

    pub fn get(&self, path: &str) -> Response<Bytes> {
        self.send("GET", path, whole(""))
    }

    pub fn try_put(&self, path: &str, body: &Value) -> Result<Response<Bytes>, Failure> {
        self.try_send(self.request("PUT", path).body(whole(body.to_string()))?)
    }

    pub fn put(&self, path: &str, body: &Value) -> Response<Bytes> {
        self.try_put(path, body).unwrap()
    }

    /// Terraform's loop: a create, and then three writes that change nothing.
    pub fn apply_four_times(&self, path: &str) {
        for _ in 0..4 {
            self.get(path);
            self.put(path, &json!({"properties": {"agentPoolProfiles": [{"name": "system", "upgradeSettings": {}}]}}));
            self.get(path);
        }
    }
}

/// Sends CONNECT, and gives the connection and the status.
pub fn connect(proxy: SocketAddr, target: &str, headers: &str) -> io::Result<(TcpStream, u16)> {
    let mut stream = TcpStream::connect(proxy)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(
        format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n").as_bytes(),
    )?;
    let status = read_head(&mut stream)?[9..12].parse().unwrap();
    Ok((stream, status))
}

pub fn read_head(stream: &mut impl Read) -> io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}

/// A request without TLS or a tunnel.
pub fn plain(address: SocketAddr, request: http::request::Builder) -> Response<Bytes> {
    RUNTIME
        .block_on(async {
            over_http1(tokio::net::TcpStream::connect(address).await?, request.body(whole(""))?)
                .await
        })
        .unwrap()
}

async fn over_http1(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> Result<Response<Bytes>, Failure> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    collected(sender.send_request(request).await?).await
}

async fn collected(response: Response<Incoming>) -> Result<Response<Bytes>, Failure> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}

pub fn text(response: &Response<Bytes>) -> String {
    String::from_utf8_lossy(response.body()).into_owned()
}
