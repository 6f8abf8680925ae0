//! HotSpot, from the tables that it exports for debuggers and the copy of the stack.
//!
//! Its memory is read up to a tenth of a second after the sample, when a class may have been
//! unloaded or its code freed, and another put in the same place. So a stack is named only if nothing
//! can have been freed in between, or if all of it was seen both before and after.

mod code_cache;
mod compiled;
mod epoch;
mod instructions;
mod interpreter;
mod methods;
mod stream;
mod tables;
mod walk;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Family, Instructions, Name, Observation, Process, Reading, Refusal, Runtime};
use code_cache::CodeCache;
use compiled::Scope;
use epoch::{Counters, Epoch, Moment};
use interpreter::Interpreter;
use methods::{Method, Methods};
use tables::Tables;
pub(crate) use tables::{Build, EXPORTS, is_in};
use walk::Walk;

const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];
/// From this version on, only a collection frees code.
const WITHOUT_SWEEPER: u32 = 20;

pub(crate) struct HotSpot {
    build: Build,
    bias: u64,
    epoch: Epoch,
    /// `None` until it has run Java.
    jvm: Option<Result<Jvm, Refusal>>,
}

/// A JVM that has started.
struct Jvm {
    version: u32,
    counters: Counters,
    code: CodeCache,
    interpreter: Interpreter,
    methods: Methods,
    /// Where a method that C called returns to.
    return_to_c: u64,
    /// Where that call keeps the stack, instruction and frame pointers of the last Java frame.
    anchor: [u64; 3],
    /// Whether `-XX:+DebugNonSafepoints` has it record the inlined methods of every instruction.
    describes_all_code: bool,
    /// Whether its flags have made the sweeper quicker than it usually is.
    sweeps_eagerly: bool,
    /// The reading under way, and the names that it has made.
    moment: Moment,
    names: FxHashMap<Scope, Name>,
}

/// What a stack was named by, and since when all of that is known to have been in place.
#[derive(Default)]
struct Doubts {
    methods: Vec<u64>,
    methods_since: u64,
    code_since: u64,
}

impl Jvm {
    fn read(process: &dyn Process, tables: &Tables) -> Result<Self, Refusal> {
        let version = match tables.variable("JDK_Version::_current") {
            // JDK 8 calls itself 1.8, and its VM 25.
            Ok(current) => u32::from(process.u8(current, tables.offset("JDK_Version::_major")?)?),
            Err(_) => process.u32(tables.variable("Abstract_VM_Version::_vm_major_version")?, 0)?,
        };
        if !VERSIONS.contains(&version) {
            return Err(Family::Jvm.unsupported(format!("Java {version}")));
        }
        let anchor = |field: &str| {
            let field = tables.offset(&format!("JavaFrameAnchor::_last_Java_{field}"))?;
            Ok(tables.offset("JavaCallWrapper::_anchor")? + field)
        };
        let flags = tables.flags(process)?;
        let flag = |name| flags.get(name).map(|&address| process.array(address, 0)).transpose();
        let is_above =
            |name, usual| Ok(flag(name)?.is_some_and(|it| u64::from_ne_bytes(it) > usual));
        let sweeps_eagerly = is_above("StartAggressiveSweepingAt", 10)?
            || is_above("NmethodSweepActivity", 10)?
            || flag("SweeperThreshold")?.is_some_and(|percent| f64::from_ne_bytes(percent) < 0.05);
        Ok(Self {
            version,
            sweeps_eagerly,
            counters: Counters::find(process, tables)?,
            code: CodeCache::new(process, tables, version)?,
            interpreter: Interpreter::read(process, tables)?,
            methods: Methods::new(tables, version)?,
            return_to_c: process
                .u64(tables.variable("StubRoutines::_call_stub_return_address")?, 0)?,
            anchor: [anchor("sp")?, anchor("pc")?, anchor("fp")?],
            describes_all_code: flag("DebugNonSafepoints")?.is_some_and(|value| value[0] != 0),
            moment: Moment::default(),
            names: FxHashMap::default(),
        })
    }

    fn method(
        &mut self,
        process: &dyn Process,
        address: u64,
        doubts: &mut Doubts,
    ) -> Result<Arc<Method>, Refusal> {
        let found = self.methods.get(process, address, self.moment);
        doubts.methods.push(address);
        let since = found.as_ref().ok().and_then(|(_, since)| *since);
        doubts.methods_since = doubts.methods_since.max(since.unwrap_or(u64::MAX));
        found.map(|(method, _)| method)
    }

    fn name(
        &mut self,
        process: &dyn Process,
        scope: Scope,
        doubts: &mut Doubts,
    ) -> Result<Name, Refusal> {
        let method = self.method(process, scope.0, doubts)?;
        Ok(self.names.entry(scope).or_insert_with(|| method.name_at(scope.1)).clone())
    }
}

impl HotSpot {
    pub(crate) fn new(build: &Build, bias: u64) -> Self {
        Self { build: build.clone(), bias, epoch: Epoch::default(), jvm: None }
    }

    /// The JVM may still be starting, so nothing but the epoch is kept of this.
    fn look(&mut self, process: &dyn Process) -> Result<Epoch, Refusal> {
        let tables = Tables::read(process, &self.build, self.bias)?;
        self.epoch.update(process, &Counters::find(process, &tables)?)
    }

    fn read_all(
        &mut self,
        process: &dyn Process,
        samples: &[&Observation],
    ) -> Result<Vec<Result<Reading, Refusal>>, Refusal> {
        let start = || Jvm::read(process, &Tables::read(process, &self.build, self.bias)?);
        // A JVM runs some generated code while it starts, and any other fault may pass too.
        let lasting = self.jvm.take().filter(|jvm| match jvm {
            Ok(jvm) => !jvm.interpreter.has_grown(process),
            Err(refusal) => matches!(refusal, Refusal::Unsupported { .. }),
        });
        let jvm =
            self.jvm.insert(lasting.unwrap_or_else(start)).as_mut().map_err(|it| it.clone())?;

        let before = self.epoch.update(process, &jvm.counters)?;
        jvm.moment = Moment { reading: jvm.moment.reading + 1, epoch: before.number };
        jvm.code.begin_reading(jvm.moment.reading);
        let walks = Vec::from_iter(samples.iter().map(|sample| {
            let mut doubts = Doubts::default();
            (Walk::new(jvm, process, sample, &mut doubts).finish(), doubts)
        }));
        jvm.names = FxHashMap::default();
        let frees_only_in_collections =
            jvm.version >= WITHOUT_SWEEPER || !jvm.sweeps_eagerly && jvm.code.is_roomy(process);
        let after = self.epoch.update(process, &jvm.counters)?;

        let mut outcomes = Vec::new();
        for ((mut outcome, doubts), sample) in walks.into_iter().zip(samples) {
            let is_quiet = after == before && before.since <= sample.time;
            let has_methods = is_quiet || doubts.methods_since <= sample.time;
            let has_code =
                is_quiet && frees_only_in_collections || doubts.code_since <= sample.time;
            if !has_methods || !has_code {
                outcome = Err(Refusal::MayBeFreed);
            }
            if is_quiet && outcome.is_ok() {
                doubts.methods.iter().for_each(|&it| jvm.methods.note_running(it, after.number));
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }
}

impl Runtime for HotSpot {
    fn instructions(&self) -> Option<Instructions> {
        None
    }

    fn memory(&self) -> usize {
        let jvm = self.jvm.iter().flatten();
        jvm.map(|jvm| jvm.code.memory + jvm.methods.memory).sum()
    }

    fn read(
        &mut self,
        process: &dyn Process,
        samples: &[&Observation],
    ) -> Vec<Result<Reading, Refusal>> {
        if samples.is_empty() {
            // Without this, the first samples count as taken in another epoch.
            let _ = self.look(process);
            return Vec::new();
        }
        self.read_all(process, samples).unwrap_or_else(|refusal| vec![Err(refusal); samples.len()])
    }
}
