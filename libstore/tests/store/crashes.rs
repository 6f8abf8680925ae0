//! SIGKILL while writing, upgrading, merging, thinning and expiring.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use libstore::*;

use crate::busy::*;
use crate::history::*;
use crate::thinning::Sums;
use crate::upgrade::*;

const ROLE: &str = "OPROFILE_TEST_VICTIM_STORE";
const KEPT_DAYS: i64 = 5;
/// So few a day that most of the writer's time goes to merging and expiry.
const SLICES_PER_DAY: i64 = 3;

fn numbered(number: i64) -> Slice {
    slice(
        MIDNIGHT + number / SLICES_PER_DAY * DAY + number % SLICES_PER_DAY * 10 * SECOND,
        [1, number as u32 % 5],
    )
}

fn next_number(snapshot: &Snapshot) -> i64 {
    let end = snapshot.extent().map_or(0, |extent| extent.end - MIDNIGHT);
    end / DAY * SLICES_PER_DAY + end % DAY / (10 * SECOND)
}

fn acknowledge(number: i64) {
    writeln!(std::io::stdout(), "\nacknowledged {number}").expect("the test is listening");
}

/// Runs the calling test again as the writer of `store`, and kills it so many microseconds after
/// its first acknowledgement. Gives its last.
fn kill_writer(store: &Path, micros: u64) -> i64 {
    let mut victim = Command::new(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(ROLE, store)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut numbers =
        lines.filter_map(|line| line.strip_prefix("acknowledged ")?.parse::<i64>().ok());
    let first = numbers.next().expect("the store takes slices after a kill");
    // The pause is not a wait for anything: it picks the moment of the kill.
    std::thread::sleep(Duration::from_micros(micros));
    victim.kill().unwrap();
    victim.wait().unwrap();
    numbers.last().unwrap_or(first)
}

fn write_until_killed(store: &Path) -> Result<(), Error> {
    let max_age = Some(Duration::from_secs(KEPT_DAYS as u64 * 86_400));
    let mut writer = Writer::open(store, Retention { max_age, max_bytes: None })?;
    for number in next_number(&Snapshot::open(store, ALL_TIME)?).. {
        writer.append(numbered(number))?;
        acknowledge(number);
        while writer.maintain(numbered(number).end)? {}
    }
    Ok(())
}

#[test]
fn a_kill_at_any_moment_loses_nothing_acknowledged() {
    if let Some(store) = env::var_os(ROLE) {
        return write_until_killed(store.as_ref()).unwrap();
    }
    let store = tempfile::tempdir().unwrap();
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    for kill in 0..harness::seeded(40).cases {
        let acknowledged = kill_writer(store.path(), random.below(40_000));
        let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
        let next = next_number(&snapshot);
        assert!(next > acknowledged, "kill {kill} lost slice {acknowledged}");
        let oldest = (snapshot.extent().unwrap().start - MIDNIGHT) / DAY;
        assert!(
            oldest <= (next / SLICES_PER_DAY - KEPT_DAYS).max(0),
            "kill {kill} expired too much"
        );
        let expected = written(&(oldest * SLICES_PER_DAY..next).map(numbered).collect::<Vec<_>>());
        assert_eq!(total(&snapshot).unwrap(), (count(&expected), 0), "kill {kill}");
        assert!(read(&snapshot).unwrap() == (expected, 0), "kill {kill}");
    }
}

#[test]
fn a_kill_during_an_upgrade_or_the_merging_after_it_loses_nothing() {
    let later = slice(MIDNIGHT + 3 * DAY, [1]);
    let carry_on = |store: &Path| {
        let mut writer = Writer::open(store, Retention::default()).unwrap();
        while writer.maintain(MIDNIGHT + 10 * DAY).unwrap() {}
        writer
    };
    if let Some(store) = env::var_os(ROLE) {
        acknowledge(0);
        return drop(carry_on(store.as_ref()));
    }
    let mut random = Random(1);
    for _ in 0..harness::seeded(25).cases {
        let (store, mut slices) = (tempfile::tempdir().unwrap(), released_slices());
        unpack_released(store.path());
        kill_writer(store.path(), 1000 + 30 * random.popular(1 << 12));
        assert_holds(store.path(), &slices);
        carry_on(store.path()).append(later.clone()).unwrap();
        slices.push(later.clone());
        assert_holds(store.path(), &slices);
    }
}

#[test]
fn a_kill_during_thinning_changes_no_total() {
    const MINUTE: Time = 60 * SECOND;
    let numbered = |number: i64| busy_slice(MIDNIGHT + number * MINUTE, 60, 2500);
    let written = |store: &Path| {
        let extent = Snapshot::open(store, ALL_TIME).unwrap().extent();
        extent.map_or(0, |extent| (extent.end - MIDNIGHT) / MINUTE)
    };
    if let Some(store) = env::var_os(ROLE) {
        let retention = Retention { max_age: None, max_bytes: Some(800_000) };
        let mut writer = Writer::open(store.as_ref(), retention).unwrap();
        for number in written(store.as_ref()).. {
            writer.append(numbered(number)).unwrap();
            acknowledge(number);
        }
    }
    let (store, mut random) = (tempfile::tempdir().unwrap(), Random(2));
    let (mut truth, mut summed) = (Sums::default(), 0);
    for kill in 0..harness::seeded(25).cases {
        let acknowledged = kill_writer(store.path(), random.below(150_000));
        let next = written(store.path());
        assert!(next > acknowledged, "kill {kill} lost slice {acknowledged}");
        (summed..next).for_each(|number| truth.add_slice(&numbered(number)));
        summed = next;
        assert_eq!(Sums::stored(store.path(), ALL_TIME).totals, truth.totals, "kill {kill}");
    }
    let snapshot = Snapshot::open(store.path(), ALL_TIME).unwrap();
    assert!(snapshot.slices_with_details().any(|(_, details)| details.thinning.is_some()));
}
