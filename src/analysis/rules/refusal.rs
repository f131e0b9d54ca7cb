//! What is said of a write that Azure refused: its words, and the field that they are about.

use indexmap::IndexSet;

use super::Tally;
use crate::analysis::compare::changes::leaves_of;
use crate::analysis::compare::difference::{self, Shape};
use crate::analysis::finding::{Cause, Finding, RuleName, Severity, Suspect};
use crate::analysis::timeline::{Mount, Refusal};
use crate::arm::{ArmError, Profile};
use crate::json::{Doc, Node, Path, PathSet, Step};
use crate::words::WORDS;

const MOST_SUSPECTS: usize = 5;

/// For the write that made an apply fail. Nobody need have repeated it.
pub(in crate::analysis) fn alone(mount: &Mount, refusal: &Refusal, profile: &Profile) -> Finding {
    let mut tally = Tally::default();
    let method = refusal.method.name();
    tally.add(&refusal.at);
    let title = match refusal.error.status {
        Some(_) => format!("Azure refused this {method}"),
        None => format!("Azure accepted this {method}, and then failed to carry it out"),
    };
    let mut finding = Finding {
        rule: RuleName::RejectedLoop,
        child: (!mount.base.is_root()).then(|| mount.target.to_string()),
        suspects: suspects(mount, refusal, profile),
        ..tally.finding(Severity::Error, title)
    };
    quote(&refusal.error, &mut finding);
    finding
}

/// Adds Azure's code to the title, and its message as a note.
pub(super) fn quote(error: &ArmError, finding: &mut Finding) {
    finding.title.extend([": ", &error.summary()]);
    finding.background.quotes.push(error.summary());
    if !error.message.is_empty() {
        finding.background.quotes.push(error.message.clone());
        finding.notes.push(format!("Azure says: {}", error.message));
    }
}

pub(super) fn suspects(mount: &Mount, refusal: &Refusal, profile: &Profile) -> Vec<Suspect> {
    let Refusal { error, sent, held, .. } = refusal;
    sent.iter().flat_map(|sent| fields(error, sent, held.as_ref(), mount, profile)).collect()
}

/// From the error, or else from what the write would change.
pub(super) fn fields(
    error: &ArmError,
    sent: &Doc,
    held: Option<&Doc>,
    mount: &Mount,
    profile: &Profile,
) -> Vec<Suspect> {
    let base = &mount.base;
    let changed: Vec<Path> =
        held.map(|held| would_change(sent, held, base, profile)).unwrap_or_default();
    // An error may name a block as well as a value. What the write changes is the likeliest.
    let values =
        [Some(sent), held].into_iter().flatten().flat_map(|doc| leaves_of(base, doc.node()));
    let mut fields = IndexSet::new();
    for path in changed.iter().cloned().chain(values.filter(|path| !profile.is_read_only(path))) {
        fields.extend((base.0.len() + 1..=path.0.len()).rev().map(|steps| path.head(steps)));
    }
    fields.retain(|path| path.last_key().is_some_and(|key| key != "properties"));

    // In prose, only a word with a dot or an inner capital is surely the name of a field.
    let words = error.message.split(|c: char| !(c.is_alphanumeric() || "._".contains(c)));
    let is_name = |word: &&str| word.contains('.') || word.chars().skip(1).any(char::is_uppercase);
    let in_message = words.map(|word| word.trim_matches('.')).filter(is_name);
    let changes: PathSet = changed.iter().collect();
    let find = |name: &str| best_match(name, &fields, &changes);
    let own_name = mount.target.name();
    let targets = error
        .targets
        .iter()
        .filter(|target| !target.eq_ignore_ascii_case(own_name) && !target.contains('/'));
    let in_target = targets.filter_map(|name| find(name).or_else(|| as_named(name, base)));
    let in_policy = error.policy_fields.iter().filter_map(|name| policy_field(name));

    let sources: [(_, _, IndexSet<Path>); 4] = [
        ("policy-tests-it", "the policy that denies the write tests it", in_policy.collect()),
        ("error-target", "Azure's error gives it as its target", in_target.collect()),
        ("error-names-it", "Azure's message names it", in_message.filter_map(find).collect()),
        ("would-change", "the write would change it", changed.iter().cloned().collect()),
    ];
    let Some((name, text, paths)) = sources.into_iter().find(|(.., paths)| !paths.is_empty())
    else {
        return Vec::new();
    };
    let is_changed = |path: &Path| changes.overlaps(path);
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_cached_key(|path| !is_changed(path));
    // A stopped cluster or a missing permission has nothing to do with what the write would change.
    let value = paths[0].below(base).find(sent.node()).map_or("", Node::text);
    let is_quoted = value.len() > 2 && error.message.contains(value);
    let is_about_body = name != "would-change"
        || WORDS.arm.errors_about_body.has_part_of(&error.code)
            && matches!(error.status, Some(400 | 409 | 422))
        || is_quoted;
    let is_sure =
        is_about_body && paths.get(1).is_none_or(|next| is_changed(&paths[0]) && !is_changed(next));
    let suspect = |(at, path): (usize, &Path)| {
        let value = |doc: Option<&Doc>| {
            path.below(base).find(doc.filter(|_| base.covers(path))?.node()).map(Node::to_value)
        };
        let suspect = Suspect::new(path, Cause::Refused, value(Some(sent)), value(held));
        let suspect = Suspect { likely: is_sure && at == 0, ..suspect }.because(name, text);
        match suspect.sent {
            None => suspect.because("missing", "the request does not have it"),
            Some(_) if suspect.sent == suspect.held => {
                suspect.because("sent-back", "the request has it just as Azure holds it")
            }
            Some(_) => suspect,
        }
    };
    paths.iter().take(MOST_SUSPECTS).enumerate().map(suspect).collect()
}

/// The fields for which the request asks for something other than what Azure holds.
fn would_change(sent: &Doc, held: &Doc, base: &Path, profile: &Profile) -> Vec<Path> {
    let differences = difference::between(profile, base, Some(sent.node()), Some(held.node()));
    let changes = differences.into_iter().filter(|it| {
        matches!(it.shape, Shape::Rewritten | Shape::Dropped | Shape::MemberAdded)
            && it.sent.is_some_and(|sent| !sent.is_zero() || !profile.is_server_filled(&it.path))
            && !profile.is_read_only(&it.path)
            && !profile.is_write_only(&it.path)
            && it
                .sent
                .and_then(|sent| profile.is_default(&it.path, sent))
                .is_none_or(|is| !is || it.held.is_some())
    });
    changes.map(|it| it.path).collect()
}

/// Errors say `agentPoolProfile` for `agentPoolProfiles[…]`.
fn is_same_name(a: &str, b: &str) -> bool {
    a.trim_end_matches('s').eq_ignore_ascii_case(b.trim_end_matches('s'))
}

/// The field whose path ends most like the dotted `name`.
fn best_match(name: &str, fields: &IndexSet<Path>, changes: &PathSet) -> Option<Path> {
    let parts = || name.rsplit('.').filter_map(|part| part.split('[').next());
    let likeness = |path: &Path| {
        let keys = path.0.iter().rev().filter_map(Step::as_key);
        keys.zip(parts()).take_while(|(key, part)| is_same_name(key, part)).count()
    };
    let merit = |path: &&Path| {
        (
            likeness(path),
            changes.overlaps(path),
            std::cmp::Reverse((path.0.len(), path.to_string())),
        )
    };
    fields.iter().filter(|path| likeness(path) > 0).max_by_key(merit).cloned()
}

/// For a field that is in neither document, Azure's own name is all there is.
fn as_named(target: &str, base: &Path) -> Option<Path> {
    let named: Path = target.parse().ok().filter(|_| target.contains('.'))?;
    Some(match named.0[0].as_key().zip(base.parent().last_key()) {
        Some((first, list)) if is_same_name(first, list) => base.join(&named.below(&named.head(1))),
        _ => named,
    })
}

/// A policy writes a tag as `tags[name]` or `tags['name']`.
fn policy_field(name: &str) -> Option<Path> {
    match name.strip_prefix("tags[").and_then(|rest| rest.strip_suffix(']')) {
        Some(tag) => Some(Path(vec![Step::key("tags"), Step::key(tag.trim_matches('\''))])),
        None => name.parse().ok(),
    }
}
