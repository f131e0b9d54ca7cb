//! `run`: runs a command behind the proxy, and says what its writes did.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{anyhow, bail};

use super::args::{Level, RunArgs};
use super::own_proxy::{OwnProxy, label_of};
use super::source::{self, Source};
use super::{Context, NOT_JUDGED, SUCCESS, child, eprint, tell};
use crate::analysis::Severity;
use crate::audit::Summary;
use crate::log::{Focus, Log};
use crate::proxy::Proxy;
use crate::record::Run;
use crate::report::run::RunReport;
use crate::report::{Report, plural};
use crate::service::RecordingProxy;

pub async fn run(context: &Context, args: RunArgs) -> anyhow::Result<u8> {
    let label = args.label.unwrap_or_else(|| label_of(&args.command));
    let mut proxy = OwnProxy::start(context, &args.proxy, label).await?;
    let (command, _bundle) = proxy.command(context, &args.command)?;
    let code = match child::supervise(command, &mut proxy.signals).await? {
        Ok(code) => code,
        Err(not_started) => {
            proxy.finish(not_started).await;
            return Ok(not_started);
        }
    };
    eprint("\n");
    proxy.wind_down().await;
    proxy.finish(code).await;
    let context = context.clone();
    let summary = move || summarise(&context, &proxy.recording_proxy, proxy.log, proxy.run);
    let judged = tokio::select! {
        judged = tokio::task::spawn_blocking(summary) => judged.unwrap_or_else(|_| bail!("it failed")),
        () = proxy.signals.next() => Err(anyhow!("it was interrupted")),
    };
    let judged = judged.unwrap_or_else(|error| {
        tell(Severity::Warning, &format!("there is no summary of this run: {error:#}"));
        None
    });
    let gate = args.fail_on.filter(|level| code == SUCCESS && !matches!(level, Level::Never));
    let Some(level) = gate else { return Ok(code) };
    let status = match judged.map(|(report, coverage)| (level.status(&report), coverage)) {
        None | Some((SUCCESS, Coverage::Partial)) => NOT_JUDGED,
        Some((status, _)) => status,
    };
    if status == NOT_JUDGED {
        tell(Severity::Error, "this run could not be judged, so it does not pass --fail-on");
    }
    Ok(status)
}

/// How much of a run's traffic the log has.
enum Coverage {
    Whole,
    Partial,
}

/// `None` if there was no traffic.
fn summarise(
    context: &Context,
    recording_proxy: &RecordingProxy,
    log: Arc<Log>,
    run: Run,
) -> anyhow::Result<Option<(Report, Coverage)>> {
    let counts = &recording_proxy.recorder.counts;
    let [actions, unrecorded] =
        [&counts.actions, &counts.unrecorded].map(|count| count.load(Relaxed));
    source::merge(&log);
    let summary = if run.writes + actions > 0 {
        Summary::new(Source::of(context, log).history(&Focus::Run(run.id.clone()))?, &run)?
    } else {
        Summary::of_reads(run.exchanges - unrecorded)
    };
    if run.exchanges == 0 {
        warn_of_silence(&recording_proxy.proxy);
        return Ok(None);
    }
    let heading =
        if run.writes == 0 { "this run made no writes" } else { "what this run's writes did" };
    tell(Severity::Note, &format!("{heading} (run {})", run.id));
    let told = RunReport::new(run, summary, &context.config.ignore);
    eprint(&told.short_text());
    let shortfall = told.shortfall().inspect(|text| tell(Severity::Warning, text));
    let is_whole = shortfall.is_none() && unrecorded + told.report.totals.gaps == 0;
    Ok(Some((told.report, if is_whole { Coverage::Whole } else { Coverage::Partial })))
}

fn warn_of_silence(proxy: &Proxy) {
    if proxy.refused_handshakes.load(Relaxed) == 0 {
        let seen = match proxy.tunnels.load(Relaxed) {
            0 => String::new(),
            tunnels => format!(", only {} to other hosts", plural(tunnels, "tunnel")),
        };
        let advice = "If the command does call Azure, check that it honours HTTPS_PROXY, and that it does not run remotely or in a container";
        tell(Severity::Warning, &format!("no ARM traffic came through the proxy{seen}. {advice}"));
    }
}
