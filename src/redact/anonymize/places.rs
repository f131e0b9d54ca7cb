//! Visits every text of an entry, and says what kind of place it stands in.

use serde_json::Value;

use crate::arm::operation::POLL_HEADERS;
use crate::arm::{Client, Profile};
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::{Attribute, Entry, Message, Planned};
use crate::redact::names::{ends_with, is_any};
use crate::redact::siblings::Siblings;
use crate::redact::vocabulary::is_composed;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// Anything may stand here.
    Text,
    /// A name that somebody chose: a list member's, or a key of a map.
    Name,
    /// A key that Azure chose.
    Field,
    /// A value that Azure chose, such as an enumeration or a type.
    Term,
    /// An error's code.
    Code,
    /// Anything else that an error says.
    Prose,
    /// An entry's own URL, or a poll's.
    Url,
    Agent,
    Number,
}

/// How the names of fields that hold an enumeration end.
const ENUMERATIONS: &str = "access action algorithm caching category channel dataplane direction \
    edition effect family format frequency kind level method mode namespace operation operator option \
    plugin policy priority protocol sku state status strategy tier type types unit";

/// Whatever a type's facts say, the user chooses the keys of these.
const MAPS: [&str; 6] =
    ["tags", "labels", "annotations", "appSettings", "app_settings", "variables"];

pub(super) type Swap<'a> = &'a mut dyn FnMut(Place, &str) -> String;

pub(super) fn rewrite_entry(mut entry: Entry, swap: Swap) -> Entry {
    let profile = Profile::of(&entry.url().resource_type());
    let is_error = entry.status >= Some(400);
    rewrite_message(&mut entry.request, profile, false, swap);
    rewrite_message(&mut entry.response, profile, is_error, swap);
    entry.url = swap(Place::Url, &entry.url);
    entry.label = None;
    entry.method = swap(Place::Text, &entry.method);
    if let Some(error) = &mut entry.error {
        *error.text_mut() = swap(Place::Prose, error.text());
    }
    if let Some(writer) = &mut entry.writer {
        rewrite_tool(&mut writer.tool, swap);
        for id in [&mut writer.appid, &mut writer.oid, &mut writer.tid].into_iter().flatten() {
            *id = swap(Place::Text, id);
        }
    }
    let planned = entry.plan.iter_mut().flat_map(|plan| &mut plan.resources);
    for resource in planned {
        rewrite_planned(resource, swap);
    }
    entry
}

fn rewrite_tool(tool: &mut String, swap: Swap) {
    if Client::named(tool).name != *tool {
        *tool = swap(Place::Text, tool);
    }
}

fn rewrite_message(message: &mut Message, profile: &Profile, is_error: bool, swap: Swap) {
    // The allow-list lets a rate limit's name end in anything.
    let limit = "x-ms-ratelimit-remaining-";
    message.headers.retain(|name, _| name.strip_prefix(limit).is_none_or(is_composed));
    for (name, value) in &mut message.headers {
        let place = match name.as_str() {
            "user-agent" => Place::Agent,
            "commandname" | "content-type" => Place::Term,
            "x-ms-error-code" => Place::Code,
            "x-ms-failure-cause" => Place::Prose,
            name if POLL_HEADERS.contains(&name) => Place::Url,
            _ => Place::Text,
        };
        *value = swap(place, value);
    }
    message.body = message.body.as_ref().and_then(|body| {
        let is_error = is_error || Siblings::of(body.node()).has_failed;
        let place = if is_error { Place::Prose } else { Place::Text };
        Doc::from_value(&Json { profile, path: Path::default(), swap }.rewrite(body.node(), place))
    });
}

fn rewrite_planned(resource: &mut Planned, swap: Swap) {
    resource.file = None;
    resource.line = None;
    let provider = format!("{}_", resource.tool);
    let others = resource.clean_siblings.iter_mut().chain(&mut resource.previous_address);
    for address in others.chain([&mut resource.address]) {
        let part = |part: &str| {
            swap(if part.starts_with(&provider) { Place::Term } else { Place::Name }, part)
        };
        *address = address.split_inclusive(['.', '"']).map(part).collect();
    }
    rewrite_tool(&mut resource.tool, swap);
    if let Some(id) = &mut resource.id {
        *id = swap(Place::Text, id);
    }
    if let Some(object) = &mut resource.object {
        object.api_version = swap(Place::Term, &object.api_version);
        object.kind = swap(Place::Term, &object.kind);
        object.name = swap(Place::Name, &object.name);
    }
    for attribute in &mut resource.attributes {
        rewrite_attribute(attribute, swap);
    }
}

fn rewrite_attribute(attribute: &mut Attribute, swap: Swap) {
    if let Some(name) = &mut attribute.within {
        *name = swap(Place::Name, name);
    }
    attribute.origins.clear();
    let mut json = Json { profile: Profile::of(""), path: Path::default(), swap };
    let mut place = Place::Text;
    for step in &mut attribute.path.0 {
        let original = step.clone();
        match step {
            Step::Key(key) => {
                let is_in_map = is_map(json.profile, &json.path);
                place = place_under(&json.path, key, is_in_map, place);
                *key = (json.swap)(if is_in_map { Place::Name } else { Place::Field }, key);
            }
            Step::Member(keys) => {
                for (key, name) in keys {
                    *key = (json.swap)(Place::Field, key);
                    *name = (json.swap)(Place::Name, name);
                }
            }
            Step::Index(_) | Step::Any => {}
        }
        json.path.0.push(original);
    }
    for value in [&mut attribute.before, &mut attribute.after] {
        *value = Doc::from_value(value).map_or(Value::Null, |it| json.rewrite(it.node(), place));
    }
}

struct Json<'a> {
    profile: &'a Profile,
    /// Of the value in hand, as it was spelt.
    path: Path,
    swap: Swap<'a>,
}

impl Json<'_> {
    fn rewrite(&mut self, node: Node, place: Place) -> Value {
        match node.kind() {
            Kind::Array => node.children().map(|it| self.within(Step::Any, it, place)).collect(),
            Kind::Object => {
                let is_map = is_map(self.profile, &self.path);
                let field = |field: Node| {
                    let key = field.key();
                    let inner = place_under(&self.path, key, is_map, place);
                    let mut value = self.within(Step::key(key), field, inner);
                    // A long `key` is taken for a secret when the export is read.
                    if let Value::String(text) = &mut value
                        && is_any(key, &["key"])
                        && field.text().len() < 16
                        && text.len() >= 16
                    {
                        *text = (self.swap)(Place::Text, &hex::encode(field.text()));
                    }
                    ((self.swap)(if is_map { Place::Name } else { Place::Field }, key), value)
                };
                node.children().map(field).collect()
            }
            Kind::String => (self.swap)(place, node.text()).into(),
            Kind::Number => {
                (self.swap)(Place::Number, node.text());
                node.to_value()
            }
            Kind::Null | Kind::Bool => node.to_value(),
        }
    }

    fn within(&mut self, step: Step, node: Node, place: Place) -> Value {
        self.path.0.push(step);
        let value = self.rewrite(node, place);
        self.path.0.pop();
        value
    }
}

pub(super) fn is_map(profile: &Profile, path: &Path) -> bool {
    let key = path.last_key().unwrap_or_default();
    MAPS.iter().any(|name| ends_with(key, name)) || key != "properties" && profile.is_map(path)
}

/// The place of the value under `key`, in the object at `path`, which stands in the place `around`.
pub(super) fn place_under(path: &Path, key: &str, is_in_map: bool, around: Place) -> Place {
    let is_enumeration = || {
        ENUMERATIONS.split(' ').any(|ending| ends_with(key, ending)) && is_composed(key)
            || path.last_key() == Some("sku")
            || key == "sku_name"
    };
    match around {
        _ if is_in_map => Place::Text,
        Place::Prose if ends_with(key, "code") => Place::Code,
        _ if is_enumeration() => Place::Term,
        Place::Prose => around,
        _ if is_any(key, &["error"]) => Place::Prose,
        _ if is_any(key, &["name"]) => Place::Name,
        _ => Place::Text,
    }
}
