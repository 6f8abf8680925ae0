//! Loading the BPF programs that measure waits, and hooking them into the scheduler.

use std::fs::File;
use std::io::{BufRead, BufReader};

use aya::maps::{Array, MapData, PerCpuArray};
use aya::programs::{BtfTracePoint, Iter, KProbe, Program, ProgramError};
use aya::{Btf, Ebpf};

use super::WaitPlan;
use crate::sampling::Stacks;
use crate::sampling::capture::{
    CaptureError, Instructions, ProcessTable, load_objects, take_map, take_rings,
};

const OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/waits.o");
/// The first function that a thread runs once it has its CPU back. Compilers add to its name.
const RESUMING_FUNCTION: &str = "finish_task_switch";
/// With budget to spare, a thread that always waits at one place has a stack taken about once in so
/// many times the budget's interval. `budget.h` has the rest.
const STEADY_INTERVALS: u64 = 6;
const STEADY_THRESHOLD_AT_LEVEL_0: u64 = 1 << 20;

/// It measures waits for as long as it lives.
pub struct WaitProgram {
    pub(super) loaded: Ebpf,
    pub(super) plan: WaitPlan,
    processes: ProcessTable,
    /// For records with a copy of the stack, and for those without.
    pub(super) rings: [Array<MapData, i32>; 2],
    lost: PerCpuArray<MapData, u64>,
    lost_before: u64,
}

impl WaitProgram {
    /// Whether this process can measure waits, found by trying.
    pub fn check() -> Result<(), CaptureError> {
        Self::load(WaitPlan::new(Stacks::None, 1), true).map(drop)
    }

    /// It follows no thread yet.
    pub(in crate::sampling) fn load(
        plan: WaitPlan,
        is_system_wide: bool,
    ) -> Result<Self, CaptureError> {
        let interval = 1_000_000_000 / plan.rate;
        let steady = (STEADY_INTERVALS * interval / STEADY_THRESHOLD_AT_LEVEL_0).max(1);
        let settings = [
            ("is_system_wide", &u32::from(is_system_wide).to_ne_bytes()[..]),
            ("stack_interval", &interval.to_ne_bytes()),
            ("lowest_level", &steady.next_power_of_two().ilog2().to_ne_bytes()),
        ];
        let loaded = load_objects(OBJECT, &settings, 1)?.pop();
        let mut loaded = loaded.ok_or(CaptureError::lacking("object"))?;
        attach(&mut loaded, is_system_wide)?;
        Ok(Self {
            plan,
            processes: ProcessTable::take(&mut loaded)?,
            rings: [take_rings(&mut loaded, "rings")?, take_rings(&mut loaded, "spare_rings")?],
            lost: take_map(&mut loaded, "lost")?,
            lost_before: 0,
            loaded,
        })
    }

    pub(in crate::sampling) fn instruct(&mut self, pid: u32, instructions: Option<&Instructions>) {
        self.processes.instruct(pid, instructions);
    }

    /// The nanoseconds of waits that have found their rings full since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.lost.get(&0, 0).map_or(self.lost_before, |by_cpu| by_cpu.iter().sum());
        total.saturating_sub(std::mem::replace(&mut self.lost_before, total))
    }
}

pub(super) fn program<'a, Kind>(loaded: &'a mut Ebpf, name: &str) -> Result<Kind, CaptureError>
where
    Kind: TryFrom<&'a mut Program, Error = ProgramError>,
{
    let program = loaded.program_mut(name).ok_or(CaptureError::lacking(name))?;
    program.try_into().map_err(CaptureError::of)
}

/// The end of a wait is hooked before its beginning, so that none begins and is never ended.
fn attach(loaded: &mut Ebpf, is_system_wide: bool) -> Result<(), CaptureError> {
    let types = Btf::from_sys_fs().map_err(CaptureError::of)?;
    program::<&mut Iter>(loaded, "scan")?.load("task", &types).map_err(CaptureError::of)?;
    let trace = |loaded: &mut Ebpf, name, tracepoint| {
        let program: &mut BtfTracePoint = program(loaded, name)?;
        program.load(tracepoint, &types).and_then(|()| program.attach()).map_err(CaptureError::of)
    };
    if trace(loaded, "on_resume", "sched_exit_tp").is_err() {
        attach_probe(program(loaded, "on_resume_by_probe")?)?;
    }
    trace(loaded, "on_switch", "sched_switch")?;
    if !is_system_wide {
        trace(loaded, "on_exit", "sched_process_exit")?;
    }
    trace(loaded, "on_new_task", "task_newtask").map(drop)
}

fn attach_probe(probe: &mut KProbe) -> Result<(), CaptureError> {
    let symbols = File::open("/proc/kallsyms").map_err(CaptureError::of)?;
    let function = BufReader::new(symbols).lines().map_while(Result::ok).find_map(|line| {
        let name = line.split_ascii_whitespace().nth(2)?;
        let is_entry = name.split('.').next() == Some(RESUMING_FUNCTION) && !name.contains(".cold");
        is_entry.then(|| name.to_owned())
    });
    let function = function.ok_or(CaptureError::lacking(RESUMING_FUNCTION))?;
    probe.load().and_then(|()| probe.attach(function, 0)).map(drop).map_err(CaptureError::of)
}
