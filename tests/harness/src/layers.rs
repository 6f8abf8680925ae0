//! Checking that a crate's folders import each other in one direction only.

use std::fs;
use std::path::{Path, PathBuf};

/// The files of Rust below `path`, apart from tests, each with its code.
pub fn source_files(path: &Path) -> Vec<(PathBuf, String)> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().flat_map(|entry| source_files(&entry.path())).collect();
    }
    let name = path.to_string_lossy();
    if !name.ends_with(".rs") || name.ends_with("tests.rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).expect("source can be read");
    let (code, _) = text.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&text, ""));
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    vec![(path.into(), Vec::from_iter(lines).join("\n"))]
}

/// Asserts that each of `layers`, the top modules in `sources`, uses only those before it.
#[track_caller]
pub fn assert_layers(sources: &Path, layers: &[&str]) {
    let lib = fs::read_to_string(sources.join("lib.rs")).expect("a library");
    let position = |name: &str| layers.iter().position(|layer| *layer == name);
    // A name at the crate's root is a layer, or `lib.rs` re-exports it from one.
    let layer_of = |name: &str| {
        let exports = |path: &&str| words(statement(path)).any(|word| word == name);
        let export = lib.split("pub use ").skip(1).find(exports);
        position(name).or_else(|| position(words(export?).next()?))
    };
    let mut uses_of_others = 0;
    for (file, code) in source_files(sources).iter().filter(|(file, _)| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(sources).expect("it is below").with_extension("");
        let module = module.to_string_lossy();
        let modules = Vec::from_iter(words(&module).filter(|name| *name != "mod"));
        let own = position(modules[0]).expect("every folder is listed");
        let roots = ["crate::".into(), "super::".repeat(modules.len())];
        for name in roots.iter().flat_map(|root| names_from(root, code)) {
            let used = layer_of(name).unwrap_or(own);
            assert!(used <= own, "{} uses {name}, of {}", file.display(), layers[used]);
            uses_of_others += usize::from(used < own);
        }
    }
    assert!(uses_of_others > layers.len(), "the imports were not understood");
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn statement(code: &str) -> &str {
    code.split_once(';').map_or(code, |(first, _)| first)
}

/// The names that `code` takes from the module that it calls `root`.
fn names_from<'a>(root: &str, code: &'a str) -> Vec<&'a str> {
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => words(statement(list)).collect(),
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(root).skip(1).flat_map(names).collect()
}
