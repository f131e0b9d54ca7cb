//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use std::ffi::OsString;
use std::io::Seek;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context as _, bail};
use foldhash::HashSet;
use jiff::Timestamp;

use super::args::PlanArgs;
use super::own_proxy::{OwnProxy, label_of};
use super::source::Source;
use super::{BAD_INPUT, Context, NOT_JUDGED, SUCCESS, child, tell};
use crate::analysis::{Analyzer, Severity};
use crate::arm::ResourceId;
use crate::audit::analyse;
use crate::import::{self, Input};
use crate::record::{Entry, Filter, Plan, Planned};
use crate::redact::{Redactor, SecretKey};
use crate::report::{Report, planned};
use crate::sys;

pub fn plan(context: &Context, args: &PlanArgs) -> anyhow::Result<u8> {
    let label =
        args.label.clone().unwrap_or_else(|| label_of(&[args.terraform.clone(), "plan".into()]));
    let mut proxy = context.runtime.block_on(OwnProxy::start(context, &args.proxy, label))?;
    let key = context.home()?.redaction_key()?;
    let plan = context.runtime.block_on(make(context, args, &mut proxy, &key));
    context.runtime.block_on(proxy.wind_down());
    let code = plan.and_then(|plan| explain(context, args, &proxy, plan, key));
    context.runtime.block_on(proxy.finish(*code.as_ref().unwrap_or(&BAD_INPUT)));
    code
}

fn explain(
    context: &Context,
    args: &PlanArgs,
    proxy: &OwnProxy,
    mut plan: Plan,
    key: SecretKey,
) -> anyhow::Result<u8> {
    let is_refresh = |word: &OsString| {
        let option = word.to_str().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
        matches!(option.trim_start_matches('-'), "refresh-only" | "refresh-only=true")
    };
    if args.arguments.iter().any(is_refresh) {
        return not_judged("with -refresh-only, it does not compare the configuration with Azure");
    }
    let (mut last_seq, mut logged, everything) = (0, 0, Filter::default());
    let is_ours = |entry: &Entry| entry.run.as_ref() == Some(&proxy.run.id);
    let source = Source::of(context, proxy.stored.clone());
    let mut analyzer = analyse(Analyzer::default(), source.history(None)?, |_, entry| {
        last_seq = entry.seq.max(last_seq);
        logged += u64::from(is_ours(entry) && entry.is_exchange());
    })?;
    analyzer.vet(&mut plan, &key);
    let entry = Redactor::new(key).entry(Entry::plan(Timestamp::now(), plan));
    proxy.front.recorder.plan(Entry::clone(&entry));
    context.runtime.block_on(proxy.front.recorder.settle());
    let mut newer = proxy.stored.entries(last_seq, &everything).flatten();
    let seq =
        newer.find(|it| is_ours(it) && it.plan.is_some()).map(|it| it.seq).unwrap_or_else(|| {
            let remark =
                "the plan was not added to the log, so `armtap report` will not know of it";
            tell(Severity::Warning, remark);
            last_seq
        });
    let entry = entry.numbered(seq);
    let earlier = analyzer.verdict(Timestamp::now()).findings;
    let over: HashSet<_> = earlier.into_iter().filter(|it| !it.active).map(|it| it.id).collect();
    analyzer.push(&entry);

    // The store is shared with every other configuration, and their findings are not this plan's.
    // Nor are those that were over before it.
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
    let changes = Some(planned::changes(resources.iter()));
    let report = Report { plan: changes, ..Report::new(verdict, &context.config.ignore) };
    let mut shown = analyzer.resources();
    shown.retain(|resource| is_planned(&resource.id));
    let code = args.gate.pass(&report, shown, &source, &everything)?;
    match proxy.front.recorder.tally.exchanges.load(Relaxed) {
        _ if code != SUCCESS => Ok(code),
        0 if !families.is_empty() => not_judged(
            "it read nothing from Azure through the proxy. Check that it runs on this machine, and not remotely or in a container",
        ),
        exchanges if logged < exchanges => not_judged("the log lacks some of what it read"),
        _ => Ok(code),
    }
}

fn not_judged(reason: &str) -> anyhow::Result<u8> {
    tell(Severity::Warning, &format!("the plan was not judged: {reason}"));
    Ok(NOT_JUDGED)
}

/// The user's arguments, with the few that armtap has to act on set apart.
#[derive(Default)]
struct Arguments {
    /// Terraform takes this only before its command.
    chdir: Option<OsString>,
    /// Where the user wants the plan to be kept.
    out: Option<OsString>,
    rest: Vec<OsString>,
}

impl Arguments {
    fn sort(words: &[OsString]) -> Self {
        let (mut sorted, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            let option = word
                .to_str()
                .filter(|it| it.starts_with('-'))
                .unwrap_or_default()
                .trim_start_matches('-');
            let (name, value) =
                option.split_once('=').map_or((option, None), |(name, it)| (name, Some(it)));
            let mut value = || value.map(OsString::from).or_else(|| words.next().cloned());
            match name {
                "chdir" => sorted.chdir = value(),
                "out" => sorted.out = value(),
                // With this, Terraform's errors would go to its standard output, which is not shown.
                "json" => {}
                _ => sorted.rest.push(word.clone()),
            }
        }
        sorted
    }
}

async fn make(
    context: &Context,
    args: &PlanArgs,
    proxy: &mut OwnProxy,
    key: &SecretKey,
) -> anyhow::Result<Plan> {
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
    let (mut plans, sources) =
        import::plan::read(input, &[chdir.map(PathBuf::from).unwrap_or_default()], key)?;
    Ok(Plan { started: Some(started), edited: sources.edited(), ..plans.remove(0).plan })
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
