//! gprof's `gmon.out`, version 1 and little-endian: a histogram of samples, and arcs.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{ImageId, Profile};
use crate::view::TableRow;

const HISTOGRAM_TAG: u8 = 0;
const ARC_TAG: u8 = 1;
/// gprof's finest.
const BIN_BYTES: u64 = 2;
/// Far-apart code gets separate records, so that the file does not spell out the space between.
const BINS_PER_RECORD: u64 = 1 << 21;
const MAX_FULL_BINS: u64 = 4096;

/// The file for the `rows` of one `image`, whose addresses are `pointer_size` bytes long. `None`
/// if a count is too large for the format.
pub(super) fn encode(
    profile: &Profile,
    image: ImageId,
    rows: &[TableRow],
    pointer_size: usize,
) -> Option<Vec<u8>> {
    let address = |address: u64| address.to_le_bytes().into_iter().take(pointer_size);
    let mut bytes = [b"gmon", &1u32.to_le_bytes()[..], &[0; 12]].concat();
    let bins = Vec::from_iter(bins(rows));
    for record in bins.chunk_by(|a, b| a.0 / BINS_PER_RECORD == b.0 / BINS_PER_RECORD) {
        let (first, end) = (record[0].0, record[record.len() - 1].0 + 1);
        // A bin holds 16 bits, and gprof sums records of one range.
        let layers = record.iter().map(|&(_, count)| count.div_ceil(u16::MAX.into())).max()?;
        for layer in 0..Some(layers).filter(|&layers| layers <= MAX_FULL_BINS)? {
            bytes.push(HISTOGRAM_TAG);
            bytes.extend(address(first * BIN_BYTES).chain(address(end.saturating_mul(BIN_BYTES))));
            bytes.extend([(end - first) as u32, 1].into_iter().flat_map(u32::to_le_bytes));
            bytes.extend(b"samples\0\0\0\0\0\0\0\0S");
            let mut counts = vec![0; (end - first) as usize];
            for &(bin, count) in record {
                let rest = count.saturating_sub(layer * u64::from(u16::MAX));
                counts[(bin - first) as usize] = u16::try_from(rest).unwrap_or(u16::MAX);
            }
            bytes.extend(counts.into_iter().flat_map(u16::to_le_bytes));
        }
    }
    for ((site, target), count) in arcs(profile, image) {
        bytes.push(ARC_TAG);
        bytes.extend(
            address(site).chain(address(target)).chain(u32::try_from(count).ok()?.to_le_bytes()),
        );
    }
    Some(bytes)
}

fn bins(rows: &[TableRow]) -> BTreeMap<u64, u64> {
    let mut bins: BTreeMap<u64, u64> = BTreeMap::new();
    for row in rows {
        // gprof gives a bin that two functions share to the second.
        let size = row.function.map(|function| function.size).filter(|&size| size >= BIN_BYTES);
        let last = size.map_or(u64::MAX, |size| row.address().saturating_add(size) / BIN_BYTES - 1);
        for part in &row.parts {
            let count = bins.entry((part.address() / BIN_BYTES).min(last)).or_default();
            *count =
                part.weights.iter().fold(*count, |sum, weight| sum.saturating_add(weight.scaled));
        }
    }
    bins
}

/// The samples whose stack holds each pair of call site and called function.
fn arcs(profile: &Profile, image: ImageId) -> BTreeMap<(u64, u64), u64> {
    let mut arcs: BTreeMap<(u64, u64), u64> = BTreeMap::new();
    for (sample, weight) in profile.samples.iter() {
        let stack: Vec<_> =
            profile.stack(&sample).map(|at| (&profile[at], profile.function_at(at))).collect();
        let named = stack.windows(2).filter(|pair| {
            pair.iter().all(|(_, function)| function.image == image && function.symbol.is_some())
        });
        for pair in
            BTreeSet::from_iter(named.map(|pair| (pair[1].0.address.0, pair[0].1.address.0)))
        {
            let count = arcs.entry(pair).or_default();
            *count = count.saturating_add(weight.scaled);
        }
    }
    arcs.retain(|_, count| *count > 0);
    arcs
}
