//! The public Rust API. Everything public here is kept working from release to release.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{Cursor, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::analysis::{self, Analyzer, Severity};
use crate::arm::host::{ARM_HOSTS, ArmHost, LOGIN_HOSTS};
use crate::import::{self, Input, Merged};
use crate::proxy::{Backend, Playback, Proxy};
use crate::record::Entry;
use crate::redact::{Redacted, SecretKey};
use crate::replay::{Outcome, Player};
use crate::report::text;
use crate::tls::{Authority, ClientEnvironment};

/// Why a recording could not be read, or a replay failed. Its text says what to do.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The same as its text, so that a test that unwraps it can be read.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn error(cause: impl fmt::Display) -> Error {
    Error(cause.to_string())
}

/// Every entry of a log that is to be relied on, which it cannot be if it is cut off or empty.
pub(crate) fn whole_log(mut log: Merged, name: &str) -> Result<Vec<Entry>, Error> {
    let entries: Vec<_> = log
        .by_ref()
        .map(|entry| entry.map(Redacted::into_entry))
        .collect::<Result<_, _>>()
        .map_err(error)?;
    match log.warnings().into_iter().find(|warning| warning.cut_off) {
        Some(warning) => Err(error(warning.text)),
        None if !entries.iter().any(Entry::is_exchange) => {
            Err(error(format!("{name}: there is no ARM traffic in it")))
        }
        None => Ok(entries),
    }
}

/// ARM traffic from an armtap export, a HAR file or a Terraform debug log, redacted.
#[derive(Clone, Debug)]
pub struct Recording(Vec<Entry>);

impl Recording {
    /// Reads a file. It fails if the file is damaged, cut off, too new, or has no ARM traffic.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|cause| error(format!("{name}: {cause}")))?;
        Self::read(name, file)
    }

    /// As [`load`](Self::load), from a file's content.
    ///
    /// ```
    /// let error = armtap::Recording::from_bytes("not a recording").unwrap_err();
    /// assert!(error.to_string().contains("line 1"));
    /// ```
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::read("the recording".into(), Cursor::new(bytes.into()))
    }

    fn read(name: String, reader: impl Read + Send + 'static) -> Result<Self, Error> {
        let log = import::read(
            vec![Input { name: name.clone(), reader: Box::new(reader) }],
            &SecretKey::ephemeral(),
        );
        whole_log(log.map_err(error)?, &name).map(Self)
    }

    /// What `armtap report` finds in it, worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut analyzer = Analyzer::default();
        for entry in analysis::in_finishing_order(self.0.iter().cloned()) {
            analyzer.push(&entry);
        }
        analyzer.final_analysis().findings.into_iter().map(Finding).collect()
    }

    /// For tests.
    ///
    /// # Panics
    ///
    /// With the diagnosis, if there is any finding of [`Severity::Error`], even one that has ended.
    ///
    /// ```should_panic
    /// armtap::Recording::load("examples/max-surge-loop.jsonl").unwrap().assert_no_loop();
    /// ```
    #[track_caller]
    pub fn assert_no_loop(&self) {
        let errors =
            self.findings().into_iter().filter(|finding| finding.severity() == Severity::Error);
        let diagnosis: String = errors.map(|finding| finding.to_string()).collect();
        assert!(diagnosis.is_empty(), "the recording has a loop:\n\n{diagnosis}");
    }

    /// Starts a proxy on loopback that answers from this recording, and can reach nothing else.
    ///
    /// A write may differ from the recorded one at the `exempt` paths, such as `tags.created`. The
    /// server has a thread of its own, so it serves blocking and asynchronous clients alike.
    ///
    /// ```
    /// let server = armtap::Recording::load("examples/max-surge-loop.jsonl")?.replay(&[])?;
    /// assert!(server.proxy_url().starts_with("http://127.0.0.1:"));
    /// // Here a client would use `server.proxy_url()` as its proxy, and trust `server.ca_pem()`.
    /// assert!(server.finish().unwrap_err().to_string().contains("never made"));
    /// # Ok::<(), armtap::Error>(())
    /// ```
    pub fn replay(&self, exempt: &[&str]) -> Result<ReplayServer, Error> {
        let exempt =
            exempt.iter().map(|path| path.parse()).collect::<Result<_, _>>().map_err(error)?;
        ReplayServer::start(self.0.clone(), exempt, (Ipv4Addr::LOCALHOST, 0).into())
    }
}

/// One conclusion about a recording. It displays as `armtap report` prints it.
#[derive(Clone, Debug)]
pub struct Finding(analysis::Finding);

impl Finding {
    /// The rule's name, such as `write-loop`.
    pub fn rule(&self) -> &str {
        self.0.rule.as_str()
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// Whether it was still going on when the recording ended.
    pub fn is_active(&self) -> bool {
        self.0.active
    }

    /// The ARM id of the resource.
    pub fn resource(&self) -> &str {
        &self.0.resource
    }

    /// The paths of the suspected fields, best first. There may be none.
    pub fn suspects(&self) -> Vec<&str> {
        self.0.suspects.iter().map(|suspect| suspect.path.as_str()).collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&text::finding(&self.0, &[])).fmt(f)
    }
}

/// A running replay. Dropping it stops it.
pub struct ReplayServer {
    address: SocketAddr,
    playback: Arc<Playback>,
    ca_pem: String,
    dir: TempDir,
    _running: DropGuard,
}

impl ReplayServer {
    pub(crate) fn start(
        entries: Vec<Entry>,
        exempt: Vec<crate::json::Path>,
        listen: SocketAddr,
    ) -> Result<Self, Error> {
        let start = || -> anyhow::Result<Self> {
            let recorded: BTreeSet<ArmHost> =
                entries.iter().filter_map(|entry| entry.url().host.parse().ok()).collect();
            let further: Vec<_> = recorded.iter().map(ArmHost::as_str).chain(LOGIN_HOSTS).collect();
            let authority = Authority::throwaway(&[&ARM_HOSTS[..], &further].concat())?;
            let ca_pem = authority.pem();
            let dir = tempfile::Builder::new().prefix("armtap-replay-").tempdir()?;
            std::fs::write(dir.path().join("ca.pem"), &ca_pem)?;
            let playback = Arc::new(Playback::new(Player::new(entries, exempt)));
            let proxy =
                Proxy::new(authority, &further, Backend::Playback(Arc::clone(&playback)), None);

            let listener = std::net::TcpListener::bind(listen)
                .map_err(|cause| error(format!("cannot listen on {listen}: {cause}")))?;
            let address = listener.local_addr()?;
            let stop = CancellationToken::new();
            proxy.start(listener, stop.clone().cancelled_owned())?;
            Ok(Self { address, playback, ca_pem, dir, _running: stop.drop_guard() })
        };
        start().map_err(error)
    }

    /// The proxy for a client to use, as in `HTTPS_PROXY`.
    pub fn proxy_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The throwaway CA certificate that a client must trust.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    pub(crate) fn ca_file(&self) -> PathBuf {
        self.dir.path().join("ca.pem")
    }

    /// The variables that point a child process at the replay: proxy, trust and dummy credentials.
    pub fn env(&self) -> Vec<(String, String)> {
        let client = ClientEnvironment {
            proxy_url: &self.proxy_url(),
            bundle: &self.ca_file(),
            no_proxy: "",
            arm_hosts: &[],
        }
        .variables();
        // So that az finds none of the user's real sessions.
        let az = (
            "AZURE_CONFIG_DIR".to_owned(),
            self.dir.path().join("az").to_string_lossy().into_owned(),
        );
        client
            .into_iter()
            .chain(self.playback.player().identity().variables())
            .chain([az])
            .collect()
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.playback.player().outcome()
    }

    /// Stops the replay. It fails if a request missed, or a recorded write was never made.
    pub fn finish(self) -> Result<(), Error> {
        self.conclude(false)
    }

    /// As [`finish`](Self::finish), for a client that is meant to make only some of the writes.
    pub fn finish_allowing_unused_writes(self) -> Result<(), Error> {
        self.conclude(true)
    }

    fn conclude(self, allow_unused_writes: bool) -> Result<(), Error> {
        let failures = self.outcome().failures(allow_unused_writes);
        if failures.is_empty() { Ok(()) } else { Err(error(failures.join("\n"))) }
    }
}

impl fmt::Debug for ReplayServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplayServer").field("address", &self.address).finish_non_exhaustive()
    }
}
