//! Counts events.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opcontrol::ocount::run)
}
