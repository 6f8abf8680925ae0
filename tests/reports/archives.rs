//! Archives are complete, hold only what was selected, and are safe to be handed.

use std::fs;
use std::process::Command;

use harness::run;
use libstore::{Cause, Loss};

use crate::program::{Program, profiled, shell};
use crate::replay::{FORMAT_1, Session, by_library, plain, workload};

#[test]
fn an_archive_reports_alike_after_everything_else_has_gone() {
    let (session, _) = profiled(&["-gsplit-dwarf"]);
    let split = "objcopy --only-keep-debug demo demo.dbg; strip demo; objcopy --add-gnu-debuglink=demo.dbg demo";
    shell(session.path(), split);
    let reports = ["opreport -gdf", "opreport -g --format=folded", "opreport -Xd"];
    let before = reports.map(|report| session.output(report));
    assert!(before[1].contains("heavy;square 700"), "{}", before[1]);
    let listed = session.output("oparchive -l");
    assert!(
        ["/demo\n", "/demo.dbg\n", ".dwo\n"].iter().all(|name| listed.contains(name)),
        "{listed}"
    );

    let archives = ["tree", "one.tar.zst", "one.tar.gz", "one.tar"];
    for archive in archives {
        session.output(&format!("oparchive -o {archive}"));
        session.run(&format!("oparchive -o {archive}")).refused("exists already");
    }
    shell(session.path(), "rm -r samples demo demo.dbg *.dwo");
    for archive in archives {
        assert_eq!(
            reports.map(|report| session.output(&format!("{report} archive:{archive}"))),
            before
        );
        let annotated = session.run(&format!("opannotate -as archive:{archive}")).success();
        assert!(
            annotated.stdout.contains("sink += i * i;") && annotated.stderr.is_empty(),
            "{annotated:?}"
        );
    }
}

#[test]
fn two_builds_of_one_path_are_both_kept() {
    let (session, _) = profiled(&[]);
    shell(session.path(), "mkdir first; mv demo first");
    session
        .write("current", [Program::build(session.path(), &["-fstack-protector-all"]).recording()]);
    session.output("oparchive -o tree -p first");
    shell(session.path(), "rm -r first demo");
    assert_eq!(session.output("opannotate -a archive:tree").matches("<heavy>: /*").count(), 2);
}

#[test]
fn only_the_selection_is_archived_with_its_time_and_losses() {
    let mut quiet = workload(10, |recording, _| recording.context.command = "demo".into());
    quiet.slice.losses.push(Loss { event: None, cause: Cause::NoMapping, samples: 7 });
    let session =
        Session::of([workload(0, by_library), quiet, workload(60, plain), workload(70, plain)]);
    let selection = "comm:other until:2024-03-01T03:01:10";
    session.output(&format!("oparchive -o tree {selection}"));
    let [archived, original] =
        ["archive:tree", selection].map(|words| session.json(&format!("-d {words}")));
    for field in ["rows", "range", "gaps", "losses", "events", "hosts"] {
        assert!(!original[field].is_null(), "{field}");
        assert_eq!(archived[field], original[field], "{field}");
    }
    let grep =
        |path| run(Command::new("grep").args(["-rq", path]).arg(session.path().join("tree")));
    assert_eq!(["/opt/other", "/opt/demo"].map(|path| grep(path).status), [Some(0), Some(1)]);
}

#[test]
fn archives_of_several_machines_are_summed() {
    let session = Session::of([workload(0, plain)]);
    let arm = |seconds| {
        workload(seconds, |recording, _| {
            (recording.slice.host.name, recording.slice.host.architecture) =
                ("beta".into(), "aarch64".into());
        })
    };
    session.write("arm", [arm(0), arm(10)]);
    session.output("oparchive -o a.tgz");
    session.output("oparchive -o b session:arm");
    assert_eq!(session.rows("--by=host archive:a.tgz archive:b"), "beta=2000 alpha=1000");
    assert_eq!(session.rows("-l -t 40 archive:a.tgz,b"), "heavy=1500");
    assert_eq!(session.rows("-l -t 40 archive:a.tgz,b host:beta"), "heavy=1000");
    assert_eq!(
        session.json("-l { archive:a.tgz } { archive:b }")["rows"][0]["changes"][0]["percent"],
        0.0
    );
    shell(session.path(), "cp a.tgz again.tgz");
    assert!(
        session.run("opreport archive:a.tgz,again.tgz").success().stderr.contains("count twice")
    );
}

#[test]
fn a_bad_archive_is_refused_and_writes_nothing() {
    let session = Session::of([workload(0, plain)]);
    session.output("oparchive -o good.tar.zst");
    let script = r#"mkdir scratch outside empty; echo x > file; ln -s "$PWD/outside" link
        tar -Pcf climbing.tar --transform 's,^,../../outside/,' file
        tar -Pcf absolute.tar --transform "s,^,$PWD/outside/," file
        tar -cf linked.tar link; tar -rf linked.tar --transform 's,^,link/,' file
        truncate -s 1G zeros; tar -cf - zeros | head -c 20000 | gzip > bomb.tgz; rm zeros
        head -c -20 good.tar.zst > short.tar.zst"#;
    shell(session.path(), script);
    for (archive, cause) in [
        ("climbing.tar", "not a plain file inside"),
        ("absolute.tar", "not a plain file inside"),
        ("linked.tar", "not a plain file inside"),
        ("bomb.tgz", "unpacks to over"),
        ("short.tar.zst", "not a usable archive"),
        ("file", "not a tar file"),
        ("empty", "holds no session"),
        ("absent", "No such file"),
    ] {
        let mut opreport = session.command("opreport");
        opreport.env("TMPDIR", session.path().join("scratch")).arg(format!("archive:{archive}"));
        run(&mut opreport).refused(cause);
    }
    for directory in ["outside", "scratch"] {
        assert_eq!(fs::read_dir(session.path().join(directory)).unwrap().count(), 0);
    }
}

#[test]
fn a_store_of_format_1_keeps_opening() {
    let session = Session::of([workload(0, by_library)]);
    fs::copy(FORMAT_1, session.path().join("old.tar.gz")).unwrap();
    for report in ["opreport", "opreport -c", "opreport -d --format=json"] {
        assert_eq!(session.output(&format!("{report} archive:old.tar.gz")), session.output(report));
    }
}
