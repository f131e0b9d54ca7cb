//! The timeline page, as `serve` shows it and as one self-contained file.

use std::sync::{Arc, LazyLock};

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Report;
use super::planned::PlannedChange;
use super::strips::{Row, lanes, strips};
use super::words::{self, brief, moment};
use crate::analysis::{Analyzer, Finding, Fix, Mark, Resource, leaves_of};
use crate::arm::{ResourceId, Url};
use crate::json::Node;

const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");

/// How many writes a timeline shows at once.
const WINDOW: usize = 120;
const RESOURCES_A_PAGE: usize = 20;
/// A file cannot fetch more, so it holds the documents of this many writes, worst resource first.
const DETAILS_IN_A_FILE: usize = 240;
const TIMELINES_IN_A_FILE: usize = 100;
const MOST_FIELDS: usize = 400;

/// Only the page's own style and script may run, and it may talk only to where it came from.
pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash =
        |text: &str| STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

/// Which part of the live page is wanted.
#[derive(Clone, Default)]
pub struct View {
    pub resource: Option<String>,
    /// End the timeline before this exchange.
    pub before: Option<u64>,
    pub page: usize,
}

#[derive(Template)]
#[template(path = "page.html")]
pub struct Page {
    is_live: bool,
    verdict: String,
    caveats: Vec<String>,
    changes: Vec<PlannedChange>,
    sections: Vec<Section>,
    /// Links to the other pages: their text and their query.
    links: Vec<(&'static str, String)>,
}

struct Section {
    id: String,
    label: String,
    writes: u64,
    cards: Vec<Card>,
    findings: Vec<Finding>,
    marks: Vec<Arc<Mark>>,
    lanes: Vec<Row>,
    strips: Vec<Row>,
    span: String,
    /// The query that this section's links start from.
    here: String,
    earlier: Option<String>,
    /// The analysis had no room for what came before its oldest mark.
    is_cut: bool,
    details: Vec<Detail>,
}

struct Card {
    finding: Finding,
    facts: String,
    culprits: Vec<Culprit>,
    ending: String,
    remarks: Vec<String>,
}

struct Culprit {
    headline: String,
    cause: &'static str,
    contrast: Vec<(String, String)>,
    reasons: Vec<String>,
}

struct Detail {
    seq: u64,
    title: String,
    facts: String,
    fix: Option<Fix>,
    differing: Vec<Field>,
    others: Vec<Field>,
    has_more_fields: bool,
}

struct Field {
    path: String,
    is_suspect: bool,
    /// Before, sent and after.
    values: [String; 3],
}

fn query(pairs: &[(&str, Option<String>)]) -> String {
    let given = pairs.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

impl Page {
    /// With no `view`, this is the self-contained file.
    pub fn new(
        report: &Report,
        mut resources: Vec<Resource>,
        analyzer: &Analyzer,
        view: Option<&View>,
    ) -> Self {
        let mut groups = indexmap::IndexMap::<&str, Vec<_>>::new();
        report
            .grouped()
            .into_iter()
            .for_each(|group| groups.entry(&group.0.resource).or_default().push(group));
        let only = view.and_then(|view| view.resource.as_deref());
        resources.retain(|resource| {
            let is_of_interest = resource.writes > 0 || groups.contains_key(resource.id.as_str());
            only.map_or(is_of_interest, |id| id.eq_ignore_ascii_case(&resource.id))
        });
        resources.sort_by_key(|resource| {
            groups.get_index_of(resource.id.as_str()).unwrap_or(usize::MAX)
        });

        let page = view.map_or(0, |view| view.page);
        let (skipped, shown) = if view.is_some() {
            (page.saturating_mul(RESOURCES_A_PAGE), RESOURCES_A_PAGE)
        } else {
            (0, usize::MAX)
        };
        let to_page = |page: usize| query(&[("page", Some(page.to_string()))]);
        let links = [
            only.map(|_| ("All resources", "?".to_owned())),
            page.checked_sub(1).map(|page| ("Previous resources", to_page(page))),
            (resources.len().saturating_sub(skipped) > shown)
                .then(|| ("More resources", to_page(page + 1))),
        ];
        let mut room = DETAILS_IN_A_FILE;
        let sections =
            resources.iter().skip(skipped).take(shown).enumerate().map(|(rank, resource)| {
                let marks = if rank < TIMELINES_IN_A_FILE {
                    analyzer.marks(&resource.id)
                } else {
                    Vec::new()
                };
                let mut section = Section::new(
                    resource,
                    groups.get(resource.id.as_str()).map_or(&[], Vec::as_slice),
                    &marks,
                    view.and_then(|view| view.before),
                );
                if view.is_none() {
                    section.details = section
                        .marks
                        .iter()
                        .rev()
                        .filter_map(|mark| Detail::new(mark, &section.findings))
                        .take(room)
                        .collect();
                    room -= section.details.len();
                }
                section
            });
        let sections = sections.collect();
        let (verdict, mut caveats) = (report.verdict(), report.caveats());
        // The marks were drawn after the report.
        let further = analyzer.failures().saturating_sub(report.totals.analysis_failures);
        caveats.extend(super::failures(further));
        Self {
            is_live: view.is_some(),
            verdict,
            caveats,
            changes: report.plan.clone().unwrap_or_default(),
            sections,
            links: links.into_iter().flatten().collect(),
        }
    }

    /// The exchanges that are needed to open a write on this page.
    pub fn sources_of(&self, seq: u64) -> Vec<u64> {
        self.sections
            .iter()
            .flat_map(|section| &section.marks)
            .find(|mark| mark.seq == seq)
            .map(|mark| mark.sources.clone())
            .unwrap_or_default()
    }

    /// Opens a write, given its mark from an analysis of just its sources.
    pub fn open(&mut self, rebuilt: &Mark) {
        for section in &mut self.sections {
            let original = section.marks.iter().find(|mark| mark.seq == rebuilt.seq);
            let whole = original
                .map(|mark| Mark { documents: rebuilt.documents.clone(), ..Mark::clone(mark) });
            section.details.extend(whole.and_then(|mark| Detail::new(&mark, &section.findings)));
        }
    }

    /// The address that opens a write, if it can be opened.
    fn link(&self, section: &Section, seq: &u64) -> Option<String> {
        match self.is_live {
            true => section
                .marks
                .iter()
                .any(|mark| mark.seq == *seq && !mark.sources.is_empty())
                .then(|| format!("{}&write={seq}#w{seq}", section.here)),
            false => {
                section.details.iter().any(|detail| detail.seq == *seq).then(|| format!("#w{seq}"))
            }
        }
    }
}

impl Section {
    /// How many of its writes have no documents to show.
    fn closed_writes(&self) -> u64 {
        let writes = self.marks.iter().filter(|mark| !mark.sources.is_empty());
        writes.count().saturating_sub(self.details.len()) as u64
    }

    fn new(
        resource: &Resource,
        groups: &[(&Finding, Vec<&Finding>)],
        marks: &[Arc<Mark>],
        before: Option<u64>,
    ) -> Self {
        let end = marks.partition_point(|mark| before.is_none_or(|before| mark.seq < before));
        let (hidden, marks) = marks[..end].split_at(end.saturating_sub(WINDOW));
        let findings: Vec<&Finding> = groups.iter().map(|(finding, _)| *finding).collect();
        let at = |before: Option<u64>| {
            query(&[
                ("resource", Some(resource.id.clone())),
                ("before", before.map(|seq| seq.to_string())),
            ])
        };
        let span = marks.first().zip(marks.last()).map(|(first, last)| {
            format!(
                "#{} at {} to #{} at {}",
                first.seq,
                moment(first.time),
                last.seq,
                moment(last.time)
            )
        });
        Self {
            id: resource.id.clone(),
            label: ResourceId::parse(&resource.id).map(|id| id.label()).unwrap_or_default(),
            writes: resource.writes,
            cards: groups.iter().map(|(finding, symptoms)| Card::new(finding, symptoms)).collect(),
            lanes: lanes(marks),
            strips: strips(marks, &findings),
            findings: findings.into_iter().cloned().collect(),
            span: span.unwrap_or_default(),
            here: at(before),
            earlier: hidden.last().map(|mark| at(Some(mark.seq + 1))),
            is_cut: marks.first().is_some_and(|oldest| oldest.earlier > 0),
            marks: marks.to_vec(),
            details: Vec::new(),
        }
    }
}

impl Card {
    fn new(finding: &Finding, symptoms: &[&Finding]) -> Self {
        let culprit = |suspect| Culprit {
            headline: words::headline(finding, suspect),
            cause: suspect.cause.describe(),
            contrast: words::contrast(suspect, 300),
            reasons: words::grounds(suspect).skip(1).map(|(_, text)| text).collect(),
        };
        let others =
            words::mentions(finding).into_iter().map(|(label, text)| format!("{label}: {text}"));
        Self {
            facts: words::facts(finding).join(" · "),
            culprits: words::split_suspects(finding).0.into_iter().map(culprit).collect(),
            ending: words::ending(finding),
            remarks: others
                .chain(finding.notes.iter().cloned())
                .chain(symptoms.iter().map(|finding| words::symptom(finding)))
                .collect(),
            finding: finding.clone(),
        }
    }
}

impl Detail {
    fn new(mark: &Mark, findings: &[Finding]) -> Option<Self> {
        let documents = mark.documents.as_ref()?;
        let sides = [&documents.before, &documents.sent, &documents.after];
        let finding = findings.iter().find(|finding| {
            (finding.first..=finding.last).contains(&mark.time) && finding.culprit().is_some()
        });
        let suspect = finding
            .and_then(Finding::culprit)
            .map(|suspect| suspect.keyed_path())
            .filter(|path| documents.scope.covers(path));

        let leaves =
            sides.into_iter().flatten().flat_map(|doc| leaves_of(&documents.scope, doc.node()));
        let paths: indexmap::IndexSet<_> =
            suspect.clone().into_iter().chain(leaves).take(3 * MOST_FIELDS).collect();
        let fields = paths.iter().take(MOST_FIELDS).map(|path| Field {
            path: path.to_string(),
            is_suspect: suspect.as_ref() == Some(path),
            values: sides.map(|doc| match doc {
                Some(doc) => brief(
                    path.below(&documents.scope).find(doc.node()).map(Node::to_value).as_ref(),
                    200,
                ),
                None => "–".to_owned(),
            }),
        });
        let stands_out = |field: &Field| {
            let [before, sent, after] = &field.values;
            let was_sent = documents.sent.is_some() && sent != "(absent)";
            field.is_suspect
                || documents.before.is_some() && documents.after.is_some() && before != after
                || was_sent && (sent != after || sent != before)
        };
        let (differing, others) = fields.partition(stands_out);
        Some(Self {
            seq: mark.seq,
            title: format!(
                "#{} {} {} {}",
                mark.seq,
                mark.method,
                Url::split(&mark.target).label(),
                mark.effect.describe()
            ),
            facts: format!("{} · {}", mark.writer.as_ref()?, moment(mark.time)),
            fix: finding.and_then(|finding| finding.fix.clone()),
            differing,
            others,
            has_more_fields: paths.len() > MOST_FIELDS,
        })
    }
}
