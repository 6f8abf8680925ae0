//! Counting processes, threads, CPUs and cgroups that are already there.

use std::fs;
use std::path::Path;

use harness::{Missing, need, root};

use crate::bench::{Bench, assert_between};

#[test]
fn two_processes_working_two_to_one_keep_their_counts_after_they_exit() {
    need!(root());
    let bench = Bench::new();
    let mut work = [bench.held("touch 4000 burn 600"), bench.held("touch 2000 burn 300")];
    let pids = format!("{},{}", work[0].pid(), work[1].pid());
    let apart = bench.attach(&format!("-e faults,TASK_CLOCK -t -p {pids}"));
    let together = bench.attach(&format!("-e faults -r {pids}"));
    work.iter_mut().for_each(|held| held.release());
    let rows = apart.rows();
    let [long, short] = work.each_ref().map(|held| {
        rows.iter().find(|row| row["scope"] == format!("thread {}", held.pid())).unwrap()
    });
    assert_between(&long["faults"], 4000.0, 4030.0);
    assert_between(&short["faults"], 2000.0, 2030.0);
    let ratio = long["TASK_CLOCK"].as_f64().unwrap() / short["TASK_CLOCK"].as_f64().unwrap();
    assert_between(&ratio.into(), 1.6, 2.5);
    assert_between(&together.rows()[0]["faults"], 6000.0, 6060.0);
}

#[test]
fn threads_born_later_are_counted_and_an_interrupt_ends_counting() {
    need!(root());
    let bench = Bench::new();
    let mut work = bench.held("threads 100");
    let idle = bench.held("");
    let ocount = bench.attach(&format!("-e faults -p {},{}", work.pid(), idle.pid()));
    work.release();
    assert!(work.succeeds());
    assert_between(&ocount.interrupt().rows()[0]["faults"], 3200.0, 3300.0);
}

#[test]
fn each_cpus_clock_counts_each_interval() {
    need!(root());
    let rows = Bench::new().rows("-s -c -i 300:2 --metric=share=CPU_CLOCK*1e-9/T");
    assert_eq!(rows.len(), 2 * libperf::procfs::online_cpus().unwrap().len());
    rows.iter().for_each(|row| assert_between(&row["share"], 0.5, 1.5));
    assert_eq!(rows[0]["scope"], "cpu 0");
}

#[test]
fn intervals_add_up_to_the_whole() {
    need!(root());
    let rows = Bench::new().rows("-e faults -i 20 ./work touch 3000 burn 300 touch 3000");
    assert!(rows.len() > 2);
    assert_between(
        &rows.iter().map(|row| row["faults"].as_f64().unwrap()).sum::<f64>().into(),
        6000.0,
        6150.0,
    );
}

#[test]
fn a_cgroup_counts_its_members_and_no_others() {
    need!(root());
    let roots =
        ["/sys/fs/cgroup/perf_event", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"].map(Path::new);
    let parent = roots.into_iter().find(|root| root.join("cgroup.procs").exists());
    let group =
        parent.and_then(|parent| tempfile::Builder::new().prefix("ocount").tempdir_in(parent).ok());
    let group =
        need!(group.ok_or(Missing::Prerequisite("a writable cgroup hierarchy".into()))).keep();
    let bench = Bench::new();
    let mut work = [bench.held("touch 3000"), bench.held("touch 9000")];
    fs::write(group.join("cgroup.procs"), work[0].pid().to_string()).unwrap();
    let ocount = bench.attach(&format!("-e faults --cgroup {}", group.display()));
    for held in &mut work {
        held.release();
        assert!(held.succeeds());
    }
    let rows = ocount.interrupt().rows();
    fs::remove_dir(group).unwrap();
    assert_between(&rows[0]["faults"], 3000.0, 3050.0);
}
