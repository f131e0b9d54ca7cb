//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use super::args::PlanArgs;
use super::judge::Judge;
use super::terraform::{Purpose, Terraform};
use super::{BAD_INPUT, Context};

pub async fn plan(context: &Context, args: PlanArgs) -> anyhow::Result<u8> {
    let mut terraform = Terraform::start(context, &args, "plan").await?;
    let made = terraform.plan(Purpose::Alone).await;
    terraform.proxy.wind_down().await;
    let judge = Judge::new(context, &terraform);
    let code = judge.conclude(made, args.gate, &mut terraform.proxy.signals).await;
    terraform.proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)).await;
    code
}
