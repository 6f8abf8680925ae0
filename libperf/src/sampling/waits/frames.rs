//! Copying the Python or JavaScript frames of a thread that sleeps, by the BPF program's own code.

#![allow(unsafe_code, reason = "it calls libperf/bpf/sleeper.c")]

use std::ffi::c_long;
use std::slice;

use crate::procfs::ProcessMemory;
use crate::sampling::{Instructions, UserStack};

/// No record is longer.
const ROOM: usize = 32 << 10;

/// `struct sleeper` in C.
#[repr(C)]
struct Sleeper<'a> {
    thread_pointer: u64,
    stack_pointer: u64,
    frame_pointer: u64,
    memory: &'a ProcessMemory,
    read: unsafe extern "C" fn(&ProcessMemory, *mut u8, u32, u64) -> c_long,
}

#[allow(improper_ctypes, reason = "C only hands `memory` back")]
unsafe extern "C" {
    fn oprofile_copy_sleepers_frames(
        thread: &Sleeper<'_>,
        instructions: &Instructions,
        out: *mut u8,
        room: u64,
    ) -> u64;
}

/// Like the kernel's helper, it leaves zeros where it fails.
///
/// # Safety
///
/// `to` has room for `size` bytes.
unsafe extern "C" fn read(memory: &ProcessMemory, to: *mut u8, size: u32, from: u64) -> c_long {
    // SAFETY: the caller has the room, and nothing else uses it meanwhile. It is cleared first,
    // since it may hold nothing yet.
    let bytes = unsafe {
        to.write_bytes(0, size as usize);
        slice::from_raw_parts_mut(to, size as usize)
    };
    if memory.read(from, bytes).is_ok() {
        return 0;
    }
    bytes.fill(0);
    -1
}

/// The capture that a sample of this thread would have had.
pub(super) fn capture(
    memory: &ProcessMemory,
    instructions: &Instructions,
    thread_pointer: u64,
    stack: UserStack<'_>,
) -> Vec<u8> {
    let (stack_pointer, frame_pointer) = (stack.sp, stack.fp);
    let thread = Sleeper { thread_pointer, stack_pointer, frame_pointer, memory, read };
    let mut record = vec![0; ROOM];
    // SAFETY: it writes at most `ROOM` bytes, and keeps no pointer. Its walks have passed the
    // kernel's verifier, which shows that nothing they read leads them outside their own memory.
    let length = unsafe {
        oprofile_copy_sleepers_frames(&thread, instructions, record.as_mut_ptr(), ROOM as u64)
    };
    record.truncate(length as usize);
    record.shrink_to_fit();
    record
}
