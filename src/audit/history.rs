//! What each write did, and what else happened to a resource. The audit trail is made of this.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::item::{AuditItem, ChangeKind, Documents, ItemKind, place_of};
use crate::analysis::{
    AuditEvent, Effect, Episode, Event, FieldChange, Method, Moment, Mount, Observation, State,
    Weigh, leaves,
};
use crate::arm::{ArmError, Profile, ResourceId};
use crate::json::{Doc, Node, Path};
use crate::record::{Entry, Omitted};

/// Far fewer operations than this run at once.
const MOST_WAITING: usize = 4096;
/// In bytes. A read follows a write long before so many others do.
const ROOM_FOR_UNEXPLAINED: usize = 16 << 20;

/// Turns observations into items, and holds them until they are taken.
#[derive(Default)]
pub(super) struct History {
    pub items: Vec<AuditItem>,
    /// By their numbers: those that wait for their operation to end, or for a read to show what
    /// their action did.
    waiting: BTreeMap<u64, Vec<AuditItem>>,
    /// By their numbers: writes that seem to have done nothing, while a read may yet show otherwise.
    unexplained: BTreeMap<u64, (AuditItem, usize)>,
    unexplained_weight: usize,
    /// The numbers of the latest writes for which a read has done so.
    explained: BTreeSet<u64>,
    /// The id and label of the run of each request that may change something, by its number.
    runs: BTreeMap<u64, Arc<(String, Option<String>)>>,
}

impl History {
    pub fn note_run(&mut self, entry: &Entry) {
        let Some(id) = entry.run.as_ref().filter(|_| entry.method != "GET") else { return };
        let same = self.runs.values().next_back().filter(|run| run.0 == *id).cloned();
        self.runs
            .insert(entry.seq, same.unwrap_or_else(|| (id.clone(), entry.label.clone()).into()));
    }

    pub fn take_in(&mut self, observation: Observation) {
        match observation {
            Observation::Event(id, event) => self.note(&id, event),
            Observation::Request(entry, id, mount) => self.note_request(&entry, &id, &mount),
            Observation::OperationEnded(request, error) => self.end_operation(request, error),
        }
    }

    fn note_request(&mut self, entry: &Entry, id: &ResourceId, mount: &Mount) {
        let item_kind = match entry.request.omitted {
            _ if entry.is_action() => ItemKind::Action,
            Some(Omitted::OutOfScope) => ItemKind::OutOfScope,
            _ => ItemKind::Write,
        };
        let error = ArmError::read(entry.status, entry.response.body.as_ref().map(Doc::node));
        let effect = match (entry.status, entry.method.as_str()) {
            _ if entry.was_not_sent() => Effect::NotSent,
            (None, _) => Effect::Unknown,
            (Some(201), "PUT") => Effect::Created,
            (Some(200 | 202), "DELETE") => Effect::Deleted,
            (Some(200..300), _) => Effect::Unseen,
            _ => Effect::Rejected(error.summary()),
        };
        let at =
            Moment { seq: entry.seq, time: entry.time, writer: entry.writer.clone().map(Arc::new) };
        let item = AuditItem {
            message: message_of(&error).filter(|_| matches!(effect, Effect::Rejected(_))),
            method: entry.method.clone(),
            target: entry.url().path.to_owned(),
            is_confirmed: !entry.is_still_running(),
            ..self.bare(id, &at, mount, item_kind, effect)
        };
        self.hold(item);
    }

    fn hold(&mut self, item: AuditItem) {
        if item.is_confirmed && item.kind() != Some(ChangeKind::Action) {
            return self.give(item);
        }
        self.waiting.entry(item.seq).or_default().push(item);
        if self.waiting.len() > MOST_WAITING {
            self.items.extend(self.waiting.pop_first().into_iter().flat_map(|(_, oldest)| oldest));
        }
    }

    /// A request has one outcome. If a read shows what it did, that takes the place of "nothing".
    fn give(&mut self, item: AuditItem) {
        if matches!(item.item_kind, ItemKind::Through | ItemKind::Aftermath) {
            self.take_unexplained(item.seq);
            self.explained.insert(item.seq);
            if self.explained.len() > MOST_WAITING {
                self.explained.pop_first();
            }
        }
        // A write to a child may show only in its parent.
        let is_of_child = || ResourceId::parse(&item.target).is_some_and(|id| id != item.resource);
        let is_open = item.is_in_doubt() || item.effect == Effect::Nothing && is_of_child();
        if !is_open {
            self.items.push(item);
        } else if !self.explained.contains(&item.seq) {
            let earlier = self.take_unexplained(item.seq);
            self.items.extend(earlier);
            let weight = item.weight();
            self.unexplained_weight += weight;
            self.unexplained.insert(item.seq, (item, weight));
        }
        while self.unexplained_weight > ROOM_FOR_UNEXPLAINED
            && let Some(&oldest) = self.unexplained.keys().next()
        {
            let item = self.take_unexplained(oldest);
            self.items.extend(item);
        }
    }

    fn take_unexplained(&mut self, seq: u64) -> Option<AuditItem> {
        let (item, weight) = self.unexplained.remove(&seq)?;
        self.unexplained_weight -= weight;
        Some(item)
    }

    fn end_operation(&mut self, request: u64, error: Option<ArmError>) {
        for mut item in self.waiting.remove(&request).unwrap_or_default() {
            item.is_confirmed = true;
            if let Some(error) = &error {
                item.effect = Effect::Rejected(error.summary());
                item.message = message_of(error);
            }
            self.hold(item);
        }
    }

    fn note(&mut self, id: &ResourceId, event: Event) {
        match event {
            Event::Write(write) => self.write(id, *write),
            Event::ForAudit(notice) => self.notice(id, *notice),
            Event::Changed { at, through, doubt, mount, changes, states } => {
                let effect = if doubt.is_some() { Effect::Unattributed } else { Effect::Outside };
                let mut item =
                    self.bare(id, doubt.as_ref().unwrap_or(&at), &mount, ItemKind::Read, effect);
                let [before, after] = *states;
                item.show(&mount, changes, &before, None, &after);
                if let Some((method, path)) = through.filter(|_| doubt.is_none()) {
                    let action = if method == "POST" { self.waiting.remove(&at.seq) } else { None };
                    item.item_kind =
                        if action.is_some() { ItemKind::Action } else { ItemKind::Through };
                    item.method = method.into();
                    item.target = path;
                    item.effect = Effect::Changed;
                }
                self.give(item);
            }
            _ => {}
        }
    }

    /// Waits for nothing any longer.
    pub fn finish(&mut self) {
        self.items.extend(std::mem::take(&mut self.waiting).into_values().flatten());
        self.items
            .extend(std::mem::take(&mut self.unexplained).into_values().map(|(item, _)| item));
    }

    fn write(&mut self, id: &ResourceId, mut write: Episode) {
        let doubtful = write.take_doubtful();
        let (effect, changes) = match write.effect {
            Effect::Created => {
                (Effect::Created, made(id, &write.mount, write.sent.as_ref(), &write.after))
            }
            Effect::Unseen if !write.took_effect.is_empty() => (Effect::Changed, write.took_effect),
            effect if write.method == Method::Delete && effect != Effect::Changed => {
                (effect, Vec::new())
            }
            effect => (effect, write.changes),
        };
        let mut item = self.bare(id, &write.at, &write.mount, ItemKind::Write, effect);
        item.method = write.method.name().to_owned();
        item.is_confirmed = write.is_confirmed;
        item.message = write.outcome.error().and_then(message_of);
        item.show(&write.mount, changes, &write.before, write.sent, &write.after);
        self.give(item);
        if let Some(notice) = doubtful {
            self.notice(id, notice);
        }
    }

    fn notice(&mut self, id: &ResourceId, notice: AuditEvent) {
        let AuditEvent { at, mount, effect, method, along_with, changes, states: [before, after] } =
            notice;
        let item_kind = match along_with {
            Some(group) => ItemKind::AlongWith(group),
            None if at.writer.is_some() => ItemKind::Aftermath,
            None => ItemKind::Read,
        };
        let changes =
            if effect == Effect::Created { made(id, &mount, after.doc(), &after) } else { changes };
        let is_confirmed = effect != Effect::Unmet
            && !(method == "DELETE" && at.writer.is_some() && effect == Effect::Deleted);
        let mut item = AuditItem {
            method: method.to_owned(),
            is_confirmed,
            ..self.bare(id, &at, &mount, item_kind, effect)
        };
        item.show(&mount, changes, &before, None, &after);
        self.hold(item);
    }

    pub(super) fn bare(
        &self,
        id: &ResourceId,
        at: &Moment,
        mount: &Mount,
        item_kind: ItemKind,
        effect: Effect,
    ) -> AuditItem {
        let (resource, place) = place_of(id);
        AuditItem {
            seq: at.seq,
            time: at.time,
            writer: at.writer.clone(),
            run: self.runs.get(&at.seq).filter(|_| at.writer.is_some()).cloned(),
            method: "GET".to_owned(),
            target: mount.target.to_string(),
            base: place.join(&mount.base),
            resource,
            item_kind,
            effect,
            message: None,
            is_confirmed: true,
            changes: Vec::new(),
            more_changes: 0,
            documents: None,
        }
    }
}

fn message_of(error: &ArmError) -> Option<String> {
    Some(error.message.clone()).filter(|message| !message.is_empty())
}

/// The fields that a creation sent, with the values that Azure then held if a read shows them.
fn made(id: &ResourceId, mount: &Mount, sent: Option<&Doc>, after: &State) -> Vec<FieldChange> {
    let profile = Profile::of(id.resource_type());
    let mut fields = sent.map(|sent| leaves(profile, &mount.base, sent.node())).unwrap_or_default();
    if let Some(held) = after.stored() {
        fields.retain_mut(|field| {
            let value = field.path.below(&mount.base).find(held);
            let is_hidden = field.is_of_secret() || profile.is_write_only(&field.path);
            if !is_hidden && (value.is_some() || after.is_complete()) {
                field.to = value.map(Node::to_value);
            }
            field.to.is_some()
        });
    }
    fields
}

impl AuditItem {
    fn show(
        &mut self,
        mount: &Mount,
        mut changes: Vec<FieldChange>,
        before: &State,
        sent: Option<Doc>,
        after: &State,
    ) {
        let place: Path = self.base.head(self.base.0.len() - mount.base.0.len());
        if !place.is_root() {
            for change in &mut changes {
                change.path = place.join(&change.path);
            }
        }
        // An echo is the request over again, and need not be what Azure holds.
        let [before, after] = [before, after].map(|state| state.stored().map(|it| it.to_doc()));
        self.changes = changes;
        self.documents = Some(Documents { before, sent, after });
    }
}
