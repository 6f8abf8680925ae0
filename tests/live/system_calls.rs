//! Where the kernel's part of a stack joins the program's.
#![cfg(target_arch = "x86_64")]

use harness::need;

use crate::folded::{Stacks, is_whole};
use crate::session::Session;

const WITH_KERNEL: &str = "--event=CPU_CLOCK:5000hz";

#[test]
fn a_system_call_that_ends_a_function_is_not_given_to_the_next() {
    for unwind in ["--unwind=dwarf", "--unwind=fp"] {
        let session = need!(Session::as_root());
        session.build("system_calls.c", "calls", &["-fno-omit-frame-pointer"]);
        let stacks = Stacks::by_operf(&session, &[WITH_KERNEL, unwind], &["./calls", "last"]);
        let in_call = stacks.through("ask_for_parent").through("do_syscall_64");
        assert_eq!(in_call.count(|stack| stack.contains(";neighbour;")), 0, "{in_call:#?}");
        in_call
            .assert_share(80, 50, |stack| stack.contains(";ask_for_parent;ends_in_system_call;"));
    }
}

#[test]
fn clone_has_its_callers_in_the_parent_and_none_in_the_child() {
    for link in ["-pie", "-static"] {
        let session = need!(Session::as_root());
        session.build("system_calls.c", "calls", &[link]);
        // A child's own counter would not overflow so early in its life.
        session.start(&[WITH_KERNEL, "--callgraph=64"]);
        session.shell("./calls clone");
        let stacks = Stacks::of(&session, "calls");
        stacks
            .through("copy_process")
            .assert_share(95, 50, |stack| is_whole(stack) && stack.contains(";main;make_tasks;"));
        let in_child = stacks.through("ret_from_fork");
        in_child.assert_share(95, 5, is_whole);
        in_child.assert_share(100, 5, |stack| !stack.contains(";make_tasks;"));
    }
}

#[test]
fn the_old_programs_place_names_nothing_in_the_one_that_exec_loads() {
    for flags in [[WITH_KERNEL, "--unwind=dwarf"], ["--event=PAGE_FAULTS:5000hz", "--unwind=fp"]] {
        let session = need!(Session::as_root());
        session.build("system_calls.c", "plain", &["-static"]);
        session.build("system_calls.c", "padded", &["-static", "-DPADDED"]);
        let stacks = Stacks::by_operf(&session, &flags, &["./plain", "exec", "./padded"]);
        let false_stacks = stacks.through("never_called");
        assert_eq!(false_stacks.count(|_| true), 0, "{false_stacks:#?}");
        stacks.through("load_elf_binary").assert_share(100, 20, |stack| !is_whole(stack));
    }
}
