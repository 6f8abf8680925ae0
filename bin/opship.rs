//! Ships a store's samples to ClickHouse or to an OpenTelemetry collector.

fn main() -> std::process::ExitCode {
    oprofile_rs::launch(opship::run)
}
