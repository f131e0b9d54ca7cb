//! What a client's file says of where an attribute lies in ARM's document.

use super::Location;
use crate::arm::Client;
use crate::json::{Path, Step};
use crate::record::Attribute;

pub(super) struct Hint {
    pub pattern: Path,
    /// The pattern is the field itself, and not just a block that it lies in.
    pub is_exact: bool,
}

pub(super) fn hint(client: &Client, location: &Location, attribute: &Attribute) -> Option<Hint> {
    let Location { resource_type, profile, base, prefix } = location;
    let own = |path: &Path| {
        base.join(&if prefix.covers(path) { path.below(prefix) } else { path.clone() })
    };
    let keys: Vec<_> = attribute.keys().collect();
    if client.arm_root().is_some_and(|root| keys.first() == Some(&root)) {
        // On the wire, a list's only member goes by its name if it has one.
        let step = |it: &Step| if matches!(it, Step::Index(_)) { Step::Any } else { it.clone() };
        let pattern = own(&Path(attribute.path.0[1..].iter().map(step).collect()));
        return Some(Hint { pattern, is_exact: true });
    }
    let mut hints = Vec::new();
    for table in client.tables() {
        let is_own =
            ["*", resource_type].iter().any(|it| it.eq_ignore_ascii_case(&table.resource_type));
        // A cluster defines its first pool in a block of its own.
        let is_inline = table.inline.is_some() && table.inline.as_deref() == keys.first().copied();
        let collection = table.resource_type.rsplit('/').next().unwrap_or_default();
        let list = profile.flattened_list(collection).filter(|_| is_inline);
        let member =
            list.map(|list| list.child(attribute.within.as_deref().map_or(Step::Any, Step::named)));
        let keys = &keys[usize::from(member.is_some())..];
        for (arm, field) in table.fields.iter().filter(|_| is_own || member.is_some()) {
            let is_start = |name: &&String| {
                name.split('.').eq(keys.iter().copied().take(name.split('.').count()))
            };
            let Some(name) = field.old_name.iter().chain([&field.name]).find(is_start) else {
                continue;
            };
            let pattern =
                member.as_ref().map_or_else(|| own(arm), |it| it.join(&Path(arm.0[1..].to_vec())));
            let rest = &keys[name.split('.').count()..];
            let is_entry =
                matches!((rest, &attribute.path.0[..]), ([_], [.., Step::Key(_), Step::Key(_)]));
            hints.push((
                rest.len(),
                match is_entry {
                    true => Hint { pattern: pattern.child(Step::key(rest[0])), is_exact: true },
                    false => Hint {
                        pattern,
                        is_exact: rest.is_empty() && attribute.path.last_key().is_some(),
                    },
                },
            ));
        }
    }
    hints.into_iter().min_by_key(|(rest, _)| *rest).map(|(_, hint)| hint)
}
