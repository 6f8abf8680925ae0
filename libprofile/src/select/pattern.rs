//! Lists of shell globs, in which `*` also matches `/`.

use std::path::Path;

use crate::escape::label;

/// Matches what parts two words.
const WORD_BOUNDARY: &str = "[!A-Za-z0-9_]";

/// Any of several patterns. Each also matches itself, since names may hold brackets and stars.
#[derive(Clone, Debug, Default)]
pub(crate) struct Patterns(Vec<(String, Option<glob::Pattern>)>);

impl Patterns {
    pub(crate) fn add(&mut self, pattern: &str) {
        self.0.push((pattern.into(), compile(pattern)));
    }

    /// Adds one for [`Self::is_within`], which may neither begin nor end in the middle of a word.
    pub(crate) fn add_words(&mut self, pattern: &str) {
        let mut add = |glob: &str, wildcards: &str| {
            let boundary = |edge: Option<char>| match edge {
                Some(edge) if edge.is_ascii_alphanumeric() || wildcards.contains(edge) => {
                    WORD_BOUNDARY
                }
                _ => "",
            };
            let (before, after) =
                (boundary(pattern.chars().next()), boundary(pattern.chars().last()));
            self.0.push((pattern.into(), compile(&format!("*{before}{glob}{after}*"))));
        };
        let literal = glob::Pattern::escape(pattern);
        add(&literal, "_");
        if literal != pattern && compile(pattern).is_some() {
            add(pattern, "_?[]");
        }
    }

    /// Whether one of those from [`Self::add_words`] is found in `text`.
    pub(crate) fn is_within(&self, text: &str) -> bool {
        self.matches(&format!(" {text} "))
    }

    /// Adds a path as typed and, if it exists, as the kernel would have spelt it.
    pub(crate) fn add_path(&mut self, pattern: &str) {
        self.add(pattern);
        let path = Path::new(pattern);
        let spellings = [path.canonicalize(), std::path::absolute(path)];
        self.0.extend(spellings.into_iter().flatten().map(|path| (label(path), None)));
    }

    /// Adds one that matches only itself.
    pub(crate) fn add_literal(&mut self, text: String) {
        self.0.push((text, None));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|(literal, glob)| {
            literal == text || glob.as_ref().is_some_and(|glob| glob.matches(text))
        })
    }

    /// Whether a path, or its last part alone, matches.
    pub(crate) fn matches_path(&self, path: &Path) -> bool {
        !self.is_empty()
            && (self.matches(&label(path))
                || path.file_name().is_some_and(|name| self.matches(&label(name))))
    }

    /// Whether one of the patterns begins `text`.
    pub(crate) fn begins(&self, text: &str) -> bool {
        self.0.iter().any(|(literal, _)| text.starts_with(literal))
    }
}

/// `None` for what is no glob. The crate would take `**` for any number of directories.
fn compile(pattern: &str) -> Option<glob::Pattern> {
    let mut single_stars = pattern.to_owned();
    while single_stars.contains("**") {
        single_stars = single_stars.replace("**", "*");
    }
    glob::Pattern::new(&single_stars).ok()
}
