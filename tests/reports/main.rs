//! The report tools, on replayed profiles whose answers are known.

mod annotate;
mod archives;
mod browser;
mod consumers;
mod history;
mod hostile;
mod layouts;
mod metrics;
mod names;
mod page;
mod program;
mod replay;
mod scripts;
mod selection;
