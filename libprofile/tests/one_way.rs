//! No two folders import each other, directly or through a third.

#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 9] =
    ["escape", "error", "select", "model", "source", "view", "format", "report", "archive"];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that `code` takes from the module that it calls `root`.
fn names_from<'a>(root: &str, code: &'a str) -> Vec<&'a str> {
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => words(list.split(';').next().unwrap()).collect(),
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(root).skip(1).flat_map(names).collect()
}

/// The layer that a name at the crate's root is, or that `lib.rs` re-exports it from.
fn layer_of(name: &str, lib: &str) -> Option<usize> {
    let export = lib.split("pub use ").skip(1).find(|path| words(path).any(|word| word == name));
    let position = |name| LAYERS.iter().position(|layer| *layer == name);
    position(name).or_else(|| position(words(export?).next()?))
}

#[test]
fn each_folder_uses_only_those_before_it() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(sources.join("lib.rs")).unwrap();
    let mut uses_of_others = 0;
    for file in rust_files(&sources).iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&sources).unwrap().with_extension("");
        let modules = Vec::from_iter(words(module.to_str().unwrap()).filter(|name| *name != "mod"));
        let own = layer_of(modules[0], &lib).expect("every folder is listed");
        let text = fs::read_to_string(file).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let code = code.collect::<Vec<_>>().join("\n");
        let roots = ["crate::".into(), "super::".repeat(modules.len())];
        for name in roots.iter().flat_map(|root| names_from(root, &code)) {
            let used = layer_of(name, &lib).unwrap_or(own);
            assert!(used <= own, "{} uses {name}, of {}", file.display(), LAYERS[used]);
            uses_of_others += usize::from(used < own);
        }
    }
    assert!(uses_of_others > 50, "the imports were not understood");
}

#[test]
fn the_library_knows_no_command_line() {
    let manifest = include_str!("../Cargo.toml");
    assert!(!words(manifest).any(|word| ["clap", "console", "indicatif"].contains(&word)));
}
