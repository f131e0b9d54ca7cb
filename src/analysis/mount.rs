//! Where a resource stands in its timeline's document: at the root, or as a member of a list.

use serde_json::{Map, Value};

use crate::arm::ResourceId;
use crate::json::{Doc, Kind, Node, Path, Step};

#[derive(Clone, Debug)]
pub(super) struct Mount {
    pub target: ResourceId,
    pub scope: Path,
    /// The parent lists the child's `properties` directly, as a cluster does its pools.
    flattened: bool,
}

impl Mount {
    pub fn root(target: ResourceId) -> Self {
        Self { target, scope: Path::default(), flattened: false }
    }

    pub fn member(target: ResourceId, list: &Path, flattened: bool) -> Self {
        Self { scope: list.child(Step::named(target.name())), target, flattened }
    }

    /// The target's own document, in the shape that it has at `scope`.
    pub fn reshape(&self, body: Node) -> Option<Doc> {
        if body.kind() != Kind::Object {
            return None;
        }
        if self.scope.is_root() {
            return Some(body.to_doc());
        }
        let source = if self.flattened { body.get("properties") } else { Some(body) };
        let is_address =
            |key: &str| key == "name" || !self.flattened && matches!(key, "id" | "type");
        let fields =
            source.into_iter().flat_map(Node::children).filter(|field| !is_address(field.key()));
        let mut member = Map::from_iter([("name".to_owned(), self.target.name().into())]);
        member.extend(fields.map(|field| (field.key().to_owned(), field.to_value())));
        Doc::from_value(&Value::Object(member))
    }
}
