//! The documents, and a client that sends them and checks every response.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::{Value, json};

pub const HOST: &str = "management.azure.com";

/// A request of about 2 KB and a response of about 5 KB, grown from the demo's cluster. Each
/// cluster has its own name and ids, each write a new tag, and each response a new eTag.
pub static DOCUMENTS: LazyLock<(String, String)> = LazyLock::new(|| {
    let create: Value = serde_json::from_str(
        include_str!("../../examples/max-surge-loop.jsonl").lines().nth(1).unwrap(),
    )
    .unwrap();
    let grow = |side: &str, size: usize| {
        let mut body = create[side]["body"].clone();
        body["tags"] = json!({"revision": "@REVISION@"});
        if side == "response" {
            body["eTag"] = json!("@ETAG@");
        }
        while body.to_string().len() < size {
            let pools = body["properties"]["agentPoolProfiles"].as_array_mut().unwrap();
            let mut pool = pools[0].clone();
            pool["name"] = json!(format!("user{}", pools.len()));
            pools.push(pool);
        }
        let text = body.to_string().replace("Creating", "Succeeded").replace("aks-1", "@NAME@");
        regex::Regex::new(r#"(Id":"[0-9a-f]{8})-[0-9a-f-]{27}"#)
            .unwrap()
            .replace_all(&text, "$1-@ID@")
            .into_owned()
    };
    (grow("request", 1900), grow("response", 4800))
});

/// How to reach the origin.
pub struct Route {
    /// The proxy, or the origin itself.
    pub address: SocketAddr,
    /// What to name in CONNECT, if there is a proxy.
    tunnel: Option<String>,
    tls: Arc<ClientConfig>,
    pub sent: AtomicU64,
    clusters: u64,
}

type Connection = BufReader<StreamOwned<ClientConnection, TcpStream>>;

pub enum Until {
    Elapsed(Duration),
    Sent(u64),
}

impl Route {
    pub fn new(address: SocketAddr, tunnel: Option<String>, ca_pem: &str, clusters: u64) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        #[allow(deprecated, reason = "armtap itself uses ring")]
        let mut provider = rustls::crypto::ring::default_provider();
        provider.kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        let builder = ClientConfig::builder_with_provider(provider.into());
        let mut tls = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        // As with azurerm, every handshake is a full one.
        tls.resumption = rustls::client::Resumption::disabled();
        Self { address, tunnel, tls: tls.into(), sent: AtomicU64::new(0), clusters }
    }

    fn connect(&self) -> Connection {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        if let Some(target) = &self.tunnel {
            stream
                .write_all(
                    format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n").as_bytes(),
                )
                .unwrap();
            read_head(&mut BufReader::new(&stream));
        }
        let tls = ClientConnection::new(Arc::clone(&self.tls), HOST.try_into().unwrap()).unwrap();
        BufReader::new(StreamOwned::new(tls, stream))
    }

    fn put(&self, connection: &mut Connection, number: u64) {
        let cluster = number % self.clusters;
        let (name, mut rng) = (format!("aks-{cluster}"), fastrand::Rng::with_seed(cluster));
        let id = format!(
            "{:04x}-{:04x}-{:04x}-{:012x}",
            rng.u16(..),
            rng.u16(..),
            rng.u16(..),
            rng.u64(..1 << 48)
        );
        let body = DOCUMENTS.0.replace("@REVISION@", &number.to_string());
        let claims = "eyJ0aWQiOiJ0IiwiYXBwaWQiOiIzMzMzMzMzMy0zMzMzLTMzMzMtMzMzMy0zMzMzMzMzMzMzMzMiLCJvaWQiOiJvIn0";
        let request = format!(
            "PUT /subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg-1/providers/Microsoft.ContainerService/managedClusters/{name}?api-version=2025-10-01 HTTP/1.1\r\n\
             Host: {HOST}\r\nUser-Agent: HashiCorp Terraform/1.11.4 terraform-provider-azurerm/4.74.0\r\nAuthorization: Bearer e30.{claims}.x\r\n\
             Content-Type: application/json\r\nX-Name: {name}\r\nX-Id: {id}\r\nX-Revision: {number}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        let mut response = vec![0; read_head(connection)];
        connection.read_exact(&mut response).unwrap();
        let revision = format!("\"revision\":\"{number}\"");
        assert!(
            response.len() > 4800
                && response.ends_with(b"}")
                && memchr::memmem::find(&response, revision.as_bytes()).is_some()
        );
    }

    /// Gives the time that each write took, in microseconds.
    pub fn load(&self, connections: usize, reconnect: bool, until: &Until) -> Vec<f64> {
        let started = Instant::now();
        let next = || match until {
            Until::Elapsed(time) => {
                (started.elapsed() < *time).then(|| self.sent.fetch_add(1, Relaxed))
            }
            Until::Sent(count) => self
                .sent
                .fetch_update(Relaxed, Relaxed, |sent| (sent < *count).then_some(sent + 1))
                .ok(),
        };
        let work = || {
            let mut connection = None;
            let timed = |number| {
                let sent = Instant::now();
                self.put(connection.get_or_insert_with(|| self.connect()), number);
                connection.take_if(|_| reconnect);
                sent.elapsed().as_secs_f64() * 1e6
            };
            std::iter::from_fn(next).map(timed).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..connections).map(|_| scope.spawn(work)).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        })
    }
}

/// Reads the head of a 200, and gives its `Content-Length`.
fn read_head(stream: &mut impl BufRead) -> usize {
    let mut lines = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    assert!(lines.next().unwrap().starts_with("HTTP/1.1 200"));
    lines
        .filter_map(|line| {
            line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
        })
        .sum()
}
