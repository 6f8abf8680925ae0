//! Reports on samples.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opreport::opreport::run)
}
