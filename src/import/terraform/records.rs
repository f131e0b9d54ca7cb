//! Turns the lines of a Terraform log into its records, less colours, margins and other output.

use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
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

#[derive(Clone, Deserialize)]
pub(super) struct Record {
    #[serde(rename = "@timestamp")]
    pub time: Timestamp,
    #[serde(rename = "@module", default)]
    pub source: String,
    #[serde(rename = "@message")]
    pub message: String,
    /// The bytes of its line that are not UTF-8: the halves of characters that were split.
    #[serde(skip)]
    pub stray: Vec<u8>,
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
    margin: String,
    /// The start of a line that Terraform's own output broke into.
    interrupted: Option<String>,
}

impl Records {
    pub fn take(&mut self, bytes: &[u8]) -> impl Iterator<Item = Item> + use<> {
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string();
        let mut line = line.trim_end_matches(['\r', '\n']).to_owned();
        let mut unfinished = None;
        match self.interrupted.take() {
            Some(start) if HEADER.is_match(&line) || JSON_START.is_match(&line) => {
                unfinished = Some(self.item(&start, b""))
            }
            Some(start) => line = start + without_margin(&line, &self.margin),
            None => {}
        }
        let item = match PROGRESS.find(&line).map(|progress| &line[..progress.start()]) {
            Some(start) if without_margin(start, &self.margin).is_empty() => None,
            Some(start) => {
                self.interrupted = Some(start.to_owned());
                None
            }
            None => Some(self.item(&line, bytes)),
        };
        unfinished.into_iter().chain(item)
    }

    pub fn finish(&mut self) -> Option<Item> {
        self.interrupted.take().map(|start| self.item(&start, b""))
    }

    fn item(&mut self, line: &str, bytes: &[u8]) -> Item {
        let json = JSON_START.find(line).map(|start| line.split_at(start.start()));
        let in_json = json.and_then(|(margin, json)| Some((margin, from_json(json)?)));
        if let Some((margin, mut record)) = in_json.or_else(|| from_text(line)) {
            record.stray.extend(bytes.utf8_chunks().flat_map(|chunk| chunk.invalid()));
            self.last = Some((record.time, record.source.clone()));
            margin.clone_into(&mut self.margin);
            return Item::Record(record);
        }
        match json.zip(self.last.clone()) {
            Some(((_, json), (time, source))) => {
                Item::Broken(Record { time, source, message: json.to_owned(), stray: Vec::new() })
            }
            None => Item::Bare(without_margin(line, &self.margin).to_owned()),
        }
    }
}

pub(super) fn from_json(text: &str) -> Option<Record> {
    serde_json::from_str(text).ok()
}

/// The record that starts on this line, if one does, and the text in front of it.
fn from_text(line: &str) -> Option<(&str, Record)> {
    let header = HEADER.captures(line)?;
    let record = Record {
        time: header[1].parse().ok()?,
        source: header.get(2).map_or("", |source| source.as_str()).to_owned(),
        message: line[header.get_match().end()..].to_owned(),
        stray: Vec::new(),
    };
    Some((&line[..header.get_match().start()], record))
}

/// Removes from `line` a start that is like `margin` in all but its numbers.
fn without_margin<'a>(line: &'a str, margin: &str) -> &'a str {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = line;
    let mut shape = margin;
    while let Some(next) = shape.chars().next() {
        if is_digit(next) && rest.starts_with(is_digit) {
            rest = rest.trim_start_matches(is_digit);
            shape = shape.trim_start_matches(is_digit);
        } else if let Some(after) = rest.strip_prefix(next) {
            rest = after;
            shape = &shape[next.len_utf8()..];
        } else {
            return if rest.is_empty() && shape.trim().is_empty() { "" } else { line };
        }
    }
    rest
}
