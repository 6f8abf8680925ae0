//! opreport's flags, and the report that they ask for.

mod interactive;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use libimage::label;
use libop::Metrics;
use libprofile::select::{Specification, Timing, parse_duration};
use libprofile::{By, Direction, Error, Frames, Merge, Report, SortKey, Values, View};
use libstore::Time;

use super::view::{Format, Layout, holds_whole_numbers, states_units};
use crate::choices;
use crate::flags::{NamingArgs, SelectionArgs, percentage, refuse_if};
use crate::stack_flags::StackArgs;
use crate::wait_flags::{WaitArgs, usual_values};

/// Report where the samples fell, by binary, symbol or call stack
#[derive(Clone, Debug, Parser)]
#[command(name = "opreport", version = libop::VERSION)]
#[command(disable_help_flag = true, disable_version_flag = true)]
#[command(args_override_self = true, infer_long_args = true, after_help = EXAMPLES)]
pub struct Args {
    /// List symbols instead of binaries
    #[arg(short = 'l', long)]
    symbols: bool,
    /// Count what each symbol calls too; it implies --symbols
    #[arg(long)]
    total: bool,
    /// List each symbol's instructions too
    #[arg(short, long)]
    details: bool,
    /// List each symbol's callers and callees
    #[arg(short, long)]
    callgraph: bool,
    /// Show the call stacks as a tree
    #[arg(long, value_parser = choices::direction(), value_name = "DIRECTION", num_args = 0..=1, require_equals = true, default_missing_value = "top-down")]
    tree: Option<Direction>,
    /// Show when the selection was busy
    #[arg(long)]
    timeline: bool,
    /// Stack its busiest labels, and show the CPUs used [default on a terminal, and with --by]
    #[arg(long)]
    stacked: bool,
    /// Find the moments when load stood out, and the processes and functions that grew in each
    #[arg(long)]
    spikes: bool,
    /// The length of the timeline's steps, such as 10ms, 1s or 5m; alone, it implies --timeline
    #[arg(long, value_name = "TIME", value_parser = step)]
    step: Option<Time>,
    /// Explore in the terminal; with --watch, live
    #[arg(short = 'I', long, conflicts_with_all = interactive::UNUSED_FLAGS)]
    pub(super) interactive: bool,
    /// Keep showing the latest seconds that were recorded [default: 10]
    // The aliases are abbreviations that `--waits` and `--wall` would make ambiguous.
    #[arg(long, aliases = ["w", "wa"], value_name = "SECONDS", num_args = 0..=1, require_equals = true, default_missing_value = "10", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) watch: Option<u32>,
    /// What to file samples under [default: image; comm for trees and flame graphs]
    #[arg(long, value_parser = choices::by(), value_name = "WHAT")]
    by: Option<By>,
    /// Whose functions to show [default: mixed in stacks, else native]
    #[arg(long, value_parser = choices::frames(), value_name = "KIND")]
    frames: Option<Frames>,
    /// The numbers to show beside the shares [default: samples; for waits, their time; for speedscope, firefox and otlp, events]
    #[arg(long, value_parser = choices::values(), value_name = "WHAT")]
    values: Option<Values>,
    /// The output format [default: text]
    // The aliases are abbreviations that `--frames` and `--focus` would make ambiguous.
    #[arg(long, aliases = ["f", "fo"], value_enum)]
    format: Option<Format>,
    /// The same as --format=xml
    #[arg(short = 'X', long, conflicts_with = "format")]
    xml: bool,
    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub(super) output_file: Option<PathBuf>,
    /// Show source files and lines; in stacks, inlined functions
    #[arg(short = 'g', long)]
    debug_info: bool,
    /// Show addresses
    #[arg(short = 'w', long)]
    show_address: bool,
    /// Show running totals
    // The alias is an abbreviation that `--absolute` would make ambiguous.
    #[arg(short, long, alias = "a")]
    accumulated: bool,
    /// Hide rows below this percentage [default: 0; 0.5 for trees]
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage)]
    threshold: Option<f64>,
    /// Sort by these keys
    #[arg(short, long, value_parser = choices::sort_key(), value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<SortKey>,
    /// Reverse the order
    #[arg(short, long)]
    reverse_sort: bool,
    /// Give nested percentages of the grand total
    #[arg(short = '%', long)]
    global_percent: bool,
    /// Show whole paths and command lines
    #[arg(short = 'f', long)]
    long_filenames: bool,
    /// Leave out the header and the headings
    #[arg(short, long)]
    no_header: bool,
    /// In a differential profile, mark with ~ the changes that are within sampling noise
    #[arg(long)]
    mark_noise: bool,
    /// In a differential profile, compare values and not shares; per second for ranges of time
    #[arg(long)]
    absolute: bool,
    /// Add a column computed from the events, such as ipc=instructions/cycles
    #[arg(long, value_name = "NAME=FORMULA")]
    metric: Vec<String>,
    /// Add the metrics of a TOML or Vftrace file
    #[arg(long, value_name = "FILE")]
    metric_file: Option<PathBuf>,
    #[command(flatten)]
    pub(super) waits: WaitArgs,
    #[command(flatten)]
    naming: NamingArgs,
    #[command(flatten)]
    pub(super) selection: SelectionArgs,
    #[command(flatten)]
    pub(super) stacks: StackArgs,
}

const EXAMPLES: &str = "Examples:
  opreport -l --since 15m                     the hottest functions of the last quarter hour
  opreport -I --since 15m                     explore it in the terminal
  opreport --spikes --since 12h               when load stood out, and why
  opreport -l --total --focus=handle app:shop what runs under a function
  opreport --by unit --since 03:10 --until 03:20
  opreport --by process --step 1s --since 1m  who was busy in each second
  opreport --waits --by process --since 5m    who was held up, and where
  opreport --format html -o profile.html app:nginx
  opreport -l fleet: label:service=shop       the hottest functions on a service's hosts
  opreport -l --absolute { session:old } { }  what changed since a saved session";

impl Args {
    /// The words, with the flags that narrow them.
    pub(super) fn specification(&self) -> Result<Specification, Error> {
        self.stacks.apply(self.selection.specification(self.waits)?, self.debug_info)
    }

    /// The report of one profile, or of two that are compared. Refuses flags that it has no use for.
    pub(super) fn report(&self, specification: &Specification) -> Result<Report, Error> {
        let (selection, compared) = (&specification.selection, specification.baseline.is_some());
        let layout = match self.layout()? {
            Layout::Plain { symbols: false } if selection.timing != Timing::Sampled => {
                if compared || self.shapes_symbols() {
                    Layout::Plain { symbols: true }
                } else {
                    Layout::Waits
                }
            }
            layout => layout,
        };
        let view =
            layout.view(if self.xml { Format::Xml } else { self.format.unwrap_or_default() })?;
        let mut report = Report::new(view);
        report.by = self.by;
        report.frames = self.frames;
        report.values = self.values.unwrap_or(match usual_values(selection) {
            Values::Time if holds_whole_numbers(view) => Values::Events,
            _ if states_units(view) => Values::Events,
            usual => usual,
        });
        report.naming = self.naming.naming();
        report.style.headings = !self.no_header;
        report.style.long_names = self.long_filenames;
        report.style.addresses =
            self.show_address || self.details && self.frames != Some(Frames::Runtime);
        report.style.accumulated = self.accumulated;
        // The details of a runtime's function are its lines, which have no addresses.
        let has_runtime_rows = self.frames.is_some_and(|frames| frames != Frames::Native);
        report.style.lines = self.debug_info || self.details && has_runtime_rows;
        report.style.global_percent = self.global_percent;
        report.style.mark_noise = self.mark_noise;
        report.sort.clone_from(&self.sort);
        report.reverse = self.reverse_sort;
        report.threshold = self.threshold;
        report.step = self.step;
        report.is_inclusive = self.total;
        report.is_absolute = self.absolute;
        // Scripts read the plain timeline.
        let is_for_people = self.by.is_some() || self.writes_to_terminal();
        report.style.stacked = self.stacked || is_for_people && !self.no_header;
        report.is_watched = self.watch.is_some();
        report.image_path.clone_from(&self.selection.image_path);

        let has_metrics = !self.metric.is_empty() || self.metric_file.is_some();
        refuse_if(
            has_metrics && (compared || !matches!(view, View::Table(..))),
            "metrics are columns of one profile's binaries or symbols, as text, json or csv",
        )?;
        layout.check_style(&report, !selection.stacks.is_empty())?;
        refuse_if(
            self.step.is_some()
                && !matches!(
                    view,
                    View::Timeline(..)
                        | View::Spikes(_)
                        | View::Html
                        | View::Speedscope
                        | View::Firefox
                ),
            "--step is that of --timeline, --spikes or --format=html, speedscope or firefox",
        )?;
        refuse_if(
            self.selection.exclude_dependent && report.naming.merge.contains(&Merge::Lib),
            "--exclude-dependent cannot go with --merge=lib",
        )?;
        refuse_if(
            self.spikes && (report.is_watched || self.values.is_some() || !self.sort.is_empty()),
            "--spikes gives rates in its own order, and takes no --watch, --values or --sort",
        )?;
        refuse_if(
            report.is_watched && (!view.is_text() || compared || self.output_file.is_some()),
            "--watch shows one profile, as text on stdout",
        )?;
        if compared {
            layout.check_comparison(&report)?;
        } else {
            for (is_given, flag) in
                [(self.mark_noise, "--mark-noise"), (self.absolute, "--absolute")]
            {
                refuse_if(
                    is_given,
                    &format!("{flag} needs a differential profile: {{ OLD }} {{ NEW }}"),
                )?;
            }
        }
        report.set_metrics(Metrics::gather(self.metric_file.as_deref(), &self.metric)?)?;
        Ok(report)
    }

    pub(super) fn writes_to_terminal(&self) -> bool {
        self.output_file.is_none() && io::stdout().is_terminal()
    }

    /// Says that text was written, if the output file's name promises something else.
    pub(super) fn note_on_file_name(&self) -> Option<String> {
        let path = self.output_file.as_ref().filter(|_| self.format.is_none() && !self.xml)?;
        let format = Format::of_file(path)?.to_possible_value()?;
        let (path, format) = (label(path), format.get_name());
        Some(format!("wrote text to {path}; add --format={format} for what its name says"))
    }

    /// Whether a flag is given that only a list of symbols has a use for.
    fn shapes_symbols(&self) -> bool {
        let has_metrics = !self.metric.is_empty() || self.metric_file.is_some();
        let has_order = !self.sort.is_empty() || self.reverse_sort;
        has_metrics || has_order || self.debug_info || self.show_address || self.accumulated
    }

    fn layout(&self) -> Result<Layout, Error> {
        let symbols = self.symbols || self.total;
        let chosen = [
            self.details.then_some(Layout::Details),
            self.callgraph.then_some(Layout::CallGraph),
            self.tree.map(Layout::Tree),
            self.spikes.then_some(Layout::Spikes),
            (self.timeline || self.stacked).then_some(Layout::Timeline { symbols }),
        ];
        let mut chosen = chosen.into_iter().flatten();
        let layout = match (chosen.next(), self.step) {
            (Some(layout), _) => layout,
            (None, Some(_)) => Layout::Timeline { symbols },
            (None, None) => Layout::Plain { symbols },
        };
        let why = "choose one of --details, --callgraph, --tree, --timeline and --spikes";
        refuse_if(chosen.next().is_some(), why)?;
        Ok(layout)
    }
}

/// Reads the length of a step, for clap.
fn step(text: &str) -> Result<Time, String> {
    let length = parse_duration(text).filter(|&length| length > 0);
    length.ok_or("it must be a length of time, such as 10ms, 1s, 5m or 1d".into())
}
