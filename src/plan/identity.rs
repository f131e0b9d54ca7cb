//! Finds the ARM id of a plan's resource, where Terraform has an id of its own making, or none yet.

use serde_json::Value;

use crate::arm::{Client, ResourceId};
use crate::record::{Action, Planned};

/// azurerm writes `ID|NAME` for an extension such as a diagnostic setting, which is looked for among
/// the `known` ids, and `ID|ID` for a link between two resources, which is a field of the first.
pub fn in_arm(id: &str, mut known: impl Iterator<Item = ResourceId>) -> Option<ResourceId> {
    let Some((first, rest)) = id.split_once('|') else { return ResourceId::parse(id) };
    let owner = ResourceId::parse(first)?;
    if rest.starts_with('/') {
        return Some(owner);
    }
    known.find(|id| owner.contains(id) && id.name().eq_ignore_ascii_case(rest))
}

/// The one creation among `resources` that would have this id, by its name, its group and its type.
pub fn creation_of<'a>(id: &ResourceId, resources: &'a mut [Planned]) -> Option<&'a mut Planned> {
    let mut fitting = resources.iter_mut().filter(|it| {
        let is = |name, part: Option<&str>| {
            given(it, name).map(|given| part.is_some_and(|it| it.eq_ignore_ascii_case(given)))
        };
        name_to_create(it).is_some_and(|name| name.eq_ignore_ascii_case(id.name()))
            && is("resource_group_name", id.group()) != Some(false)
            && is_of_type(it, id.resource_type())
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

/// The name of a resource that is to be created, and has no id yet.
pub fn name_to_create(resource: &Planned) -> Option<&str> {
    given(resource, "name").filter(|_| resource.action == Action::Create && resource.id.is_none())
}

fn given<'a>(resource: &'a Planned, name: &str) -> Option<&'a str> {
    let attribute = resource.only_listed.iter().find(|it| it.keys().eq([name]))?;
    Value::as_str(&attribute.after)
}

fn is_of_type(resource: &Planned, resource_type: &str) -> bool {
    let client = Client::named(&resource.tool);
    if client.arm_root().is_some() {
        let given = given(resource, "type").and_then(|it| it.split('@').next());
        return given.is_some_and(|it| it.eq_ignore_ascii_case(resource_type));
    }
    if let Some(kind) = client.table(resource_type).and_then(|table| table.kind.as_deref()) {
        return kind == resource.kind();
    }
    // As `azurerm_key_vault` is `microsoft.keyvault/vaults`.
    let words = resource.kind().split('_').skip(1);
    2 * words.clone().filter(|word| resource_type.contains(word)).count() > words.count()
}
