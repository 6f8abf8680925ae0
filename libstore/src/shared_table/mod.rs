//! What consecutive slices of an epoch share: calls, processes and source frames.
//!
//! Each is written once, by the first slice that needs it, and blocks refer to it by its number. A
//! table ends when it is large or its writer closes, which bounds the memory of both sides.

mod calls;
mod file;
mod process;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

pub(crate) use writer::TableWriter;

use crate::block::Known;
use crate::call_tree::{Call, CallId};
use crate::column;
use crate::detailed::Process;
use crate::error::Error;
use crate::model::{Frame, ImageId};
use crate::source_frame::SourceFrame;
use crate::varint::Cursor;
use calls::CallDecoder;

/// The kinds of chunk. Readers pass over others.
const CALLS: u8 = 1;
const PROCESSES: u8 = 2;
const SOURCE_FRAMES: u8 = 3;

/// A table past either is refused. Writers end theirs long before.
const MOST_CALLS: usize = 16 << 20;
const MOST_TEXT_BYTES: usize = 128 << 20;
const LARGE: usize = 4096;

fn path(epoch_directory: &Path, number: u32) -> PathBuf {
    epoch_directory.join(format!("shared-{number}"))
}

/// Which parts of a table to read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) stacks: bool,
    pub(crate) processes: bool,
}

/// What the samples of some consecutive slices refer to. It may hold more than they do, and the
/// images of calls that no visited sample leads to may be unknown to the snapshot.
#[derive(Debug)]
pub struct SharedTable {
    id: u64,
    calls: Vec<Call>,
    /// For each call, whether its stack passes through an image whose row is damaged. Empty if none does.
    is_broken: Vec<bool>,
    processes: Vec<Process>,
    source_images: Vec<ImageId>,
    source_frames: FxHashMap<u64, SourceFrame>,
}

impl SharedTable {
    /// One that no store holds. `source_images` are the IDs of [`SourceFrame::image`].
    pub fn new(calls: Vec<Call>, source_images: &[ImageId], frames: Vec<SourceFrame>) -> Self {
        let source_frames = frames.into_iter().map(|frame| (frame.offset(), frame)).collect();
        Self { source_images: source_images.into(), source_frames, ..Self::of_calls(calls) }
    }

    pub(crate) fn with_processes(self, processes: Vec<Process>) -> Self {
        Self { processes, ..self }
    }

    /// Tells it from every other table that this process has read.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// What [`CallId`]s index. A call comes after its caller.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// What [`ProcessId`](crate::ProcessId)s index.
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Whether it takes more memory than some thousand samples do.
    pub(crate) fn is_large(&self) -> bool {
        self.calls.len() + self.processes.len() > LARGE
    }

    /// What `frame` stands for, if it is in [`SourceFrame::image`].
    #[inline]
    pub fn source_frame(&self, frame: Frame) -> Option<&SourceFrame> {
        self.source_images.contains(&frame.image).then(|| self.source_frames.get(&frame.offset))?
    }

    pub(crate) fn of_calls(calls: Vec<Call>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: IDS.fetch_add(1, Ordering::Relaxed),
            calls,
            is_broken: Vec::new(),
            processes: Vec::new(),
            source_images: Vec::new(),
            source_frames: FxHashMap::default(),
        }
    }

    /// Reads as much as is intact. `source_images` are the IDs of [`SourceFrame::image`].
    pub(crate) fn load(
        epoch_directory: &Path,
        number: u32,
        contents: Contents,
        known: &impl Known,
        source_images: &[ImageId],
    ) -> Result<Self, Error> {
        let mut table = Self { source_images: source_images.into(), ..Self::of_calls(Vec::new()) };
        let (mut decoder, mut room) = (CallDecoder::default(), MOST_TEXT_BYTES);
        let mut records = |chunk: &[u8]| {
            let [records] = column::unpack(&mut Cursor(chunk), room)?;
            room -= records.len();
            Some(records.into_owned())
        };
        file::read_chunks(&path(epoch_directory, number), |kind, chunk| {
            match kind {
                CALLS if contents.stacks => decoder.decode(chunk)?,
                PROCESSES if contents.processes => {
                    table.processes.extend(Cursor(&records(chunk)?).rest(process::decode)?);
                }
                SOURCE_FRAMES if contents.stacks => {
                    let frames = Cursor(&records(chunk)?).rest(SourceFrame::decode)?;
                    let keyed = frames.into_iter().map(|frame| (frame.offset(), frame));
                    table.source_frames.extend(keyed);
                }
                _ => {}
            }
            Some(())
        })?;
        let has_unknown_images = decoder.frames().any(|frame| !known.image(frame.image));
        table.calls = decoder.into_calls();
        if has_unknown_images {
            for call in &table.calls {
                let is_below_one =
                    call.caller.is_some_and(|caller| table.is_broken[caller.index()]);
                table.is_broken.push(is_below_one || !known.image(call.frame.image));
            }
        }
        Ok(table)
    }

    /// Whether the stack that ends in `call` can be read.
    pub(crate) fn has_stack(&self, call: CallId) -> bool {
        call.index() < self.calls.len() && self.is_broken.get(call.index()) != Some(&true)
    }
}
