//! What the suites share.

pub mod net;
pub mod plan;
pub mod scenario;

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use serde_json::Value;
use tempfile::TempDir;

use net::{Client, Origin};

pub const ARM: &str = "https://management.azure.com";
pub const GROUP: &str =
    "/subscriptions/22222222-2222-4222-8222-222222222222/resourceGroups/shop-rg";
pub const SURGE: &str = "properties.agentPoolProfiles[name=system].upgradeSettings.maxSurge";
pub const LOOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/max-surge-loop.jsonl");

pub fn cluster(name: &str) -> String {
    format!("{GROUP}/providers/Microsoft.ContainerService/managedClusters/{name}")
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    /// With its line breaks and indents taken out, since messages are wrapped.
    pub err: String,
}

impl Output {
    pub fn of(output: &std::process::Output) -> Self {
        let err = String::from_utf8_lossy(&output.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        Self {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8_lossy(&output.stdout).into(),
            err,
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn expect(&self, code: i32, message: &str) {
        assert!(
            self.code == code && self.err.contains(message),
            "wanted {code} and `{message}`: {self:?}"
        );
    }
}

/// A user's machine: an empty home and working directory.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // Windows needs the last three to find a batch file, run it, and open a socket.
        let kept = ["PATH", "PATHEXT", "ComSpec", "SystemRoot"];
        command
            .env_clear()
            .envs(kept.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .current_dir(self.0.path());
        command
            .env("HOME", self.0.path())
            .env("ARMTAP_DATA_DIR", self.path("data"))
            .env("ARMTAP", env!("CARGO_BIN_EXE_armtap"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_armtap"));
        command.args(arguments);
        command
    }

    pub fn armtap(&self, arguments: &[&str]) -> Output {
        Output::of(&self.command(arguments).output().unwrap())
    }

    pub fn piped(&self, arguments: &[&str], input: impl Into<Vec<u8>>) -> Output {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        Output::of(&child.wait_with_output().unwrap())
    }

    pub fn findings(&self, files: &[&str]) -> Vec<Value> {
        self.armtap(&[&["report", "--format=json"], files].concat()).json()["findings"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn exported(&self) -> Vec<Value> {
        self.armtap(&["export"]).lines()
    }

    /// The options that send ARM, and one other host, to `origin`.
    pub fn to(&self, origin: &Origin) -> Vec<String> {
        self.write("origin.pem", &origin.ca_pem);
        let to = |host| format!("--connect-to={host}:443:{}", origin.address);
        vec!["--upstream-ca=origin.pem".into(), to("management.azure.com"), to("login.example")]
    }

    pub fn serve(&self, origin: &Origin, arguments: &[&str]) -> Server {
        let mut command = self.command(&["serve"]);
        command.args(self.to(origin)).args(arguments);
        Server::start(self, command)
    }

    /// Every file under `name`, with its content.
    pub fn snapshot(&self, name: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let (mut found, mut folders) = (Vec::new(), vec![self.path(name)]);
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match std::fs::read(&path) {
                    Ok(content) => found
                        .push((path.strip_prefix(self.path(name)).unwrap().to_owned(), content)),
                    Err(_) => folders.push(path),
                }
            }
        }
        found.sort();
        found
    }
}

/// A running `armtap serve`.
pub struct Server {
    pub child: Child,
    pub proxy: SocketAddr,
    pub api: SocketAddr,
    pub ca_pem: String,
    pub token: String,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn start(sandbox: &Sandbox, mut command: Command) -> Self {
        command.env("ARMTAP_LISTEN", "127.0.0.1:0").env("ARMTAP_API_LISTEN", "127.0.0.1:0");
        let mut child = command.env("ARMTAP_LOG_FORMAT", "json").spawn().unwrap();
        let (log, lines) =
            (Arc::<Mutex<String>>::default(), BufReader::new(child.stderr.take().unwrap()).lines());
        let written = Arc::clone(&log);
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| *written.lock().unwrap() += &(line + "\n"))
        });
        eventually("the server listens", || {
            assert!(child.try_wait().unwrap().is_none(), "{}", log.lock().unwrap());
            log.lock().unwrap().contains("the page is at")
        });
        let address = |field: &str| {
            let log = log.lock().unwrap();
            log.lines()
                .find_map(|line| {
                    serde_json::from_str::<Value>(line).ok()?[field].as_str()?.parse().ok()
                })
                .unwrap()
        };
        let holder: Value = serde_json::from_str(&sandbox.read("data/proxy.json")).unwrap();
        let (proxy, api, ca_pem) =
            (address("proxy"), address("api"), holder["ca_pem"].as_str().unwrap().to_owned());
        Self { child, proxy, api, ca_pem, token: sandbox.read("data/api-token"), log }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Nobody reads its standard error until this is dropped.
    #[cfg(target_os = "linux")]
    pub fn leave_log_unread(&self) -> impl Sized {
        self.log.lock().unwrap()
    }

    pub fn client(&self) -> Client {
        Client::new(self.proxy, &self.ca_pem)
    }

    pub fn get(&self, path: &str) -> Response<Bytes> {
        let request = Request::get(path)
            .header("host", "localhost")
            .header("authorization", format!("Bearer {}", self.token));
        net::plain(self.api, request)
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(self.get(path).body()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[cfg(unix)]
pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

pub fn gzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}
