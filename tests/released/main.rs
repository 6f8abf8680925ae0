//! The two promises: programs written against a release keep working, and its data keeps opening.
//!
//! The files under `programs` compile against version 0.1.0 as they stand. A change that needs an
//! edit there breaks somebody's program.

#[macro_use]
mod surface;

mod programs {
    mod libimage;
    mod libop;
    mod libperf;
    mod libstore;
    mod opcontrol;
    mod opreport;
    mod oprofiled;
}
mod stores;
