//! Native events, which libpfm4 encodes.

use super::{Answer, Event, Source, kernel};
use crate::events::Events;
use crate::fault::Fault;
use crate::resolved::{CACHE, Encoding, HARDWARE, RAW, SOFTWARE};

/// An event as libpfm4 encodes it.
#[derive(Clone, Debug, Default)]
pub struct Native {
    /// Its type and configs.
    pub encoding: Encoding,
    /// What it counts.
    pub description: String,
    /// Whether its modifiers count kernel mode.
    pub kernel: bool,
    /// Whether its modifiers count user mode.
    pub user: bool,
}

/// A library of native events. Loading one takes unsafe code, which has no place in this crate.
pub trait NativeEncoder: Send + Sync {
    /// Whether the library is installed.
    fn is_installed(&self) -> bool;

    /// `None` for an unknown event; the library's complaint for a known one with wrong modifiers.
    fn encode(&self, name: &str) -> Option<Result<Native, String>>;
}

impl Events {
    pub(super) fn native_event(&self, name: &str) -> Answer {
        // libpfm4's `perf` PMU would read a raw code too, and lose its name.
        if self.raw_event(name).is_some() {
            return None;
        }
        let answer = self.native.as_ref()?.encode(name)?;
        let native = answer.map_err(|cause| Fault::Malformed(format!("libpfm4 says: {cause}")));
        Some(native.and_then(|native| self.placed(name, native)))
    }

    /// Finds the PMU that the library's type number stands for.
    fn placed(&self, name: &str, native: Native) -> Result<Event, Fault> {
        let Native { encoding, description, kernel, user } = native;
        let on = |pmu: &str, cpus| vec![Encoding { pmu: pmu.into(), cpus, ..encoding.clone() }];
        let mut event = match encoding.pmu_type {
            SOFTWARE => kernel::software(name, &description, encoding.config),
            HARDWARE | CACHE => {
                self.generic(name, &description, encoding.pmu_type, encoding.config)?
            }
            number => {
                if number == RAW {
                    self.require_cores()?;
                }
                let core = self.cores.iter().find(|core| core.pmu_type == number);
                let core =
                    core.or(self.cores.first().filter(|_| number == RAW && self.cores.len() == 1));
                let pmu = self.pmus.iter().find(|pmu| pmu.pmu_type == number);
                let package_cpus = pmu.and_then(|pmu| pmu.package_cpus());
                let encodings = match (core, pmu) {
                    (Some(core), _) => on(&core.pmu, core.cpus.clone()),
                    (None, Some(pmu)) => on(&pmu.name, package_cpus.clone()),
                    (None, None) => {
                        let cause = "libpfm4 does not say which PMU of this machine it belongs to";
                        return Err(Fault::Malformed(cause.into()));
                    }
                };
                let event = Event::new(name, &description, Source::Libpfm, encodings);
                self.on_general_counters(Event { per_package: package_cpus.is_some(), ..event })
            }
        };
        (event.source, event.kernel, event.user) = (Source::Libpfm, kernel, user);
        Ok(event)
    }

    pub(super) fn native_hint(&self) -> Option<&'static str> {
        match &self.native {
            Some(native) if !native.is_installed() => {
                Some(" (for PAPI's native names, install libpfm4: `apt install libpfm4`)")
            }
            _ if self.cores.is_empty() => {
                Some(" (there is no PMU here, so there are no native events)")
            }
            _ => None,
        }
    }
}
