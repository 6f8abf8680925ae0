//! The tables. They use only what ClickHouse 18.16 and the current release both have.

pub(crate) const SCHEMA_VERSION: u64 = 1;

pub(crate) struct Table {
    pub(crate) name: &'static str,
    columns: &'static str,
    /// The column that says which of two rows with one key stays, or "" for either. Without it
    /// both stay.
    replaces_by: Option<&'static str>,
    /// Whether it has a partition for each day of its column `bucket`.
    pub(crate) is_daily: bool,
    order: &'static str,
    rows_per_mark: u32,
}

/// One row for each time that the tables were set up. The latest holds.
pub(crate) const ABOUT: Table = Table {
    name: "about",
    columns: "version UInt64, made Int64, id UInt64, cluster String, has_replicas UInt8,
        retention UInt64",
    replaces_by: None,
    is_daily: false,
    order: "made",
    rows_per_mark: 8192,
};

/// Each stretch of time that was recorded. The rows of an upload are its last insert.
pub(crate) const SPANS: Table = Table {
    name: "spans",
    columns: "upload UInt64, host UInt64, label_set UInt64, machine UInt64, bucket UInt32,
        is_long UInt8, shipped Int64, slice_ids Array(UInt64), contents UInt8, row_count UInt64,
        start_time Int64, end_time Int64, tick Int64, has_waits UInt8,
        samples Array(UInt64), kept Array(UInt64), weights Array(UInt64),
        events Array(UInt64), accounts Array(UInt64),
        loss_causes Array(UInt64), losses Array(UInt64), caveats String, moments Array(UInt64)",
    replaces_by: None,
    is_daily: true,
    order: "(is_long, bucket, host)",
    rows_per_mark: 1024,
};

pub(crate) const SAMPLES: Table = Table {
    name: "samples",
    columns: "upload UInt64, host UInt64, label_set UInt64, bucket UInt32, event UInt64,
        application UInt64, command UInt64, cgroup UInt64, thread UInt64, cpu UInt64,
        process UInt64, image UInt64, place UInt64, stack UInt64, runtime_stack UInt64,
        moment Int64, duration Int64, samples UInt64, period UInt64, weight UInt32",
    replaces_by: None,
    is_daily: true,
    order: "(label_set, bucket, host, event, image, place)",
    rows_per_mark: 8192,
};

/// What the IDs in other tables stand for. A host sends each again in every hour that uses it, so
/// a reader looks among those of its own selection, and they expire with their samples.
pub(crate) const ENTRIES: Table = Table {
    name: "entries",
    columns: "kind UInt8, label_set UInt64, bucket UInt32, id UInt64, body String",
    replaces_by: Some(""),
    is_daily: true,
    order: "(kind, label_set, bucket, id)",
    rows_per_mark: 1024,
};

/// What each roll-up was made from. Its row is written after its samples.
pub(crate) const ROLLUPS: Table = Table {
    name: "rollups",
    columns: "upload UInt64, bucket UInt32, buckets UInt32, fingerprint UInt64, contents UInt8,
        start_time Int64, end_time Int64, samples UInt64, superseded Array(UInt64)",
    replaces_by: None,
    is_daily: true,
    order: "bucket",
    rows_per_mark: 1024,
};

/// Samples summed over hosts, processes, commands, cgroups and stacks.
pub(crate) const ROLLED_SAMPLES: Table = Table {
    name: "rolled_samples",
    columns: "upload UInt64, bucket UInt32, label_set UInt64, event UInt64, application UInt64,
        thread UInt64, cpu UInt64, image UInt64, place UInt64, moment Int64,
        samples UInt64, period UInt64, kept Float64, squares Float64",
    replaces_by: None,
    is_daily: true,
    order: "(upload, label_set, event, image, place)",
    rows_per_mark: 8192,
};

/// The chunks that each image's symbol table consists of. Its row is written after those.
pub(crate) const SYMBOL_TABLES: Table = Table {
    name: "symbol_tables",
    columns: "image UInt64, table_rank UInt64, bucket UInt32, chunks Array(UInt64)",
    replaces_by: Some("table_rank"),
    is_daily: false,
    order: "image",
    rows_per_mark: 128,
};

pub(crate) const SYMBOL_CHUNKS: Table = Table {
    name: "symbol_chunks",
    columns: "image UInt64, chunk UInt64, body String",
    replaces_by: Some(""),
    is_daily: false,
    order: "(image, chunk)",
    rows_per_mark: 16,
};

/// All that hold profiles. Those that vouch for others come first, which is the order of expiry.
pub(crate) const OF_PROFILES: [&Table; 7] =
    [&ROLLUPS, &SPANS, &ROLLED_SAMPLES, &SAMPLES, &ENTRIES, &SYMBOL_TABLES, &SYMBOL_CHUNKS];

/// A server's place in a cluster that has replicas.
pub(crate) struct Replica<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) shard: u32,
    pub(crate) id: u64,
}

impl Table {
    pub(crate) fn definition(&self, database: &str, replica: Option<&Replica>) -> String {
        let Self { name, columns, replaces_by, is_daily, order, rows_per_mark } = self;
        let in_keeper = replica.map(|Replica { cluster, shard, id }| {
            format!("'/oprofile/{cluster}/{database}/{shard}/{name}', '{id:016x}'")
        });
        let version = replaces_by.filter(|column| !column.is_empty()).map(String::from);
        let arguments = Vec::from_iter(in_keeper.into_iter().chain(version)).join(", ");
        let replicated = if replica.is_some() { "Replicated" } else { "" };
        let replacing = if replaces_by.is_some() { "Replacing" } else { "" };
        let partition = if *is_daily { &format!("PARTITION BY {}", day_of("bucket")) } else { "" };
        format!(
            "CREATE TABLE IF NOT EXISTS `{database}`.{name} ({columns})
            ENGINE = {replicated}{replacing}MergeTree({arguments}) {partition} ORDER BY {order}
            SETTINGS index_granularity = {rows_per_mark}"
        )
    }

    /// That of the table which reads it on every shard.
    pub(crate) fn definition_across(&self, database: &str, cluster: &str) -> String {
        let Self { name, columns, .. } = self;
        format!(
            "CREATE TABLE IF NOT EXISTS `{database}`.{name}_all ({columns})
            ENGINE = Distributed('{cluster}', '{database}', '{name}')"
        )
    }
}

pub(crate) fn day_of(bucket: &str) -> String {
    format!("intDiv({bucket}, {})", super::bucket::IN_A_DAY)
}
