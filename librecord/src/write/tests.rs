//! The writing thread, with a real store and made-up slices.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use harness::wait_until;
use libstore::{
    Context, ContextId, Event, EventId, Frame, Image, ImageId, ImageKey, ImageKind, Retention,
    SECOND, Sample, Sampling, SavedSymbols, Slice, Stack, Time,
};

use super::*;
use crate::model::{Code, FinishedSlice, Origin, Symbols};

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
    slice.images.push(image(0));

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

fn image(id: u8) -> Image {
    let code = Code::new("code".as_ref(), Origin::Nameless(ImageKind::Anonymous));
    Image { key: ImageKey::BuildId(vec![id; 20]), ..code.image() }
}

fn symbols(id: u8, bytes: usize) -> Symbols {
    let (key, label, table) = (image(id).key, Path::new("code").into(), Arc::new(vec![7; bytes]));
    Symbols { key, label, rank: 1, after_rank: None, table }
}

/// A slice with samples in each of the images, and the symbols that go with it.
fn finished(number: Time, images: &[u8], symbols: Vec<Symbols>) -> FinishedSlice {
    let mut slice = seven_samples(number, 0);
    slice.images = images.iter().copied().map(image).collect();
    let rows = (0..images.len() as u32).flat_map(|index| seven_samples(number, index).samples);
    slice.samples = rows.collect();
    FinishedSlice { slice, symbols }
}

fn has_symbols(session: &SessionDir, id: u8) -> bool {
    SavedSymbols::of(&session.current()).rank(&image(id).key).is_some()
}

#[test]
fn making_room_for_new_symbols_spares_the_old_ones_of_the_same_slice() {
    let directory = tempfile::tempdir().unwrap();
    let session = SessionDir::new(directory.path());
    let write = |store: &mut Store| {
        store.set_retention(Retention { max_age: None, max_bytes: Some(2 << 20) });
        store.write(finished(0, &[0, 1], vec![symbols(0, 10), symbols(1, 900_000)])).outcome?;
        store.write(finished(1, &[0, 2], vec![symbols(2, 900_000)])).outcome
    };
    WriteQueue::open(session.clone()).unwrap().run(write).unwrap();
    assert_eq!([0, 1, 2].map(|id| has_symbols(&session, id)), [true, false, true]);
}

#[test]
fn a_slice_is_told_that_symbols_expired_while_it_was_being_named() {
    let directory = tempfile::tempdir().unwrap();
    let session = SessionDir::new(directory.path());
    let write = |store: &mut Store| {
        store.write(finished(0, &[0], vec![symbols(0, 10)])).outcome?;
        let asked = store.generation();
        store.set_retention(Retention { max_age: Some(Duration::from_secs(60)), max_bytes: None });
        Ok((asked, store.write(finished(1, &[0], Vec::new())).generation))
    };
    let (asked, written_to) = WriteQueue::open(session.clone()).unwrap().run(write).unwrap();
    assert!(!has_symbols(&session, 0));
    assert_ne!(asked, written_to);
}
