//! Memory, queries and `report`, as the log grows to a million exchanges.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::load::Until;
use crate::median;
use crate::rig::{ARMTAP, Rig, size_of};

const CLUSTERS: u64 = 1000;
const PARSE: &str = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)";

/// The seconds and the peak megabytes that a command takes.
fn measure(program: &str, arguments: &[&str], data: &Path) -> (f64, f64) {
    let (mut command, started) = (Command::new("time"), Instant::now());
    let output = command
        .args(["-f", "%M", program])
        .args(arguments)
        .env("ARMTAP_DATA_DIR", data)
        .stdout(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    (
        started.elapsed().as_secs_f64(),
        String::from_utf8(output.stderr).unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6,
    )
}

fn show(count: u64, data: &Path) -> f64 {
    median(
        (1..=21)
            .map(|n| measure(ARMTAP, &["show", &(count * n / 22).to_string()], data).0 * 1000.0)
            .collect(),
    )
}

pub fn run() {
    let rig = Rig::start(crate::wire::Protocol::Http1);
    let (armtap, export) = (rig.armtap("large", CLUSTERS), rig.path("export.jsonl"));
    let (data, file) = (armtap.data.clone(), export.to_str().unwrap());
    for count in [10_000, 100_000, 1_000_000] {
        armtap.route.load(32, false, &Until::Sent(count));
        armtap.settle();
        let resident = armtap.process.resident_megabytes();
        let page = median(
            (1..=21)
                .map(|n| armtap.get(&format!("/v1/exchanges?cursor={}", count * n / 22)).1)
                .collect(),
        );
        let disk = size_of(&data) / count;
        println!(
            "{count} exchanges: resident {resident:.0} MB, {disk} B each on disk, a page {page:.1} ms, show {:.1} ms",
            show(count, &data)
        );
        if count > 10_000 {
            assert!(
                Command::new(ARMTAP)
                    .arg("export")
                    .env("ARMTAP_DATA_DIR", &data)
                    .stdout(File::create(&export).unwrap())
                    .status()
                    .unwrap()
                    .success()
            );
            File::open(&export).unwrap().sync_all().unwrap();
            let runs = if count == 100_000 { 3 } else { 1 };
            let pairs: Vec<_> = (0..runs)
                .map(|_| {
                    (
                        measure(ARMTAP, &["report", file], &data),
                        measure("python3", &["-c", PARSE, file], &data).0,
                    )
                })
                .collect();
            let [seconds, megabytes, python] = [0, 1, 2]
                .map(|at| median(pairs.iter().map(|((a, b), c)| [*a, *b, *c][at]).collect()));
            println!(
                "  its export: report {seconds:.2} s in {megabytes:.0} MB; Python's json.loads {python:.2} s"
            );
        }
    }
    drop(armtap);
    let (seconds, megabytes) = measure(ARMTAP, &["report"], &data);
    println!("  the log itself: report {seconds:.2} s in {megabytes:.0} MB");
}
