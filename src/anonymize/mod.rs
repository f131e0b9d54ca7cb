//! Keeps only what is known to be harmless, and swaps all other text for consistent stand-ins, so
//! that a log can be shared.
//!
//! It takes two passes. The first notes which of Azure's names the log has in places where Azure
//! chooses them. The second then treats a text alike wherever it stands, so that what was equal stays
//! equal, and an error still names the field that it named.

mod stand_in;
mod text;
mod visit;

use foldhash::HashSet;

use crate::arm::{Url, unescaped};
use crate::record::Entry;
use crate::redact::text_kind::{TextKind, segments};
use crate::redact::vocabulary::is_composed;
use stand_in::{Ranked, StandIns};
use visit::rewrite_entry;

/// The first pass.
#[derive(Default)]
pub struct Names {
    known: Known,
    ranked: Ranked,
}

/// What the log itself adds to the vocabulary, in lower case.
#[derive(Default)]
struct Known {
    /// Names of types and fields, enumerations, and the numbers that JSON has as such.
    terms: HashSet<String>,
    /// Hosts that served as ARM under a name that is not public.
    private_hosts: HashSet<String>,
}

impl Names {
    pub fn collect(&mut self, entry: &Entry) {
        let host = entry.url().host;
        if !host.is_empty() && !text::is_public_host(host) {
            self.known.private_hosts.insert(host.to_ascii_lowercase());
        }
        rewrite_entry(entry.clone(), &mut |place, text| {
            self.note(place, text, entry.is_write());
            String::new()
        });
    }

    fn note(&mut self, place: TextKind, text: &str, is_written: bool) {
        match place {
            TextKind::Number => _ = self.known.terms.insert(text.to_owned()),
            TextKind::Field | TextKind::Term | TextKind::Code => {
                for segment in segments(text) {
                    if !self.vouch(segment) && place == TextKind::Field {
                        self.ranked.add(segment, is_written);
                    }
                }
            }
            TextKind::Name => self.ranked.add(text, is_written),
            TextKind::Url => {
                let url = Url::split(text);
                for (name, _) in url.parameters() {
                    _ = self.vouch(&unescaped(name));
                }
                self.note_path(url.path, Some(is_written));
            }
            TextKind::Text | TextKind::Prose | TextKind::Agent => {}
        }
        if place != TextKind::Url {
            for id in text::ids(text) {
                self.note_path(id, None);
            }
        }
    }

    /// In an id, types and names take turns. The names of an entry's own URL are ranked.
    fn note_path(&mut self, path: &str, is_written: Option<bool>) {
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        while let Some(kind) = segments.next() {
            self.vouch(kind);
            let is_azures =
                ["providers", "metadata"].iter().any(|it| it.eq_ignore_ascii_case(kind));
            match (segments.next(), is_written) {
                (Some(name), _) if is_azures => _ = self.vouch(name),
                (Some(name), Some(is_written)) => self.ranked.add(&unescaped(name), is_written),
                _ => {}
            }
        }
    }

    /// Whether a text from a place where Azure chooses the names is spelt as those are.
    fn vouch(&mut self, name: &str) -> bool {
        let lower = name.to_ascii_lowercase();
        self.known.terms.contains(&lower) || is_composed(name) && self.known.terms.insert(lower)
    }

    pub fn into_anonymizer(self) -> Anonymizer {
        let stand_ins = StandIns::new(self.ranked, |word| self.known.has(word));
        Anonymizer { known: self.known, stand_ins }
    }
}

/// The second pass.
pub struct Anonymizer {
    known: Known,
    stand_ins: StandIns,
}

impl Anonymizer {
    pub fn anonymize(&self, entry: Entry) -> Entry {
        rewrite_entry(entry, &mut |place, text| match place {
            TextKind::Number => text.to_owned(),
            TextKind::Url => self.url(text),
            TextKind::Agent => self.agent(text),
            _ => self.text(text, place),
        })
    }
}
