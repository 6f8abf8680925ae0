//! Readable names for the symbols of C++, Rust, D, OCaml and Fortran. What does not follow one of
//! their schemes to its last byte is left as it is.

mod cxx;
mod d;
mod fortran;
mod ocaml;
mod reader;

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use crate::SymbolTable;

/// Back references let a short symbol expand without end.
const MAX_LENGTH: usize = 16 << 10;

/// The source-level name of a symbol, or the symbol itself if it is not mangled.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let (name, suffix) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    match demangle_with(name, true) {
        Some(readable) => Cow::Owned(readable + suffix),
        None => Cow::Borrowed(symbol),
    }
}

impl SymbolTable {
    /// As [`demangle`], for one of its own symbols. Intel's Fortran names could be C's, and are
    /// known by the symbol that marks their module.
    pub fn demangle<'a>(&self, symbol: &'a str) -> Cow<'a, str> {
        let readable = fortran::intel(symbol, |module| self.marked_modules().contains(module));
        readable.map_or_else(|| demangle(symbol), Cow::Owned)
    }
}

/// The name as people type it: without parameters or a return type.
pub(crate) fn qualified_name(symbol: &str) -> Option<String> {
    demangle_with(symbol, false)
}

fn demangle_with(symbol: &str, is_whole: bool) -> Option<String> {
    match symbol.get(..2)? {
        "_Z" | "_R" => match rust_or_classic_cxx(symbol, is_whole) {
            Some(name) if !has_lost_a_pack(&name) && !may_be_garbled(&name) => Some(name),
            flawed => cxx::demangle(symbol, is_whole).or(flawed),
        },
        "_D" => d::demangle(symbol),
        "_Q" => fortran::flang(symbol),
        "__" => fortran::gnu(symbol),
        _ => ocaml::demangle(symbol),
    }
}

/// `cpp_demangle` writes `f<int, >(&&)` where a parameter pack is empty.
fn has_lost_a_pack(name: &str) -> bool {
    [", >", ", ,", "<, ", "(&&)", ", &&"].iter().any(|remains| name.contains(remains))
}

/// `cpp_demangle` misreads literal operators. It also moves a function's parameters into those of a
/// lambda in its name, if one of these points to a function or an array.
fn may_be_garbled(name: &str) -> bool {
    let has_declarator = |rest: &str| ["(*", "(&", "::*"].iter().any(|sign| rest.contains(sign));
    name.contains("operator \"\"")
        || name.split_once("{lambda(").is_some_and(|(_, rest)| has_declarator(rest))
}

fn rust_or_classic_cxx(symbol: &str, is_whole: bool) -> Option<String> {
    let options = DemangleOptions::new();
    let options = if is_whole { options } else { options.no_params().no_return_type() };
    let mut text = Bounded(String::new());
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) => write!(text, "{name:#}").ok()?,
        Err(_) => {
            cpp_demangle::Symbol::new(symbol)
                .ok()?
                .structured_demangle(&mut text, &options)
                .ok()?;
        }
    }
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Shortens the C++ standard library's templates in a demangled name, by leaving out inline
/// namespaces and the arguments that are nearly always defaults.
pub fn shorten_templates(name: &str) -> String {
    const DEFAULTS: [&str; 6] =
        ["allocator", "char_traits", "less", "equal_to", "hash", "default_delete"];
    let mut name = name.replace("std::__cxx11::", "std::").replace("std::__1::", "std::");
    for default in DEFAULTS {
        let opening = format!(", std::{default}<");
        let mut from = 0;
        while let Some(start) = name[from..].find(&opening).map(|found| from + found) {
            let inside = start + opening.len();
            let Some(end) = closing_bracket(&name[inside..]).map(|at| inside + at + 1) else {
                break;
            };
            let rest = name[end..].trim_start();
            if rest.starts_with(['>', ',']) {
                name.replace_range(start..name.len() - rest.len(), "");
            }
            from = start + 1;
        }
    }
    name.replace("std::basic_string<char>", "std::string").replace("std::", "")
}

fn closing_bracket(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'<') - i32::from(byte == b'>');
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_languages_are_demangled_and_c_is_left_alone() {
        assert_eq!(demangle("_ZN2ns4workEi"), "ns::work(int)");
        assert_eq!(demangle("_Znwm@plt"), "operator new(unsigned long)@plt");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_RNvCs1234_5alpha4beta"), "alpha::beta");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn default_template_arguments_are_dropped() {
        let symbol = "_Z1fSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE";
        assert_eq!(shorten_templates(&demangle(symbol)), "f(vector<string>)");
    }
}
