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

impl Name {
    pub(crate) fn new(family: Family, function: String, file: String, line: u32) -> Self {
        let mut frame = SourceFrame::default();
        // A frame without a name would be taken for a mark.
        frame.function = if function.is_empty() { "(anonymous)".into() } else { function };
        (frame.runtime, frame.file, frame.line) = (family.name().into(), file, line);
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
