//! armtap as its users meet it: the binary, on loopback, with nothing else installed.
#![allow(clippy::unwrap_used, reason = "these are tests")]

mod addresses;
mod advice;
#[cfg(unix)]
mod applying;
mod audit;
mod authors;
mod bounds;
mod commands;
mod controllers;
mod damaged_logs;
mod endings;
#[cfg(target_os = "linux")]
mod faults;
mod files;
#[cfg(unix)]
mod fixing;
mod frozen;
mod hosts;
mod index;
mod layers;
mod page;
mod plan_files;
#[cfg(unix)]
mod planning;
mod plans;
mod replay;
mod rules;
#[cfg(unix)]
mod running;
#[cfg(unix)]
mod runs;
mod saved_reports;
mod secrets;
#[cfg(unix)]
mod sensitive;
mod serving;
#[cfg(unix)]
mod signals;
mod support;
mod suspects;
mod timeline;
mod transparency;
mod verdicts;
#[cfg(windows)]
mod windows;
