//! The SQLite catalog: opening it, and rows that carry their own checksum.
//!
//! SQLite notices damage to its structure but not to a value, so every table's last column is a
//! CRC of the others. [`Catalog::rows`] leaves out the rows that fail it.

use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Params, params_from_iter};

use crate::error::{At, Error};
use crate::layout;

const FILE: &str = "catalog.db";
const SCHEMA: &str = include_str!("schema.sql");
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Catalog {
    connection: Connection,
    path: PathBuf,
}

impl Catalog {
    pub(crate) fn open_for_writing(store: &Path) -> Result<Self, Error> {
        let path = store.join(FILE);
        // SQLite would choose its own mode. Closing a file that exists would drop this process's
        // locks on it, so it is opened only when absent.
        if !path.exists() {
            layout::create_file(&path).at(&path)?;
        }
        // SQLite would settle for reading.
        access(&path, AccessFlags::W_OK).map_err(io::Error::from).at(&path)?;
        let is_empty = path.metadata().at(&path)?.len() == 0;
        let connection = Connection::open(&path).at(&path)?;
        connection.busy_timeout(PATIENCE).at(&path)?;
        // A reader without write permission needs the WAL's files to outlive the writer.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).at(&path)?;
        let catalog = Self { connection, path };
        // This writes even when it changes nothing, and a store must open on a full disk.
        if is_empty {
            catalog.batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        catalog.batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = NORMAL; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;
             PRAGMA wal_autocheckpoint = 48; PRAGMA journal_size_limit = 262144;",
        )?;
        Ok(catalog)
    }

    pub(crate) fn create_tables(&self) -> Result<(), Error> {
        self.transaction(|| self.batch(SCHEMA))
    }

    /// Opens the catalog inside a read transaction, creating no file.
    pub(crate) fn open_for_reading(store: &Path) -> Result<Self, Error> {
        let path = store.join(FILE);
        if !path.is_file() {
            return Err(Error::Damaged { path, detail: "it is missing".into() });
        }
        let beside = |suffix| store.join(format!("{FILE}{suffix}")).is_file();
        // A copy may lack the WAL's files, and then has no writer to share anything with.
        let (options, setup) = match (beside("-wal"), beside("-shm")) {
            (true, true) => ("mode=ro", ""),
            (true, false) => ("mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE;"),
            (false, _) => ("immutable=1", ""),
        };
        let mut uri = String::from("file:");
        for byte in path.as_os_str().as_bytes() {
            let _ = write!(uri, "%{byte:02x}");
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags(format!("{uri}?{options}"), flags).at(&path)?;
        connection.busy_timeout(PATIENCE).at(&path)?;
        // The file may be a stranger's: it gets to define no code.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false).at(&path)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false).at(&path)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).at(&path)?;
        let catalog = Self { connection, path };
        catalog.batch(&format!("{setup} PRAGMA cell_size_check = ON; BEGIN;"))?;
        Ok(catalog)
    }

    pub(crate) fn batch(&self, sql: &str) -> Result<(), Error> {
        let mut statements = rusqlite::Batch::new(&self.connection, sql);
        let mut run = || -> rusqlite::Result<_> {
            while let Some(mut statement) = statements.next()? {
                // Some pragmas do their work one row at a time.
                let mut rows = statement.raw_query();
                while rows.next()?.is_some() {}
            }
            Ok(())
        };
        run().at(&self.path)
    }

    /// Does all of `work` or none of it.
    pub(crate) fn transaction<T>(
        &self,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.batch("BEGIN IMMEDIATE")?;
        let result = work().and_then(|value| self.batch("COMMIT").map(|()| value));
        if !self.connection.is_autocommit() {
            self.batch("ROLLBACK")?;
        }
        result
    }

    /// Moves the WAL into the database and onto the disk, as far as readers allow without waiting.
    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        self.connection.busy_timeout(Duration::ZERO).at(&self.path)?;
        let result = self.batch("PRAGMA wal_checkpoint(TRUNCATE)");
        self.connection.busy_timeout(PATIENCE).at(&self.path)?;
        result.and_then(|()| layout::sync(&self.wal()))
    }

    /// Gives the free pages back to the disk, and makes a checkpoint even if that fails.
    pub(crate) fn shrink(&self) -> Result<(), Error> {
        let vacuumed = self.batch("PRAGMA incremental_vacuum");
        self.checkpoint().and(vacuumed)
    }

    pub(crate) fn wal(&self) -> PathBuf {
        self.path.with_extension("db-wal")
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.path.exists() && self.wal().exists()
    }

    pub(crate) fn disk_usage(&self) -> u64 {
        let files = ["db", "db-wal", "db-shm"].map(|extension| self.path.with_extension(extension));
        files.iter().map(|file| layout::disk_usage(file)).sum()
    }

    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<(), Error> {
        let result = self.connection.prepare_cached(sql).and_then(|mut sql| sql.execute(params));
        result.map(drop).at(&self.path)
    }

    /// A query's single number; `None` for no row or NULL.
    pub(crate) fn number(&self, sql: &str, params: impl Params) -> Result<Option<i64>, Error> {
        let query = || match self.connection.prepare_cached(sql)?.query(params)?.next()? {
            Some(row) => row.get(0),
            None => Ok(None),
        };
        query().at(&self.path)
    }

    pub(crate) fn has_table(&self, name: &str) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?";
        Ok(self.number(sql, [name])?.is_some())
    }

    /// Writes a row with its checksum, in place of any with the same key.
    pub(crate) fn put(&self, table: &str, values: &[ValueRef<'_>]) -> Result<(), Error> {
        let sql =
            format!("INSERT OR REPLACE INTO {table} VALUES ({}?)", "?, ".repeat(values.len()));
        let sum = ValueRef::Integer(checksum(values, &mut Vec::new()));
        self.execute(&sql, params_from_iter(values.iter().copied().chain([sum])))
    }

    /// Decodes the intact rows of a `SELECT *`.
    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut decode: impl FnMut(&mut Columns<'_>) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let query = || -> rusqlite::Result<_> {
            let mut statement = self.connection.prepare_cached(sql)?;
            let columns = statement.column_count();
            let mut rows = statement.query(params)?;
            let (mut decoded, mut scratch) = (Vec::new(), Vec::new());
            while let Some(row) = rows.next()? {
                let mut values = [ValueRef::Null; 16];
                for (index, value) in values.iter_mut().enumerate().take(columns) {
                    *value = row.get_ref(index)?;
                }
                if let Some([values @ .., ValueRef::Integer(sum)]) = values.get(..columns)
                    && *sum == checksum(values, &mut scratch)
                {
                    decoded.extend(decode(&mut Columns(values.iter())));
                }
            }
            Ok(decoded)
        };
        query().at(&self.path)
    }

    pub(crate) fn damaged(&self, detail: &str) -> Error {
        Error::Damaged { path: self.path.clone(), detail: detail.into() }
    }
}

/// The bytes that a row's checksum and digest are taken over.
pub(crate) fn canonical(values: &[ValueRef<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_canonical(values, &mut bytes);
    bytes
}

fn write_canonical(values: &[ValueRef<'_>], bytes: &mut Vec<u8>) {
    for value in values {
        let (tag, number, content) = match *value {
            ValueRef::Integer(number) => (1, number, &[][..]),
            ValueRef::Text(content) | ValueRef::Blob(content) => (2, content.len() as i64, content),
            ValueRef::Null | ValueRef::Real(_) => (0, 0, &[][..]),
        };
        bytes.push(tag);
        bytes.extend(number.to_le_bytes());
        bytes.extend(content);
    }
}

/// A reader of many rows passes the same `scratch` for each.
fn checksum(values: &[ValueRef<'_>], scratch: &mut Vec<u8>) -> i64 {
    scratch.clear();
    write_canonical(values, scratch);
    crc32fast::hash(scratch).into()
}

/// SQLite's integers are signed; an unsigned one is stored as its bits.
pub(crate) fn unsigned(value: impl Into<u64>) -> ValueRef<'static> {
    ValueRef::Integer(value.into() as i64)
}

pub(crate) fn text(value: &str) -> ValueRef<'_> {
    ValueRef::Text(value.as_bytes())
}

/// A row's values, read from left to right.
pub(crate) struct Columns<'a>(std::slice::Iter<'a, ValueRef<'a>>);

impl<'a> Columns<'a> {
    pub(crate) fn i64(&mut self) -> Option<i64> {
        self.0.next()?.as_i64().ok()
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.i64().map(|value| value as u64)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.i64()?.try_into().ok()
    }

    pub(crate) fn flag(&mut self) -> Option<bool> {
        self.i64().map(|value| value != 0)
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        self.0.next()?.as_bytes().ok()
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?.to_vec()).ok()
    }
}
