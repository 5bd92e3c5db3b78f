//! Lists the SDK's files, for `podferry policy new` to embed.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..").canonicalize()?;
    let mut vendored = String::new();
    for folder in ["sdk", "wit"].map(|name| root.join(name)) {
        println!("cargo::rerun-if-changed={}", folder.display());
        for file in files(&folder)? {
            vendored += &format!("({:?}, include_str!({file:?})),", file.strip_prefix(&root)?);
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("vendored.rs"), format!("&[{vendored}]"))?)
}

fn files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path)?);
        } else if path.extension().is_some_and(|ending| ["rs", "toml", "wit"].iter().any(|known| ending == *known)) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
