//! The code that a process's anonymous memory is filed under.
//!
//! Names that were given to an address before a fork or an exec no longer hold once it is mapped
//! anew. Such reused addresses are therefore a second piece of code.

use std::iter;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use libperf::sampling::Address;

use super::address_space::AddressSpace;
use super::jitdumps::MOST_GENERATIONS;
use super::region_tree::Region;
use crate::model::{Basis, Code, Origin, Reuse};

#[derive(Default)]
pub(super) struct GeneratedCode {
    pid: u32,
    /// When the process forked or ran exec.
    began: u64,
    anonymous: Option<Arc<Code>>,
    /// Where generated code lay at that time.
    earlier_places: Option<AddressSpace<()>>,
    /// The anonymous code that has been mapped there since.
    reused: Option<Arc<Code>>,
    follows_exec: bool,
}

impl GeneratedCode {
    pub(super) fn new(pid: u32, began: u64) -> Self {
        Self { pid, began, ..Self::default() }
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = &Arc<Code>> {
        self.anonymous.iter().chain(&self.reused)
    }

    /// All but the reused addresses.
    pub(super) fn anonymous(&mut self) -> Arc<Code> {
        let new = || anonymous_code(self.pid, self.began, None, None);
        self.anonymous.get_or_insert_with(new).clone()
    }

    pub(super) fn reused(&self) -> Option<&Code> {
        self.reused.as_deref()
    }

    /// The piece that a mapping made at `time` belongs to.
    pub(super) fn piece_for(&mut self, range: &Range<Address>, time: u64) -> Arc<Code> {
        let rest = self.anonymous();
        if !self.earlier_places.as_ref().is_some_and(|places| places.overlaps(range)) {
            return rest;
        }
        let code = self.reused.clone().unwrap_or_else(|| self.reused_code(&rest, rest.parent()));
        if let Some(reuse) = code.reuse() {
            reuse.mapped_at.fetch_max(time, Ordering::Relaxed);
        }
        self.reused.insert(code).clone()
    }

    /// The perf map outlasts an exec, with the lines of the programs `before` it.
    pub(super) fn follow_exec(&mut self, before: &Self, its_space: &AddressSpace<Arc<Code>>) {
        self.follows_exec = true;
        self.earlier_places = before.earlier_places.clone();
        if before.anonymous.is_some() {
            self.note_earlier_places(its_space);
        }
    }

    /// Makes the generated code in `space`, a copy of `parent`'s, this process's own. Gives its
    /// anonymous code, unless the parent had none.
    pub(super) fn inherit(
        &mut self,
        parent: &Self,
        space: &mut AddressSpace<Arc<Code>>,
    ) -> Option<Arc<Code>> {
        let theirs = parent.anonymous.as_ref()?;
        let generations = iter::successors(Some(theirs), |code| code.parent()).count();
        let inherited = (generations <= MOST_GENERATIONS).then(|| theirs.clone());
        let own = anonymous_code(self.pid, self.began, inherited, None);
        self.note_earlier_places(space);
        // The parent's map may begin with another program's lines for its reused addresses.
        let heir_of = own.parent().filter(|_| !parent.follows_exec);
        self.reused = parent.reused.is_some().then(|| self.reused_code(&own, heir_of));

        let successor =
            |code: &Code| code.reuse().and(self.reused.as_ref()).unwrap_or(&own).clone();
        space.replace_code(|code| match &code.origin {
            Origin::Anonymous { .. } => Some(successor(code)),
            Origin::Copy { file, start, offset, basis, otherwise } => {
                let (label, basis) = match basis {
                    Basis::Displaces => (&own.label, Basis::Inherits(code.clone())),
                    Basis::Inherits(_) => (&own.label, basis.clone()),
                    Basis::Maps => (&file.label, Basis::Maps),
                };
                let (file, start, offset, otherwise) =
                    (file.clone(), *start, *offset, successor(otherwise));
                Some(Code::new(label, Origin::Copy { file, start, offset, otherwise, basis }))
            }
            _ => None,
        });
        Some(self.anonymous.insert(own).clone())
    }

    /// Those are the addresses in `space` that a perf map may name.
    fn note_earlier_places(&mut self, space: &AddressSpace<Arc<Code>>) {
        let places = self.earlier_places.get_or_insert_default();
        for Region { range, code, .. } in space.regions() {
            if matches!(code.origin, Origin::Anonymous { .. } | Origin::Copy { .. }) {
                places.map(Region { range: range.clone(), offset: 0, code: () });
            }
        }
    }

    fn reused_code(&self, rest: &Arc<Code>, parent: Option<&Arc<Code>>) -> Arc<Code> {
        let Self { pid, began, follows_exec, .. } = *self;
        let reuse = Reuse { rest: rest.clone(), follows_exec, mapped_at: began.into() };
        anonymous_code(pid, began, parent.cloned(), Some(reuse))
    }
}

fn anonymous_code(
    pid: u32,
    began: u64,
    parent: Option<Arc<Code>>,
    reuse: Option<Reuse>,
) -> Arc<Code> {
    let label = format!("anon (tgid:{pid})");
    Code::new(label.as_ref(), Origin::Anonymous { pid, began, parent, reuse })
}
