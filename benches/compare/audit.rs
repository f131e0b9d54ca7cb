//! What one cluster's history, or one hour, costs in a log of a million exchanges, and in a log of
//! its own.

use std::fs;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::load::{CLUSTERS, DOCUMENTS, HOST, id_of};
use crate::median;
use crate::rig::{ARMTAP, Rig, size_of};

const EXCHANGES: u64 = 1_000_000;
/// From one write to the next, which makes the log a month long.
const PACE: SignedDuration = SignedDuration::from_millis(2500);
const IN_AN_HOUR: u64 = 1440;
const ROUNDS: usize = 11;

/// It reads one cluster, and has nothing to change.
const TERRAFORM: &str = r#"#!/bin/sh
[ "$1" = plan ] && exec curl -sf -o /dev/null "$URL"
exec cat plan.json
"#;

fn armtap(rig: &Rig, data: &str) -> Command {
    let mut command = Command::new(ARMTAP);
    command.current_dir(rig.path("")).args(["--data-dir", data]).env("URL", url("aks-0"));
    command
}

fn url(name: &str) -> String {
    format!("https://{HOST}{CLUSTERS}/{name}?api-version=2025-10-01")
}

/// The milliseconds that a command takes. It must print `proof`.
fn time(rig: &Rig, data: &str, arguments: &[&str], proof: &str) -> f64 {
    let started = Instant::now();
    let output = armtap(rig, data).args(arguments).output().unwrap();
    let taken = started.elapsed().as_secs_f64() * 1000.0;
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    // With one write to each cluster, `changes` cannot tell.
    assert!(
        matches!(output.status.code(), Some(0 | 3)) && text.contains(proof),
        "{arguments:?}: {text}"
    );
    taken
}

/// Makes a log of the writes with these numbers, which go to the clusters in turn until `end`.
fn import(
    rig: &Rig,
    data: &str,
    clusters: u64,
    end: Timestamp,
    numbers: impl Iterator<Item = u64>,
) {
    time(rig, data, &["run", "--max-size=0", "--", "true"], "");
    let example = include_str!("../../examples/max-surge-loop.jsonl").lines().nth(1).unwrap();
    let mut entry: Value = serde_json::from_str(example).unwrap();
    let side = |body: &str| json!({"body": serde_json::from_str::<Value>(body).unwrap()});
    (entry["request"], entry["response"]) = (side(&DOCUMENTS.0), side(&DOCUMENTS.1));
    (entry["time"], entry["url"], entry["status"]) =
        (json!("@TIME@"), json!(url("@NAME@")), json!(200));
    let template = entry.to_string();

    let mut import = armtap(rig, data);
    let mut import =
        import.args(["import", "-"]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = BufWriter::new(import.stdin.take().unwrap());
    for number in numbers {
        let line = template
            .replace("@TIME@", &(end - PACE * (EXCHANGES - number) as i32).to_string())
            .replace("@NAME@", &format!("aks-{}", number % clusters))
            .replace("@ID@", &id_of(number % clusters))
            .replace("@ETAG@", &id_of(number))
            .replace("@REVISION@", &number.to_string());
        writeln!(input, "{line}").unwrap();
    }
    drop(input);
    assert!(import.wait().unwrap().success());
}

/// Takes the two logs in turn, as the machine's speed drifts.
fn compare(what: &str, measure: impl Fn(usize) -> f64) {
    let started = Instant::now();
    let rounds = (0..ROUNDS).take_while(|round| *round < 3 || started.elapsed().as_secs() < 30);
    let rounds: Vec<_> = rounds.map(|_| [measure(0), measure(1)]).collect();
    let [alone, among] = [0, 1].map(|log| median(rounds.iter().map(|round| round[log]).collect()));
    println!("| {what} | {alone:.0} | {among:.0} | {:.1} |", among / alone);
}

pub fn run(clusters: u64) {
    let (rig, end) = (Rig::start(crate::wire::Protocol::Http1), Timestamp::now());
    import(&rig, "among", clusters, end, 0..EXCHANGES);
    import(&rig, "alone", clusters, end, (0..EXCHANGES).step_by(clusters as usize));
    import(&rig, "hour", clusters, end, EXCHANGES - IN_AN_HOUR..EXCHANGES);
    let change = json!({"actions": ["no-op"], "before": {"id": format!("{CLUSTERS}/aks-0")}});
    let kind = "azurerm_kubernetes_cluster";
    let resource = json!({"address": format!("{kind}.a"), "mode": "managed", "type": kind, "name": "a", "change": change});
    let plan = json!({"format_version": "1.2", "resource_changes": [resource]});
    fs::write(rig.path("plan.json"), plan.to_string()).unwrap();
    fs::write(rig.path("terraform"), TERRAFORM).unwrap();
    assert!(Command::new("chmod").arg("+x").arg(rig.path("terraform")).status().unwrap().success());

    println!(
        "\n| {clusters} clusters, ms | Alone | Among {EXCHANGES} | Ratio |\n|---|--:|--:|--:|"
    );
    let command = |own: &str, what: &str, arguments: &[&str], proof: &str| {
        compare(what, |log| time(&rig, [own, "among"][log], arguments, proof));
    };
    let since = format!("--since={}", end - SignedDuration::from_hours(1));
    command("hour", "`log --since 1h`", &["log", &since], "PUT");
    command("hour", "`changes --since 1h`", &["changes", &since], "change");
    command("hour", "`report --since 1h`", &["report", &since], "1440 writes");
    let writes = format!("{} writes", EXCHANGES / clusters);
    command("alone", "`report --resource`", &["report", "--resource=aks-0"], &writes);
    command("alone", "`changes --resource`", &["changes", "--resource=aks-0"], "tags.revision");
    command("alone", "`blame`", &["blame", "aks-0"], "tags.revision");

    let servers = ["alone", "among"].map(|name| rig.armtap(name, clusters));
    compare("The cluster's page", |log| {
        let (page, taken) = servers[log].get("/?resource=aks-0");
        assert!(page.contains("aks-0") && page.contains("PUT"), "{page}");
        taken
    });
    drop(servers);
    let (to, ca, url) = (rig.connect_to(), "--upstream-ca=origin.pem", url("aks-0"));
    command("alone", "`plan`", &["plan", ca, &to, "--terraform=./terraform"], "plan is clean");
    let run = ["run", ca, &to, "--", "curl", "-sf", "-XPUT", "-d{}", &url];
    command("alone", "`run` with one write", &run, "in 1 write");

    let [log, index] = ["among/log", "among/index"].map(|name| rig.path(name));
    println!(
        "\nthe log takes {} MiB, and its index {}",
        size_of(&log) >> 20,
        size_of(&index) >> 20
    );
    fs::remove_dir_all(index).unwrap();
    let taken = time(&rig, "among", &["blame", "aks-0"], "tags.revision");
    println!("making the index afresh takes {:.1} s", taken / 1000.0);
}
