//! The BPF program in `libperf/bpf`, which copies a runtime's frames at the instant of a sample.
//!
//! It writes to the sample's own ring, so a capture belongs to the sample that follows it. Each
//! channel has its own copy of the program, which could not otherwise tell which ring that is.

#![allow(unsafe_code, reason = "the requests that attach a program take raw descriptors")]

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use aya::maps::{Array, HashMap, Map, MapData, MapError};
use aya::programs::{PerfEvent, ProgramType};
use aya::sys::{BpfHelper, is_helper_supported};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use perf_event::events::Software;
use perf_event::{Builder, Clock, Counter, ReadFormat, SampleFlag};

use super::features::pretends_old_kernel;
use super::ring;

const OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/capture.o");
const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";

/// What tells the program how to find the frames of one process.
pub type Instructions = [u8; 256];

/// Why samples cannot come with captures.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum CaptureError {
    #[error("BPF needs root")]
    NotPermitted,
    #[error("BPF needs Linux 5.6 or later, built with CONFIG_DEBUG_INFO_BTF")]
    OldKernel,
    #[error("the kernel or a sandbox refuses the BPF program ({0})")]
    Refused(String),
}

impl CaptureError {
    /// The system's error is the last of the causes. The others may hold the verifier's whole log.
    pub(super) fn of(error: impl std::error::Error + 'static) -> Self {
        let first: &dyn std::error::Error = &error;
        let cause = std::iter::successors(Some(first), |error| error.source()).last();
        Self::Refused(cause.unwrap_or(first).to_string().lines().next().unwrap_or_default().into())
    }

    pub(super) fn lacking(part: &str) -> Self {
        Self::Refused(format!("it has no {part}"))
    }
}

/// What the program can do on this kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capturing {
    /// All that it knows how to.
    All,
    /// It cannot get at a thread's registers in user mode, as before Linux 5.15.
    WithoutRegisters,
}

/// Whether this process can have samples captured, found by loading the program.
pub fn try_capturing() -> Result<Capturing, CaptureError> {
    Program::load(1)?;
    let has_registers =
        is_helper_supported(ProgramType::PerfEvent, BpfHelper::BPF_FUNC_task_pt_regs);
    Ok(if has_registers.unwrap_or(false) { Capturing::All } else { Capturing::WithoutRegisters })
}

/// Loads `copies` of an object, with these values for its constants. No program in it is verified yet.
pub(super) fn load_objects(
    object: &[u8],
    constants: &[(&str, &[u8])],
    copies: usize,
) -> Result<Vec<Ebpf>, CaptureError> {
    if !nix::unistd::geteuid().is_root() {
        return Err(CaptureError::NotPermitted);
    }
    if !Path::new(KERNEL_TYPES).exists() || pretends_old_kernel() {
        return Err(CaptureError::OldKernel);
    }
    let namespace = fs::metadata("/proc/self/ns/pid").map_err(CaptureError::of)?.ino() as u32;
    let mut loader = EbpfLoader::new();
    loader.override_global("pid_namespace", &namespace, true);
    for &(name, value) in constants {
        loader.override_global(name, value, true);
    }
    // aya has no type for the storage of tasks, which only the programs touch.
    loader.allow_unsupported_maps().verifier_log_level(VerifierLogLevel::DISABLE);
    (0..copies).map(|_| loader.load(object).map_err(CaptureError::of)).collect()
}

pub(super) fn take_map<Kind: TryFrom<Map, Error = MapError>>(
    loaded: &mut Ebpf,
    name: &str,
) -> Result<Kind, CaptureError> {
    loaded.take_map(name).ok_or(CaptureError::lacking(name))?.try_into().map_err(CaptureError::of)
}

/// For each CPU, the descriptor of the event that writes to its ring. aya's own type for this map
/// would open the events itself, with rings of their own.
pub(super) fn take_rings(
    loaded: &mut Ebpf,
    name: &str,
) -> Result<Array<MapData, i32>, CaptureError> {
    let Some(Map::PerfEventArray(rings)) = loaded.take_map(name) else {
        return Err(CaptureError::lacking(name));
    };
    Map::Array(rings).try_into().map_err(CaptureError::of)
}

/// The processes whose frames a program copies.
pub(super) struct ProcessTable(HashMap<MapData, u32, Instructions>);

impl ProcessTable {
    pub(super) fn take(loaded: &mut Ebpf) -> Result<Self, CaptureError> {
        take_map(loaded, "processes").map(Self)
    }

    /// Past the size of the table, a process gets no captures.
    pub(super) fn instruct(&mut self, pid: u32, instructions: Option<&Instructions>) {
        let _ = match instructions {
            Some(instructions) => self.0.insert(pid, instructions, 0),
            None => self.0.remove(&pid),
        };
    }
}

/// The program of one channel.
pub(super) struct Program {
    loaded: Ebpf,
    pub(super) processes: ProcessTable,
    rings: Array<MapData, i32>,
}

/// The event through which a program writes to one ring.
pub(super) struct Output {
    counter: Counter,
}

impl Output {
    /// What its records begin with.
    pub(super) fn id(&self) -> u64 {
        self.counter.id()
    }

    /// How many samples were dropped because their capture found the ring full.
    pub(super) fn lost(&mut self) -> u64 {
        self.counter.read_full().ok().and_then(|data| data.lost()).unwrap_or(0)
    }
}

impl Program {
    pub(super) fn load(copies: usize) -> Result<Vec<Self>, CaptureError> {
        load_objects(OBJECT, &[], copies)?.into_iter().map(Self::new).collect()
    }

    fn new(mut loaded: Ebpf) -> Result<Self, CaptureError> {
        Self::entry(&mut loaded)?.load().map_err(CaptureError::of)?;
        let (processes, rings) =
            (ProcessTable::take(&mut loaded)?, take_rings(&mut loaded, "rings")?);
        Ok(Self { loaded, processes, rings })
    }

    fn entry(loaded: &mut Ebpf) -> Result<&mut PerfEvent, CaptureError> {
        let entry = loaded.program_mut("capture").ok_or(CaptureError::lacking("entry"))?;
        entry.try_into().map_err(CaptureError::of)
    }

    /// Has it run for `counters`, of which the first owns their ring on `cpu`.
    pub(super) fn attach(
        &mut self,
        counters: &[Counter],
        cpu: u32,
        counts_losses: bool,
    ) -> Result<Output, CaptureError> {
        let mut builder = Builder::new(Software::BPF_OUTPUT);
        builder.one_cpu(cpu as usize).any_pid().clockid(Clock::MONOTONIC).include_kernel();
        builder.sample_period(1).sample(SampleFlag::IDENTIFIER | SampleFlag::RAW).enabled(true);
        builder.read_format(if counts_losses { ReadFormat::LOST } else { ReadFormat::empty() });
        let output = builder.build().map_err(CaptureError::of)?;
        let owner = counters.first().ok_or(CaptureError::lacking("counter"))?;
        ring::redirect(&output, owner).map_err(CaptureError::of)?;
        self.rings.set(cpu, output.as_raw_fd(), 0).map_err(CaptureError::of)?;

        let program = Self::entry(&mut self.loaded)?.fd().map_err(CaptureError::of)?;
        for counter in counters {
            let (counter, program) = (counter.as_raw_fd(), program.as_fd().as_raw_fd() as u32);
            // SAFETY: this request takes a descriptor by value and touches no memory.
            if unsafe { perf_event_open_sys::ioctls::SET_BPF(counter, program) } < 0 {
                return Err(CaptureError::of(io::Error::last_os_error()));
            }
        }
        Ok(Output { counter: output })
    }
}
