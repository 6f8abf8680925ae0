//! Giving a profile the time, the accounts and the losses of a fleet.

use std::ops::Range;

use libfleet::read::{Class, Ledger, Plan, Reporter, ShippedEvent};
use libstore::{Caveats, Host, Time};

use super::dictionary::Events;
use crate::select::{Selection, Timing};
use crate::source::{ProfileBuilder, RecordedSpan, Timeline};
use crate::{Error, Query};

pub(super) fn load(tables: &libfleet::Fleet, plan: &Plan, query: &Query) -> Result<Ledger, Error> {
    let selection = &query.selection;
    let class = match selection.timing {
        Timing::Wall => Class::All,
        _ if selection.asks_for_waits() => Class::Waits,
        _ => Class::Sampled,
    };
    Ok(tables.ledger(plan, class, selection.timing != Timing::Sampled, query.steps.is_some())?)
}

/// Whether `selection` takes it. Wall time takes only one of the clocks that ran side by side.
pub(super) fn is_selected(shipped: &ShippedEvent, selection: &Selection) -> bool {
    selection.admits_event(&shipped.event)
        && (selection.timing != Timing::Wall
            || !shipped.event.clock
            || shipped.is_clock_beside_waits)
}

/// Gives the steps to sum by, if the query has a timeline. `reporters` are those of `ledger`.
pub(super) fn cover(
    profile: &mut ProfileBuilder,
    ledger: &Ledger,
    reporters: &[&Reporter],
    (timing, extent): (Timing, Option<Range<Time>>),
) -> Result<Option<Timeline>, Error> {
    let any_host = Host::default();
    let span = |time: &Range<Time>, samples, tick, thinning| RecordedSpan {
        tick,
        thinning,
        ..RecordedSpan::new(&any_host, time.clone(), samples)
    };
    let stretches = ledger.stretches.iter().map(|it| span(&it.time, it.samples, it.tick, None));
    let totals = ledger.totals.iter().filter(|total| total.has_waits || timing == Timing::Sampled);
    let sums = totals.map(|it| span(&it.time, it.samples, it.tick, it.thinning));
    let hosts = reporters.iter().map(|reporter| &reporter.host);
    profile.cover_sums(hosts, &Vec::from_iter(stretches), &Vec::from_iter(sums), extent)
}

pub(super) fn add(
    profile: &mut ProfileBuilder,
    ledger: &Ledger,
    events: &Events,
    selection: &Selection,
) {
    for total in &ledger.totals {
        profile.add_caveats(&repeated(&total.caveats, total.spans));
    }
    if ledger.stretches.is_empty() {
        return;
    }
    let event = |profile: &mut ProfileBuilder, id| {
        let shipped = events.get(id).filter(|shipped| is_selected(shipped, selection))?;
        Some(profile.event(&shipped.event, shipped.unit))
    };
    for total in &ledger.totals {
        for (id, account) in &total.accounts {
            event(profile, id).into_iter().for_each(|event| profile.add_account(event, account));
        }
        for (id, cause, samples) in &total.losses {
            let event = (*id != 0).then(|| event(profile, id));
            if event != Some(None) {
                profile.add_loss(event.flatten(), *cause, *samples);
            }
        }
    }
}

/// The sum of so many `copies`, by doubling, since a month of a fleet has millions.
fn repeated(caveats: &Caveats, copies: u64) -> Caveats {
    if copies <= 1 || caveats.is_empty() {
        return caveats.clone();
    }
    let half = repeated(caveats, copies / 2);
    let odd_one = caveats.iter().filter(|_| copies % 2 == 1);
    half.iter().chain(half.iter()).chain(odd_one).cloned().collect()
}
