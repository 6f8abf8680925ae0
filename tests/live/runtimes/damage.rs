//! Real processes, read through seeded damage, with made-up stacks and captures. Nothing may panic.

use std::cell::{Cell, RefCell};
use std::fs::File;

use harness::need;
use libimage::Registers;
use libperf::procfs::{self, ProcessMemory};
use libruntime::{Description, Family, NativeFrame, Observation, Process, Refusal};
use proptest::prelude::*;
use proptest::test_runner::{TestRng, TestRunner};

use super::builds::{Build, javas, nodes, pythons};

const STACK: u64 = 0x7000_0000;
const WORDS: u64 = 128;

struct Damaged {
    memory: ProcessMemory,
    random: RefCell<TestRng>,
    /// One read in so many has a byte changed.
    odds: Cell<u32>,
}

impl Process for Damaged {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Refusal> {
        self.memory.read(address, bytes).map_err(|_| Refusal::Torn)?;
        let mut random = self.random.borrow_mut();
        if !bytes.is_empty() && random.random_ratio(1, self.odds.get()) {
            bytes[random.random_range(..bytes.len())] =
                [0, 0xff, random.random()][random.random_range(..3_usize)];
        }
        Ok(())
    }

    fn now(&self) -> u64 {
        0
    }
}

fn observation(random: &mut TestRng, code: &[(u64, u64)]) -> Observation {
    let word = |random: &mut TestRng| match random.random_range(0..5) {
        0 => STACK + 8 * random.random_range(..WORDS),
        1 => random.random(),
        2 => random.random_range(0..4),
        _ => {
            let (start, end) = code[random.random_range(..code.len())];
            random.random_range(start..end.min(start + (256 << 10)))
        }
    };
    let mut sample = Observation::default();
    (sample.time, sample.is_whole) = (1, random.random());
    for depth in 0..random.random_range(1..4) {
        let registers =
            Registers { ip: word(random), sp: STACK + 64 * depth, fp: word(random), lr: 0 };
        sample.frames.push(NativeFrame { registers, is_generated: random.random() });
    }
    sample.stack = (0..WORDS).flat_map(|_| word(random).to_ne_bytes()).collect();
    // A header, and frames whose two texts are short.
    sample.capture =
        [random.random_range(0..2_u64) << 32, word(random)].map(u64::to_ne_bytes).concat();
    for _ in 0..random.random_range(0..5) {
        let texts = random.random::<u64>() & 0x0307_000f_0707_000f;
        let fields =
            [word(random), word(random), word(random), texts, random.random(), random.random()];
        sample.capture.extend(fields.map(u64::to_ne_bytes).concat());
    }
    sample
}

fn read_through_damage(build: &Build, program: &str, arguments: &str) {
    let session = build.session_with(program);
    let held = session.hold(&format!("exec {} {arguments} 0", build.program()));
    let mappings = procfs::process(held.0.id()).mappings;
    let (description, bias) = mappings
        .iter()
        .filter(|mapping| Family::is_suggested_by(&mapping.path))
        .find_map(|mapping| {
            let description = Description::of(&File::open(&mapping.path).ok()?).ok()??;
            let bias =
                description.bias(mapping.range.start.0..mapping.range.end.0, mapping.offset)?;
            Some((description, bias))
        })
        .unwrap();
    let is_wanted = |path: &std::path::Path| path.is_absolute() != description.family().unwinds();
    let code = mappings.iter().filter(|mapping| is_wanted(&mapping.path));
    let code = Vec::from_iter(code.map(|mapping| (mapping.range.start.0, mapping.range.end.0)));

    let mut runner = TestRunner::new(harness::seeded(12));
    let memory = ProcessMemory::open(held.0.id()).unwrap();
    let process = Damaged { memory, random: runner.new_rng().into(), odds: Cell::new(1) };
    let (mut read, mut refused) = (0, 0);
    for case in 0..runner.config().cases {
        let mut runtime = description.start(bias).unwrap();
        // The tables of a JVM take thousands of reads, and must sometimes get through.
        for odds in [if case % 2 == 0 { 500 } else { u32::MAX }, 4, 30] {
            process.odds.set(odds);
            let samples = Vec::from_iter((0..200).map(|_| observation(runner.rng(), &code)));
            let outcomes = runtime.read(&process, &Vec::from_iter(&samples));
            assert_eq!(outcomes.len(), samples.len());
            read += outcomes.iter().flatten().filter(|reading| !reading.calls.is_empty()).count();
            refused += outcomes.iter().filter(|outcome| outcome.is_err()).count();
        }
    }
    assert!(refused > 100 && (read > 0 || description.family() == Family::V8), "{read}, {refused}");
    held.release();
}

#[test]
fn damaged_memory_and_captures_cause_no_panic() {
    read_through_damage(&need!(javas()).pop().unwrap(), "java/Turns.java", "-cp . Turns");
    read_through_damage(&need!(pythons()).pop().unwrap(), "python/turns.py", "turns.py");
    read_through_damage(&need!(nodes()).pop().unwrap(), "javascript/turns.js", "turns.js");
}
