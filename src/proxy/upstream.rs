//! The connections to ARM. Each carries one request at a time.
//!
//! HTTP/2 could carry many, but they would share its window and its limit on streams, so that a
//! client which stops reading would hold up the others.

use std::error::Error;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;

use super::capture::Outgoing;
use super::{Dialer, MAX_HEADERS, explain};
use crate::record::Failure;

/// Well inside the four minutes after which Azure's load balancers drop an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(50);
/// An upstream that turns a request away this often will not take it the next time.
const MOST_OFFERS: usize = 5;

/// With one request at a time, hyper's client keeps one connection to each host.
type Connection = Client<HttpsConnector<Dialer>, Outgoing>;
type Idle = Arc<Mutex<Vec<Connection>>>;

pub(super) struct Upstream {
    connector: HttpsConnector<Dialer>,
    idle: Idle,
}

/// The use of a connection, which is free again when this is dropped.
pub(super) struct Lease {
    connection: Connection,
    idle: Idle,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(self.connection.clone());
    }
}

impl Upstream {
    pub fn new(dialer: Dialer, trust: ClientConfig) -> Self {
        let connector = HttpsConnectorBuilder::new().with_tls_config(trust).https_only();
        let connector = connector.enable_all_versions().wrap_connector(dialer);
        Self { connector, idle: Idle::default() }
    }

    fn lease(&self) -> Lease {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = idle.unwrap_or_else(|| {
            Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIME)
                .http1_preserve_header_case(true)
                .http1_max_buf_size(MAX_HEADERS)
                .http2_max_header_list_size(MAX_HEADERS as u32)
                .http2_keep_alive_interval(Duration::from_secs(30))
                .build(self.connector.clone())
        });
        Lease { connection, idle: Arc::clone(&self.idle) }
    }

    /// Keep the lease until the response has been read.
    pub async fn send(
        &self,
        head: &http::request::Parts,
        mut body: Outgoing,
    ) -> Result<(Response<Incoming>, Lease), Failure> {
        let lease = self.lease();
        let host = head.uri.host().unwrap_or_default();
        let mut offers = 1..MOST_OFFERS;
        loop {
            let again = body.try_clone().filter(|_| offers.next().is_some());
            match (lease.connection.request(Request::from_parts(head.clone(), body)).await, again) {
                (Ok(response), _) => return Ok((response, lease)),
                (Err(error), Some(again)) if was_turned_away(&error) => body = again,
                (Err(error), _) => return Err(describe(&error, host)),
            }
        }
    }
}

/// Whether the upstream has said that it did nothing with the request (RFC 9113, section 8.7). h2
/// gives a GOAWAY only to the streams that lie past the last one taken.
fn was_turned_away(error: &legacy::Error) -> bool {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref::<h2::Error>()).is_some_and(|cause| {
        cause.is_remote()
            && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

/// Whether the upstream's certificate was refused.
fn is_untrusted(error: &(dyn Error + 'static)) -> bool {
    // `source` passes over the error that an `io::Error` wraps.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_untrusted)
}

fn describe(error: &legacy::Error, host: &str) -> Failure {
    let cause = explain(error);
    if error.is_connect() {
        let remedy = match is_untrusted(error) {
            true => "; if a proxy inspects TLS here, name its CA with --upstream-ca",
            false => "",
        };
        Failure::NotSent(format!(
            "cannot connect to {host}, so the request was not sent: {cause}{remedy}"
        ))
    } else if was_turned_away(error) {
        Failure::NotSent(format!("{host} would not take the request, so it was not sent: {cause}"))
    } else {
        Failure::BrokenOff(format!("{host} did not answer, so the outcome is unknown: {cause}"))
    }
}
