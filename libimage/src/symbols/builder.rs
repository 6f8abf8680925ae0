//! Turns symbols as they come (unsorted, aliased, overlapping) into ranges with one name each.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::table::{Encoder, SymbolTable};
use super::unnamed::{Stripping, Unnamed};
use crate::Segments;

/// How public a symbol is. Among aliases, the earliest kind gives the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Exported,
    Weak,
    Local,
    /// An ifunc: the name belongs to what this code chooses, not to this code.
    Resolver,
}

impl Binding {
    /// Orders aliases so that the one people know comes first: `malloc` before `__libc_malloc`.
    pub(crate) fn preference(self, name: &[u8]) -> impl Ord {
        // The C library's public names are often the weak ones.
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        (self.max(Self::Weak), underscores, self, name.len(), name)
    }
}

/// Who owns the bytes that two functions claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overlap {
    Innermost,
    LastAdded,
}

struct Function {
    start: u64,
    end: u64,
    /// An offset into the names, which grows with each added function.
    name: u32,
    name_length: u16,
    binding: Binding,
}

#[derive(Default)]
pub(crate) struct Builder {
    functions: Vec<Function>,
    names: Vec<u8>,
    bounds: Option<(Stripping, Vec<Range<u64>>)>,
}

impl Builder {
    /// A function without a size or a name claims nothing.
    pub(crate) fn add(&mut self, start: u64, size: u64, name: &[u8], binding: Binding) {
        let (Some(end), Ok(at)) = (start.checked_add(size), u32::try_from(self.names.len())) else {
            return;
        };
        if size > 0 && !name.is_empty() {
            // A table's names end in NUL, and none is saved at this length.
            let length = memchr::memchr(0, name).unwrap_or(name.len()).min(u16::MAX.into());
            self.functions.push(Function {
                start,
                end,
                name: at,
                name_length: length as u16,
                binding,
            });
            self.names.extend_from_slice(&name[..length]);
            self.names.push(0);
        }
    }

    /// Adds what an ELF file says of its functions apart from their symbols.
    pub(super) fn set_bounds(&mut self, stripping: Stripping, functions: Vec<Range<u64>>) {
        self.bounds = Some((stripping, functions));
    }

    /// The memory that the names take so far.
    pub(crate) fn name_bytes(&self) -> u64 {
        self.names.len() as u64
    }

    pub(crate) fn finish(self, segments: &Segments, overlap: Overlap) -> SymbolTable {
        let Self { mut functions, names, bounds } = self;
        let name =
            |function: &Function| &names[function.name as usize..][..function.name_length.into()];
        // A plain key sorts much faster, and few functions share a start.
        functions.sort_unstable_by_key(|function| function.start);
        for sharing in functions.chunk_by_mut(|a, b| a.start == b.start) {
            sharing.sort_unstable_by_key(|it| (Reverse(it.end), it.binding.preference(name(it))));
        }
        if overlap == Overlap::Innermost {
            functions.dedup_by_key(|function| (function.start, function.end));
        }

        // Sweep upwards. The top of `open` owns the bytes until it ends or another one starts.
        let mut encoder = Encoder::default();
        let mut open: BinaryHeap<(usize, usize)> = BinaryHeap::new();
        let mut position = 0;
        for index in 0..=functions.len() {
            let next = functions.get(index);
            let limit = next.map_or(u64::MAX, |function| function.start);
            while let Some(&(_, top)) = open.peek().filter(|_| position < limit) {
                let owner = &functions[top];
                let end = owner.end.min(limit);
                if position < end {
                    encoder.push(position..end, owner.start..owner.end, name(owner));
                    position = end;
                }
                if owner.end <= position {
                    open.pop();
                }
            }
            position = limit;
            open.extend(next.map(|function| match overlap {
                Overlap::Innermost => (index, index),
                Overlap::LastAdded => (function.name as usize, index),
            }));
        }
        if let Some((stripping, bounds)) = bounds {
            let named = functions.iter().map(|function| function.start..function.end);
            encoder.push_unnamed(&Unnamed::new(stripping, bounds, named));
        }
        encoder.finish(segments)
    }
}

impl SymbolTable {
    /// A table for code that has no ELF file, from each function's start, size and name.
    pub fn from_functions<Name: AsRef<[u8]>>(
        functions: impl IntoIterator<Item = (u64, u64, Name)>,
    ) -> Self {
        let mut builder = Builder::default();
        for (start, size, name) in functions {
            builder.add(start, size, name.as_ref(), Binding::Exported);
        }
        builder.finish(&Segments::default(), Overlap::Innermost)
    }
}
