//! The page's addresses, and the links between them.

use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;

use crate::analysis::Severity;
use crate::arm::ResourceId;
use crate::audit::{AuditItem, Position};
use crate::record::Filter;

/// A query. A form sends its empty fields too, and those are left out.
#[derive(Clone, Default)]
pub struct Address(Vec<(String, String)>);

impl Address {
    pub fn parse(query: &str) -> Self {
        Self(
            form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .filter(|(_, it)| !it.trim().is_empty())
                .collect(),
        )
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut address = self.without(&[name]);
        address.0.push((name.to_owned(), value.to_string()));
        address
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(key, _)| !names.contains(&key.as_str())).cloned().collect())
    }

    pub(super) fn of_resource(id: impl ToString) -> Self {
        Self::default().with("resource", id)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        // A query may have these as they are, and people read it.
        write!(f, "?{}", query.replace("%2F", "/").replace("%3A", ":"))
    }
}

/// What an address asks for.
#[derive(Default)]
pub struct View {
    pub address: Address,
    pub filter: Filter,
    pub options: Options,
    /// What a command needs at its end, in order to read the same log.
    pub source: String,
}

#[derive(Default, Deserialize)]
pub struct Options {
    /// For the list: words that the id has, the least severity, and which page.
    pub(super) q: Option<String>,
    pub(super) severity: Option<Severity>,
    pub(super) page: Option<usize>,
    /// For a history: leave out what changed nothing, and end before this item.
    pub(super) changes: Option<String>,
    pub(super) before: Option<Position>,
    /// One exchange, and the finding to lead with.
    pub write: Option<u64>,
    pub finding: Option<String>,
    /// Its resource, if it was opened from the changes of all.
    pub of: Option<String>,
}

impl View {
    /// Of the filters, the list takes only that of the writer. Any other asks for changes.
    pub fn is_of_list(&self) -> bool {
        !Filter { writer: None, ..self.filter.clone() }.is_set()
            && self.options.write.is_none()
            && self.options.changes.is_none()
    }

    /// Makes it about this resource, unless it names one.
    pub fn default_to(&mut self, id: &ResourceId) {
        if self.filter.resource.is_none() {
            self.filter.resource = Some(id.to_string().into());
            self.address = self.address.with("resource", id);
        }
    }

    pub(super) fn shows(&self, item: &AuditItem) -> bool {
        item.passes(&self.filter) && (self.options.changes.is_none() || item.kind().is_some())
    }

    pub(super) fn is_past_the_end(&self, item: &AuditItem) -> bool {
        self.options.before.is_some_and(|end| item.position() >= end)
    }
}

/// How one resource's part of a page leads to its writes.
pub(super) enum Links {
    Live(Address),
    /// What stands for each write that the file holds, in the ids of elements.
    File(HashMap<u64, String>),
}

impl Links {
    pub fn anchor(&self, seq: u64) -> String {
        match self {
            Self::File(anchors) if let Some(anchor) = anchors.get(&seq) => anchor.clone(),
            _ => seq.to_string(),
        }
    }

    /// `None` if the write cannot be opened.
    pub fn to(&self, seq: u64, finding: Option<&str>) -> Option<String> {
        Some(match (self, finding) {
            (Self::Live(here), None) => here.with("write", seq).to_string(),
            (Self::Live(here), Some(id)) => here.with("write", seq).with("finding", id).to_string(),
            (Self::File(anchors), None) => format!("#w{}", anchors.get(&seq)?),
            (Self::File(anchors), Some(id)) => format!("#w{}-{id}", anchors.get(&seq)?),
        })
    }

    pub fn address(&self) -> Option<&Address> {
        if let Self::Live(here) = self { Some(here) } else { None }
    }
}
