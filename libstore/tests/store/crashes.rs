//! SIGKILL while writing, merging and expiring.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use libstore::*;

use crate::history::*;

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

fn write_until_killed(store: &Path) -> Result<(), Error> {
    let max_age = Some(Duration::from_secs(KEPT_DAYS as u64 * 86_400));
    let mut writer = Writer::open(store, Retention { max_age, max_bytes: None })?;
    for number in next_number(&Snapshot::open(store, ALL_TIME)?).. {
        writer.append(numbered(number))?;
        writeln!(std::io::stdout(), "\nacknowledged {number}").expect("the test is listening");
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
    let mut seed = 0x9e37_79b9_7f4a_7c15_u64;
    for kill in 0..harness::seeded(40).cases {
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["--exact", "crashes::a_kill_at_any_moment_loses_nothing_acknowledged"])
            .env(ROLE, store.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut numbers =
            lines.filter_map(|line| line.strip_prefix("acknowledged ")?.parse::<i64>().ok());
        let first = numbers.next().expect("the store takes slices after a kill");
        // The pause is not a wait for anything: it picks the moment of the kill.
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        std::thread::sleep(Duration::from_micros((seed >> 33) % 40_000));
        victim.kill().unwrap();
        victim.wait().unwrap();
        let acknowledged = numbers.last().unwrap_or(first);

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
