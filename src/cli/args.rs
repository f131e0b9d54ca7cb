//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::{FINDINGS, NOT_JUDGED, SUCCESS};
use crate::analysis::{RuleName, Severity};
use crate::config::{ProxyOptions, ServeOptions};
use crate::json::Path;
use crate::record::Filter;
use crate::report::Report;
use crate::report::export::ExportFormat;
use crate::shell::Shell;

/// Finds the writes to Azure Resource Manager that go round in circles, and names the field to fix
#[derive(Parser)]
#[command(
    name = "armtap",
    version,
    max_term_width = 100,
    after_help = "Start with `armtap demo`, then use `armtap apply` in place of `terraform apply`."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Where the log, the CA and the API token are [default: your state directory]
    #[arg(
        long,
        global = true,
        env = "ARMTAP_DATA_DIR",
        value_name = "DIR",
        help_heading = "Global options"
    )]
    pub data_dir: Option<PathBuf>,
    /// The settings file [default: your own, plus the ignores, writers and scope of ./armtap.toml]
    #[arg(
        long,
        global = true,
        env = "ARMTAP_CONFIG",
        value_name = "FILE",
        help_heading = "Global options"
    )]
    pub config: Option<PathBuf>,
    /// The form of diagnostics on standard error; ARMTAP_LOG=debug gives more of them
    #[arg(
        long,
        global = true,
        env = "ARMTAP_LOG_FORMAT",
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Global options"
    )]
    pub log_format: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a diagnosis, with no Azure account
    Demo {
        /// Then serve the page on the demo's data
        #[arg(long)]
        serve: bool,
    },
    /// Plan, ask for approval, apply that plan, plan again, and explain whatever is left
    ///
    /// Exits 0 if the second plan has no change to Azure, 1 if it has, 2 if Terraform fails or the
    /// plan is not approved, and 3 if it could not judge.
    Apply(PlanArgs),
    /// Run `terraform plan`, and say what each change is, and which will not last
    ///
    /// It never applies. Exits as `report` does, and 2 if Terraform fails.
    Plan {
        /// Edit the configuration for each change that came back, and keep what a further plan confirms
        #[arg(long)]
        fix: bool,
        #[command(flatten)]
        args: PlanArgs,
    },
    /// Run a command behind the proxy, and say what its writes did
    Run(RunArgs),
    /// Run the proxy, the API and the page until stopped
    Serve {
        #[command(flatten)]
        serve: ServeOptions,
        #[command(flatten)]
        proxy: ProxyOptions,
    },
    /// Print the variables that point a shell at a running `serve`
    Env {
        /// [default: from SHELL; on Windows without it, powershell]
        #[arg(long, value_enum)]
        shell: Option<Shell>,
    },
    /// Print the link that signs a browser in to the page of a running `serve`
    Page {
        /// Open this resource: a name, a part of an id, or a full id
        resource: Option<String>,
    },
    /// Print the CA certificate
    Ca,
    /// Print the findings
    ///
    /// Exits 0 when clean, 1 with active findings at --fail-on, 2 on bad usage or input, and 3 when
    /// there is no ARM traffic, or it could not be judged.
    Report {
        #[command(flatten)]
        selection: Selection,
        /// Explain this plan: the output of `terraform show -json`, or the debug log of Crossplane or CAPZ
        #[arg(long, value_name = "FILE")]
        plan: Option<PathBuf>,
        #[command(flatten)]
        gate: Gate,
    },
    /// List the exchanges
    Log {
        #[command(flatten)]
        selection: Selection,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print one exchange
    Show {
        #[arg(value_parser = seq)]
        seq: u64,
        /// Read this file in place of the log; repeatable
        #[arg(long = "file", value_name = "FILE")]
        files: Vec<PathBuf>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Compare a write with the one before it, or any two exchanges
    Diff {
        #[arg(value_parser = seq, num_args = 1..=2, required = true, value_name = "SEQ")]
        seqs: Vec<u64>,
        /// Read this file in place of the log; repeatable
        #[arg(long = "file", value_name = "FILE")]
        files: Vec<PathBuf>,
        #[arg(long, value_enum, default_value_t)]
        format: DiffFormat,
    },
    /// List what was created, changed and deleted, and who did it
    Changes {
        #[command(flatten)]
        selection: Selection,
        /// As JSON, each change is a line
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Show who last set each field of a resource, and its history
    Blame(BlameArgs),
    /// List the runs, or print one's summary again
    Runs {
        /// The start of an id, a label, or `last`; of several with one label, the latest
        run: Option<String>,
        /// Read this export in place of the log; repeatable
        #[arg(long = "file", value_name = "FILE")]
        files: Vec<PathBuf>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print a rule's page
    Explain {
        #[arg(value_parser = PossibleValuesParser::new(RuleName::all().map(RuleName::as_str)).try_map(|name| RuleName::parse(&name)))]
        rule: RuleName,
    },
    /// Write the log to standard output
    Export {
        #[command(flatten)]
        selection: Selection,
        #[arg(long, value_enum, default_value_t)]
        format: ExportFormat,
        /// Keep only what is known to be harmless, and swap all other text for stand-ins
        #[arg(long)]
        anonymize: bool,
    },
    /// Add HAR files, Terraform debug logs or exports to the log
    Import {
        /// - is standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Answer a client from a recording, offline
    Replay(ReplayArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct RunArgs {
    /// If the command succeeds, exit 1 when it added to a finding at least this severe, and 3 when it could not be judged
    #[arg(long, value_enum, value_name = "LEVEL")]
    pub fail_on: Option<Level>,
    /// What `armtap runs` calls this run [default: the program's name, and its verb]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub proxy: ProxyOptions,
}

#[derive(Args)]
pub struct PlanArgs {
    /// The program to run, such as tofu or terragrunt
    #[arg(long, default_value = "terraform", value_name = "PROGRAM")]
    pub terraform: OsString,
    /// What `armtap runs` calls this run [default: the program's name, and its verb]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    #[command(flatten)]
    pub gate: Gate,
    /// For Terraform's command of the same name, such as -var-file=prod.tfvars
    #[arg(last = true, value_name = "ARGS", help_heading = None)]
    pub arguments: Vec<OsString>,
    #[command(flatten)]
    pub proxy: ProxyOptions,
}

#[derive(Args, Clone, Copy)]
pub struct Gate {
    #[arg(long, value_enum, default_value_t)]
    pub format: ReportFormat,
    /// Exit 1 if an active finding is at least this severe
    #[arg(long, value_enum, default_value = "error", value_name = "LEVEL")]
    pub fail_on: Level,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// An export, a HAR file or a Terraform debug log
    pub file: PathBuf,
    /// Let a write differ from the recorded one at this path, such as tags.created; repeatable
    #[arg(long, value_name = "PATH")]
    pub exempt: Vec<Path>,
    /// Do not fail if recorded writes are never made
    #[arg(long)]
    pub allow_unused_writes: bool,
    /// Also fail if the replayed traffic has an active finding at least this severe
    #[arg(long, value_enum, value_name = "LEVEL")]
    pub fail_on: Option<Level>,
    /// The loopback address to listen on
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDR:PORT")]
    pub listen: std::net::SocketAddr,
    /// Without one, print the variables for a client, and answer until stopped
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Selection {
    /// HAR files, Terraform debug logs or exports to read in place of the log; - is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
#[command(mut_arg("resource", |arg| arg.long(None).index(1).required(true).help("A name, a part of an id, a full id, or its address in a plan")))]
pub struct BlameArgs {
    #[command(flatten)]
    pub filter: Filter,
    /// Read these in place of the log
    #[arg(index = 2, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Only this field and what is in it: its path, or a part of that, such as maxSurge or tags.owner; or a Terraform attribute
    #[arg(long, value_name = "PATH")]
    pub field: Option<Path>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

/// Reports write `#14`.
fn seq(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.trim_start_matches('#').parse()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
    Github,
    Sarif,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum DiffFormat {
    #[default]
    Text,
    Json,
    JsonPatch,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Level {
    Note,
    Warning,
    Error,
    Never,
}

impl Level {
    /// The exit status of a gate at this level.
    pub fn status(self, report: &Report) -> u8 {
        let least = match self {
            Self::Note => Severity::Note,
            Self::Warning => Severity::Warning,
            Self::Error => Severity::Error,
            Self::Never => return SUCCESS,
        };
        match report.fails_at(least) {
            true => FINDINGS,
            false if report.lacks_evidence() => NOT_JUDGED,
            false => SUCCESS,
        }
    }
}
