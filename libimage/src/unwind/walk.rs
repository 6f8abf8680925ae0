//! One walk, from frame to frame.

use gimli::X86_64;

use super::chain::Chain;
use super::evaluate::AllRegisters;
use super::layout::{Mark, SwitchedCall};
use super::rules::Rule;
use super::table::Place;
use super::thread::Stack;
use super::{Architecture, Code, Registers, StackEnd, StackWalker, Thread};

/// A frame's code.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    /// In the process; inside the call, unless the frame was interrupted.
    address: u64,
    place: Option<Place<'a>>,
    pub(super) rule: Rule,
}

impl Site<'_> {
    /// Whether a function begins just after it. A return address that points there was not left by
    /// a call: a fiber's stack is seeded so, and a wrong rule may pick up a pointer to a function.
    #[cold]
    fn precedes_function(self) -> bool {
        self.place.is_some_and(|place| place.table.has_entry_at(place.address.wrapping_add(1)))
    }

    /// Whether its function is sure to have a frame record here.
    fn has_record(self) -> bool {
        match self.rule {
            Rule::Ordinary(offsets) => {
                offsets.end > 8 && self.place.and_then(Place::mark) == Some(Mark::Go)
            }
            Rule::StackSwitch | Rule::InjectedCall => true,
            _ => false,
        }
    }
}

/// A frame with all of its registers.
#[derive(Clone, Copy)]
struct ExactFrame {
    depth: usize,
    registers: AllRegisters,
    is_interrupted: bool,
}

/// A walk goes on until it fails to find a caller, and its error says why.
type Ended = Result<std::convert::Infallible, StackEnd>;

pub(super) struct Walk<'w, Locate, Visit> {
    walker: &'w mut StackWalker,
    thread: Thread<'w>,
    pub(super) stack: Stack<'w>,
    pub(super) architecture: Architecture,
    locate: Locate,
    visit: Visit,
    /// How many more callers are wanted.
    room: usize,
    chain: Chain<'w>,
    /// Restoring every register is slow, so this catches up only when a rule may need them.
    exact: Option<ExactFrame>,
}

impl<'a, 'w, Locate: FnMut(u64) -> Code<'a>, Visit: FnMut(u64, Registers)> Walk<'w, Locate, Visit> {
    pub(super) fn new(
        walker: &'w mut StackWalker,
        thread: Thread<'w>,
        room: usize,
        locate: Locate,
        visit: Visit,
    ) -> Self {
        let stack = Stack { start: thread.registers.sp, bytes: thread.stack };
        let (architecture, chain) = (Architecture::NATIVE, Chain::new(thread.chain));
        Self { walker, thread, stack, architecture, locate, visit, room, chain, exact: None }
    }

    pub(super) fn by_copy(&mut self) -> Ended {
        let (mut registers, mut is_interrupted, mut depth) = (self.thread.registers, true, 0);
        let (mut site, mut callee) = (self.site(registers.ip, true)?, None);
        loop {
            let caller = match site.rule {
                Rule::Ordinary(offsets) => offsets.caller(self.architecture, registers, self.stack),
                Rule::FramePointer => {
                    follow_frame_pointer(self.architecture, registers, self.stack)
                }
                Rule::Outermost | Rule::ContextStart => return Err(StackEnd::Complete),
                Rule::Missing => return Err(StackEnd::Failed),
                Rule::StackSwitch | Rule::FramelessSwitch => {
                    return self.by_chain(site, callee, StackEnd::Failed);
                }
                _ => self.exact_caller(depth, site),
            };
            let caller = match caller {
                Err(StackEnd::CopyEnded) if !is_interrupted && site.has_record() => {
                    return self.by_chain(site, callee, StackEnd::CopyEnded);
                }
                caller => caller?,
            };
            // Coroutines begin so. In an interrupted function a zero is more likely a wrong rule's,
            // and under a signal it is where a null pointer led.
            if caller.ip == 0 && !is_interrupted && !site.rule.interrupts_caller() {
                return Err(StackEnd::Complete);
            }
            // Only a function that has not called yet may be without a frame of its own.
            let least_sp = registers.sp.saturating_add(u64::from(!is_interrupted));
            is_interrupted = site.rule.interrupts_caller();
            if !is_interrupted && caller.sp < least_sp {
                return Err(StackEnd::Failed);
            }
            self.chain.keep_up(self.architecture, registers, caller);
            (registers, callee, depth) = (caller, Some(site), depth + 1);
            site = self.visit_caller(registers, is_interrupted)?;
        }
    }

    /// Goes on through Go's frames by the kernel's chain. Ends with `otherwise` if that gives out.
    #[cold]
    fn by_chain(
        &mut self,
        mut site: Site<'a>,
        mut callee: Option<Site<'a>>,
        otherwise: StackEnd,
    ) -> Ended {
        let mut is_in_entry = false;
        loop {
            let chained = site.has_record().then(|| self.chain.next(self.architecture)).flatten();
            let ip = match (site.rule, chained) {
                (Rule::Outermost, _) => return Err(StackEnd::Complete),
                (_, Some(ip)) => ip,
                (Rule::StackSwitch | Rule::FramelessSwitch, None) => {
                    let (ip, call) = switched_from(site, callee).ok_or(otherwise)?;
                    is_in_entry = call.is_in_entry;
                    ip
                }
                _ if is_in_entry => return Err(StackEnd::Complete),
                _ => return Err(otherwise),
            };
            callee = Some(site);
            let registers = Registers { ip, ..Registers::default() };
            site = self.visit_caller(registers, site.rule.interrupts_caller())?;
        }
    }

    #[inline(always)]
    fn visit_caller(
        &mut self,
        registers: Registers,
        is_interrupted: bool,
    ) -> Result<Site<'a>, StackEnd> {
        let ip = registers.ip;
        self.room = self.room.checked_sub(1).ok_or(StackEnd::TooDeep)?;
        let site = self.site(ip, is_interrupted)?;
        if !is_interrupted && site.rule.may_lack_frame() && site.precedes_function() {
            return Err(StackEnd::Failed);
        }
        (self.visit)(if site.rule.is_planted() { ip } else { site.address }, registers);
        Ok(site)
    }

    /// Each frame passes through here, and a call would return its site through memory.
    #[inline(always)]
    pub(super) fn site(&mut self, ip: u64, is_interrupted: bool) -> Result<Site<'a>, StackEnd> {
        let address = ip.wrapping_sub(u64::from(!is_interrupted));
        match (self.locate)(address) {
            Code::Table(table, offset) => {
                self.architecture = table.layout.architecture;
                let place = table.place(offset);
                let rule = place.map_or(Rule::Missing, |place| self.walker.rule(place));
                Ok(Site { address, place, rule })
            }
            Code::NoTable => Ok(Site { address, place: None, rule: Rule::FramePointer }),
            Code::Unmapped => Err(StackEnd::Failed),
        }
    }

    /// The caller of the frame at `depth`, found with all registers restored on the way there.
    pub(super) fn exact_caller(
        &mut self,
        depth: usize,
        site: Site<'a>,
    ) -> Result<Registers, StackEnd> {
        let Thread { registers, general, .. } = self.thread;
        let mut frame = self.exact.unwrap_or_else(|| ExactFrame {
            depth: 0,
            registers: AllRegisters::new(self.architecture, registers, general),
            is_interrupted: true,
        });
        while frame.depth <= depth {
            let ip = frame.registers.few().ip;
            let site =
                if frame.depth < depth { self.site(ip, frame.is_interrupted)? } else { site };
            frame = ExactFrame {
                depth: frame.depth + 1,
                registers: match self.restore_all(&frame.registers, site, None) {
                    Err(StackEnd::Failed) if depth == 0 && self.room > 0 => {
                        self.past_red_zone(&frame.registers, site)?
                    }
                    registers => registers?,
                },
                is_interrupted: site.rule.interrupts_caller(),
            };
        }
        Ok(self.exact.insert(frame).registers.few())
    }

    /// OpenSSL's SHA-2 keeps its caller's stack pointer just below its own, and a second time in its
    /// frame. That is the first pointer into the stack by which the rule finds a return address.
    #[cold]
    fn past_red_zone(&mut self, all: &AllRegisters, leaf: Site) -> Result<AllRegisters, StackEnd> {
        const MOST_TRIED: usize = 8;
        let found = self.stack.pointers_upwards().take(MOST_TRIED).find_map(|pointer| {
            let caller = self.restore_all(all, leaf, Some(pointer)).ok()?;
            let site = self.site(caller.few().ip, false).ok()?;
            matches!(site.rule, Rule::Ordinary(_) | Rule::Computed).then_some(caller)
        });
        found.ok_or(StackEnd::Failed)
    }

    fn restore_all(
        &mut self,
        all: &AllRegisters,
        site: Site,
        red_zone: Option<u64>,
    ) -> Result<AllRegisters, StackEnd> {
        let (architecture, stack, few) = (self.architecture, self.stack, all.few());
        match site.rule {
            Rule::KernelSignal => all.before_signal(stack),
            Rule::CloneReturn if all.get(X86_64::RAX)? == 0 => Err(StackEnd::Complete),
            Rule::Stub | Rule::CloneReturn => {
                Ok(all.with(return_from_stub(architecture, few, stack)?))
            }
            Rule::FramePointer => {
                let caller = follow_frame_pointer(architecture, few, stack)?;
                Ok(AllRegisters::new(architecture, caller, &[]))
            }
            rule => {
                let row = site.place.and_then(|place| place.row(&mut self.walker.scratch));
                let caller = all.caller(&row.ok_or(StackEnd::Failed)?, stack, red_zone)?;
                if rule != Rule::InjectedCall || architecture != Architecture::Aarch64 {
                    return Ok(caller);
                }
                // The handler pushed the link register, to make room for the return address.
                let few = caller.few();
                Ok(caller.with(Registers {
                    lr: stack.read(few.sp)?,
                    sp: few.sp.wrapping_add(16),
                    ..few
                }))
            }
        }
    }
}

/// The call to a switch, which is known by what the switch runs, and its return address.
fn switched_from<'a>(switch: Site<'a>, callee: Option<Site>) -> Option<(u64, &'a SwitchedCall)> {
    let (place, callee) = (switch.place?, callee?.place?);
    let mut calls = place.table.layout.switched_calls.iter();
    let call = calls.find(|call| call.callee.contains(&callee.address))?;
    let bias = switch.address.wrapping_sub(place.address);
    let return_address = call.site.wrapping_add(bias).wrapping_add(1);
    std::ptr::eq(place.table, callee.table).then_some((return_address, call))
}

/// A frame pointer of 0 says nothing: code without rules may use the register for data.
fn follow_frame_pointer(
    architecture: Architecture,
    Registers { sp, fp, .. }: Registers,
    stack: Stack,
) -> Result<Registers, StackEnd> {
    if fp % 8 != 0 || fp < sp {
        return Err(StackEnd::Failed);
    }
    match architecture.strip(stack.read(fp.wrapping_add(8))?) {
        0 => Err(StackEnd::Failed),
        ip => Ok(Registers { ip, sp: fp.wrapping_add(16), fp: stack.read(fp)?, lr: ip }),
    }
}

fn return_from_stub(
    architecture: Architecture,
    registers: Registers,
    stack: Stack,
) -> Result<Registers, StackEnd> {
    let Registers { sp, lr, .. } = registers;
    Ok(match architecture {
        Architecture::X86_64 => {
            Registers { ip: stack.read(sp)?, sp: sp.wrapping_add(8), ..registers }
        }
        Architecture::Aarch64 => Registers { ip: architecture.strip(lr), ..registers },
    })
}
