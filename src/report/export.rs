//! The log as JSONL or HAR 1.2. What HAR has no place for goes under `_armtap`, and is read back.
//! Plans are in JSONL only.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::arm::Writer;
use crate::record::{Entry, Gap, Message};

#[derive(
    Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    #[default]
    Jsonl,
    Har,
}

pub fn write<E: From<io::Error>>(
    mut entries: impl Iterator<Item = Result<Entry, E>>,
    format: ExportFormat,
    out: &mut impl Write,
) -> Result<(), E> {
    if format == ExportFormat::Jsonl {
        return entries.try_for_each(|entry| Ok(entry?.write_line(&mut *out)?));
    }
    let creator = json!({"name": "armtap", "version": env!("CARGO_PKG_VERSION")});
    write!(out, r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#)?;
    let mut separator = "";
    let mut gap = None;
    for entry in entries {
        let entry = entry?;
        if entry.gap.is_some() {
            gap = entry.gap;
        } else if entry.is_exchange() {
            write!(
                out,
                "{}\n{}",
                std::mem::replace(&mut separator, ","),
                to_har(&entry, gap.take())?
            )?;
        }
    }
    Ok(out.write_all(b"\n]}}\n")?)
}

fn to_har(entry: &Entry, gap_before: Option<Gap>) -> io::Result<Value> {
    let sent = text(&entry.request)?;
    let received = text(&entry.response)?;
    let query: Vec<_> = entry
        .url()
        .parameters()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect();
    let status = entry.status.unwrap_or(0);
    let taken = entry.duration_ms.unwrap_or(0.0);
    let mut har = json!({
        "startedDateTime": format!("{:.6}", entry.time),
        "time": taken,
        "request": {
            "method": entry.method, "url": entry.url, "httpVersion": "HTTP/1.1", "cookies": [],
            "headers": headers(&entry.request), "queryString": query, "headersSize": -1, "bodySize": sent.len(),
        },
        "response": {
            "status": status,
            "statusText": http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default(),
            "httpVersion": "HTTP/1.1", "cookies": [], "headers": headers(&entry.response),
            "content": {"size": received.len(), "mimeType": "application/json", "text": received},
            "redirectURL": "", "headersSize": -1, "bodySize": received.len(),
        },
        "cache": {},
        "timings": {"send": 0, "wait": taken, "receive": 0},
        "_armtap": {
            "seq": entry.seq, "writer": entry.writer.as_ref().map(Writer::unnamed),
            "run": entry.run, "label": entry.label, "error": entry.error, "gap_before": gap_before,
            "request_omitted": entry.request.omitted, "response_omitted": entry.response.omitted,
        },
    });
    if !sent.is_empty() {
        har["request"]["postData"] = json!({"mimeType": "application/json", "text": sent});
    }
    Ok(har)
}

fn text(message: &Message) -> io::Result<String> {
    Ok(message.body.as_ref().map(serde_json::to_string).transpose()?.unwrap_or_default())
}

fn headers(message: &Message) -> Value {
    message.headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}
