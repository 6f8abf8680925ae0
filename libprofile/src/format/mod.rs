//! Writing a profile or one of its views, a file per format.

pub(crate) mod annotate;
pub(crate) mod callgrind;
mod code;
pub(crate) mod csv;
pub(crate) mod figures;
pub(crate) mod firefox;
pub(crate) mod flamegraph;
pub(crate) mod folded;
pub(crate) mod gmon;
pub(crate) mod html;
pub(crate) mod json;
mod json_list;
mod measure;
pub(crate) mod notes;
mod one_binary;
pub(crate) mod otlp;
pub(crate) mod pgo;
pub(crate) mod pprof;
pub(crate) mod speedscope;
pub(crate) mod spikes;
pub(crate) mod text;
pub(crate) mod xml;
