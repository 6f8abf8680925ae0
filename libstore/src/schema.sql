-- The catalog, format version 2. Each table's last column is a CRC-32 of the others.
CREATE TABLE IF NOT EXISTS store (id INTEGER PRIMARY KEY, epochs, last_epoch, crc);
CREATE TABLE IF NOT EXISTS epochs (
    id INTEGER PRIMARY KEY, resolution, start, end, slices, samples, crc);
CREATE TABLE IF NOT EXISTS slices_2 (
    id INTEGER PRIMARY KEY, start, end, host, samples, accounts, losses, blocks, machine, details,
    caveats, crc);
CREATE TABLE IF NOT EXISTS totals (
    epoch, host, image, event, context, samples, period, crc,
    PRIMARY KEY (epoch, host, image, event, context)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS images (id INTEGER PRIMARY KEY, last_epoch, key UNIQUE, kind, paths, crc);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, last_epoch, key UNIQUE, name, description, code, unit_mask,
    mask_description, period, rate, leader, flags, pmu, config, crc);
CREATE TABLE IF NOT EXISTS contexts (
    id INTEGER PRIMARY KEY, last_epoch, key UNIQUE, application, command, cgroup, tgid, tid, cpu,
    separate_libraries, separate_kernel, crc);
CREATE TABLE IF NOT EXISTS hosts (
    id INTEGER PRIMARY KEY, last_epoch, key UNIQUE, name, kernel, architecture, cpu_type, cpu_name,
    cpu_khz, cpus, crc);
