//! Frames as a store has them.

use std::sync::Arc;

use libstore::SourceFrame;

use crate::{Family, Refusal};

/// A frame, with its offset in [`SourceFrame::image`]. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Name {
    /// The function, file and line.
    pub frame: Arc<SourceFrame>,
    /// The hash of that.
    pub offset: u64,
}

/// Each is 0 if it is not known.
#[derive(Clone, Copy, Default)]
pub(crate) struct FrameLines {
    /// Where the function begins.
    pub(crate) start: u32,
    pub(crate) running: u32,
}

impl Name {
    pub(crate) fn new(family: Family, function: String, file: String, lines: FrameLines) -> Self {
        let mut frame = SourceFrame::default();
        // A frame without a name would be taken for a mark.
        frame.function = if function.is_empty() { "(anonymous)".into() } else { function };
        (frame.runtime, frame.file) = (family.name().into(), file);
        (frame.line, frame.start_line) = (lines.running, lines.start);
        Self::of(frame)
    }

    pub(crate) fn stub(family: Family, name: &str) -> Self {
        Self::of(SourceFrame::stub(family.name(), if name.is_empty() { "stub" } else { name }))
    }

    /// The mark of a stack that lacks its runtime's frames.
    pub fn missing(family: Family, refusal: &Refusal) -> Self {
        Self::of(SourceFrame::missing(family.name(), &refusal.to_string()))
    }

    fn of(frame: SourceFrame) -> Self {
        Self { offset: frame.offset(), frame: Arc::new(frame) }
    }
}
