//! HAR 1.2, read entry by entry so that a file that is cut off still gives what it has.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{ImportError, InputFile, MAX_RECORD, past_limit};
use crate::arm::Writer;
use crate::record::{Failure, Gap, Omitted, without_values};
use crate::redact::{RawExchange, RawMessage};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HarEntry {
    started_date_time: Timestamp,
    time: Option<f64>,
    request: Request,
    response: Option<Response>,
    /// What armtap's own HAR export adds.
    #[serde(rename = "_armtap", default)]
    ours: Ours,
}

#[derive(Default, Deserialize)]
struct Ours {
    writer: Option<Writer>,
    run: Option<String>,
    label: Option<String>,
    error: Option<Failure>,
    gap_before: Option<Gap>,
    request_omitted: Option<Omitted>,
    response_omitted: Option<Omitted>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    method: String,
    url: String,
    headers: Option<Vec<Header>>,
    post_data: Option<Content>,
}

#[derive(Default, Deserialize)]
struct Response {
    status: i32,
    headers: Option<Vec<Header>>,
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: Option<String>,
}

#[derive(Default, Deserialize)]
struct Content {
    size: Option<i64>,
    text: Option<String>,
    encoding: Option<String>,
}

pub(super) fn read(
    file: &InputFile,
    text: impl Read,
    keep: &mut dyn FnMut(RawExchange),
) -> Result<(), ImportError> {
    let entry_bytes = Cell::new(0);
    let mut count = 0;
    let mut each = |entry: HarEntry| {
        entry_bytes.set(0);
        count += 1;
        keep(entry.into());
    };
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::new(Limited(text, &entry_bytes)));
    let outcome = Descend { keys: &["log", "entries"], each: &mut each }.deserialize(&mut json);
    match outcome.and_then(|()| json.end()) {
        Ok(()) => Ok(()),
        Err(error) if count > 0 && error.is_eof() => {
            file.cut_off(error.line());
            Ok(())
        }
        Err(error) => Err(file.error(format_args!("not valid HAR: {}", without_values(&error)))),
    }
}

impl From<HarEntry> for RawExchange {
    fn from(HarEntry { started_date_time, time, request, response, ours }: HarEntry) -> Self {
        let response = response.unwrap_or_default();
        Self {
            time: started_date_time,
            method: request.method.to_ascii_uppercase(),
            url: request.url,
            // Browsers and proxies write 0 for a request that got no answer.
            status: u16::try_from(response.status).ok().filter(|status| *status >= 100),
            duration_ms: time.filter(|time| *time >= 0.0),
            error: ours.error,
            writer: ours.writer,
            run: ours.run,
            label: ours.label,
            gap_before: ours.gap_before,
            request: message(request.headers, request.post_data, ours.request_omitted),
            response: message(response.headers, response.content, ours.response_omitted),
        }
    }
}

fn message(
    headers: Option<Vec<Header>>,
    content: Option<Content>,
    omitted: Option<Omitted>,
) -> RawMessage {
    let mut message = RawMessage::default();
    let content = content.unwrap_or_default();
    for header in headers.into_iter().flatten() {
        message.add_header(&header.name, &header.value.unwrap_or_default());
    }
    let body = match content.text {
        None if content.size > Some(0) => Err(Omitted::NotInSource),
        Some(mut text) if content.encoding.as_deref() == Some("base64") => {
            text.retain(|c| !c.is_ascii_whitespace());
            STANDARD.decode(text).map_err(|_| Omitted::Undecodable)
        }
        text => Ok(text.unwrap_or_default().into_bytes()),
    };
    message.omitted = omitted.or(body.as_ref().err().copied());
    message.body = body.unwrap_or_default().into();
    message
}

/// Follows `keys` down to an array, and hands over its members one by one.
struct Descend<'a> {
    keys: &'a [&'static str],
    each: &'a mut dyn FnMut(HarEntry),
}

impl<'de> DeserializeSeed<'de> for Descend<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        if self.keys.is_empty() { input.deserialize_seq(self) } else { input.deserialize_map(self) }
    }
}

impl<'de> Visitor<'de> for Descend<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("log.entries, a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut found = false;
        while let Some(key) = fields.next_key::<String>()? {
            if key == self.keys[0] {
                found = true;
                fields.next_value_seed(Descend { keys: &self.keys[1..], each: self.each })?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        if found { Ok(()) } else { Err(de::Error::missing_field(self.keys[0])) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            (self.each)(entry);
        }
        Ok(())
    }
}

/// Fails once too much has been read since the count was last reset.
struct Limited<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.set(self.1.get() + length);
        if self.1.get() > MAX_RECORD { Err(past_limit("entry")) } else { Ok(length) }
    }
}
