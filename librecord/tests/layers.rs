//! The recorder flows one way: a stage imports only those that come after it.

#![cfg(test)]

use std::path::Path;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

#[test]
fn no_stage_imports_an_earlier_one() {
    let below = ["log", "pool", "job", "model", "threads"];
    let stages = ["write", "name", "cpu_time", "aggregate", "drain"];
    harness::assert_layers(
        SOURCES.as_ref(),
        &[&below[..], &stages, &["profiler", "import", "replay"]].concat(),
    );
}

#[test]
fn the_aggregator_has_no_way_to_files_or_to_other_stages() {
    let files = harness::source_files(&Path::new(SOURCES).join("aggregate"));
    assert!(!files.is_empty());
    for (file, code) in files {
        let is_own = |path: &str| path.starts_with("aggregate") || path.starts_with("model::");
        assert!(code.split("crate::").skip(1).all(is_own), "{file:?}");
        for way in ["std::fs", "std::io", "std::thread", " nix::"] {
            assert!(!code.contains(way), "{file:?} has {way}");
        }
        let is_function = |rest: &str| rest.starts_with(char::is_lowercase);
        assert!(!code.split("procfs::").skip(1).any(is_function), "{file:?} reads /proc");
    }
}
