//! The audit trail, for a terminal: changes, `blame` and runs.

use super::terminal::{BAD, BOLD, DIM, FIELD, PLAIN, Screen, WIDTH, style_of};
use super::values::{shorten, told_apart};
use super::words::{UNCONFIRMED, author, deed, edits, moment, plural, provenance, request};
use crate::analysis::{Effect, Severity};
use crate::arm::Url;
use crate::audit::{AuditItem, Blame};
use crate::record::Run;

/// How many fields of one write a list has room for.
pub const FEW_FIELDS: usize = 8;
const MANY_FIELDS: usize = 100;

fn happening(screen: &mut Screen, start: &str, item: &AuditItem) {
    let style = match item.effect {
        Effect::Nothing | Effect::Unknown => style_of(Severity::Warning),
        Effect::Rejected(_) | Effect::NotSent => BAD,
        _ => PLAIN,
    };
    screen.say(
        0,
        (BOLD, &format!("{start}#{} {} ", item.seq, shorten(&request(item), 66 - start.len() / 2))),
        (style, &deed(item)),
    );
}

fn fields(screen: &mut Screen, item: &AuditItem, most: usize) {
    let (edits, more) = edits(item, most, 60);
    for [path, from, to] in &edits {
        screen.line(4, PLAIN, &format!("{path}: {from} → {to}"));
    }
    if more > 0 {
        screen.line(
            4,
            DIM,
            &format!("and {more} more, which `armtap changes --format json` lists"),
        );
    }
}

/// What each write did, with up to `most` of its fields.
pub fn writes(items: &[AuditItem], most: usize) -> String {
    let mut screen = Screen::default();
    for item in items {
        happening(&mut screen, "", item);
        if let Some(message) = &item.message {
            screen.line(4, PLAIN, &format!("Azure says: {message}"));
        }
        fields(&mut screen, item, most);
    }
    screen.into_text()
}

/// One item of `armtap changes`.
pub fn change(item: &AuditItem) -> String {
    let mut screen = Screen::default();
    happening(&mut screen, &item.time.strftime("%F %T  ").to_string(), item);
    screen.facts(4, DIM, provenance(item));
    fields(&mut screen, item, MANY_FIELDS);
    screen.into_text()
}

/// With up to `most` settings of each field.
pub fn blame(blame: &Blame, most: usize) -> String {
    let mut screen = Screen::default();
    screen.line(0, BOLD, &Url::split(&blame.resource).label());
    if let Some(deletion) = &blame.deleted {
        let group = deletion
            .deleted_with
            .as_ref()
            .map(|id| format!("with the group {}", Url::split(id).label()));
        let by = &deletion.by;
        let when = format!("{} #{}", moment(deletion.by.time), deletion.by.seq);
        let facts = group
            .into_iter()
            .chain([author(by.writer.as_ref()), when])
            .chain((!by.confirmed).then(|| UNCONFIRMED.to_owned()))
            .collect::<Vec<_>>();
        screen.say(0, (BAD.bold(), "deleted: "), (PLAIN, &facts.join(" · ")));
    }
    let left_out = [(blame.left_out_writes, "earlier write"), (blame.left_out_changes, "change")];
    let left_out = left_out.into_iter().filter(|(count, _)| *count > 0);
    let left_out: Vec<_> = left_out.map(|(count, noun)| plural(count as u64, noun)).collect();
    if !left_out.is_empty() {
        let text = format!(
            "{} did not fit in memory; `armtap changes` has them all",
            left_out.join(" and ")
        );
        screen.say(0, (style_of(Severity::Warning), "incomplete: "), (PLAIN, &text));
    }
    if blame.unknown_writes > 0 {
        let text = format!(
            "armtap cannot tell which fields {} set, as the log lacks the body or the outcome. \
             Bodies are kept only for the types in --scope",
            plural(blame.unknown_writes, "write")
        );
        screen.say(0, (style_of(Severity::Warning), "incomplete: "), (PLAIN, &text));
    } else if blame.fields.is_empty() && left_out.is_empty() {
        screen.line(2, PLAIN, "No such field was set or changed in this log.");
    }
    for field in &blame.fields {
        screen.line(0, FIELD, &field.path);
        let shown = field.changes.len().min(most);
        for (age, change) in field.changes.iter().take(shown).enumerate() {
            let neighbour = field.changes.get(age + 1).or(field.changes.get(age.wrapping_sub(1)));
            let other = change.replaced.as_ref().or_else(|| neighbour?.value.as_ref());
            let facts = [
                told_apart(&[change.value.as_ref(), other], 70).swap_remove(0),
                author(change.writer.as_ref()),
                format!("{} #{}", moment(change.time), change.seq),
            ];
            let doubt =
                (!change.confirmed && change.writer.is_some()).then(|| UNCONFIRMED.to_owned());
            screen.facts(4, if age == 0 { PLAIN } else { DIM }, facts.into_iter().chain(doubt));
        }
        if field.count > shown {
            let more = plural((field.count - shown) as u64, "earlier change");
            screen.line(4, DIM, &format!("and {more}; `armtap changes` has them all"));
        }
    }
    screen.into_text()
}

/// The table of `armtap runs`.
pub fn runs(runs: &[Run]) -> String {
    let mut screen = Screen::default();
    let row = |[id, started, took, exit, writes]: [&str; 5], label: &str| {
        shorten(
            &format!("{id:<12}  {started:<19}  {took:>8}  {exit:>4}  {writes:>6}  {label}"),
            WIDTH,
        )
    };
    screen.verbatim(0, DIM, &row(["RUN", "STARTED (UTC)", "TOOK", "EXIT", "WRITES"], "LABEL"));
    for run in runs {
        let seconds = run.ended.map(|end| end.duration_since(run.started).as_secs());
        let took = seconds.map_or("?".to_owned(), |it| {
            format!("{}:{:02}:{:02}", it / 3600, it / 60 % 60, it % 60)
        });
        let exit = run.exit_code.map_or("?".to_owned(), |code| code.to_string());
        let started = run.started.strftime("%F %T").to_string();
        let writes = run.writes.to_string();
        screen.verbatim(
            0,
            PLAIN,
            &row([&run.id, &started, &took, &exit, &writes], &run.label).replace('\n', " "),
        );
    }
    screen.into_text()
}
