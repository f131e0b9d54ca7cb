//! The edits that a report's findings call for, and what `plan --fix` has made of them.

use super::Report;
use super::terminal::{BAD, BOLD, DIM, GOOD, Screen};
use crate::analysis::{ChangeVerdict, Definition, Ending, Finding, Severity};
use crate::plan::arguments::Arguments;
use crate::plan::edit::{Configuration, Edit, Refutation, Target, Trial};
use crate::record::Attribute;
use crate::redact::has_marker;

const CONFIRMED: &str = "the plan no longer has this change";

#[derive(Clone, Debug)]
pub struct Outcome {
    pub definition: Definition,
    /// Each edit that was kept, in one line.
    pub edits: Vec<String>,
    /// If there are none, why.
    pub reasons: Vec<String>,
}

/// One attribute of one finding.
struct Repair {
    /// Its place in the report.
    finding: usize,
    address: String,
    attribute: Attribute,
    /// The edits to try, in order; or why there are none.
    edits: Result<(Target, Vec<Edit>), String>,
    /// What the plans have said against them.
    answers: Vec<String>,
}

#[derive(Default)]
pub struct Repairs {
    all: Vec<Repair>,
    kept: Vec<Trial>,
}

impl Repairs {
    /// Has each fix show the edit that `--fix` would try first. `arguments` are the plan's, if known.
    pub fn propose(
        report: &mut Report,
        configuration: &mut Configuration,
        arguments: Option<&Arguments>,
    ) -> Self {
        let listed = report.plan.iter().flatten();
        let listed: foldhash::HashMap<_, _> =
            listed.map(|it| (&it.definition.address, &it.changes)).collect();
        let mut all = Vec::new();
        for (at, finding) in
            report.findings.iter_mut().enumerate().filter(|(_, it)| is_of_a_plan(it))
        {
            let (start, address) = (all.len(), address_of(finding).to_owned());
            for (rank, suspect) in finding.suspects.iter().enumerate() {
                let Some(attribute) = suspect.planned.clone() else { continue };
                let mut changes = listed.get(&address).into_iter().copied().flatten();
                let verdict = changes
                    .find(|it| it.attribute.path == attribute.path)
                    .and_then(|it| it.verdict);
                let edits = ways(finding, rank, &attribute, verdict).and_then(|edits| {
                    let target = configuration.check(&address, &edits[0], arguments)?;
                    let is_possible =
                        |edit: &Edit| configuration.check(&address, edit, arguments).is_ok();
                    Ok((target, edits.into_iter().filter(is_possible).collect()))
                });
                all.push(Repair {
                    finding: at,
                    address: address.clone(),
                    attribute,
                    edits,
                    answers: Vec::new(),
                });
            }
            show(finding, &all[start..]);
        }
        Self { all, kept: Vec::new() }
    }

    /// Instances of a block that need the same edit share one.
    pub fn trials(&self) -> Vec<Trial> {
        let mut trials = Vec::<Trial>::new();
        for Repair { address, edits, .. } in &self.all {
            let Ok((target, edits)) = edits else { continue };
            match trials.iter_mut().find(|it| it.target == *target && it.edit.is_like(&edits[0])) {
                Some(trial) => trial.addresses.push(address.clone()),
                None => trials.push(Trial {
                    target: target.clone(),
                    edit: edits[0].clone(),
                    addresses: vec![address.clone()],
                    next: edits[1..].to_vec(),
                }),
            }
        }
        trials
    }

    pub fn kept(&self) -> &[Trial] {
        &self.kept
    }

    pub fn keep(&mut self, trials: Vec<Trial>) {
        self.kept.extend(trials);
    }

    /// Gives the next way to try, if there is one.
    pub fn refute(
        &mut self,
        mut trial: Trial,
        refutation: &Refutation,
        configuration: &mut Configuration,
    ) -> Option<Trial> {
        let mut answer = format!("tried `{}`, but {refutation}", trial.edit.summary());
        if matches!(refutation, Refutation::Spreads(_) | Refutation::Clashes) {
            let input = configuration.input_of_instances(&trial.addresses[0]);
            answer += &format!(
                "; give this instance its own value through {}",
                input.as_deref().unwrap_or("its inputs")
            );
        }
        for repair in self.all.iter_mut().filter(|it| it.is_in(&trial)) {
            repair.answers.push(answer.clone());
        }
        let next = (!trial.next.is_empty() && refutation.allows_another_way())
            .then(|| trial.next.remove(0));
        Some(Trial { edit: next?, ..trial })
    }

    /// For the edits that no plan has answered yet.
    pub fn give_up(&mut self, reason: &str) {
        for repair in &mut self.all {
            if repair.edits.is_ok() && repair.answers.is_empty() {
                repair.edits = Err(reason.to_owned());
            }
        }
    }

    pub fn kept_in_words(&self) -> impl Iterator<Item = String> {
        self.kept.iter().map(|it| format!("{}: {}", it.addresses.join(", "), it.edit.summary()))
    }

    /// `first` has the findings that these were proposed for, and `report` is of the plan after the
    /// edits. That gets the findings which are fixed, and the reason for each that is not.
    pub fn account(&self, first: &[Finding], report: &mut Report) {
        let kept = |repair: &Repair| self.kept.iter().find(|it| repair.is_in(it));
        let (mut fixed, mut outcomes) = (Vec::new(), Vec::new());
        for repairs in self.all.chunk_by(|a, b| a.finding == b.finding) {
            let done: Vec<_> = repairs.iter().filter_map(|it| Some((it, kept(it)?))).collect();
            if let Some((repair, trial)) = done.first() {
                let finding = as_fixed(first[repair.finding].clone(), &done);
                let line = trial.target.replacement(&[&trial.edit]).map(|it| it.start.0);
                outcomes.extend(finding.client.clone().map(|definition| Outcome {
                    definition: Definition { line, ..definition },
                    edits: done.iter().map(|(_, it)| it.edit.summary()).collect(),
                    reasons: Vec::new(),
                }));
                fixed.push(finding);
            }
        }
        report.findings.retain(|it| it.active || fixed.iter().all(|fixed| fixed.id != it.id));
        for finding in report.findings.iter_mut().filter(|it| is_of_a_plan(it)) {
            let reasons = self.explain(finding);
            outcomes.extend(finding.client.clone().map(|definition| Outcome {
                definition,
                edits: Vec::new(),
                reasons,
            }));
            // Its other attributes may have been fixed.
            for part in fixed.iter_mut().filter(|it| it.id == finding.id) {
                part.id += "-fixed";
            }
        }
        report.findings.extend(fixed);
        report.repairs = Some(outcomes);
    }

    /// Says in a finding why it is still there, and gives those reasons.
    fn explain(&self, finding: &mut Finding) -> Vec<String> {
        let is_its = |repair: &&Repair| {
            let mut attributes = finding.suspects.iter().flat_map(|it| &it.planned);
            repair.address == address_of(finding)
                && attributes.any(|it| it.path == repair.attribute.path)
        };
        let (mut reasons, mut is_refuted) = (indexmap::IndexSet::new(), false);
        for repair in self.all.iter().filter(is_its) {
            is_refuted |= !repair.answers.is_empty();
            reasons.extend(repair.answers.iter().chain(repair.edits.as_ref().err()).cloned());
        }
        if reasons.is_empty() {
            reasons.insert("no edit to one of its attributes is known to end it".to_owned());
        }
        if let Some(fix) = &mut finding.fix {
            fix.replacement = None;
            if is_refuted {
                (fix.tried, fix.snippet, fix.language) = (Some(false), None, None);
            }
        }
        finding.notes.retain(|note| !reasons.contains(note));
        finding.notes.extend(reasons.iter().map(|it| format!("not fixed: {it}")));
        reasons.into_iter().collect()
    }
}

impl Repair {
    fn is_in(&self, trial: &Trial) -> bool {
        let (ours, its) = (&self.attribute, &trial.edit.attribute);
        trial.addresses.contains(&self.address)
            && ours.path == its.path
            && (ours.before == its.before || trial.addresses.len() > 1)
    }
}

fn is_of_a_plan(finding: &Finding) -> bool {
    finding.is_standing && finding.fails_at(Severity::Warning) && finding.client.is_some()
}

fn address_of(finding: &Finding) -> &str {
    finding.client.as_ref().map_or("", |it| &it.address)
}

/// For the suspect of this rank. There is at least one.
fn ways(
    finding: &Finding,
    rank: usize,
    attribute: &Attribute,
    verdict: Option<ChangeVerdict>,
) -> Result<Vec<Edit>, String> {
    let is_hidden =
        [&attribute.before, &attribute.after].iter().any(|it| has_marker(&it.to_string()));
    let ways = match (verdict, finding.fix.as_ref().and_then(|fix| fix.ways.get(rank))) {
        (Some(ChangeVerdict::Drift), _) => {
            Err("this is drift, and only you can say which value is right")
        }
        (Some(ChangeVerdict::CameBack), _) if attribute.secret || is_hidden => {
            Err("its value is sensitive")
        }
        (Some(ChangeVerdict::CameBack), Some(ways)) => ways.clone(),
        (Some(ChangeVerdict::CameBack), None) => Err("armtap is not sure why it comes back"),
        _ => Err("it has not been seen to come back; `armtap apply` shows whether it does"),
    };
    Ok(ways?
        .into_iter()
        .map(|way| Edit::new(way, attribute.clone(), address_of(finding)))
        .collect())
}

fn show(finding: &mut Finding, repairs: &[Repair]) {
    let obstacles = repairs.iter().filter_map(|it| it.edits.as_ref().err());
    let inputs: indexmap::IndexSet<_> =
        obstacles.filter(|it| it.starts_with("its value comes from")).collect();
    finding.notes.extend(inputs.into_iter().cloned());
    let possible: Vec<_> = repairs.iter().filter_map(|it| it.edits.as_ref().ok()).collect();
    let (Some(fix), Some((target, _))) = (&mut finding.fix, possible.first()) else { return };
    let edits: Vec<_> = possible.iter().map(|(_, edits)| &edits[0]).collect();
    fix.replacement = target.replacement(&edits);
    fix.snippet = target.snippet(&edits);
    fix.language = fix.snippet.as_ref().map(|_| "hcl".to_owned());
}

/// With only the attributes that are done.
fn as_fixed(mut finding: Finding, done: &[(&Repair, &Trial)]) -> Finding {
    finding
        .suspects
        .retain(|it| done.iter().any(|(repair, _)| it.planned.as_ref() == Some(&repair.attribute)));
    (finding.active, finding.ended) = (false, Some(Ending::Resolved));
    finding.notes = done.iter().flat_map(|(repair, _)| repair.answers.clone()).collect();
    if let Some(definition) = &mut finding.client {
        definition.attributes = done.iter().map(|(it, _)| it.attribute.name(false)).collect();
    }
    if let Some(fix) = &mut finding.fix {
        let edits: Vec<_> = done.iter().map(|(_, trial)| &trial.edit).collect();
        let summaries: Vec<_> = edits.iter().map(|it| format!("`{}`", it.summary())).collect();
        fix.advice = format!("With {}, {CONFIRMED}.", summaries.join(" and "));
        fix.snippet = done[0].1.target.snippet(&edits);
        fix.language = fix.snippet.as_ref().map(|_| "hcl".to_owned());
        (fix.tried, fix.replacement) = (Some(true), None);
    }
    finding
}

pub(super) fn list(screen: &mut Screen, outcomes: &[Outcome]) {
    const MARGIN: usize = 11;
    for Outcome { definition, edits, reasons } in outcomes {
        let (style, label) = if edits.is_empty() { (BAD, "not fixed") } else { (GOOD, "fixed") };
        let place = definition.whereabouts().collect::<Vec<_>>().join(" · ");
        screen.say(0, (style, &format!("{label:MARGIN$}")), (BOLD, &place));
        for edit in edits {
            screen.verbatim(MARGIN, GOOD, edit);
        }
        for reason in
            reasons.iter().map(String::as_str).chain(reasons.is_empty().then_some(CONFIRMED))
        {
            screen.line(MARGIN, DIM, reason);
        }
    }
    if outcomes.is_empty() {
        screen.line(0, DIM, "No change has come back, so there is nothing to fix.");
    }
    screen.blank();
}
