//! `opship`: follows a store, and sends its slices to a fleet's server.
//!
//! The store is the only buffer. A cursor says which slices have gone, and wherever it may be wrong
//! the server is asked, so neither a crash nor its loss makes a sample count twice or not at all.

mod args;
mod backoff;
mod batches;
mod config;
mod cursor;
mod destination;
mod error;
mod metrics;
mod service;
mod shipper;
mod slice_set;
mod tables;

use std::io::Write;

pub use args::Args;
use config::Config;
pub use error::Error;
use libcontrol::settings::SettingsFile;

/// Does what `args` ask, and gives the exit status. Unless that is done once, it runs until a signal.
pub fn run(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<u8, Error> {
    let file = SettingsFile::chosen();
    if args.has_url {
        // A file that cannot be read is for the service to fail on, where someone will see it.
        let lacks_url = file.load_fleet().is_ok_and(|it| it.to.is_none() && it.otlp.is_none());
        return Ok(lacks_url.into());
    }
    let config = Config::new(&args, &file)?;
    if args.init {
        tables::init(&args, &config, out)?;
    } else if args.maintain {
        tables::maintain(&config, out)?;
    } else if args.once || args.again {
        service::run_once(&config, out, messages)?;
    } else {
        service::run(&config, messages)?;
    }
    Ok(0)
}
