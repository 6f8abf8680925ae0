//! Other people's text, made safe and short enough for the page.

use crate::escape::{is_unprintable, printable};
use crate::format::json::escaped;

const MARKUP: [char; 3] = ['<', '>', '&'];

/// JSON that cannot end the element which holds it.
pub(super) fn script_safe(json: &str) -> String {
    escaped(json, |character| is_unprintable(character) || MARKUP.contains(&character))
}

/// The bytes that printable text takes in the page.
pub(super) fn size(text: &str) -> usize {
    // Each character that is escaped has one byte.
    let more = |byte: u8| if byte.is_ascii() { size_of_character(byte.into()) - 1 } else { 0 };
    text.len() + text.bytes().map(more).sum::<usize>()
}

#[inline]
fn size_of_character(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' => 2,
        '<' | '>' | '&' => r"\u003c".len(),
        _ => character.len_utf8(),
    }
}

/// A name without controls, since a browser obeys those of direction as a terminal does.
pub(super) fn name(text: &str, most_bytes: usize) -> String {
    shortened(&printable(text), most_bytes)
}

/// Leaves out the middle of text that would take more than about `most_bytes`.
pub(super) fn shortened(text: &str, most_bytes: usize) -> String {
    if size(text) <= most_bytes {
        return text.into();
    }
    let half = |characters: &mut dyn Iterator<Item = char>| {
        let mut bytes = 0;
        Vec::from_iter(characters.take_while(|&character| {
            bytes += size_of_character(character);
            bytes <= most_bytes / 2
        }))
    };
    let (start, end) = (half(&mut text.chars()), half(&mut text.chars().rev()));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}
