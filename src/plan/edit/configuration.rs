//! Finds the block that an edit is for, and says whether armtap may make it there.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Edit, Obstacle, Way, inputs};
use crate::json::{Doc, Path};
use crate::plan::arguments::Arguments;
use crate::plan::is_set;
use crate::plan::sources::{File, Folder, Sources, block_of};

/// What a plan was made from.
#[derive(Default)]
pub struct Configuration {
    sources: Sources,
    /// The address and the planned JSON of each resource that may share its block with one that changes.
    instances: Vec<(String, String)>,
    /// For an entry of a map, those of the instances that have it.
    setters: HashMap<Path, Vec<String>>,
    /// The plan cannot show what an edit does to every resource.
    pub is_partial: bool,
}

/// A resource's block, as it was when the plan was read.
#[derive(Clone)]
pub struct Target {
    pub(super) file: Arc<File>,
    /// With no links in it, as two modules may share a file through one.
    pub(super) real_path: PathBuf,
    pub(super) span: Range<usize>,
    /// Its type and its name.
    pub name: String,
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (self.span.start, &self.real_path) == (other.span.start, &other.real_path)
    }
}

impl Configuration {
    pub(in crate::plan) fn new(
        sources: Sources,
        instances: Vec<(String, String)>,
        is_partial: bool,
    ) -> Self {
        Self { sources, instances, setters: HashMap::default(), is_partial }
    }

    pub fn target(&mut self, address: &str) -> Result<Target, Obstacle> {
        let (module, name) = block_of(address);
        if let Folder::Fetched(_) = self.sources.folder(&module) {
            return Err(Obstacle::Fetched);
        }
        let (span, file) = self.sources.span_of(&module, &name).ok_or(Obstacle::NoSource)?;
        let real_path = file.path.canonicalize().map_err(|_| Obstacle::NoSource)?;
        Ok(Target { file, real_path, span, name })
    }

    /// The block in which this edit may be tried. `arguments` are the plan's, if they are known.
    pub fn check(
        &mut self,
        address: &str,
        edit: &mut Edit,
        arguments: Option<&Arguments>,
    ) -> Result<Target, Obstacle> {
        let target = self.target(address)?;
        edit.fit_to(target.text());
        let edit = &*edit;
        let path = &edit.ignored;
        if let Err(obstacle) = target.edited([edit]) {
            let mut input =
                |references| inputs::describe(&mut self.sources, address, references, arguments);
            let followed = match &obstacle {
                Obstacle::Expression(references) => input(references).map(Obstacle::Input),
                Obstacle::Dynamic(references) => input(references).map(Obstacle::DynamicInput),
                _ => None,
            };
            return Err(followed.unwrap_or(obstacle));
        }
        if target.real_path.metadata().is_ok_and(|it| it.permissions().readonly()) {
            return Err(Obstacle::ReadOnly);
        }
        if self.is_partial && address != target.name {
            return Err(Obstacle::PartialPlan);
        }
        if edit.way == Way::Ignore {
            if (1..path.0.len()).any(|steps| is_set(address, &path.head(steps))) {
                return Err(Obstacle::Member);
            }
            if edit.is_of_entry()
                && let Some(other) = self.instance_that_sets(&target, &edit.attribute.path)
            {
                return Err(Obstacle::SetByInstance(other));
            }
        }
        Ok(target)
    }

    /// An expression for a map may give the entry to another instance.
    fn instance_that_sets(&mut self, target: &Target, entry: &Path) -> Option<String> {
        // Thousands of instances may ask the same.
        let setters = self.setters.entry(entry.clone()).or_insert_with(|| {
            let key = serde_json::Value::from(entry.last_key()).to_string();
            let has_entry = |json: &str| {
                json.contains(&key)
                    && Doc::parse(json.as_bytes()).is_ok_and(|it| entry.find(it.node()).is_some())
            };
            let setters = self.instances.iter().filter(|(_, json)| has_entry(json));
            setters.map(|(address, _)| address.clone()).collect()
        });
        let alike: Vec<_> =
            setters.iter().filter(|it| it.contains(&target.name)).cloned().collect();
        alike.into_iter().find(|address| self.target(address).is_ok_and(|it| it == *target))
    }

    /// The variable or the local that the instances of a block are made from.
    pub fn input_of_instances(&mut self, address: &str) -> Option<String> {
        inputs::of_instances(&mut self.sources, address)
    }
}

impl Target {
    /// The block's text, after these edits.
    fn edited<'a>(&self, edits: impl IntoIterator<Item = &'a Edit>) -> Result<String, Obstacle> {
        edits
            .into_iter()
            .try_fold(self.text().to_owned(), |text, edit| edit.apply(&text, self.line_end()))
    }

    pub(super) fn line_end(&self) -> &'static str {
        if self.file.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    pub(super) fn text(&self) -> &str {
        &self.file.text[self.span.clone()]
    }

    /// The least stretch of the file that these edits replace.
    pub fn replacement(&self, edits: &[&Edit]) -> Option<Replacement> {
        let old = self.text();
        let new = self.edited(edits.iter().copied()).ok()?;
        let shared =
            |a: &mut dyn Iterator<Item = char>, b: &mut dyn Iterator<Item = char>| -> usize {
                a.zip(b).take_while(|(a, b)| a == b).map(|(it, _)| it.len_utf8()).sum()
            };
        let start = shared(&mut old.chars(), &mut new.chars());
        let end = shared(&mut old[start..].chars().rev(), &mut new[start..].chars().rev());
        let removed = &old[start..old.len() - end];
        let added = &new[start..new.len() - end];
        Some(Replacement {
            start: self.file.position(self.span.start + start),
            end: self.file.position(self.span.end - end),
            // What spans other settings would repeat them, and one may be a secret.
            text: (added.is_empty() || !removed.contains('=')).then(|| added.to_owned()),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Replacement {
    /// Each is a line and a column, counted from 1 and in UTF-16 units.
    pub start: (usize, usize),
    pub end: (usize, usize),
    /// `None` if it must not be shown.
    pub text: Option<String>,
}
