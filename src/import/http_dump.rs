//! An HTTP message as Go's `httputil` dumps it into a log.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use crate::record::{MAX_BODY, Omitted};
use crate::redact::RawMessage;

/// Terraform glues its own fields to the last line of a record.
static LOG_FIELDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|:) ?(timestamp|tf_[a-z_]+|@caller|@module)=.*$").expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct Dump {
    pub first_line: String,
    pub host: String,
    message: RawMessage,
    in_body: bool,
    chunked: bool,
    length: Option<usize>,
    /// Without its line breaks: they mean nothing in JSON, and long lines get split anywhere.
    body: String,
}

impl Dump {
    pub fn push(&mut self, line: &str) {
        if self.in_body {
            let is_chunk_size =
                self.chunked && line.len() <= 6 && usize::from_str_radix(line, 16).is_ok();
            if !is_chunk_size && self.body.len() <= MAX_BODY {
                self.body.push_str(line);
            }
            return;
        }
        let line = LOG_FIELDS.replace(line, "");
        if self.first_line.is_empty() {
            self.first_line = line.trim().to_owned();
        } else if line.trim().is_empty() {
            self.in_body = true;
        } else if let Some((name, value)) = line.split_once(':') {
            match name.to_ascii_lowercase().as_str() {
                "host" => self.host = value.trim().to_owned(),
                "content-length" => self.length = value.trim().parse().ok(),
                "transfer-encoding" => self.chunked = value.contains("chunked"),
                name => self.message.add_header(name, value),
            }
        }
    }

    pub fn word(&self, position: usize) -> &str {
        self.first_line.split(' ').nth(position).unwrap_or_default()
    }

    /// The body is the first JSON value after the headers. What follows it is other output.
    pub fn into_message(self) -> RawMessage {
        let Self { mut message, mut body, length, .. } = self;
        let mut values = serde_json::Deserializer::from_str(&body).into_iter::<IgnoredAny>();
        let is_json = body.trim_start().starts_with(['{', '[']);
        match values.next() {
            _ if length == Some(0) => {}
            _ if body.len() > MAX_BODY => message.omitted = Some(Omitted::TooLarge),
            Some(Ok(_)) if is_json => {
                body.truncate(values.byte_offset());
                message.body = body.into();
            }
            Some(Err(error)) if is_json && error.is_eof() => {
                message.omitted = Some(Omitted::Incomplete)
            }
            None if length.is_some() => message.omitted = Some(Omitted::Incomplete),
            _ if length.is_some() || body.starts_with('<') => {
                message.omitted = Some(Omitted::NotJson)
            }
            _ => {}
        }
        message
    }
}
