//! Code without symbols: its functions, and what the note advises.

use std::process::Command;

use harness::{compile_c, need, program, run};
use libimage::SymbolTable;

use crate::names::{NAMED, stripped};
use crate::program::{Program, SOURCE, recorded, shell};
use crate::replay::{Binary, Recording, Session};

/// What `heavy`, `light` and `main` are called once they are stripped.
fn starts(session: &Session) -> [String; 3] {
    ["heavy", "light", "main"].map(|name| {
        let script = format!("nm away/whole | sed -n 's/^0*\\(.*\\) . {name}$/\\1/p'");
        format!("[demo+0x{}]", shell(session.path(), &script).trim())
    })
}

#[test]
fn functions_are_told_apart_in_every_view_after_the_binary_has_gone() {
    let (session, _) = stripped();
    let [heavy, light, main] = starts(&session);
    shell(session.path(), "rm demo");
    assert_eq!(session.rows("-l"), "?=1000");
    assert_eq!(session.rows("-l --unnamed=functions"), format!("{heavy}=900 {light}=100"));
    assert_eq!(session.json("-l --unnamed=functions")["completeness"]["unnamed"], 1000);
    assert_eq!(session.rows(&format!("-l -i {light}")), format!("{light}=100"));
    assert_eq!(session.rows(&format!("-l -e {light} --unnamed=functions")), format!("{heavy}=900"));
    let folded = session.output("opreport --format=folded --unnamed=functions");
    assert!(folded.contains(&format!("demo;{main};{heavy} 900\n")), "{folded}");
    let views = ["-d", "-c", "--tree", "-X", "-Xc", "-l --format=csv"];
    for view in views.into_iter().chain(["--format=callgrind", "--format=flamegraph"]) {
        assert!(
            session.output(&format!("opreport {view} --unnamed=functions")).contains(&heavy),
            "{view}"
        );
        assert!(!session.output(&format!("opreport {view}")).contains(&heavy), "{view}");
    }
    session.output("opreport --format=pprof --unnamed=functions -o out.gz");
    assert_eq!(shell(session.path(), &format!("zcat out.gz | grep -acF '{heavy}'")), "1\n");
    assert!(session.output("opreport --format=html").contains(&heavy));
    assert!(!session.output("opreport --format=html --unnamed=images").contains(&heavy));
    assert_eq!(session.rows("-l --unnamed=functions -p away"), NAMED);
}

#[test]
fn assembly_is_shown_from_the_start_of_each_function() {
    let (session, _) = stripped();
    let [heavy, light, _] = starts(&session);
    let listing = session.output("opannotate -a --unnamed=functions");
    let (first, second) = listing.split_once(&format!("<{light}>:")).expect("two functions");
    let start = heavy.trim_start_matches("[demo+0x").trim_end_matches(']');
    assert!(
        first.contains(&format!("<{heavy}>:")) && first.contains(&format!(" {start}:")),
        "{listing}"
    );
    assert!(first.contains("\tret") && second.contains("\tret"), "{listing}");
}

#[test]
fn a_file_without_section_headers_is_disassembled_too() {
    need!(program("llvm-objcopy"));
    let session = Session::new();
    let mut program = Program::build(session.path(), &["-no-pie", "-rdynamic"]);
    shell(session.path(), "llvm-objcopy --strip-sections demo");
    program.binary = recorded(&program.path);
    session.write("current", [program.recording()]);
    let listing = session.output("opannotate -a -i light");
    assert!(listing.contains("\tret") && !listing.contains("not the start"), "{listing}");
}

#[test]
fn a_table_of_an_earlier_version_is_completed_from_the_binary() {
    let (session, _) = stripped();
    let [heavy, light, _] = starts(&session);
    let mut program = Program::build(session.path(), &[]);
    shell(session.path(), "strip demo");
    program.binary = recorded(&program.path);
    let table = program.binary.table.as_mut().unwrap();
    let mark = [[0xff; 9].as_slice(), &[1]].concat();
    table.truncate(table.windows(10).rposition(|bytes| bytes == mark).unwrap());
    assert_eq!(SymbolTable::decode(table.clone()).unwrap().stripping(), None);
    session.write("old", [program.recording()]);
    let rows = || session.rows("-l --unnamed=functions session:old");
    assert_eq!(rows(), format!("{heavy}=900 {light}=100"));
    shell(session.path(), "rm demo");
    assert_eq!(rows(), "?=1000");
}

#[test]
fn addresses_match_within_one_build_only() {
    let (session, _) = stripped();
    let [heavy, ..] = starts(&session);
    for (name, flag) in [
        ("same", "-Wl,--build-id"),
        ("other", "-Wl,--build-id=0x00112233445566778899aabbccddeeff00112233"),
    ] {
        let mut program = Program::build(session.path(), &[flag]);
        shell(session.path(), "strip demo");
        program.binary = recorded(&program.path);
        session.write(name, [program.recording()]);
    }
    let compared = |old: &str| format!("-l --unnamed=functions {{ session:{old} }} {{ }}");
    let old_samples = |old| {
        let row = &session.json(&compared(old))["rows"][0];
        assert_eq!(row["symbol"], heavy);
        row["old_samples"][0].clone()
    };
    assert_eq!([old_samples("same"), old_samples("other")], [900, 0]);
    let notes = |old| session.run(&format!("opreport {}", compared(old))).success().stderr;
    assert!(notes("other").contains("--unnamed=images") && !notes("same").contains("--unnamed"));
    for selection in ["{ session:other } { }", "session:other,current"] {
        let folded =
            session.output(&format!("opreport --format=folded --unnamed=functions {selection}"));
        assert_eq!(folded.lines().count(), 4, "{folded}");
    }
}

/// A session with samples in the ELF header of `binary`, which no symbol covers.
fn outside_symbols(binary: &Binary) -> Session {
    let mut recording = Recording::at(0);
    recording.add(&[(binary, 8)], 10);
    Session::of([recording])
}

#[test]
fn the_note_asks_for_a_debug_package_only_where_one_would_help() {
    let (session, _) = stripped();
    let note = session.run("opreport -l").success().stderr;
    assert!(note.contains("an unstripped copy") && note.contains("--unnamed=functions"), "{note}");
    assert!(!note.contains("debug package"), "no package owns it: {note}");
    let binary = recorded(&compile_c(session.path(), "whole", SOURCE, &["-Wl,--build-id"]));
    shell(session.path(), "rm whole");
    let note = outside_symbols(&binary).run("opreport -l").success().stderr;
    assert!(note.contains("it has all its symbols"), "{note}");
    assert!(!note.contains("debug package") && !note.contains("--unnamed"), "{note}");
}

#[test]
fn the_note_names_the_package_that_dpkg_knows_of_this_build() {
    need!(program("dpkg-query"));
    let (session, _) = stripped();
    let note = |package: &str, source: &str| {
        let script = format!(
            "rm -rf db; mkdir -p db/info; printf '/.\\n%s/demo\\n' $(pwd) >db/info/{package}.list
             printf 'Package: {package}\\nStatus: install ok installed\\nSource: {source}
Version: 2.5-1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' >db/status"
        );
        shell(session.path(), &script);
        let database = session.path().join("db");
        run(session.command("opreport").arg("-l").env("DPKG_ADMINDIR", database)).success().stderr
    };
    assert!(note("tool", "tools").contains("install tool-dbgsym=2.5-1 from"));
    assert!(note("python3.9-minimal", "python3.9").contains("install python3.9-dbg=2.5-1,"));
    shell(session.path(), "cc -s -O2 demo.c -o demo");
    assert!(note("tool", "tools").contains("install its debug package"));
}

#[test]
fn the_note_names_the_package_that_rpm_knows() {
    need!(program("rpm").and(program("rpmbuild")));
    let (session, _) = stripped();
    let home = session.path();
    let spec = format!(
        "Name: tool\nVersion: 2.5\nRelease: 1\nSummary: x\nLicense: MIT\nBuildArch: noarch\n\
         %description\nx\n%files\n%ghost {}/demo\n",
        home.display()
    );
    std::fs::write(home.join("tool.spec"), spec).unwrap();
    std::fs::write(home.join(".rpmmacros"), format!("%_dbpath {}/db\n", home.display())).unwrap();
    let script = "rpmbuild -bb tool.spec; rpm -i --justdb --nodeps rpmbuild/RPMS/noarch/*.rpm";
    run(Command::new("sh").args(["-ec", script]).current_dir(home).env("HOME", home)).success();
    let note = run(session.command("opreport").arg("-l").env("HOME", home)).success().stderr;
    assert!(note.contains("install tool-debuginfo-2.5-1.noarch,"), "{note}");
}
