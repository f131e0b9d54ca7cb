//! Ranks the differences between what is sent and what Azure holds by how likely each is to be the
//! one that the client keeps acting on.
//!
//! Healthy traffic is full of differences, and the proxy never sees the user's configuration. So
//! each gets a score from its kind, from what is known of the field, and from the log's history.

use super::rules::Site;
use super::{Cause, Suspect, fix};
use crate::arm::{Tool, Writer, is_bookkeeping};
use crate::json::{Doc, Kind, Node, Pair, Path, Step, pair_members};
use crate::redact::{comparable, has_marker};

/// The log shows that the user took this value out, and Azure kept it.
const WITHDRAWN: i32 = 100;
/// Azure holds something other than what was asked for. No client lets that pass.
pub(super) const CONTRADICTED: i32 = 80;
/// The same meaning in another form. Some clients let it pass.
const RESPELT: i32 = 65;
/// Data that a user, not the server, would have put there; or a block that vanished.
const UNUSUAL: i32 = 50;
/// At or above this, a difference is worth naming as the cause.
const LIKELY: i32 = 40;
/// Clients meet this on every resource.
const ROUTINE: i32 = 20;
const NOISE: i32 = 5;

const MOST_SUSPECTS: usize = 5;

pub(super) struct Mismatch<'a> {
    pub path: Path,
    pub cause: Cause,
    pub score: i32,
    pub withdrawn: bool,
    pub sent: Option<Node<'a>>,
    pub held: Option<Node<'a>>,
}

impl Mismatch<'_> {
    pub fn to_suspect(&self) -> Suspect {
        let suspect = Suspect::new(
            &self.path,
            self.cause,
            self.sent.map(Node::to_value),
            self.held.map(Node::to_value),
        );
        Suspect { likely: self.score >= LIKELY, withdrawn: self.withdrawn, ..suspect }
    }
}

/// The suspects for a writer that keeps sending `sent`. `earlier` is what it sent before that.
pub(super) fn rank(
    site: &Site,
    writer: &Writer,
    sent: &Doc,
    held: &Doc,
    earlier: &[Doc],
) -> Vec<Suspect> {
    let mut search = Search::new(site, writer, true);
    search.compare(Some(sent.node()), Some(held.node()));
    let mut found = search.found;
    let omissions = found.iter().filter(|each| each.sent.is_none() && each.score > NOISE).count();
    // What a client sends, it surely compares. If just one such value is amiss, that stands out.
    let is_amiss = |each: &Mismatch| {
        each.sent.is_some() && each.score >= ROUTINE && each.cause != Cause::NeverReturned
    };
    if let [only] = &mut found.iter_mut().filter(|each| is_amiss(each)).collect::<Vec<_>>()[..] {
        only.score = only.score.max(LIKELY);
    }
    for each in &mut found {
        let relative = each.path.below(&site.mount.scope);
        let before: Vec<_> = earlier.iter().map(|body| relative.find(body.node())).collect();
        if each.sent.is_none() && each.score > NOISE {
            weigh_omission(site, writer, each, &before, omissions);
        } else if before.last().is_some_and(|before| *before != each.sent) && each.score >= ROUTINE
        {
            // It came with the loop.
            each.score += 10;
        }
        if fix::is_settable(site.resource, writer, &each.path) {
            each.score += 6;
        }
    }
    found.sort_by_key(|each| std::cmp::Reverse(each.score));
    let floor =
        if found.first().is_some_and(|best| best.score >= LIKELY) { LIKELY } else { ROUTINE };
    found
        .iter()
        .filter(|each| each.score >= floor)
        .take(MOST_SUSPECTS)
        .map(Mismatch::to_suspect)
        .collect()
}

/// The values in `sent`, at or under `paths`, that Azure does not hold as sent.
pub(super) fn contradictions<'a>(
    site: &Site,
    paths: impl Iterator<Item = Path>,
    sent: Node<'a>,
    held: Node<'a>,
) -> Vec<Mismatch<'a>> {
    let (mut search, scope) = (Search::new(site, &Writer::default(), false), &site.mount.scope);
    // Of a member that was taken out, what is left to compare is the list that it was in.
    let present = |mut path: Path| {
        while path.0.len() > scope.0.len()
            && (path.last_key().is_none() || path.below(scope).find(sent).is_none())
        {
            path.0.pop();
        }
        path
    };
    for path in paths.map(present).collect::<indexmap::IndexSet<_>>() {
        let relative = path.below(scope);
        search.path = path;
        search.compare(relative.find(sent), relative.find(held));
    }
    let is_contradiction =
        |each: &Mismatch| each.score >= CONTRADICTED && each.cause != Cause::MemberAddedByServer;
    let distinct: indexmap::IndexMap<_, _> = search
        .found
        .into_iter()
        .filter(is_contradiction)
        .map(|each| (each.path.clone(), each))
        .collect();
    distinct.into_values().collect()
}

fn weigh_omission(
    site: &Site,
    writer: &Writer,
    each: &mut Mismatch,
    before: &[Option<Node>],
    omissions: usize,
) {
    let is_default =
        each.held.and_then(|held| site.profile.is_default(&each.path, held)) == Some(true);
    // Some clients send a cluster's pools only when they create it.
    let was_sent = before.contains(&each.held) && !site.profile.is_flattened_child(&each.path);
    each.withdrawn = was_sent;
    match site.flips.last_writer(&each.path) {
        _ if was_sent && is_default => each.score += 25,
        _ if was_sent => (each.score, each.cause) = (WITHDRAWN, Cause::KeptWhenOmitted),
        Some(Some(other)) if other != writer => {
            (each.score, each.cause) = (CONTRADICTED - 5, Cause::AnotherWriter)
        }
        Some(None) => {
            (each.score, each.cause) = (each.score.max(UNUSUAL) + 5, Cause::OutsideChange)
        }
        // A client that sends back all that it read leaves out only what it means to.
        _ if omissions <= 2 => each.score += 20,
        _ => {}
    }
}

struct Search<'s, 'a> {
    site: &'s Site<'s>,
    /// Clients built on azurerm compare most ids and enumerations without case, and lists as sets.
    is_tolerant: bool,
    with_omissions: bool,
    path: Path,
    found: Vec<Mismatch<'a>>,
}

impl<'s, 'a> Search<'s, 'a> {
    fn new(site: &'s Site, writer: &Writer, with_omissions: bool) -> Self {
        let is_tolerant = matches!(writer.kind(), Tool::Azurerm | Tool::Crossplane | Tool::Az);
        Self {
            site,
            is_tolerant,
            with_omissions,
            path: site.mount.scope.clone(),
            found: Vec::new(),
        }
    }

    fn note(&mut self, cause: Cause, score: i32, sent: Option<Node<'a>>, held: Option<Node<'a>>) {
        if !self.site.profile.is_read_only(&self.path) {
            self.found.push(Mismatch {
                path: self.path.clone(),
                cause,
                score,
                withdrawn: false,
                sent,
                held,
            });
        }
    }

    fn within(&mut self, step: Step, act: impl FnOnce(&mut Self)) {
        if !step.as_key().is_some_and(is_bookkeeping) {
            self.path.0.push(step);
            act(self);
            self.path.0.pop();
        }
    }

    fn compare(&mut self, sent: Option<Node<'a>>, held: Option<Node<'a>>) {
        let something = |node: &Node| node.kind() != Kind::Null;
        match (sent.filter(something), held.filter(something)) {
            (None, None) => {}
            (None, Some(held)) => self.omitted(held, 0),
            (Some(sent), None) => self.missing(sent, held),
            (Some(sent), Some(held)) if sent == held => {}
            (Some(sent), Some(held)) => match (sent.kind(), held.kind()) {
                (Kind::Object, Kind::Object) => self.objects(sent, held),
                (Kind::Array, Kind::Array) => self.arrays(sent, held),
                _ => self.values(sent, held),
            },
        }
    }

    fn objects(&mut self, sent: Node<'a>, held: Node<'a>) {
        let (sent_fields, held_fields) = (sent.lookup(), held.lookup());
        for field in sent.children() {
            let other = held_fields(field.key());
            let is_respelt = other.is_some_and(|other| other.key() != field.key());
            if other != Some(field) || is_respelt {
                self.within(Step::key(field.key()), |search| {
                    if let Some(other) = other.filter(|_| is_respelt) {
                        let score = if search.site.profile.is_in_map(&search.path) {
                            search.respelt()
                        } else {
                            ROUTINE
                        };
                        search.note(Cause::LetterCase, score, Some(field), Some(other));
                    }
                    search.compare(Some(field), other);
                });
            }
        }
        if !self.with_omissions {
            return;
        }
        // A client that sends an empty block looks at what comes back in it. The less that is, the
        // more each field stands out.
        let filled =
            held.descendants().filter(|node| !node.is_container() && !node.is_zero()).count();
        let left_out: Vec<_> =
            held.children().filter(|field| sent_fields(field.key()).is_none()).collect();
        let is_inner_block = self.path.last_key().is_some_and(|key| key != "properties");
        let boost = match (sent.is_empty(), filled) {
            (true, ..=3) => 45,
            (true, _) => 20,
            _ if is_inner_block && left_out.len() <= 2 => 15,
            _ => 0,
        };
        for field in left_out {
            self.within(Step::key(field.key()), |search| search.omitted(field, boost));
        }
    }

    fn arrays(&mut self, sent: Node<'a>, held: Node<'a>) {
        let both = (Some(sent), Some(held));
        if sent.is_empty() {
            let score =
                if self.site.profile.is_server_filled(&self.path) { NOISE } else { CONTRADICTED };
            return self.note(Cause::KeptWhenOmitted, score, both.0, both.1);
        }
        if !(sent.holds_objects() && held.holds_objects()) {
            let texts = |list: Node| {
                list.children()
                    .map(|each| each.text().to_lowercase())
                    .collect::<foldhash::HashSet<_>>()
            };
            let (ours, theirs) = (texts(sent), texts(held));
            let (cause, score) = match () {
                () if sent.unordered_hash() == held.unordered_hash() => {
                    (Cause::Order, self.respelt() - 3)
                }
                () if sent.descendants().any(|each| has_marker(each.text())) => return,
                () if ours == theirs && !ours.contains("") => (Cause::LetterCase, self.respelt()),
                () if ours.is_subset(&theirs) => (Cause::MemberAddedByServer, CONTRADICTED),
                () if theirs.is_subset(&ours) => (Cause::NotStored, CONTRADICTED),
                () => (Cause::Rewritten, CONTRADICTED + 5),
            };
            return self.note(cause, score, both.0, both.1);
        }
        let pairs = pair_members(held, sent, &self.site.profile.array_keys);
        if !Pair::in_order(&pairs) {
            self.note(Cause::Order, RESPELT, both.0, both.1);
        }
        for pair in &pairs {
            self.within(pair.step(), |search| match (pair.new, pair.old) {
                (Some((_, ours)), Some((_, theirs))) => search.compare(Some(ours), Some(theirs)),
                (Some((_, ours)), None) => {
                    search.note(Cause::NotStored, CONTRADICTED, Some(ours), None)
                }
                (None, theirs) => {
                    // Further pools are resources of their own, which a cluster's write need not list.
                    let score = if search.site.profile.is_flattened_child(&search.path) {
                        ROUTINE
                    } else {
                        CONTRADICTED - 5
                    };
                    search.note(Cause::MemberAddedByServer, score, None, theirs.map(|side| side.1));
                }
            });
        }
    }

    fn respelt(&self) -> i32 {
        if self.is_tolerant { LIKELY + 3 } else { RESPELT + 5 }
    }

    fn values(&mut self, sent: Node<'a>, held: Node<'a>) {
        let squeezed = |node: Node| node.text().replace(' ', "").to_lowercase();
        let instant = |node: Node| node.text().parse::<jiff::Timestamp>().ok();
        let (ours, theirs) = (squeezed(sent), squeezed(held));
        let (cause, score) = match () {
            // What redaction hid may be any setting, or a secret that Azure reads back masked.
            () if has_marker(sent.text())
                && has_marker(held.text())
                && comparable(sent.text(), held.text()) =>
            {
                (Cause::Rewritten, LIKELY)
            }
            () if has_marker(sent.text()) || has_marker(held.text()) => return,
            () if sent.is_zero() && self.site.profile.is_server_filled(&self.path) => {
                (Cause::ServerDefault, NOISE)
            }
            () if sent.is_empty() => {
                (Cause::ServerDefault, if held.is_zero() { NOISE } else { LIKELY - 5 })
            }
            () if ours == theirs && sent.kind() != held.kind() => {
                (Cause::Rewritten, self.respelt())
            }
            // ARM respells every location and many ids, and clients have had to learn that.
            () if ours == theirs && self.path.last_key() == Some("location") => {
                (Cause::LetterCase, self.respelt() - 30)
            }
            () if ours == theirs && ours.starts_with('/') => {
                (Cause::LetterCase, (self.respelt() - 12).max(LIKELY - 2))
            }
            () if ours == theirs => (Cause::LetterCase, self.respelt()),
            () if instant(sent).is_some() && instant(sent) == instant(held) => {
                (Cause::Rewritten, self.respelt())
            }
            () if theirs.strip_prefix(&ours).is_some_and(|rest| rest.starts_with('.')) => {
                (Cause::Rewritten, UNUSUAL)
            }
            () if sent.text() == "0" => (Cause::ServerDefault, RESPELT),
            () => (Cause::Rewritten, CONTRADICTED + 5),
        };
        self.note(cause, score, Some(sent), Some(held));
    }

    /// Sent, and absent from what Azure holds.
    fn missing(&mut self, sent: Node<'a>, held: Option<Node<'a>>) {
        let profile = self.site.profile;
        if sent.is_zero() {
            let is_block =
                sent.kind() == Kind::Object && !profile.is_in_map(&self.path.child(Step::Any));
            let score = match sent.children().next() {
                Some(_) if is_block => UNUSUAL + 5,
                None if is_block => LIKELY + 5,
                _ if sent.is_empty() => ROUTINE,
                _ => ROUTINE + 10,
            };
            self.note(Cause::EmptyValueDropped, score, Some(sent), held);
        } else if sent.kind() == Kind::Object {
            for field in sent.children().filter(|field| !field.is_zero()) {
                self.within(Step::key(field.key()), |search| search.missing(field, None));
            }
        } else if profile.is_write_only(&self.path)
            || sent.descendants().any(|each| has_marker(each.text()))
        {
            self.note(Cause::NeverReturned, ROUTINE + 10, Some(sent), held);
        } else {
            let score = if profile.is_default(&self.path, sent) == Some(true) {
                ROUTINE + 5
            } else {
                CONTRADICTED
            };
            self.note(Cause::NotStored, score, Some(sent), held);
        }
    }

    /// Held by Azure, and absent from what is sent.
    fn omitted(&mut self, held: Node<'a>, boost: i32) {
        let profile = self.site.profile;
        if !self.with_omissions || held.is_empty() {
            return;
        }
        if held.kind() == Kind::Object {
            for field in held.children() {
                self.within(Step::key(field.key()), |search| search.omitted(field, boost));
            }
            return;
        }
        let is_address = matches!(self.path.last_key(), Some("id" | "type"))
            && self.path.parent().last_key().is_none();
        let (cause, score) = match profile.is_default(&self.path, held) {
            _ if held.is_zero() || is_address || profile.is_server_filled(&self.path) => {
                return self.note(Cause::ServerDefault, NOISE, None, Some(held));
            }
            Some(true) => (Cause::ServerDefault, ROUTINE - 5),
            _ if held.holds_objects() => (Cause::KeptWhenOmitted, ROUTINE),
            _ if held.kind() == Kind::Array => (Cause::KeptWhenOmitted, UNUSUAL),
            _ if profile.is_map_entry(&self.path) => (Cause::KeptWhenOmitted, UNUSUAL + 5),
            Some(false) => (Cause::KeptWhenOmitted, ROUTINE + 8),
            None => (Cause::ServerDefault, ROUTINE),
        };
        self.note(cause, (score + boost).min(CONTRADICTED + 10), None, Some(held));
    }
}
