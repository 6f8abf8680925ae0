//! The profiling daemon.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(oprofiled::run)
}
