//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use super::args::{Gate, PlanArgs};
use super::judge::{Judge, not_judged, unless_interrupted};
use super::terraform::{Made, Purpose, Terraform};
use super::{BAD_INPUT, Context, fix};

pub async fn plan(context: &Context, args: PlanArgs, fixes: bool) -> anyhow::Result<u8> {
    let mut terraform = Terraform::start(context, &args, "plan").await?;
    let judge = Judge::new(context, &terraform);
    let code = match terraform.plan(Purpose::Alone).await {
        Ok(made) if fixes => fix_and_explain(&mut terraform, judge, made, args.gate).await,
        made => {
            terraform.proxy.wind_down().await;
            judge.conclude(made, args.gate, &mut terraform.proxy.signals, |_| {}).await
        }
    };
    terraform.proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)).await;
    code
}

async fn fix_and_explain(
    terraform: &mut Terraform<'_>,
    judge: Judge,
    made: Made,
    gate: Gate,
) -> anyhow::Result<u8> {
    let (mut first, mut judged) = match judge.first(made, &mut terraform.proxy.signals).await {
        Ok((first, Ok(judged))) => (first, judged),
        Ok((_, Err(error))) | Err(error) => return not_judged(&format!("{error:#}")),
    };
    let mut repairs = std::mem::take(&mut judged.repairs);
    if let Some(doubt) = judged.doubt {
        repairs.give_up(&format!("no plan can confirm an edit: {doubt}"));
    }
    let last = fix::try_edits(terraform, &mut first, &mut repairs).await;
    terraform.proxy.wind_down().await;
    let (signals, findings) = (&mut terraform.proxy.signals, judged.report.findings.clone());
    match last.transpose() {
        Some(last) => {
            let amend = move |report: &mut _| repairs.account(&findings, report);
            judge.since(Some(&judged)).conclude(last, gate, signals, amend).await
        }
        None => {
            repairs.account(&findings, &mut judged.report);
            unless_interrupted(signals, move || judge.pass(judged, gate)).await
        }
    }
}
