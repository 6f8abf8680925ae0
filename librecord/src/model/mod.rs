//! The values that the stages hand each other. No stage changes one that another still holds.

mod clocks;
mod code;
mod keys;
mod messages;
mod runtimes;
mod samples;
mod slices;
mod threads;

pub(crate) use clocks::Clocks;
pub(crate) use code::{Basis, Code, CodeId, Origin, Reuse, Sighting};
pub(crate) use messages::{
    CgroupQuery, DumpRules, Hierarchies, KernelLayout, Lookup, PlacedFunction, ProcessKey,
    Questions, Reply, Request, User,
};
pub(crate) use runtimes::{LentRuntime, RuntimeOutcome, RuntimeSetup};
pub(crate) use samples::{SampleStream, StreamInfo};
pub(crate) use slices::{
    ClosedSlice, ENTRIES_PER_SLICE, FinishedSlice, SLICE, Symbols, TimedSample, next_slice_start,
};
pub(crate) use threads::{Chore, Threads};
