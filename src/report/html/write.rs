//! One exchange, opened: a write, an action, an outside change, or whatever else a finding cites.

use askama::Template;

use super::address::View;
use super::card::Group;
use super::sides::{Sorted, Table};
use super::suspects::{Opened, in_item, suspect_path};
use crate::analysis::{Effect, Finding};
use crate::audit::{AuditItem, ItemKind};
use crate::record::Entry;
use crate::report::words::{self, author, deed, moment, provenance, request};

/// A link around it: its class, its text and its target.
pub(super) type Way = (&'static str, &'static str, String);

#[derive(Template)]
#[template(path = "write.html")]
pub(super) struct Write<'a> {
    pub anchor: String,
    pub ways: Vec<Way>,
    /// A read may show several things at once.
    pub parts: Vec<Part<'a>>,
    pub whole: Whole,
}

/// All that the log has of the exchange.
pub(super) enum Whole {
    Text(String),
    /// The command that prints it.
    Command(String),
}

impl Whole {
    pub fn command(seq: u64, view: &View) -> Self {
        Self::Command(format!("armtap show {seq}{}", view.source))
    }
}

pub(super) struct Part<'a> {
    title: String,
    facts: String,
    causes: Vec<Cause<'a>>,
    item: Option<(&'a AuditItem, Sorted)>,
}

/// A finding that cites the exchange.
struct Cause<'a> {
    finding: &'a Finding,
    is_open: bool,
    /// Each leading suspect, and why it comes back.
    reasons: Vec<(String, &'static str)>,
    suspects: Table,
}

/// Its documents had to make way for others.
pub(super) fn has_lost_documents(item: &AuditItem) -> bool {
    item.documents.is_none()
        && item.effect != Effect::NotSent
        && matches!(item.item_kind, ItemKind::Write | ItemKind::Read)
}

/// `lead` is the id of the finding that the reader came from.
fn causes<'a>(opened: Opened, groups: &[Group<'a>], lead: Option<&str>) -> Vec<Cause<'a>> {
    let mut findings: Vec<_> =
        groups.iter().filter(|it| opened.is_part_of(it)).map(|it| it.0).collect();
    let lead = lead.filter(|id| findings.iter().any(|finding| finding.id == *id));
    findings.sort_by_key(|finding| Some(finding.id.as_str()) != lead);
    let cause = |finding: &'a Finding| {
        let reasons = words::split_suspects(finding).0.into_iter();
        Cause {
            finding,
            is_open: lead.is_none_or(|id| id == finding.id),
            reasons: reasons
                .map(|it| (words::headline(finding, it), it.cause.describe()))
                .collect(),
            suspects: opened.flagged(finding),
        }
    };
    findings.into_iter().map(cause).collect()
}

impl<'a> Part<'a> {
    pub fn of_item(item: &'a AuditItem, groups: &[Group<'a>], lead: Option<&str>) -> Self {
        let causes = causes(Opened::AuditItem(item), groups, lead);
        let mut in_sight = Vec::new();
        for Cause { finding, .. } in causes.iter().filter(|it| it.is_open) {
            let suspects = Opened::AuditItem(item).suspects(finding);
            in_sight.extend(
                suspects.filter_map(|suspect| Some(in_item(item, suspect_path(finding, suspect)?))),
            );
        }
        let facts: Vec<_> = [moment(item.time)].into_iter().chain(provenance(item)).collect();
        Self {
            title: format!("#{} {} {}", item.seq, request(item), deed(item)),
            facts: facts.join(" · "),
            causes,
            item: Some((item, Sorted::new(item, &in_sight))),
        }
    }

    pub fn of_exchange(entry: &Entry, groups: &[Group<'a>], lead: Option<&str>) -> Self {
        let request = format!("{} {}", entry.method, entry.url().label());
        let title = match entry.status {
            _ if entry.plan.is_some() => "is a plan".to_owned(),
            _ if entry.gap.is_some() => "is a gap in the log".to_owned(),
            Some(status) => format!("{request} was answered with {status}"),
            None => format!("{request} got no response"),
        };
        let writer = entry.is_exchange().then(|| author(entry.writer.as_ref()));
        Self {
            title: format!("#{} {title}", entry.seq),
            facts: [moment(entry.time)].into_iter().chain(writer).collect::<Vec<_>>().join(" · "),
            causes: causes(Opened::Exchange(entry), groups, lead),
            item: None,
        }
    }

    fn has_only_others(&self) -> bool {
        let is_bare =
            |(_, it): &(_, Sorted)| it.changed.rows.is_empty() && it.unmet.rows.is_empty();
        self.causes.is_empty() && self.item.as_ref().is_some_and(is_bare)
    }
}
