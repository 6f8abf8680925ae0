//! Finding out which processes host a runtime.
//!
//! A file with a runtime's name is asked about as soon as it is mapped, so that the first samples
//! have their frames. Any other program is asked about once it has lasted and is sampled.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use libperf::sampling::{Instructions, Task};
use libruntime::{Description, Family, Name, Refusal, Runtime};
use rustc_hash::FxHashMap;

use crate::aggregate::identity::Program;
use crate::aggregate::process::Process;
use crate::aggregate::region_tree::Region;
use crate::model::{Code, CodeId, Origin, ProcessKey, Questions, Request, RuntimeSetup, Sighting};

/// A process without a runtime has its files looked over this often, while it is sampled. That
/// makes up for a request that was dropped.
const SEARCH_INTERVAL: u64 = 10_000_000_000;
/// A file that takes longer is done without until then.
const PATIENCE: u64 = 3_000_000_000;

/// The runtime in one process.
#[derive(Clone)]
pub(in crate::aggregate) struct Hosted {
    pub(in crate::aggregate) process: ProcessKey,
    pub(in crate::aggregate) family: Family,
    /// The mark of all its samples, if none can have frames.
    pub(in crate::aggregate) refusal: Option<Name>,
    /// That of its instructions, which its children share.
    serial: u32,
    pub(in crate::aggregate) instructions: Option<Instructions>,
    file: Arc<Path>,
    description: Arc<Description>,
    bias: u64,
}

/// It is filled when the answer comes, and so also for samples that were taken before.
pub(in crate::aggregate) type HostedSlot = Arc<OnceLock<Hosted>>;

impl Hosted {
    pub(super) fn start(&self) -> Result<Box<dyn Runtime>, Refusal> {
        self.description.start(self.bias)
    }

    /// V8's builtins are in its binary, have no unwind rules, and keep frame pointers as its
    /// generated code does.
    pub(in crate::aggregate) fn keeps_frame_pointers_in(&self, file: &Code) -> bool {
        self.family == Family::V8 && self.file == file.label
    }

    /// Whether `capture` leaves nothing to read, as in the threads of a C library. V8's captures
    /// may have missed frames, and are held against the stack.
    pub(in crate::aggregate) fn is_absent_from(&self, capture: &[u8]) -> bool {
        self.family == Family::Python && libruntime::Instructions::found_nothing(capture)
    }

    /// Whether it needs a capture, and `capture` is none of its own.
    pub(in crate::aggregate) fn lacks(&self, capture: &[u8]) -> bool {
        self.instructions.is_some() && !libruntime::Instructions::made(self.serial, capture)
    }
}

/// A process's mapping of a file that may be a runtime.
struct Candidate {
    process: ProcessKey,
    slot: Weak<OnceLock<Hosted>>,
    file: Arc<Path>,
    addresses: Range<u64>,
    offset: u64,
}

struct Asked {
    code: Arc<Code>,
    time: u64,
    candidates: Vec<Candidate>,
}

#[derive(Default)]
pub(in crate::aggregate) struct Discovery {
    setup: RuntimeSetup,
    depth: u16,
    known: FxHashMap<CodeId, (Weak<Code>, Option<Arc<Description>>)>,
    asked: FxHashMap<CodeId, Asked>,
    last_serial: u32,
    /// Those that were found since this was last emptied.
    pub(in crate::aggregate) found: Vec<HostedSlot>,
}

impl Discovery {
    pub(in crate::aggregate) fn new(setup: RuntimeSetup, depth: usize) -> Self {
        Self { setup, depth: depth.try_into().unwrap_or(u16::MAX), ..Self::default() }
    }

    pub(in crate::aggregate) fn is_asking(&self) -> bool {
        !self.asked.is_empty()
    }

    /// Takes a region that `process` has just been seen to map.
    pub(in crate::aggregate) fn note_mapped(
        &mut self,
        process: &mut Process,
        region: &Region<Arc<Code>>,
        (task, time): (Task, u64),
        questions: &mut Questions,
    ) {
        if !self.setup.families.is_empty() && Family::is_suggested_by(&region.code.label) {
            self.consider(process, region, (task, time), questions);
        }
    }

    /// Looks over the files of a process that is due for that.
    #[cold]
    pub(in crate::aggregate) fn search(
        &mut self,
        process: &mut Process,
        (task, time): (Task, u64),
        questions: &mut Questions,
    ) {
        if self.setup.families.is_empty() || process.memory.hosted().is_some() {
            return process.next_runtime_search = u64::MAX;
        }
        process.next_runtime_search = time + SEARCH_INTERVAL;
        let Program::File(program) = process.identity.program.clone() else { return };
        for region in process.memory.space.clone().regions() {
            if region.code.label == program || Family::is_suggested_by(&region.code.label) {
                self.consider(process, region, (task, time), questions);
            }
        }
    }

    fn consider(
        &mut self,
        process: &mut Process,
        Region { range, offset, code }: &Region<Arc<Code>>,
        (task, time): (Task, u64),
        questions: &mut Questions,
    ) {
        let known = self.known.get(&code.id).map(|(_, description)| description.clone());
        let is_file = matches!(code.origin, Origin::File { .. });
        if !is_file || matches!(known, Some(None)) || process.memory.hosted().is_some() {
            return;
        }
        let candidate = Candidate {
            process: process.identity.key,
            slot: Arc::downgrade(process.memory.runtime.get_or_insert_default()),
            file: code.label.clone(),
            addresses: range.start.0..range.end.0,
            offset: *offset,
        };
        if let Some(description) = known.flatten() {
            return self.host(candidate, &description, questions);
        }
        let ask = || {
            let (ancestors, range) = (process.memory.ancestors, range.clone());
            let sighting = Sighting { task, ancestors, address: range.start, range };
            questions.requests.push(Request::Runtime(code.clone(), sighting));
            Asked { code: code.clone(), time, candidates: Vec::new() }
        };
        self.asked.entry(code.id).or_insert_with(ask).candidates.push(candidate);
    }

    /// Takes the answer about a file.
    pub(in crate::aggregate) fn learn(
        &mut self,
        code: CodeId,
        description: Option<Arc<Description>>,
        is_current: impl Fn(ProcessKey) -> bool,
        questions: &mut Questions,
    ) {
        let Some(Asked { code, candidates, .. }) = self.asked.remove(&code) else { return };
        let description = description.filter(|it| self.setup.families.contains(&it.family()));
        for candidate in candidates {
            // Its samples may outlast it, but its PID is no longer its own.
            let mut unsent = Questions::default();
            let questions =
                if is_current(candidate.process) { &mut *questions } else { &mut unsent };
            if let Some(description) = &description {
                self.host(candidate, description, questions);
            }
        }
        self.known.insert(code.id, (Arc::downgrade(&code), description));
    }

    fn host(
        &mut self,
        Candidate { process, slot, file, addresses, offset }: Candidate,
        description: &Arc<Description>,
        questions: &mut Questions,
    ) {
        let slot = slot.upgrade().filter(|slot| slot.get().is_none());
        let Some((slot, bias)) = slot.zip(description.bias(addresses, offset)) else { return };
        self.last_serial = self.last_serial.wrapping_add(1);
        let (family, serial) = (description.family(), self.last_serial);
        let instructions = description.start(bias).and_then(|runtime| {
            match (runtime.instructions(), &self.setup.capture_error) {
                (Some(_), Some(cause)) => Err(family.without_captures(cause)),
                (instructions, _) => Ok(instructions.map(|it| it.to_bytes(serial, self.depth))),
            }
        });
        let refusal = instructions.as_ref().err().map(|refusal| Name::missing(family, refusal));
        let (instructions, description) = (instructions.unwrap_or(None), description.clone());
        questions.instructions.extend(instructions.map(|bytes| (process.pid, Some(bytes))));
        let hosted =
            Hosted { process, family, refusal, serial, instructions, file, description, bias };
        slot.get_or_init(|| hosted);
        self.found.push(slot);
    }

    /// Gives a forked child, which has its parent's slot, one of its own.
    pub(in crate::aggregate) fn inherit(child: &mut Process, questions: &mut Questions) {
        let Some(slot) = child.memory.runtime.take() else { return };
        let Some(theirs) = slot.get() else { return child.next_runtime_search = 0 };
        let process = child.identity.key;
        questions.instructions.extend(theirs.instructions.map(|bytes| (process.pid, Some(bytes))));
        child.memory.runtime = Some(Arc::new(Hosted { process, ..theirs.clone() }.into()));
    }

    /// Takes a process that has ended or run exec, or is no longer followed.
    pub(in crate::aggregate) fn release(process: &Process, questions: &mut Questions) {
        if process.memory.hosted().is_some_and(|hosted| hosted.instructions.is_some()) {
            questions.instructions.push((process.identity.key.pid, None));
        }
    }

    pub(in crate::aggregate) fn give_up_on(&mut self, code: CodeId) {
        self.asked.remove(&code);
    }

    pub(in crate::aggregate) fn give_up_on_late(&mut self, now: u64) {
        self.asked.retain(|_, asked| asked.time + PATIENCE > now);
    }

    /// Between slices.
    pub(in crate::aggregate) fn tidy(&mut self) {
        self.known.retain(|_, (code, _)| code.strong_count() > 0);
    }
}
