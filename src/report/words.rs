//! The wording that every format shares.

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::{Cause, Finding, Rule, Suspect};
use crate::redact::without_markers;

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A value in at most `width` characters. `None` is absence.
pub fn brief(value: Option<&Value>, width: usize) -> String {
    let text = match value {
        None => return "(absent)".into(),
        // A long list of members is known by their names.
        Some(list @ Value::Array(members))
            if list.to_string().len() > width
                && members.iter().all(|member| member["name"].is_string()) =>
        {
            format!(
                "[{}]",
                members
                    .iter()
                    .filter_map(|member| member["name"].as_str())
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Some(value) => value.to_string(),
    };
    shorten(&without_markers(&text), width)
}

pub(super) fn shorten(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        text.to_owned()
    } else {
        text.chars().take(width - 1).chain(['…']).collect()
    }
}

pub(super) fn moment(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

fn period(seconds: f64) -> String {
    match seconds {
        ..1.5 => "second".to_owned(),
        ..90.0 => format!("{seconds:.0} s"),
        ..5400.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// Who, when, and the evidence.
pub(super) fn circumstances(finding: &Finding) -> Vec<String> {
    let writers = finding.writers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let first = finding.first.strftime("%F %T");
    let same_day =
        finding.first.strftime("%F").to_string() == finding.last.strftime("%F").to_string();
    let last = finding.last.strftime(if same_day { "%T" } else { "%F %T" });
    let when = match finding.period_seconds {
        _ if first.to_string().ends_with(&last.to_string()) => moment(finding.first),
        Some(seconds) => format!("every {}, {first} to {last} UTC", period(seconds)),

        None => format!("{first} to {last} UTC"),
    };
    let mut numbers: Vec<_> = finding.evidence.iter().map(|seq| format!("#{seq}")).collect();
    if numbers.len() > 10 {
        numbers.splice(3..numbers.len() - 5, ["…".to_owned()]);
    }
    [writers, when, numbers.join(" ")].into_iter().filter(|part| !part.is_empty()).collect()
}

/// What was sent against what Azure holds, as labels and values.
pub(super) fn contrast(suspect: &Suspect, width: usize) -> Vec<(String, String)> {
    let row = |label: &str, value: &Option<Value>| (label.to_owned(), brief(value.as_ref(), width));
    match suspect.cause {
        _ if !suspect.turns.is_empty() => {
            let by = |writer: &Option<_>| {
                writer
                    .as_ref()
                    .map_or("outside the proxy".to_owned(), crate::arm::Writer::to_string)
            };
            suspect
                .turns
                .iter()
                .map(|turn| row(&format!("#{} {}", turn.seq, by(&turn.writer)), &turn.value))
                .collect()
        }
        Cause::FlapsInRequests | Cause::FlapsInResponses => Vec::new(),
        Cause::Omitted => vec![row("you send", &suspect.sent), row("Azure had", &suspect.held)],
        _ => vec![row("you send", &suspect.sent), row("Azure keeps", &suspect.held)],
    }
}

/// The suspects that are worth setting out in full, and the others.
pub(super) fn split_suspects(finding: &Finding) -> (&[Suspect], &[Suspect]) {
    finding.suspects.split_at(usize::from(finding.culprit().is_some()))
}

/// What to call the suspects after the first.
pub(super) fn others_label(finding: &Finding) -> &'static str {
    match finding.rule {
        Rule::WriteLoop | Rule::RecreateLoop if finding.culprit().is_some() => "less likely",
        Rule::WriteLoop | Rule::RecreateLoop => "differs",
        _ => "also",
    }
}

/// A symptom, as it is mentioned under its cause.
pub(super) fn symptom(finding: &Finding) -> String {
    let mut paths: Vec<_> = finding
        .suspects
        .iter()
        .take(2)
        .map(|suspect| suspect.path.trim_start_matches("properties."))
        .collect();
    paths.extend((finding.suspects.len() > 2).then_some("…"));
    let fields = if paths.is_empty() { String::new() } else { format!(" ({})", paths.join(", ")) };
    format!(
        "{}{fields}. That is a symptom of this, not its cause [{}]",
        finding.title, finding.rule
    )
}
