//! Measures armtap against a direct connection and mitmdump, on loopback. See `docs/performance.md`.
//!
//! ```sh
//! cargo bench --bench compare -- peers    # needs nginx and mitmdump; about four minutes
//! cargo bench --bench compare -- scale    # needs nginx, curl, python3, GNU time and 12 GB of disk
//! cargo bench --bench compare -- audit    # needs nginx, curl and 12 GB of disk
//! cargo bench --bench compare -- apply    # needs nginx and curl
//! ```
#![allow(clippy::unwrap_used, reason = "a failure should stop the run")]

mod apply;
mod audit;
mod load;
mod peers;
mod rig;
mod scale;
mod wire;

fn main() {
    if !cfg!(target_os = "linux") {
        return eprintln!("the benchmarks read /proc, so they run only on Linux");
    }
    let wanted = |name: &str| std::env::args().any(|argument| argument == name);
    if wanted("peers") {
        [wire::Protocol::Http1, wire::Protocol::Http2].into_iter().for_each(peers::run);
    }
    if wanted("scale") {
        scale::run();
    }
    if wanted("audit") {
        [200, 20_000].into_iter().for_each(audit::run);
    }
    if wanted("apply") {
        apply::run();
    }
    if !["peers", "scale", "audit", "apply"].into_iter().any(wanted) {
        eprintln!("name what to run: cargo bench --bench compare -- peers scale audit apply");
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
