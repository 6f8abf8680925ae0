//! The tools on the live kernel. Each test has its own daemon, session directory and settings
//! file, and asserts only on its own workloads.

#![cfg(test)]

mod accounting;
mod budget;
mod compatibility;
mod control;
mod debug_files;
mod disk;
mod faults;
mod folded;
mod generated_code;
mod go_stacks;
mod guide;
mod history;
mod identities;
mod imports;
mod layouts;
mod lines;
mod moments;
mod names;
mod operf;
mod perf_maps;
mod processes;
mod profile;
mod recorded;
mod runtimes;
mod sampling;
mod session;
mod settings;
mod stacks;
mod system_calls;
mod unwinding;
mod viewer;
mod waits;
mod weights;
mod zipped;
