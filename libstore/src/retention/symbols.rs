//! Removing symbol tables that crowd the samples out.
//!
//! A moment in a large binary brings megabytes of names. Those of the least sampled code go before
//! any history does, and are saved again if it runs again.

use std::fs;

use rustc_hash::FxHashMap;

use crate::dictionary::Dictionary;
use crate::error::Error;
use crate::layout::{disk_usage, entries};
use crate::writer::Writer;

/// Symbols may take this part of a full store.
const MOST_PART: f64 = 0.75;
/// Past that they are cut to this, so that it is not due again at once.
const PART_AFTERWARDS: f64 = 0.7;

impl Writer {
    /// Returns whether it removed any, for `needed` more bytes under `cap`.
    pub(super) fn remove_excess_symbols(&mut self, needed: u64, cap: u64) -> Result<bool, Error> {
        let paths = entries(self.symbols.directory());
        let tables = Vec::from_iter(paths.map(|path| (disk_usage(&path), path)));
        let mut taken = needed + tables.iter().map(|(bytes, _)| bytes).sum::<u64>();
        if taken as f64 <= MOST_PART * cap as f64 {
            return Ok(false);
        }
        let (samples, mut by_worth) = (self.samples_by_key()?, Vec::new());
        for (bytes, path) in tables {
            let key = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if !self.fresh_symbols.contains(&key) {
                let worth = samples.get(&key).copied().unwrap_or(0.0) / bytes.max(1) as f64;
                by_worth.push((worth, bytes, path));
            }
        }
        by_worth.sort_by(|(a, ..), (b, ..)| a.total_cmp(b));

        let removed_before = self.removals.symbol_tables;
        for (_, bytes, path) in by_worth {
            if taken as f64 > PART_AFTERWARDS * cap as f64 && fs::remove_file(&path).is_ok() {
                taken -= bytes;
                self.file_bytes = self.file_bytes.saturating_sub(bytes);
                self.removals.symbol_tables += 1;
            }
        }
        Ok(self.removals.symbol_tables > removed_before)
    }

    fn samples_by_key(&self) -> Result<FxHashMap<String, f64>, Error> {
        let mut by_id = FxHashMap::<u32, f64>::default();
        for epoch in &self.epochs.list {
            for total in epoch.totals(&self.catalog)?.unwrap_or_default() {
                *by_id.entry(total.image.0).or_default() += total.count as f64;
            }
        }
        let images = Dictionary::load(&self.catalog, self.epochs.oldest_id())?.images;
        let with_key = |(id, samples)| Some((images.get(&id)?.key.to_string(), samples));
        Ok(by_id.into_iter().filter_map(with_key).collect())
    }
}
