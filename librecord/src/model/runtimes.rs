//! Reading a runtime's frames, which may wait for its process and is therefore left to a worker.

use std::sync::Arc;

use libruntime::{Family, Observation, Reading, Refusal, Runtime};

use super::ProcessKey;

/// Whose frames are recorded.
#[derive(Clone, Default)]
pub(crate) struct RuntimeSetup {
    pub(crate) families: Vec<Family>,
    /// Why samples have no captures, if they have none.
    pub(crate) capture_error: Option<String>,
}

/// All that is known of one process's runtime. A worker has it for as long as it reads, and gives it
/// back with the outcomes.
pub(crate) struct LentRuntime {
    pub(crate) process: ProcessKey,
    /// Its lender sees by this whether it is still out, or was lost.
    pub(crate) _token: Arc<()>,
    pub(crate) runtime: Box<dyn Runtime>,
    /// Those that still wait for unwind rules, and get no outcome yet.
    pub(crate) early: Vec<Observation>,
    pub(crate) samples: Vec<Arc<Observation>>,
}

pub(crate) type RuntimeOutcome = Result<Reading, Refusal>;
