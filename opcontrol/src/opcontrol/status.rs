//! `opcontrol --status`, as text, JSON and Prometheus metrics.

use std::io::{self, Write};

use libcontrol::settings::{Config, Extras, Settings, Unwind};
use libcontrol::{FullStatus, Status};
use libstore::{Cause, SessionDir};
use serde_json::json;

use super::args::Format;

/// The causes that a running daemon can report. Each is listed even at zero, so that a rule which
/// watches its rate sees the first loss.
const CAUSES: [Cause; 7] = [
    Cause::RingOverflow,
    Cause::NoMapping,
    Cause::MappingsLost,
    Cause::DiskFull,
    Cause::WriteFailed,
    Cause::WriterBehind,
    Cause::Guest,
];

pub(super) struct Report<'a> {
    daemon: Option<&'a Status>,
    settings: &'a Settings,
    extras: &'a Extras,
    runtimes_lack_stacks: bool,
    waits_missing: Option<&'a str>,
    rate_divisor: Option<u32>,
    disk_bytes: u64,
}

impl<'a> Report<'a> {
    /// `config` is the daemon's while it runs, and else the saved one.
    pub(super) fn new(daemon: Option<&'a FullStatus>, config: &'a Config) -> Self {
        let waits_missing = daemon.and_then(|full| full.waits_missing.as_deref());
        let rate_divisor = daemon.and_then(|full| full.rate_divisor);
        let daemon = daemon.map(|full| &full.status);
        let Config { settings, extras, .. } = config;
        let known = daemon.map(|status| status.totals.disk_bytes).filter(|&bytes| bytes > 0);
        let measure = || libstore::disk_usage(&SessionDir::new(&settings.session_dir).current());
        let disk_bytes = known.unwrap_or_else(measure);
        let runtimes_lack_stacks = config.note_on_runtimes().is_some();
        Self {
            daemon,
            settings,
            extras,
            runtimes_lack_stacks,
            waits_missing,
            rate_divisor,
            disk_bytes,
        }
    }

    pub(super) fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => self.text(out),
            Format::Json => self.json(out),
            Format::Prometheus => self.prometheus(out),
        }
    }

    fn state(&self) -> &'static str {
        match self.daemon {
            Some(Status { sampling: true, .. }) => "running",
            Some(_) => "paused",
            None => "not running",
        }
    }

    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let settings = self.settings;
        let mut line =
            |text: String| writeln!(out, "{}", text.replace(libop::is_unprintable, "\u{fffd}"));
        let pid = self.daemon.map(|status| format!(": pid {}", status.pid)).unwrap_or_default();
        line(format!("Daemon {}{pid}", self.state()))?;
        line(format!("Session-dir: {}", settings.session_dir.display()))?;
        for (index, spec) in settings.events.iter().enumerate() {
            line(format!("Event {index}: {spec}"))?;
        }
        line(format!("Separate options: {}", settings.separate))?;
        line(format!(
            "vmlinux file: {}",
            settings.vmlinux.as_deref().unwrap_or("none".as_ref()).display()
        ))?;
        let images: Vec<_> = settings.image.iter().map(|path| path.to_string_lossy()).collect();
        line(format!(
            "Image filter: {}",
            if images.is_empty() { "none".into() } else { images.join(",") }
        ))?;
        line(format!("Call-graph depth: {}", settings.callgraph.get()))?;
        if settings.cpu_buffer_size > 0 {
            line(format!("CPU buffer size: {}", settings.cpu_buffer_size))?;
        }
        if settings.callgraph.get() > 0 {
            line(format!(
                "Unwinding: {}",
                if settings.unwind == Unwind::Fp { "fp" } else { "dwarf" }
            ))?;
        }
        if let Some(runtimes) = self.extras.runtimes {
            let remark =
                if self.runtimes_lack_stacks { " (no effect without DWARF stacks)" } else { "" };
            line(format!("Runtimes: {runtimes}{remark}"))?;
        }
        if self.extras.waits {
            let remark = self.waits_missing.map(|cause| format!(", but not recorded: {cause}"));
            line(format!("Waits: on{}", remark.unwrap_or_default()))?;
        }
        if !self.extras.command_lines {
            line("Command lines: not recorded".into())?;
        }
        if self.extras.cpu_budget.get().is_some() {
            let remark = self.rate_divisor.map(|by| format!("; sampling at 1/{by} of the rate"));
            let (budget, remark) = (self.extras.cpu_budget, remark.unwrap_or_default());
            line(format!("CPU budget: {budget} of all CPUs{remark}"))?;
        }
        line(format!("Retention: age {}, size {}", settings.max_age, settings.max_size))?;
        line(format!("Disk used: {}", mebibytes(self.disk_bytes)))?;
        let Some(Status { totals, uptime_seconds, cpu_seconds, memory_bytes, .. }) = self.daemon
        else {
            return Ok(());
        };
        line(format!(
            "Sample rate: {:.0} a second, {} in all",
            totals.samples_per_second, totals.samples
        ))?;
        let lost: Vec<_> =
            totals.lost.iter().map(|(cause, samples)| format!("{samples} to {cause}")).collect();
        line(format!(
            "Samples lost: {}",
            if lost.is_empty() { "none".into() } else { lost.join(", ") }
        ))?;
        if totals.throttled_seconds > 0.0 {
            line(format!("Throttled: {:.2} s", totals.throttled_seconds))?;
        }
        let share = 100.0 * cpu_seconds / uptime_seconds.max(1e-3);
        line(format!(
            "Daemon CPU: {cpu_seconds:.2} s in {uptime_seconds:.0} s, {share:.2}% of one CPU"
        ))?;
        line(format!("Daemon memory: {}", mebibytes(*memory_bytes)))?;
        totals
            .write_error
            .iter()
            .try_for_each(|error| line(format!("Cannot write samples: {error}")))
    }

    fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let (daemon, totals) = (self.daemon, self.daemon.map(|status| &status.totals));
        let mut settings = serde_json::to_value(self.settings)?;
        if !self.extras.command_lines {
            settings["command-lines"] = false.into();
        }
        if let Some(runtimes) = self.extras.runtimes {
            settings["runtimes"] = runtimes.to_string().into();
        }
        if self.extras.waits {
            settings["waits"] = true.into();
        }
        if self.extras.cpu_budget.get().is_some() {
            settings["cpu-budget"] = self.extras.cpu_budget.to_string().into();
        }
        let mut status = json!({
            "state": self.state(),
            "pid": daemon.map(|status| status.pid),
            "settings": settings,
            "disk_bytes": self.disk_bytes,
            "samples": totals.map(|totals| totals.samples),
            "samples_per_second": totals.map(|totals| totals.samples_per_second),
            "lost": totals.map(|totals| &totals.lost),
            "throttled_seconds": totals.map(|totals| totals.throttled_seconds),
            "processes": totals.map(|totals| totals.processes),
            "write_error": totals.and_then(|totals| totals.write_error.as_ref()),
            "uptime_seconds": daemon.map(|status| status.uptime_seconds),
            "cpu_seconds": daemon.map(|status| status.cpu_seconds),
            "memory_bytes": daemon.map(|status| status.memory_bytes),
        });
        if let Some(cause) = self.waits_missing {
            status["waits_missing"] = cause.into();
        }
        if let Some(divisor) = self.rate_divisor {
            status["rate_divisor"] = divisor.into();
        }
        writeln!(out, "{status:#}")
    }

    fn prometheus(&self, out: &mut dyn Write) -> io::Result<()> {
        let flag = |is_set: bool| f64::from(u8::from(is_set));
        let mut metrics = vec![
            ("up", "Whether the daemon runs", flag(self.daemon.is_some())),
            (
                "sampling",
                "Whether it samples",
                flag(self.daemon.is_some_and(|status| status.sampling)),
            ),
            ("disk_bytes", "Size of the current store", self.disk_bytes as f64),
        ];
        metrics.extend(
            self.settings
                .max_size
                .get()
                .map(|cap| ("disk_limit_bytes", "Cap on that size", cap as f64)),
        );
        if let Some(Status { totals, uptime_seconds, cpu_seconds, memory_bytes, .. }) = self.daemon
        {
            metrics.extend([
                ("samples_total", "Samples taken", totals.samples as f64),
                (
                    "samples_per_second",
                    "Recent rate of samples on all CPUs",
                    totals.samples_per_second,
                ),
                (
                    "throttled_seconds_total",
                    "CPU time for which the kernel held samples back",
                    totals.throttled_seconds,
                ),
                (
                    "write_failing",
                    "Whether the last write to the store failed",
                    flag(totals.write_error.is_some()),
                ),
                ("processes", "Processes that are followed", totals.processes as f64),
                ("uptime_seconds", "Time since the daemon started", *uptime_seconds),
                ("cpu_seconds_total", "CPU time of the daemon", *cpu_seconds),
                ("resident_memory_bytes", "Memory of the daemon", *memory_bytes as f64),
            ]);
            metrics.extend(self.extras.cpu_budget.get().map(|_| {
                let help = "What the rate is divided by to keep to the CPU budget";
                ("rate_divisor", help, self.rate_divisor.unwrap_or(1).into())
            }));
        }
        for (name, help, value) in metrics {
            describe(name, help, out)?;
            writeln!(out, "oprofile_{name} {value}")?;
        }
        let Some(status) = self.daemon else { return Ok(()) };
        describe("lost_samples_total", "Samples that are not in the profile", out)?;
        CAUSES.map(|cause| cause.to_string()).iter().try_for_each(|cause| {
            let samples = status.totals.lost.get(cause).unwrap_or(&0);
            writeln!(out, "oprofile_lost_samples_total{{cause=\"{cause}\"}} {samples}")
        })
    }
}

fn describe(name: &str, help: &str, out: &mut dyn Write) -> io::Result<()> {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(out, "# HELP oprofile_{name} {help}.\n# TYPE oprofile_{name} {kind}")
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
