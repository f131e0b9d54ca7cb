//! The wording that every format shares.

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::{Cause, Definition, Finding, Suspect};
use crate::redact::without_markers;

const MOST_MENTIONS: usize = 4;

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

/// Where the client defines it, if that is known, and then its circumstances.
pub(super) fn facts(finding: &Finding) -> Vec<String> {
    finding.client.iter().flat_map(Definition::whereabouts).chain(circumstances(finding)).collect()
}

/// The resource, its type, who, when, and the evidence.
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
    [finding.place(), finding.resource_type.clone(), writers, when, numbers.join(" ")]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect()
}

/// A suspect's field: as the plan changes it, if it is in one.
pub(super) fn headline(finding: &Finding, suspect: &Suspect) -> String {
    let Some(attribute) = &suspect.planned else { return suspect.path.clone() };
    let name = attribute.name(finding.background.api_version.is_some());
    // Most of what a plan keeps as a hash is no secret. It is just not in the traffic.
    let side = |value| brief(Some(value), 60).replace("\"(secret)\"", "(hidden)");
    format!("{name}: {} → {}", side(&attribute.before), side(&attribute.after))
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
                .map(|turn| {
                    let value = brief(turn.value.as_ref(), width / 2);
                    (format!("#{}", turn.seq), format!("{}: {value}", by(&turn.writer)))
                })
                .collect()
        }
        Cause::FlapsInRequests | Cause::FlapsInResponses => Vec::new(),
        Cause::AnotherAddress if suspect.planned.is_none() => Vec::new(),
        cause if suspect.planned.is_some() => {
            let sent = (cause != Cause::AnotherAddress).then(|| row("was sent", &suspect.sent));
            let rows = [("in ARM".to_owned(), suspect.path.clone())].into_iter().chain(sent);
            rows.chain([row("Azure holds", &suspect.held)]).collect()
        }
        Cause::Omitted => vec![row("you send", &suspect.sent), row("Azure had", &suspect.held)],
        _ => vec![row("you send", &suspect.sent), row("Azure keeps", &suspect.held)],
    }
}

/// The cause and its reasons, as labels and sentences.
pub(super) fn grounds(suspect: &Suspect) -> impl Iterator<Item = (String, String)> {
    let reasons = suspect.reasons.iter().enumerate().map(|(at, reason)| {
        let label = if at > 0 { "" } else { "evidence" };
        (label.to_owned(), format!("{} [{}]", reason.text, reason.name))
    });
    let label = if suspect.likely { "because" } else { "perhaps" };
    std::iter::once((label.to_owned(), suspect.cause.describe().to_owned())).chain(reasons)
}

/// The suspects that are set out in full, and the others. One stands for all that share its cause.
pub(super) fn split_suspects(finding: &Finding) -> (Vec<&Suspect>, Vec<&Suspect>) {
    let those = |leads| {
        let all = finding.suspects.iter().enumerate();
        all.filter(|(at, _)| finding.leads_at(*at) == leads).map(|(_, it)| it).collect()
    };
    (those(true), those(false))
}

/// A suspect that is not set out in full: what to call it, and what is said of it after its path.
pub(super) fn mention(finding: &Finding, suspect: &Suspect) -> (&'static str, String) {
    if suspect.likely {
        return ("also", suspect.cause.describe().to_owned());
    }
    let [sent, held] = [&suspect.sent, &suspect.held].map(|value| brief(value.as_ref(), 60));
    let reason = suspect.reasons.first().map(|it| format!("; {} [{}]", it.text, it.name));
    let label = if finding.culprit().is_some() { "less likely" } else { "suspect" };
    (label, format!("sent {sent}, held {held}{}", reason.unwrap_or_default()))
}

/// The other suspects that a terminal or a card has room for, and a line for the rest.
pub(super) fn mentions(finding: &Finding) -> Vec<(&'static str, String)> {
    let others = split_suspects(finding).1;
    let line = |suspect: &&Suspect| {
        let (label, text) = mention(finding, suspect);
        (label, format!("{}: {text}", headline(finding, suspect)))
    };
    let rest = others.len().saturating_sub(MOST_MENTIONS) as u64;
    let rest = (rest > 0)
        .then(|| ("and", format!("{}, which --format json lists", plural(rest, "more field"))));
    others.iter().take(MOST_MENTIONS).map(line).chain(rest).collect()
}

/// For a heading.
pub(super) fn ending(finding: &Finding) -> String {
    let why = finding.ended.map(|why| format!(": {}", why.describe())).unwrap_or_default();
    if finding.active { String::new() } else { format!(" (ended{why})") }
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
