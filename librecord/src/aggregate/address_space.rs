//! Which code lies at each address of a process.

use std::iter::successors;
use std::ops::Range;

use libperf::sampling::Address;

use super::region_tree::{Region, RegionTree};

/// Four times what the kernel lets a process have by default. Unmapping is not reported, so stale
/// regions can pile up; at this many, all are dropped and the live ones are found again in `/proc`.
const MOST_REGIONS: usize = 1 << 18;

/// Regions that do not overlap. A clone shares them until either side changes.
#[derive(Clone, Debug)]
pub(super) struct AddressSpace<Code> {
    regions: RegionTree<Code>,
    count: usize,
}

impl<Code> Default for AddressSpace<Code> {
    fn default() -> Self {
        Self { regions: RegionTree::default(), count: 0 }
    }
}

impl<Code: Clone> AddressSpace<Code> {
    #[inline]
    pub(super) fn find(&self, address: Address) -> Option<&Region<Code>> {
        self.regions.first_ending_after(address).filter(|region| region.range.start <= address)
    }

    /// Places `new` over whatever was there.
    pub(super) fn map(&mut self, new: Region<Code>) {
        if new.range.is_empty() {
            return;
        }
        if self.count >= MOST_REGIONS {
            *self = Self::default();
        }
        let covered = Vec::from_iter(self.overlapping(&new.range).cloned());
        covered.iter().for_each(|old| self.unmap(old.range.start));
        let before = covered.first().and_then(|old| old.part(old.range.start..new.range.start));
        let after = covered.last().and_then(|old| old.part(new.range.end..old.range.end));
        for region in [before, Some(new), after].into_iter().flatten() {
            self.regions.insert(region);
            self.count += 1;
        }
    }

    /// Places `new` only where nothing is, for knowledge that may be older than what is there.
    pub(super) fn fill(&mut self, new: &Region<Code>) {
        let (mut holes, mut start) = (Vec::new(), new.range.start);
        for old in self.overlapping(&new.range) {
            holes.extend(new.part(start..old.range.start));
            start = old.range.end;
        }
        holes.extend(new.part(start..new.range.end));
        holes.into_iter().for_each(|hole| self.map(hole));
    }

    /// Gives each region the code that `replacement` has for its own, if any.
    pub(super) fn replace_code(&mut self, mut replacement: impl FnMut(&Code) -> Option<Code>) {
        self.regions.replace_code(&mut replacement);
    }

    /// Removes the region that holds `address`.
    pub(super) fn unmap(&mut self, address: Address) {
        if self.find(address).is_some() {
            self.regions.remove_first_ending_after(address);
            self.count -= 1;
        }
    }

    pub(super) fn regions(&self) -> impl Iterator<Item = &Region<Code>> {
        self.regions.iter()
    }

    pub(super) fn overlaps(&self, range: &Range<Address>) -> bool {
        self.overlapping(range).next().is_some()
    }

    fn overlapping(&self, range: &Range<Address>) -> impl Iterator<Item = &Region<Code>> {
        let next = |region: &&Region<Code>| self.regions.first_ending_after(region.range.end);
        successors(self.regions.first_ending_after(range.start), next)
            .take_while(|region| region.range.start < range.end)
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

    #[test]
    fn so_does_a_space_of_thousands_of_regions_while_they_come_and_go() {
        const SIZE: usize = 20_000;
        let (mut random, mut space) = (fastrand::Rng::with_seed(1), AddressSpace::default());
        let (mut model, mut forks) = (vec![None; SIZE], Vec::new());
        for code in 0..20_000 {
            let length = if code % 5000 == 4999 { SIZE / 2 } else { random.usize(1..4) };
            let start = random.usize(..SIZE - length);
            let range = Address(start as u64)..Address((start + length) as u64);
            space.map(Region { range, offset: 0, code });
            model[start..start + length].fill(Some(code));
            if code % 2500 == 2499 {
                forks.push((space.clone(), model.clone()));
            }
        }
        space.replace_code(|code| Some(code + 1));
        forks.push((space, model.iter().map(|code| code.map(|code| code + 1)).collect()));
        for (space, model) in forks {
            let found = (0..SIZE as u64).map(|at| space.find(Address(at)).map(|it| it.code));
            assert!(found.eq(model));
            assert!(space.count > 1100 && space.regions().count() == space.count);
            assert!(space.regions().is_sorted_by_key(|region| region.range.start));
        }
    }
}
