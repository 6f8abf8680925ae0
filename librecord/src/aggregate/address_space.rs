//! Which code lies at each address of a process.

use std::ops::Range;
use std::sync::Arc;

use libperf::sampling::Address;

/// More than the kernel lets a process have at once. Unmapping is not reported, so stale regions
/// can pile up; at this many, all are dropped and the live ones are found again in `/proc`.
const MOST_REGIONS: usize = 65_536;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Region<Code> {
    pub(super) range: Range<Address>,
    /// The offset in `code` of the range's first byte.
    pub(super) offset: u64,
    pub(super) code: Code,
}

impl<Code: Clone> Region<Code> {
    pub(super) fn offset_of(&self, address: Address) -> u64 {
        self.offset.wrapping_add(address.0 - self.range.start.0)
    }

    fn part(&self, range: Range<Address>) -> Option<Self> {
        (!range.is_empty()).then(|| Self {
            offset: self.offset_of(range.start),
            range,
            code: self.code.clone(),
        })
    }
}

/// Sorted regions that do not overlap. A clone shares them until either side changes.
#[derive(Clone, Debug)]
pub(super) struct AddressSpace<Code>(Arc<Vec<Region<Code>>>);

impl<Code> Default for AddressSpace<Code> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Code: Clone> AddressSpace<Code> {
    #[inline]
    pub(super) fn find(&self, address: Address) -> Option<&Region<Code>> {
        let is_below = |region: &Region<Code>| region.range.end <= address;
        // Counting loads all regions at once, where a search would wait for each in turn.
        let below = match self.0.len() {
            ..=32 => self.0.iter().filter(|region| is_below(region)).count(),
            _ => self.0.partition_point(is_below),
        };
        let region = self.0.get(below)?;
        (region.range.start <= address).then_some(region)
    }

    /// Places `new` over whatever was there.
    pub(super) fn map(&mut self, new: Region<Code>) {
        if new.range.is_empty() {
            return;
        }
        if self.0.len() >= MOST_REGIONS {
            *self = Self::default();
        }
        let covered = self.overlapping(&new.range);
        let old = &self.0[covered.clone()];
        let before = old.first().and_then(|old| old.part(old.range.start..new.range.start));
        let after = old.last().and_then(|old| old.part(new.range.end..old.range.end));
        Arc::make_mut(&mut self.0)
            .splice(covered, [before, Some(new), after].into_iter().flatten());
    }

    /// Places `new` only where nothing is, for knowledge that may be older than what is there.
    pub(super) fn fill(&mut self, new: &Region<Code>) {
        let (mut holes, mut start) = (Vec::new(), new.range.start);
        for old in &self.0[self.overlapping(&new.range)] {
            holes.extend(new.part(start..old.range.start));
            start = old.range.end;
        }
        holes.extend(new.part(start..new.range.end));
        holes.into_iter().for_each(|hole| self.map(hole));
    }

    /// Gives each region the code that `replacement` has for its own, if any.
    pub(super) fn replace_code(&mut self, mut replacement: impl FnMut(&Code) -> Option<Code>) {
        for index in 0..self.0.len() {
            if let Some(code) = replacement(&self.0[index].code) {
                Arc::make_mut(&mut self.0)[index].code = code;
            }
        }
    }

    /// Removes the region that holds `address`.
    pub(super) fn unmap(&mut self, address: Address) {
        let found = self.overlapping(&(address..Address(address.0.saturating_add(1))));
        Arc::make_mut(&mut self.0).drain(found);
    }

    pub(super) fn regions(&self) -> &[Region<Code>] {
        &self.0
    }

    pub(super) fn overlaps(&self, range: &Range<Address>) -> bool {
        !self.overlapping(range).is_empty()
    }

    fn overlapping(&self, range: &Range<Address>) -> Range<usize> {
        let first = self.0.partition_point(|region| region.range.end <= range.start);
        first..self.0.partition_point(|region| region.range.start < range.end).max(first)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SIZE: u64 = 64;

    proptest! {
        #![proptest_config(harness::seeded(1000))]

        #[test]
        fn it_agrees_with_a_table_of_every_address(
            steps in prop::collection::vec((0..SIZE, 0..SIZE, 0..1000u64, any::<bool>()), 0..30),
        ) {
            let mut space = AddressSpace::default();
            let mut model = vec![None; SIZE as usize];
            let mut forks = Vec::new();
            for (code, (start, end, offset, fills)) in steps.into_iter().enumerate() {
                let region = Region { range: Address(start)..Address(end), offset, code };
                if fills { space.fill(&region) } else { space.map(region) }
                for address in start..end {
                    let slot = &mut model[address as usize];
                    *slot = slot.filter(|_| fills).or(Some((code, offset + address - start)));
                }
                forks.push((space.clone(), model.clone()));
            }
            for (space, model) in forks {
                let place = |at| space.find(Address(at)).map(|found| (found.code, found.offset_of(Address(at))));
                prop_assert_eq!((0..SIZE).map(place).collect::<Vec<_>>(), model);
            }
        }
    }
}
