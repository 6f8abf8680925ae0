//! Applying the flags that change settings, and checking what comes of it.

use std::env;
use std::io::Write;
use std::path::{self, Path, PathBuf};

use libcontrol::settings::{Config, Settings, SettingsFile};
use libop::{Events, ResolvedEvent, split_specs};

use super::Error;
use super::args::Changes;
use crate::event_check;

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self { setup: self.setup, ..Self::default() }
    }

    /// Changes `config`. Its events are not checked yet.
    pub(super) fn apply(
        &self,
        config: &mut Config,
        machine: &Events,
        messages: &mut dyn Write,
    ) -> Result<(), Error> {
        let Config { settings, extras, .. } = config;
        extras.command_lines = self.command_lines.unwrap_or(extras.command_lines);
        extras.runtimes = self.runtimes.or(extras.runtimes);
        extras.waits = self.waits.unwrap_or(extras.waits);
        extras.cpu_budget = self.cpu_budget.unwrap_or(extras.cpu_budget);
        settings.separate = self.separate.unwrap_or(settings.separate);
        settings.callgraph = self.callgraph.unwrap_or(settings.callgraph);
        settings.unwind = self.unwind.unwrap_or(settings.unwind);
        settings.stack_size = self.stack_size.unwrap_or(settings.stack_size);
        settings.max_age = self.max_age.unwrap_or(settings.max_age);
        settings.max_size = self.max_size.unwrap_or(settings.max_size);
        settings.cpu_buffer_size = self.cpu_buffer_size.unwrap_or(settings.cpu_buffer_size);
        settings.kernel_range = self.kernel_range.clone().or(settings.kernel_range.take());
        if let Some(path) = &self.vmlinux {
            settings.vmlinux = Some(kernel_file(path)?);
        } else if self.no_vmlinux {
            settings.vmlinux = Some("none".into());
        }
        if let Some(list) = &self.image {
            // Absolute paths need no working directory, which may have been removed.
            settings.set_image_filter(list, &env::current_dir().unwrap_or_else(|_| "/".into()));
        }
        if let Some(path) = &self.event_file {
            settings.events = event_check::read_event_file(
                path,
                machine,
                settings.callgraph.get() > 0,
                messages,
            )?;
        } else if !self.event.is_empty() {
            settings.events = self.event.iter().flat_map(|list| split_specs(list)).collect();
            if settings.events.is_empty() {
                return Err(Error::Usage(
                    "--event needs an event, such as CPU_CLOCK:1000000; `ophelp` lists them",
                ));
            }
        }
        self.note_obsolete(messages)
    }

    /// The events of `settings`, if this machine can sample them. Those given as flags must fit
    /// its counters together, and are spelt out in `settings`.
    pub(super) fn check_events(
        &self,
        settings: &mut Settings,
        machine: &Events,
        file: &SettingsFile,
    ) -> Result<Vec<ResolvedEvent>, Error> {
        let events = match self.event.is_empty() {
            false => machine.resolve(&settings.events, settings.callgraph.get() > 0)?,
            true if self.callgraph.is_some() => settings.resolve(machine)?,
            true => settings.resolve(machine).map_err(|faults| file.blame("events", faults))?,
        };
        if !self.event.is_empty() || self.event_file.is_some() {
            events.iter().try_for_each(libperf::probe)?;
            settings.events = events.iter().map(|event| event.spec.clone()).collect();
        }
        Ok(events)
    }

    fn note_obsolete(&self, messages: &mut dyn Write) -> Result<(), Error> {
        let flags = [
            ("--buffer-size", self.buffer_size.is_some()),
            ("--buffer-watershed", self.buffer_watershed.is_some()),
            ("--xen", self.xen.is_some()),
            ("--active-domains", self.active_domains.is_some()),
            ("--s390hwsampbufsize", self.s390hwsampbufsize.is_some()),
        ];
        for (flag, _) in flags.into_iter().filter(|(_, is_given)| *is_given) {
            writeln!(messages, "note: {flag} was for the old driver, and has no effect")?;
        }
        Ok(())
    }
}

/// The absolute path of a kernel's file, which must exist; or `none`.
pub(crate) fn kernel_file(path: &Path) -> Result<PathBuf, libop::InputError> {
    if Settings::is_no_vmlinux(path) {
        return Ok(path.into());
    }
    let found = path::absolute(path).ok().filter(|path| path.is_file());
    found.ok_or_else(|| {
        libop::InputError::invalid(path, "--vmlinux names no file; leave it out to use kallsyms")
    })
}
