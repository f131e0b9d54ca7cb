//! Copies an exchange as it passes, and hands the copy to the recorder however the exchange ends.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use jiff::Timestamp;

use super::explain;
use super::upstream::Lease;
use crate::log::{Recorder, Ticket};
use crate::record::{Failure, MAX_BODY, Omitted, is_write};
use crate::redact::{RawExchange, RawMessage};

/// All the copies that are being made take at most this much. Past it, bodies are left out.
const MOST_COPIED: usize = 128 << 20;
/// What reads leave of that for the rest.
const KEPT_FOR_WRITES: usize = 32 << 20;
static COPIED: AtomicUsize = AtomicUsize::new(0);

/// A copy of a body, which gives up when it would grow too large.
struct Copy {
    bytes: BytesMut,
    is_of_read: bool,
    omitted: Option<Omitted>,
}

impl Copy {
    fn of(body: &Incoming, in_scope: bool, is_of_read: bool) -> Self {
        let omitted = match in_scope {
            true => (body.size_hint().lower() > MAX_BODY as u64).then_some(Omitted::TooLarge),
            false => Some(Omitted::OutOfScope),
        };
        Self { bytes: BytesMut::new(), is_of_read, omitted }
    }

    fn push(&mut self, data: &[u8]) {
        let room = MOST_COPIED - if self.is_of_read { KEPT_FOR_WRITES } else { 0 };
        if self.omitted.is_some() {
        } else if self.bytes.len() + data.len() > MAX_BODY || COPIED.load(Relaxed) > room {
            self.take();
            self.omitted = Some(Omitted::TooLarge);
        } else {
            COPIED.fetch_add(data.len(), Relaxed);
            self.bytes.extend_from_slice(data);
        }
    }

    fn take(&mut self) -> Bytes {
        COPIED.fetch_sub(self.bytes.len(), Relaxed);
        std::mem::take(&mut self.bytes).freeze()
    }

    fn move_to(&mut self, message: &mut RawMessage, in_scope: bool, is_whole: bool) {
        let body = self.take();
        (message.body, message.omitted) = match in_scope {
            true => (body, self.omitted.or((!is_whole).then_some(Omitted::Incomplete))),
            false => (Bytes::new(), Some(Omitted::OutOfScope)),
        };
    }
}

pub(super) fn raw_message(headers: &HeaderMap) -> RawMessage {
    let mut message = RawMessage::default();
    for (name, value) in headers {
        message.add_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
    }
    message.encoding = headers
        .get(CONTENT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    message
}

/// Dropping a tap records its exchange as cut short: hyper drops a request whose client has gone.
pub(super) struct Tap {
    recorder: Recorder,
    in_scope: bool,
    started: Instant,
    /// `None` once it has been recorded.
    raw: Option<RawExchange>,
    ticket: Option<Ticket>,
    is_passed_on: bool,
    /// Of the body that is passing now.
    copy: Option<Copy>,
}

impl Tap {
    pub fn new(
        recorder: &Recorder,
        head: &http::request::Parts,
        url: String,
        in_scope: bool,
    ) -> Self {
        let request = raw_message(&head.headers);
        // To the microsecond, which is what HAR readers keep.
        let time =
            Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default();
        let raw = RawExchange {
            time,
            method: head.method.to_string(),
            url,
            request,
            ..RawExchange::default()
        };
        Self {
            recorder: recorder.clone(),
            in_scope,
            started: Instant::now(),
            raw: Some(raw),
            ticket: None,
            is_passed_on: false,
            copy: None,
        }
    }

    /// Reads as much of the request as can be kept and, if it is a write, logs it ahead. Out of
    /// scope it is read all the same, in case it has to be offered again.
    pub async fn request(&mut self, mut body: Incoming) -> Result<Outgoing, hyper::Error> {
        let mut outgoing = Outgoing { size: body.size_hint(), ..Outgoing::default() };
        let copy = self.copy.insert(Copy::of(&body, true, false));
        let mut has_ended = body.is_end_stream();
        while copy.omitted.is_none() && !has_ended {
            let frame = body.frame().await.transpose()?;
            has_ended = frame.is_none() || body.is_end_stream();
            match frame.map(Frame::into_data) {
                Some(Ok(data)) if !data.is_empty() => {
                    copy.push(&data);
                    outgoing.read.push_back(data);
                }
                Some(Err(frame)) => outgoing.trailers = frame.into_trailers().ok(),
                _ => {}
            }
        }
        if let (Some(raw), Some(mut copy)) = (&mut self.raw, self.copy.take()) {
            copy.move_to(&mut raw.request, self.in_scope, true);
            if is_write(&raw.method) {
                let (ticket, logged) = self.recorder.begin(raw.clone());
                if ticket.is_some() {
                    self.ticket = ticket;
                    raw.request = RawMessage::default();
                }
                logged.await;
            }
        }
        self.is_passed_on = true;
        Ok(Outgoing { rest: (!has_ended).then_some(body), ..outgoing })
    }

    pub fn response(mut self, head: &http::response::Parts, body: Incoming, lease: Lease) -> Tee {
        if let Some(raw) = &mut self.raw {
            self.copy = Some(Copy::of(&body, self.in_scope, raw.method == "GET"));
            raw.status = Some(head.status.as_u16());
            raw.response = raw_message(&head.headers);
        }
        let remaining = body.size_hint().exact();
        if body.is_end_stream() || remaining == Some(0) {
            self.finish(None);
        }
        Tee { body, remaining, tap: self, _lease: lease }
    }

    pub fn finish(&mut self, error: Option<Failure>) {
        let Some(mut raw) = self.raw.take() else { return };
        if let Some(mut copy) = self.copy.take() {
            copy.move_to(
                if raw.status.is_some() { &mut raw.response } else { &mut raw.request },
                self.in_scope,
                error.is_none(),
            );
        }
        raw.error = error;
        raw.duration_ms = Some(self.started.elapsed().as_micros() as f64 / 1000.0);
        tracing::debug!(method = %raw.method, status = raw.status, "forwarded");
        self.recorder.finish(self.ticket, raw);
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if let Some(raw) = &self.raw {
            let lost = "the connection to the client was lost";
            let failure = match raw.status {
                Some(_) => Failure::BrokenOff(lost.to_owned()),
                None if self.is_passed_on => {
                    Failure::BrokenOff(format!("{lost}, so the outcome is unknown"))
                }
                None => Failure::NotSent(format!("{lost}, and its request was not sent on")),
            };
            self.finish(Some(failure));
        }
    }
}

/// The part of a request that has been read, and then the rest of it.
#[derive(Default)]
pub(super) struct Outgoing {
    read: VecDeque<Bytes>,
    trailers: Option<HeaderMap>,
    rest: Option<Incoming>,
    size: SizeHint,
}

impl Outgoing {
    /// `None` unless all of it has been read.
    pub fn try_clone(&self) -> Option<Self> {
        let read = self.read.clone();
        let trailers = self.trailers.clone();
        self.rest.is_none().then_some(Self { read, trailers, rest: None, size: self.size })
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let data = self.read.pop_front().map(Frame::data);
        match (data.or_else(|| self.trailers.take().map(Frame::trailers)), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx).map_err(io::Error::other),
            (frame, _) => Poll::Ready(frame.map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && self.trailers.is_none()
            && self.rest.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.size
    }
}

/// A response body that is copied as it is streamed.
pub(super) struct Tee {
    body: Incoming,
    remaining: Option<u64>,
    tap: Tap,
    _lease: Lease,
}

impl hyper::body::Body for Tee {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        match &frame {
            Some(Ok(frame)) => {
                let data = frame.data_ref().map_or(&[][..], |data| data);
                if let Some(copy) = &mut self.tap.copy {
                    copy.push(data);
                }
                self.remaining =
                    self.remaining.map(|remaining| remaining.saturating_sub(data.len() as u64));
                // Before the client has the last byte, so that whatever it does next can see this.
                if self.remaining == Some(0) || self.body.is_end_stream() {
                    self.tap.finish(None);
                }
            }
            Some(Err(error)) => self.tap.finish(Some(Failure::BrokenOff(format!(
                "the upstream broke off its response: {}",
                explain(error)
            )))),
            None => self.tap.finish(None),
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
