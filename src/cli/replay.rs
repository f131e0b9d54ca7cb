//! `replay`: answers a command, or any client, from a recording.

use anyhow::ensure;

use super::args::{Level, ReplayArgs};
use super::source::read_files;
use super::{Context, FINDINGS, NOT_JUDGED, SUCCESS, child, eprint, print, tell};
use crate::analysis::{Analysis, Severity};
use crate::library::{ReplayServer, whole_log};
use crate::redact::SecretKey;
use crate::replay::REAL_CREDENTIALS;
use crate::report::{Report, plural, text};
use crate::shell::Shell;
use crate::sys::Signals;

pub fn replay(context: &Context, args: ReplayArgs) -> anyhow::Result<u8> {
    ensure!(
        args.listen.ip().is_loopback(),
        "a replay has no credential, so --listen must be a loopback address"
    );
    let entries = whole_log(
        read_files(std::slice::from_ref(&args.file), &SecretKey::ephemeral())?,
        &args.file.display().to_string(),
    )?;
    let server = ReplayServer::start(entries, args.exempt, args.listen)?;
    let status = context.runtime.block_on(async {
        let mut signals = Signals::catch()?;
        if args.command.is_empty() {
            print(&Shell::NATIVE.assignments(&server.env())?)?;
            tell(
                Severity::Note,
                &format!(
                    "replaying at {}; give a client the variables above, and stop this with Ctrl-C",
                    server.proxy_url()
                ),
            );
            signals.next().await;
            return anyhow::Ok(Ok(SUCCESS));
        }
        let mut command = child::command(&args.command);
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| {
            REAL_CREDENTIALS.iter().any(|real| name.to_string_lossy().starts_with(real))
        }) {
            command.env_remove(name);
        }
        command.envs(server.env());
        Ok(child::supervise(command, &mut signals).await?)
    })?;
    let code = match status {
        Ok(code) => code,
        Err(not_started) => return Ok(not_started),
    };

    let outcome = server.outcome();
    eprint("\n");
    if !outcome.refused_hosts.is_empty() {
        tell(
            Severity::Note,
            &format!(
                "a replay is offline, so these hosts were refused: {}",
                outcome.refused_hosts.join(", ")
            ),
        );
    }
    let failures = outcome.failures(args.allow_unused_writes);
    for failure in &failures {
        tell(Severity::Error, failure);
    }
    tell(
        Severity::Note,
        &format!(
            "replayed {}, and missed {}",
            plural(outcome.totals.exchanges, "request"),
            outcome.misses.len()
        ),
    );
    let mut report = Report::new(
        Analysis { findings: outcome.findings, totals: outcome.totals },
        &context.config.ignore,
    );
    for finding in &mut report.findings {
        finding.withhold_text();
    }
    eprint(&text::report(&report));
    Ok(match args.fail_on {
        _ if code != SUCCESS => code,
        _ if !failures.is_empty() => FINDINGS,
        None | Some(Level::Never) => SUCCESS,
        Some(_) if report.totals.exchanges == 0 => NOT_JUDGED,
        Some(level) => level.status(&report),
    })
}
