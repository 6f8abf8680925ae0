//! Turning a slice's own IDs into the catalog's.

use rustc_hash::FxHashMap;

use crate::catalog::Catalog;
use crate::detailed::{DetailedSample, DetailedSlice};
use crate::dictionary::{intern, intern_image};
use crate::error::Error;
use crate::last_ids::LastIds;
use crate::model::{Account, ContextId, EventId, Frame, HostId, Image, ImageId, Loss, Stack};
use crate::slice_entry::SliceInfo;

/// Refuses a slice that refers to what it does not list.
pub(crate) fn check_references(slice: &DetailedSlice) -> Result<(), Error> {
    let event = |id: EventId| (id.0 as usize) < slice.events.len();
    let frame = |frame: Frame| (frame.image.0 as usize) < slice.images.len();
    let calls = slice.calls.iter().enumerate().all(|(index, call)| {
        frame(call.frame) && call.caller.is_none_or(|caller| caller.index() < index)
    });
    let samples = slice.samples.iter().all(|DetailedSample { sample, process, .. }| {
        event(sample.event)
            && frame(sample.leaf)
            && (sample.context.0 as usize) < slice.contexts.len()
            && process.is_none_or(|process| process.index() < slice.processes.len())
            && sample.caller.is_none_or(|caller| {
                caller.index() < slice.calls.len() && sample.stack != Stack::NotRecorded
            })
    });
    let ledger = slice.accounts.iter().all(|account| event(account.event))
        && slice.losses.iter().all(|loss| loss.event.is_none_or(event));
    if calls && samples && ledger { Ok(()) } else { Err(Error::DanglingReference) }
}

/// Gives the slice's calls and samples the catalog's IDs, and returns what its row says and the
/// images by those IDs. Images and contexts that nothing refers to are left out of the catalog.
pub(crate) fn intern_slice(
    catalog: &Catalog,
    ids: &mut LastIds,
    epoch: u32,
    slice: &mut DetailedSlice,
) -> Result<(SliceInfo, FxHashMap<u32, Image>), Error> {
    let events = slice.events.iter().map(|event| intern(catalog, ids, epoch, event).map(EventId));
    let events = events.collect::<Result<Vec<_>, _>>()?;
    let event = |id: EventId| events[id.0 as usize];

    let mut images = FxHashMap::default();
    let mut image_ids: Vec<Option<ImageId>> = vec![None; slice.images.len()];
    let mut context_ids = vec![None; slice.contexts.len()];
    let mut translate = |frame: &mut Frame, ids: &mut LastIds| {
        let index = frame.image.0 as usize;
        frame.image = match image_ids[index] {
            Some(id) => id,
            None => {
                let (id, stored) = intern_image(catalog, ids, epoch, &slice.images[index])?;
                images.insert(id.0, stored);
                *image_ids[index].insert(id)
            }
        };
        Ok::<_, Error>(())
    };
    slice.calls.iter_mut().try_for_each(|call| translate(&mut call.frame, ids))?;
    let end = slice.end.max(slice.start.saturating_add(1));
    let ticks = slice.details.ticks.overlapping(slice.start..end);
    for DetailedSample { sample, tick, .. } in &mut slice.samples {
        *tick = (*tick).min(ticks.end - 1).max(ticks.start);
        translate(&mut sample.leaf, ids)?;
        sample.event = event(sample.event);
        let index = sample.context.0 as usize;
        sample.context = match context_ids[index] {
            Some(id) => id,
            None => {
                let id = intern(catalog, ids, epoch, &slice.contexts[index])?;
                *context_ids[index].insert(ContextId(id))
            }
        };
    }

    let host = HostId(intern(catalog, ids, epoch, &slice.host)?);
    let mut info = SliceInfo { start: slice.start, end, host, ..SliceInfo::default() };
    for account in &slice.accounts {
        info.add_account(Account { event: event(account.event), ..*account });
    }
    for loss in &slice.losses {
        info.add_loss(Loss { event: loss.event.map(event), ..*loss });
    }
    Ok((info, images))
}
