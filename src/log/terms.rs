//! What rows are found by. A *term* is a line of text, such as a resource's id. A row has the *keys*
//! of the terms that it concerns, which are their hashes.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Row;
use crate::arm::operation::is_operation_type;
use crate::arm::{Profile, ResourceId};
use crate::json::{Doc, Kind, Node};
use crate::record::{Attribute, Entry, Plan, Route, Router, Runs, Summary};

/// Two terms that share a key only make each other slower to read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Key(pub u32);

/// The first letter of a term. Ids are in lower case.
#[derive(Clone, Copy)]
pub(super) enum Term {
    /// The id of a resource or a child. The members of its lists, such as pools, follow it, each as
    /// a tab and the rest of its own id.
    Id = b'i' as isize,
    /// A collection from which a resource was deleted.
    Deletion = b'd' as isize,
    /// A resource from which a plan takes a value out.
    Removal = b'r' as isize,
    /// A plan's name for a resource that has no id.
    Address = b'a' as isize,
}

impl Key {
    /// Of a resource's id, a run's id, or a plan's address.
    pub fn of(name: &str) -> Self {
        Self(crc32fast::hash(name.as_bytes()))
    }

    /// For gaps and batches, which may concern any resource.
    pub fn everybody() -> Self {
        Self::of("*")
    }

    /// All that lies under an outermost resource is analysed together, and so has one key.
    pub fn of_resource(id: &ResourceId) -> Self {
        Self::of(id.outermost().key())
    }

    /// A resource's own, and then those of its group and its subscription, which it is deleted with.
    pub fn with_containers(id: &ResourceId) -> impl Iterator<Item = Self> + use<> {
        let subscription = id.subscription().map(|it| format!("/subscriptions/{it}"));
        let containers = [
            id.group_id().map(|group| Self::of_resource(&group)),
            subscription.map(|id| Self::of(&id.to_ascii_lowercase())),
        ];
        [Self::of_resource(id)].into_iter().chain(containers.into_iter().flatten())
    }
}

/// What some rows hold.
#[derive(Default)]
pub(super) struct Contents {
    terms: BTreeSet<String>,
    pub runs: Runs,
}

impl Contents {
    /// The terms in order, each on a line.
    pub fn text(&self) -> String {
        self.terms.iter().flat_map(|term| [term, "\n"]).collect()
    }

    fn note(&mut self, term: Term, name: &str) {
        self.terms.insert(format!("{}{name}", term as u8 as char).replace(['\n', '\t'], " "));
    }

    /// Takes rows in order, and gives each its keys.
    pub fn add(&mut self, router: &mut Router<Key>, row: &mut Row) {
        match row.parsed.clone().map_or_else(|| row.entry().map(Arc::new), Ok) {
            Ok(entry) => self.route(router, &entry, row),
            // Whoever reads it will be told what is wrong with it.
            Err(_) => row.keys = vec![Key::everybody()],
        }
    }

    fn route(&mut self, router: &mut Router<Key>, entry: &Entry, row: &mut Row) {
        let mut keys = Vec::new();
        let mut is_noted = false;
        // A list or an action of a whole group says nothing about the group.
        let mut owner = entry.url().owner().filter(|id| !id.is_container());
        match router.route(entry) {
            Route::Poll(_, key) => keys.push(key),
            Route::Write { target, is_periodic_resync } => {
                row.is_periodic_resync = is_periodic_resync;
                if entry.method == "DELETE" && target == target.outermost() {
                    self.note(Term::Deletion, target.collection_key());
                }
                is_noted = self.note_members(&target, entry);
                owner = Some(target);
            }
            Route::Read(id) => {
                // Each operation has a URL of its own, and nobody asks for one by name.
                is_noted = is_operation_type(id.resource_type()) || self.note_members(&id, entry);
                owner = Some(id);
            }
            Route::List(members) => {
                for (id, member) in members {
                    self.note_document(&id, member);
                    keys.push(Key::of_resource(&id));
                }
            }
            Route::Action(id) => owner = Some(id),
            Route::Other => {}
        }
        if let Some(id) = owner {
            keys.push(Key::of_resource(&id));
            if entry.method != "GET" {
                router.follow(entry, &Key::of_resource(&id));
            }
            if !is_noted {
                self.note(Term::Id, id.key());
            }
        }
        if let Some(plan) = &entry.plan {
            self.note_plan(plan, &mut keys);
        }
        if entry.may_concern_all() {
            keys.push(Key::everybody());
        }
        if let Some(run) = &entry.run {
            self.runs.count(&Summary::from(entry));
            keys.push(Key::of(run));
        }
        keys.dedup();
        row.keys = keys;
    }

    /// Says whether it has any document.
    fn note_members(&mut self, id: &ResourceId, entry: &Entry) -> bool {
        let bodies = [&entry.request.body, &entry.response.body].into_iter().flatten();
        for body in bodies.clone() {
            self.note_document(id, Doc::node(body));
        }
        bodies.count() > 0
    }

    /// A pool or a subnet may be known only from its parent's document.
    fn note_document(&mut self, id: &ResourceId, document: Node) {
        let profile = Profile::of(id.resource_type());
        let mut term = format!("{}{}", Term::Id as u8 as char, id.key());
        let lists = document.get("properties").into_iter().flat_map(Node::children);
        for list in lists.filter(|list| list.kind() == Kind::Array) {
            let collection = profile.collection_of(list.key());
            let declared = profile.array_keys.get(list.key()).and_then(|keys| keys.first());
            for member in list.children() {
                let fields = declared.map(String::as_str).into_iter().chain(["name"]);
                for name in fields.filter_map(|field| member.get(field)) {
                    term.extend(["\t", collection, "/", name.text()]);
                }
            }
        }
        term.make_ascii_lowercase();
        self.terms.insert(term.replace('\n', " "));
    }

    fn note_plan(&mut self, plan: &Plan, keys: &mut Vec<Key>) {
        for resource in &plan.resources {
            match resource.id.as_deref().and_then(ResourceId::parse) {
                Some(id) => {
                    if resource.attributes.iter().any(Attribute::is_removal) {
                        self.note(Term::Removal, id.key());
                    }
                    self.note(Term::Id, id.key());
                    keys.push(Key::of_resource(&id));
                }
                None => self.note(Term::Address, &resource.address),
            }
            keys.extend([Key::of(&resource.address), Key::of(&resource.block())]);
        }
    }
}

/// The terms of a [text](Contents::text), each with its line ending.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// Which names are sought.
pub(super) struct Sought<'a> {
    pub term: Term,
    /// Each has this in it, which is much quicker to look for.
    pub part: &'a str,
    pub is_wanted: &'a dyn Fn(&str) -> bool,
}

impl<'a> Sought<'a> {
    pub fn new(term: Term, is_wanted: &'a dyn Fn(&str) -> bool) -> Self {
        Self { term, part: "", is_wanted }
    }

    /// Adds those that a [text](Contents::text) has.
    pub fn find(&self, text: &[u8], found: &mut BTreeSet<String>) {
        let part = memchr::memmem::Finder::new(self.part);
        let mut from = 0;
        while let Some(at) = text.get(from..).and_then(|rest| part.find(rest)).map(|at| from + at) {
            let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
            let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end);
            from = end + 1;
            let Some(line) = text[start..end].strip_prefix(&[self.term as u8]) else { continue };
            let line = String::from_utf8_lossy(line);
            let mut fields = line.split('\t');
            let name = fields.next().unwrap_or_default();
            let members = fields.map(|member| [name, "/", member].concat());
            found.extend(members.chain([name.to_owned()]).filter(|it| (self.is_wanted)(it)));
        }
    }
}
