//! Finds a resource's block in the configuration. A plan names only each module's source.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use foldhash::HashMap;
use hcl_edit::Span;
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;

use super::sensitive::Variables;
use crate::import::decoded;

/// A module's name in an address, and its key, which may have dots and brackets in it.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"module\.([^.\[]+)(?:\[(?:"(?:[^"\\]|\\.)*"|[0-9]+)\])?"#).expect("it is valid")
});

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Module {
    module_calls: BTreeMap<String, Call>,
    pub variables: Variables,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    source: String,
    module: Module,
}

/// Where a module's files are.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Folder {
    /// From the root module's.
    Local(PathBuf),
    /// Wherever `terraform init` has put the module with this dotted name.
    Fetched(String),
}

/// Equal for all instances of one block, whichever module call they come through.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Block {
    folder: Folder,
    labels: [String; 2],
}

/// The file and line of each resource in a folder, by its two labels.
type Index = HashMap<[String; 2], (String, usize)>;

#[derive(Default)]
pub struct Sources {
    root_module: Module,
    roots: Vec<PathBuf>,
    indexes: HashMap<(usize, Folder), Index>,
}

impl Sources {
    pub(super) fn new(root_module: Module, roots: &[PathBuf]) -> Self {
        Self { root_module, roots: roots.to_vec(), indexes: HashMap::default() }
    }

    pub(super) fn block(&self, module_address: &str, kind: &str, name: &str) -> Block {
        let (mut module, mut names) = (Some(&self.root_module), Vec::new());
        let mut folder = Some(PathBuf::new());
        for name in CALL.captures_iter(module_address).map(|call| call.extract::<1>().1[0]) {
            let call = module.and_then(|module| module.module_calls.get(name));
            folder = folder.zip(call).and_then(|(outer, call)| call.folder(&outer));
            module = call.map(|call| &call.module);
            names.push(name);
        }
        let folder = folder.map_or_else(|| Folder::Fetched(names.join(".")), Folder::Local);
        Block { folder, labels: [kind, name].map(str::to_owned) }
    }

    /// The file and line of a block, in the first root that has it.
    pub(super) fn find(&mut self, block: &Block) -> Option<(String, usize)> {
        self.roots.iter().enumerate().find_map(|(at, root)| {
            let index = self.indexes.entry((at, block.folder.clone())).or_insert_with(|| {
                let folder = match &block.folder {
                    Folder::Local(folder) => Some(folder.clone()),
                    Folder::Fetched(name) => fetched(root, name),
                };
                folder.map(|folder| index(&tidy(&root.join(folder)))).unwrap_or_default()
            });
            index.get(&block.labels).cloned()
        })
    }

    /// When a file of the first root, or of one of its local modules, was last saved.
    pub fn edited(&self) -> Option<Timestamp> {
        let (mut modules, mut latest) =
            (vec![(self.roots.first()?.clone(), &self.root_module)], None);
        while let Some((folder, module)) = modules.pop() {
            let saved =
                files_in(&folder, &[".tf", ".tofu", ".tfvars", ".hcl", ".tf.json", ".tfvars.json"]);
            latest =
                latest.max(saved.iter().filter_map(|it| it.metadata().ok()?.modified().ok()).max());
            let calls = module.module_calls.values();
            modules.extend(calls.filter_map(|call| Some((call.folder(&folder)?, &call.module))));
        }
        latest?.try_into().ok()
    }
}

impl Call {
    fn folder(&self, outer: &Path) -> Option<PathBuf> {
        let is_local = self.source.starts_with("./") || self.source.starts_with("../");
        is_local.then(|| tidy(&outer.join(&self.source)))
    }
}

/// Without its `.` and inner `..`, which Terraform also resolves by the text alone.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
        tidy
    })
}

fn fetched(root: &Path, name: &str) -> Option<PathBuf> {
    let data = std::env::var_os("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
    let list = fs::read(root.join(data).join("modules/modules.json")).ok()?;
    let list: serde_json::Value = serde_json::from_slice(&list).ok()?;
    let module = list["Modules"].as_array()?.iter().find(|module| module["Key"] == name)?;
    module["Dir"].as_str().map(PathBuf::from)
}

fn files_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let names = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let names = names.filter_map(|file| file.file_name().into_string().ok());
    let wanted =
        names.filter(|name| !name.starts_with('.') && endings.iter().any(|it| name.ends_with(it)));
    wanted.map(|name| folder.join(name)).collect()
}

/// A file that cannot be read or parsed has no blocks.
fn index(folder: &Path) -> Index {
    let mut files = files_in(folder, &[".tf", ".tofu"]);
    // A later file replaces an earlier one's entry. An override only amends a block.
    files.sort_by_key(|file| (!file.to_string_lossy().contains("override."), file.clone()));
    let blocks_of = |file: &PathBuf| {
        let mut text = String::new();
        decoded(File::open(file).ok()?).read_to_string(&mut text).ok()?;
        let (body, name) = (hcl_edit::parser::parse_body(&text).ok()?, file.display().to_string());
        let ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let placed = body.get_blocks("resource").filter_map(|block| {
            let ([kind, label], start) = (block.labels.first_chunk()?, block.span()?.start);
            let line = 1 + ends.partition_point(|end| *end < start);
            Some(([kind, label].map(|it| it.as_str().to_owned()), (name.clone(), line)))
        });
        Some(placed.collect::<Vec<_>>())
    };
    files.iter().filter_map(blocks_of).flatten().collect()
}
