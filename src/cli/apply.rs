//! `apply`: plans, asks for approval, applies that plan, plans again, and explains what is left.

use std::io;

use anyhow::{Context as _, bail, ensure};
use tokio::task::spawn_blocking;

use super::args::{Gate, PlanArgs};
use super::judge::{Judge, unless_interrupted};
use super::terraform::{Interrupted, PlanOutput, Purpose, Terraform};
use super::{BAD_INPUT, Context, eprint, tell};
use crate::analysis::Severity;
use crate::log::Hiding;
use crate::record::Stage;
use crate::report::{Report, planned, text};

const SAVED: &str = "it was saved earlier";

pub async fn apply(context: &Context, args: PlanArgs) -> anyhow::Result<u8> {
    let mut terraform = Terraform::start(context, &args, "apply").await?;
    let code = steps(context, &mut terraform, args.gate).await;
    terraform.proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)).await;
    terraform.proxy.merge().await;
    code
}

async fn steps(context: &Context, terraform: &mut Terraform<'_>, gate: Gate) -> anyhow::Result<u8> {
    let judge = Judge::of_apply(context, terraform);
    let mut first = first_plan(terraform).await.context("nothing was applied")?;
    first.plan.stage = Some(Stage::BeforeApply);
    let judged = judge.first(first, &mut terraform.proxy.signals).await;
    let (first, judged) = judged.context("nothing was applied")?;
    // A log that cannot be read must not keep a change from being made.
    let warn = |error: &_| tell(Severity::Warning, &format!("the plan was not judged: {error:#}"));
    let judged = judged.inspect_err(warn).ok();
    let report = judged.as_ref().map(|it| &it.report);
    approval(terraform, &first, report).await.context("nothing was applied")?;

    if let Err(failure) = terraform.apply(&first).await {
        terraform.proxy.wind_down().await;
        let refusals = move || judge.tell_of_refusals(first.sensitive, gate);
        // The signal that stopped Terraform is no reason to keep quiet about what it had done.
        tokio::select! {
            _ = spawn_blocking(refusals) => {}
            () = terraform.proxy.signals.next() => {}
        }
        return Err(failure);
    }
    match judged {
        // This plan has just shown what a second one would.
        Some(judged) if !first.application.has_changes && judged.doubt.is_none() => {
            terraform.proxy.wind_down().await;
            unless_interrupted(&mut terraform.proxy.signals, move || judge.print(judged, gate))
                .await
        }
        judged => {
            let second = second_plan(terraform, &first).await;
            let second = second.context("the apply succeeded, but whether it lasts is not known");
            terraform.proxy.wind_down().await;
            judge.since(judged.as_ref()).conclude(second, gate, &mut terraform.proxy.signals).await
        }
    }
}

async fn first_plan(terraform: &mut Terraform<'_>) -> anyhow::Result<PlanOutput> {
    let arguments = &terraform.arguments;
    ensure!(arguments.value("out").is_none(), "`apply` takes no -out; `armtap plan` does");
    match &arguments.operands[..] {
        [] => terraform.plan(Purpose::BeforeApply).await,
        [saved] => {
            // A wrapper may read from Azure before it shows anything.
            let saved = saved.clone();
            terraform.proxy.recording_proxy.recorder.set_hiding(Hiding::Bodies);
            Ok(PlanOutput { doubt: Some(SAVED), ..terraform.show(saved, None).await? })
        }
        [_, other, ..] => {
            bail!("`apply` takes one saved plan, and {} would be another", other.display())
        }
    }
}

/// Lists the plan, and asks if Terraform would.
async fn approval(
    terraform: &mut Terraform<'_>,
    first: &PlanOutput,
    report: Option<&Report>,
) -> anyhow::Result<()> {
    let arguments = &terraform.arguments;
    let must_ask = first.application.has_changes
        && arguments.operands.is_empty()
        && arguments.switch("auto-approve") != Some(true);
    let unjudged = planned::changes(&first.plan.resources, &[]);
    let changes = report.and_then(|it| it.plan.as_ref()).unwrap_or(&unjudged);
    eprint(&text::before_apply(changes, &first.application.outputs, report.filter(|_| must_ask)));
    if !must_ask {
        return Ok(());
    }
    ensure!(
        arguments.has_input(),
        "input is off, so nobody can approve the plan. Give -auto-approve after --, or a saved plan"
    );
    eprint("Do you want to apply this plan? Only 'yes' is taken as approval.\n\n  Enter a value: ");
    let answer = tokio::select! {
        biased;
        () = terraform.proxy.signals.first() => None,
        line = spawn_blocking(|| io::stdin().lines().next()) => Some(line?.transpose()?),
    };
    eprint("\n");
    match answer.ok_or(Interrupted)? {
        Some(line) if line.trim() == "yes" => Ok(()),
        Some(_) => bail!("the plan was not approved"),
        None => bail!(
            "the input ended before any answer. To apply without asking, give -auto-approve after --"
        ),
    }
}

async fn second_plan(
    terraform: &mut Terraform<'_>,
    first: &PlanOutput,
) -> anyhow::Result<PlanOutput> {
    let applied = &first.application;
    let mut second = terraform.plan(Purpose::AfterApply(applied)).await?;
    // Nothing says with which targets a plan was saved.
    if !terraform.arguments.operands.is_empty() && !applied.is_complete {
        let all = second.plan.resources.len();
        second.plan.resources.retain(|resource| applied.has(&resource.address));
        second.plan.partial |= second.plan.resources.len() < all;
    }
    Ok(second)
}
