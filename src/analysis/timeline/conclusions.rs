//! What a timeline has to say, as if the log ended now.

use super::Timeline;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::analysis::episode::Episode;
use crate::analysis::history::{Ledger, Mark};
use crate::analysis::lane::Lane;
use crate::analysis::{Finding, causes, fix};
use crate::arm::ResourceQuery;
use crate::json::Path;

/// A resource that the log knows of.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Resource {
    pub id: String,
    /// Children that were written to, and that share this resource's timeline.
    pub children: Vec<String>,
    pub reads: u64,
    pub writes: u64,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Timestamp,
}

impl Resource {
    pub fn matches(&self, query: &ResourceQuery) -> bool {
        query.matches(&self.id) || self.children.iter().any(|child| query.matches(child))
    }
}

impl Timeline {
    /// This timeline as it would be if the log ended now.
    fn concluded(&self, wanted: impl Fn(&Episode) -> bool, ledger: &mut Ledger) -> Option<Self> {
        let is_due = |lane: &Lane| lane.open.as_ref().is_some_and(&wanted);
        let mut copy = self.lanes.iter().any(is_due).then(|| self.clone())?;
        copy.close_where(is_due, ledger);
        Some(copy)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let concluded = self.concluded(Episode::is_finished, &mut Ledger::default());
        let timeline = concluded.as_ref().unwrap_or(self);
        let mut findings = timeline.shared.findings();
        timeline.lanes.iter().for_each(|lane| findings.extend(lane.findings(&timeline.shared)));
        causes::relate(&mut findings);
        for finding in &mut findings {
            finding.resource = self.id().to_string();
            timeline
                .lanes
                .iter()
                .for_each(|lane| lane.note_put_limit(finding, self.shared.profile));
            let path = finding.culprit().map(|suspect| suspect.keyed_path()).unwrap_or_default();
            let member = Path(path.0.iter().take(3).cloned().collect());
            let made_apart = timeline
                .lanes
                .iter()
                .any(|lane| lane.made_apart && lane.mount.scope.matches(&member));
            finding.fix =
                fix::suggest(finding, self.id(), made_apart, timeline.holdings.get(&member).node());
        }
        findings
    }

    pub fn marks(&self, ledger: &Ledger) -> Vec<Arc<Mark>> {
        let concluded = self.concluded(|_| true, &mut ledger.clone());
        let mut marks: Vec<_> = concluded.as_ref().unwrap_or(self).marks.iter().cloned().collect();
        marks.sort_by_key(|mark| mark.seq);
        marks
    }

    pub fn resource(&self) -> Option<Resource> {
        let is_held =
            self.holdings.root().seen().is_some() || self.holdings.member_scopes().next().is_some();
        let children = self.lanes.iter().filter(|lane| !lane.mount.scope.is_root());
        (self.writes > 0 || is_held).then(|| Resource {
            id: self.id().to_string(),
            children: children.map(|lane| lane.mount.target.to_string()).collect(),
            reads: self.reads,
            writes: self.writes,
            last_seen: self.last_time,
        })
    }
}
