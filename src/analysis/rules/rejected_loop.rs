//! `rejected-loop`: the same write keeps being refused, or its operation keeps failing.

use jiff::SignedDuration;

use super::{Site, counted};
use crate::analysis::changes::{equivalent, leaves};
use crate::analysis::episode::{Episode, Method, Outcome};
use crate::analysis::tally::Tally;
use crate::analysis::{Cause, Finding, Rule, Severity, Suspect};
use crate::arm::ArmError;
use crate::json::{Doc, Node, Path};

const NOTE_FROM: u64 = 2;
const ERROR_FROM: u64 = 5;
/// How long an error that often passes by itself is given to do so. SDKs retry for minutes.
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Default)]
pub(in crate::analysis) struct RejectedLoop(Option<Box<Run>>);

#[derive(Clone)]
struct Run {
    tally: Tally,
    /// The rejections that were not a reason to wait.
    refusals: u64,
    method: Method,
    sent: Option<Doc>,
    held: Option<Doc>,
    error: ArmError,
}

impl RejectedLoop {
    /// Gives the finding that this write ends, if it ends one.
    pub fn observe(&mut self, site: &Site, episode: &Episode) -> Option<Finding> {
        let error = match &episode.outcome {
            Outcome::Rejected(error) => error,
            Outcome::Accepted => {
                // A loop that deletes what failed, to try again, is not over.
                let clears_up = episode.method == Method::Delete
                    && self
                        .0
                        .as_ref()
                        .is_some_and(|run| run.method != Method::Delete && run.error.status == 200);
                return if clears_up { None } else { std::mem::take(self).finding(site) };
            }
            Outcome::Unknown => return None,
        };
        let is_same = |run: &Run| {
            run.method == episode.method
                && (run.method == Method::Delete
                    || equivalent(
                        site.profile,
                        &site.mount.scope,
                        run.sent.as_ref(),
                        episode.sent.as_ref(),
                    ))
        };
        let ended = if self.0.as_deref().is_some_and(is_same) {
            None
        } else {
            std::mem::take(self).finding(site)
        };
        let run = self.0.get_or_insert_with(|| {
            Box::new(Run {
                tally: Tally::default(),
                refusals: 0,
                method: episode.method,
                sent: episode.sent.clone(),
                held: None,
                error: error.clone(),
            })
        });
        run.tally.add(&episode.at);
        run.held = episode.before.doc().cloned();
        if error.wait().is_none() {
            run.refusals += 1;
            run.error = error.clone();
        }
        ended
    }

    pub fn finding(&self, site: &Site) -> Option<Finding> {
        let run = self.0.as_ref().filter(|run| run.tally.count >= NOTE_FROM)?;
        let may_pass =
            run.error.may_pass() && run.tally.last().duration_since(run.tally.first) < PATIENCE;
        let severity =
            if run.refusals >= ERROR_FROM && !may_pass { Severity::Error } else { Severity::Note };
        let verb = if run.error.status == 200 { "failed" } else { "were refused" };
        let writes = counted(run.tally.count, &format!("identical {}", run.method.name()));
        let mut finding = Finding::new(
            Rule::RejectedLoop,
            severity,
            format!("{writes} {verb}: {}", run.error.summary()),
            &run.tally,
        );
        if !run.error.message.is_empty() {
            finding.notes.push(format!("Azure says: {}", run.error.message));
        }
        match run.error.wait() {
            Some(reason) => finding.notes.push(format!("the client is right to retry: {reason}")),
            None if may_pass => {
                finding.notes.push("this error often passes by itself within minutes".into())
            }
            None => finding.suspects = run.named_fields(site),
        }
        Some(finding)
    }
}

impl Run {
    /// The fields that the error's target or message names, in the request or missing from it.
    fn named_fields(&self, site: &Site) -> Vec<Suspect> {
        let (scope, error) = (&site.mount.scope, &self.error);
        let words = error.message.split(|c: char| !(c.is_alphanumeric() || "._".contains(c)));
        // In prose, only a word with a dot or an inner capital is surely the name of a field.
        let is_name =
            |word: &&str| word.contains('.') || word.chars().skip(1).any(char::is_uppercase);
        let names: Vec<&str> = std::iter::once(error.target.as_str())
            .chain(words.map(|word| word.trim_matches('.')).filter(is_name))
            .collect();

        let documents = [&self.sent, &self.held].into_iter().flatten();
        let mut fields: Vec<Path> = documents
            .flat_map(|doc| leaves(site.profile, scope, doc.node()))
            .map(|leaf| leaf.path)
            .collect();
        // An error may name a block as well as a value.
        fields.extend(
            fields
                .iter()
                .map(Path::parent)
                .filter(|parent| parent.0.len() > scope.0.len().max(1))
                .collect::<Vec<_>>(),
        );
        let value = |doc: &Option<Doc>, path: &Path| {
            path.below(scope)
                .find(doc.as_ref().filter(|_| scope.covers(path))?.node())
                .map(Node::to_value)
        };
        let mut paths: Vec<Path> =
            names.iter().filter_map(|name| best_match(name, &fields)).collect();
        if paths.is_empty() && error.target.contains('.') {
            // The field is in neither document, so Azure's own name for it is all there is.
            let named: Option<Path> = error.target.parse().ok();
            let list = scope.parent();
            paths.extend(named.map(|named| match named.0[0].as_key().zip(list.last_key()) {
                Some((first, list)) if is_same_name(first, list) => {
                    scope.join(&Path(named.0[1..].to_vec()))
                }
                _ => named,
            }));
        }
        let mut suspects: Vec<Suspect> = Vec::new();
        for path in paths {
            if suspects.len() < 3 && suspects.iter().all(|suspect| suspect.keyed_path() != path) {
                suspects.push(Suspect::new(
                    &path,
                    Cause::Refused,
                    value(&self.sent, &path),
                    value(&self.held, &path),
                ));
            }
        }
        suspects
    }
}

/// Errors say `agentPoolProfile` for `agentPoolProfiles[…]`.
fn is_same_name(a: &str, b: &str) -> bool {
    a.trim_end_matches('s').eq_ignore_ascii_case(b.trim_end_matches('s'))
}

/// The field whose path ends most like the dotted `name`.
fn best_match(name: &str, fields: &[Path]) -> Option<Path> {
    let likeness = |path: &Path| {
        let keys = path.0.iter().rev().filter_map(|step| step.as_key());
        let same = |(key, part): &(&str, &str)| is_same_name(key, part);
        path.last_key().map_or(0, |_| keys.zip(name.rsplit('.')).take_while(same).count())
    };
    fields.iter().rev().max_by_key(|path| likeness(path)).filter(|path| likeness(path) > 0).cloned()
}
