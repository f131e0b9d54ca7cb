//! `run`: runs a command behind the proxy, and says what its writes did.

use super::args::RunArgs;
use super::lease::{Joined, warn_of_losses};
use super::{Context, FINDINGS, SUCCESS, child, eprint, tell};
use crate::analysis::{Severity, Totals, Verdict};
use crate::api::RunSummary;
use crate::report::{Report, plural, text};

pub async fn run(context: &Context, args: RunArgs) -> anyhow::Result<u8> {
    let mut joined = Joined::new(context, &args.proxy).await?;
    let code = supervise(context, &args, &mut joined).await;
    joined.leave().await;
    code
}

async fn supervise(context: &Context, args: &RunArgs, joined: &mut Joined) -> anyhow::Result<u8> {
    let (command, _bundle) = joined.command(context, &args.command)?;
    let code = match child::supervise(command, &mut joined.signals).await? {
        Ok(code) => code,
        Err(not_started) => return Ok(not_started),
    };
    let fails = match joined.summary().await {
        Ok(summary) => summarise(context, summary)
            .is_some_and(|report| args.fail_on.is_some_and(|level| level.is_met_by(&report))),
        Err(error) => {
            tell(Severity::Warning, &format!("there is no summary of this run: {error:#}"));
            false
        }
    };
    Ok(if code == SUCCESS && fails { FINDINGS } else { code })
}

fn summarise(context: &Context, mut summary: RunSummary) -> Option<Report> {
    eprint("\n");
    warn_of_losses(&summary);
    if summary.exchanges == 0 {
        if summary.refused_handshakes == 0 {
            let seen = if summary.tunnels > 0 {
                format!(", only {} to other hosts", plural(summary.tunnels, "tunnel"))
            } else {
                String::new()
            };
            let advice = "If the command does call Azure, check that it honours HTTPS_PROXY, and that it does not run remotely or in a container";
            tell(
                Severity::Warning,
                &format!("no ARM traffic came through the proxy{seen}. {advice}"),
            );
        }
        return None;
    }
    let totals = Totals {
        exchanges: summary.exchanges.max(summary.writes),
        writes: summary.writes,
        ..Totals::default()
    };
    for (finding, background) in summary.findings.iter_mut().zip(summary.backgrounds) {
        finding.background = background;
    }
    let report =
        Report::new(Verdict { findings: summary.findings, totals }, &context.config.ignore);
    tell(
        Severity::Note,
        if summary.writes == 0 { "this run made no writes" } else { "what this run's writes did" },
    );
    eprint(&text::writes(&summary.marks));
    let unjudged = summary.writes.saturating_sub(summary.marks.len() as u64);
    if unjudged > 0 {
        eprint(&format!(
            "{} outside the scope, or too old to list; `armtap log` has each.\n",
            plural(unjudged, "further write")
        ));
    }
    eprint(&format!("\n{}", text::report(&report)));
    Some(report)
}
