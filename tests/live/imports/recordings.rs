//! Each way of recording with perf.

use std::fs;

use harness::{need, program};

use super::perf_report::{assert_counts_equal, stacks_through};
use super::{at_home, import, record, with_perf};
use crate::folded::{Stacks, is_whole};
use crate::profile::is_about;
use crate::session::Session;

const CLOCK: &str = "-e cpu-clock -c 1000000";
const PYTHON: &str = "import json, time
while time.process_time() < 0.7: json.loads(json.dumps(sorted(map(str, range(5000)))))";

#[track_caller]
fn assert_as_whole_as_perf(session: &Session, command: &str, root: &str) {
    let stacks = Stacks::stored(session, &[&format!("comm:{command}")]);
    let (ours, (theirs, all)) =
        (stacks.through(root).count(is_whole), stacks_through(session, command, root));
    assert_eq!(stacks.count(|_| true), all);
    let reach_root = stacks.through(root).count(|_| true);
    assert!(reach_root >= theirs && ours * 10 > all * 9, "perf has {theirs} of {all}: {stacks:#?}");
}

#[test]
fn a_c_program_has_perfs_counts_in_every_kind_of_file() {
    let session = need!(with_perf());
    session.build("deep.c", "deep", &["-O2", "-DIN_KERNEL"]);
    for flags in
        ["", "-z", "--buildid-mmap", "-B", "-k mono --sample-cpu", "--per-thread --no-timestamp"]
    {
        record(&session, &format!("{flags} ./deep"));
        assert!(assert_counts_equal(&session, "deep") > 2, "{flags}");
    }
    at_home(
        &session,
        "rm -r session; perf record -q -o - ./deep | tee perf.data | opimport -o session -",
    );
    assert!(assert_counts_equal(&session, "deep") > 2);
    let notes = import(&session, "perf.data");
    assert!(assert_counts_equal(&session, "deep") > 2);
    assert!(notes.contains("records that were not used: 1 ID_INDEX"), "{notes}");
}

#[test]
fn stacks_by_frame_pointers_and_by_rules_are_as_whole_as_perfs() {
    let session = need!(with_perf());
    session.build("deep.c", "deep", &["-O2", "-fomit-frame-pointer"]);
    // With -z the C library is known by its inode, whose time changes as other tests' caches link to
    // it and go. The first run puts it in our own cache, whose link accounts for that.
    for flag in ["--buildid-all", "-z"] {
        record(&session, &format!("{CLOCK} -m 4096 --call-graph=dwarf,16384 {flag} ./deep"));
        assert_counts_equal(&session, "deep");
        assert_as_whole_as_perf(&session, "deep", "main");
    }
    record(&session, &format!("{CLOCK} --call-graph=dwarf,1024 ./deep"));
    let notes = session.opreport(&["--tree"]).success().stderr;
    assert!(notes.contains("`perf record --call-graph dwarf,65528`"), "{notes}");

    session.build("deep.c", "framed", &["-O0", "-fno-omit-frame-pointer"]);
    record(&session, &format!("{CLOCK} -g ./framed"));
    assert_counts_equal(&session, "framed");
    let (theirs, all) = stacks_through(&session, "framed", "compare");
    let ours = session.through("comm:framed", &format!(";compare;{}", "recurse;".repeat(19)));
    assert!(ours >= theirs && ours * 10 > all * 9, "{ours}, and perf {theirs} of {all}");
}

#[test]
fn python_has_perfs_counts_and_whole_stacks() {
    let session = need!(with_perf());
    need!(program("python3"));
    fs::write(session.path("work.py"), PYTHON).unwrap();
    record(&session, &format!("{CLOCK} -m 4096 --call-graph=dwarf,32768 /usr/bin/python3 work.py"));
    assert!(assert_counts_equal(&session, "python3") > 10);
    assert_as_whole_as_perf(&session, "python3", "Py_BytesMain");
}

#[test]
fn the_whole_system_has_perfs_counts_for_earlier_and_later_processes() {
    let session = need!(with_perf());
    session.build("deep.c", "earlier", &["-O2", "-DIN_KERNEL"]);
    session.build("deep.c", "later", &["-O2"]);
    // It is stopped from after its exec until perf has begun.
    let script = format!(
        r#"./earlier & pid=$!
        until [ "$(cat /proc/$pid/comm)" = earlier ] && grep -q libc /proc/$pid/maps; do :; done
        kill -STOP $pid
        perf record -q --no-bpf-event -o perf.data -a -g -m 4096 {CLOCK} -- sh -c "kill -CONT $pid; ./later"
        wait; echo $pid"#
    );
    let pid = at_home(&session, &script).stdout;
    import(&session, "perf.data");
    assert!(assert_counts_equal(&session, "earlier") > 2);
    assert!(assert_counts_equal(&session, "later") > 0);
    let of_process = session
        .stored(&[&format!("pid:{}", pid.trim()), &format!("app:{}", session.image("earlier"))]);
    assert!(of_process.in_image("kallsyms") > 20, "{}", of_process.0);

    let all = at_home(&session, "perf script -i perf.data -G -F tid | wc -l").stdout;
    let profile = session.stored(&[]);
    assert_eq!(
        profile.in_image("") + profile.lost("no mapping"),
        all.trim().parse::<u64>().unwrap()
    );
}

/// The events of `name` that fell in `touch` and in `compute`.
fn events(session: &Session, name: &str) -> [u64; 2] {
    let profile = session.stored(&[&format!("event:{name}")]);
    let rows = profile.0["rows"].as_array().unwrap();
    ["touch", "compute"].map(|function| {
        let row = rows.iter().find(|row| row["symbol"] == function);
        row.map_or(0, |row| row["periods"][0].as_u64().unwrap())
    })
}

#[test]
fn several_events_at_a_rate_weigh_what_perf_says() {
    let session = need!(with_perf());
    session.build("pages.c", "pages", &[]);
    record(&session, "-e cpu-clock,page-faults -F 997 ./pages 100000 alternate");
    let script = "perf script -i perf.data -F event,period,ip,sym";
    let mut theirs = [0, 0];
    for line in at_home(&session, script).stdout.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let period: u64 = words[0].parse().unwrap();
        match (words[1], words[3]) {
            ("page-faults:", "touch") => theirs[0] += period,
            ("cpu-clock:", "compute") => theirs[1] += period,
            _ => {}
        }
    }
    let ([faults, none], [_, nanoseconds]) =
        (events(&session, "PAGE_FAULTS"), events(&session, "CPU_CLOCK"));
    assert_eq!(([faults, nanoseconds], none), (theirs, 0));
    assert!(is_about(faults, 100_000) && nanoseconds > 0, "{faults}");
}

#[test]
fn an_event_that_is_read_with_its_leader_has_what_it_counted() {
    let session = need!(with_perf());
    session.build("pages.c", "pages", &[]);
    record(&session, "-e '{page-faults,minor-faults}:S' -c 100 ./pages 50000");
    for event in ["PAGE_FAULTS", "MINOR_FAULTS"] {
        let [faults, _] = events(&session, event);
        assert!(faults.abs_diff(50_000) <= 300, "{faults} of {event}");
    }
}

#[test]
fn a_truncated_file_gives_what_it_holds_and_every_report_says_so() {
    let session = need!(with_perf());
    let image = session.build("deep.c", "deep", &["-O2"]).display().to_string();
    for flags in ["", "-z -m 1"] {
        // On two CPUs, its mappings could follow its samples in the file, and be cut off.
        record(&session, &format!("{CLOCK} {flags} taskset -c 0 ./deep"));
        let whole = session.stored(&[]).in_function(&image, "leaf");
        let bytes = fs::read(session.path("perf.data")).unwrap();
        let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
        fs::write(session.path("cut.data"), &bytes[..word(40) + word(48) * 3 / 4 + 3]).unwrap();
        assert!(import(&session, "cut.data").contains("is truncated"));
        let part = session.stored(&[]).in_function(&image, "leaf");
        assert!(whole / 4 < part && part < whole, "{part} of {whole}");
        assert!(session.opreport(&[]).success().stderr.contains("is truncated"));
    }
}

#[test]
fn the_files_of_several_threads_are_joined_as_the_message_says() {
    let session = need!(with_perf());
    let image = session.build("deep.c", "deep", &["-O2"]).display().to_string();
    let script =
        format!("perf record -q -o parts --threads {CLOCK} ./deep; ! opimport -o session parts");
    let refusal = at_home(&session, &script).stderr;
    assert!(refusal.contains("`perf inject -i DIRECTORY -o - > FILE`"), "{refusal}");
    at_home(&session, "perf inject -i parts -o - > perf.data");
    import(&session, "perf.data");
    assert!(is_about(session.stored(&[]).in_function(&image, "leaf"), 800));
}

#[test]
fn idle_cpus_are_left_out_as_the_note_says() {
    let session = need!(with_perf());
    session.build("deep.c", "deep", &["-O2"]);
    assert!(!record(&session, "-a -e cpu-clock:I ./deep").contains("idle"));
}

#[test]
fn generated_code_is_named_by_its_perf_map_and_its_jitdump() {
    let session = need!(with_perf());
    session.build("jit.c", "jit", &[]);
    let map = at_home(&session, &format!("perf record -q -o perf.data {CLOCK} ./jit map")).stdout;
    import(&session, "perf.data");
    let named = session.stored(&[]).in_function("", "jitted loop (a b)");
    // A later process with the same ID writes its own, and the recording is copied after that.
    let later =
        format!("cp {0} later; rm {0}; cp later {0}; touch -d '+1 minute' perf.data", map.trim());
    session.shell(&later);
    import(&session, "perf.data");
    fs::remove_file(map.trim()).unwrap();
    assert!(is_about(named, 300));
    assert_eq!(session.stored(&[]).in_function("", "jitted loop (a b)"), 0);

    record(&session, &format!("{CLOCK} -k mono --call-graph=dwarf,1024 ./jit dump $PWD"));
    for tenant in ["first_tenant", "second_tenant"] {
        assert!(is_about(session.stored(&[]).in_function("", tenant), 300), "{tenant}");
    }
}

#[test]
fn the_functions_that_perf_inject_makes_files_of_are_named() {
    let session = need!(with_perf());
    need!(program("node"));
    let script = "function hot() { let s = 0; for (let i = 0; i < 1e6; i++) s ^= i; return s; }
        while (process.cpuUsage().user < 5e5) hot();";
    fs::write(session.path("hot.js"), script).unwrap();
    let inject = "perf inject --jit -i raw.data -o perf.data";
    at_home(
        &session,
        &format!("perf record -q -k mono {CLOCK} -o raw.data node --perf-prof hot.js; {inject}"),
    );
    import(&session, "perf.data");
    assert!(session.stored(&[]).matching("jitted-", "hot") > 100);
}

#[test]
fn two_modes_of_one_event_and_two_runs_of_one_process_are_told_apart() {
    let session = need!(with_perf());
    let busy = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); : </dev/null; done";
    fs::write(session.path("busy"), busy).unwrap();
    record(&session, "-e cpu-clock:u,cpu-clock:k sh -c '. ./busy; exec sh busy'");
    let report = session.opreport(&["--by=process"]).success().stdout;
    assert!(report.contains("CPU_CLOCK:u") && report.contains("CPU_CLOCK:k"), "{report}");
    assert!(!report.contains("1970-") && report.matches("(number ").count() == 2, "{report}");
    let refusals = "! opimport -c -o a perf.data; gzip perf.data; ! opimport -o a perf.data.gz";
    let refusals = at_home(&session, refusals).stderr;
    assert!(
        refusals.contains("--sample-cpu") && refusals.contains("`gzip -dkN FILE`"),
        "{refusals}"
    );
    at_home(&session, "gzip -dkN perf.data.gz; opimport -o a perf.data");
    at_home(&session, "perf record -q --sample-cpu -o b.data sh busy; opimport -c -o b b.data");
}

#[test]
fn every_tool_reads_the_session() {
    let session = need!(with_perf());
    let image = session.build("deep.c", "deep", &["-O1", "-g"]).display().to_string();
    record(&session, &format!("{CLOCK} -m 4096 --call-graph=dwarf ./deep"));
    let output = |tool: &str, words: &[&str]| {
        let mut command = session.command(tool);
        harness::run(command.arg("--session-dir=session").args(words)).success().stdout
    };
    let (opreport, opannotate) = (env!("CARGO_BIN_EXE_opreport"), env!("CARGO_BIN_EXE_opannotate"));
    assert!(output(opreport, &["--by=process"]).contains("deep"));
    assert!(output(opreport, &["--timeline", "--step=100ms"]).lines().count() > 8);
    assert!(output(opannotate, &["--source", &image]).contains("BURNER(leaf)"));
    assert!(output(opannotate, &["--assembly", &image]).contains("<leaf>"));
    output(env!("CARGO_BIN_EXE_opgprof"), &[&image]);
    assert!(session.shell("gprof -bp deep gmon.out").stdout.contains("leaf"));
    output(env!("CARGO_BIN_EXE_oparchive"), &["-o", "one.tar.zst"]);
    assert_eq!(output(opreport, &["-l", "archive:one.tar.zst"]), output(opreport, &["-l"]));
}
