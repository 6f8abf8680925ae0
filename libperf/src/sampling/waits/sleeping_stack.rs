//! Reading from outside what a sample would have held of a thread that sleeps. The thread may wake
//! meanwhile, so the caller has to check afterwards that it has not.

use std::fs;

use super::{Unfinished, frames};
use crate::procfs::ProcessMemory;
use crate::sampling::reader::{Fields, pointers};
use crate::sampling::registers::GeneralRegisters;
use crate::sampling::{Address, Attachments, Instructions, Mode, Sample, Task, UserStack};

/// As many as the kernel follows by default.
const LONGEST_CHAIN: usize = 127;

/// The stack of a thread that was not running.
#[derive(Clone, Debug, Default)]
pub struct SleepingStack {
    kernel_chain: Vec<[u8; 8]>,
    registers: Vec<[u8; 8]>,
    /// Without its bytes. `None` for a thread of the kernel.
    pointers: Option<UserStack<'static>>,
    bytes: Vec<u8>,
    user_chain: Vec<[u8; 8]>,
    capture: Vec<u8>,
}

impl SleepingStack {
    /// Copies `size` bytes of the stack of a thread that has details, and its runtime's frames if
    /// there are `instructions`. This can block for as long as its process waits for a page.
    pub fn read(
        sleeper: &Unfinished,
        size: usize,
        instructions: Option<&Instructions>,
    ) -> Option<Self> {
        let details = sleeper.details.as_deref()?;
        let mut stack = Self { kernel_chain: details.kernel_chain.clone(), ..Self::default() };
        if sleeper.stack_pointer == 0 {
            return Some(stack);
        }
        let saved = GeneralRegisters(&details.registers).pointers();
        let pointers = pointers(&mut Fields(saved), details.is_32_bit)?;
        stack.registers.clone_from(&details.registers);
        let memory = ProcessMemory::open(sleeper.task.tid).ok()?;
        stack.copy(&memory, pointers, size);
        if let Some(instructions) = instructions {
            stack.capture =
                frames::capture(&memory, instructions, details.thread_pointer, pointers);
        }
        Some(stack)
    }

    /// What `/proc` shows without privileges: no frame of the kernel, and of the registers only the
    /// stack pointer and the instruction pointer.
    pub(super) fn from_proc(task: Task, size: usize) -> Option<Self> {
        let line = fs::read_to_string(format!("/proc/{}/task/{}/syscall", task.pid, task.tid));
        let line = line.ok()?;
        let mut last = line.split_ascii_whitespace().rev();
        let mut number = || u64::from_str_radix(last.next()?.strip_prefix("0x")?, 16).ok();
        let (ip, sp) = (number()?, number()?);
        // After a system call, the next instruction may belong to another line or function.
        let ip = if line.starts_with("-1") { ip } else { ip.wrapping_sub(1) };
        let mut stack = Self::default();
        let pointers = UserStack { ip, sp, ..UserStack::default() };
        stack.copy(&ProcessMemory::open(task.tid).ok()?, pointers, size);
        Some(stack)
    }

    fn copy(&mut self, memory: &ProcessMemory, pointers: UserStack<'static>, size: usize) {
        self.pointers = Some(pointers);
        self.bytes = memory.read_up_to(pointers.sp, size);
        self.user_chain = vec![pointers.ip.to_ne_bytes()];
        let (mut frame, mut record) = (pointers.fp, [[0; 8]; 2]);
        while self.user_chain.len() < LONGEST_CHAIN
            && frame != 0
            && memory.read(frame, record.as_flattened_mut()).is_ok()
        {
            let [link, return_address] = record;
            self.user_chain.push(return_address);
            frame = u64::from_ne_bytes(link);
        }
    }

    /// It as a sample of `task` at `time`.
    pub fn as_sample(&self, task: Task, time: u64) -> (Sample<'_>, Attachments<'_>) {
        let user_stack = self.pointers.map(|pointers| UserStack { bytes: &self.bytes, ..pointers });
        let (mode, address) = match (self.kernel_chain.first(), user_stack) {
            (None, Some(stack)) => (Mode::User, stack.ip),
            (first, _) => (Mode::Kernel, first.copied().map_or(0, u64::from_ne_bytes)),
        };
        let sample = Sample {
            time,
            task,
            address: Address(address),
            mode,
            kernel_chain: &self.kernel_chain,
            user_chain: &self.user_chain,
            user_stack,
            ..Sample::default()
        };
        (sample, Attachments { registers: &self.registers, capture: &self.capture })
    }
}
