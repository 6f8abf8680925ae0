//! The names that a forked process keeps from the perf maps of its ancestors.
//!
//! A line that was there before the fork holds, and one that came after it does not. One of about
//! that time is in doubt. It holds if nothing else claims its place and the child cannot have put
//! other code there unannounced: the child has a map of its own, or still shares the page.
//! Where the child has mapped memory since, any line holds only if it still shares the page.

use std::collections::BTreeMap;
use std::fs::File;
use std::iter;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use libimage::SymbolTable;
use serde::{Deserialize, Serialize};

use super::jit::PAGE;
use super::knowledge::Knowledge;
use super::parser::{Answer, Question};
use super::perf_map_watch::{Extent, Keep};
use super::reach::page_size;
use crate::model::{Code, Origin};

/// A function's start and size, the length of its name, and whether it was surely there at the fork.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Line(pub(super) u64, pub(super) u64, pub(super) usize, pub(super) bool);

/// One ancestor's map at its fork.
struct Ancestor {
    pid: u32,
    lines: Vec<Line>,
    names: Vec<u8>,
}

/// What a process inherited.
#[derive(Default)]
pub(super) struct Inherited {
    /// The first part of its table; empty if there are no names.
    pub(super) part: Vec<u8>,
    pub(super) pages: Vec<u64>,
    /// Whether more would hold if it had a map of its own.
    pub(super) has_doubts: bool,
}

impl Knowledge {
    /// `None` if the maps cannot be read just now.
    pub(super) async fn inherited_names(
        &self,
        code: &Arc<Code>,
        has_map: bool,
    ) -> Option<Inherited> {
        let mut ancestors = Vec::new();
        let rest = code.reuse().map(|reuse| &reuse.rest);
        for child in iter::successors(rest.or(Some(code)), |code| code.parent()) {
            let (Some(parent), extent) = (child.parent(), self.extent_at_fork(child).await) else {
                break;
            };
            let Origin::Anonymous { pid, .. } = parent.origin else { break };
            if extent == Extent::default() {
                continue;
            }
            let map = match self.with_jit(parent, |jit| jit.watch.held.clone()) {
                Some(map) => Some(map),
                None => self.look_at_map(parent, Some(code), Keep::IfItHasAMap).await.map,
            };
            // A map that has gone may have hidden any name of the ancestors before it.
            let Some(map) = map else { break };
            let question = Question::PerfMapAtFork(extent.at_least.into(), extent.at_most.into());
            match self.workers.parse(parent, question, &map).await {
                Ok((Answer::Lines(lines), names)) => ancestors.push(Ancestor { pid, lines, names }),
                Err(error) if error.is_final() => break,
                _ => return None,
            }
        }
        if ancestors.is_empty() {
            return Some(Inherited::default());
        }
        let (tid, is_reused) = (self.sighting(code).task.tid, rest.is_some());
        let merge = move || {
            let (mut tenants, own) = (Tenants::default(), page_table(tid));
            for ancestor in ancestors.iter().rev() {
                let both = own.as_ref().zip(page_table(ancestor.pid));
                let is_shared = |address| {
                    both.as_ref().is_some_and(|(own, theirs)| share(own, theirs, address))
                };
                tenants.add(
                    ancestor,
                    |at| has_map || is_shared(at),
                    |at| is_reused && !is_shared(at),
                );
            }
            tenants.finish()
        };
        self.workers.run(merge).await
    }
}

fn page_table(tid: u32) -> Option<File> {
    File::open(format!("/proc/{tid}/pagemap")).ok()
}

/// Whether two processes have the same page at `address`, so that neither has written to it since
/// the fork. The bits are in the kernel's `admin-guide/mm/pagemap.rst`.
fn share(one: &File, other: &File, address: u64) -> bool {
    const PRESENT: u64 = 1 << 63;
    const EXCLUSIVE: u64 = 1 << 56;
    const SOFT_DIRTY: u64 = 1 << 55;
    let entry = |table: &File| {
        let mut bytes = [0; 8];
        table.read_exact_at(&mut bytes, address / page_size() * 8).ok()?;
        let entry = u64::from_ne_bytes(bytes) & !SOFT_DIRTY;
        (entry & (PRESENT | EXCLUSIVE) == PRESENT).then_some(entry)
    };
    entry(one).is_some_and(|page| entry(other) == Some(page))
}

/// Who has which addresses: by start, the end and the name, which is empty if it is in doubt.
#[derive(Default)]
struct Tenants<'a> {
    by_start: BTreeMap<u64, (u64, &'a [u8])>,
    has_doubts: bool,
}

impl<'a> Tenants<'a> {
    fn add(
        &mut self,
        ancestor: &'a Ancestor,
        is_vouched_for: impl Fn(u64) -> bool,
        may_be_replaced: impl Fn(u64) -> bool,
    ) {
        let mut names = &ancestor.names[..];
        for &Line(start, size, length, is_sure) in &ancestor.lines {
            let Some(mut name) = names.split_off(..length) else { return };
            let (mut start, mut end) = (start, start.saturating_add(size));
            if start == end || self.by_start.get(&start) == Some(&(end, name)) {
                continue;
            }
            let mut is_contested = false;
            while let Some((&old_start, &(old_end, _))) = self.by_start.range(..end).next_back()
                && old_end > start
            {
                self.by_start.remove(&old_start);
                if !is_sure {
                    (start, end, is_contested) = (start.min(old_start), end.max(old_end), true);
                }
            }
            if is_contested || may_be_replaced(start) {
                name = &[];
            } else if !is_sure && !is_vouched_for(start) {
                (name, self.has_doubts) = (&[], true);
            }
            self.by_start.insert(start, (end, name));
        }
    }

    fn named(&self) -> impl Iterator<Item = (u64, u64, &'a [u8])> {
        let all = self.by_start.iter().map(|(&start, &(end, name))| (start, end - start, name));
        all.filter(|(.., name)| !name.is_empty())
    }

    fn finish(self) -> Inherited {
        let mut pages = Vec::from_iter(self.named().map(|(start, ..)| start / PAGE));
        pages.dedup();
        let table = (!pages.is_empty()).then(|| SymbolTable::from_functions(self.named()));
        let part = table.map(|table| table.encode_as_part()).unwrap_or_default();
        Inherited { part, pages, has_doubts: self.has_doubts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line has 16 bytes and a name of one letter. Capitals are sure.
    fn names_kept(generations: &[&[(u64, char)]], is_vouched_for: bool) -> String {
        let ancestor = |lines: &&[(u64, char)]| Ancestor {
            pid: 0,
            lines: lines.iter().map(|&(at, name)| Line(at, 16, 1, name.is_uppercase())).collect(),
            names: lines.iter().map(|&(_, name)| name as u8).collect(),
        };
        let (ancestors, mut tenants) =
            (Vec::from_iter(generations.iter().map(ancestor)), Tenants::default());
        ancestors.iter().for_each(|ancestor| tenants.add(ancestor, |_| is_vouched_for, |_| false));
        tenants.named().map(|(.., name)| char::from(name[0])).collect()
    }

    #[test]
    fn a_line_in_doubt_holds_only_if_it_is_alone_and_vouched_for() {
        let lines = [(0, 'A'), (0, 'B'), (32, 'C'), (40, 'd'), (64, 'e'), (96, 'f'), (96, 'g')];
        assert_eq!(names_kept(&[&lines], true), "Be");
        assert_eq!(names_kept(&[&lines], false), "B");
        let grandparent = [(0, 'A'), (32, 'B'), (64, 'C')];
        assert_eq!(names_kept(&[&grandparent, &[(0, 'D'), (32, 'e')]], true), "DC");
    }
}
