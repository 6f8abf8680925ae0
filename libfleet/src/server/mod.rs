//! One ClickHouse server, through its HTTP interface.

mod row_binary;

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

pub(crate) use row_binary::{Decoder, Encoder};

use crate::{Access, Address, Endpoint, Error};

/// With any other value, a server may give a part of an answer, or acknowledge rows that it has not
/// stored, and say nothing.
const STRICT_SETTINGS: [(&str, &str); 15] = [
    ("skip_unavailable_shards", "0"),
    ("wait_for_async_insert", "1"),
    ("input_format_allow_errors_num", "0"),
    ("limit", "0"),
    ("offset", "0"),
    ("distinct_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("timeout_overflow_mode_leaf", "throw"),
    ("transfer_overflow_mode", "throw"),
    ("use_query_cache", "0"),
];
/// Replicas catch up at their own pace, so all queries of one report must go to the same ones.
const FOR_REPLICAS: (&str, &str) = ("load_balancing", "in_order");

const UNKNOWN_TABLE_OR_DATABASE: [u32; 2] = [60, 81];
const BAD_CREDENTIALS: [u32; 4] = [192, 193, 194, 516];
const NO_CONNECTION: [u32; 4] = [32, 209, 210, 279];

#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) endpoint: Endpoint,
    /// Only those that differ from the user's own, since a read-only user may change none.
    settings: Vec<(&'static str, &'static str)>,
}

/// Tuples of numbers that a query refers to by a name. They travel beside its text.
pub(crate) struct Set {
    name: &'static str,
    /// The names and types of its columns.
    structure: String,
    rows: Encoder,
}

impl Set {
    pub(crate) fn of(name: &'static str, numbers: impl IntoIterator<Item = u64>) -> Self {
        Self::of_tuples(name, 1, numbers)
    }

    /// `numbers` has one tuple after another.
    pub(crate) fn of_tuples(
        name: &'static str,
        width: usize,
        numbers: impl IntoIterator<Item = u64>,
    ) -> Self {
        let mut rows = Encoder::default();
        numbers.into_iter().for_each(|number| _ = rows.u64(number));
        let columns = Vec::from_iter((0..width).map(|column| format!("c{column} UInt64")));
        Self { name, structure: columns.join(", "), rows }
    }

    /// Older servers compare a column only with a set of its own type.
    pub(crate) fn of_buckets(name: &'static str, buckets: impl IntoIterator<Item = u32>) -> Self {
        let mut rows = Encoder::default();
        buckets.into_iter().for_each(|bucket| _ = rows.u32(bucket));
        Self { name, structure: "c0 UInt32".into(), rows }
    }
}

impl Server {
    pub(crate) fn connect(address: &Address, access: &Access) -> Result<Self, Error> {
        let mut server = Self { endpoint: Endpoint::new(address, access), settings: Vec::new() };
        server.insist_on(&STRICT_SETTINGS)?;
        Ok(server)
    }

    pub(crate) fn keep_to_one_replica(&mut self) -> Result<(), Error> {
        self.insist_on(&[FOR_REPLICAS])
    }

    fn insist_on(&mut self, wanted: &[(&'static str, &'static str)]) -> Result<(), Error> {
        // One row, which no limit on results can cut.
        let pairs = wanted
            .iter()
            .map(|(name, value)| format!("countIf(name = '{name}' AND value != '{value}')"));
        let sql = format!("SELECT [{}] FROM system.settings", Vec::from_iter(pairs).join(", "));
        let differ = self.select(&sql, &[], |row| row.array())?.pop();
        let differ =
            differ.filter(|it| it.len() == wanted.len()).ok_or_else(|| self.malformed())?;
        self.settings.extend(wanted.iter().zip(differ).filter(|(_, it)| *it > 0).map(|(it, _)| it));
        Ok(())
    }

    pub(crate) fn database(&self) -> &str {
        &self.endpoint.address.database
    }

    pub(crate) fn select<T>(
        &self,
        sql: &str,
        sets: &[&Set],
        mut row: impl FnMut(&mut Decoder) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let reply = self.execute(&format!("{sql} FORMAT RowBinary"), sets)?;
        Decoder(&reply).rest(|decoder| row(decoder)).ok_or_else(|| self.malformed())
    }

    pub(crate) fn execute(&self, sql: &str, sets: &[&Set]) -> Result<Vec<u8>, Error> {
        // Without this, a failure halfway would come after the status that says all is well.
        let mut parameters = vec![("wait_end_of_query", "1")];
        parameters.extend(&self.settings);
        if sets.is_empty() {
            let reply = self.endpoint.post(&parameters, &[], sql.as_bytes());
            return reply.map_err(|error| self.explained(error));
        }
        let descriptions = Vec::from_iter(sets.iter().flat_map(|set| {
            [("structure", set.structure.clone()), ("format", "RowBinary".into())]
                .map(|(what, value)| (format!("{}_{what}", set.name), value))
        }));
        parameters.push(("query", sql));
        parameters.extend(descriptions.iter().map(|(name, value)| (&**name, &**value)));
        let (content_type, body) = form_of(sets);
        let reply = self.endpoint.post(&parameters, &[("Content-Type", &content_type)], &body);
        reply.map_err(|error| self.explained(error))
    }

    /// Adds `rows` to one of this server's own tables, and empties them.
    pub(crate) fn insert(&self, table: &str, rows: &mut Encoder) -> Result<(), Error> {
        if rows.0.is_empty() {
            return Ok(());
        }
        let sql = format!("INSERT INTO `{}`.{table} FORMAT RowBinary", self.database());
        let parameters = [&[("query", &*sql)], &self.settings[..]].concat();
        let reply = self.endpoint.post_compressed(&parameters, "application/octet-stream", &rows.0);
        // A portal or a web server says much, where ClickHouse says nothing.
        if !reply.map_err(|error| self.explained(error))?.is_empty() {
            return Err(self.malformed());
        }
        rows.0.clear();
        Ok(())
    }

    pub(crate) fn malformed(&self) -> Error {
        Error::Malformed { url: self.endpoint.url() }
    }

    fn explained(&self, error: Error) -> Error {
        let Error::Refused { url, status, message } = error else { return error };
        let code = message.strip_prefix("Code: ").and_then(|rest| rest.split([',', '.']).next());
        match code.and_then(|code| code.parse().ok()) {
            Some(code) if BAD_CREDENTIALS.contains(&code) => Error::Unauthorized { url, message },
            Some(_) if message.contains("There is no table") => Error::ShardLacksTables { url },
            Some(code) if NO_CONNECTION.contains(&code) => Error::ShardDown { url, message },
            Some(code) if UNKNOWN_TABLE_OR_DATABASE.contains(&code) => {
                match message.contains("Received from") {
                    true => Error::ShardLacksTables { url },
                    false => Error::NoTables { url },
                }
            }
            _ if !self.settings.is_empty() && message.contains("readonly") => {
                let settings =
                    self.settings.iter().map(|(name, value)| format!("{name} = {value}"));
                Error::Usage(format!(
                    "with this user's settings {url} may leave samples out in silence, and the user \
                     may not change them; give its profile {}",
                    Vec::from_iter(settings).join(", ")
                ))
            }
            _ => Error::Refused { url, status, message },
        }
    }
}

/// The type and the body of a form with a file for each set.
fn form_of(sets: &[&Set]) -> (String, Vec<u8>) {
    let boundary = format!("{:016x}{:016x}", random_id(), random_id());
    let mut body = Vec::new();
    for Set { name, rows, .. } in sets {
        let disposition = format!("form-data; name=\"{name}\"; filename=\"{name}\"");
        body.extend(format!("--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n").bytes());
        body.extend(&rows.0);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (format!("multipart/form-data; boundary={boundary}"), body)
}

/// One that nobody else will draw.
pub(crate) fn random_id() -> u64 {
    // The standard library seeds each of these from the kernel, and makes the next one differ.
    RandomState::new().hash_one(SystemTime::now()).max(1)
}
