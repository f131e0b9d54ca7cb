//! Analyses a recording, and then has curl read a cluster from a replay of it.
//!
//! ```sh
//! cargo run --example replay_in_a_test
//! ```

use std::process::Command;

use armtap::Recording;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let recording = Recording::load("examples/max-surge-loop.jsonl")?;
    let findings = recording.findings();
    findings.iter().for_each(|finding| println!("{finding}"));

    let server = recording.replay(&[])?;
    let url =
        format!("https://management.azure.com{}?api-version=2025-10-01", findings[0].resource());
    // Nothing has been written yet, so the cluster is as the recording found it: not there.
    Command::new("curl").args(["--silent", "--include", &url]).envs(server.env()).status()?;
    Ok(server.finish_allowing_unused_writes()?)
}
