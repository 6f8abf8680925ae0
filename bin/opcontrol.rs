//! Controls the system-wide profiler.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opcontrol::opcontrol::run)
}
