//! The process and the moment of each sample as the store has them, and as `job.c` told them.

use std::collections::HashMap;
use std::ops::Range;

use libstore::{ALL_TIME, Needs, Process, Snapshot, Time};

use crate::session::Session;

/// A line of `job.c`'s output.
#[derive(Debug)]
pub(crate) struct Work {
    pub(crate) pid: u32,
    pub(crate) time: Range<Time>,
}

impl Work {
    pub(crate) fn parse(output: &str) -> Vec<Self> {
        let work = |line: &str| {
            let numbers = Vec::from_iter(line.split(' ').map(|word| word.parse::<Time>().unwrap()));
            Self { pid: numbers[0] as u32, time: numbers[1]..numbers[2] }
        };
        output.lines().map(work).collect()
    }
}

pub(crate) struct Recorded {
    pub(crate) process: Process,
    pub(crate) tick: Range<Time>,
    pub(crate) samples: u64,
}

pub(crate) fn snapshot(session: &Session) -> Snapshot {
    Snapshot::open(&session.directory().join("samples/current"), ALL_TIME).unwrap()
}

/// The samples on disk that have a process.
pub(crate) fn recorded(session: &Session) -> Vec<Recorded> {
    let (mut needs, mut all) = (Needs::default(), Vec::new());
    (needs.processes, needs.ticks) = (true, true);
    let scan = snapshot(session).scan_detailed(
        needs,
        |_| true,
        |block| {
            all.extend(block.samples.iter().filter_map(|row| {
                Some(Recorded {
                    process: block.shared.processes()[row.process?.index()].clone(),
                    tick: block.details.ticks.range(row.tick, block.slice.start..block.slice.end),
                    samples: row.sample.count,
                })
            }));
        },
    );
    assert_eq!(scan.unwrap(), Default::default());
    all
}

/// The samples of each description of process `pid`, while it ran the program of this name.
pub(crate) fn descriptions(all: &[Recorded], pid: u32, program: &str) -> HashMap<Process, u64> {
    let mut found = HashMap::new();
    for Recorded { process, samples, .. } in all {
        if process.pid == pid && process.executable.ends_with(program) {
            *found.entry(process.clone()).or_default() += samples;
        }
    }
    found
}

/// Its arguments, with spaces between.
pub(crate) fn words(process: &Process) -> String {
    process.command_line.to_string_lossy().replace('\0', " ")
}
