//! Where each field's value came from: who last changed it in Azure, and what each writer did to it
//! in its own requests.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use super::compare::changes::FieldChange;
use super::compare::likeness;
use super::timeline::{Effect, Episode, Event, Moment, Outcome};
use super::weight::{Scale, Weigh};
use crate::arm::{ResourceId, Url, Writer};
use crate::json::{Doc, Kind, Node, Path};

/// Of each kind of record. The oldest goes first.
const MOST_RECORDS: usize = 128;
/// A write that takes out more than this is another kind of request, not a change of mind.
const MOST_REMOVALS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Fields {
    /// The last change to each field in Azure.
    changes: VecDeque<(Path, LastChange)>,
    /// The last edit that each writer made to each field.
    edits: VecDeque<Edit>,
    /// The bodies that the resource and its children were created from.
    creations: VecDeque<(Path, Doc, Moment)>,
}

#[derive(Clone)]
pub(super) struct LastChange {
    pub at: Moment,
    /// What was written to, unless that was outside the proxy.
    pub target: Option<ResourceId>,
    /// That is no part of this timeline.
    pub is_indirect: bool,
    /// How many times in a row the field has gone from one writer to another.
    pub turns: u8,
    /// How many times in a row it has changed outside the proxy.
    pub renewals: u8,
}

#[derive(Clone)]
struct Edit {
    path: Path,
    at: Moment,
    /// What the writer used to send, if the edit took something out.
    removed: Option<Doc>,
}

/// What the log shows of how a field came to be as Azure holds it, from one writer's side.
#[derive(Clone)]
pub(super) enum FieldOrigin {
    /// The writer asked for what Azure holds, and took that out in this write.
    Withdrawn(u64),
    /// The writer changed what it sends for the field in this write.
    Edited(u64),
    /// Another writer set it, or something outside the proxy did.
    SetBy(Moment),
    /// Nobody sent it, from the creation on.
    Azure,
    Unknown,
}

fn remember<T>(records: &mut VecDeque<T>, record: T) {
    if records.len() == MOST_RECORDS {
        records.pop_front();
    }
    records.reserve_exact(1);
    records.push_back(record);
}

impl Fields {
    pub fn observe(&mut self, event: &Event) {
        if let Some((at, changes)) = event.changes() {
            let (target, is_indirect) = match event {
                Event::Write(write) => (Some(write.target().clone()), false),
                Event::Changed { through: Some((_, url)), .. } => (Url::split(url).owner(), true),
                _ => (None, false),
            };
            let moved = LastChange { at: at.clone(), target, is_indirect, turns: 0, renewals: 0 };
            for change in changes.iter().take(MOST_RECORDS) {
                let last = self.changes.iter().position(|(path, _)| path.matches(&change.path));
                let last = last.and_then(|at| self.changes.remove(at)).map(|(_, last)| last);
                let earlier = last.as_ref().map_or(0, |last| last.renewals);
                let renewals = if at.writer.is_none() { earlier.saturating_add(1) } else { 0 };
                let turns = last
                    .filter(|last| last.at.writer != at.writer)
                    .map_or(0, |last| last.turns.saturating_add(1));
                remember(
                    &mut self.changes,
                    (change.path.clone(), LastChange { turns, renewals, ..moved.clone() }),
                );
            }
        }
        match event {
            Event::Write(write) if write.outcome == Outcome::Accepted => self.request(write),
            Event::Gone { base, .. } => self.forget(base),
            Event::TornDown | Event::Gap => *self = Self::default(),
            _ => {}
        }
    }

    fn request(&mut self, write: &Episode) {
        if let (Effect::Created, Some(sent)) = (&write.effect, &write.sent) {
            remember(
                &mut self.creations,
                (write.mount.base.clone(), sent.clone(), write.at.clone()),
            );
            return;
        }
        let edits = write.edits.as_deref().unwrap_or_default();
        let removes = |edit: &FieldChange| {
            let shrinks = || edit.from.as_ref().is_some_and(Value::is_array);
            edit.identities.0 != 0 && (edit.identities.1 == 0 || shrinks())
        };
        let is_deliberate = edits.iter().filter(|edit| removes(edit)).count() <= MOST_REMOVALS;
        for edit in edits.iter().filter(|edit| edit.identities.0 != edit.identities.1) {
            // A PATCH leaves out whatever it does not mean to change.
            let is_omission = edit.to.is_none() && !(write.is_whole() && is_deliberate);
            let is_echo = || {
                let held =
                    write.before.node().and_then(|it| edit.path.below(&write.mount.base).find(it));
                edit.from.is_none() && held.map(Node::to_value) == edit.to
            };
            if !is_omission && !is_echo() {
                self.edits
                    .retain(|it| it.at.writer != write.at.writer || !it.path.matches(&edit.path));
                let removed =
                    edit.from.as_ref().filter(|_| removes(edit)).and_then(Doc::from_value);
                remember(
                    &mut self.edits,
                    Edit { path: edit.path.clone(), at: write.at.clone(), removed },
                );
            }
        }
    }

    fn forget(&mut self, base: &Path) {
        self.changes.retain(|(path, _)| !base.covers(path));
        self.edits.retain(|edit| !base.covers(&edit.path));
        self.creations.retain(|(path, ..)| !base.covers(path));
    }

    /// Takes over the history of a child, which now stands at `base`.
    pub fn adopt(&mut self, child: Self, base: &Path) {
        for (path, moved) in child.changes {
            remember(&mut self.changes, (base.join(&path), moved));
        }
        for edit in child.edits {
            remember(&mut self.edits, Edit { path: base.join(&edit.path), ..edit });
        }
        for (path, body, at) in child.creations {
            remember(&mut self.creations, (base.join(&path), body, at));
        }
    }

    /// The body from which what holds `path` was created, and where that stands.
    pub fn creation(&self, path: &Path) -> Option<&(Path, Doc, Moment)> {
        self.creations.iter().rfind(|(base, ..)| base.covers(path))
    }

    /// Whether `writer` used to send something at or under `path`, and took it out.
    pub fn has_removed(&self, writer: &Arc<Writer>, path: &Path) -> bool {
        self.edits.iter().any(|edit| {
            edit.at.writer.as_ref() == Some(writer)
                && edit.removed.is_some()
                && path.covers(&edit.path)
        })
    }

    /// The last change in Azure at, under or around `path`.
    pub fn last_change(&self, path: &Path) -> Option<&LastChange> {
        self.changes.iter().rfind(|(changed, _)| changed.overlaps(path)).map(|(_, moved)| moved)
    }

    pub fn origin(&self, writer: &Writer, path: &Path, held: Option<Node>) -> FieldOrigin {
        let is_ours = |at: &Moment| at.writer.as_deref() == Some(writer);
        let edit = self.edits.iter().rfind(|edit| is_ours(&edit.at) && edit.path.overlaps(path));
        let creation = self.creation(path);
        let created_with = creation.and_then(|(base, body, _)| path.below(base).find(body.node()));
        let created_by = creation
            .map(|creation| &creation.2)
            .filter(|_| created_with.is_some_and(|it| !it.is_empty()));
        match (self.last_change(path).map(|moved| &moved.at).or(created_by), edit) {
            (Some(by), _) if !is_ours(by) => FieldOrigin::SetBy(by.clone()),
            (_, Some(Edit { at, removed: Some(removed), path: edited }))
                if edited.matches(path)
                    && held.is_some_and(|held| is_left_of(removed.node(), held)) =>
            {
                FieldOrigin::Withdrawn(at.seq)
            }
            (_, Some(edit)) => FieldOrigin::Edited(edit.at.seq),
            (None, None) if creation.is_some() => FieldOrigin::Azure,
            // A member's creation is a change to its parent.
            (Some(by), None)
                if created_by.is_none() && creation.is_some_and(|it| it.2.seq == by.seq) =>
            {
                FieldOrigin::Azure
            }
            _ => FieldOrigin::Unknown,
        }
    }
}

/// Whether what Azure holds is what was taken out, or a part of that. It fills in blocks and members.
fn is_left_of(removed: Node, held: Node) -> bool {
    match (removed.kind(), held.kind()) {
        (Kind::Object, Kind::Object) => true,
        (Kind::Array, Kind::Array) if held.holds_objects() => {
            removed.children().count() == held.children().count()
        }
        (Kind::Array, Kind::Array) => {
            let members: foldhash::HashSet<_> = removed.children().map(Node::hash).collect();
            held.children().all(|it| members.contains(&it.hash()))
                || likeness(removed, held).is_same()
        }
        _ => likeness(removed, held).is_same(),
    }
}

impl Weigh for Fields {
    fn weigh(&self, scale: &mut Scale) {
        for (path, moved) in &self.changes {
            scale.allocation(size_of_val(moved)).add(path);
        }
        for (_, body, _) in &self.creations {
            body.weigh(scale);
        }
        scale.add(&self.edits);
    }
}

impl Weigh for Edit {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.path).add(&self.removed);
    }
}
