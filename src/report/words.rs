//! The wording that every format shares.

use jiff::Timestamp;

use super::planned::{FORCES, sides};
use super::values::told_apart;
use crate::analysis::JoinReason;
use crate::analysis::{
    Cause, Definition, Effect, FieldChange, Finding, Fix, Reason, Suspect, Turn,
};
use crate::arm::{Url, Writer};
use crate::audit::{AuditItem, Doubts, ItemKind};

const MOST_MENTIONS: usize = 4;
const LONGEST_COMMAND: usize = 90;
pub(super) const UNCONFIRMED: &str = "Azure was not seen to carry it out";

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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

/// Where the client defines it, if that is known, and then its particulars.
pub(super) fn facts(finding: &Finding) -> Vec<String> {
    finding.client.iter().flat_map(Definition::whereabouts).chain(particulars(finding)).collect()
}

pub(super) fn who_and_when(finding: &Finding) -> Vec<String> {
    let writers = finding.writers.iter().map(|writer| writer.name_among(&finding.writers));
    let writers = writers.collect::<Vec<_>>().join(" and ");
    let first = finding.first.strftime("%F %T");
    let same_day =
        finding.first.strftime("%F").to_string() == finding.last.strftime("%F").to_string();
    let last = finding.last.strftime(if same_day { "%T" } else { "%F %T" });
    // Twice is no rhythm.
    let when = match finding.period_seconds.filter(|_| finding.count > 2) {
        _ if first.to_string().ends_with(&last.to_string()) => moment(finding.first),
        Some(seconds) => format!("every {}, {first} to {last} UTC", period(seconds)),

        None => format!("{first} to {last} UTC"),
    };
    [writers, when].into_iter().filter(|part| !part.is_empty()).collect()
}

/// The evidence that there is room for. `None` stands for the middle of a long list.
pub(super) fn cited(finding: &Finding) -> Vec<Option<u64>> {
    let mut numbers: Vec<_> = finding.evidence.iter().copied().map(Some).collect();
    if numbers.len() > 10 {
        numbers.splice(3..numbers.len() - 5, [None]);
    }
    numbers
}

/// The resource, its type, who, when, and the evidence.
pub(super) fn particulars(finding: &Finding) -> Vec<String> {
    let number = |seq: Option<u64>| seq.map_or("…".to_owned(), |seq| format!("#{seq}"));
    let numbers = cited(finding).into_iter().map(number).collect::<Vec<_>>().join(" ");
    // A resource with no ARM id goes by its address, which has been said.
    let place = if finding.resource_type.is_empty() { String::new() } else { finding.place() };
    let parts = [place, finding.resource_type.clone()].into_iter().chain(who_and_when(finding));
    parts.chain([numbers]).filter(|part| !part.is_empty()).collect()
}

pub(super) fn author(writer: Option<&Writer>) -> String {
    writer.map_or("author unknown".to_owned(), Writer::to_string)
}

/// What a request did, or what a read showed. It follows the method and the target.
pub(super) fn deed(item: &AuditItem) -> String {
    let text = match (&item.item_kind, &item.effect) {
        (_, Effect::Rejected(error)) => return format!("failed: {error}"),
        (ItemKind::AlongWith(group), _) => {
            return format!("deleted it with the group {}", group.name());
        }
        (_, Effect::Unknown) => "got no response; its outcome is unknown",
        (_, Effect::NotSent) => "was not sent; Azure never received it",
        (ItemKind::Aftermath, Effect::Created) => "turned out to have created it",
        (ItemKind::Aftermath, _) => "turned out to have changed it",
        (ItemKind::Through, _) if is_in_its_resource(item) => "changed its parent",
        (_, Effect::Unmet) => "showed that Azure does not hold what an earlier write asked for",
        (_, Effect::Outside) => "showed a change made outside the proxy",
        (_, Effect::Unattributed) => "showed a change that no write is known to have made",
        (ItemKind::Read, Effect::Created) => "showed that it was created outside the proxy",
        (ItemKind::Read, Effect::Deleted) => "showed that it was deleted outside the proxy",
        (ItemKind::Action, Effect::Unseen) => "was accepted",
        (ItemKind::OutOfScope, Effect::Unseen) => "was accepted; its body is outside --scope",
        (_, Effect::Unseen) => "was accepted; no read shows its effect",
        (_, Effect::Created) => "created it",
        (_, Effect::Changed) => "changed it",
        (_, Effect::Nothing) => "changed nothing",
        (_, Effect::Deleted) => "deleted it",
    };
    text.to_owned()
}

/// Each thing that may hide a change.
pub fn what_may_be_missing(doubts: &Doubts) -> Vec<String> {
    let kinds = [
        (doubts.unseen_writes, "write", "whose effect the log does not show"),
        (doubts.out_of_scope_writes, "write", "outside the scope; record with --scope all"),
        (doubts.batches, "request", "to /batch, which can hold writes"),
        (doubts.gaps, "gap", "in the log"),
    ];
    let kinds = kinds.into_iter().filter(|(count, ..)| *count > 0);
    let kinds = kinds.map(|(count, noun, rest)| {
        format!("more may have changed: {} {rest}", plural(count, noun))
    });
    kinds.chain(super::failures(doubts.analysis_failures)).collect()
}

/// Such as `PUT rg/cluster`.
pub(super) fn request(item: &AuditItem) -> String {
    format!("{} {}", item.method, Url::split(&item.target).label())
}

fn is_in_its_resource(item: &AuditItem) -> bool {
    Url::split(&item.target)
        .owner()
        .is_some_and(|id| id == item.resource || item.resource.contains(&id))
}

/// Which resource, unless its request says that. Then who, and in which run.
pub(super) fn provenance(item: &AuditItem) -> Vec<String> {
    let resource = (!is_in_its_resource(item)).then(|| item.resource.label());
    let run = item.run_id().map(|id| match item.label() {
        Some(label) => format!("run {id} ({label})"),
        None => format!("run {id}"),
    });
    let doubt = (item.kind().is_some() && item.writer.is_some() && !item.is_confirmed)
        .then(|| UNCONFIRMED.to_owned());
    [resource, Some(author(item.writer.as_deref())), run, doubt].into_iter().flatten().collect()
}

/// The first `most` fields that an item changed, each with its old and its new value, and how many
/// more there are. A creation has only new ones, so they are not listed.
pub(super) fn edits(item: &AuditItem, most: usize, width: usize) -> (Vec<[String; 3]>, usize) {
    if item.effect == Effect::Created {
        return (Vec::new(), 0);
    }
    let edit = |change: &FieldChange| {
        let mut sides = told_apart(&[change.from.as_ref(), change.to.as_ref()], width);
        if !item.is_confirmed {
            sides[usize::from(item.effect != Effect::Unmet)] += " (asked for)";
        }
        [change.path.to_string(), sides.remove(0), sides.remove(0)]
    };
    (
        item.changes.iter().take(most).map(edit).collect(),
        item.changes.len().saturating_sub(most) + item.more_changes,
    )
}

/// A suspect's field: as the plan names it, if it is in one.
pub(super) fn field(finding: &Finding, suspect: &Suspect) -> String {
    match &suspect.planned {
        Some(attribute) if !attribute.path.is_root() => {
            attribute.name(finding.background.api_version.is_some())
        }
        _ if suspect.path.is_empty() => "the whole resource".into(),
        _ => suspect.path.clone(),
    }
}

/// The same, with how the plan changes it.
pub(super) fn headline(finding: &Finding, suspect: &Suspect) -> String {
    let name = field(finding, suspect);
    let Some(attribute) = &suspect.planned else { return name };
    let [before, after] = sides(attribute, 60);
    format!("{name}: {before} → {after}{}", if attribute.forces_replacement { FORCES } else { "" })
}

/// What was sent against what Azure holds, as labels and values.
pub(super) fn contrast(suspect: &Suspect, width: usize) -> Vec<(String, String)> {
    let sides = told_apart(&[suspect.sent.as_ref(), suspect.held.as_ref()], width);
    let [sent, held] = [0, 1].map(|side| {
        let value = &sides[side];
        move |label: &str| (label.to_owned(), value.clone())
    });
    match suspect.cause {
        _ if !suspect.turns.is_empty() => {
            let values: Vec<_> = suspect.turns.iter().map(|turn| turn.value.as_ref()).collect();
            let writers = || suspect.turns.iter().flat_map(|turn| &turn.writer);
            let row = |(turn, value): (&Turn, String)| {
                let by =
                    turn.writer.as_ref().map_or("something outside the proxy".to_owned(), |it| {
                        it.name_among(writers())
                    });
                (format!("#{}", turn.seq), format!("{value} by {by}"))
            };
            suspect.turns.iter().zip(told_apart(&values, width / 2)).map(row).collect()
        }
        Cause::FlapsInRequests | Cause::FlapsInResponses => Vec::new(),
        Cause::Refused if suspect.planned.is_none() => vec![sent("was sent"), held("Azure holds")],
        _ if suspect.sent.is_none() && suspect.held.is_none() => Vec::new(),
        cause if suspect.planned.is_some() => {
            let sent = (!cause.keeps_moving()).then(|| sent("was sent"));
            let is_inferred =
                |it: &&Reason| it.name == "joined" && it.text != JoinReason::Table.describe();
            let joined = suspect.reasons.iter().find(is_inferred);
            let field = [("in ARM".to_owned(), suspect.path.clone())].into_iter();
            let rows = field
                .chain(joined.map(|it| ("matched as".to_owned(), it.text.clone())))
                .chain(sent);
            rows.chain([held("Azure holds")]).collect()
        }
        Cause::Omitted => vec![sent("you send"), held("Azure had")],
        _ => vec![sent("you send"), held("Azure keeps")],
    }
}

/// The cause and its reasons, as labels and sentences.
pub(super) fn grounds(suspect: &Suspect) -> impl Iterator<Item = (String, String)> {
    // Why it is this field is said beside its path.
    let reasons =
        suspect.reasons.iter().filter(|it| it.name != "joined").enumerate().map(|(at, reason)| {
            let label = if at > 0 { "" } else { "evidence" };
            (label.to_owned(), format!("{} [{}]", reason.text, reason.name))
        });
    let label = match suspect.cause {
        Cause::Unexplained => "cause",
        _ if suspect.likely => "because",
        _ => "perhaps",
    };
    std::iter::once((label.to_owned(), suspect.cause.describe().to_owned())).chain(reasons)
}

/// The suspects that are set out in full, and the others. One stands for all that share its cause.
pub(super) fn split_suspects(finding: &Finding) -> (Vec<&Suspect>, Vec<&Suspect>) {
    let leads = finding.suspects.first().is_some_and(|it| it.likely || it.planned.is_some());
    let (first, others) = finding.suspects.split_at(usize::from(leads));
    (first.iter().collect(), others.iter().collect())
}

/// A suspect that is not set out in full: what to call it, and what is said of it after its path.
pub(super) fn mention(finding: &Finding, suspect: &Suspect) -> (&'static str, String) {
    let has_no_values =
        suspect.planned.is_none() && suspect.sent.is_none() && suspect.held.is_none();
    if suspect.likely || has_no_values && suspect.path.is_empty() {
        return (
            if suspect.likely { "also" } else { "suspect" },
            suspect.cause.describe().to_owned(),
        );
    }
    if suspect.planned.is_some() {
        let is_refused = suspect.cause == Cause::Refused;
        return (
            "also",
            if is_refused { "it is not in effect" } else { suspect.cause.describe() }.to_owned(),
        );
    }
    let sides = told_apart(&[suspect.sent.as_ref(), suspect.held.as_ref()], 60);
    let sent = &sides[0];
    let held = &sides[1];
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

/// The end of a long command may be what matters most, so each of its options gets a line.
pub(super) fn snippet(fix: &Fix) -> Option<String> {
    let snippet = fix.snippet.as_ref()?;
    Some(match fix.language.as_deref().filter(|_| snippet.len() > LONGEST_COMMAND) {
        Some("sh") => snippet.replace(" --", " \\\n  --"),
        Some("powershell") => snippet.replace(" --", " `\n  --"),
        _ => snippet.clone(),
    })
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
    if finding.suspects.len() > 2 {
        paths.push("…");
    }
    let fields = if paths.is_empty() { String::new() } else { format!(" ({})", paths.join(", ")) };
    format!(
        "{}{fields}. That is a symptom of this, not its cause [{}]",
        finding.title, finding.rule
    )
}
