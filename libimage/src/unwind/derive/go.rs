//! Rules from Go's own table, which gives the size of each function's frame at each instruction.
//! The layouts of frames are those of Go's internal ABI.

use std::collections::BTreeMap;
use std::ops::Range;

use super::code::{calls_to, stack_switches};
use super::frame_rule::{FrameEnd, FrameRule, Relative, RuleWriter, Saved};
use super::read_code;
use crate::cursor::Cursor;
use crate::elf::Elf;
use crate::go::{GoFunction, GoTable};
use crate::unwind::Architecture;
use crate::unwind::layout::{Layout, Mark, SwitchedCall};

/// These leave a goroutine for good: it is resumed later, perhaps by another thread. What runs next
/// on the thread's own stack has no caller.
const LEAVING_GOROUTINE: [&[u8]; 4] =
    [b"runtime.mcall", b"runtime.morestack", b"runtime.gogo", b"gogo"];
const INJECTED: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.debugCallV2"];
/// Go's table calls it outermost, but the goroutine that it interrupted is on another stack.
const SIGNAL_HANDLER: &[u8] = b"runtime.sigtramp";
/// The collector's workers begin in it, and nothing calls it.
const COLLECTOR_ENTRY: &[u8] = b"runtime.gcBgMarkWorker";
/// Every program has it from Go 1.21 on.
const SINCE_1_21: &[u8] = b"runtime.(*unwinder).next";
/// A damaged table may have any number of functions that claim to switch stacks.
const MOST_SWITCHES: usize = 64;
/// A closure is among so many addresses that are computed last before a call.
const MOST_ARGUMENTS: usize = 8;
/// The runtime's code is well below this.
const MOST_SEARCHED_CODE: u64 = 2 << 20;

/// Writes the rules of Go's functions, adds their marks to `layout`, and gives their addresses.
pub(in crate::unwind) fn from_go(
    elf: &Elf,
    table: &GoTable,
    layout: &mut Layout,
    writer: &mut RuleWriter,
) -> Vec<Range<u64>> {
    let (mut covered, mut switching): (Vec<Range<u64>>, _) = (Vec::new(), 0);
    // Damaged functions may share their steps, and must not cost more than sound ones could.
    let mut steps_left = table.size();
    let is_aarch64 = layout.architecture == Architecture::Aarch64;
    // There a stack that grew was once moved with its frame pointers left pointing into the old one.
    let has_sound_chain = !is_aarch64 || table.frames().any(|it| it.name == SINCE_1_21);
    for function in table.frames() {
        let Range { start, end } = function.addresses;
        let sizes = Vec::from_iter(table.frame_sizes(&function).take(steps_left));
        steps_left -= sizes.len();
        // C that Go's linker has taken in is listed without sizes.
        if sizes.is_empty() {
            continue;
        }
        let mut switches = Vec::new();
        if function.writes_stack_pointer && switching < MOST_SWITCHES {
            switching += 1;
            let code = read_code(elf, &function.addresses).unwrap_or_default();
            let ends = stack_switches(layout.architecture, &code).into_iter();
            switches.extend(ends.map(|at| end.min(start.saturating_add(at as u64))));
        }
        let outermost_from = match switches.first() {
            _ if function.is_outermost => start,
            Some(&switch) if LEAVING_GOROUTINE.contains(&function.name) => switch,
            _ => end,
        };
        write_function(&sizes, outermost_from..end, writer);

        if function.name == SIGNAL_HANDLER {
            layout.marks.push((start..end, Mark::DeadEnd));
        } else if INJECTED.contains(&function.name) {
            layout.marks.push((start..end, Mark::InjectedCall));
        } else if outermost_from == end {
            let records = if has_sound_chain { &sizes[..] } else { &[] };
            mark_switches(&switches, end, records, layout);
        }
        let is_frameless = sizes.iter().all(|&(_, size)| size == 0);
        if function.name == b"runtime.systemstack"
            && (is_frameless || is_aarch64)
            && layout.switched_calls.is_empty()
        {
            layout.switched_calls = switched_calls(elf, table, layout.architecture, start);
        }
        match covered.last_mut().filter(|last| last.end == start) {
            Some(last) => last.end = end,
            None => covered.push(start..end),
        }
    }
    if has_sound_chain {
        layout.marks.extend(covered.iter().map(|addresses| (addresses.clone(), Mark::Go)));
    }
    covered
}

fn write_function(sizes: &[(Range<u64>, i32)], outermost: Range<u64>, writer: &mut RuleWriter) {
    let (architecture, mut has_had_frame) = (writer.architecture, false);
    for &(Range { mut start, end }, size) in sizes {
        let (end, rule) = (end.min(outermost.start), rule(architecture, size));
        // Before Go 1.21 the frame pointer is saved only by the instruction after the frame is made.
        if size > 8 && !has_had_frame && architecture == Architecture::X86_64 && start < end {
            writer.add(
                start,
                1,
                &FrameRule::of_pointers(rule.end, rule.return_address, Saved::Unchanged),
            );
            start += 1;
        }
        has_had_frame |= size > 0;
        writer.add(start, end.saturating_sub(start) as u32, &rule);
    }
    let length = (outermost.end - outermost.start) as u32;
    writer.add(outermost.start, length, &FrameRule::outermost(architecture));
}

/// `size` is how far the stack pointer is below where it was at the function's start.
fn rule(architecture: Architecture, size: i32) -> FrameRule {
    let register = architecture.stack_pointer();
    let end =
        FrameEnd::At(Relative { register, offset: size.saturating_add(architecture.call_bytes()) });
    match (architecture, size) {
        (Architecture::X86_64, 0) => {
            FrameRule::of_pointers(end, Saved::InFrame(-8), Saved::Unchanged)
        }
        (Architecture::X86_64, _) => {
            FrameRule::of_pointers(end, Saved::InFrame(-8), Saved::InFrame(-16))
        }
        (Architecture::Aarch64, 0) => {
            FrameRule::of_pointers(end, Saved::Unchanged, Saved::Unchanged)
        }
        // The frame pointer is saved below the stack pointer, where a copy does not reach.
        (Architecture::Aarch64, _) => {
            FrameRule::of_pointers(end, Saved::InFrame(-size), Saved::Lost)
        }
    }
}

/// A function is back on the stack that it was called on once its frame is gone, or without a frame,
/// after the last of its `switches`.
fn mark_switches(switches: &[u64], end: u64, sizes: &[(Range<u64>, i32)], layout: &mut Layout) {
    let switched = match *switches {
        [] => return,
        [only] => only..end,
        [first, .., last] => first..last,
    };
    let mut framed = sizes.iter().filter(|&&(_, size)| size > 0).peekable();
    if framed.peek().is_none() {
        return layout.marks.push((switched, Mark::FramelessSwitch));
    }
    for (addresses, _) in framed.filter(|(addresses, _)| addresses.end > switched.start) {
        let start = addresses.start.max(switched.start);
        match layout.marks.last_mut() {
            Some((last, Mark::StackSwitch)) if last.end == start => last.end = addresses.end,
            _ => layout.marks.push((start..addresses.end, Mark::StackSwitch)),
        }
    }
}

/// Frame pointers skip the caller of `systemstack` before Go 1.21, and on aarch64 mostly end there.
/// It is the function which made the closure that runs, where only one function passes that closure.
fn switched_calls(
    elf: &Elf,
    table: &GoTable,
    architecture: Architecture,
    systemstack: u64,
) -> Vec<SwitchedCall> {
    let in_runtime = |function: &GoFunction| function.name.starts_with(b"runtime.");
    let closures =
        BTreeMap::from_iter(table.frames().filter(in_runtime).map(|it| (it.addresses.start, it)));
    // A function as a value is a constant word that holds its address. A closure that captures
    // anything is made on the stack, from the address itself.
    let closure_at = |address: u64| match closures.get(&address) {
        Some(function) => memchr::memmem::find(function.name, b".func").map(|_| address),
        None => {
            let word = Cursor(&read_code(elf, &(address..address.checked_add(8)?))?).u64();
            word.filter(|start| closures.contains_key(start))
        }
    };
    // By closure and then by calling function.
    let (mut sites, mut searched) = (BTreeMap::<u64, BTreeMap<u64, SwitchedCall>>::new(), 0);
    for GoFunction { addresses, name, .. } in table.frames().filter(in_runtime) {
        searched += addresses.end - addresses.start;
        let code = (searched <= MOST_SEARCHED_CODE).then(|| read_code(elf, &addresses)).flatten();
        let code = code.unwrap_or_default();
        for (site, taken) in calls_to(architecture, (addresses.start, &code), systemstack) {
            if let Some(closure) = taken.into_iter().rev().take(MOST_ARGUMENTS).find_map(closure_at)
            {
                let callee = closures[&closure].addresses.clone();
                let call = SwitchedCall { callee, site, is_in_entry: name == COLLECTOR_ENTRY };
                sites.entry(closure).or_default().entry(addresses.start).or_insert(call);
            }
        }
    }
    let with_one_caller = sites.into_values().filter(|callers| callers.len() == 1);
    with_one_caller.flat_map(BTreeMap::into_values).collect()
}
