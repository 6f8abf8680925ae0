//! Files that share a build ID, and not their layout or their code.

use harness::{Missing, need, program, run};

use crate::profile::is_about;
use crate::session::Session;

/// `plain` and its rearranged copy `moved`, with stripped copies of both and one debug file.
fn with_copies() -> Result<Session, Missing> {
    program("patchelf")?;
    let session = Session::as_root()?;
    session.build("layered.c", "plain", &["-g", "-no-pie"]);
    session.shell(
        "cp plain moved; patchelf --set-rpath /a/long/way/from/here moved
         objcopy --only-keep-debug plain symbols; strip -o bare plain
         cp bare bare-moved; patchelf --set-rpath /a/long/way/from/here bare-moved",
    );
    Ok(session)
}

/// Builds of one size and one build ID.
fn build_twin(session: &Session, name: &str, flags: &[&str]) {
    let unique = session
        .path("")
        .file_name()
        .unwrap()
        .as_encoded_bytes()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<String>();
    session.build(
        "layered.c",
        name,
        &[&["-g", &format!("-Wl,--build-id=0x{unique}")], flags].concat(),
    );
}

#[test]
fn each_layout_has_its_own_names_and_stacks_in_any_order_and_across_restarts() {
    for (is_old, order) in
        [(false, ["plain", "bare-moved", "moved"]), (true, ["moved", "bare", "plain"])]
    {
        let session = need!(with_copies());
        for programs in [&order[..2], &order[2..]] {
            session.start_as(is_old, &["--callgraph=16"]);
            programs.iter().for_each(|program| _ = session.shell(&format!("./{program} 300")));
            session.opcontrol(&["--shutdown"]).success();
        }
        session.shell("rm plain moved bare bare-moved symbols");
        let (profile, directory) = (session.stored(&[]), session.image(""));
        profile.assert_burnt(&directory, "hot", 900);
        assert_eq!((profile.matching(&directory, "never"), profile.identities(&directory)), (0, 2));
        assert!(is_about(
            session.through(&format!("app:{directory}*"), "main;outer;inner;hot"),
            900
        ));
    }
}

#[test]
fn a_build_that_takes_anothers_path_and_build_id_has_its_own_names() {
    for is_old in [false, true] {
        let session = need!(Session::as_root());
        build_twin(&session, "app", &["-DHOT=first"]);
        build_twin(&session, "renamed", &["-DHOT=other"]);
        build_twin(&session, "swapped", &["-DHOT=third", "-DSWAPPED"]);
        session.start_as(is_old, &[]);
        session.shell("strip swapped; ./app 300; mv renamed app; ./app 300; cp swapped app; ./app 300; rm app");
        let (profile, image) = (session.profile(&[]), session.image("app"));
        profile.assert_burnt(&image, "first", 300);
        profile.assert_burnt(&image, "other", 300);
        assert!(is_about(profile.unnamed(&image), 300));
    }
}

#[test]
fn a_build_that_comes_in_a_storm_of_execs_has_its_own_names_if_it_lasts() {
    let session = need!(Session::as_root());
    build_twin(&session, "app", &["-DHOT=first"]);
    build_twin(&session, "renamed", &["-DHOT=other"]);
    session.start(&[]);
    session.shell("./app 100; for n in $(seq 20); do ./app 0; done; mv renamed app; ./app 2000");
    let samples = session.profile(&[]).in_function(&session.image("app"), "other");
    assert!(samples > 1000, "{samples}");
}

fn annotation(session: &Session, flag: &str, image: &str) -> harness::Outcome {
    let mut command = session.command(env!("CARGO_BIN_EXE_opannotate"));
    run(command.arg("--session-dir").arg(session.directory()).args([flag, &session.image(image)]))
}

#[test]
fn a_report_refuses_a_file_with_the_build_id_and_other_code() {
    let session = need!(with_copies());
    build_twin(&session, "twin", &[]);
    build_twin(&session, "swapped", &["-DSWAPPED"]);
    session.start(&[]);
    session.shell("strip twin; ./twin 300; ./bare 300");
    session.opcontrol(&["--shutdown"]).success();
    session.shell("mv swapped twin; mv bare-moved bare");
    assert_eq!(session.stored(&[]).matching(&session.image(""), "never"), 0);
    for image in ["twin", "bare"] {
        let outcome = annotation(&session, "--assembly", image);
        assert!(outcome.stderr.contains("is not the build that was sampled"), "{outcome:?}");
    }
}

#[test]
fn a_rearranged_copy_has_the_lines_of_the_originals_debug_file() {
    let session = need!(with_copies());
    session.start(&[]);
    session.shell("./bare-moved 300");
    session.opcontrol(&["--shutdown"]).success();
    session.shell("mv symbols bare-moved.debug");
    assert!(annotation(&session, "--assembly", "bare-moved").success().stdout.contains("hot"));
    session.shell("rm bare-moved");
    session.stored(&[]).assert_burnt(&session.image("bare-moved"), "hot", 300);
    let lines = session.opreport(&["-l", "-g", &session.image("bare-moved")]).success().stdout;
    assert!(lines.contains("layered.c:12 "), "{lines}");
}

#[test]
fn stripped_builds_with_one_build_id_have_the_names_of_their_own_debug_files() {
    for first in ["one", "one-whole"] {
        let session = need!(Session::as_root());
        build_twin(&session, "one", &["-DHOT=first"]);
        build_twin(&session, "two", &["-DHOT=other"]);
        session.shell(
            "cp one one-whole; cp one one-packed
             for name in one two one-packed; do objcopy --only-keep-debug $name $name.sym; done
             objcopy --compress-debug-sections one-packed.sym
             for name in one two one-packed; do objcopy -S --add-gnu-debuglink=$name.sym $name; done",
        );
        session.start(&[]);
        session.shell(&format!("./{first} 300"));
        session.opcontrol(&["--shutdown"]).success();
        session.start(&[]);
        session.shell("./two 300; ./one-packed 300; ./one-whole 300");
        let (profile, directory) = (session.profile(&[]), session.image(""));
        profile.assert_burnt(&directory, "first", 900);
        profile.assert_burnt(&directory, "other", 300);
        assert_eq!(profile.identities(&directory), 2);
    }
}

#[test]
fn the_note_on_copies_names_a_pair_once() {
    let session = need!(Session::as_root());
    build_twin(&session, "one", &[]);
    build_twin(&session, "two", &["-DSWAPPED"]);
    session.start(&[]);
    session.shell("for build in one two; do cp $build app; cp app copy; ./app 200; ./copy 200; sleep 1; rm app copy; done");
    session.opcontrol(&["--dump"]).success();
    let notes = session.opreport(&[&session.image("*")]).success().stderr;
    let note = notes.lines().find(|note| note.contains("copies of one binary")).expect(&notes);
    assert_eq!(note.matches("/copy").count(), 1, "{note}");
}
