//! Sends a decrypted request on to ARM as it came, and the response back as it came.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http::header::{
    CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use rustls::ClientConfig;

use super::capture::Tap;
use super::upstream::Upstream;
use super::{Body, Dialer, Target, refusal};
use crate::arm::Url;
use crate::arm::operation::{self, Operations};
use crate::log::Recorder;
use crate::record::{Failure, Scope};

/// Makes hyper break the client's stream, as the client would have seen it break without armtap. Any
/// status would be a lie, and SDKs send a write again after a 502.
#[derive(Debug, thiserror::Error)]
#[error("the request got no answer")]
pub(super) struct Unanswered;

pub struct Forwarder {
    pub dialer: Dialer,
    upstream: Upstream,
    timeout: Duration,
    recorder: Recorder,
    scope: Vec<Scope>,
    /// Polls that are in scope because their write was, wherever their URLs point.
    polls: Mutex<Operations<()>>,
}

impl Forwarder {
    pub fn new(
        dialer: Dialer,
        trust: ClientConfig,
        timeout: Duration,
        recorder: Recorder,
        scope: Vec<Scope>,
    ) -> Self {
        let upstream = Upstream::new(dialer.clone(), trust);
        Self { dialer, upstream, timeout, recorder, scope, polls: Mutex::default() }
    }

    fn is_in_scope(&self, url: Url) -> bool {
        self.scope.iter().any(|scope| scope.includes(url))
            || self.polls.lock().unwrap_or_else(PoisonError::into_inner).find(url).is_some()
    }

    fn follow_polls(&self, headers: &HeaderMap) {
        let polls = operation::polls(|name| headers.get(name)?.to_str().ok());
        let outside: Vec<_> = polls.filter(|(_, url)| !self.is_in_scope(*url)).collect();
        self.polls.lock().unwrap_or_else(PoisonError::into_inner).follow(outside, &());
    }

    pub(super) async fn forward(
        &self,
        request: Request<Incoming>,
        target: &Target,
    ) -> Result<Response<Body>, Unanswered> {
        let (mut head, body) = request.into_parts();
        let url = format!(
            "https://{}{}",
            target.authority(),
            head.uri.path_and_query().map_or("/", |path| path.as_str())
        );
        let Ok(uri) = url.parse::<Uri>() else {
            let message = "the request's target is not a path";
            return Ok(refusal(StatusCode::BAD_REQUEST, "ArmtapBadRequest", message));
        };
        let in_scope = self.is_in_scope(Url::split(&url));
        let mut tap = Tap::new(&self.recorder, &head, url, in_scope);
        let body = match tokio::time::timeout(self.timeout, tap.request(body)).await {
            Ok(Ok(body)) => body,
            _ => {
                let message = "the client did not finish its request, which was not sent on".into();
                return Ok(refuse(tap, StatusCode::BAD_REQUEST, message));
            }
        };

        // The client's version belongs to its own leg; the pool picks the best one for this leg.
        head.uri = uri;
        head.version = Version::HTTP_11;
        remove_hop_headers(&mut head.headers);
        head.headers.remove(HOST);
        // Unless it is told otherwise, hyper takes a GET of unknown length to have no body.
        if !body.is_end_stream() && !head.headers.contains_key(CONTENT_LENGTH) {
            head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let sending = self.upstream.send(&head, body);
        let message = match tokio::time::timeout(self.timeout, sending).await {
            Ok(Ok((response, lease))) => {
                let (mut head, body) = response.into_parts();
                remove_hop_headers(&mut head.headers);
                head.version = Version::HTTP_11;
                if in_scope {
                    self.follow_polls(&head.headers);
                }
                let body = tap.response(&head, body, lease).boxed_unsync();
                return Ok(Response::from_parts(head, body));
            }
            Ok(Err(Failure::NotSent(message))) => {
                return Ok(refuse(tap, StatusCode::BAD_GATEWAY, message));
            }
            Ok(Err(Failure::BrokenOff(message))) => message,
            Err(_) => format!(
                "{} did not answer within {:?}, so the outcome is unknown",
                target.host, self.timeout
            ),
        };
        record_failure(tap, Failure::BrokenOff(message));
        Err(Unanswered)
    }
}

/// Only for a request that Azure never got, so that sending it again does no harm.
fn refuse(tap: Tap, status: StatusCode, message: String) -> Response<Body> {
    let response = refusal(status, "ArmtapForwardingFailed", &message);
    record_failure(tap, Failure::NotSent(message));
    response
}

fn record_failure(mut tap: Tap, failure: Failure) {
    tracing::warn!("{}", failure.text());
    tap.finish(Some(failure));
}

/// Headers that describe one connection, not the message.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let named = headers
        .get_all(CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','));
    for name in named.map(|name| name.trim().to_owned()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    for name in [CONNECTION, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
    headers.remove("keep-alive");
    headers.remove("proxy-connection");
}
