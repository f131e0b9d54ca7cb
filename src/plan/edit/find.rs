//! Finds an attribute of a plan in its resource's block.

use serde_json::Value;

use super::Obstacle;
use super::syntax::{Container, Item, Node, Shape};
use crate::json::Step;

pub(super) struct Found<'a> {
    /// The items that lead there, each with the node that has it.
    pub trail: Vec<(&'a Node, &'a Item)>,
    pub place: Whereabouts<'a>,
}

pub(super) enum Whereabouts<'a> {
    /// The last item of the trail.
    Written,
    /// All the blocks of one name in this node.
    Blocks(&'a Node, Vec<&'a Item>),
    /// This node, which may be a `null`, has nothing for these last steps of the path.
    Missing(&'a Node, &'a [Step]),
}

/// `wanted` is the value that the configuration gives it. It tells nameless members apart.
pub(super) fn find<'a>(
    node: &'a Node,
    steps: &'a [Step],
    wanted: &Value,
) -> Result<Found<'a>, Obstacle> {
    let here = |place| Ok(Found { trail: Vec::new(), place });
    let (members, at_member) = match (&node.shape, steps) {
        _ if node.is_null() => return here(Whereabouts::Missing(node, steps)),
        (_, []) => return here(Whereabouts::Written),
        (Shape::Items(Container::List, items), _) => (Vec::from_iter(items), steps),
        (Shape::Items(_, items), [Step::Key(key), rest @ ..]) => {
            let same: Vec<_> = items.iter().filter(|item| item.key == *key).collect();
            match same[..] {
                [] => return here(Whereabouts::Missing(node, steps)),
                [only] if !only.is_block() => return inside(node, only, rest, wanted),
                _ if let Some(it) = same.iter().find(|it| it.value.container().is_none()) => {
                    return Err((&it.value).into());
                }
                _ if rest.is_empty() => return here(Whereabouts::Blocks(node, same)),
                _ => (same, rest),
            }
        }
        _ => return Err(node.into()),
    };
    let (step, rest) = at_member.split_first().ok_or(Obstacle::NotFound)?;
    let mut fitting = Vec::new();
    for &member in &members {
        let is_it = match step {
            Step::Member(keys) => {
                let name = member.value.get("name").unwrap_or(&member.value);
                name.literal()? == *keys[0].1
            }
            Step::Any if rest.is_empty() && wanted.is_null() => false,
            _ => members.len() == 1 || has(&member.value, rest, wanted),
        };
        if is_it {
            fitting.push(member);
        }
    }
    match fitting[..] {
        [only] => inside(node, only, rest, wanted),
        [] if rest.is_empty() && wanted.is_null() => here(Whereabouts::Missing(node, steps)),
        _ => Err(Obstacle::NotFound),
    }
}

fn inside<'a>(
    node: &'a Node,
    item: &'a Item,
    rest: &'a [Step],
    wanted: &Value,
) -> Result<Found<'a>, Obstacle> {
    let mut found = find(&item.value, rest, wanted)?;
    found.trail.insert(0, (node, item));
    Ok(found)
}

fn has(member: &Node, steps: &[Step], wanted: &Value) -> bool {
    find(member, steps, wanted).is_ok_and(|found| match found.place {
        Whereabouts::Written => {
            let node = found.trail.last().map_or(member, |(_, item)| &item.value);
            node.literal().is_ok_and(|value| is_part_of(&value, wanted))
        }
        Whereabouts::Blocks(..) => false,
        Whereabouts::Missing(..) => wanted.is_null(),
    })
}

/// A plan has a block with all its defaults, and a nested block as a list.
pub(super) fn is_part_of(written: &Value, planned: &Value) -> bool {
    match (written, planned) {
        (Value::Object(_), Value::Array(blocks)) => blocks.iter().any(|it| is_part_of(written, it)),
        (Value::Object(fields), _) => fields.iter().all(|(key, it)| is_part_of(it, &planned[key])),
        _ => written == planned,
    }
}
