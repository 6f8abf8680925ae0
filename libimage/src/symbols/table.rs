//! The saved form of a symbol table. It is also the form in memory: a block of symbols is
//! decompressed when a lookup first lands in it, so a report pays only for what it shows.
//!
//! All numbers are LEB128. After the version come the segments and the number of symbols, and then
//! blocks to the end: first offset, unpacked size, packed size, and a zstd frame. A block holds its
//! number of ranges; for each the gap before it, its length, and how far its function extends
//! before and after it; and then their names, each ended by NUL. The blocks of
//! [`unnamed`](super::unnamed) code come last.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use super::parts;
use super::unnamed::{BLOCK_MARK, Stripping, Unnamed};
use crate::cursor::{Cursor, push_varint};
use crate::text::text;
use crate::{Error, FileOffset, LinkAddress, Segments};

const VERSION: u64 = 1;
/// Large enough to compress well, small enough to unpack in some tens of microseconds.
const BLOCK_TARGET: usize = 16 << 10;
const BLOCK_LIMIT: u64 = 1 << 20;
const MAX_NAME: usize = 16 << 10;

thread_local! {
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// A function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Its first byte.
    pub start: FileOffset,
    /// Its length in bytes.
    pub size: u64,
    /// Its name, still mangled, with `\xNN` for bytes that are not UTF-8.
    pub name: &'a str,
}

/// The functions of one image, by file offset.
#[derive(Debug)]
pub struct SymbolTable {
    bytes: Vec<u8>,
    segments: Segments,
    length: usize,
    blocks: Vec<Block>,
    unnamed_blocks: Vec<Block>,
    unnamed: OnceLock<Option<Unnamed>>,
    marked_modules: OnceLock<HashSet<String>>,
}

#[derive(Debug)]
struct Block {
    first: u64,
    unpacked_size: usize,
    packed: Range<usize>,
    unpacked: OnceLock<Option<Unpacked>>,
}

#[derive(Debug)]
struct Unpacked {
    entries: Vec<Entry>,
    names: String,
}

#[derive(Debug)]
struct Entry {
    range: Range<u64>,
    function: Range<u64>,
    name: Range<usize>,
}

impl SymbolTable {
    /// The bytes to save.
    pub fn encode(&self) -> Vec<u8> {
        self.bytes.clone()
    }

    /// Reads what [`encode`](Self::encode) gave, or a run of [parts](Self::encode_as_part).
    pub fn decode(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let bytes = bytes.into();
        let table = if parts::are_parts(&bytes) { parts::join(&bytes) } else { Self::index(bytes) };
        table.ok_or(Error::Damaged("saved symbol table"))
    }

    pub(super) fn index(bytes: Vec<u8>) -> Option<Self> {
        let mut cursor = Cursor(&bytes);
        cursor.varint().filter(|&version| version == VERSION)?;
        let (segments, length) = (Segments::decode(&mut cursor)?, cursor.varint()? as usize);
        let mut blocks = Vec::new();
        while !cursor.0.is_empty() {
            let first = cursor.varint()?;
            let unpacked_size = cursor.varint().filter(|&size| size <= BLOCK_LIMIT)? as usize;
            let packed_size = cursor.varint()?;
            let start = bytes.len() - cursor.0.len();
            let packed = start..start + cursor.take(packed_size)?.len();
            blocks.push(Block { first, unpacked_size, packed, unpacked: OnceLock::new() });
        }
        let (unnamed_blocks, blocks) =
            blocks.into_iter().partition(|block| block.first == BLOCK_MARK);
        let (unnamed, marked_modules) = Default::default();
        Some(Self { bytes, segments, length, blocks, unnamed_blocks, unnamed, marked_modules })
    }

    /// The number of named ranges.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether nothing has a name.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The segments of the file that the table came from.
    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// The address to show for `offset`: the link-time one, else the offset itself.
    pub fn link_address(&self, offset: FileOffset) -> LinkAddress {
        self.segments.link_address(offset).unwrap_or(LinkAddress(offset.0))
    }

    /// The function that holds `offset`.
    pub fn lookup(&self, offset: FileOffset) -> Option<Symbol<'_>> {
        let after = self.blocks.partition_point(|block| block.first <= offset.0);
        let block = self.unpacked(&self.blocks[after.checked_sub(1)?])?;
        let after = block.entries.partition_point(|entry| entry.range.start <= offset.0);
        let entry = &block.entries[after.checked_sub(1)?];
        entry.range.contains(&offset.0).then(|| block.symbol(entry))
    }

    /// The bounds that the unwind table gives a function which [`lookup`](Self::lookup) cannot name.
    pub fn unnamed_function(&self, offset: FileOffset) -> Option<Range<FileOffset>> {
        let function = self.unnamed()?.function_at(offset.0)?;
        Some(FileOffset(function.start)..FileOffset(function.end))
    }

    /// How far its file was stripped. `None` for code without an ELF file, and for a table that was
    /// saved before tables knew of [unnamed functions](Self::unnamed_function).
    pub fn stripping(&self) -> Option<Stripping> {
        Some(self.unnamed()?.stripping)
    }

    fn unnamed(&self) -> Option<&Unnamed> {
        let blocks = self.unnamed_blocks.iter().map(|block| self.decompress(block));
        self.unnamed.get_or_init(|| Unnamed::parse(blocks)).as_ref()
    }

    /// Every function, by offset. One that others interrupt comes once for each of its parts.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.ranges().map(|(_, symbol)| symbol)
    }

    /// Intel's Fortran compilers give each module a function `module._`.
    pub(crate) fn marked_modules(&self) -> &HashSet<String> {
        let module = |symbol: Symbol| symbol.name.strip_suffix("._").map(String::from);
        self.marked_modules.get_or_init(|| self.iter().filter_map(module).collect())
    }

    /// The named ranges, each with its function.
    pub(super) fn ranges(&self) -> impl Iterator<Item = (Range<u64>, Symbol<'_>)> {
        let blocks = self.blocks.iter().filter_map(|block| self.unpacked(block));
        blocks.flat_map(|block| {
            block.entries.iter().map(|entry| (entry.range.clone(), block.symbol(entry)))
        })
    }

    fn unpacked<'a>(&self, block: &'a Block) -> Option<&'a Unpacked> {
        let unpack = || Unpacked::parse(block.first, &self.decompress(block)?);
        block.unpacked.get_or_init(unpack).as_ref()
    }

    fn decompress(&self, block: &Block) -> Option<Vec<u8>> {
        let packed = &self.bytes[block.packed.clone()];
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(packed, block.unpacked_size)).ok()
    }
}

impl Unpacked {
    fn parse(mut position: u64, bytes: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes);
        let count = cursor.varint()?;
        let mut entries = Vec::with_capacity(bytes.len().min(count as usize));
        for _ in 0..count {
            let start = position.checked_add(cursor.varint()?)?;
            position = start.checked_add(cursor.varint()?)?;
            let function =
                start.checked_sub(cursor.varint()?)?..position.checked_add(cursor.varint()?)?;
            entries.push(Entry { range: start..position, function, name: 0..0 });
        }
        let names = text(cursor.0).into_owned();
        let (mut start, mut ends) = (0, memchr::memchr_iter(0, names.as_bytes()));
        for entry in &mut entries {
            entry.name = start..ends.next()?;
            start = entry.name.end + 1;
        }
        Some(Self { entries, names })
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let Range { start, end } = entry.function;
        Symbol {
            start: FileOffset(start),
            size: end - start,
            name: &self.names[entry.name.clone()],
        }
    }
}

/// Writes a table from ranges that ascend and do not overlap.
#[derive(Default)]
pub(crate) struct Encoder {
    compressor: zstd::bulk::Compressor<'static>,
    blocks: Vec<u8>,
    total: u64,
    count: u64,
    first: u64,
    position: u64,
    numbers: Vec<u8>,
    names: Vec<u8>,
}

impl Encoder {
    pub(crate) fn push(&mut self, range: Range<u64>, function: Range<u64>, name: &[u8]) {
        if self.count == 0 {
            (self.first, self.position) = (range.start, range.start);
        }
        let (before, after) = (range.start - function.start, function.end - range.end);
        for number in [range.start - self.position, range.end - range.start, before, after] {
            push_varint(&mut self.numbers, number);
        }
        self.names.extend_from_slice(&name[..name.len().min(MAX_NAME)]);
        self.names.push(0);
        self.position = range.end;
        self.count += 1;
        if self.numbers.len() + self.names.len() >= BLOCK_TARGET {
            self.close_block();
        }
    }

    /// It follows the last range.
    pub(super) fn push_unnamed(&mut self, unnamed: &Unnamed) {
        self.close_block();
        unnamed.blocks().for_each(|block| self.pack(BLOCK_MARK, &block));
    }

    fn close_block(&mut self) {
        if self.count == 0 {
            return;
        }
        let mut block = Vec::new();
        push_varint(&mut block, self.count);
        block.append(&mut self.numbers);
        block.append(&mut self.names);
        self.pack(self.first, &block);
        self.total += std::mem::take(&mut self.count);
    }

    fn pack(&mut self, first: u64, block: &[u8]) {
        // The fastest level packs names nearly as well as the default, and the level is valid.
        let _ = self.compressor.set_compression_level(1);
        let packed = self.compressor.compress(block).expect("zstd sizes its own output");
        for number in [first, block.len() as u64, packed.len() as u64] {
            push_varint(&mut self.blocks, number);
        }
        self.blocks.extend(packed);
    }

    pub(crate) fn finish(mut self, segments: &Segments) -> SymbolTable {
        self.close_block();
        let mut bytes = Vec::new();
        push_varint(&mut bytes, VERSION);
        segments.encode(&mut bytes);
        push_varint(&mut bytes, self.total);
        bytes.append(&mut self.blocks);
        SymbolTable::index(bytes).expect("the encoder writes what the decoder reads")
    }
}
