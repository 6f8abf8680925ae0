//! What slices say of a process. Much of it is learnt only after the first samples, so a slice
//! refers to it by key until the slice is closed.

use std::path::Path;
use std::sync::Arc;

use crate::model::ProcessKey;

/// What a process runs.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Program {
    #[default]
    Unknown,
    /// It has begun an exec, and the next file that it maps is its program.
    Loading,
    Kernel,
    File(Arc<Path>),
}

impl Program {
    pub(super) fn is_known(&self) -> bool {
        matches!(self, Self::Kernel | Self::File(_))
    }
}

#[derive(Default)]
pub(super) struct Identity {
    pub(super) key: ProcessKey,
    pub(super) program: Program,
    /// As `/proc` last showed it.
    pub(super) cgroup: Option<Arc<Path>>,
}
