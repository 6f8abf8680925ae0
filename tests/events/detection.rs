//! Each machine gets its own events, and an honest refusal of the others.

use std::fs;

use harness::{need, outside_data};
use libop::{Cpuid, Events};

use crate::machines::{HASWELL, Machine, config, encodings, refused};

const ARCHITECTURAL: [&str; 7] = [
    "CPU_CLK_UNHALTED",
    "INST_RETIRED",
    "UNHALTED_REFERENCE_CYCLES",
    "LLC_REFS",
    "LLC_MISSES",
    "BR_INST_RETIRED",
    "BR_MISS_PRED_RETIRED",
];

fn unavailable(events: &Events) -> Vec<&'static str> {
    ARCHITECTURAL.into_iter().filter(|name| events.lookup(name).is_err()).collect()
}

#[test]
fn real_dumps_decode_as_the_cpuid_program_does() {
    let folder = need!(outside_data("cpuid"));
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 30);
    for line in table.lines().skip(1) {
        let [name, version, counters, masked] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let perfmon = Cpuid::read_dump(&folder.join(name)).unwrap()[0].perfmon();
        let decoded = perfmon.map_or((0, 0), |perfmon| (perfmon.version, perfmon.general_counters));
        assert_eq!(decoded, (version.parse().unwrap(), counters.parse().unwrap()), "{name}");
        let events = Events::from_cpuid_dump(&folder.join(name)).unwrap();
        match (masked, name) {
            ("all", _) => assert_ne!(events.cpu_type(), "i386/arch_perfmon", "{name}"),
            // Erratum AAJ79.
            (_, "intel-core-i7-cpu-920.txt") => {
                assert_eq!(unavailable(&events), ["UNHALTED_REFERENCE_CYCLES", masked]);
            }
            _ => assert_eq!(unavailable(&events).join(","), masked, "{name}"),
        }
    }
}

#[test]
fn real_amd_dumps_get_their_generation() {
    let folder = need!(outside_data("cpuid"));
    for (name, table, counters) in [
        ("amd-c-50-processor", "generic", 4),
        ("hygon-c86-7185-32-core-processor", "zen1", 6),
        ("amd-ryzen-5-3500u-with-radeon-vega-mobile-gfx", "zen1", 6),
        ("amd-4700s-8-core-processor-desktop-kit", "zen2", 6),
        ("amd-ryzen-7-6800hs-with-radeon-graphics", "zen3", 6),
        ("amd-ryzen-5-7600x-6-core-processor", "zen4", 6),
        ("amd-ryzen-7-9700x-8-core-processor", "zen5", 6),
    ] {
        let events = Events::from_cpuid_dump(&folder.join(format!("{name}.txt"))).unwrap();
        assert_eq!(events.cpu_type(), format!("x86-64/{table}"));
        assert_eq!(events.cores()[0].counters.count_ones(), counters, "{name}");
    }
}

#[test]
fn each_cpuid_bit_masks_its_own_event() {
    for (bit, name) in ARCHITECTURAL.into_iter().enumerate() {
        let events = Machine::intel(HASWELL, 0x0730_0403, 1 << bit).events();
        assert_eq!(unavailable(&events), [name]);
        refused(&events, name, "masked by CPUID");
    }
}

#[test]
fn events_past_the_stated_length_are_unavailable() {
    let events = Machine::intel(HASWELL, 0x0530_0403, 0).events();
    assert_eq!(unavailable(&events), ["BR_INST_RETIRED", "BR_MISS_PRED_RETIRED"]);
}

#[test]
fn a_future_intel_model_gets_the_architectural_events() {
    let events = Machine::intel(0x0070_0f10, 0x4030_4009, 0).pmu("cpu", 4, &[]).events();
    assert!(events.cores()[0].is_fallback());
    assert_eq!(events.cores()[0].counters, u64::MAX);
    assert_eq!(
        ["LLC_MISSES", "TOPDOWN_RETIRING"].map(|name| config(&events, name)),
        [0x412e, 0x02c2]
    );
}

#[test]
fn without_a_pmu_the_default_is_the_clock_and_hardware_events_say_why() {
    let events = Machine::bare().events();
    assert_eq!(
        (events.cpu_type(), events.default_spec().as_str()),
        ("timer", "CPU_CLOCK:1000000:0:1:1")
    );
    for spec in ["LLC_MISSES:6000", "cycles", "r412e", "PAPI_TOT_CYC", "cpu/event=1/"] {
        refused(&events, spec, "no PMU");
        refused(&events, spec, "CPU_CLOCK");
    }
}

#[test]
fn zen_4_has_twelve_bit_codes_and_a_true_last_level_miss() {
    let formats = [("format/event", "config:0-7,32-35"), ("format/umask", "config:8-15")];
    let machine = Machine::amd(0x00a6_0f12).pmu("cpu", 4, &formats);
    let events = machine.events();
    assert_eq!(events.cpu_type(), "x86-64/zen4");
    assert_eq!(unavailable(&events), [""; 0]);
    assert_eq!(config(&events, "LLC_MISSES"), 0xdc44);
    assert_eq!(config(&events, "OP_CACHE_HIT_MISS:oc_miss"), 0x2_0000_048f);
    assert_eq!(config(&events, "cpu/event=0x28f,umask=4/"), 0x2_0000_048f);
    refused(&events, "cpu/event=0x1000/", "does not fit");
    refused(&events, "cpu/evnt=1/", "its fields: event, umask");
}

#[test]
fn each_core_type_of_a_hybrid_cpu_has_its_own_pmu() {
    let events = Machine::hybrid().events();
    let placed = |spec| {
        let all = encodings(&events, spec).into_iter();
        all.map(|e| (e.pmu_type, e.config, e.cpus.unwrap().len())).collect::<Vec<_>>()
    };
    assert_eq!(placed("LLC_MISSES"), [(4, 0x412e, 8), (8, 0x412e, 4)]);
    assert_eq!(placed("instructions"), [(0, 4 << 32 | 1, 8), (0, 8 << 32 | 1, 4)]);
    assert_eq!(placed("TOPDOWN_SLOTS"), [(4, 0x01a4, 8)]);
    assert!(events.lookup("TOPDOWN_SLOTS").unwrap().single().unwrap().some_cores_only);
    refused(&events, "r1,r2,r3,r4,r5,r6,r7", "the 6 counters of cpu_atom");
}

#[test]
fn arm_cores_count_only_what_they_advertise() {
    let machine = Machine::bare().arm_core("armv8_cortex_a55", 9, 0, "0x412fd050", &[0x08, 0x11]);
    let events =
        machine.arm_core("armv8_cortex_a76", 10, 1, "0x414fd0b0", &[0x08, 0x11, 0x37]).events();
    let types = |spec| encodings(&events, spec).iter().map(|e| e.pmu_type).collect::<Vec<_>>();
    assert_eq!((types("CPU_CLK_UNHALTED"), types("LLC_MISSES")), (vec![9, 10], vec![10]));
    refused(&events, "LLC_REFS", "does not advertise");
    refused(&events, "PAPI_L3_TCM", "one of the core types");
}

#[test]
fn package_pmus_bring_their_instances_cpus_scale_and_unit() {
    let files = [
        ("cpumask", "0,28"),
        ("format/event", "config:0-7"),
        ("format/filter", "config1:4-7"),
        ("events/reads", "event=0x04,filter=3"),
        ("events/reads.scale", "6.103515625e-5"),
        ("events/reads.unit", "MiB"),
    ];
    let machine = Machine::bare().pmu("uncore_imc_0", 20, &files).pmu("uncore_imc_1", 21, &files);
    let events = machine.events();
    let event = events.lookup("uncore_imc/reads/").unwrap().into_single().unwrap();
    assert_eq!((event.per_package, event.scale, event.unit.as_str()), (true, 1.0 / 16384.0, "MiB"));
    let seen: Vec<_> =
        event.encodings.into_iter().map(|e| (e.pmu_type, e.config, e.config1, e.cpus)).collect();
    assert_eq!(seen, [20, 21].map(|pmu_type| (pmu_type, 4, 0x30, Some(vec![0, 28]))));
}

#[test]
fn tracepoints_and_temperatures_come_from_sysfs() {
    let machine = Machine::bare();
    machine.write("sys/kernel/tracing/events/sched/sched_switch/id", "316\n");
    for (file, text) in [
        ("name", "k10temp"),
        ("temp1_input", "41250"),
        ("temp1_label", "Tctl"),
        ("fan1_input", "9"),
    ] {
        machine.write(&format!("sys/class/hwmon/hwmon2/{file}"), text);
    }
    let events = machine.events();
    let event = events.resolve(&["sched:sched_switch:1".into()], true).unwrap().remove(0);
    assert_eq!((event.encodings[0].pmu_type, event.encodings[0].config), (2, 316));
    assert_eq!(events.temperatures(), [("hwmon2/k10temp/Tctl".to_owned(), 41.25)]);
}
