//! Decides which threads a row belongs to, and remembers what threads and runs there are.
//!
//! A *thread* is all that the analysis of one outermost resource needs: the exchanges with it and
//! with whatever lies under it, their polls, and its part of each list and plan. This must give at
//! least what `analysis/timeline/route.rs` takes; a test compares the two on whole logs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use aws_lc_rs::digest;
use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arm::operation::is_operation_type;
use crate::arm::{ResourceId, ResourceQuery, Url};
use crate::json::{Doc, Node};
use crate::log::Row;
use crate::record::{Entry, Gap, IsPlan, Plan, Runs, Summary, is_write};

/// At least as many as the analysis follows, and for as long.
const MOST_POLLS: usize = 8192;
const MOST_HALVES: usize = 256;
const LONGEST_REPLACEMENT: SignedDuration = SignedDuration::from_mins(45);

/// A hash of its name. Two that share one only make each other slower to read.
pub(super) type Thread = u64;

/// For gaps and batches, which concern every resource.
const EVERYBODY: Thread = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    /// By their ids in lower case.
    resources: BTreeMap<String, Known>,
    /// By a hash of the URL, oldest first.
    #[serde(with = "indexmap::map::serde_seq")]
    polls: IndexMap<u64, Thread>,
    /// The latest outermost resources to be deleted, and to be written for the first time.
    deletions: VecDeque<(String, Timestamp)>,
    creations: VecDeque<(String, Timestamp)>,
    pub runs: Runs,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Known {
    last_seq: u64,
    is_written: bool,
    /// The resources that it may be a new name for: those deleted about when it was first written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    follows: Vec<String>,
}

/// An entry, with its bodies passed over.
#[derive(Deserialize)]
pub(super) struct Head {
    pub run: Option<String>,
    label: Option<String>,
    #[serde(default)]
    pub method: String,
    #[serde(default)]
    url: String,
    status: Option<u16>,
    gap: Option<Gap>,
    plan: Option<IsPlan>,
    #[serde(default)]
    response: Response,
}

#[derive(Default, Deserialize)]
struct Response {
    #[serde(default)]
    headers: PollHeaders,
}

#[derive(Default, Deserialize)]
struct PollHeaders {
    #[serde(rename = "azure-asyncoperation")]
    status: Option<String>,
    location: Option<String>,
}

impl Head {
    pub fn of(row: &Row) -> Option<Self> {
        serde_json::from_slice(&row.line).ok()
    }

    /// The outermost resource that its URL lies under.
    pub fn outermost(&self) -> Option<ResourceId> {
        Url::split(&self.url).owner().map(|id| id.outermost())
    }
}

fn hash(name: &str) -> u64 {
    let sum = digest::digest(&digest::SHA256, name.as_bytes());
    sum.as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

/// The deletions of a group or a subscription are apart, as all that is in it needs them.
fn deletions_of(key: &str) -> Thread {
    hash(&format!("-{key}"))
}

fn thread_of(id: &str) -> Option<Thread> {
    ResourceId::parse(id).map(|id| hash(id.outermost().key()))
}

impl Catalogue {
    /// Takes rows in order. Gives each of a row's threads, with as much of the row as that needs.
    pub fn route(&mut self, row: &Row) -> Vec<(Thread, Row)> {
        // Whoever reads such a row will be told what is wrong with it.
        let Some(head) = Head::of(row) else { return vec![(EVERYBODY, row.clone())] };
        if head.run.is_some() {
            let (run, label, method) = (head.run.clone(), head.label.clone(), head.method.clone());
            self.runs.count(&Summary {
                seq: row.seq,
                time: row.time,
                run,
                label,
                method,
                ..Summary::default()
            });
        }
        if head.gap.is_some() {
            return vec![(EVERYBODY, row.clone())];
        }
        if head.plan.is_some() {
            return self.split_plan(row).unwrap_or_else(|| vec![(EVERYBODY, row.clone())]);
        }
        let (url, is_read) = (Url::split(&head.url), head.method == "GET");
        // A batch may write to anything.
        if !is_read && url.key() == "/batch" {
            return vec![(EVERYBODY, row.clone())];
        }
        let polled = is_read.then(|| self.polls.get(&hash(&url.key())).copied()).flatten();
        let resource = url.resource();
        let is_list = is_read && resource.is_none();
        let owner = resource.or_else(|| url.owner());
        let owner = owner.filter(|id| polled.is_none() || !is_operation_type(id.resource_type()));
        let outermost =
            owner.as_ref().map(ResourceId::outermost).filter(|id| !(is_list && id.is_container()));
        let mut own = outermost.as_ref().map(|id| hash(id.key()));
        let mut threads: BTreeSet<_> = polled.into_iter().chain(own).collect();

        if let Some((owner, outermost)) = owner.zip(outermost) {
            if !is_read || !is_operation_type(owner.resource_type()) {
                self.resources.entry(owner.key().to_owned()).or_default().last_seq = row.seq;
            }
            if is_write(&head.method) && matches!(head.status, Some(200..300)) && owner == outermost
            {
                if head.method == "DELETE" && owner.is_container() {
                    own = Some(deletions_of(owner.key()));
                    threads.extend(own);
                }
                self.follow_renaming(&owner, &head.method, row.time);
            }
        }
        if let Some(thread) = if is_read { polled } else { own } {
            let PollHeaders { status, location } = &head.response.headers;
            status.iter().chain(location).for_each(|poll| self.follow(poll, thread));
        }
        let mut routes: Vec<_> = threads.into_iter().map(|thread| (thread, row.clone())).collect();
        if is_list && own.is_none() && head.status == Some(200) {
            routes.extend(self.split_list(row).unwrap_or_default());
        }
        routes
    }

    fn follow(&mut self, poll: &str, thread: Thread) {
        self.polls.insert_before(self.polls.len(), hash(&Url::split(poll).key()), thread);
        if self.polls.len() > MOST_POLLS + MOST_POLLS / 8 {
            self.polls.drain(..MOST_POLLS / 8);
        }
    }

    fn follow_renaming(&mut self, id: &ResourceId, method: &str, time: Timestamp) {
        let is_deletion = method == "DELETE";
        let Some(known) =
            self.resources.get_mut(id.key()).filter(|it| is_deletion || !it.is_written)
        else {
            return;
        };
        known.is_written = true;
        let (own, others) = match is_deletion {
            true => (&mut self.deletions, &mut self.creations),
            false => (&mut self.creations, &mut self.deletions),
        };
        others.retain(|(key, then)| {
            key != id.key() && time.duration_since(*then) <= LONGEST_REPLACEMENT
        });
        own.truncate(MOST_HALVES - 1);
        own.push_front((id.key().to_owned(), time));
        let is_beside =
            |key: &str| key.rsplit_once('/').is_some_and(|it| it.0 == id.collection_key());
        for other in others.iter().map(|(key, _)| key.as_str()).filter(|key| is_beside(key)) {
            let (old, new) = if is_deletion { (id.key(), other) } else { (other, id.key()) };
            if let Some(new) =
                self.resources.get_mut(new).filter(|it| it.follows.len() < 2 * MOST_HALVES)
            {
                new.follows.push(old.to_owned());
            }
        }
    }

    /// A list has nothing to say of a resource that is not known otherwise.
    fn split_list(&self, row: &Row) -> Option<Vec<(Thread, Row)>> {
        let mut entry = row.entry().ok()?;
        let (list, mut parts) = (entry.response.body.take()?, BTreeMap::<_, Vec<Node>>::new());
        for member in list.node().get("value")?.children() {
            let id = member.get_str("id").and_then(ResourceId::parse);
            if let Some(id) = id.filter(|id| {
                self.resources
                    .range(id.key().to_owned()..)
                    .next()
                    .is_some_and(|(key, _)| key.starts_with(id.key()))
            }) {
                parts.entry(hash(id.outermost().key())).or_default().push(member);
            }
        }
        let narrowed = |(thread, members): (_, Vec<Node>)| {
            let members: Vec<_> = members.into_iter().map(Node::to_value).collect();
            entry.response.body = Doc::from_value(&json!({"value": members}));
            Some((thread, Row::new(&entry).ok()?))
        };
        parts.into_iter().map(narrowed).collect()
    }

    fn split_plan(&mut self, row: &Row) -> Option<Vec<(Thread, Row)>> {
        let mut entry = row.entry().ok()?;
        let (mut plan, mut parts) = (*entry.plan.take()?, BTreeMap::<_, Vec<_>>::new());
        for resource in std::mem::take(&mut plan.resources) {
            if let Some(thread) = resource.id.as_deref().and_then(thread_of) {
                parts.entry(thread).or_default().push(resource);
            }
        }
        let narrowed = |(thread, resources)| {
            let plan = Some(Plan { resources, ..plan.clone() }.into());
            Some((thread, Row::new(&Entry { plan, ..entry.clone() }).ok()?))
        };
        parts.into_iter().map(narrowed).collect()
    }

    /// The outermost resources of all that `query` names. `None` if it may be the name of a pool,
    /// which some clusters have only in their documents.
    pub fn find(&self, query: &ResourceQuery) -> Option<BTreeSet<ResourceId>> {
        let whole = query.whole_id();
        let start = whole.clone().unwrap_or_default();
        let near = self
            .resources
            .range(start.clone()..)
            .map(|(key, _)| key)
            .take_while(|key| key.starts_with(&start));
        let found = near
            .filter(|key| query.matches(key))
            .chain(&whole)
            .filter_map(|key| ResourceId::parse(key));
        let found: BTreeSet<_> = found.map(|id| id.outermost()).collect();
        (whole.is_some() || found.iter().any(|id| query.matches(id.key()))).then_some(found)
    }

    /// All that the analysis of these outermost resources needs.
    pub fn threads(&self, resources: BTreeSet<ResourceId>) -> BTreeSet<Thread> {
        let (mut threads, mut open) = (BTreeSet::from([EVERYBODY]), Vec::from_iter(resources));
        while let Some(id) = open.pop() {
            if threads.insert(hash(id.key())) {
                let subscription =
                    id.subscription().map(|it| format!("/subscriptions/{it}").to_ascii_lowercase());
                threads.extend(id.is_container().then(|| deletions_of(id.key())));
                threads.extend(subscription.map(|key| deletions_of(&key)));
                threads.extend(id.group_id().map(|group| deletions_of(group.key())));
                let earlier = self.resources.get(id.key()).into_iter().flat_map(|it| &it.follows);
                open.extend(earlier.filter_map(|key| ResourceId::parse(key)));
            }
        }
        threads
    }

    /// Forgets what has no row after `seq`.
    pub fn forget_up_to(&mut self, seq: u64) {
        self.resources.retain(|_, known| known.last_seq > seq);
        self.runs.0.retain(|_, run| run.last_seq > Some(seq));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_needs_the_threads_of_the_old_ones_whichever_half_came_first() {
        let id = |name| {
            ResourceId::parse(&format!("/subscriptions/s/providers/A.B/things/{name}")).unwrap()
        };
        let writes = [
            ("PUT", "a", 0),
            ("PUT", "b", 60),
            ("DELETE", "a", 70),
            ("DELETE", "b", 140),
            ("PUT", "c", 150),
        ];
        let mut catalogue = Catalogue::default();
        for (method, name, minute) in writes {
            let time = Timestamp::from_second(60 * minute).unwrap();
            let entry = Entry {
                time,
                method: method.into(),
                url: id(name).to_string(),
                status: Some(200),
                ..Entry::default()
            };
            catalogue.route(&Row::new(&entry).unwrap());
        }
        let needs =
            |name, other| catalogue.threads([id(name)].into()).contains(&hash(id(other).key()));
        assert_eq!([needs("c", "b"), needs("c", "a"), needs("a", "b")], [true, true, false]);
    }
}
