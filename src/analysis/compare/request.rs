//! Did the write ask for it?

use serde_json::Value;

use super::planned;
use super::value::{Likeness, likeness};
use crate::json::{Doc, Kind, Node, Path, Step};

/// The body of a write, and where that stands in its timeline's document.
#[derive(Clone, Copy)]
pub(in crate::analysis) struct Request<'a> {
    pub base: &'a Path,
    pub body: Node<'a>,
    /// It replaces the document, so that what it leaves out says something.
    pub is_whole: bool,
}

/// A value for a field, or its absence.
#[derive(Clone, Copy)]
pub(in crate::analysis) enum Wanted<'a> {
    /// As Azure shows it.
    Stored(Option<&'a Value>),
    /// As a plan has it, and whether a switch there is on where the one on the wire is off.
    Planned(&'a Value, bool),
}

impl<'a> Request<'a> {
    /// What it has at `path`, unless that is null.
    pub fn at(self, path: &Path) -> Option<Node<'a>> {
        let found = path.below(self.base).find(self.body).filter(|_| self.base.covers(path));
        found.filter(|node| node.kind() != Kind::Null)
    }

    /// How closely it asks for `wanted` at `path`.
    pub fn asks_for(self, path: &Path, wanted: Wanted) -> Likeness {
        let sent = self.at(path);
        if sent.is_none() && !self.takes_out(path) {
            return Likeness::Unlike;
        }
        match wanted {
            Wanted::Planned(value, is_inverted) => planned::on_the_wire(value, sent, is_inverted),
            Wanted::Stored(value) => {
                let stored = value.and_then(Doc::from_value);
                let stored = stored.as_ref().map(Doc::node);
                match sent.zip(stored) {
                    _ if sent.is_none_or(Node::is_empty) && stored.is_none_or(Node::is_empty) => {
                        Likeness::Exact
                    }
                    Some((sent, stored)) => likeness(sent, stored),
                    None => Likeness::Unlike,
                }
            }
        }
    }

    /// Whether having no value at `path` asks for none, rather than leaving the field alone.
    fn takes_out(self, path: &Path) -> bool {
        // In a map that is stored as a list, the member is the entry itself.
        let field = if path.last_key() == Some("value") { path.parent() } else { path.clone() };
        let member = field.parent().0.iter().rposition(|step| matches!(step, Step::Member(_)));
        let has_member = member.is_none_or(|at| self.at(&path.head(at + 1)).is_some());
        // A PATCH leaves out whatever it does not mean to change, but it replaces the tags whole.
        let is_tag = path.parent().last_key() == Some("tags") && self.at(&path.parent()).is_some();
        let is_null = path.below(self.base).find(self.body).is_some();
        self.base.covers(path) && has_member && (self.is_whole || is_tag || is_null)
    }
}
