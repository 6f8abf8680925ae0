//! More data without more hosts: the servers copy the hour that they have into those before it.

use harness::ClickHouse;

/// Adds so many `hours`, each with uploads and slices of its own.
pub(crate) fn add(servers: &ClickHouse, hours: u64) {
    let first_bucket = servers.sql(0, "SELECT min(bucket) FROM oprofile.spans_all");
    for (server, table) in
        (0..2).flat_map(|server| ["entries", "samples", "spans"].map(|it| (server, it)))
    {
        let description = servers.sql(server, &format!("DESCRIBE TABLE oprofile.{table}"));
        for hour in 1..=hours {
            let earlier = |column: &str| match column {
                "upload" => format!("cityHash64(upload, {hour})"),
                "bucket" => format!("bucket - {}", hour * 6),
                "moment" | "start_time" | "end_time" => {
                    format!("{column} - toInt64({hour}) * 3600000000000")
                }
                "slice_ids" => {
                    format!("[cityHash64(slice_ids[1], {hour}), slice_ids[2], slice_ids[3]]")
                }
                _ => column.into(),
            };
            let columns =
                description.lines().filter_map(|line| line.split('\t').next()).map(earlier);
            let columns = Vec::from_iter(columns).join(", ");
            let rows = format!("oprofile.{table} WHERE bucket >= {first_bucket}");
            servers
                .sql(server, &format!("INSERT INTO oprofile.{table} SELECT {columns} FROM {rows}"));
        }
    }
}
