//! Findings, for a terminal.

use super::planned::{self, Details, PlannedChange};
use super::terminal::{BOLD, DIM, FIELD, GOOD, PLAIN, Screen, inert, style_of};
use super::words::{
    contrast, ending, grounds, headline, mentions, particulars, plural, snippet, split_suspects,
    symptom,
};
use super::{Group, Report, outcomes};
use crate::analysis::{Cause, Finding, Severity};

const MOST_NOTES: usize = 10;

pub fn report(report: &Report) -> String {
    let mut screen = Screen::default();
    let changes = report.plan.as_deref().unwrap_or_default();
    let heading = if report.follows_apply { "The plan after the apply:" } else { "The plan:" };
    listing(&mut screen, heading, changes, PlannedChange::details);
    let worst = findings(&mut screen, report);
    outcomes::list(&mut screen, &report.outcomes);
    for caveat in &report.caveats() {
        screen.say(0, (style_of(Severity::Warning), "incomplete: "), (PLAIN, caveat))
    }
    screen.line(0, BOLD, &report.verdict());
    let is_pending = changes.iter().any(|change| change.is_azures);
    if is_pending && !report.follows_apply && !report.fails_at(Severity::Error) {
        screen.line(0, DIM, "`armtap apply` makes these changes, and shows whether they last.");
    }
    if let Some(worst) = worst {
        screen.line(0, DIM, &format!("`armtap explain {}` says more about the rule.", worst.rule));
    }
    if let Some(offer) = report.offer_to_fix() {
        screen.line(0, DIM, offer);
    }
    screen.into_text()
}

/// What is about to be applied. With a report, its findings too.
pub fn before_apply(
    changes: &[PlannedChange],
    outputs: &[String],
    report: Option<&Report>,
) -> String {
    let mut screen = Screen::default();
    screen.blank();
    listing(&mut screen, "The plan:", changes, PlannedChange::all_details);
    if let Some(report) = report {
        findings(&mut screen, report);
    }
    if !outputs.is_empty() {
        screen.line(0, PLAIN, &format!("Outputs that change: {}.", outputs.join(", ")));
    }
    match changes {
        [] => screen.line(0, BOLD, "The plan changes no resource."),
        _ => screen.line(0, BOLD, &planned::summary(changes, true)),
    }
    screen.blank();
    screen.into_text()
}

fn listing(screen: &mut Screen, heading: &str, changes: &[PlannedChange], details: Details) {
    if !changes.is_empty() {
        screen.line(0, BOLD, heading);
        planned::list(screen, changes, details);
        screen.blank();
    }
}

/// Gives the worst of those that are set out in full.
fn findings<'a>(screen: &mut Screen, report: &'a Report) -> Option<&'a Finding> {
    let mut groups = report.by_cause();
    groups.retain(|it| !it.finding.is_fixed());
    let ended: Vec<_> = groups.extract_if(.., |it| !it.finding.active).collect();
    let notes: Vec<_> = groups.extract_if(.., |it| it.finding.severity == Severity::Note).collect();
    for group in &groups {
        in_full(screen, group);
        screen.blank();
    }
    for note in notes.iter().take(MOST_NOTES) {
        in_short(screen, note);
        screen.blank();
    }
    if notes.len() > MOST_NOTES {
        let rest = plural((notes.len() - MOST_NOTES) as u64, "further note");
        screen.line(0, DIM, &format!("{rest} left out; --format json has them all."));
    }
    for Group { finding, .. } in &ended {
        screen.verbatim(0, DIM, &in_one_line(finding));
    }
    if !ended.is_empty() {
        screen.blank();
    }
    groups.first().map(|group| group.finding)
}

pub fn finding(finding: &Finding, symptoms: &[&Finding]) -> String {
    let mut screen = Screen::default();
    in_full(&mut screen, &Group { finding, symptoms: symptoms.to_vec(), others: Vec::new() });
    screen.into_text()
}

fn in_one_line(finding: &Finding) -> String {
    let place = finding.client.as_ref().map_or_else(|| finding.place(), |it| it.address.clone());
    let field = match (&finding.client, finding.culprit()) {
        (Some(definition), _) if !definition.attributes.is_empty() => {
            Some(&definition.attributes[0])
        }
        (_, culprit) => culprit.map(|suspect| &suspect.path),
    };
    let field = field.map(|field| format!(" · {field}")).unwrap_or_default();
    inert(&format!("{}[{}]: {place}{field}{}", finding.severity, finding.rule, ending(finding)))
}

fn in_short(screen: &mut Screen, group @ Group { finding, .. }: &Group) {
    heading(screen, group);
    if let Some(suspect) = finding.culprit() {
        let headline = headline(finding, suspect);
        let cause = suspect.cause.describe();
        screen.line(2, PLAIN, &format!("{headline}: {cause}"));
        if suspect.cause == Cause::LetterCase {
            let sides = contrast(suspect, 60).into_iter();
            screen.facts(2, DIM, sides.map(|(label, value)| format!("{label} {value}")));
        }
        for reason in
            suspect.reasons.iter().filter(|it| suspect.planned.is_some() && it.name != "joined")
        {
            screen.line(2, DIM, &reason.text);
        }
    }
    fix(screen, finding);
    for text in &finding.notes {
        screen.line(2, DIM, text);
    }
}

fn heading(screen: &mut Screen, Group { finding, others, .. }: &Group) {
    let style = if finding.active { style_of(finding.severity) } else { DIM };
    let ended = ending(finding);
    screen.say(
        0,
        (style, &format!("{}[{}]: ", finding.severity, finding.rule)),
        (BOLD, &format!("{}{ended}", finding.title)),
    );
    let mut places: Vec<_> =
        [finding].into_iter().chain(others).flat_map(|it| &it.client).collect();
    places.sort_by_key(|it| (&it.file, it.line, &it.address));
    for definition in places {
        screen.facts(2, PLAIN, definition.whereabouts());
    }
    if !others.is_empty() {
        screen.line(
            2,
            DIM,
            &format!("It is the same on all {}. This is one of them:", others.len() + 1),
        );
    }
    screen.facts(2, DIM, particulars(finding));
}

fn in_full(screen: &mut Screen, group @ Group { finding, symptoms, .. }: &Group) {
    heading(screen, group);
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
        if let Some(snippet) = snippet(fix) {
            screen.verbatim(8, GOOD, &snippet);
        }
    }
}
