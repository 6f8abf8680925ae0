//! Telling whether the JVM may have freed a class between two moments.
//!
//! Only a collection of the whole heap unloads classes, and from JDK 20 only such a one frees
//! compiled code. An *epoch* is a time in which the counters of those stand still.

use super::tables::Tables;
use crate::memory::Fields;
use crate::{Process, Refusal};

const UNLOADED_CLASSES: &[u8] = b"java.cls.unloadedClasses";
/// Full collections, and the pauses of concurrent ones. Collector 0 is the young generation's.
const COLLECTIONS: [&[u8]; 2] =
    [b"sun.gc.collector.1.invocations", b"sun.gc.collector.2.invocations"];

/// The addresses of the counters. The low halves of the wide ones are enough.
pub(super) struct Counters(Vec<u64>);

impl Counters {
    pub(super) fn find(process: &dyn Process, tables: &Tables) -> Result<Self, Refusal> {
        if let Some(counters) = Self::in_performance_data(process, tables)? {
            return Ok(counters);
        }
        // Under -XX:-UsePerfData, every collection has to count.
        let heap = process.u64(tables.variable("Universe::_collectedHeap")?, 0)?;
        Ok(Self(vec![heap.wrapping_add(tables.offset("CollectedHeap::_total_collections")?)]))
    }

    fn in_performance_data(
        process: &dyn Process,
        tables: &Tables,
    ) -> Result<Option<Self>, Refusal> {
        let start = process.u64(tables.variable("PerfMemory::_start")?, 0)?;
        let top = process.u64(tables.variable("PerfMemory::_top")?, 0)?;
        if start == 0 {
            return Ok(None);
        }
        let data = process.bytes(start, top.wrapping_sub(start))?;
        let field = |base: u64, name| Fields(&data).u32(base + tables.offset(name)?).map(u64::from);
        let (mut counters, mut counts_classes) = (Vec::new(), false);
        let mut entry = field(0, "PerfDataPrologue::entry_offset")?;
        // The last may be half made.
        while let Ok(length @ 1..) = field(entry, "PerfDataEntry::entry_length") {
            let name_at = entry + field(entry, "PerfDataEntry::name_offset")?;
            let name = data.get(name_at as usize..).unwrap_or_default();
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            if name == UNLOADED_CLASSES || COLLECTIONS.contains(&name) {
                counts_classes |= name == UNLOADED_CLASSES;
                counters
                    .push(start.wrapping_add(entry + field(entry, "PerfDataEntry::data_offset")?));
            }
            entry += length;
        }
        Ok(counts_classes.then_some(Self(counters)))
    }

    fn sum(&self, process: &dyn Process) -> Result<u64, Refusal> {
        self.0.iter().map(|&address| process.u32(address, 0).map(u64::from)).sum()
    }
}

/// One reading of a batch of samples.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Moment {
    /// How many came before it.
    pub(super) reading: u64,
    /// The number of the epoch that it began in.
    pub(super) epoch: u64,
}

/// The first begins with the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epoch {
    /// What the counters add up to.
    pub(super) number: u64,
    /// When that was first seen.
    pub(super) since: u64,
}

impl Epoch {
    pub(super) fn update(
        &mut self,
        process: &dyn Process,
        counters: &Counters,
    ) -> Result<Self, Refusal> {
        let number = counters.sum(process)?;
        if number != self.number {
            *self = Self { number, since: process.now() };
        }
        Ok(*self)
    }
}
