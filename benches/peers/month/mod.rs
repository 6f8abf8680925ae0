//! Thirty days of 128 busy CPUs at 97 Hz under a cap of 1 GiB, with rate and cap scaled down alike.
//! The samples are drawn from a real recording. It fails unless every day is still there, with exact
//! totals and with each function that has 1% of it within 5% of its true share.

mod pool;

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use libstore::{
    ALL_TIME, DetailedBlock, ImageKey, Retention, SECOND, SessionDir, Snapshot, Time, Writer,
    disk_usage,
};

use crate::Outcome;
use crate::figures::{megabytes, setting};
use crate::profilers::{Ours, Profiler};
use crate::workload::Busy;
use pool::{Function, Pool, everything};

const DAY: Time = 86_400 * SECOND;
const FIRST_MIDNIGHT: Time = 20_000 * DAY;
const SAMPLES_A_SECOND: usize = 128 * 97;
const RECORDING: Duration = Duration::from_secs(60);

/// Samples by image and by function.
#[derive(Default)]
struct Day {
    images: HashMap<ImageKey, u64>,
    functions: HashMap<Function, u64>,
}

impl Day {
    fn add(&mut self, pool: &Pool, image: &ImageKey, offset: u64, samples: u64) {
        *self.images.entry(image.clone()).or_default() += samples;
        *self.functions.entry(pool.function(image, offset)).or_default() += samples;
    }

    fn drawn(pool: &Pool, uses: &[u32]) -> Self {
        let mut day = Self::default();
        for (row, &uses) in pool.all.samples.iter().zip(uses).filter(|&(_, &uses)| uses > 0) {
            let leaf = row.sample.leaf;
            day.add(pool, &pool.all.images[leaf.image.0 as usize].key, leaf.offset, uses.into());
        }
        day
    }

    fn stored(pool: &Pool, store: &Path, start: Time) -> Outcome<Self> {
        let (snapshot, mut day) =
            (Snapshot::open_exact(store, start..start + DAY)?, Self::default());
        let visit = |block: &DetailedBlock<'_>| {
            for row in block.samples {
                day.add(
                    pool,
                    &snapshot.image(block.image).key,
                    row.sample.leaf.offset,
                    row.sample.count,
                );
            }
        };
        snapshot.scan_detailed(everything(), |_| true, visit)?;
        Ok(day)
    }

    /// The relative errors of the functions that truly have 1% of the day.
    fn errors(&self, truth: &Self) -> Vec<f64> {
        let samples: u64 = truth.images.values().sum();
        let notable = truth.functions.iter().filter(|&(_, &count)| 100 * count >= samples);
        let found = |function| self.functions.get(function).copied().unwrap_or(0) as f64;
        notable.map(|(function, &count)| (found(function) / count as f64 - 1.0).abs()).collect()
    }
}

/// A minute of a C++ build and a minute of the busy host, unless a store is named to draw from.
fn record(directory: &Path) -> Outcome<Pool> {
    if let Some(store) = std::env::var_os("OPROFILE_BENCH_STORE") {
        return Pool::of(store.as_ref());
    }
    Busy::prepare(directory)?;
    let mut ours = Ours::with(directory, &["--event=CPU_CLOCK:1999hz", "--callgraph=128"])?;
    for start in [Busy::build_cpp, Busy::start] {
        let _busy = start(directory)?;
        sleep(RECORDING);
    }
    ours.stop()?;
    Pool::of(&SessionDir::new(&ours.session).current())
}

pub(crate) fn month(directory: &Path) -> Outcome {
    let (scale, hours) =
        (setting("OPROFILE_BENCH_SCALE", 64), setting("OPROFILE_BENCH_HOURS", 720));
    let mut pool = record(directory)?;
    let (samples, calls, images) =
        (pool.all.samples.len(), pool.all.calls.len(), pool.all.images.len());
    println!("the recording: {samples} samples, {calls} distinct calls, {images} images");

    let (store, cap) = (directory.join("month"), (1 << 30) / scale as u64);
    let max_age = Some(Duration::from_secs(30 * 86_400));
    let mut writer = Writer::open(&store, Retention { max_age, max_bytes: Some(cap) })?;
    // Scaled down, slices are longer, so that each still has some of a real one's samples.
    let seconds = if scale < 8 { 10 } else { 120 };
    let end = FIRST_MIDNIGHT + hours as Time * 3600 * SECOND;
    let (mut days, mut most_disk) = (Vec::new(), 0);
    let (mut spent, mut longest) = (Duration::ZERO, Duration::ZERO);
    for midnight in (FIRST_MIDNIGHT..end).step_by(DAY as usize) {
        let starts = (midnight..end.min(midnight + DAY)).step_by((seconds * SECOND) as usize);
        let (mut uses, (drawn, slices)) = (vec![0; samples], mpsc::sync_channel(1));
        let (drawing, counting) = (&mut pool, &mut uses);
        let draw = move || {
            let samples = SAMPLES_A_SECOND * seconds as usize / scale;
            starts
                .map(|start| drawing.draw(start, seconds, samples, counting))
                .all(|slice| drawn.send(slice).is_ok())
        };
        thread::scope(|scope| -> Outcome {
            scope.spawn(draw);
            for slice in slices {
                let (began, now) = (Instant::now(), slice.end);
                writer.append_detailed(slice)?;
                while writer.maintain(now)? {}
                (spent, longest) = (spent + began.elapsed(), longest.max(began.elapsed()));
                most_disk = most_disk.max(writer.disk_usage());
            }
            Ok(())
        })?;
        most_disk = most_disk.max(disk_usage(&store));
        days.push((midnight, Day::drawn(&pool, &uses)));
    }
    let written: u64 = days.iter().flat_map(|(_, day)| day.images.values()).sum();
    println!(
        "scale 1/{scale}: {written} samples in {hours} hours; at most {:.2} of {:.2} MB; the writer \
         took {:.2} µs a sample, and {longest:.1?} at the longest",
        megabytes(most_disk),
        megabytes(cap),
        spent.as_secs_f64() * 1e6 / written as f64,
    );
    describe_detail(&store)?;

    let mut errors = Vec::new();
    for (midnight, truth) in &days {
        let found = Day::stored(&pool, &store, *midnight)?;
        if found.images != truth.images {
            return Err(
                format!("day {} has other totals", (midnight - FIRST_MIDNIGHT) / DAY + 1).into()
            );
        }
        errors.push(found.errors(truth));
    }
    let worst = |errors: &[f64]| 100.0 * errors.iter().copied().fold(0.0, f64::max);
    println!(
        "totals are exact; the {} functions with 1% of the first day are within {:.2}% of their \
         shares, and those of all days within {:.2}%",
        errors[0].len(),
        worst(&errors[0]),
        worst(&errors.concat())
    );
    match (worst(&errors.concat()) <= 5.0, most_disk <= cap) {
        (true, true) => Ok(()),
        _ => Err("a share is too far off, or the store passed its cap".into()),
    }
}

fn describe_detail(store: &Path) -> Outcome {
    let snapshot = Snapshot::open(store, ALL_TIME)?;
    let (mut whole, mut first_day) = (0, [0, 0]);
    for (slice, details) in snapshot.slices_with_details() {
        whole += if details.thinning.is_none() { slice.end - slice.start } else { 0 };
        if slice.start < FIRST_MIDNIGHT + DAY {
            first_day[0] += details.thinning.map_or(slice.samples, |thinning| thinning.kept);
            first_day[1] += slice.samples;
        }
    }
    let ([kept, taken], hours) = (first_day, whole as f64 / SECOND as f64 / 3600.0);
    println!("{hours:.1} hours are at full detail; the first day keeps {kept} of {taken} samples");
    Ok(())
}
