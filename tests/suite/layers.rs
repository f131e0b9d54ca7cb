//! In the analysis, imports point up the list in its `mod.rs`, and never down.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(inside) => inside.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn no_module_of_the_analysis_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/analysis");
    let list = fs::read_to_string(root.join("mod.rs")).unwrap();
    let modules: Vec<_> =
        list.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let mut imports = 0;
    for (at, module) in modules.iter().enumerate() {
        for file in sources(root.join(module)) {
            let (text, depth) = (
                fs::read_to_string(&file).unwrap(),
                file.strip_prefix(&root).unwrap().iter().count(),
            );
            let up = "super::".repeat(depth - usize::from(file.ends_with("mod.rs")));
            // A unit test's own `super` is its file.
            let text = text.replace("    use super::", "");
            for start in ["crate::analysis::", &up] {
                for (found, _) in text.match_indices(start) {
                    let name = text[found + start.len()..].split([':', ';']).next().unwrap();
                    let target = modules.iter().position(|module| *module == name);
                    assert!(
                        target.is_some_and(|target| target <= at),
                        "{}: {name}",
                        file.display()
                    );
                    imports += 1;
                }
            }
        }
    }
    assert!(imports > modules.len());
}
