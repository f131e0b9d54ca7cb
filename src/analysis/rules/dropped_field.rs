//! `dropped-field`: a write omits an enabled add-on, or a whole collection of child resources.

use super::{Site, counted};
use crate::analysis::episode::{Episode, Method, Outcome};
use crate::analysis::tally::Tally;
use crate::analysis::{Cause, Finding, Rule, Severity, Suspect};
use crate::json::{Doc, Kind, Node, Path, Step};

#[derive(Clone, Default)]
pub(in crate::analysis) struct DroppedField(Option<Box<Run>>);

#[derive(Clone)]
struct Run {
    tally: Tally,
    fate: Fate,
    dropped: Vec<(Path, Doc)>,
}

/// What came of an omission, from the least to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Kept,
    SwitchedOff,
    Denied,
    Lost,
}

impl DroppedField {
    /// Gives the finding that this write ends, if it ends one.
    pub fn observe(&mut self, site: &Site, episode: &Episode, earlier: &[Doc]) -> Option<Finding> {
        let (Method::Put, Some(sent), Some(before)) =
            (episode.method, &episode.sent, episode.before.node())
        else {
            return (episode.method == Method::Delete && episode.outcome == Outcome::Accepted)
                .then(|| std::mem::take(self).finding())?;
        };
        let omission = Omission { episode, sent: sent.node(), earlier };
        let mut found: Vec<_> =
            omission.add_ons(site, before).chain(omission.collections(site, before)).collect();
        found.sort_by_key(|(fate, ..)| std::cmp::Reverse(*fate));
        let Some(&(fate, ..)) = found.first() else {
            // What was lost is no longer there to omit, so only sending it again mends that.
            let sends_it = |run: &Run| {
                run.dropped.iter().any(|(path, _)| !omission.omits(&path.below(&site.mount.scope)))
            };
            let is_over = episode.outcome == Outcome::Accepted
                && self.0.as_deref().is_some_and(|run| run.fate != Fate::Lost || sends_it(run));
            return is_over.then(|| std::mem::take(self).finding())?;
        };
        let run = self.0.get_or_insert_with(|| {
            Box::new(Run { tally: Tally::default(), fate, dropped: Vec::new() })
        });
        run.tally.add(&episode.at);
        run.fate = run.fate.max(fate);
        run.dropped = found
            .into_iter()
            .take(20)
            .map(|(_, path, held)| (site.mount.scope.join(&path), held.to_doc()))
            .collect();
        None
    }

    pub fn finding(&self) -> Option<Finding> {
        let run = self.0.as_ref()?;
        let (severity, outcome) = match run.fate {
            Fate::Kept => (Severity::Warning, ""),
            Fate::SwitchedOff => (Severity::Warning, ", and Azure switched it off"),
            Fate::Denied => (Severity::Error, ", and Azure denied the write"),
            Fate::Lost => (Severity::Error, ", and Azure deleted what was in it"),
        };
        let title =
            format!("{} left out something that is set{outcome}", counted(run.tally.count, "PUT"));
        let mut finding = Finding::new(Rule::DroppedField, severity, title, &run.tally);
        let suspect = |(path, held): &(Path, Doc)| {
            Suspect::new(path, Cause::Omitted, None, Some(held.node().to_value()))
        };
        finding.suspects = run.dropped.iter().map(suspect).collect();
        if matches!(run.fate, Fate::Kept | Fate::Denied) {
            finding.notes.push("Azure Policy judges the body of a write, so it takes what is left out to be switched off".into());
        }
        Some(finding)
    }
}

struct Omission<'a> {
    episode: &'a Episode,
    sent: Node<'a>,
    earlier: &'a [Doc],
}

impl<'a> Omission<'a> {
    /// An empty list is not an omission: that is how a client asks for no members.
    fn omits(&self, path: &Path) -> bool {
        path.find(self.sent).is_none_or(|node| node.kind() == Kind::Null)
    }

    fn was_sent(&self, path: &Path) -> bool {
        self.earlier.iter().any(|body| path.find(body.node()).is_some_and(|node| !node.is_empty()))
    }

    /// Whether the write was refused for this omission, rather than for some other reason.
    fn is_denied(&self, names: &[&str], by_policy: bool) -> bool {
        let Outcome::Rejected(error) = &self.episode.outcome else { return false };
        let text = format!("{} {}", error.code, error.message).to_lowercase();
        by_policy && error.is_policy_denial()
            || error.wait().is_none()
                && names.iter().any(|name| text.contains(&name.to_lowercase()))
    }

    fn add_ons(
        &self,
        site: &Site,
        before: Node<'a>,
    ) -> impl Iterator<Item = (Fate, Path, Node<'a>)> {
        let is_on =
            |node: Node| node.get("enabled").is_some_and(|enabled| enabled.text() == "true");
        let maps =
            site.profile.add_ons.iter().filter(|_| site.mount.scope.is_root()).map(Path::parent);
        let add_ons = maps.flat_map(move |map| {
            map.find(before)
                .into_iter()
                .flat_map(Node::children)
                .map(move |add_on| (map.clone(), add_on))
        });
        add_ons.filter(move |(_, add_on)| is_on(*add_on)).filter_map(move |(map, add_on)| {
            let path = Some(map.child(Step::key(add_on.key()))).filter(|path| self.omits(path))?;
            // A writer that has never listed an add-on leaves them to somebody else.
            let manages_add_ons =
                || self.was_sent(&path) || map.find(self.sent).is_some_and(|map| !map.is_empty());
            let fate = match self
                .episode
                .after
                .stored()
                .map(|after| path.find(after).is_some_and(is_on))
            {
                _ if self.is_denied(&[], true) => Fate::Denied,
                _ if self.episode.outcome != Outcome::Accepted => return None,
                Some(false) => Fate::SwitchedOff,
                _ if manages_add_ons() => Fate::Kept,
                _ => return None,
            };
            Some((fate, path, add_on))
        })
    }

    fn collections(
        &self,
        site: &Site,
        before: Node<'a>,
    ) -> impl Iterator<Item = (Fate, Path, Node<'a>)> {
        let lists = before.get("properties").into_iter().flat_map(Node::children);
        lists.filter(|list| list.kind() == Kind::Array && !list.is_empty()).filter_map(
            move |list| {
                // A child has an id under its parent's or, as a pool has, a state of its own.
                let own = site.mount.target.key();
                let is_child = |member: Node| {
                    member
                        .get_str("id")
                        .and_then(|id| id.get(..own.len() + 1))
                        .is_some_and(|start| start.to_ascii_lowercase() == format!("{own}/"))
                        || member.get("name").is_some() && member.get("properties").is_some()
                };
                let path = Path(vec![Step::key("properties"), Step::key(list.key())]);
                if !self.omits(&path) || !list.children().all(is_child) {
                    return None;
                }
                let ids: Vec<_> =
                    list.children().filter_map(|member| member.get_str("id")).collect();
                // Many collections are read-only, and no write has them. Only their loss tells.
                let fate = match self
                    .episode
                    .after
                    .stored()
                    .map(|after| path.find(after).is_none_or(Node::is_empty))
                {
                    _ if self.is_denied(
                        &[&ids[..], &["CannotBeDeleted"]].concat(),
                        self.was_sent(&path),
                    ) =>
                    {
                        Fate::Denied
                    }
                    _ if self.episode.outcome != Outcome::Accepted => return None,
                    Some(true) => Fate::Lost,
                    _ if self.was_sent(&path) => Fate::Kept,
                    _ => return None,
                };
                Some((fate, path, list))
            },
        )
    }
}
