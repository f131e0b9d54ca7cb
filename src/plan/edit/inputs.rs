//! Follows an expression to the place where the user sets its value.

use std::path::{Path, PathBuf};

use hcl_edit::Span;
use hcl_edit::expr::Expression;

use crate::plan::arguments::Arguments;
use crate::plan::origins::references_in;
use crate::plan::sources::{File, Sources, block_of};

/// Locals may refer to each other in a circle.
const MOST_STEPS: usize = 32;

/// Such as `var.dns, which is set in prod.tfvars:3`. `references` are those of an expression in the
/// block of `address`.
pub(super) fn describe(
    sources: &mut Sources,
    address: &str,
    references: &[String],
    arguments: Option<&Arguments>,
) -> Option<String> {
    let (mut module, mut block) = block_of(address);
    let mut references = references.to_vec();
    let mut first = None;
    let mut place = None;
    for _ in 0..MOST_STEPS {
        let Some((kind, name)) = references.iter().find_map(|it| input(it)) else { break };
        if kind != "each" {
            first.get_or_insert_with(|| format!("{kind}.{name}"));
        }
        let given = match (kind, module.last()) {
            ("each", _) => argument(sources, &module, &block, "for_each"),
            ("local", _) => {
                sources.local(&module, name).map(|(it, place)| (it.clone(), place.clone()))
            }
            (_, None) => {
                let default = argument(sources, &[], &format!("variable.{name}"), "default");
                place = arguments
                    .and_then(|it| of_root(name, it).or(default.map(|(_, it)| format!("in {it}"))));
                break;
            }
            (_, Some(call)) => {
                let default = argument(sources, &module, &format!("variable.{name}"), "default");
                block = format!("module.{call}");
                module.pop();
                argument(sources, &module, &block, name).or(default)
            }
        };
        let Some((expression, its_place)) = given else { break };
        place = Some(format!("in {its_place}"));
        // Anything but a plain reference makes the value here.
        let is_passed_on = expression.is_traversal() || kind == "each";
        references = if is_passed_on { references_in(&expression) } else { Vec::new() };
    }
    match (first, place) {
        (Some(name), Some(place)) => Some(format!("{name}, which is set {place}")),
        (None, Some(place)) => Some(format!("the for_each {place}")),
        (name, None) => name,
    }
}

pub(super) fn of_instances(sources: &mut Sources, address: &str) -> Option<String> {
    let (module, block) = block_of(address);
    let (expression, _) = argument(sources, &module, &block, "for_each")?;
    let references = references_in(&expression);
    references.iter().find_map(|it| input(it)).map(|(kind, name)| format!("{kind}.{name}"))
}

fn input(reference: &str) -> Option<(&str, &str)> {
    let mut words = reference.split('.');
    words.next().filter(|kind| ["var", "local", "each"].contains(kind)).zip(words.next())
}

/// With its file and line.
fn argument(
    sources: &mut Sources,
    module: &[String],
    block: &str,
    name: &str,
) -> Option<(Expression, String)> {
    let (_, file) = sources.span_of(module, block)?;
    let attribute = sources.source_of(module, block)?.body.get_attribute(name)?;
    Some((attribute.value.clone(), file.place(attribute.span()?.start)))
}

/// Where a variable of the root module gets its value. Terraform takes the last that it reads.
fn of_root(name: &str, arguments: &Arguments) -> Option<String> {
    let folder = arguments.folder();
    let variable = format!("TF_VAR_{name}");
    let mut place = std::env::var_os(&variable).map(|_| format!("in {variable}"));
    let files = std::fs::read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten();
    let mut automatic: Vec<_> = files.map(|it| it.file_name()).collect();
    automatic.retain(|it| it.to_string_lossy().trim_end_matches(".json").ends_with(".auto.tfvars"));
    automatic.sort();
    for file in
        ["terraform.tfvars".into(), "terraform.tfvars.json".into()].into_iter().chain(automatic)
    {
        place = in_file(name, folder.join(file)).or(place);
    }
    for (option, value) in arguments.variables() {
        if option == "var-file" {
            place = in_file(name, folder.join(value)).or(place);
        } else if value.to_string_lossy().split('=').next() == Some(name) {
            place = Some("by -var".to_owned());
        }
    }
    place
}

fn in_file(name: &str, path: PathBuf) -> Option<String> {
    let file = File::read(path)?;
    if let Ok(values) = serde_json::from_str::<serde_json::Value>(&file.text) {
        return values.get(name).map(|_| format!("in {}", file.path.display()));
    }
    Some(format!("in {}", file.place(file.parse()?.get_attribute(name)?.span()?.start)))
}
