//! The edits that a report's findings call for, and what `plan --fix` has made of them.

use super::Report;
use super::outcomes::{CONFIRMED, Outcome};
use crate::analysis::{ChangeVerdict, Definition, Ending, Finding, Severity, is_same_value};
use crate::plan::arguments::Arguments;
use crate::plan::edit::{Configuration, Edit, Obstacle, Refutation, Target, Trial, Way};
use crate::record::Attribute;
use crate::redact::has_marker;

const DRIFT: &str = "this is drift, and only you can say which value is right";

/// One attribute of one finding.
struct Repair {
    /// Its place in the report.
    finding: usize,
    address: String,
    attribute: Attribute,
    /// The edits to try, in order; or why there are none.
    edits: Result<(Target, Vec<Edit>), Obstacle>,
    /// What the plans have said against them.
    answers: Vec<String>,
}

#[derive(Default)]
pub struct Repairs {
    all: Vec<Repair>,
    kept: Vec<Trial>,
    /// From the plans before this one.
    fixed: Vec<(Finding, Outcome)>,
    /// Why no more edits are tried.
    stopped: Option<Obstacle>,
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
            let start = all.len();
            let address = finding.address().to_owned();
            for (rank, suspect) in finding.suspects.iter().enumerate() {
                let Some(attribute) = suspect.planned.clone() else { continue };
                let mut changes = listed.get(&address).into_iter().copied().flatten();
                let verdict = changes
                    .find(|it| it.attribute.path == attribute.path)
                    .and_then(|it| it.verdict);
                let edits = ways(finding, rank, &attribute, verdict).and_then(|mut edits| {
                    let target = configuration.check(&address, &mut edits[0], arguments)?;
                    let mut others = edits.split_off(1);
                    others.retain_mut(|it| configuration.check(&address, it, arguments).is_ok());
                    edits.extend(others);
                    Ok((target, edits))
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
        Self { all, ..Self::default() }
    }

    /// An edit can bring a further change to light, as when it ends a replacement. What the `earlier`
    /// plan's edits have answered is not tried again.
    pub fn after(mut self, earlier: Self) -> Self {
        for repair in &mut self.all {
            let is_same = |it: &&Repair| {
                it.address == repair.address && it.attribute.path == repair.attribute.path
            };
            repair.answers =
                earlier.all.iter().find(is_same).map(|it| it.answers.clone()).unwrap_or_default();
        }
        Self { fixed: earlier.fixed, stopped: earlier.stopped, ..self }
    }

    /// Instances of a block that need the same edit share one.
    pub fn trials(&self) -> Vec<Trial> {
        let mut trials = Vec::<Trial>::new();
        for Repair { address, edits, .. } in
            self.all.iter().filter(|it| it.answers.is_empty() && self.stopped.is_none())
        {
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
        let mut answer =
            format!("the edit ({}) was taken back, as {refutation}", trial.edit.summary());
        if matches!(refutation, Refutation::Spreads(_) | Refutation::Clashes) {
            answer += "; give this instance its own value";
            answer.extend(
                configuration
                    .input_of_instances(&trial.addresses[0])
                    .map(|it| format!(" through {it}")),
            );
        }
        for repair in self.all.iter_mut().filter(|it| it.is_in(&trial)) {
            repair.answers.push(answer.clone());
        }
        let next = (!trial.next.is_empty() && refutation.allows_another_way())
            .then(|| trial.next.remove(0));
        Some(Trial { edit: next?, ..trial })
    }

    pub fn give_up(&mut self, reason: String) {
        self.stopped = Some(Obstacle::Other(reason));
    }

    /// Takes note of which `findings`, those that these were proposed for, the kept edits have fixed.
    pub fn settle(&mut self, findings: &[Finding]) {
        for repairs in self.all.chunk_by(|a, b| a.finding == b.finding) {
            let kept =
                |repair| Some((repair, self.kept.iter().find(|it| Repair::is_in(repair, it))?));
            let done: Vec<_> = repairs.iter().filter_map(kept).collect();
            let Some((repair, trial)) = done.first() else { continue };
            let finding = as_fixed(findings[repair.finding].clone(), &done);
            let Some(definition) = finding.client.clone() else { continue };
            let line = trial.target.replacement(&[&trial.edit]).map(|it| it.start.0);
            let edits = done.iter().map(|(_, it)| it.edit.summary()).collect();
            self.fixed.push((
                finding,
                Outcome {
                    definition: Definition { line, ..definition },
                    edits,
                    reasons: Vec::new(),
                },
            ));
        }
    }

    pub fn fixed(&self) -> Vec<Outcome> {
        self.fixed.iter().map(|(_, outcome)| outcome.clone()).collect()
    }

    /// Gives the report that these were proposed for the findings that are fixed, and the reason for each
    /// that is not.
    pub fn account(self, report: &mut Report) {
        let mut outcomes = self.fixed();
        for (at, finding) in
            report.findings.iter_mut().enumerate().filter(|(_, it)| is_of_a_plan(it))
        {
            let reasons = self.explain(finding, self.all.iter().filter(|it| it.finding == at));
            outcomes.extend(finding.client.clone().map(|definition| Outcome {
                definition,
                edits: Vec::new(),
                reasons,
            }));
        }
        for (mut finding, _) in self.fixed {
            report.findings.retain(|it| it.active || it.is_fixed() || it.id != finding.id);
            // Only some of its attributes may be fixed.
            while report.findings.iter().any(|it| it.id == finding.id) {
                finding.id += "-fixed";
            }
            report.findings.push(finding);
        }
        report.outcomes = outcomes;
    }

    /// Says in a finding why it is still there, and gives those reasons.
    fn explain<'a>(
        &self,
        finding: &mut Finding,
        repairs: impl Iterator<Item = &'a Repair>,
    ) -> Vec<String> {
        let mut reasons = indexmap::IndexSet::new();
        let mut is_refuted = false;
        for Repair { edits, answers, .. } in repairs {
            is_refuted |= !answers.is_empty();
            reasons.extend(answers.iter().cloned());
            let obstacle = edits.as_ref().err().or(self.stopped.as_ref());
            reasons.extend(obstacle.filter(|_| answers.is_empty()).map(Obstacle::to_string));
        }
        if reasons.is_empty() {
            reasons.insert("it is not about a value that armtap could edit".to_owned());
        }
        if let Some(fix) = &mut finding.fix {
            fix.replacement = None;
            if is_refuted {
                fix.tried = Some(false);
                fix.snippet = None;
                fix.language = None;
            }
        }
        finding.notes.retain(|note| !reasons.contains(note));
        finding.notes.extend(reasons.iter().map(|it| format!("not fixed: {it}")));
        reasons.into_iter().collect()
    }
}

impl Repair {
    fn is_in(&self, trial: &Trial) -> bool {
        let ours = &self.attribute;
        let its = &trial.edit.attribute;
        trial.addresses.contains(&self.address)
            && ours.path == its.path
            && (ours.before == its.before || trial.addresses.len() > 1)
    }
}

fn is_of_a_plan(finding: &Finding) -> bool {
    finding.is_about_configuration
        && finding.fails_at(Severity::Warning)
        && finding.client.is_some()
}

/// For the suspect of this rank. There is at least one.
fn ways(
    finding: &Finding,
    rank: usize,
    attribute: &Attribute,
    verdict: Option<ChangeVerdict>,
) -> Result<Vec<Edit>, Obstacle> {
    let is_hidden =
        [&attribute.before, &attribute.after].iter().any(|it| has_marker(&it.to_string()));
    let ways = match (verdict, finding.fix.as_ref().and_then(|fix| fix.ways.get(rank))) {
        (Some(ChangeVerdict::Drift), _) => Err(DRIFT),
        (Some(ChangeVerdict::CameBack), _) if attribute.secret || is_hidden => {
            Err("its value is sensitive")
        }
        // It came back once, but what Azure holds now is somebody's own choice.
        (_, Some(Ok(ways))) if attribute.has_moved && ways[0] != Way::Ignore => Err(DRIFT),
        (Some(ChangeVerdict::CameBack), Some(ways)) => ways.clone(),
        (Some(ChangeVerdict::CameBack), None) => Err("armtap is not sure why it comes back"),
        (Some(ChangeVerdict::Refused), _) => {
            Err("Azure has refused it, and its message says what to change")
        }
        _ => Err("it has not been seen to come back; `armtap apply` shows whether it does"),
    };
    let ways = ways.map_err(|reason| Obstacle::Other(reason.to_owned()))?;
    Ok(ways
        .into_iter()
        .map(|way| Edit::new(way, attribute.clone(), finding.address(), is_same_value))
        .collect())
}

fn show(finding: &mut Finding, repairs: &[Repair]) {
    let obstacles = repairs.iter().filter_map(|it| it.edits.as_ref().err());
    let inputs =
        obstacles.filter(|it| matches!(it, Obstacle::Input(_) | Obstacle::DynamicInput(_)));
    finding.notes.extend(inputs.map(Obstacle::to_string).collect::<indexmap::IndexSet<_>>());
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
    finding.active = false;
    finding.ended = Some(Ending::Resolved);
    finding.notes = done.iter().flat_map(|(repair, _)| repair.answers.clone()).collect();
    if let Some(definition) = &mut finding.client {
        definition.attributes = done.iter().map(|(it, _)| it.attribute.name(false)).collect();
    }
    if let Some(fix) = &mut finding.fix {
        let edits: Vec<_> = done.iter().map(|(_, trial)| &trial.edit).collect();
        let summaries: Vec<_> = edits.iter().map(|it| it.summary()).collect();
        fix.advice =
            format!("armtap has made this edit, and {CONFIRMED}: {}", summaries.join("; "));
        fix.snippet = done[0].1.target.snippet(&edits);
        fix.language = fix.snippet.as_ref().map(|_| "hcl".to_owned());
        fix.tried = Some(true);
        fix.replacement = None;
    }
    finding
}
