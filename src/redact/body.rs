//! Finds the secrets in a JSON body: by known path, by name, by place, by sibling and by shape.
//!
//! Structure is kept, and each secret value becomes a hash, so a changed secret still shows.

use foldhash::HashMap;
use serde_json::Value;

use super::clean::{search_once, subject};
use super::echo::{Echoes, HiddenAs};
use super::labelled::is_argument;
use super::names::{Meaning, meaning};
use super::place::{Purpose, SecretPaths, is_settings, provider};
use super::secret::{SecretKey, is_harmless};
use super::shapes::{self, mask_spans};
use super::siblings::Siblings;
use super::trust::Trust;
use crate::arm::Url;
use crate::json::{Doc, Kind, Node};
use crate::words::{WORDS, ends_with, is_any};

/// One pass over one body.
pub(super) struct Walk<'a> {
    key: &'a SecretKey,
    echoes: &'a mut Echoes,
    /// Whether the body is a request's or a response's.
    pub hidden_as: HiddenAs,
    url: Url<'a>,
    pub resource_type: String,
    /// The keys that lead to the value in hand.
    pub trail: Vec<&'a str>,
    /// The secret fields of the providers whose documents that value lies in.
    pub secret_paths: Vec<&'static SecretPaths>,
    /// What errors say. It is searched last, when all that the body itself hides is known.
    errors: Vec<Node<'a>>,
    edits: Edits,
}

/// New values and keys for a document's nodes, by their positions.
#[derive(Default)]
pub(super) struct Edits {
    pub values: HashMap<usize, String>,
    pub keys: HashMap<usize, String>,
}

impl Edits {
    pub fn count(&self) -> usize {
        self.values.len() + self.keys.len()
    }

    /// `None` if the result is nested too deeply.
    pub fn applied_to(mut self, body: &Doc) -> Option<Doc> {
        if self.count() == 0 {
            Some(body.clone())
        } else {
            Doc::from_value(&self.rebuilt(body.node()))
        }
    }

    fn rebuilt(&mut self, node: Node) -> Value {
        match node.kind() {
            Kind::Array => node.children().map(|member| self.rebuilt(member)).collect(),
            Kind::Object => {
                let field = |field: Node| {
                    let key = self.keys.remove(&field.position());
                    (key.unwrap_or_else(|| field.key().to_owned()), self.rebuilt(field))
                };
                node.children().map(field).collect()
            }
            _ => self.values.remove(&node.position()).map_or_else(|| node.to_value(), Into::into),
        }
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        key: &'a SecretKey,
        echoes: &'a mut Echoes,
        hidden_as: HiddenAs,
        url: Url<'a>,
    ) -> Self {
        let providers = provider(url.path).into_iter().chain(["*"]);
        let secret_paths = providers.filter_map(SecretPaths::of).collect();
        Self {
            key,
            echoes,
            hidden_as,
            url,
            resource_type: url.resource_type(),
            trail: Vec::new(),
            secret_paths,
            errors: Vec::new(),
            edits: Edits::default(),
        }
    }

    /// `None` if the result is nested too deeply.
    pub fn redact(mut self, body: &'a Doc, trust: Trust, is_error: bool) -> Option<Doc> {
        self.visit(body.node(), trust, is_error);
        for node in std::mem::take(&mut self.errors) {
            let is_code = ends_with(node.key(), "code");
            let clean = |text, is_code| self.echoes.scrub(text, self.url, is_code, self.key);
            let key = Some(node.key())
                .filter(|key| !WORDS.secrets.structural.iter().any(|it| it == *key));
            self.edits
                .keys
                .extend(key.and_then(|key| clean(key, true)).map(|it| (node.position(), it)));
            self.edits.values.extend(clean(node.text(), is_code).map(|it| (node.position(), it)));
        }
        self.edits.applied_to(body)
    }

    fn visit(&mut self, node: Node<'a>, trust: Trust, is_error: bool) {
        // At the top, the whole URL counts too.
        if !node.is_container() || self.trail.is_empty() || is_error || trust != Trust::Open {
            return self.search(node, trust, is_error);
        }
        let providers =
            self.secret_paths.iter().fold(0, |sum, it| subject((sum, std::ptr::from_ref(*it))));
        let place = (&self.resource_type, self.hidden_as as u8, providers, &self.trail, node.key());
        let found = |walk: &Self| walk.edits.count() + walk.errors.len();
        search_once(subject((place, node.hash())), || {
            let before = found(self);
            self.search(node, trust, is_error);
            found(self) == before
        });
    }

    fn search(&mut self, node: Node<'a>, trust: Trust, is_error: bool) {
        let text = node.text();
        match node.kind() {
            Kind::Object => self.object(node, trust, is_error, Purpose::Other),
            Kind::Array => {
                let mut flag = "";
                for member in node.children() {
                    let is_secret = member.as_str().is_some_and(|it| is_argument(flag, it));
                    self.visit(member, if is_secret { Trust::Secret } else { trust }, is_error);
                    flag = member.text();
                }
            }
            Kind::Number if trust == Trust::Secret => return self.hide(node, trust),
            Kind::String if trust >= Trust::Sealed && !is_harmless(text) => {
                return self.hide(node, trust);
            }
            Kind::String => {
                if let Some(clean) = self.scrub(text) {
                    self.edits.values.insert(node.position(), clean);
                }
            }
            _ => {}
        }
        if is_error {
            self.errors.push(node);
        }
    }

    /// `given` is the purpose that a request around the object says it has.
    fn object(&mut self, object: Node<'a>, around: Trust, is_error: bool, given: Purpose) {
        let siblings = Siblings::of(object);
        let providers = self.secret_paths.len();
        let purpose = self.enter(&siblings).max(given);
        let is_holder = around == Trust::Open && purpose >= Purpose::Holder;
        let around = if is_holder { Trust::Holder } else { around };
        for field in object.children() {
            let key = field.key();
            self.scrub_key(field);
            let is_error = is_error
                || self.hidden_as == HiddenAs::Received
                    && (siblings.has_failed || tells_of_error(field));
            self.trail.push(key);
            if purpose == Purpose::Settings && is_any(key, &["properties"]) {
                self.settings(field);
            } else if purpose == Purpose::Settings && field.get("properties").is_some() {
                self.object(
                    field,
                    self.trust_in(field, object, &siblings, around),
                    is_error,
                    purpose,
                );
            } else if matches!(field.kind(), Kind::Null | Kind::Bool) {
                self.visit(field, Trust::Open, is_error);
            } else {
                self.visit(field, self.trust_in(field, object, &siblings, around), is_error);
            }
            self.trail.pop();
        }
        self.secret_paths.truncate(providers);
    }

    /// Takes note of the resource that an object is, if it is one.
    fn enter(&mut self, object: &Siblings) -> Purpose {
        let own = self.trail.is_empty().then_some(self.url.path);
        let is_config = object.resource_type.is_none_or(|kind| ends_with(kind, "/config"));
        let is_named = is_config && ends_with(object.name, "appsettings")
            || is_config && object.resource_type.is_some() && is_settings(object.name);
        let mut purpose = if is_named { Purpose::Settings } else { Purpose::Other };
        for path in [own, object.resource_type, object.address].into_iter().flatten() {
            let is_new =
                |new: &&SecretPaths| !self.secret_paths.iter().any(|it| std::ptr::eq(*it, *new));
            self.secret_paths.extend(provider(path).and_then(SecretPaths::of).filter(is_new));
            purpose = purpose.max(Purpose::of(path));
        }
        purpose
    }

    /// A setting may have any name, even `id`. A connection string is an object with a `type`.
    fn settings(&mut self, settings: Node<'a>) {
        for setting in settings.children() {
            self.scrub_key(setting);
            let is_named = setting.as_str().is_some() && meaning(setting.key()) != Meaning::Plain;
            self.visit(setting, if is_named { Trust::Secret } else { Trust::Sealed }, false);
        }
    }

    fn hide(&mut self, node: Node, trust: Trust) {
        let hidden_as = if trust == Trust::Secret { HiddenAs::Known } else { self.hidden_as };
        self.echoes.remember(node.text(), hidden_as);
        self.edits.values.insert(node.position(), self.key.marker(node.text()));
    }

    fn scrub_key(&mut self, field: Node) {
        if let Some(clean) = self.scrub(field.key()) {
            self.edits.keys.insert(field.position(), clean);
        }
    }

    fn scrub(&mut self, text: &str) -> Option<String> {
        let spans = Some(shapes::find(text)).filter(|spans| !spans.is_empty())?;
        for span in &spans {
            self.echoes.remember(&text[span.clone()], HiddenAs::Known);
        }
        mask_spans(text, spans, |secret| self.key.marker(secret))
    }
}

fn tells_of_error(field: Node) -> bool {
    let endings: &[&str] = match field.is_container() {
        true => &["error", "errors", "errorDetails", "statusMessage"],
        false => &["error", "message", "errorDetails", "statusDetails", "target", "reason"],
    };
    endings.iter().any(|ending| ends_with(field.key(), ending))
        || !field.is_container() && is_any(field.key(), &["details"])
}
