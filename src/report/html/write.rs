//! One write, action or outside change, opened.

use askama::Template;

use super::card::Group;
use super::sides::{Sorted, Table, suspect_path};
use crate::analysis::{Effect, Finding};
use crate::audit::{Mark, Origin};
use crate::json::Path;
use crate::report::words::{self, deed, moment, provenance, request};

/// Of a finding that is sure of none.
const MOST_GUESSES: usize = 4;

#[derive(Template)]
#[template(path = "write.html")]
pub(super) struct Write<'a> {
    anchor: String,
    /// The links around it: each one's class, text and target.
    ways: Vec<(&'static str, &'static str, String)>,
    /// A read may show several things at once.
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    mark: &'a Mark,
    title: String,
    facts: String,
    causes: Vec<Cause<'a>>,
    fields: Sorted,
}

/// A finding that cites the write.
struct Cause<'a> {
    finding: &'a Finding,
    is_open: bool,
    /// Each leading suspect, and why it comes back.
    reasons: Vec<(String, &'static str)>,
    suspects: Table,
}

/// Its documents had to make way for others.
pub(super) fn has_lost_documents(mark: &Mark) -> bool {
    mark.documents.is_none()
        && mark.effect != Effect::NotSent
        && matches!(mark.origin, Origin::Write | Origin::Read)
}

fn cites(finding: &Finding, mark: &Mark) -> bool {
    let is_in_middle = finding.may_omit(mark.time)
        && mark.target.eq_ignore_ascii_case(finding.target())
        && mark.writer.as_ref().is_some_and(|writer| finding.writers.contains(writer));
    is_in_middle || finding.evidence.contains(&mark.seq)
}

fn suspect_paths(finding: &Finding) -> Vec<Path> {
    let count = if finding.culprit().is_some() { finding.culprits().len() } else { MOST_GUESSES };
    finding
        .suspects
        .iter()
        .take(count)
        .filter_map(|suspect| suspect_path(finding, suspect))
        .collect()
}

impl<'a> Write<'a> {
    /// `lead` is the id of the finding that the reader came from.
    pub fn new(
        marks: impl Iterator<Item = &'a Mark>,
        groups: &[Group<'a>],
        lead: Option<&str>,
        anchor: String,
        ways: Vec<(&'static str, &'static str, String)>,
    ) -> Self {
        Self { anchor, ways, parts: marks.map(|mark| Part::new(mark, groups, lead)).collect() }
    }
}

impl<'a> Part<'a> {
    fn new(mark: &'a Mark, groups: &[Group<'a>], lead: Option<&str>) -> Self {
        let citing = groups.iter().filter(|(finding, symptoms)| {
            symptoms.iter().chain([finding]).any(|it| cites(it, mark))
        });
        let mut findings: Vec<_> = citing.map(|(finding, _)| *finding).collect();
        let lead = lead.filter(|id| findings.iter().any(|finding| finding.id == *id));
        findings.sort_by_key(|finding| Some(finding.id.as_str()) != lead);
        let cause = |finding: &'a Finding| {
            let reasons = words::split_suspects(finding).0.into_iter();
            let flag = if finding.culprit().is_some() { "suspect" } else { "perhaps" };
            Cause {
                finding,
                is_open: lead.is_none_or(|id| id == finding.id),
                reasons: reasons
                    .map(|it| (words::headline(finding, it), it.cause.describe()))
                    .collect(),
                suspects: Table::flagged(mark, &suspect_paths(finding), flag),
            }
        };
        let causes: Vec<_> = findings.into_iter().map(cause).collect();
        let in_sight: Vec<_> = causes
            .iter()
            .filter(|it| it.is_open)
            .flat_map(|it| suspect_paths(it.finding))
            .collect();
        let facts: Vec<_> = [moment(mark.time)].into_iter().chain(provenance(mark)).collect();
        Self {
            mark,
            title: format!("#{} {} {}", mark.seq, request(mark), deed(mark)),
            facts: facts.join(" · "),
            fields: Sorted::new(mark, &in_sight),
            causes,
        }
    }

    fn has_only_others(&self) -> bool {
        self.causes.is_empty()
            && self.fields.changed.rows.is_empty()
            && self.fields.unmet.rows.is_empty()
    }
}
