//! Finds the secrets in a JSON body: by known path, by name, by place and by shape.
//!
//! Structure is kept, and each secret value becomes a hash, so a changed secret still shows.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::names::is_secret_name;
use super::secret::{SecretKey, is_marker};
use crate::arm::{Profile, Url};
use crate::json::{Doc, Kind, Node};

/// Objects whose users choose the names in them, so that no name gives a secret away.
const OPAQUE: [&str; 14] = [
    "appSettings",
    "configurationProtectedSettings",
    "credentials",
    "env",
    "environmentVariables",
    "kubeconfigs",
    "outputs",
    "parameters",
    "parameterValues",
    "protectedParameters",
    "protectedSettings",
    "sslCertificates",
    "template",
    "variables",
];

/// Keys that stay readable where all else is hidden: clients and rules need them.
const STRUCTURAL: [&str; 13] = [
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

/// A shorter secret would be found by chance in other text.
const SHORTEST_ECHO: usize = 6;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Trust {
    Open,
    /// Any string here may be a secret.
    Sealed,
    /// This is a secret.
    Secret,
}

pub(super) struct Walk<'a> {
    key: &'a SecretKey,
    resource_type: String,
    /// The profile of the top-level type, whose secrets its children's documents may hold too.
    family: &'a Profile,
    /// Secrets that were sent, and that an error message may quote.
    sent: &'a VecDeque<String>,
    secret_positions: Vec<usize>,
    replacements: HashMap<usize, String>,
    named_secrets: Vec<String>,
}

impl<'a> Walk<'a> {
    pub fn new(key: &'a SecretKey, url: Url, sent: &'a VecDeque<String>) -> Self {
        let resource_type = url.resource_type();
        let family = Profile::of_family(&resource_type);
        let (secret_positions, replacements, named_secrets) = Default::default();
        Self { key, resource_type, family, sent, secret_positions, replacements, named_secrets }
    }

    /// With `sealed`, every string is hidden but those that give the document its structure.
    pub fn redact(&mut self, body: &Doc, sealed: bool) -> Option<Doc> {
        let root = body.node();
        // A web app's settings are its `properties`, under names that the user chose.
        let is_settings = root.get_str("type").is_none_or(|kind| kind.ends_with("/config"))
            && root.get_str("name").is_some_and(|name| name.eq_ignore_ascii_case("appsettings"));
        let known = self.family.secret.iter().filter_map(|path| path.find(root));
        self.secret_positions = known.map(Node::position).collect();
        self.visit(root, if sealed || is_settings { Trust::Sealed } else { Trust::Open });
        if self.replacements.is_empty() {
            return Some(body.clone());
        }
        let mut replace = |node: Node| self.replacements.remove(&node.position()).map(Into::into);
        Doc::from_value(&root.to_value_with(&mut replace))
    }

    pub fn into_named_secrets(self) -> Vec<String> {
        self.named_secrets
    }

    fn visit(&mut self, node: Node, trust: Trust) {
        match node.kind() {
            Kind::Object => {
                for child in
                    node.children().filter(|child| !matches!(child.kind(), Kind::Null | Kind::Bool))
                {
                    self.visit(child, self.trust_in(child, node, trust));
                }
            }
            Kind::Array => node.children().for_each(|member| self.visit(member, trust)),
            Kind::Number if trust == Trust::Secret => self.hide(node, trust),
            Kind::String if trust > Trust::Open && !is_harmless(node.text()) => {
                self.hide(node, trust)
            }
            Kind::String => self.scrub(node),
            _ => {}
        }
    }

    fn trust_in(&self, field: Node, object: Node, around: Trust) -> Trust {
        let key = field.key();
        let is = |name: &str| name.eq_ignore_ascii_case(key);
        let labelled_secret = |label| object.get_str(label).is_some_and(is_secret_name);
        // A vault's policy lists what may be done to secrets.
        let is_permission = || object.key() == "permissions" && field.kind() == Kind::Array;
        let secret = is_secret_name(key) && !is_permission()
            || self.secret_positions.contains(&field.position())
            || is("value") && ["name", "key", "keyName"].into_iter().any(labelled_secret)
            || is("secureValue")
            // Alone, `key` mostly labels a tag, a taint or a selector.
            || is("key") && field.text().len() >= 16 && ["value", "operator", "effect"].iter().all(|k| object.get(k).is_none());
        if secret {
            if field.kind() == Kind::Object || field.holds_objects() {
                Trust::Sealed
            } else {
                Trust::Secret
            }
        } else if field.is_container() {
            if OPAQUE.into_iter().any(is) && !(is("parameters") && self.are_settings(field, object))
            {
                Trust::Sealed
            } else if is("error") {
                Trust::Open
            } else {
                around
            }
        } else if around == Trust::Sealed && STRUCTURAL.into_iter().any(is) {
            Trust::Open
        } else {
            around
        }
    }

    /// Whether these `parameters` are ordinary fields of the type, as a trigger's are, rather than
    /// values under names that the user chose, as a template's are.
    fn are_settings(&self, parameters: Node, owner: Node) -> bool {
        let is_user_named = |node: Node| {
            ["value", "defaultValue"].iter().any(|key| key.eq_ignore_ascii_case(node.key()))
        };
        let profile = Profile::of(&self.resource_type);
        profile.plain_parameters
            || profile.typed_parameters
                && parameters.kind() == Kind::Object
                // Straight under `properties`, the definitions often leave them untyped.
                && owner.key() != "properties"
                && owner.position() > 0
                && !parameters.descendants().any(is_user_named)
    }

    fn hide(&mut self, node: Node, trust: Trust) {
        let text = node.text();
        if trust == Trust::Secret && (SHORTEST_ECHO..4096).contains(&text.len()) {
            self.named_secrets.push(text.to_owned());
        }
        self.replacements.insert(node.position(), self.key.marker(text));
    }

    fn scrub(&mut self, node: Node) {
        let mut clean = self.key.scrub(node.text());
        if ["message", "details", "target"].iter().any(|key| key.eq_ignore_ascii_case(node.key())) {
            for secret in self.sent {
                let text = clean.as_deref().unwrap_or(node.text());
                if text.contains(secret) {
                    clean = Some(text.replace(secret, &self.key.marker(secret)));
                }
            }
        }
        self.replacements.extend(clean.map(|clean| (node.position(), clean)));
    }
}

/// Values that say something about a secret, or where one is, but are none.
pub(super) fn is_harmless(text: &str) -> bool {
    let words = ["", "true", "false", "enabled", "disabled", "none"];
    is_marker(text)
        || words.iter().any(|word| word.eq_ignore_ascii_case(text))
        || text.starts_with("/subscriptions/") && !text.contains(['?', '=', ' '])
}
