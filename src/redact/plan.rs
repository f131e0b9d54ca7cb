//! Takes the secrets out of a plan.
//!
//! A plan has secrets in clear, under any name, and its own marks miss some. So none of its text is
//! trusted in the log: a value stays readable there only if the redacted traffic shows it already,
//! or it is one of Azure's own.

use serde_json::Value;

use super::body::Walk;
use super::echo::{Echoes, HiddenAs};
use super::names::is_secret_name;
use super::secret::{SecretKey, is_harmless, is_marker};
use super::trust::Trust;
use super::vocabulary::is_value;
use crate::arm::Url;
use crate::json::{Doc, Step};
use crate::record::{Attribute, Plan, Planned};

impl SecretKey {
    /// Hashes a value whole, as the client calls it sensitive.
    pub fn hide(&self, value: &mut Value) {
        match &*value {
            Value::Null => {}
            Value::String(text) if text.is_empty() || is_marker(text) => {}
            Value::String(text) => *value = self.marker(text).into(),
            other => *value = self.marker(&other.to_string()).into(),
        }
    }

    /// Hashes each text of an attribute, but for those that `is_shown` vouches for.
    pub fn conceal(&self, attribute: &mut Attribute, is_shown: &dyn Fn(&str) -> bool) {
        let is_named = attribute.keys().next_back().is_some_and(is_secret_name);
        attribute.secret |= is_named && !attribute.after.is_boolean();
        attribute.within.take_if(|name| !is_shown(name));
        for value in [&mut attribute.before, &mut attribute.after] {
            self.conceal_value(value, is_named, is_shown);
        }
    }

    fn conceal_value(&self, value: &mut Value, is_named: bool, is_shown: &dyn Fn(&str) -> bool) {
        match value {
            Value::Array(members) => {
                for it in members {
                    self.conceal_value(it, is_named, is_shown);
                }
            }
            Value::Object(fields) => {
                let field = |(mut key, mut value): (String, Value)| {
                    self.conceal_value(&mut value, is_secret_name(&key), is_shown);
                    self.scrub_in_place(&mut key);
                    (key, value)
                };
                *fields = std::mem::take(fields).into_iter().map(field).collect();
            }
            Value::String(text)
                if (is_shown(text) || is_value(text)) && (!is_named || is_harmless(text)) =>
            {
                self.scrub_in_place(text)
            }
            Value::String(_) => self.hide(value),
            Value::Number(_) if is_named => self.hide(value),
            Value::Number(_) | Value::Bool(_) | Value::Null => {}
        }
    }

    /// Redacts one side of a resource's change as any body is. `id` is the resource's.
    pub fn redact_side(&self, side: &mut Value, id: Option<&str>) {
        let redact = |value: &Value| {
            let doc = Doc::from_value(value)?;
            let mut echoes = Echoes::default();
            let walk =
                Walk::new(self, &mut echoes, HiddenAs::Sent, Url::split(id.unwrap_or_default()));
            Some(walk.redact(&doc, Trust::Open, false)?.node().to_value())
        };
        // In ARM a `template` is a deployment's, with anything in it. Here it is a block like any other.
        let template = side.get_mut("template").filter(|it| it.is_array()).map(Value::take);
        *side = redact(side).unwrap_or_default();
        if let Some(template) = template {
            side["template"] = redact(&template).unwrap_or_default();
        }
    }

    /// A plan's resources, fit to be printed. They have what Terraform itself would show.
    pub fn listed(&self, plan: &Plan) -> Vec<Planned> {
        let mut plan = plan.clone();
        self.scrub_plan(&mut plan);
        plan.resources
    }

    /// Applies the rules for any text to all of a plan, its names too.
    pub(super) fn scrub_plan(&self, plan: &mut Plan) {
        for resource in &mut plan.resources {
            let names = resource.id.iter_mut().chain(&mut resource.clean_siblings);
            for name in names.chain(&mut resource.previous_address).chain([&mut resource.address]) {
                self.scrub_in_place(name);
            }
            for attribute in resource.attributes.iter_mut().chain(&mut resource.only_listed) {
                self.conceal(attribute, &|_| true);
                for step in &mut attribute.path.0 {
                    match step {
                        Step::Key(key) => self.scrub_in_place(key),
                        Step::Member(keys) => {
                            for (_, name) in keys {
                                self.scrub_in_place(name);
                            }
                        }
                        Step::Index(_) | Step::Any => {}
                    }
                }
            }
        }
    }
}
