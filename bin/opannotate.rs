//! Annotates source and assembly with samples.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opreport::opannotate::run)
}
