//! Where slices go: to ClickHouse, which can say what it has, or to a collector, which cannot.

use std::ops::Range;

use libfleet::write::{Origin, Sender};
use libfleet::{Endpoint, Fleet, Labels, Upload};
use libprofile::collector;
use libstore::{Excerpts, ImageKey, SavedSymbols, Snapshot, Time};
use nix::unistd::gethostname;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Error;
use crate::config::{Config, Target};

const COLLECTOR_PATH: &str = "/v1development/profiles";
/// A collector that answers thus would answer the same for ever, and hold up all that comes later.
const BAD_REQUEST_OR_TOO_LARGE: [u16; 2] = [400, 413];

pub(crate) enum Destination {
    ClickHouse(Box<Sender>),
    Collector(Endpoint),
}

/// Some neighbouring slices, and all that is needed to send them.
pub(crate) struct Parcel<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) symbols: &'a SavedSymbols,
    pub(crate) positions: Range<usize>,
    pub(crate) time: Range<Time>,
    pub(crate) origin: Origin,
    pub(crate) rows_per_minute: Option<u32>,
    /// When the latest upload was shipped whose place they take.
    pub(crate) supersedes: Option<Time>,
}

/// What became of a parcel.
#[derive(Default)]
pub(crate) struct Delivery {
    pub(crate) rows: u64,
    pub(crate) samples: u64,
    /// Why it will never be taken.
    pub(crate) refusal: Option<String>,
    pub(crate) damaged_symbols: Vec<libstore::Error>,
}

impl Destination {
    /// Any server of a cluster will do, since readers weigh the uploads of all shards together. A
    /// host's name decides in which order it tries them, which spreads the hosts.
    pub(crate) fn connect(config: &Config) -> Result<Self, Error> {
        match &config.target {
            Target::ClickHouse(addresses) => {
                let mut addresses = addresses.clone();
                let own_name = || gethostname().unwrap_or_default().into_encoded_bytes();
                let seed = xxh3_64(&config.host.clone().map_or_else(own_name, String::into_bytes));
                addresses
                    .sort_by_cached_key(|it| xxh3_64_with_seed(it.to_string().as_bytes(), seed));
                let fleet = Fleet::connect(&addresses, &config.access)?;
                Ok(Self::ClickHouse(Box::new(Sender::new(fleet, config.ships_again))))
            }
            Target::Collector(address) => {
                let address = address.clone().or_with_path(COLLECTOR_PATH);
                Ok(Self::Collector(Endpoint::new(&address, &config.access)))
            }
        }
    }

    fn fleet(&self) -> Option<&Fleet> {
        match self {
            Self::ClickHouse(sender) => Some(sender.fleet()),
            Self::Collector(_) => None,
        }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::ClickHouse(sender) => sender.fleet().url(),
            Self::Collector(endpoint) => endpoint.url(),
        }
    }

    /// That of the tables; 0 for a collector.
    pub(crate) fn id(&self) -> u64 {
        self.fleet().map_or(0, Fleet::id)
    }

    pub(crate) fn is_unchanged(&self) -> Result<bool, Error> {
        Ok(self.fleet().map_or(Ok(true), Fleet::is_unchanged)?)
    }

    /// What it is known to have of a `host` in this `time`.
    pub(crate) fn uploads_of(&self, host: &str, time: &Range<Time>) -> Result<Vec<Upload>, Error> {
        Ok(self.fleet().map_or(Ok(Vec::new()), |fleet| fleet.uploads_of(host, time))?)
    }

    /// Those that `upload` was shipped with, if they are still known.
    pub(crate) fn labels_of(&self, upload: &Upload) -> Result<Option<Labels>, Error> {
        Ok(self.fleet().map_or(Ok(None), |fleet| fleet.labels_of(upload))?)
    }

    pub(crate) fn send(
        &mut self,
        excerpts: &mut Excerpts,
        parcel: Parcel,
    ) -> Result<Delivery, Error> {
        let Parcel { snapshot, symbols, positions, time, origin, rows_per_minute, supersedes } =
            parcel;
        match self {
            Self::ClickHouse(sender) => {
                let mut shipment = sender.begin(&origin, time, symbols);
                excerpts
                    .read(positions, rows_per_minute, |excerpt| shipment.add(snapshot, &excerpt))?;
                let receipt = shipment.commit(supersedes)?;
                let (rows, samples, damaged_symbols) =
                    (receipt.rows, receipt.samples, receipt.damaged_symbols);
                Ok(Delivery { rows, samples, refusal: None, damaged_symbols })
            }
            Self::Collector(endpoint) => {
                let mut all = Vec::new();
                excerpts.read(positions, rows_per_minute, |excerpt| {
                    all.push(excerpt);
                    Ok::<_, Error>(())
                })?;
                let mut refusal = None;
                for request in collector::requests(snapshot, &all, symbols, &origin)? {
                    refusal = export(endpoint, &request)?.or(refusal);
                }
                let rows =
                    all.iter().flat_map(|it| &it.parts).map(|it| it.samples.len() as u64).sum();
                let samples = all.iter().map(|it| it.info.samples).fold(0, u64::saturating_add);
                Ok(Delivery { rows, samples, refusal, ..Delivery::default() })
            }
        }
    }

    /// Gives the tables that are damaged. A collector got its names with the samples.
    pub(crate) fn send_symbols(
        &mut self,
        saved: &SavedSymbols,
        images: Vec<ImageKey>,
    ) -> Result<Vec<libstore::Error>, Error> {
        match self {
            Self::ClickHouse(sender) => Ok(sender.send_symbols(saved, images)?),
            Self::Collector(_) => Ok(Vec::new()),
        }
    }
}

/// Gives the collector's reason if it will never take this `request`.
fn export(collector: &Endpoint, request: &[u8]) -> Result<Option<String>, Error> {
    match collector.post_compressed(&[], "application/x-protobuf", request) {
        Ok(reply) => match collector::rejection(&reply) {
            Ok(rejection) => Ok(rejection.map(|reason| collector.shown(&reason))),
            Err(_) => Err(Error::Usage(format!(
                "the reply of {} is not what a collector sends; is that its port for OTLP over HTTP?",
                collector.url()
            ))),
        },
        Err(error @ libfleet::Error::Refused { status, .. })
            if BAD_REQUEST_OR_TOO_LARGE.contains(&status) =>
        {
            Ok(Some(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
