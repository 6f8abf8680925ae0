//! `oparchive`: the selected samples with their binaries, for another machine or a later day.

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use libimage::label;
use libop::printable;
use libprofile::archive::{Archive, refuse_occupied};
use libprofile::{Error, Grain, Query, write_notes};

use crate::flags::{SelectionArgs, refuse_if};
use crate::loading::{load, with_messages};
use crate::wait_flags::WaitArgs;

/// Copy the selected samples, with their binaries and debug files, for use as archive:PATH
#[derive(Clone, Debug, Parser)]
#[command(name = "oparchive", version = libop::VERSION)]
#[command(disable_help_flag = true, disable_version_flag = true)]
#[command(args_override_self = true, infer_long_args = true)]
pub struct Args {
    /// A new directory, or one file if the name ends in .tar.zst, .tar.gz, .tgz or .tar
    #[arg(short, long, value_name = "PATH", required_unless_present = "list_files")]
    output_directory: Option<PathBuf>,
    /// Only list what would be copied
    #[arg(short, long)]
    list_files: bool,
    #[command(flatten)]
    selection: SelectionArgs,
}

/// Makes the archive, or lists its files to `out`, and writes notes to `messages`.
pub fn run(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    with_messages(args.selection.quiet, messages, |messages| archive(args, out, messages))
}

fn archive(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    let selection = args.selection.specification(WaitArgs::default())?.single()?.for_copying()?;
    refuse_if(
        selection.fleet().is_some(),
        "an archive copies stores and binaries, and a fleet has neither; run oparchive on a host, \
 or keep a fleet's profile with `opreport --format=pprof`",
    )?;
    let target = args.output_directory.as_deref().filter(|_| !args.list_files);
    target.map(refuse_occupied).transpose()?;
    let stores = args.selection.stores(&selection, messages)?;
    let query = Query::new(&selection, Grain::Image)?;
    let profile = load(&stores, &query, messages)?;
    let archive = Archive::new(&stores, &profile);
    match target {
        Some(target) => archive.write(target)?,
        None => {
            for path in archive.list()? {
                writeln!(out, "{}", printable(&label(path)))?;
            }
        }
    }
    Ok(write_notes(messages, archive.take_notes())?)
}
