//! What the recorder must know of the running kernel's code.

use std::ops::Range;

use libimage::{FileOffset, Kallsyms};

use super::Answer;
use crate::model::KernelLayout;

/// What the kernel runs while a CPU has nothing to do.
const IDLE_FUNCTIONS: [&str; 17] = [
    "acpi_idle_",
    "acpi_processor_ffh_cstate_enter",
    "acpi_safe_halt",
    "amd_e400_idle",
    "arch_cpu_idle",
    "cpu_do_idle",
    "cpu_idle_poll",
    "cpuidle_",
    "default_idle",
    "do_idle",
    "intel_idle",
    "io_idle",
    "mwait_idle",
    "native_safe_halt",
    "poll_idle",
    "pv_native_safe_halt",
    "xen_hypercall_sched_op",
];
/// It is called through a pointer, and so never inlined.
const LOADER: &str = "load_elf_binary";
const THUNKS: &str = "__x86_indirect_";
const SCHEDULER_BOUNDS: [&str; 2] = ["__sched_text_start", "__sched_text_end"];

pub(super) fn describe(symbols: Kallsyms) -> (Answer, Vec<u8>) {
    let (text, table) = (symbols.text(), symbols.kernel_table());
    let generated = symbols.generated_code().map(|(start, name)| (start, name.into())).collect();
    let starts = symbols.addresses_by_prefix(&[&IDLE_FUNCTIONS[..], &[LOADER, THUNKS]].concat());
    let scheduler = match symbols.addresses_by_prefix(&SCHEDULER_BOUNDS)[..] {
        [start, end] => start..end,
        _ => 0..0,
    };
    drop(symbols);
    let base = text.as_ref().map_or(0, |text| text.start);
    let functions = |prefixes: &[&str]| -> Vec<Range<u64>> {
        starts
            .iter()
            .filter_map(|address| table.lookup(FileOffset(address.checked_sub(base)?)))
            .filter(|symbol| prefixes.iter().any(|prefix| symbol.name.starts_with(prefix)))
            .map(|symbol| base + symbol.start.0..base + symbol.start.0 + symbol.size)
            .collect()
    };
    let idle = functions(&IDLE_FUNCTIONS);
    let (loaders, thunks) = (functions(&[LOADER]), functions(&[THUNKS]));
    (
        Answer::Kernel(KernelLayout { text, idle, loaders, thunks, scheduler, generated }),
        table.encode(),
    )
}
