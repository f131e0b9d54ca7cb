//! Hides in the traffic what a plan marks as sensitive, in whatever form Azure returns it.
//!
//! A value of the user's own is hidden wherever it stands. One that could be anybody's, such as `3`
//! or `Standard`, is hidden only in its own field: all the rest of the traffic has those too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::Redacted;
use super::body::Edits;
use super::clean::{search_once, subject};
use super::echo::{Echoes, HiddenAs, UNMISTAKABLE};
use super::secret::{SecretKey, is_marker};
use super::vocabulary::{is_composed, is_value};
use crate::arm::{ResourceId, Url};
use crate::json::{Doc, Kind, Node, Step};
use crate::record::{Attribute, Entry, Omitted};
use crate::words::{ends_with, is_any};

pub struct Sensitive {
    key: SecretKey,
    /// Sets what this has found clean apart from what another has.
    id: String,
    /// The values of the user's own, [`folded`].
    values: HashSet<String>,
    /// The same, to be found inside a longer text.
    parts: Echoes,
    /// The names in the ids of the plan's resources. Terraform prints those too.
    names: HashSet<String>,
    /// By top-level resource.
    fields: HashMap<String, Fields>,
}

/// The sensitive attributes of one resource and its children. All names are [`bare`].
#[derive(Default)]
struct Fields {
    /// Each with the name of its block or map. An earlier value there was as sensitive as this one.
    paths: HashSet<(String, String)>,
    /// For a value that could be anybody's, the attributes that have it.
    by_value: HashMap<String, HashSet<String>>,
}

/// Azure respells values.
pub(super) fn folded(text: &str) -> String {
    text.trim().to_lowercase()
}

/// The same for Terraform's `node_labels` and ARM's `nodeLabels`. Only ARM has `properties`.
fn bare(name: &str) -> String {
    let mut name = name.to_lowercase();
    name.retain(|it| it != '_' && it != '-');
    if name == "properties" { String::new() } else { name }
}

fn is_id(text: &str) -> bool {
    text.starts_with('/') && ResourceId::parse(text).is_some()
}

impl Sensitive {
    pub fn new(key: SecretKey) -> Self {
        Self {
            key,
            id: SecretKey::random_hex(),
            values: HashSet::default(),
            parts: Echoes::default(),
            names: HashSet::default(),
            fields: HashMap::default(),
        }
    }

    pub fn add_id(&mut self, id: &ResourceId) {
        self.names.extend(id.names().chain([id.as_str()]).map(folded));
    }

    /// Takes in each part of an attribute's `value` that `mask` has `true` for.
    pub fn add(&mut self, resource: Option<&ResourceId>, name: &str, value: &Value, mask: &Value) {
        self.add_at(resource.map(ResourceId::family_key), ["", name], value, mask);
    }

    fn add_at(&mut self, family: Option<&str>, path: [&str; 2], value: &Value, mask: &Value) {
        let is_marked = mask == true;
        match value {
            Value::Array(members) if is_marked || mask.is_array() => {
                for (at, member) in members.iter().enumerate() {
                    self.add_at(family, path, member, if is_marked { mask } else { &mask[at] });
                }
            }
            Value::Object(fields) if is_marked || mask.is_object() => {
                for (key, field) in fields {
                    let mask = if is_marked { mask } else { &mask[key] };
                    self.add_at(family, [path[1], key], field, mask);
                }
            }
            Value::String(text) if is_marked && !text.trim().is_empty() => {
                self.add_text(family, path, text);
                // ARM takes as an object what Terraform is given by `jsonencode`.
                if let Ok(inner @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text)
                {
                    self.add_at(family, path, &inner, mask);
                }
            }
            Value::Number(number) if is_marked => self.add_text(family, path, &number.to_string()),
            _ => {}
        }
    }

    fn add_text(&mut self, family: Option<&str>, [block, name]: [&str; 2], text: &str) {
        let is_anybodys = is_value(text.trim());
        if let Some(family) = family {
            let fields = self.fields.entry(family.to_owned()).or_default();
            fields.paths.insert((bare(block), bare(name)));
            if is_anybodys {
                fields.by_value.entry(folded(text)).or_default().insert(bare(name));
            }
        }
        if is_anybodys || !self.values.insert(folded(text)) {
            return;
        }
        // Redaction may have taken a part of it already, and providers encode some values.
        self.values.extend(self.key.scrub(text).as_deref().map(folded));
        self.values.insert(folded(&STANDARD.encode(text)));
        // A long value is found by its start, which all the ids of a subscription share.
        if !is_id(text) {
            let hidden_as =
                if text.len() < UNMISTAKABLE { HiddenAs::Sent } else { HiddenAs::Known };
            self.parts.add(text.trim(), hidden_as);
        }
    }

    /// Says whether it has had to hide a key, or what tells a member from the others.
    pub fn hide(&self, entry: &mut Entry) -> bool {
        let url = Url::split(&entry.url);
        let mut has_renamed = false;
        for body in [&mut entry.request.body, &mut entry.response.body] {
            let Some(doc) = body else { continue };
            let search = self.search(doc, url, ["", ""]);
            has_renamed |= search.has_renamed;
            *body = search.edits.applied_to(doc);
        }
        if let Some(query) = self.parts.mask(url.query, url, &self.key) {
            entry.url = entry.url[..entry.url.len() - url.query.len()].to_owned() + &query;
        }
        has_renamed
    }

    /// A plan has no mark on a copy of a value, such as one under a key that Azure has respelt.
    pub fn hide_in(&self, attribute: &mut Attribute, id: Option<&str>) {
        let mut names = attribute.path.0.iter().rev().filter_map(Step::as_key);
        let name = names.next().unwrap_or_default();
        let block = names.next().unwrap_or_default();
        for value in [&mut attribute.before, &mut attribute.after] {
            let hidden = Doc::from_value(value).and_then(|doc| {
                let search = self.search(&doc, Url::split(id.unwrap_or_default()), [block, name]);
                search.edits.applied_to(&doc)
            });
            let hidden = hidden.map_or(Value::Null, |it| it.node().to_value());
            attribute.secret |= hidden != *value && !hidden.is_object();
            *value = hidden;
        }
    }

    /// Whether a text is or has a value of the user's own. Most texts recur in every resource.
    fn may_be_in(&self, text: &str) -> bool {
        let mut is_found = false;
        search_once(subject((&self.id, self.values.len(), text)), || {
            let has_part = |text: &str| self.parts.mask(text, Url::split(""), &self.key).is_some();
            let folded = folded(text);
            is_found = self.values.contains(&folded) || has_part(text) || has_part(&folded);
            !is_found
        });
        is_found
    }

    fn search<'a>(&'a self, doc: &Doc, url: Url<'a>, path: [&str; 2]) -> Search<'a> {
        let fields = url.owner().and_then(|id| self.fields.get(id.family_key()));
        let mut search =
            Search { sensitive: self, url, fields, edits: Edits::default(), has_renamed: false };
        search.visit(doc.node(), path);
        search
    }
}

impl Redacted {
    /// Beside the same resource's other entries, one with a hashed name would show changes that
    /// never took place. So that one loses its bodies.
    pub fn without(mut self, sensitive: &Sensitive) -> Self {
        if sensitive.hide(&mut self.0) { self.without_bodies() } else { self }
    }

    /// For an entry in which anything may be sensitive.
    pub fn without_bodies(self) -> Self {
        let mut entry = self.0;
        for message in [&mut entry.request, &mut entry.response] {
            if message.body.take().is_some() {
                message.omitted = Some(Omitted::Sensitive);
            }
        }
        Self(entry.versioned())
    }
}

/// One pass over one body.
struct Search<'a> {
    sensitive: &'a Sensitive,
    url: Url<'a>,
    fields: Option<&'a Fields>,
    edits: Edits,
    has_renamed: bool,
}

impl Search<'_> {
    /// `path` has the last two keys that lead to `node`.
    fn visit(&mut self, node: Node, path: [&str; 2]) {
        match node.kind() {
            Kind::Array | Kind::Object => {
                let Sensitive { id, values, .. } = self.sensitive;
                let place = (id, values.len(), self.url.path, path, node.hash());
                search_once(subject(place), || {
                    let before = self.edits.count();
                    for child in node.children() {
                        let is_field = node.kind() == Kind::Object;
                        self.visit_key(child);
                        self.visit(child, if is_field { [path[1], child.key()] } else { path });
                    }
                    self.edits.count() == before
                });
            }
            Kind::String | Kind::Number => {
                let hidden = self.hidden(node, path);
                self.edits.values.extend(hidden.map(|text| (node.position(), text)));
            }
            Kind::Null | Kind::Bool => {}
        }
    }

    fn visit_key(&mut self, field: Node) {
        if !field.key().is_empty()
            && self.is_sensitive_name(field.key())
            && !is_composed(field.key())
        {
            self.edits.keys.insert(field.position(), self.sensitive.key.marker(field.key()));
            self.has_renamed = true;
        }
    }

    fn is_sensitive_name(&self, name: &str) -> bool {
        if !self.sensitive.may_be_in(name) {
            return false;
        }
        let Sensitive { key, values, parts, names, .. } = self.sensitive;
        let name = folded(name);
        (values.contains(&name) || !is_id(&name) && parts.mask(&name, self.url, key).is_some())
            && !names.contains(&name)
            && self.url.key() != name
            && !self.url.segments().any(|segment| folded(segment) == name)
    }

    fn hidden(&mut self, node: Node, [block, name]: [&str; 2]) -> Option<String> {
        let Sensitive { key, values, parts, .. } = self.sensitive;
        let text = node.text();
        if text.is_empty() || is_marker(text) {
            return None;
        }
        let is_in_map = ends_with(block, "tags") || ends_with(block, "labels");
        if !is_in_map && is_any(name, &["id", "name"]) {
            let is_sensitive = self.is_sensitive_name(text);
            self.has_renamed |= is_sensitive;
            return is_sensitive.then(|| key.marker(text));
        }
        // Without these, no operation would be seen to end.
        let is_progress = !is_in_map && is_any(name, &["provisioningState", "status"]);
        let is_in_its_field =
            !is_progress && self.fields.is_some_and(|it| it.has(block, name, text));
        if !is_in_its_field && !self.sensitive.may_be_in(text) {
            return None;
        }
        if is_in_its_field || values.contains(&folded(text)) {
            return Some(key.marker(text));
        }
        if is_id(text) { None } else { parts.mask(text, self.url, key) }
    }
}

impl Fields {
    fn has(&self, block: &str, name: &str, value: &str) -> bool {
        let path = (bare(block), bare(name));
        // As `node_count` is `count`.
        let is_like = |ours: &String| ours.ends_with(&path.1) || path.1.ends_with(ours);
        let mut attributes = self.by_value.get(&folded(value)).into_iter().flatten();
        self.paths.contains(&path) || attributes.any(is_like)
    }
}
