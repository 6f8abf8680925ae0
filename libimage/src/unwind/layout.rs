//! What a table says besides its rules, and the bytes in which it travels from the parser.
//!
//! All numbers are LEB128, and all addresses link-time ones. After the layout come the number of
//! sections, then each one's dialect, address, entries and size, and then each one's index and bytes.

use std::ops::Range;

use super::Architecture;
use super::entries::{Dialect, Section};
use crate::Segments;
use crate::cursor::{Cursor, push_varint};

/// Both lists are searched from end to end.
const MOST_MARKS: usize = 128;
const MOST_SWITCHES: usize = 512;
const MOST_SECTIONS: u64 = 4;

/// Code that no rule can describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// The PLT, for which only some linkers write rules.
    Stubs,
    /// Where a signal's handler returns to, with the byte before.
    Sigreturn,
    /// Where the first function of a `makecontext` stack returns to, with the byte before.
    ContextStart,
    /// Go code that has left its goroutine's stack, where it has a frame record.
    StackSwitch,
    /// The same without a record that can be trusted.
    FramelessSwitch,
    /// Go code that a signal handler makes the interrupted function seem to call.
    InjectedCall,
    /// Go code, whose frames all have a record.
    Go,
    /// A JIT's code, which is taken to keep frame pointers where it has no rule.
    Generated,
    /// Code whose rules would give a false caller, or hide that there is one.
    DeadEnd,
    /// Where the parent and the child of a `clone` run the same code, each on its own stack.
    CloneReturn,
}

impl Mark {
    const ALL: [Self; 10] = [
        Self::Stubs,
        Self::Sigreturn,
        Self::ContextStart,
        Self::StackSwitch,
        Self::FramelessSwitch,
        Self::InjectedCall,
        Self::Go,
        Self::Generated,
        Self::DeadEnd,
        Self::CloneReturn,
    ];
}

/// A function that runs only on behalf of one call to a switch of stacks.
#[derive(Clone, Debug)]
pub(super) struct SwitchedCall {
    pub(super) callee: Range<u64>,
    /// The last byte of that call.
    pub(super) site: u64,
    /// Whether the function that makes that call is the first of its goroutine.
    pub(super) is_in_entry: bool,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) architecture: Architecture,
    pub(super) segments: Segments,
    /// The lowest loaded address, which indexes count from.
    pub(super) base: u64,
    /// The first that holds an address counts.
    pub(super) marks: Vec<(Range<u64>, Mark)>,
    pub(super) switched_calls: Vec<SwitchedCall>,
}

/// A section among a table's bytes.
pub(super) struct StoredSection {
    pub(super) dialect: Dialect,
    pub(super) address: u64,
    /// For each entry by address, four bytes for that and four for its offset.
    pub(super) index: Range<usize>,
    pub(super) bytes: Range<usize>,
}

impl Layout {
    pub(super) fn new(architecture: Architecture, segments: Segments, base: u64) -> Self {
        Self { architecture, segments, base, marks: Vec::new(), switched_calls: Vec::new() }
    }

    pub(super) fn mark_at(&self, address: u64) -> Option<Mark> {
        self.marks.iter().find(|(range, _)| range.contains(&address)).map(|&(_, mark)| mark)
    }

    pub(super) fn encode(&self, mut sections: Vec<Section>) -> Vec<u8> {
        let marks = &self.marks[..self.marks.len().min(MOST_MARKS)];
        let calls = &self.switched_calls[..self.switched_calls.len().min(MOST_SWITCHES)];
        let indexes = Vec::from_iter(sections.iter().map(|section| self.index(section)));
        let mut numbers = vec![self.architecture.elf_machine(), self.base, marks.len() as u64];
        numbers
            .extend(marks.iter().flat_map(|(range, mark)| [range.start, range.end, *mark as u64]));
        numbers.push(calls.len() as u64);
        for SwitchedCall { callee, site, is_in_entry } in calls {
            numbers.extend([callee.start, callee.end, *site, u64::from(*is_in_entry)]);
        }
        numbers.push(sections.len() as u64);
        for (section, index) in sections.iter().zip(&indexes) {
            let (count, size) = (index.len() as u64 / 8, section.bytes.len() as u64);
            numbers.extend([section.dialect as u64, section.address, count, size]);
        }
        let mut front = Vec::new();
        self.segments.encode(&mut front);
        numbers.into_iter().for_each(|number| push_varint(&mut front, number));

        // The last is mostly the largest, and stays in place so that it is not held twice.
        let mut bytes = sections.last_mut().map(|last| std::mem::take(&mut last.bytes));
        let bytes = bytes.get_or_insert_default();
        for (section, index) in sections.into_iter().zip(indexes) {
            front.extend(index);
            front.extend(section.bytes);
        }
        bytes.reserve_exact(front.len());
        bytes.splice(..0, front);
        std::mem::take(bytes)
    }

    fn index(&self, section: &Section) -> Vec<u8> {
        let mut index = Vec::with_capacity(8 * section.entries.len());
        for entry in &section.entries {
            if let Ok(start) = u32::try_from(entry.addresses.start.wrapping_sub(self.base)) {
                index.extend_from_slice([start, entry.offset].map(u32::to_le_bytes).as_flattened());
            }
        }
        index
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<(Self, Vec<StoredSection>)> {
        let mut cursor = Cursor(bytes);
        let segments = Segments::decode(&mut cursor)?;
        let mut next = || cursor.varint();
        let mut layout = Self::new(Architecture::from_elf_machine(next()?)?, segments, next()?);
        for _ in 0..next().filter(|&count| count <= MOST_MARKS as u64)? {
            layout.marks.push((next()?..next()?, *Mark::ALL.get(next()? as usize)?));
        }
        for _ in 0..next().filter(|&count| count <= MOST_SWITCHES as u64)? {
            let (callee, site, is_in_entry) = (next()?..next()?, next()?, next()? == 1);
            layout.switched_calls.push(SwitchedCall { callee, site, is_in_entry });
        }
        let count = next().filter(|&count| count <= MOST_SECTIONS)?;
        let headers = (0..count).map(|_| Some([next()?, next()?, next()?, next()?]));
        let headers: Vec<_> = headers.collect::<Option<_>>()?;

        let mut take = |size| {
            let start = bytes.len() - cursor.0.len();
            Some(start..start + cursor.take(size)?.len())
        };
        let sections = headers.into_iter().map(|[dialect, address, entries, size]: [u64; 4]| {
            let dialect = *[Dialect::EhFrame, Dialect::DebugFrame].get(dialect as usize)?;
            let index = take(entries.checked_mul(8)?)?;
            Some(StoredSection { dialect, address, index, bytes: take(size)? })
        });
        Some((layout, sections.collect::<Option<_>>()?))
    }
}
