//! Hides the values that a plan did not have, in the traffic of its apply.
//!
//! A value that is unknown until the apply has no mark to say whether it is sensitive. So a text in a
//! request is hashed, there and wherever it comes back, unless it is known to be harmless.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::sensitive::folded;
use super::withhold::each_free_text;
use super::{Redacted, SecretKey, Sensitive};
use crate::arm::Profile;
use crate::json::{Doc, Node, Path};

pub struct Unknown {
    secret_paths: Arc<Sensitive>,
    /// The texts that the plan has, and those that the log has in clear already.
    known: HashSet<String>,
    found: Sensitive,
}

impl Unknown {
    /// `values` are the plan's.
    pub fn new(
        key: SecretKey,
        secret_paths: Arc<Sensitive>,
        values: impl Iterator<Item = Doc>,
    ) -> Self {
        let mut unknown =
            Self { secret_paths, known: HashSet::default(), found: Sensitive::new(key) };
        for value in values {
            unknown.know(value.node());
            // ARM takes as an object what Terraform is given by `jsonencode`.
            let texts = value.node().descendants().filter_map(Node::as_str);
            for inner in texts.filter_map(|text| Doc::parse(text.as_bytes()).ok()) {
                unknown.know(inner.node());
            }
        }
        unknown
    }

    fn know(&mut self, node: Node) {
        self.known.extend(node.descendants().flat_map(|it| [it.key(), it.text()]).map(folded));
    }

    pub fn hide(&mut self, entry: Redacted) -> Redacted {
        let entry = entry.without(&self.secret_paths);
        self.known.extend(entry.url().segments().map(folded));
        if let Some(body) = &entry.request.body {
            let profile = Profile::of(&entry.url().resource_type());
            each_free_text(&mut body.node().to_value(), &Path::default(), profile, &mut |text| {
                if !self.known.contains(&folded(text)) {
                    self.found.add(None, "", &text.as_str().into(), &Value::Bool(true));
                }
            });
        }
        let entry = entry.without(&self.found);
        if let Some(body) = &entry.response.body {
            self.know(body.node());
        }
        entry
    }
}
