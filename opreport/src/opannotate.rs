//! `opannotate`: source and assembly, with the samples of each line.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::{ArgGroup, Parser};
use libimage::label;
use libprofile::select::Selection;
use libprofile::{Annotation, Error, Frames, Values, write_notes};

use crate::choices;
use crate::flags::{NamingArgs, SelectionArgs, percentage};
use crate::loading::{load, with_messages};
use crate::stack_flags::StackArgs;
use crate::wait_flags::{WaitArgs, usual_values};

/// Show source or assembly with the samples of each line
#[derive(Clone, Debug, Parser)]
#[command(name = "opannotate", version = libop::VERSION)]
#[command(disable_help_flag = true, disable_version_flag = true)]
#[command(args_override_self = true, infer_long_args = true)]
#[command(group(ArgGroup::new("what").args(["source", "assembly"]).required(true).multiple(true)))]
pub struct Args {
    /// Annotate the source files
    #[arg(short, long)]
    source: bool,
    /// Annotate the instructions; with --source, between their source lines
    #[arg(short, long)]
    assembly: bool,
    /// Whose lines the samples count at [default: mixed; with --assembly, native]
    #[arg(long, value_parser = choices::frames(), value_name = "KIND")]
    frames: Option<Frames>,
    /// Count what a line calls and what it inlines, too
    #[arg(long)]
    total: bool,
    /// Have --focus and --ignore match inlined functions too
    #[arg(short = 'g', long)]
    with_inlined: bool,
    /// Show only the hot lines with their numbers, and this many around each [default: 3]
    #[arg(long, value_name = "LINES", num_args = 0..=1, require_equals = true, default_missing_value = "3")]
    hot: Option<usize>,
    /// The numbers to show beside the shares [default: samples; for waits, their time]
    #[arg(long, value_parser = choices::values(), value_name = "WHAT")]
    values: Option<Values>,
    /// Leave out symbols below this percentage
    // The alias is an abbreviation that `--total` would make ambiguous.
    #[arg(short, long, alias = "t", value_name = "PERCENT", value_parser = percentage, default_value = "0")]
    threshold: f64,
    /// Write each source file under this directory, at its own path
    #[arg(short, long, value_name = "DIR", conflicts_with = "assembly")]
    output_dir: Option<PathBuf>,
    /// Only the source files that match these globs
    #[arg(long, value_name = "GLOBS", value_delimiter = ',', conflicts_with = "assembly")]
    include_file: Vec<String>,
    /// All but the source files that match these globs
    #[arg(long, value_name = "GLOBS", value_delimiter = ',', conflicts_with = "assembly")]
    exclude_file: Vec<String>,
    /// Look for source files in these directories
    #[arg(short = 'd', long, value_name = "DIRS", value_delimiter = ',')]
    search_dirs: Vec<PathBuf>,
    /// Strip these prefixes from source paths before searching
    #[arg(short, long, value_name = "DIRS", value_delimiter = ',', requires = "search_dirs")]
    base_dirs: Vec<PathBuf>,
    /// More arguments for objdump, such as "-M intel"
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true, requires = "assembly")]
    objdump_params: Vec<String>,
    #[command(flatten)]
    waits: WaitArgs,
    #[command(flatten)]
    naming: NamingArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    stacks: StackArgs,
}

impl Args {
    fn into_annotation(self, selection: &Selection) -> Annotation {
        let wants_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut annotation = Annotation::default();
        annotation.coloured =
            wants_colour && self.output_dir.is_none() && io::stdout().is_terminal();
        annotation.command_line = std::env::args_os().map(label).collect::<Vec<_>>().join(" ");
        annotation.naming = self.naming.naming();
        annotation.source = self.source;
        annotation.assembly = self.assembly;
        annotation.frames = self.frames;
        annotation.hot = self.hot;
        annotation.total = self.total;
        annotation.values = self.values.unwrap_or(usual_values(selection));
        annotation.threshold = self.threshold;
        annotation.output_dir = self.output_dir;
        annotation.include_file = self.include_file;
        annotation.exclude_file = self.exclude_file;
        annotation.search_dirs = self.search_dirs;
        annotation.base_dirs = self.base_dirs;
        annotation.objdump_params = self.objdump_params;
        annotation
    }
}

/// Writes the listings to `out`, or under the output directory, and notes to `messages`.
pub fn run(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    with_messages(args.selection.quiet, messages, |messages| annotate(args, out, messages))
}

fn annotate(args: Args, out: &mut dyn Write, messages: &mut dyn Write) -> Result<(), Error> {
    let specification = args.selection.specification(args.waits)?;
    let selection = args.stacks.apply(specification, args.with_inlined)?.single()?;
    let samples = args.selection.source(&selection, messages)?;
    let annotation = args.into_annotation(&selection);
    let profile = load(samples.source(), &annotation.query(&selection)?, messages)?;
    write_notes(messages, profile.note_on_idle())?;
    annotation.write(&profile, out, messages)
}
