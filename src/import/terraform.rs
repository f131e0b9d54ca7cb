//! Terraform's debug log, as text or JSON, with the traffic of azurerm and azapi in it.

use std::collections::{BTreeMap, VecDeque};
use std::io::BufRead;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde::Deserialize;

use super::http_dump::Dump;
use super::lines::Lines;
use super::{ImportError, Origin};
use crate::arm::Url;
use crate::record::Omitted;
use crate::redact::{RawExchange, RawMessage};

/// The start of a text record: its time, its level, and the provider that it came from.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9]{2}:?[0-9]{2})";
    let pattern = format!(
        r"({time}) \[(?:TRACE|DEBUG|INFO|WARN|ERROR)\] +(?:((?:provider|plugin)\.[^ :]+):? ?)?"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A request that has waited this long, and has been sent again since, got no answer.
const GIVEN_UP: SignedDuration = SignedDuration::from_mins(2);

struct Record {
    time: Timestamp,
    source: String,
    message: String,
}

#[derive(Deserialize)]
struct JsonRecord {
    #[serde(rename = "@timestamp")]
    time: Timestamp,
    #[serde(rename = "@module", default)]
    source: String,
    #[serde(rename = "@message")]
    message: String,
}

/// A dump that is still being read. A response's has the URL that it answers.
struct OpenDump {
    time: Timestamp,
    answers: Option<String>,
    dump: Dump,
}

struct Reader<'a> {
    keep: &'a mut dyn FnMut(RawExchange),
    /// By source, since the lines of different providers interleave.
    open: BTreeMap<String, OpenDump>,
    unanswered: BTreeMap<String, VecDeque<RawExchange>>,
    exchanges: usize,
    bodies_withheld: bool,
    last_is_cut: bool,
}

pub(super) fn read(
    origin: &Origin,
    text: impl BufRead,
    keep: &mut dyn FnMut(RawExchange),
) -> Result<(), ImportError> {
    let (open, unanswered) = Default::default();
    let mut reader =
        Reader { keep, open, unanswered, exchanges: 0, bodies_withheld: false, last_is_cut: false };
    let (mut lines, mut is_blank) = (Lines::new(text), true);
    // The source of the last record, and whatever a CI system put in front of it.
    let mut last: Option<(String, String)> = None;
    while let Some(line) = lines.read(origin)? {
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(line)).to_string();
        let line = line.trim_end_matches(['\r', '\n']);
        is_blank &= line.trim().is_empty();
        if let Some((margin, record)) = parse_record(line) {
            reader.record(&record);
            last = Some((record.source, margin.to_owned()));
        } else if line.contains("{\"@") {
            reader.last_is_cut = true;
        } else if let Some(open) = last.as_ref().and_then(|(source, _)| reader.open.get_mut(source))
        {
            open.dump.push(without_margin(line, last.as_ref().map_or("", |(_, margin)| margin)));
        }
    }
    if last.is_none() && !is_blank {
        return Err(origin.unknown_format());
    }
    reader.finish(origin, lines.number);
    Ok(())
}

/// The record that starts on this line, if one does, and the text in front of it.
fn parse_record(line: &str) -> Option<(&str, Record)> {
    if let Some(at) = line.find("{\"@")
        && let Ok(JsonRecord { time, source, message }) = serde_json::from_str(&line[at..])
    {
        return Some((&line[..at], Record { time, source, message }));
    }
    let header = HEADER.captures(line)?;
    let record = Record {
        time: header[1].parse().ok()?,
        source: header.get(2).map_or("", |source| source.as_str()).to_owned(),
        message: line[header.get_match().end()..].to_owned(),
    };
    Some((&line[..header.get_match().start()], record))
}

/// Removes from `line` a start that is like `margin` in all but its numbers.
fn without_margin<'a>(line: &'a str, margin: &str) -> &'a str {
    let is_digit = |c: char| c.is_ascii_digit();
    let (mut rest, mut shape) = (line, margin);
    while let Some(next) = shape.chars().next() {
        if is_digit(next) && rest.starts_with(is_digit) {
            (rest, shape) = (rest.trim_start_matches(is_digit), shape.trim_start_matches(is_digit));
        } else if let Some(after) = rest.strip_prefix(next) {
            (rest, shape) = (after, &shape[next.len_utf8()..]);
        } else {
            return if rest.is_empty() && shape.trim().is_empty() { "" } else { line };
        }
    }
    rest
}

impl Reader<'_> {
    fn record(&mut self, record: &Record) {
        let mut lines = record.message.split('\n').map(|line| line.trim_end_matches('\r'));
        let first = lines.next().unwrap_or_default();
        // azurerm 4 repeats the header on every line, and marks its own first lines with a level.
        let levels = ["[TRACE] ", "[DEBUG] ", "[INFO] ", "[WARN] ", "[ERROR] "];
        let has_level = levels.iter().any(|level| first.starts_with(level));
        let after = |mark: &str| {
            first
                .split_once(mark)
                .filter(|(before, _)| !before.contains(['{', '"']))
                .map(|(_, rest)| rest)
        };
        let answers = after("AzureRM Response for ")
            .map(|url| url.trim_end().trim_end_matches(':').to_owned());

        if answers.is_some() || after("AzureRM Request:").is_some() {
            self.close(&record.source);
            self.open.insert(
                record.source.clone(),
                OpenDump { time: record.time, answers, dump: Dump::default() },
            );
        } else if let Some(json) = after("Live traffic: ") {
            self.azapi(record.time, json);
        } else if has_level {
            self.close(&record.source);
        } else if let Some(open) = self.open.get_mut(&record.source) {
            open.dump.push(first);
        }
        if let Some(open) = self.open.get_mut(&record.source) {
            lines.for_each(|line| open.dump.push(line));
        }
    }

    fn close(&mut self, source: &str) {
        let Some(OpenDump { time, answers, dump }) = self.open.remove(source) else { return };
        let place = |url: &str| format!("{}?{}", Url::split(url).key(), Url::split(url).query);
        let Some(url) = answers else {
            let url = match dump.word(1) {
                path if path.starts_with('/') => format!("https://{}{path}", dump.host),
                url => url.to_owned(),
            };
            let (method, waiting) = (dump.word(0).to_owned(), self.unanswered.entry(place(&url)));
            let request = RawExchange {
                time,
                method,
                url,
                request: dump.into_message(),
                ..RawExchange::default()
            };
            waiting.or_default().push_back(request);
            self.last_is_cut = true;
            return;
        };
        let (status, response) = (dump.word(1).parse().ok(), dump.into_message());
        self.last_is_cut = status.is_none() || response.omitted == Some(Omitted::Incomplete);
        let Some(waiting) = self.unanswered.get_mut(&place(&url)) else { return };
        let fits = |request: &RawExchange| {
            let id = "x-ms-correlation-request-id";
            time.duration_since(request.time) < GIVEN_UP
                && request.request.header(id).zip(response.header(id)).is_none_or(|(a, b)| a == b)
        };
        let position = waiting.iter().position(fits).unwrap_or(waiting.len().saturating_sub(1));
        if let Some(request) = waiting.remove(position) {
            let duration_ms = Some(time.duration_since(request.time).as_millis_f64().max(0.0));
            self.exchanges += 1;
            (self.keep)(RawExchange { status, duration_ms, response, ..request });
        }
    }

    fn azapi(&mut self, time: Timestamp, json: &str) {
        #[derive(Deserialize)]
        struct Traffic {
            request: Side,
            response: Side,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Side {
            method: String,
            url: String,
            status_code: u16,
            headers: Option<BTreeMap<String, String>>,
            body: String,
        }

        let traffic = serde_json::Deserializer::from_str(json).into_iter::<Traffic>().next();
        self.last_is_cut = !matches!(traffic, Some(Ok(_)));
        let Some(Ok(Traffic { request, response })) = traffic else { return };
        let mut message = |side: &Side| {
            let mut message = RawMessage::default();
            side.headers.iter().flatten().for_each(|(name, value)| message.add_header(name, value));
            if side.body == "REDACTED" {
                (message.omitted, self.bodies_withheld) = (Some(Omitted::NotInSource), true);
            }
            message.body = side.body.clone().into();
            message
        };
        let exchange = RawExchange {
            time,
            status: (response.status_code != 0).then_some(response.status_code),
            request: message(&request),
            response: message(&response),
            method: request.method,
            url: request.url,
            ..RawExchange::default()
        };
        self.exchanges += 1;
        (self.keep)(exchange);
    }

    fn finish(mut self, origin: &Origin, last_line: usize) {
        while let Some(source) = self.open.keys().next().cloned() {
            self.close(&source);
        }
        if self.last_is_cut {
            origin.cut_off(last_line);
        }
        if self.bodies_withheld {
            origin.warn("azapi left the bodies out, so its writes cannot be judged; log again with AZAPI_LOG_SENSITIVE_DATA=true");
        }
        if self.exchanges == 0 && last_line > 0 {
            origin.warn(
                "no provider logged its traffic here; log again with TF_LOG=DEBUG or TF_LOG=JSON",
            );
        }
        for request in self.unanswered.into_values().flatten() {
            (self.keep)(RawExchange {
                error: Some("the log has no response to this".into()),
                ..request
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::import::{Input, read};
    use crate::json::random;
    use crate::redact::SecretKey;

    #[test]
    fn any_jumble_of_log_lines_gives_ordered_entries_or_an_error() {
        let head = "\n2026-01-01T00:00:00.000Z [DEBUG] provider.p: ";
        let request =
            format!("{head}AzureRM Request: \nPUT /a HTTP/1.1\nHost: management.azure.com\n");
        let response =
            format!("{head}AzureRM Response for https://management.azure.com/a: \nHTTP/2.0 200\n");
        let pieces = [
            head,
            &request,
            &response,
            "\n",
            "\r\n",
            "{\"a\":",
            "1}",
            "é",
            "\u{1b}[3",
            "Live traffic: ",
            "Content-Length: 5\n",
            "Transfer-Encoding: chunked\n",
            ": timestamp=1",
            "{\"@",
            "09:00 ",
        ];
        let mut answered = 0;
        for seed in 0..3000 {
            let text = random::text(&mut fastrand::Rng::with_seed(seed), &pieces, 25);
            let input = Input { name: "log".into(), reader: Box::new(std::io::Cursor::new(text)) };
            let Ok(log) = read(vec![input], &SecretKey::new(b"k")) else { continue };
            let entries: Vec<_> = log.map(Result::unwrap).collect();
            assert!(entries.iter().zip(1..).all(|(entry, seq)| entry.seq == seq), "seed {seed}");
            answered += entries.iter().filter(|entry| entry.status.is_some()).count();
        }
        assert!(answered > 100);
    }
}
