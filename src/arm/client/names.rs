//! What a client's users call each ARM field, and which values they may give it.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};

use super::{Client, Release};
use crate::json::Path;

/// The client's counterpart of one ARM type, or with `*` of any.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    #[serde(rename = "type")]
    pub resource_type: String,
    pub kind: Option<String>,
    /// What people call one.
    pub noun: Option<String>,
    /// The block in which the parent's resource defines its first child of this type.
    pub inline: Option<String>,
    names_from: Option<String>,
    #[serde(default, deserialize_with = "named_or_described")]
    pub fields: IndexMap<Path, Field>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Field {
    /// With a dot after each block that it lies in.
    pub name: String,
    /// Its name before the client's `renamed_in`.
    pub old_name: Option<String>,
    /// What stands for it in the inline block, where that is not the same setting.
    pub inline: Option<String>,
    /// The user writes its value in another form than ARM's.
    pub translated: bool,
    pub allowed: Vec<String>,
    /// Its block is refused without it.
    pub required: bool,
    /// The field that takes its place, and rules it out, if Azure holds other than 0 there.
    pub rival: Option<Path>,
    /// The client compares it without regard to order.
    pub set: bool,
    pub any_case: bool,
    /// The client replaces the resource if it reads a value here that it was not given.
    replaces: bool,
    /// The same, until this version of its Terraform provider.
    replaces_before: Option<(u32, u32)>,
    /// The client refuses to change it in an object that exists.
    pub immutable: bool,
    /// Without its block, Azure fills this in, and the client plans to take it out again.
    pub filled_in: Option<String>,
    /// The client refuses it beside another attribute that has such a value.
    pub refused_with: IndexMap<String, String>,
}

impl Field {
    pub fn is_replaced_by(&self, release: Release) -> bool {
        self.replaces
            || release.provider.zip(self.replaces_before).is_some_and(|(own, end)| own < end)
    }
}

/// The entry of a client's tables that covers a field.
#[derive(Clone, Copy)]
pub struct Setting {
    pub resource: &'static Resource,
    pub arm: &'static Path,
    pub field: &'static Field,
}

fn named_or_described<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<IndexMap<Path, Field>, D::Error> {
    let read = |(path, entry): (Path, toml::Value)| match entry {
        toml::Value::String(name) => Ok((path, Field { name, ..Field::default() })),
        table => Ok((path, table.try_into().map_err(serde::de::Error::custom)?)),
    };
    IndexMap::<Path, toml::Value>::deserialize(input)?.into_iter().map(read).collect()
}

/// Fills in the tables that take their names from another client's, in camel case.
pub(super) fn inherit(clients: &mut [Client]) {
    for at in 0..clients.len() {
        let inherited = |own: &Resource| {
            let source = clients.iter().find(|other| Some(&other.name) == own.names_from.as_ref());
            let table = source.and_then(|source| source.table(&own.resource_type));
            table.map(|table| table.fields.clone()).unwrap_or_default()
        };
        let tables: Vec<_> = clients[at].resources.iter().map(inherited).collect();
        for (own, table) in clients[at].resources.iter_mut().zip(tables) {
            for (path, mut field) in table {
                let others = field.old_name.iter_mut().chain(&mut field.inline);
                for name in others.chain([&mut field.name]) {
                    *name = camel_case(name);
                }
                own.fields.entry(path).or_insert(field);
            }
        }
    }
}

pub fn camel_case(name: &str) -> String {
    let mut words = name.split('_').map(str::chars);
    let first = String::from_iter(words.next().into_iter().flatten());
    words.fold(first, |mut name, mut word| {
        name.extend(word.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(word));
        name
    })
}

impl Client {
    pub fn table(&self, resource_type: &str) -> Option<&Resource> {
        self.resources.iter().find(|table| table.resource_type.eq_ignore_ascii_case(resource_type))
    }

    pub fn tables(&self) -> &[Resource] {
        &self.resources
    }

    /// The setting for the field at `path`, or for the nearest block or map that holds it.
    pub fn setting(&'static self, resource_type: &str, path: &Path) -> Option<Setting> {
        let tables = [resource_type, "*"].into_iter().filter_map(|name| self.table(name));
        let settings = tables.flat_map(|resource| {
            resource.fields.iter().map(move |(arm, field)| Setting { resource, arm, field })
        });
        settings
            .filter(|setting| setting.arm.covers(path))
            .max_by_key(|setting| (setting.arm.0.len(), setting.arm.last_key().is_some()))
    }
}
