//! One walk through a copy of a thread's stack, from its innermost generated code to its first call
//! from C. Each caller is checked against what the JVM records of it.

use std::ops::Range;

use libimage::Registers;

use super::instructions::{self, Borrowed, Built, LONGEST_CALL, LOOK_AHEAD, LOOK_AROUND};
use super::interpreter::Part;
use super::{Doubts, Jvm};
use crate::{Call, Family, Name, Observation, Process, Reading, Refusal};

const MOST_FRAMES: usize = 2048;
/// A read further than this past the copy follows a wild pointer, not a deep stack.
const PLAUSIBLE_STACK: u64 = 1 << 20;
const LARGEST_ROUTINE_FRAME: u64 = 2 << 10;
const LONGEST_ROUTINE: u64 = 16 << 10;
/// In words below an interpreted frame's pointer. JDK 8 has its instruction one word nearer.
const CALLER_STACK: u64 = 1;
const METHOD: u64 = 3;
const INSTRUCTION: u64 = 8;
/// In words below the pointer of a frame that C called.
const CALL_WRAPPER: u64 = 6;
/// Places among a sample's registers.
const RAX: usize = 0;
const R13: usize = 14;

/// What a frame was doing, which says how much can be known of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Interrupted,
    /// The JVM records nothing for some of these calls.
    CallingNative,
    CallingJava,
}

enum Stop {
    /// The rest of the stack is past the copy, or in the heap.
    Cut,
    Refused(Refusal),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

const UNKNOWN: Stop = Stop::Refused(Refusal::UnknownFrame);

pub(super) struct Walk<'a> {
    jvm: &'a mut Jvm,
    process: &'a dyn Process,
    sample: &'a Observation,
    reading: Reading,
    run: Vec<Registers>,
    doubts: &'a mut Doubts,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        jvm: &'a mut Jvm,
        process: &'a dyn Process,
        sample: &'a Observation,
        doubts: &'a mut Doubts,
    ) -> Self {
        Self { jvm, process, sample, reading: Reading::default(), run: Vec::new(), doubts }
    }

    /// The native walk has stopped at the first frame in generated code.
    pub(super) fn finish(mut self) -> Result<Reading, Refusal> {
        let (first, state) = match &self.sample.frames[..] {
            [leaf] => (leaf.registers, State::Interrupted),
            [.., last] => (last.registers, State::CallingNative),
            [] => return Err(Refusal::Torn),
        };
        match self.runs(first, state) {
            Err(Stop::Refused(refusal)) => return Err(refusal),
            Err(Stop::Cut) if !self.run.is_empty() => self.reading.unwound.push(self.run),
            _ => {}
        }
        Ok(self.reading)
    }

    fn runs(&mut self, mut frame: Registers, mut state: State) -> Result<(), Stop> {
        for _ in 0..MOST_FRAMES {
            self.run.push(frame);
            if state == State::Interrupted || frame.ip != self.jvm.return_to_c {
                let (caller, next) = self.step(frame, state)?;
                if caller.sp <= frame.sp {
                    return Err(UNKNOWN);
                }
                (frame, state) = (caller, next);
                continue;
            }
            self.add_stub(frame, "call stub");
            // The frame that C called knows where Java had left off before.
            self.run.push(self.by_frame_pointer(frame)?);
            self.reading.unwound.push(std::mem::take(&mut self.run));
            let wrapper = self.below(frame.fp, CALL_WRAPPER)?;
            let [sp, ip, fp] = self.jvm.anchor.map(|at| self.word(wrapper.wrapping_add(at)));
            let (sp, ip, fp) = (sp?, ip?, fp?);
            if sp == 0 {
                return Ok(());
            }
            let ip = if ip == 0 { self.below(sp, 1)? } else { ip };
            (frame, state) = (Registers { ip, sp, fp, lr: 0 }, State::CallingNative);
        }
        Err(Stop::Cut)
    }

    /// Names a frame, and gives its caller.
    fn step(&mut self, frame: Registers, state: State) -> Result<(Registers, State), Stop> {
        if let Some(part) = self.jvm.interpreter.part_at(frame.ip) {
            return Ok((self.interpreted(frame, state, part)?, State::CallingJava));
        }
        let blob = self.jvm.code.blob(self.process, frame.ip, self.sample.time)?;
        // A stub too may have taken the place of freed code.
        self.doubts.code_since = self.doubts.code_since.max(blob.first_seen);
        if blob.compiled.is_some() { self.compiled(frame, state) } else { self.stub(frame, state) }
    }

    fn interpreted(
        &mut self,
        frame: Registers,
        state: State,
        part: Part,
    ) -> Result<Registers, Stop> {
        let instruction_at = INSTRUCTION - u64::from(self.jvm.version == 8);
        let is_interrupted = state == State::Interrupted;
        let built = frame.fp.checked_sub(frame.sp).ok_or(UNKNOWN)? / 8;
        if is_interrupted && part == Part::Transition && built < instruction_at {
            self.add_stub(frame, "method entry");
            let sp =
                if built == 0 { self.register(R13) } else { self.below(frame.fp, CALLER_STACK)? };
            return Ok(Registers { sp, ..self.by_frame_pointer(frame)? });
        }
        let address = self.below(frame.fp, METHOD)?;
        let method = self.jvm.method(self.process, address, self.doubts)?;
        let running = method.index_of(self.register(R13)).filter(|_| is_interrupted);
        // Otherwise the frame pointer may be that of a frame further out, past compiled ones.
        if is_interrupted
            && part == Part::Transition
            && running.is_none()
            && !self.is_near_call(frame)
        {
            return Err(UNKNOWN);
        }
        let saved = method.index_of(self.below(frame.fp, instruction_at)?);
        let index = running.or(saved).or(method.is_native().then_some(0)).ok_or(Refusal::Torn)?;
        self.add_method(frame, (address, index))?;
        Ok(Registers { sp: self.below(frame.fp, CALLER_STACK)?, ..self.by_frame_pointer(frame)? })
    }

    /// Whether the interpreter has an interpreted caller's return address in hand.
    fn is_near_call(&self, frame: Registers) -> bool {
        let on_top = [0, 8].map(|at| self.word(frame.sp.wrapping_add(at)).unwrap_or(0));
        let mut candidates = on_top.into_iter().chain([RAX, R13].map(|it| self.register(it)));
        candidates.any(|address| self.jvm.interpreter.part_at(address) == Some(Part::AfterCall))
    }

    fn compiled(&mut self, frame: Registers, state: State) -> Result<(Registers, State), Stop> {
        let blob = self.jvm.code.blob(self.process, frame.ip, self.sample.time)?;
        let (start, frame_bytes) = (blob.range.start, blob.frame_bytes);
        let code = blob.compiled.as_ref().ok_or(UNKNOWN)?;
        let (method, entry, stubs) = (code.method, code.entry, code.stubs);
        let mut ip = frame.ip;
        if state != State::Interrupted && code.traps.contains(&ip) {
            ip = word(self.sample, frame.sp.wrapping_add(code.saved_return))?;
        }
        // A point describes the code that leads up to it.
        let point = code.point_from(ip.wrapping_add(u64::from(state == State::Interrupted)));
        let is_exact = state != State::Interrupted && point.is_some_and(|(at, _)| at == ip);

        if state == State::Interrupted && point.is_some() && ip >= stubs {
            self.add_stub(frame, "call site stub");
            return Ok((self.by_size(frame, Built::Nothing, 0)?, State::CallingJava));
        }
        match point {
            // The wrapper of a native method has no points.
            None => self.add_method(frame, (method, 0))?,
            Some(_) if state == State::CallingJava && !is_exact => return Err(UNKNOWN),
            Some((_, point)) => {
                let scopes = self.jvm.code.scopes(self.process, start, point)?;
                // The nearest point is often in another inlined method than the instruction.
                let is_known = is_exact || self.jvm.describes_all_code;
                let first = if is_known { 0 } else { scopes.len().saturating_sub(1) };
                scopes[first..].iter().try_for_each(|&scope| self.add_method(frame, scope))?;
            }
        }
        let built = match state {
            State::Interrupted if ip <= entry || frame_bytes < 16 => Built::Nothing,
            State::Interrupted => self.built(frame, frame_bytes)?,
            _ => Built::Whole,
        };
        let may_borrow = built == Built::Whole && !is_exact && state != State::CallingJava;
        let frame = if may_borrow { self.without_borrowed(frame, start)? } else { frame };
        Ok((self.by_size(frame, built, frame_bytes)?, State::CallingJava))
    }

    fn without_borrowed(&self, frame: Registers, blob: u64) -> Result<Registers, Stop> {
        let first = frame.ip.saturating_sub(LOOK_AROUND).max(blob);
        let mut code = self.process.bytes(first, frame.ip - first)?;
        let start = code.len();
        code.extend(self.process.bytes_up_to(frame.ip, LOOK_AROUND)?);
        let sp = match instructions::borrowed(&code, start) {
            Borrowed::Bytes(bytes) => frame.sp.wrapping_add(bytes),
            Borrowed::SavedAt(bytes) => self.word(frame.sp.wrapping_add(bytes))?,
        };
        Ok(Registers { sp, ..frame })
    }

    fn stub(&mut self, frame: Registers, state: State) -> Result<(Registers, State), Stop> {
        let blob = self.jvm.code.blob(self.process, frame.ip, self.sample.time)?;
        let (name, code, frame_bytes) = (blob.name.clone(), blob.range.clone(), blob.frame_bytes);
        // The rest of a virtual thread's stack is in the heap, and a foreign upcall has no wrapper.
        if state == State::CallingJava {
            return Err(if frame_bytes == 0 || &*name == "upcall_stub" {
                Stop::Cut
            } else {
                UNKNOWN
            });
        }
        self.add_stub(frame, stub_name(&name));
        if PASS_CALLS_ON.contains(&&*name) && state == State::Interrupted {
            return Ok((self.by_size(frame, Built::Nothing, 0)?, State::CallingJava));
        }
        let built = if state == State::Interrupted {
            self.built(frame, frame_bytes)?
        } else {
            Built::Whole
        };
        if frame_bytes >= 16 || built != Built::Whole {
            return Ok((self.by_size(frame, built, frame_bytes)?, State::CallingNative));
        }
        Ok((self.caller_of_routine(frame, &code)?, State::CallingNative))
    }

    /// Most routines keep a frame pointer, some have no frame, and those of ciphers and digests save
    /// the pointer and then use it for data. The call instruction shows where the caller is.
    fn caller_of_routine(&self, frame: Registers, blob: &Range<u64>) -> Result<Registers, Stop> {
        let target = |caller: &Registers| {
            let address = Some(caller.ip).filter(|&ip| self.jvm.code.contains(ip))?;
            let before = self.process.array(address.wrapping_sub(LONGEST_CALL as u64), 0).ok()?;
            instructions::call_target(&before, address).filter(|target| blob.contains(target))
        };
        let usual = [self.by_size(frame, Built::Nothing, 0), self.by_frame_pointer(frame)];
        let usual = usual.into_iter().flatten().find(|caller| target(caller).is_some());
        let sizes = (16..LARGEST_ROUTINE_FRAME).step_by(8);
        let mut others = sizes.map_while(|size| self.by_size(frame, Built::Whole, size).ok());
        let calls_it = |caller: &Registers| {
            target(caller).is_some_and(|start| frame.ip.wrapping_sub(start) < LONGEST_ROUTINE)
        };
        usual.or_else(|| others.find(calls_it)).ok_or(UNKNOWN)
    }

    fn built(&self, frame: Registers, frame_bytes: u64) -> Result<Built, Stop> {
        Ok(instructions::built(&self.process.bytes_up_to(frame.ip, LOOK_AHEAD)?, frame_bytes))
    }

    fn by_size(&self, frame: Registers, built: Built, frame_bytes: u64) -> Result<Registers, Stop> {
        let sp = frame.sp.wrapping_add(match built {
            Built::Nothing => 8,
            Built::Link => 16,
            Built::Room | Built::Whole => frame_bytes,
        });
        let is_saved = matches!(built, Built::Link | Built::Whole);
        let fp = if is_saved { self.below(sp, 2)? } else { frame.fp };
        Ok(Registers { ip: self.below(sp, 1)?, sp, fp, lr: 0 })
    }

    fn by_frame_pointer(&self, frame: Registers) -> Result<Registers, Stop> {
        self.by_size(Registers { sp: frame.fp, ..frame }, Built::Link, 0)
    }

    fn add_method(&mut self, frame: Registers, scope: (u64, u32)) -> Result<(), Stop> {
        let name = self.jvm.name(self.process, scope, self.doubts)?;
        self.reading.calls.push(Call { name, stack_address: frame.sp });
        Ok(())
    }

    fn add_stub(&mut self, frame: Registers, name: &str) {
        let name = Name::stub(Family::Jvm, name);
        self.reading.calls.push(Call { name, stack_address: frame.sp });
    }

    fn register(&self, place: usize) -> u64 {
        self.sample.registers.get(place).copied().map_or(0, u64::from_ne_bytes)
    }

    fn word(&self, address: u64) -> Result<u64, Stop> {
        word(self.sample, address)
    }

    fn below(&self, address: u64, words: u64) -> Result<u64, Stop> {
        self.word(address.wrapping_sub(8 * words))
    }
}

fn word(sample: &Observation, address: u64) -> Result<u64, Stop> {
    let stop = if sample.offset_in_stack(address) < PLAUSIBLE_STACK { Stop::Cut } else { UNKNOWN };
    sample.stack_word(address).ok_or(stop)
}

/// The blobs that only choose the method which a call goes to.
const PASS_CALLS_ON: [&str; 4] =
    ["vtable chunks", "InlineCacheBuffer", "I2C/C2I adapters", "MethodHandles adapters"];

/// Without the numbers and phases by which versions divide their routines.
fn stub_name(blob: &str) -> &str {
    match blob {
        "vtable chunks" => "vtable or itable stub",
        _ if blob.starts_with("StubRoutines") => "StubRoutines",
        _ => blob,
    }
}
