//! The tables of a fleet: what they hold, and making and finding them.

pub(crate) mod bucket;
pub(crate) mod entry;
pub(crate) mod rollup;
pub(crate) mod schema;
mod setup;
pub(crate) mod upload;

use std::time::Duration;

pub use entry::Labels;
pub(crate) use schema::SCHEMA_VERSION;
use schema::{ABOUT, Table};
pub use setup::Setup;
pub use upload::Upload;

use crate::server::Server;
use crate::{Access, Address, Error};

/// The tables on one server, and through it those on the other shards of its cluster.
#[derive(Debug)]
pub struct Fleet {
    pub(crate) server: Server,
    pub(crate) about: About,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct About {
    id: u64,
    /// Empty for a server by itself.
    pub(crate) cluster: String,
    has_replicas: bool,
    pub(crate) retention: Option<Duration>,
}

impl About {
    fn load(server: &Server) -> Result<Self, Error> {
        let (table, url) =
            (format!("`{}`.{}", server.database(), ABOUT.name), server.endpoint.url());
        // No other column is known to be there in another version.
        let version =
            server.select(&format!("SELECT max(version) FROM {table}"), &[], |row| row.u64());
        match version?.pop().unwrap_or(0) {
            0 => return Err(Error::NoTables { url }),
            SCHEMA_VERSION => {}
            version => return Err(Error::OtherSchema { url, version }),
        }
        let sql = format!(
            "SELECT id, cluster, has_replicas, retention FROM {table} ORDER BY made DESC LIMIT 1"
        );
        let rows = server.select(&sql, &[], |row| {
            let (id, cluster, has_replicas) = (row.u64()?, row.text()?, row.flag()?);
            let retention = Some(Duration::from_secs(row.u64()?)).filter(|it| !it.is_zero());
            Some(Self { id, cluster, has_replicas, retention })
        });
        rows?.pop().ok_or(Error::NoTables { url })
    }
}

impl Fleet {
    /// Asks the first of `addresses` that answers. Several must be the servers of a cluster.
    pub fn connect(addresses: &[Address], access: &Access) -> Result<Self, Error> {
        let mut failure = None;
        for address in addresses {
            match Self::connect_to(address, access) {
                Ok(fleet) if addresses.len() > 1 && fleet.about.cluster.is_empty() => {
                    return Err(setup::needs_cluster());
                }
                Err(error @ Error::Unreachable { .. }) => failure = failure.or(Some(error)),
                result => return result,
            }
        }
        Err(failure.unwrap_or_else(|| Error::Usage("no server was named".into())))
    }

    pub(crate) fn connect_to(address: &Address, access: &Access) -> Result<Self, Error> {
        let mut server = Server::connect(address, access)?;
        let about = About::load(&server)?;
        if about.has_replicas {
            server.keep_to_one_replica()?;
        }
        Ok(Self { server, about })
    }

    /// Tells these tables from those of other servers, and from any that are made here later.
    pub fn id(&self) -> u64 {
        self.about.id
    }

    /// Whether the server still has the tables that it had.
    pub fn is_unchanged(&self) -> Result<bool, Error> {
        Ok(About::load(&self.server)? == self.about)
    }

    /// As messages show it.
    pub fn url(&self) -> String {
        self.server.endpoint.url()
    }

    /// The name under which a query reads `table` on this server alone.
    pub(crate) fn here(&self, table: &Table) -> String {
        format!("`{}`.{}", self.server.database(), table.name)
    }

    /// That under which it reads it on every shard.
    pub(crate) fn everywhere(&self, table: &Table) -> String {
        self.here(table) + if self.about.cluster.is_empty() { "" } else { "_all" }
    }
}
