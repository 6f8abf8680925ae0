//! The tools that read samples.
//!
//! Data moves one way: `select` says which samples of which stores, `profile` loads and names them
//! as one `Profile`, `view` arranges that into tables and graphs, and `format` writes those out,
//! one file per format. Each tool is an `Args` and a `run` over these.

mod error;
mod escape;
mod format;
mod profile;
mod select;
mod tarball;
mod tools;
mod view;

pub use error::Error;
pub use tools::{opannotate, oparchive, opgprof, opimport, opreport};
