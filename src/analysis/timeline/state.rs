//! What Azure is known to hold for a resource, and how that is known.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde_json::Value;

use crate::arm::Url;
use crate::json::{Doc, Kind, Node, Path, Step};

const MOST_MEMBERS: usize = 512;
const MOST_SOURCES: usize = 16;

#[derive(Clone, Debug, Default)]
pub(in crate::analysis) enum State {
    #[default]
    Unknown,
    Absent,
    Known(Seen),
}

#[derive(Clone, Debug)]
pub(in crate::analysis) struct Seen {
    pub doc: Doc,
    pub basis: Basis,
    /// `None` for a document that was put together from several.
    pub view: Option<View>,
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
pub(in crate::analysis) enum Basis {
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
    /// What this document, which stands at `own`, says about `scope` below it.
    pub fn at(&self, own: &Path, scope: &Path) -> State {
        let path = scope.below(own);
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

    pub fn at(&self, own: &Path, scope: &Path) -> Self {
        self.seen().map_or_else(|| self.clone(), |seen| seen.at(own, scope))
    }
}

/// The state of a timeline: the whole resource, and what has been learnt of its members since.
#[derive(Clone, Default)]
pub(super) struct Holdings {
    root: State,
    members: Vec<(Path, State)>,
    /// The exchanges that all this was learnt from.
    pub sources: Vec<u64>,
}

impl Holdings {
    pub fn root(&self) -> &State {
        &self.root
    }

    pub fn member_scopes(&self) -> impl Iterator<Item = &Path> {
        self.members.iter().map(|(scope, _)| scope)
    }

    pub fn set(&mut self, scope: &Path, state: State, source: u64) {
        if scope.is_root() {
            self.root = state;
            self.members.clear();
            self.sources.clear();
        } else {
            self.members.retain(|(known, _)| !known.matches(scope));
            if self.members.len() == MOST_MEMBERS {
                // Without this member's news, the whole is out of date.
                self.members.remove(0);
                self.root = State::Unknown;
            }
            self.members.push((scope.clone(), state));
        }
        if self.sources.len() == MOST_SOURCES {
            self.sources.remove(1);
        }
        self.sources.push(source);
    }

    pub fn get(&self, scope: &Path) -> State {
        if scope.is_root() {
            return self.whole().unwrap_or_else(|| self.root.clone());
        }
        match self.members.iter().find(|(known, _)| known.matches(scope)) {
            Some((_, state)) => state.clone(),
            None => self.root.at(&Path::default(), scope),
        }
    }

    /// The root with its members brought up to date, if any need it.
    fn whole(&self) -> Option<State> {
        let root = self.root.seen()?;
        let is_news = |(scope, state): &&(Path, State)| {
            !matches!(state, State::Unknown) && scope.find(root.doc.node()) != state.node()
        };
        let mut news = self.members.iter().filter(is_news).peekable();
        news.peek()?;
        let mut doc = root.doc.clone();
        for (scope, state) in news {
            doc = with_member(&doc, scope, state.node())?;
        }
        Some(State::Known(Seen { doc, basis: root.basis, view: None }))
    }
}

/// `parent` with the member at `scope` replaced, added or removed.
fn with_member(parent: &Doc, scope: &Path, member: Option<Node>) -> Option<Doc> {
    if let [Step::Key(key)] = &scope.0[..] {
        let mut whole = parent.node().to_value();
        whole.as_object_mut()?.insert(key.clone(), member.map(Node::to_value).into());
        return Doc::from_value(&whole);
    }
    let list = scope.parent().find(parent.node()).filter(|list| list.kind() == Kind::Array)?;
    let old = scope.find(parent.node()).map(Node::position);
    let replaced = list
        .children()
        .filter_map(|each| if Some(each.position()) == old { member } else { Some(each) });
    let members: Value =
        replaced.chain(member.filter(|_| old.is_none())).map(Node::to_value).collect();
    let mut replace = |node: Node| (node.position() == list.position()).then(|| members.clone());
    Doc::from_value(&parent.node().to_value_with(&mut replace))
}
