//! Findings, the summary of a run and `blame`, for a terminal.

use super::terminal::{BAD, BOLD, DIM, FIELD, GOOD, PLAIN, Screen, style_of};
use super::words::{
    brief, circumstances, contrast, ending, grounds, headline, mentions, moment, plural, shorten,
    split_suspects, symptom,
};
use super::{Report, planned};
use crate::analysis::{Blame, Definition, Effect, Finding, Mark, Severity};
use crate::arm::Url;

const MOST_NOTES: usize = 10;
const MOST_WRITES: usize = 40;
const MOST_CHANGES: usize = 8;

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
    screen.facts(2, DIM, circumstances(finding));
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
            (Some(snippet), _) => screen.verbatim(8, GOOD, snippet),
            (None, _) => {}
        }
    }
}

/// What each write did.
pub fn writes(marks: &[Mark]) -> String {
    let mut screen = Screen::default();
    if marks.len() > MOST_WRITES {
        screen.line(
            0,
            DIM,
            &format!(
                "{} are left out; `armtap log` lists them.",
                plural((marks.len() - MOST_WRITES) as u64, "earlier write")
            ),
        );
    }
    for mark in &marks[marks.len().saturating_sub(MOST_WRITES)..] {
        let style = match mark.effect {
            Effect::Nothing | Effect::Unknown => style_of(Severity::Warning),
            Effect::Rejected(_) | Effect::NotSent => BAD,
            _ => PLAIN,
        };
        let label = format!(
            "#{} {} {} ",
            mark.seq,
            mark.method,
            shorten(&Url::split(&mark.target).label(), 60)
        );
        screen.say(0, (BOLD, &label), (style, &mark.effect.describe()));
        let changes = if mark.effect == Effect::Changed { &mark.changes[..] } else { &[] };
        for change in changes.iter().take(MOST_CHANGES) {
            screen.line(
                4,
                PLAIN,
                &format!(
                    "{}: {} → {}",
                    change.path,
                    brief(change.from.as_ref(), 60),
                    brief(change.to.as_ref(), 60)
                ),
            );
        }
        let more = changes.len().saturating_sub(MOST_CHANGES) + mark.more_changes;
        if more > 0 && mark.effect == Effect::Changed {
            screen.line(4, DIM, &format!("and {more} more"));
        }
    }
    screen.into_text()
}

pub fn blame(resource: &str, blame: &Blame) -> String {
    let mut screen = Screen::default();
    screen.line(0, BOLD, &Url::split(resource).label());
    let left_out = [(blame.left_out_writes, "earlier write"), (blame.left_out_changes, "change")];
    let left_out = left_out.into_iter().filter(|(count, _)| *count > 0);
    let left_out: Vec<_> = left_out.map(|(count, noun)| plural(count as u64, noun)).collect();
    if !left_out.is_empty() {
        let text = format!(
            "{} did not fit in memory; `armtap log` and `armtap diff` have them all",
            left_out.join(" and ")
        );
        screen.say(0, (style_of(Severity::Warning), "incomplete: "), (PLAIN, &text));
    } else if blame.fields.is_empty() {
        screen.line(2, PLAIN, "No field was set or changed in this log.");
    }
    for field in &blame.fields {
        screen.line(0, FIELD, &field.path);
        for (age, change) in field.changes.iter().take(5).enumerate() {
            let writer =
                change.writer.as_ref().map_or("outside the proxy".to_owned(), ToString::to_string);
            let facts = [
                brief(change.value.as_ref(), 90),
                writer,
                format!("{} #{}", moment(change.time), change.seq),
            ];
            screen.facts(4, if age == 0 { PLAIN } else { DIM }, facts);
        }
        if field.count > 5 {
            screen.line(
                4,
                DIM,
                &format!("and {}", plural(field.count as u64 - 5, "earlier change")),
            );
        }
    }
    screen.into_text()
}
