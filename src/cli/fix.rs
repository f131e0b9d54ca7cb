//! `plan --fix`: makes the proposed edits, plans again, and keeps those that the plan confirms.

use std::collections::VecDeque;

use super::args::Gate;
use super::judge::{Judge, not_judged, unless_interrupted};
use super::terraform::{Interrupted, PlanOutput, Purpose, Terraform};
use super::{eprint, tell};
use crate::analysis::Severity;
use crate::plan::edit::{FileError, Files, Refutation, Trial};
use crate::report::repairs::Repairs;
use crate::report::{outcomes, plural};

/// Each round has kept an edit, and few bring another change to light.
const MOST_ROUNDS: usize = 5;

/// Starts from the plan `made`. Prints the report of the last plan, and gives the exit status.
pub async fn fix(
    terraform: &mut Terraform<'_>,
    mut judge: Judge,
    mut made: PlanOutput,
    gate: Gate,
) -> anyhow::Result<u8> {
    let mut repairs = Repairs::default();
    let mut rounds = 0;
    let outcome = loop {
        let (mut first, mut judged) = match judge.first(made, &mut terraform.proxy.signals).await {
            Ok((first, Ok(judged))) => (first, judged),
            Ok((_, Err(error))) | Err(error) => break not_judged(&format!("{error:#}")),
        };
        repairs = std::mem::take(&mut judged.repairs).after(repairs);
        rounds += 1;
        if let Some(doubt) = judged.doubt {
            repairs.give_up(format!("no plan can confirm an edit: {doubt}"));
        } else if rounds > MOST_ROUNDS {
            repairs
                .give_up("it showed only after the other edits; run the command again".to_owned());
        }
        let next = try_edits(terraform, &mut first, &mut repairs).await;
        repairs.settle(&judged.report.findings);
        match next {
            Ok(Some(next)) => (made, judge) = (next, judge.since(Some(&judged))),
            Ok(None) => {
                terraform.proxy.wind_down().await;
                repairs.account(&mut judged.report);
                let print = move || judge.print(judged, gate);
                return unless_interrupted(&mut terraform.proxy.signals, print).await;
            }
            Err(error) if error.is::<Interrupted>() => break not_judged(&format!("{error:#}")),
            Err(error) => break Err(error),
        }
    };
    // There is no report, and the user must still learn which edits stay.
    eprint(&outcomes::text(&repairs.fixed()));
    terraform.proxy.wind_down().await;
    outcome
}

/// Gives the plan of the configuration as it is afterwards, if that is no longer `first`.
async fn try_edits(
    terraform: &mut Terraform<'_>,
    first: &mut PlanOutput,
    repairs: &mut Repairs,
) -> anyhow::Result<Option<PlanOutput>> {
    let mut attempt = Attempt { terraform, first, repairs, files: Files::default(), last: None };
    let outcome = attempt.run().await;
    let mut is_disturbed = false;
    for error in attempt.files.undo() {
        let doubt = "Look it over, as it may still have an edit that no plan has confirmed";
        tell(Severity::Warning, &format!("{error}. {doubt}"));
        is_disturbed = true;
    }
    match outcome.map_err(anyhow::Error::downcast::<FileError>) {
        Ok(()) => {}
        Err(Ok(error)) => {
            attempt.repairs.give_up(error.to_string());
            is_disturbed = true;
        }
        Err(Err(error)) => return Err(error),
    }
    // The user's own plan file must be of the configuration as it is now.
    let is_saved = attempt.terraform.arguments.value("out").is_some();
    match attempt.last {
        _ if is_disturbed => attempt.terraform.plan(Purpose::Alone).await.map(Some),
        Some(_) if is_saved => attempt.terraform.plan(Purpose::Alone).await.map(Some),
        last => Ok(last),
    }
}

struct Attempt<'a, 'b> {
    terraform: &'a mut Terraform<'b>,
    first: &'a mut PlanOutput,
    repairs: &'a mut Repairs,
    files: Files,
    /// The plan that confirmed the latest edits.
    last: Option<PlanOutput>,
}

impl Attempt<'_, '_> {
    /// All edits go together at first. If the plan refutes them, those at fault are set apart.
    async fn run(&mut self) -> anyhow::Result<()> {
        let mut batches = VecDeque::from([self.repairs.trials()]);
        let mut next_ways = Vec::new();
        while let Some(batch) = batches.pop_front() {
            let refutations =
                if batch.is_empty() { Vec::new() } else { self.refutations(&batch).await? };
            if refutations.iter().all(Option::is_none) {
                self.repairs.keep(batch);
            } else {
                let mut innocent = Vec::new();
                let mut suspected = Vec::new();
                for (trial, refutation) in batch.iter().cloned().zip(refutations) {
                    match refutation {
                        None => innocent.push(trial),
                        Some(it) if it.is_against(&trial, &batch) => {
                            let configuration = &mut self.first.configuration;
                            next_ways.extend(self.repairs.refute(trial, &it, configuration));
                        }
                        Some(_) => suspected.push(trial),
                    }
                }
                let second_half = suspected.split_off(suspected.len() / 2);
                batches.extend([innocent, suspected, second_half]);
            }
            if batches.is_empty() && !next_ways.is_empty() {
                batches.push_back(std::mem::take(&mut next_ways));
            }
        }
        Ok(())
    }

    /// What a plan with these edits says against each. If it says nothing, the files keep them.
    async fn refutations(&mut self, batch: &[Trial]) -> anyhow::Result<Vec<Option<Refutation>>> {
        let blocks = match Trial::blocks(self.repairs.kept(), batch) {
            Ok(blocks) => blocks,
            Err(clashes) => return Ok(clashes),
        };
        self.files.write(blocks)?;
        tell(Severity::Note, &format!("trying {}", plural(batch.len() as u64, "edit")));
        let made = self.terraform.plan(Purpose::Trial).await;
        if self.terraform.is_interrupted().await {
            return Err(Interrupted.into());
        }
        self.files.check()?;
        let refutations = match made {
            Ok(made @ PlanOutput { doubt: None, .. }) => {
                let before = self.last.as_ref().map_or(&self.first.plan, |it| &it.plan);
                let refutations =
                    Refutation::by_plan(batch, before, &made.plan, &mut self.first.configuration);
                if refutations.iter().all(Option::is_none) {
                    self.files.confirm();
                    self.last = Some(made);
                }
                refutations
            }
            Ok(PlanOutput { doubt: Some(doubt), .. }) => Refutation::by_failure(batch, "", doubt),
            Err(error) => {
                Refutation::by_failure(batch, &self.terraform.errors(), &error.to_string())
            }
        };
        self.files.undo().into_iter().next().map_or(Ok(refutations), |error| Err(error.into()))
    }
}
