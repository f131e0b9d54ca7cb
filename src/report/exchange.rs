//! Exchanges and their diffs.

use serde::Serialize;
use serde_json::Value;

use super::planned;
use super::terminal::{BAD, BOLD, DIM, FIELD, GOOD, PLAIN, Screen, WIDTH, inert};
use super::values::{shorten, told_apart};
use super::words::{moment, plural};
use crate::arm::{Profile, Url};
use crate::json::{Differ, Doc, Node, Path, to_patch};
use crate::record::{Entry, Message, Summary, is_write};

/// One line of `armtap log`.
pub fn line(entry: &Summary) -> String {
    let start = format!("{DIM}{:>6}  {}{DIM:#}", entry.seq, entry.time.strftime("%F %T"));
    if let Some(gap) = &entry.gap {
        let text = format!("gap: {} ({} missing)", gap.reason, plural(gap.lost, "exchange"));
        return format!("{start}  {BAD}{}{BAD:#}\n", shorten(&inert(&text), WIDTH - 29));
    }
    if entry.plan.is_some() {
        return format!("{start}  {BOLD}plan{BOLD:#}\n");
    }
    let method = if is_write(&entry.method) { BOLD } else { PLAIN };
    let outcome =
        if matches!(entry.status, Some(..400)) && entry.error.is_none() { PLAIN } else { BAD };
    let ending = Entry { status: entry.status, error: entry.error.clone(), ..Entry::default() };
    let no_status = if ending.was_not_sent() { "-" } else { "?" };
    let status = entry.status.map_or(no_status.to_owned(), |status| status.to_string());
    let tool = shorten(&inert(entry.writer.as_ref().map_or("", |writer| &writer.tool)), 10);
    let mut screen = Screen::default();
    if let Some(error) = &entry.error {
        screen.line(8, BAD, error.text());
    }
    // A cluster and its network often have one name.
    let url = Url::split(&entry.url);
    let kind = url.owner().filter(|id| !id.is_container() && id.group().is_some());
    let kind = kind.map(|id| format!(" ({})", id.collection())).unwrap_or_default();
    // The end of a path says the most.
    let backwards = |text: &str| text.chars().rev().collect::<String>();
    let place = backwards(&shorten(&backwards(&inert(&(url.label() + &kind))), WIDTH - 52));
    format!(
        "{start}  {method}{:<6}{method:#} {outcome}{status:>3}{outcome:#}  {DIM}{tool:<10}{DIM:#} {place}\n{}",
        shorten(&inert(&entry.method), 6),
        screen.into_text()
    )
}

pub fn show(entry: &Entry) -> String {
    if entry.gap.is_some() {
        return line(&entry.into());
    }
    if let Some(plan) = &entry.plan {
        let mut screen = Screen::default();
        let changes = planned::changes(&plan.resources, &[]);
        planned::list(&mut screen, &changes, planned::PlannedChange::details);
        let is_judged = !(plan.partial && plan.resources.is_empty());
        screen.line(0, PLAIN, &planned::summary(&changes, is_judged));
        return line(&entry.into()) + &screen.into_text();
    }
    let mut screen = Screen::default();
    screen.say(
        0,
        (BOLD, &format!("#{} {} ", entry.seq, shorten(&entry.method, 12))),
        (PLAIN, &entry.url),
    );
    let taken = entry.duration_ms.map(|taken| format!("{taken:.1} ms"));
    screen.facts(
        0,
        DIM,
        [Some(moment(entry.time)), taken, entry.writer.as_ref().map(ToString::to_string)]
            .into_iter()
            .flatten(),
    );
    if let Some(error) = &entry.error {
        screen.line(0, BAD, error.text());
    }
    message(&mut screen, "Request", &entry.request);
    match entry.status {
        Some(status) => message(&mut screen, &format!("Response {status}"), &entry.response),
        None if entry.was_not_sent() => {
            message(&mut screen, "Not sent; Azure never received it", &Message::default())
        }
        None => message(&mut screen, "No response; the outcome is unknown", &Message::default()),
    }
    screen.into_text()
}

fn message(screen: &mut Screen, title: &str, message: &Message) {
    screen.blank();
    screen.line(0, BOLD, title);
    for (name, value) in &message.headers {
        screen.say(2, (DIM, &format!("{name:.60}: ")), (PLAIN, value));
    }
    if let Some(reason) = &message.omitted {
        screen.line(2, DIM, &format!("(body omitted: {reason})"));
    }
    for line in message
        .body
        .iter()
        .flat_map(serde_json::to_string_pretty)
        .flat_map(|text| text.lines().map(str::to_owned).collect::<Vec<_>>())
    {
        screen.line((2 + line.len() - line.trim_start().len()).min(60), PLAIN, line.trim_start());
    }
}

/// The difference between two exchanges: a write's request, or a read's response.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Diff {
    pub from: u64,
    pub to: u64,
    pub changes: Vec<Difference>,
    #[serde(skip)]
    pub patch: json_patch::Patch,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Difference {
    pub path: String,
    /// `added`, `removed`, `changed` or `reordered`.
    pub kind: &'static str,
    pub read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

impl Diff {
    pub fn between(from: &Entry, to: &Entry) -> Result<Self, String> {
        let old = document(from)?.node();
        let new = document(to)?.node();
        let resource_type = to.url().resource_type();
        let keys = &Profile::of_family(&resource_type).array_keys;
        let profile = Profile::of(&resource_type);
        let changes =
            Differ::new(keys).diff(&Path::default(), old, new).into_iter().map(|change| {
                Difference {
                    path: change.path.to_string(),
                    kind: match (change.old, change.new) {
                        _ if change.reordered => "reordered",
                        (None, _) => "added",
                        (_, None) => "removed",
                        _ => "changed",
                    },
                    read_only: profile.is_read_only(&change.path)
                        || change.path.last_key().is_some_and(crate::arm::is_bookkeeping),
                    old: change.old.map(Node::to_value),
                    new: change.new.map(Node::to_value),
                }
            });
        Ok(Self {
            from: from.seq,
            to: to.seq,
            changes: changes.collect(),
            patch: to_patch(old, new, keys),
        })
    }

    pub fn no_previous(entry: &Entry) -> String {
        format!(
            "no write to the same resource came before #{}; name two exchanges to compare",
            entry.seq
        )
    }

    pub fn to_text(&self) -> String {
        let mut screen = Screen::default();
        if self.changes.is_empty() {
            screen.line(0, BOLD, &format!("#{} and #{} are identical.", self.from, self.to));
            screen.line(
                0,
                DIM,
                "If such writes keep coming, `armtap report` compares them with what Azure holds.",
            );
        } else {
            screen.line(
                0,
                BOLD,
                &format!(
                    "#{} → #{}: {}",
                    self.from,
                    self.to,
                    plural(self.changes.len() as u64, "difference")
                ),
            );
        }
        for change in &self.changes {
            let remarks =
                [(change.kind == "reordered", " (order)"), (change.read_only, " (read-only)")];
            screen.line(
                0,
                FIELD,
                &remarks
                    .iter()
                    .filter(|(holds, _)| *holds)
                    .fold(change.path.clone(), |text, (_, remark)| text + remark),
            );
            let sides = told_apart(&[change.old.as_ref(), change.new.as_ref()], 400);
            screen.say(2, (BAD, "- "), (BAD, &sides[0]));
            screen.say(2, (GOOD, "+ "), (GOOD, &sides[1]));
        }
        screen.into_text()
    }
}

fn document(entry: &Entry) -> Result<&Doc, String> {
    let message = if entry.is_write() { &entry.request } else { &entry.response };
    message.body.as_ref().ok_or_else(|| match message.omitted {
        Some(reason) => format!("the body of #{} is not in the log: it was {reason}", entry.seq),
        None => format!("#{} has no body to compare", entry.seq),
    })
}
