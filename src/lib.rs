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

mod analysis;
mod anonymize;
mod api;
mod arm;
mod audit;
mod cli;
mod config;
mod home;
mod import;
mod json;
mod library;
mod log;
mod plan;
mod progress_bar;
mod proxy;
mod recent;
mod record;
mod redact;
mod replay;
mod report;
mod service;
mod shell;
mod sys;
mod tls;

pub use analysis::Severity;
pub use library::{Error, Finding, Recording, ReplayServer};

/// The binary's entry point, and no part of the API.
#[doc(hidden)]
pub use cli::main as __main;
