//! `run`, `env` and stopping: the child's variables, its status, signals, and sharing one proxy.

use std::process::Child;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::net::*;
use crate::support::*;

/// Starts `armtap run` on a child that waits, and gives a client that does what the child would.
fn start(sandbox: &Sandbox, name: &str, options: &[String]) -> (Child, Client) {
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

fn finish(child: Child) -> Output {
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
    assert_eq!(
        output.out,
        format!(
            "corp.example,localhost,127.0.0.1,::1,127.0.0.0/8\n{}{}",
            origin.ca_pem,
            sandbox.armtap(&["ca"]).out
        )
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
fn the_proxy_outlives_ctrl_c_and_passes_a_termination_on() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (mut child, client) = start(&sandbox, "run", &sandbox.to(&origin));
    signal(&child, Signal::INT);
    assert_eq!(client.put(&cluster("a"), &json!({})).status(), 200);
    let _keyboard = child.stdin.take();
    signal(&child, Signal::TERM);
    finish(child).expect(143, "#1 PUT shop-rg/a");
}

#[test]
fn a_second_run_joins_the_first_whose_proxy_stays_up_for_it() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    let (mut first, _) = start(&sandbox, "first", &sandbox.to(&origin));
    let (second, client) = start(&sandbox, "second", &[]);
    sandbox
        .armtap(&["run", "--scope=all", "--", "touch", "started"])
        .expect(2, "runs with another --scope");
    sandbox.armtap(&["import", LOOP]).expect(2, "stop it first");
    sandbox.armtap(&["serve"]).expect(2, "another armtap proxy holds");
    assert!(!sandbox.path("started").exists());

    drop(first.stdin.take());
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(first.stderr.take().unwrap()));
    assert!(said.any(|line| line.unwrap().contains("waiting for the commands")));
    assert_eq!(client.put(&cluster("a"), &json!({})).status(), 200);
    finish(second).expect(0, "#1 PUT shop-rg/a");
    assert!(first.wait().unwrap().success());
}

#[test]
fn a_run_joins_a_server_and_env_points_a_shell_at_it() {
    let (sandbox, origin) = (Sandbox::new(), Origin::aks());
    sandbox.armtap(&["env"]).expect(2, "no `armtap serve` is running");
    let server = sandbox.serve(&origin, &[]);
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
