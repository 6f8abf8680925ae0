//! Unwinding a copy of a user stack: by the binaries' rules, and where those give out, by what the
//! process's runtime knows.

use std::cell::Cell;
use std::sync::Arc;

use libimage::{Code as Place, FileOffset, Registers, StackEnd, Thread};
use libperf::sampling::{Address, UserStack};
use libruntime::NativeFrame;
use libstore::{Frame, Stack};

use super::frames::MappedSample;
use super::region_tree::Region;
use super::slice_part::SlicePart;
use super::stacks::{Stacks, call_before, thread};
use super::unwind_tables::{NO_RULES, Needed, UnwindTables};
use crate::model::{Code, Origin};

/// Generated code may push so much more, after it has told its runtime where its frame ends.
const OUTGOING_BYTES: u64 = 256;
/// A runtime's frames are looked for among so many native ones, however few of those are kept.
const LEAST_SEARCHED: usize = 128;

fn is_generated(region: &Region<Arc<Code>>) -> bool {
    matches!(region.code.origin, Origin::Anonymous { .. })
}

fn part_from(copy: UserStack<'_>, sp: u64) -> Option<&[u8]> {
    copy.bytes.get(sp.wrapping_sub(copy.sp) as usize..)
}

impl Stacks {
    pub(super) fn unwind(
        &mut self,
        mapped: MappedSample<'_>,
        copy: UserStack<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<Stack, Box<Needed>> {
        if copy.is_32_bit {
            return Ok(Stack::Failed);
        }
        let end = match mapped.memory.hosted() {
            None => self.walk(mapped, thread(mapped, copy), tables, part)?,
            Some(_) => self.walk_with_runtime(mapped, copy, tables, part)?,
        };
        self.user.is_whole = end == StackEnd::Complete;
        Ok(match end {
            StackEnd::Complete => Stack::Complete,
            StackEnd::TooDeep => Stack::TooDeep,
            // A larger copy would not have helped if the kernel could not fill this one.
            StackEnd::CopyEnded if copy.bytes.len() >= self.limits.copy => Stack::CopyEnded,
            StackEnd::CopyEnded => {
                part.note_hole(mapped.sample.task.tid, copy.sp);
                Stack::Failed
            }
            StackEnd::Failed => Stack::Failed,
        })
    }

    fn walk_with_runtime(
        &mut self,
        mapped: MappedSample<'_>,
        copy: UserStack<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<StackEnd, Box<Needed>> {
        let Some(region) = mapped.memory.space.find(Address(copy.ip)) else {
            return Ok(StackEnd::Failed);
        };
        let thread = thread(mapped, copy);
        let is_generated = is_generated(region);
        self.user.frames.push(NativeFrame { registers: thread.registers, is_generated });
        self.user.second_at = self.callers.len();

        let mut end = self.walk(mapped, thread, tables, part)?;
        let reading = mapped.outcome.and_then(|outcome| outcome.as_ref().as_ref().ok());
        for run in reading.iter().flat_map(|reading| &reading.unwound) {
            let is_reached = |(last, first): (&NativeFrame, &Registers)| {
                last.is_generated && last.registers.sp.abs_diff(first.sp) <= OUTGOING_BYTES
            };
            if !self.user.frames.last().zip(run.first()).is_some_and(is_reached) {
                break;
            }
            end = self.go_on_through(&run[1..], mapped, copy, tables, part)?;
        }
        while end == StackEnd::Failed
            && let Some(caller) = self.caller_of_builtin(mapped, copy)
        {
            let before = self.user.frames.len();
            end = self.go_on_through(&[caller], mapped, copy, tables, part)?;
            if self.user.frames.len() == before {
                break;
            }
        }
        Ok(end)
    }

    /// The caller of the last frame by its frame pointer, if its runtime's binary keeps those.
    fn caller_of_builtin(
        &mut self,
        mapped: MappedSample<'_>,
        copy: UserStack<'_>,
    ) -> Option<Registers> {
        let last = self.user.frames.last()?.registers;
        let (file, _) = mapped.memory.file_at(Address(last.ip))?;
        if !mapped.memory.hosted()?.keeps_frame_pointers_in(&file) {
            return None;
        }
        let (thread, mut caller) = (Thread::new(last, part_from(copy, last.sp)?), None);
        let walker = self.walker.get_or_insert_default();
        walker.walk_thread(thread, 1, |_| Place::NoTable, |_, found| caller = Some(found));
        caller
    }

    /// Adds callers that were found without rules, and goes on from the last by the rules.
    fn go_on_through(
        &mut self,
        found: &[Registers],
        mapped: MappedSample<'_>,
        copy: UserStack<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<StackEnd, Box<Needed>> {
        for &registers in found {
            let address = call_before(registers.ip);
            let Some(region) = mapped.memory.space.find(address) else {
                return Ok(StackEnd::Failed);
            };
            if self.room() == 0 {
                return Ok(StackEnd::TooDeep);
            }
            self.callers.push(mapped.frame_in(region, address, part));
            self.user.frames.push(NativeFrame { registers, is_generated: is_generated(region) });
        }
        let Some(&NativeFrame { registers, is_generated }) = self.user.frames.last() else {
            return Ok(StackEnd::Failed);
        };
        match part_from(copy, registers.sp) {
            Some(rest) if !(is_generated && mapped.is_unwound_by_runtime()) => {
                let registers = Registers { ip: call_before(registers.ip).0, ..registers };
                self.walk(mapped, Thread::new(registers, rest), tables, part)
            }
            _ => Ok(StackEnd::CopyEnded),
        }
    }

    /// How many more callers are wanted.
    fn room(&self) -> usize {
        match &self.user.frames[..] {
            [] => self.limits.depth.saturating_sub(self.callers.len()),
            [_, callers @ ..] => {
                self.limits.depth.max(LEAST_SEARCHED).saturating_sub(callers.len())
            }
        }
    }

    /// Adds the callers of `thread`, as far as unwind rules lead.
    fn walk(
        &mut self,
        mapped: MappedSample<'_>,
        thread: Thread<'_>,
        tables: &UnwindTables,
        part: &mut SlicePart,
    ) -> Result<StackEnd, Box<Needed>> {
        let has_runtime = mapped.memory.hosted().is_some();
        let (stops_at_generated_code, room) = (mapped.is_unwound_by_runtime(), self.room());
        // Frames come in runs within one region, so what was found for the last is tried first.
        let (located, mut missing) = (Cell::<Option<&Region<_>>>::new(None), None);
        let mut last_table = None;
        let locate = |address: u64| {
            let near = located.get().filter(|last| last.range.contains(&Address(address)));
            if let Some((table, bias)) = last_table.filter(|_| near.is_some()) {
                return Place::Table(table, FileOffset(address.wrapping_add(bias)));
            }
            let Some(region) = near.or_else(|| mapped.memory.space.find(Address(address))) else {
                return Place::Unmapped;
            };
            located.set(Some(region));
            if stops_at_generated_code && is_generated(region) {
                last_table = None;
                return Place::Table(&NO_RULES, FileOffset::default());
            }
            let place = tables.place(mapped, region, Address(address));
            let place = place.map_err(|needed| missing = Some(needed)).unwrap_or(Place::Unmapped);
            last_table = match place {
                // Each function of a jitdump may have another.
                Place::Table(table, offset) if !region.code.is_growing() => {
                    Some((table, offset.0.wrapping_sub(address)))
                }
                _ => None,
            };
            place
        };
        let mut last_image = None;
        let visit = |address, registers| {
            let Some(region) = located.get() else { return };
            let image = match last_image {
                Some((code, image)) if code == region.code.id => image,
                _ => mapped.frame_in(region, Address(address), part).image,
            };
            last_image = Some((region.code.id, image));
            self.callers.push(Frame { image, offset: region.offset_of(Address(address)) });
            if has_runtime {
                self.user
                    .frames
                    .push(NativeFrame { registers, is_generated: is_generated(region) });
            }
        };
        let walker = self.walker.get_or_insert_default();
        let end = walker.walk_thread(thread, room, locate, visit);
        missing.map_or(Ok(end), Err)
    }
}
