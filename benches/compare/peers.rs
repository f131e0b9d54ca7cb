//! Throughput, CPU, latency and disk, in rounds that take each route in turn.

use std::io::BufRead;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::load::{DOCUMENTS, Route, Until};
use crate::median;
use crate::rig::{ARMTAP, Rig, size_of};
use crate::wire::Protocol;

const CLUSTERS: u64 = 200;
const ROUNDS: usize = 3;
const TURN: Until = Until::Elapsed(Duration::from_secs(3));

pub fn run(protocol: Protocol) {
    let rig = Rig::start(protocol);
    let (direct, (mitmdump, through_mitmdump), armtap) =
        (rig.direct(CLUSTERS), rig.mitmdump(CLUSTERS), rig.armtap("data", CLUSTERS));
    let routes = [
        (&direct, None),
        (&through_mitmdump, Some(&mitmdump)),
        (&armtap.route, Some(&armtap.process)),
    ];
    let rate = |route: &Route, reconnect| {
        let started = Instant::now();
        let count = route.load(32, reconnect, &TURN).len() as f64;
        // Work that armtap has put off counts against it.
        armtap.settle();
        (count, count / started.elapsed().as_secs_f64())
    };
    let mut samples: [[Vec<f64>; 3]; 4] = Default::default();
    for _ in 0..ROUNDS {
        for (column, (route, process)) in routes.iter().enumerate() {
            let cpu = || process.map_or(0.0, |process| process.cpu());
            let before = cpu();
            let (count, per_second) = rate(route, false);
            let figures = [
                per_second,
                (cpu() - before) / count,
                median(route.load(1, false, &TURN)),
                rate(route, true).1,
            ];
            samples.iter_mut().zip(figures).for_each(|(row, figure)| row[column].push(figure));
        }
    }
    let [writes, cpu, latency, handshakes] = samples.map(|row| row.map(median));
    let (sent_to_mitmdump, sent_to_armtap, data) =
        (through_mitmdump.sent.load(Relaxed), armtap.route.sent.load(Relaxed), armtap.data.clone());
    drop((mitmdump, armtap));

    let flows = std::fs::read(rig.path("flows")).unwrap();
    assert_eq!(
        memchr::memmem::find_iter(&flows, b"6:method;3:PUT,").count() as u64,
        sent_to_mitmdump
    );
    let mut log = Command::new(ARMTAP)
        .args(["log", "--format=json", "--data-dir"])
        .arg(&data)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = std::io::BufReader::new(log.stdout.take().unwrap()).lines();
    assert_eq!(
        lines.filter(|line| line.as_ref().unwrap().contains("\"status\":200")).count() as u64,
        sent_to_armtap
    );
    assert!(log.wait().unwrap().success());
    let disk = [
        0.0,
        flows.len() as f64 / sent_to_mitmdump as f64,
        size_of(&data) as f64 / sent_to_armtap as f64,
    ];

    println!(
        "\n{protocol:?}: {} B requests, {} B responses; {sent_to_armtap} writes through armtap, all logged\n",
        DOCUMENTS.0.len(),
        DOCUMENTS.1.len()
    );
    println!("| Measure | Direct | mitmdump | armtap | armtap ÷ mitmdump |\n|---|--:|--:|--:|--:|");
    let rows = [
        ("Writes a second, 32 connections", writes),
        ("CPU a write, µs", cpu),
        ("Median latency, one connection, µs", latency),
        ("Added to it, µs", latency.map(|time| time - latency[0])),
        ("Writes a second, a new connection each", handshakes),
        ("Disk an exchange, bytes", disk),
    ];
    for (name, [direct, mitmdump, armtap]) in rows {
        println!(
            "| {name} | {direct:.0} | {mitmdump:.0} | {armtap:.0} | {:.3} |",
            armtap / mitmdump
        );
    }
}
