//! Reads armtap exports, HAR files and Terraform logs as one redacted log.

mod har;
mod http_dump;
mod jsonl;
mod lines;
mod merge;
mod terraform;

use std::fmt;
use std::io::{self, BufReader, Cursor, Read};
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use crate::arm::{Url, host};
use crate::redact::{RawExchange, Redacted, Redactor, SecretKey};

pub use merge::{Duplicates, Merged};

/// The longest line, or HAR entry, that is read: room for two bodies of the largest size.
pub const MAX_RECORD: usize = 48 << 20;

/// How much of a file's start decides its format.
pub const SNIFFED: u64 = 64 << 10;

pub struct Input {
    pub name: String,
    pub reader: Box<dyn Read + Send>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct ImportError {
    pub file: String,
    pub problem: String,
}

/// Something that the user should know about a file that was read all the same.
#[derive(Clone, Debug)]
pub struct Warning {
    pub text: String,
    /// The file lacks its end.
    pub cut_off: bool,
}

/// Where the reader of one file reports its troubles.
#[derive(Clone)]
struct InputFile {
    name: String,
    warnings: Arc<Mutex<Vec<Warning>>>,
}

impl InputFile {
    fn error(&self, problem: impl fmt::Display) -> ImportError {
        ImportError { file: self.name.clone(), problem: problem.to_string() }
    }

    fn unknown_format(&self) -> ImportError {
        self.error("line 1: this is not a HAR file, a Terraform debug log or an armtap export")
    }

    fn warn(&self, text: &str) {
        self.push(Warning { text: format!("{}: {text}", self.name), cut_off: false });
    }

    fn cut_off(&self, line: usize) {
        let text = format!("{}: line {line}: the last record is cut off", self.name);
        self.push(Warning { text, cut_off: true });
    }

    fn push(&self, warning: Warning) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }
}

type Entries = Box<dyn Iterator<Item = Result<Redacted, ImportError>> + Send>;

/// Opens the inputs as one log, merged by time. Exports are streamed; other formats need not be in
/// order, so they are read here and now.
pub fn read(inputs: Vec<Input>, key: &SecretKey) -> Result<Merged, ImportError> {
    let warnings = Arc::default();
    let open = |Input { name, reader }| {
        open(
            &InputFile { name, warnings: Arc::clone(&warnings) },
            reader,
            Redactor::new(key.clone()),
        )
    };
    Ok(Merged::new(inputs.into_iter().map(open).collect::<Result<_, _>>()?, warnings))
}

fn open(
    file: &InputFile,
    bytes: impl Read + Send + 'static,
    mut redactor: Redactor,
) -> Result<Entries, ImportError> {
    let mut text = decoded(bytes);
    let mut start = Vec::new();
    (&mut text).take(SNIFFED).read_to_end(&mut start).map_err(|error| file.error(error))?;
    refuse_compressed(&start).map_err(|problem| file.error(problem))?;
    let keys = first_keys(&start);
    let has = |names: &[&str]| keys.iter().any(|key| names.contains(&key.as_str()));
    let text = BufReader::with_capacity(256 << 10, Cursor::new(start).chain(text));

    if has(&["seq", "v", "duration_ms"]) {
        return Ok(Box::new(jsonl::read(file.clone(), text, redactor)));
    }
    if has(&["format_version"]) {
        return Err(file.error(
            "this is Terraform's JSON, not traffic; give a plan to `armtap report --plan`",
        ));
    }
    let mut exchanges = Vec::new();
    let mut keep = |raw: RawExchange| {
        if host::looks_like_arm(Url::split(&raw.url)) {
            exchanges.push(raw);
        }
    };
    if has(&["log"]) {
        har::read(file, text, &mut keep)?;
    } else {
        terraform::read(file, text, &mut keep)?;
    }
    exchanges.sort_by_key(|raw| raw.time);
    let entries = exchanges.into_iter().flat_map(move |mut raw| {
        let gap = raw.gap_before.take().map(|gap| Redacted::gap(raw.time, &gap.reason, gap.lost));
        gap.into_iter().chain([redactor.exchange(raw)])
    });
    Ok(Box::new(entries.zip(1..).map(|(entry, seq)| Ok(entry.numbered(seq)))))
}

/// As UTF-8, whatever a byte-order mark says that it is.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Logs and CI artifacts are often kept compressed.
pub fn refuse_compressed(start: &[u8]) -> Result<(), String> {
    let (format, command) = match start {
        [0x1f, 0x8b, ..] => ("gzip", "gunzip"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd", "unzstd"),
        [b'P', b'K', 3, 4, ..] => ("zip", "unzip"),
        _ => return Ok(()),
    };
    Err(format!("this file is compressed with {format}; unpack it first, with `{command}`"))
}

/// The keys of the JSON object that `start` begins with, as far as they can be read.
pub fn first_keys(start: &[u8]) -> Vec<String> {
    struct Keys<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(key) = fields.next_key()? {
                self.0.push(key);
                fields.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut keys = Vec::new();
    // An error only means that the object goes on, or that there is none.
    _ = serde_json::Deserializer::from_slice(start).deserialize_map(Keys(&mut keys));
    keys
}

fn past_limit(what: &str) -> io::Error {
    io::Error::other(format!("the {what} is longer than the limit of {} MiB", MAX_RECORD >> 20))
}
