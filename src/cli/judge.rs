//! Adds a plan that armtap has run to the log, and makes its report.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::anyhow;
use foldhash::HashSet;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::args::Gate;
use super::source::Source;
use super::terraform::{Interrupted, PlanOutput, Terraform};
use super::{Context, NOT_JUDGED, SUCCESS, tell};
use crate::analysis::{Analysis, Analyzer, Finding, Resource, Severity, keep_with_related};
use crate::arm::ResourceId;
use crate::audit::analyse;
use crate::log::{Focus, Log, Recorder};
use crate::plan::arguments::Arguments;
use crate::record::{Action, Entry, Filter, Plan, Planned, Stage};
use crate::redact::{Redactor, SecretKey, Sensitive};
use crate::report::repairs::Repairs;
use crate::report::{Report, planned};
use crate::sys::Signals;

/// The run that makes the plans, as far as explaining them needs it.
#[derive(Clone)]
pub struct Judge {
    context: Context,
    run_id: String,
    recorder: Recorder,
    log: Arc<Log>,
    key: SecretKey,
    /// The ids of the findings that were over before the run's first plan, once that is known.
    already_ended: Option<HashSet<String>>,
    /// The stretch of time that a report's totals count.
    counted: Filter,
    arguments: Arguments,
}

pub struct Judged {
    pub report: Report,
    /// Why its having no change to a resource would prove nothing.
    pub doubt: Option<&'static str>,
    pub repairs: Repairs,
    resources: Vec<Resource>,
    sensitive: Arc<Sensitive>,
    already_ended: HashSet<String>,
}

impl Judge {
    pub fn new(context: &Context, Terraform { proxy, key, arguments, .. }: &Terraform) -> Self {
        Self {
            context: context.clone(),
            run_id: proxy.run.id.clone(),
            recorder: proxy.recording_proxy.recorder.clone(),
            log: Arc::clone(&proxy.log),
            key: key.clone(),
            already_ended: None,
            counted: Filter::default(),
            arguments: arguments.clone(),
        }
    }

    /// One whose totals leave out what came before the run, which is all that an apply rests on.
    pub fn of_apply(context: &Context, terraform: &Terraform) -> Self {
        let counted = Filter { since: Some(terraform.proxy.run.started), ..Filter::default() };
        Self { counted, ..Self::new(context, terraform) }
    }

    /// One that also reports the findings that an earlier plan of the run has ended.
    pub fn since(self, first: Option<&Judged>) -> Self {
        Self { already_ended: first.map(|it| it.already_ended.clone()), ..self }
    }

    /// Judges the run's last plan, prints its report, and gives the exit status.
    pub async fn conclude(
        self,
        made: anyhow::Result<PlanOutput>,
        gate: Gate,
        signals: &mut Signals,
    ) -> anyhow::Result<u8> {
        let mut made = match made {
            Err(error) if error.is::<Interrupted>() => return not_judged(&format!("{error:#}")),
            made => made?,
        };
        let explain = move || match self.judge(&mut made) {
            Ok(judged) => self.print(judged, gate),
            Err(error) => not_judged(&format!("{error:#}")),
        };
        unless_interrupted(signals, explain).await
    }

    /// Judges a plan that further steps depend on. The outer error is an interruption.
    pub async fn first(
        &self,
        mut made: PlanOutput,
        signals: &mut Signals,
    ) -> anyhow::Result<(PlanOutput, anyhow::Result<Judged>)> {
        let judge = self.clone();
        let work = spawn_blocking(move || {
            let judged = catch_unwind(AssertUnwindSafe(|| judge.judge(&mut made)));
            (made, judged.unwrap_or_else(|_| Err(anyhow!("armtap failed"))))
        });
        tokio::select! {
            biased;
            () = signals.first() => Err(Interrupted.into()),
            done = work => Ok(done?),
        }
    }

    fn source(&self, sensitive: &Arc<Sensitive>) -> Source<'_> {
        Source::of(&self.context, Arc::clone(&self.log)).hiding(Some(Arc::clone(sensitive)))
    }

    /// Puts all that the run has recorded into the log.
    fn settle(&self) {
        self.context.runtime.block_on(self.recorder.settle());
        // Otherwise it is read from the inbox. What stands in the way is told at the end.
        _ = self.log.merge();
    }

    fn focus(&self) -> Focus {
        Focus::Run(self.run_id.clone())
    }

    /// Analyses the history of a plan's resources, adds the plan to that and to the log, and makes the report.
    fn judge(&self, made: &mut PlanOutput) -> anyhow::Result<Judged> {
        let mut plan = made.plan.clone();
        let sensitive = Arc::clone(&made.sensitive);
        self.settle();
        let exchanges = self.recorder.counts.exchanges.load(Relaxed);
        let mut last_seq = 0;
        let mut logged = 0;
        let entries = self
            .source(&sensitive)
            .history(&Focus::Plan(self.run_id.clone(), plan.clone().into()))?;
        let mut analyzer = analyse(Analyzer::counting(&self.counted), entries, |_, entry| {
            last_seq = entry.seq.max(last_seq);
            logged += u64::from(self.has_made(entry) && entry.is_exchange());
        })?;
        let doubt =
            made.doubt.or((logged < exchanges).then_some("the log lacks some of what it read"));
        if doubt.is_some() {
            plan.resources.retain(Planned::is_listed);
            plan.partial = true;
        }
        let listed = self.key.listed(&plan);
        let follows_apply = plan.stage == Some(Stage::AfterApply);
        // A resource with no change would end its findings, which a plan that is in doubt must not do.
        plan.resources.retain(|it| doubt.is_none() || it.action != Action::NoOp);

        analyzer.prepare_plan(&mut plan, &self.key);
        let entry = self.add_to_log(plan, last_seq);
        let already_ended = self.already_ended.clone().unwrap_or_else(|| {
            let earlier = analyzer.analysis(Timestamp::now()).findings;
            earlier.into_iter().filter(|it| !it.active).map(|it| it.id).collect()
        });
        analyzer.push(&entry);

        let resources = entry.plan.as_ref().map_or(&[][..], |plan| &plan.resources);
        let is_planned = is_in_families_of(resources);
        let mut analysis = analyzer.analysis(Timestamp::now());
        keep_those_of_plan(&mut analysis.findings, resources, &already_ended);
        let changes = planned::changes(&listed, &analyzer.take_judgements());
        let mut report = Report {
            is_plan_in_doubt: doubt.is_some(),
            plan_warning: doubt.map(|doubt| format!("the plan was not judged: {doubt}")),
            follows_apply,
            ..Report::new(analysis, &self.context.config.ignore).with_plan(changes)
        };
        let repairs = Repairs::propose(&mut report, &mut made.configuration, Some(&self.arguments));
        let mut resources = analyzer.resources();
        resources.retain(|resource| is_planned(&resource.id));
        Ok(Judged { report, doubt, repairs, resources, sensitive, already_ended })
    }

    /// Prints a report, and gives the exit status for it.
    pub fn print(&self, judged: Judged, gate: Gate) -> anyhow::Result<u8> {
        let Judged { report, doubt, resources, sensitive, .. } = judged;
        let source = self.source(&sensitive);
        let report = Report { made: gate.made(&source, None), ..report };
        match (gate.print(&report, resources, &source, &self.focus(), &Filter::default())?, doubt) {
            (SUCCESS, Some(doubt)) => not_judged(doubt),
            (code, _) => Ok(code),
        }
    }

    /// Prints a report of the run's writes that Azure refused, if there are any.
    pub fn tell_of_refusals(&self, sensitive: Arc<Sensitive>, gate: Gate) -> anyhow::Result<()> {
        self.settle();
        let source = self.source(&sensitive);
        let mut writes = HashSet::default();
        let analyzer = analyse(
            Analyzer::counting(&self.counted),
            source.history(&self.focus())?,
            |_, entry| {
                if self.has_made(entry) && entry.is_write() {
                    writes.insert(entry.seq);
                }
            },
        )?;
        let mut findings = analyzer.refusals();
        findings.retain(|finding| finding.evidence.iter().any(|seq| writes.contains(seq)));
        if !findings.is_empty() {
            let mut resources = analyzer.resources();
            resources.retain(|resource| findings.iter().any(|it| it.resource == resource.id));
            let analysis = Analysis { findings, ..analyzer.analysis(Timestamp::now()) };
            let report = Report { made: gate.made(&source, None), ..Report::new(analysis, &[]) };
            gate.print(&report, resources, &source, &self.focus(), &Filter::default())?;
        }
        Ok(())
    }

    fn has_made(&self, entry: &Entry) -> bool {
        entry.run.as_ref() == Some(&self.run_id)
    }

    /// Adds the plan to a log that has been read as far as `last_seq`, and gives its entry.
    /// Gives the plan's entry, with the number that it got.
    fn add_to_log(&self, plan: Plan, last_seq: u64) -> Entry {
        let entry = Redactor::new(self.key.clone()).entry(Entry::plan(Timestamp::now(), plan));
        self.recorder.plan(Entry::clone(&entry));
        self.settle();
        let newer =
            self.log.read().into_iter().flat_map(|log| log.rows(last_seq, &Filter::default()));
        let mut newer = newer.filter_map(|row| row.ok()?.summary().ok());
        let logged = newer.find(|it| it.run.as_ref() == Some(&self.run_id) && it.plan.is_some());
        if logged.is_none() {
            let remark =
                "the plan was not added to the log, so `armtap report` will not know of it";
            tell(Severity::Warning, remark);
        }
        entry.numbered(logged.map_or(last_seq, |it| it.seq)).into_entry()
    }
}

/// A test for the ids that lie under the same top-level resource as one of these. What has no ARM id passes.
fn is_in_families_of(resources: &[Planned]) -> impl Fn(&str) -> bool + use<> {
    let families: HashSet<_> = resources.iter().filter_map(Planned::family).collect();
    move |id| ResourceId::parse(id).is_none_or(|id| families.contains(id.family_key()))
}

/// The log is shared with every other configuration, and their findings are not this plan's. Nor are
/// those that had ended before it.
fn keep_those_of_plan(
    findings: &mut Vec<Finding>,
    resources: &[Planned],
    already_ended: &HashSet<String>,
) {
    let is_planned = is_in_families_of(resources);
    let addresses: HashSet<_> = resources.iter().map(|it| &it.address).collect();
    keep_with_related(findings, |finding| {
        let has_just_ended =
            finding.severity > Severity::Note && !already_ended.contains(&finding.id);
        finding.symptom_of.is_none()
            && (finding.active || has_just_ended)
            && is_planned(&finding.resource)
            && finding.client.as_ref().is_some_and(|it| addresses.contains(&it.address))
    });
}

pub async fn unless_interrupted(
    signals: &mut Signals,
    explain: impl FnOnce() -> anyhow::Result<u8> + Send + 'static,
) -> anyhow::Result<u8> {
    tokio::select! {
        biased;
        () = signals.first() => not_judged(&Interrupted.to_string()),
        code = async { spawn_blocking(explain).await } => code.unwrap_or_else(|_| not_judged("armtap failed")),
    }
}

pub fn not_judged(reason: &str) -> anyhow::Result<u8> {
    tell(Severity::Warning, &format!("the plan was not judged: {reason}"));
    Ok(NOT_JUDGED)
}
