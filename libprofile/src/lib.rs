//! From stored samples to what people and other programs read.
//!
//! Data moves one way. A [`source`] gives the samples that a [`select`]ion admits, `model` names
//! and sums them as one [`Profile`], `view` arranges that into tables, graphs and trees, and
//! `format` writes those out, a file per format. A [`Report`] pairs a view with a format, and
//! knows the [`Query`] that loads no more than it shows. [`explore`] answers a viewer's questions
//! from the same views.
//!
//! Nothing here knows a command line, prints or exits: results and notes go to the caller's streams.

pub mod archive;
pub mod collector;
mod error;
mod escape;
pub mod explore;
mod format;
mod lists;
mod model;
mod parallel;
mod report;
pub mod select;
pub mod source;
mod view;

pub use error::Error;
pub use format::annotate::Annotation;
pub use format::gmon::GprofExport;
pub use format::notes::write_notes;
#[doc(hidden)]
pub use format::pprof::proto as pprof_messages;
pub use format::text::Style;
pub use model::{By, Demangle, Frames, Grain, Merge, Naming, Profile, Query, Unnamed, Values};
pub use report::{Loader, Report, TableFormat, View};
pub use view::{Direction, SortKey};
