//! `operf`: profiles one command, running processes or the system, with the daemon's recorder and store.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::time::Duration;

use clap::{ArgAction, ArgGroup};
use libcontrol::settings::{Depth, Runtimes, Separate, Settings, SettingsFile, StackSize, Unwind};
use libop::{Encoding, ResolvedEvent, has_count, split_specs};
use libperf::command::{CannotRun, HeldCommand, Signals};
use libperf::procfs;
use libperf::sampling::Target;
use librecord::{Job, Log, Profiler};
use libstore::{Caveat, SessionDir};

use crate::event_check;
use crate::opcontrol::kernel_file;

/// How often an attached process is checked for its end.
const POLL: Duration = Duration::from_millis(100);
/// Samples keep their time to this, which shows the phases of a short command.
const TICK: Duration = Duration::from_millis(10);

const USAGE: &str = "operf [OPTIONS] COMMAND...
       operf [OPTIONS] --pid PIDS [COMMAND...]
       operf [OPTIONS] --system-wide [COMMAND...]";

/// Profile a command with its children and threads, running processes, or the system. `opreport`
/// shows the result.
///
/// With a command and another target, the target is profiled for as long as the command runs.
#[derive(Debug, clap::Parser)]
#[command(name = "operf", version = libop::VERSION)]
#[command(disable_version_flag = true, args_override_self = true)]
#[command(group = ArgGroup::new("target").args(["pid", "system_wide"]))]
#[command(override_usage = USAGE)]
pub struct Args {
    /// The command and its arguments. Its exit status becomes ours
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    #[arg(required_unless_present_any = ["target", "serve_parser"])]
    command: Vec<OsString>,
    /// Profile these processes and all that they go on to start, until they end or until Ctrl-C
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pid: Vec<u32>,
    /// With --pid, also profile the processes that they have started already, and theirs
    #[arg(long, requires = "pid", conflicts_with = "system_wide")]
    children: bool,
    /// Profile every process until Ctrl-C
    #[arg(short, long)]
    system_wide: bool,
    /// Events to sample, as NAME:COUNT[:MASK[:KERNEL[:USER]]], with commas between
    #[arg(short, long, alias = "event", value_name = "SPECS")]
    events: Vec<String>,
    /// Sample the events that this file lists
    #[arg(long, value_name = "FILE", conflicts_with = "events")]
    event_file: Option<PathBuf>,
    /// Samples a second, for the default event and those that have no count
    #[arg(short = 'F', long, alias = "freq", value_name = "HZ", value_parser = rate)]
    rate: Option<u64>,
    /// Record callers, up to DEPTH or 1024
    #[arg(short = 'g', long, value_name = "DEPTH", num_args = 0..=1, require_equals = true, default_missing_value = "1024")]
    callgraph: Option<Depth>,
    /// How callers are found
    #[arg(long, value_enum, default_value_t)]
    unwind: Unwind,
    /// How much of a stack is copied for --unwind=dwarf, up to 64K [default: 64K as root, else 32K]
    #[arg(long, value_name = "SIZE")]
    stack_size: Option<StackSize>,
    /// Name the functions of any of python, jvm and v8; or all, or none. Naming one implies -g
    /// [default: as in the daemon's settings, else all]
    #[arg(long, value_name = "LIST")]
    runtimes: Option<Runtimes>,
    /// Record where threads are blocked or wait for a CPU, which `opreport --waits` shows. It implies -g
    #[arg(long)]
    waits: bool,
    /// How many samples each CPU's ring holds; 0 leaves it to the rate
    #[arg(long, value_name = "SAMPLES", default_value_t = 0)]
    cpu_buffer_size: u32,
    /// Record the arguments of processes, which can hold secrets [default: as in the daemon's
    /// settings, else true]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    command_lines: Option<bool>,
    /// Tell CPUs apart
    #[arg(short = 'c', long)]
    separate_cpu: bool,
    /// Tell threads apart
    #[arg(short = 't', long)]
    separate_thread: bool,
    /// File the kernel's samples under this file, for its source lines
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// Where samples are kept
    #[arg(short = 'd', long, value_name = "DIR", default_value = "oprofile_data")]
    session_dir: PathBuf,
    /// Add to the current samples, which otherwise become the session `previous`
    #[arg(short, long)]
    append: bool,
    /// Nothing: samples are always stored as they come
    #[arg(short, long)]
    lazy_conversion: bool,
    /// Log more to samples/operf.log
    #[arg(short = 'V', long, value_name = "TOPICS")]
    verbose: Option<String>,
    /// Print the version
    #[arg(short, long, action = ArgAction::Version)]
    version: (),
    /// Print a short help
    #[arg(short, long, action = ArgAction::HelpShort)]
    usage: (),
    #[arg(long, hide = true)]
    serve_parser: bool,
}

/// Why `operf` failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each only passes on its cause")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] libop::InputError),
    #[error(transparent)]
    Faults(#[from] libop::Faults),
    #[error(transparent)]
    Events(#[from] event_check::Error),
    #[error(transparent)]
    Open(#[from] libperf::OpenError),
    #[error(transparent)]
    Command(#[from] CannotRun),
    #[error(transparent)]
    Profiler(#[from] librecord::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Profiles, and gives the exit status.
pub fn run(args: Args, _results: &mut dyn Write, messages: &mut dyn Write) -> Result<u8, Error> {
    if args.serve_parser {
        return Ok(librecord::serve_parser().map(|()| 0)?);
    }
    event_check::note_missing_tables(messages)?;
    let (machine, mut settings) = (libperf::host_events()?, settings(&args)?);
    let has_stacks = settings.callgraph.get() > 0;
    let specs: Vec<_> = args.events.iter().flat_map(|list| split_specs(list)).collect();
    settings.events = match &args.event_file {
        Some(path) => event_check::read_event_file(path, &machine, has_stacks, messages)?,
        // A list with nothing in it is refused as typed, and does not mean the default event.
        None if specs.is_empty() => args.events.clone(),
        None => specs,
    };
    if let Some(rate) = args.rate {
        settings.events = at_rate(settings.events, rate)?;
    }
    let uses_default = args.events.is_empty() && args.event_file.is_none();
    let mut events = settings.resolve(&machine)?;
    let mut notes = Vec::from_iter(fit_to_privileges(&mut events)?);
    if args.lazy_conversion {
        notes.push("--lazy-conversion has no effect, since samples are stored as they come".into());
    }
    notes.extend(event_check::cautions(&machine, &settings.events, &events));
    if uses_default && machine.missing_pmu().is_some() {
        notes.push(format!(
            "this machine counts no cycles, so the default event is {}",
            events[0].spec
        ));
    }

    let signals = Signals::hold()?;
    let command =
        (!args.command.is_empty()).then(|| HeldCommand::new(&args.command)).transpose()?;
    let target = match (&args.pid[..], &command) {
        (&[pid, ..], _) => Target::Process(pid),
        (_, Some(command)) if !args.system_wide => Target::Command(command.pid()),
        _ => Target::System,
    };
    let session = SessionDir::new(path::absolute(&args.session_dir)?);
    let mut profiler = Profiler::open(session.clone())?;
    let log =
        Log::install(session.samples().join("operf.log"), args.verbose.is_some(), io::sink())?;
    let mut extras = SettingsFile::chosen().extras();
    extras.command_lines = args.command_lines.unwrap_or(extras.command_lines);
    extras.runtimes = args.runtimes.or(extras.runtimes);
    (extras.waits, extras.cpu_budget) = (args.waits, Default::default());
    let job = Job::new(target, events, settings, &machine)
        .with_fine_waits()
        .with_extras(extras)
        .with_tick(TICK)
        .with_arguments(&args.command)
        .with_other_processes(args.pid.get(1..).unwrap_or_default())
        .with_descendants(args.children);
    notes.extend(if args.append { profiler.start(&job) } else { profiler.start_afresh(&job) }?);
    notes.iter().try_for_each(|note| writeln!(messages, "operf: note: {note}"))?;
    if command.is_none() {
        writeln!(
            messages,
            "operf: Press Ctrl-C or 'kill -SIGINT {}' to stop profiling",
            std::process::id()
        )?;
    }
    writeln!(messages, "operf: Profiler started")?;

    let status = wait(command, &args.pid, &signals);
    let stopped = profiler.stop();
    log.settle();
    let status = status?;
    stopped?;
    for (cause, samples) in profiler.totals().lost {
        writeln!(messages, "operf: {samples} samples were lost to {cause}")?;
    }
    // Reports tell of throttling, with its share.
    let is_news =
        |it: &&Caveat| !matches!(it, Caveat::Throttled { .. }) && !notes.contains(&it.to_string());
    for caveat in profiler.caveats().iter().filter(is_news) {
        writeln!(messages, "operf: note: {caveat}")?;
    }
    writeln!(messages, "\nProfiling done.")?;
    Ok(status)
}

/// Reads a rate, for clap.
fn rate(text: &str) -> Result<u64, &'static str> {
    let rate = text.to_ascii_lowercase().trim_end_matches("hz").parse().ok();
    rate.filter(|&rate| rate > 0).ok_or("it must be a number of samples a second, such as 997")
}

/// Gives `rate` to the events that have no count, or without any to the default one.
fn at_rate(mut specs: Vec<String>, rate: u64) -> Result<Vec<String>, libop::InputError> {
    if specs.is_empty() {
        specs.push("default".into());
    }
    if specs.iter().all(|spec| has_count(spec)) {
        let cause = "every event has a count of its own; leave out the count, or -F";
        return Err(libop::InputError::invalid("-F".as_ref(), cause));
    }
    let with_rate = |spec: String| match has_count(&spec) {
        true => spec,
        false => format!("{}:{rate}hz", spec.trim_end_matches(':')),
    };
    Ok(specs.into_iter().map(with_rate).collect())
}

fn settings(args: &Args) -> Result<Settings, Error> {
    Ok(Settings {
        separate: Separate {
            library: true,
            kernel: true,
            thread: args.separate_thread,
            cpu: args.separate_cpu,
        },
        callgraph: depth(args)?,
        unwind: args.unwind,
        stack_size: args.stack_size.unwrap_or_else(default_stack_size),
        cpu_buffer_size: args.cpu_buffer_size,
        vmlinux: args.vmlinux.as_deref().map(kernel_file).transpose()?,
        ..Settings::default()
    })
}

/// The frames of runtimes are found in DWARF stacks, so asking for them turns those on.
fn depth(args: &Args) -> Result<Depth, libop::InputError> {
    if args.runtimes.is_none_or(|runtimes| runtimes == Runtimes::NONE) {
        return Ok(args.callgraph.or(args.waits.then_some(Depth::MAX)).unwrap_or_default());
    }
    let depth = args.callgraph.unwrap_or(Depth::MAX);
    let conflict = match (args.unwind, depth.get()) {
        (Unwind::Fp, _) => "--unwind=fp",
        (_, 0) => "--callgraph=0",
        _ => return Ok(depth),
    };
    let cause = format!("the frames of runtimes need DWARF stacks; leave out {conflict}");
    Err(libop::InputError::invalid("--runtimes".as_ref(), cause))
}

/// Leaves out kernel mode where only user mode is allowed, and gives a note if it did.
fn fit_to_privileges(events: &mut [ResolvedEvent]) -> Result<Option<String>, libperf::OpenError> {
    let mut note = None;
    for event in events {
        let has_user_part = event.user && !event.encodings.iter().any(Encoding::is_in_scheduler);
        match libperf::probe(event) {
            Err(refusal) if refusal.is_permission() && event.kernel && has_user_part => {
                event.kernel = false;
                libperf::probe(event)?;
                note = Some("only user mode is sampled; kernel mode needs root, or kernel.perf_event_paranoid=1".into());
            }
            outcome => outcome?,
        }
    }
    Ok(note)
}

fn wait(command: Option<HeldCommand>, pids: &[u32], signals: &Signals) -> Result<u8, Error> {
    let Some(command) = command.map(HeldCommand::release).transpose()? else {
        let timeout = if pids.is_empty() { Duration::MAX } else { POLL };
        let goes_on = || pids.is_empty() || pids.iter().copied().any(procfs::is_running);
        while goes_on() && !signals.wait(timeout)? {}
        return Ok(0);
    };
    loop {
        if let Some(status) = command.wait(signals, Duration::MAX)? {
            return Ok(status);
        }
    }
}

/// Encoders and numerical libraries need the largest copy. Only root can lock rings to match it.
fn default_stack_size() -> StackSize {
    if nix::unistd::geteuid().is_root() { StackSize::MAX } else { StackSize::default() }
}
