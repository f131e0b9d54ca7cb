//! Compiles in every file of `config/types` and `config/clients`, so that adding one takes no Rust.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    // The fuzz target has this script too, from a folder below.
    let root = fs::canonicalize(file!())?.with_file_name("config");
    for folder in ["types", "clients"] {
        println!("cargo::rerun-if-changed={}", root.join(folder).display());
        let mut names = Vec::new();
        for file in fs::read_dir(root.join(folder))? {
            names.push(file?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name.ends_with(".toml"));
        names.sort();
        let entry = |name: &String| {
            format!("({name:?}, include_str!({:?})),\n", root.join(folder).join(name))
        };
        let entries: String = names.iter().map(entry).collect();
        fs::write(out.join(format!("{folder}.rs")), format!("&[\n{entries}]"))?;
    }
    Ok(())
}
