//! Our encodings against libpfm4's, for every event that both know.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use harness::{Missing, compile_c, need, outside_data, run};

use crate::machines::{Machine, encodings};

/// The user, kernel, interrupt and enable bits, which Linux sets itself.
const CONTROL_BITS: u64 = 0x53_0000;
/// The architectural events that libpfm4 has other names for.
const RENAMED: [(&str, &str); 5] = [
    ("CPU_CLK_UNHALTED", "UNHALTED_CORE_CYCLES"),
    ("INST_RETIRED", "INSTRUCTION_RETIRED"),
    ("LLC_REFS", "LLC_REFERENCES"),
    ("BR_INST_RETIRED", "BRANCH_INSTRUCTIONS_RETIRED"),
    ("BR_MISS_PRED_RETIRED", "MISPREDICTED_BRANCH_RETIRED"),
];

fn headers() -> Result<(), Missing> {
    let installed = Path::new("/usr/include/perfmon/pfmlib.h").exists();
    installed.then_some(()).ok_or(Missing::Prerequisite("libpfm4-dev".into()))
}

/// How many of these names libpfm4 knows, and our encodings of those where it differs.
fn compare(machine: &Machine, pmu: &str, names: &[String]) -> (usize, Vec<(String, u64, u64)>) {
    let oracle = compile_c(&machine.path(""), "oracle", include_str!("libpfm.c"), &["-lpfm"]);
    // libpfm4 reads a dot as a colon, and has an underscore for a second dot.
    let theirs =
        |name: &String| match RENAMED.iter().find(|(ours, _)| ours == name && pmu == "ix86arch") {
            Some((_, theirs)) => format!("{theirs}\n"),
            None => name.replacen('.', ":", 1).replace('.', "_") + "\n",
        };
    let input =
        File::open(machine.write("names", &names.iter().map(theirs).collect::<String>())).unwrap();
    let known =
        run(Command::new(oracle).env("LIBPFM_FORCE_PMU", pmu).stdin(input)).success().stdout;
    let events = machine.events();
    let differing = known.lines().filter_map(|line| {
        let [name, config, config1] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let name = names.iter().find(|ours| theirs(ours).trim_end() == name).unwrap();
        let theirs =
            (config.parse::<u64>().unwrap() & !CONTROL_BITS, config1.parse::<u64>().unwrap());
        let ours = encodings(&events, name).remove(0);
        let ours = (ours.config, ours.config1);
        (ours != theirs).then(|| (name.clone(), ours.0, ours.1))
    });
    (known.lines().count(), differing.collect())
}

/// Each named mask of the table, and each event that has no choice of mask.
fn table_names(machine: &Machine) -> Vec<String> {
    let table = machine.events().cores()[0].table.clone();
    let names = table.events.iter().flat_map(|event| {
        event.masks.entries.iter().map(|entry| match &entry.name {
            Some(mask) => format!("{}.{mask}", event.name),
            None => event.name.clone(),
        })
    });
    names.collect()
}

#[test]
fn our_zen_tables_agree() {
    need!(headers());
    for (signature, pmu, shared) in [
        (0x0080_0f11, "amd64_fam17h_zen1", 45),
        (0x0083_0f10, "amd64_fam17h_zen2", 47),
        (0x00a0_0f11, "amd64_fam19h_zen3", 61),
        (0x00a6_0f12, "amd64_fam19h_zen4", 71),
    ] {
        let machine = Machine::amd(signature);
        let (compared, differing) = compare(&machine, pmu, &table_names(&machine));
        assert!(compared >= shared && differing.is_empty(), "{pmu}: {compared}, {differing:?}");
    }
}

#[test]
fn our_architectural_table_agrees() {
    need!(headers());
    let names = table_names(&Machine::haswell());
    assert_eq!(compare(&Machine::haswell(), "ix86arch", &names), (7, vec![]));
}

/// Where libpfm4 4.13 departs from Intel's files, with `config` and `config1` as those give them.
const SETTLED: [(&str, u64, u64); 14] = [
    ("UOPS_RETIRED.STALL_CYCLES", 0x0180_02c2, 0),
    ("UOPS_RETIRED.TOTAL_CYCLES", 0x1080_02c2, 0),
    ("INST_RETIRED.ANY", 0xc0, 0),
    ("CPU_CLK_UNHALTED.THREAD", 0x3c, 0),
    ("TOPDOWN.BACKEND_BOUND_SLOTS", 0x02a4, 0),
    ("TOPDOWN.BAD_SPEC_SLOTS", 0x04a4, 0),
    ("TOPDOWN.BR_MISPREDICT_SLOTS", 0x08a4, 0),
    ("TOPDOWN.MEMORY_BOUND_SLOTS", 0x10a4, 0),
    ("INT_MISC.UNKNOWN_BRANCH_CYCLES", 0x40ad, 7),
    ("ARITH.IDIV_ACTIVE", 0x0100_08b0, 0),
    ("ARITH.INT_DIVIDER_ACTIVE", 0x0100_08b0, 0),
    ("EXE.AMX_BUSY", 0x02b7, 0),
    ("UOPS_RETIRED.MS", 0x04c2, 8),
    ("MEM_TRANS_RETIRED.STORE_SAMPLE", 0x02cd, 0),
];

#[test]
fn imported_intel_files_agree_except_where_intel_says_otherwise() {
    need!(headers());
    let folder = need!(outside_data("vendor-events/intel"));
    for (signature, pmu, shared) in [(0x50654, "skx", 262), (0x806f8, "spr", 354)] {
        let machine = Machine::intel(signature, 0x0730_0804, 0);
        let (compared, mut differing) = compare(&machine, pmu, &machine.import(&folder)[0].names);
        differing.retain(|(name, config, config1)| !SETTLED.contains(&(name, *config, *config1)));
        assert!(compared >= shared && differing.is_empty(), "{pmu}: {compared}, {differing:x?}");
    }
}

/// An x86 build of libpfm4 knows no Arm events.
#[test]
fn our_arm_table_agrees_with_arms_own_list() {
    let file = need!(outside_data("vendor-events/arm/pmu/common_armv8.json"));
    let list: serde_json::Value = serde_json::from_reader(File::open(file).unwrap()).unwrap();
    let table = libop::Tables::default().load("arm/armv8-pmuv3").unwrap();
    let mut compared = 0;
    for theirs in list["events"].as_array().unwrap() {
        for ours in table.events.iter().filter(|event| theirs["name"] == event.name) {
            assert_eq!(theirs["code"], ours.code, "{}", ours.name);
            compared += 1;
        }
    }
    assert_eq!(compared, table.events.len() - 6, "six names are OProfile's");
}
