//! What is known about a resource type's fields, from the data in `config/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::json::{ArrayKeys, Differ, Doc, Node, Path};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(rename = "type")]
    resource_type: String,
    pub put_limit: Option<u32>,
    read_only: Vec<Path>,
    server_filled: Vec<Path>,
    free_form: Vec<Path>,
    pub add_ons: Vec<Path>,
    twins: Vec<[Path; 2]>,
    pub secret: Vec<Path>,
    flattened_children: BTreeMap<String, Path>,
    pub array_keys: ArrayKeys,
    #[serde(deserialize_with = "in_order")]
    defaults: Vec<(Path, Doc)>,
}

fn in_order<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<(Path, Doc)>, D::Error> {
    Ok(indexmap::IndexMap::<Path, Doc>::deserialize(input)?.into_iter().collect())
}

fn load(text: &str) -> Profile {
    toml::from_str(text).expect("the compiled-in profiles are valid")
}

static ANY: LazyLock<Profile> = LazyLock::new(|| load(include_str!("../../config/arm.toml")));

static AKS: LazyLock<Profile> = LazyLock::new(|| {
    let mut aks = load(include_str!("../../config/aks.toml"));
    aks.read_only.extend_from_slice(&ANY.read_only);
    aks.free_form.extend_from_slice(&ANY.free_form);
    aks.secret.extend_from_slice(&ANY.secret);
    aks
});

/// Keys that are the server's own on any type and at any depth, and say nothing of settings.
pub fn is_bookkeeping(key: &str) -> bool {
    let names = ["etag", "provisioningState", "systemData", "resourceGuid"];
    names.iter().any(|name| name.eq_ignore_ascii_case(key))
}

impl Profile {
    /// The profile for documents of exactly this type.
    pub fn of(resource_type: &str) -> &'static Self {
        if resource_type.eq_ignore_ascii_case(&AKS.resource_type) { &AKS } else { &ANY }
    }

    /// The profile for this type or the top-level type that it lies under.
    pub fn of_family(resource_type: &str) -> &'static Self {
        let end = resource_type.match_indices('/').nth(1).map_or(resource_type.len(), |(at, _)| at);
        Self::of(&resource_type[..end])
    }

    /// Whether this describes one type, rather than what all types have in common.
    pub fn is_specific(&self) -> bool {
        !self.resource_type.is_empty()
    }

    /// A differ that passes over bookkeeping.
    pub fn differ(&self) -> Differ<'_> {
        Differ { keys: &self.array_keys, skip: is_bookkeeping }
    }

    pub fn is_read_only(&self, path: &Path) -> bool {
        self.read_only.iter().any(|pattern| pattern.covers(path))
    }

    pub fn is_server_filled(&self, path: &Path) -> bool {
        self.server_filled.iter().any(|pattern| pattern.covers(path))
    }

    /// Whether `path` lies in a map whose keys the user chooses, such as `tags`.
    pub fn is_in_free_form(&self, path: &Path) -> bool {
        self.free_form.iter().any(|map| map.0.len() < path.0.len() && map.covers(path))
    }

    /// Whether `path` is one of the entries of such a map, rather than something inside one.
    pub fn is_free_form_entry(&self, path: &Path) -> bool {
        self.free_form.iter().any(|map| map.0.len() + 1 == path.0.len() && map.covers(path))
    }

    /// Whether `value` is the documented default; `None` if there is no such default.
    pub fn is_default(&self, path: &Path, value: Node) -> Option<bool> {
        let (_, default) = self.defaults.iter().find(|(pattern, _)| pattern.matches(path))?;
        Some(default.node().text().eq_ignore_ascii_case(value.text()))
    }

    /// The other place where the same setting stands, if there is one.
    pub fn twin_of(&self, path: &Path) -> Option<&Path> {
        self.twins.iter().find_map(|pair| {
            pair.iter().position(|twin| twin.matches(path)).map(|at| &pair[1 - at])
        })
    }

    pub fn default_values(&self) -> impl Iterator<Item = &str> {
        self.defaults.iter().map(|(_, value)| value.node().text())
    }

    /// The array that lists this kind of child with its `properties` flattened, if there is one.
    pub fn flattened_list(&self, collection: &str) -> Option<&Path> {
        let mut lists = self.flattened_children.iter();
        lists.find(|(name, _)| name.eq_ignore_ascii_case(collection)).map(|(_, path)| path)
    }

    /// Whether `path` is such an array, or one of its members.
    pub fn is_flattened_child(&self, path: &Path) -> bool {
        let is_it = |list: &Path| list.covers(path) && path.0.len() <= list.0.len() + 1;
        self.flattened_children.values().any(is_it)
    }
}
