//! `opcontrol`'s command line.

use std::path::PathBuf;

use clap::ValueEnum;
use libcontrol::settings::{
    Age, CpuBudget, Depth, KernelRange, Runtimes, Separate, Size, StackSize, Unwind,
};

/// Control the system-wide profiler. Settings are saved, and reach a running daemon at once.
#[derive(Debug, clap::Parser)]
#[command(name = "opcontrol", disable_help_flag = true, args_override_self = true)]
#[command(after_help = "Example: opcontrol --start --event=CPU_CLOCK:97hz --callgraph=64")]
pub struct Args {
    #[command(flatten)]
    pub(super) action: Action,
    #[command(flatten)]
    pub(super) changes: Changes,
    /// Where samples are kept. Saved, unless it comes with another action than a start [default:
    /// /var/lib/oprofile]
    #[arg(long, value_name = "DIR")]
    pub(super) session_dir: Option<PathBuf>,

    /// Print the state of the daemon and the settings, and do nothing else
    #[arg(long, help_heading = "Questions")]
    pub(super) status: bool,
    /// The layout of --status
    #[arg(long, value_enum, requires = "status")]
    pub(super) format: Option<Format>,
    /// Validate the events and print their encodings; open and save nothing
    #[arg(long, help_heading = "Questions")]
    pub(super) dry_run: bool,
    /// With --dry-run, act as the CPU in this `cpuid -r` dump
    #[arg(long, value_name = "FILE", requires = "dry_run", help_heading = "Questions")]
    pub(super) cpuid_dump: Option<PathBuf>,
    /// Log more; only with a start
    #[arg(short = 'V', long, value_name = "TOPICS", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    pub(super) verbose: Option<String>,
    /// Print this help
    #[arg(short = '?', long, help_heading = "Questions")]
    pub(super) help: bool,
    /// Print the version
    #[arg(short, long, help_heading = "Questions")]
    pub(super) version: bool,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    Prometheus,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Actions")]
pub(super) struct Action {
    /// Start the daemon if need be, and sample
    #[arg(short, long)]
    pub(super) start: bool,
    /// Start the daemon without sampling
    #[arg(long)]
    pub(super) start_daemon: bool,
    /// Wait until all samples so far are on disk
    #[arg(short, long)]
    pub(super) dump: bool,
    /// Dump, and pause
    #[arg(short = 't', long)]
    pub(super) stop: bool,
    /// Dump, and end the daemon
    #[arg(long)]
    pub(super) shutdown: bool,
    /// The same, as in OProfile; help is --help
    #[arg(short = 'h')]
    pub(super) short_shutdown: bool,
    /// Delete the current samples
    #[arg(long)]
    pub(super) reset: bool,
    /// Keep the current samples as the session NAME, which never expires
    #[arg(long, value_name = "NAME")]
    pub(super) save: Option<String>,
    /// List the events, as ophelp does
    #[arg(short, long)]
    pub(super) list_events: bool,
    /// Show what this host allows, and how to mend the rest
    #[arg(long)]
    pub(super) check: bool,
    /// Profile loops with known answers, and say for each event whether this host gets them right
    #[arg(long)]
    pub(super) self_test: bool,
    #[arg(long, hide = true)]
    pub(super) serve_parser: bool,
    /// Install and start the systemd service
    #[arg(long)]
    pub(super) install_service: bool,
    /// Stop and remove the systemd service; the samples and settings stay
    #[arg(long)]
    pub(super) uninstall_service: bool,
    /// Nothing: there is no driver to load
    #[arg(long)]
    pub(super) init: bool,
    /// The same as --shutdown
    #[arg(long)]
    pub(super) deinit: bool,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Changes {
    /// An event to sample, as NAME:COUNT[:MASK[:KERNEL[:USER]]] or `default`; repeatable. A count
    /// such as 97hz is a rate. `ophelp` lists the names
    #[arg(short, long, value_name = "SPEC")]
    pub(super) event: Vec<String>,
    /// Sample the events that this file lists
    #[arg(long, value_name = "FILE", conflicts_with = "event")]
    pub(super) event_file: Option<PathBuf>,
    /// Tell apart any of lib, kernel, thread and cpu; or all, or none
    #[arg(short = 'p', long, value_name = "LIST")]
    pub(super) separate: Option<Separate>,
    /// Record up to this many callers; 0 for none
    #[arg(short, long, value_name = "DEPTH")]
    pub(super) callgraph: Option<Depth>,
    /// How callers are found [default: dwarf]
    #[arg(long, value_enum)]
    pub(super) unwind: Option<Unwind>,
    /// How much of a stack is copied for --unwind=dwarf, up to 64K [default: 32K]
    #[arg(long, value_name = "SIZE")]
    pub(super) stack_size: Option<StackSize>,
    /// Name the functions of any of python, jvm and v8 in DWARF stacks; or all, or none [default:
    /// all]
    #[arg(long, value_name = "LIST")]
    pub(super) runtimes: Option<Runtimes>,
    /// Record where threads are blocked or wait for a CPU, which `opreport --waits` shows [default:
    /// false]
    #[arg(long, value_name = "true|false", hide_possible_values = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) waits: Option<bool>,
    /// Keep only the samples in these binaries, or in `all`
    #[arg(short, long, value_name = "PATHS")]
    pub(super) image: Option<String>,
    /// Record the arguments of processes, which can hold secrets [default: true]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    pub(super) command_lines: Option<bool>,
    /// Sample less often while the daemon uses more than this part of all CPUs, such as 1%; or
    /// `none` [default: none]
    #[arg(long, value_name = "PERCENT")]
    pub(super) cpu_budget: Option<CpuBudget>,
    /// Remove samples once they are this old, or `none` [default: 30d]
    #[arg(long, value_name = "AGE")]
    pub(super) max_age: Option<Age>,
    /// Stay within this size, or `none`. Old samples are thinned before they are removed [default:
    /// 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub(super) max_size: Option<Size>,
    /// File the kernel's samples under this file, for its source lines
    #[arg(long, value_name = "FILE", overrides_with = "no_vmlinux")]
    pub(super) vmlinux: Option<PathBuf>,
    /// File the kernel's samples under `no-vmlinux`
    #[arg(long)]
    pub(super) no_vmlinux: bool,
    /// The kernel's addresses in hexadecimal, for when kallsyms hides them
    #[arg(long, value_name = "START,END")]
    pub(super) kernel_range: Option<KernelRange>,
    /// How many samples each CPU's ring holds; 0 leaves it to the rate
    #[arg(long, value_name = "SAMPLES")]
    pub(super) cpu_buffer_size: Option<u32>,
    /// Marks a command that only changes settings
    #[arg(long)]
    pub(super) setup: bool,

    #[arg(long, hide = true)]
    pub(super) buffer_size: Option<u64>,
    #[arg(long, hide = true)]
    pub(super) buffer_watershed: Option<u64>,
    #[arg(long, hide = true)]
    pub(super) xen: Option<String>,
    #[arg(long, hide = true)]
    pub(super) active_domains: Option<String>,
    #[arg(long, hide = true)]
    pub(super) s390hwsampbufsize: Option<u64>,
}
