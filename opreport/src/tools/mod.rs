//! The command lines. Each tool is an `Args` and a `run` that writes to the streams it is given.

mod loading;
pub mod opannotate;
pub mod oparchive;
pub mod opgprof;
pub mod opimport;
pub mod opreport;
