//! The command lines that read samples. Each tool is an `Args`, and a `run` that gives `libprofile`
//! what the flags ask for and writes to the streams that it is handed.

mod choices;
mod flags;
mod loading;
pub mod opannotate;
pub mod oparchive;
pub mod opgprof;
pub mod opimport;
pub mod opreport;
mod samples;
mod stack_flags;
mod wait_flags;

pub use libprofile::Error;
