//! Symbols, paths, commands and cgroups are other people's text, and must stay text.

pub(crate) use libimage::label;
pub(crate) use libop::{is_unprintable, printable};

/// A note, whose only breaks are those before its indented lines.
pub(crate) fn printable_note(note: &str) -> String {
    note.split("\n  ").map(printable).collect::<Vec<_>>().join("\n  ")
}

/// Text for an element or a quoted attribute of XML, SVG or HTML.
pub(crate) fn markup(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    let mut safe = String::with_capacity(text.len());
    for character in printable(text).chars() {
        match entities.iter().find(|(special, _)| *special == character) {
            Some((_, entity)) => safe.push_str(entity),
            None => safe.push(character),
        }
    }
    safe
}
