//! `run`: runs a command behind the proxy, and says what its writes did.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{anyhow, bail};
use foldhash::HashSet;
use jiff::Timestamp;

use super::access::BRIEF;
use super::args::{Level, RunArgs};
use super::own_proxy::OwnProxy;
use super::read::analyse;
use super::stored::Stored;
use super::{Context, NOT_JUDGED, SUCCESS, child, eprint, tell};
use crate::analysis::{Effect, History, Ignore, Mark, Severity, Totals, Verdict};
use crate::proxy::Proxy;
use crate::record::Filter;
use crate::report::{Report, plural, text};
use crate::service::Front;

/// How many writes of the whole log a summary can list.
const MARKS: usize = 6000;

pub async fn run(context: &Context, args: RunArgs) -> anyhow::Result<u8> {
    let (started, mut proxy) = (Timestamp::now(), OwnProxy::start(context, &args.proxy).await?);
    let (command, _bundle) = proxy.command(context, &args.command)?;
    let code = match child::supervise(command, &mut proxy.signals).await? {
        Ok(code) => code,
        Err(not_started) => return Ok(not_started),
    };
    eprint("\n");
    proxy.wind_down().await;
    proxy.front.recorder.stop().await;
    let (front, stored, ignores) = (proxy.front, proxy.stored, context.config.ignore.clone());
    let summary = move || summarise(&front, &stored, &Run { id: proxy.id, started }, &ignores);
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

struct Run {
    id: String,
    started: Timestamp,
}

/// How much of a run's traffic the log has.
enum Coverage {
    Whole,
    Partial,
}

/// `None` if there was no traffic.
fn summarise(
    front: &Front,
    stored: &Stored,
    run: &Run,
    ignores: &[Ignore],
) -> anyhow::Result<Option<(Report, Coverage)>> {
    let tally = &front.recorder.tally;
    let [exchanges, writes, unrecorded] =
        [&tally.exchanges, &tally.writes, &tally.unrecorded].map(|count| count.load(Relaxed));
    let (marks, verdict) = if writes > 0 {
        judge(stored, run)?
    } else {
        // There is nothing to wait for, however long the analysis of the store would take.
        if let Err(error) = stored.reach(BRIEF) {
            tell(Severity::Warning, &format!("{error:#}. What was recorded waits in the inbox"));
        }
        let totals = Totals { exchanges: exchanges - unrecorded, ..Totals::default() };
        (Vec::new(), Verdict { findings: Vec::new(), totals })
    };
    if exchanges == 0 {
        warn_of_silence(&front.proxy);
        return Ok(None);
    }
    let report = Report::new(verdict, ignores);
    let heading =
        if writes == 0 { "this run made no writes" } else { "what this run's writes did" };
    tell(Severity::Note, heading);
    eprint(&text::writes(&marks));
    let unlisted = report.totals.writes.saturating_sub(marks.len() as u64);
    if unlisted > 0 {
        eprint(&format!(
            "{} outside the scope, or too old to list; `armtap log` has each.\n",
            plural(unlisted, "further write")
        ));
    }
    eprint(&format!("\n{}", text::report(&report)));
    let missing = exchanges.saturating_sub(report.totals.exchanges);
    if missing > 0 {
        let count = plural(exchanges, "exchange");
        tell(Severity::Warning, &format!("the log lacks {missing} of this run's {count}"));
    }
    let is_whole = missing + unrecorded + report.totals.gaps == 0;
    Ok(Some((report, if is_whole { Coverage::Whole } else { Coverage::Partial })))
}

/// What each of the run's writes did, and the findings that they added to.
fn judge(stored: &Stored, run: &Run) -> anyhow::Result<(Vec<Mark>, Verdict)> {
    let (mut totals, mut writes) = (Totals::default(), HashSet::default());
    let history = History { marks: MARKS, ..History::default() };
    let analyzer = analyse(stored.entries(0, &Filter::default()), history, |_, entry| {
        // No rule reasons across a gap, whoever left it.
        if entry.run.as_ref() == Some(&run.id) || entry.gap.is_some() && entry.time >= run.started {
            totals.count(entry);
            writes.extend(entry.is_write().then_some(entry.seq));
        }
    })?;
    let marks = analyzer.marks_where(|mark| writes.contains(&mark.seq));
    let mut verdict = analyzer.verdict(Timestamp::now());
    verdict.keep_with_kin(|finding| finding.evidence.iter().any(|seq| writes.contains(seq)));
    let count = |effects: &[Effect]| marks.iter().filter(|it| effects.contains(&it.effect)).count();
    let unknown = count(&[Effect::Unseen, Effect::Unknown, Effect::NotSent]);
    totals.judged_writes = ((marks.len() - unknown) as u64).saturating_sub(totals.unjudged_writes);
    totals.unseen_writes = (count(&[Effect::Unseen]) as u64).saturating_sub(totals.unjudged_writes);
    totals.analysis_failures = verdict.totals.analysis_failures;
    Ok((marks.iter().map(|mark| Mark::clone(mark)).collect(), Verdict { totals, ..verdict }))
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
