//! What a table knows of the code that no symbol names: the bounds of its functions, and whether
//! the file was stripped.
//!
//! This is saved in further blocks, which begin at the last offset there is and hold no ranges, so
//! that a reader which does not know them passes over them. Each goes on with the stripping, and
//! then has the gap before each function and its length.

use std::ops::Range;

use crate::cursor::{Cursor, push_varint};

/// The first offset of these blocks.
pub(super) const BLOCK_MARK: u64 = u64::MAX;
const FUNCTIONS_PER_BLOCK: usize = 32 << 10;
/// Far more than any program has, and a bound on what a small table may unpack to.
const MAX_FUNCTIONS: usize = 8 << 20;

/// How much of its symbol table a file has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stripping {
    /// Nothing.
    None,
    /// Its local symbols, if it ever had any.
    Locals,
    /// All of it.
    All,
}

#[derive(Debug)]
pub(super) struct Unnamed {
    pub(super) stripping: Stripping,
    /// File offsets that ascend and do not overlap.
    pub(super) functions: Vec<Range<u64>>,
}

const STRIPPINGS: [Stripping; 3] = [Stripping::None, Stripping::Locals, Stripping::All];

impl Unnamed {
    /// Keeps those of the `functions` that the `named` ranges, which ascend, leave partly open.
    pub(super) fn new(
        stripping: Stripping,
        mut functions: Vec<Range<u64>>,
        named: impl Iterator<Item = Range<u64>>,
    ) -> Self {
        functions.retain(|function| !function.is_empty());
        functions.sort_unstable_by_key(|function| (function.start, function.end));
        functions.dedup_by(|next, kept| next.start < kept.end);
        let (mut named, mut named_until) = (named.peekable(), 0);
        functions.retain(|function| {
            while let Some(range) =
                named.next_if(|range| range.start <= named_until.max(function.start))
            {
                named_until = named_until.max(range.end);
            }
            named_until < function.end
        });
        functions.truncate(MAX_FUNCTIONS);
        Self { stripping, functions }
    }

    pub(super) fn function_at(&self, offset: u64) -> Option<&Range<u64>> {
        let after = self.functions.partition_point(|function| function.start <= offset);
        self.functions.get(after.checked_sub(1)?).filter(|function| function.contains(&offset))
    }

    /// The blocks before they are packed. There is one even without functions.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Vec<u8>> {
        let nothing = self.functions.is_empty().then_some(&[][..]);
        self.functions.chunks(FUNCTIONS_PER_BLOCK).chain(nothing).map(|functions| {
            let (mut bytes, mut position) = (vec![0, self.stripping as u8], 0);
            for function in functions {
                push_varint(&mut bytes, function.start - position);
                push_varint(&mut bytes, function.end - function.start);
                position = function.end;
            }
            bytes
        })
    }

    pub(super) fn parse(blocks: impl Iterator<Item = Option<Vec<u8>>>) -> Option<Self> {
        let (mut stripping, mut functions) = (None, Vec::new());
        for block in blocks.take(MAX_FUNCTIONS / FUNCTIONS_PER_BLOCK) {
            let block = block?;
            let [0, kind, rest @ ..] = &block[..] else { return None };
            stripping = STRIPPINGS.get(usize::from(*kind)).copied();
            let (mut cursor, mut position) = (Cursor(rest), 0_u64);
            while !cursor.0.is_empty() && functions.len() < MAX_FUNCTIONS {
                let start = position.checked_add(cursor.varint()?)?;
                position = start.checked_add(cursor.varint()?)?;
                functions.push(start..position);
            }
        }
        Some(Self { stripping: stripping?, functions })
    }
}
