//! One resource of a Terraform plan: what changes, and what the rest of the plan says of why.

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attributes::{self, MOST_ATTRIBUTES};
use super::origins::{Pending, Tracer, expressions_at};
use super::sources::{Sources, calls_in};
use super::terraform::Application;
use crate::arm::Client;
use crate::json::{Doc, Kind, Node};
use crate::record::{Action, Attribute, Planned, Reason, is_unset};
use crate::redact::{SecretKey, Sensitive};

#[derive(Deserialize)]
pub(super) struct Resource<'a> {
    pub address: String,
    #[serde(default)]
    module_address: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    mode: String,
    deposed: Option<IgnoredAny>,
    previous_address: Option<String>,
    action_reason: Option<String>,
    #[serde(borrow)]
    pub change: Change<'a>,
}

#[derive(Deserialize)]
pub(super) struct Change<'a> {
    actions: Vec<String>,
    importing: Option<IgnoredAny>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    after_unknown: Option<&'a RawValue>,
    before_sensitive: Option<&'a RawValue>,
    after_sensitive: Option<&'a RawValue>,
    replace_paths: Option<Vec<Vec<Value>>>,
}

/// The rest of the plan.
pub(super) struct Reader<'a> {
    pub sources: Sources,
    /// By address: from what the state had to what Azure holds.
    pub drift: HashMap<&'a str, &'a Change<'a>>,
    pub pending: Pending,
    pub applied: Option<&'a Application>,
    pub key: &'a SecretKey,
    pub sensitive: &'a Sensitive,
}

impl Reader<'_> {
    pub fn read(&mut self, resource: &Resource) -> serde_json::Result<Planned> {
        let change = &resource.change;
        let drift = self.drift.get(&*resource.address).copied();
        let applied = self.applied.and_then(|it| it.changes.get(&resource.address));
        let mut planned = Planned {
            address: resource.address.clone(),
            tool: resource.provider().to_owned(),
            action: change.action(),
            reason: resource.reason(),
            applied: applied.map(|(action, _)| *action).filter(|it| *it != Action::NoOp),
            previous_address: resource.previous_address.clone(),
            imported: change.importing.is_some(),
            vanished: drift.is_some_and(|it| it.action() == Action::Delete),
            ..Planned::default()
        };
        if resource.is_azures() && resource.is_current() {
            // A resource that has vanished from Azure has its id only in the drift.
            planned.id = change.id().or_else(|| drift?.id());
        }
        if planned.action == Action::NoOp {
            return Ok(planned);
        }
        (planned.file, planned.line) =
            self.sources.place(&resource.module(), &resource.name()).unzip();
        if matches!(planned.action, Action::Delete | Action::Forget) {
            return Ok(planned);
        }
        let mut found = self.attributes(resource)?;
        if let Some(drift) = drift.filter(|it| it.action() == Action::Update) {
            let (state, azure) = self.redacted(drift)?;
            let moved = attributes::changed(&state, &azure);
            for attribute in &mut found {
                for outside in moved.iter().filter(|it| it.path.overlaps(&attribute.path)) {
                    attribute.drifted = true;
                    attribute.has_moved |=
                        outside.before != attribute.after && !is_unset(&outside.before);
                }
            }
        }
        if let Some((_, [_, earlier])) = applied {
            self.compare_with_applied(resource, earlier, &mut found)?;
        }
        for attribute in &mut found {
            self.sensitive.hide_in(attribute, planned.id.as_deref());
        }
        match (resource.is_azures(), planned.action) {
            (true, Action::Create) => {
                let client = Client::named(&planned.tool);
                let after = parse(change.after)?;
                planned.attributes = attributes::left_to_azure(client, &resource.kind, &after);
                planned.only_listed = found;
            }
            (true, _) => planned.attributes = found,
            (false, _) => planned.only_listed = found,
        }
        Ok(planned)
    }

    /// Before and after.
    fn redacted(&self, change: &Change) -> serde_json::Result<(Value, Value)> {
        let mut before = parse(change.before)?;
        let mut after = parse(change.after)?;
        let id = change.id();
        self.key.redact_side(&mut before, id.as_deref());
        self.key.redact_side(&mut after, id.as_deref());
        Ok((before, after))
    }

    /// Those that force a replacement come first.
    fn attributes(&mut self, resource: &Resource) -> serde_json::Result<Vec<Attribute>> {
        let change = &resource.change;
        let (mut before, mut after) = self.redacted(change)?;
        attributes::mark_unknown(&mut after, &parse(change.after_unknown)?);
        for mask in [parse(change.before_sensitive)?, parse(change.after_sensitive)?] {
            attributes::hide(&mut before, &mask, self.key);
            attributes::hide(&mut after, &mask, self.key);
        }
        let is_update = change.action() == Action::Update;
        let mut found = attributes::changed(&before, &after);
        let mut unknown: Vec<_> = found.extract_if(.., |it| it.unknown).collect();
        for attribute in found.iter_mut().chain(&mut unknown) {
            attribute.forces_replacement = change.is_forced_by(attribute);
        }
        // The provider computes most of what is unknown, and that is no change of the user's.
        let mut computed = Vec::new();
        for mut attribute in unknown {
            self.trace(resource, &mut attribute);
            let is_users = attribute.forces_replacement
                || !attribute.origins.is_empty()
                || self.is_set(resource, &attribute);
            if is_users { found.push(attribute) } else { computed.push(attribute) }
        }
        if found.is_empty() && is_update {
            let respelt = attributes::respelt(&before, &after);
            found = if respelt.is_empty() { computed } else { respelt };
        }
        found.sort_by_key(|it| !it.forces_replacement);
        found.truncate(MOST_ATTRIBUTES);
        Ok(found)
    }

    fn trace(&mut self, resource: &Resource, attribute: &mut Attribute) {
        // No configuration sets a member's id.
        let keys: Vec<_> = attribute.keys().collect();
        if keys.last() != Some(&"id") {
            let tracer = Tracer::new(&mut self.sources, &self.pending);
            attribute.origins = tracer.origins(&resource.module(), &resource.name(), &keys);
        }
    }

    /// Whether the configuration gives it a value that is not a constant.
    fn is_set(&self, resource: &Resource, attribute: &Attribute) -> bool {
        let keys: Vec<_> = attribute.keys().collect();
        let declared = self.sources.declaration(&resource.module(), &resource.name());
        let mut expressions =
            declared.iter().flat_map(|it| expressions_at(&it["expressions"], &keys));
        keys.last() != Some(&"id") && expressions.any(|it| it.get("constant_value").is_none())
    }

    /// Marks the attributes for which the plan that was applied had another value.
    fn compare_with_applied(
        &mut self,
        resource: &Resource,
        earlier: &str,
        found: &mut [Attribute],
    ) -> serde_json::Result<()> {
        let now = resource.change.after.map_or("null", RawValue::get);
        let sides = [Doc::parse(earlier.as_bytes())?, Doc::parse(now.as_bytes())?];
        // An unknown part is null, and a block has values in it that are not the user's.
        let is_plain = |node: &Node| {
            node.descendants().all(|it| !matches!(it.kind(), Kind::Null | Kind::Object))
        };
        for attribute in found.iter_mut().filter(|it| !it.unknown) {
            let [then, now] =
                sides.each_ref().map(|side| attribute.path.find(side.node()).filter(is_plain));
            if then.zip(now).is_some_and(|(then, now)| then != now && !now.is_zero()) {
                attribute.unstable = true;
                self.trace(resource, attribute);
            }
        }
        Ok(())
    }
}

impl Resource<'_> {
    fn provider(&self) -> &str {
        self.kind.split('_').next().unwrap_or_default()
    }

    pub fn is_azures(&self) -> bool {
        Client::named(self.provider()).plans
    }

    pub fn is_data(&self) -> bool {
        self.mode == "data"
    }

    /// It is no data source, and not what an earlier replacement has left behind.
    pub fn is_current(&self) -> bool {
        !self.is_data() && self.deposed.is_none()
    }

    /// Any other deletion has a reason, such as that the block is gone.
    pub fn is_destroyed_on_request(&self) -> bool {
        self.change.action() == Action::Delete && self.action_reason.is_none()
    }

    pub fn module(&self) -> Vec<String> {
        calls_in(&self.module_address)
    }

    /// Within its module.
    pub fn name(&self) -> String {
        format!("{}.{}", self.kind, self.name)
    }

    fn reason(&self) -> Option<Reason> {
        match self.action_reason.as_deref()? {
            "replace_by_request" => Some(Reason::Requested),
            "replace_because_tainted" => Some(Reason::Tainted),
            "replace_by_triggers" => Some(Reason::Triggered),
            _ => None,
        }
    }
}

pub(super) fn parse(raw: Option<&RawValue>) -> serde_json::Result<Value> {
    serde_json::from_str(raw.map_or("null", RawValue::get))
}

impl Change<'_> {
    pub fn action(&self) -> Action {
        let has = |action: &str| self.actions.iter().any(|it| it == action);
        match (has("create"), has("delete")) {
            (true, true) => Action::Replace,
            (true, false) => Action::Create,
            (false, true) => Action::Delete,
            (false, false) if has("update") => Action::Update,
            (false, false) if has("forget") => Action::Forget,
            (false, false) => Action::NoOp,
        }
    }

    /// Before and after.
    pub fn sides(&self) -> [Option<&RawValue>; 2] {
        [self.before, self.after]
    }

    /// Each has `true` for what is sensitive on its side.
    pub fn masks(&self) -> [Option<&RawValue>; 2] {
        [self.before_sensitive, self.after_sensitive]
    }

    /// An id of a data plane is a URL, and no ARM id.
    fn id(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }
        let Identified { id } = serde_json::from_str(self.before?.get()).ok()?;
        id.starts_with('/').then(|| id.split('?').next().unwrap_or_default().to_owned())
    }

    fn is_forced_by(&self, attribute: &Attribute) -> bool {
        let is_on = |path: &Vec<Value>| {
            path.iter().filter_map(Value::as_str).zip(attribute.keys()).all(|(a, b)| a == b)
        };
        self.action() == Action::Replace && self.replace_paths.iter().flatten().any(is_on)
    }
}
