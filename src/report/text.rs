//! Findings, for a terminal.

use super::terminal::{BOLD, DIM, FIELD, GOOD, PLAIN, Screen, style_of};
use super::words::{
    contrast, ending, grounds, headline, mentions, particulars, plural, split_suspects, symptom,
};
use super::{Report, planned};
use crate::analysis::{Definition, Finding, Severity};

const MOST_NOTES: usize = 10;

pub fn report(report: &Report) -> String {
    let mut screen = Screen::default();
    let (notes, serious): (Vec<_>, Vec<_>) =
        report.grouped().into_iter().partition(|(finding, _)| finding.severity == Severity::Note);
    for (finding, symptoms) in &serious {
        in_full(&mut screen, finding, symptoms);
        screen.blank();
    }
    for (note, _) in notes.iter().take(MOST_NOTES) {
        heading(&mut screen, note);
        note.culprit().iter().for_each(|suspect| {
            screen.say(
                2,
                (FIELD, ""),
                (PLAIN, &format!("{}: {}", suspect.path, suspect.cause.describe())),
            )
        });
        fix(&mut screen, note);
        note.notes.iter().for_each(|text| screen.line(2, DIM, text));
        screen.blank();
    }
    if notes.len() > MOST_NOTES {
        screen.line(
            0,
            DIM,
            &format!(
                "{} are left out; --format json has them all.",
                plural((notes.len() - MOST_NOTES) as u64, "further note")
            ),
        );
    }
    let changes = report.plan.as_deref().unwrap_or_default();
    if !changes.is_empty() {
        screen.line(0, BOLD, "The plan:");
        planned::list(&mut screen, changes);
        screen.blank();
    }
    report.caveats().iter().for_each(|caveat| {
        screen.say(0, (style_of(Severity::Warning), "incomplete: "), (PLAIN, caveat))
    });
    screen.line(0, BOLD, &report.verdict());
    if !changes.is_empty() && !report.fails_at(Severity::Error) {
        screen.line(
            0,
            DIM,
            "To see whether these changes last, apply them under `armtap run` and plan again.",
        );
    }
    if let Some((worst, _)) = serious.first() {
        screen.line(0, DIM, &format!("`armtap explain {}` says more about the rule.", worst.rule));
    }
    screen.into_text()
}

pub fn finding(finding: &Finding, symptoms: &[&Finding]) -> String {
    let mut screen = Screen::default();
    in_full(&mut screen, finding, symptoms);
    screen.into_text()
}

fn heading(screen: &mut Screen, finding: &Finding) {
    let (style, ended) =
        (if finding.active { style_of(finding.severity) } else { DIM }, ending(finding));
    screen.say(
        0,
        (style, &format!("{}[{}]: ", finding.severity, finding.rule)),
        (BOLD, &format!("{}{ended}", finding.title)),
    );
    screen.facts(2, PLAIN, finding.client.iter().flat_map(Definition::whereabouts));
    screen.facts(2, DIM, particulars(finding));
}

fn in_full(screen: &mut Screen, finding: &Finding, symptoms: &[&Finding]) {
    heading(screen, finding);
    for suspect in split_suspects(finding).0 {
        screen.blank();
        screen.line(2, FIELD.bold(), &headline(finding, suspect));
        let rows: Vec<_> = contrast(suspect, 240).into_iter().chain(grounds(suspect)).collect();
        let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0).max(11);
        for (label, value) in &rows {
            screen.say(4, (DIM, &format!("{label:width$}   ")), (PLAIN, value));
        }
    }
    screen.blank();
    fix(screen, finding);
    for (label, text) in mentions(finding) {
        screen.say(2, (DIM, &format!("{label}: ")), (PLAIN, &text));
    }
    for note in finding.notes.iter().cloned().chain(symptoms.iter().map(|finding| symptom(finding)))
    {
        screen.say(2, (BOLD, "note: "), (PLAIN, &note));
    }
}

fn fix(screen: &mut Screen, finding: &Finding) {
    if let Some(fix) = &finding.fix {
        screen.say(2, (GOOD.bold(), "fix:  "), (PLAIN, &fix.advice));
        match (&fix.snippet, fix.language.as_deref()) {
            (Some(line), Some("sh")) if line.len() > 90 => {
                screen.verbatim(8, GOOD, &line.replace(" --", " \\\n  --"))
            }
            (Some(line), Some("powershell")) if line.len() > 90 => {
                screen.verbatim(8, GOOD, &line.replace(" --", " `\n  --"))
            }
            (Some(snippet), _) => screen.verbatim(8, GOOD, snippet),
            (None, _) => {}
        }
    }
}
