//! Shows edits to people, with no text of the user's files in them: that may have secrets.

use serde_json::{Value, json};

use super::find::{Whereabouts, find};
use super::{Edit, Target, Way, hcl, syntax};
use crate::json::Step;
use crate::record::{Attribute, is_zero};

const REMINDER: &str = "# Merge this into what you have, and keep what it does not show\n";

impl Edit {
    /// In one line, as in a diff.
    pub fn summary(&self) -> String {
        let Attribute { before, after, .. } = &self.attribute;
        let name = self.attribute.name(false);
        let value = hcl::in_one_line(&self.value);
        match self.way {
            Way::Set => format!("+ {name} = {value}"),
            Way::Remove | Way::RemoveBlock if after.is_null() || is_zero(before) => {
                format!("- {name}")
            }
            Way::Remove | Way::RemoveBlock | Way::Respell => format!("~ {name} = {value}"),
            Way::Ignore => {
                format!("+ ignore_changes = [{}]", hcl::reference(&self.ignored).unwrap_or(name))
            }
        }
    }
}

impl Target {
    /// What these edits add or respell, as HCL to merge into the block. A removal has none, nor has a
    /// new order of blocks.
    pub fn snippet(&self, edits: &[&Edit]) -> Option<String> {
        let mut settings = json!({});
        let mut ignored = Vec::new();
        let mut reminder = "";
        for edit in edits {
            let path = &edit.attribute.path;
            match edit.way {
                Way::Ignore => ignored.push(hcl::reference(&edit.ignored)?),
                Way::Set | Way::Respell if !edit.attribute.encoded && !self.has_blocks_at(edit) => {
                    if edit.is_of_entry()
                        || path.0.iter().any(|it| matches!(it, Step::Member(_) | Step::Any))
                    {
                        reminder = REMINDER;
                    }
                    merge(&mut settings, hcl::nested(&path.0, edit.value.clone()));
                }
                _ => return None,
            }
        }
        ignored.dedup();
        let mut parts = vec![format!("{reminder}{}", hcl::body(settings.as_object()?))];
        if !ignored.is_empty() {
            parts.push(hcl::lifecycle(&ignored));
        }
        Some(parts.join("\n\n").trim().to_owned())
    }

    fn has_blocks_at(&self, Edit { attribute, .. }: &Edit) -> bool {
        let Some(root) = syntax::parse(self.text(), false) else { return false };
        find(&root, &attribute.path.0, &attribute.after).is_ok_and(|found| match found.place {
            Whereabouts::Blocks(..) => true,
            Whereabouts::Written => found.trail.last().is_some_and(|(_, list)| {
                list.value.items().iter().any(|member| member.value.container().is_some())
            }),
            Whereabouts::Missing(..) => false,
        })
    }
}

fn merge(into: &mut Value, new: Value) {
    match (into, new) {
        (Value::Object(fields), Value::Object(new)) => {
            for (key, value) in new {
                merge(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(blocks), Value::Array(new)) => {
            for block in new {
                match blocks.iter_mut().find(|it| it["name"] == block["name"]) {
                    Some(same) => merge(same, block),
                    None => blocks.push(block),
                }
            }
        }
        (into, new) => *into = new,
    }
}
