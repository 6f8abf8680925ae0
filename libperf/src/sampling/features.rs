//! What this kernel can do beyond Linux 5.4, found by trying.

use perf_event::events::Software;
use perf_event::{Builder, ReadFormat, SampleFlag};

use super::build_id_leak::build_ids_stay_private;

/// On any one inherited event, these keep all of a task's counters from being swapped.
pub(super) const KEEP_OWN_COUNTERS: SampleFlag = SampleFlag::READ.union(SampleFlag::TID);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Features {
    /// Mappings carry their file's build ID, at no cost to other profilers.
    pub(super) build_ids: bool,
    /// Samples carry their cgroup.
    pub(super) cgroups: bool,
    /// A counter can be asked how many records it lost.
    pub(super) lost_counts: bool,
    /// A task can be made to keep its own counters. Otherwise the kernel swaps those of related
    /// tasks to save a switch, and a child that ends takes its parent's unfinished period along.
    pub(super) own_counters: bool,
}

/// `OPROFILE_OLD_KERNEL` turns all newer features off, so that the fallbacks can be tested anywhere.
pub(super) fn pretends_old_kernel() -> bool {
    std::env::var_os("OPROFILE_OLD_KERNEL").is_some()
}

impl Features {
    pub(super) fn probe() -> Self {
        let accepts = |feature: fn(&mut Builder<'_>)| {
            let mut builder = Builder::new(Software::DUMMY);
            feature(&mut builder);
            !pretends_old_kernel() && builder.build().is_ok()
        };
        Self {
            build_ids: accepts(|builder| _ = builder.mmap2(true).build_id(true))
                && build_ids_stay_private(),
            cgroups: accepts(|builder| _ = builder.cgroup(true).sample(SampleFlag::CGROUP)),
            lost_counts: accepts(|builder| _ = builder.read_format(ReadFormat::LOST)),
            own_counters: accepts(|builder| _ = builder.inherit(true).sample(KEEP_OWN_COUNTERS)),
        }
    }
}
