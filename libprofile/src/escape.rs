//! Symbols, paths, commands and cgroups are other people's text, and must stay text.

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use libimage::label;
pub(crate) use libop::is_unprintable;

/// As [`libop::printable`]. Reports pass gigabytes of plain names, which this checks many bytes
/// at a time.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_plain { text.into() } else { libop::printable(text) }
}

/// The same without a copy, if there is nothing to escape.
pub(crate) fn printable_shared(text: Arc<str>) -> Arc<str> {
    match printable(&text) {
        Cow::Owned(escaped) => escaped.into(),
        Cow::Borrowed(_) => text,
    }
}

/// A note, whose only breaks are those before its indented lines.
pub(crate) fn printable_note(note: &str) -> String {
    note.split("\n  ").map(printable).collect::<Vec<_>>().join("\n  ")
}

/// Text for an element or a quoted attribute of XML, SVG or HTML.
pub(crate) fn markup(text: &str) -> String {
    let (text, mut safe) = (printable(text), String::with_capacity(text.len()));
    let mut copied = 0;
    for (at, byte) in text.bytes().enumerate() {
        let entity = match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' => "&quot;",
            b'\'' => "&#39;",
            _ => continue,
        };
        safe.extend([&text[copied..at], entity]);
        copied = at + 1;
    }
    safe + &text[copied..]
}
