//! A bar on standard error, for work that takes a while.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It shows if standard error is a terminal, and there is a length.
pub fn new(length: Option<u64>, verb: &str, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{verb} {{bar:30}} {counts}"))
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    length
        .map_or_else(ProgressBar::hidden, ProgressBar::new)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
