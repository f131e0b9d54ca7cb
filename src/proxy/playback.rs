//! The back end that answers from a recording. It has no client and no dialer.

use std::sync::{Mutex, MutexGuard, PoisonError};

use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use jiff::Timestamp;

use super::capture::raw_message;
use super::{Body, Target, refusal, whole};
use crate::record::{MAX_BODY, Omitted};
use crate::redact::RawExchange;
use crate::replay::{Answer, Player};

pub struct Playback(Mutex<Player>);

impl Playback {
    pub fn new(player: Player) -> Self {
        Self(Mutex::new(player))
    }

    pub fn player(&self) -> MutexGuard<'_, Player> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn refuse(&self, target: &Target) -> Response<Body> {
        self.player().note_refused(target.authority());
        refusal(
            StatusCode::FORBIDDEN,
            "ArmtapReplayOffline",
            &format!("a replay is offline, and has nothing for {}", target.authority()),
        )
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        target: &Target,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let mut request = raw_message(&head.headers);
        match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => request.body = body.to_bytes(),
            Err(_) => request.omitted = Some(Omitted::TooLarge),
        }
        let url = format!(
            "https://{}{}",
            target.authority(),
            head.uri.path_and_query().map_or("/", |path| path.as_str())
        );
        let raw = RawExchange {
            time: Timestamp::now(),
            method: head.method.to_string(),
            url,
            request,
            ..RawExchange::default()
        };
        respond(&self.player().answer(raw))
    }
}

fn respond(answer: &Answer) -> Response<Body> {
    let body = answer.message.body.as_ref().and_then(|body| serde_json::to_vec(body).ok());
    let mut response = Response::new(whole(body.unwrap_or_default().into()));
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_REQUEST);
    let headers = answer.message.headers.iter().filter_map(|(name, value)| {
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
    });
    response.headers_mut().extend(headers);
    response
}
