//! What one cluster's history costs in a log of a million exchanges, and in a log of its own.

use std::fs;
use std::process::Command;
use std::time::Instant;

use crate::load::{HOST, Until};
use crate::median;
use crate::rig::{ARMTAP, Rig, size_of};

const CLUSTERS: u64 = 1000;
const EXCHANGES: u64 = 1_000_000;
const ROUNDS: usize = 11;
const CLUSTER: &str = "/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/rg-1/providers/Microsoft.ContainerService/managedClusters/aks-0";

/// The milliseconds that a command takes. It must print `proof`.
fn time(rig: &Rig, data: &str, arguments: &[&str], proof: &str) -> f64 {
    let (mut command, started) = (Command::new(ARMTAP), Instant::now());
    let output = command
        .current_dir(rig.path(""))
        .args(["--data-dir", data])
        .args(arguments)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && text.contains(proof), "{arguments:?}: {text}");
    started.elapsed().as_secs_f64() * 1000.0
}

/// Takes the two logs in turn, as the machine's speed drifts.
fn compare(what: &str, measure: impl Fn(usize) -> f64) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [measure(0), measure(1)]).collect();
    let [alone, among] = [0, 1].map(|log| median(rounds.iter().map(|round| round[log]).collect()));
    println!(
        "{what}: {alone:.0} ms alone, {among:.0} ms among {EXCHANGES}, ratio {:.2}",
        among / alone
    );
}

pub fn run() {
    let (rig, logs) = (Rig::start(crate::wire::Protocol::Http1), ["alone", "among"]);
    let servers = [(logs[0], 1), (logs[1], CLUSTERS)].map(|(name, clusters)| {
        let armtap = rig.armtap(name, clusters);
        armtap.route.load(
            clusters.min(32) as usize,
            false,
            &Until::Sent(EXCHANGES / CLUSTERS * clusters),
        );
        armtap.settle();
        armtap
    });
    let blame = |log: usize| time(&rig, logs[log], &["blame", "aks-0"], "tags.revision");
    compare("a resource's page", |log| {
        let (page, taken) = servers[log].get("/?resource=aks-0");
        assert!(page.contains(&format!("of {}, in order", EXCHANGES / CLUSTERS)));
        taken
    });
    compare("blame through the proxy", blame);
    drop(servers);
    compare("blame with no proxy", blame);
    let (url, to) = (format!("https://{HOST}{CLUSTER}"), rig.connect_to());
    let run = [
        "run",
        "--max-size=0",
        "--upstream-ca=origin.pem",
        &to,
        "--",
        "curl",
        "-sf",
        "-XPUT",
        "-d{}",
        &url,
    ];
    compare("a run with one write", |log| time(&rig, logs[log], &run, "in 1 write"));

    let (store, index) = (rig.path("among/store"), rig.path("among/store/index"));
    println!(
        "the index takes {} MB of the store's {}",
        size_of(&index) >> 20,
        size_of(&store) >> 20
    );
    fs::remove_dir_all(index).unwrap();
    println!("making it afresh takes {:.0} s", blame(1) / 1000.0);
}
