//! Reading a runtime's frames out of its process, on a worker.

use std::cell::{Cell, OnceCell};
use std::io;

use libperf::procfs::ProcessMemory;
use libperf::sampling;
use libruntime::{Process, Refusal};

use crate::model::{LentRuntime, Reply};

/// One reading may take so much. That bounds its time and memory, whatever the process holds.
const BUDGET: usize = 48 << 20;
/// What each read counts for besides its bytes.
const COST_OF_READ: usize = 128;

/// Its memory is opened only if it is read.
struct LiveProcess {
    /// `None` where `/proc` has other PIDs than samples do.
    pid: Option<u32>,
    memory: OnceCell<Result<ProcessMemory, Refusal>>,
    spent: Cell<usize>,
}

impl Process for LiveProcess {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        self.spent.update(|spent| spent + COST_OF_READ + bytes.len());
        if self.spent.get() > BUDGET {
            return Err(Refusal::Behind);
        }
        let open = || {
            let memory = ProcessMemory::open(self.pid.ok_or(Refusal::NotPermitted)?);
            memory.map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => Refusal::NotPermitted,
                _ => Refusal::Ended,
            })
        };
        let memory = self.memory.get_or_init(open).as_ref().map_err(Refusal::clone)?;
        memory.read(address, bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Refusal::Ended,
            _ => Refusal::Torn,
        })
    }

    fn now(&self) -> u64 {
        sampling::now()
    }
}

pub(super) fn read(mut lent: LentRuntime, has_our_pids: bool) -> Reply {
    let pid = has_our_pids.then_some(lent.process.pid);
    let process = LiveProcess { pid, memory: OnceCell::new(), spent: Cell::new(0) };
    let samples = std::mem::take(&mut lent.samples);
    let outcomes = lent.runtime.read(&process, &Vec::from_iter(samples.iter().map(|it| &**it)));
    lent.runtime.read_ahead(&process, &std::mem::take(&mut lent.early));
    Reply::Frames(lent, outcomes)
}
