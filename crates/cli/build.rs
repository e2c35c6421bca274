//! Lists the recipes that `nnue-cli recipe` embeds, and sets the size of the main thread's stack.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Adds each recipe below `directory`, with its name: its relative path without the extension.
fn collect_recipes(directory: &Path, prefix: &str, recipes: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = format!("{prefix}{}", path.file_stem().unwrap_or_default().display());
        if path.is_dir() {
            collect_recipes(&path, &format!("{name}/"), recipes)?;
        } else if path.extension().is_some_and(|extension| extension == "toml") {
            recipes.push((name, path));
        }
    }
    Ok(())
}

/// Windows gives the main thread 1 or 2 MiB, where Linux and macOS give it 8.
fn set_stack_size() {
    const STACK_BYTES: usize = 8 << 20;
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        let is_msvc = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "msvc");
        let flag = if is_msvc { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{STACK_BYTES}");
    }
}

fn main() -> io::Result<()> {
    set_stack_size();
    let directory = nnue_recipes::DIRECTORY;
    println!("cargo::rerun-if-changed={directory}");
    let mut recipes = Vec::new();
    collect_recipes(Path::new(directory), "", &mut recipes)?;
    recipes.sort();
    let mut code = String::from("&[\n");
    for (name, path) in recipes {
        code += &format!("    ({name:?}, include_str!({path:?})),\n");
    }
    let output_directory = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::Error::other("OUT_DIR is not set"))?);
    fs::write(output_directory.join("recipes.rs"), code + "]\n")
}
