//! Visits every text of an entry, and says what kind of place it stands in.

use serde_json::Value;

use crate::arm::operation::POLL_HEADERS;
use crate::arm::{Client, Profile};
use crate::json::{Doc, Kind, Node, Path, Step};
use crate::record::{Attribute, Entry, Message, Planned};
use crate::redact::siblings::Siblings;
use crate::redact::text_kind::{TextKind, is_map, kind_under};
use crate::redact::vocabulary::is_composed;
use crate::words::is_any;

pub(super) type Swap<'a> = &'a mut dyn FnMut(TextKind, &str) -> String;

pub(super) fn rewrite_entry(mut entry: Entry, swap: Swap) -> Entry {
    let profile = Profile::of(&entry.url().resource_type());
    let is_error = entry.status >= Some(400);
    rewrite_message(&mut entry.request, profile, false, swap);
    rewrite_message(&mut entry.response, profile, is_error, swap);
    entry.url = swap(TextKind::Url, &entry.url);
    entry.label = None;
    entry.method = swap(TextKind::Text, &entry.method);
    if let Some(error) = &mut entry.error {
        *error.text_mut() = swap(TextKind::Prose, error.text());
    }
    if let Some(writer) = &mut entry.writer {
        rewrite_tool(&mut writer.tool, swap);
        for id in [&mut writer.appid, &mut writer.oid, &mut writer.tid].into_iter().flatten() {
            *id = swap(TextKind::Text, id);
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
        *tool = swap(TextKind::Text, tool);
    }
}

fn rewrite_message(message: &mut Message, profile: &Profile, is_error: bool, swap: Swap) {
    // The allow-list lets a rate limit's name end in anything.
    let limit = "x-ms-ratelimit-remaining-";
    message.headers.retain(|name, _| name.strip_prefix(limit).is_none_or(is_composed));
    for (name, value) in &mut message.headers {
        let place = match name.as_str() {
            "user-agent" => TextKind::Agent,
            "commandname" | "content-type" => TextKind::Term,
            "x-ms-error-code" => TextKind::Code,
            "x-ms-failure-cause" => TextKind::Prose,
            name if POLL_HEADERS.contains(&name) => TextKind::Url,
            _ => TextKind::Text,
        };
        *value = swap(place, value);
    }
    message.body = message.body.as_ref().and_then(|body| {
        let is_error = is_error || Siblings::of(body.node()).has_failed;
        let place = if is_error { TextKind::Prose } else { TextKind::Text };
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
            swap(if part.starts_with(&provider) { TextKind::Term } else { TextKind::Name }, part)
        };
        *address = address.split_inclusive(['.', '"']).map(part).collect();
    }
    rewrite_tool(&mut resource.tool, swap);
    if let Some(id) = &mut resource.id {
        *id = swap(TextKind::Text, id);
    }
    if let Some(object) = &mut resource.object {
        object.api_version = swap(TextKind::Term, &object.api_version);
        object.kind = swap(TextKind::Term, &object.kind);
        object.name = swap(TextKind::Name, &object.name);
    }
    for attribute in &mut resource.attributes {
        rewrite_attribute(attribute, swap);
    }
}

fn rewrite_attribute(attribute: &mut Attribute, swap: Swap) {
    if let Some(name) = &mut attribute.within {
        *name = swap(TextKind::Name, name);
    }
    attribute.origins.clear();
    let mut json = Json { profile: Profile::of(""), path: Path::default(), swap };
    let mut place = TextKind::Text;
    for step in &mut attribute.path.0 {
        let original = step.clone();
        match step {
            Step::Key(key) => {
                let is_in_map = is_map(json.profile, &json.path);
                place = kind_under(&json.path, key, is_in_map, place);
                *key = (json.swap)(if is_in_map { TextKind::Name } else { TextKind::Field }, key);
            }
            Step::Member(keys) => {
                for (key, name) in keys {
                    *key = (json.swap)(TextKind::Field, key);
                    *name = (json.swap)(TextKind::Name, name);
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
    fn rewrite(&mut self, node: Node, place: TextKind) -> Value {
        match node.kind() {
            Kind::Array => node.children().map(|it| self.within(Step::Any, it, place)).collect(),
            Kind::Object => {
                let is_map = is_map(self.profile, &self.path);
                let field = |field: Node| {
                    let key = field.key();
                    let inner = kind_under(&self.path, key, is_map, place);
                    let mut value = self.within(Step::key(key), field, inner);
                    // A long `key` is taken for a secret when the export is read.
                    if let Value::String(text) = &mut value
                        && is_any(key, &["key"])
                        && field.text().len() < 16
                        && text.len() >= 16
                    {
                        *text = (self.swap)(TextKind::Text, &hex::encode(field.text()));
                    }
                    ((self.swap)(if is_map { TextKind::Name } else { TextKind::Field }, key), value)
                };
                node.children().map(field).collect()
            }
            Kind::String => (self.swap)(place, node.text()).into(),
            Kind::Number => {
                (self.swap)(TextKind::Number, node.text());
                node.to_value()
            }
            Kind::Null | Kind::Bool => node.to_value(),
        }
    }

    fn within(&mut self, step: Step, node: Node, place: TextKind) -> Value {
        self.path.0.push(step);
        let value = self.rewrite(node, place);
        self.path.0.pop();
        value
    }
}
