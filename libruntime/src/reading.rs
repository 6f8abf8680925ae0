//! What a runtime makes of a sample.

use libimage::Registers;
use libstore::Stack;

use crate::Name;

/// A function that was running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What it is.
    pub name: Name,
    /// An address in the part of the stack that belongs to the native frame which runs it.
    pub stack_address: u64,
}

/// A thread's functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// Innermost first.
    pub calls: Vec<Call>,
    /// Why there are more, if there are.
    pub cut: Option<Stack>,
    /// Each run of frames in generated code that only the runtime can unwind, innermost first. It
    /// ends with its native caller, unless the copy of the stack ends before.
    pub unwound: Vec<Vec<Registers>>,
}
