//! Making the tables. Doing it again changes nothing but what is asked for.

use libstore::time_of_day;

use std::collections::BTreeSet;
use std::time::Duration;

use super::schema::{ABOUT, OF_PROFILES, Replica, SPANS};
use super::{About, Fleet, SCHEMA_VERSION};
use crate::http::is_name;
use crate::server::{Encoder, Server, random_id};
use crate::{Access, Address, Error};

const USUAL_RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// How a fleet's tables are to be. What is not given stays as it is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// Its name among the servers' `remote_servers`.
    pub cluster: Option<String>,
    /// For how long samples are kept; zero for ever. At first it is 30 days.
    pub retention: Option<Duration>,
}

/// A server of a cluster, as one of them sees it.
struct Member {
    shard: u32,
    /// An older server says this of all replicas of its shard.
    is_itself: bool,
}

pub(super) fn needs_cluster() -> Error {
    Error::Usage(
        "several URLs must be the servers of one cluster, or a report would miss all but one; name \
         it in `opship --init --cluster=NAME`"
            .into(),
    )
}

impl Setup {
    /// Makes the tables on each of the servers at `addresses`.
    pub fn apply(&self, addresses: &[Address], access: &Access) -> Result<Fleet, Error> {
        if self.cluster.as_ref().is_some_and(|name| !is_name(name, "_-.")) {
            return Err(Error::Usage(
                "a cluster's name has only letters, digits, _, - and .".into(),
            ));
        }
        for address in addresses {
            self.apply_to(&Server::connect(address, access)?, addresses.len() > 1)?;
        }
        Fleet::connect(addresses, access)
    }

    fn apply_to(&self, server: &Server, is_one_of_several: bool) -> Result<(), Error> {
        let before = match About::load(server) {
            Err(Error::NoTables { .. }) => None,
            result => Some(result?),
        };
        let earlier_cluster = before.as_ref().map(|it| &it.cluster).filter(|it| !it.is_empty());
        let cluster = self.cluster.as_ref().or(earlier_cluster).map_or("", String::as_str);
        if cluster.is_empty() && is_one_of_several {
            return Err(needs_cluster());
        }
        let id = before.as_ref().map_or_else(random_id, |it| it.id);
        let replica = replica_in(server, cluster, id)?;
        let has_other_form = |it: &About| it.has_replicas != replica.is_some();
        if before.as_ref().is_some_and(has_other_form)
            || earlier_cluster.is_some_and(|it| it != cluster)
        {
            return Err(Error::Usage(format!(
                "the tables at {} were made for another cluster, or before its replicas changed; \
                 make new ones in another database, with ?database=NAME after the URL",
                server.endpoint.url()
            )));
        }

        let database = server.database();
        server.execute(&format!("CREATE DATABASE IF NOT EXISTS `{database}`"), &[])?;
        for table in OF_PROFILES {
            server.execute(&table.definition(database, replica.as_ref()), &[])?;
            if !cluster.is_empty() {
                server.execute(&table.definition_across(database, cluster), &[])?;
            }
        }
        // It comes last, since it tells hosts that all else is there.
        server.execute(&ABOUT.definition(database, None), &[])?;
        let earlier_retention = before.as_ref().map(|it| it.retention.unwrap_or_default());
        let retention = self.retention.or(earlier_retention).unwrap_or(USUAL_RETENTION);
        let mut row = Encoder::default();
        row.u64(SCHEMA_VERSION).i64(time_of_day()).u64(id);
        row.bytes(cluster).u8(replica.is_some()).u64(retention.as_secs());
        server.insert(ABOUT.name, &mut row)
    }
}

fn members(server: &Server, cluster: &str) -> Result<Vec<Member>, Error> {
    let sql = "SELECT cluster, shard_num, is_local FROM system.clusters";
    let rows = server.select(sql, &[], |row| {
        Some((row.text()?, Member { shard: row.u32()?, is_itself: row.flag()? }))
    })?;
    Ok(rows.into_iter().filter(|(name, _)| name == cluster).map(|(_, member)| member).collect())
}

/// The place of the server of this `id`, if it is in a `cluster` that has replicas.
fn replica_in<'a>(
    server: &Server,
    cluster: &'a str,
    id: u64,
) -> Result<Option<Replica<'a>>, Error> {
    if cluster.is_empty() {
        return Ok(None);
    }
    let members = members(server, cluster)?;
    // What hosts wrote to a server outside the cluster, no report would read.
    let itself = members.iter().find(|member| member.is_itself).ok_or_else(|| {
        Error::Usage(format!(
            "{} is no member of a cluster {cluster}; its system.clusters has those of its \
             remote_servers, with is_local = 1 for itself",
            server.endpoint.url()
        ))
    })?;
    let replica = Replica { cluster, shard: itself.shard, id };
    let shards = BTreeSet::from_iter(members.iter().map(|member| member.shard));
    Ok((members.len() > shards.len()).then_some(replica))
}

impl Fleet {
    /// For how long samples are kept, unless that is for ever.
    pub fn retention(&self) -> Option<Duration> {
        self.about.retention
    }

    /// How many shards it has.
    pub(crate) fn shards(&self) -> Result<u32, Error> {
        let members = members(&self.server, &self.about.cluster)?;
        Ok(members.iter().map(|member| member.shard).max().unwrap_or(1))
    }

    /// The number of this server's own.
    pub(crate) fn shard(&self) -> Result<u32, Error> {
        let members = members(&self.server, &self.about.cluster)?;
        Ok(members.iter().find(|member| member.is_itself).map_or(1, |member| member.shard))
    }

    /// Fails unless every shard answers, and has the tables.
    pub fn check_shards(&self) -> Result<(), Error> {
        let sql = format!("SELECT count() FROM {} WHERE bucket = 0", self.everywhere(&SPANS));
        self.server.select(&sql, &[], |row| row.u64()).map(drop)
    }
}
