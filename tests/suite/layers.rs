//! Imports point up the lists of modules in `lib.rs` and `analysis/mod.rs`, and never down. So there
//! is no circle of them.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(inside) => inside.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_none() => vec![path.with_extension("rs")],
        Err(_) => vec![path],
    }
}

/// `list` is the file that declares the modules, and `prefix` how an import of one starts.
fn assert_layered(list: &str, prefix: &str) {
    let list = Path::new(env!("CARGO_MANIFEST_DIR")).join(list);
    let root = list.parent().unwrap();
    let list = fs::read_to_string(&list).unwrap();
    let modules: Vec<_> =
        list.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let mut imports = 0;
    for (at, module) in modules.iter().enumerate() {
        // Tests may use anything.
        for file in sources(root.join(module)).iter().filter(|it| !it.ends_with("tests.rs")) {
            let text = fs::read_to_string(file).unwrap();
            let code = text.split("\nmod tests {").next().unwrap();
            let depth = file.strip_prefix(root).unwrap().iter().count();
            let up = "super::".repeat(depth - usize::from(file.ends_with("mod.rs")));
            for rest in code.split(prefix).skip(1).chain(code.split(&up).skip(1)) {
                let names = match rest.strip_prefix('{') {
                    Some(several) => several.split('}').next(),
                    None => rest.split([':', ';', ')']).next(),
                };
                for name in names.unwrap().split(", ") {
                    let target = modules.iter().position(|module| *module == name);
                    assert!(target.is_some_and(|it| it <= at), "{}: {name}", file.display());
                    imports += 1;
                }
            }
        }
    }
    assert!(imports > modules.len());
}

#[test]
fn no_module_imports_a_later_one() {
    assert_layered("src/lib.rs", "crate::");
}

#[test]
fn no_module_of_the_analysis_imports_a_later_one() {
    assert_layered("src/analysis/mod.rs", "crate::analysis::");
}
