//! The heaps of generated code, and the blob at an address in them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::compiled::{self, Compiled, Scope};
use super::tables::Tables;
use crate::memory::Fields;
use crate::{Process, Refusal};

/// Past this, all blobs are forgotten and read again.
const MEMORY_LIMIT: usize = 8 << 20;
const MOST_HEAPS: u32 = 8;
/// Enough for a blob of 64 MiB, and for the short steps of blocks that were merged.
const MOST_SEGMENT_STEPS: usize = 16_384;
const FREE_SEGMENT: u8 = 0xff;
/// With less, or with less than a quarter left, the sweeper of JDK 19 and older runs all the time.
const ROOMY_CACHE: u64 = 32 << 20;

struct Heap {
    reserved: Range<u64>,
    /// The address of the end of what is in use.
    top: u64,
    /// A byte for each segment: how many to go back on the way to the first of its block.
    segment_map: u64,
    segment_shift: u32,
}

struct Offsets {
    block_size: u64,
    block_is_used: u64,
    header_size: u64,
    name: u64,
    size: u64,
    frame_words: u64,
    code: CodeField,
    compiled: compiled::Offsets,
}

/// Where a blob says that its code begins, and how. JDK 11 to 21 give an address.
enum CodeField {
    Address(u64),
    Offset(u64),
}

/// What tells a blob from the next one in its place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    name: u64,
    size: u32,
    /// Only a compiled method's means anything.
    compile_id: u32,
}

pub(super) struct Blob {
    pub(super) range: Range<u64>,
    pub(super) name: Arc<str>,
    /// With the return address; 0 if it has no fixed size.
    pub(super) frame_bytes: u64,
    pub(super) compiled: Option<Compiled>,
    pub(super) first_seen: u64,
    /// Whether it had run when it was read. An address that was sampled in freed code may lead to a
    /// blob that is half made, with its own header and the tables of the one before.
    is_finished: bool,
    identity: Identity,
    checked_in: u64,
}

impl Blob {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.compiled.as_ref().map_or(0, Compiled::memory)
    }
}

pub(super) struct CodeCache {
    offsets: Offsets,
    heaps: Vec<Heap>,
    version: u32,
    /// By their starts.
    blobs: BTreeMap<u64, Blob>,
    pub(super) memory: usize,
    reading: u64,
}

impl Heap {
    fn all(process: &dyn Process, tables: &Tables) -> Result<Vec<Self>, Refusal> {
        if let Ok(only) = tables.variable("CodeCache::_heap") {
            return Ok(vec![Self::read(process, tables, process.u64(only, 0)?)?]);
        }
        let list = process.u64(tables.variable("CodeCache::_heaps")?, 0)?;
        let count = tables.offset("GrowableArrayBase::_len GenericGrowableArray::_len")?;
        let items = process.u64(list, tables.offset("GrowableArray<int>::_data")?)?;
        (0..process.u32(list, count)?.min(MOST_HEAPS))
            .map(|index| Self::read(process, tables, process.u64(items, 8 * u64::from(index))?))
            .collect()
    }

    fn read(process: &dyn Process, tables: &Tables, heap: u64) -> Result<Self, Refusal> {
        let field =
            |space, field| Ok(heap.wrapping_add(tables.offset(space)? + tables.offset(field)?));
        let value = |space, name| process.u64(field(space, name)?, 0);
        Ok(Self {
            reserved: value("CodeHeap::_memory", "VirtualSpace::_low_boundary")?
                ..value("CodeHeap::_memory", "VirtualSpace::_high_boundary")?,
            top: field("CodeHeap::_memory", "VirtualSpace::_high")?,
            segment_map: value("CodeHeap::_segmap", "VirtualSpace::_low")?,
            segment_shift: process
                .u32(heap, tables.offset("CodeHeap::_log2_segment_size")?)?
                .min(16),
        })
    }

    fn block_at(&self, process: &dyn Process, address: u64) -> Result<u64, Refusal> {
        let mut segment = (address - self.reserved.start) >> self.segment_shift;
        for _ in 0..MOST_SEGMENT_STEPS {
            match process.u8(self.segment_map, segment)? {
                0 => return Ok(self.reserved.start + (segment << self.segment_shift)),
                FREE_SEGMENT => break,
                back => segment = segment.checked_sub(back.into()).ok_or(Refusal::Torn)?,
            }
        }
        Err(Refusal::MayBeFreed)
    }
}

impl Offsets {
    /// The header of the blob at `start`, if its block is in use.
    fn header(&self, process: &dyn Process, start: u64) -> Result<Vec<u8>, Refusal> {
        let block = start.wrapping_sub(self.block_size);
        let mut bytes = process.bytes_up_to(block, self.block_size + self.header_size)?;
        match Fields(&bytes).u8(self.block_is_used)? {
            0 => Err(Refusal::MayBeFreed),
            _ => Ok(bytes.split_off(bytes.len().min(self.block_size as usize))),
        }
    }

    fn identity(&self, header: &Fields, is_compiled: bool) -> Result<Identity, Refusal> {
        let compile_id = if is_compiled { header.u32(self.compiled.compile_id)? } else { 0 };
        Ok(Identity { name: header.u64(self.name)?, size: header.u32(self.size)?, compile_id })
    }

    fn is_there(
        &self,
        process: &dyn Process,
        start: u64,
        identity: Identity,
        is_compiled: bool,
    ) -> bool {
        let header = self.header(process, start);
        header.and_then(|header| self.identity(&Fields(&header), is_compiled)) == Ok(identity)
    }
}

impl CodeCache {
    pub(super) fn new(
        process: &dyn Process,
        tables: &Tables,
        version: u32,
    ) -> Result<Self, Refusal> {
        let offsets = Offsets {
            block_size: tables.offset("HeapBlock")?,
            block_is_used: tables.offset("HeapBlock::Header::_used")?,
            header_size: tables.offset("nmethod")?,
            name: tables.offset("CodeBlob::_name")?,
            size: tables.offset("CodeBlob::_size")?,
            frame_words: tables.offset("CodeBlob::_frame_size")?,
            code: match tables.offset("CodeBlob::_code_begin") {
                Ok(field) => CodeField::Address(field),
                Err(_) => CodeField::Offset(tables.offset("CodeBlob::_code_offset")?),
            },
            compiled: compiled::Offsets::new(tables)?,
        };
        let heaps = Heap::all(process, tables)?;
        Ok(Self { offsets, heaps, version, blobs: BTreeMap::new(), memory: 0, reading: 0 })
    }

    /// Has each blob checked again before it is next used.
    pub(super) fn begin_reading(&mut self, reading: u64) {
        self.reading = reading;
        if self.memory > MEMORY_LIMIT {
            (self.blobs, self.memory) = Default::default();
        }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.reserved.contains(&address))
    }

    /// Whether there is so much room that the sweeper takes seconds to free code which has just run.
    /// A small heap beside large ones holds no methods.
    pub(super) fn is_roomy(&self, process: &dyn Process) -> bool {
        let size = |heap: &Heap| heap.reserved.end.saturating_sub(heap.reserved.start);
        let has_room = |heap: &&Heap| {
            let top = process.u64(heap.top, 0).unwrap_or(u64::MAX);
            heap.reserved.end.saturating_sub(top) > size(heap) / 4
        };
        let mut large = self.heaps.iter().filter(|heap| size(heap) >= ROOMY_CACHE / 2).peekable();
        let total = self.heaps.iter().map(size).fold(0, u64::saturating_add);
        total >= ROOMY_CACHE && large.peek().is_some() && large.all(|heap| has_room(&heap))
    }

    /// The one that is now at an `address` which was on a stack at `time`.
    pub(super) fn blob(
        &mut self,
        process: &dyn Process,
        address: u64,
        time: u64,
    ) -> Result<&Blob, Refusal> {
        let nearest = self.blobs.range_mut(..=address).next_back().map(|(_, blob)| blob);
        let mut start = None;
        if let Some(blob) = nearest.filter(|blob| blob.range.contains(&address)) {
            let is_compiled = blob.compiled.is_some();
            if blob.checked_in == self.reading
                || blob.is_finished
                    && self.offsets.is_there(process, blob.range.start, blob.identity, is_compiled)
            {
                (blob.checked_in, start) = (self.reading, Some(blob.range.start));
            }
        }
        let start = start.map_or_else(|| self.load(process, address, time), Ok)?;
        self.blobs.get(&start).ok_or(Refusal::Torn)
    }

    fn load(&mut self, process: &dyn Process, address: u64, time: u64) -> Result<u64, Refusal> {
        let heap = self.heaps.iter().find(|heap| heap.reserved.contains(&address));
        let at = &self.offsets;
        let start = heap.ok_or(Refusal::UnknownFrame)?.block_at(process, address)? + at.block_size;
        let header = at.header(process, start)?;
        let header = Fields(&header);
        let name = process.c_string(header.u64(at.name)?)?;
        let is_compiled = matches!(&*name, "nmethod" | "native nmethod");
        let identity = at.identity(&header, is_compiled)?;
        let range = start..start.saturating_add(identity.size.into());
        let code = match at.code {
            CodeField::Address(field) => header.u64(field)?,
            CodeField::Offset(field) => start.wrapping_add(header.offset(field)?),
        };
        let read = || Compiled::read(process, &at.compiled, &header, (start, code));
        let compiled = is_compiled.then(read).transpose();
        if !range.contains(&address) || !at.is_there(process, start, identity, is_compiled) {
            return Err(Refusal::MayBeFreed);
        }
        let seen = self.blobs.get(&start).filter(|seen| seen.identity == identity);
        let first_seen = seen.map_or_else(|| process.now(), |seen| seen.first_seen);
        let blob = Blob {
            range: range.clone(),
            name: name.into(),
            frame_bytes: 8 * (header.u32(at.frame_words)? as i32).max(0) as u64,
            compiled: compiled?,
            first_seen,
            is_finished: first_seen <= time,
            identity,
            checked_in: self.reading,
        };
        while let Some((&old, gone)) = self.blobs.range(..range.end).next_back()
            && gone.range.end > start
        {
            self.memory -= gone.memory();
            self.blobs.remove(&old);
        }
        self.memory += blob.memory();
        self.blobs.insert(start, blob);
        Ok(start)
    }

    /// The scopes of a point in the compiled method that begins at `start`.
    pub(super) fn scopes(
        &mut self,
        process: &dyn Process,
        start: u64,
        point: u32,
    ) -> Result<Arc<[Scope]>, Refusal> {
        let Some(Blob { compiled: Some(compiled), identity, .. }) = self.blobs.get_mut(&start)
        else {
            return Err(Refusal::Torn);
        };
        let is_there = || self.offsets.is_there(process, start, *identity, true);
        let before = compiled.memory();
        let scopes = compiled.scopes(process, (point, self.version), is_there);
        self.memory += compiled.memory() - before;
        scopes
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    const BLOB: u64 = 0x1010;
    /// Each is a word of its structure, in this order.
    const FIELDS: [&str; 6] = [
        "CodeBlob::_name CodeBlob::_size CodeBlob::_frame_size CodeBlob::_code_offset \
         nmethod::_compile_id nmethod::_method nmethod::_stub_offset nmethod::_orig_pc_offset \
         nmethod::_scopes_pcs_offset nmethod::_dependencies_offset nmethod::_scopes_data_offset \
         nmethod::_metadata_offset nmethod::_verified_entry_point nmethod::_deoptimize_offset \
         nmethod::_deoptimize_mh_offset nmethod",
        "PcDesc::_pc_offset PcDesc::_scope_decode_offset PcDesc",
        "HeapBlock::Header::_length HeapBlock::Header::_used HeapBlock",
        "VirtualSpace::_low_boundary VirtualSpace::_high_boundary VirtualSpace::_low",
        "VirtualSpace::_high",
        "CodeHeap::_memory . . CodeHeap::_segmap . . CodeHeap::_log2_segment_size",
    ];

    struct Jvm {
        memory: RefCell<Vec<u8>>,
        now: Cell<u64>,
    }

    impl Jvm {
        fn write(&self, address: u64, words: &[u64]) {
            let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
            self.memory.borrow_mut()[address as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
    }

    impl Process for Jvm {
        fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
            bytes.copy_from_slice(&self.memory.borrow()[address as usize..][..bytes.len()]);
            Ok(())
        }

        fn now(&self) -> u64 {
            self.now.get()
        }
    }

    #[test]
    fn a_blob_that_was_read_before_it_ran_is_read_again() {
        let jvm = Jvm { memory: vec![0; 0x2000].into(), now: Cell::new(20) };
        // The heap, and in its only segment a method with one point, whose scope is at offset 1.
        jvm.write(0x100, &[0x108, 0x1000, 0x2000, 0, 0, 0, 0x200, 12]);
        jvm.write(0x300, &[u64::from_ne_bytes(*b"nmethod\0")]);
        jvm.write(
            BLOB - 8,
            &[1, 0x300, 0x400, 2, 0x100, 7, 0, 0x180, 0, 0x200, 0x210, 0x280, 0x300],
        );
        jvm.write(BLOB + 0x200, &[0, 1]);
        jvm.write(BLOB + 0x280, &[u64::from_ne_bytes([0, 0, 1, 1, 0, 0, 0, 0])]);
        let offsets = FIELDS.iter().flat_map(|names| names.split(' ').zip((0..).step_by(8)));
        let tables = Tables::of(offsets, [("CodeCache::_heap", 0x100)]);
        let mut cache = CodeCache::new(&jvm, &tables, 8).unwrap();

        // Each reading's sample, and the method that the blob's table holds by then.
        let (stale, own) = (0xdead, 0xbeef);
        for (reading, (sampled, method)) in (1..).zip([(10, stale), (15, stale), (30, own)]) {
            jvm.write(BLOB + 0x300, &[method]);
            cache.begin_reading(reading);
            assert_eq!(cache.blob(&jvm, BLOB + 0x100, sampled).unwrap().first_seen, 20);
            assert_eq!(*cache.scopes(&jvm, BLOB, 1).unwrap(), [(method, 0)]);
            jvm.now.update(|now| now + 10);
        }
    }
}
