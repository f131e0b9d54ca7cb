//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use super::args::PlanArgs;
use super::judge::Judge;
use super::terraform::{Purpose, Terraform};
use super::{BAD_INPUT, Context, fix};

pub async fn plan(context: &Context, args: PlanArgs, fixes: bool) -> anyhow::Result<u8> {
    let mut terraform = Terraform::start(context, &args, "plan").await?;
    let judge = Judge::new(context, &terraform);
    let code = match terraform.plan(Purpose::Alone).await {
        Ok(made) if fixes => fix::fix(&mut terraform, judge, made, args.gate).await,
        made => {
            terraform.proxy.wind_down().await;
            judge.conclude(made, args.gate, &mut terraform.proxy.signals).await
        }
    };
    terraform.proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)).await;
    terraform.proxy.merge().await;
    code
}
