//! `plan`: runs `terraform plan` behind the proxy, adds what it says to the log, and explains it.

use std::ffi::OsString;
use std::io::Seek;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context as _, bail};
use foldhash::HashSet;
use jiff::Timestamp;

use super::args::PlanArgs;
use super::lease::{Joined, warn_of_losses};
use super::read::analyse;
use super::source::Source;
use super::{Context, NO_TRAFFIC, SUCCESS, child, tell};
use crate::analysis::Severity;
use crate::arm::ResourceId;
use crate::import::{self, Input};
use crate::record::{Entry, Plan, Planned};
use crate::redact::{Redactor, SecretKey};
use crate::report::{Report, planned};
use crate::sys;

pub fn plan(context: &Context, args: &PlanArgs) -> anyhow::Result<u8> {
    let mut joined = context.runtime.block_on(Joined::new(context, &args.proxy))?;
    let code = make_and_explain(context, args, &mut joined);
    context.runtime.block_on(joined.leave());
    code
}

fn make_and_explain(context: &Context, args: &PlanArgs, joined: &mut Joined) -> anyhow::Result<u8> {
    let key = context.home()?.redaction_key()?;
    let plan = context.runtime.block_on(make(context, args, joined, &key));
    let summary = context.runtime.block_on(joined.summary())?;
    warn_of_losses(&summary);
    let mut plan = plan?;

    let source = Source::Proxy(joined.client.clone(), context);
    let mut last_seq = 0;
    let mut analyzer =
        analyse(&source, None, args.gate.history(), |_, entry| last_seq = entry.seq.max(last_seq))?;
    analyzer.vet(&mut plan, &key);
    let entry = Redactor::new(key).entry(Entry::plan(Timestamp::now(), plan));
    let seq = context.runtime.block_on(joined.client.record(&entry)).unwrap_or_else(|error| {
        tell(
            Severity::Warning,
            &format!(
                "the plan was not added to the log, so `armtap report` will not \
                 know of it: {error:#}"
            ),
        );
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
    let code = args.gate.pass(&report, shown, &analyzer)?;
    if code == SUCCESS && summary.exchanges == 0 && !families.is_empty() {
        let advice = "Check that it runs on this machine, and not remotely or in a container";
        tell(
            Severity::Warning,
            &format!(
                "the plan read nothing from Azure through the proxy, so it was not judged. {advice}"
            ),
        );
        return Ok(NO_TRAFFIC);
    }
    Ok(code)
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
    joined: &mut Joined,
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
    run(context, joined, &planning, Stdio::null())
        .await
        .with_context(|| format!("{program} plan"))?;

    let mut json = tempfile::tempfile_in(folder.path())?;
    let showing: Vec<_> = start.chain(["show".into(), "-json".into(), file]).collect();
    run(context, joined, &showing, json.try_clone()?.into())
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
    joined: &mut Joined,
    words: &[OsString],
    output: Stdio,
) -> anyhow::Result<()> {
    let (mut command, _bundle) = joined.command(context, words)?;
    command.stdout(output);
    match child::supervise(command, &mut joined.signals).await? {
        Ok(SUCCESS) => Ok(()),
        Ok(code) => bail!("it failed with status {code}, so nothing was judged"),
        Err(_) => bail!("it did not start; name the program with --terraform"),
    }
}
