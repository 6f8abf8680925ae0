//! What a separate debug file gives while recording stays when the file goes.

use harness::{need, wait_until};

use crate::folded::Stacks;
use crate::profile::is_about;
use crate::session::{NOBODY, Session};

/// A stripped program that links to `NAME.sym`.
fn build_split(session: &Session, name: &str, flags: &[&str]) {
    session.build("layered.c", name, &[&["-g", &format!("-DHOT=in_{name}")], flags].concat());
    session.shell(&format!(
        "objcopy --only-keep-debug {name} {name}.sym; objcopy -S --add-gnu-debuglink={name}.sym {name}"
    ));
}

#[test]
fn names_outlive_a_debug_file_in_any_of_its_places() {
    let session = need!(Session::as_root());
    let names = ["beside", "hidden", "system", "by_id"];
    names.iter().for_each(|name| build_split(&session, name, &[]));
    build_split(&session, "by_crc", &["-Wl,--build-id=none"]);
    session.start(&[]);
    // The last two are in the root of their process alone.
    session.shell(
        "id=$(readelf -n by_id | sed -n 's/.*Build ID: //p'); tree=root/.build-id/${id%${id#??}}
         mkdir -p .debug root$PWD $tree
         mv hidden.sym .debug/; mv system.sym root$PWD/; mv by_id.sym $tree/${id#??}.debug
         ./beside 300; ./hidden 300; ./by_crc 300",
    );
    let held = session.hold(
        "exec unshare -m sh -ec 'mount --bind root /usr/lib/debug; ./system 300; ./by_id 300; echo; cat'",
    );
    session.opcontrol(&["--shutdown"]).success();
    held.release();
    session.shell("rm -r beside* hidden system by_* root .debug");
    let profile = session.stored(&[]);
    for name in names.into_iter().chain(["by_crc"]) {
        profile.assert_burnt(&session.image(name), &format!("in_{name}"), 300);
    }
}

#[test]
fn a_debug_file_that_comes_later_improves_the_saved_names() {
    let session = need!(Session::as_root());
    build_split(&session, "late", &[]);
    session.start(&[]);
    session.shell("mv late.sym away; ./late 300");
    let image = session.image("late");
    assert!(is_about(session.profile(&[]).unnamed(&image), 300));
    wait_until("the names are saved", || {
        session.shell("mv away late.sym; ./late 100");
        session.opcontrol(&["--dump"]).success();
        session.shell("mv late.sym away");
        session.stored(&[]).in_function(&image, "in_late") > 300
    });
    // A table without those names does not take its place.
    session.opcontrol(&["--shutdown"]).success();
    session.start(&[]);
    session.shell("./late 100");
    assert!(session.profile(&[]).in_function(&image, "in_late") > 300);
}

#[test]
fn a_debug_file_that_is_in_doubt_is_not_saved() {
    let session = need!(Session::as_root());
    let names = ["foreign", "linked", "fifo", "other"];
    names.iter().for_each(|name| build_split(&session, name, &[]));
    build_split(&session, "changed", &["-Wl,--build-id=none"]);
    session.start(&[]);
    session.shell(&format!(
        "cp foreign.sym other.sym; chown {NOBODY} foreign.sym; echo >>changed.sym
         mv linked.sym target.sym; ln -s target.sym linked.sym; rm fifo.sym; mkfifo fifo.sym
         for name in {} changed; do ./$name 300; done",
        names.join(" ")
    ));
    session.opcontrol(&["--shutdown"]).success();
    session.shell("rm *.sym");
    assert!(is_about(session.stored(&[]).unnamed(&session.image("")), 1500));
    assert_eq!(session.stored(&[]).matching(&session.image(""), "in_"), 0);
}

#[test]
fn unwind_rules_come_from_the_debug_file() {
    // Whether or not its symbols stay, the binary has no rules for its own functions.
    for stripping in ["--strip-all", "--strip-debug"] {
        let session = need!(Session::as_root());
        session.build("layered.c", "app", &["-g", "-fno-asynchronous-unwind-tables", "-DOPAQUE"]);
        session.shell(&format!(
            "objcopy --only-keep-debug app app.sym; objcopy {stripping} --add-gnu-debuglink=app.sym app"
        ));
        Stacks::by_operf(&session, &[], &["./app", "400"]).assert_path("main;outer;inner;hot");
    }
}
