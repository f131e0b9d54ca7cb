//! Edits a resource's block, so that a change which keeps coming back leaves the plan. Only a further
//! plan can say whether an edit works.

mod configuration;
mod files;
mod find;
mod hcl;
mod inputs;
mod layout;
mod obstacle;
mod snippet;
mod syntax;
#[cfg(test)]
mod tests;
mod trial;

use serde::Deserialize;
use serde_json::{Value, json};

use super::attributes::is_in_body;
use super::schema::is_read_only;
use crate::json::{Path, Step};
use crate::record::{Attribute, is_unset, is_zero};
use find::{Found, Whereabouts, find, is_part_of};
use layout::Draft;
use syntax::{Container, Item, Node};

pub use configuration::{Configuration, Replacement, Target};
pub use files::{FileError, Files};
pub use obstacle::Obstacle;
pub use trial::{Refutation, Trial};

/// None of these overwrites or ignores what the user has written, except as it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    /// Writes Azure's value where there is none, or adds the members that Azure adds.
    Set,
    /// Gives a literal Azure's letter case, order or form.
    Respell,
    /// Takes out a literal that Azure does not store.
    Remove,
    /// The same, with the blocks that this leaves empty.
    RemoveBlock,
    Ignore,
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub way: Way,
    pub attribute: Attribute,
    /// What Azure holds, as far as it can be written.
    value: Value,
    /// What `ignore_changes` is to name.
    ignored: Path,
    is_same: Sameness,
}

/// Whether what is written is what Azure holds, in whichever form.
type Sameness = fn(&Value, &Value) -> bool;

impl Edit {
    pub fn new(way: Way, attribute: Attribute, address: &str, is_same: Sameness) -> Self {
        let Attribute { path, before, .. } = &attribute;
        let value = if is_in_body(path) { before.clone() } else { settable(before, path, address) };
        Self { way, ignored: path.clone(), attribute, value, is_same }
    }

    /// Terraform cannot ignore an attribute of a block that is not written, only all of that block.
    fn fit_to(&mut self, block: &str) {
        let Attribute { path, after, encoded, .. } = &self.attribute;
        if self.way == Way::Ignore
            && let Some(root) = syntax::parse(block, *encoded)
            && let Ok(Found { place: Whereabouts::Missing(_, steps), .. }) =
                find(&root, &path.0, after)
            && let [Step::Key(_), Step::Index(_), ..] = steps
        {
            self.ignored = path.head(path.0.len() - steps.len() + 1);
        }
    }

    /// `block` is the text of a resource's block.
    fn apply(&self, block: &str, line_end: &'static str) -> Result<String, Obstacle> {
        let Attribute { path, after, encoded, .. } = &self.attribute;
        let root = syntax::parse(block, *encoded).ok_or(Obstacle::NotFound)?;
        let found = find(&root, &path.0, after);
        let mut draft = Draft::new(block, line_end);
        match self.way {
            Way::Set => self.set(&mut draft, found?)?,
            Way::Respell => self.respell(&mut draft, found?)?,
            Way::Remove | Way::RemoveBlock => self.remove(&mut draft, found?)?,
            Way::Ignore => {
                match found {
                    Ok(Found { place: Whereabouts::Missing(..), .. }) => {}
                    Ok(found) => {
                        written(&found)?.literal()?;
                        return Err(Obstacle::UsersValue);
                    }
                    // The plan shows that the expression for the map does not give this entry.
                    Err(Obstacle::Expression(_)) if self.is_of_entry() && after.is_null() => {}
                    Err(obstacle) => return Err(obstacle),
                }
                self.ignore(&mut draft, &root)?
            }
        }
        Ok(draft.finish())
    }

    fn is_of_entry(&self) -> bool {
        matches!(self.attribute.path.0[..], [.., Step::Key(_), Step::Key(_)])
    }

    fn set(&self, draft: &mut Draft, found: Found) -> Result<(), Obstacle> {
        let Attribute { before, after, .. } = &self.attribute;
        let Whereabouts::Missing(node, steps) = found.place else {
            let list = written(&found)?;
            list.literal()?;
            let is_extended = !is_unset(after) && has_all(before, after);
            return if is_extended { self.rewrite(draft, list) } else { Err(Obstacle::UsersValue) };
        };
        if is_unset(before) {
            return Err(Obstacle::NotFound);
        }
        match (node.container(), &hcl::nested(steps, self.value.clone())) {
            (Some(Container::Block), Value::Object(fields)) => draft.add(node, &hcl::body(fields)),
            (Some(Container::Object), Value::Object(fields)) => {
                draft.add(node, &hcl::entries(fields))
            }
            (Some(_), list) => draft.add(node, &hcl::literal(&list[0])),
            (None, value) => draft.replace(node.span.clone(), &hcl::literal(value)),
        }
        Ok(())
    }

    fn respell(&self, draft: &mut Draft, found: Found) -> Result<(), Obstacle> {
        let before = &self.attribute.before;
        match &found.place {
            // The plan takes out Azure's key, and adds the user's.
            Whereabouts::Missing(map, [Step::Key(key)]) => {
                let users =
                    map.items().iter().find(|it| it.key.to_lowercase() == key.to_lowercase());
                let span = users.ok_or(Obstacle::NotFound)?.key_span.clone();
                let is_quoted = draft.slice(&span).starts_with('"');
                draft.replace(
                    span,
                    &if is_quoted { hcl::literal(&json!(key)) } else { hcl::key(key) },
                );
                Ok(())
            }
            Whereabouts::Missing(..) => Err(Obstacle::NotFound),
            Whereabouts::Blocks(_, blocks) => self.rearrange(draft, blocks),
            Whereabouts::Written => match written(&found)? {
                list if list.container() == Some(Container::List) => {
                    self.rearrange(draft, &Vec::from_iter(list.items()))
                }
                node if node.literal()?.is_object() => Err(Obstacle::NotFound),
                node => {
                    draft.replace(node.span.clone(), &hcl::literal(before));
                    Ok(())
                }
            },
        }
    }

    /// Gives the items the order and the spelling that Azure has. The plan has blocks by their names if they have any.
    fn rearrange(&self, draft: &mut Draft, items: &[&Item]) -> Result<(), Obstacle> {
        let mut spare = Vec::new();
        for item in items {
            spare.push((*item, item.value.get("name").unwrap_or(&item.value).literal()?));
        }
        let held = self
            .attribute
            .before
            .as_array()
            .filter(|it| it.len() == items.len())
            .ok_or(Obstacle::NotFound)?;
        let mut sources = Vec::new();
        for member in held {
            let same = spare.iter().position(|(_, value)| is_part_of(value, member));
            let respelt = || spare.iter().position(|(_, value)| (self.is_same)(value, member));
            let at = same.or_else(respelt).ok_or(Obstacle::UsersValue)?;
            let (item, _) = spare.remove(at);
            if same.is_none() && item.value.container().is_some() {
                return Err(Obstacle::NotFound);
            }
            sources.push((item, same.is_none().then(|| hcl::literal(member))));
        }
        draft.rearrange(items, sources);
        Ok(())
    }

    fn remove(&self, draft: &mut Draft, mut found: Found) -> Result<(), Obstacle> {
        let Attribute { before, after, .. } = &self.attribute;
        match &found.place {
            Whereabouts::Blocks(node, blocks) if blocks.len() == 1 => {
                found.trail.push((node, blocks[0]))
            }
            Whereabouts::Missing(node, []) if node.is_null() => {}
            Whereabouts::Written => {}
            _ => return Err(Obstacle::NotFound),
        }
        let (mut node, mut item) = found.trail.pop().ok_or(Obstacle::NotFound)?;
        if !item.value.literal()?.is_null() && !is_zero(before) {
            let is_shortened = has_all(after, before) && self.way == Way::Remove;
            return if is_shortened {
                self.rewrite(draft, &item.value)
            } else {
                Err(Obstacle::UsersValue)
            };
        }
        if self.way == Way::RemoveBlock {
            if node.items().len() > 1 {
                return Err(Obstacle::NotFound);
            }
            while let Some(outer) = found.trail.pop().filter(|_| node.items().len() == 1) {
                (node, item) = outer;
            }
        }
        draft.remove(node, item);
        Ok(())
    }

    /// Writes a list anew, with the members that Azure holds.
    fn rewrite(&self, draft: &mut Draft, list: &Node) -> Result<(), Obstacle> {
        let mut between = draft.slice(&list.span).to_owned();
        for item in list.items() {
            between = between.replacen(draft.slice(&item.span), "", 1);
        }
        if between.contains(['#', '/']) {
            return Err(Obstacle::Comments);
        }
        let before = &self.attribute.before;
        let mut text = hcl::literal(&self.attribute.before);
        if between.contains('\n') {
            let line = |member| format!("{}{},\n", hcl::INDENT, hcl::literal(member));
            text = format!(
                "[\n{}]",
                before.as_array().into_iter().flatten().map(line).collect::<String>()
            );
        }
        draft.replace(list.span.clone(), &text);
        Ok(())
    }

    fn ignore(&self, draft: &mut Draft, root: &Node) -> Result<(), Obstacle> {
        let reference = hcl::reference(&self.ignored).ok_or(Obstacle::Member)?;
        match root.get("lifecycle").map(|block| (block, block.get("ignore_changes"))) {
            None => draft.add(root, &hcl::lifecycle(&[reference])),
            Some((block, None)) => draft.add(block, &format!("ignore_changes = [{reference}]")),
            // Another attribute of the same block has led here before.
            Some((_, Some(list)))
                if list.items().iter().any(|it| draft.slice(&it.span) == reference) => {}
            Some((_, Some(list))) if list.container().is_some() => draft.add(list, &reference),
            Some((_, Some(other))) => return Err(other.into()),
        }
        Ok(())
    }

    /// Whether the two do the same to a block.
    pub fn is_like(&self, other: &Self) -> bool {
        let ours = &self.attribute;
        let theirs = &other.attribute;
        let has_same_values = (&ours.before, &ours.after) == (&theirs.before, &theirs.after);
        self.way == other.way
            && ours.path == theirs.path
            && (has_same_values || self.way == Way::Ignore)
    }
}

/// Of a block that is copied whole, only what is set and is not Azure's to give.
fn settable(value: &Value, path: &Path, address: &str) -> Value {
    match value {
        Value::Array(members) => members.iter().map(|it| settable(it, path, address)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                let path = path.child(Step::key(key));
                let is_wanted = !is_zero(value) && key != "id" && !is_read_only(address, &path);
                is_wanted.then(|| (key.clone(), settable(value, &path, address)))
            };
            fields.iter().filter_map(field).collect()
        }
        plain => plain.clone(),
    }
}

fn written<'a>(found: &Found<'a>) -> Result<&'a Node, Obstacle> {
    match (&found.place, found.trail.last()) {
        (Whereabouts::Written, Some((_, item))) => Ok(&item.value),
        _ => Err(Obstacle::UsersValue),
    }
}

/// Whether both are lists, and the first has each member of the second.
fn has_all(list: &Value, other: &Value) -> bool {
    let lists = list.as_array().zip(other.as_array());
    lists.is_some_and(|(list, other)| other.iter().all(|member| list.contains(member)))
}
