//! An exchange as it was on the wire, secrets and all. It lives in memory only.

use std::borrow::Cow;
use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use jiff::Timestamp;
use serde_json::error::Category;

use super::headers;
use crate::arm::Writer;
use crate::json::Doc;
use crate::record::{Failure, Gap, Headers, MAX_BODY, Message, Omitted};

#[derive(Clone, Default)]
pub struct RawExchange {
    pub time: Timestamp,
    pub method: String,
    pub url: String,
    pub status: Option<u16>,
    pub duration_ms: Option<f64>,
    pub error: Option<Failure>,
    /// Set where a file names the writer in place of the token.
    pub writer: Option<Writer>,
    /// Set where a file names the run, by its id and its label.
    pub run: Option<String>,
    pub label: Option<String>,
    /// Set where a file says that exchanges are missing before this one.
    pub gap_before: Option<Gap>,
    pub request: RawMessage,
    pub response: RawMessage,
}

#[derive(Clone, Default)]
pub struct RawMessage {
    headers: Headers,
    pub body: Bytes,
    /// The `Content-Encoding` that `body` is still in.
    pub encoding: String,
    pub omitted: Option<Omitted>,
}

impl RawExchange {
    /// Roughly the memory that this takes, in bytes.
    pub fn weight(&self) -> usize {
        4096 + self.url.len() + self.request.body.len() + self.response.body.len()
    }
}

impl RawMessage {
    /// Takes a header, if it is one that is kept or that names the writer.
    pub fn add_header(&mut self, name: &str, value: &str) {
        let name = match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            true => Cow::Owned(name.to_ascii_lowercase()),
            false => Cow::Borrowed(name),
        };
        if headers::is_allowed(&name) || name == "authorization" {
            self.headers.entry(name.into_owned()).or_insert_with(|| value.trim().to_owned());
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub(super) fn decode(mut self) -> Message {
        let parsed = match self.omitted {
            Some(Omitted::OutOfScope) => {
                self.headers.clear();
                Err(Omitted::OutOfScope)
            }
            Some(reason) => Err(reason),
            None => self.parse(),
        };
        Message {
            headers: self.headers,
            omitted: parsed.as_ref().err().copied(),
            body: parsed.ok().flatten(),
        }
    }

    fn parse(&self) -> Result<Option<Doc>, Omitted> {
        let bytes = self.decompressed()?;
        if bytes.len() > MAX_BODY {
            return Err(Omitted::TooLarge);
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(None);
        }
        let text = str::from_utf8(bytes).map_err(|_| Omitted::NotJson)?;
        // Depth is all that a `Doc` can have against JSON of this size.
        serde_json::from_str(text).map(Some).map_err(|error| match error.classify() {
            Category::Data => Omitted::TooDeep,
            Category::Io | Category::Syntax | Category::Eof => Omitted::NotJson,
        })
    }

    /// Stops one byte past the limit, so that a small bomb cannot take much memory.
    fn decompressed(&self) -> Result<Cow<'_, [u8]>, Omitted> {
        let body = self.body.as_ref();
        let decoder: Box<dyn Read> = match self.encoding.to_ascii_lowercase().as_str() {
            _ if body.is_empty() => return Ok(body.into()),
            "" | "identity" => return Ok(body.into()),
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
            "deflate" => Box::new(ZlibDecoder::new(body)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(body, 4096)),
            "zstd" => Box::new(zstd::Decoder::new(body).map_err(|_| Omitted::Undecodable)?),
            _ => return Err(Omitted::Undecodable),
        };
        let mut plain = Vec::new();
        decoder
            .take(MAX_BODY as u64 + 1)
            .read_to_end(&mut plain)
            .map_err(|_| Omitted::Undecodable)?;
        Ok(plain.into())
    }
}
