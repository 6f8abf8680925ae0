//! `opgprof`: the samples of one binary, for gprof.

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use libprofile::{Error, GprofExport};

use crate::flags::{SelectionArgs, percentage, write_file};
use crate::loading::{load, with_messages};
use crate::wait_flags::WaitArgs;

/// Write the samples of one binary and one event as a gmon.out for gprof
#[derive(Clone, Debug, Parser)]
#[command(name = "opgprof", version = libop::VERSION)]
#[command(disable_help_flag = true, disable_version_flag = true)]
#[command(args_override_self = true, infer_long_args = true)]
pub struct Args {
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "gmon.out")]
    output_filename: PathBuf,
    /// Leave out symbols below this percentage
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage, default_value = "0")]
    threshold: f64,
    #[command(flatten)]
    selection: SelectionArgs,
}

/// Writes the file, and notes on the profile to `messages`.
pub fn run(args: Args, _: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    with_messages(args.selection.quiet, messages, |messages| export(args, messages))
}

fn export(args: Args, messages: &mut dyn Write) -> Result<(), Error> {
    let selection = args.selection.specification(WaitArgs::default())?.single()?;
    let samples = args.selection.source(&selection, messages)?;
    let export = GprofExport::new(args.threshold);
    let profile = load(samples.source(), &export.query(&selection)?, messages)?;
    write_file(&args.output_filename, &export.encode(profile, messages)?)
}
