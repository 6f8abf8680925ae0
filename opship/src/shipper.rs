//! One round of shipping: all that the stores of a session have, and the destination lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use libfleet::write::Origin;
use libfleet::{Labels, Upload};
use libop::printable;
use libstore::{
    Excerpts, Follower, News, SECOND, SavedSymbols, SliceDetails, SliceInfo, Snapshot, Time,
    time_of_day,
};

use crate::Error;
use crate::batches::{Batch, Slice, batches};
use crate::config::Config;
use crate::cursor::Cursor;
use crate::destination::{Destination, Parcel};
use crate::metrics::Metrics;

const MINUTE: Time = 60 * SECOND;
/// A daemon that has written nothing for this long has stopped, and its last minute will not fill.
/// On a quiet machine, a slice may last for all the rest of a minute.
const STOPPED_AFTER: Time = 75 * SECOND;
/// Files have the time of a coarser clock than ours.
const CLOCK_SLACK: Time = 2 * SECOND;

/// How far a round goes.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    /// To the end of the last full minute, or until this is set.
    FullMinutes(&'a AtomicBool),
    Everything,
}

pub(crate) struct Shipper<'a> {
    config: &'a Config,
    pub(crate) cursor: Cursor,
    pub(crate) metrics: Metrics,
    /// Present while all has gone well. The cursor then knows all that the destination has.
    destination: Option<Destination>,
    stores: BTreeMap<PathBuf, Store>,
    /// Those of all slices that it has met.
    series: BTreeSet<u64>,
    pub(crate) url: String,
}

struct Store {
    follower: Follower,
    symbols: SavedSymbols,
}

/// What the slices of one upload agree in.
#[derive(PartialEq)]
struct Group<'a> {
    minute: Time,
    host: &'a str,
    series: Option<u64>,
    labels: &'a Labels,
}

/// What a round has in hand while it is at one store.
struct Round<'a> {
    destination: &'a mut Destination,
    /// Whether the destination may have what the cursor does not know of.
    is_in_doubt: bool,
    reach: Reach<'a>,
    /// Earlier slices of this store are left where they are.
    since: Time,
    messages: &'a mut dyn Write,
}

impl<'a> Shipper<'a> {
    pub(crate) fn new(config: &'a Config, messages: &mut dyn Write) -> Result<Self, Error> {
        let cursor = Cursor::open(config, time_of_day(), messages)?;
        let (metrics, destination, stores, series, url) = Default::default();
        Ok(Self { config, cursor, metrics, destination, stores, series, url })
    }

    pub(crate) fn round(&mut self, reach: Reach, messages: &mut dyn Write) -> Result<(), Error> {
        let outcome = self.ship(reach, messages);
        if outcome.is_err() && self.metrics.waiting_since.is_none() {
            self.metrics.waiting_since = self.oldest_unshipped();
        }
        outcome
    }

    fn ship(&mut self, reach: Reach, messages: &mut dyn Write) -> Result<(), Error> {
        let began = time_of_day();
        let (mut destination, is_in_doubt) = match self.destination.take() {
            Some(destination) if destination.is_unchanged()? => (destination, false),
            _ => (self.connect()?, true),
        };
        self.metrics.waiting_since = None;
        let mut round =
            Round { destination: &mut destination, is_in_doubt, reach, since: 0, messages };
        let mut earlier = std::mem::take(&mut self.stores);
        for path in self.store_paths() {
            let new = || Store { follower: Follower::new(&path), symbols: SavedSymbols::of(&path) };
            let mut store = earlier.remove(&path).unwrap_or_else(new);
            let is_current = path == self.config.session.current();
            round.since = if is_current { Time::MIN } else { self.cursor.state.made };
            let outcome = self.ship_store(&mut store, &mut round);
            self.stores.insert(path, store);
            match outcome {
                Err(Error::Store(libstore::Error::NoStore(_))) => {}
                // It is among the saved sessions for being damaged, or it is none of ours.
                Err(Error::Store(error))
                    if !is_current && !matches!(error, libstore::Error::Changed) => {}
                outcome => outcome?,
            }
        }
        if !reach.is_cut_short() {
            self.cursor.state.symbols_until = began - CLOCK_SLACK;
            self.cursor.state.shipped.keep_series(|series| self.series.contains(&series));
        }
        self.destination = Some(destination);
        self.cursor.save()
    }

    fn connect(&mut self) -> Result<Destination, Error> {
        let destination = Destination::connect(self.config)?;
        let state = &mut self.cursor.state;
        if state.fleet != destination.id() {
            (state.fleet, state.shipped, state.symbols_until) =
                (destination.id(), Default::default(), 0);
            self.stores.clear();
        }
        self.url = destination.url();
        Ok(destination)
    }

    /// The saved sessions, whose last samples may have been saved before they were shipped, and
    /// then the current store.
    fn store_paths(&self) -> Vec<PathBuf> {
        let (session, mut paths) = (&self.config.session, Vec::new());
        for entry in fs::read_dir(session.samples()).into_iter().flatten().flatten() {
            let is_saved = entry.path() != session.current()
                && !entry.file_name().as_bytes().starts_with(b".");
            paths.extend(Some(entry.path()).filter(|path| is_saved && path.is_dir()));
        }
        paths.push(session.current());
        paths
    }

    fn ship_store(&mut self, store: &mut Store, round: &mut Round) -> Result<(), Error> {
        let mut next = store.follower.next(None)?;
        while let Some(news) = next.take_if(|_| !round.reach.is_cut_short()) {
            let passed = self.ship_news(&news, &store.symbols, round)?;
            store.follower.pass(&news, passed);
            next = store.follower.next(Some(news))?;
        }
        // A table may be saved after its samples, or replaced by one with more names.
        let since = self.cursor.state.symbols_until.max(round.since).max(0).cast_unsigned();
        let changed =
            store.symbols.changed_since(SystemTime::UNIX_EPOCH + Duration::from_nanos(since));
        let damaged = round.destination.send_symbols(&store.symbols, changed)?;
        Ok(damaged.iter().try_for_each(|error| say(round.messages, &error.to_string()))?)
    }

    /// Gives how many of its slices need not be looked at again.
    fn ship_news(
        &mut self,
        news: &News,
        symbols: &SavedSymbols,
        round: &mut Round,
    ) -> Result<usize, Error> {
        let snapshot = news.snapshot();
        let stored = Vec::from_iter(snapshot.slices_with_details());
        self.series
            .extend(stored.iter().flat_map(|(_, details)| &details.ids).map(|ids| ids.series));
        let ready = match round.reach {
            Reach::FullMinutes(_) if news.is_newest() => in_full_minutes(&stored),
            _ => stored.len(),
        };
        let (stored, open) = stored.split_at(ready);
        let uploads = self.ask_if_in_doubt(snapshot, stored, round)?;
        let slices = self.slices(snapshot, stored, round.since);
        let batches = batches(&slices, &Vec::from_iter(uploads.iter().map(|it| &it.slices[..])));

        let mut excerpts = Excerpts::new(news);
        for Batch { positions, supersedes, is_blocked } in batches {
            let own = &stored[positions.clone()];
            self.metrics.waiting_since = Some(own[0].0.start);
            if round.reach.is_cut_short() {
                return Ok(0);
            }
            let superseded = Vec::from_iter(supersedes.into_iter().map(|index| &uploads[index]));
            let parcel = Parcel {
                snapshot,
                symbols,
                positions,
                time: time_of(own),
                origin: self.origin(snapshot, own[0].0, &superseded, round.destination)?,
                rows_per_minute: self.config.rows_per_minute,
                supersedes: superseded.iter().map(|upload| upload.shipped).max(),
            };
            match is_blocked {
                true => self.leave_out(
                    &parcel.time,
                    "the server has some of them, along with others that this store has lost",
                    round,
                )?,
                false => self.send(&mut excerpts, parcel, round)?,
            }
            own.iter().for_each(|(_, details)| self.cursor.state.shipped.add(&details.ids));
            self.cursor.save()?;
        }
        let waiting = open.iter().find(|(_, details)| !self.cursor.state.shipped.has(&details.ids));
        self.metrics.waiting_since = waiting.map(|(slice, _)| slice.start);
        Ok(ready)
    }

    fn send(
        &mut self,
        excerpts: &mut Excerpts,
        parcel: Parcel,
        round: &mut Round,
    ) -> Result<(), Error> {
        let time = parcel.time.clone();
        let delivery = round.destination.send(excerpts, parcel)?;
        delivery.damaged_symbols.iter().try_for_each(|it| say(round.messages, &it.to_string()))?;
        if let Some(reason) = delivery.refusal {
            return self.leave_out(&time, &reason, round);
        }
        self.metrics.uploads += 1;
        self.metrics.rows += delivery.rows;
        self.metrics.samples = self.metrics.samples.saturating_add(delivery.samples);
        Ok(())
    }

    fn leave_out(
        &mut self,
        time: &Range<Time>,
        reason: &str,
        round: &mut Round,
    ) -> Result<(), Error> {
        self.metrics.left_out += 1;
        let [start, end] = [time.start, time.end]
            .map(|time| Timestamp::from_nanosecond(time.into()).unwrap_or_default());
        Ok(say(
            round.messages,
            &format!("The samples from {start:.0} to {end:.0} are left out: {reason}"),
        )?)
    }

    /// Gives the uploads in the time of the `stored` slices, and takes theirs for shipped.
    ///
    /// A whole minute has every other upload of that minute in it, or is in a longer one. So a host
    /// that is well, and ships nothing else, need not ask.
    fn ask_if_in_doubt(
        &mut self,
        snapshot: &Snapshot,
        stored: &[Stored],
        round: &Round,
    ) -> Result<Vec<Upload>, Error> {
        let slices = self.slices(snapshot, stored, round.since);
        let is_single = |slice: &Slice<_>| matches!(slice.ids, [ids] if ids.numbers.end.wrapping_sub(ids.numbers.start) == 1);
        let are_whole_minutes = matches!(round.reach, Reach::FullMinutes(_))
            && slices.iter().all(|slice| slice.is_due && is_single(slice));
        let due =
            slices.iter().filter(|slice| slice.is_due && (round.is_in_doubt || !are_whole_minutes));
        let mut uploads = Vec::new();
        for host in BTreeSet::from_iter(due.map(|slice| slice.group.host)) {
            uploads.extend(round.destination.uploads_of(host, &time_of(stored))?);
        }
        uploads.iter().for_each(|upload| self.cursor.state.shipped.add(&upload.slices));
        Ok(uploads)
    }

    fn slices<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        stored: &[Stored<'s>],
        since: Time,
    ) -> Vec<Slice<'s, Group<'s>>> {
        let state = &self.cursor.state;
        let slice = |&(info, details): &Stored<'s>| Slice {
            ids: &details.ids,
            group: Group {
                minute: info.start.div_euclid(MINUTE),
                host: self.host(snapshot, info),
                series: details.ids.first().map(|ids| ids.series),
                labels: state.labels_at(info.start, &self.config.labels),
            },
            is_due: info.end > since
                && (self.config.ships_again || !state.shipped.has(&details.ids)),
        };
        stored.iter().map(slice).collect()
    }

    fn host<'s>(&'s self, snapshot: &'s Snapshot, slice: &SliceInfo) -> &'s str {
        self.config.host.as_deref().unwrap_or(&snapshot.host(slice.host).name)
    }

    /// That of a batch which begins with `slice`. What is shipped again keeps the labels that it had.
    fn origin(
        &self,
        snapshot: &Snapshot,
        slice: &SliceInfo,
        superseded: &[&Upload],
        destination: &Destination,
    ) -> Result<Origin, Error> {
        let config = self.config;
        let earlier = match superseded.iter().max_by_key(|upload| upload.shipped) {
            _ if config.ships_again && config.has_own_labels => Some(config.labels.clone()),
            Some(upload) if config.ships_again => destination.labels_of(upload)?,
            _ => None,
        };
        let mut origin = Origin::default();
        origin.host = self.host(snapshot, slice).into();
        origin.labels = earlier
            .unwrap_or_else(|| self.cursor.state.labels_at(slice.start, &config.labels).clone());
        origin.has_command_lines = config.has_command_lines;
        Ok(origin)
    }

    /// When the current store's first slice began that the cursor lacks.
    fn oldest_unshipped(&self) -> Option<Time> {
        let mut follower = Follower::new(&self.config.session.current());
        let mut news = follower.next(None).ok()??;
        loop {
            let is_unshipped = |(_, details): &Stored| !self.cursor.state.shipped.has(&details.ids);
            let start =
                news.snapshot().slices_with_details().find(is_unshipped).map(|(it, _)| it.start);
            if start.is_some() {
                return start;
            }
            news = follower.next(Some(news)).ok()??;
        }
    }
}

type Stored<'a> = (&'a SliceInfo, &'a SliceDetails);

impl Reach<'_> {
    fn is_cut_short(self) -> bool {
        matches!(self, Self::FullMinutes(is_stopping) if is_stopping.load(Ordering::Relaxed))
    }
}

/// How many of the newest epoch's `stored` slices lie in minutes to which nothing will be added.
fn in_full_minutes(stored: &[Stored]) -> usize {
    let minute = |slice: &SliceInfo| slice.start.div_euclid(MINUTE);
    let Some(&(last, _)) = stored.last() else { return 0 };
    let is_full = last.end.div_euclid(MINUTE) > minute(last);
    if is_full || time_of_day().abs_diff(last.end) > STOPPED_AFTER.cast_unsigned() {
        return stored.len();
    }
    stored.len()
        - stored.iter().rev().take_while(|(slice, _)| minute(slice) == minute(last)).count()
}

fn time_of(stored: &[Stored]) -> Range<Time> {
    let times = stored.iter().map(|(slice, _)| slice.start..slice.end);
    times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

pub(crate) fn say(messages: &mut dyn Write, line: &str) -> std::io::Result<()> {
    writeln!(messages, "{}", printable(line))
}
