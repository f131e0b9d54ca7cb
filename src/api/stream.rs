//! A response that is written as it is read.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

pub const LINES: &str = "application/x-ndjson";

pub struct Chunks(mpsc::Sender<io::Result<Bytes>>);

/// `write` may block.
pub fn stream(
    kind: &'static str,
    write: impl FnOnce(&mut BufWriter<Chunks>) -> io::Result<()> + Send + 'static,
) -> Response {
    let (chunks, body) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(256 << 10, Chunks(chunks.clone()));
        // An error breaks the stream off, so that the reader cannot take it for complete.
        if let Err(error) = write(&mut out).and_then(|()| out.flush()) {
            _ = chunks.blocking_send(Err(error));
        }
    });
    ([(CONTENT_TYPE, kind)], Body::from_stream(ReceiverStream::new(body))).into_response()
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(Ok(Bytes::copy_from_slice(bytes)))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
