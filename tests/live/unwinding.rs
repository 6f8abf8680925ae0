//! Stacks through code whose rules are unusual, elsewhere or missing. Each program's stacks are known.
#![cfg(target_arch = "x86_64")]

use harness::{Missing, need, program, run, wait_until};

use crate::folded::{Stacks, is_whole};
use crate::session::{Session, source};

/// With frame pointers in the C, which would lead past a caller if they were trusted.
fn build_handwritten(session: &Session, flags: &[&str]) {
    let assembly = source("handwritten.S");
    let usual = ["-rdynamic", "-fno-omit-frame-pointer", assembly.to_str().unwrap()];
    session.build("handwritten.c", "handwritten", &[&usual, flags].concat());
}

#[track_caller]
fn assert_whole_through(session: &Session, functions: &[&str]) {
    let stacks = Stacks::by_operf(session, &[], &[&["./handwritten"], functions].concat());
    for function in functions {
        stacks.assert_path(&format!("main;driver;{function}"));
    }
    stacks.through("callback").assert_share(100, 50, |stack| {
        functions.iter().any(|function| stack.ends_with(&format!(";{function};callback;")))
    });
}

#[test]
fn rules_may_use_any_register_and_expressions() {
    let session = need!(Session::as_root());
    build_handwritten(&session, &[]);
    assert_whole_through(&session, &["counts_from_r14", "returns_by_r9", "uses_red_zone"]);
}

#[test]
fn code_without_rules_is_crossed_where_its_instructions_prove_the_frame() {
    let session = need!(Session::as_root());
    build_handwritten(&session, &[]);
    let functions =
        ["zeroes_fp", "aligns_by_slot", "aligns_by_register", "dispatches", "says_nothing"];
    assert_whole_through(&session, &functions);
    assert_whole_through(&session, &["threads_code"]);
    let stacks = Stacks::by_operf(&session, &[], &["./handwritten", "has_cold_part"]);
    let in_cold_part = stacks.through("has_cold_part.cold");
    in_cold_part.assert_share(99, 20, |stack| stack.contains(";main;driver;has_cold_part.cold;"));
}

#[test]
fn a_frame_that_nothing_proves_ends_its_stack_with_a_mark() {
    let session = need!(Session::as_root());
    build_handwritten(&session, &[]);
    let stacks = Stacks::by_operf(&session, &[], &["./handwritten", "unprovable"]);
    stacks.through("unprovable").assert_no_other_path("main;driver;unprovable");
    assert!(stacks.count(|stack| stack.contains("[truncated];unprovable;")) > 50, "{stacks:#?}");
}

#[test]
fn rules_are_found_in_debug_frame_and_in_sframe() {
    for section in [".debug_frame", ".sframe"] {
        let session = need!(Session::as_root());
        build_handwritten(&session, &[&format!("-DRULES_IN={section}")]);
        assert_whole_through(&session, &["only_described"]);
    }
}

#[test]
fn a_coroutines_stack_is_whole_at_its_first_function() {
    for link in ["-pie", "-static"] {
        let session = need!(Session::as_root());
        session.build("contexts.c", "contexts", &[link]);
        Stacks::by_operf(&session, &[], &["./contexts", "coroutine"]).assert_path("coroutine;spin");
    }
}

#[test]
fn a_return_address_that_was_planted_names_no_caller() {
    for rules in ["-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"] {
        for alignment in ["-falign-functions=1", "-falign-functions=64"] {
            let session = need!(Session::as_root());
            session.build("contexts.c", "contexts", &[rules, alignment]);
            let stacks = Stacks::by_operf(&session, &[], &["./contexts", "fiber"]).through("fiber");
            stacks.assert_share(100, 50, |stack| stack.starts_with("contexts;[truncated];fiber;"));
        }
    }
}

#[test]
fn vfork_has_its_callers() {
    let session = need!(Session::as_root());
    session.build("contexts.c", "contexts", &[]);
    let stacks =
        Stacks::by_operf(&session, &["--event=CPU_CLOCK:5000hz"], &["./contexts", "vfork"]);
    let in_vfork = |stack: &str| stack.contains("vfork;");
    let elsewhere = stacks.count(|stack| in_vfork(stack) && !stack.contains(";main;spawn;"));
    assert!(stacks.count(in_vfork) > 50 && elsewhere == 0, "{stacks:#?}");
}

#[test]
fn untouched_pages_of_a_large_frame_cut_only_the_first_stacks() {
    let session = need!(Session::as_root());
    session.build("contexts.c", "hollow", &["-fno-stack-clash-protection"]);
    session.start(&["--callgraph=64"]);
    let running = session.hold("echo; exec ./hollow hollow");
    let whole = |stack: &str| is_whole(stack) && stack.contains(";hollow;spin;");
    wait_until("its stacks are whole", || Stacks::of(&session, "hollow").count(whole) > 100);
    session.shell("touch enough");
    running.release();
}

#[test]
fn stacks_reach_each_threads_entry_through_musl() {
    for link in ["-pie", "-static"] {
        let session = need!(Session::as_root());
        let mut compiler = session.command(need!(program("musl-gcc")));
        run(compiler.args(["-O2", link, "-o", "contexts"]).arg(source("contexts.c"))).success();
        let stacks = Stacks::by_operf(&session, &[], &["./contexts", "library", "touched"]);
        stacks.assert_nearly_all(|stack| is_whole(stack) && stack.contains(";use_library;"));
        assert!(stacks.count(|stack| stack.contains(";main;use_library;")) > 200);
        assert!(stacks.count(|stack| !stack.contains(";main;")) > 200);

        Stacks::by_operf(&session, &[], &["./contexts", "signal"])
            .through("handler")
            .assert_nearly_all(|stack| {
                is_whole(stack) && stack.contains(";main;interrupted;raise;")
            });
        let faults = ["--event=PAGE_FAULTS:1000hz"];
        Stacks::by_operf(&session, &faults, &["./contexts", "faults"]).assert_share(
            95,
            100,
            |stack| is_whole(stack) && stack.contains(";main;touch_pages;"),
        );
    }
}

#[test]
fn stacks_reach_main_through_openssls_assembly() {
    let session = need!(Session::as_root());
    need!(program("openssl"));
    // The second run is without the SHA instructions, as on older CPUs.
    let script = "openssl speed -seconds 1 -bytes 4096 sha512 rsa1024
        OPENSSL_ia32cap=:~0x20000000 openssl speed -seconds 1 -bytes 4096 sha256
        openssl speed -seconds 1 -bytes 4096 -evp chacha20-poly1305";
    let stacks = Stacks::by_operf(&session, &[], &["sh", "-ec", script]);
    stacks.assert_nearly_all(|stack| is_whole(stack) && stack.contains(";__libc_start_main"));
}

#[test]
fn a_jitdumps_rules_lead_through_each_function_that_had_an_address() {
    for clock in ["dump", "counter"] {
        let session = need!(Session::as_root());
        session.build("frameless_jit.c", "jit", &["-fno-omit-frame-pointer"]);
        let stacks = Stacks::by_operf(&session, &[], &["./jit", clock]);
        stacks.assert_path("main;enter;first");
        stacks.assert_path("main;enter;second");
        stacks.through("inside").assert_nearly_all(|stack| !stack.contains("anon"));
    }
}

#[test]
fn generated_code_that_is_read_only_gives_its_own_rules() {
    let session = need!(Session::as_root());
    session.build("frameless_jit.c", "jit", &["-fno-omit-frame-pointer"]);
    let stacks = Stacks::by_operf(&session, &[], &["./jit", "sealed"]).through("inside");
    stacks.assert_nearly_all(|stack| is_whole(stack) && stack.contains(";main;enter;[anon"));
}

#[test]
fn pythons_trampolines_are_crossed_without_frame_pointers() {
    let session = need!(Session::as_root());
    let lacks = || Missing::Prerequisite("Python 3.13 in PY".into());
    let python = need!(std::env::var("PY").ok().ok_or_else(lacks));
    let script = "import os, time\n\
        def spin():\n  while time.process_time() < 1.5: sum(range(9999))\n\
        def caller(): spin()\n\
        open('pid', 'w').write(str(os.getpid())); caller()";
    let stacks = Stacks::by_operf(&session, &[], &[&python, "-S", "-Xperf_jit", "-c", script]);
    session.shell("rm -f /tmp/jit-$(cat pid).dump");
    stacks.through("py::spin:<string>").assert_nearly_all(|stack| {
        is_whole(stack) && stack.contains(";Py_BytesMain;") && stack.contains(";py::caller:")
    });
}

#[test]
fn a_signal_at_address_0_does_not_pass_for_the_start_of_a_stack() {
    let session = need!(Session::as_root());
    session.build("contexts.c", "contexts", &[]);
    let stacks = Stacks::by_operf(&session, &[], &["./contexts", "null"]).through("last_words");
    stacks.assert_share(100, 50, |stack| !is_whole(stack));
}

#[test]
fn an_exception_that_rewrites_its_frame_gives_no_false_caller() {
    let session = need!(Session::as_root());
    need!(program("g++"));
    for flags in ["", "-static"] {
        let source = source("throwing.cc");
        session.shell(&format!("g++ -O1 {flags} -o throwing {}", source.display()));
        let event = "--event=CPU_CLOCK:200000:0:0:1";
        let stacks = Stacks::by_operf(&session, &[event], &["./throwing"]);
        for (function, path) in [
            ("_Unwind_RaiseException", "main;catcher;guarded;thrower;__cxa_throw"),
            ("_Unwind_Resume", "main;catcher;guarded"),
        ] {
            let stacks = stacks.through(function);
            stacks.assert_no_other_path(&format!("{path};{function}"));
            stacks.assert_share(85, 200, is_whole);
        }
    }
}
