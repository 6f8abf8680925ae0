//! Profiles a command, a process or the system.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opcontrol::operf::run)
}
