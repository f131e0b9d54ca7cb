//! A recording, arranged by resource: the writes that are due, and the reads of each phase.
//!
//! A resource's phase is the stretch of the recording between the last write that the client has
//! made to it, or to a parent or child of it, and the first that it has yet to make.

use foldhash::HashMap;

use super::matcher::fits;
use crate::arm::Url;
use crate::arm::operation::{Poll, Progress, is_operation_type};
use crate::json::Doc;
use crate::record::{Entry, Omitted};

pub(super) struct Script {
    entries: Vec<Entry>,
    writes: Vec<Write>,
    /// The positions of the reads, by what they ask for.
    reads: HashMap<String, Vec<usize>>,
    /// How many answers a read has been given in a phase.
    given: HashMap<(String, Option<usize>), usize>,
}

struct Write {
    position: usize,
    /// The resource that it changes. An action changes the resource that it is called on.
    owner: String,
    is_made: bool,
    /// Azure accepted it and, if it is a deletion, did not then fail to carry it out.
    was_taken: bool,
}

pub(super) enum Found<'a> {
    Recorded(&'a Entry),
    /// No read followed this write, so its own response must do.
    Written(&'a Entry),
    Absent,
    Nothing,
}

pub(super) fn is_write(entry: &Entry) -> bool {
    entry.is_write() || entry.is_action()
}

pub(super) fn is_running(entry: &Entry) -> bool {
    let progress = match is_operation_type(&entry.url().resource_type()) {
        true => progress(Poll::Status, entry),
        false => entry.response.body.as_ref().map(Doc::node).and_then(Progress::of_resource),
    };
    progress == Some(Progress::Running)
}

fn progress(kind: Poll, poll: &Entry) -> Option<Progress> {
    Progress::of_poll(kind, poll.status?, poll.response.body.as_ref().map(Doc::node))
}

fn owner(entry: &Entry) -> String {
    entry.url().owner().map_or_else(|| entry.url().key(), |id| id.key().to_owned())
}

/// What a read asks for. Any API version will do, and a poll's signature is gone.
fn question(entry: &Entry) -> String {
    let url = entry.url();
    let is_poll = is_operation_type(&url.resource_type());
    let asked = form_urlencoded::parse(url.query.as_bytes())
        .filter(|(name, value)| !is_poll && name != "api-version" && value != "REDACTED");
    let mut parameters: Vec<_> =
        asked.map(|(name, value)| format!("{name}={value}").to_lowercase()).collect();
    parameters.sort();
    format!("{} {}?{}", entry.method, url.key(), parameters.join("&"))
}

fn is_under(key: &str, parent: &str) -> bool {
    key.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Script {
    pub fn new(mut entries: Vec<Entry>) -> Self {
        // A request that got no answer was sent again, if it mattered.
        entries.retain(|entry| entry.status.is_some());
        let mut writes = Vec::new();
        let mut reads = HashMap::<String, Vec<usize>>::default();
        for (position, entry) in entries.iter().enumerate() {
            if is_write(entry) {
                writes.push(Write {
                    position,
                    owner: owner(entry),
                    is_made: false,
                    was_taken: false,
                });
            } else {
                reads.entry(question(entry)).or_default().push(position);
            }
        }
        let mut script = Self { entries, writes, reads, given: HashMap::default() };
        for at in 0..script.writes.len() {
            script.writes[at].was_taken =
                script.was_taken(&script.entries[script.writes[at].position]);
        }
        script
    }

    fn was_taken(&self, write: &Entry) -> bool {
        let has_failed = |(kind, url)| {
            let end = self.last_poll(write, (kind, url));
            end.is_some_and(|poll| progress(kind, poll) == Some(Progress::Failed))
        };
        matches!(write.status, Some(200..300))
            && !(write.method == "DELETE" && write.polls().any(has_failed))
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    fn due(&self, request: &Entry) -> Option<usize> {
        let owner = owner(request);
        let path = request.url().key();
        self.writes.iter().position(|write| {
            !write.is_made
                && write.owner == owner
                && self.entries[write.position].url().key() == path
        })
    }

    pub fn next_write(&self, request: &Entry) -> Option<&Entry> {
        Some(&self.entries[self.writes[self.due(request)?].position])
    }

    pub fn advance(&mut self, request: &Entry) {
        if let Some(due) = self.due(request) {
            self.writes[due].is_made = true;
        }
    }

    pub fn unused_writes(&self) -> impl Iterator<Item = &Entry> {
        self.writes.iter().filter(|write| !write.is_made).map(|write| &self.entries[write.position])
    }

    /// The poll at `url` that saw the end of the operation that `write` started.
    pub fn last_poll(&self, write: &Entry, (kind, url): (Poll, Url)) -> Option<&Entry> {
        let key = url.key();
        let later = &self.entries[self.entries.partition_point(|entry| entry.seq <= write.seq)..];
        let is_final = |poll: &&Entry| {
            progress(kind, poll).is_some_and(|progress| progress != Progress::Running)
                && (poll.response.omitted.is_none() || poll.status >= Some(400))
        };
        later.iter().filter(|poll| poll.method == "GET" && poll.url().key() == key).find(is_final)
    }

    pub fn read(&mut self, request: &Entry) -> Found<'_> {
        let question = question(request);
        let owner = owner(request);
        let was_taken = |write: &&Write| write.was_taken;
        let related = || {
            self.writes
                .iter()
                .filter(|write| is_under(&write.owner, &owner) || is_under(&owner, &write.owner))
        };
        let own = || related().filter(|write| write.owner == owner);
        let own_last = own().filter(|write| write.is_made).map(|write| write.position).next_back();
        let end = related()
            .find(|write| !write.is_made && Some(write.position) > own_last)
            .map_or(usize::MAX, |write| write.position);
        let start = related()
            .filter(|write| write.is_made && write.position < end)
            .map(|write| write.position)
            .next_back();

        // What the writes so far leave, if no read says.
        let decisive = |write: &&Write| {
            let entry = &self.entries[write.position];
            entry.is_write()
                && (write.owner == owner
                    || entry.method == "DELETE" && is_under(&owner, &write.owner))
        };
        let last = related()
            .filter(|write| write.is_made)
            .filter(was_taken)
            .rfind(decisive)
            .map(|write| write.position);
        let next = own().filter(|write| !write.is_made).find(was_taken).map(|write| write.position);
        let is_deleted = last.is_some_and(|last| self.entries[last].method == "DELETE");
        let is_resource = request.url().resource().is_some();

        let recorded = self.reads.get(&question).map_or(&[][..], Vec::as_slice);
        let between = |after: Option<usize>, before: usize| {
            recorded.iter().copied().filter(move |at| Some(*at) > after && *at < before)
        };
        let states = |positions: Vec<usize>| {
            self.settled_states(positions, request, last.map(|_| is_deleted))
        };
        let in_phase = states(between(start, end).collect());
        let chosen = if in_phase.is_empty() {
            states(between(last, end).collect()).pop().or_else(|| {
                states(between(last, next.unwrap_or(usize::MAX)).collect()).first().copied()
            })
        } else {
            // If the state drifted during the phase, it does so again, and then stays.
            let given = self.given.get(&(question.clone(), start)).copied().unwrap_or(0);
            Some(in_phase[given.min(in_phase.len() - 1)])
        };
        let fallback = recorded.iter().rfind(|at| **at < end).or(recorded.first()).copied();
        *self.given.entry((question, start)).or_default() += 1;

        let entry = |position: usize| &self.entries[position];
        match (chosen.map(entry), last.map(entry)) {
            (chosen, _) if is_deleted && is_resource && chosen.is_none_or(is_running) => {
                Found::Absent
            }
            (Some(chosen), _) => Found::Recorded(chosen),
            (None, Some(write)) if is_resource && write.response.body.is_some() => {
                Found::Written(write)
            }
            (None, None)
                if is_resource && next.is_some_and(|next| entry(next).status == Some(201)) =>
            {
                Found::Absent
            }
            _ => fallback.map(entry).map_or(Found::Nothing, Found::Recorded),
        }
    }

    /// The distinct states among these reads, less whatever a patient client would have waited out.
    fn settled_states(
        &self,
        mut positions: Vec<usize>,
        request: &Entry,
        is_deleted: Option<bool>,
    ) -> Vec<usize> {
        let preferences: [&dyn Fn(&Entry) -> bool; 5] = [
            &|read| read.response.omitted != Some(Omitted::Sensitive),
            &|read| !matches!(read.status, Some(408 | 429 | 500..)),
            &|read| is_deleted.is_none_or(|is_deleted| is_deleted == (read.status == Some(404))),
            &|read| !is_running(read),
            &|read| read.url().api_version() == request.url().api_version(),
        ];
        for is_better in preferences {
            if positions.iter().any(|at| is_better(&self.entries[*at])) {
                positions.retain(|at| is_better(&self.entries[*at]));
            }
        }
        // A plan's reads have hashes where the apply's have the values, which a client needs.
        let stands_for = |hashed: usize, other: usize| {
            let [hashed, other] = [hashed, other].map(|at| &self.entries[at]);
            let bodies = hashed.response.body.as_ref().zip(other.response.body.as_ref());
            hashed.status == other.status
                && bodies.map_or(hashed.response.body == other.response.body, |(a, b)| {
                    fits(a.node(), b.node())
                })
        };
        positions.dedup_by(|later, earlier| {
            if !stands_for(*later, *earlier) && stands_for(*earlier, *later) {
                *earlier = *later;
            }
            stands_for(*later, *earlier)
        });
        positions
    }
}
