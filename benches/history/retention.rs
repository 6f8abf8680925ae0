//! What keeping a month under a cap costs.

use std::fs;
use std::io::Write;
use std::time::Duration;

use libstore::{ImageKey, Retention, SECOND, SessionDir, Writer, disk_usage};

use crate::machine::{DAY, Machine};
use crate::{MIB, Result};

/// Thirty days in slices of a minute, with a binary upgraded every hour.
pub(crate) fn run(out: &mut impl Write) -> Result {
    const CAP: u64 = 64 << 20;
    let session = tempfile::tempdir()?;
    let limits =
        Retention { max_age: Some(Duration::from_secs(30 * DAY as u64)), max_bytes: Some(CAP) };
    let mut writer = Writer::open(&SessionDir::new(session.path()).current(), limits)?;
    let (mut machine, mut most_disk) = (Machine::new(8), 0);
    writeln!(
        out,
        "| Day | Resident MiB | Descriptors | Most disk so far, MiB of {} |\n| ---: | ---: | ---: | ---: |",
        CAP >> 20
    )?;
    for now in (60..=30 * DAY).step_by(60) {
        writer.append_detailed(machine.slice(now - 60, 60))?;
        if now % 3600 == 0 {
            let upgraded = &mut machine.images[(now / 3600 % 8) as usize];
            upgraded.key = ImageKey::BuildId(now.to_le_bytes().into());
            writer.save_symbols(&upgraded.key, 1, &machine.symbols)?;
            writer.sync()?;
            most_disk = most_disk.max(disk_usage(session.path()));
            while writer.maintain(now * SECOND)? {}
        }
        if now % (5 * DAY) == 0 {
            let status = fs::read_to_string("/proc/self/status")?;
            let resident =
                status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
            let resident = resident.ok_or("no VmRSS")?.trim().parse::<f64>()? / 1024.0;
            let (descriptors, disk) =
                (fs::read_dir("/proc/self/fd")?.count(), most_disk as f64 / MIB);
            writeln!(out, "| {} | {resident:.1} | {descriptors} | {disk:.1} |", now / DAY)?;
        }
    }
    if most_disk > CAP { Err("the store passed its cap".into()) } else { Ok(()) }
}
