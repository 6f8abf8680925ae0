//! Where a tool's samples are: in stores on this machine, or in a fleet.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use libcontrol::settings::SettingsFile;
use libfleet::{Access, Address};
use libimage::label;
use libprofile::Error;
use libprofile::source::{Fleet, Source, Stores};

/// A server sends nothing until it has summed all.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) enum Samples {
    Stores(Stores),
    Fleet(Box<Fleet>),
}

impl Samples {
    pub(crate) fn source(&self) -> &dyn Source {
        match self {
            Self::Stores(stores) => stores,
            Self::Fleet(fleet) => &**fleet,
        }
    }

    pub(crate) fn into_shared(self) -> Arc<dyn Source + Send + Sync> {
        match self {
            Self::Stores(stores) => Arc::new(stores),
            Self::Fleet(fleet) => Arc::<Fleet>::from(fleet),
        }
    }

    /// The session directory, if a store is the one that its daemon would write.
    pub(crate) fn live_session(&self) -> Option<&Path> {
        match self {
            Self::Stores(stores) => stores.live_session(),
            Self::Fleet(_) => None,
        }
    }
}

/// Connects to the servers that are `named`, or else to those of the settings.
pub(crate) fn connect(named: &[Address]) -> Result<libfleet::Fleet, Error> {
    let file = SettingsFile::chosen();
    let settings = file.load_fleet().map_err(libfleet::Error::from)?;
    let addresses = match (named, &settings.to) {
        ([], Some(urls)) => Address::list(urls)?,
        ([], None) => {
            return Err(Error::Usage(format!(
                "fleet: alone takes its URL from `to` in {}, which has none; give fleet:URL",
                label(file.fleet_path())
            )));
        }
        (named, _) => named.into(),
    };
    let access = Access::new(&addresses, &settings, PATIENCE)?;
    Ok(libfleet::Fleet::connect(&addresses, &access)?)
}
