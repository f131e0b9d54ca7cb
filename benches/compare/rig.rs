//! The processes under test, and what can be read off them.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::load::{DOCUMENTS, HOST, Route};
use crate::wire::Protocol;

pub const ARMTAP: &str = env!("CARGO_BIN_EXE_armtap");

/// A server, which is stopped when this is dropped.
pub struct Process(Child);

impl Process {
    fn listening(command: &mut Command, address: SocketAddr) -> Self {
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        while TcpStream::connect(address).is_err() {
            assert!(child.try_wait().unwrap().is_none(), "{command:?} ended");
            std::thread::sleep(Duration::from_millis(50));
        }
        Self(child)
    }

    /// User and system time of all threads, in microseconds.
    pub fn cpu(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 1e4).sum()
    }

    pub fn resident_megabytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let kilobytes = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
        });
        kilobytes.unwrap() * 1024.0 / 1e6
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        #[cfg(unix)]
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        );
        #[cfg(windows)]
        let _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// nginx, and a folder for everything that the run writes.
pub struct Rig {
    _nginx: Process,
    origin: SocketAddr,
    /// On both legs.
    protocol: Protocol,
    dir: TempDir,
}

pub struct Armtap {
    pub process: Process,
    pub route: Route,
    pub data: PathBuf,
    api: SocketAddr,
}

impl Rig {
    pub fn start(protocol: Protocol) -> Self {
        // Under `target`, as the temporary directory may be in memory.
        let (dir, origin) =
            (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), free_address());
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate =
            rcgen::CertificateParams::new([HOST.to_owned()]).unwrap().self_signed(&key).unwrap();
        fs::write(dir.path().join("origin.pem"), certificate.pem()).unwrap();
        fs::write(dir.path().join("origin.key"), key.serialize_pem()).unwrap();
        let variables = [
            ("@NAME@", "http_x_name"),
            ("@ID@", "http_x_id"),
            ("@REVISION@", "http_x_revision"),
            ("@ETAG@", "request_id"),
        ];
        let body = variables.iter().fold(DOCUMENTS.1.clone(), |body, (mark, name)| {
            body.replace(mark, &format!("${{{name}}}"))
        });
        // One of nginx's strings holds 4 KB at most.
        let (first, second) = body.split_at(2500 + body[2500..].find(',').unwrap());
        let http2 = if protocol == Protocol::Http2 { "http2" } else { "" };
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{ worker_connections 1024; }}
             http {{ access_log off; keepalive_requests 100000000; default_type application/json;
               server {{ listen {origin} ssl {http2}; ssl_protocols TLSv1.3; ssl_certificate origin.pem; ssl_certificate_key origin.key;
                 set $first '{first}'; set $second '{second}'; add_header x-ms-request-id $request_id; return 200 $first$second; }} }}"
        );
        fs::write(dir.path().join("nginx.conf"), config).unwrap();
        let nginx = Process::listening(
            Command::new("nginx").args(["-c", "nginx.conf", "-p"]).arg(dir.path()),
            origin,
        );
        Self { _nginx: nginx, origin, protocol, dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn direct(&self, clusters: u64) -> Route {
        Route::new(
            self.origin,
            None,
            &fs::read_to_string(self.path("origin.pem")).unwrap(),
            self.protocol,
            clusters,
        )
    }

    pub fn mitmdump(&self, clusters: u64) -> (Process, Route) {
        let (address, mut command) = (free_address(), Command::new("mitmdump"));
        command.current_dir(self.dir.path()).args([
            "-q",
            "-w",
            "flows",
            "--listen-host",
            "127.0.0.1",
            "-p",
            &address.port().to_string(),
        ]);
        let process = Process::listening(
            command.args([
                "--set",
                "confdir=mitm",
                "--set",
                "ssl_verify_upstream_trusted_ca=origin.pem",
            ]),
            address,
        );
        let ca = fs::read_to_string(self.path("mitm/mitmproxy-ca-cert.pem")).unwrap();
        (process, Route::new(address, Some(self.origin.to_string()), &ca, self.protocol, clusters))
    }

    /// The option that sends ARM traffic to nginx. armtap and curl both take it.
    pub fn connect_to(&self) -> String {
        format!("--connect-to={HOST}:443:{}", self.origin)
    }

    pub fn armtap(&self, name: &str, clusters: u64) -> Armtap {
        let (address, api, data, mut command) =
            (free_address(), free_address(), self.path(name), Command::new(ARMTAP));
        command.current_dir(self.dir.path()).args([
            "serve",
            "--max-size=0",
            "--upstream-ca=origin.pem",
            "--data-dir",
            name,
        ]);
        command.args([
            format!("--listen={address}"),
            format!("--api-listen={api}"),
            self.connect_to(),
        ]);
        let process = Process::listening(&mut command, api);
        let route = Route::new(
            address,
            Some(format!("{HOST}:443")),
            &fs::read_to_string(data.join("ca.pem")).unwrap(),
            self.protocol,
            clusters,
        );
        Armtap { process, route, data, api }
    }
}

impl Armtap {
    /// The body of a response from the API, and the milliseconds that it took.
    pub fn get(&self, path: &str) -> (String, f64) {
        let header = format!(
            "Authorization: Bearer {}",
            fs::read_to_string(self.data.join("api-token")).unwrap()
        );
        let mut curl = Command::new("curl");
        let output = curl
            .args([
                "-sSf",
                "-w",
                "\n%{time_total}",
                "-H",
                &header,
                &format!("http://{}{path}", self.api),
            ])
            .output()
            .unwrap();
        assert!(output.status.success(), "{path}");
        let text = String::from_utf8(output.stdout).unwrap();
        let (body, seconds) = text.rsplit_once('\n').unwrap();
        (body.to_owned(), seconds.parse::<f64>().unwrap() * 1000.0)
    }

    /// Waits for the analysis to catch up, and checks that it has seen every write, with no gap.
    pub fn settle(&self) {
        let totals = &serde_json::from_str::<serde_json::Value>(&self.get("/v1/findings").0)
            .unwrap()["totals"];
        let sent = self.route.sent.load(std::sync::atomic::Ordering::Relaxed);
        assert!(
            totals["writes"] == sent && totals["gaps"] == 0 && totals["unanswered_writes"] == 0,
            "sent {sent}: {totals}"
        );
    }
}

pub fn size_of(path: &Path) -> u64 {
    fs::read_dir(path).map_or_else(
        |_| path.metadata().unwrap().len(),
        |entries| entries.map(|entry| size_of(&entry.unwrap().path())).sum(),
    )
}
