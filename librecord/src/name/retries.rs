//! When to ask again about a file that a parser died on. The cause is often the machine's load, and
//! passes; where it is the file, each try costs a worker up to a time-out.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// The first pause lasts a slice, and each is twice the one before.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// Past this, all failures are forgotten.
const MOST_FILES: usize = 1024;

/// A file's device and inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId(pub(super) u64, pub(super) u64);

struct Failure {
    at: Instant,
    pause: Duration,
}

#[derive(Default)]
pub(super) struct Retries(FxHashMap<FileId, Failure>);

impl Retries {
    pub(super) fn is_due(&self, file: FileId, now: Instant) -> bool {
        self.0.get(&file).is_none_or(|failure| now >= failure.at + failure.pause)
    }

    pub(super) fn note_failure(&mut self, file: FileId, now: Instant) {
        let failures = &mut self.0;
        if failures.len() >= MOST_FILES {
            failures.clear();
        }
        let pause =
            failures.get(&file).map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(2 * last.pause));
        failures.insert(file, Failure { at: now, pause });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_always_fails_is_tried_ever_more_seldom_and_never_given_up() {
        let (mut retries, start) = (Retries::default(), Instant::now());
        let mut tries = Vec::new();
        for second in 0..13_000 {
            let now = start + Duration::from_secs(second);
            assert!(retries.is_due(FileId(1, 2), now));
            if retries.is_due(FileId(1, 1), now) {
                retries.note_failure(FileId(1, 1), now);
                tries.push(second);
            }
        }
        assert_eq!(tries, [0, 10, 30, 70, 150, 310, 630, 1270, 2550, 5110, 8710, 12_310]);
    }
}
