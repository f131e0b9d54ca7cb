//! armtap records what infrastructure tools write to Azure Resource Manager, finds the writes that
//! go round in circles, and names the field to fix.
//!
//! The library is for tests: it analyses a [`Recording`], and replays one to a client of your own.
//!
//! ```
//! use armtap::{Recording, Severity};
//!
//! let findings = Recording::load("examples/max-surge-loop.jsonl")?.findings();
//! assert_eq!((findings[0].rule(), findings[0].severity()), ("write-loop", Severity::Error));
//! assert!(findings[0].suspects()[0].ends_with("upgradeSettings.maxSurge"));
//! # Ok::<(), armtap::Error>(())
//! ```

// Each module imports only from those above it in this list, and a test holds them to that.

// Quoting for sh, fish and PowerShell.
mod shell;
// A bounded table that can be saved.
mod recent;
// The lists of words in `config/words.toml`.
mod words;
// The bar for long work.
mod progress_bar;
// What differs between operating systems.
mod sys;
// Documents, paths and the structural diff.
mod json;
// What is known about Azure Resource Manager and its clients.
mod arm;
// The log's entry, and which resources one is about.
mod record;
// Takes the secrets out of an entry.
mod redact;
// Makes a log fit to share.
mod anonymize;
// Reads HAR files, Terraform logs and exports.
mod import;
// Reads plans, and edits the configuration.
mod plan;
// Entries in, findings out.
mod analysis;
// Who changed what, and when.
mod audit;
// Text, Markdown, SARIF and the page.
mod report;
// Answers a client from a recording.
mod replay;
// The data directory.
mod home;
// The log on disk.
mod log;
// Settings.
mod config;
// The CA, and whom armtap and its clients trust.
mod tls;
// CONNECT, tunnels and interception.
mod proxy;
// A proxy with its recorder, and all else that `serve` runs.
mod service;
// The audit API.
mod api;
// The public Rust items.
mod library;
// The commands.
mod cli;

pub use analysis::Severity;
pub use library::{Error, Finding, Recording, ReplayServer};

/// The binary's entry point, and no part of the API.
#[doc(hidden)]
pub use cli::main as __main;
