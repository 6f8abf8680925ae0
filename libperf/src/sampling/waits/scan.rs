//! Passes over all threads, for the waits that have not ended. `libperf/bpf/scan.h` has the layouts.
//! A pass touches no process's memory, and so waits for none.

use std::io::Read;

use aya::maps::{Array, HashMap};
use aya::programs::Iter;

use super::program::program;
use super::{Activity, ThreadTime, WaitPart, WaitProgram};
use crate::sampling::reader::Fields;
use crate::sampling::registers::GeneralRegisters;
use crate::sampling::{CaptureError, Task};

const SAVED_REGISTERS: usize = 34;
const KERNEL_FRAMES: usize = 64;
/// The size of the program's list.
const MOST_LISTED: usize = 4096;

#[derive(Clone, Copy)]
enum Purpose {
    Follow,
    Look,
    Cut,
    Count,
}

/// A thread that is off its CPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// Which.
    pub task: Task,
    /// Since when. While this stays the same, so does its stack.
    pub left_at: u64,
    /// From when its wait has not been reported yet.
    pub from: u64,
    /// Why.
    pub state: Activity,
    /// In user mode; 0 for a thread of the kernel.
    pub stack_pointer: u64,
    /// In user mode.
    pub instruction_pointer: u64,
    /// The ID of its cgroup.
    pub cgroup: u64,
    time_run: u64,
    /// Present if they were asked for.
    pub details: Option<Box<WaitDetails>>,
}

/// What only the kernel can tell of a thread that sleeps.
#[derive(Clone, Debug)]
pub struct WaitDetails {
    pub(super) thread_pointer: u64,
    /// In the order of samples.
    pub(super) registers: Vec<[u8; 8]>,
    pub(super) is_32_bit: bool,
    pub(super) kernel_chain: Vec<[u8; 8]>,
}

impl Unfinished {
    /// One that has not been reported at all, and of which no more is known.
    pub fn new(task: Task, left_at: u64, state: Activity) -> Self {
        Self {
            task,
            left_at,
            from: left_at,
            state,
            stack_pointer: 0,
            instruction_pointer: 0,
            cgroup: 0,
            time_run: 0,
            details: None,
        }
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            task: fields.task()?,
            left_at: fields.u64()?,
            from: fields.u64()?,
            stack_pointer: fields.u64()?,
            instruction_pointer: fields.u64()?,
            cgroup: fields.u64()?,
            time_run: fields.u64()?,
            state: Activity::from_code(fields.u32()?.into())?,
            details: match fields.u32()? {
                0 => None,
                _ => Some(Box::new(WaitDetails::decode(fields)?)),
            },
        })
    }
}

impl WaitDetails {
    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let thread_pointer = fields.u64()?;
        let saved = fields.array::<{ 8 * SAVED_REGISTERS }>()?;
        let (registers, is_32_bit) = GeneralRegisters::from_saved(saved.as_chunks().0);
        let frames = fields.array::<{ 8 * KERNEL_FRAMES }>()?;
        let frames = frames.as_chunks().0.iter().copied().take_while(|frame| *frame != [0; 8]);
        Some(Self { thread_pointer, registers, is_32_bit, kernel_chain: frames.collect() })
    }
}

impl WaitProgram {
    /// Begins to follow these processes; or all, if it was loaded for that.
    pub(in crate::sampling) fn follow(&mut self, pids: &[u32]) -> Result<(), CaptureError> {
        let mut lists = pids.chunks(MOST_LISTED).chain(pids.is_empty().then_some(pids));
        lists.try_for_each(|pids| self.scan(Purpose::Follow, 0, pids).map(drop))
    }

    /// The waits that began before `until`, with details for the threads in `tids`.
    pub fn look(&mut self, until: u64, tids: &[u32]) -> Result<Vec<Unfinished>, CaptureError> {
        self.scan(Purpose::Look, until, &tids[..tids.len().min(MOST_LISTED)])
    }

    /// The same without details. They are the caller's to count up to `until`: when they end, the
    /// rings get only the rest.
    pub fn cut(&mut self, until: u64) -> Result<Vec<Unfinished>, CaptureError> {
        self.scan(Purpose::Cut, until, &[])
    }

    /// For how long each thread has run since the last call. The rings get the rest when it exits.
    pub fn count_running(&mut self) -> Result<Vec<ThreadTime>, CaptureError> {
        let time = |Unfinished { task, state, from, left_at, time_run, .. }| ThreadTime {
            task,
            part: WaitPart { state, span: from..left_at, weight: time_run },
            stack: None,
        };
        Ok(self.scan(Purpose::Count, 0, &[])?.into_iter().map(time).collect())
    }

    fn scan(
        &mut self,
        purpose: Purpose,
        until: u64,
        listed: &[u32],
    ) -> Result<Vec<Unfinished>, CaptureError> {
        let orders = self.loaded.map_mut("orders").ok_or(CaptureError::lacking("orders"))?;
        let mut orders: Array<_, [u64; 2]> = orders.try_into().map_err(CaptureError::of)?;
        orders.set(0, [purpose as u64, until], 0).map_err(CaptureError::of)?;
        let mut list = self.list()?;
        listed.iter().try_for_each(|id| list.insert(id, 1, 0)).map_err(CaptureError::of)?;
        let bytes = self.run_pass();
        let mut list = self.list()?;
        listed.iter().for_each(|id| _ = list.remove(id));

        let bytes = bytes?;
        let mut fields = Fields(&bytes);
        Ok(std::iter::from_fn(|| Unfinished::decode(&mut fields)).collect())
    }

    fn list(&mut self) -> Result<HashMap<&mut aya::maps::MapData, u32, u8>, CaptureError> {
        let list = self.loaded.map_mut("listed").ok_or(CaptureError::lacking("list"))?;
        list.try_into().map_err(CaptureError::of)
    }

    fn run_pass(&mut self) -> Result<Vec<u8>, CaptureError> {
        let pass: &mut Iter = program(&mut self.loaded, "scan")?;
        let link = pass.attach().and_then(|id| pass.take_link(id)).map_err(CaptureError::of)?;
        let (mut file, mut bytes) = (link.into_file().map_err(CaptureError::of)?, Vec::new());
        loop {
            match file.read_to_end(&mut bytes) {
                // The kernel pauses after a million threads that had nothing to say.
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                outcome => return outcome.map(|_| bytes).map_err(CaptureError::of),
            }
        }
    }
}
