//! What a resource's type says of the secrets in its document.
//!
//! A resource also turns up in lists, in its parent, in an operation's result and with its
//! `properties` flattened. So a secret field is known by the end of its path, anywhere in a document
//! of the same provider.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::names::{Meaning, meaning};
use crate::arm::Profile;
use crate::json::Step;
use crate::words::{ends_with, is_any};

/// The ends of the paths of one provider's secret fields.
#[derive(Default)]
pub(super) struct SecretPaths {
    ends: Vec<Vec<Step>>,
    /// A bit for each length that the last key of one has, which rules out most fields at once.
    lengths: u64,
}

fn bit_for(key: &str) -> u64 {
    1 << (key.len() % 64)
}

static BY_PROVIDER: LazyLock<HashMap<String, SecretPaths>> = LazyLock::new(|| {
    let mut providers: HashMap<String, SecretPaths> = HashMap::default();
    for (resource_type, path) in Profile::secrets() {
        let mut segments = resource_type.split('/');
        let provider = segments.next().unwrap_or_default().to_ascii_lowercase();
        providers.entry(provider).or_default().add(segments.next_back(), path.0);
    }
    providers
});

impl SecretPaths {
    /// `*` stands for every provider.
    pub fn of(provider: &str) -> Option<&'static Self> {
        BY_PROVIDER.get(&provider.to_ascii_lowercase())
    }

    fn add(&mut self, collection: Option<&str>, mut steps: Vec<Step>) {
        while steps.pop_if(|step| *step == Step::Any).is_some() {}
        let mut ends = Vec::new();
        match &steps[..] {
            // One key alone, such as `value`, would be found everywhere.
            [_, key] => ends.extend(collection.map(|it| vec![Step::key(it), key.clone()])),
            [first, ..] if first.as_key() == Some("properties") => _ = steps.remove(0),
            _ => {}
        }
        ends.push(steps);
        ends.retain(|end| !self.ends.contains(end));
        let last_keys = ends.iter().filter_map(|end| end.last()?.as_key());
        self.lengths = last_keys.fold(self.lengths, |lengths, key| lengths | bit_for(key));
        self.ends.extend(ends);
    }

    /// `trail` is the keys that lead to a field, its own included.
    pub fn has(&self, trail: &[&str]) -> bool {
        let is_last = |end: &&Vec<Step>| {
            let keys = end.last().and_then(Step::as_key).zip(trail.last());
            keys.is_some_and(|(wanted, key)| wanted.eq_ignore_ascii_case(key))
        };
        trail.last().is_some_and(|key| self.lengths & bit_for(key) != 0)
            && self.ends.iter().filter(is_last).any(|end| fits(end, trail))
    }
}

fn fits(end: &[Step], trail: &[&str]) -> bool {
    let Some((step, before)) = end.split_last() else { return true };
    // A list's members add no key to the trail.
    let may_be_absent = step.as_key().is_none_or(|key| key == "properties" && !before.is_empty());
    trail.split_last().is_some_and(|(key, trail)| {
        step.as_key().is_none_or(|wanted| wanted.eq_ignore_ascii_case(key)) && fits(before, trail)
    }) || may_be_absent && fits(before, trail)
}

/// What a resource is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Other,
    /// It is a key, a secret, a certificate or a variable.
    Holder,
    /// Its `properties` are an application's settings, under names that the user chose.
    Settings,
}

impl Purpose {
    /// `path` is a URL's, an id, or a type.
    pub fn of(path: &str) -> Self {
        let mut segments = path.rsplit('/').filter(|segment| !segment.is_empty());
        let last = segments.next().unwrap_or("");
        let before = segments.next().unwrap_or("");
        // In an id, types and names take turns.
        let is_named = path.starts_with('/') && segments.count() % 2 == 0;
        if is_any(before, &["config"]) && is_settings(last) {
            Self::Settings
        } else if meaning(if is_named { before } else { last }) != Meaning::Plain {
            Self::Holder
        } else {
            Self::Other
        }
    }
}

pub(super) fn is_settings(name: &str) -> bool {
    ends_with(name, "appsettings") || is_any(name, &["connectionstrings", "metadata"])
}

/// The provider that a URL's path, an id or a type names.
pub(super) fn provider(path: &str) -> Option<&str> {
    let mut segments = path.rsplit('/');
    let mut after = segments.next()?;
    for segment in segments {
        if segment.eq_ignore_ascii_case("providers") {
            break;
        }
        after = segment;
    }
    Some(after)
}
