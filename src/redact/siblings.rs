//! What the fields of an object say about each other.

use super::names::is_secret_name;
use crate::arm::Url;
use crate::json::{Kind, Node};
use crate::words::{WORDS, ends_with, is_any};

/// Read in one pass, as an object may be very wide.
#[derive(Default)]
pub struct Siblings<'a> {
    /// A switch or a type says that what the object carries is a secret.
    pub marks_secret: bool,
    /// It is a name and a value, and the name is a secret's.
    pub names_secret: bool,
    /// It is a tag, a taint or a selector, whose `key` is a name.
    pub is_pair: bool,
    pub has_failed: bool,
    pub name: &'a str,
    pub resource_type: Option<&'a str>,
    /// The id or the URL of the resource that it is, or carries.
    pub address: Option<&'a str>,
}

impl<'a> Siblings<'a> {
    pub fn of(object: Node<'a>) -> Self {
        let mut found = Self::default();
        let mut has_document = false;
        for field in object.children() {
            let key = field.key();
            let text = field.text();
            found.is_pair |= is_any(key, &["value", "values", "operator", "effect"]);
            match field.kind() {
                Kind::Object => has_document |= is_any(key, &["properties", "content", "body"]),
                Kind::Bool | Kind::String if is_any(text, &["true"]) => {
                    found.marks_secret |= WORDS.secrets.switches.has(key)
                }
                Kind::String => found.read(key, text),
                _ => {}
            }
        }
        // Without a document, an id only refers to a resource.
        found.address.take_if(|_| !has_document);
        found
    }

    fn read(&mut self, key: &str, text: &'a str) {
        if ends_with(key, "name") || is_any(key, &["key", "header"]) {
            self.names_secret |= is_secret_name(text);
            if is_any(key, &["name"]) {
                self.name = text;
            }
        } else if ends_with(key, "type") || is_any(key, &["kind"]) {
            if text.contains('/') {
                self.resource_type = Some(text);
            }
            self.marks_secret |= WORDS.secrets.kinds.has(text) || ends_with(text, "password");
        } else if is_any(key, &["id", "url", "relativeUrl"]) {
            self.address = Some(Url::split(text).path);
        } else if is_any(key, &["status"]) {
            self.has_failed |= is_any(text, &["Failed", "Canceled", "Cancelled"]);
        }
    }
}
