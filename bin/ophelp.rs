//! Lists, searches and checks events.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opcontrol::ophelp::run)
}
