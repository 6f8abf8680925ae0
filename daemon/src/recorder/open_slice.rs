//! The samples of the slice that is being recorded, summed as they come.

use std::path::Path;
use std::sync::Arc;

use libcontrol::settings::Separate;
use libperf::sampling::Name;
use libstore::{
    CallTree, Cause, Caveats, Context, ContextId, EventId, Frame, ImageId, Loss, Slice, Stack,
};
use rustc_hash::FxHashMap;

use super::processes::Application;
use super::rows::{Row, Rows};
use crate::naming::{Origin, Request, Sighting, Source};

/// A context whose application may not be known yet.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Who {
    pub(super) application: Option<Arc<Path>>,
    pub(super) command: Name,
    pub(super) cgroup: Arc<Path>,
    pub(super) thread: Option<(u32, u32)>,
    pub(super) cpu: Option<u32>,
}

/// What a sample adds to the slice, apart from its place.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub(super) event: EventId,
    pub(super) context: ContextId,
    pub(super) period: u64,
}

/// A frame in generated code, whose function depends on when it ran.
pub(crate) struct TimedFrame {
    pub(crate) time: u64,
    /// The jitdump's image. A frame there has its position among these as its offset.
    pub(crate) dump: ImageId,
    /// The place in anonymous memory, where it stays if the dump does not cover it.
    pub(crate) frame: Frame,
}

/// A slice whose images are not yet identified.
#[derive(Default)]
pub(crate) struct ClosedSlice {
    pub(crate) slice: Slice,
    /// What [`ImageId`]s index.
    pub(crate) sources: Vec<Arc<Source>>,
    pub(crate) timed: Vec<TimedFrame>,
    pub(crate) caveats: Caveats,
}

#[derive(Default)]
pub(super) struct OpenSlice {
    pub(super) serial: u32,
    pub(super) requests: Vec<Request>,
    rows: Rows,
    calls: CallTree,
    sources: Vec<Arc<Source>>,
    images: FxHashMap<u64, ImageId>,
    contexts: Vec<Who>,
    context_ids: FxHashMap<Who, ContextId>,
    awaited: Vec<(ContextId, Application)>,
    timed: Vec<TimedFrame>,
    losses: FxHashMap<(EventId, Cause), u64>,
}

impl OpenSlice {
    /// A measure of the memory that it takes.
    pub(super) fn entries(&self) -> usize {
        self.rows.len()
            + self.calls.calls().len()
            + self.timed.len()
            + 8 * (self.contexts.len() + self.sources.len())
    }

    pub(super) fn context(&mut self, who: Who, application: Option<&Application>) -> ContextId {
        let next = ContextId(self.contexts.len() as u32);
        let id = match application.filter(|_| who.application.is_none()) {
            Some(application) => {
                self.awaited.push((next, application.clone()));
                next
            }
            None => *self.context_ids.entry(who.clone()).or_insert(next),
        };
        self.contexts.extend((id == next).then_some(who));
        id
    }

    pub(super) fn who(&self, context: ContextId) -> &Who {
        &self.contexts[context.0 as usize]
    }

    /// The frame at `offset` in `source`. The first in each source has its names fetched.
    #[inline]
    pub(super) fn frame(
        &mut self,
        (source, offset): (&Arc<Source>, u64),
        time: u64,
        sighting: impl FnOnce() -> Sighting,
    ) -> Frame {
        let image = self.images.get(&source.serial).copied().unwrap_or_else(|| {
            source.sampled(sighting());
            self.requests.push(Request::Read(source.claim()));
            self.include(source)
        });
        let frame = Frame { image, offset };
        let Origin::Anonymous { dump, .. } = &source.origin else { return frame };
        let Some(dump) = dump.get().map(|dump| self.include(dump)) else { return frame };
        self.timed.push(TimedFrame { time, dump, frame });
        Frame { image: dump, offset: self.timed.len() as u64 - 1 }
    }

    /// Has the names of `source` saved with this slice.
    pub(super) fn include(&mut self, source: &Arc<Source>) -> ImageId {
        *self.images.entry(source.serial).or_insert_with(|| {
            self.sources.push(source.clone());
            ImageId(self.sources.len() as u32 - 1)
        })
    }

    /// Adds a sample. `callers` come innermost first.
    #[inline]
    pub(super) fn add(&mut self, weight: Weight, leaf: Frame, callers: &[Frame], stack: Stack) {
        let caller =
            callers.iter().rev().fold(None, |caller, &frame| Some(self.calls.call(caller, frame)));
        let Weight { event, context, period } = weight;
        let row = Row {
            offset: leaf.offset,
            image: leaf.image,
            context,
            caller,
            event: event.0 as u16,
            stack,
        };
        self.rows.add(row, period);
    }

    pub(super) fn lose(&mut self, event: EventId, cause: Cause) {
        *self.losses.entry((event, cause)).or_default() += 1;
    }

    /// Takes all that was recorded, and begins the next slice.
    pub(super) fn close(&mut self, separate: Separate, caveats: Caveats) -> ClosedSlice {
        let samples = self.rows.take();
        let next = Self {
            rows: std::mem::take(&mut self.rows),
            serial: self.serial.wrapping_add(1),
            requests: std::mem::take(&mut self.requests),
            ..Self::default()
        };
        let Self { calls, sources, mut contexts, awaited, timed, losses, .. } =
            std::mem::replace(self, next);
        for (context, application) in awaited {
            contexts[context.0 as usize].application = application.get().cloned();
        }
        let context = |who: Who| Context {
            application: who.application.as_deref().unwrap_or(Path::new("(unknown)")).into(),
            command: if who.command == Name::default() {
                "(unknown)".into()
            } else {
                who.command.as_os_str().into()
            },
            cgroup: who.cgroup.as_os_str().into(),
            thread: who.thread,
            cpu: who.cpu,
            separate_libraries: separate.library,
            separate_kernel: separate.kernel,
        };
        let loss = |((event, cause), samples)| Loss { event: Some(event), cause, samples };
        let slice = Slice {
            contexts: contexts.into_iter().map(context).collect(),
            calls: calls.into_calls(),
            samples,
            losses: losses.into_iter().map(loss).collect(),
            ..Slice::default()
        };
        ClosedSlice { slice, sources, timed, caveats }
    }
}
