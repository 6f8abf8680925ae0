//! The grammar of `events` and `unit_masks`.

use std::fs;

use harness::{need, outside_data};
use libop::{Table, Tables};

use crate::machines::{Machine, config, refused};

const EVENTS: &str = "\
event:0x3c counters:0,1 um:zero minimum:6000 name:CPU_CLK_UNHALTED : Cycles # not a comment
event:0XC1 counters:0 um:zero minimum:3000 name:FLOPS :Glued to the colon
um:uops name:uops event:0e counters:cpuid minimum:500 : <Issued> & \"quoted\"
event:0x24 counters:cpuid um:mesi minimum:500 name:L2 : Requests
event:0xf1 ext:ibs_op um:zero minimum:50000 name:IBS_OP_ALL : Tagged operations
";
const MASKS: &str = "\
name:zero type:mandatory default:0x0
\t0x0 No unit mask
name:uops type:exclusive default:any
\t0x01 extra: any Every one
\t0x01 extra:cmask=10,inv,edge stalls Stalls
\t0x02 extra:pebs exact
name:mesi type:bitmask default:0x07
\t0x01 Invalid
\t0x06 Shared or exclusive
\t0x08 Modified
";

/// A Haswell whose table is the one above.
pub(crate) fn with_own_table() -> Machine {
    let machine = Machine::haswell();
    machine.write("tables/i386/haswell/events", EVENTS);
    machine.write("tables/i386/haswell/unit_masks", MASKS);
    machine
}

fn load(events: &str, masks: &str) -> Result<Table, String> {
    let machine = Machine::haswell();
    machine.write("a/b/events", events);
    machine.write("a/b/unit_masks", masks);
    Tables::under(machine.path("")).load("a/b").map_err(|error| error.to_string())
}

#[test]
fn all_of_oprofiles_tables_load() {
    let folder = need!(outside_data("oprofile-data"));
    let counts = fs::read_to_string(folder.join("event-counts.tsv")).unwrap();
    assert_eq!(counts.lines().skip(1).count(), 89);
    for (directory, count) in counts.lines().skip(1).map(|line| line.split_once('\t').unwrap()) {
        let table = Tables::under(folder.join("events")).load(directory).unwrap();
        assert_eq!(table.events.len().to_string(), count, "{directory}");
    }
}

#[test]
fn masks_follow_their_type() {
    let events = with_own_table().events();
    let specs = ["uops", "uops:stalls", "uops:2", "L2", "L2:0x9"];
    assert_eq!(
        specs.map(|spec| config(&events, spec)),
        [0x010e, 0x1084_010e, 0x020e, 0x0724, 0x0924]
    );
    assert_eq!(
        events.resolve(&["uops:500:exact".into()], false).unwrap()[0].encodings[0].precise,
        2
    );
    refused(&events, "uops:500:1", "use one of the names any, stalls");
    refused(&events, "uops:500:3", "it must be one of");
    refused(&events, "L2:500:0x2", "invalid unit mask");
    refused(&events, "L2:500:0", "invalid unit mask");
    refused(&events, "FLOPS:3000,FLOPS:4000", "FLOPS needs counter 0");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let changes: [fn(&str) -> String; 5] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.trim_end().into(),
        |text| text.replace('\t', "    "),
        |text| text.replace('\n', " \t\n\n  # note\n "),
    ];
    let clean = load(EVENTS, MASKS).unwrap();
    assert_eq!(clean.events[1].description, "Glued to the colon");
    for change in changes {
        assert_eq!(load(&change(EVENTS), &change(MASKS)).unwrap(), clean);
    }
}

#[test]
fn errors_give_the_file_the_line_and_the_cause() {
    for (from, to, expected) in [
        ("minimum:3000", "minimun:3000", "events, line 2: unknown tag `minimun`"),
        ("minimum:3000", "minimum:3 minimum:4", "events, line 2: the tag `minimum` is repeated"),
        ("event:0x24", "event:0x100000000", "events, line 4: `0x100000000` is not a valid value"),
        ("um:mesi", "um:moesi", "events, line 4: no unit mask set is called `moesi`"),
        ("um:mesi", "um:zero", "unit_masks, line 7: no event uses the unit mask set `mesi`"),
        ("name:L2", "name:L2.X", "events, line 4: the name `L2.X` may not hold"),
        ("um:uops name", "include:a/b\n#", "events, line 3: a/b includes itself"),
        ("default:any", "default:all", "unit_masks, line 3: the default `all` is not among"),
        ("cmask=10", "cmask=100", "unit_masks, line 5: invalid extra flag"),
        ("\t0x08", "\t8", "unit_masks, line 10: the mask `8` is not hexadecimal"),
    ] {
        let error = load(&EVENTS.replace(from, to), &MASKS.replace(from, to)).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn includes_and_sizes_have_limits() {
    let machine = Machine::haswell();
    for level in 0..20 {
        machine.write(&format!("t{level}/unit_masks"), &format!("include:t{}", level + 1));
        machine.write(&format!("t{level}/events"), "");
    }
    let error = Tables::under(machine.path("")).load("t0").unwrap_err().to_string();
    assert!(error.contains("deeper than 16"), "{error}");
    assert!(load(EVENTS, &"#".repeat((16 << 20) + 1)).unwrap_err().contains("16 MiB"));
}
