//! `--init` and `--maintain`, which are run for the whole fleet and not on each host.

use std::io::Write;

use jiff::SignedDuration;
use libfleet::{Address, Setup, Upkeep};

use crate::config::{Config, Target};
use crate::{Args, Error};

fn servers(config: &Config) -> Result<&[Address], Error> {
    match &config.target {
        Target::ClickHouse(addresses) => Ok(addresses),
        Target::Collector(_) => {
            Err(Error::Usage("a collector has no tables; give --to=URL".into()))
        }
    }
}

pub(crate) fn init(args: &Args, config: &Config, out: &mut dyn Write) -> Result<(), Error> {
    let mut setup = Setup::default();
    setup.cluster.clone_from(&args.cluster);
    setup.retention = args.retention.map(|age| age.get().unwrap_or_default());
    let servers = servers(config)?;
    let fleet = setup.apply(servers, &config.access)?;
    servers.iter().try_for_each(|server| writeln!(out, "{server} has the tables."))?;
    match fleet.retention().map(|time| time.as_secs()) {
        None => writeln!(out, "Samples are kept for ever.")?,
        Some(seconds) => {
            let time = match seconds % 86_400 {
                0 => format!("{}d", seconds / 86_400),
                _ => format!("{:#}", SignedDuration::from_secs(seconds.cast_signed())),
            };
            writeln!(out, "`opship --maintain` removes samples after {time}.")?;
        }
    }
    match fleet.check_shards() {
        Err(libfleet::Error::ShardLacksTables { .. }) => {
            Ok(writeln!(out, "Other servers of the cluster still lack them; run this for each.")?)
        }
        result => Ok(result?),
    }
}

pub(crate) fn maintain(config: &Config, out: &mut dyn Write) -> Result<(), Error> {
    let Upkeep { rollups, expired_days, expired_tables, .. } =
        Upkeep::run(servers(config)?, &config.access)?;
    Ok(writeln!(
        out,
        "Roll-ups made: {rollups}. Days removed: {expired_days}. Symbol tables removed: {expired_tables}."
    )?)
}
