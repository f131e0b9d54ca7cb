//! Sets up tracing. Only armtap's own events are shown, since other crates' may hold headers.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal, Write as _};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, fmt as format};

use super::args::Format;
use crate::analysis::Severity;

/// The target of what is logged however quiet the level is.
pub const ALWAYS: &str = "armtap::always";

/// Standard error may be a pipe that nobody reads, and traffic must not wait for that. So what the
/// proxy has to say waits here, and is dropped if there is no room.
static FROM_PROXY: LazyLock<SyncSender<String>> = LazyLock::new(|| {
    let (sender, texts) = mpsc::sync_channel::<String>(1024);
    _ = std::thread::Builder::new().spawn(move || {
        for text in texts {
            eprint(&text);
        }
    });
    sender
});

/// Prints on standard error, which may have been closed.
pub(super) fn eprint(text: &str) {
    if std::thread::current().name() == Some(crate::proxy::THREAD) {
        _ = FROM_PROXY.try_send(text.to_owned());
    } else {
        _ = anstream::stderr().write_all(text.as_bytes());
    }
}

struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        eprint(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn install(form: Format, is_server: bool) {
    let asked =
        ["ARMTAP_LOG", "RUST_LOG"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    let usual = if is_server { LevelFilter::INFO } else { LevelFilter::WARN };
    let ours = own_events(asked.unwrap_or_default(), usual);
    // Other commands print their findings themselves.
    let ours =
        if is_server { ours } else { ours.with_target(crate::service::FINDINGS, LevelFilter::OFF) };
    let lines =
        format::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
    let layer = match form {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text if is_server => lines
            .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        Format::Text => Remarks.boxed(),
    };
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer.with_filter(ours)),
    );
    std::panic::set_hook(Box::new(report_panic));
}

/// What the user has asked for, as far as it concerns armtap.
fn own_events(asked: Targets, usual: LevelFilter) -> Targets {
    Targets::new()
        .with_target("armtap", asked.default_level().unwrap_or(usual))
        .with_targets(asked.into_iter().filter(|(target, _)| target.starts_with("armtap")))
        .with_target(ALWAYS, LevelFilter::INFO)
}

/// A panic's own message may quote the traffic, so only its place is given.
fn report_panic(panic: &std::panic::PanicHookInfo) {
    let place = panic.location().map(ToString::to_string).unwrap_or_default();
    // The log says what came of it.
    if place.contains("sled-") {
        tracing::debug!("sled panicked at {place}");
    } else {
        tracing::error!("armtap has hit a bug of its own, at {place}. Please report it");
    }
}

/// Beside a command's own output, events read as armtap's other messages do.
struct Remarks;

impl<S: Subscriber> Layer<S> for Remarks {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = Text(String::new());
        event.record(&mut text);
        let severity = match *event.metadata().level() {
            Level::ERROR => Severity::Error,
            Level::WARN => Severity::Warning,
            _ => Severity::Note,
        };
        super::tell(severity, &text.0);
    }
}

struct Text(String);

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        _ = if field.name() == "message" {
            write!(self.0, "{value:?}")
        } else {
            write!(self.0, " {field}={value:?}")
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_sets_armtaps_own_levels_and_never_lets_another_crate_speak() {
        for (asked, proxy, log) in [
            ("debug", true, true),
            ("armtap=debug,hyper=off", true, true),
            ("error,armtap::log=debug", false, true),
            ("hyper=trace", false, false),
        ] {
            let filter = own_events(asked.parse().unwrap(), LevelFilter::WARN);
            let shown = ["armtap::proxy", "armtap::log", "hyper"]
                .map(|it| filter.would_enable(it, &Level::DEBUG));
            assert_eq!(shown, [proxy, log, false], "{asked}");
            assert!(filter.would_enable(ALWAYS, &Level::INFO));
        }
    }
}
