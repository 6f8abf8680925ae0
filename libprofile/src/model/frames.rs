//! Which frames of a stored stack are shown, where a runtime has put its own among the native ones.
//!
//! A runtime's frames are callers, directly outside the native frame that executes them. A mark of
//! missing ones is the outermost frame, and is counted but never shown.

use libstore::{ImageKind, SourceFrame, Stack};

use super::runtime_counts::OutcomeId;
use super::{By, CallId, EventId, Labels, LabelsId, LocationId, ProfileBuilder, Tally};

/// Whose functions are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frames {
    /// Both kinds in a stack. Without stacks, a sample's innermost runtime frame, or else its leaf.
    Mixed,
    /// Only machine code.
    Native,
    /// Only those of Python, Java and JavaScript. Samples that have none are left out.
    Runtime,
}

/// What the frames so far, from the outermost inwards, amount to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Callers {
    /// The innermost call that is shown.
    shown: Option<CallId>,
    /// The innermost source frame, and the shown call that led to it.
    source: Option<(LocationId, Option<CallId>)>,
    /// Whether that is the last frame so far.
    ends_in_source: bool,
    /// Whether it is Python's, whose generated code is only a trampoline.
    is_python: bool,
    outcome: Option<OutcomeId>,
}

impl Callers {
    /// Generated code directly under a source frame is that frame, compiled.
    fn is_compiled_source(self, callee: ImageKind) -> bool {
        self.ends_in_source && matches!(callee, ImageKind::Anonymous | ImageKind::Jit)
    }
}

/// Where a sample counts.
pub(crate) enum Leaf {
    /// In the native code that was running.
    Native,
    /// At a runtime's frame.
    Source(LocationId),
}

impl ProfileBuilder<'_> {
    /// The `outer` frames, followed by a runtime's frame or mark.
    pub(crate) fn enter_source(&mut self, outer: Callers, frame: &SourceFrame) -> Callers {
        if self.query.frames() == Frames::Native {
            return outer;
        }
        let outcome = Some(self.runtime_counts.outcome(frame));
        // Like any native callee, a stub counts for the function that called it.
        if frame.why_missing().is_some() || frame.is_stub() && !self.query.shows_native_stacks() {
            return Callers { outcome, ..outer };
        }
        let location = self.source_location(frame);
        Callers {
            shown: self.query.stacks.then(|| self.call(outer.shown, location)),
            source: Some((location, outer.shown)),
            ends_in_source: true,
            is_python: frame.runtime == "python",
            outcome,
        }
    }

    /// The `outer` frames, followed by a native caller. Only one that is shown is named:
    /// `locate` gives its place [as a caller](Self::as_caller).
    #[inline]
    pub(crate) fn enter_native(
        &mut self,
        outer: Callers,
        kind: ImageKind,
        locate: impl FnOnce(&mut Self) -> LocationId,
    ) -> Callers {
        let mut callers = Callers { ends_in_source: false, ..outer };
        if !self.query.shows_native_stacks() {
            return callers;
        }
        if !outer.is_compiled_source(kind) {
            let location = locate(self);
            callers.shown = Some(self.call(outer.shown, location));
        } else if let Some((_, caller)) = outer.source.filter(|_| outer.is_python) {
            // `python -X perf` was asked for its own names, so they take the function's place.
            let location = locate(self);
            if self.is_named(location) {
                callers.shown = Some(self.call(caller, location));
            }
        }
        callers
    }

    /// Where a sample under `callers` counts whose leaf is of this `kind`, and the call that led
    /// there. `None` if it is left out.
    pub(crate) fn leaf(&self, callers: Callers, kind: ImageKind) -> Option<(Leaf, Option<CallId>)> {
        let wants_native = self.query.frames() != Frames::Runtime;
        let shows_callees = self.query.shows_native_stacks() && !callers.is_compiled_source(kind);
        match callers.source {
            Some((location, caller)) if !shows_callees => Some((Leaf::Source(location), caller)),
            _ => wants_native.then_some((Leaf::Native, callers.shown)),
        }
    }

    /// Counts selected samples for the notes on runtimes, whether or not they are left out.
    pub(crate) fn count_for_runtime(
        &mut self,
        event: EventId,
        callers: Callers,
        stack: Stack,
        tally: Tally,
    ) {
        if self.query.frames() != Frames::Native {
            self.runtime_counts.add(event, callers.outcome, stack, tally);
        }
    }

    /// The labels of samples that count at a runtime's frame. In a table it is filed under its
    /// file, or `--separate=lib` would give its kernel callees a row of their own.
    pub(crate) fn source_labels(&mut self, native: LabelsId) -> LabelsId {
        if self.query.stacks || self.query.by != By::Image {
            return native;
        }
        let labels = Labels { owner: None, ..self.labels[native.index()].clone() };
        LabelsId::at(self.labels.insert_full(labels).0)
    }
}
