//! Packs samples with their binaries.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opreport::oparchive::run)
}
