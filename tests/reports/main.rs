//! The report tools, on replayed profiles whose answers are known.

mod annotate;
mod archives;
mod browser;
mod caveats;
mod consumers;
mod go_compiler;
mod history;
mod hostile;
mod import;
mod layouts;
mod metrics;
mod moments;
mod names;
mod noise;
mod page;
mod processes;
mod program;
mod remedies;
mod replay;
mod scripts;
mod selection;
mod source_frames;
mod thinned;
mod unnamed;
mod values;
mod weights;
