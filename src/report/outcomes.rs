//! What `plan --fix` has fixed and what it has left, for a terminal.

use indexmap::IndexMap;

use super::terminal::{BAD, BOLD, DIM, GOOD, Screen};
use crate::analysis::Definition;

pub(super) const CONFIRMED: &str = "the plan no longer has this change";
const MARGIN: usize = 11;

/// Of one finding.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub definition: Definition,
    /// Each edit that was kept, in one line.
    pub edits: Vec<String>,
    /// If there are none, why.
    pub reasons: Vec<String>,
}

pub fn text(outcomes: &[Outcome]) -> String {
    let mut screen = Screen::default();
    list(&mut screen, outcomes);
    screen.into_text()
}

/// Resources that fared alike are listed together.
pub(super) fn list(screen: &mut Screen, outcomes: &[Outcome]) {
    let mut sorted = Vec::from_iter(outcomes);
    sorted.sort_by_key(|Outcome { definition: it, edits, .. }| {
        (edits.is_empty(), &it.file, it.line, &it.address)
    });
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for Outcome { definition, edits, reasons } in sorted {
        alike.entry((edits, reasons)).or_default().push(definition);
    }
    for ((edits, reasons), definitions) in alike {
        let (style, label) = if edits.is_empty() { (BAD, "not fixed") } else { (GOOD, "fixed") };
        for (at, definition) in definitions.iter().enumerate() {
            let label = format!("{:MARGIN$}", if at == 0 { label } else { "" });
            screen.say(
                0,
                (style, &label),
                (BOLD, &definition.whereabouts().collect::<Vec<_>>().join(" · ")),
            );
        }
        for edit in edits {
            screen.verbatim(MARGIN, GOOD, edit);
        }
        for reason in
            reasons.iter().map(String::as_str).chain(reasons.is_empty().then_some(CONFIRMED))
        {
            screen.line(MARGIN, DIM, reason);
        }
    }
    if !outcomes.is_empty() {
        screen.blank();
    }
}
