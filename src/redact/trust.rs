//! Decides how far a field's value can be trusted not to be a secret.

use super::body::Walk;
use super::echo::Origin;
use super::names::{Meaning, ends_with, hints_at_secret, is_any, is_payload, meaning};
use super::secret::has_marker;
use super::siblings::Siblings;
use crate::arm::Profile;
use crate::json::{Kind, Node};

/// Objects whose users choose the names in them, so that no name gives a secret away.
const OPAQUE: [&str; 26] = [
    "additionalUnattendContent",
    "applicationSettings",
    "appSettings",
    "app_settings",
    "credentials",
    "customHeaders",
    "customParameterValues",
    "env",
    "environmentSettings",
    "environmentVariables",
    "environment_variables",
    "envVars",
    "fieldDefinitionValues",
    "headers",
    "httpHeaders",
    "inline",
    "kubeconfigs",
    "outputs",
    "parameters",
    "parameterValues",
    "parameterValueSet",
    "protectedParameters",
    "setParameters",
    "sslCertificates",
    "template",
    "variables",
];

/// Keys that stay readable where all else is hidden: clients and rules need them.
pub(super) const STRUCTURAL: [&str; 13] = [
    "endTime",
    "httpMethod",
    "id",
    "keyName",
    "location",
    "name",
    "namespace",
    "permissions",
    "provisioningState",
    "registrationState",
    "startTime",
    "status",
    "type",
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Trust {
    Open,
    /// This is a key, a certificate or the like, and what it carries is a secret.
    Holder,
    /// Any string here may be a secret, but for those that give the document its structure.
    Sealed,
    /// This is a secret, all through.
    Secret,
}

impl Walk<'_> {
    pub fn trust_in(&self, field: Node, object: Node, siblings: &Siblings, around: Trust) -> Trust {
        let key = field.key();
        let meaning = meaning(field.key());
        let is = |name: &str| name.eq_ignore_ascii_case(key);
        let is_block = field.kind() == Kind::Object || field.holds_objects();
        if around == Trust::Secret {
            // Clients would not take a hash for a count.
            return if field.kind() == Kind::Number { Trust::Open } else { around };
        }
        // A list of resources stands under `value` too.
        let is_list = is("value") && field.holds_objects();
        if !is_list && self.marked.iter().any(|marked| marked.has(&self.trail))
            || is_block && ends_with(key, "protectedSettings")
            || siblings.marks_secret && !is_list && is_payload(key) && !is("key")
        {
            return Trust::Secret;
        }
        // A vault's policy lists what may be done to secrets.
        let is_permission = field.kind() == Kind::Array && is_any(object.key(), &["permissions"]);
        let is_text = field.kind() == Kind::String;
        let is_value = || ends_with(key, "value");
        let is_named = meaning == Meaning::Secret && !is_permission
            || meaning == Meaning::SecretIfText && is_text
            || hints_at_secret(key, field.text())
            || siblings.names_secret && is_value()
            || around == Trust::Sealed && is("value") && is_under_secret_name(&self.trail)
            || is("key") && !siblings.is_pair && is_long(field.text())
            || around == Trust::Holder && is_text && is_carried(field, siblings);
        if is_named {
            if is_block { Trust::Sealed } else { Trust::Secret }
        } else if !field.is_container() {
            let is_structural = is_any(key, &STRUCTURAL) || is("key") && siblings.is_pair;
            // Straight in such an object, even `name` is a name that the user chose.
            let is_chosen = || is_any(object.key(), &OPAQUE) && object.key() != "credentials";
            if around == Trust::Sealed && is_structural && !is_chosen() {
                Trust::Open
            } else {
                around
            }
        } else if is("headers") && !is_block {
            around // only their names, as in a CORS rule
        } else if is_any(key, &OPAQUE) && !(is("parameters") && self.are_settings(field, object)) {
            Trust::Sealed
        } else if is("error") && self.origin == Origin::Received {
            Trust::Open
        } else if around == Trust::Open && meaning != Meaning::Plain {
            Trust::Holder
        } else {
            around
        }
    }

    /// Whether these `parameters` are ordinary fields of the type, as a trigger's are, rather than
    /// values under names that the user chose, as a template's are.
    fn are_settings(&self, parameters: Node, owner: Node) -> bool {
        let is_user_named = |node: Node| is_any(node.key(), &["value", "defaultValue"]);
        let profile = Profile::of(&self.resource_type);
        profile.plain_parameters
            || profile.typed_parameters
                && parameters.kind() == Kind::Object
                // Straight under `properties`, the definitions often leave them untyped.
                && !is_any(owner.key(), &["properties"])
                && owner.position() > 0
                && !parameters.descendants().any(is_user_named)
    }
}

/// As a deployment's `parameters.adminPassword.value` is.
fn is_under_secret_name(trail: &[&str]) -> bool {
    matches!(trail, [.., name, _] if meaning(name) == Meaning::Secret)
}

/// Too long for the key of a tag. A hash inside is no part of the length that was sent.
fn is_long(key: &str) -> bool {
    key.len() >= 16 && !has_marker(key)
}

/// A private key that follows a public certificate is found by its shape.
fn is_carried(field: Node, siblings: &Siblings) -> bool {
    let key = field.key();
    let is_public = field.text().starts_with("-----BEGIN CERTIFICATE");
    let is_name = ends_with(key, "key") && (siblings.is_pair || key.len() > 3);
    is_payload(key) && !is_name && !is_public && !ends_with(key, "metadata")
}
