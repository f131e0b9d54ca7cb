//! The dumps that are open under one provider's name, and which of them a line belongs to.
//!
//! azurerm 4 logs each line of a dump as a record. Its aliases are separate processes with one
//! name, so their lines mix. Where a wrong choice would matter and the evidence is level, what is
//! in doubt is given up.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::evidence::{self, Names};
use super::is_stale;
use crate::import::http_dump::{Dump, Line};

/// If the dumps never all end at once, the older half of this many is closed.
const MOST_OPEN: usize = 64;

pub(super) struct OpenDump {
    pub time: Timestamp,
    /// For a response: the URL that it answers, and whether the last request to that was a write.
    pub answers: Option<(String, bool)>,
    pub dump: Dump,
    /// Its header lines may be another dump's.
    pub is_mixed: bool,
    /// The length that it was given once they were.
    pub unsure_length: Option<usize>,
    /// Nothing but an unbroken run of lines says that its body is its own.
    pub is_presumed: bool,
    /// No line has gone to another dump between two of its own.
    is_unbroken: bool,
    /// Dumps that may have each other's status, or body, share a number here.
    status_doubt: Option<u64>,
    body_doubt: Option<u64>,
    /// It came as one record, so no other record is a part of it.
    is_one_record: bool,
    /// The number and time of its last line.
    last: (u64, Timestamp),
}

#[derive(Default)]
pub(super) struct OpenDumps {
    open: Vec<OpenDump>,
    lines: u64,
}

impl OpenDumps {
    /// Closes what a new dump at `time` shows to be over, and gives that, oldest first.
    pub fn make_way(&mut self, time: Timestamp) -> Vec<OpenDump> {
        let is_over =
            |it: &OpenDump| it.is_one_record || it.dump.is_whole() || is_stale(it.last.1, time);
        match self.open.len() {
            all if self.open.iter().all(is_over) => self.close(all),
            MOST_OPEN.. => self.close(MOST_OPEN / 2),
            _ => Vec::new(),
        }
    }

    pub fn begin(&mut self, time: Timestamp, answers: Option<(String, bool)>) {
        self.lines += 1;
        self.open.push(OpenDump {
            time,
            answers,
            dump: Dump::default(),
            is_mixed: false,
            unsure_length: None,
            is_presumed: false,
            is_unbroken: true,
            status_doubt: None,
            body_doubt: None,
            is_one_record: false,
            last: (self.lines, time),
        });
    }

    /// Takes a line that has no record of its own. It can only go on with the line before it.
    pub fn push_bare(&mut self, line: &Line, text: &str) {
        let Some(open) = self.open.iter_mut().max_by_key(|it| it.last.0) else { return };
        let is_first = matches!(line, Line::Request(_) | Line::Status(_));
        open.is_one_record |= is_first && open.dump.first_line.is_empty();
        // Between the records of a dump it is other output, unless a CI system broke a long line.
        if open.is_one_record && open.dump.body.is_empty() || open.dump.scan().is_some() {
            open.dump.push(line, text);
        }
    }

    /// Takes a record, which may be a line of any dump or of none.
    pub fn push(&mut self, time: Timestamp, line: &Line, text: &str) {
        let names = (self.open.len() > 1 && matches!(line, Line::Other))
            .then(|| Names::among(&self.open, text));
        if let Some(names) = &names {
            self.follow_id(names, text);
        }
        let fit = |it: &OpenDump| {
            evidence::fit(it, line, text, names.as_ref()).filter(|_| !it.is_one_record)
        };
        let fits: Vec<_> = self.open.iter().map(fit).collect();
        let Some(best) = fits.iter().flatten().max().copied() else { return };
        let level = self.open.iter_mut().zip(fits).filter(|(_, fit)| *fit == Some(best));
        let mut level: Vec<_> = level.map(|(open, _)| open).collect();
        // A process writes a dump at once, so its lines mostly come in runs.
        level.sort_by_key(|it| Reverse(it.last.0));
        level[0].is_unbroken &= level[0].last.0 == self.lines;
        self.lines += 1;
        if level.len() > 1 && best > evidence::LAST_RESORT {
            note_doubt(&mut level, line, self.lines);
        }
        let open = &mut level[0];
        open.dump.push(line, text);
        open.last = (self.lines, time);
        let is_length = matches!(line, Line::Header(name, _) if name == "content-length");
        // These mostly have no body, and must not be left waiting for one.
        let is_plainly_empty = open.dump.length == Some(0)
            && (open.dump.word(0) == "POST" || open.dump.status() == Some(202));
        if is_length && open.is_mixed && !is_plainly_empty {
            open.unsure_length = open.dump.length.take();
        }
    }

    /// If a body has the id of one response and would go to another that it shares a doubt with,
    /// the lines so far were given to the wrong one.
    fn follow_id(&mut self, names: &Names, text: &str) {
        let is_named = |it: &OpenDump| it.dump.body.is_empty() && names.is_of(it) == Some(true);
        let Some(named) = self.open.iter().position(is_named) else { return };
        let doubt = self.open[named].status_doubt;
        let rivals = self.open.iter().enumerate().filter(|(_, it)| it.status_doubt == doubt);
        let by_form =
            |it: &OpenDump| Some((evidence::fit(it, &Line::Other, text, None)?, it.last.0));
        let best = rivals.filter_map(|(at, it)| Some((by_form(it)?, at))).max();
        if let Some((_, at)) = best.filter(|_| doubt.is_some())
            && let Ok([a, b]) = self.open.get_disjoint_mut([named, at])
        {
            std::mem::swap(&mut a.answers, &mut b.answers);
            std::mem::swap(&mut a.time, &mut b.time);
        }
    }

    /// Closes the oldest dumps, less whatever is still in doubt.
    pub fn close(&mut self, count: usize) -> Vec<OpenDump> {
        let verdict = |it: &OpenDump| {
            let sharing = |doubt: fn(&OpenDump) -> Option<u64>| {
                self.open
                    .iter()
                    .filter(move |other| doubt(it).is_some() && doubt(other) == doubt(it))
            };
            let is_body_sure =
                sharing(|it| it.body_doubt).all(|other| other.dump.body == it.dump.body);
            let first_line = match it.status_doubt {
                Some(_) => evidence::status_line(it, sharing(|it| it.status_doubt)),
                None => &it.dump.first_line,
            };
            (is_body_sure, first_line.to_owned())
        };
        let verdicts: Vec<_> = self.open.iter().take(count).map(verdict).collect();
        let mut closed: Vec<_> = self.open.drain(..verdicts.len()).collect();
        for (open, (is_body_sure, first_line)) in closed.iter_mut().zip(verdicts) {
            open.dump.first_line = first_line;
            if !is_body_sure {
                open.dump.lose_body();
            }
        }
        closed
    }
}

/// `level` are the dumps that a line fits equally well. It goes to the first.
fn note_doubt(level: &mut [&mut OpenDump], line: &Line, fresh: u64) {
    let is_in_a_run = level[0].is_unbroken;
    let mut share = |doubt: fn(&mut OpenDump) -> &mut Option<u64>| {
        let number = level.iter_mut().find_map(|open| *doubt(open)).unwrap_or(fresh);
        for open in level.iter_mut() {
            *doubt(open) = Some(number);
        }
    };
    match line {
        // Until it has its first line, one request is as good as another.
        Line::Request(_) => {}
        Line::Status(_) => share(|open| &mut open.status_doubt),
        Line::Other if is_in_a_run => {
            for open in level {
                open.is_presumed = true;
            }
        }
        Line::Other => share(|open| &mut open.body_doubt),
        Line::Header(..) | Line::Blank => {
            for open in level {
                open.is_mixed = true;
            }
        }
    }
}
