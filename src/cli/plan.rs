//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use std::ffi::OsString;
use std::io::Seek;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context as _, bail};
use foldhash::HashSet;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::args::{Gate, PlanArgs};
use super::own_proxy::{OwnProxy, label_of};
use super::source::Source;
use super::stored::Stored;
use super::{BAD_INPUT, Context, NOT_JUDGED, SUCCESS, child, tell};
use crate::analysis::{Analyzer, Severity};
use crate::arm::ResourceId;
use crate::audit::analyse;
use crate::import::Input;
use crate::plan::arguments::{Arguments, switch};
use crate::plan::{self, PlanFile};
use crate::record::{Action, Entry, Filter, Plan, Planned};
use crate::redact::{Redactor, SecretKey, Sensitive};
use crate::report::{Report, planned};
use crate::store::Recorder;
use crate::sys;

pub const COMPARES_NOTHING: &str = "it compares no resource with the configuration, as with -refresh-only or a -target that matches nothing";

/// A plan that Terraform has made.
struct Made {
    plan: Plan,
    sensitive: Arc<Sensitive>,
    /// Why its having no change to a resource would prove nothing.
    doubt: Option<&'static str>,
}

/// The run that made a plan, as far as explaining that needs it.
struct Planner {
    context: Context,
    run_id: String,
    recorder: Recorder,
    stored: Stored,
    key: SecretKey,
}

pub async fn plan(context: &Context, args: PlanArgs) -> anyhow::Result<u8> {
    let label =
        args.label.clone().unwrap_or_else(|| label_of(&[args.terraform.clone(), "plan".into()]));
    let mut proxy = OwnProxy::start(context, &args.proxy, label).await?;
    let planner = Planner {
        context: context.clone(),
        run_id: proxy.run.id.clone(),
        recorder: proxy.front.recorder.clone(),
        stored: proxy.stored.clone(),
        key: context.home()?.redaction_key()?,
    };
    planner.recorder.hold();
    let made = make(context, &args, &mut proxy, &planner.key).await;
    planner.recorder.release(made.as_ref().ok().map(|made| Arc::clone(&made.sensitive)));
    proxy.wind_down().await;

    let code = match made {
        Err(error) => Err(error),
        Ok(made) => tokio::select! {
            biased;
            () = proxy.signals.first() => not_judged("it was interrupted"),
            code = async { spawn_blocking(move || planner.explain(made, args.gate)).await } => {
                code.unwrap_or_else(|_| not_judged("armtap failed"))
            }
        },
    };
    proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)).await;
    code
}

impl Planner {
    fn explain(&self, Made { mut plan, sensitive, doubt }: Made, gate: Gate) -> anyhow::Result<u8> {
        let (mut last_seq, mut logged) = (0, 0);
        let source = Source::of(&self.context, self.stored.clone()).hiding(Some(sensitive));
        let mut analyzer = analyse(Analyzer::default(), source.history(None)?, |_, entry| {
            last_seq = entry.seq.max(last_seq);
            logged += u64::from(self.has_made(entry) && entry.is_exchange());
        })?;
        let needs_a_read = |it: &Planned| it.action != Action::Forget && it.family().is_some();
        let doubt = doubt.or(match self.recorder.tally.exchanges.load(Relaxed) {
            0 if plan.resources.iter().any(needs_a_read) => Some(
                "it read nothing from Azure through the proxy. Check that it runs on this machine, and not remotely or in a container",
            ),
            exchanges if logged < exchanges => Some("the log lacks some of what it read"),
            _ => None,
        });
        if doubt.is_some() {
            // What is not judged must end no finding.
            plan.resources.retain(|resource| resource.action != Action::NoOp);
            plan.partial = true;
        }
        analyzer.vet(&mut plan, &self.key);
        let entry = self.log(plan, last_seq);
        let earlier = analyzer.verdict(Timestamp::now()).findings;
        let over: HashSet<_> =
            earlier.into_iter().filter(|it| !it.active).map(|it| it.id).collect();
        analyzer.push(&entry);

        // The store is shared with every other configuration, and their findings are not this
        // plan's. Nor are those that were over before it.
        let resources = entry.plan.as_ref().map_or(&[][..], |plan| &plan.resources);
        let families: HashSet<_> = resources.iter().filter_map(Planned::family).collect();
        let addresses: HashSet<_> = resources.iter().map(|it| &it.address).collect();
        let is_planned =
            |id: &str| ResourceId::parse(id).is_some_and(|id| families.contains(id.family_key()));
        let mut verdict = analyzer.verdict(Timestamp::now());
        verdict.keep_with_kin(|finding| {
            finding.symptom_of.is_none()
                && (finding.active || !over.contains(&finding.id))
                && is_planned(&finding.resource)
                && finding.client.as_ref().is_some_and(|it| addresses.contains(&it.address))
        });
        let report = Report {
            plan: Some(planned::changes(resources.iter())),
            is_plan_in_doubt: doubt.is_some(),
            ..Report::new(verdict, &self.context.config.ignore)
        };
        let mut shown = analyzer.resources();
        shown.retain(|resource| is_planned(&resource.id));
        match (gate.pass(&report, shown, &source, &Filter::default())?, doubt) {
            (SUCCESS, Some(doubt)) => not_judged(doubt),
            (code, _) => Ok(code),
        }
    }

    fn has_made(&self, entry: &Entry) -> bool {
        entry.run.as_ref() == Some(&self.run_id)
    }

    /// Adds the plan to a log that has been read as far as `last_seq`, and gives its entry.
    fn log(&self, plan: Plan, last_seq: u64) -> Entry {
        let entry = Redactor::new(self.key.clone()).entry(Entry::plan(Timestamp::now(), plan));
        self.recorder.plan(Entry::clone(&entry));
        self.context.runtime.block_on(self.recorder.settle());
        let mut newer = self.stored.entries(last_seq, &Filter::default()).flatten();
        let logged = newer.find(|it| self.has_made(it) && it.plan.is_some());
        if logged.is_none() {
            let remark =
                "the plan was not added to the log, so `armtap report` will not know of it";
            tell(Severity::Warning, remark);
        }
        entry.numbered(logged.map_or(last_seq, |it| it.seq)).into_entry()
    }
}

fn not_judged(reason: &str) -> anyhow::Result<u8> {
    tell(Severity::Warning, &format!("the plan was not judged: {reason}"));
    Ok(NOT_JUDGED)
}

async fn make(
    context: &Context,
    args: &PlanArgs,
    proxy: &mut OwnProxy,
    key: &SecretKey,
) -> anyhow::Result<Made> {
    let Arguments { chdir, out, rest } = Arguments::sort(&args.arguments);
    // A plan has every secret of its state. The folder goes when this returns, whatever the outcome.
    let folder =
        sys::private_temporary_dir("armtap-plan-").context("cannot make a temporary directory")?;
    let file = out.unwrap_or_else(|| folder.path().join("tfplan").into());
    let option = |name: &str, value: &OsString| OsString::from_iter([name.into(), value.clone()]);
    let start =
        [args.terraform.clone()].into_iter().chain(chdir.iter().map(|it| option("-chdir=", it)));
    let program = args.terraform.display();

    // Its own listing has secrets in it too, so it is not shown, and nobody would see a prompt.
    let ours = ["-input=false".into(), "-detailed-exitcode=false".into(), option("-out=", &file)];
    let planning: Vec<_> = start.clone().chain(["plan".into()]).chain(rest).chain(ours).collect();
    tell(Severity::Note, &format!("running {program} plan"));
    let started = Timestamp::now();
    run(context, proxy, &planning, Stdio::null())
        .await
        .with_context(|| format!("{program} plan"))?;

    let mut json = tempfile::tempfile_in(folder.path())?;
    let showing: Vec<_> = start.chain(["show".into(), "-json".into(), file]).collect();
    run(context, proxy, &showing, json.try_clone()?.into())
        .await
        .with_context(|| format!("{program} show"))?;
    json.rewind()?;
    let input = Input { name: format!("the output of {program} show"), reader: Box::new(json) };
    let PlanFile { mut plans, sources, sensitive, compares_nothing } =
        plan::read(input, &[chdir.map(PathBuf::from).unwrap_or_default()], key)?;
    let doubt = if compares_nothing || switch("refresh-only", &args.arguments) == Some(true) {
        Some(COMPARES_NOTHING)
    } else if switch("refresh", &args.arguments) == Some(false) {
        Some("with -refresh=false, it does not look at what Azure holds")
    } else {
        None
    };
    let plan = Plan { started: Some(started), edited: sources.edited(), ..plans.remove(0).plan };
    Ok(Made { plan, sensitive: sensitive.into(), doubt })
}

async fn run(
    context: &Context,
    proxy: &mut OwnProxy,
    words: &[OsString],
    output: Stdio,
) -> anyhow::Result<()> {
    let (mut command, _bundle) = proxy.command(context, words)?;
    command.stdout(output);
    match child::supervise(command, &mut proxy.signals).await? {
        Ok(SUCCESS) => Ok(()),
        Ok(code) => bail!("it failed with status {code}, so nothing was judged"),
        Err(_) => bail!("it did not start; name the program with --terraform"),
    }
}
