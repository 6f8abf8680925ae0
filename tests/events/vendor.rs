//! Importing the vendors' JSON.

use harness::{need, outside_data};

use crate::machines::{Machine, config, encodings, refused};

const LINUX_EVENTS: &str = r#"[
 {"EventName": "L2.MISS", "EventCode": "0x24", "UMask": "0x3f", "Unit": "cpu_core", "BriefDescription": "Two\nlines"},
 {"EventName": "L2.MISS", "EventCode": "0x25", "UMask": "0x1", "Unit": "cpu_atom"},
 {"EventName": "L2.STALL", "EventCode": "0x24", "UMask": "0x3f", "CounterMask": "16", "Invert": "1", "Counter": "0,1"},
 {"EventName": "OCR.ANY", "EventCode": "0x2A,0x2B", "UMask": "0x1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
 {"EventName": "WIDE", "EventCode": "0xc4", "UMaskExt": "0x01"},
 {"EventName": "INST_RETIRED.ANY", "UMask": "0x1", "Counter": "Fixed counter 0"},
 {"EventName": "UNC_M.CAS", "EventCode": "0x4", "Unit": "iMC"},
 {"EventName": "ODD.MSR", "EventCode": "0x4", "MSRIndex": "0x3e0", "MSRValue": "1"},
 {"EventName": "ODD.EQUAL", "EventCode": "0x4", "Equal": "1"},
 {"EventName": "ODD.MASK", "EventCode": "0x4", "UMask": "0x1ff"},
 {"MetricName": "ipc", "MetricExpr": "a / b"}
]"#;

#[test]
fn linux_files_give_each_core_type_its_own_table() {
    let machine = Machine::hybrid();
    machine.write("json/arch/x86/mapfile.csv", "Family-model,Version\nGenuineIntel-6-9,v1,no,core\nGenuineIntel-6-(9[[:xdigit:]]|B7),v1,adl,core\n");
    machine.write("json/arch/x86/adl/cache.json", LINUX_EVENTS);
    let left_out = machine.import(&machine.path("json")).remove(0).left_out;
    let names: Vec<_> = left_out.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["UNC_M.CAS", "ODD.MSR", "ODD.EQUAL", "ODD.MASK"]);

    let events = machine.events();
    let configs: Vec<_> =
        encodings(&events, "L2.MISS").iter().map(|encoding| encoding.config).collect();
    assert_eq!(configs, [0x3f24, 0x0125]);
    let specs = ["l2:stall", "WIDE", "INST_RETIRED.ANY"];
    assert_eq!(specs.map(|spec| config(&events, spec)), [0x1080_3f24, 0x100_0000_00c4, 0xc0]);
    assert_eq!(encodings(&events, "OCR.ANY")[0].config1, 0x10001);
    refused(&events, "L2:6000", "no default unit mask");
    refused(&events, "ODD.MSR", "no such event");
}

#[test]
fn linuxs_arm_files_refer_to_the_standard_events() {
    let machine = Machine::bare().arm_core("armv8_pmuv3_0", 8, 0, "0x411fd4f1", &[0x11]);
    machine.write("json/mapfile.csv", "0x00000000410fd4f0,v1,arm/v2,core\n");
    machine.write(
        "json/common.json",
        r#"[{"EventName": "FP_SCALE_OPS_SPEC", "EventCode": "0x80C0"}]"#,
    );
    machine.write("json/arm/v2/fp.json", r#"[{"ArchStdEvent": "FP_SCALE_OPS_SPEC"}]"#);
    machine.import(&machine.path("json"));
    assert_eq!(config(&machine.events(), "FP_SCALE_OPS_SPEC"), 0x80c0);
}

#[test]
fn a_failed_import_says_why_and_keeps_the_last_table() {
    let machine = Machine::haswell();
    let source = machine.path("json");
    let import = || machine.ophelp(&["--import", source.to_str().unwrap()]);
    import().refused("cannot read");
    machine.write("json/mapfile.csv", "GenuineIntel-6-55,V1,/skx.json,core,,,\n");
    import().refused("no file for this CPU (GenuineIntel-6-3C-3");
    machine.write("json/mapfile.csv", "GenuineIntel-6-3C,V1,/hsw.json,core,,,\n");
    machine.write("json/hsw.json", &format!("{{\"Events\": {LINUX_EVENTS}}}"));
    assert!(import().success().stderr.contains("left out ODD.MSR: it needs the register 0x3e0"));
    machine.write("json/hsw.json", "{\"Events\": [\n{]}");
    import().refused("hsw.json, line 2");
    assert_eq!(machine.ophelp(&["WIDE"]).success().stdout, "196\n");
}

#[test]
fn every_event_imported_from_the_vendors_files_can_be_sampled() {
    let folder = need!(outside_data("vendor-events"));
    let arm = |midr| {
        Machine::bare().arm_core(
            "armv8_pmuv3_0",
            8,
            0,
            midr,
            &(0..0x40).chain(0x4000..0x4040).collect::<Vec<_>>(),
        )
    };
    let lunar_lake = Machine::hybrid();
    let dump = std::fs::read_to_string(lunar_lake.path("dump")).unwrap();
    lunar_lake.write(
        "dump",
        &dump.replace("0x00090672", "0x000b06d1").replace("eax=0x000000ff", "eax=0x000003ff"),
    );
    for (machine, vendor, expected) in [
        (Machine::hybrid(), "intel", &[(319, 0), (211, 0)][..]),
        (lunar_lake, "intel", &[(331, 0), (306, 3)]),
        (arm("0x411fd070"), "arm", &[(84, 0)]),
        (arm("0x410fd4f0"), "arm", &[(155, 0)]),
    ] {
        let tables = machine.import(&folder.join(vendor));
        let counts: Vec<_> =
            tables.iter().map(|table| (table.names.len(), table.left_out.len())).collect();
        assert_eq!(counts, expected);
        let events = machine.events();
        for table in tables {
            for name in table.names {
                let resolved = events.resolve(std::slice::from_ref(&name), false).unwrap();
                assert!(
                    resolved[0].encodings.iter().any(|e| e.pmu == table.pmu),
                    "{name} on {}",
                    table.pmu
                );
            }
        }
    }
}
