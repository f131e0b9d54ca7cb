//! Findings as Markdown, to paste into a bug report.

use std::fmt::Write;

use super::terminal::inert;
use super::words::{
    contrast, ending, facts, grounds, headline, mention, snippet, split_suspects, symptom,
};
use super::{Group, Report};

pub fn report(report: &Report) -> String {
    let mut out = format!("## armtap report\n\n{}\n", prose(&report.verdict()));
    for caveat in &report.caveats() {
        _ = writeln!(out, "\nIncomplete: {caveat}.");
    }
    for Group { finding, symptoms, others: elsewhere } in report.by_cause() {
        let ended = ending(finding);
        _ = writeln!(
            out,
            "\n### {} `{}`: {}{ended}\n",
            finding.severity,
            finding.rule,
            prose(&finding.title)
        );
        // In code spans, `#12` is not taken for a link to an issue.
        for fact in &facts(finding) {
            _ = writeln!(out, "- {}", code(fact));
        }
        for definition in elsewhere.iter().flat_map(|it| &it.client) {
            let place: Vec<_> = definition.whereabouts().map(|it| code(&it)).collect();
            _ = writeln!(out, "- the same on {}", place.join(" "));
        }

        let (culprit, others) = split_suspects(finding);
        for suspect in culprit {
            _ = writeln!(
                out,
                "\n{}: {}.\n",
                code(&headline(finding, suspect)),
                suspect.cause.describe()
            );
            for (label, value) in &contrast(suspect, 400) {
                _ = writeln!(out, "- {}: {}", prose(label), code(value))
            }
            for (_, text) in grounds(suspect).skip(1) {
                _ = writeln!(out, "- {}", prose(&text));
            }
        }
        if let Some(fix) = &finding.fix {
            _ = writeln!(out, "\n**Fix:** {}", prose(&fix.advice));
            if let (Some(snippet), Some(language)) = (&snippet(fix), &fix.language) {
                let fence = fence(snippet, 3);
                let lines = snippet.lines().map(inert).collect::<Vec<_>>();
                _ = writeln!(out, "\n{fence}{language}\n{}\n{fence}", lines.join("\n"));
            }
        }
        let others = others.iter().map(|suspect| {
            let (label, text) = mention(finding, suspect);
            format!("{label}: {}: {}", code(&headline(finding, suspect)), prose(&text))
        });
        let notes = finding.notes.iter().cloned().chain(symptoms.into_iter().map(symptom));
        for (at, remark) in
            others.chain(notes.map(|note| format!("note: {}", prose(&note)))).enumerate()
        {
            _ = writeln!(out, "{}- {remark}", if at == 0 { "\n" } else { "" });
        }
    }
    for (at, change) in report.plan.iter().flatten().enumerate() {
        let facts: Vec<_> = change.facts().iter().map(|it| code(it)).collect();
        let heading = if at == 0 { "\n### The plan\n\n" } else { "" };
        _ = writeln!(out, "{heading}- **{}** {}", change.verb(), facts.join(" "));
        for detail in &change.details() {
            _ = writeln!(out, "  - {}", code(detail));
        }
    }
    out.extend(report.offer_to_fix().map(|offer| format!("\n{offer}\n")));
    out
}

/// More backticks than `text` has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", inert(text))
}

/// Words with markup, a mention or a link in them become code, where none of that is active.
fn prose(text: &str) -> String {
    let is_active = |word: &str| {
        word.contains(|c| "\\`*_[]<>#@|~&$".contains(c))
            || word.contains("://")
            || word.contains("www.")
    };
    let words = text
        .split(' ')
        .map(|word| if is_active(word) { code(word.trim_matches('`')) } else { inert(word) });
    words.collect::<Vec<_>>().join(" ")
}
