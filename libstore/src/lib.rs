//! Sample files and their catalog. `docs/format.md` describes the bytes.
//!
//! A [`Writer`] appends [`Slice`]s to a store, and a [`Snapshot`] reads them back. A [`DetailedSlice`]
//! also has each sample's process and moment. The invariants:
//!
//! - Sample files only grow. A block exists once a catalog commit points to it, so a reader sees
//!   whole slices and a crash leaves at most some bytes that nothing points to.
//! - Every block and catalog row has a checksum, and every level knows how many samples the level
//!   below holds. Damage therefore becomes a counted [`Cause::Damaged`], never a wrong count.
//! - Leaves and counts depend on nothing but their own block. Stacks and processes are shared between
//!   slices, and damage to those costs samples their callers or their process, not their place.
//! - Merging changes no total, and thinning none of an image, event, application or cgroup.

mod block;
mod block_reader;
mod by_image;
mod call_tree;
mod catalog;
mod caveat;
mod column;
mod detailed;
mod detailed_scan;
mod dictionary;
mod epoch;
mod epoch_files;
mod error;
mod follower;
mod interning;
mod last_epochs;
mod last_ids;
mod layout;
mod model;
mod read_ahead;
mod retention;
mod sample_file;
mod saved_symbols;
mod session;
mod shared_table;
mod slice_entry;
mod snapshot;
mod source_frame;
mod unsynced;
mod varint;
mod waits;
mod writer;

pub use block::Block;
pub use call_tree::{Call, CallId, CallTree};
pub use caveat::{Caveat, Caveats};
pub use detailed::{
    DetailedSample, DetailedSlice, Process, ProcessId, SliceDetails, SliceIds, Thinning, Ticks,
    Unit,
};
pub use detailed_scan::{Damage, DetailedBlock, Needs};
pub use error::Error;
pub use follower::{Follower, News};
pub use layout::{FORMAT_VERSION, disk_usage};
pub use model::{
    Account, Cause, Context, ContextId, Event, EventId, Frame, Host, HostId, Image, ImageId,
    ImageKey, ImageKind, Loss, SECOND, Sample, Sampling, Slice, Stack, Time, Total, time_of_day,
};
pub use retention::{Excerpt, ExcerptPart, Excerpts, Retention};
pub use saved_symbols::{SavedSymbols, SavedSymbols as Shelf};
pub use session::{SessionDir, SessionLock};
pub use shared_table::SharedTable;
pub use slice_entry::SliceInfo;
pub use snapshot::{ALL_TIME, Snapshot};
pub use source_frame::SourceFrame;
pub use unsynced::Unsynced;
pub use waits::ThreadState;
pub use writer::Writer;
