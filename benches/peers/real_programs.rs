//! The share of whole stacks in programs that are largely assembly, or have no `.eh_frame`.

use std::path::Path;
use std::process::Command;

use crate::Outcome;
use crate::processes::run;
use crate::profilers::tools;
use crate::stacks::share;

const BUILD: &str = "musl-gcc -O2 $0/contexts.c -o musl
    (cd $0/goroutines && CGO_ENABLED=0 ${GO:-go} build -buildvcs=false -o $OLDPWD/server)";
const GO_SERVER: &str = "./server serve serve serve";
const PROGRAMS: [(&str, &str); 6] = [
    (
        "openssl",
        "for name in md5 sha1 sha256 sha512 sha3-256 blake2b512 sm3 aes-128-cbc aes-256-ctr \
            aes-128-gcm aes-128-xts aes-128-ocb chacha20-poly1305 camellia-128-cbc des-ede3 sm4-cbc
         do openssl speed -seconds 1 -bytes 8192 -evp $name; done",
    ),
    ("ffmpeg x264", "ffmpeg -v error -f lavfi -i testsrc2=s=1280x720 -t 20 -c:v libx264 -f null -"),
    ("ffmpeg mpeg4", "ffmpeg -v error -f lavfi -i testsrc2=s=1280x720 -t 120 -c:v mpeg4 -f null -"),
    (
        "numpy",
        "/usr/bin/python3 -c 'import numpy, time; a = numpy.ones((1500, 1500))\n\
         while time.process_time() < 10: a @ a'",
    ),
    ("musl", "for run in 1 2 3 4 5; do ./musl library; done"),
    ("go server", GO_SERVER),
];
/// A stack with one of these frames counts as whole for perf, which does not say.
const NEAR_ENTRY: [&str; 10] = [
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "_dl_start",
    "main",
    "use_library",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.mcall",
    "runtime.morestack",
];

pub(crate) fn whole_stacks(directory: &Path) -> Outcome {
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/programs");
    run(Command::new("sh").args(["-ec", BUILD, sources]).current_dir(directory))?;
    println!("{:14}{:>8}{:>8}", "whole (%)", "ours", "perf");
    for (name, script) in PROGRAMS {
        println!("{name:14}{:8.1}{:8.1}", ours(directory, script)?, perf(directory, script)?);
    }
    Ok(())
}

fn ours(directory: &Path, script: &str) -> Outcome<f64> {
    let tool = |name| {
        let mut tool = Command::new(tools().join(name));
        tool.current_dir(directory).args(["--session-dir", "session"]);
        tool
    };
    run(tool("operf").args(["-g", "sh", "-ec", script]))?;
    let (folded, _) = run(tool("opreport").arg("--format=folded"))?;
    let rows = folded.lines().filter_map(|line| line.rsplit_once(' '));
    Ok(share(
        rows.map(|(stack, count)| (!stack.contains("[truncated]"), count.parse().unwrap_or(0))),
    ))
}

/// With the same copy as ours, and at a rate that its unwinding can keep up with.
fn perf(directory: &Path, script: &str) -> Outcome<f64> {
    let perf = |arguments: &str| {
        let mut perf = Command::new("perf");
        perf.current_dir(directory).args(arguments.split(' '));
        perf
    };
    // It unwinds Go only by frame pointers.
    let unwind = if script == GO_SERVER { "fp" } else { "dwarf,65528" };
    let record = format!("record -N -o data -e cpu-clock -F 199 --call-graph={unwind} sh -ec");
    run(perf(&record).arg(script))?;
    let (text, _) = run(&mut perf("script -i data --no-inline -F comm,ip,sym"))?;
    let is_near_entry = |frame: &str| {
        let name = frame.split('@').next().unwrap_or(frame);
        NEAR_ENTRY.contains(&name.trim_end_matches("_impl").trim_end_matches(".abi0"))
    };
    Ok(share(
        text.split_terminator("\n\n").map(|stack| (stack.split_whitespace().any(is_near_entry), 1)),
    ))
}
