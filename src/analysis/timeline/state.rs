//! What Azure is known to hold for a resource, and how that is known.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use jiff::Timestamp;

use crate::analysis::weight::{Scale, Weigh};
use crate::arm::Url;
use crate::json::{Doc, Kind, Node, Path, Step};

const MOST_MEMBERS: usize = 512;

#[derive(Clone, Debug, Default)]
pub enum State {
    #[default]
    Unknown,
    Absent,
    Known(Seen),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub doc: Doc,
    pub basis: Basis,
    /// `None` for a document that was put together from several.
    pub(in crate::analysis) view: Option<View>,
    pub time: Timestamp,
}

/// Documents show the same fields only if they share a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::analysis) struct View {
    /// The API version, and the kind of request.
    source: u64,
    /// The rest of the query, such as `$expand`.
    pub options: u64,
}

impl View {
    pub fn of(url: Url, basis: Basis, kind: &str) -> Self {
        let hasher = FixedState::default();
        let options = url.parameters().filter(|(name, _)| *name != "api-version");
        Self {
            source: hasher.hash_one((url.api_version(), basis, kind)),
            options: options.fold(0, |sum, option| sum ^ hasher.hash_one(option)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// A read, with no operation running. Only this shows what was stored.
    Read,
    /// A read just after a write that nobody saw finish. It may show the state before.
    Early,
    /// The response to a write that finished at once.
    Response,
    /// The response to a write that was still running. It often just echoes the request.
    Echo,
}

impl Seen {
    /// What this document, which stands at `own`, says about `base` below it.
    pub fn at(&self, own: &Path, base: &Path) -> State {
        let path = base.below(own);
        match path.find(self.doc.node()) {
            Some(node) => State::Known(Self { doc: node.to_doc(), ..*self }),
            None if self.basis == Basis::Read || path.parent().find(self.doc.node()).is_some() => {
                State::Absent
            }
            None => State::Unknown,
        }
    }
}

impl State {
    pub fn seen(&self) -> Option<&Seen> {
        match self {
            Self::Known(seen) => Some(seen),
            _ => None,
        }
    }

    pub fn doc(&self) -> Option<&Doc> {
        self.seen().map(|seen| &seen.doc)
    }

    pub fn node(&self) -> Option<Node<'_>> {
        self.doc().map(Doc::node)
    }

    /// The document, unless it may be a mere echo.
    pub fn stored(&self) -> Option<Node<'_>> {
        self.seen().filter(|seen| seen.basis != Basis::Echo).map(|seen| seen.doc.node())
    }

    /// Whether a field that the document lacks is known not to be there.
    pub fn is_complete(&self) -> bool {
        self.seen().is_some_and(|seen| seen.basis == Basis::Read)
    }

    /// The document, if it is known to show a write's result.
    pub fn settled(&self) -> Option<Node<'_>> {
        self.stored().filter(|_| self.seen().is_some_and(|seen| seen.basis != Basis::Early))
    }

    pub(super) fn early(self) -> Self {
        match self {
            Self::Known(seen) => Self::Known(Seen { basis: Basis::Early, ..seen }),
            other => other,
        }
    }

    pub fn at(&self, own: &Path, base: &Path) -> Self {
        self.seen().map_or_else(|| self.clone(), |seen| seen.at(own, base))
    }
}

/// The state of a timeline: the whole resource, and what has been learnt of its members since.
#[derive(Clone, Default)]
pub(super) struct HeldState {
    root: State,
    members: Vec<(Path, State)>,
    /// The last exchange that any of this was learnt from.
    pub source: u64,
}

impl HeldState {
    pub fn root(&self) -> &State {
        &self.root
    }

    pub fn member_paths(&self) -> impl Iterator<Item = &Path> {
        self.members.iter().map(|(base, _)| base)
    }

    pub fn set(&mut self, base: &Path, state: State, source: u64) {
        if base.is_root() {
            self.root = state;
            self.members.clear();
        } else {
            self.members.retain(|(known, _)| !known.matches(base));
            if self.members.len() == MOST_MEMBERS {
                // Without this member's news, the whole is out of date.
                self.members.remove(0);
                self.root = State::Unknown;
            }
            self.members.push((base.clone(), state));
        }
        self.source = source;
    }

    pub fn get(&self, base: &Path) -> State {
        if base.is_root() {
            return self.whole().unwrap_or_else(|| self.root.clone());
        }
        match self.members.iter().find(|(known, _)| known.matches(base)) {
            Some((_, state)) => state.clone(),
            None => self.root.at(&Path::default(), base),
        }
    }

    /// The root with its members brought up to date, if any need it.
    fn whole(&self) -> Option<State> {
        let root = self.root.seen()?;
        let is_news = |(base, state): &&(Path, State)| {
            !matches!(state, State::Unknown) && base.find(root.doc.node()) != state.node()
        };
        let mut news = self.members.iter().filter(is_news).peekable();
        news.peek()?;
        let doc = with_members(root.doc.node(), news.map(|(base, state)| (base, state.node())))?;
        Some(State::Known(Seen { doc, view: None, ..*root }))
    }
}

/// `parent` with the member at each path replaced, added or removed.
fn with_members<'a>(
    parent: Node<'a>,
    members: impl Iterator<Item = (&'a Path, Option<Node<'a>>)>,
) -> Option<Doc> {
    // By the position of a list, what it gains; by that of a member, what takes its place.
    let mut gains = HashMap::<_, Vec<_>>::default();
    let mut heirs = HashMap::default();
    let mut fields = Vec::new();
    for (base, member) in members {
        if let [Step::Key(key)] = &base.0[..] {
            fields.push((key.clone(), member.map(Node::to_value).into()));
            continue;
        }
        let list = base.parent().find(parent).filter(|list| list.kind() == Kind::Array)?;
        let gained = gains.entry(list.position()).or_default();
        match base.find(parent) {
            Some(old) => _ = heirs.insert(old.position(), member),
            None => gained.extend(member),
        }
    }
    let mut whole = parent.to_value_with(&mut |list| {
        let gained = gains.get(&list.position())?.iter().copied();
        let kept = list.children().filter_map(|it| *heirs.get(&it.position()).unwrap_or(&Some(it)));
        Some(kept.chain(gained).map(Node::to_value).collect())
    });
    whole.as_object_mut()?.extend(fields);
    Doc::from_value(&whole)
}

impl Weigh for State {
    fn weigh(&self, scale: &mut Scale) {
        if let Some(doc) = self.doc() {
            doc.weigh(scale);
        }
    }
}

impl Weigh for HeldState {
    fn weigh(&self, scale: &mut Scale) {
        scale.add(&self.root).add(&self.members);
    }
}
