//! Decides how far a field's value can be trusted not to be a secret.

use super::body::Walk;
use super::echo::HiddenAs;
use super::names::{Meaning, hints_at_secret, meaning};
use super::secret::has_marker;
use super::siblings::Siblings;
use crate::arm::Profile;
use crate::json::{Kind, Node};
use crate::words::{WORDS, ends_with, is_any};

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
        if !is_list && self.secret_paths.iter().any(|secret_paths| secret_paths.has(&self.trail))
            || is_block && ends_with(key, "protectedSettings")
            || siblings.marks_secret
                && !is_list
                && WORDS.secrets.payloads.has_end_of(key)
                && !is("key")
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
            let is_structural =
                || WORDS.secrets.structural.has(key) || is("key") && siblings.is_pair;
            // Straight in such an object, even `name` is a name that the user chose.
            let is_chosen =
                || WORDS.secrets.opaque.has(object.key()) && object.key() != "credentials";
            if around == Trust::Sealed && is_structural() && !is_chosen() {
                Trust::Open
            } else {
                around
            }
        } else if is("headers") && !is_block {
            around // only their names, as in a CORS rule
        } else if WORDS.secrets.opaque.has(key)
            && !(is("parameters") && self.are_settings(field, object))
        {
            Trust::Sealed
        } else if is("error") && self.hidden_as == HiddenAs::Received {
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
    WORDS.secrets.payloads.has_end_of(key) && !is_name && !is_public && !ends_with(key, "metadata")
}
