//! Terraform's debug log, as text or JSON, with the traffic of azurerm and azapi in it.

mod azapi;
mod evidence;
mod losses;
mod open_dumps;
mod pieces;
mod records;

use std::collections::{BTreeMap, VecDeque};
use std::io::BufRead;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::http_dump::{Dump, Line};
use super::lines::Lines;
use super::{ImportError, InputFile};
use crate::arm::{Url, host};
use crate::record::{Failure, Omitted};
use crate::redact::RawExchange;
use losses::Losses;
use open_dumps::{OpenDump, OpenDumps};
use pieces::Pieces;
use records::{Item, Record, Records};

// The words before the traffic in a record.
const REQUEST: &str = "AzureRM Request:";
const RESPONSE: &str = "AzureRM Response for ";
const AZAPI: &str = "Live traffic: ";

/// A request that has waited this long, and has been sent again since, got no answer.
const GIVEN_UP: SignedDuration = SignedDuration::from_mins(2);
/// A provider writes a dump or a long line at once, so its parts are milliseconds apart.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);

fn is_stale(last_part: Timestamp, now: Timestamp) -> bool {
    now.duration_since(last_part) > LONGEST_PAUSE
}

#[derive(Default)]
struct LogReader {
    pieces: Pieces,
    /// By source, since the lines of different providers interleave.
    open_dumps: BTreeMap<String, OpenDumps>,
    /// That of the last record.
    source: String,
    /// By a URL's key: whether the last request to it was other than a read.
    is_written: HashMap<String, bool>,
    /// Each request with whether its body is only presumed to be its own.
    unanswered: BTreeMap<String, VecDeque<(RawExchange, bool)>>,
    exchanges: Vec<RawExchange>,
    losses: Losses,
    /// The time of the latest traffic, and whether that lacks its end or its response.
    latest: Option<(Timestamp, bool)>,
}

pub(super) fn read(
    file: &InputFile,
    text: impl BufRead,
    keep: &mut dyn FnMut(RawExchange),
) -> Result<(), ImportError> {
    let mut reader = LogReader::default();
    let mut records = Records::default();
    let mut lines = Lines::new(text);
    let mut is_blank = true;
    while let Some(line) = lines.read(file)? {
        is_blank &= line.trim_ascii().is_empty();
        for item in records.take(line) {
            reader.take(item);
        }
    }
    if let Some(item) = records.finish() {
        reader.take(item);
    }
    if records.last.is_none() && !is_blank {
        return Err(file.unknown_format());
    }
    for entry in reader.finish(file, lines.number) {
        keep(entry);
    }
    Ok(())
}

/// What follows `words` in the first line of a record, unless that only quotes it.
fn after<'a>(words: &str, line: &'a str) -> Option<&'a str> {
    let (before, rest) = line.split_once(words)?;
    (!before.contains(['{', '"'])).then_some(rest)
}

fn is_arm(url: &str) -> bool {
    host::is_arm(Url::split(url).host)
}

fn url_key(url: &str) -> String {
    format!("{}?{}", Url::split(url).key(), Url::split(url).query)
}

impl LogReader {
    fn take(&mut self, item: Item) {
        match item {
            Item::Record(piece) => {
                self.source.clone_from(&piece.source);
                for item in self.pieces.take(piece) {
                    self.take_whole(item);
                }
            }
            other => self.take_whole(other),
        }
    }

    fn take_whole(&mut self, item: Item) {
        match item {
            Item::Record(record) => self.record(&record),
            Item::Broken(record) => self.broken(&record),
            Item::Bare(text) => self.bare(&text),
        }
    }

    fn bare(&mut self, text: &str) {
        if let Some(dumps) = self.open_dumps.get_mut(&self.source) {
            dumps.push_bare(&Line::of(text), text);
        }
    }

    fn record(&mut self, record @ Record { time, source, message, .. }: &Record) {
        let message = String::from_utf8_lossy(message);
        let mut lines = message.split('\n').map(|line| line.trim_end_matches('\r'));
        let first = lines.next().unwrap_or_default();
        // azurerm 4 repeats the header on every line, and marks its own first lines with a level.
        let levels = ["[TRACE] ", "[DEBUG] ", "[INFO] ", "[WARN] ", "[ERROR] "];
        let answers = after(RESPONSE, first).map(|url| {
            let url = url.trim_end().trim_end_matches(':');
            (url.to_owned(), self.is_written.get(&Url::split(url).key()) == Some(&true))
        });
        if answers.is_some() || after(REQUEST, first).is_some() {
            let dumps = self.open_dumps.entry(source.clone()).or_default();
            let over = dumps.make_way(*time);
            dumps.begin(*time, answers);
            for open in over {
                self.close(open);
            }
        } else if let Some(json) = after(AZAPI, first) {
            let Some(exchange) = azapi::exchange(*time, json) else { return self.broken(record) };
            self.note_traffic(*time, false);
            self.exchanges.push(exchange);
        } else if !levels.iter().any(|level| first.starts_with(level))
            && let Some(dumps) = self.open_dumps.get_mut(source)
        {
            let line = Line::of(first);
            if let Line::Request(first) = line
                && let Some((method, rest)) = first.split_once(' ')
            {
                let path = rest.split(' ').next().unwrap_or_default();
                self.is_written.insert(Url::split(path).key(), method != "GET");
            }
            dumps.push(*time, &line, first);
        }
        for line in lines {
            self.bare(line);
        }
    }

    fn broken(&mut self, Record { time, message, .. }: &Record) {
        self.note_traffic(*time, true);
        let message = &String::from_utf8_lossy(message);
        // A broken line of a dump is missed by that dump, and counted there.
        if ![REQUEST, RESPONSE, AZAPI].iter().any(|words| message.contains(words)) {
            return;
        }
        let remains = azapi::remains(*time, message);
        if remains.as_ref().is_some_and(|it| !is_arm(&it.url)) {
            return;
        }
        self.losses.broken_records += 1;
        // A request whose response is broken is still in the log.
        let is_read = remains.as_ref().is_some_and(|it| it.method == "GET");
        if !is_read && !message.contains(RESPONSE) {
            self.losses.gaps.push(*time);
            self.exchanges.extend(remains);
        }
    }

    fn note_traffic(&mut self, time: Timestamp, is_cut: bool) {
        if self.latest.is_none_or(|(latest, _)| latest <= time) {
            self.latest = Some((time, is_cut));
        }
    }

    fn close(&mut self, OpenDump { time, answers, dump, is_presumed, .. }: OpenDump) {
        if let Some((url, _)) = answers {
            return self.answer(time, &url, dump, is_presumed);
        }
        self.note_traffic(time, true);
        let url = match dump.word(1) {
            path if path.starts_with('/') => format!("https://{}{path}", dump.host),
            url => url.to_owned(),
        };
        let method = dump.word(0).to_owned();
        if Url::split(&url).host.is_empty() {
            self.losses.broken_records += 1;
            if method != "GET" {
                self.losses.gaps.push(time);
            }
            return;
        }
        let waiting = self.unanswered.entry(url_key(&url)).or_default();
        let request = dump.into_message();
        let exchange = RawExchange { time, method, url, request, ..RawExchange::default() };
        waiting.push_back((exchange, is_presumed));
    }

    fn answer(&mut self, time: Timestamp, url: &str, dump: Dump, is_presumed: bool) {
        let status = dump.status();
        let mut response = dump.into_message();
        self.note_traffic(time, status.is_none() || response.omitted == Some(Omitted::Incomplete));
        let waiting = self.unanswered.entry(url_key(url)).or_default();
        // Each process has an id of its own, and Azure sends that back.
        let id = "x-ms-correlation-request-id";
        let fits = |it: &RawExchange| {
            it.request.header(id).zip(response.header(id)).is_none_or(|(a, b)| a == b)
        };
        let recent = waiting.partition_point(|(it, _)| time.duration_since(it.time) >= GIVEN_UP);
        let position = (recent..waiting.len()).find(|at| fits(&waiting[*at].0));
        match waiting.remove(position.unwrap_or(waiting.len().saturating_sub(1))) {
            Some((mut request, is_request_presumed)) => {
                if !fits(&request) {
                    let lost = Some(Omitted::Incomplete);
                    request.request.omitted =
                        request.request.omitted.or(lost.filter(|_| is_request_presumed));
                    response.omitted = response.omitted.or(lost.filter(|_| is_presumed));
                }
                self.losses.broken_records += usize::from(status.is_none() && is_arm(url));
                let duration_ms = Some(time.duration_since(request.time).as_millis_f64().max(0.0));
                // An answer with no status says nothing that can be relied on.
                let response = status.map(|_| response).unwrap_or_default();
                self.exchanges.push(RawExchange { status, duration_ms, response, ..request });
            }
            None if is_arm(url) => {
                self.losses.responses_alone += 1;
                if evidence::is_a_resource(Url::split(url)) {
                    self.losses.gaps.push(time);
                }
            }
            None => {}
        }
    }

    /// The exchanges with ARM, in the order of their times.
    fn finish(mut self, file: &InputFile, last_line: usize) -> Vec<RawExchange> {
        for item in std::mem::take(&mut self.pieces).finish() {
            self.take_whole(item);
        }
        for mut dumps in std::mem::take(&mut self.open_dumps).into_values() {
            for open in dumps.close(usize::MAX) {
                self.close(open);
            }
        }
        let Self { mut exchanges, mut losses, unanswered, latest, .. } = self;
        match latest {
            Some((_, true)) => file.cut_off(last_line),
            None if last_line > 0 => file.warn(
                "no provider logged its traffic here; log again with TF_LOG=DEBUG or TF_LOG=JSON",
            ),
            _ => {}
        }
        let error = || Some(Failure::BrokenOff("the log has no response to this".into()));
        let unanswered = unanswered.into_values().flatten();
        exchanges.extend(unanswered.map(|(request, _)| RawExchange { error: error(), ..request }));
        exchanges.retain(|exchange| is_arm(&exchange.url));
        exchanges.sort_by_key(|exchange| exchange.time);

        let lacking = |why| {
            let with_bodies = exchanges.iter().filter(|it| it.method != "HEAD");
            let messages = with_bodies.flat_map(|it| [&it.request, &it.response]);
            messages.filter(|message| message.omitted == Some(why)).count()
        };
        if lacking(Omitted::NotInSource) > 0 {
            file.warn(
                "azapi 2.11 and later leave the bodies out of their log, so these writes cannot be \
                 judged; record the apply with `armtap run --scope all -- terraform apply`",
            );
        }
        losses.bodies = lacking(Omitted::Incomplete);
        if let Some(warning) = losses.warning() {
            file.warn(&warning);
        }
        losses.mark_gaps(&mut exchanges);
        exchanges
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
