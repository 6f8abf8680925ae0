//! Adding to a shared table.

use std::io;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_128;

use super::calls::{CallEncoder, Numbered};
use super::file::ChunkFile;
use super::{CALLS, MOST_CALLS, MOST_TEXT_BYTES, PROCESSES, SOURCE_FRAMES, path, process};
use crate::call_tree::Call;
use crate::column;
use crate::detailed::{DetailedSample, Process, ProcessId};
use crate::error::{At, Error};
use crate::source_frame::SourceFrame;

/// A table ends at about 5 MB of the writer's memory, or on a large machine after a few slices.
const FULL_CALLS: usize = 200_000;
const SLICES_OF_CALLS: usize = 4;
const FULL_RECORDS: usize = 16_384;
const FULL_TEXT_BYTES: usize = 8 << 20;

pub(crate) struct TableWriter {
    /// That of the slice which began it.
    pub(crate) number: u32,
    file: ChunkFile,
    calls: CallEncoder,
    /// By a hash of their records.
    processes: FxHashMap<u128, ProcessId>,
    source_frames: FxHashSet<u64>,
    text_bytes: usize,
}

/// One slice's additions. Its lists are what its samples' IDs index until they are renumbered.
pub(crate) struct Additions<'a> {
    table: &'a mut TableWriter,
    calls: &'a [Call],
    processes: &'a [Process],
    numbered_calls: Vec<Option<Numbered>>,
    numbered_processes: Vec<Option<ProcessId>>,
    process_records: Vec<u8>,
}

impl TableWriter {
    pub(crate) fn new(epoch_directory: &Path, number: u32) -> Self {
        Self {
            number,
            file: ChunkFile::new(path(epoch_directory, number)),
            calls: CallEncoder::default(),
            processes: FxHashMap::default(),
            source_frames: FxHashSet::default(),
            text_bytes: 0,
        }
    }

    /// Whether a slice of so many `calls` may still use it.
    pub(crate) fn has_room_for(&self, calls: usize) -> bool {
        self.calls.len() < FULL_CALLS.max(SLICES_OF_CALLS * calls)
            && self.calls.len() + calls <= MOST_CALLS
            && self.processes.len() < FULL_RECORDS
            && self.text_bytes < FULL_TEXT_BYTES
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn begin_slice<'a>(
        &'a mut self,
        calls: &'a [Call],
        processes: &'a [Process],
    ) -> Additions<'a> {
        Additions {
            table: self,
            calls,
            processes,
            numbered_calls: vec![None; calls.len()],
            numbered_processes: vec![None; processes.len()],
            process_records: Vec::new(),
        }
    }
}

impl Additions<'_> {
    pub(crate) fn known_calls(&self) -> usize {
        self.table.calls.len()
    }

    /// Gives the row the table's IDs of its caller and its process.
    pub(crate) fn renumber(&mut self, row: &mut DetailedSample) {
        let add = |call| self.table.calls.add(call, self.calls, &mut self.numbered_calls);
        row.sample.caller = row.sample.caller.map(add);
        row.process = row.process.map(|id| self.process(id.index()));
    }

    fn process(&mut self, index: usize) -> ProcessId {
        *self.numbered_processes[index].get_or_insert_with(|| {
            let mut record = Vec::new();
            process::encode(&self.processes[index], &mut record);
            let next = ProcessId::at(self.table.processes.len());
            *self.table.processes.entry(xxh3_128(&record)).or_insert_with(|| {
                self.process_records.extend(record);
                next
            })
        })
    }

    /// Writes what is new, if anything is, and gives how much the file grew on disk. After a
    /// failure the table must be dropped.
    pub(crate) fn write(self, source_frames: &[SourceFrame]) -> Result<Option<u64>, Error> {
        let (table, mut frame_records) = (self.table, Vec::new());
        let new_frames = source_frames.iter().filter(|it| table.source_frames.insert(it.offset()));
        new_frames.for_each(|frame| frame.encode(&mut frame_records));

        let mut chunks = Vec::new();
        for (kind, records) in [(PROCESSES, self.process_records), (SOURCE_FRAMES, frame_records)] {
            if !records.is_empty() {
                let mut chunk = Vec::new();
                column::pack(&mut chunk, &records);
                chunks.push((kind, chunk));
                table.text_bytes += records.len();
            }
        }
        chunks.extend(table.calls.take_chunk().map(|chunk| (CALLS, chunk)));
        if table.calls.len() > MOST_CALLS || table.text_bytes > MOST_TEXT_BYTES {
            let cause = "a slice may have 16 million calls, and 120 MiB of processes and frames";
            return Err(io::Error::other(cause)).at(table.path());
        }
        (!chunks.is_empty()).then(|| table.file.append(&chunks)).transpose()
    }
}
