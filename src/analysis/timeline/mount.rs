//! Where a resource stands in its timeline's document: at the root, as a member of a list, or as
//! the tags.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::state::{Basis, Seen};
use super::{Method, State};
use crate::analysis::compare::Request;
use crate::analysis::weight::{Scale, Weigh};
use crate::arm::{Profile, ResourceId};
use crate::json::{Doc, Kind, Node, Path, Step};

#[derive(Clone, Debug)]
pub struct Mount {
    /// The resource or child whose URL is written to.
    pub target: ResourceId,
    /// Its path in the timeline's document, such as `properties.agentPoolProfiles[name=system]`.
    /// It is empty for the resource itself.
    pub base: Path,
    kind: MountKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum MountKind {
    Root,
    Member,
    /// The parent lists the child's `properties` directly, as a cluster does its pools.
    FlattenedMember,
    /// The Tags API, which has a URL of its own for the tags of any resource.
    Tags,
}

impl Mount {
    pub fn root(target: ResourceId) -> Self {
        Self { target, base: Path::default(), kind: MountKind::Root }
    }

    pub(super) fn member(target: ResourceId, list: &Path) -> Self {
        Self { base: list.child(Step::named(target.name())), target, kind: MountKind::Member }
    }

    pub(super) fn flattened(target: ResourceId, list: &Path) -> Self {
        Self { kind: MountKind::FlattenedMember, ..Self::member(target, list) }
    }

    pub(super) fn tags(target: ResourceId) -> Self {
        Self { target, base: Path(vec![Step::key("tags")]), kind: MountKind::Tags }
    }

    pub fn is_tags(&self) -> bool {
        self.kind == MountKind::Tags
    }

    /// The resource that the field at `path` belongs to. For a cluster's field that may be a pool,
    /// which clients define apart from it.
    pub fn owner_of(&self, path: &Path, profile: &Profile) -> Self {
        let child = || {
            let (collection, steps) = profile.flattened_child_at(path)?;
            let Step::Member(keys) = &path.0[steps - 1] else { return None };
            let id = ResourceId::parse(&format!("{}/{collection}/{}", self.target, keys[0].1))?;
            Some(Self::flattened(id, &path.head(steps - 1)))
        };
        match self.kind {
            MountKind::Root => child(),
            MountKind::Tags => self.target.tagged().map(Self::root),
            MountKind::Member | MountKind::FlattenedMember => None,
        }
        .unwrap_or_else(|| self.clone())
    }

    /// The child of this resource that the field at `path` lies in, such as a pool or a subnet.
    pub fn child_at(&self, path: &Path, profile: &Profile) -> Option<ResourceId> {
        let [Step::Key(first), Step::Key(list), Step::Member(keys), ..] = &path.0[..] else {
            return None;
        };
        let flattened = profile.flattened_child_at(&path.child(Step::Any)).map(|(it, _)| it);
        let collection = flattened.or((first == "properties").then_some(list))?;
        ResourceId::parse(&format!("{}/{collection}/{}", self.target, keys.first()?.1))
    }

    /// A write to the target, if the log has its body.
    pub(super) fn request<'a>(
        &'a self,
        method: Method,
        body: Option<&'a Doc>,
    ) -> Option<Request<'a>> {
        let is_whole = method == Method::Put || self.is_tags();
        Some(Request { base: &self.base, body: body?.node(), is_whole })
    }

    /// What stands before a path below the base, in the target's own document.
    pub fn own_prefix(&self) -> Path {
        Path(Vec::from_iter(
            (self.kind == MountKind::FlattenedMember).then(|| Step::key("properties")),
        ))
    }

    /// The target's own document, in the shape that it has at `base`.
    pub(super) fn reshape(&self, body: Node) -> Option<Doc> {
        let source = match self.kind {
            _ if body.kind() != Kind::Object => return None,
            MountKind::Root => return Some(body.to_doc()),
            MountKind::Tags => return tags_in(body).map(Node::to_doc),
            MountKind::Member => Some(body),
            MountKind::FlattenedMember => body.get("properties"),
        };
        let is_address = |key: &str| {
            key == "name" || self.kind == MountKind::Member && matches!(key, "id" | "type")
        };
        let fields =
            source.into_iter().flat_map(Node::children).filter(|field| !is_address(field.key()));
        let mut member = Map::from_iter([("name".to_owned(), self.target.name().into())]);
        member.extend(fields.map(|field| (field.key().to_owned(), field.to_value())));
        Doc::from_value(&Value::Object(member))
    }

    /// What a request asks for. For the Tags API, that is all the tags that it is meant to leave.
    pub(super) fn asked(
        &self,
        method: Method,
        body: Option<Node>,
        before: Option<Node>,
    ) -> Option<Doc> {
        match (self.kind, method) {
            (MountKind::Tags, Method::Delete) => Doc::from_value(&Map::new().into()),
            (MountKind::Tags, Method::Patch) => {
                let named = tags_in(body?)?;
                let operation = body?.get_str("operation")?;
                let is = |name| operation.eq_ignore_ascii_case(name);
                let held = before.into_iter().flat_map(Node::children).filter(|_| !is("Replace"));
                let kept = held.filter(|tag| named.get(tag.key()).is_none());
                let tags = kept.chain(named.children().filter(|_| !is("Delete")));
                Doc::from_value(&tags.map(|tag| (tag.key(), tag.to_value())).collect())
            }
            (_, Method::Delete) => None,
            _ => self.reshape(body?),
        }
    }

    /// The state at the base as the target's own URL shows it: a resource always has tags, if
    /// only none.
    pub(super) fn own(&self, state: State) -> State {
        let is_none = matches!(state, State::Absent) || state.node().is_some_and(Node::is_empty);
        let none = (self.is_tags() && is_none).then(|| Doc::from_value(&Map::new().into()));
        let time = state.seen().map_or(Timestamp::MIN, |seen| seen.time);
        none.flatten()
            .map_or(state, |doc| State::Known(Seen { doc, basis: Basis::Read, view: None, time }))
    }
}

fn tags_in(body: Node) -> Option<Node> {
    body.get("properties")?.get("tags").filter(|tags| tags.kind() == Kind::Object)
}

impl Weigh for Mount {
    fn weigh(&self, scale: &mut Scale) {
        // An id is kept as it is spelt, and in lower case.
        scale.allocation(2 * self.target.key().len()).add(&self.base);
    }
}
