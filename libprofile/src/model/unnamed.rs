//! The names of functions that have no symbol, such as `[libz.so.1+0x4a20]`.
//!
//! Views match functions by name, but an address means something only within one build. So where
//! the functions of two builds would read the same, their builds are named too.

use std::sync::Arc;

use libimage::LinkAddress;
use libstore::ImageKey;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Image, Profile};
use crate::escape::printable;

pub(super) fn function_name(image: &Image, start: LinkAddress) -> String {
    let name = image.name();
    let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    format!("[{}+{:#x}]", bare.unwrap_or(name), start.0)
}

/// What stands in a stack for all the unnamed code of an image.
pub(super) fn remainder_name(image: &Image) -> String {
    match image.name() {
        name if name.starts_with('[') => name.into(),
        name => format!("[{name}]"),
    }
}

pub(super) fn is_function_name(name: &str) -> bool {
    name.starts_with('[') && name.ends_with(']') && name.contains("+0x")
}

fn name_with_build(image: &Image, start: LinkAddress) -> Arc<str> {
    let (name, build) = (function_name(image, start), image.stored.key.to_string());
    let build = &build[build.len().saturating_sub(8)..];
    format!("{} {build}]", name.trim_end_matches(']')).into()
}

impl Function {
    /// Whether it is one function, and has no symbol.
    pub(crate) fn is_unnamed_function(&self) -> bool {
        self.symbol.is_none() && self.size > 0
    }

    /// Whether it stands for all the other code of its image.
    pub(crate) fn is_remainder(&self) -> bool {
        self.symbol.is_none() && self.size == 0
    }
}

impl Profile {
    fn unnamed_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_unnamed_function())
    }

    pub(super) fn tell_unnamed_builds_apart(&mut self) {
        let mut counts: FxHashMap<Arc<str>, usize> = FxHashMap::default();
        for function in self.unnamed_functions() {
            *counts.entry(function.name.clone()).or_default() += 1;
        }
        for function in self.functions.iter_mut().filter(|function| function.is_unnamed_function())
        {
            if counts[&function.name] > 1 {
                function.name =
                    name_with_build(&self.images[function.image.index()], function.address);
            }
        }
    }

    /// Gives each unnamed function the name that it has in `new`, and no other function's.
    pub(super) fn name_unnamed_like(&mut self, new: &Self) {
        let key = |function: &Function| (&new[function.image].stored.key, function.offset);
        let names: FxHashMap<(&ImageKey, _), _> =
            new.unnamed_functions().map(|function| (key(function), &function.name)).collect();
        let taken: FxHashSet<_> = names.values().copied().collect();
        for function in self.functions.iter_mut().filter(|function| function.is_unnamed_function())
        {
            let image = &self.images[function.image.index()];
            if let Some(&name) = names.get(&(&image.stored.key, function.offset)) {
                function.name.clone_from(name);
            } else if taken.contains(&function.name) {
                function.name = name_with_build(image, function.address);
            }
        }
    }

    /// What a comparison with `new` must say if a binary with unnamed functions was built anew.
    pub(crate) fn note_on_unmatched(&self, new: &Self) -> Option<String> {
        let is_gone = |old: &&Image| new.images.iter().all(|new| new.stored.key != old.stored.key);
        let mut images: Vec<_> = self.unnamed_functions().map(|function| function.image).collect();
        images.sort_unstable();
        images.dedup();
        let gone = images.into_iter().map(|image| &self[image]).find(is_gone)?;
        new.unnamed_functions().next()?;
        Some(format!(
            "unnamed functions match only within one build, and that of {} is only in the old \
             profile; --unnamed=images compares their sums",
            printable(gone.name())
        ))
    }
}
