//! The commands.

mod apply;
mod args;
mod audit;
mod child;
mod demo;
mod diagnostics;
mod env;
mod fix;
mod judge;
mod own_proxy;
mod plan;
mod progress;
mod read;
mod replay;
mod report;
mod run;
mod saved_plans;
mod serve;
mod source;
mod terraform;
mod transfer;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context as _;
use clap::{CommandFactory, Parser};
use tokio::runtime::{Handle, Runtime};

use crate::analysis::Severity;
use crate::config::Config;
use crate::home::Home;
use crate::report::terminal::{PLAIN, Screen, style_of};
use crate::tls;
use args::{Cli, Command};
use diagnostics::eprint;

const SUCCESS: u8 = 0;
const FINDINGS: u8 = 1;
const BAD_INPUT: u8 = 2;
/// There was nothing to judge, or it could not be judged.
const NOT_JUDGED: u8 = 3;

/// What every command has to hand.
#[derive(Clone)]
struct Context {
    config: Config,
    home: Option<Home>,
    runtime: Handle,
}

impl Context {
    fn home(&self) -> anyhow::Result<&Home> {
        self.home.as_ref().context("there is no home directory to keep data in; name a place with --data-dir or ARMTAP_DATA_DIR")
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([tls::PRINT_NATIVE_ROOTS]) {
        return print(&tls::native_roots()).unwrap_or(BAD_INPUT).into();
    }
    let cli = Cli::parse();
    diagnostics::install(cli.log_format, matches!(cli.command, Command::Serve { .. }));
    // The panic hook has said what happened.
    let outcome = std::panic::catch_unwind(|| execute(cli)).unwrap_or(Ok(NOT_JUDGED));
    ExitCode::from(outcome.unwrap_or_else(|error| {
        // As in `armtap log | head`.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return SUCCESS;
        }
        tell(Severity::Error, &format!("{error:#}"));
        BAD_INPUT
    }))
}

fn execute(cli: Cli) -> anyhow::Result<u8> {
    let config = Config::load(cli.config.as_deref())?;
    let home = cli
        .data_dir
        .or_else(|| config.data_dir.clone())
        .or_else(Home::default_dir)
        .map(|dir| Home::new(&dir));
    let runtime = Runtime::new()?;
    let context = Context { config, home, runtime: runtime.handle().clone() };
    let code = match cli.command {
        Command::Demo { serve } => context.runtime.block_on(demo::demo(serve)),
        Command::Run(args) => context.runtime.block_on(run::run(&context, args)),
        Command::Apply(args) => context.runtime.block_on(apply::apply(&context, args)),
        Command::Plan { fix, args } => context.runtime.block_on(plan::plan(&context, args, fix)),
        Command::Serve { serve, proxy } => {
            context.runtime.block_on(serve::serve(&context, serve, proxy))
        }
        Command::Replay(args) => replay::replay(&context, args),
        Command::Env { shell } => env::env(&context, shell),
        Command::Page { resource } => env::page(&context, resource.as_deref()),
        Command::Ca => env::ca(&context),
        Command::Report { selection, plan, gate } => {
            report::report(&context, &selection, plan.as_deref(), gate)
        }
        Command::Log { selection, format } => read::log(&context, &selection, format),
        Command::Show { seq, files, format } => read::show(&context, &files, seq, format),
        Command::Diff { seqs, files, format } => read::diff(&context, &files, &seqs, format),
        Command::Changes { selection, format } => audit::changes(&context, &selection, format),
        Command::Blame(args) => audit::blame(&context, &args),
        Command::Runs { run, files, format } => {
            audit::runs(&context, &files, run.as_deref(), format)
        }
        Command::Export { selection, format, anonymize } => {
            transfer::export(&context, &selection, format, anonymize)
        }
        Command::Import { files } => transfer::import(&context, &files),
        Command::Explain { rule } => print(rule.page()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "armtap", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    };
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    code
}

/// Prints text, with its colours if standard output is a terminal.
fn print(text: &str) -> anyhow::Result<u8> {
    anstream::stdout().write_all(text.as_bytes())?;
    Ok(SUCCESS)
}

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<u8> {
    let lines: Vec<_> =
        serde_json::to_string_pretty(value)?.lines().map(crate::report::terminal::inert).collect();
    io::stdout().write_all((lines.join("\n") + "\n").as_bytes())?;
    Ok(SUCCESS)
}

/// Says something on standard error. Further lines of `message` are indented under the first.
fn tell(severity: Severity, message: &str) {
    let mut screen = Screen::default();
    let label = if severity == Severity::Note {
        "armtap: ".to_owned()
    } else {
        format!("armtap: {severity}: ")
    };
    let mut lines = message.lines();
    screen.say(0, (style_of(severity), &label), (PLAIN, lines.next().unwrap_or_default()));
    for line in lines {
        screen.line(4, PLAIN, line.trim_start());
    }
    eprint(&screen.into_text());
}
