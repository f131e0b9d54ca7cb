//! Runs Terraform's own commands for `plan` and `apply`, behind the proxy.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use jiff::Timestamp;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::task::spawn_blocking;

use super::args::PlanArgs;
use super::own_proxy::{OwnProxy, label_of};
use super::{Context, SUCCESS, child, progress, tell};
use crate::analysis::Severity;
use crate::import::Input;
use crate::log::Hiding;
use crate::plan::arguments::{Arguments, Kind, VARIABLES};
use crate::plan::edit::Configuration;
use crate::plan::{self, Application, PlanFile};
use crate::record::{Action, Plan, Planned, Scope};
use crate::redact::{SecretKey, Sensitive, Unknown};
use crate::sys;

pub const COMPARES_NOTHING: &str = "it compares no resource with the configuration, as with -refresh-only or a -target that matches nothing";
const READ_NOTHING: &str = "it read nothing from Azure through the proxy. Check that it runs on this machine, and not remotely or in a container";

/// From this version on, `terraform apply` takes variables beside a saved plan. It needs those that
/// are ephemeral.
const APPLY_TAKES_VARIABLES: (u32, u32) = (1, 10);
/// A process that Terraform has left behind may keep its output open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const ERRORS: &str = "errors";

pub struct Terraform<'a> {
    context: &'a Context,
    program: OsString,
    pub arguments: Arguments,
    pub proxy: OwnProxy,
    pub key: SecretKey,
    /// A plan has every secret of its state. The folder goes with this, whatever the outcome.
    folder: TempDir,
    /// OpenTofu may need variables to open a plan, and Terraform refuses them.
    show_takes_variables: bool,
}

/// A plan that Terraform has made.
pub struct PlanOutput {
    pub plan: Plan,
    pub file: OsString,
    pub sensitive: Arc<Sensitive>,
    pub application: Application,
    pub configuration: Configuration,
    /// Why its having no change to a resource would prove nothing.
    pub doubt: Option<&'static str>,
}

/// Which plan is made.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Alone,
    /// The same, for edits that may yet be taken back. Its errors are kept, and not shown.
    Trial,
    BeforeApply,
    AfterApply(&'a Application),
}

impl<'a> Terraform<'a> {
    pub async fn start(context: &'a Context, args: &PlanArgs, verb: &str) -> anyhow::Result<Self> {
        let arguments = Arguments::of(verb, &args.arguments).map_err(|problem| anyhow!(problem))?;
        let program = args.terraform.clone();
        let label = args.label.clone().unwrap_or_else(|| label_of(&[program.clone(), verb.into()]));
        // A plan says what is sensitive, so the bodies of any type can be kept.
        let mut options = args.proxy.clone().or(context.config.proxy.clone());
        if options.scope.is_empty() {
            options.scope.push(Scope::all());
        }
        let proxy = OwnProxy::start(context, &options, label).await?;
        let folder = sys::private_temporary_dir("armtap-plan-")
            .context("cannot make a temporary directory")?;
        let key = context.home()?.redaction_key()?;
        Ok(Self { context, program, arguments, proxy, key, folder, show_takes_variables: true })
    }

    /// Its exchanges reach the log once it has said what is sensitive in them.
    pub async fn plan(&mut self, purpose: Purpose<'_>) -> anyhow::Result<PlanOutput> {
        let recorder = self.proxy.recording_proxy.recorder.clone();
        recorder.set_hiding(Hiding::UntilPlanned);
        let started = Timestamp::now();
        let exchanges = recorder.counts.exchanges.load(Relaxed);
        let made = self.make(purpose).await;
        let sensitive = made.as_ref().map(|made| Arc::clone(&made.sensitive));
        recorder.set_hiding(sensitive.map_or(Hiding::Bodies, Hiding::Sensitive));

        let mut made = made?;
        made.plan.started = Some(started);
        let is_first = !matches!(purpose, Purpose::AfterApply(_));
        let needs_a_read = |it: &Planned| it.action != Action::Forget && it.family().is_some();
        if self.arguments.switch("refresh-only") == Some(true) {
            made.doubt = Some(COMPARES_NOTHING);
        } else if is_first && self.arguments.switch("refresh") == Some(false) {
            made.doubt = Some("with -refresh=false, it does not look at what Azure holds");
        } else if recorder.counts.exchanges.load(Relaxed) == exchanges
            && made.plan.resources.iter().any(needs_a_read)
        {
            made.doubt = Some(READ_NOTHING);
        }
        Ok(made)
    }

    async fn make(&mut self, purpose: Purpose<'_>) -> anyhow::Result<PlanOutput> {
        use Kind::*;
        let own_file = |name: &str| self.folder.path().join(name).into_os_string();
        let users = |kinds: &[Kind]| self.arguments.words(kinds);
        let all = users(&[Wrapper, Variable, Planning, PlanningOnce, PlanningAndApplying]);
        let (file, mut words, applied) = match purpose {
            Purpose::Alone => {
                let file = self.arguments.value("out").map_or(own_file("tfplan"), OsStr::to_owned);
                (file, [all, self.arguments.operands.clone()].concat(), None)
            }
            Purpose::Trial => {
                (own_file("trial"), [all, self.arguments.operands.clone()].concat(), None)
            }
            Purpose::BeforeApply => (own_file("tfplan"), all, None),
            Purpose::AfterApply(applied) => {
                let mut words = vec![self.variables_of(applied)?];
                words.extend(users(&[Wrapper, Variable, Planning, PlanningAndApplying]));
                words.extend(self.arguments.value("state-out").map(|it| option("-state=", it)));
                let is_saved = !self.arguments.operands.is_empty();
                if is_saved && applied.is_destruction {
                    words.push("-destroy".into());
                }
                (own_file("second"), words, Some(applied))
            }
        };
        // Terraform's listing can show a copy of a sensitive value, so it is never passed on.
        let mut output = Stdio::null();
        let mut relay = None;
        if let Purpose::BeforeApply = purpose {
            let (reader, writer) = io::pipe()?;
            output = writer.into();
            relay = Some(spawn_blocking(|| progress::relay(reader, io::stderr())));
        } else {
            words.push("-input=false".into());
        }
        words.extend(["-detailed-exitcode=false".into(), option("-out=", &file)]);
        let errors = match purpose {
            Purpose::Trial => File::create(own_file(ERRORS))?.into(),
            _ => Stdio::inherit(),
        };
        let again =
            if matches!(purpose, Purpose::Trial | Purpose::AfterApply(_)) { " again" } else { "" };
        tell(Severity::Note, &format!("running {} plan{again}", self.program.display()));
        let outcome = self
            .run("plan", words, |command| {
                // Without this, it ends by saying how to apply the file.
                command.stdout(output).stderr(errors).env("TF_IN_AUTOMATION", "1");
            })
            .await;
        if let Some(relay) = relay {
            _ = tokio::time::timeout(LAST_OUTPUT, relay).await;
        }
        outcome?;
        self.show(file, applied).await
    }

    /// The option for a file with the variables that the user's own arguments may not give again:
    /// those of a saved plan, or those that Terraform may have prompted for.
    fn variables_of(&self, applied: &Application) -> anyhow::Result<OsString> {
        let is_saved = !self.arguments.operands.is_empty();
        let wanted = applied.variables.iter().filter(|it| is_saved || it.is_required);
        let variables: serde_json::Value = wanted.map(|it| (&it.name, it.value.clone())).collect();
        let file = self.folder.path().join("applied.tfvars.json");
        fs::write(&file, variables.to_string()).context("cannot write a temporary file")?;
        Ok(option("-var-file=", file.as_os_str()))
    }

    pub async fn show(
        &mut self,
        file: OsString,
        applied: Option<&Application>,
    ) -> anyhow::Result<PlanOutput> {
        let mut json = tempfile::tempfile_in(self.folder.path())?;
        let ours = ["-json".into(), file.clone()];
        let mut is_shown = false;
        self.show_takes_variables &= !self.arguments.words(&[Kind::Variable]).is_empty();
        if self.show_takes_variables {
            let words = self.arguments.words(&[Kind::Wrapper, Kind::Variable]);
            let output = json.try_clone()?;
            let quietly = |command: &mut Command| _ = command.stdout(output).stderr(Stdio::null());
            is_shown = self.run("show", [words, ours.to_vec()].concat(), quietly).await.is_ok();
            self.show_takes_variables = is_shown;
        }
        if !is_shown {
            json = tempfile::tempfile_in(self.folder.path())?;
            let words = self.arguments.words(&[Kind::Wrapper]);
            let output = json.try_clone()?;
            self.run("show", [words, ours.to_vec()].concat(), |it| _ = it.stdout(output)).await?;
        }
        json.rewind()?;
        let name = format!("the output of {} show", self.program.display());
        let input = Input { name, reader: Box::new(json) };
        let roots = [self.arguments.folder()];
        let PlanFile { mut plans, sensitive, compares_nothing, application, mut configuration } =
            plan::read(input, &roots, &self.key, applied, Timestamp::now())?;
        let plan = plans.remove(0).plan;
        let doubt = compares_nothing.then_some(COMPARES_NOTHING);
        configuration.is_partial |= self.arguments.is_targeted();
        Ok(PlanOutput {
            plan,
            file,
            sensitive: sensitive.into(),
            application,
            configuration,
            doubt,
        })
    }

    /// What the last trial has printed to standard error.
    pub fn errors(&self) -> String {
        fs::read_to_string(self.folder.path().join(ERRORS)).unwrap_or_default()
    }

    pub async fn is_interrupted(&mut self) -> bool {
        tokio::select! {
            biased;
            () = self.proxy.signals.first() => true,
            () = std::future::ready(()) => false,
        }
    }

    pub async fn apply(&mut self, made: &PlanOutput) -> anyhow::Result<()> {
        let unknown =
            Unknown::new(self.key.clone(), Arc::clone(&made.sensitive), made.application.values());
        self.proxy.recording_proxy.recorder.set_hiding(Hiding::Unknown(unknown.into()));
        let mut kinds = vec![Kind::Wrapper, Kind::PlanningAndApplying, Kind::Applying];
        if !self.arguments.operands.is_empty() {
            // With a saved plan, it is for Terraform to say what it makes of the rest.
            kinds.extend([Kind::Variable, Kind::Planning, Kind::PlanningOnce]);
        } else if self.show_takes_variables || made.application.version >= APPLY_TAKES_VARIABLES {
            kinds.push(Kind::Variable);
        }
        let words = [self.arguments.words(&kinds), vec![made.file.clone()]].concat();
        self.run("apply", words, |command| _ = command.stdout(io::stderr())).await
    }

    /// It starts nothing once armtap has been asked to stop.
    async fn run(
        &mut self,
        verb: &str,
        words: Vec<OsString>,
        prepare: impl FnOnce(&mut Command),
    ) -> anyhow::Result<()> {
        let name = format!("{} {verb}", self.program.display());
        if self.is_interrupted().await {
            return Err(Interrupted).context(format!("{name} was not run"));
        }
        // Terraform takes this only before its command.
        let chdir = self.arguments.value("chdir").map(|it| option("-chdir=", it));
        let line = [self.program.clone()].into_iter().chain(chdir).chain([verb.into()]);
        let (mut command, _bundle) =
            self.proxy.command(self.context, &Vec::from_iter(line.chain(words)))?;
        for variable in VARIABLES {
            command.env_remove(variable);
        }
        prepare(&mut command);
        match child::supervise(command, &mut self.proxy.signals).await? {
            Ok(SUCCESS) => Ok(()),
            Ok(code) => bail!("{name}: it failed with status {code}"),
            Err(_) => bail!("{name}: it did not start; name the program with --terraform"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it was interrupted")]
pub struct Interrupted;

fn option(name: &str, value: &OsStr) -> OsString {
    OsString::from_iter([name.as_ref(), value])
}
