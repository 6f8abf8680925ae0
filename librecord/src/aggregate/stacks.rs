//! From a sample to its callers. Only their addresses outlive this module.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;

use libimage::{Code as Place, FileOffset, Registers, StackEnd, StackWalker, Thread};
use libperf::sampling::{Address, Mode, Sample, UserStack};
use libruntime::{Family, Name, NativeFrame, Observation, Reading, Refusal};
use libstore::{Caveat, Frame, Stack};
use rustc_hash::FxHashSet;

use super::address_space::Region;
use super::frames::MappedSample;
use super::open_slice::OpenSlice;
use super::runtimes::{Hosted, UserFrames, interleave};
use super::unwind_tables::{NO_RULES, Needed, UnwindTables};
use crate::model::{Code, CodeId, Lookup, Origin, Request};

/// In one slice. Further stacks with untouched pages wait for the next.
const MOST_HOLES: usize = 128;
/// One request serves for this much of a stack.
const HOLE_SPACING: u64 = 64 << 10;
/// Generated code may push so much more, after it has told its runtime where its frame ends.
const OUTGOING_BYTES: u64 = 256;

/// How stacks are recorded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StackLimits {
    /// The most callers to keep; 0 turns stacks off.
    pub(crate) depth: usize,
    /// The most addresses in a chain from the kernel.
    pub(crate) longest_chain: usize,
    /// The size of a stack's copy; 0 when only frame pointers are followed.
    pub(crate) copy: usize,
}

/// The unwind table of this code has yet to arrive.
pub(super) struct Awaiting(pub(super) CodeId);

fn call_before(return_address: u64) -> Address {
    Address(return_address.wrapping_sub(1))
}

fn is_generated(region: &Region<Arc<Code>>) -> bool {
    matches!(region.code.origin, Origin::Anonymous { .. })
}

fn thread<'a>(mapped: MappedSample<'a>, stack: UserStack<'a>) -> Thread<'a> {
    let UserStack { ip, sp, fp, lr, bytes, .. } = stack;
    let mut thread = Thread::new(Registers { ip, sp, fp, lr }, bytes);
    (thread.general, thread.chain) = (mapped.registers, mapped.sample.user_chain);
    thread
}

pub(super) struct Stacks {
    pub(super) limits: StackLimits,
    pub(super) tables: UnwindTables,
    walker: Option<StackWalker>,
    callers: Vec<Frame>,
    /// Kept only for a process with a runtime.
    user: UserFrames,
    chains_cut: u64,
    /// The threads and the parts of their stacks that were asked to be mapped in this slice.
    holes: FxHashSet<(u32, u64)>,
}

impl Stacks {
    pub(super) fn new(limits: StackLimits) -> Self {
        Self {
            limits,
            tables: UnwindTables::default(),
            walker: None,
            callers: Vec::new(),
            user: UserFrames::default(),
            chains_cut: 0,
            holes: FxHashSet::default(),
        }
    }

    /// Those of the last sample, innermost first.
    pub(super) fn callers(&self) -> &[Frame] {
        &self.callers
    }

    /// Finds the sample's native callers, and gives how much of its stack they are.
    pub(super) fn find_callers(
        &mut self,
        mapped: MappedSample<'_>,
        slice: &mut OpenSlice,
    ) -> Result<Stack, Awaiting> {
        let Sample { kernel_chain, user_chain, mode, .. } = *mapped.sample;
        let user_stack = mapped.user_stack();
        let call_site = |word: &[u8; 8]| call_before(u64::from_ne_bytes(*word));
        self.callers.clear();
        self.user.frames.clear();
        if mode == Mode::Guest {
            // The registers are the guest's, and the host's stack did not lead to them.
            return Ok(Stack::Complete);
        }
        self.callers.extend(
            kernel_chain.iter().skip(1).map(|word| mapped.kernel_frame(call_site(word), slice)),
        );

        // Where the thread left its own code is the leaf, or else the kernel's caller.
        let entry = user_stack
            .map(|stack| stack.ip)
            .or(user_chain.first().copied().map(u64::from_ne_bytes))
            .filter(|_| mode == Mode::Kernel);
        let entry_frame = entry
            .filter(|_| mapped.joins_user_stack())
            .and_then(|ip| mapped.user_frame(Address(ip), slice));
        self.callers.extend(entry_frame);

        let mut stack = match user_stack {
            _ if kernel_chain.len() >= self.limits.longest_chain => {
                self.callers.truncate(kernel_chain.len().saturating_sub(1));
                self.cut_by_kernel()
            }
            _ if entry.is_some() && entry_frame.is_none() => Stack::Failed,
            Some(user_stack) if self.limits.copy > 0 => self.unwind(mapped, user_stack, slice)?,
            _ if user_chain.is_empty() && mode == Mode::Kernel => Stack::Complete,
            _ => {
                if let Some(stack) = user_stack.filter(|stack| !stack.is_32_bit) {
                    self.add_skipped_caller(mapped, stack, slice)?;
                }
                let before = self.callers.len();
                let frames = user_chain
                    .iter()
                    .skip(1)
                    .map_while(|word| mapped.user_frame(call_site(word), slice));
                self.callers.extend(frames);
                // The kernel does not say why it stopped. No caller at all means no frame pointers.
                match self.callers.len() - before {
                    found if found == 0 || found + 1 < user_chain.len() => Stack::Failed,
                    _ if kernel_chain.len() + user_chain.len() >= self.limits.longest_chain => {
                        self.cut_by_kernel()
                    }
                    _ => Stack::Complete,
                }
            }
        };
        if self.callers.len() > self.limits.depth {
            self.callers.truncate(self.limits.depth);
            self.user.frames.clear();
            stack = Stack::TooDeep;
        }
        Ok(stack)
    }

    /// Whether the last sample has frames in which this runtime may be running something.
    pub(super) fn may_be_in(&self, hosted: &Hosted) -> bool {
        self.user.frames.iter().any(|frame| frame.is_generated || !hosted.family.unwinds())
    }

    /// What its runtime needs to know of the last sample.
    pub(super) fn observe(&self, mapped: MappedSample<'_>, hosted: &Hosted, stack: Stack) -> Observation {
        let mut observation = Observation::default();
        observation.time = mapped.sample.time;
        observation.frames.clone_from(&self.user.frames);
        observation.is_whole = stack == Stack::Complete;
        (observation.registers, observation.capture) = (mapped.registers.into(), mapped.capture.into());
        if let Some(copy) = mapped.sample.user_stack.filter(|_| hosted.family != Family::Python) {
            observation.stack = copy.bytes.into();
            observation.frames[0].registers.ip = copy.ip;
        }
        observation
    }

    /// Adds the runtime's frames to the last sample's callers.
    pub(super) fn add_reading(
        &mut self,
        reading: &Reading,
        stack: Stack,
        slice: &mut OpenSlice,
    ) -> Result<Stack, Refusal> {
        interleave((&mut self.callers, stack), &self.user, (reading, self.limits.depth), slice)
    }

    /// Marks the last sample as one that lacks them.
    pub(super) fn add_mark(&mut self, mark: &Name, slice: &mut OpenSlice) {
        self.callers.push(slice.source_frame(mark));
    }

    /// The kernel's chain skips the caller of a function that has no frame record.
    fn add_skipped_caller(
        &mut self,
        mapped: MappedSample<'_>,
        stack: UserStack<'_>,
        slice: &mut OpenSlice,
    ) -> Result<(), Awaiting> {
        let address = Address(stack.ip);
        let Some(region) = mapped.memory.space.find(address) else { return Ok(()) };
        let code = match self.tables.place(mapped, region, address) {
            Ok(code) => code,
            Err(needed) => return Err(self.await_table(*needed, mapped.sample.time, slice)),
        };
        let walker = self.walker.get_or_insert_default();
        let skipped = walker.skipped_return_address(thread(mapped, stack), code);
        self.callers.extend(skipped.and_then(|ip| mapped.user_frame(call_before(ip), slice)));
        Ok(())
    }

    fn await_table(
        &mut self,
        Needed(code, sighting): Needed,
        time: u64,
        slice: &mut OpenSlice,
    ) -> Awaiting {
        let awaiting = Awaiting(code.id);
        if self.tables.await_table(&code, time) {
            slice.questions.requests.push(Request::Unwind(code, sighting));
        }
        awaiting
    }

    /// A copy that is not full has met a page that its thread never touched.
    fn note_hole(&mut self, tid: u32, sp: u64, slice: &mut OpenSlice) {
        if self.holes.len() < MOST_HOLES && self.holes.insert((tid, sp / HOLE_SPACING)) {
            slice.questions.lookups.push(Lookup::StackPages { tid, sp: Address(sp) });
        }
    }

    /// Between slices.
    pub(super) fn tidy(&mut self, now: u64) {
        self.tables.tidy(now);
        self.holes.clear();
    }

    /// Counts a full chain, if the kernel's own limit made it shorter than was asked for.
    fn cut_by_kernel(&mut self) -> Stack {
        self.chains_cut += u64::from(self.limits.longest_chain < self.limits.depth + 2);
        Stack::TooDeep
    }

    /// The caveat for the chains that the kernel cut since the last call.
    pub(super) fn take_caveat(&mut self) -> Option<Caveat> {
        let (limit, stacks) = (self.limits.longest_chain as u64, mem::take(&mut self.chains_cut));
        (stacks > 0).then_some(Caveat::ChainsCut { limit, stacks })
    }

    fn unwind(
        &mut self,
        mapped: MappedSample<'_>,
        stack: UserStack<'_>,
        slice: &mut OpenSlice,
    ) -> Result<Stack, Awaiting> {
        let UserStack { sp, is_32_bit, bytes, .. } = stack;
        if is_32_bit {
            return Ok(Stack::Failed);
        }
        if let Some(region) = mapped.memory.hosted().and(mapped.memory.space.find(Address(stack.ip))) {
            let registers = thread(mapped, stack).registers;
            self.user.frames.push(NativeFrame { registers, is_generated: is_generated(region) });
            self.user.second_at = self.callers.len();
        }
        let mut end = self.walk(mapped, thread(mapped, stack), slice)?;
        let reading = mapped.outcome.and_then(|outcome| outcome.as_ref().as_ref().ok());
        for run in reading.iter().flat_map(|reading| &reading.unwound) {
            match self.follow_run(mapped, stack, run, slice)? {
                Some(further) => end = further,
                None => break,
            }
        }
        Ok(match end {
            StackEnd::Complete => Stack::Complete,
            StackEnd::TooDeep => Stack::TooDeep,
            // A larger copy would not have helped if the kernel could not fill this one.
            StackEnd::CopyEnded if bytes.len() >= self.limits.copy => Stack::CopyEnded,
            StackEnd::CopyEnded => {
                self.note_hole(mapped.sample.task.tid, sp, slice);
                Stack::Failed
            }
            StackEnd::Failed => Stack::Failed,
        })
    }

    /// Goes on through frames that a runtime has unwound, and then by the rules again. `None` if the
    /// walk so far has not led to them.
    fn follow_run(
        &mut self,
        mapped: MappedSample<'_>,
        copy: UserStack<'_>,
        run: &[Registers],
        slice: &mut OpenSlice,
    ) -> Result<Option<StackEnd>, Awaiting> {
        let (Some(mut last), Some(first)) = (self.user.frames.last().copied(), run.first()) else {
            return Ok(None);
        };
        if !last.is_generated || last.registers.sp.abs_diff(first.sp) > OUTGOING_BYTES {
            return Ok(None);
        }
        for &registers in &run[1..] {
            let address = call_before(registers.ip);
            let Some(region) = mapped.memory.space.find(address) else {
                return Ok(Some(StackEnd::Failed));
            };
            if self.callers.len() >= self.limits.depth {
                return Ok(Some(StackEnd::TooDeep));
            }
            self.callers.push(mapped.frame_in(region, address, slice));
            last = NativeFrame { registers, is_generated: is_generated(region) };
            self.user.frames.push(last);
        }
        let rest = copy.bytes.get(last.registers.sp.wrapping_sub(copy.sp) as usize..);
        let Some(rest) = rest.filter(|_| !last.is_generated) else {
            return Ok(Some(StackEnd::CopyEnded));
        };
        let registers = Registers { ip: call_before(last.registers.ip).0, ..last.registers };
        self.walk(mapped, Thread::new(registers, rest), slice).map(Some)
    }

    /// Adds the callers of `thread`, as far as unwind rules lead.
    fn walk(
        &mut self,
        mapped: MappedSample<'_>,
        thread: Thread<'_>,
        slice: &mut OpenSlice,
    ) -> Result<StackEnd, Awaiting> {
        let hosted = mapped.memory.hosted();
        let leaves_generated_code = hosted.is_some_and(|it| it.family.unwinds() && it.refusal.is_none())
            && mapped.outcome.is_none_or(|outcome| outcome.is_ok());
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
            if leaves_generated_code && is_generated(region) {
                last_table = None;
                return Place::Table(&NO_RULES, FileOffset::default());
            }
            let place = self.tables.place(mapped, region, Address(address));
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
        let room = self.limits.depth.saturating_sub(self.callers.len());
        let mut last_image = None;
        let visit = |address, registers| {
            let Some(region) = located.get() else { return };
            let image = match last_image {
                Some((code, image)) if code == region.code.id => image,
                _ => mapped.frame_in(region, Address(address), slice).image,
            };
            last_image = Some((region.code.id, image));
            self.callers.push(Frame { image, offset: region.offset_of(Address(address)) });
            if hosted.is_some() {
                self.user.frames.push(NativeFrame { registers, is_generated: is_generated(region) });
            }
        };
        let walker = self.walker.get_or_insert_default();
        let end = walker.walk_frames(thread, room, locate, visit);
        match missing {
            Some(needed) => Err(self.await_table(*needed, mapped.sample.time, slice)),
            None => Ok(end),
        }
    }
}
