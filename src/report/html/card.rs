//! A finding.

use std::sync::LazyLock;

use askama::Template;
use regex::Regex;

use super::address::Links;
use crate::analysis::{Definition, Finding, Suspect};
use crate::arm::ResourceId;
use crate::report::words;

/// A finding that stands alone, with its symptoms.
pub(super) type Group<'a> = (&'a Finding, Vec<&'a Finding>);

/// A text in pieces, of which those that are an exchange's number have a link.
type Linked = Vec<(String, Option<String>)>;

#[derive(Template)]
#[template(path = "card.html")]
pub(super) struct Card<'a> {
    finding: &'a Finding,
    facts: String,
    evidence: Linked,
    culprits: Vec<Culprit>,
    remarks: Vec<Linked>,
}

struct Culprit {
    headline: String,
    cause: &'static str,
    contrast: Vec<(Linked, String)>,
    reasons: Vec<Linked>,
}

/// Where a text cites an exchange, and which.
fn citations(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, u64)> {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\B#[0-9]+\b").ok());
    let found = NUMBER.iter().flat_map(move |number| number.find_iter(text));
    found.filter_map(|it| Some((it.range(), it.as_str()[1..].parse().ok()?)))
}

/// The exchanges that are cited for one suspect.
pub(super) fn cited_for(suspect: &Suspect) -> impl Iterator<Item = u64> {
    let in_reasons = suspect.reasons.iter().flat_map(|it| citations(&it.text)).map(|(_, seq)| seq);
    in_reasons.chain(suspect.turns.iter().map(|turn| turn.seq))
}

/// The exchanges that a finding's card cites.
pub(super) fn cited(finding: &Finding) -> Vec<u64> {
    let in_notes = finding.notes.iter().flat_map(|text| citations(text)).map(|(_, seq)| seq);
    let for_suspects = finding.suspects.iter().flat_map(cited_for);
    words::cited(finding).into_iter().flatten().chain(for_suspects).chain(in_notes).collect()
}

impl<'a> Card<'a> {
    pub fn new((finding, symptoms): &Group<'a>, links: &Links) -> Self {
        let linked = |text: String| {
            let mut pieces = Linked::new();
            let mut end = 0;
            for (place, seq) in citations(&text) {
                pieces.push((text[end..place.start].to_owned(), None));
                end = place.end;
                pieces.push((text[place].to_owned(), links.to(seq, Some(&finding.id))));
            }
            pieces.push((text[end..].to_owned(), None));
            pieces
        };
        let culprit = |suspect| Culprit {
            headline: words::headline(finding, suspect),
            cause: suspect.cause.describe(),
            contrast: words::contrast(suspect, 300)
                .into_iter()
                .map(|(label, it)| (linked(label), it))
                .collect(),
            reasons: words::grounds(suspect).skip(1).map(|(_, text)| linked(text)).collect(),
        };
        let others =
            words::mentions(finding).into_iter().map(|(label, text)| format!("{label}: {text}"));
        let remarks = others
            .chain(finding.notes.iter().cloned())
            .chain(symptoms.iter().map(|it| words::symptom(it)));
        // The heading above it names the top-level resource.
        let is_of_child = finding.child.is_some()
            || ResourceId::parse(&finding.resource).is_some_and(|id| id.parent().is_some());
        let facts = finding
            .client
            .iter()
            .flat_map(Definition::whereabouts)
            .chain(is_of_child.then(|| finding.place()));
        let its_time = links.address().map(|here| {
            here.without(&["before", "changes"])
                .with("since", finding.first)
                .with("until", finding.last)
                .to_string()
        });
        let evidence = |seq: Option<u64>| match seq {
            Some(seq) => (format!("#{seq}"), links.to(seq, Some(&finding.id))),
            None => ("…".to_owned(), its_time.clone()),
        };
        Self {
            finding,
            facts: facts.chain(words::who_and_when(finding)).collect::<Vec<_>>().join(" · "),
            evidence: words::cited(finding).into_iter().map(evidence).collect(),
            culprits: words::split_suspects(finding).0.into_iter().map(culprit).collect(),
            remarks: remarks.map(linked).collect(),
        }
    }
}
