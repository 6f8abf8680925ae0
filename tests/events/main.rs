//! From a name to an encoding: tables, CPU detection, validation, vendor files and `ophelp`.
#![allow(clippy::unwrap_used, reason = "a fixture that cannot be set up fails the test")]

mod detection;
mod hosts;
mod libpfm;
mod machines;
mod metric_files;
mod ophelp;
mod runtimes;
mod specs;
mod tables;
mod vendor;
