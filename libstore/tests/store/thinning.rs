//! At the size cap, history is thinned before any of it is removed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use libstore::*;

use crate::busy::*;
use crate::details::{detailed_slice, everything};
use crate::history::*;

const HOUR: Time = 3600 * SECOND;

/// Samples by image and application, and by image and function.
#[derive(Debug, Default)]
pub(crate) struct Sums {
    pub(crate) totals: BTreeMap<(ImageKey, String), [u64; 2]>,
    functions: BTreeMap<(ImageKey, u64), u64>,
}

impl Sums {
    fn add(&mut self, sample: &Sample, image: &Image, context: &Context) {
        let group = (image.key.clone(), context.application.display().to_string());
        let [count, period] = self.totals.entry(group).or_default();
        (*count, *period) = (*count + sample.count, *period + sample.period);
        let function = (image.key.clone(), sample.leaf.offset / FUNCTION_BYTES);
        *self.functions.entry(function).or_default() += sample.count;
    }

    pub(crate) fn add_slice(&mut self, slice: &Slice) {
        for sample in &slice.samples {
            let image = &slice.images[sample.leaf.image.0 as usize];
            self.add(sample, image, &slice.contexts[sample.context.0 as usize]);
        }
    }

    pub(crate) fn stored(store: &Path, range: Range<Time>) -> Self {
        let (snapshot, mut sums) = (Snapshot::open_exact(store, range).unwrap(), Self::default());
        let visit = |block: &DetailedBlock<'_>| {
            for DetailedSample { sample, .. } in block.samples {
                sums.add(sample, snapshot.image(block.image), snapshot.context(sample.context));
            }
        };
        assert_eq!(
            snapshot.scan_detailed(everything(), |_| true, visit).unwrap(),
            Damage::default()
        );
        let samples = sums.totals.values().map(|[count, _]| count).sum();
        assert_eq!(total(&snapshot).unwrap(), (samples, 0));
        sums
    }
}

fn limits(days: u64, cap: u64) -> Retention {
    Retention { max_age: Some(Duration::from_secs(days * 86_400)), max_bytes: Some(cap) }
}

#[test]
fn the_first_day_outlives_the_cap_with_exact_totals_and_true_shares() {
    const CAP: u64 = 3 << 20;
    const DAYS: Time = 6;
    let store = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(store.path(), limits(DAYS as u64, CAP)).unwrap();
    let mut days = Vec::from_iter((0..DAYS).map(|_| Sums::default()));
    for hour in 0..24 * DAYS {
        let slice = detailed_slice(MIDNIGHT + hour * HOUR, 3600, 5000);
        days[hour as usize / 24].add_slice(&slice.clone().into());
        writer.append_detailed(slice).unwrap();
        while writer.maintain(MIDNIGHT + (hour + 1) * HOUR).unwrap() {}
        assert!(disk_usage(store.path()) <= CAP, "over the cap after hour {hour}");
    }
    for (truth, start) in days.iter().zip((MIDNIGHT..).step_by(DAY as usize)) {
        let found = Sums::stored(store.path(), start..start + DAY);
        assert_eq!(found.totals, truth.totals);
        let notable = Vec::from_iter(truth.functions.iter().filter(|&(_, &count)| count >= 1200));
        assert!(notable.len() > 10);
        for (function, &count) in notable {
            let ratio = found.functions[function] as f64 / count as f64;
            assert!((0.95..1.05).contains(&ratio), "{function:?} has {ratio} of its share");
        }
    }

    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let slices = Vec::from_iter(snapshot.slices_with_details());
    let ((oldest, first), (_, last)) = (slices[0], slices[slices.len() - 1]);
    let thinning = first.thinning.unwrap();
    assert!(thinning.weight > 2 && thinning.kept < oldest.samples / 2, "{thinning:?}");
    assert_eq!(last.thinning, None);
    let mut last_day = slices.iter().filter(|(slice, _)| slice.end > MIDNIGHT + (DAYS - 1) * DAY);
    assert!(last_day.all(|(_, details)| details.ticks.step() == Some(SECOND)));
    let ids =
        slices.iter().flat_map(|(_, details)| &details.ids).flat_map(|ids| ids.numbers.clone());
    assert!(ids.eq(0..24 * DAYS as u64));
}

#[test]
fn a_spike_keeps_its_second_and_its_process_when_the_last_day_is_thinned() {
    let store = tempfile::tempdir().unwrap();
    let mut writer = write(store.path(), &[]);
    for hour in 0..12 {
        let mut slice = detailed_slice(MIDNIGHT + hour * HOUR, 3600, 15_000);
        for row in slice.samples.iter_mut().take(if hour == 1 { 5000 } else { 0 }) {
            (row.tick, row.process) = (42, Some(ProcessId::at(2)));
        }
        writer.append_detailed(slice).unwrap();
    }
    writer.set_retention(limits(30, 1_500_000));
    writer.maintain(MIDNIGHT + 12 * HOUR).unwrap();
    assert!(disk_usage(store.path()) <= 1_500_000);

    let second = MIDNIGHT + HOUR + 42 * SECOND;
    let (snapshot, mut brief) =
        (Snapshot::open_exact(store.path(), second..second + 1).unwrap(), 0);
    let visit = |block: &DetailedBlock<'_>| {
        assert!(block.details.thinning.is_some());
        let pid = |row: &DetailedSample| Some(block.shared.processes()[row.process?.index()].pid);
        let own = block
            .samples
            .iter()
            .filter(|row| pid(row) == Some(((MIDNIGHT + HOUR) / SECOND) as u32));
        brief += own.map(|row| row.sample.count).sum::<u64>();
    };
    snapshot.scan_detailed(everything(), |_| true, visit).unwrap();
    assert!((4000..6000).contains(&brief), "{brief}");
}

#[test]
fn rows_of_many_samples_each_are_thinned_too() {
    let store = tempfile::tempdir().unwrap();
    let (mut writer, mut truth) =
        (Writer::open(store.path(), limits(4, 2 << 20)).unwrap(), Sums::default());
    for hour in 0..4 * 24 {
        let mut slice = busy_slice(MIDNIGHT + hour * HOUR, 3600, 4000);
        for (sample, n) in slice.samples.iter_mut().zip(0..) {
            (sample.count, sample.period) = (10_000 + n, 77_000_000 + 13 * n);
        }
        truth.add_slice(&slice);
        writer.append(slice).unwrap();
    }
    assert_eq!(Sums::stored(store.path(), ALL_TIME).totals, truth.totals);
    assert!(
        store
            .path()
            .read_dir()
            .unwrap()
            .flatten()
            .any(|it| it.file_name().to_string_lossy().contains("thinned"))
    );
}

#[test]
fn a_name_for_each_thread_does_not_keep_history_from_being_thinned() {
    const THREADS: u32 = 500;
    let store = tempfile::tempdir().unwrap();
    let (mut writer, mut truth) =
        (Writer::open(store.path(), limits(3, 2 << 20)).unwrap(), Sums::default());
    for hour in 0..3 * 24 {
        let mut slice = busy_slice(MIDNIGHT + hour * HOUR, 3600, 4000);
        let named = |thread: u32| Context {
            command: format!("worker {thread}").into(),
            ..slice.contexts[thread as usize % 2].clone()
        };
        slice.contexts = (0..THREADS).map(named).collect();
        for (sample, index) in slice.samples.iter_mut().zip(0..) {
            sample.context = ContextId(index % THREADS);
        }
        truth.add_slice(&slice);
        writer.append(slice).unwrap();
    }
    assert_eq!(Sums::stored(store.path(), ALL_TIME).totals, truth.totals);
}

#[test]
fn days_of_many_small_files_share_them() {
    const IMAGES: u32 = 40;
    let store = tempfile::tempdir().unwrap();
    let (mut writer, mut truth) =
        (Writer::open(store.path(), limits(64, 8 << 20)).unwrap(), Sums::default());
    for day in 0..48 {
        let mut slice = busy_slice(MIDNIGHT + day * DAY, 86_400, 10_000);
        slice.images = (1..=IMAGES).map(image).collect();
        for (sample, index) in slice.samples.iter_mut().zip(0..) {
            sample.leaf.image = ImageId(index % IMAGES);
        }
        truth.add_slice(&slice);
        writer.append(slice).unwrap();
    }
    assert_eq!(Sums::stored(store.path(), ALL_TIME).totals, truth.totals);
}

#[test]
fn minutes_that_fill_the_cap_are_not_thinned_as_if_they_were_a_day() {
    let store = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(store.path(), limits(30, 1_500_000)).unwrap();
    for n in 0..24 {
        writer.append(busy_slice(MIDNIGHT + n * 10 * SECOND, 10, 8000)).unwrap();
    }
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let (oldest, details) = snapshot.slices_with_details().next().unwrap();
    assert_eq!(oldest.start, MIDNIGHT);
    assert!(details.thinning.unwrap().weight < 100, "{details:?}");
}

#[test]
fn what_cannot_be_thinned_enough_is_removed_from_the_oldest_on() {
    const CAP: u64 = 1 << 20;
    let store = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(store.path(), limits(365, CAP)).unwrap();
    for day in 0..20 {
        writer.append(busy_slice(MIDNIGHT + day * DAY, 86_400, 7000)).unwrap();
        assert!(disk_usage(store.path()) <= CAP);
    }
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    let days = snapshot.slices().count() as Time;
    assert!((2..20).contains(&days), "{days}");
    assert_eq!(snapshot.extent(), Some(MIDNIGHT + (20 - days) * DAY..MIDNIGHT + 20 * DAY));
    assert_eq!(writer.take_removed_until(), Some(MIDNIGHT + (20 - days) * DAY));
    let mut thinned = snapshot.slices_with_details().filter_map(|(_, details)| details.thinning);
    assert!(thinned.all(|thinning| thinning.kept > 4000));
}
