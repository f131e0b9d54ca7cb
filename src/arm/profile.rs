//! What is known about a resource type: the generated facts, and its file in `config/types`.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use super::facts;
use crate::json::{ArrayKeys, Differ, Doc, Node, Path};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/types.rs"));

/// `config/README.md` explains each key.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(rename = "type")]
    resource_type: String,
    #[serde(skip)]
    is_known: bool,
    pub put_limit: Option<u32>,
    pub lists_in_full: bool,
    pub shows_what_it_stores: bool,
    pub acts_elsewhere: bool,
    pub plain_parameters: bool,
    /// The API definitions give every `parameters` of this type fixed fields, and none is a secret.
    #[serde(skip)]
    pub typed_parameters: bool,
    read_only: Vec<Path>,
    write_only: Vec<Path>,
    server_filled: Vec<Path>,
    often_differs: Vec<Path>,
    numbered: Vec<Path>,
    reserved: BTreeMap<String, String>,
    owned: Vec<Owned>,
    security_paths: Vec<Path>,
    security_words: Vec<String>,
    maps: Vec<Path>,
    pub add_ons: Vec<Path>,
    twins: Vec<[Path; 2]>,
    secret: Vec<Path>,
    flattened_children: BTreeMap<String, Path>,
    pub array_keys: ArrayKeys,
    #[serde(deserialize_with = "in_order")]
    defaults: Vec<(Path, Doc)>,
    /// Recipes, which the analysis reads.
    pub advice: Vec<toml::Table>,
}

/// A field that Azure keeps moving while another, in the same block, has one of some values.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Owned {
    path: Path,
    by: String,
    when: Path,
    is: Vec<String>,
}

fn in_order<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<(Path, Doc)>, D::Error> {
    Ok(indexmap::IndexMap::<Path, Doc>::deserialize(input)?.into_iter().collect())
}

struct Profiles {
    any: Profile,
    /// The types that have a file.
    described: Vec<Profile>,
    /// One for each row of the facts, made when its type is first met.
    generated: Vec<OnceLock<Box<Profile>>>,
}

static PROFILES: LazyLock<Profiles> = LazyLock::new(|| {
    let read = |(name, text): &(&str, &str)| {
        toml::from_str(text).unwrap_or_else(|error| panic!("config/types/{name}: {error}"))
    };
    let (mut any, files): (Vec<Profile>, _) =
        FILES.iter().map(read).partition(|file: &Profile| file.resource_type == "*");
    let any = any.pop().unwrap_or_default();
    let complete = |file: Profile| {
        let row = facts::row_of(&file.resource_type.to_ascii_lowercase());
        file.completed(&any, row)
    };
    let described = files.into_iter().map(complete).collect();
    Profiles { any, described, generated: vec![OnceLock::new(); facts::count()] }
});

/// Keys that are the server's own on any type and at any depth, and say nothing of settings.
pub fn is_bookkeeping(key: &str) -> bool {
    let names = ["etag", "provisioningState", "systemData", "resourceGuid"];
    names.iter().any(|name| name.eq_ignore_ascii_case(key))
}

impl Profile {
    /// The profile for documents of exactly this type, which must be in lower case.
    pub fn of(resource_type: &str) -> &'static Self {
        let Profiles { any, described, generated } = &*PROFILES;
        let has_file = |profile: &&Self| profile.resource_type.eq_ignore_ascii_case(resource_type);
        let generate = || {
            let row = facts::row_of(resource_type)?;
            Some(&**generated[row].get_or_init(|| Self::default().completed(any, Some(row)).into()))
        };
        described.iter().find(has_file).or_else(generate).unwrap_or(any)
    }

    /// This, with what holds for any type and what the facts say of this one.
    fn completed(mut self, any: &Self, row: Option<usize>) -> Self {
        self.is_known = true;
        self.read_only.extend_from_slice(&any.read_only);
        self.write_only.extend_from_slice(&any.write_only);
        self.security_paths.extend_from_slice(&any.security_paths);
        self.security_words.extend_from_slice(&any.security_words);
        self.maps.extend_from_slice(&any.maps);
        self.reserved.extend(any.reserved.clone());
        if let Some(facts) = row.map(facts::in_row) {
            let mut steps = facts.secret.iter().flat_map(|path| &path.0);
            self.typed_parameters = !steps.any(|step| step.as_key() == Some("parameters"))
                && facts.maps.iter().all(|map| map.last_key() != Some("parameters"));
            self.read_only.extend(facts.read_only);
            self.write_only.extend(facts.write_only.into_iter().chain(facts.secret));
            self.maps.extend(facts.maps);
        }
        self
    }

    /// The profile for this type or the top-level type that it lies under.
    pub fn of_family(resource_type: &str) -> &'static Self {
        let end = resource_type.match_indices('/').nth(1).map_or(resource_type.len(), |(at, _)| at);
        Self::of(&resource_type[..end])
    }

    /// Every field that the facts or a file call secret, with its type, which is `*` for any.
    pub fn secrets() -> impl Iterator<Item = (&'static str, Path)> {
        let files = PROFILES.described.iter().chain([&PROFILES.any]);
        let own =
            |file: &'static Self| file.secret.iter().map(|it| (&*file.resource_type, it.clone()));
        files.flat_map(own).chain(facts::secrets())
    }

    /// The text of the facts and of every type's file, for the names in them.
    pub fn sources() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(_, text)| *text).chain([facts::TABLE])
    }

    /// Every type that has a file.
    #[cfg(test)]
    pub fn described() -> &'static [Self] {
        &PROFILES.described
    }

    /// Whether the type's own fields are known, and not just what all types have in common.
    pub fn is_known(&self) -> bool {
        self.is_known
    }

    /// A differ that passes over bookkeeping.
    pub fn differ(&self) -> Differ<'_> {
        Differ { keys: &self.array_keys, skip: is_bookkeeping }
    }

    pub fn is_read_only(&self, path: &Path) -> bool {
        self.read_only.iter().any(|pattern| pattern.covers(path))
    }

    /// Whether a read never shows the field as it was sent.
    pub fn is_write_only(&self, path: &Path) -> bool {
        self.write_only.iter().any(|pattern| pattern.covers(path))
    }

    pub fn is_server_filled(&self, path: &Path) -> bool {
        self.server_filled.iter().any(|pattern| pattern.covers(path))
    }

    /// If Azure keeps this tag, label or taint for itself: how such names start, and whose they are.
    pub fn reserved_by(&self, name: &str) -> Option<(&String, &String)> {
        let name = name.to_ascii_lowercase();
        self.reserved.iter().find(|(start, _)| name.starts_with(*start))
    }

    /// What keeps moving the field in Azure, if anything does. `held` gives what is at a path.
    pub fn owner(&self, path: &Path, held: impl Fn(&Path) -> Option<Doc>) -> Option<&str> {
        let is_on = |it: &&Owned| {
            let switch = held(&path.head(it.path.0.len() - 1).join(&it.when));
            switch.is_some_and(|switch| {
                it.is.iter().any(|on| on.eq_ignore_ascii_case(switch.node().text()))
            })
        };
        self.owned.iter().filter(|it| it.path.covers(path)).find(is_on).map(|it| it.by.as_str())
    }

    pub fn is_numbered(&self, path: &Path) -> bool {
        self.numbered.iter().any(|known| known.covers(path))
    }

    pub fn often_differs(&self, path: &Path) -> bool {
        self.often_differs.iter().any(|pattern| pattern.matches(path))
    }

    /// Whether the field restricts access or protects data.
    pub fn bears_on_security(&self, path: &Path) -> bool {
        self.security_paths.iter().any(|pattern| pattern.occurs_in(path))
    }

    /// The same by a client's own name for it, such as `public_network_access_enabled`.
    pub fn is_named_like_a_security_path(&self, name: &str) -> bool {
        let name = name.replace('_', "").to_lowercase();
        let keys = self.security_paths.iter().filter_map(Path::last_key).map(str::to_lowercase);
        keys.into_iter()
            .any(|key| name.contains(key.trim_start_matches("enable").trim_end_matches('s')))
    }

    /// Whether a client's name for a setting has a word that speaks of security.
    pub fn has_security_word(&self, name: &str) -> bool {
        name.split('_').any(|word| self.security_words.iter().any(|it| it == word))
    }

    pub fn is_map(&self, path: &Path) -> bool {
        self.maps.iter().any(|map| map.matches(path))
    }

    /// Whether `path` lies in a map whose keys the user chooses, such as `tags`.
    pub fn is_in_map(&self, path: &Path) -> bool {
        self.maps.iter().any(|map| map.0.len() < path.0.len() && map.covers(path))
    }

    /// Whether `path` is one of the entries of such a map, rather than something inside one.
    pub fn is_map_entry(&self, path: &Path) -> bool {
        self.maps.iter().any(|map| map.0.len() + 1 == path.0.len() && map.covers(path))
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

    /// The documented defaults of every type.
    pub fn default_values() -> impl Iterator<Item = &'static str> {
        let defaults = PROFILES.described.iter().flat_map(|profile| &profile.defaults);
        defaults.map(|(_, value)| value.node().text())
    }

    /// The array that lists this kind of child with its `properties` flattened, if there is one.
    pub fn flattened_list(&self, collection: &str) -> Option<&Path> {
        let mut lists = self.flattened_children.iter();
        lists.find(|(name, _)| name.eq_ignore_ascii_case(collection)).map(|(_, path)| path)
    }

    /// The kind of child that the members of a list among its `properties` are.
    pub fn collection_of<'a>(&'a self, list: &'a str) -> &'a str {
        let flattened = self.flattened_children.iter().find(|it| it.1.last_key() == Some(list));
        flattened.map_or(list, |(collection, _)| collection)
    }

    /// The kind of child that `path` lies in, and how many of its steps lead to that child.
    pub fn flattened_child_at(&self, path: &Path) -> Option<(&str, usize)> {
        let holds = |(_, list): &(_, &Path)| list.covers(path) && path.0.len() > list.0.len() + 1;
        let (collection, list) = self.flattened_children.iter().find(holds)?;
        Some((collection, list.0.len() + 1))
    }

    /// Whether `path` is such an array, or one of its members.
    pub fn is_flattened_child(&self, path: &Path) -> bool {
        let is_it = |list: &Path| list.covers(path) && path.0.len() <= list.0.len() + 1;
        self.flattened_children.values().any(is_it)
    }
}
