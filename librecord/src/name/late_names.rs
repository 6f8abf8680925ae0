//! Names for samples that were stored before their jitdump described them. CPython and V8 keep
//! their latest records in a buffer, often until they end.
//!
//! Such samples stay in the anonymous image, whose table knows addresses and no times. So a function
//! is put there only if it had its place at every one of those samples that fell in it.
//!
//! Where the dump still had an earlier function at the address, they were stored under that one.
//! They cannot be taken back, so its name is made to say so.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use libimage::{FileOffset, SymbolTable};

use super::jit_frames::{JitLayout, Tenant};
use super::knowledge::{Findings, Knowledge};
use crate::model::Code;

/// Past this many addresses, a process has no late names.
const MOST_ADDRESSES: usize = 8192;
const OVERRUN_SUFFIX: &str = " [or code that replaced it]";

#[derive(Default)]
pub(super) struct LateNames {
    /// The process's own dump.
    pub(super) dump: Option<Arc<Code>>,
    /// The stored addresses that no function had, each from its first sample to its last.
    unplaced: BTreeMap<u64, RangeInclusive<u64>>,
    has_overflowed: bool,
    /// What the table holds.
    named: BTreeMap<Tenant, String>,
    /// The store has lost that table.
    pub(super) is_lost: bool,
}

impl LateNames {
    pub(super) fn note_unplaced(&mut self, address: u64, times: RangeInclusive<u64>) {
        if self.has_overflowed {
            return;
        }
        let known = self.unplaced.entry(address).or_insert(times.clone());
        *known = *known.start().min(times.start())..=*known.end().max(times.end());
        if self.unplaced.len() > MOST_ADDRESSES {
            (self.unplaced, self.has_overflowed) = (BTreeMap::new(), true);
        }
    }

    /// The functions that had all of the unplaced samples at their addresses.
    fn sole_tenants(&self, layout: &mut JitLayout) -> Vec<Tenant> {
        if !layout.is_complete() {
            return Vec::new();
        }
        let mut tenant_throughout = |address, times: &RangeInclusive<u64>| {
            let first = layout.tenant_at(*times.start(), address)?;
            layout.tenant_at(*times.end(), address).filter(|&last| last == first)
        };
        let tenants: BTreeMap<u64, Option<Tenant>> = self
            .unplaced
            .iter()
            .map(|(&address, times)| (address, tenant_throughout(address, times)))
            .collect();
        let mut candidates = Vec::from_iter(tenants.values().flatten().copied());
        candidates.dedup();
        candidates.retain(|&candidate| {
            let addresses = candidate.start..candidate.start.saturating_add(candidate.size);
            tenants.range(addresses).all(|(_, &tenant)| tenant == Some(candidate))
        });
        candidates
    }

    /// Gives the new table, if it has changed. `read_names` gives the dump's latest functions.
    fn update(
        &mut self,
        tenants: Vec<Tenant>,
        read_names: impl FnOnce() -> Option<SymbolTable>,
    ) -> Option<SymbolTable> {
        let has_new = tenants.iter().any(|tenant| !self.named.contains_key(tenant));
        if !has_new && tenants.len() == self.named.len() && !self.is_lost {
            return None;
        }
        let names = has_new.then(read_names).flatten();
        let name_of = |tenant: Tenant| {
            let look_up = || Some(names.as_ref()?.lookup(FileOffset(tenant.offset))?.name.into());
            // An empty name claims nothing, and spares searching again.
            self.named.get(&tenant).cloned().or_else(look_up).unwrap_or_default()
        };
        self.named = tenants.into_iter().map(|tenant| (tenant, name_of(tenant))).collect();
        self.is_lost = false;
        let functions = self.named.iter().map(|(tenant, name)| (tenant.start, tenant.size, name));
        Some(SymbolTable::from_functions(functions))
    }
}

impl Knowledge {
    /// The dump that may yet name stored samples of this code.
    pub(super) fn awaited_dump(&self, code: &Arc<Code>) -> Option<Arc<Code>> {
        self.with(code, |findings| findings.jit.as_ref()?.late.dump.clone())
    }

    /// Marks the functions of `dump` that were given the samples of later code.
    pub(super) async fn mark_overrun(&self, dump: &Arc<Code>) {
        let take = |findings: &mut Findings| Some(findings.jit.as_mut()?.layout.take_overrun());
        let Some(offsets) = self.with(dump, take).filter(|it| !it.is_empty()) else { return };
        let unsaved = self.unsaved_symbols(dump).map(|symbols| symbols.table);
        let (store, key) = (self.saved.clone(), dump.key.clone());
        let rename = move || {
            let mut parts = store.load(&key).ok().flatten().unwrap_or_default();
            parts.extend(unsaved.iter().flat_map(|parts| parts.iter()));
            let names = SymbolTable::decode(parts).ok()?;
            let functions = offsets.into_iter().filter_map(|at| names.lookup(FileOffset(at)));
            let marked = functions
                .filter(|function| !function.name.ends_with(OVERRUN_SUFFIX))
                .map(|it| (it.start.0, it.size, format!("{}{OVERRUN_SUFFIX}", it.name)));
            Some(SymbolTable::from_functions(marked).encode_as_part())
        };
        if let Some(part) = self.workers.run(rename).await.flatten() {
            self.count_symbol_bytes(part.len());
            self.with_jit(dump, |jit| jit.table.add(&part, false));
        }
    }

    /// Brings the late names of `anonymous` code up to date, once its dump has been read.
    pub(super) fn name_late(&self, anonymous: &Arc<Code>) {
        let Some(dump) = self.awaited_dump(anonymous) else { return };
        // A perf map names the same image, and has the last word.
        if self.with_jit(anonymous, |jit| jit.has_map_names()) {
            return;
        }
        let mut late = self.with_jit(anonymous, |jit| std::mem::take(&mut jit.late));
        let table = self.with_jit(&dump, |jit| {
            let tenants = late.sole_tenants(&mut jit.layout);
            let read_names = || SymbolTable::decode(jit.table.unsaved(&dump)?.table.to_vec()).ok();
            late.update(tenants, read_names)
        });
        self.with_jit(anonymous, |jit| jit.late = late);
        if let Some(table) = table {
            self.replace_names(anonymous, &table);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::jit_frames::Placement;
    use super::*;

    /// The starts of the functions that get names. Each has 16 bytes, and comes with its time.
    fn named(functions: &[(u64, u64)], samples: &[(u64, RangeInclusive<u64>)]) -> Vec<u64> {
        let (mut layout, mut late) = (JitLayout::default(), LateNames::default());
        let placement = |&(address, time): &(u64, u64)| Placement::compiled(time, address, 16);
        layout.add(functions.iter().map(placement).collect(), true);
        samples.iter().for_each(|(address, times)| late.note_unplaced(*address, times.clone()));
        late.sole_tenants(&mut layout).iter().map(|tenant| tenant.start).collect()
    }

    #[test]
    fn a_function_is_named_only_if_it_was_there_at_every_sample_in_it() {
        let functions = [(0, 10), (32, 10), (32, 20), (64, 10)];
        assert_eq!(named(&functions, &[(1, 10..=30), (33, 11..=19), (99, 11..=12)]), [0, 32]);
        assert_eq!(named(&functions, &[(1, 11..=12), (2, 9..=9), (65, 11..=11)]), [64]);
        assert_eq!(named(&functions, &[(1, 11..=12), (33, 11..=12), (34, 21..=21)]), [0]);
        assert_eq!(named(&functions, &[(1, 11..=12), (33, 11..=12), (33, 21..=21)]), [0]);
    }

    #[test]
    fn too_many_addresses_leave_none_to_be_judged_by_a_part_of_its_samples() {
        let samples = Vec::from_iter((0..MOST_ADDRESSES as u64 + 2).rev().map(|at| (at, 11..=11)));
        assert_eq!(named(&[(0, 10)], &samples[2..]), [0]);
        assert_eq!(named(&[(0, 10)], &samples), [0; 0]);
    }
}
