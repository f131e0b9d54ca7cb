//! Finds a block in the configuration, both as the plan declares it and in its file. A plan names
//! only each module's source.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sensitive::Variables;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// An instance's key in an address. It may have dots and brackets in it.
static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\[(?:"(?:[^"\\]|\\.)*"|[0-9]+)\]"#).expect("it is valid"));

pub(super) fn without_keys(address: &str) -> String {
    KEY.replace_all(address, "").into_owned()
}

/// The names of the calls in a module's address.
pub(super) fn calls_in(module_address: &str) -> Vec<String> {
    without_keys(module_address).split('.').skip(1).step_by(2).map(str::to_owned).collect()
}

/// The calls that lead to a resource's module, and the name of its block there.
pub(super) fn block_of(address: &str) -> (Vec<String>, String) {
    let address = without_keys(address);
    let words: Vec<_> = address.split('.').collect();
    let (module, name) = words.split_at(words.len().saturating_sub(2));
    (calls_in(&module.join(".")), name.join("."))
}

/// A file of the configuration. Terraform takes only UTF-8.
pub(super) struct File {
    pub path: PathBuf,
    /// Without any byte-order mark.
    pub text: String,
    has_mark: bool,
    line_ends: Vec<usize>,
}

impl File {
    pub fn read(path: PathBuf) -> Option<Self> {
        let whole = fs::read_to_string(&path).ok()?;
        let text = whole.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&whole).to_owned();
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        Some(Self { path, has_mark: text.len() < whole.len(), text, line_ends })
    }

    pub fn parse(&self) -> Option<Body> {
        hcl_edit::parser::parse_body(&self.text).ok()
    }

    /// What the file has on disk, if its text is this.
    pub fn with_mark(&self, text: &str) -> String {
        [if self.has_mark { BYTE_ORDER_MARK } else { "" }, text].concat()
    }

    /// The line and the column of a byte, from 1. Editors count columns in UTF-16.
    pub fn position(&self, at: usize) -> (usize, usize) {
        let line = self.line_ends.partition_point(|end| *end < at);
        let start = line.checked_sub(1).map_or(0, |above| self.line_ends[above] + 1);
        (line + 1, self.text[start..at].encode_utf16().count() + 1)
    }

    /// Such as `main.tf:2`.
    pub fn place(&self, at: usize) -> String {
        format!("{}:{}", self.path.display(), self.position(at).0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Module {
    module_calls: BTreeMap<String, Call>,
    resources: Vec<Value>,
    outputs: BTreeMap<String, Value>,
    pub variables: Variables,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    source: String,
    module: Module,
    expressions: Value,
    for_each_expression: Value,
    depends_on: Value,
}

/// Where a module's files are. The same for all calls of one local module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Folder {
    /// From the root module's.
    Local(PathBuf),
    /// Wherever `terraform init` has put the module with this dotted name.
    Fetched(String),
}

/// What the files of one folder have.
#[derive(Default)]
struct Index {
    /// By the name that references use, such as `data.kind.name`.
    blocks: HashMap<String, (Block, Arc<File>)>,
    /// Each with its file and line.
    locals: HashMap<String, (Expression, String)>,
}

/// A module is given by the names of the calls that lead to it.
#[derive(Default)]
pub(super) struct Sources {
    root_module: Module,
    roots: Vec<PathBuf>,
    /// One for each root.
    indexes: HashMap<Folder, Vec<Index>>,
}

impl Sources {
    pub fn new(root_module: Module, roots: &[PathBuf]) -> Self {
        Self { root_module, roots: roots.to_vec(), indexes: HashMap::default() }
    }

    pub fn folder(&self, calls: &[String]) -> Folder {
        let mut module = Some(&self.root_module);
        let mut folder = Some(PathBuf::new());
        for name in calls {
            let call = module.and_then(|module| module.module_calls.get(name));
            folder = folder.zip(call).and_then(|(outer, call)| call.folder(&outer));
            module = call.map(|call| &call.module);
        }
        folder.map_or_else(|| Folder::Fetched(calls.join(".")), Folder::Local)
    }

    /// What the plan's `configuration` says of a resource, a module's call or an output.
    pub fn declaration(&self, calls: &[String], name: &str) -> Option<Value> {
        let mut module = &self.root_module;
        for call in calls {
            module = &module.module_calls.get(call)?.module;
        }
        match name.split_once('.')? {
            ("output", name) => module.outputs.get(name).cloned(),
            ("module", name) => module.module_calls.get(name).map(|call| {
                json!({
                    "expressions": call.expressions,
                    "for_each_expression": call.for_each_expression,
                    "depends_on": call.depends_on,
                })
            }),
            _ => module.resources.iter().find(|it| it["address"] == name).cloned(),
        }
    }

    /// The file and line of a block, in the first root that has it.
    pub fn place(&mut self, calls: &[String], name: &str) -> Option<(String, usize)> {
        let (span, file) = self.span_of(calls, name)?;
        Some((file.path.display().to_string(), file.position(span.start).0))
    }

    pub fn span_of(&mut self, calls: &[String], name: &str) -> Option<(Range<usize>, Arc<File>)> {
        let (block, file) = self.indexes(calls).iter().find_map(|it| it.blocks.get(name))?;
        Some((block.span()?, Arc::clone(file)))
    }

    pub fn source_of(&mut self, calls: &[String], name: &str) -> Option<&Block> {
        self.indexes(calls).iter().find_map(|it| Some(&it.blocks.get(name)?.0))
    }

    pub fn local(&mut self, calls: &[String], name: &str) -> Option<&(Expression, String)> {
        self.indexes(calls).iter().find_map(|it| it.locals.get(name))
    }

    fn indexes(&mut self, calls: &[String]) -> &[Index] {
        let folder = self.folder(calls);
        self.indexes.entry(folder).or_insert_with_key(|folder| {
            let in_root = |root: &PathBuf| {
                let folder = match folder {
                    Folder::Local(folder) => folder.clone(),
                    Folder::Fetched(name) => fetched(root, name)?,
                };
                Some(Index::of(&tidy(&root.join(folder))))
            };
            self.roots.iter().filter_map(in_root).collect()
        })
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

impl Index {
    fn of(folder: &Path) -> Self {
        let names = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> = names.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.retain(|it| !it.starts_with('.') && (it.ends_with(".tf") || it.ends_with(".tofu")));
        // A later file replaces an earlier one's entry. An override only amends a block.
        names.sort_by_key(|name| (!name.contains("override."), name.clone()));
        let mut index = Self::default();
        for name in names {
            index.add(folder.join(name));
        }
        index
    }

    /// A file that cannot be read or parsed has no blocks.
    fn add(&mut self, path: PathBuf) -> Option<()> {
        let file = Arc::new(File::read(path)?);
        for block in file.parse()?.into_blocks() {
            if block.has_ident("locals") {
                for local in block.body.into_attributes() {
                    let place = file.place(local.span()?.start);
                    self.locals.insert(local.key.as_str().to_owned(), (local.value, place));
                }
                continue;
            }
            let kind = Some(block.ident.as_str()).filter(|kind| *kind != "resource");
            let labels = block.labels.iter().map(|label| label.as_str());
            let name = kind.into_iter().chain(labels).collect::<Vec<_>>().join(".");
            self.blocks.insert(name, (block, Arc::clone(&file)));
        }
        Some(())
    }
}
