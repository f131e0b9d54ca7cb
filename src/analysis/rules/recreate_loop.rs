//! `recreate-loop`: a resource is deleted and created again from an equivalent body.

use jiff::SignedDuration;

use super::{NO_SUSPECT, Site, counted};
use crate::analysis::changes::equivalent;
use crate::analysis::episode::{Episode, Method, Moment, Outcome};
use crate::analysis::state::State;
use crate::analysis::tally::Tally;
use crate::analysis::{Finding, Rule, Severity, suspects};
use crate::json::Doc;

/// A replacement follows its deletion. After longer than this, it is a new day's environment.
const LONGEST_ABSENCE: SignedDuration = SignedDuration::from_hours(2);

#[derive(Clone, Default)]
pub(in crate::analysis) struct RecreateLoop {
    /// The body that the resource was created from or, in a log that begins later, first sent.
    body: Option<Doc>,
    deletion: Option<Moment>,
    /// What Azure held when it was deleted: what the client did not like.
    held: Option<Doc>,
    tally: Tally,
    deleted_outside: bool,
}

impl RecreateLoop {
    pub fn deleted(&mut self, at: &Moment, held: &State) {
        if !matches!(held, State::Absent) {
            self.deletion = Some(at.clone());
            self.held = held.doc().cloned().or(self.held.take());
        }
    }

    /// Gives the finding that this write ends, if it ends one.
    pub fn observe(&mut self, site: &Site, episode: &Episode) -> Option<Finding> {
        if episode.method == Method::Delete && episode.outcome == Outcome::Accepted {
            self.deleted(&episode.at, &episode.before);
        }
        if !episode.created {
            if self.body.is_none()
                && episode.method == Method::Put
                && episode.outcome == Outcome::Accepted
            {
                self.body.clone_from(&episode.sent);
            }
            return None;
        }
        let is_same =
            equivalent(site.profile, &site.mount.scope, self.body.as_ref(), episode.sent.as_ref());
        let Some(deletion) = self.deletion.take() else {
            self.body.clone_from(&episode.sent);
            return None;
        };
        if !is_same || episode.at.time.duration_since(deletion.time) > LONGEST_ABSENCE {
            let ended = self.finding(site);
            *self = Self { body: episode.sent.clone(), ..Self::default() };
            return ended;
        }
        self.deleted_outside = deletion.writer.is_none();
        self.tally.cite(&deletion);
        self.tally.add(&episode.at);
        None
    }

    pub fn finding(&self, site: &Site) -> Option<Finding> {
        let severity = match self.tally.count {
            0 => return None,
            1 => Severity::Warning,
            _ => Severity::Error,
        };
        let title = format!(
            "deleted and created again from the same body, {}",
            counted(self.tally.count, "time")
        );
        let mut finding = Finding::new(Rule::RecreateLoop, severity, title, &self.tally);
        if self.deleted_outside {
            finding.notes.push(
                "something outside the proxy deletes it; the Activity Log names the caller".into(),
            );
        } else if self.tally.writers.len() > 1 {
            finding
                .notes
                .push("more than one writer deletes or creates it; leave it to one of them".into());
        } else {
            if let (Some(writer), Some(sent), Some(held)) =
                (self.tally.writers.first(), &self.body, &self.held)
            {
                finding.suspects = suspects::rank(site, writer, sent, held, &[]);
            }
            finding.notes.extend(finding.culprit().is_none().then(|| NO_SUSPECT.into()));
        }
        Some(finding)
    }
}
