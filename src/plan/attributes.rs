//! Finds the attributes that really change between a resource's two sides in a plan.
//!
//! A plan spells "not set" in several ways, and lists sets in no useful order. Neither is a change.

use serde_json::{Map, Value};

use crate::arm::Client;
use crate::json::{Path, Step};
use crate::record::{Attribute, is_unset, is_zero};
use crate::redact::{SecretKey, is_marker};

/// Of one resource.
pub(super) const MOST_ATTRIBUTES: usize = 100;
/// Beyond this many, nameless members are not compared each with each.
const MOST_MEMBERS: usize = 200;
/// Stands for a value that will be known after the apply. No attribute is given this.
pub(super) const UNKNOWN: &str = "\0unknown";
/// These steer the provider, or are what it has read, and are never sent.
const LOCAL: [&str; 3] = ["id", "output", "timeouts"];

/// Acts on each part of `value` that `mask` has `true` for.
fn each_marked(value: &mut Value, mask: &Value, adds: bool, act: &dyn Fn(&mut Value)) {
    match (value, mask) {
        (value, Value::Bool(true)) => act(value),
        (Value::Array(members), Value::Array(masks)) => {
            for (it, mask) in members.iter_mut().zip(masks) {
                each_marked(it, mask, adds, act);
            }
        }
        (Value::Object(fields), Value::Object(masks)) => {
            for (key, mask) in masks {
                if adds && mask == true {
                    fields.entry(key).or_insert(Value::Null);
                }
                if let Some(it) = fields.get_mut(key) {
                    each_marked(it, mask, adds, act);
                }
            }
        }
        _ => {}
    }
}

/// azapi's `body` is ARM's own document, and has no blocks.
pub(super) fn is_in_body(path: &Path) -> bool {
    path.0.first().and_then(Step::as_key) == Some("body")
}

pub(super) fn mark_unknown(after: &mut Value, mask: &Value) {
    each_marked(after, mask, true, &|value| *value = UNKNOWN.into());
}

pub(super) fn hide(side: &mut Value, mask: &Value, key: &SecretKey) {
    each_marked(side, mask, false, &|value| {
        if value != UNKNOWN && !is_unset(value) {
            key.hide(value);
        }
    });
}

/// Those that will be known after the apply come last.
pub(super) fn changed(before: &Value, after: &Value) -> Vec<Attribute> {
    let mut search = Search::default();
    search.compare(before, after);
    [search.found, search.unknown].concat()
}

/// Null against `false` or `[]` is mostly noise. If nothing else differs, it is the change.
pub(super) fn respelt(before: &Value, after: &Value) -> Vec<Attribute> {
    let mut search = Search { is_strict: true, ..Search::default() };
    search.compare(before, after);
    search.found
}

/// Those of a controller's diff, which it logs only if something differs.
pub(super) fn in_a_diff(before: &Value, after: &Value) -> Vec<Attribute> {
    let mut found = changed(before, after);
    found.retain(|attribute| !attribute.unknown);
    if found.is_empty() {
        found = respelt(before, after);
    }
    found.truncate(MOST_ATTRIBUTES);
    found
}

/// The attributes that a new resource of this kind leaves unset, and that are known to come back.
pub(super) fn left_to_azure(client: &Client, kind: &str, after: &Value) -> Vec<Attribute> {
    let mut found = Vec::new();
    let is_tabled = client.tables().iter().any(|table| table.kind.as_deref() == Some(kind));
    for table in client.tables().iter().filter(|_| is_tabled) {
        let inline = table.inline.as_deref().filter(|_| table.kind.as_deref() != Some(kind));
        let own = inline.map_or(after, |block| &after[block][0]);
        for field in table.fields.values() {
            let Some((filled_in, (block, name))) =
                field.filled_in.as_deref().zip(field.name.split_once('.'))
            else {
                continue;
            };
            let is_refused = field.refused_with.iter().any(|(name, value)| own[name] == **value);
            if own[block].as_array().is_some_and(Vec::is_empty) && !is_refused {
                let blocks = inline.into_iter().chain([block]);
                let blocks = blocks.flat_map(|it| [Step::key(it), Step::Index(0)]);
                let path = Path(blocks.chain([Step::key(name)]).collect());
                found.push(Attribute { path, before: filled_in.into(), ..Attribute::default() });
            }
        }
    }
    found
}

#[derive(Default)]
struct Search {
    /// The place that is being compared.
    here: Attribute,
    is_strict: bool,
    found: Vec<Attribute>,
    unknown: Vec<Attribute>,
}

fn name_of(member: &Value) -> Option<&str> {
    member["name"].as_str().filter(|name| !name.is_empty() && *name != UNKNOWN && !is_marker(name))
}

/// The members' names, if each has one of its own.
fn names_of(members: &[Value]) -> Option<indexmap::IndexSet<&str>> {
    let names: indexmap::IndexSet<_> = members.iter().map(name_of).collect::<Option<_>>()?;
    (names.len() == members.len()).then_some(names)
}

fn as_list(value: &Value) -> Option<&[Value]> {
    let members = value.as_array().map_or(value.is_null().then_some(&[][..]), |it| Some(it))?;
    members.iter().all(Value::is_object).then_some(members)
}

fn has(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(members) => members.iter().any(|it| has(it, test)),
        Value::Object(fields) => fields.values().any(|it| has(it, test)),
        plain => plain.as_str().is_some_and(test),
    }
}

fn without_unknowns(value: &Value) -> Value {
    match value {
        Value::Array(members) => members.iter().map(without_unknowns).collect(),
        Value::Object(fields) => {
            let known = fields.iter().filter(|(_, it)| *it != UNKNOWN);
            known.map(|(key, it)| (key.clone(), without_unknowns(it))).collect()
        }
        plain if plain == UNKNOWN => Value::Null,
        plain => plain.clone(),
    }
}

impl Search {
    fn note(&mut self, before: &Value, after: &Value) {
        let before = before.clone();
        let after = without_unknowns(after);
        // A member is no secret for having one inside it.
        let secret = [&before, &after].iter().any(|it| !it.is_object() && has(it, &is_marker));
        self.found.push(Attribute { before, after, secret, ..self.here.clone() });
    }

    fn within(&mut self, step: Step, act: impl FnOnce(&mut Self)) {
        self.here.path.0.push(step);
        act(self);
        self.here.path.0.pop();
    }

    fn compare(&mut self, before: &Value, after: &Value) {
        if before == after {
            return;
        }
        let is_map = |value: &Value| value.is_object() || value.is_null();
        let decode = |value: &Value| {
            let text = value.as_str().filter(|text| text.trim_start().starts_with('{'))?;
            serde_json::from_str::<Value>(text).ok()
        };
        // azapi compares all that Azure holds in a block that its body sets to null.
        let is_null_block =
            after.is_null() && self.here.path.0.len() > 1 && is_in_body(&self.here.path);
        if is_unset(before) && is_unset(after) {
            if self.is_strict {
                self.note(before, after);
            }
        } else if is_null_block {
            self.note(before, after);
        } else if is_map(before) && is_map(after) {
            self.fields(before, after);
        } else if let Some((before, after)) = as_list(before).zip(as_list(after)) {
            self.members(before, after);
        } else if let Some((before, after)) = decode(before).zip(decode(after)) {
            let outer = std::mem::replace(&mut self.here.encoded, true);
            self.compare(&before, &after);
            self.here.encoded = outer;
        } else if has(after, &|text| text == UNKNOWN) {
            self.note(before, after);
            let noted = self.found.pop().map(|it| Attribute { unknown: true, ..it });
            self.unknown.extend(noted);
        } else if self.is_strict || !(is_zero(before) && is_zero(after)) {
            self.note(before, after);
        }
    }

    fn fields(&mut self, before: &Value, after: &Value) {
        let none = Map::new();
        let [old, new] = [before, after].map(|side| side.as_object().unwrap_or(&none));
        for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
            let before = &before[key];
            let after = &after[key];
            if before != after && !(self.here.path.is_root() && LOCAL.contains(&key.as_str())) {
                self.within(Step::key(key), |search| search.compare(before, after));
            }
        }
    }

    fn members(&mut self, before: &[Value], after: &[Value]) {
        match (before, after, names_of(before).zip(names_of(after))) {
            // A block such as `sku` has a name that is a setting like any other.
            ([old], [new], _) => {
                let name = name_of(old).filter(|_| name_of(old) == name_of(new)).map(str::to_owned);
                let outer = self.here.within.clone();
                self.here.within = name.or(outer.clone());
                self.within(Step::Index(0), |search| search.compare(old, new));
                self.here.within = outer;
            }
            (.., Some((old, new))) => {
                let shared = |ours: &indexmap::IndexSet<&str>, theirs| -> Value {
                    ours.intersection(theirs).copied().collect()
                };
                let start = self.found.len();
                for name in old.union(&new) {
                    let old = old.get_index_of(name).map(|at| &before[at]);
                    let new = new.get_index_of(name).map(|at| &after[at]);
                    self.within(Step::named(name), |search| search.member(old, new));
                }
                // A set is sorted by its values, so any other change may move its members.
                if self.found.len() == start && shared(&old, &new) != shared(&new, &old) {
                    self.note(&shared(&old, &new), &shared(&new, &old));
                }
            }
            ([], [_], _) | ([_], [], _) => {
                let start = self.found.len();
                let was_strict = std::mem::take(&mut self.is_strict);
                let [old, new] = [before, after].map(|side| side.first().unwrap_or(&Value::Null));
                self.within(Step::Index(0), |search| search.compare(old, new));
                self.is_strict = was_strict;
                // A block with nothing set in it comes or goes as a whole.
                if self.found.len() == start {
                    self.note(&before.into(), &after.into());
                }
            }
            _ => self.nameless(before, after),
        }
    }

    fn member(&mut self, before: Option<&Value>, after: Option<&Value>) {
        match before.zip(after) {
            Some((before, after)) => self.compare(before, after),
            None => self.note(before.unwrap_or(&Value::Null), after.unwrap_or(&Value::Null)),
        }
    }

    fn nameless(&mut self, before: &[Value], after: &[Value]) {
        let distance = |old: &Value, new: &Value| {
            let here = Attribute { path: Path(vec![Step::Any]), ..Attribute::default() };
            let mut search = Self { here, ..Self::default() };
            search.compare(old, new);
            search.found.len()
        };
        let start = self.found.len();
        let mut olds = Vec::from_iter(before);
        let mut is_in_order = true;
        let mut news = Vec::from_iter(after);
        news.retain(|new| {
            let twin = olds.iter().take(MOST_MEMBERS).position(|old| distance(old, new) == 0);
            is_in_order &= twin == Some(0);
            let Some(old) = twin.map(|at| olds.remove(at)) else { return true };
            self.within(Step::Any, |search| search.compare(old, new));
            false
        });
        let is_paired = olds.len() == news.len();
        for new in news {
            let near = (0..olds.len().min(MOST_MEMBERS)).filter(|_| is_paired);
            let old = near.min_by_key(|&at| distance(olds[at], new)).map(|at| olds.remove(at));
            self.within(Step::Any, |search| search.member(old, Some(new)));
        }
        for old in olds {
            self.within(Step::Any, |it| it.member(Some(old), None));
        }
        if self.found.len() == start && !is_in_order {
            self.note(&before.into(), &after.into());
        }
    }
}
