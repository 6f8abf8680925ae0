//! The code that has no rules so far.

use std::ops::Range;

use goblin::elf::section_header::SHT_NOBITS;

use crate::elf::Elf;

/// A smaller gap is the padding between two functions, unless a symbol says otherwise.
pub(super) const SMALLEST_GAP: u64 = 16;

/// Link-time ranges, which ascend and do not overlap.
pub(in crate::unwind) struct Gaps(pub(super) Vec<Range<u64>>);

impl Gaps {
    pub(in crate::unwind) fn of_all_code(elf: &Elf) -> Self {
        let range = |start: u64, size| start..start.saturating_add(size);
        let sections =
            elf.sections.iter().filter(|it| it.is_executable() && it.sh_type != SHT_NOBITS);
        let mut code = Vec::from_iter(sections.map(|it| range(it.sh_addr, it.sh_size)));
        if elf.sections.is_empty() {
            let segments = elf.loaded().filter(|segment| segment.is_executable());
            code.extend(segments.map(|segment| range(segment.p_vaddr, segment.p_filesz)));
        }
        code.sort_unstable_by_key(|range| range.start);
        code.dedup_by(|later, earlier| later.start < earlier.end);
        Self(code)
    }

    /// Whether all of `addresses` is without rules.
    pub(in crate::unwind) fn holds(&self, addresses: &Range<u64>) -> bool {
        let gap = self.0.get(self.0.partition_point(|gap| gap.end <= addresses.start));
        gap.is_some_and(|gap| gap.start <= addresses.start && addresses.end <= gap.end)
    }

    /// In a large file, the small gaps are too many to look into.
    pub(in crate::unwind) fn forget_padding(&mut self) {
        const MOST_SMALL_GAPS: usize = 1024;
        if self.0.len() > MOST_SMALL_GAPS {
            self.0.retain(|gap| gap.end - gap.start >= SMALLEST_GAP);
        }
    }

    pub(in crate::unwind) fn fill(&mut self, covered: impl IntoIterator<Item = Range<u64>>) {
        let mut covered = Vec::from_iter(covered);
        covered.sort_unstable_by_key(|range| range.start);
        let (mut covered, mut covered_to) = (covered.into_iter().peekable(), 0);
        for gap in std::mem::take(&mut self.0) {
            let mut start = gap.start.max(covered_to);
            while let Some(range) = covered.next_if(|range| range.start < gap.end) {
                self.0.extend((start < range.start).then_some(start..range.start));
                covered_to = covered_to.max(range.end);
                start = start.max(covered_to);
            }
            self.0.extend((start < gap.end).then_some(start..gap.end));
        }
    }
}
