//! Says that sample files need no conversion.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opreport::opimport::run)
}
