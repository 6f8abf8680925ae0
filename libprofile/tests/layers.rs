//! No two folders import each other, directly or through a third.

#![cfg(test)]

#[test]
fn each_folder_uses_only_those_before_it() {
    let layers = [
        "escape",
        "lists",
        "parallel",
        "error",
        "select",
        "model",
        "source",
        "view",
        "format",
        "report",
        "explore",
        "archive",
        "collector",
    ];
    harness::assert_layers(concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref(), &layers);
}

#[test]
fn the_library_knows_no_command_line() {
    let manifest = include_str!("../Cargo.toml");
    assert!(
        !["clap", "console", "indicatif", "ratatui"].iter().any(|name| manifest.contains(name))
    );
}
