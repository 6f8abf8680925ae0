//! Whole stacks from code without frame pointers.

use harness::{need, program, run};

use crate::folded::{Stacks, is_whole};
use crate::session::{CLOCK, Session, source};

/// A daemon that gives up no stack for want of CPU time, whatever else the machine does: it and its
/// parsers go first, and its rings hold two seconds.
fn start_unhurried(session: &Session, depth: &str) {
    let opcontrol = env!("CARGO_BIN_EXE_opcontrol");
    let settings = ["--start", CLOCK, "--cpu-buffer-size=2000", depth];
    run(session.command("nice").args(["-n", "-15", opcontrol]).args(settings)).success();
}

fn through(stack: &str, outer: &str) -> bool {
    let inner = format!(";{}leaf;", "recurse;".repeat(20));
    let below = stack.split_once(";main;").and_then(|(_, rest)| rest.split_once(outer));
    is_whole(stack) && below.is_some_and(|(_, rest)| rest.contains(&inner))
}

#[test]
fn stacks_reach_main_through_qsort_recursion_and_signals_of_a_deleted_binary() {
    let session = need!(Session::as_root());
    session.build("deep.c", "sorting", &["-O2", "-fomit-frame-pointer"]);
    start_unhurried(&session, "--callgraph=128");
    session.shell("cp sorting signalled; ./sorting; ./signalled now; rm sorting signalled");
    Stacks::of(&session, "sorting").assert_nearly_all(|stack| through(stack, "qsort"));
    Stacks::of(&session, "signalled")
        .assert_nearly_all(|stack| through(stack, "raise") && stack.contains(";handler;"));
}

#[test]
fn the_kernels_frames_are_joined_to_those_of_their_caller() {
    let session = need!(Session::as_root());
    session.build("deep.c", "calling", &["-O2", "-DIN_KERNEL"]);
    start_unhurried(&session, "--callgraph=128");
    session.shell("./calling");
    let stacks = Stacks::of(&session, "calling");
    let is_joined = |stack: &str| {
        let inside = stack.split_once(";leaf;").map(|(_, inside)| inside);
        through(stack, "qsort") && inside.is_some_and(|inside| inside.contains("sys_getrandom"))
    };
    assert!(stacks.count(is_joined) > 400, "{stacks:#?}");
}

#[test]
fn the_kernels_limit_on_chains_is_not_blamed_on_the_depth() {
    let session = need!(Session::as_root());
    let limit = libperf::kernel_setting("perf_event_max_stack").unwrap();
    let frames = format!("-DDEPTH={}", limit + 20);
    session.build("deep.c", "towering", &["-O0", "-fno-omit-frame-pointer", &frames]);
    let notes = |settings: &[&str]| {
        session.opcontrol(&["--reset"]).success();
        session.start(settings);
        session.shell("./towering");
        session.opcontrol(&["--shutdown"]).success();
        session.opreport(&["-c", "comm:towering"]).success().stderr
    };
    let cut = notes(&["--unwind=fp", &format!("--callgraph={}", limit + 100)]);
    assert!(cut.contains("kernel.perf_event_max_stack") && !cut.contains("--callgraph"), "{cut}");
    let cut = notes(&["--callgraph=10"]);
    assert!(!cut.contains("kernel.perf_event_max_stack") && cut.contains("--callgraph"), "{cut}");
    let whole =
        notes(&["--unwind=dwarf", "--stack-size=64K", &format!("--callgraph={}", limit + 100)]);
    assert!(!whole.contains("limit") && !whole.contains("depth"), "{whole}");
}

#[test]
fn stacks_reach_main_in_cpp_and_rust() {
    let session = need!(Session::as_root());
    need!(program("c++").and(program("rustc")));
    run(session
        .command("c++")
        .args(["-std=c++17", "-O2", "-o", "deep-cpp"])
        .arg(source("deep.cpp")))
    .success();
    run(session.command("rustc").args(["-O", "-o", "deep-rust"]).arg(source("deep.rs"))).success();
    start_unhurried(&session, "--callgraph=128");
    session.shell("./deep-cpp; ./deep-rust");
    Stacks::of(&session, "deep-cpp").assert_nearly_all(|stack| {
        stack.contains(";main;") && stack.matches("descend<").count() == 21
    });
    Stacks::of(&session, "deep-rust").assert_nearly_all(|stack| {
        stack.contains(";main;") && stack.matches("deep::descend").count() >= 21
    });
}

#[test]
fn stacks_reach_the_entry_point_of_the_distributions_programs() {
    let session = need!(Session::as_root());
    need!(program("xz").and(program("python3")));
    session.shell("ln -s /usr/bin/python3 snake; ln -s /usr/bin/xz squeeze; head -c 6000000 /dev/urandom >noise");
    start_unhurried(&session, "--callgraph=512");
    session.shell(
        "./squeeze -T1 <noise >/dev/null
         ./snake -c 'import json, time\nwhile time.process_time() < 1.5: json.loads(json.dumps(sorted(map(str, range(9999)))))'",
    );
    Stacks::of(&session, "snake")
        .assert_nearly_all(|stack| is_whole(stack) && stack.contains(";__libc_start_main"));
    Stacks::of(&session, "squeeze")
        .assert_nearly_all(|stack| is_whole(stack) && stack.contains(";__libc_start_main"));
}

#[test]
fn frame_pointers_are_the_cheap_way() {
    let session = need!(Session::as_root());
    session.build("deep.c", "framed", &["-O0", "-fno-omit-frame-pointer"]);
    session.start(&["--callgraph=64", "--unwind=fp"]);
    session.shell("./framed");
    let stacks = Stacks::of(&session, "framed");
    let whole = format!(";compare;{}leaf;", "recurse;".repeat(20));
    assert!(stacks.count(|stack| stack.ends_with(&whole)) * 10 > stacks.count(|_| true) * 9);
}

#[test]
fn a_stack_that_is_cut_short_is_marked() {
    let session = need!(Session::as_root());
    session.build("deep.c", "shallow", &["-O2"]);
    start_unhurried(&session, "--callgraph=5");
    session.shell("./shallow; cp shallow cramped");
    session.opcontrol(&["--callgraph=128", "--stack-size=1K"]).success();
    session.shell("./cramped");
    let limited = format!("[truncated];{}leaf;", "recurse;".repeat(5));
    assert!(Stacks::of(&session, "shallow").count(|stack| stack.ends_with(&limited)) > 500);
    Stacks::of(&session, "cramped")
        .assert_nearly_all(|stack| !is_whole(stack) && !stack.contains(";main;"));
    assert!(session.opreport(&["-c", "comm:cramped"]).success().stderr.contains("--stack-size"));
}

#[test]
fn a_damaged_unwind_table_costs_only_its_own_stacks() {
    let session = need!(Session::as_root());
    session.build("deep.c", "sound", &["-O2"]);
    session.build("deep.c", "broken", &["-O2", "-Wl,--build-id=0x0123456789abcdef"]);
    session.shell("objcopy --dump-section .eh_frame=table broken; head -c $(wc -c <table) /bin/sh >noise; objcopy --update-section .eh_frame=noise broken");
    start_unhurried(&session, "--callgraph=128");
    session.shell("./broken; ./sound");
    Stacks::of(&session, "sound").assert_nearly_all(|stack| through(stack, "qsort"));
    session.shell("cc -O1 -xc - -o broken <<END\nint main(void) {}\nEND\nstrip broken; ./broken");
    let notes = session.opreport(&["-cg", "comm:sound"]).success().stderr;
    assert!(!notes.contains("/broken"), "another program's frames were looked up: {notes}");
    session.stored(&["comm:broken"]).assert_burnt("/broken", "leaf", 800);
}

#[test]
fn under_overload_stacks_go_before_samples() {
    let session = need!(Session::as_root());
    session.build("deep.c", "flooding", &["-O2"]);
    // The ring holds three samples with their stacks, or 3,000 without.
    session.start(&["--callgraph=128", "--cpu-buffer-size=3"]);
    let daemon = session.daemon();
    let flood = session.hold("echo; ./flooding; ./flooding");
    while libperf::procfs::is_running(flood.0.id()) {
        crate::session::signal(daemon, nix::sys::signal::Signal::SIGSTOP);
        session.shell("sleep 0.02");
        crate::session::signal(daemon, nix::sys::signal::Signal::SIGCONT);
        session.shell("sleep 0.02");
    }
    flood.release();
    session.profile(&["comm:flooding"]).assert_burnt("/flooding", "leaf", 1600);
    assert!(session.opreport(&["-c", "comm:flooding"]).success().stderr.contains("overload"));
}

#[test]
fn the_settings_that_the_service_ships_with_record_stacks() {
    let session = need!(Session::as_root());
    session.build("burn.c", "shipped", &[]);
    let settings = std::fs::read_to_string(session.settings()).unwrap();
    let shipped = include_str!("../../systemd/daemonrc.toml");
    std::fs::write(session.settings(), settings + shipped).unwrap();
    session.opcontrol(&["--start"]).success();
    harness::wait_until("a whole stack is recorded", || {
        session.shell("./shipped 300");
        Stacks::of(&session, "shipped").count(|stack| stack.contains(";main;hot;")) > 0
    });
}
