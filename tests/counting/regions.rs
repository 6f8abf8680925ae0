//! Exact counts per function.

use std::fs;

use harness::{compile_c, need, program, root, run};
use serde_json::Value;

use crate::bench::{Bench, OCOUNT, assert_between, rows};

/// Asserts a scope's calls, and its page faults but for the first touches of code and stack.
#[track_caller]
fn assert_row(rows: &[Value], scope: &str, calls: u64, faults: f64) {
    let row = rows.iter().find(|row| row["scope"] == scope).unwrap();
    assert_eq!(row["CALLS"], calls, "{row}");
    assert_between(&row["faults"], faults, faults + 25.0);
}

#[test]
fn four_threads_make_exactly_their_calls_with_nesting() {
    need!(root());
    let arguments =
        "--format=json -e faults --region=outer --region=inner ./work touch 700 threads 1000";
    let outcome = Bench::new().ocount(arguments).success();
    let rows = rows(&outcome.stdout);
    assert_row(&rows, "outer", 4000, 32_000.0);
    assert_row(&rows, "outer (exclusive)", 4000, 8000.0);
    assert_row(&rows, "inner", 8000, 24_000.0);
    assert_between(&rows[4]["faults"], 700.0, 850.0);
    assert!(outcome.stderr.starts_with("note: the probes cost about"), "{}", outcome.stderr);
}

#[test]
fn children_are_followed_through_fork_and_exec() {
    need!(root());
    let bench = Bench::new();
    let mut command = bench.command(OCOUNT, "--format=json -e faults --region=outer sh -c");
    let outcome =
        run(command.arg("./work outer 10 children 2 outer 20; exec ./work outer 5 exit 3"));
    assert_eq!(outcome.status, Some(3), "{}", outcome.stderr);
    assert_row(&rows(&outcome.stdout), "outer", 55, 440.0);
}

#[test]
fn recursion_counts_once_even_past_the_kernels_limit() {
    need!(root());
    let outcome = Bench::new()
        .ocount("--format=json -e faults --region=recurse ./work recurse 100 touch 500")
        .success();
    assert_row(&rows(&outcome.stdout), "recurse", 100, 100.0);
    assert!(outcome.stderr.contains("36 calls of recurse had no return"), "{}", outcome.stderr);
}

#[test]
fn longjmp_job_control_and_real_time_signals_survive() {
    need!(root());
    let outcome = Bench::new()
        .ocount("-e faults --region=escape ./work escape 1 escape 1 signals 1")
        .success();
    assert!(outcome.stderr.contains("2 calls of escape had no return"), "{}", outcome.stderr);
}

#[test]
fn functions_of_libraries_are_found_linked_or_loaded_later() {
    need!(root());
    let bench = Bench::new();
    assert_row(&bench.rows("-e faults --region=getppid ./work getppid 321"), "getppid", 321, 0.0);
    compile_c(&bench.path(""), "plugin.so", "int plug(void) { return 0; }", &["-shared", "-fPIC"]);
    let host = r#"#include <dlfcn.h>
        int main(void) { int (*plug)(void) = dlsym(dlopen("./plugin.so", RTLD_NOW), "plug"); return plug() + plug(); }"#;
    compile_c(&bench.path(""), "host", host, &["-ldl"]);
    assert_row(&bench.rows("-e faults --region=plug@plugin.so ./host"), "plug@plugin.so", 2, 0.0);
}

#[test]
fn a_running_process_is_probed_and_released_unharmed() {
    need!(root());
    let bench = Bench::new();
    let mut work = bench.held("threads 50");
    let ocount = bench.attach(&format!("-e faults --region=outer -p {}", work.pid()));
    work.release();
    assert_row(&ocount.rows(), "outer", 200, 1600.0);

    let mut work = bench.held("threads 50");
    let ocount = bench.attach(&format!("-e faults --region=outer -p {}", work.pid()));
    assert_row(&ocount.interrupt().rows(), "outer", 0, 0.0);
    work.release();
    assert!(work.succeeds());
}

#[test]
fn a_function_that_is_inlined_away_is_an_error_and_not_a_zero() {
    need!(root());
    let bench = Bench::new();
    let source = "static int gone(int n) { return n - 1; } int main(int n, char **words) { return gone(n); }";
    compile_c(&bench.path(""), "optimized", source, &["-O2"]);
    assert_eq!(bench.ocount("--region=gone ./optimized").refused("inlined away").stdout, "");
}

#[test]
fn a_function_that_is_never_entered_gets_the_possible_causes() {
    need!(root());
    let notes = Bench::new().ocount("-e faults --region=outer ./work").success().stderr;
    assert!(notes.contains("never entered") && notes.contains("ifunc"), "{notes}");
}

#[test]
fn go_programs_are_refused_before_they_run() {
    need!(root().and(program("go")));
    let bench = Bench::new();
    fs::write(bench.path("main.go"), "package main\nfunc main() { println(\"it ran\") }\n")
        .unwrap();
    run(bench.command("go", "build -o gopher main.go").env("GOCACHE", bench.path("cache")))
        .success();
    let outcome = bench.ocount("--region=main.main ./gopher").refused("return probes are unsafe");
    assert!(!outcome.stderr.contains("it ran"));
}
