//! The recorder flows one way: a folder imports only those that come after it.

#![cfg(test)]

use std::fs;
use std::path::Path;

const FOLDERS: [&str; 5] = ["drain", "aggregate", "name", "write", "model"];

/// The source below `path`, without its tests and comments.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source(&entry.unwrap().path())).collect();
    }
    if path.to_string_lossy().ends_with("tests.rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn source_of(folder: &str) -> String {
    source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder))
}

/// The first name of each path from the crate's root, also within braces.
fn imports(source: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for rest in source.split("crate::").skip(1).chain(source.split("super::super::").skip(1)) {
        let mut words = rest.split(';').next().unwrap().split(|c: char| !c.is_alphanumeric());
        if rest.starts_with('{') { names.extend(words) } else { names.extend(words.next()) }
    }
    names
}

#[test]
fn no_folder_imports_an_earlier_one() {
    assert!(imports(&source_of("drain")).contains(&"aggregate"), "imports are found");
    for (position, folder) in FOLDERS.iter().enumerate() {
        let source = source_of(folder);
        for earlier in FOLDERS[..position].iter().chain(&["profiler", "replay"]) {
            assert!(!imports(&source).contains(earlier), "{folder} imports {earlier}");
        }
    }
}

#[test]
fn the_aggregator_has_no_way_to_files_or_to_other_stages() {
    let source = source_of("aggregate");
    for name in imports(&source) {
        assert!(["aggregate", "model"].contains(&name), "it imports {name}");
    }
    for way in ["std::fs", "std::io", "std::thread", " nix::"] {
        assert!(!source.contains(way), "{way}");
    }
    let is_function = |rest: &&str| rest.starts_with(char::is_lowercase);
    assert_eq!(source.split("procfs::").skip(1).find(is_function), None);
}
