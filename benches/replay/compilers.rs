//! Recording a real C++ build, with a copy of each sample's stack.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::Duration;

use libperf::sampling::{Change, Layout, Plan, Sample, Sampler, Stacks, Target, now};
use oprofiled::replay::encode;

use crate::Outcome;

pub(crate) const LAYOUT: Layout =
    Layout { fixed_period: Some(1_000_000), chain: true, user_stack: true, cgroup: true };
/// Each unit is another program, since its templates get other arguments.
const SCRIPT: &str = "seq 1 8 | xargs -P2 -I@ g++ -std=c++20 -O2 -g -DUNIT=@ -c unit.cpp -o @.o";

/// All of it is in the order of time.
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) changes: Vec<(u64, Change)>,
    /// Each with its time and its CPU, as a record of [`LAYOUT`].
    pub(crate) samples: Vec<(u64, u32, Vec<u8>)>,
}

pub(crate) fn record() -> Outcome<Recording> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("unit.cpp"), include_str!("../peers/unit.cpp"))?;
    let events = libperf::host_events()?.resolve(&["CPU_CLOCK:997hz".into()], true)?;
    let (target, stacks) = (Target::System, Stacks::Copied(32 << 10));
    let mut sampler =
        Sampler::open(Plan { target, events, stacks, depth: 128, ring_samples: None })?;
    sampler.set_enabled(true);
    let mut shell = Command::new("sh").args(["-c", SCRIPT]).current_dir(&directory).spawn()?;

    let (mut recording, mut family) = (Recording::default(), HashSet::from([shell.id()]));
    while shell.try_wait()?.is_none() {
        sampler.wait(Duration::from_millis(20), false);
        let (horizon, mut changes) = (now(), Vec::new());
        sampler.read_changes(&mut changes);
        changes.sort_by_key(|(time, _)| *time);
        for (_, change) in &changes {
            if let Change::Fork { child, parent } = change
                && family.contains(&parent.pid)
            {
                family.insert(child.pid);
            }
        }
        recording.changes.extend(changes);
        sampler.read_samples(|batches| {
            for batch in batches {
                let cpu = batch.cpu;
                batch.read_before(horizon, |sample: &Sample<'_>| {
                    if family.contains(&sample.task.pid) {
                        let mut record = Vec::new();
                        encode(sample, LAYOUT, &mut record);
                        recording.samples.push((sample.time, cpu, record));
                    }
                });
            }
        });
    }
    recording.changes.sort_by_key(|(time, _)| *time);
    recording.samples.sort_by_key(|(time, ..)| *time);
    Ok(shell.wait()?.success().then_some(recording).ok_or("the build failed")?)
}
