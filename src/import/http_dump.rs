//! An HTTP message as Go's `httputil` dumps it into a log, and which lines can come next in it.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use crate::json::{Scan, Scanned};
use crate::record::{MAX_BODY, Omitted};
use crate::redact::RawMessage;

/// Terraform glues its own fields to the last line of a record.
static LOG_FIELDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|:) ?(timestamp|tf_[a-z_]+|@caller|@module)=.*$").expect("the pattern is valid")
});
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:([A-Z]+ \S+ HTTP/[0-9.]+$)|(HTTP/[0-9.]+ [0-9]{3})|([A-Za-z0-9-]+):)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// More than any message of ARM has.
const MOST_HEADERS: usize = 100;

/// What a line is, to go by its form alone.
pub(super) enum Line<'a> {
    Request(&'a str),
    Status(&'a str),
    /// Its name is in lower case.
    Header(String, &'a str),
    Blank,
    /// A part of a body, or no part of any dump.
    Other,
}

impl<'a> Line<'a> {
    pub fn of(text: &'a str) -> Self {
        if text.starts_with(['{', '[']) {
            return Self::Other;
        }
        let text = LOG_FIELDS.find(text).map_or(text, |fields| &text[..fields.start()]).trim_end();
        match SHAPES.captures(text).map(|shape| [1, 2, 3].map(|group| shape.get(group))) {
            Some([Some(_), ..]) => Self::Request(text),
            Some([_, Some(_), _]) => Self::Status(text),
            Some([.., Some(name)]) => {
                Self::Header(name.as_str().to_ascii_lowercase(), text[name.end() + 1..].trim())
            }
            _ if text.is_empty() => Self::Blank,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub(super) struct Dump {
    pub first_line: String,
    pub host: String,
    /// The names of its headers, in order.
    pub names: Vec<String>,
    pub length: Option<usize>,
    /// The blank line after the headers has come.
    pub in_body: bool,
    message: RawMessage,
    chunked: bool,
    /// Without its line breaks: they mean nothing in JSON, and long lines get split anywhere.
    pub body: String,
    progress: Progress,
}

#[derive(Clone, Copy, Default)]
enum Progress {
    #[default]
    NoBody,
    /// Text has come that is either a body in another format, or somebody else's output.
    OtherText,
    Within(Scan),
    Whole,
}

impl Dump {
    pub fn word(&self, position: usize) -> &str {
        self.first_line.split(' ').nth(position).unwrap_or_default()
    }

    pub fn status(&self) -> Option<u16> {
        self.word(1).parse().ok()
    }

    /// It has its first line, and nothing of a body.
    pub fn is_before_body(&self) -> bool {
        !self.first_line.is_empty() && self.body.is_empty()
    }

    pub fn may_have_body(&self) -> bool {
        self.length != Some(0)
            && !matches!(self.word(0), "GET" | "HEAD" | "DELETE")
            && !matches!(self.status(), Some(204 | 304))
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.progress, Progress::Whole) || self.in_body && !self.may_have_body()
    }

    /// How far its JSON has come, if that has begun and not ended.
    pub fn scan(&self) -> Option<Scan> {
        if let Progress::Within(scan) = self.progress { Some(scan) } else { None }
    }

    /// Takes in a line, and passes over one that cannot be the next.
    pub fn push(&mut self, line: &Line, text: &str) {
        match line {
            _ if self.scan().is_some() => self.push_body(text),
            Line::Request(first) | Line::Status(first) if self.first_line.is_empty() => {
                self.first_line = (*first).to_owned()
            }
            Line::Header(name, value) if !self.first_line.is_empty() => {
                self.push_header(name, value)
            }
            _ if !self.is_before_body() => {}
            Line::Blank => self.in_body = true,
            Line::Other if self.length != Some(0) => self.push_body(text),
            _ => {}
        }
    }

    fn push_header(&mut self, name: &str, value: &str) {
        if self.names.len() == MOST_HEADERS || self.names.iter().any(|known| known == name) {
            return;
        }
        self.names.push(name.to_owned());
        match name {
            "host" => self.host = value.to_owned(),
            "content-length" => self.length = value.parse().ok(),
            "transfer-encoding" => self.chunked = value.contains("chunked"),
            name => self.message.add_header(name, value),
        }
    }

    /// The body is the first JSON value after the headers. What follows it is other output.
    fn push_body(&mut self, text: &str) {
        if self.chunked && text.len() <= 6 && usize::from_str_radix(text, 16).is_ok() {
            return;
        }
        let (progress, taken) = match self.scan().unwrap_or_default().over(text) {
            Scanned::Unfinished(scan) => (Progress::Within(scan), text),
            Scanned::Ended(end) => (Progress::Whole, &text[..end]),
            Scanned::Broken if self.scan().is_some() => return,
            Scanned::Broken if text.starts_with('<') => (Progress::Whole, "<"),
            Scanned::Broken if self.in_body => (Progress::OtherText, ""),
            Scanned::Broken => return,
        };
        self.progress = progress;
        if self.body.len() <= MAX_BODY {
            self.body.push_str(taken);
        }
    }

    /// Throws away a body that may be another dump's.
    pub fn lose_body(&mut self) {
        self.progress = Progress::Within(Scan::default());
    }

    pub fn into_message(self) -> RawMessage {
        let is_owed = self.may_have_body()
            && (self.length.is_some()
                || matches!(self.word(0), "PUT" | "PATCH")
                || self.status() == Some(200) && !self.chunked);
        let Self { mut message, body, progress, .. } = self;
        message.omitted = match progress {
            _ if body.len() > MAX_BODY => Some(Omitted::TooLarge),
            Progress::Whole if body.starts_with('<') => Some(Omitted::NotJson),
            Progress::Whole if serde_json::from_str::<IgnoredAny>(&body).is_ok() => {
                message.body = body.into();
                None
            }
            Progress::Whole | Progress::Within(_) => Some(Omitted::Incomplete),
            Progress::OtherText => is_owed.then_some(Omitted::NotJson),
            Progress::NoBody => is_owed.then_some(Omitted::Incomplete),
        };
        message
    }
}
