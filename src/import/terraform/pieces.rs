//! Puts together the records that Terraform's plugin host has split.
//!
//! The host reads a provider's output into a buffer, and logs each buffer of a longer line as a
//! record of its own. Nothing marks those, and another alias's records may come between them.

use std::ops::RangeInclusive;

use super::records::{Item, Record, from_json};
use super::{AZAPI, is_stale};
use crate::import::MAX_RECORD;
use crate::json::{Scan, Scanned};

/// The buffer has 64 KiB. In a JSON log, half a character at either end has become [`LOST`].
const FULL: RangeInclusive<usize> = (64 << 10) - 8..=(64 << 10) + 16;
const LOST: &[u8] = "\u{fffd}".as_bytes();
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
        let json = match memchr::memmem::find(&record.message, AZAPI.as_bytes()) {
            Some(at) if !record.message.starts_with(b"{") => &record.message[at + AZAPI.len()..],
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
        let has_lost_a_character =
            record.message.ends_with(LOST) && piece.message.starts_with(LOST);
        record.message.extend(piece.message);
        if has_lost_a_character || record.message.len() > MAX_RECORD {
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
