//! How much memory a finding takes, and what it gives up if there is too little.

use super::{Finding, Suspect};
use crate::analysis::weight::{Scale, Weigh, abridge};

/// A finding's title, ids, writers and evidence.
const SMALL_PARTS: usize = 1024;
const NO_SNIPPET: &str = " Its values are too large to keep here; `armtap show` has them.";

impl Finding {
    /// Takes its weight out of `room` or, if it does not fit there, cuts its long values.
    pub(in crate::analysis) fn fit_into(&mut self, room: &mut usize) {
        if let Some(left) = room.checked_sub(self.weight()) {
            *room = left;
            return;
        }
        let values = self.suspects.iter_mut().flat_map(|suspect| {
            let turns = suspect.turns.iter_mut().flat_map(|turn| &mut turn.value);
            let planned = suspect.planned.iter_mut().flat_map(|it| [&mut it.before, &mut it.after]);
            suspect.sent.iter_mut().chain(&mut suspect.held).chain(turns).chain(planned)
        });
        let is_cut = values.map(abridge).filter(|is_cut| *is_cut).count() > 0;
        if let Some(fix) = self.fix.as_mut().filter(|fix| is_cut && fix.snippet.is_some()) {
            fix.snippet = None;
            fix.language = None;
            fix.advice += NO_SNIPPET;
        }
        let documents = self.background.owners.iter_mut().filter_map(|owner| owner.held.take());
        self.background.is_abridged |= documents.count() > 0 || is_cut;
    }
}

impl Weigh for Finding {
    fn weigh(&self, scale: &mut Scale) {
        scale.allocation(SMALL_PARTS).add(&self.resource).add(&self.suspects).add(&self.notes);
        if let Some(fix) = &self.fix {
            scale.add(&fix.field).add(&fix.advice).add(&fix.snippet);
        }
        for owner in &self.background.owners {
            owner.held.weigh(scale);
        }
    }
}

impl Weigh for Suspect {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.path).add(&self.sent).add(&self.held).add(&self.planned);
        scale.all(self.turns.iter().map(|turn| &turn.value));
        scale.all(self.reasons.iter().map(|reason| &reason.text));
    }
}
