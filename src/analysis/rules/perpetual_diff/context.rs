//! What is asked about each change of a plan, and what an answer consists of.

use crate::analysis::finding::{Cause, ChangeVerdict, Severity, Suspect};
use crate::analysis::rules::{Context, Tally};
use crate::analysis::timeline::{
    LastWrite, Moment, Mount, Neighbour, PlanChange, ResourcePlan, State,
};
use crate::arm::ArmError;
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::Action;

pub(super) struct PlanContext<'a> {
    pub plan: &'a ResourcePlan,
    pub cx: &'a Context<'a>,
    /// What Azure holds at the plan's mount.
    pub held: State,
    /// The last writes that the client made for this address, innermost first, and then latest first.
    /// There are none while one is running, or if a later one was out of scope.
    pub writes: Vec<(&'a Mount, &'a LastWrite)>,
    /// The last write created the resource again, from the same body as before.
    pub is_recreated: bool,
    /// A change of the plan before this one is gone.
    pub is_any_gone: bool,
}

/// What the plans so far say of a change, by their places in the log.
#[derive(Clone, Default)]
pub(super) struct ChangeHistory {
    /// Every plan from this one on has had it.
    pub since: u64,
    /// The last plan that did not.
    pub absent_from: Option<u64>,
    /// `armtap apply` set out to apply it. If no second plan followed, it may have stopped half way.
    pub awaits_second_plan: bool,
    /// `None` for a change that is new or meant.
    pub proof: Option<Proof>,
    /// It passes for new only because the log lacks the body of the last write.
    pub is_unclear: bool,
}

/// Why a change gets its verdict.
#[derive(Clone)]
pub(super) struct Proof {
    pub verdict: ChangeVerdict,
    pub severity: Severity,
    pub title: &'static str,
    pub suspects: Vec<Suspect>,
    /// The writes that tried it, and what undid them.
    pub tally: Tally,
    /// The address that sets the same field.
    pub other: Option<String>,
    pub error: Option<ArmError>,
    pub note: Option<&'static str>,
}

impl ChangeHistory {
    pub fn verdict(&self) -> ChangeVerdict {
        self.proof.as_ref().map_or(ChangeVerdict::New, |proof| proof.verdict)
    }

    pub fn cause(&self) -> Option<Cause> {
        Some(self.proof.as_ref()?.suspects.first()?.cause)
    }

    /// The proof from an earlier plan, if that showed it to come back.
    pub fn came_back(&self) -> Option<&Proof> {
        self.proof.as_ref().filter(|proof| proof.verdict == ChangeVerdict::CameBack)
    }
}

impl Proof {
    pub fn new(
        verdict: ChangeVerdict,
        severity: Severity,
        title: &'static str,
        suspect: Suspect,
    ) -> Self {
        let tally = Tally::default();
        let suspects = vec![suspect];
        Self { verdict, severity, title, suspects, tally, other: None, error: None, note: None }
    }

    pub fn tried_by(mut self, write: Option<&Moment>) -> Self {
        if let Some(write) = write.filter(|it| !self.tally.evidence.contains(&it.seq)) {
            self.tally.add(write);
        }
        self
    }

    pub fn undone_by(mut self, change: Option<&Moment>) -> Self {
        if let Some(change) = change.filter(|it| !self.tally.evidence.contains(&it.seq)) {
            self.tally.cite(change);
        }
        self
    }
}

impl<'a> PlanContext<'a> {
    pub fn new(
        plan: &'a ResourcePlan,
        cx: &'a Context,
        recreated_by: Option<u64>,
        is_any_gone: bool,
    ) -> Self {
        let mut context = Self {
            plan,
            cx,
            held: cx.timeline.held(&plan.mount.base),
            writes: Vec::new(),
            is_recreated: recreated_by.is_some()
                && recreated_by == plan.last_write.as_ref().map(|it| it.seq),
            is_any_gone,
        };
        // While a write is running, the client may well read what it is replacing.
        if !plan.is_out_of_scope && !context.is_running() {
            context.writes = cx.timeline.writes_by(&plan.resource.tool);
            context.writes.retain(|(mount, _)| plan.owns(mount));
        }
        context
    }

    pub fn is_running(&self) -> bool {
        self.cx.timeline.open_writes() > 0 && !self.plan.follows_apply()
    }

    /// The latest of the writes, unless the log lacks its body.
    pub fn last_body(&self) -> Option<(&'a Mount, &'a LastWrite)> {
        self.writes
            .iter()
            .copied()
            .max_by_key(|(_, it)| it.at.seq)
            .filter(|(_, it)| it.sent.is_some())
    }

    pub fn held_at(&self, path: &Path) -> Option<Node<'_>> {
        value_at(path, &self.plan.mount, self.held.node())
    }

    /// What the innermost write around `path` had there.
    pub fn sent_at(&self, path: &Path) -> Option<Node<'a>> {
        let (mount, write) = self.writes.iter().find(|(mount, _)| mount.base.covers(path))?;
        sent_at(path, mount, write)
    }

    /// With what the last write had, and what Azure holds, if the change's field is known.
    pub fn suspect(&self, change: &PlanChange, cause: Cause) -> Suspect {
        match &change.join {
            Some(join) => self.suspect_at(change, &join.path, cause, self.sent_at(&join.path)),
            None if change.is_whole() => Suspect::new(&self.plan.mount.base, cause, None, None),
            None => unjoined(change, cause),
        }
    }

    pub fn suspect_at(
        &self,
        change: &PlanChange,
        path: &Path,
        cause: Cause,
        sent: Option<Node>,
    ) -> Suspect {
        // The log may have in clear what the client calls sensitive.
        let shown = |node: Option<Node>| {
            node.map(|it| if change.attribute.secret { "(secret)".into() } else { it.to_value() })
        };
        let suspect = Suspect::new(path, cause, shown(sent), shown(self.held_at(path)));
        let suspect = Suspect { planned: Some(change.attribute.clone()), ..suspect };
        match &change.join {
            Some(join) => suspect.because("joined", join.reason.describe()),
            None => suspect,
        }
    }

    /// The other resource of the plan that is a member which this change is about.
    pub fn second_definition(&self, change: &PlanChange) -> Option<&'a Neighbour> {
        let attribute = &change.attribute;
        let own = &self.plan.mount.target;
        let removed = Doc::from_value(&attribute.before).filter(|_| attribute.after.is_null());
        let is_member = |other: &Neighbour| {
            let is_it = |text: &str| {
                text.eq_ignore_ascii_case(other.id.name())
                    || text.eq_ignore_ascii_case(other.id.as_str())
            };
            let is_named = |step: &Step| matches!(step, Step::Member(keys) if is_it(&keys[0].1));
            // A member with no name, such as a vault's policy, has its id among its values.
            let is_in_a_block = attribute.path.0.iter().any(|step| step.as_key().is_none());
            let has_it = |it: &Doc| it.node().descendants().any(|it| is_it(it.text()));
            attribute.path.0.iter().any(is_named)
                || attribute.within.as_deref().is_some_and(is_it)
                || is_in_a_block && removed.as_ref().is_some_and(has_it)
        };
        let mut neighbours = self.plan.neighbours.iter();
        neighbours.find(|it| {
            it.action != Action::Delete && own.contains(&it.id) && it.id != *own && is_member(it)
        })
    }
}

/// It goes by the attribute's path.
pub(super) fn unjoined(change: &PlanChange, cause: Cause) -> Suspect {
    let suspect = Suspect::new(&change.attribute.path, cause, None, None);
    Suspect { planned: Some(change.attribute.clone()), ..suspect }
}

/// What a document that stands at `mount` has at `path`, unless that is null.
pub(super) fn value_at<'a>(path: &Path, mount: &Mount, doc: Option<Node<'a>>) -> Option<Node<'a>> {
    path.below(&mount.base).find(doc?).filter(|node| node.kind() != Kind::Null)
}

pub(super) fn sent_at<'a>(path: &Path, mount: &Mount, write: &'a LastWrite) -> Option<Node<'a>> {
    value_at(path, mount, write.sent.as_ref().map(Doc::node))
}
