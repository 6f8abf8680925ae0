//! Rebuilding a store's slices from the samples that a specification admits.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use libstore::{
    Account, Block, CallId, CallTree, Cause, Caveats, ContextId, Error, EventId, Frame, Image,
    ImageId, ImageKey, Loss, Sample, Slice, SliceInfo, Snapshot,
};
use rustc_hash::FxHashSet;

use crate::select::Selection;
use crate::source::attributes_in;

/// The images on the selected stacks, with the offsets in each.
pub(super) type UsedImages = BTreeMap<ImageKey, (Image, FxHashSet<u64>)>;

/// Passes every slice to `keep`. One without selected samples still tells time and losses.
pub(super) fn select(
    snapshot: &Snapshot,
    selection: &Selection,
    used: &mut UsedImages,
    mut keep: impl FnMut(Slice, Caveats) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut slices = snapshot.slices_with_caveats();
    let Some(first) = slices.next() else { return Ok(()) };
    let mut draft = SliceCopy::new(snapshot, selection, first);
    let mut outcome = Ok(());
    let mut finish = |draft: SliceCopy| {
        if outcome.is_ok() && selection.admits_host(snapshot.host(draft.info.host)) {
            let caveats = draft.caveats.clone();
            outcome = keep(draft.finish(used), caveats);
        }
    };
    let damaged = snapshot.scan(
        |_| true,
        |info, block| {
            while !std::ptr::eq(draft.info, info)
                && let Some(next) = slices.next()
            {
                finish(std::mem::replace(&mut draft, SliceCopy::new(snapshot, selection, next)));
            }
            draft.add(block);
        },
    )?;
    draft.losses.push(Loss { event: None, cause: Cause::Damaged, samples: damaged });
    finish(draft);
    slices.for_each(|slice| finish(SliceCopy::new(snapshot, selection, slice)));
    outcome
}

/// A slice being rebuilt. Its IDs are positions among the snapshot's IDs that it uses.
struct SliceCopy<'a> {
    snapshot: &'a Snapshot,
    selection: &'a Selection,
    info: &'a SliceInfo,
    caveats: &'a Caveats,
    events: IndexSet<EventId>,
    images: IndexSet<ImageId>,
    contexts: IndexSet<ContextId>,
    calls: CallTree,
    samples: Vec<Sample>,
    accounts: Vec<Account>,
    losses: Vec<Loss>,
}

impl<'a> SliceCopy<'a> {
    fn new(
        snapshot: &'a Snapshot,
        selection: &'a Selection,
        (info, caveats): (&'a SliceInfo, &'a Caveats),
    ) -> Self {
        let (events, images, contexts, calls, samples, accounts, losses) = Default::default();
        let mut draft = Self {
            snapshot,
            selection,
            info,
            caveats,
            events,
            images,
            contexts,
            calls,
            samples,
            accounts,
            losses,
        };
        let accounts = info.accounts.iter();
        draft.accounts = accounts
            .filter_map(|&account| Some(Account { event: draft.event(account.event)?, ..account }))
            .collect();
        let losses = info.losses.iter().filter_map(|&loss| match loss.event {
            Some(event) => Some(Loss { event: Some(draft.event(event)?), ..loss }),
            None => Some(loss),
        });
        draft.losses = losses.collect();
        draft
    }

    fn event(&mut self, id: EventId) -> Option<EventId> {
        self.selection
            .admits_event(self.snapshot.event(id))
            .then(|| EventId(self.events.insert_full(id).0 as u32))
    }

    fn frame(&mut self, frame: Frame) -> Frame {
        Frame { image: ImageId(self.images.insert_full(frame.image).0 as u32), ..frame }
    }

    fn add(&mut self, block: &Block) {
        let mut calls = vec![None; block.calls.len()];
        for rows in block.samples.chunk_by(|a, b| (a.event, a.context) == (b.event, b.context)) {
            let attributes =
                attributes_in(self.snapshot, self.info.host, block.image, rows[0].context);
            let Some(event) =
                self.event(rows[0].event).filter(|_| self.selection.admits(attributes))
            else {
                continue;
            };
            let context = ContextId(self.contexts.insert_full(rows[0].context).0 as u32);
            for row in rows {
                let (leaf, caller) =
                    (self.frame(row.leaf), self.stack(block, row.caller, &mut calls));
                self.samples.push(Sample { event, context, leaf, caller, ..*row });
            }
        }
    }

    /// Copies one stack and no other, so that nothing unselected reaches the archive.
    fn stack(
        &mut self,
        block: &Block,
        innermost: Option<CallId>,
        copied: &mut [Option<CallId>],
    ) -> Option<CallId> {
        let outwards = std::iter::successors(innermost, |call| block.calls[call.index()].caller);
        let missing: Vec<_> = outwards.take_while(|call| copied[call.index()].is_none()).collect();
        for index in missing.into_iter().rev().map(CallId::index) {
            let (call, frame) = (block.calls[index], self.frame(block.calls[index].frame));
            copied[index] =
                Some(self.calls.call(call.caller.and_then(|caller| copied[caller.index()]), frame));
        }
        copied[innermost?.index()]
    }

    fn finish(self, used: &mut UsedImages) -> Slice {
        let snapshot = self.snapshot;
        let images: Vec<Image> = self.images.iter().map(|&id| snapshot.image(id).clone()).collect();
        let mut offsets = vec![Vec::new(); images.len()];
        let calls = self.calls.into_calls();
        for frame in
            self.samples.iter().map(|sample| sample.leaf).chain(calls.iter().map(|call| call.frame))
        {
            offsets[frame.image.0 as usize].push(frame.offset);
        }
        for (image, offsets) in images.iter().zip(offsets) {
            used.entry(image.key.clone())
                .or_insert_with(|| (image.clone(), FxHashSet::default()))
                .1
                .extend(offsets);
        }
        Slice {
            start: self.info.start,
            end: self.info.end,
            host: snapshot.host(self.info.host).clone(),
            events: self.events.iter().map(|&id| snapshot.event(id).clone()).collect(),
            contexts: self.contexts.iter().map(|&id| snapshot.context(id).clone()).collect(),
            images,
            calls,
            samples: self.samples,
            accounts: self.accounts,
            losses: self.losses,
        }
    }
}
