//! Where samples come from. [`Stores`] reads sessions and archives, and [`Fleet`] asks a server.

mod catalog;
mod excerpts;
mod fleet;
mod leaf_rows;
mod offset_sums;
mod omissions;
mod places;
mod processes;
mod readable;
mod row_reader;
mod stack_rows;
mod store_reader;
mod stores;
pub(crate) mod tarball;
mod wait_rows;
mod wanted_images;

use std::ops::Range;

pub(crate) use catalog::Catalog;
pub(crate) use excerpts::ExcerptSource;
pub use fleet::Fleet;
use libimage::debug::Finder;
use libstore::{ImageKey, Time};
pub(crate) use processes::{ProcessFinder, Processes};
pub use readable::check_readable;
pub use stores::Stores;
pub(crate) use wanted_images::WantedImages;

pub use crate::model::{
    CallId, EventId, ImageId, LabelsId, LocationId, ProfileBuilder, RecordedSpan, Sample, Tally,
    Timeline,
};
use crate::{Error, Profile, Query};

/// Merging and expiry happen hours apart, so a second attempt nearly always succeeds.
const ATTEMPTS: usize = 4;

/// Something that holds samples. It does the selecting, and may sum whatever the query does not
/// keep apart, so a server can do both before anything is sent.
pub trait Source {
    /// From its earliest samples to its latest, if it has any.
    fn extent(&self) -> Result<Option<Range<Time>>, Error>;

    /// Gives `profile` the time that is covered, and then the selected samples. `progress` takes
    /// the share of the work that is done.
    fn read(
        &self,
        query: &Query,
        profile: &mut ProfileBuilder<'_>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<(), Error>;

    /// The encoded symbol table that was saved for an image. With these, no binary is needed.
    fn saved_symbols(&self, image: &ImageKey) -> Result<Option<Vec<u8>>, Error>;

    /// Where to look for binaries and debug files, for source lines and what the tables leave out.
    fn finder(&self) -> Finder {
        Finder::new(Vec::new(), Vec::new(), None)
    }

    /// Whether waits were recorded in any of this `time`.
    fn has_waits(&self, _time: &Range<Time>) -> bool {
        false
    }

    /// Whether it is where a daemon on this machine would write.
    fn is_live(&self) -> bool {
        false
    }
}

/// Loads a profile, which may be empty; see [`Profile::check`].
pub fn load(
    source: &dyn Source,
    query: &Query,
    progress: &mut dyn FnMut(f64),
) -> Result<Profile, Error> {
    let query = &mut query.clone();
    if query.selection.counts_from_session() {
        query.range = query.selection.range(source.extent()?)?;
    }
    let saved_symbols = |image: &ImageKey| source.saved_symbols(image);
    let mut attempt = || {
        let mut profile = ProfileBuilder::new(query, &saved_symbols, source.finder());
        source.read(query, &mut profile, progress)?;
        Ok(profile.finish(source.is_live()))
    };
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(Error::Store(libstore::Error::Changed)) => {}
            result => return result,
        }
    }
    attempt()
}
