//! Writes samples for gprof.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opreport::opgprof::run)
}
