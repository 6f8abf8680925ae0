//! Our cost beside perf's, on the same work: `cargo bench --bench peers [-- SECTION...]`, as root
//! on a quiet machine. `docs/performance.md` describes the sections and has their results.

#![allow(clippy::print_stdout, reason = "a benchmark's product is what it prints")]

mod burst;
mod bytes;
mod cost;
mod figures;
mod hooks;
mod import;
mod left_on;
mod mappings;
mod month;
mod processes;
mod profilers;
mod python;
mod real_programs;
mod services;
mod shipping;
mod slowdown;
mod soak;
mod stacks;
mod waits;
mod workload;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Section = (&'static str, fn(&std::path::Path) -> Outcome);

const SECTIONS: [Section; 20] = [
    ("flat", cost::flat),
    ("dwarf", cost::dwarf),
    ("whole-stacks", stacks::whole_stacks),
    ("real-programs", real_programs::whole_stacks),
    ("import", import::beside_perf_report),
    ("python", python::beside_py_spy),
    ("waits", waits::beside_offcputime),
    ("slowdown", slowdown::slowdown),
    ("left-on", left_on::busy),
    ("cpp-build", left_on::cpp_build),
    ("services", services::beside_peers),
    ("burst", burst::burst),
    ("mappings", mappings::many),
    ("shipping", shipping::shipping),
    ("idle", left_on::idle),
    ("idle-with-waits", left_on::idle_with_waits),
    ("fast", left_on::fast),
    ("soak", soak::soak),
    ("bytes", bytes::bytes),
    ("month", month::month),
];

fn main() -> Outcome {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|word| SECTIONS.iter().all(|(name, _)| name != word))
    {
        return Err(format!("{unknown} is none of {:?}", SECTIONS.map(|(name, _)| name)).into());
    }
    // A daemon and its parsers then become our children, and their CPU time ours to collect.
    nix::sys::prctl::set_child_subreaper(true)?;
    for (name, section) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n## {name}");
            section(tempfile::tempdir()?.path())?;
        }
    }
    Ok(())
}
