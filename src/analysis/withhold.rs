//! Takes the free text of bodies out of findings, for output that nobody asked for.

use super::advice;
use super::finding::{Cause, Finding, Suspect};
use crate::arm::Profile;
use crate::json::{Doc, Step};
use crate::redact::withhold::{in_error, in_path, in_value};

const NO_FIX: &str =
    "The fix has values that may be sensitive, so only `armtap report` prints it in full.";

impl Finding {
    pub fn withhold_text(&mut self) {
        let profile = Profile::of(&self.resource_type.to_ascii_lowercase());
        for quote in std::mem::take(&mut self.background.quotes).into_iter().rev() {
            for text in self.notes.iter_mut().chain([&mut self.title]) {
                if let Some(start) = text.strip_suffix(&quote) {
                    *text = start.to_owned() + &in_error(&quote);
                }
            }
        }
        for suspect in &mut self.suspects {
            suspect.withhold_text(profile);
        }
        for owner in &mut self.background.owners {
            owner.held = owner.held.as_ref().and_then(|held| {
                let mut value = held.node().to_value();
                in_value(&mut value, &owner.base, profile);
                Doc::from_value(&value)
            });
        }
        // Advice that is worked out from hidden values may be wrong, so it is never printed. But
        // whatever it shares with the real advice has none of them in it.
        let harmless = advice::suggest(self);
        let Some(fix) = &mut self.fix else { return };
        let (advice, snippet) = harmless.map(|it| (it.advice, it.snippet)).unwrap_or_default();
        if !fix.advice.split(". ").all(|sentence| advice.contains(sentence)) {
            fix.advice = NO_FIX.to_owned();
        } else if fix.snippet.is_some() && fix.snippet != snippet {
            fix.advice.extend([" ", NO_FIX]);
        } else {
            return;
        }
        fix.snippet = None;
        fix.language = None;
    }
}

impl Suspect {
    fn withhold_text(&mut self, profile: &Profile) {
        let mut path = self.keyed_path();
        let turns = self.turns.iter_mut().flat_map(|turn| &mut turn.value);
        for value in self.sent.iter_mut().chain(&mut self.held).chain(turns) {
            in_value(value, &path, profile);
        }
        if let Some(planned) = &mut self.planned {
            for value in [&mut planned.before, &mut planned.after] {
                in_value(value, &planned.path, Profile::of(""));
            }
        }
        // Only an error says that this is the name of a field.
        if self.cause == Cause::Refused && self.sent.is_none() && self.held.is_none() {
            for step in &mut path.0 {
                if let Step::Key(key) = step {
                    *key = in_error(key);
                }
            }
        }
        in_path(&mut path, profile);
        if path != self.keyed_path() {
            self.path = path.to_string();
        }
    }
}
