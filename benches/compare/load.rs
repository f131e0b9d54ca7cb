//! The documents, and a client that sends them and checks every response.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::wire::{Connection, Protocol};

pub const HOST: &str = "management.azure.com";
pub const CLUSTERS: &str = "/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg-1/providers/Microsoft.ContainerService/managedClusters";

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

/// What stands for `@ID@` in a cluster's response.
pub fn id_of(cluster: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(cluster);
    format!(
        "{:04x}-{:04x}-{:04x}-{:012x}",
        rng.u16(..),
        rng.u16(..),
        rng.u16(..),
        rng.u64(..1 << 48)
    )
}

/// How to reach the origin.
pub struct Route {
    /// The proxy, or the origin itself.
    pub address: SocketAddr,
    /// What to name in CONNECT, if there is a proxy.
    tunnel: Option<String>,
    tls: Arc<ClientConfig>,
    protocol: Protocol,
    pub sent: AtomicU64,
    clusters: u64,
}

pub enum Until {
    Elapsed(Duration),
    Sent(u64),
}

impl Route {
    pub fn new(
        address: SocketAddr,
        tunnel: Option<String>,
        ca_pem: &str,
        protocol: Protocol,
        clusters: u64,
    ) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        provider.kx_groups = vec![rustls::crypto::aws_lc_rs::kx_group::X25519];
        let builder = ClientConfig::builder_with_provider(provider.into());
        let mut tls = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        // As with azurerm, every handshake is a full one.
        tls.resumption = rustls::client::Resumption::disabled();
        if protocol == Protocol::Http2 {
            tls.alpn_protocols = vec![b"h2".into()];
        }
        Self { address, tunnel, tls: tls.into(), protocol, sent: AtomicU64::new(0), clusters }
    }

    fn connect(&self) -> Connection {
        Connection::open(self.address, self.tunnel.as_deref(), Arc::clone(&self.tls), self.protocol)
    }

    fn put(&self, connection: &mut Connection, number: u64) {
        let cluster = number % self.clusters;
        let (name, id) = (format!("aks-{cluster}"), id_of(cluster));
        let body = DOCUMENTS.0.replace("@REVISION@", &number.to_string());
        let claims = "eyJ0aWQiOiJ0IiwiYXBwaWQiOiIzMzMzMzMzMy0zMzMzLTMzMzMtMzMzMy0zMzMzMzMzMzMzMzMiLCJvaWQiOiJvIn0";
        let path = format!("{CLUSTERS}/{name}?api-version=2025-10-01");
        let headers = [
            ("user-agent", "HashiCorp Terraform/1.11.4 terraform-provider-azurerm/4.74.0"),
            ("authorization", &format!("Bearer e30.{claims}.x")),
            ("content-type", "application/json"),
            ("x-name", &name),
            ("x-id", &id),
            ("x-revision", &number.to_string()),
            ("content-length", &body.len().to_string()),
        ];
        let response = connection.put(&path, &headers, body);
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
