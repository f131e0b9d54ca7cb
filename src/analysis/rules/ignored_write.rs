//! `ignored-write`: a write changes a value, succeeds, and Azure stores something else.

use super::{Site, counted};
use crate::analysis::episode::{Episode, Method, Outcome};
use crate::analysis::suspects::{self, Mismatch};
use crate::analysis::tally::Tally;
use crate::analysis::{FieldChange, Finding, Rule, Severity, Suspect};

#[derive(Clone, Default)]
pub(in crate::analysis) struct IgnoredWrite(Option<Box<Run>>);

#[derive(Clone)]
struct Run {
    tally: Tally,
    suspects: Vec<Suspect>,
}

impl IgnoredWrite {
    /// `asked` is how the request differs from its writer's last one, if there was one. Gives the
    /// finding that this write ends, if it ends one.
    pub fn observe(
        &mut self,
        site: &Site,
        episode: &Episode,
        asked: Option<&[FieldChange]>,
    ) -> Option<Finding> {
        if episode.outcome != Outcome::Accepted
            || asked.is_some_and(<[_]>::is_empty) && self.0.is_none()
        {
            return None;
        }
        if episode.method == Method::Delete {
            return std::mem::take(self).finding();
        }
        let (Some(before), Some(after), Some(intended)) = (
            episode.before.stored(),
            episode.after.stored(),
            episode.intended(episode.before.node()),
        ) else {
            return None;
        };
        let is_known = |each: &Mismatch| {
            self.0
                .iter()
                .flat_map(|run| &run.suspects)
                .any(|suspect| suspect.keyed_path() == each.path)
        };
        let is_change = |each: &Mismatch| {
            let old = each.path.below(&site.mount.scope).find(before);
            // Some fields are write-only. One that Azure has never shown counts only where the type
            // is known, or the writer has just changed it.
            let is_shown =
                old.is_some() || each.held.is_some() || site.profile.shows_what_it_stores;
            old != each.sent
                && asked.map_or(is_shown, |asked| {
                    asked.iter().any(|change| change.path.overlaps(&each.path))
                })
        };
        let known = self.0.iter().flat_map(|run| &run.suspects).map(Suspect::keyed_path);
        let paths = match asked.filter(|asked| asked.len() <= 16) {
            Some(asked) => asked.iter().map(|change| change.path.clone()).chain(known).collect(),
            None => vec![site.mount.scope.clone()],
        };
        let mut ignored = suspects::contradictions(site, paths.into_iter(), intended.node(), after);
        let was_asked_for = |each: &Mismatch| {
            site.profile
                .twin_of(&each.path)
                .and_then(|twin| twin.find(intended.node()))
                .is_some_and(|twin| Some(twin) == each.held)
        };
        ignored.retain(|each| (is_known(each) || is_change(each)) && !was_asked_for(each));
        let ended =
            if ignored.iter().any(is_known) { None } else { std::mem::take(self).finding() };
        if !ignored.is_empty() {
            let run = self.0.get_or_insert_with(|| {
                Box::new(Run { tally: Tally::default(), suspects: Vec::new() })
            });
            run.tally.add(&episode.at);
            run.suspects = ignored.iter().take(5).map(Mismatch::to_suspect).collect();
        }
        ended
    }

    pub fn finding(&self) -> Option<Finding> {
        let run = self.0.as_ref()?;
        let title = format!(
            "{} succeeded, and Azure stored something else",
            counted(run.tally.count, "write")
        );
        Some(Finding {
            suspects: run.suspects.clone(),
            ..Finding::new(Rule::IgnoredWrite, Severity::Warning, title, &run.tally)
        })
    }
}
