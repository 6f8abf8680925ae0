//! What a slice says of its events, so that a report needs no event tables.

use libop::{Encoding, ResolvedEvent};
use libstore::{Event, Sampling};

pub(super) fn describe((event, encoding): (&ResolvedEvent, &Encoding)) -> Event {
    Event {
        name: event.name.clone(),
        description: event.description.clone(),
        code: event.code,
        unit_mask: event.unit_mask,
        mask_description: event.mask_description.clone(),
        sampling: match event.sampling {
            libop::Sampling::Period(period) => Sampling::Period(period),
            libop::Sampling::Rate(rate) => Sampling::Rate(rate),
        },
        kernel: event.kernel,
        user: event.user,
        pmu: if event.name == Event::ON_CPU {
            Event::WAITS_PMU.into()
        } else {
            encoding.pmu.clone()
        },
        config: encoding.config,
        clock: encoding.is_clock(),
    }
}
