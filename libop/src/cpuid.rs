//! CPUID as a value: captured from a CPU or read from a `cpuid -r` dump.

use std::collections::BTreeMap;
use std::path::Path;

use raw_cpuid::{CpuId, CpuIdResult};

use crate::allocate::low_bits;
use crate::input::{InputError, TEXT_LIMIT, content_lines, read_text};
use crate::number::hex;

const EXTENDED: u32 = 0x8000_0000;
const ABSENT: CpuIdResult = CpuIdResult { eax: 0, ebx: 0, ecx: 0, edx: 0 };

/// The CPUID leaves of one logical CPU.
#[derive(Clone, Debug, Default)]
pub struct Cpuid {
    leaves: BTreeMap<(u32, u32), CpuIdResult>,
}

/// What leaf 0xA says of Intel's architectural performance monitoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Perfmon {
    /// The version of the architecture.
    pub version: u32,
    /// General counters per logical CPU.
    pub general_counters: u32,
    /// Fixed-function counters.
    pub fixed_counters: u32,
    /// A bit for each architectural event that the CPU counts.
    pub available: u64,
}

impl Cpuid {
    /// The leaves of the given CPU, or of any when `None` or when this process may not run there.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn capture(cpu: Option<u32>) -> Option<Self> {
        use nix::sched::{CpuSet, sched_setaffinity};

        const LEAVES: [u32; 9] =
            [0, 1, 7, 0xa, 0x1a, 0x23, EXTENDED, EXTENDED + 1, EXTENDED + 0x22];
        let read = || {
            let wanted = LEAVES.map(|leaf| (leaf, 0)).into_iter().chain([(0x23, 1), (0x23, 3)]);
            let leaves = wanted.map(|(leaf, sub)| ((leaf, sub), raw_cpuid::cpuid!(leaf, sub)));
            Self { leaves: leaves.collect() }
        };
        let Some(cpu) = cpu else { return Some(read()) };
        // On a thread of its own, so that the caller's affinity is left alone.
        let pinned = std::thread::Builder::new().spawn(move || {
            let mut only = CpuSet::new();
            only.set(cpu as usize).ok()?;
            sched_setaffinity(nix::unistd::Pid::from_raw(0), &only).ok().map(|()| read())
        });
        pinned.ok().and_then(|thread| thread.join().ok().flatten()).or_else(|| Some(read()))
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) fn capture(_cpu: Option<u32>) -> Option<Self> {
        None
    }

    /// Reads the output of `cpuid -r`: a value for each CPU in it, and at least one.
    pub fn read_dump(path: &Path) -> Result<Vec<Self>, InputError> {
        let mut cpus = Vec::new();
        let mut current = Self::default();
        for (number, line) in content_lines(&read_text(path, TEXT_LIMIT)?) {
            if line.starts_with("CPU") {
                cpus.push(std::mem::take(&mut current));
                continue;
            }
            let (key, registers) = parse_leaf(line).ok_or_else(|| {
                InputError::syntax(path, number, "this is not a line that `cpuid -r` prints")
            })?;
            current.leaves.insert(key, registers);
        }
        cpus.push(current);
        cpus.retain(|cpu| !cpu.leaves.is_empty());
        let complete = |cpu: &Self| [(0, 0), (1, 0)].iter().all(|key| cpu.leaves.contains_key(key));
        if cpus.is_empty() || !cpus.iter().all(complete) {
            return Err(InputError::invalid(path, "leaf 0 or 1 is missing; use `cpuid -r -1`"));
        }
        Ok(cpus)
    }

    /// Zero above the highest leaf, where real CPUs answer with another leaf's contents.
    fn leaf(&self, leaf: u32, subleaf: u32) -> CpuIdResult {
        let highest = self.leaves.get(&(leaf & EXTENDED, 0)).map_or(0, |first| first.eax);
        self.leaves.get(&(leaf, subleaf)).copied().filter(|_| leaf <= highest).unwrap_or(ABSENT)
    }

    fn decoder(&self) -> CpuId<impl raw_cpuid::CpuIdReader + '_> {
        CpuId::with_cpuid_reader(|leaf, subleaf| self.leaf(leaf, subleaf))
    }

    /// The vendor string, such as `GenuineIntel`.
    pub fn vendor(&self) -> String {
        // Not the crate's decoding, which assumes that the registers hold UTF-8.
        let first = self.leaf(0, 0);
        let bytes = [first.ebx, first.edx, first.ecx].map(u32::to_le_bytes).concat();
        String::from_utf8_lossy(&bytes).replace(|c: char| !c.is_ascii_alphanumeric(), "")
    }

    /// The family, model and stepping.
    pub fn signature(&self) -> (u32, u32, u32) {
        self.decoder().get_feature_info().map_or((0, 0, 0), |info| {
            let base = u32::from(info.base_family_id());
            let extension = if base == 0xf { info.extended_family_id() } else { 0 };
            let high = if base >= 6 { info.extended_model_id() } else { 0 };
            let model = high << 4 | info.base_model_id();
            (base + u32::from(extension), model.into(), info.stepping_id().into())
        })
    }

    /// Leaf 0xA, if it is usable.
    pub fn perfmon(&self) -> Option<Perfmon> {
        let leaf = self.leaf(0xa, 0);
        let [version, general_counters, _width, length] = leaf.eax.to_le_bytes().map(u32::from);
        let mut available = u64::from(!leaf.ebx) & low_bits(length);
        // Erratum AAJ79: early Nehalems offer reference cycles, and count them wrongly.
        if self.vendor() == "GenuineIntel" && matches!(self.signature(), (6, 26, ..=4)) {
            available &= !(1 << 2);
        }
        // On a hybrid CPU leaf 0xA holds what all cores share, and 0x23 what this one has.
        if let Some(events) = self.extended_perfmon(3) {
            available = events.eax.into();
        }
        let fixed_counters = if version > 1 { leaf.edx & 0x1f } else { 0 };
        (version > 0 && general_counters > 0).then_some(Perfmon {
            version,
            general_counters,
            fixed_counters,
            available,
        })
    }

    fn extended_perfmon(&self, subleaf: u32) -> Option<CpuIdResult> {
        let valid = self.leaf(0x23, 0).eax >> subleaf & 1 == 1;
        Some(self.leaf(0x23, subleaf)).filter(|leaf| valid && leaf.eax != 0)
    }

    pub(crate) fn is_amd(&self) -> bool {
        matches!(self.vendor().as_str(), "AuthenticAMD" | "HygonGenuine")
    }

    /// A bit for each general counter.
    pub(crate) fn counters(&self) -> u64 {
        if self.is_amd() {
            let perfmon_v2 = self.leaf(EXTENDED + 0x22, 0);
            let core_extension = self.leaf(EXTENDED + 1, 0).ecx >> 23 & 1 == 1;
            return low_bits(match perfmon_v2.ebx & 0xf {
                count @ 1.. if perfmon_v2.eax & 1 == 1 => count,
                _ if core_extension => 6,
                _ => 4,
            });
        }
        match self.extended_perfmon(1) {
            Some(leaf) => leaf.eax.into(),
            None => low_bits(self.perfmon().map_or(0, |perfmon| perfmon.general_counters)),
        }
    }

    /// Whether Linux gives each core type a PMU. Lakefield is hybrid, and has one for both.
    pub(crate) fn is_hybrid(&self) -> bool {
        self.leaf(7, 0).edx >> 15 & 1 == 1 && self.signature().1 != 0x8a
    }

    /// Whether leaf 0x1A calls this an efficiency core.
    pub(crate) fn is_atom(&self) -> bool {
        self.leaf(0x1a, 0).eax >> 24 == 0x20
    }

    /// What is known of the other core type of a hybrid CPU.
    pub(crate) fn shared_leaves(&self) -> Self {
        let mut shared = self.clone();
        shared.leaves.retain(|(leaf, _), _| !matches!(leaf, 0x1a | 0x23));
        shared
    }
}

fn parse_leaf(line: &str) -> Option<((u32, u32), CpuIdResult)> {
    let mut words = line.split_whitespace();
    let mut next = |prefix: &str| {
        u32::try_from(hex(words.next()?.strip_prefix(prefix)?.trim_end_matches(':'))?).ok()
    };
    let key = (next("")?, next("")?);
    let [eax, ebx, ecx, edx] = ["eax=", "ebx=", "ecx=", "edx="].map(next);
    Some((key, CpuIdResult { eax: eax?, ebx: ebx?, ecx: ecx?, edx: edx? }))
}
