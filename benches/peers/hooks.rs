//! A tool's hooks in the scheduler, switched on and off while one pgbench runs.
//!
//! A VM's speed drifts by a tenth within seconds, which hides a part of a percent from any
//! comparison of whole runs. Neighbouring tenths of a second have nearly the same speed.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::{self, Command};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use aya::programs::{BtfTracePoint, ProgramError, loaded_programs};
use aya::{Btf, Ebpf};

use crate::Outcome;
use crate::processes::{descriptor_numbers, run};

const TURN: Duration = Duration::from_millis(100);
/// Hooking a tracepoint interrupts every CPU, so a turn begins only after this.
const SETTLING: Duration = Duration::from_millis(25);

/// They outlive their tool, with the maps that it filled.
pub(crate) struct Hooks(Vec<BtfTracePoint>);

/// Two turns, in microseconds since 1970.
pub(crate) struct Pair {
    hooked: Range<u128>,
    alone: Range<u128>,
}

impl Hooks {
    /// `names` are those of the process's programs on BTF tracepoints.
    pub(crate) fn of(pid: u32, names: &[&'static str]) -> Outcome<Self> {
        let ids = descriptor_numbers(pid, "prog_id:")?;
        let find = |name: &'static str| -> Outcome<BtfTracePoint> {
            let mut own = loaded_programs().flatten().filter(|it| ids.contains(&it.id().into()));
            let info = own.find(|it| it.name_as_str() == Some(name));
            let info = info.ok_or(format!("process {pid} has no BPF program {name}"))?;
            #[expect(
                unsafe_code,
                reason = "aya cannot tell one kind of tracing program from another"
            )]
            // SAFETY: the caller names only programs of this kind.
            Ok(unsafe { BtfTracePoint::from_program_info(info, name.into()) }?)
        };
        Ok(Self(names.iter().copied().map(find).collect::<Outcome<_>>()?))
    }

    /// Programs that do nothing, on the tracepoints that waits need.
    pub(crate) fn empty(directory: &Path) -> Outcome<Self> {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/empty_hooks.c");
        let object = directory.join("empty_hooks.o");
        run(Command::new("clang-14")
            .args(["-target", "bpfel", "-O2", "-c", source, "-o"])
            .arg(&object))?;
        let (mut loaded, types) = (Ebpf::load_file(object)?, Btf::from_sys_fs()?);
        for (name, program) in loaded.programs_mut() {
            <&mut BtfTracePoint>::try_from(program)?.load(name, &types)?;
        }
        Self::of(process::id(), &["sched_switch", "sched_exit_tp"])
    }

    /// The tool must have ended. Each side comes first equally often.
    pub(crate) fn alternate(&mut self, pairs: usize) -> Outcome<Vec<Pair>> {
        let pair = |index: usize| {
            Ok(if index.is_multiple_of(2) {
                Pair { hooked: self.turn(true)?, alone: self.turn(false)? }
            } else {
                Pair { alone: self.turn(false)?, hooked: self.turn(true)? }
            })
        };
        (0..pairs).map(pair).collect()
    }

    /// Both sides begin by hooking, so that both feel what that stirs up.
    fn turn(&mut self, stays_hooked: bool) -> Outcome<Range<u128>> {
        let links = self.0.iter_mut().map(|hook| hook.attach().and_then(|id| hook.take_link(id)));
        let mut links = links.collect::<Result<Vec<_>, ProgramError>>()?;
        if !stays_hooked {
            links.clear();
        }
        let now = || SystemTime::UNIX_EPOCH.elapsed().map(|time| time.as_micros());
        sleep(SETTLING);
        let start = now()?;
        sleep(TURN);
        Ok(start..now()?)
    }
}

/// Each pair's slowdown in percent, from the files that `pgbench --log` left in `logs`.
pub(crate) fn slowdowns(pairs: &[Pair], logs: &Path) -> Outcome<Vec<f64>> {
    let mut commits = Vec::new();
    for log in fs::read_dir(logs)? {
        for line in fs::read_to_string(log?.path())?.lines() {
            // The last line of a pgbench that was killed may be cut short.
            if let [_, _, _, _, seconds, micros] = Vec::from_iter(line.split(' '))[..] {
                commits.push(seconds.parse::<u128>()? * 1_000_000 + micros.parse().unwrap_or(0));
            }
        }
    }
    commits.sort_unstable();
    let rate = |turn: &Range<u128>| {
        let before = |time: u128| commits.partition_point(|&commit| commit < time);
        (before(turn.end) - before(turn.start)) as f64 / (turn.end - turn.start) as f64
    };
    Ok(pairs.iter().map(|pair| 100.0 * (rate(&pair.alone) / rate(&pair.hooked) - 1.0)).collect())
}
