//! Compiles in every file of `config/types` and `config/clients`, so that adding one takes no Rust.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for folder in ["types", "clients"] {
        println!("cargo::rerun-if-changed=config/{folder}");
        let mut names = Vec::new();
        for file in fs::read_dir(Path::new("config").join(folder))? {
            names.push(file?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name.ends_with(".toml"));
        names.sort();
        let entry = |name: &String| {
            let path = format!("/config/{folder}/{name}");
            format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n")
        };
        let entries: String = names.iter().map(entry).collect();
        fs::write(out.join(format!("{folder}.rs")), format!("&[\n{entries}]"))?;
    }
    Ok(())
}
