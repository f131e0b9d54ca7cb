//! Finds a child of a wide object or a long array without a walk through all of them.
//!
//! The analysis follows the path of each change, so with a walk its cost would grow with the square
//! of a document's width. A document gets its index when it first needs one, and most never do.

use std::hash::{BuildHasher, Hasher};

use super::fill::HASHER;
use super::{Kind, Node};

/// Up to this many children, a walk is as quick as the index.
const FEW: usize = 64;

/// For each child of a wide container: the container's position, a label's hash, and its own position.
pub(super) struct Index(Vec<[u32; 3]>);

/// Something that a child can be found by.
#[derive(Clone, Copy)]
enum Label<'a> {
    Key(&'a str),
    /// An array member's field, with its text.
    Field(&'a str, &'a str),
    Place(usize),
}

impl Label<'_> {
    /// The same in any letter case.
    fn hash(self) -> u32 {
        let mut hasher = HASHER.build_hasher();
        let mut write = |text: &str| hasher.write(text.to_ascii_lowercase().as_bytes());
        match self {
            Self::Key(key) => write(key),
            Self::Field(key, text) => {
                write(key);
                write(text);
            }
            Self::Place(place) => return place as u32,
        }
        // The top bit keeps these apart from places.
        hasher.finish() as u32 | 1 << 31
    }
}

impl Index {
    fn of(root: Node) -> Self {
        let mut rows = Vec::new();
        for container in root.descendants().filter(|node| node.is_wide()) {
            for (place, child) in container.children().enumerate() {
                let mut add = |label: Label| {
                    rows.push([container.position() as u32, label.hash(), child.position() as u32])
                };
                if container.kind() == Kind::Object {
                    add(Label::Key(child.key()));
                    continue;
                }
                add(Label::Place(place));
                let fields = child.children().filter(|_| child.kind() == Kind::Object);
                for field in fields {
                    add(Label::Field(field.key(), field.text()));
                }
            }
        }
        rows.sort_unstable();
        rows.shrink_to_fit();
        Self(rows)
    }

    pub fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl<'a> Node<'a> {
    fn is_wide(self) -> bool {
        self.is_indexed() || self.children().nth(FEW).is_some()
    }

    /// Whether it is wide and the index has been made, which takes no walk to find out.
    fn is_indexed(self) -> bool {
        let has_it = |Index(rows): &Index| {
            rows.binary_search_by_key(&(self.position() as u32), |row| row[0]).is_ok()
        };
        self.index().get().is_some_and(has_it)
    }

    /// The children of a wide container that may have this label, in order.
    fn labelled(self, label: Label) -> impl ExactSizeIterator<Item = Node<'a>> + use<'a> {
        let Index(rows) = self.index().get_or_init(|| Index::of(self.at_position(0)));
        let wanted = (self.position() as u32, label.hash());
        let rows = &rows[rows.partition_point(|row| (row[0], row[1]) < wanted)..];
        let rows = &rows[..rows.partition_point(|row| (row[0], row[1]) == wanted)];
        rows.iter().map(move |row| self.at_position(row[2] as usize))
    }

    /// An object's value for `key`. ARM ignores the case of keys, so this does too, unless one
    /// matches exactly.
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        if self.kind() != Kind::Object {
            return None;
        }
        let mut found = None;
        let mut is_exact = |child: &Node<'a>| {
            let is_alike = child.key_length() == key.len() && child.key().eq_ignore_ascii_case(key);
            found = found.or(is_alike.then_some(*child));
            is_alike && child.key() == key
        };
        let mut children = self.children();
        let early =
            children.by_ref().take(if self.is_indexed() { 0 } else { FEW }).find(&mut is_exact);
        let late = || children.next().and_then(|_| self.labelled(Label::Key(key)).find(is_exact));
        early.or_else(late).or(found)
    }

    /// An array's first member whose fields have these values, in any letter case.
    pub(super) fn member(self, fields: &[(String, String)]) -> Option<Node<'a>> {
        let is_it = |member: &Node| {
            fields.iter().all(|(key, value)| {
                member.get(key).is_some_and(|found| found.text().eq_ignore_ascii_case(value))
            })
        };
        if !self.is_wide() {
            return self.children().find(is_it);
        }
        let by_each = fields.iter().map(|(key, value)| self.labelled(Label::Field(key, value)));
        by_each.min_by_key(ExactSizeIterator::len)?.find(is_it)
    }

    /// An array's member at this place.
    pub(super) fn nth(self, place: usize) -> Option<Node<'a>> {
        match place {
            ..=FEW => self.children().nth(place),
            _ if place >= self.inside() => None,
            _ => self.labelled(Label::Place(place)).next(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::FEW;
    use crate::json::{Doc, Path};

    #[test]
    fn a_wide_document_gives_what_a_narrow_one_does() {
        for width in [5, FEW, FEW + 1, FEW + 2, 500] {
            let mut tags: Value = (0..width).map(|n| (format!("tag{n}"), n)).collect();
            tags["TAG0"] = "exact".into();
            let rules =
                (0..width).map(|n| json!({"side": "in", "name": format!("rule{n}"), "n": n}));
            let whole = json!({"tags": tags, "rules": rules.collect::<Value>()});
            let doc = Doc::from_value(&whole).unwrap();
            let text = |path: String| Some(path.parse::<Path>().unwrap().find(doc.node())?.text());
            for n in 0..=width {
                let expected = (n < width).then(|| n.to_string());
                for path in [
                    format!("tags.Tag{n}"),
                    format!("rules[{n}].n"),
                    format!("rules[NAME=Rule{n}].n"),
                    format!("rules[side=in,name=rule{n}].n"),
                ] {
                    assert_eq!(text(path.clone()), expected.as_deref(), "{path} of {width}");
                }
            }
            assert_eq!(text("tags.TAG0".into()), Some("exact"));
            assert_eq!(text("rules[side=in].n".into()), Some("0"));
        }
    }
}
