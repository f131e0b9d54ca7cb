//! Puts together the records that Terraform's plugin host has split.
//!
//! The host reads a provider's output into a buffer, and logs each buffer of a longer line as a
//! record of its own. Nothing marks those, and another alias's records may come between them.

use std::ops::RangeInclusive;

use super::records::{Item, Record, from_json};
use super::{AZAPI, is_stale};
use crate::import::MAX_RECORD;
use crate::json::{Scan, Scanned};

/// The buffer has 64 KiB. Half a character at either end is read as a mark of three bytes.
const FULL: RangeInclusive<usize> = (64 << 10) - 8..=(64 << 10) + 16;
/// Each takes a provider's process of its own.
const MOST_UNFINISHED: usize = 32;

#[derive(Default)]
pub(super) struct Pieces(Vec<Unfinished>);

struct Unfinished {
    record: Record,
    scan: Scan,
}

impl Pieces {
    /// Gives the records that are now whole, or never will be.
    pub fn take(&mut self, piece: Record) -> Vec<Item> {
        let is_full = FULL.contains(&piece.message.len());
        let goes_on = |it: &Unfinished| match it.scan.over(&piece.message) {
            Scanned::Unfinished(_) => is_full,
            Scanned::Ended(_) => true,
            Scanned::Broken => false,
        };
        let mut fitting: Vec<_> =
            self.0.extract_if(.., |it| it.record.source == piece.source && goes_on(it)).collect();
        if fitting.iter().any(|it| it.record.time == piece.time) {
            self.0.extend(fitting.extract_if(.., |it| it.record.time != piece.time));
        }
        match fitting.pop() {
            Some(only) if fitting.is_empty() => self.go_on(only, piece),
            // A guess could give one resource's response to another.
            Some(other) => fitting.into_iter().chain([other]).map(Unfinished::give_up).collect(),
            None if is_full => self.begin(piece),
            None => vec![Item::Record(piece)],
        }
    }

    fn begin(&mut self, record: Record) -> Vec<Item> {
        let json = match record.message.split_once(AZAPI) {
            Some((_, json)) if !record.message.starts_with('{') => json,
            _ => &record.message,
        };
        let Scanned::Unfinished(scan) = Scan::default().over(json) else {
            return vec![Item::Record(record)];
        };
        let is_crowded = self.0.len() >= MOST_UNFINISHED;
        let over = self.0.extract_if(.., |it| is_crowded || is_stale(it.record.time, record.time));
        let over = over.map(Unfinished::give_up).collect();
        self.0.push(Unfinished { record, scan });
        over
    }

    fn go_on(&mut self, Unfinished { mut record, scan }: Unfinished, piece: Record) -> Vec<Item> {
        let scanned = scan.over(&piece.message);
        if !append(&mut record, piece) || record.message.len() > MAX_RECORD {
            return vec![Item::Broken(record)];
        }
        if let Scanned::Unfinished(scan) = scanned {
            self.0.push(Unfinished { record, scan });
            return Vec::new();
        }
        // azurerm 3 logs in JSON, which the host passes on unread if it is too long.
        if let Some(inner) = from_json(&record.message) {
            record.message = inner.message;
        }
        vec![Item::Record(record)]
    }

    pub fn finish(self) -> impl Iterator<Item = Item> {
        self.0.into_iter().map(Unfinished::give_up)
    }
}

impl Unfinished {
    fn give_up(self) -> Item {
        Item::Broken(self.record)
    }
}

/// False if a character was split between the two, and the log has not kept its bytes.
fn append(record: &mut Record, mut piece: Record) -> bool {
    let unknown = char::REPLACEMENT_CHARACTER;
    let mut rest = piece.message.as_str();
    if record.message.ends_with(unknown) && rest.starts_with(unknown) {
        let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
        let half = piece.stray.iter().take_while(is_continuation).count();
        record.stray.extend(piece.stray.drain(..half));
        let Some(character) = str::from_utf8(&record.stray).ok().filter(|it| !it.is_empty()) else {
            return false;
        };
        record.message.truncate(record.message.trim_end_matches(unknown).len());
        record.message += character;
        rest = rest.trim_start_matches(unknown);
    }
    record.message += rest;
    record.stray = piece.stray;
    true
}
