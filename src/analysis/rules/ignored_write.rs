//! `ignored-write`: a write changes a value, succeeds, and Azure stores something else.

use super::{About, Context, Per, Rule, Tally, counted, start};
use crate::analysis::compare::difference::{self, Difference, Shape};
use crate::analysis::compare::is_time;
use crate::analysis::finding::{Cause, Ending, Finding, Severity, Suspect};
use crate::analysis::timeline::{Effect, Episode, Event, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::json::{Doc, Node, Path, PathSet};
use crate::redact::has_marker;

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/ignored-write.md"),
    runs_per: Per::Writer,
    outlives_deletion: false,
    start: Some(start::<IgnoredWrite>),
};

const MOST_FIELDS: usize = 5;

#[derive(Clone, Default)]
struct IgnoredWrite(Option<Box<Streak>>);

#[derive(Clone)]
struct Streak {
    tally: Tally,
    ignored: Vec<Ignored>,
}

#[derive(Clone)]
struct Ignored {
    /// Below the base.
    path: Path,
    cause: Cause,
    sent: Option<Doc>,
    held: Option<Doc>,
    /// Azure is known to show this field, so it is not write-only.
    is_shown: bool,
}

impl Rule for IgnoredWrite {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        let Some(write) = cx.own_write(event) else {
            let streak = self.0.as_ref()?;
            let held = cx.changed_to(event)?;
            let is_held =
                |it: &Ignored| it.path.find(held.node()) == it.sent.as_ref().map(Doc::node);
            return if streak.ignored.iter().all(is_held) {
                self.end(Ending::Resolved, cx)
            } else {
                None
            };
        };
        let is_update = !matches!(write.effect, Effect::Created | Effect::Deleted);
        if write.outcome != Outcome::Accepted || !is_update || write.is_repeat && self.0.is_none() {
            return None;
        }
        let ignored = self.ignored_in(write, cx)?;
        let goes_on = ignored.iter().any(|it| self.knows(&it.path));
        let ended = if goes_on { None } else { self.end(Ending::Resolved, cx) };
        if !ignored.is_empty() {
            let streak = self.0.get_or_insert_with(|| {
                Streak { tally: Tally::default(), ignored: Vec::new() }.into()
            });
            streak.tally.add(&write.at);
            streak.ignored = ignored;
        }
        ended
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let streak = self.0.as_ref()?;
        let writes = counted(streak.tally.count, "write");
        let mut finding = match streak.ignored[0].is_shown {
            true => streak.tally.finding(
                Severity::Warning,
                format!("{writes} succeeded, and Azure stored something else"),
            ),
            false => streak.tally.finding(
                Severity::Note,
                format!("{writes} succeeded, and no read shows a value that was sent"),
            ),
        };
        for it in &streak.ignored {
            let value = |doc: &Option<Doc>| doc.as_ref().map(|doc| doc.node().to_value());
            let suspect =
                Suspect::new(&cx.base().join(&it.path), it.cause, value(&it.sent), value(&it.held));
            finding.suspects.push(match it.is_shown {
                true => suspect.because(
                    "not-taken",
                    "the write changed it, and the state after does not have the new value",
                ),
                false => Suspect { likely: false, ..suspect }
                    .because("never-shown", "Azure has never shown it, so it may be write-only"),
            });
        }
        Some(finding)
    }
}

impl IgnoredWrite {
    fn knows(&self, path: &Path) -> bool {
        self.0.iter().flat_map(|streak| &streak.ignored).any(|it| it.path == *path)
    }

    /// What the write changed and Azure did not take, or `None` if the log does not show that.
    fn ignored_in(&self, write: &Episode, cx: &Context) -> Option<Vec<Ignored>> {
        let before = write.before.stored()?;
        let after = write.after.settled()?;
        let intended = write.intended(Some(before))?;
        let base = cx.base();
        let is_taken = |path: &Path| {
            let held = path.below(base).find(after).map(Node::to_value);
            write.asks_for(path, held.as_ref()).is_same()
        };
        // Most writes get what they change, and need no comparison of the whole.
        if self.0.is_none()
            && write
                .edits
                .as_ref()
                .is_some_and(|edits| edits.iter().all(|edit| is_taken(&edit.path)))
        {
            return Some(Vec::new());
        }
        let differences = difference::between(cx.profile, base, Some(intended.node()), Some(after));
        let edited: Option<PathSet> =
            write.edits.as_ref().map(|edits| edits.iter().map(|edit| &edit.path).collect());
        let ignored = differences.iter().filter_map(|it| {
            let path = it.path.below(base);
            let cause = contradiction(it, write, intended.node(), cx)?;
            let old = path.find(before);
            let is_edited = edited.as_ref().is_none_or(|edited| edited.overlaps(&it.path));
            let is_shown = [old, it.held].into_iter().flatten().any(|value| !value.is_empty())
                || cx.profile.shows_what_it_stores
                || it.path.0[0].as_key() == Some("tags");
            let [sent, held] = [it.sent, it.held].map(|side| side.map(Node::to_doc));
            (self.knows(&path) || old != it.sent && is_edited).then_some(Ignored {
                path,
                cause,
                sent,
                held,
                is_shown,
            })
        });
        let mut ignored: Vec<_> = ignored.collect();
        ignored.sort_by_key(|it| !it.is_shown);
        ignored.truncate(MOST_FIELDS);
        Some(ignored)
    }
}

/// How Azure goes against the request here, unless the difference has an innocent explanation.
fn contradiction(it: &Difference, write: &Episode, request: Node, cx: &Context) -> Option<Cause> {
    let profile = cx.profile;
    let sent = it.sent?;
    let is_hidden = |node: Node| node.descendants().any(|each| has_marker(each.text()));
    let was_asked_for = |twin: &Path| twin.find(request).is_some_and(|twin| Some(twin) == it.held);
    let sent_before =
        write.previous.as_ref().and_then(|body| it.path.below(cx.base()).find(body.node()));
    let is_innocent = profile.is_read_only(&it.path)
        || profile.is_write_only(&it.path)
        // Azure may mask a secret. One that it used to show as it was sent is like any value.
        || is_hidden(sent) && (it.held.is_none() || it.held != sent_before)
        || sent.is_zero() && profile.is_server_filled(&it.path)
        || profile.twin_of(&it.path).is_some_and(was_asked_for)
        // Azure stamps its own time over the client's.
        || is_time(sent) && it.held.is_some_and(is_time);
    match it.shape {
        _ if is_innocent => None,
        Shape::Rewritten => Some(Cause::Rewritten),
        Shape::SentEmpty if sent.is_container() => Some(Cause::KeptWhenEmptied),
        Shape::Dropped if profile.is_default(&it.path, sent) != Some(true) => {
            Some(Cause::NotStored)
        }
        _ => None,
    }
}

impl Weigh for IgnoredWrite {
    fn weigh(&self, scale: &mut Scale) {
        for it in self.0.iter().flat_map(|streak| &streak.ignored) {
            scale.add(&it.path).add(&it.sent).add(&it.held);
        }
    }
}
