//! `dropped-field`: a write omits an enabled add-on, or a whole collection of child resources.

use super::{About, Context, Per, Rule, Tally, counted, start};
use crate::analysis::finding::{Cause, Ending, Finding, Severity, Suspect};
use crate::analysis::timeline::{Episode, Event, Method, Outcome};
use crate::analysis::weight::{Scale, Weigh};
use crate::json::{Doc, Kind, Node, Path, Step};

pub(super) static ABOUT: About = About {
    page: include_str!("../../../docs/rules/dropped-field.md"),
    runs_per: Per::Writer,
    outlives_deletion: false,
    start: Some(start::<DroppedField>),
};

const MOST_FIELDS: usize = 20;

#[derive(Clone, Default)]
struct DroppedField(Option<Box<Streak>>);

#[derive(Clone)]
struct Streak {
    tally: Tally,
    consequence: Consequence,
    /// Each path is below the base.
    dropped: Vec<(Path, Doc)>,
}

/// What came of an omission, from the least to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Consequence {
    Kept,
    SwitchedOff,
    Refused,
    DeniedByPolicy,
    Lost,
}

impl Rule for DroppedField {
    fn observe(&mut self, event: &Event, cx: &Context) -> Option<Finding> {
        let Some(write) = cx.own_write(event).filter(|write| write.method == Method::Put) else {
            let streak =
                self.0.as_ref().filter(|streak| streak.consequence == Consequence::Lost)?;
            let held = cx.changed_to(event)?;
            let count = |list: Node| list.children().count();
            let is_back = |(path, lost): &(Path, Doc)| {
                path.find(held.node()).map(count) >= Some(count(lost.node()))
            };
            return if streak.dropped.iter().all(is_back) {
                self.end(Ending::Resolved, cx)
            } else {
                None
            };
        };
        let sent = write.sent.as_ref()?.node();
        let before = write.before.node()?;
        let omission = Omission { write, sent, cx };
        let mut found: Vec<_> =
            omission.add_ons(before).chain(omission.collections(before)).collect();
        found.sort_by_cached_key(|(consequence, path, _)| {
            (std::cmp::Reverse(*consequence), path.to_string())
        });
        let Some(&(consequence, ..)) = found.first() else {
            // What was lost is no longer there to omit, so only sending it again mends that.
            let streak = self.0.as_ref().filter(|_| write.outcome == Outcome::Accepted)?;
            let sends_it = streak.dropped.iter().any(|(path, _)| !omission.omits(path));
            let is_mended = streak.consequence != Consequence::Lost || sends_it;
            return if is_mended { self.end(Ending::Resolved, cx) } else { None };
        };
        let streak = self.0.get_or_insert_with(|| {
            Box::new(Streak { tally: Tally::default(), consequence, dropped: Vec::new() })
        });
        streak.tally.add(&write.at);
        streak.consequence = streak.consequence.max(consequence);
        let dropped = found.into_iter().take(MOST_FIELDS);
        streak.dropped = dropped.map(|(_, path, held)| (path, held.to_doc())).collect();
        None
    }

    fn finding(&self, cx: &Context) -> Option<Finding> {
        let streak = self.0.as_ref()?;
        let (severity, outcome) = match streak.consequence {
            Consequence::Kept => (Severity::Warning, ""),
            Consequence::SwitchedOff => (Severity::Warning, ", and Azure switched it off"),
            Consequence::Refused => (Severity::Error, ", and Azure refused to delete it"),
            Consequence::DeniedByPolicy => (Severity::Error, ", and Azure denied the write"),
            Consequence::Lost => (Severity::Error, ", and Azure deleted what was in it"),
        };
        let title = format!(
            "{} left out something that is set{outcome}",
            counted(streak.tally.count, "PUT")
        );
        let mut finding = streak.tally.finding(severity, title);
        let suspect = |(path, held): &(Path, Doc)| {
            Suspect::new(&cx.base().join(path), Cause::Omitted, None, Some(held.node().to_value()))
                .because(
                    "left-out",
                    "Azure held it before the write, and the write does not have it",
                )
        };
        finding.suspects = streak.dropped.iter().map(suspect).collect();
        if matches!(streak.consequence, Consequence::Kept | Consequence::DeniedByPolicy) {
            finding.notes.push("Azure Policy judges the body of a write, so it takes what is left out to be switched off".into());
        }
        Some(finding)
    }
}

struct Omission<'a> {
    write: &'a Episode,
    sent: Node<'a>,
    cx: &'a Context<'a>,
}

impl<'a> Omission<'a> {
    /// An empty list is not an omission: that is how a client asks for no members.
    fn omits(&self, path: &Path) -> bool {
        path.find(self.sent).is_none_or(|node| node.kind() == Kind::Null)
    }

    fn was_sent(&self, path: &Path) -> bool {
        let previous = self.write.previous.as_ref().and_then(|body| path.find(body.node()));
        previous.is_some_and(|node| !node.is_empty())
            || self.cx.fields.has_removed(&self.write.writer, &self.cx.base().join(path))
    }

    /// Whether a policy denied the write for leaving out `name`. If the denial does not say what
    /// was tested, that is likely only for something that this writer manages.
    fn is_denied_for(&self, name: &str, is_managed: bool) -> bool {
        let error = self.write.outcome.error().filter(|error| error.is_policy_denial());
        let names_it = |field: &String| field.to_lowercase().contains(&name.to_lowercase());
        error.is_some_and(|error| match &error.policy_fields[..] {
            [] => is_managed,
            tested => tested.iter().any(names_it),
        })
    }

    fn add_ons(&self, before: Node<'a>) -> impl Iterator<Item = (Consequence, Path, Node<'a>)> {
        let is_on =
            |node: Node| node.get("enabled").is_some_and(|enabled| enabled.text() == "true");
        let patterns = self.cx.profile.add_ons.iter().filter(|_| self.cx.base().is_root());
        let add_ons = patterns.map(Path::parent).flat_map(move |map| {
            let held = map.find(before).into_iter().flat_map(Node::children);
            held.filter(move |add_on| is_on(*add_on)).map(move |add_on| (map.clone(), add_on))
        });
        add_ons.filter_map(move |(map, add_on)| {
            let path = Some(map.child(Step::key(add_on.key()))).filter(|path| self.omits(path))?;
            // A writer that has never listed an add-on leaves them to somebody else.
            let is_managed =
                self.was_sent(&path) || map.find(self.sent).is_some_and(|map| !map.is_empty());
            let is_kept =
                self.write.after.settled().map(|after| path.find(after).is_some_and(is_on));
            let consequence = match is_kept {
                _ if self.is_denied_for(add_on.key(), is_managed) => Consequence::DeniedByPolicy,
                _ if self.write.outcome != Outcome::Accepted => return None,
                Some(false) => Consequence::SwitchedOff,
                _ if is_managed => Consequence::Kept,
                _ => return None,
            };
            Some((consequence, path, add_on))
        })
    }

    fn collections(&self, before: Node<'a>) -> impl Iterator<Item = (Consequence, Path, Node<'a>)> {
        let lists = before.get("properties").into_iter().flat_map(Node::children);
        let lists = lists.filter(|list| list.kind() == Kind::Array && !list.is_empty());
        lists.filter_map(move |list| {
            // A child has an id under its parent's or, as a pool has, a state of its own.
            let own = self.write.target().key();
            let is_child = |member: Node| {
                let start = member.get_str("id").and_then(|id| id.get(..own.len() + 1));
                start.is_some_and(|start| start.to_ascii_lowercase() == format!("{own}/"))
                    || member.get("name").is_some() && member.get("properties").is_some()
            };
            let path = Path(vec![Step::key("properties"), Step::key(list.key())]);
            if !self.omits(&path)
                || !list.children().all(is_child)
                || self.cx.profile.is_read_only(&self.cx.base().join(&path))
            {
                return None;
            }
            // Not every read-only collection is known to be. Only its loss tells that one is not.
            let is_lost =
                self.write.after.settled().map(|after| path.find(after).is_none_or(Node::is_empty));
            let consequence = match is_lost {
                _ if self.is_denied_for(list.key(), self.was_sent(&path)) => {
                    Consequence::DeniedByPolicy
                }
                _ if self.is_refused_for(list) => Consequence::Refused,
                _ if self.write.outcome != Outcome::Accepted => return None,
                // A writer that takes out its own last member may well leave out the list.
                Some(true) if list.children().count() == 1 && self.was_sent(&path) => return None,
                Some(true) => Consequence::Lost,
                _ if self.was_sent(&path) => Consequence::Kept,
                _ => return None,
            };
            Some((consequence, path, list))
        })
    }

    /// Whether the provider refused the write because it would delete one of these children.
    fn is_refused_for(&self, children: Node) -> bool {
        let error = self.write.outcome.error();
        error.filter(|error| error.wait().is_none() && !error.is_policy_denial()).is_some_and(
            |error| {
                let message = error.message.to_lowercase();
                let mut ids = children.children().filter_map(|child| child.get_str("id"));
                error.code.contains("CannotBeDeleted")
                    || ids.any(|id| message.contains(&id.to_lowercase()))
            },
        )
    }
}

impl Weigh for DroppedField {
    fn weigh(&self, scale: &mut Scale) {
        if let Some(streak) = &self.0 {
            streak.dropped.weigh(scale);
        }
    }
}
