//! The proxy that `run`, `plan` and `apply` start for their command alone.

use std::ffi::OsString;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use jiff::Timestamp;
use tempfile::{NamedTempFile, TempPath};
use tokio::process::Command;

use super::env::proxy_url;
use super::{Context, child, source, tell};
use crate::analysis::Severity;
use crate::api;
use crate::config::ProxyOptions;
use crate::home::Home;
use crate::log::{self, Log, run_notes};
use crate::record::{RUN_ID_DIGITS, Run};
use crate::redact::SecretKey;
use crate::report::plural;
use crate::service::{RecordingProxy, ServeNote, Settings};
use crate::sys::Signals;
use crate::tls::{self, ClientEnvironment};

/// Tells an armtap that the command starts where to ask for this one's settings.
const ENCLOSING: &str = "ARMTAP_ENCLOSING_RUN";
/// How often a long run looks whether its inbox has something to merge into the log.
const UPKEEP: Duration = Duration::from_secs(2);
const VERBS: [&str; 11] = [
    "apply", "create", "delete", "deploy", "destroy", "import", "plan", "refresh", "up", "update",
    "upgrade",
];

pub struct OwnProxy {
    pub run: Run,
    notes: PathBuf,
    pub recording_proxy: RecordingProxy,
    pub log: Arc<Log>,
    pub signals: Signals,
    address: SocketAddr,
    control: SocketAddr,
    /// Dropping this ends the upkeep.
    upkeep: Option<mpsc::Sender<()>>,
}

impl OwnProxy {
    pub async fn start(
        context: &Context,
        options: &ProxyOptions,
        label: String,
    ) -> anyhow::Result<Self> {
        let home = context.home()?;
        let options = options.clone().or(context.config.proxy.clone());
        home.create()?;
        let id = SecretKey::random_hex()[..RUN_ID_DIGITS].to_owned();
        let label = home.redaction_key().unwrap_or_else(|_| SecretKey::ephemeral()).label(label);
        let notes = home.run_notes();
        let run = Run { id, label, started: Timestamp::now(), ..Run::default() };
        let retention = options.retention();
        let recording_proxy =
            RecordingProxy::start(home, settings(home, options).await?, Some(run.clone()), None)?;
        // Without its note, a run is still known by its entries.
        _ = run_notes::write(&notes, &run);
        let address = recording_proxy.listen().await?;
        let control = api::share_settings(&recording_proxy, &home.api_token()?).await?;
        let log = Log::with_retention(home, retention);

        let (upkeep, stop) = mpsc::channel();
        let inboxes = home.inboxes();
        let merged = Arc::clone(&log);
        std::thread::Builder::new().name("upkeep".into()).spawn(move || {
            let mut pause = UPKEEP;
            while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                // What stands in the way is told at the end, if it still does.
                if log::has_backlog(&inboxes) && merged.merge().is_err() {
                    pause = (pause * 2).min(UPKEEP * 30);
                }
            }
        })?;
        let signals = Signals::catch()?;
        let upkeep = Some(upkeep);
        Ok(Self { run, notes, recording_proxy, log, signals, address, control, upkeep })
    }

    /// A command that goes through the proxy, and the CA bundle that must outlive it.
    pub fn command(
        &self,
        context: &Context,
        words: &[OsString],
    ) -> anyhow::Result<(Command, TempPath)> {
        let home = context.home()?;
        let settings = self.recording_proxy.settings();
        let builder = || tempfile::Builder::new().prefix("armtap-ca-").suffix(".pem").tempfile();
        let mut bundle = builder()
            .or_else(|_| NamedTempFile::new_in(home.dir()))
            .map_err(|error| home.error(error))?;
        bundle.write_all(tls::bundle(&self.recording_proxy.proxy.authority().pem()).as_bytes())?;
        let proxy_url = proxy_url(self.address, settings.credential.as_deref());
        let no_proxy = ClientEnvironment::users_no_proxy();
        let mut command = child::command(words);
        command.env(ENCLOSING, self.control.to_string()).envs(
            ClientEnvironment {
                proxy_url: &proxy_url,
                bundle: bundle.path(),
                no_proxy: &no_proxy,
                arm_hosts: &settings.options.arm_host,
            }
            .variables(),
        );
        // On Windows, some programs cannot read a file that is still open for writing.
        Ok((command, bundle.into_temp_path()))
    }

    /// Stops recording, and notes how the run ended.
    pub async fn finish(&mut self, exit_code: u8) {
        self.recording_proxy.recorder.stop().await;
        let counts = &self.recording_proxy.recorder.counts;
        self.run.exchanges = counts.exchanges.load(Relaxed);
        self.run.writes = counts.writes.load(Relaxed);
        self.run.ended = Some(Timestamp::now());
        self.run.exit_code = Some(exit_code);
        _ = run_notes::write(&self.notes, &self.run);
    }

    /// Merges the inbox, once the run has finished. A signal leaves that to the next command.
    pub async fn merge(&mut self) {
        let log = Arc::clone(&self.log);
        tokio::select! {
            _ = tokio::task::spawn_blocking(move || source::merge(&log)) => {}
            () = self.signals.next() => {}
        }
    }

    /// Waits until the traffic is over and in the inbox, and says what kept any of it out.
    pub async fn wind_down(&mut self) {
        self.upkeep = None;
        self.recording_proxy.drain(self.signals.next()).await;
        self.recording_proxy.recorder.settle().await;
        let refused = self.recording_proxy.proxy.refused_handshakes.load(Relaxed);
        if refused > 0 {
            let advice = "Make it use the bundle named in SSL_CERT_FILE, or add the output of `armtap ca` to its trust store. \
                          On macOS and Windows, Go programs from before Go 1.27 ignore SSL_CERT_FILE; there, `TF_LOG=DEBUG` and `armtap report FILE` need no CA";
            tell(
                Severity::Warning,
                &format!(
                    "a client broke off {}, so it probably does not trust armtap's CA. {advice}",
                    plural(refused, "TLS handshake")
                ),
            );
        }
        let unrecorded = self.recording_proxy.recorder.counts.unrecorded.load(Relaxed);
        if unrecorded > 0 {
            tell(
                Severity::Warning,
                &format!(
                    "{} went through but could not be recorded",
                    plural(unrecorded, "exchange")
                ),
            );
        }
    }
}

/// The program's name and its verb. Any other argument may be a secret.
pub fn label_of(command: &[OsString]) -> String {
    let program = command.first().and_then(|it| Path::new(it).file_name()).unwrap_or_default();
    let verb =
        command.iter().skip(1).filter_map(|word| word.to_str()).find(|word| VERBS.contains(word));
    [&*program.to_string_lossy()].into_iter().chain(verb).collect::<Vec<_>>().join(" ")
}

/// What is not in `options` comes from the `run` that started this process, or from `serve`, if
/// either is on the same data directory.
async fn settings(home: &Home, options: ProxyOptions) -> anyhow::Result<Settings> {
    let enclosing = std::env::var(ENCLOSING).ok().and_then(|address| address.parse().ok());
    let enclosing = enclosing.filter(|address: &SocketAddr| address.ip().is_loopback());
    let server = ServeNote::read(home);
    // Its note has all of its settings, unless one has a password.
    let withheld = server.as_ref().filter(|it| it.options.upstream_proxy.is_none());
    let mut theirs = None;
    for control in enclosing.into_iter().chain(withheld.map(|it| it.control)) {
        if theirs.is_none() {
            theirs = api::settings_of(control, &home.api_token()?).await;
        }
    }
    let noted = server.map(|ServeNote { options, no_proxy, credential, proxy, .. }| Settings {
        options,
        no_proxy,
        credential,
        listeners: vec![proxy],
    });
    Ok(match theirs.or(noted) {
        Some(theirs) => Settings { options: options.or(theirs.options.clone()), ..theirs },
        None => Settings::new(options),
    })
}
