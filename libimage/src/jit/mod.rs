//! What just-in-time compilers write about their code: perf maps and jitdump files.
//!
//! Both grow for as long as their process runs, so they can be read a part at a time.

mod bookmark;
mod dump;
mod perf_map;

pub use bookmark::Bookmark;
pub use dump::{
    CodeLoad, JitDump, JitDumpPart, Placed, Placement, read_jitdump, read_jitdump_part,
};
pub use perf_map::{PerfMap, PerfMapPart, read_perf_map, read_perf_map_part, visit_perf_map};

/// A longer line or record has its name cut.
const MAX_LINE: usize = 64 << 10;
/// A part ends with the line or record that passes this, which bounds its reader's memory.
const PART_BYTES: u64 = 4 << 20;
