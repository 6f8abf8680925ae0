//! Libraries that are mapped straight from an archive. Each is an image of its own.

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

use libimage::{UnwindTable, zip};
use libstore::{DetailedSlice, ImageId};
use rustc_hash::FxHashMap;

use super::knowledge::Knowledge;
use crate::model::{Code, Origin};

/// Of a mapping that reaches into more members, the further ones stay unnamed.
const MOST_PER_MAPPING: usize = 32;

/// The offset in `member` of this one in its archive.
fn offset_in(member: &Code, offset: u64) -> Option<u64> {
    let Origin::Member { range, .. } = &member.origin else { return None };
    range.contains(&offset).then(|| offset - range.start)
}

impl Knowledge {
    fn members(&self, mapping: &Arc<Code>) -> Vec<Arc<Code>> {
        self.with(mapping, |findings| findings.members.clone())
    }

    /// Notes which of an archive's members the mapping reaches into.
    pub(super) fn note_members(&self, mapping: &Arc<Code>, all: &[(OsString, Range<u64>)]) {
        let Some((archive, bias)) = mapping.mapped_file() else { return };
        let Range { start, end } = self.sighting(mapping).range;
        let (start, end) = (start.0.wrapping_add(bias), end.0.wrapping_add(bias));
        let mut members = self.members(mapping);
        for (name, range) in all {
            if range.start.max(start) < range.end.min(end)
                && members.len() < MOST_PER_MAPPING
                && members.iter().all(|known| offset_in(known, range.start).is_none())
            {
                let origin = Origin::Member { archive: archive.clone(), range: range.clone() };
                members.push(Code::new(&zip::member_path(&archive.label, name.as_ref()), origin));
            }
        }
        self.with(mapping, |findings| findings.members = members);
    }

    /// The member that was last sampled, and what turns an address into an offset in it.
    pub(super) fn sampled_member(&self, mapping: &Arc<Code>) -> Option<(Arc<Code>, u64)> {
        let (_, bias) = mapping.mapped_file()?;
        let address = self.sighting(mapping).address.0;
        self.members(mapping).into_iter().find_map(|member| {
            let offset = offset_in(&member, address.wrapping_add(bias))?;
            Some((member, offset.wrapping_sub(address)))
        })
    }

    /// Reads a mapping's members. It has one unwind table, which is that of the sampled one.
    pub(super) async fn read_members(
        &self,
        mapping: &Arc<Code>,
        unwinds: bool,
    ) -> Option<Arc<UnwindTable>> {
        let sampled = self.sampled_member(mapping).map(|(member, _)| member.id);
        let mut table = None;
        for member in self.members(mapping) {
            self.note_sample(&member, self.sighting(mapping));
            let is_sampled = sampled == Some(member.id);
            let own = self.read_file(&member, unwinds && is_sampled).await;
            table = table.or(own.filter(|_| is_sampled));
        }
        // Another may have been sampled meanwhile, whose offsets this table would be given.
        table.filter(|_| self.sampled_member(mapping).map(|(member, _)| member.id) == sampled)
    }

    /// Moves each frame in a mapping of an archive to its member, which joins `all_code`.
    pub(super) fn place_in_members(
        &self,
        slice: &mut DetailedSlice,
        all_code: &mut Vec<Arc<Code>>,
    ) {
        let mut mappings = FxHashMap::default();
        for index in 0..all_code.len() {
            let Some((_, bias)) = all_code[index].mapped_file() else { continue };
            let (first, members) = (all_code.len(), self.members(&all_code[index]));
            all_code.extend(members);
            if first < all_code.len() {
                mappings.insert(ImageId(index as u32), (bias, first..all_code.len()));
            }
        }
        if mappings.is_empty() {
            return;
        }
        let leaves = slice.samples.iter_mut().map(|row| &mut row.sample.leaf);
        for frame in leaves.chain(slice.calls.iter_mut().map(|call| &mut call.frame)) {
            let Some((bias, members)) = mappings.get(&frame.image) else { continue };
            let in_archive = frame.offset.wrapping_add(*bias);
            let place =
                |at: usize| Some((ImageId(at as u32), offset_in(&all_code[at], in_archive)?));
            if let Some(place) = members.clone().find_map(place) {
                (frame.image, frame.offset) = place;
            }
        }
    }
}
