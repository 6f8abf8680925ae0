//! The writing thread, with a real store and made-up slices.

use std::sync::atomic::{AtomicBool, Ordering};

use harness::wait_until;
use libstore::{
    Context, ContextId, Event, EventId, Frame, ImageId, ImageKind, SECOND, Sample, Sampling, Slice,
    Stack, Time,
};

use super::*;
use crate::model::{Code, FinishedSlice, Origin};

/// Ten seconds of 1970, with seven samples in the image of this index.
pub(crate) fn seven_samples(number: Time, image: u32) -> DetailedSlice {
    let event = Event {
        name: "MADE_UP".into(),
        description: String::new(),
        code: 0,
        unit_mask: 0,
        mask_description: String::new(),
        sampling: Sampling::Period(1),
        kernel: true,
        user: true,
        pmu: String::new(),
        config: 0,
        clock: false,
    };
    let sample = Sample {
        event: EventId(0),
        context: ContextId(0),
        stack: Stack::NotRecorded,
        leaf: Frame { image: ImageId(image), offset: 0 },
        caller: None,
        count: 7,
        period: 7,
    };
    let slice = Slice {
        start: number * 10 * SECOND,
        end: (number + 1) * 10 * SECOND,
        events: vec![event],
        contexts: vec![Context::default()],
        samples: vec![sample],
        ..Slice::default()
    };
    slice.into()
}

#[test]
fn chores_are_done_although_the_queue_is_never_empty() {
    let directory = tempfile::tempdir().unwrap();
    let session = SessionDir::new(directory.path());
    let writer = WriteQueue::open(session.clone()).unwrap();
    let (mut slice, keep_going) = (seven_samples(0, 0), Arc::new(AtomicBool::new(true)));
    slice.images.push(Code::new("code".as_ref(), Origin::Nameless(ImageKind::Anonymous)).image());

    /// Each of these queues the next before it ends.
    fn keep_busy(tasks: Sender<StoreTask>, keep_going: Arc<AtomicBool>) {
        let next = tasks.clone();
        if keep_going.load(Ordering::Relaxed) {
            tasks.send(Box::new(|_| keep_busy(next, keep_going))).unwrap();
        }
    }
    let (tasks, flag) = (writer.tasks.clone(), keep_going.clone());
    let write = |store: &mut Store| {
        keep_busy(tasks, flag);
        store.write(FinishedSlice { slice, symbols: Vec::new() }).outcome
    };
    writer.run(write).unwrap();
    wait_until("the old epoch is merged", || session.current().join("epoch-000001-600s").exists());
    keep_going.store(false, Ordering::Relaxed);
}
