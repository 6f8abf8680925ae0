//! The one model under every output: named samples, with what is known to be missing.

mod builder;
mod coverage;
mod detail_notes;
mod event;
mod image_files;
mod naming;
mod notes;
mod owners;
mod packages;
mod profile;
mod query;
mod recording_notes;
mod refusals;
mod remedies;
mod rounding;
mod source_lines;
mod symbolizer;
mod timeline;
mod unnamed;
mod weighing;
mod weight;

pub use builder::ProfileBuilder;
pub use coverage::RecordedSpan;
pub(crate) use coverage::{Coverage, local_time};
pub(crate) use event::Event;
pub(crate) use image_files::ImageFiles;
pub use naming::{Demangle, Merge, Naming, Unnamed};
pub(crate) use notes::{Completeness, abridged, rounded_share, share};
pub(crate) use owners::{OwningProcess, ProcessKey};
pub use profile::{CallId, EventId, ImageId, LabelsId, LocationId, Profile, Sample};
pub(crate) use profile::{Function, FunctionId, Image, Labels, Line, Location, OwnerId, file_name};
pub use query::{By, Grain, Query};
pub(crate) use timeline::Steps;
pub use timeline::Timeline;
pub use weight::{Tally, Values};
pub(crate) use weight::{Weight, percent};
