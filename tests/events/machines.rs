//! Machines described by CPUID dumps and sysfs trees.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::Outcome;
use libop::{Encoding, Events, Host, Tables};
use tempfile::TempDir;

const INTEL: [u32; 4] = [0x24, 0x756e_6547, 0x6c65_746e, 0x4965_6e69];
const AMD: [u32; 4] = [0x10, 0x6874_7541, 0x444d_4163, 0x6974_6e65];
pub(crate) const HASWELL: u32 = 0x306c3;

pub(crate) struct Machine {
    directory: TempDir,
}

fn dump_of(leaves: &[(u32, u32, [u32; 4])]) -> String {
    let line = |(leaf, sub, [a, b, c, d]): &(u32, u32, [u32; 4])| {
        format!(
            "   {leaf:#010x} {sub:#04x}: eax={a:#010x} ebx={b:#010x} ecx={c:#010x} edx={d:#010x}\n"
        )
    };
    format!("CPU:\n{}", leaves.iter().map(line).collect::<String>())
}

impl Machine {
    fn with_dump(text: &str) -> Self {
        let machine = Self { directory: TempDir::new().unwrap() };
        machine.write("dump", text);
        machine
    }

    /// An Intel CPU with this signature, and these EAX and EBX in leaf 0xA.
    pub(crate) fn intel(signature: u32, eax: u32, ebx: u32) -> Self {
        Self::with_dump(&dump_of(&[
            (0, 0, INTEL),
            (1, 0, [signature, 0, 0, 0]),
            (0xa, 0, [eax, ebx, 0, 0x603]),
        ]))
    }

    pub(crate) fn haswell() -> Self {
        Self::intel(HASWELL, 0x0730_0403, 0)
    }

    pub(crate) fn amd(signature: u32) -> Self {
        let extended =
            [(0x8000_0000, 0, [0x8000_0022, 0, 0, 0]), (0x8000_0001, 0, [0, 0, 1 << 23, 0])];
        Self::with_dump(&dump_of(&[[(0, 0, AMD), (1, 0, [signature, 0, 0, 0])], extended].concat()))
    }

    /// Alder Lake, with a leaf 0x23 as its successors have: 8 and 6 counters, and slots on P-cores.
    pub(crate) fn hybrid() -> Self {
        let core = |kind: u32, counters, events| {
            dump_of(&[
                (0, 0, INTEL),
                (1, 0, [0x90672, 0, 0, 0]),
                (7, 0, [0, 0, 0, 1 << 15]),
                (0xa, 0, [0x0730_0605, 0, 0, 0x603]),
                (0x1a, 0, [kind << 24 | 1, 0, 0, 0]),
                (0x23, 0, [0b1011, 0, 0, 0]),
                (0x23, 1, [counters, 0, 0, 0]),
                (0x23, 3, [events, 0, 0, 0]),
            ])
        };
        let machine = Self::with_dump(&(core(0x40, 0xff, 0xff) + &core(0x20, 0x3f, 0x7f)));
        machine.pmu("cpu_core", 4, &[("cpus", "0-7")]).pmu("cpu_atom", 8, &[("cpus", "8-11")])
    }

    /// Adds an Arm core type, which advertises these events.
    pub(crate) fn arm_core(
        self,
        pmu: &str,
        pmu_type: u32,
        cpu: u32,
        midr: &str,
        events: &[u32],
    ) -> Self {
        self.write(&format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), midr);
        for code in events {
            self.write(
                &format!("sys/bus/event_source/devices/{pmu}/events/e{code}"),
                &format!("event={code:#x}"),
            );
        }
        self.pmu(pmu, pmu_type, &[("cpus", &cpu.to_string()), ("format/event", "config:0-15")])
    }

    /// A machine with no PMU, to add some to.
    pub(crate) fn bare() -> Self {
        Self::intel(HASWELL, 0, 0).pmu("software", 1, &[])
    }

    pub(crate) fn pmu(self, name: &str, pmu_type: u32, files: &[(&str, &str)]) -> Self {
        for (file, text) in files.iter().chain([&("type", pmu_type.to_string().as_str())]) {
            self.write(
                &format!("sys/bus/event_source/devices/{name}/{file}"),
                &format!("{text}\n"),
            );
        }
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn events(&self) -> Events {
        let sys = Some(self.path("sys")).filter(|sys| sys.exists());
        let tables = Tables::under(self.path("tables"));
        Events::of(Host { sys, cpuid_dump: Some(self.path("dump")), cpu_type: None, tables })
            .unwrap()
    }

    pub(crate) fn import(&self, source: &Path) -> Vec<libop::Imported> {
        libop::import(&self.events(), source, &self.path("tables")).unwrap()
    }

    pub(crate) fn ophelp(&self, arguments: &[&str]) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ophelp"));
        command.env("OPROFILE_EVENTS_DIR", self.path("tables"));
        harness::run(command.arg("--cpuid-dump").arg(self.path("dump")).args(arguments))
    }
}

#[track_caller]
pub(crate) fn encodings(events: &Events, spec: &str) -> Vec<Encoding> {
    let found = events.lookup(spec).and_then(libop::Counted::into_single);
    found.unwrap_or_else(|fault| panic!("{spec}: {fault}")).encodings
}

#[track_caller]
pub(crate) fn config(events: &Events, spec: &str) -> u64 {
    encodings(events, spec)[0].config
}

/// Asserts that sampling a comma list of events is refused, for this cause.
#[track_caller]
pub(crate) fn refused(events: &Events, specs: &str, cause: &str) {
    let message = events.resolve(&libop::split_specs(specs), false).expect_err(specs).to_string();
    assert!(message.contains(cause), "no {cause:?} in: {message}");
}
