//! Turns the lines of a Terraform log into its records, less colours, margins and other output.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::bytes::Regex;
use serde::Deserialize;

/// The start of a text record: its time, its level, and the provider that it came from.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9]{2}:?[0-9]{2})";
    let pattern = format!(
        r"({time}) \[(?:TRACE|DEBUG|INFO|WARN|ERROR)\] +(?:((?:provider|plugin)\.[^ :]+):? ?)?"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The start of a JSON record. A body may start with `{"@` too, as OData's do.
static JSON_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\{"@(?:caller|level|message|module|timestamp)""#).expect("the pattern is valid")
});

/// What Terraform prints as it works. With `2>&1` it lands in the log, even in the middle of a line.
static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[\w-]+(?:\[[^\]]*\])?";
    let address = format!(r"(?:module\.{name}\.)*(?:data\.)?(?:azurerm|azapi|azuread)_\w+\.{name}");
    let news = r"(?:[A-Za-z ]+\.\.\.|[A-Z][a-z]+ complete after \w+)(?: \[[^\]]*\])?";
    Regex::new(&format!("{address}: {news}$")).expect("the pattern is valid")
});

#[derive(Clone)]
pub(super) struct Record {
    pub time: Timestamp,
    pub source: String,
    /// It may start or end in the middle of a character, until its pieces are joined.
    pub message: Vec<u8>,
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

pub(super) enum Item {
    Record(Record),
    /// A record that lacks its end.
    Broken(Record),
    /// A further line of the last record, or somebody else's output.
    Bare(String),
}

#[derive(Default)]
pub(super) struct Records {
    /// The time and source of the last record, and whatever a CI system put in front of it.
    pub last: Option<(Timestamp, String)>,
    margin: Vec<u8>,
    /// The start of a line that Terraform's own output broke into.
    interrupted: Option<Vec<u8>>,
}

impl Records {
    pub fn take(&mut self, line: &[u8]) -> impl Iterator<Item = Item> + use<> {
        let mut line = without_colours(line);
        while line.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
        let mut unfinished = None;
        match self.interrupted.take() {
            Some(start) if HEADER.is_match(&line) || JSON_START.is_match(&line) => {
                unfinished = Some(self.item(&start))
            }
            Some(start) => line = [&start, without_margin(&line, &self.margin)].concat(),
            None => {}
        }
        let item = match PROGRESS.find(&line).map(|progress| &line[..progress.start()]) {
            Some(start) if without_margin(start, &self.margin).is_empty() => None,
            Some(start) => {
                self.interrupted = Some(start.to_owned());
                None
            }
            None => Some(self.item(&line)),
        };
        unfinished.into_iter().chain(item)
    }

    pub fn finish(&mut self) -> Option<Item> {
        self.interrupted.take().map(|start| self.item(&start))
    }

    fn item(&mut self, line: &[u8]) -> Item {
        let json = JSON_START.find(line).map(|start| line.split_at(start.start()));
        let in_json = json.and_then(|(margin, json)| Some((margin, from_json(json)?)));
        if let Some((margin, record)) = in_json.or_else(|| from_text(line)) {
            self.last = Some((record.time, record.source.clone()));
            margin.clone_into(&mut self.margin);
            return Item::Record(record);
        }
        match json.zip(self.last.clone()) {
            Some(((_, json), (time, source))) => {
                Item::Broken(Record { time, source, message: json.to_owned() })
            }
            None => Item::Bare(String::from_utf8_lossy(without_margin(line, &self.margin)).into()),
        }
    }
}

fn without_colours(line: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        plain.extend(anstream::adapter::strip_str(chunk.valid()).flat_map(str::bytes));
        plain.extend(chunk.invalid());
    }
    plain
}

pub(super) fn from_json(json: &[u8]) -> Option<Record> {
    let JsonRecord { time, source, message } =
        serde_json::from_str(&String::from_utf8_lossy(json)).ok()?;
    Some(Record { time, source, message: message.into() })
}

/// The record that starts on this line, if one does, and the text in front of it.
fn from_text(line: &[u8]) -> Option<(&[u8], Record)> {
    let header = HEADER.captures(line)?;
    let text = |group| String::from_utf8_lossy(header.get(group).map_or(b"", |it| it.as_bytes()));
    let message = line[header.get_match().end()..].to_owned();
    let record = Record { time: text(1).parse().ok()?, source: text(2).into(), message };
    Some((&line[..header.get_match().start()], record))
}

/// Removes from `line` a start that is like `margin` in all but its numbers.
fn without_margin<'a>(line: &'a [u8], margin: &[u8]) -> &'a [u8] {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut rest = line;
    let mut shape = margin;
    while let Some(next) = shape.first() {
        if digits(shape) > 0 && digits(rest) > 0 {
            rest = &rest[digits(rest)..];
            shape = &shape[digits(shape)..];
        } else if rest.first() == Some(next) {
            rest = &rest[1..];
            shape = &shape[1..];
        } else {
            return if rest.is_empty() && shape.trim_ascii().is_empty() { b"" } else { line };
        }
    }
    rest
}
