//! `run`, `env` and stopping: the child's variables, its status, gates, and sharing a data directory.

use std::process::Child;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::net::*;
use crate::support::*;

/// Starts `armtap run` on a child that waits, and gives a client that does what the child would.
pub fn start(sandbox: &Sandbox, name: &str, options: &[String]) -> (Child, Client) {
    let script = format!(
        r#"cp "$SSL_CERT_FILE" {name}.pem; echo "${{HTTPS_PROXY#http://}}" >{name}.tmp; mv {name}.tmp {name}.proxy; read -r line; exit 0"#
    );
    let child = sandbox
        .command(&["run"])
        .args(options)
        .args(["--", "sh", "-c", &script])
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the command has started", || sandbox.path(&format!("{name}.proxy")).exists());
    (
        child,
        Client::new(
            sandbox.read(&format!("{name}.proxy")).trim().parse().unwrap(),
            &sandbox.read(&format!("{name}.pem")),
        ),
    )
}

pub fn finish(child: Child) -> Output {
    Output::of(&child.wait_with_output().unwrap())
}

#[test]
fn a_run_says_what_its_writes_did_and_fails_only_if_it_added_to_a_finding() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let options = [sandbox.to(&origin), vec!["--fail-on=error".into()]].concat();
    let (child, client) = start(&sandbox, "first", &options);
    client.apply_four_times(&cluster("a"));
    let output = finish(child);
    output.expect(1, "#11 PUT shop-rg/a changed nothing");
    assert!(output.err.contains(SURGE) && output.out.is_empty());

    let (child, client) = start(&sandbox, "second", &options);
    for n in 0..2 {
        client.put(&cluster("b"), &json!({"tags": {"n": n}}));
    }
    finish(child).expect(0, "#14 PUT shop-rg/b changed it tags.n: 0 → 1");
}

#[test]
fn the_child_gets_the_variables_the_terminal_and_the_last_word() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.write("mine.pem", &origin.ca_pem);
    let script = r#"echo "$NO_PROXY"; cat "$REQUESTS_CA_BUNDLE"; test "$NODE_EXTRA_CA_CERTS$https_proxy" = "$CURL_CA_BUNDLE$HTTPS_PROXY" && exit 7"#;
    let output = Output::of(
        &sandbox
            .command(&["run", "--", "sh", "-c", script])
            .env("NO_PROXY", "corp.example")
            .env("SSL_CERT_FILE", "mine.pem")
            .output()
            .unwrap(),
    );
    output.expect(7, "no ARM traffic came through the proxy");
    assert!(output.out.starts_with("corp.example,localhost,127.0.0.1,::1,127.0.0.0/8\n-----"));
    assert!(
        output.out.contains(&origin.ca_pem) && output.out.ends_with(&sandbox.armtap(&["ca"]).out)
    );

    assert_eq!(sandbox.piped(&["run", "--", "cat"], "typed").out, "typed");
    assert_eq!(sandbox.armtap(&["run", "--", "sh", "-c", "kill -9 $$"]).code, 137);
    sandbox.armtap(&["run", "--", "no-such-program"]).expect(127, "cannot run no-such-program");
    sandbox
        .armtap(&["run", "--data-dir=mine.pem/x", "--", "true"])
        .expect(2, "Choose another with --data-dir");
    for secret in ["ca-key.pem", "api-token", "redaction-key"] {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(
                &sandbox.path("data").join(secret).metadata().unwrap()
            ) & 0o777,
            0o600
        );
    }
}

#[test]
fn a_client_that_refuses_the_ca_is_told_what_to_do() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (child, client) = start(&sandbox, "run", &sandbox.to(&origin));
    let distrustful = Client::new(client.proxy, &origin.ca_pem);
    assert!(distrustful.try_send(client.request("GET", "/").body(whole("")).unwrap()).is_err());
    client.get("/");
    finish(child).expect(0, "does not trust armtap's CA");
}

#[test]
#[cfg(target_os = "linux")]
fn a_gate_that_could_not_judge_does_not_pass() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["run", "--fail-on=error", "--", "true"]).expect(3, "could not be judged");
    sandbox.armtap(&["run", "--fail-on=error", "--", "false"]).expect(1, "no ARM traffic");
    sandbox.armtap(&["run", "--fail-on=never", "--", "true"]).expect(0, "no ARM traffic");

    for (gate, code) in [("--fail-on=error", 3), ("--fail-on=never", 0)] {
        let options = [sandbox.to(&origin), vec![gate.into()]].concat();
        let (child, client) = start(&sandbox, &gate[2..], &options);
        client.put(&cluster("a"), &json!({}));
        let full = Rlimit { current: Some(100), maximum: None };
        prlimit(Some(Pid::from_child(&child)), Resource::Fsize, full).unwrap();
        client.apply_four_times(&cluster("b"));
        finish(child).expect(code, "could not be recorded");
    }
    assert!(sandbox.armtap(&["log"]).out.contains("gap: the disk failed"));
}

#[test]
fn a_newer_log_is_refused_and_left_as_it_is_while_traffic_flows() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["import", LOOP]).expect(0, "imported");
    let state = sandbox.read("data/log/state.json");
    sandbox.write("data/log/state.json", r#"{"version": 99}"#);
    let stored = sandbox.snapshot("data/log");
    for arguments in [&["report"][..], &["show", "1"], &["import", LOOP]] {
        sandbox.armtap(arguments).expect(2, "needs a newer armtap");
    }
    let options = [sandbox.to(&origin), vec!["--fail-on=error".into()]].concat();
    let (child, client) = start(&sandbox, "run", &options);
    assert_eq!(client.put(&cluster("a"), &json!({})).status(), 200);
    finish(child).expect(3, "needs a newer armtap");
    let server = sandbox.serve(&origin, &[]);
    assert_eq!(server.client().put(&cluster("b"), &json!({})).status(), 200);
    eventually("it says why", || server.log().contains("needs a newer armtap"));
    assert_eq!(server.json("/healthz")["recording"], false);
    drop(server);
    assert!(sandbox.snapshot("data/log") == stored);

    sandbox.write("data/log/state.json", state);
    assert_eq!(sandbox.exported().len(), 31, "what was recorded meanwhile has waited");
}

#[test]
fn a_run_depends_on_no_other_and_each_has_its_own_summary() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (mut first, theirs) = start(&sandbox, "first", &sandbox.to(&origin));
    let options = [sandbox.to(&origin), vec!["--scope=all".into()]].concat();
    let (second, ours) = start(&sandbox, "second", &options);
    for (client, name) in [(&ours, "a"), (&theirs, "b"), (&ours, "c"), (&theirs, "d")] {
        client.put(&cluster(name), &json!({}));
    }
    sandbox.armtap(&["import", LOOP]).expect(0, "imported");
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(ours.put(&cluster("e"), &json!({})).status(), 200);
    let summary = finish(second);
    summary.expect(0, "#3 PUT shop-rg/c");
    assert!(summary.err.contains("#34 PUT shop-rg/e") && !summary.err.contains("shop-rg/b"));
    assert!(sandbox.exported()[3]["url"].as_str().unwrap().ends_with("/d"));
    assert!(sandbox.snapshot("data/inbox").is_empty());
}

#[test]
fn a_run_is_judged_though_the_server_beside_it_is_suspended_or_killed() {
    for (before, during) in [(Signal::STOP, Signal::STOP), (Signal::CONT, Signal::KILL)] {
        let (sandbox, origin) = (Sandbox::new(), Origin::aks());
        let server = sandbox.serve(&origin, &[]);
        server.client().put(&cluster("theirs"), &json!({}));
        assert_eq!(sandbox.exported().len(), 1);
        signal(&server.child, before);
        let (child, client) = start(&sandbox, "run", &["--fail-on=error".into()]);
        signal(&server.child, during);
        client.apply_four_times(&cluster("a"));
        finish(child).expect(1, "#12 PUT shop-rg/a changed nothing");
    }
}

#[test]
fn no_command_waits_for_a_server_that_is_suspended_at_any_point_or_stopping() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &["--max-size=4MiB"]);
    let client = server.client();
    let ask = |least: usize| {
        let started = std::time::Instant::now();
        let log = sandbox.armtap(&["log", "--format=json"]);
        assert!(log.err.is_empty() && log.lines().len() >= least, "{}", log.err);
        assert!(log.lines().iter().zip(1..).all(|(entry, seq)| entry["seq"] == seq));
        sandbox.armtap(&["blame", "a"]).expect(0, "");
        sandbox.armtap(&["run", "--", "true"]).expect(0, "no ARM traffic");
        assert!(started.elapsed() < Duration::from_secs(10));
    };
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let body = |n| json!({"tags": {"n": n, "filler": "x".repeat(3000)}});
            (0..2000).find(|n| client.try_put(&cluster("a"), &body(*n)).is_err())
        });
        for round in 1..=5 {
            eventually("the load is on", || origin.count() >= round * 60);
            signal(&server.child, Signal::STOP);
            ask(origin.count());
            signal(&server.child, Signal::CONT);
        }
        signal(&server.child, Signal::TERM);
        (0..3).for_each(|_| ask(origin.count()));
    });
}

#[test]
fn an_import_goes_on_beside_a_server_and_is_read_whole_meanwhile() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let server = sandbox.serve(&origin, &["--max-size=16MiB"]);
    let line = |seq| {
        let (url, body) = (format!("{ARM}{}", cluster(&format!("c{seq}"))), "x ".repeat(2000));
        json!({"v": 1, "seq": seq, "time": "2026-01-01T00:00:00Z", "method": "GET", "url": url, "status": 200, "response": {"body": body}})
    };
    sandbox
        .write("long.jsonl", (1..=8000).map(|seq| format!("{}\n", line(seq))).collect::<String>());
    let mut import = sandbox.command(&["import", "long.jsonl"]).spawn().unwrap();
    while import.try_wait().unwrap().is_none() {
        let log = sandbox.armtap(&["log", "--format=json"]);
        let is_in_place =
            |(entry, seq): (&serde_json::Value, u64)| entry["url"] == line(seq)["url"];
        assert!(!log.err.contains("damaged") && log.lines().iter().zip(1..).all(is_in_place));
    }
    finish(import).expect(0, "imported 8000");
    assert_eq!(server.json("/v1/findings")["totals"]["exchanges"], 8000);
}

#[test]
fn a_reader_whose_output_is_not_read_holds_nobody_up() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let line = |seq| {
        let url = format!("{ARM}{}", cluster(&format!("c{seq}")));
        json!({"v": 1, "seq": seq, "time": "2026-01-01T00:00:00Z", "method": "GET", "url": url, "status": 200})
    };
    let lines: String = (1..=5000).map(|seq| format!("{}\n", line(seq))).collect();
    sandbox.piped(&["import", "-"], lines).expect(0, "imported");
    let mut pager = sandbox.command(&["export"]).spawn().unwrap();
    std::io::Read::read_exact(pager.stdout.as_mut().unwrap(), &mut [0]).unwrap();

    let (child, client) = start(&sandbox, "run", &sandbox.to(&origin));
    client.put(&cluster("a"), &json!({}));
    let summary = finish(child);
    assert!(summary.err.contains("#5001 PUT") && !summary.err.contains("warning"), "{summary:?}");
    drop(sandbox.serve(&origin, &[]));
    assert_eq!(finish(pager).out.lines().count(), 5000);
}

#[test]
fn a_run_inside_another_takes_its_settings_and_records_each_exchange_once() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let inner = ["--", env!("CARGO_BIN_EXE_armtap"), "run"].map(String::from);
    let (child, client) = start(&sandbox, "run", &[sandbox.to(&origin), inner.into()].concat());
    assert_eq!(client.put(&cluster("a"), &json!({})).status(), 200);
    finish(child).expect(0, "#1 PUT shop-rg/a");
    assert_eq!(sandbox.exported().len(), 1);
}

#[test]
fn the_shortest_run_applies_retention() {
    let sandbox = Sandbox::new();
    let old =
        json!({"v": 1, "seq": 1, "time": "2020-01-01T00:00:00Z", "method": "GET", "url": ARM});
    sandbox.piped(&["import", "-"], format!("{old}\n")).expect(0, "imported");
    let said = "removed the log's oldest entry, up to 2020-01-01T00:00:00Z";
    sandbox.armtap(&["run", "--max-age=1d", "--", "true"]).expect(0, said);
    assert_eq!(sandbox.exported()[0]["gap"]["reason"], "removed by retention");
}

#[test]
fn a_run_takes_the_settings_of_a_server_and_env_points_a_shell_at_it() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["env"]).expect(2, "no `armtap serve` is running");
    let server = sandbox.serve(&origin, &[]);
    sandbox.armtap(&["serve"]).expect(2, "another `armtap serve` is running");
    let (child, client) = start(&sandbox, "run", &[]);
    client.put(&cluster("ours"), &json!({}));
    server.client().put(&cluster("theirs"), &json!({}));
    let summary = finish(child).err;
    assert!(summary.contains("ours") && !summary.contains("theirs"), "{summary}");

    let mut shell = sandbox.program("sh");
    let output = shell
        .args([
            "-c",
            r#"eval "$("$ARMTAP" env)"; echo "$HTTPS_PROXY $NO_PROXY"; cat "$SSL_CERT_FILE""#,
        ])
        .env("NO_PROXY", "it's $(x)")
        .output();
    let output = Output::of(&output.unwrap()).out;
    assert!(
        output.starts_with(&format!("http://{} it's $(x),localhost", server.proxy))
            && output.ends_with(&server.ca_pem),
        "{output}"
    );
    assert!(
        sandbox.armtap(&["env", "--shell=fish"]).out.starts_with("set -gx HTTPS_PROXY 'http://")
    );
    assert!(
        sandbox
            .armtap(&["env", "--shell=powershell"])
            .out
            .starts_with("$env:HTTPS_PROXY = 'http://")
    );
}

#[test]
fn a_termination_lets_a_write_finish_and_logs_it() {
    let (sandbox, origin) = (
        Sandbox::new(),
        Origin::start(HTTP2, |_| Reply::After(Duration::from_secs(1), reply(200, &json!({})))),
    );
    let mut server = sandbox.serve(&origin, &[]);
    let client = server.client();
    let write = std::thread::spawn(move || client.put(&cluster("a"), &json!({})).status());
    eventually("the write is under way", || origin.count() == 1);
    signal(&server.child, Signal::TERM);
    assert_eq!(write.join().unwrap(), 200);
    assert!(server.child.wait().unwrap().success());
    assert_eq!(sandbox.exported()[0]["status"], 200);
}
