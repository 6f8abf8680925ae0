//! Which table a CPU takes, from `events/cpus.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::cpuid::Cpuid;
use crate::table::{Tables, embedded_toml};

pub(crate) const FALLBACK: &str = "i386/arch_perfmon";
pub(crate) const ARM: &str = "arm/armv8-pmuv3";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuType {
    #[serde(rename = "type")]
    pub(crate) directory: String,
    pub(crate) name: String,
    vendor: Option<String>,
    family: Option<u32>,
    models: Option<Vec<[u32; 2]>>,
}

#[derive(Deserialize)]
struct File {
    cpu: Vec<CpuType>,
}

static FILE: LazyLock<File> = LazyLock::new(|| embedded_toml("cpus.toml"));

pub(crate) fn all() -> &'static [CpuType] {
    &FILE.cpu
}

/// The display name of a CPU type; its directory where it has none.
pub(crate) fn name_of(directory: &str) -> &str {
    all().iter().find(|cpu| cpu.directory == directory).map_or(directory, |cpu| &cpu.name)
}

/// The type of an x86 CPU, unless it has no PMU that we can describe.
pub(crate) fn detect(cpuid: &Cpuid, tables: &Tables) -> Option<&'static CpuType> {
    if !cpuid.is_amd() && cpuid.perfmon().is_none() {
        return None;
    }
    let (vendor, (family, model, _)) = (cpuid.vendor(), cpuid.signature());
    let has_model = |ranges: &Vec<[u32; 2]>| ranges.iter().any(|[a, b]| (a..=b).contains(&&model));
    let own = all().iter().find(|cpu| {
        cpu.vendor.as_ref() == Some(&vendor)
            && cpu.family.is_none_or(|wanted| wanted == family)
            && cpu.models.as_ref().is_none_or(has_model)
            && tables.has(&cpu.directory)
    });
    own.or_else(|| all().iter().find(|cpu| cpu.directory == FALLBACK && !cpuid.is_amd()))
}
